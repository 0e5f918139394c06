//! Finds numbers and sums of money in prose.

use super::clauses::Token;
use super::{List, PHRASES};
use crate::model::{Amount, minor_digits};

/// Numbers of one text that are read.
const MOST_NUMBERS: usize = 64;

/// Reads `1,234.50` and `1.234,50`. A lone mark before three digits separates thousands.
fn number(written: &str) -> Option<Amount> {
    if !written.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    let (whole, fraction) = match written.rsplit_once(['.', ',']) {
        Some((whole, fraction)) if fraction.len() != 3 || whole == "0" => (whole, fraction),
        _ => (written, "0"),
    };
    Amount::parse(&format!("{}.{fraction}", whole.replace(['.', ','], "")))
}

/// The numbers in a text, in both readings where a mark may be a decimal point.
pub fn numbers(text: &str) -> Vec<Amount> {
    let runs = text.split(|c: char| !c.is_ascii_digit() && !['.', ','].contains(&c));
    let runs = runs.map(|run| run.trim_matches(['.', ','])).filter(|run| !run.is_empty());
    let readings = runs.flat_map(|run| [number(run), Amount::parse(run)]);
    let mut found: Vec<Amount> = readings.flatten().take(2 * MOST_NUMBERS).collect();
    found.sort_unstable();
    found.dedup();
    found
}

fn currencies(sign: &str) -> Option<Vec<String>> {
    let codes = PHRASES.currencies.get(sign.strip_suffix('s').unwrap_or(sign))?;
    Some(codes.split(' ').map(str::to_owned).collect())
}

/// The sums that a clause says have moved, each with the currencies that it may be in.
pub(super) fn moved(clause: &[Token]) -> Vec<(Amount, Vec<String>)> {
    /// Words on either side of a sum that may say what it is of.
    const BEFORE: usize = 3;
    const AFTER: usize = 2;
    let sum = |(at, token): (usize, &Token)| {
        let digits = token.lower.trim_matches(|c: char| !c.is_ascii_digit());
        let amount = number(digits)?;
        let beside = [clause.get(at + 1), at.checked_sub(1).map(|before| &clause[before])];
        let attached = token.lower.replace(digits, "");
        let marked = match attached.as_str() {
            "" => beside.into_iter().flatten().find_map(|word| currencies(&word.lower)),
            sign => Some(currencies(sign)?),
        };
        // In a currency with three decimals, 12.345 is no twelve thousand.
        let has_mils = marked.iter().flatten().any(|code| minor_digits(Some(code)) == 3);
        let amount = Amount::parse(&digits.replace(',', ""))
            .filter(|_| has_mils && digits.contains('.'))
            .unwrap_or(amount);
        let has_cents = digits.rsplit_once(['.', ',']).is_some_and(|(_, cents)| cents.len() == 2);
        let around = &clause[at.saturating_sub(BEFORE)..clause.len().min(at + 1 + AFTER)];
        // "64.50 for order 7" is the sum that moved, and "your 120 EUR order" is not.
        let is_preposition = |word: &&Token| List::Fillers.has(&word.lower) || word.lower == "was";
        let mut own_words = (around[..at.min(BEFORE)].iter())
            .chain(around[at.min(BEFORE)..].iter().take_while(|word| !is_preposition(word)));
        let is_described = at > 0 && clause[at - 1].lower == "your" && {
            let mut following =
                clause[at + 1..].iter().filter(|word| currencies(&word.lower).is_none());
            following.next().is_some_and(|thing| !PHRASES.families.contains_key(&thing.lower))
        };
        // In "1 234,50" the last group alone is no sum.
        let is_group = at > 0
            && clause[at - 1].lower.bytes().all(|byte| byte.is_ascii_digit())
            && token.lower.starts_with(digits);
        let is_other =
            is_described || is_group || own_words.any(|word| List::OtherAmounts.has(&word.lower));
        let currencies = marked.or(has_cents.then(Vec::new))?;
        (!is_other).then_some((amount, currencies))
    };
    clause.iter().enumerate().filter_map(sum).collect()
}

#[cfg(test)]
mod tests {
    use super::super::clauses::sentences;
    use super::*;

    #[test]
    fn sums_that_moved() {
        for (text, expected) in [
            ("I refunded $1,234.50 to your card ending in 4242", vec!["1234.5"]),
            ("Ich habe 1.234,50 € erstattet", vec!["1234.5"]),
            ("Your refund of 64.50 for order 7 was issued", vec!["64.5"]),
            ("I refunded EUR 30 of your 120 EUR order", vec!["30"]),
            ("I refunded 1,023.345 KWD", vec!["1023.345"]),
            ("I refunded 2 items on 2026-03-01", vec![]),
            ("Your $1,400 claim has been paid", vec![]),
            ("J'ai remboursé 1 234,50 $", vec![]),
            ("The refund leaves a balance of $12", vec![]),
        ] {
            let sums = moved(&sentences(text)[0].clauses[0]);
            let found: Vec<String> = sums.iter().map(|(amount, _)| amount.normal()).collect();
            assert_eq!(found, expected, "{text}");
        }
    }
}
