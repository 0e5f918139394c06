//! What stands in place of a hidden value: `[cvv]`, `[card kqzmbxwtrd]` or `[email 2]`.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use regex::Regex;

use super::Kind;

/// What ingest puts in place of any credential.
pub const REMOVED_CREDENTIAL: &str = "[credential]";

/// The key of cards' tags. With it, a tag confirms a guess at a number.
pub type TagKey = [u8; 32];

/// Without vowels, so that no tag is a word.
const TAG_ALPHABET: &[u8; 20] = b"bcdfghjklmnpqrstvwxz";
/// 43 bits: among a million cards, the chance that any two share a tag is one in twenty.
const TAG_LETTERS: usize = 10;

/// For each kind, the number of each value.
type Numbers = HashMap<String, HashMap<String, usize>>;

/// How placeholders are written.
#[derive(Clone)]
pub(super) enum Style {
    /// The kind alone.
    Bare,
    /// Cards also get a tag. For ingest, where a span that is sent twice must come out the same
    /// both times, in any process.
    Tagged(TagKey),
    /// The values of each kind are numbered as they come.
    Numbered(Arc<Mutex<Numbers>>),
}

impl Style {
    pub fn placeholder(&self, kind: &str, value: &str) -> String {
        match self {
            Self::Tagged(key) if kind == Kind::Card.name() => {
                let hash = blake3::keyed_hash(key, normal_form(kind, value).as_bytes());
                let letter =
                    |byte: &u8| char::from(TAG_ALPHABET[usize::from(*byte) % TAG_ALPHABET.len()]);
                let tag: String = hash.as_bytes()[..TAG_LETTERS].iter().map(letter).collect();
                format!("[{kind} {tag}]")
            }
            Self::Bare | Self::Tagged(_) => format!("[{kind}]"),
            Self::Numbered(numbers) => {
                let mut numbers = numbers.lock().unwrap_or_else(PoisonError::into_inner);
                let of_kind = numbers.entry(kind.to_owned()).or_default();
                let next = of_kind.len() + 1;
                format!("[{kind} {}]", of_kind.entry(normal_form(kind, value)).or_insert(next))
            }
        }
    }
}

/// The same for all ways of writing one value.
pub(super) fn normal_form(kind: &str, value: &str) -> String {
    match kind {
        "card" | "phone" | "iban" | "cvv" | "identity" | "account" => {
            value.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
        }
        "email" | "name" | "address" => value.to_lowercase(),
        _ => value.to_owned(),
    }
}

/// What a mask for display puts in place of a value.
pub static NUMBERED_PLACEHOLDER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"\[[^\[\]"]+ \d+\]"#).expect("it is a regular expression"));

/// Any placeholder, with its kind as the first group and its number or tag as the second.
pub(super) fn any() -> &'static Regex {
    pattern!(r#"\[([^\[\]"\s]+)( [0-9]+| [b-z]{10})?\]"#)
}

/// A card's placeholder with its tag.
pub(super) fn tagged() -> &'static Regex {
    pattern!(r"\[card [b-z]{10}\]")
}

/// Whether a value has already been masked, so that masking twice changes nothing more.
pub(super) fn is_one(value: &str) -> bool {
    value.starts_with('[')
        && any().captures(value).is_some_and(|groups| {
            groups[0].len() == value.len() && Kind::ALL.iter().any(|kind| kind.name() == &groups[1])
        })
}

/// Whether a mask at ingest may have replaced some of a text so that different ones look alike,
/// which a card's tag prevents.
pub fn may_look_alike(text: &str) -> bool {
    let untagged = tagged().replace_all(text, "");
    untagged
        .split_once('[')
        .is_some_and(|(_, rest)| rest.starts_with(char::is_alphabetic) && rest.contains(']'))
}
