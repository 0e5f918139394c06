//! A recorded run's model: where it is, and what it answered.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::model::{Message, Outcome, Part, Run, Step, StepId, StepKind};
use crate::simulate::fence::Address;
use crate::simulate::template::escape;
use crate::text::json::decoded;
use crate::text::non_empty;

/// The table of each answer, in order. `None` if one was not recorded. In a race the order says
/// nothing, so each then names the words that it answers.
pub(super) fn answers(run: &Run, is_race: bool) -> Option<Vec<Value>> {
    let mut steps =
        Vec::from_iter(run.steps_of(StepKind::Model).filter(|it| it.result != Outcome::Error));
    steps.sort_by_key(|step| step.start);
    let said = |step: &Step| {
        let prompts = || run.steps_of(StepKind::Prompt);
        let begun = prompts().filter(|prompt| prompt.start <= step.start).max_by_key(|it| it.start);
        begun.or(prompts().next())?.text.clone()
    };
    let answer = |step: &&Step| {
        let call = step.call.as_ref().filter(|call| !call.output.is_empty())?;
        let request = |part: &Part| match part {
            Part::ToolCall { name, arguments, .. } => {
                let arguments = Some(decoded(arguments.clone())).filter(|it| !it.is_null());
                Some(json!({"name": name, "arguments": arguments.unwrap_or(json!({})).to_string()}))
            }
            _ => None,
        };
        let calls = Vec::from_iter(call.output.iter().flat_map(|it| &it.parts).filter_map(request));
        Some(json!({
            "said": said(step).filter(|_| is_race),
            "text": non_empty(&Vec::from_iter(call.output.iter().filter_map(Message::text)).join("\n")),
            "calls": (!calls.is_empty()).then_some(calls),
            "model": call.model,
            "input_tokens": call.input_tokens,
            "output_tokens": call.output_tokens,
        }))
    };
    steps.iter().map(answer).collect()
}

/// The hosts that the run's model calls went to, but none that an action called too.
pub(super) fn hosts(run: &Run) -> BTreeSet<String> {
    let models: BTreeSet<&StepId> = run.steps_of(StepKind::Model).map(|step| &step.id).collect();
    let is_of_a_model =
        |step: &&Step| step.parent.iter().chain([&step.id]).any(|id| models.contains(id));
    let (of_models, others): (Vec<&Step>, Vec<&Step>) = run.steps.iter().partition(is_of_a_model);
    let others: BTreeSet<Address> = others.into_iter().filter_map(Address::of).collect();
    let hosts = of_models.into_iter().filter_map(Address::named_by);
    let is_apart = |it: &Address| {
        !others.iter().any(|other| {
            other.host == it.host && it.port.is_none_or(|port| other.port == Some(port))
        })
    };
    hosts.filter(is_apart).map(|address| escape(&address.to_string())).collect()
}
