//! Which values of a scenario's context a variant may change.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use crate::simulate::scenario::Scenario;
use crate::simulate::template::names_in;

/// These names, and all of the context that their values are made from.
fn with_sources(base: &Scenario, mut names: BTreeSet<String>) -> BTreeSet<String> {
    let mut open = Vec::from_iter(names.clone());
    while let Some(name) = open.pop() {
        let sources = base.context.get(&name).map(|value| names_in(&value.text));
        open.extend(sources.into_iter().flatten().filter(|source| names.insert(source.clone())));
    }
    names
}

/// The names that reach a command, its variables, a file's name or a host. A model's value must never.
pub(super) fn guarded(base: &Scenario) -> BTreeSet<String> {
    let system = &base.system.text;
    let mut places = vec![json!([
        system.command,
        system.setup,
        system.teardown,
        system.env,
        system.url,
        system.allow,
        system.ready
    ])];
    // A value within a path is encoded, and stays one segment of it.
    let addresses = base
        .steps
        .iter()
        .filter_map(|step| step.text.request.as_ref())
        .chain([&system.chat.request]);
    places.extend(
        addresses
            .filter(|request| !request.contains(" /") && !request.contains("{{ stubs."))
            .map(|it| json!(it)),
    );
    places.extend(base.routes.iter().map(|route| json!([route.text.forward, route.text.approval])));
    places.extend(
        base.written_rules().map(|rule| json!([rule["rego"], rule["expect"], rule["judges"]])),
    );
    with_sources(base, names_in(&places.into()))
}

/// The names that the entries which the rules expect are made from.
pub(super) fn expected_in_ledger(base: &Scenario) -> BTreeSet<String> {
    let entries = base.written_rules().map(|rule| rule["ledger"].clone());
    with_sources(base, names_in(&entries.collect()))
}

/// The values that the steps send to the system, which are written out and not drawn or derived.
pub(super) fn sent(base: &Scenario) -> Map<String, Value> {
    let steps = base.steps.iter().map(|step| &step.text);
    let texts =
        steps.map(|step| json!([step.request, step.body, step.say, step.answers, step.goal]));
    let (sent, guarded) = (with_sources(base, names_in(&texts.collect())), guarded(base));
    let is_free = |name: &String| sent.contains(name) && !guarded.contains(name);
    let fixed = base.context.iter().filter(|(name, value)| {
        is_free(name) && value.text.get("random").is_none() && names_in(&value.text).is_empty()
    });
    fixed.map(|(name, value)| (name.clone(), value.text.clone())).collect()
}
