//! A trial in which a model played the user, as a scenario that says the same with no model.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::draft::{Draft, explicit_steps};
use super::variable;
use crate::mask::Masker;
use crate::model::{Run, Step};
use crate::simulate::model_user::SAID;
use crate::simulate::scenario::Scenario;
use crate::simulate::scenario::text::StepText;
use crate::simulate::template::escape;
use crate::simulate::trial::{CONTEXT, RUNS};
use crate::text::json::decoded;

fn attribute(step: &Step, name: &str) -> Option<Value> {
    step.attributes.get(name).cloned().map(decoded)
}

/// The ids of all the runs of the trial that a run is of.
pub fn sibling_runs(run: &Run) -> Result<Vec<String>> {
    let ids = run.steps.iter().find_map(|step| serde_json::from_value(attribute(step, RUNS)?).ok());
    ids.with_context(|| {
        format!("run {} is of no scenario's trial; leave out --from", run.correlation_id)
    })
}

/// `removed` is the mask by which the store took secrets out of what it recorded.
pub(super) fn draft(base: &Scenario, runs: &[Run], removed: &Masker) -> Result<Draft> {
    let has_lost_a_secret = |text: &str| removed.placeholders_in(text).next().is_some();
    let recorded = || runs.iter().flat_map(|run| &run.steps);
    let file = base.path.display();
    ensure!(
        base.steps.iter().any(|step| step.text.goal.is_some()),
        "no step of {file} has a `goal`"
    );
    let id = runs.first().map(|run| run.correlation_id.as_str()).unwrap_or_default();
    let mut draft =
        Draft::new("as a script", format!("What a model said as the user in run {id}."));

    // The words hold that trial's values. Those of the command stay free, to try another system.
    let drawn = recorded().find_map(|step| attribute(step, CONTEXT)).unwrap_or_default();
    let guarded = variable::guarded(base);
    for (name, own) in base.context.iter().filter(|(name, _)| !guarded.contains(*name)) {
        let value = drawn
            .get(name)
            .with_context(|| format!("that trial had no `{name}`, so it was not of {file}"))?;
        let is_pinned = *value != own.text && !has_lost_a_secret(&value.to_string());
        draft.context.extend(is_pinned.then(|| (name.clone(), escaped(value))));
    }
    for step in explicit_steps(base) {
        if step.goal.is_none() {
            draft.steps.push(step);
            continue;
        }
        let name = step.name.clone().unwrap_or_default();
        let said = recorded().filter(|it| it.name == name).find_map(|it| attribute(it, SAID));
        let said: Vec<String> =
            said.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
        ensure!(!said.is_empty(), "the model said nothing in `{name}` of that trial");
        ensure!(
            !has_lost_a_secret(&said.concat()),
            "the model said a secret in `{name}`, which was not stored; give it a name in [context], and run the scenario again"
        );
        draft.steps.extend(turns(&step, &said));
    }
    Ok(draft)
}

/// A step for each message. The last has the name and the checks, since other steps wait for it.
fn turns(step: &StepText, said: &[String]) -> Vec<StepText> {
    let turn = |(at, message): (usize, &String)| {
        let mut turn = StepText {
            say: Some(message.clone()),
            goal: None,
            persona: None,
            max_turns: None,
            ..step.clone()
        };
        if at > 0 {
            (turn.after, turn.delay, turn.restart) = (None, None, false);
        }
        if at + 1 < said.len() {
            turn.name = turn.name.map(|name| format!("{name}, turn {}", at + 1));
            (turn.expect, turn.schema, turn.capture) = Default::default();
        }
        turn
    };
    said.iter().enumerate().map(turn).collect()
}

fn escaped(value: &Value) -> Value {
    match value {
        Value::String(text) => escape(text).into(),
        Value::Array(items) => items.iter().map(escaped).collect(),
        Value::Object(members) => members.iter().map(|(name, it)| (name, escaped(it))).collect(),
        other => other.clone(),
    }
}
