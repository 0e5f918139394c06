//! Takes out of an error's text what differs from one occurrence to the next.

use std::sync::LazyLock;

use regex::{Captures, Regex};

/// Stands for what was taken out.
const GAP: &str = "…";
/// The end of a long error is mostly a payload, and is cut at a place that varies.
const MOST_WORDS: usize = 30;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

static WORD: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\?\w+=[^\s”')]*|[\w#$€£¥₹]+(?:[-.,:@+%][\w#]+)*"));
/// Gaps in a row, each with the unit or the currency that went with it.
static GAPS: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"-?…(?: (?:ms|s|min|h|d|(?:milli)?seconds?|minutes?|[A-Z]{3})\b)?";
    pattern(&format!(r#"{gap}(?:[ ,'"]+{gap})*"#))
});

/// The text without its ids, numbers and addresses, and without the values in `known`.
pub fn in_general(text: &str, known: &[String]) -> String {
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
    let text = WORD.replace_all(&text, |found: &Captures| {
        if is_particular(&found[0]) { GAP.to_owned() } else { found[0].to_owned() }
    });
    let text = GAPS.replace_all(&text, GAP);
    text.split_whitespace().take(MOST_WORDS).collect::<Vec<_>>().join(" ")
}

fn is_particular(word: &str) -> bool {
    // A random id such as `re_QxTbLm` need have no digit.
    let is_random = word.rsplit_once('_').is_some_and(|(_, end)| {
        end.chars().skip(1).filter(char::is_ascii_uppercase).count() > 1
            && end.contains(|c: char| c.is_ascii_lowercase())
    });
    is_random || word.contains(|c: char| c.is_numeric() || "@?".contains(c))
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
            ("ECONNRESET, KeyError: 'amount'", "ECONNRESET, KeyError: 'amount'"),
        ] {
            assert_eq!(in_general(text, &known), general);
        }
    }
}
