//! Compares the ids and references of a ledger with those of a trace.

/// A shorter id may well be given out by two systems, or twice by one.
const SHORTEST_DISTINCTIVE: usize = 8;
/// A shorter word of a text is no reference.
const SHORTEST_REFERENCE: usize = 3;
const LONGEST_REFERENCE: usize = 128;

/// A name as it is compared, so that `#ORD-7` and `ord-7` are one.
pub fn plain(name: &str) -> String {
    let name = name.trim_start_matches('#');
    // A column of numbers with a gap in it is often saved as decimals.
    let number = name.strip_suffix(".0").filter(|it| it.bytes().all(|byte| byte.is_ascii_digit()));
    number.unwrap_or(name).to_lowercase()
}

pub fn are_same(a: &str, b: &str) -> bool {
    plain(a) == plain(b)
}

/// Whether an id alone is enough to know an entry by.
pub fn is_distinctive(id: &str) -> bool {
    id.len() >= SHORTEST_DISTINCTIVE
}

/// What the names of one series have in common: `re_` for `re_3Qx1`, and `16` for sixteen digits.
pub fn shape(name: &str) -> String {
    let name = plain(name);
    let letters = name.len() - name.trim_start_matches(char::is_alphabetic).len();
    match name[letters..].chars().next() {
        Some(separator) if letters > 0 && !separator.is_alphanumeric() => {
            format!("{}{separator}", &name[..letters])
        }
        _ => format!("{}{}", &name[..letters], name.len()),
    }
}

/// Whether two names are of one series and differ, and so name different things. Two that merely
/// differ may be two systems' names for one thing.
pub fn conflict(a: &str, b: &str) -> bool {
    !are_same(a, b) && shape(a) == shape(b) && !extends(a, b)
}

/// Whether one name is the other with a part added, as `ORD-7-R1` is `ORD-7`.
pub fn extends(a: &str, b: &str) -> bool {
    let (a, b) = (plain(a), plain(b));
    let added = a.strip_prefix(&b).or(b.strip_prefix(&a));
    added.is_some_and(|added| added.starts_with(|c: char| !c.is_alphanumeric()))
}

/// The words of a text that could be references: those with a digit, but for dates and amounts.
pub fn references_in(text: &str) -> impl Iterator<Item = &str> {
    let is_figure = |word: &str| {
        let marks = word.replace(|c: char| c.is_ascii_digit(), "");
        let is_date = word.len() <= "2026-03-01".len() && ["--", "//"].contains(&marks.as_str());
        is_date || (!marks.is_empty() && marks.chars().all(|mark| ".,:".contains(mark)))
    };
    let words = text.split(|c: char| c.is_whitespace() || "()[]{}<>;\"'=|".contains(c));
    // `Order:ORD-7,ORD-8` has two, and `64,50` none.
    let words = words.filter(move |word| !is_figure(word)).flat_map(|word| word.split([':', ',']));
    words.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())).filter(move |word| {
        (SHORTEST_REFERENCE..=LONGEST_REFERENCE).contains(&word.len())
            && word.contains(|c: char| c.is_ascii_digit())
            && !word.contains('@')
            && !is_figure(word)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_of_one_series_conflict() {
        for (a, b, expected) in [
            ("ORD-99", "ORD-100", true),
            ("re_3Qx1", "re_9", true),
            ("ORD-7", "ORD-7-R1", false),
            ("ORD-7", "ORD-71", true),
            ("#1001", "1002", true),
            ("#1001", "1001", false),
            ("1001.0", "1001", false),
            ("re_3Qx1", "txn_3Qx1", false),
            ("17", "8825302345678902", false),
        ] {
            assert_eq!(conflict(a, b), expected, "{a} {b}");
        }
    }

    #[test]
    fn references_are_picked_from_text() {
        let text = "REFUND (Order:ORD-7,#1001) of 64,50 on 21.12.2026 or 2026-12-21, inv 2026/117.";
        assert_eq!(Vec::from_iter(references_in(text)), ["ORD-7", "1001", "2026/117"]);
    }
}
