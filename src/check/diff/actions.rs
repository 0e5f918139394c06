//! Lines up the actions of two runs. Those that ran side by side may match in any order.

use std::collections::{BTreeMap, HashSet, VecDeque};

use serde::Serialize;
use serde_json::Value;

use super::ids::{self, Ids};
use super::targets::{self, ArgumentChange};
use crate::analysis::{SIMULATOR, accesses};
use crate::check::Outline;
use crate::model::{Amount, Outcome, Run, Step, StepId, StepKind};
use crate::text::{Time, json, looks_like_id, words};

/// How far ahead a counterpart is looked for, and how many parallel calls are tried against each other.
const LOOK_AHEAD: usize = 64;

/// The states of a result that is neither a yes nor a no.
const OPEN_STATES: [&str; 5] = ["pending", "requested", "waiting", "queued", "processing"];

/// A call of one run beside its counterpart in the other.
#[derive(Serialize)]
pub struct CallPair {
    pub same: bool,
    /// A null is a call that only the other run made.
    pub calls: [Option<Call>; 2],
    pub arguments: Vec<ArgumentChange>,
}

/// One action, or one outgoing call, as a comparison shows it.
#[derive(Serialize)]
pub struct Call {
    pub name: String,
    pub params: Value,
    pub result: Outcome,
    /// The state that its result gives, or `refused`.
    pub verdict: Option<String>,
    pub step: StepId,
    #[serde(skip)]
    pub summary: String,
}

/// A run's calls in order, in groups. The calls within a group ran in parallel, so their order says
/// nothing.
type Groups<'r> = VecDeque<Vec<&'r Step>>;

/// Groups a run's actions, and the requests and statements that it made outside any.
fn groups<'r>(run: &'r Run, outline: &Outline) -> Groups<'r> {
    let is_sent = |step: &Step| {
        let is_statement = ["db.system", "db.system.name", "messaging.system"]
            .iter()
            .any(|key| step.attributes.contains_key(*key));
        step.kind == StepKind::Downstream
            && (step.peer.is_some() || is_statement)
            && step.service.as_deref() != Some(SIMULATOR)
    };
    let passed_over = HashSet::<&StepId>::from_iter(run.passed_over.iter().map(|it| &it.step));
    let is_call = |step: &Step| {
        let encloses = |above: &Step| {
            is_sent(above) || matches!(above.kind, StepKind::Action | StepKind::Model)
        };
        step.kind == StepKind::Action
            || (is_sent(step)
                && !passed_over.contains(&step.id)
                && !outline.above(step).any(encloses))
    };
    let mut steps: Vec<&Step> =
        run.steps.iter().filter(|step| is_call(step) || step.kind == StepKind::Model).collect();
    steps.sort_by_key(|step| step.start);
    let mut groups = Groups::new();
    let mut busy_until = None::<Time>;
    let mut asked_together = 0;
    let mut is_same_turn = false;
    for step in steps {
        if let Some(call) = &step.call {
            let parts = call.output.iter().flat_map(|message| &message.parts);
            asked_together =
                parts.filter(|part| matches!(part, crate::model::Part::ToolCall { .. })).count();
            is_same_turn = false;
        } else if is_call(step) {
            let is_parallel = (is_same_turn && asked_together > 0) || step.start < busy_until;
            match groups.back_mut().filter(|group| is_parallel && group.len() < LOOK_AHEAD) {
                Some(group) => group.push(step),
                None => groups.push_back(vec![step]),
            }
            busy_until = busy_until.max(step.end);
            is_same_turn = true;
            asked_together = asked_together.saturating_sub(1);
        }
    }
    groups
}

pub(super) fn align(runs: [&Run; 2], ids: &[Ids; 2]) -> Vec<CallPair> {
    let outlines = runs.map(Outline::of);
    let mut sides = [0, 1].map(|side| groups(runs[side], &outlines[side]));
    let mut pairs = Vec::new();
    loop {
        for side in &mut sides {
            if side.front().is_some_and(Vec::is_empty) {
                side.pop_front();
            }
        }
        let Some(chosen) = choose(&sides, ids) else { return pairs };
        let steps = [0, 1].map(|side| chosen[side].map(|at| sides[side][0].remove(at)));
        pairs.push(pair(steps, ids, &outlines));
    }
}

/// The places, in each side's first group, of the calls that make the next pair.
fn choose(sides: &[Groups; 2], ids: &[Ids; 2]) -> Option<[Option<usize>; 2]> {
    let (left, right) = match [sides[0].front(), sides[1].front()] {
        [None, None] => return None,
        [Some(left), Some(right)] => (left, right),
        fronts => return Some(fronts.map(|front| front.map(|_| 0))),
    };
    let alike = (0..left.len()).flat_map(|a| (0..right.len()).map(move |b| (a, b)));
    let alike = alike.filter(|&(a, b)| is_same_name([left[a], right[b]], ids));
    let distance = |&(a, b): &(usize, usize)| {
        (changes([left[a], right[b]], ids).len(), left[a].result != right[b].result)
    };
    if let Some((a, b)) = alike.min_by_key(distance) {
        return Some([Some(a), Some(b)]);
    }
    // The call whose counterpart is further off, or nowhere, is the extra one.
    let comes_in = |step: &Step, other: &Groups| {
        other
            .iter()
            .flatten()
            .take(LOOK_AHEAD)
            .position(|it| it.name == step.name)
            .unwrap_or(usize::MAX)
    };
    let furthest = |own: &[&Step], other| {
        (0..own.len()).map(|at| (comes_in(own[at], other), at)).max_by_key(|it| it.0)
    };
    Some(match furthest(left, &sides[1]).zip(furthest(right, &sides[0]))? {
        ((usize::MAX, a), (usize::MAX, b)) => [Some(a), Some(b)],
        ((far, a), (other, _)) if far >= other => [Some(a), None],
        (_, (_, b)) => [None, Some(b)],
    })
}

/// Whether two calls have the same name, apart from the ids in a downstream call's path.
fn is_same_name([a, b]: [&Step; 2], ids: &[Ids; 2]) -> bool {
    let is_alike = |(a, b): (&str, &str)| {
        let is_id = |part: &str| {
            looks_like_id(part) || (part.len() > 2 && part.contains(|c: char| c.is_ascii_digit()))
        };
        ids::correspond(ids, [a, b]) || (is_id(a) && is_id(b))
    };
    let parts = [a, b].map(|step| step.name.split('/'));
    let [first, second] = parts;
    a.name == b.name
        || (a.peer.is_some()
            && first.clone().count() == second.clone().count()
            && first.zip(second).all(is_alike))
}

/// What a call that returned says of how things stand: that it was refused, or a state such as `pending`.
fn verdict(call: &Step, outline: &Outline) -> Option<String> {
    let response = json::decoded(call.response.clone().unwrap_or_default());
    let state = json::first(&response, &["decision", "state", "status"]).and_then(Value::as_str);
    let refusal =
        (call.result == Outcome::Ok && outline.came_to_nothing(call)).then_some("refused");
    state.or(refusal).map(str::to_lowercase)
}

fn pair(steps: [Option<&Step>; 2], ids: &[Ids; 2], outlines: &[Outline; 2]) -> CallPair {
    let both = steps[0].zip(steps[1]).map(<[_; 2]>::from).filter(|&both| is_same_name(both, ids));
    let mut arguments = both.map(|both| changes(both, ids)).unwrap_or_default();
    arguments.extend(both.into_iter().flat_map(|both| targets::changes(both, ids, outlines)));
    let call = |step: &Step, side: usize| Call {
        verdict: verdict(step, &outlines[side]),
        name: step.name.clone(),
        params: step.params.clone().unwrap_or_default(),
        result: step.result,
        step: step.id.clone(),
        summary: step.summary.clone(),
    };
    let calls = [0, 1].map(|side| Some(call(steps[side]?, side)));
    let ends_alike = |[a, b]: [&Step; 2]| {
        let [first, second] = calls.each_ref().map(|call| call.as_ref()?.verdict.clone());
        // A stub may word a success otherwise, or say nothing of it.
        let is_open = |verdict: &Option<String>| {
            verdict.as_deref().is_some_and(|it| OPEN_STATES.contains(&it))
        };
        (a.result, outlines[0].came_to_nothing(a), is_open(&first))
            == (b.result, outlines[1].came_to_nothing(b), is_open(&second))
    };
    CallPair { same: arguments.is_empty() && both.is_some_and(ends_alike), calls, arguments }
}

/// Whether an argument is prose in both calls, with the same numbers and ids.
fn is_rewording(path: &str, texts: [&str; 2], ids: &[Ids; 2]) -> bool {
    const PROSE: &str = "query question reason message body text note notes summary comment description subject title";
    let is_prose =
        |text: &&str| text.contains(' ') && accesses(text).is_empty() && !text.contains(['{', '=']);
    let [a, b] = texts.map(|text| {
        let figures = text
            .split_whitespace()
            .filter(|word| word.contains(|c: char| c.is_ascii_digit() || c == '@'));
        Vec::from_iter(figures.map(|word| word.trim_matches(|c: char| !c.is_alphanumeric())))
            .join(" ")
    });
    words(path).last().is_some_and(|name| PROSE.split(' ').any(|it| it == name))
        && texts.iter().all(is_prose)
        && ids::correspond(ids, [&a, &b])
}

fn changes(steps: [&Step; 2], ids: &[Ids; 2]) -> Vec<ArgumentChange> {
    let mut by_path: BTreeMap<String, [&Value; 2]> = BTreeMap::new();
    for (side, step) in steps.into_iter().enumerate() {
        // Only some runs have the bodies of their requests.
        let is_comparable =
            step.kind == StepKind::Action || steps.iter().all(|it| it.params.is_some());
        for (path, value) in step.params.iter().filter(|_| is_comparable).flat_map(json::leaves) {
            by_path.entry(path).or_insert([&Value::Null; 2])[side] = value;
        }
    }
    let is_same = |path: &str, [a, b]: [&Value; 2]| {
        let number = |value: &Value| Amount::parse(value.as_number()?.as_str());
        let texts = json::scalar(a).zip(json::scalar(b));
        a == b
            || number(a).is_some_and(|a| Some(a) == number(b))
            || texts.is_some_and(|(a, b)| {
                ids::is_timestamp(path)
                    || is_rewording(path, [&a, &b], ids)
                    || (a != b && ids::correspond(ids, [&a, &b]))
            })
    };
    let changed = by_path.into_iter().filter(|(path, values)| !is_same(path, *values));
    changed
        .map(|(path, values)| ArgumentChange { path, values: values.map(Value::clone) })
        .collect()
}
