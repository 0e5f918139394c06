//! The sightings of one action: from its downstream spans or, with none, from its own result.

use rustc_hash::FxHashSet;
use serde_json::Value;

use super::attempt::{Attempt, Channel, PassedOver, Replay};
use super::lanes::{self, Unit};
use super::results;
use super::traffic::Traffic;
use super::walk::Activity;
use crate::analysis::actions::Action;
use crate::analysis::arguments::{self, Arguments};
use crate::analysis::classify::{self, Classifier, Destination, KindSource, Nature, Shown, Tool};
use crate::analysis::clock::seen_in;
use crate::analysis::layers::{Work, WorkKind};
use crate::analysis::ledgers::names;
use crate::analysis::lexicon::{Lexicon, Name};
use crate::analysis::observe::tool_result::Report;
use crate::analysis::observe::{Call, Response};
use crate::model::facts::{Seen, Sighting, ToolCall, Untraced};
use crate::model::{Effect, Evidence, Outcome, State, StepId, Traits, Write};
use crate::text::{looks_like_id, singular, words};

/// The ids of a call's arguments, and again of its result, by which a ledger row may find it.
const MOST_IDS: usize = 6;

/// A reader that turns a run's actions, one after another, into sightings of effects.
pub struct ActionReader<'r, 'a> {
    pub traffic: &'r Traffic<'r, 'a>,
    pub classifier: &'r Classifier<'r, 'a>,
    /// The actions under which a model was called.
    pub with_model: FxHashSet<usize>,
    pub passed_over: PassedOver,
    /// The ids that sightings' steps have so far.
    pub steps: FxHashSet<StepId>,
}

/// What was made of one action.
pub struct Read {
    pub nature: Nature,
    pub basis: String,
    pub sightings: Vec<Sighting>,
}

impl<'r> ActionReader<'r, '_> {
    pub fn read(&mut self, index: usize, action: &'r Action) -> Read {
        let tool = self.classifier.tool(action);
        let work = &self.traffic.layers.works[index];
        let ending = self.ending(action, work);
        let mut done = self.traffic.walk(work, tool.name, ending, &mut self.passed_over);
        if tool.arguments.is_rehearsal() {
            // A dry run is answered just as the real thing would be, so only a row shows a write.
            let answered = done.attempts.iter_mut().filter(|attempt| attempt.statement.is_none());
            answered.for_each(|attempt| attempt.shown_by = None);
        }
        if done.attempts.is_empty() && tool.name.suggests_change() {
            done.attempts = resent_last(std::mem::take(&mut done.seeming_reads), action);
        }
        let has_only_read = done.attempts.is_empty() && done.has_read();
        let (nature, basis) = self.classifier.nature(&tool, &self.shown(index, work, &done));
        let (counted, rest): (Vec<_>, Vec<_>) =
            done.attempts.into_iter().partition(|attempt| match nature {
                // A service that records cannot know more than it was told.
                _ if work.records => {
                    attempt.channel == Channel::Request
                        && attempt.state == State::Unknown
                        && attempt.is_weighty()
                }
                Nature::Writes => true,
                Nature::WritesAside => attempt.shown_by.is_some(),
                Nature::Exempt | Nature::Reads | Nature::Unknown => false,
            });
        let reason = match nature {
            _ if work.records => "its action has a `ledger.entry` event, which speaks for it",
            Nature::Exempt => "the settings say that its action only reads",
            Nature::Unknown => "its action could not be classified",
            _ => "its action is taken to read, and nothing shows that this call wrote",
        };
        self.passed_over.add_all(rest, reason);

        let unit = Unit { purposes: &[tool.name], kind: WorkKind::Tool, ending, status: None };
        let mut attempts = lanes::of_tool(counted, &unit, &mut self.passed_over);
        let call = tool_call(index, &tool, self.traffic);
        let speaks_alone = nature == Nature::Writes
            && attempts.iter().all(|attempt| attempt.is_aside)
            && !(work.records || work.records_below || work.delegates);
        let mut sightings = Vec::new();
        if speaks_alone && !action.waits {
            sightings.extend(self.claimed(&tool, &call, work, has_only_read && done.broke_off));
        }
        let nodes = &self.traffic.tree.nodes;
        if let Some(last) = attempts.iter_mut().max_by_key(|it| nodes[it.caller].span.start) {
            let calls = work.exchanges.iter().map(|&at| self.traffic.layers.exchanges[at].caller);
            let next_start = calls.map(|at| nodes[at].span.start).max();
            let went_on = next_start > Some(nodes[last.caller].span.start);
            results::apply(&action.result, last, went_on);
        }
        sightings.extend(self.inferred(&tool, &call, nature, &attempts));
        Read { nature, basis, sightings }
    }

    /// How the tool ended. An MCP server knows better than a client that stopped waiting.
    fn ending(&self, action: &Action, work: &Work) -> Response {
        match (action.result.report, work.mcp_server) {
            (Report::Unanswered, Some(server)) => self.traffic.tree.nodes[server].response(),
            (report, _) => report.response(),
        }
    }

    fn shown<'d>(&self, index: usize, work: &Work, done: &'d Activity) -> Shown<'d> {
        let wrote_nothing = |attempt: &Attempt| attempt.replay == Replay::Likely;
        let attempts = done.attempts.iter().filter(|it| !it.is_recorded && !wrote_nothing(it));
        let possible = attempts.clone().max_by_key(|attempt| attempt.is_weighty());
        Shown {
            write: attempts.clone().find_map(|attempt| attempt.shown_by.as_deref()),
            possible_write: possible.map(|attempt| (attempt.label.as_str(), &attempt.names[0])),
            only_reads: done.has_read() || done.attempts.iter().any(wrote_nothing),
            is_recorded: work.records || work.records_below,
            delegates: work.delegates || self.with_model.contains(&index),
            decides: work.decides,
        }
    }

    /// The effect that a tool's own result claims. `None` if it has tried nothing yet.
    fn claimed(
        &mut self,
        tool: &Tool,
        call: &ToolCall,
        work: &Work,
        read_failed: bool,
    ) -> Option<Sighting> {
        let action = tool.action;
        let (state, basis) =
            results::claimed_state(action, self.ending(action, work), read_failed)?;
        let mut effect = self.classifier.effect(tool, Destination::default());
        (effect.state, effect.basis) = (state, basis.to_owned());
        if state == State::Rejected {
            effect.id = None;
        }
        effect.step = format!("{}:effect", action.step).into();
        let is_mcp = action.nodes.iter().any(|&at| {
            crate::analysis::observe::mcp::is_request(&self.traffic.tree.nodes[at].span)
        });
        Some(Sighting {
            seen: self.seen(&effect.step, action.anchor, action.start),
            unanswered: action.result.report == Report::Unanswered,
            untraced: if is_mcp && work.mcp_server.is_none() {
                Untraced::Server
            } else {
                Untraced::Tool
            },
            effect,
            call: Some(call.clone()),
            ..Sighting::default()
        })
    }

    fn inferred(
        &mut self,
        tool: &Tool,
        call: &ToolCall,
        nature: Nature,
        attempts: &[Attempt],
    ) -> Vec<Sighting> {
        let tree = self.traffic.tree;
        let last_main = attempts.iter().rposition(|attempt| !attempt.is_aside);
        let mut main = None;
        let mut sightings = Vec::new();
        for (place, attempt) in attempts.iter().enumerate().filter(|(_, it)| !it.is_recorded) {
            let is_asked_for =
                !attempt.is_aside && (nature == Nature::Writes || attempt.is_weighty());
            let mut effect = if is_asked_for {
                let describe = || {
                    // Of a request and its retry, the one that got furthest has the most names.
                    let own =
                        attempts.iter().filter(|it| !it.is_aside).max_by_key(|it| it.names.len());
                    let own = own.unwrap_or(attempt);
                    let http = own
                        .request
                        .and_then(|at| tree.nodes[at].call.as_ref())
                        .and_then(Call::as_http);
                    self.classifier.effect(tool, Destination { names: &own.names, http })
                };
                main.get_or_insert_with(describe).clone()
            } else {
                self.side_effect(tool, attempt)
            };
            // The result is the answer to the last request only.
            let is_entry_id = !attempt.was_queued || effect.ledger.is_some();
            if last_main != Some(place) || !is_entry_id || attempt.state == State::Rejected {
                effect.id = None;
            }
            let mut sighting = self.sighting(attempt, effect, call);
            sighting.unanswered |= last_main == Some(place)
                && tool.action.result.report == Report::Unanswered
                && attempt.state != State::Rejected;
            sightings.push(sighting);
        }
        sightings
    }

    /// A write that the action's arguments do not describe.
    fn side_effect(&self, tool: &Tool, attempt: &Attempt) -> Effect {
        let mut effect = Effect {
            kind: classify::guessed_kind(
                &Name::default(),
                Destination { names: &attempt.names, http: None },
            ),
            subject: tool.arguments.subject(),
            traits: Traits {
                particulars: tool.arguments.particulars(),
                harmless_twice: attempt.known_kind().is_none(),
                is_guessed: true,
                ..Traits::default()
            },
            ..Effect::default()
        };
        self.classifier.describe_kind(&mut effect, KindSource::Guessed);
        effect
    }

    fn sighting(&mut self, attempt: &Attempt, mut effect: Effect, call: &ToolCall) -> Sighting {
        let Traffic { tree, layers, .. } = self.traffic;
        (effect.state, effect.basis) = (attempt.state, attempt.basis.clone());
        (effect.evidence, effect.service) = (Evidence::Inferred, attempt.service.clone());
        effect.idempotency_key = attempt.key.clone().or(effect.idempotency_key);
        // A mail server that only reads its database has still sent the mail.
        let is_likely_replay = attempt.replay == Replay::Likely && effect.is_weighty();
        effect.replayed = is_likely_replay || attempt.replay == Replay::Stated;
        let has_amount = effect.amount.or(effect.traits.bare_amount).is_some();
        let traits = &mut effect.traits;
        traits.is_unproven_replay = is_likely_replay && effect.idempotency_key.is_none();
        traits.write = attempt.write.clone();
        match attempt.write {
            // `update_balance` may well add to it.
            Write::Row(_) if has_amount => traits.harmless_twice = false,
            // An UPDATE may set a balance that was worked out from the old one.
            Write::Overwrite => traits.harmless_twice |= !has_amount || attempt.statement.is_none(),
            _ => {}
        }
        let ids = [attempt.caller, attempt.worker, attempt.statement.unwrap_or(attempt.worker)];
        let ids = ids.map(|at| StepId::from(format!("{}:effect", tree.nodes[at].step_id())));
        let free = ids.iter().find(|id| !self.steps.contains(*id)).cloned();
        effect.step = free.unwrap_or_else(|| format!("{}:{}", ids[2], self.steps.len()).into());
        self.steps.insert(effect.step.clone());
        let (at, time) = match attempt.statement {
            Some(at) => (at, tree.nodes[at].span.end),
            None => (attempt.worker, tree.nodes[attempt.worker].span.start),
        };
        Sighting {
            seen: Seen { node: Some(attempt.worker), ..self.seen(&effect.step, at, time) },
            effect,
            call: Some(call.clone()),
            hops: layers.hops(tree, attempt.worker),
            path: attempt.path.clone(),
            unanswered: attempt.unanswered,
            was_refused: attempt.was_refused,
            was_created: attempt.was_created,
            is_aside: attempt.is_aside,
            untraced: attempt.untraced,
        }
    }

    fn seen(&self, step: &str, at: usize, time: u64) -> Seen {
        seen_in(self.traffic.tree, at, step.into(), time)
    }
}

/// The tries at a writing tool's last request, if that seemed to read and was sent again after it
/// got no answer. With no other write in sight it may be the write, as at a gateway that sends
/// text messages by GET.
fn resent_last(mut seeming_reads: Vec<Attempt>, action: &Action) -> Vec<Attempt> {
    let last = seeming_reads.last().map(|it| (it.lane.clone(), it.path.clone()));
    seeming_reads.retain(|it| {
        last.as_ref().is_some_and(|(lane, path)| (lane, path) == (&it.lane, &it.path))
    });
    let was_resent = seeming_reads.iter().rev().skip(1).any(|it| it.state == State::Unknown);
    if was_resent && !action.result.is_error { seeming_reads } else { Vec::new() }
}

/// What findings know of the action at `index`.
pub fn tool_call(index: usize, tool: &Tool, traffic: &Traffic) -> ToolCall {
    let action = tool.action;
    let returns_several = action.payload().as_array().is_some_and(|items| items.len() > 1);
    // `send_reminders`, but not `transfer_funds` with its one amount.
    let is_plural = |word: &String| {
        *word != singular(word) || ["all", "bulk", "batch"].contains(&word.as_str())
    };
    let names_several =
        tool.arguments.figure().is_none() && words(&action.name).iter().any(is_plural);
    let given_ids = Vec::from_iter(tool.arguments.all_ids().take(MOST_IDS));
    ToolCall {
        returned_ids: returned_ids(action.payload(), &given_ids, traffic.lexicon),
        given_ids,
        action: index,
        step: action.step.clone(),
        tool: action.name.clone(),
        service: traffic.tree.nodes[action.anchor].origin.service.clone(),
        arguments: (!action.params.is_null()).then(|| arguments::signature(&action.params)),
        has_list: tool.arguments.has_list() || returns_several || names_several,
        failed: action.outcome == Outcome::Error,
        refused: action.result.report == Report::Refused,
    }
}

/// The ids in a result, which may be an object or a sentence.
fn returned_ids(result: &Value, given: &[String], lexicon: &Lexicon) -> Vec<String> {
    /// A longer text is a document, and no receipt.
    const LONGEST_SENTENCE: usize = 1_000;
    let members = result.as_object().into_iter().flat_map(|members| members.values());
    // `"payment_intent": "pi_1"` is not named as an id, but looks like one.
    let texts = members.chain([result]).filter_map(Value::as_str);
    let words = texts.filter(|text| text.len() <= LONGEST_SENTENCE).flat_map(names::references_in);
    let words = words.filter(|word| looks_like_id(word) || names::is_distinctive(word));
    let mut ids = Vec::new();
    for id in Arguments::new(result, lexicon).all_ids().chain(words.map(str::to_owned)) {
        if ids.len() < MOST_IDS && !given.contains(&id) && !ids.contains(&id) {
            ids.push(id);
        }
    }
    ids
}
