//! The names and codes in a run, which an error may quote and a cause must not have.

use serde_json::Value;

use super::actions::Actions;
use crate::model::{Facets, Outcome};
use crate::text::json;

const MOST_VALUES: usize = 1_000;
const LENGTH: std::ops::RangeInclusive<usize> = 3..=80;

/// Its users, sessions and subjects, and the texts with a capital that tools took or gave. The
/// longest come first, so that a whole name goes before a part of it.
pub fn of(run: &str, facets: &Facets, actions: &Actions) -> Vec<String> {
    let mut values = Vec::new();
    for action in &actions.list {
        add(&action.params, &mut values);
        if let Some(result) = action.response.as_ref().filter(|_| action.outcome == Outcome::Ok) {
            add(&json::decoded(result.clone()), &mut values);
        }
    }
    let ids = [&facets.users, &facets.sessions, &facets.subjects].into_iter().flatten();
    values.extend(ids.cloned().chain([run.to_owned()]));
    values.retain(|value| LENGTH.contains(&value.len()));
    values.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
    values.dedup();
    values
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
