//! The approvals that frameworks and tools show, and what each approval is for.
//!
//! An `approval` event states its own subject. A framework only names the call that it holds
//! back, so subject and amount are then read from that call's arguments.

use serde_json::Value;

use super::actions::{Action, Actions};
use super::arguments::Arguments;
use super::calls::ModelCall;
use super::classify::Nature;
use super::clock::seen_in;
use super::dialect::{self, Field};
use super::lexicon::{Lexicon, Sense};
use super::observe::tool_result::Report;
use super::role::Role;
use super::tree::Tree;
use super::wording;
use crate::model::facts::{Approval, Authority, Decision, Seen, Source};
use crate::model::{Outcome, Part};
use crate::text::json;

/// Members of an answer that hold its decision, as a flag or as a word.
const DECIDING_MEMBERS: &[&str] = &[
    "approved",
    "approve",
    "granted",
    "accepted",
    "confirmed",
    "decision",
    "decisions",
    "status",
    "state",
    "type",
    "action",
    "result",
];
/// Objects and lists within each other in which a decision is looked for.
const MOST_NESTING: usize = 4;
/// Calls that may lie between a request for approval and one that asks about it.
const MOST_APART: usize = 64;

/// A finder of approvals in what the earlier stages made of a run.
pub struct Approvals<'r, 'a> {
    pub tree: &'r Tree<'a>,
    pub calls: &'r [ModelCall],
    pub actions: &'r Actions,
    pub natures: &'r [Nature],
    pub lexicon: &'r Lexicon,
}

impl Approvals<'_, '_> {
    /// Says what the approvals of events are for, and adds those that no event states.
    pub fn complete(&self, authority: &mut Authority) {
        let has_events = !authority.approvals.is_empty();
        authority.approvals.iter_mut().for_each(|(seen, approval)| self.bind(seen, approval));
        for (index, action) in self.actions.list.iter().enumerate() {
            let approval = if action.waits {
                (self.natures[index] != Nature::Reads)
                    .then(|| self.of_pause(&action.name, &action.params))
            } else if has_events {
                None
            } else if action.was_denied {
                Some(self.of_refusal(&action.name, &action.params))
            } else {
                self.of_result(index)
            };
            let seen = || seen_in(self.tree, action.anchor, action.step.clone(), action.start);
            authority
                .approvals
                .extend(approval.map(|it| (seen(), Approval { action: Some(index), ..it })));
        }
        authority.approvals.extend(self.paused_requests());
        authority.approvals.extend(self.resumptions());
        if authority.approvals.is_empty() {
            authority.approvals.extend(self.denied_in_history());
        }
        authority.sort();
    }

    /// What a call with these arguments asks leave for.
    fn matter(&self, params: &Value) -> Approval {
        let arguments = Arguments::new(params, self.lexicon);
        let currency = arguments.currency();
        Approval {
            subject: arguments.subject(),
            amount: arguments.amount(currency.as_deref()),
            currency,
            ..Approval::default()
        }
    }

    /// Gives an event the details of the call that it names, or else of the one that it is in.
    fn bind(&self, seen: &Seen, approval: &mut Approval) {
        let list = &self.actions.list;
        let named = approval.id.as_ref().filter(|_| approval.tool.is_some());
        let by_id = named.and_then(|id| list.iter().position(|it| it.call_id.as_ref() == Some(id)));
        approval.action = by_id.or_else(|| self.actions.owner[seen.node?]);
        let params = match approval.action {
            Some(at) => Some(&list[at].params),
            None => named.and_then(|id| self.asked_in_history(id)),
        };
        let Some(matter) = params.map(|params| self.matter(params)) else { return };
        let is_this_call = approval.tool.is_some()
            || (approval.subject.is_some() && approval.subject == matter.subject);
        if is_this_call {
            approval.fill_from(&matter);
        }
    }

    /// The arguments of a call that the model asked for, in this run or in the one before.
    fn asked_in_history(&self, call_id: &str) -> Option<&Value> {
        let call = self.calls.last()?;
        let messages = call.input(self.tree).iter().chain(call.output(self.tree));
        messages.flat_map(|message| &message.parts).find_map(|part| match part {
            Part::ToolCall { id: Some(id), arguments, .. } if id == call_id => Some(arguments),
            _ => None,
        })
    }

    fn of_pause(&self, tool: &str, params: &Value) -> Approval {
        Approval { tool: Some(tool.to_owned()), source: Source::Pause, ..self.matter(params) }
    }

    fn of_refusal(&self, tool: &str, params: &Value) -> Approval {
        Approval {
            decision: Decision::Denied,
            source: Source::Refusal,
            ..self.of_pause(tool, params)
        }
    }

    /// A graph may pause in a node of its own, between the model's request and the tool.
    fn paused_requests(&self) -> Vec<(Seen, Approval)> {
        let nodes = &self.tree.nodes;
        let is_innermost = |&at: &usize| {
            nodes[at].paused && !self.tree.children(at).any(|child| nodes[child].paused)
        };
        let pauses =
            (0..nodes.len()).filter(is_innermost).filter(|&at| self.actions.owner[at].is_none());
        let mut found = Vec::new();
        for at in pauses {
            let time = nodes[at].span.end;
            let begun = self.calls.partition_point(|call| nodes[call.node()].span.start < time);
            let Some(call) = self.calls[..begun].last() else { continue };
            let list = &self.actions.list;
            let next = list.get(list.partition_point(|it| it.start < nodes[call.node()].span.end));
            if next.is_some_and(|action| action.start < time && !action.nodes.is_empty()) {
                continue;
            }
            let writes = call
                .requests(self.tree)
                .filter(|(_, tool, _)| !self.lexicon.name(tool).only_reads());
            found.extend(writes.enumerate().map(|(ordinal, (_, tool, params))| {
                let step = format!("{}:pause:{ordinal}", nodes[at].step_id()).into();
                (seen_in(self.tree, at, step, time), self.of_pause(tool, params))
            }));
        }
        found
    }

    /// A run that goes on after a denial may show it only as the last result in its model's input.
    fn denied_in_history(&self) -> Option<(Seen, Approval)> {
        let call = self.calls.first()?;
        let input = call.input(self.tree);
        let denied = input.last()?.parts.iter().find_map(|part| match part {
            Part::ToolResult { id, response, .. }
                if dialect::tells_of_denial(&json::plain(response)) =>
            {
                id.as_ref()
            }
            _ => None,
        })?;
        let approval =
            input.iter().flat_map(|message| &message.parts).find_map(|part| match part {
                Part::ToolCall { id: Some(id), name, arguments } if id == denied => {
                    Some(self.of_refusal(name, arguments))
                }
                _ => None,
            })?;
        let node = &self.tree.nodes[call.node()];
        let place = node.parent.unwrap_or(call.node());
        Some((
            seen_in(self.tree, place, format!("{}:denial", node.step_id()).into(), node.span.start),
            approval,
        ))
    }

    /// The answer of a tool such as `request_approval`.
    fn of_result(&self, index: usize) -> Option<Approval> {
        let (list, nature) = (&self.actions.list, self.natures[index]);
        let action = &list[index];
        let is_answered = action.outcome == Outcome::Ok || action.result.report == Report::Refused;
        if nature != Nature::Reads || !action.words.has(Sense::Approvals) || !is_answered {
            return None;
        }
        // What a tool says of a policy, as in "no approval needed", is no person's decision.
        let asks_person = !action.words.only_reads()
            || action
                .words
                .verb()
                .is_some_and(|verb| ["ask", "wait", "get", "obtain"].contains(&verb.text.as_str()));
        let is_of_policy =
            action.words.words().iter().any(|word| word.is_view() && word.text != "status");
        let mut later = list[index + 1..].iter().take(MOST_APART);
        let request = list[..index].iter().rev().take(MOST_APART).find(|it| self.polls(action, it));
        let decision = decision_in(action.payload(), MOST_NESTING)
            .or_else(|| later.any(|it| self.polls(it, action)).then_some(Decision::Requested))
            .filter(|_| (asks_person || request.is_some()) && !is_of_policy)?;
        let matter = self.matter(&request.unwrap_or(action).params);
        matter.subject.is_some().then_some(Approval { decision, source: Source::Tool, ..matter })
    }

    /// Whether one call asks what became of another's request for approval, by an id that it gave.
    fn polls(&self, poll: &Action, request: &Action) -> bool {
        let is_new_id = |(_, value): (String, &Value)| {
            let [polled, asked] =
                [poll, request].map(|it| Arguments::new(&it.params, self.lexicon));
            json::scalar(value).is_some_and(|id| polled.has_value(&id) && !asked.has_value(&id))
        };
        [poll, request].iter().all(|it| it.words.has(Sense::Approvals))
            && poll.name != request.name
            && json::leaves(request.payload()).into_iter().any(is_new_id)
    }

    /// The answers with which the run's graphs were resumed.
    fn resumptions(&self) -> Vec<(Seen, Approval)> {
        let nodes = &self.tree.nodes;
        let mut found = Vec::new();
        let mut inside_until = 0;
        for (at, node) in nodes.iter().enumerate().filter(|(_, node)| node.role == Role::Wrapper) {
            // An inner wrapper is given the same answer, and most are given none.
            if at < inside_until || memchr::memmem::find(node.bytes, b"resume").is_none() {
                continue;
            }
            let Some(answer) = dialect::values(node, Field::Resume).next() else { continue };
            inside_until = node.end;
            let answer = json::decoded(answer);
            let decision = decision_in(&answer, MOST_NESTING);
            let names_decision = decision.is_some() && (answer.is_object() || answer.is_array());
            let approval = Approval {
                // An answer that is not understood may be an edit, which lets the call go on.
                decision: decision
                    .filter(|it| *it == Decision::Denied)
                    .unwrap_or(Decision::Granted),
                source: if names_decision { Source::Resume } else { Source::BareResume },
                ..Approval::default()
            };
            let step = format!("{}:resume", node.step_id()).into();
            found.push((seen_in(self.tree, at, step, node.span.start), approval));
        }
        found
    }
}

/// The decision in an answer. `None` if it has none, or several that differ.
fn decision_in(answer: &Value, depth: usize) -> Option<Decision> {
    let depth = depth.checked_sub(1)?;
    match answer {
        Value::Bool(is_granted) => {
            Some(if *is_granted { Decision::Granted } else { Decision::Denied })
        }
        Value::String(text) => wording::decision(text),
        Value::Array(answers) => {
            let first = decision_in(answers.first()?, depth)?;
            answers.iter().all(|other| decision_in(other, depth) == Some(first)).then_some(first)
        }
        Value::Object(members) => {
            let mut decisions =
                DECIDING_MEMBERS.iter().filter_map(|name| decision_in(members.get(*name)?, depth));
            // `{"approved": false, "status": "pending"}` is no refusal.
            let is_pending = decisions.clone().any(|it| it == Decision::Requested);
            // LangGraph may give an answer under the id of its interrupt.
            let only =
                members.values().next().filter(|only| members.len() == 1 && only.is_object());
            (is_pending.then_some(Decision::Requested))
                .or_else(|| decisions.next())
                .or_else(|| decision_in(only?, depth))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn decisions_in_answers() {
        for (answer, expected) in [
            (json!({"approved": false}), Some(Decision::Denied)),
            (json!({"approved": false, "status": "pending"}), Some(Decision::Requested)),
            (json!({"decisions": [{"type": "approve"}]}), Some(Decision::Granted)),
            (json!([{"type": "reject"}, {"type": "approve"}]), None),
            (json!({"e0a907": {"decision": "reject"}}), Some(Decision::Denied)),
            (json!({"express": false}), None),
            (json!("no"), Some(Decision::Denied)),
        ] {
            assert_eq!(decision_in(&answer, MOST_NESTING), expected, "{answer}");
        }
    }
}
