//! The lexicon: what ordinary words say about tools, routes, tables, arguments and results.
//!
//! The words are data, in `words.toml`, and `[lexicon]` in the settings adds to them.

mod name;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;
use unicode_normalization::UnicodeNormalization;

pub use name::{Intent, Name, Word};

use crate::config::Words;
use crate::text::{fits, singular, words};

/// Characters of a name that are read. No real name is longer.
const MOST_NAME_CHARS: usize = 256;

/// The lists of `words.toml`, which explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sense {
    Reads,
    Views,
    Goods,
    Writes,
    WritesOrNames,
    LightVerbs,
    Arranges,
    Occasions,
    Decisions,
    Overwrites,
    Deletes,
    Reverses,
    Releases,
    Held,
    Reversals,
    Runs,
    Passes,
    Conjunctions,
    Prepositions,
    Particles,
    People,
    Agents,
    Handovers,
    Approvals,
    Notices,
    Accessories,
    Bookkeeping,
    Books,
    Conversations,
    Subjects,
    Parties,
    Ids,
    Plumbing,
    Instruments,
    Amounts,
    MinorUnits,
    Bounds,
    Currencies,
    Immaterial,
    Rehearsals,
    Questions,
    Operations,
    Programs,
    Completions,
    Refusals,
    Withdrawn,
    Queued,
    Pending,
}

impl Sense {
    /// The senses that a plural does not have: `updates` is no verb.
    const CHANGING: [Self; 6] = [
        Self::Releases,
        Self::Writes,
        Self::WritesOrNames,
        Self::Overwrites,
        Self::Deletes,
        Self::Reverses,
    ];

    fn bit(self) -> u64 {
        1 << self as u64
    }
}

/// All that the lexicon says of one word.
#[derive(Clone, Debug, Default)]
struct Meaning {
    /// A bit for each [`Sense`].
    senses: u64,
    kind: Option<String>,
    /// Its place among the subjects or the amounts, where the earlier is preferred.
    rank: usize,
}

impl Meaning {
    fn absorb(&mut self, other: &Self) {
        self.senses |= other.senses;
        self.kind = self.kind.take().or_else(|| other.kind.clone());
        self.rank = self.rank.max(other.rank);
    }
}

#[derive(Default)]
struct Dictionary {
    whole: FxHashMap<String, Meaning>,
    /// Patterns with a `*`.
    stems: BTreeMap<String, Meaning>,
    /// The same, each after its [`letters`], by which most are ruled out at once.
    by_letters: Vec<(u32, String, Meaning)>,
}

/// The patterns that a word fits, with their meanings.
fn stems_in<'s>(
    stems: &'s [(u32, String, Meaning)],
    word: &str,
) -> impl Iterator<Item = (&'s str, &'s Meaning)> {
    let own = letters(word);
    let fitting =
        stems.iter().filter(move |(needed, stem, _)| needed & own == *needed && fits(stem, word));
    fitting.map(|(_, stem, meaning)| (stem.as_str(), meaning))
}

/// A bit for each letter from a to z that a word has, and one for any character beyond ASCII.
fn letters(word: &str) -> u32 {
    let bit = |byte: u8| match byte {
        b'a'..=b'z' => 1 << (byte - b'a'),
        _ => u32::from(!byte.is_ascii()) << 26,
    };
    word.bytes().fold(0, |bits, byte| bits | bit(byte))
}

impl Dictionary {
    fn entry(&mut self, word: &str) -> &mut Meaning {
        /// The scripts from here on are written without spaces, or join their words.
        const FIRST_UNSPACED: char = '\u{2E80}';
        let folded = fold(word.trim());
        if word.chars().any(|c| c >= FIRST_UNSPACED) {
            self.stems.entry(format!("*{}*", folded.trim_matches('*'))).or_default()
        } else if folded.contains('*') {
            self.stems.entry(folded).or_default()
        } else {
            self.whole.entry(folded).or_default()
        }
    }

    fn add<'w>(&mut self, sense: Sense, list: impl IntoIterator<Item = &'w str>) {
        for (place, word) in list.into_iter().enumerate() {
            let meaning = self.entry(word);
            meaning.senses |= sense.bit();
            if matches!(sense, Sense::Subjects | Sense::Amounts) {
                meaning.rank = place;
            }
        }
    }

    fn add_kind<'w>(&mut self, kind: &str, list: impl IntoIterator<Item = &'w str>) {
        list.into_iter().for_each(|word| self.entry(word).kind = Some(normal_kind(kind)));
    }

    /// Gives a whole word the meanings of the stems in it too, so that looking it up is one step.
    fn spread_stems(&mut self) {
        let stems = self.stems.iter();
        self.by_letters =
            stems.map(|(stem, it)| (letters(stem), stem.clone(), it.clone())).collect();
        for (word, meaning) in &mut self.whole {
            stems_in(&self.by_letters, word).for_each(|(_, stem)| meaning.absorb(stem));
        }
    }

    /// What a word means. A compound has a meaning for each of its parts, in their order.
    fn meanings(&self, word: &str, singular: &str) -> Vec<Meaning> {
        if let Some(meaning) = self.whole.get(word) {
            return vec![meaning.clone()];
        } else if let Some(meaning) = self.whole.get(singular) {
            let verbs = Sense::CHANGING.into_iter().fold(0, |bits, sense| bits | sense.bit());
            return vec![Meaning { senses: meaning.senses & !verbs, ..meaning.clone() }];
        }
        let mut parts: BTreeMap<usize, Meaning> = BTreeMap::new();
        for (stem, meaning) in stems_in(&self.by_letters, word) {
            let place = word.find(longest_part(stem)).unwrap_or_default();
            parts.entry(place).or_default().absorb(meaning);
        }
        parts.into_values().collect()
    }
}

struct BuiltIn {
    dictionary: Dictionary,
    error_starts: Vec<String>,
}

static BUILT_IN: LazyLock<BuiltIn> = LazyLock::new(|| {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        error_starts: Vec<String>,
        kinds: BTreeMap<String, String>,
        senses: BTreeMap<Sense, String>,
    }
    let file: File = toml::from_str(include_str!("words.toml")).expect("the lexicon is tested");
    let mut dictionary = Dictionary::default();
    file.senses.iter().for_each(|(&sense, list)| dictionary.add(sense, list.split_whitespace()));
    file.kinds.iter().for_each(|(kind, list)| dictionary.add_kind(kind, list.split_whitespace()));
    dictionary.spread_stems();
    BuiltIn { dictionary, error_starts: file.error_starts }
});

pub(super) fn load() {
    LazyLock::force(&BUILT_IN);
}

/// The built-in words, and the user's own. The default has only the built-in ones.
#[derive(Default)]
pub struct Lexicon {
    own: Dictionary,
}

impl Lexicon {
    pub fn new(words: &Words) -> Self {
        let mut own = Dictionary::default();
        for (sense, list) in [
            (Sense::Reads, &words.reads),
            (Sense::Writes, &words.writes),
            (Sense::Overwrites, &words.overwrites),
            (Sense::Reverses, &words.reverses),
            (Sense::Handovers, &words.handovers),
            (Sense::Bookkeeping, &words.bookkeeping),
            (Sense::Subjects, &words.subjects),
            (Sense::Amounts, &words.amounts),
            (Sense::Refusals, &words.refusals),
        ] {
            own.add(sense, list.iter().map(String::as_str));
        }
        for (kind, list) in &words.kinds {
            own.add_kind(kind, list.iter().map(String::as_str));
        }
        own.spread_stems();
        Self { own }
    }

    /// Reads an identifier, a route or a few words of text.
    pub fn name(&self, text: &str) -> Name {
        let end = text.char_indices().nth(MOST_NAME_CHARS).map_or(text.len(), |(at, _)| at);
        let written = words(&text[..end]);
        let mut found: Vec<Word> = Vec::with_capacity(written.len());
        for word in written {
            let parts = self.parts(&word);
            // `check_out` and `sign_up` are one verb each.
            let is_particle = parts.first().is_some_and(|part| part.is(Sense::Particles));
            let joined = if is_particle { found.last() } else { None };
            let joined = joined.map(|verb| format!("{}{word}", verb.text));
            match joined.filter(|joined| BUILT_IN.dictionary.whole.contains_key(joined)) {
                Some(joined) => {
                    found.pop();
                    found.extend(self.parts(&joined));
                }
                None => found.extend(parts),
            }
        }
        Name::new(found)
    }

    /// A word, or the parts of a compound. There is at least one.
    fn parts(&self, word: &str) -> Vec<Word> {
        let folded = fold(word);
        let text = singular(word);
        let folded_singular = singular(&folded);
        let meanings = [&self.own, &BUILT_IN.dictionary]
            .into_iter()
            .map(|dictionary| dictionary.meanings(&folded, &folded_singular))
            .find(|meanings| !meanings.is_empty())
            .unwrap_or_else(|| vec![Meaning::default()]);
        meanings.into_iter().map(|meaning| Word { text: text.clone(), meaning }).collect()
    }

    /// Whether a name speaks of a kind of effect that moves money or stock.
    pub fn names_a_kind(&self, text: &str) -> bool {
        self.name(text).known_kind().is_some()
    }

    /// Whether a name speaks of handing a matter to a person.
    pub fn names_a_handover(&self, text: &str) -> bool {
        self.name(text).has(Sense::Handovers)
    }

    /// Whether a text, in lower case, starts as errors do.
    pub fn starts_as_error(&self, text: &str) -> bool {
        BUILT_IN.error_starts.iter().any(|start| text.starts_with(start))
    }
}

/// The longest stretch of a pattern that has no `*`.
fn longest_part(pattern: &str) -> &str {
    pattern.split('*').max_by_key(|part| part.len()).unwrap_or_default()
}

/// In lower case and without accents, so that `Rückerstattung` and `ruckerstattung` are one word.
fn fold(word: &str) -> String {
    const ACCENTS: std::ops::RangeInclusive<char> = '\u{300}'..='\u{36f}';
    if word.is_ascii() {
        return word.to_ascii_lowercase();
    }
    word.to_lowercase().nfkd().filter(|c| !ACCENTS.contains(c)).collect()
}

/// `Refunds` and `refund` are one kind.
pub fn normal_kind(kind: &str) -> String {
    singular(&kind.trim().to_lowercase())
}
