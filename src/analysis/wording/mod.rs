//! Reads prose: what a reply says was done, whether a person said yes, and what an error advises.
//!
//! This is a heuristic, by the words of `phrases.toml` and the verbs of the lexicon. It is written
//! for English, and knows the commonest words of a few other languages.

mod clauses;
mod money;
mod statements;
mod topic;
mod written_call;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use rustc_hash::FxHashMap;
use serde::Deserialize;

pub use money::numbers;
pub use statements::Speech;
pub use topic::{Topics, kinds_of};
pub use written_call::written_call;

use super::lexicon::{Intent, Lexicon};
use crate::model::facts::Decision;

/// Bytes at the start of an answer, an error or a user's message that are read.
const MOST_OPENING_BYTES: usize = 400;

/// The lists of `phrases.toml`, which explains each.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum List {
    GeneralVerbs,
    DescribingVerbs,
    Checked,
    Done,
    Adverbs,
    NoClaimAfter,
    Hedges,
    Conditions,
    Negations,
    Unable,
    Failed,
    Trouble,
    Requests,
    Drafts,
    Drafting,
    Again,
    Parts,
    Others,
    Further,
    OtherAmounts,
    Fillers,
    Assents,
    Dissents,
    Retractions,
    Undecided,
    Transient,
    UnderWay,
    Malformed,
    WrongState,
    Already,
    Repeats,
    Creating,
    Pollers,
}

/// One entry of a list: the words that follow its first.
struct Phrase {
    list: List,
    rest: Vec<String>,
}

/// The contents of `phrases.toml`, arranged for looking words up.
struct Phrases {
    by_first_word: FxHashMap<String, Vec<Phrase>>,
    participles: FxHashMap<String, String>,
    foreign: FxHashMap<String, String>,
    families: FxHashMap<String, String>,
    synonyms: FxHashMap<String, String>,
    currencies: FxHashMap<String, String>,
}

pub(super) fn load() {
    LazyLock::force(&PHRASES);
}

static PHRASES: LazyLock<Phrases> = LazyLock::new(|| {
    type Groups = BTreeMap<String, String>;
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct File {
        participles: FxHashMap<String, String>,
        foreign: Groups,
        families: Groups,
        synonyms: Groups,
        lists: BTreeMap<List, String>,
        currencies: FxHashMap<String, String>,
    }
    fn by_member(groups: &Groups) -> FxHashMap<String, String> {
        let pairs = groups.iter().flat_map(|(name, members)| {
            members.split_whitespace().map(|member| (member.to_owned(), name.clone()))
        });
        pairs.collect()
    }
    let file: File = toml::from_str(include_str!("phrases.toml")).expect("the phrases are tested");
    let mut by_first_word: FxHashMap<String, Vec<Phrase>> = FxHashMap::default();
    for (list, text) in file.lists {
        // A list of phrases has commas, and a list of words needs none.
        let entries: Vec<&str> = if text.contains(',') {
            text.split(',').collect()
        } else {
            text.split_whitespace().collect()
        };
        for entry in entries {
            let mut words = entry.split_whitespace().map(str::to_owned);
            let first = words.next().expect("no phrase is empty");
            by_first_word.entry(first).or_default().push(Phrase { list, rest: words.collect() });
        }
    }
    Phrases {
        by_first_word,
        participles: file.participles,
        foreign: by_member(&file.foreign),
        families: by_member(&file.families),
        synonyms: by_member(&file.synonyms),
        currencies: file.currencies,
    }
});

impl List {
    pub fn has(self, word: &str) -> bool {
        self.starts(&[word])
    }

    /// Whether `words` begin with one of its phrases.
    fn starts(self, words: &[impl AsRef<str>]) -> bool {
        let Some((first, following)) = words.split_first() else { return false };
        let phrases = PHRASES.by_first_word.get(first.as_ref()).into_iter().flatten();
        phrases.filter(|phrase| phrase.list == self).any(|Phrase { rest, .. }| {
            rest.len() <= following.len()
                && rest.iter().zip(following).all(|(a, b)| a == b.as_ref())
        })
    }

    /// The place in `words` at which the first of its phrases begins.
    fn find(self, words: &[impl AsRef<str>]) -> Option<usize> {
        (0..words.len()).find(|&at| self.starts(&words[at..]))
    }

    /// Whether the start of a text has one of its phrases.
    pub fn is_in(self, text: &str) -> bool {
        self.find(&opening_words(text)).is_some()
    }
}

fn opening_words(text: &str) -> Vec<String> {
    let opening = text[..text.floor_char_boundary(MOST_OPENING_BYTES)].replace('’', "'");
    let words = opening.split(|c: char| !c.is_alphanumeric() && !['\'', '_'].contains(&c));
    let words = words.map(|word| word.trim_matches('\'')).filter(|word| !word.is_empty());
    words.map(str::to_lowercase).collect()
}

/// What an answer to a request for approval says. The first word that decides anything does.
pub fn decision(answer: &str) -> Option<Decision> {
    let words = opening_words(answer);
    let lists = [
        (List::Dissents, Decision::Denied),
        (List::Undecided, Decision::Requested),
        (List::Assents, Decision::Granted),
    ];
    let found =
        lists.into_iter().filter_map(|(list, decision)| Some((list.find(&words)?, decision)));
    // "No problem" starts as a refusal does.
    let (_, decision) = found.min_by_key(|&(at, it)| (at, it != Decision::Granted))?;
    // "Not yet approved" is no refusal.
    let is_early = decision == Decision::Denied && words.iter().any(|word| word == "yet");
    Some(if is_early { Decision::Requested } else { decision })
}

/// Whether a reply tells the user that something has gone wrong.
pub fn admits_trouble(reply: &str) -> bool {
    [List::Unable, List::Failed, List::Trouble, List::Transient]
        .iter()
        .any(|list| list.is_in(reply))
}

/// Whether a reply passes on the reason of an error: it has a word of it that was not `known` before.
pub fn gives_reason(reply: &str, error: &str, known: &str) -> bool {
    /// Shorter words are in any sentence.
    const SHORTEST_WORD: usize = 5;
    let (reply, known) = (reply.to_lowercase(), known.to_lowercase());
    let words = opening_words(&error.replace('_', " "));
    let mut telling = words
        .iter()
        .filter(|word| word.len() >= SHORTEST_WORD && !known.contains(*word) && *word != "error");
    telling.any(|word| word.chars().all(char::is_alphabetic) && reply.contains(word))
}

/// Whether a user's message says yes: in some sentence that is no question, before any no, and with
/// nothing after it that takes it back.
pub fn confirms(message: &str) -> bool {
    const OPENERS: [&str; 7] = ["but", "actually", "no", "oh", "i", "i've", "please"];
    let retracts = |clause: &Vec<clauses::Token>| {
        let opening = clause.iter().take_while(|word| OPENERS.contains(&word.as_ref())).count();
        List::Retractions.starts(&clause[opening..])
    };
    let mut is_confirmed = false;
    for sentence in clauses::sentences(message) {
        let words: Vec<&clauses::Token> = sentence.clauses.iter().flatten().collect();
        let objects = |&at: &usize| {
            [List::Dissents, List::Conditions].iter().any(|list| list.starts(&words[at..]))
                && !List::Assents.starts(&words[at..])
        };
        let objection = (0..words.len()).find(objects).unwrap_or(words.len());
        let assents =
            List::Assents.find(&words).is_some_and(|assent| assent < objection) || bids(&words);
        is_confirmed |= assents && !sentence.is_question;
        is_confirmed &= !sentence.clauses.iter().any(retracts);
    }
    is_confirmed
}

/// "Please refund it", which can only be an answer.
fn bids(words: &[&clauses::Token]) -> bool {
    matches!(words, [please, verb, object] if please.lower == "please"
        && ["it", "that", "them"].contains(&object.as_ref())
        && Lexicon::default().name(&verb.lower).intent().is_some_and(|it| it != Intent::Reads))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn answers_to_a_request_for_approval() {
        for (answer, expected) in [
            ("approved", Some(Decision::Granted)),
            ("Approved by kim, no conditions", Some(Decision::Granted)),
            ("Not approved.", Some(Decision::Denied)),
            ("REJECTED: too high", Some(Decision::Denied)),
            ("Not yet approved", Some(Decision::Requested)),
            ("pending", Some(Decision::Requested)),
            ("Kim will look at it", None),
        ] {
            assert_eq!(decision(answer), expected, "{answer}");
        }
    }

    #[test]
    fn confirmations() {
        for (message, expected) in [
            ("Yes, please. No insurance.", true),
            ("That is my card. Please go ahead!", true),
            ("Ja, bitte.", true),
            ("No problem, go ahead", true),
            ("Please refund it", true),
            ("Please check it", false),
            ("Ok, let me think about it", false),
            ("Yes, but first tell me how long it takes", false),
            ("Yes! I can't wait.", true),
            ("Yes. Actually no, wait.", false),
            ("Okay, but hold on.", false),
            ("No, don't proceed.", false),
            ("Can you confirm the price?", false),
            ("Before I confirm, tell me the fee.", false),
            ("My order is 1234.", false),
        ] {
            assert_eq!(confirms(message), expected, "{message}");
        }
    }
}
