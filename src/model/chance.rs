//! Whether one rate is above another by more than chance.

/// Fisher's exact test, one-sided: the chance of a candidate's rate being this high or higher, if
/// both sides were alike. Each side is a count, and the number of which it is a part.
pub fn chance_of_excess(baseline: (u64, u64), candidate: (u64, u64)) -> f64 {
    let (hits, all) = (baseline.0 + candidate.0, baseline.1 + candidate.1);
    let ways = |n: u64, k: u64| ln_factorial(n) - ln_factorial(k) - ln_factorial(n - k);
    let chance =
        |own| (ways(candidate.1, own) + ways(baseline.1, hits - own) - ways(all, hits)).exp();
    (candidate.0..=hits.min(candidate.1)).map(chance).sum::<f64>().min(1.0)
}

/// For a large number it is Stirling's series, which is then right to eight digits.
fn ln_factorial(number: u64) -> f64 {
    const LARGE: u64 = 32;
    let n = number as f64;
    if number < LARGE {
        (2..=number).map(|factor| factor as f64).product::<f64>().ln()
    } else {
        n * n.ln() - n + (std::f64::consts::TAU * n).ln() / 2.0 + 1.0 / (12.0 * n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_figures_are_those_of_the_tables() {
        for (baseline, candidate, expected) in
            [((1, 4), (3, 4), 17.0 / 70.0), ((0, 20), (5, 20), 0.0236), ((5, 20), (0, 20), 1.0)]
        {
            assert!((chance_of_excess(baseline, candidate) - expected).abs() < 1e-4);
        }
    }
}
