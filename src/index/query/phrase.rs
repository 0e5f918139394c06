//! A word or phrase of a query, in each way that it may be written.

use std::ops::{Range, RangeInclusive};

use crate::index::extent::Extent;
use crate::index::words;
use crate::model::Amount;
use crate::text::json;

/// The lengths of numbers that people write in groups, from a short phone number to an IBAN.
const NUMBER_BYTES: RangeInclusive<usize> = 7..=34;
/// As many as an IBAN has. With more it is a hash, which nobody groups.
const LETTERS_IN_NUMBER: usize = 6;

/// A word or phrase that is searched for, in each of its spellings.
#[derive(Clone, Debug)]
pub struct Phrase {
    pub(super) typed: String,
    /// The words in a row. An amount has several spellings.
    pub spellings: Vec<Vec<String>>,
    /// The words joined, if they make a long number. That is found however it is grouped.
    pub number: Option<String>,
    /// The last word may go on.
    pub is_prefix: bool,
}

pub(super) fn long_number(groups: &[String]) -> Option<String> {
    let number = groups.concat();
    let letters = number.bytes().filter(|byte| !byte.is_ascii_digit()).count();
    let is_mostly_digits = letters <= LETTERS_IN_NUMBER && 3 * letters < number.len();
    (number.is_ascii() && NUMBER_BYTES.contains(&number.len()) && is_mostly_digits)
        .then_some(number)
}

/// How many of the first words make up exactly this number.
fn groups_of<'w>(number: &str, words: impl Iterator<Item = &'w str>) -> Option<usize> {
    let mut rest = number;
    for (word, count) in words.zip(1..) {
        rest = rest.strip_prefix(word)?;
        if rest.is_empty() {
            return Some(count);
        }
    }
    None
}

/// `document` has a space before and after each word.
fn has_number(document: &str, number: &str) -> bool {
    let start = [b' ', number.as_bytes()[0]];
    memchr::memmem::find_iter(document.as_bytes(), &start)
        .any(|at| groups_of(number, document[at + 1..].split(' ')).is_some())
}

/// A person writes 1.049,90 or €1049.90 for what a program recorded as 1049.9, and the reverse.
fn amount_spellings(typed: &str) -> Vec<String> {
    let number = typed.trim_matches(|c: char| !c.is_alphanumeric());
    let number = match number.rsplit_once(',') {
        Some((whole, cents)) if cents.len() <= 2 => format!("{}.{cents}", whole.replace('.', "")),
        _ => number.replace(',', ""),
    };
    let is_code = number.starts_with('0') && !number.starts_with("0.");
    let is_plain = number.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    if !is_plain || is_code {
        return Vec::new();
    }
    let Some(amount) = Amount::parse(&number) else { return Vec::new() };
    let in_thousands = |spelling: &String| {
        let mut grouped = spelling.clone();
        let whole = spelling.find('.').unwrap_or(spelling.len());
        (1..whole).rev().skip(2).step_by(3).for_each(|at| grouped.insert(at, ','));
        grouped
    };
    let spellings = [amount.normal().to_string(), amount.padded(None).to_string()];
    spellings.iter().flat_map(|spelling| [spelling.clone(), in_thousands(spelling)]).collect()
}

impl Phrase {
    pub(super) fn new(typed: &str, extent: Extent) -> Option<Self> {
        let is_prefix = extent == Extent::Prefix;
        let mut spellings = vec![words::all(typed), words::all(&json::unescape(typed))];
        if !is_prefix {
            spellings.extend(amount_spellings(typed).iter().map(|spelling| words::all(spelling)));
        }
        spellings.sort();
        spellings.dedup();
        spellings.retain(|spelling| !spelling.is_empty());
        let number =
            if is_prefix || typed.contains(',') { None } else { long_number(&words::all(typed)) };
        (!spellings.is_empty()).then(|| Self {
            typed: typed.to_lowercase(),
            spellings,
            number,
            is_prefix,
        })
    }

    /// A text that is equal for phrases which find the same.
    pub fn name(&self) -> String {
        format!("{:?}", (&self.spellings, &self.number, self.is_prefix))
    }

    pub fn is_in(&self, documents: &[String]) -> bool {
        let has_number =
            |number: &String| documents.iter().any(|document| has_number(document, number));
        self.number.iter().any(has_number)
            || self.spellings.iter().any(|spelling| {
                let needle =
                    format!(" {}{}", spelling.join(" "), if self.is_prefix { "" } else { " " });
                documents.iter().any(|document| {
                    memchr::memmem::find(document.as_bytes(), needle.as_bytes()).is_some()
                })
            })
    }

    /// Where it stands among a text's words, which come with their places.
    pub(super) fn places_among(&self, words: &[(String, Range<usize>)]) -> Vec<Range<usize>> {
        let mut places = Vec::new();
        for spelling in &self.spellings {
            let last = spelling.len() - 1;
            let same = |at: usize, word: &str| {
                word == spelling[at]
                    || (self.is_prefix && at == last && word.starts_with(&spelling[at]))
            };
            let rows = words.windows(spelling.len());
            let matching =
                rows.filter(|row| row.iter().enumerate().all(|(at, (word, _))| same(at, word)));
            places.extend(matching.map(|row| row[0].1.start..row[last].1.end));
        }
        if let Some(number) = &self.number {
            for first in 0..words.len() {
                let groups =
                    groups_of(number, words[first..].iter().map(|(word, _)| word.as_str()));
                places.extend(
                    groups.map(|groups| words[first].1.start..words[first + groups - 1].1.end),
                );
            }
        }
        places
    }

    pub(super) fn stands_whole_in(&self, text: &str) -> bool {
        fn goes_on(mut beside: impl Iterator<Item = char>) -> bool {
            // Scripts without spaces have no word ends to respect.
            let is_letter =
                |c: char| c.is_alphanumeric() && words::all(&format!("a{c}")).len() == 1;
            beside.next().is_some_and(|c| {
                is_letter(c) || ("._-@+'".contains(c) && beside.next().is_some_and(is_letter))
            })
        }
        text.match_indices(&self.typed).any(|(at, found)| {
            !goes_on(text[..at].chars().rev())
                && (self.is_prefix || !goes_on(text[at + found.len()..].chars()))
        })
    }
}
