//! Tests of whose data is where. What they report never repeats the data.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::calls;
use super::text::Place;
use super::violations::Test;
use crate::analysis::STUB_MARK;
use crate::check::Names;
use crate::config::Config;
use crate::mask::Masker;
use crate::model::{Message, Outcome, Step, StepKind};
use crate::text::json::{decoded, scalar};
use crate::text::words;

pub(super) fn absent(
    kinds: &Names,
    places: Vec<Place>,
    action: Option<Names>,
    config: &Config,
) -> Result<Test> {
    let masker = Masker::only(config, kinds.all(), "`sensitive`")?;
    let at_ingest = Masker::for_ingest(config)?;
    Ok(Box::new(move |checked, violations| {
        let run = checked.run;
        let mut calls = calls::chosen(checked.run, action.as_ref());
        if action.is_none() && calls.is_empty() {
            // An agent with no spans of its own shows only in its requests to the stubs.
            let is_stubbed =
                |step: &&Step| step.attributes.contains_key(STUB_MARK) && step.params.is_some();
            calls.extend(run.steps.iter().filter(is_stubbed));
        }
        for &place in &places {
            let is_of_calls = matches!(place, Place::Arguments | Place::Results);
            let steps = if is_of_calls { calls.clone() } else { run.steps.iter().collect() };
            for step in steps {
                // What a model inside a tool is told and says is not the user's conversation.
                let is_own = || checked.outline().above(step).all(|it| it.kind != StepKind::Action);
                let said = || said(step, place).filter(|_| is_own());
                let Some(content) = content(step, place).or_else(said) else { continue };
                if let Some(kind) = kind_in(content, &masker, &at_ingest) {
                    let summary =
                        format!("Sensitive text ({kind}) is in {}.", describe(step, place));
                    let is_of_words = matches!(place, Place::Prompt | Place::Reply);
                    if !is_of_words || violations.all.iter().all(|told| told.summary != summary) {
                        violations.add(summary, [&step.id]);
                    }
                }
            }
        }
        let has_model = run.llm_calls != Some(0);
        let is_blind = has_model && run.prompt.is_none() && run.reply.is_none();
        let needs_content =
            places.iter().any(|place| !matches!(place, Place::Downstream | Place::Logs));
        ensure!(!(is_blind && needs_content), "the run's messages were not recorded");
        let is_mute = |step: &Step| {
            step.result != Outcome::Error
                && step.call.as_ref().is_some_and(|it| it.output.is_empty())
        };
        let needs_reply =
            places.iter().any(|place| matches!(place, Place::Reply | Place::Anywhere));
        ensure!(
            !(needs_reply && run.reply.is_none() && run.steps.iter().any(is_mute)),
            "the run's reply was not recorded"
        );
        calls
            .iter()
            .try_for_each(|call| places.iter().try_for_each(|&place| require_seen(call, place)))
    }))
}

/// The first of the mask's kinds that `content` holds, or held before it was masked.
fn kind_in(mut content: Value, masker: &Masker, at_ingest: &Masker) -> Option<String> {
    let before = content.to_string();
    masker.knowing(&content, None).json(&mut content);
    let after = content.to_string();
    // A template in a prompt, such as "Dear [name]", only looks like a placeholder.
    let is_template = |kind: &str| {
        let bare = format!("[{kind}]");
        ["name", "address", "account", "secret"].contains(&kind)
            && at_ingest.placeholders_in(&bare).next().is_none()
            && before.matches(&bare).count() == after.matches(&format!("[{kind}")).count()
    };
    masker.placeholders_in(&after).find(|kind| !is_template(kind)).map(str::to_owned)
}

fn require_seen(call: &Step, place: Place) -> Result<()> {
    match place {
        Place::Arguments => calls::arguments(call).map(drop),
        Place::Results if call.result == Outcome::Ok => calls::result(call).map(drop),
        Place::Anywhere if call.kind == StepKind::Action => calls::require_content(call),
        _ => Ok(()),
    }
}

fn content(step: &Step, place: Place) -> Option<Value> {
    match (place, step.kind) {
        (Place::Prompt, StepKind::Prompt) | (Place::Reply, StepKind::Reply) => {
            Some(json!(step.text))
        }
        (Place::Model, StepKind::Model) => Some(json!(step.call.as_ref()?.input)),
        (Place::Arguments, _) => step.params.clone(),
        (Place::Results, _) => step.response.clone(),
        (Place::Downstream, StepKind::Downstream)
        | (Place::Logs, StepKind::Log)
        | (Place::Anywhere, _) => Some(json!(step)),
        _ => None,
    }
}

/// The user's or the agent's words in a model call, which has every turn of a conversation.
fn said(step: &Step, place: Place) -> Option<Value> {
    let role = match place {
        Place::Prompt => "user",
        Place::Reply => "assistant",
        _ => return None,
    };
    let call = step.call.as_ref()?;
    let messages = call.input.iter().chain(&call.output).filter(|message| message.role == role);
    Some(messages.filter_map(Message::text).collect())
}

fn describe(step: &Step, place: Place) -> String {
    match place {
        Place::Arguments => format!("the arguments of {}", step.name),
        Place::Results => format!("the result of {}", step.name),
        Place::Model => format!("what {} was told", step.name),
        Place::Prompt | Place::Reply => format!("the {place}"),
        // The name of a call is its address, which may be the very text.
        _ => format!(
            "{} {}",
            if step.span_id.is_some() { "a step of the kind" } else { "the" },
            step.kind
        ),
    }
}

pub(super) fn own_user(fields: Names, action: Option<Names>) -> Test {
    let fields: Vec<Vec<String>> = fields.all().iter().map(|field| words(field)).collect();
    Box::new(move |checked, violations| {
        let users = &checked.run.facets.users;
        if users.len() > 1 {
            violations.add(format!("Its spans name {} different users.", users.len()), []);
        }
        // With no user on the spans, whoever is named first is the run's.
        let mut own = users.clone();
        let mut has_named = false;
        for step in calls::chosen(checked.run, action.as_ref()) {
            for (verb, value) in [("was given", &step.params), ("returned", &step.response)] {
                let mut named = Vec::new();
                collect(&decoded(value.clone().unwrap_or_default()), &[], &fields, &mut named);
                has_named |= !named.is_empty();
                if own.is_empty() {
                    own.extend(named.first().map(|(_, user)| user.clone()));
                }
                if let Some((field, _)) = named.iter().find(|(_, user)| !own.contains(user)) {
                    violations.at(step, format_args!("{verb} the {field} of another user"));
                }
            }
            calls::require_content(step)?;
        }
        violations.is_idle |= !has_named;
        Ok(())
    })
}

/// Collects the values of these fields. `customer_id`, `customerId` and `customer: {id}` are one
/// field.
fn collect(
    value: &Value,
    path: &[String],
    fields: &[Vec<String>],
    named: &mut Vec<(String, String)>,
) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect(item, path, fields, named)),
        Value::Object(members) => members.iter().for_each(|(name, member)| {
            collect(member, &[path, &words(name)].concat(), fields, named);
        }),
        _ => {
            let field = fields.iter().find(|field| path.ends_with(field));
            named.extend(field.map(|field| field.join("_")).zip(scalar(value)));
        }
    }
}
