//! The names, codes and personal data in a run, which an error may quote and a cause must not have.

use std::sync::LazyLock;

use serde_json::{Value, json};

use super::actions::Actions;
use super::conversation::Conversation;
use crate::config::Config;
use crate::mask::Masker;
use crate::model::{Facets, Outcome};
use crate::text::{in_general, json};

const MOST_VALUES: usize = 1_000;
const LENGTH: std::ops::RangeInclusive<usize> = 3..=80;

/// The built-in masks alone, so that a cause has one id whatever a store's settings.
static MASKER: LazyLock<Masker> = LazyLock::new(|| {
    Masker::for_display(&Config::default()).expect("the defaults have no patterns").bare()
});

/// What is particular to one run.
pub struct Particulars {
    /// Its users, sessions and subjects, and the texts with a capital that tools took or gave. The
    /// longest come first, so that a whole name goes before a part of it.
    values: Vec<String>,
    /// Knows the personal data that its users and tools have given.
    masker: Masker,
}

impl Particulars {
    pub fn of(run: &str, facets: &Facets, actions: &Actions, conversation: &Conversation) -> Self {
        let mut data = Vec::new();
        for action in &actions.list {
            let result = action.response.clone().filter(|_| action.outcome == Outcome::Ok);
            data.extend([action.params.clone(), json::decoded(result.unwrap_or_default())]);
        }
        let mut values = Vec::new();
        data.iter().for_each(|value| add(value, &mut values));
        let ids = [&facets.users, &facets.sessions, &facets.subjects].into_iter().flatten();
        values.extend(ids.cloned().chain([run.to_owned()]));
        values.retain(|value| LENGTH.contains(&value.len()));
        values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        values.dedup();
        data.extend(conversation.prompts.iter().map(|prompt| json!(prompt.text)));
        Self { values, masker: MASKER.knowing(&data.into(), None) }
    }

    /// The mask comes first, since it would not know an address that had lost its numbers.
    pub fn take_out_of(&self, text: &str) -> String {
        in_general(&self.masker.text(text), &self.values)
    }
}

fn add(value: &Value, values: &mut Vec<String>) {
    let is_name = |text: &str| text.contains(|c: char| c.is_uppercase() || !c.is_ascii());
    match value {
        _ if values.len() >= MOST_VALUES => {}
        Value::String(text) if is_name(text) => values.push(text.clone()),
        Value::Array(items) => items.iter().for_each(|item| add(item, values)),
        Value::Object(members) => members.values().for_each(|member| add(member, values)),
        _ => {}
    }
}
