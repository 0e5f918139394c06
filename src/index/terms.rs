//! The terms that the text index has of a document: its words, and a few short rows of words.
//!
//! The index does not say where a word stands, which would double its size. So it gives only
//! candidates for a phrase, and those are read. Three kinds of rows make that rare:
//!
//! - Pairs of short words that say little alone, as in `49.90`, `2026-03-02` or a script without
//!   spaces. Every such pair is there, so a run that lacks one is no candidate.
//! - The last three words of an address, as in `zoe@example.com`. Every such row is there too.
//! - Texts of a few words, such as a tool's name. A run that has one need not be read.

use tantivy::tokenizer::{Token, TokenStream, Tokenizer};

use super::content::TEXT_END;

/// The longest word that is part of a pair.
const SHORT_BYTES: usize = 4;
/// The most words, and bytes, of a text that is a term as a whole.
pub(super) const NAME_WORDS: usize = 4;
const NAME_BYTES: usize = 40;

/// Whether two words in a row are a term wherever they stand.
pub(super) fn is_pair(first: &str, second: &str) -> bool {
    let is_number = |word: &str| word.bytes().all(|byte| byte.is_ascii_digit());
    let is_sign = |word: &str| !word.is_ascii() && word.chars().nth(1).is_none();
    first.len() <= SHORT_BYTES
        && second.len() <= SHORT_BYTES
        && (is_number(first) || is_number(second) || (is_sign(first) && is_sign(second)))
}

/// Whether a word ends an address, so that it is a term together with the two before it. Endings
/// that are also common words, such as `de` and `it`, would make a term of every other sentence.
pub(super) fn ends_address(word: &str) -> bool {
    matches!(word, "com" | "org" | "net" | "edu" | "gov" | "io" | "co" | "uk" | "fr" | "nl" | "ch")
}

/// The terms of a document that has a space after each word. Each is a slice of it.
pub(super) struct Terms<'d> {
    document: &'d str,
    /// Where the next word, the last two, and the current text begin.
    next: usize,
    last: usize,
    before_last: usize,
    text: usize,
    words_in_text: usize,
    /// The rows that end in the word which was just given.
    pair: Option<&'d str>,
    address: Option<&'d str>,
}

impl<'d> Terms<'d> {
    pub fn of(document: &'d str) -> Self {
        let document = document.trim_start_matches(' ');
        Self {
            document,
            next: 0,
            last: 0,
            before_last: 0,
            text: 0,
            words_in_text: 0,
            pair: None,
            address: None,
        }
    }
}

impl<'d> Iterator for Terms<'d> {
    type Item = &'d str;

    fn next(&mut self) -> Option<&'d str> {
        if let Some(row) = self.pair.take().or_else(|| self.address.take()) {
            return Some(row);
        }
        loop {
            let start = self.next;
            let length = self.document.as_bytes()[start..].iter().position(|&byte| byte == b' ')?;
            let (word, end) = (&self.document[start..start + length], start + length);
            self.next = end + 1;
            if word == TEXT_END {
                let words = std::mem::take(&mut self.words_in_text);
                let text = std::mem::replace(&mut self.text, self.next);
                if (2..=NAME_WORDS).contains(&words) && start - text <= NAME_BYTES {
                    let name = &self.document[text..start - 1];
                    // With a digit it is probably an id, whose words are rare enough.
                    if !name.bytes().any(|byte| byte.is_ascii_digit()) {
                        return Some(name);
                    }
                }
                continue;
            }
            let last = std::mem::replace(&mut self.last, start);
            let before_last = std::mem::replace(&mut self.before_last, last);
            self.words_in_text += 1;
            if self.words_in_text > 1 && is_pair(&self.document[last..start - 1], word) {
                self.pair = Some(&self.document[last..end]);
            }
            if self.words_in_text > 2 && ends_address(word) {
                self.address = Some(&self.document[before_last..end]);
            }
            return Some(word);
        }
    }
}

/// Hands tantivy the [`Terms`] of a document.
#[derive(Clone, Default)]
pub(super) struct Spaced(Token);

/// Those of one document.
pub(super) struct SpacedStream<'a> {
    terms: Terms<'a>,
    token: &'a mut Token,
}

impl Tokenizer for Spaced {
    type TokenStream<'a> = SpacedStream<'a>;

    fn token_stream<'a>(&'a mut self, text: &'a str) -> SpacedStream<'a> {
        self.0.reset();
        self.0.position = 0;
        SpacedStream { terms: Terms::of(text), token: &mut self.0 }
    }
}

impl TokenStream for SpacedStream<'_> {
    fn advance(&mut self) -> bool {
        self.terms.next().map(|term| term.clone_into(&mut self.token.text)).is_some()
    }

    fn token(&self) -> &Token {
        self.token
    }

    fn token_mut(&mut self) -> &mut Token {
        self.token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_document_has_its_words_its_pairs_and_its_names() {
        for (document, expected) in [
            (" pay 49 90 today \n ", "pay,49,pay 49,90,49 90,today"),
            (" or to zoe 163 com \n ", "or,to,zoe,163,zoe 163,com,163 com,zoe 163 com"),
            (" issue refund \n 7 \n \n 8 \n ", "issue,refund,issue refund,7,8"),
            (" ord 12345 \n ", "ord,12345"),
            (" one of the few left \n ", "one,of,the,few,left"),
            (" 请 退 x \n ", "请,退,请 退,x,请 退 x"),
        ] {
            assert_eq!(Vec::from_iter(Terms::of(document)).join(","), expected);
        }
    }
}
