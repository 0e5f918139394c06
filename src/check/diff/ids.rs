//! The matching of ids between two runs, by where each came from and not by its spelling.
//!
//! So the order that each user asked about counts as the same in both runs, while a key that one
//! run reuses and the other renews is a difference.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::model::{Run, StepKind};
use crate::text::{json, words};

static GENERATED: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.,]*(Z|[+-]\d\d:?\d\d)?)?";
    Regex::new(&format!(
        r"(?i)\b([0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}|[0-9a-f]{{16,}}|{time})"
    ))
    .expect("it is valid")
});

/// The origin of each id in one run.
#[derive(Default)]
pub(super) struct Ids {
    origins: HashMap<String, String>,
    counts: HashMap<String, usize>,
}

pub(super) fn without_ids_and_times(text: &str) -> String {
    GENERATED.replace_all(text, "…").into_owned()
}

/// Whether two texts are the same, but for ids that came from the same place.
pub(super) fn correspond(ids: &[Ids; 2], texts: [&str; 2]) -> bool {
    let are_one = |(a, b): (&str, &str)| {
        a == b || ids[0].origins.get(a).is_some_and(|origin| Some(origin) == ids[1].origins.get(b))
    };
    let [a, b] = texts.map(|text| {
        Vec::from_iter(text.split(|c: char| !c.is_alphanumeric() && c != '-' && c != '_'))
    });
    let is_of_ids = a != b && a.len() == b.len();
    are_one(texts.into()) || (is_of_ids && a.into_iter().zip(b).all(are_one))
}

fn ends_in(path: &str, endings: &[&str]) -> bool {
    let words = words(path);
    let last = words.iter().rfind(|word| word.parse::<usize>().is_err());
    last.is_some_and(|last| endings.contains(&crate::text::singular(last).as_str()))
}

/// Whether an argument says when something was done, rather than a date that the user chose.
pub(super) fn is_timestamp(path: &str) -> bool {
    let is_past = |word: &String| word.ends_with("ed") && word != "scheduled" && word != "planned";
    ends_in(path, &["timestamp", "now", "ts"])
        || (ends_in(path, &["at"]) && words(path).iter().any(is_past))
}

fn is_id(path: &str) -> bool {
    ends_in(
        path,
        &[
            "id",
            "uuid",
            "key",
            "token",
            "nonce",
            "ref",
            "reference",
            "number",
            "no",
            "pnr",
            "locator",
            "order",
            "subject",
        ],
    )
}

/// Whether the agent makes such an id up, as it does a key, rather than being told it, as with an
/// order's.
fn is_made_up(path: &str, value: &str) -> bool {
    let is_plumbing = |word: &String| {
        ["idempotency", "request", "trace", "correlation", "session", "call", "run"]
            .contains(&word.as_str())
    };
    // Letters and digits take turns in a ULID or a piece of a UUID, and not in `ORD-2026-0042`.
    let turns = value.as_bytes().windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    });
    let is_jumbled = value.len() >= 10 && !value.contains([' ', '@', '/']) && turns.count() >= 4;
    let is_random = !value.contains(':')
        && (is_jumbled
            || (value.len() >= 16
                && !value.contains(' ')
                && without_ids_and_times(value) != value));
    is_random || ends_in(path, &["key", "token", "nonce"]) || words(path).iter().any(is_plumbing)
}

impl Ids {
    pub fn of(run: &Run) -> Self {
        let mut ids = Self::default();
        let is_part = |c: char| c.is_alphanumeric() || c == '-' || c == '_';
        // A booking's code may have no digit.
        let is_code =
            |word: &str| word.len() >= 5 && word.bytes().all(|byte| byte.is_ascii_uppercase());
        let prompts = run.steps_of(StepKind::Prompt).filter_map(|step| step.text.as_deref());
        let asked: Vec<&str> = prompts
            .flat_map(|prompt| prompt.split(|c| !is_part(c)))
            .filter(|word| word.contains(|c: char| c.is_ascii_digit()) || is_code(word))
            .collect();
        let is_asked = |id: &str| asked.contains(&id);
        let mut used = Vec::new();
        let mut sent = HashSet::new();
        for step in run.steps_of(StepKind::Action) {
            let response = json::decoded(step.response.clone().unwrap_or_default());
            for (is_result, value) in
                [(false, step.params.as_ref().unwrap_or(&Value::Null)), (true, &response)]
            {
                for (path, value) in json::leaves(value) {
                    if !is_result && let Some(text) = value.as_str() {
                        sent.insert(text.to_owned());
                    }
                    let Some(id) = json::scalar(value)
                        .filter(|id| is_id(&path) || (id.len() >= 16 && is_made_up("", id)))
                    else {
                        continue;
                    };
                    match is_result {
                        _ if is_asked(&id) => used.push(id),
                        true if !sent.contains(&id) => ids.add(id, format!("{} {path}", step.name)),
                        false if is_made_up(&path, &id) => {
                            ids.add(id, format!("new {} {path}", step.name))
                        }
                        // An id from nowhere is the agent's own choice, and stays as it is spelt,
                        // even when a result repeats it.
                        _ => _ = ids.origins.entry(id.clone()).or_insert(format!("= {id}")),
                    }
                }
            }
        }
        used.extend(
            run.ledger.iter().filter_map(|effect| effect.subject.clone()).filter(|id| is_asked(id)),
        );
        // Numbered among the prompt's words of the same shape, so that other wording shifts nothing.
        let shape = |word: &str| match word.split_once(['-', '_']) {
            Some((series, _)) if !series.contains(|c: char| c.is_ascii_digit()) => {
                series.to_owned()
            }
            _ if word.contains(char::is_alphabetic) => "code".to_owned(),
            _ => String::new(),
        };
        for word in asked.iter().filter(|word| used.iter().any(|id| shape(id) == shape(word))) {
            ids.add((*word).to_owned(), format!("prompt {}", shape(word)));
        }
        ids
    }

    fn add(&mut self, id: String, origin: String) {
        self.origins.entry(id).or_insert_with(|| {
            let count = self.counts.entry(origin.clone()).or_default();
            *count += 1;
            format!("{origin} {count}")
        });
    }
}
