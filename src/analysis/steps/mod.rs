//! Turns what was understood of a run into its list of steps.

mod announced;
mod said;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Map, Value};

use super::actions::Actions;
use super::calls::ModelCall;
use super::conversation::Conversation;
use super::dialect::{self, Field};
use super::events;
use super::observe::{Call, mcp};
use super::role::Role;
use super::tree::{self, Logged, Node, Origin, Tree};
use crate::model::facts::Facts;
use crate::model::{self, Message, Outcome, Part, Step, StepEvent, StepId, StepKind, depth_first};
use crate::otlp::SpanKind;
use crate::text::{Time, brief, json};

/// What was understood of a run.
pub struct Parts<'r, 'a> {
    pub tree: &'r Tree<'a>,
    pub log_steps: &'r [String],
    pub calls: &'r [ModelCall],
    pub conversation: &'r Conversation,
    pub actions: &'r Actions,
    pub facts: &'r Facts,
    pub detail: Detail,
}

/// How much each step tells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    /// Its place, kind, name, times and result, and the status of a call. That is enough to measure
    /// a run, and costs a tenth of the rest.
    Bare,
    Full,
}

/// The step id of each log, in the order of [`Tree::logs`]. Logs have no id of their own.
pub fn log_ids(tree: &Tree) -> Vec<String> {
    let mut taken: FxHashMap<String, usize> = FxHashMap::default();
    let id = |(node, logged): (Option<usize>, &Logged)| {
        let place = node.map_or_else(
            || hex::encode(logged.log.trace_id.unwrap_or_default()),
            |at| tree.nodes[at].step_id().to_string(),
        );
        let id = format!("{place}:log:{}", logged.log.event.time);
        let ordinal = taken.entry(id.clone()).and_modify(|count| *count += 1).or_default();
        if *ordinal == 0 { id } else { format!("{id}:{ordinal}") }
    };
    tree.logs().map(id).collect()
}

struct Builder<'r, 'a> {
    run: &'r Parts<'r, 'a>,
    /// The first are those of the tree's nodes, at the same indexes.
    steps: Vec<Step>,
    parents: Vec<Option<usize>>,
    by_id: FxHashMap<StepId, usize>,
    resources: Vec<Map<String, Value>>,
    resource_of: FxHashMap<*const Origin<'a>, usize>,
}

/// The steps in order, and the resources that they refer to.
pub fn build(run: &Parts) -> (Vec<Step>, Vec<Map<String, Value>>) {
    let mut builder = Builder {
        run,
        steps: Vec::new(),
        parents: Vec::new(),
        by_id: FxHashMap::default(),
        resources: Vec::new(),
        resource_of: FxHashMap::default(),
    };
    builder.spans();
    builder.model_calls();
    builder.actions();
    builder.logs();
    builder.events();
    builder.conversation();
    builder.finish()
}

/// `order_id=7 amount=12.5`.
fn brief_arguments(params: &Value) -> String {
    match params {
        Value::Null => String::new(),
        Value::Object(members) => brief(
            &members
                .iter()
                .map(|(name, value)| format!("{name}={} ", json::plain(value)))
                .collect::<String>(),
        ),
        other => brief(&json::plain(other)),
    }
}

impl<'a> Builder<'_, 'a> {
    fn add(&mut self, step: Step, parent: Option<usize>) -> usize {
        self.by_id.insert(step.id.clone(), self.steps.len());
        self.steps.push(step);
        self.parents.push(parent);
        self.steps.len() - 1
    }

    fn resource(&mut self, origin: &Rc<Origin<'a>>) -> usize {
        *self.resource_of.entry(Rc::as_ptr(origin)).or_insert_with(|| {
            let mut attributes = origin.resource.attributes.to_json();
            attributes.sort_keys();
            self.resources.iter().position(|known| *known == attributes).unwrap_or_else(|| {
                self.resources.push(attributes);
                self.resources.len() - 1
            })
        })
    }

    fn spans(&mut self) {
        let run = self.run;
        let nodes = &self.run.tree.nodes;
        let has_agent = !run.calls.is_empty() || !run.actions.list.is_empty();
        let enclosing =
            run.tree.nearest(|at| nodes[at].role.is_model() || nodes[at].role == Role::Tool);
        let unattributed = run.facts.blind_spots.iter().map(|spot| spot.at.step.as_str());
        let telling: FxHashSet<&str> = unattributed.collect();
        let mut last_failed: FxHashMap<(Option<usize>, String), StepId> = FxHashMap::default();
        for (at, node) in nodes.iter().enumerate() {
            let mut step = span_step(node);
            if run.detail == Detail::Full {
                add_content(&mut step, node);
                step.resource = (!node.is_missing()).then(|| self.resource(&node.origin));
            }
            let failed = step.result == Outcome::Error;
            // A wrapper's error is usually its child's, passed up.
            let passed_up = node.parent.is_some()
                && run.tree.children(at).any(|child| nodes[child].failure.is_some());
            // Python reports a task that was told to stop waiting as having failed.
            let was_stopped =
                step.error.as_ref().is_some_and(|error| error.contains("CancelledError"));
            step.folded = step.kind == StepKind::Span
                && node.version == 0
                && !node.paused
                && has_agent
                && (!failed || passed_up || was_stopped);
            if let Some(call) = &node.call {
                let caller = if node.span.kind == SpanKind::Server {
                    node.parent.and_then(|parent| nodes[parent].call.as_ref())
                } else {
                    None
                };
                let repeats_caller = caller.is_some_and(|caller| caller.status() == call.status());
                let is_read = matches!(call, Call::Database(it) if !it.changes_data());
                let carries_mcp =
                    node.parent.is_some_and(|parent| mcp::is_request(&nodes[parent].span))
                        && call.as_http().is_some_and(mcp::is_endpoint);
                let is_transport =
                    carries_mcp || enclosing[at].is_some_and(|outer| nodes[outer].role.is_model());
                let is_housekeeping =
                    run.actions.owner[at].is_none() && !telling.contains(step.id.as_str());
                step.folded = has_agent
                    && (repeats_caller
                        || (!failed && (is_read || is_transport || is_housekeeping)));
                step.peer = call.peer(&node.span);
                let attempt = (node.parent, step.name.clone());
                step.retry_of = last_failed.remove(&attempt);
                last_failed.extend(failed.then(|| (attempt, step.id.clone())));
            }
            if node.is_missing() && is_untraced_caller(run.tree, at, has_agent) {
                Step::UNTRACED_CALLER.clone_into(&mut step.name);
            }
            self.add(step, node.parent);
        }
        // Either side of a request may have recorded its bodies.
        for (at, node) in
            nodes.iter().enumerate().filter(|(_, it)| it.span.kind == SpanKind::Server)
        {
            let Step { params, response, .. } = &self.steps[at];
            let bodies = (params.clone(), response.clone());
            if let Some(caller) =
                node.parent.map(|it| &mut self.steps[it]).filter(|it| it.peer.is_some())
            {
                caller.params = caller.params.take().or(bodies.0);
                caller.response = caller.response.take().or(bodies.1);
            }
        }
    }

    fn model_calls(&mut self) {
        let tree = &self.run.tree;
        let replies = self.run.conversation.replies.iter();
        let replies: FxHashSet<&str> = replies.map(|reply| reply.text.as_str()).collect();
        let mut before: [Option<&ModelCall>; 3] = [None; 3];
        for call in self.run.calls {
            let step = &mut self.steps[call.node()];
            let model = call.model(tree);
            step.name = model.clone().unwrap_or_else(|| {
                if step.kind == StepKind::Gap { "model".to_owned() } else { step.name.clone() }
            });
            (step.kind, step.folded) = (StepKind::Model, false);
            if self.run.detail == Detail::Bare {
                continue;
            }
            let (input, output) = (call.input(tree), call.output(tree));
            let earlier = before[call.within as usize].replace(call);
            let repeated = earlier.map_or(0, |earlier| repeated(earlier.input(tree), input));
            let asked: Vec<&str> = call.requests(tree).map(|(_, name, _)| name).collect();
            step.summary = match output.iter().rev().find_map(Message::text) {
                None if !asked.is_empty() => brief(&format!("asks for {}", asked.join(", "))),
                Some(text) if !asked.is_empty() => {
                    brief(&format!("asks for {}, and says: {text}", asked.join(", ")))
                }
                // The reply has a step of its own.
                Some(text) if replies.contains(text.as_str()) => "replies".to_owned(),
                Some(text) => brief(&text),
                None => String::new(),
            };
            step.call = Some(model::ModelCall {
                model,
                input_tokens: call.number(tree, Field::InputTokens),
                output_tokens: call.number(tree, Field::OutputTokens),
                repeated,
                input: input[repeated..].to_vec(),
                output: output.to_vec(),
            });
        }
    }

    fn actions(&mut self) {
        let tree = &self.run.tree;
        let actions = &self.run.actions.list;
        for action in actions {
            let at = action.nodes.first().copied().unwrap_or_else(|| {
                let asked = &tree.nodes[action.anchor];
                let step = Step {
                    id: action.step.clone(),
                    service: asked.origin.service.clone(),
                    start: Time::known(action.start),
                    end: if action.end == u64::MAX { None } else { Time::known(action.end) },
                    guess: true,
                    record: asked.record,
                    ..Step::default()
                };
                self.add(
                    step,
                    Some(action.anchor)
                        .filter(|&at| tree.nodes[at].parent.is_some())
                        .and_then(|at| self.outside_call(at)),
                )
            });
            let is_unnested = |&&other: &&usize| {
                !tree.subtree(action.anchor).contains(&other)
                    && mcp::reports_tool(&tree.nodes[other].span)
            };
            for &stray in action.nodes.iter().filter(is_unnested).chain(&action.adopted) {
                // In a broken trace the stray may be an ancestor of its action.
                if !tree.subtree(stray).contains(&action.anchor) {
                    (self.parents[stray], self.steps[stray].guess) = (Some(at), true);
                }
            }
            let step = &mut self.steps[at];
            (step.kind, step.folded, step.result) = (StepKind::Action, false, action.outcome);
            step.name.clone_from(&action.name);
            step.retry_of = action.retry_of.map(|earlier| actions[earlier].step.clone());
            if self.run.detail == Detail::Bare {
                continue;
            }
            step.summary = format!(
                "{}{}",
                if action.waits { "waits for a person: " } else { "" },
                brief_arguments(&action.params)
            );
            step.params = Some(action.params.clone()).filter(|params| !params.is_null());
            step.response.clone_from(&action.response);
            if step.error.is_none() && action.outcome == Outcome::Error {
                step.error = action.error(tree);
            }
        }
    }

    /// The nearest ancestor that is not another report of the same model call.
    fn outside_call(&self, at: usize) -> Option<usize> {
        let nodes = &self.run.tree.nodes;
        std::iter::successors(nodes[at].parent, |&at| nodes[at].parent)
            .find(|&at| !nodes[at].role.is_model())
    }

    fn logs(&mut self) {
        for ((node, logged), id) in self.run.tree.logs().zip(self.run.log_steps) {
            let log = &logged.log;
            let event = &logged.log.event;
            let is_full = self.run.detail == Detail::Full;
            let body = is_full.then(|| event.body.to_json()).filter(|body| !body.is_null());
            let text = body.as_ref().map(|body| json::plain(body).into_owned());
            let name = [&event.name, &log.severity_text].into_iter().find(|name| !name.is_empty());
            let step = Step {
                id: id.as_str().into(),
                kind: StepKind::Log,
                name: name.map_or("log", |name| name).to_owned(),
                service: logged.origin.service.clone(),
                start: Time::known(event.time),
                end: Time::known(event.time),
                result: if log.is_error() { Outcome::Error } else { Outcome::Ok },
                summary: text.as_deref().map(brief).unwrap_or_default(),
                folded: dialect::is_message_event(&event.name) && events::name_of(event).is_none(),
                trace_id: log.trace_id.map(hex::encode),
                span_id: log.span_id.map(hex::encode),
                text,
                attributes: if is_full { event.attributes.to_json() } else { Map::new() },
                resource: is_full.then(|| self.resource(&logged.origin)),
                record: Some(logged.record),
                ..Step::default()
            };
            self.add(step, node);
        }
    }

    fn finish(mut self) -> (Vec<Step>, Vec<Map<String, Value>>) {
        let order = depth_first(&self.parents, |at| self.steps[at].rank());
        let parents: Vec<_> =
            self.parents.iter().map(|parent| parent.map(|at| self.steps[at].id.clone())).collect();
        self.steps.iter_mut().zip(parents).for_each(|(step, parent)| step.parent = parent);
        (
            order.into_iter().map(|(at, _)| std::mem::take(&mut self.steps[at])).collect(),
            self.resources,
        )
    }
}

/// How many leading messages `input` shares with the call before, that call's answer included.
fn repeated(before: &[Message], input: &[Message]) -> usize {
    let shared = before.iter().zip(input).take_while(|(a, b)| a == b).count();
    let is_answer = |message: &&Message| {
        message.role == "assistant"
            && !message.parts.iter().any(|part| matches!(part, Part::ToolResult { .. }))
    };
    shared
        + if shared == before.len() && shared > 0 {
            input[shared..].iter().take_while(is_answer).count()
        } else {
            0
        }
}

/// Whether a missing span is only that of whoever called the agent, and so hides none of its work.
fn is_untraced_caller(tree: &Tree, at: usize, has_agent: bool) -> bool {
    let nodes = &tree.nodes;
    let is_entry = |child: usize| {
        let span = &nodes[child].span;
        let is_agent_work = |node: &Node| node.role.is_model() || node.role == Role::Tool;
        (span.has_remote_parent || matches!(span.kind, SpanKind::Server | SpanKind::Consumer))
            && (!has_agent || nodes[tree.subtree(child)].iter().any(is_agent_work))
    };
    nodes[at].parent.is_none() && tree.children(at).all(is_entry)
}

fn span_step(node: &Node) -> Step {
    let span = &node.span;
    let mut step = Step {
        id: node.step_id(),
        name: span.name.to_string(),
        service: node.origin.service.clone(),
        start: Time::known(span.start),
        end: Time::known(span.end),
        result: if node.failure.is_some() { Outcome::Error } else { Outcome::Ok },
        error: node.failure.clone().filter(|error| !error.is_empty()),
        record: node.record,
        guess: node.is_guessed,
        ..Step::default()
    };
    if node.is_missing() {
        (step.kind, step.result, step.service) = (StepKind::Gap, Outcome::Unknown, None);
        (step.name, step.summary) = ("missing span".to_owned(), "has not arrived".to_owned());
    } else if node.version > 0 {
        (step.result, step.summary) =
            (Outcome::Unknown, "another version of a span with this id".to_owned());
    } else if node.paused {
        (step.result, step.summary) = (Outcome::Unknown, "waits for a person".to_owned());
    } else if let Some(call) = &node.call {
        (step.kind, step.name) = (StepKind::Downstream, call.label());
        let answerer = if span.kind == SpanKind::Server { step.service.as_ref() } else { None };
        step.summary = match (answerer, call.status()) {
            (Some(service), Some(answer)) => format!("{service} answered {answer}"),
            (_, answer) => answer.or_else(|| call.as_message()?.task.clone()).unwrap_or_default(),
        };
    }
    step
}

/// Gives a span's step all that the span has recorded.
fn add_content(step: &mut Step, Node { span, .. }: &Node) {
    let event = |event: &crate::otlp::Event| StepEvent {
        name: event.name.to_string(),
        time: Time::known(event.time),
        attributes: event.attributes.to_json(),
    };
    step.trace_id = Some(hex::encode(span.trace_id));
    step.span_id = Some(hex::encode(span.span_id));
    step.attributes = span.attributes.to_json();
    step.events = span.events.iter().map(event).collect();
    step.links = span.links.iter().map(|(trace, span)| tree::span_step_id(trace, span)).collect();
    if span.dropped > 0 {
        step.attributes.insert("runproof.dropped_by_sender".to_owned(), span.dropped.into());
    }
    if step.kind == StepKind::Downstream {
        [step.params, step.response] = ["http.request.body", "http.response.body"]
            .map(|name| step.attributes.get(name).cloned().map(json::decoded));
        let is_form = |body: &&str| body.contains('=') && !body.contains([' ', '<', '{', '\n']);
        if let Some(form) = step.params.as_ref().and_then(|it| it.as_str()).filter(is_form) {
            step.params = Some(json::form(form));
        }
    }
}
