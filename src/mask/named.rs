//! Values that are sensitive because of the name before them, as in `"password": "…"`, `cvv=…`
//! or `<Password>…</Password>`.

use std::ops::Range;

use super::labels::Labels;
use super::recipient::names_a_person;
use super::{Kind, Masker};

/// Longer than any name worth looking up.
const NAME_BYTES: usize = 64;

impl Masker {
    /// Works on the original text, because only its backslashes say where a quoted value ends.
    pub(super) fn find_named(&self, text: &str, found: &mut dyn FnMut(Kind, Range<usize>)) {
        let mut from = 0;
        while let Some(offset) = memchr::memchr3(b':', b'=', b'>', &text.as_bytes()[from..]) {
            let separator = from + offset;
            from = separator + 1;
            let Some(name) = name_before(text, separator) else { continue };
            let labels = Labels::of(name.text);
            let is_listed =
                self.is_listed(name.text) || (self.reader.is_some() && names_a_person(name.text));
            if !is_listed && !labels.kinds().any(|kind| self.kinds.contains(&kind)) {
                continue;
            }
            let Some(place) = name.value(text, separator, &labels) else { continue };
            if let Some(kind) = self.kind_under(name.text, &text[place.clone()]) {
                from = place.end;
                found(kind, place);
            }
        }
    }
}

struct Name<'t> {
    text: &'t str,
    is_quoted: bool,
}

fn name_before(text: &str, separator: usize) -> Option<Name<'_>> {
    let before = text[..separator].trim_end_matches(' ');
    let is_quoted = before.ends_with(['"', '\'']);
    // As in `**Password**:`, and in `card[cvc]=`, whose brackets a form may have encoded.
    let before = before.trim_end_matches(['"', '\'', '\\', '*', ']']);
    let before =
        before.strip_suffix("%5D").and_then(|it| Some(it.rsplit_once("%5B")?.1)).unwrap_or(before);
    let before = &before[before.ceil_char_boundary(before.len().saturating_sub(NAME_BYTES))..];
    let rest = before.trim_end_matches(|c: char| c.is_alphanumeric() || "_-. ".contains(c));
    if text.as_bytes()[separator] == b'>' && !rest.ends_with(['<', ':']) {
        return None;
    }
    // The `n` of an escaped newline is no part of the name.
    let escaped = usize::from(rest.ends_with('\\'));
    let words = before.get(rest.len() + escaped..)?.trim_start();
    // In a sentence, the words before `token=` are no part of its name either.
    let last =
        words.rsplit(' ').next().filter(|last| !is_quoted && last.eq_ignore_ascii_case("token"));
    (!words.is_empty()).then_some(Name { text: last.unwrap_or(words), is_quoted })
}

impl Name<'_> {
    /// `None` if a sentence goes on, or a string ends, where the value would be.
    fn value(&self, text: &str, separator: usize, labels: &Labels) -> Option<Range<usize>> {
        let after = &text[separator + 1..];
        let after = if text[..separator].ends_with(char::is_alphabetic) {
            after.strip_prefix("** ").unwrap_or(after)
        } else {
            after
        };
        let start = text.len() - after.len();
        match text.as_bytes()[separator] {
            b'>' => return Some(start..start + after.find('<')?),
            _ if self.is_quoted => return Some(value_after(text, start, false)),
            _ => {}
        }
        let ends_string = pattern!(r#"^ *\\*["'] *(?:[,}\]]|$)"#);
        let is_sentence = pattern!(
            r"(?i)^ +(?:an?|the|is|it|not?|must|too|please|click|you|your|we|this|at|required|invalid|missing|expired|incorrect|str|string)(?:[\s.,;)\\]|$)"
        );
        // As in `password = request.form["password"]`.
        let is_code = pattern!(r"^ [A-Za-z_][\w.]*[\[(]");
        if [ends_string, is_sentence, is_code].iter().any(|pattern| pattern.is_match(after)) {
            return None;
        }
        let has_spaces = labels
            .kinds()
            .any(|kind| matches!(kind, Kind::Phone | Kind::Name | Kind::Address | Kind::Card))
            || pattern!(r"(?i)(?:authorization|cookie)$").is_match(self.text);
        Some(value_after(text, start, text.as_bytes()[separator] == b':' && has_spaces))
    }
}

/// The place of the value that starts at or after `from`, without its quotes.
fn value_after(text: &str, from: usize, to_end_of_line: bool) -> Range<usize> {
    let start = text.len() - text[from..].trim_start_matches(' ').len();
    let rest = &text[start..];
    if let Some(quote) = opening_quote(rest) {
        let inner = start + quote.len();
        return inner..inner + quoted_length(&text[inner..], quote);
    }
    let length = match rest.as_bytes().first() {
        Some(b'{' | b'[') => bracketed_length(rest),
        _ if to_end_of_line => rest.find(['\n', '\r', '"', '\\', ',', '}']).unwrap_or(rest.len()),
        // `&` ends a value only where another `name=` follows, since passwords have it too.
        _ => pattern!(r#"[\s,;"'\\})\]]|&[\w.%\[\]-]*=|&amp;"#)
            .find(rest)
            .map_or(rest.len(), |end| end.start()),
    };
    start..start + length
}

/// A quote with the backslashes that its depth of nesting gives it.
fn opening_quote(text: &str) -> Option<&str> {
    let backslashes = text.len() - text.trim_start_matches('\\').len();
    text[backslashes..].starts_with(['"', '\'']).then(|| &text[..=backslashes])
}

fn quoted_length(text: &str, quote: &str) -> usize {
    let depth = quote.len();
    let closes = |&(at, _): &(usize, &str)| {
        // Each backslash of the content is written as `2 * depth` of them.
        let backslashes = at - text[..at].trim_end_matches('\\').len();
        backslashes % (2 * depth) == depth - 1
    };
    text.match_indices(&quote[depth - 1..])
        .find(closes)
        .map_or(text.len(), |(at, _)| at + 1 - depth)
}

fn bracketed_length(text: &str) -> usize {
    let mut depth = 0_usize;
    let mut at = 0;
    while let Some(c) = text[at..].chars().next() {
        match opening_quote(&text[at..]) {
            Some(quote) => {
                at = (at + 2 * quote.len() + quoted_length(&text[at + quote.len()..], quote))
                    .min(text.len())
            }
            None => at += c.len_utf8(),
        }
        depth = depth + usize::from(matches!(c, '{' | '[')) - usize::from(matches!(c, '}' | ']'));
        if depth == 0 {
            break;
        }
    }
    at
}

/// If `place` is an unquoted JSON value, the quote that a placeholder needs there.
pub(super) fn quote_for_bare_value<'t>(text: &'t str, place: &Range<usize>) -> Option<&'t str> {
    let name = text[..place.start].trim_end_matches(' ').strip_suffix(':')?;
    let ends_value = text[place.end..].trim_start().starts_with([',', '}', ']']);
    let backslashes = name.strip_suffix(['"', '\''])?.trim_end_matches('\\').len();
    ends_value.then(|| &name[backslashes..])
}
