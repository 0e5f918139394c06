//! The statistics of pass rates: their intervals, and pass^k.

use crate::check::metrics::Ratio;

/// The point of the normal distribution that leaves 2.5% on each side.
const Z: f64 = 1.959_964;

/// Wilson's 95% interval, which holds for few runs and for rates near 0 or 1 too.
pub fn interval(Ratio { count, of }: Ratio) -> [f64; 2] {
    let (count, of) = (count as f64, of as f64);
    let centre = (count + Z * Z / 2.0) / (of + Z * Z);
    let reach = Z * (count * (of - count) / of + Z * Z / 4.0).sqrt() / (of + Z * Z);
    [(centre - reach).max(0.0), (centre + reach).min(1.0)]
}

/// The chance that `k` tries at one task all pass, as the mean over the tasks that have that many.
pub fn pass_k(tasks: impl Iterator<Item = Ratio>, k: u64) -> Option<f64> {
    let all_pass = |Ratio { count, of }| {
        (0..k).map(|drawn| count.saturating_sub(drawn) as f64 / (of - drawn) as f64).product()
    };
    let chances: Vec<f64> = tasks.filter(|task| task.of >= k).map(all_pass).collect();
    (!chances.is_empty()).then(|| chances.iter().sum::<f64>() / chances.len() as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ratio(count: u64, of: u64) -> Ratio {
        Ratio { count, of }
    }

    #[test]
    fn the_figures_are_those_of_the_tables() {
        let [low, high] = interval(ratio(8, 10));
        for (found, expected) in [
            (low, 0.4902),
            (high, 0.9433),
            (interval(ratio(0, 20))[1], 0.1611),
            (pass_k([ratio(3, 4), ratio(4, 4), ratio(1, 1)].into_iter(), 2).unwrap(), 0.75),
        ] {
            assert!((found - expected).abs() < 1e-4, "{found} is not {expected}");
        }
    }
}
