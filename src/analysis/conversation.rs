//! A run's conversation: each thing that the user said, and each reply.
//!
//! A model is sent the whole history with each call, so the words are found by dividing the calls
//! into turns, and reading what is new in the first call of each.

use std::ops::Range;

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::calls::{ModelCall, Within};
use super::dialect::{self, Field, frames, messages};
use super::role::Role;
use super::simulation::SIMULATOR;
use super::tree::{Node, Tree};
use crate::model::{Message, Part, Step, StepId};
use crate::text::json;

/// Words, with when they were said and the span in which they were found.
pub struct Utterance {
    pub text: String,
    pub node: usize,
    pub time: u64,
}

/// What the user and the agent said in a run, each in order, and the model that was used.
pub struct Conversation {
    pub prompts: Vec<Utterance>,
    pub replies: Vec<Utterance>,
    pub prompt_hash: Option<String>,
    pub model: Option<String>,
}

/// The model calls from one message of the user's to the next, and the wrappers around them.
struct Turn<'r> {
    calls: &'r [&'r ModelCall],
    /// Those that began with it, and those that ended with it. Outermost ones come first.
    opening: Vec<usize>,
    closing: Vec<usize>,
}

impl Conversation {
    pub fn new(tree: &Tree, calls: &[ModelCall]) -> Self {
        let own = own_calls(tree, calls);
        let wrappers = wrappers(tree);
        // A scripted user knows where each turn begins, and what the agent really answered.
        let mut scripted = wrappers.clone();
        scripted.retain(|&at| tree.nodes[at].origin.service.as_deref() == Some(SIMULATOR));
        scripted.sort_by_key(|&at| tree.nodes[at].span.start);
        let turns = if scripted.len() > 1 {
            scripted
                .iter()
                .map(|&at| Turn { calls: &[], opening: vec![at], closing: vec![at] })
                .collect()
        } else if own.is_empty() {
            turns_of_wrappers(tree, &wrappers)
        } else {
            turns_of_calls(tree, &own, &wrappers)
        };
        let mut prompts: Vec<Utterance> = Vec::new();
        for turn in &turns {
            prompts.extend(if prompts.is_empty() {
                turn.first_prompt(tree).into_iter().collect()
            } else {
                turn.later_prompts(tree)
            });
        }
        let is_cut = prompts.first().is_some_and(|first| {
            own.iter().any(|call| call.node() == first.node && call.is_cut(tree, Field::Input))
        });
        let stated_prompts = stated(tree, &wrappers, Field::UserWords);
        if stated_prompts.len() > prompts.len() {
            prompts = stated_prompts;
        }
        let mut replies: Vec<_> = turns.iter().filter_map(|turn| turn.reply(tree)).collect();
        if replies.is_empty() {
            replies = stated(tree, &wrappers, Field::AgentWords);
        }

        let anywhere = |field| {
            let mut nodes = tree.nodes.iter().filter(|node| node.role != Role::Tool);
            nodes.find_map(|node| dialect::text(node, field))
        };
        let named = |field| own.iter().rev().find_map(|call| call.text(tree, field));
        let models = [Field::ResponseModel, Field::RequestModel];
        // The hash of half a prompt would pass for that of the prompt.
        let hash = prompts.first().filter(|_| !is_cut);
        let hash = hash.map(|it| format!("sha256:{}", hex::encode(Sha256::digest(&it.text))));
        Self {
            prompt_hash: hash.or_else(|| {
                tree.nodes.iter().find_map(|node| dialect::text(node, Field::PromptHash))
            }),
            model: models
                .into_iter()
                .find_map(named)
                .or_else(|| models.into_iter().find_map(anywhere)),
            prompts,
            replies,
        }
    }

    /// The id of a prompt's step. The first is the run's own prompt.
    pub fn prompt_step(&self, tree: &Tree, number: usize) -> StepId {
        match number {
            0 => Step::PROMPT.into(),
            _ => format!("{}:prompt:{number}", tree.nodes[self.prompts[number].node].step_id())
                .into(),
        }
    }

    /// The id of a reply's step. The one that ends the last turn is the run's own reply.
    pub fn reply_step(&self, tree: &Tree, number: usize) -> StepId {
        let reply = &self.replies[number];
        let is_answered = matches!(&self.prompts[..], [_, .., last] if last.time >= reply.time);
        if number + 1 == self.replies.len() && !is_answered {
            Step::REPLY.into()
        } else {
            format!("{}:reply", tree.nodes[reply.node].step_id()).into()
        }
    }

    /// The number of the turn that is under way at a time, counted from 0.
    pub fn turn_at(&self, time: u64) -> usize {
        self.prompts.partition_point(|prompt| prompt.time <= time).saturating_sub(1)
    }
}

/// The calls in which the agent talks with the user: its own or, if it has none, its tools'.
pub fn own_calls<'r>(tree: &Tree, calls: &'r [ModelCall]) -> Vec<&'r ModelCall> {
    let talking =
        || calls.iter().filter(|it| it.is_conversation(tree) && it.within != Within::Guardrail);
    let outermost = talking().map(|call| call.within).min();
    talking().filter(|call| Some(call.within) == outermost).collect()
}

/// The agents, chains and graph nodes that are inside no model call, tool or guardrail.
fn wrappers(tree: &Tree) -> Vec<usize> {
    let is_inner = |role: Role| role.is_model() || matches!(role, Role::Tool | Role::Guardrail);
    let inside = tree.nearest(|at| is_inner(tree.nodes[at].role));
    let is_wrapper = |&at: &usize| tree.nodes[at].role == Role::Wrapper && inside[at].is_none();
    (0..tree.nodes.len()).filter(is_wrapper).collect()
}

/// The words of the spans and events that are there to state them, in order of time.
fn stated(tree: &Tree, wrappers: &[usize], field: Field) -> Vec<Utterance> {
    let utterance = |&at: &usize| {
        let node = &tree.nodes[at];
        let value = dialect::values(node, field).next()?;
        let (text, time) = match field {
            Field::UserWords => {
                (user_words(&messages::read(value, "user")).next_back()?, node.span.start)
            }
            _ => (json::scalar(&value)?, node.span.end),
        };
        Some(Utterance { text, node: at, time })
    };
    let mut said: Vec<Utterance> = wrappers.iter().filter_map(utterance).collect();
    said.sort_by_key(|said| said.time);
    // An event may repeat the words of the span that it is in.
    said.dedup_by(|next, first| {
        next.text == first.text && tree.subtree(first.node).contains(&next.node)
    });
    said
}

fn turns_of_calls<'r>(
    tree: &Tree,
    calls: &'r [&'r ModelCall],
    wrappers: &[usize],
) -> Vec<Turn<'r>> {
    let tools = tree.nodes.iter().filter(|node| node.role == Role::Tool);
    let mut tool_starts: Vec<u64> = tools.map(|node| node.span.start).collect();
    tool_starts.sort_unstable();
    let turns: Vec<&[&ModelCall]> =
        calls.chunk_by(|before, call| !begins_turn(tree, before, call, &tool_starts)).collect();
    let around = |call: &ModelCall| {
        let above = std::iter::successors(Some(call.node()), |&at| tree.nodes[at].parent);
        let mut around: Vec<usize> =
            above.filter(|at| wrappers.binary_search(at).is_ok()).collect();
        around.reverse();
        around
    };
    let turn = |(number, calls): (usize, &&'r [&'r ModelCall])| {
        let apart_from = |other: Option<&&[&ModelCall]>, mut wrappers: Vec<usize>| {
            wrappers.retain(|&at| other.is_none_or(|it| !tree.subtree(at).contains(&it[0].node())));
            wrappers
        };
        let asked = calls.iter().find(|call| user_words(call.input(tree)).next().is_some());
        let last = calls.iter().max_by_key(|call| tree.nodes[call.node()].span.end);
        let opening = match asked {
            None if number == 0 => wrappers.to_vec(),
            _ => around(asked.unwrap_or(&calls[0])),
        };
        Turn {
            calls,
            opening: apart_from(number.checked_sub(1).map(|before| &turns[before]), opening),
            closing: apart_from(turns.get(number + 1), around(last.unwrap_or(&calls[0]))),
        }
    };
    turns.iter().enumerate().map(turn).collect()
}

/// Where no model call is traced, each trace is taken for a turn.
fn turns_of_wrappers<'r>(tree: &Tree, wrappers: &[usize]) -> Vec<Turn<'r>> {
    let trace = |at: usize| tree.nodes[at].span.trace_id;
    let turn = |same_trace: &[usize]| {
        let mut closing = same_trace.to_vec();
        closing.sort_by_key(|&at| std::cmp::Reverse(tree.nodes[at].span.end));
        Turn { calls: &[], opening: same_trace.to_vec(), closing }
    };
    wrappers.chunk_by(|&a, &b| trace(a) == trace(b)).map(turn).collect()
}

/// Whether the user spoke between two calls. Frameworks also send a tool's result, or another
/// agent's task, in the user's role, so the role alone does not tell.
fn begins_turn(tree: &Tree, before: &ModelCall, call: &ModelCall, tool_starts: &[u64]) -> bool {
    let [earlier, later] = [before, call].map(|call| &tree.nodes[call.node()].span);
    let is_same_trace = earlier.trace_id == later.trace_id;
    let next_tool = tool_starts.get(tool_starts.partition_point(|&start| start < earlier.end));
    let was_at_work = before.requests(tree).next().is_some()
        || next_tool.is_some_and(|&start| start < later.start);
    if is_same_trace && (was_at_work || later.start < earlier.end) {
        return false;
    }
    let input = call.input(tree);
    let (history, new) = input.split_at(new_messages(input).start);
    let Some(words) = user_words(new).next_back() else { return false };
    let answer = final_words(before.output(tree));
    let follows_answer = history.last().is_some_and(|last| {
        last.role == "assistant"
            && answer.zip(last.text()).is_none_or(|(said, kept)| said.trim() == kept.trim())
    });
    let is_repeat = || user_words(before.input(tree)).next_back() == Some(words);
    if is_same_trace {
        follows_answer && (history.len() >= 2 || history.len() >= before.input(tree).len())
    } else {
        !is_repeat() || (follows_answer && input.len() > before.input(tree).len())
    }
}

/// The places of the messages after the last that is the agent's or a tool's.
fn new_messages(input: &[Message]) -> Range<usize> {
    let is_old = |message: &Message| {
        let is_result = |part: &Part| matches!(part, Part::ToolResult { .. });
        message.role == "assistant" || (message.parts.iter().all(is_result))
    };
    input.iter().rposition(is_old).map_or(0, |at| at + 1)..input.len()
}

impl Turn<'_> {
    /// Earlier user messages in a run's first call are the history of its session.
    fn first_prompt(&self, tree: &Tree) -> Option<Utterance> {
        let sent = self.calls.iter().find_map(|call| {
            let input = call.input(tree);
            // If the end of a history is lost, the last message that remains is an old one.
            let is_old = call.is_cut(tree, Field::Input)
                && input.iter().any(|message| message.role == "assistant");
            Some((user_words(input).next_back().filter(|_| !is_old)?, call.node()))
        });
        let given = self.opening.iter().find_map(|&at| {
            let node = &tree.nodes[at];
            let mut inputs =
                dialect::values(node, Field::RunInput).chain(dialect::values(node, Field::Input));
            let words = inputs.find_map(|input| {
                let messages = messages::read(input, "user");
                let mut words = user_words(&messages);
                // With no call to compare with, the newest message is the likeliest prompt.
                if sent.is_some() { words.next() } else { words.next_back() }
            });
            Some((words?, at))
        });
        // An application often puts the user's words into a template, and the wrapper has them bare.
        let bare = given.filter(|(given, _)| {
            sent.as_ref().is_none_or(|(sent, _)| sent.contains(given.as_str()))
        });
        bare.or(sent).map(|(text, node)| prompt_at(tree, text, node))
    }

    fn later_prompts(&self, tree: &Tree) -> Vec<Utterance> {
        let Some(call) = self.calls.first().filter(|call| !call.is_cut(tree, Field::Input)) else {
            return self.first_prompt(tree).into_iter().collect();
        };
        let input = call.input(tree);
        let words = user_words(&input[new_messages(input)]);
        let mut prompts: Vec<_> = words.map(|text| prompt_at(tree, text, call.node())).collect();
        // The turn began with its wrapper, under which a tool may run before the first call.
        let began = self.opening.first().map(|&at| tree.nodes[at].span.start);
        prompts.iter_mut().for_each(|prompt| prompt.time = began.unwrap_or(prompt.time));
        prompts
    }

    fn reply(&self, tree: &Tree) -> Option<Utterance> {
        let mut by_end = self.calls.to_vec();
        by_end.sort_by_key(|call| tree.nodes[call.node()].span.end);
        let outputs = || {
            self.closing.iter().flat_map(|&at| {
                dialect::whole_values(&tree.nodes[at], Field::RunOutput)
                    .map(move |output| (json::decoded(output), at))
            })
        };
        let as_words =
            |(output, at): (Value, usize)| Some((crate::text::non_empty(output.as_str()?)?, at));
        let last_words = |call: &ModelCall| Some((final_words(call.output(tree))?, call.node()));
        let finished = |node: &Node| node.failure.is_none() && !node.paused;

        // A graph node's output may be the name of the next node, so inner wrappers count for less.
        let outermost =
            outputs().next().and_then(as_words).filter(|&(_, at)| finished(&tree.nodes[at]));
        let (text, node) = outermost
            .or_else(|| by_end.iter().rev().find_map(|call| last_words(call)))
            .or_else(|| outputs().find_map(|(output, at)| Some((wrapped_answer(output)?, at))))
            .or_else(|| {
                // A turn that ends by asking for a tool has no reply, whatever its wrappers pass on.
                let has_asked =
                    by_end.last().is_some_and(|last| last.requests(tree).next().is_some());
                let mut wrappers = self.closing.iter().filter(|_| !has_asked);
                wrappers.find_map(|&at| last_words(&ModelCall::of(vec![at])))
            })?;
        // What an output guardrail blocks is never said.
        let mut around = std::iter::successors(Some(node), |&at| tree.nodes[at].parent);
        let is_blocked = around.any(|at| dialect::is_tripped(&tree.nodes[at]));
        (!is_blocked).then(|| Utterance { text, node, time: tree.nodes[node].span.end })
    }
}

fn prompt_at(tree: &Tree, text: String, node: usize) -> Utterance {
    Utterance { text, node, time: tree.nodes[node].span.start }
}

fn user_words(messages: &[Message]) -> impl DoubleEndedIterator<Item = String> {
    let users = messages.iter().filter(|message| message.role == "user");
    users.filter_map(|message| frames::user_words(&message.text()?))
}

/// The words with which an output ends, unless it ends by asking for tools.
fn final_words(output: &[Message]) -> Option<String> {
    let parts: Vec<&Part> = output.iter().flat_map(|message| &message.parts).collect();
    let is_tool_use =
        |part: &&Part| matches!(part, Part::ToolCall { .. } | Part::ToolResult { .. });
    let after_tools = parts.iter().rposition(is_tool_use).map_or(0, |at| at + 1);
    let is_answered = after_tools == 0
        || output.len() > 1
        || matches!(parts[after_tools - 1], Part::ToolResult { .. });
    let last =
        output.iter().rfind(|message| message.role == "assistant" && message.text().is_some())?;
    let has_words = parts[after_tools..].iter().any(|part| matches!(part, Part::Text { .. }));
    (is_answered && has_words).then(|| last.text()).flatten()
}

fn wrapped_answer(output: Value) -> Option<String> {
    let named = json::first(&output, &["raw", "answer", "response", "result"])
        .and_then(|answer| answer.as_str());
    let named = named.and_then(crate::text::non_empty);
    named.or_else(|| {
        output.is_object().then(|| final_words(&messages::read(output, "assistant"))).flatten()
    })
}
