//! Takes out of an error's text what differs from one occurrence to the next.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Stands for what was taken out.
const GAP: &str = "…";
/// The end of a long error is mostly a payload, and is cut at a place that varies.
const MOST_WORDS: usize = 30;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Han, kana and Thai have no spaces between their words, and so are no part of one.
static WORD: LazyLock<Regex> = LazyLock::new(|| {
    let letter = r"\w--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Thai}";
    let status = r"(?i:status(?:[ _]code)?|HTTP|error code)[:= ]+[45]\d\d\b";
    pattern(&format!(r"({status})|\?\w+=[^\s”')]*|[[{letter}]#$€£¥₹]+(?:[-.,:@+%][[{letter}]#]+)*"))
});
/// What varies and need have no digit: a mask's placeholder, an IPv6 address, a temporary file,
/// the value of a database's key, and a date's day and month.
static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let date = r"\b(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun), |\b\d\d? (?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\w*";
    pattern(&format!(
        r"\[[a-z_]+(?: \w+)?\]|\[[0-9a-f]*:[0-9a-f:]+\]|/tmp/[\w./-]+|\B=\([^)]*\)|{date}"
    ))
});
/// A name in code that has a digit, such as `S3UploadFailed` or `address_line1`.
static NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:[A-Za-z.]*\d{1,3}[a-z.]*(?:[A-Z][a-z]{3,}){2,}|[a-z]{3,}\d{0,3}(?:_[a-z]{3,}\d?)+)$",
    )
});
/// Gaps in a row, each with the unit or the currency that went with it.
static GAPS: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"-?…(?: (?:ms|s|min|h|d|(?:milli)?seconds?|minutes?|[A-Z]{3})\b)?";
    pattern(&format!(r#"{gap}(?:[ ,'"]*{gap})*"#))
});

/// The text without its ids, numbers and addresses, and without the values in `known`. Of an HTTP
/// status it keeps what decides the fix: a client's error whole, and of a server's that it is one.
pub fn in_general(text: &str, known: &[String]) -> String {
    let text = without(text, known);
    let text = VARYING.replace_all(&text, GAP);
    let text = WORD.replace_all(&text, |found: &Captures| {
        let word = &found[0];
        match found.get(1).map(|_| word.split_at(word.len() - 3)) {
            Some((label, status)) if status.starts_with('5') => format!("{label}5xx"),
            None if is_particular(word) => GAP.to_owned(),
            _ => word.to_owned(),
        }
    });
    let text = GAPS.replace_all(&text, GAP);
    text.split_whitespace().take(MOST_WORDS).collect::<Vec<_>>().join(" ")
}

/// The words of a text that its masked form no longer has.
pub fn lost_words(text: &str, masked: &str) -> Vec<String> {
    let is_break = |c: char| !c.is_alphanumeric();
    let kept = HashSet::<&str>::from_iter(masked.split(is_break).chain([""]));
    text.split(is_break).filter(|word| !kept.contains(word)).map(str::to_owned).collect()
}

/// The text with a gap wherever one of the values stands as a whole.
pub fn without(text: &str, known: &[String]) -> String {
    let mut text = text.to_owned();
    for value in known {
        let is_apart = |c: Option<char>| c.is_none_or(|c| !c.is_alphanumeric() && c != '_');
        let places: Vec<usize> = text.rmatch_indices(value).map(|(at, _)| at).collect();
        for at in places {
            let end = at + value.len();
            if is_apart(text[..at].chars().last()) && is_apart(text[end..].chars().next()) {
                text.replace_range(at..end, GAP);
            }
        }
    }
    text
}

fn is_particular(word: &str) -> bool {
    // A random id such as `re_QxTbLm` need have no digit.
    let is_random = word.rsplit_once('_').is_some_and(|(_, end)| {
        end.chars().skip(1).filter(char::is_ascii_uppercase).count() > 1
            && end.contains(|c: char| c.is_ascii_lowercase())
    });
    // A booking's code has six capitals, and seldom the vowels of a word.
    let is_code = word.len() == 6
        && word.chars().all(|c| c.is_ascii_uppercase())
        && word.matches(['A', 'E', 'I', 'O', 'U']).count() < 2;
    let has_number = word.contains(|c: char| c.is_numeric() || "@?".contains(c));
    is_random || is_code || (has_number && !NAME.is_match(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_varies_is_taken_out() {
        let known = ["Ann Lee".to_owned(), "ZFAKQY".to_owned(), "ann".to_owned()];
        for (text, general) in [
            ("order ORD-7 timed out after 1.5 s", "order … timed out after …"),
            ("order #W12 timed out after 900ms", "order … timed out after …"),
            ("cannot refund 1,064.50 EUR or -€20", "cannot refund … or …"),
            ("Ann Lee (ann, a@example.com) has no ZFAKQY", "… (…) has no …"),
            ("GET http://10.0.0.7:80/orders/12?user=kim", "GET http://…/orders/…"),
            ("no refund re_QxTbLm in issue_refund", "no refund … in issue_refund"),
            ("seats ['1A', '2B'] are taken", "seats ['…'] are taken"),
            ("psycopg2.errors.UniqueViolation", "psycopg2.errors.UniqueViolation"),
            (
                "OAuth2TokenExpired: 'address_line1' of cus_a1b",
                "OAuth2TokenExpired: 'address_line1' of …",
            ),
            ("予約12345が見つかりません", "予約…が見つかりません"),
            (
                "status code 401, then HTTP 503 for 404 rows",
                "status code 401, then HTTP 5xx for … rows",
            ),
            ("QXZPLM is locked until Mon, 28 Dec 2026", "… is locked until …"),
            ("Key (slug)=(seaview) in /tmp/tmpab_q/x", "Key (slug)… in …"),
            ("[name] at [fe80::beef]:80", "… at …:…"),
            ("ECONNRESET, KeyError: 'amount'", "ECONNRESET, KeyError: 'amount'"),
        ] {
            assert_eq!(in_general(text, &known), general);
        }
    }
}
