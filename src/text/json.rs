//! Reads the JSON-like text that instrumentations put inside strings.

use std::borrow::Cow;

use serde_json::Value;

/// Parses an object or array written as JSON or as Python's `repr`. Numbers keep their digits.
pub fn structure(text: &str) -> Option<Value> {
    parse(text, Ending::Whole)
}

/// As [`structure`], but also reads what there is of a text that a length limit cut short.
pub fn partial_structure(text: &str) -> Option<Value> {
    parse(text, Ending::MayBeCut)
}

/// The structure inside a string, through any further quoting. Other values are unchanged.
pub fn decoded(value: Value) -> Value {
    let Value::String(text) = &value else { return value };
    let unquoted =
        text.starts_with('"').then(|| serde_json::from_str::<String>(text).ok()).flatten();
    match unquoted {
        Some(inner) => structure(&inner).unwrap_or(Value::String(inner)),
        None => structure(text).unwrap_or(value),
    }
}

/// A string as it is; anything else as compact JSON.
pub fn plain(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::Borrowed)
}

/// A non-empty string or a number, as text.
pub fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => super::non_empty(text),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// The first of `keys` that `object` has with a value other than null.
pub fn first<'v>(object: &'v Value, keys: &[&str]) -> Option<&'v Value> {
    keys.iter().find_map(|key| object.get(key).filter(|value| !value.is_null()))
}

/// Follows member names and array indexes.
pub fn at<'v, 'p>(value: &'v Value, path: impl IntoIterator<Item = &'p str>) -> Option<&'v Value> {
    path.into_iter().try_fold(value, |value, step| match value {
        Value::Array(items) => items.get(step.parse::<usize>().ok()?),
        _ => value.get(step),
    })
}

/// Decodes JSON's backslash escapes wherever they stand, however often the text was quoted.
pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return Cow::Borrowed(text);
    }
    let mut plain = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(at) = rest.find('\\') {
        plain.push_str(&rest[..at]);
        let (decoded, length) = escape(&rest[at..])
            .unwrap_or(('\\', rest.len() - at - rest[at..].trim_start_matches('\\').len()));
        plain.push(decoded);
        rest = &rest[at + length..];
    }
    Cow::Owned(plain + rest)
}

/// The character that the backslashes at the start of `text` escape, and the bytes that takes.
pub fn escape(text: &str) -> Option<(char, usize)> {
    let rest = text.trim_start_matches('\\');
    let (decoded, length) = match rest.as_bytes().first()? {
        b'n' => ('\n', 1),
        b'r' => ('\r', 1),
        b't' => ('\t', 1),
        &quoted @ (b'"' | b'/' | b'\'') => (char::from(quoted), 1),
        _ => code_point(rest)?,
    };
    Some((decoded, text.len() - rest.len() + length))
}

/// Reads `uXXXX`, with the low half that follows a high surrogate. Gives the bytes used.
fn code_point(text: &str) -> Option<(char, usize)> {
    let unit = |text: &str| {
        let digits = text.strip_prefix('u')?.get(..4).filter(|digits| !digits.starts_with('+'))?;
        u16::from_str_radix(digits, 16).ok()
    };
    let high = unit(text)?;
    if let Some(single) = char::from_u32(high.into()) {
        return Some((single, 5));
    }
    let after = text[5..].trim_start_matches('\\');
    let pair = unit(after).and_then(|low| char::decode_utf16([high, low]).next()?.ok());
    Some(pair.map_or((char::REPLACEMENT_CHARACTER, 5), |c| (c, text.len() - after.len() + 5)))
}

/// Whether a length limit may have cut off the end of a text.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Whole,
    MayBeCut,
}

fn parse(text: &str, ending: Ending) -> Option<Value> {
    let text = text.trim_start();
    if !text.starts_with(['{', '[']) {
        return None;
    }
    let repaired = || serde_json::from_str(&rewrite_as_json(text, ending)?).ok();
    serde_json::from_str(text).ok().or_else(repaired)
}

/// Rewrites Python's quotes, tuples and constants, and lone surrogates, as JSON.
fn rewrite_as_json(text: &str, ending: Ending) -> Option<String> {
    let mut json = String::with_capacity(text.len());
    let mut open: Vec<char> = Vec::new();
    // The last place at which closing every bracket gives valid JSON.
    let mut sound = 0;
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        match c {
            '"' | '\'' => {
                let is_value = open.last() == Some(&']') || json.ends_with(':');
                let content;
                (content, length) = quoted(rest, c);
                json.push_str(&Value::String(content).to_string());
                sound = if is_value { json.len() } else { sound };
            }
            '{' | '[' | '(' => {
                open.push(if c == '{' { '}' } else { ']' });
                json.push(if c == '{' { '{' } else { '[' });
                sound = json.len();
            }
            '}' | ']' | ')' => {
                json.truncate(json.trim_end_matches(',').len());
                json.push(open.pop()?);
                sound = json.len();
            }
            ',' => {
                sound = json.len();
                json.push(c);
            }
            ':' => json.push(c),
            _ if c.is_whitespace() => {}
            _ if python_call(rest).is_some() => {
                let content;
                (content, length) = python_call(rest)?;
                json.push_str(&Value::from(content).to_string());
            }
            _ => {
                length = rest.find([',', ':', '}', ']', ')']).unwrap_or(rest.len());
                json.push_str(match rest[..length].trim_end() {
                    "True" => "true",
                    "False" => "false",
                    "None" | "NaN" | "nan" => "null",
                    other => other,
                });
            }
        }
        rest = &rest[length..];
    }
    if ending == Ending::MayBeCut && !open.is_empty() {
        json.truncate(sound);
        json.extend(open.iter().rev());
    }
    Some(json)
}

/// What a call such as `Decimal('19.50')` at the start of `text` stands for, and its length. A call
/// with anything but one string inside stands for its own text.
fn python_call(text: &str) -> Option<(&str, usize)> {
    let open = text.find(|c: char| !c.is_ascii_alphabetic() && c != '.')?;
    let inside = text[open..].strip_prefix('(').filter(|_| open > 0)?;
    let close = inside.find(['(', ')']).filter(|&at| inside[at..].starts_with(')'))?;
    let length = open + close + 2;
    let literal = inside[..close].strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    Some((literal.unwrap_or(&text[..length]), length))
}

/// The content of the string literal that starts `text`, and the literal's length.
fn quoted(text: &str, quote: char) -> (String, usize) {
    let mut content = String::new();
    let mut at = 1;
    while let Some(c) = text[at..].chars().next() {
        at += c.len_utf8();
        if c == quote {
            break;
        }
        let (decoded, length) = match (c, text[at..].chars().next()) {
            ('\\', Some('n')) => ('\n', 1),
            ('\\', Some('r')) => ('\r', 1),
            ('\\', Some('t')) => ('\t', 1),
            ('\\', Some(next @ ('\\' | '"' | '\'' | '/'))) => (next, 1),
            ('\\', _) => code_point(&text[at..]).unwrap_or((c, 0)),
            _ => (c, 0),
        };
        content.push(decoded);
        at += length;
    }
    (content, at)
}

/// The names and values of a form, or of a URL's query, in their order. A name may come twice.
pub fn form_fields(text: &str) -> Vec<(String, String)> {
    let decoded =
        |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let pairs = text.split('&').filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (decoded(name), decoded(&value.replace('+', " ")))).collect()
}

/// The same as an object.
pub fn form(text: &str) -> Value {
    form_fields(text).into_iter().collect()
}

/// Every scalar in a value, by its path.
pub fn leaves(value: &Value) -> Vec<(String, &Value)> {
    let mut found = Vec::new();
    let mut open = vec![(String::new(), value)];
    while let Some((path, value)) = open.pop() {
        let under = |name: &dyn std::fmt::Display| {
            if path.is_empty() { name.to_string() } else { format!("{path}.{name}") }
        };
        match value {
            Value::Object(members) => {
                open.extend(members.iter().rev().map(|(name, it)| (under(name), it)))
            }
            Value::Array(items) => {
                open.extend(items.iter().enumerate().rev().map(|(at, it)| (under(&at), it)))
            }
            Value::Null => {}
            scalar => found.push((path, scalar)),
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reads_pythons_calls() {
        let text = "{'amount': Decimal('19.50'), 'on': datetime.date(2026, 3, 1)}";
        let expected = json!({"amount": "19.50", "on": "datetime.date(2026, 3, 1)"});
        assert_eq!(structure(text), Some(expected));
    }

    #[test]
    fn reads_pythons_repr() {
        let text = r#"{'ok': True, 'note': "it's", 'pair': (1, None,), 'q': 'a\'b'}"#;
        let expected = json!({"ok": true, "note": "it's", "pair": [1, null], "q": "a'b"});
        assert_eq!(structure(text), Some(expected));
        assert_eq!(structure("[Scrubbed due to 'auth']"), None);
    }

    #[test]
    fn a_lone_surrogate_spoils_only_itself() {
        assert_eq!(
            structure(r#"["cut \ud83d", "\ud83d\ude1e"]"#),
            Some(json!(["cut \u{fffd}", "😞"]))
        );
    }

    #[test]
    fn a_text_cut_anywhere_gives_what_came_before() {
        let whole = r#"[{"role":"user","n":12,"parts":[{"content":"Hello there"}]}]"#;
        for end in 1..whole.len() {
            assert!(partial_structure(&whole[..end]).is_some(), "{}", &whole[..end]);
            assert_eq!(structure(&whole[..end]), None);
        }
        assert_eq!(partial_structure(&whole[..49]).unwrap()[0]["parts"][0]["content"], "Hello");
    }

    #[test]
    fn numbers_keep_their_digits() {
        let text = "[18446744073709551617,0.10000000000000000001,49.90]";
        assert_eq!(structure(text).unwrap().to_string(), text);
    }

    #[test]
    fn escapes_are_decoded_at_any_depth_of_quoting() {
        assert_eq!(
            unescape(r#"Zo\u00eb \\\"M\\u00fcller\\\" \\ud83d\\ude1e"#),
            "Zoë \"Müller\" 😞"
        );
    }
}
