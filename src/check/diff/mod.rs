//! The comparison of two runs. Ids, times, wording and the order of parallel calls do not count.

mod actions;
mod ids;
mod targets;
mod view;

use std::collections::BTreeSet;

use serde::Serialize;

pub use actions::CallPair;
pub use targets::ArgumentChange;
pub use view::{Mark, SideBySide};

use crate::model::facts::Decision;
use crate::model::{Effect, Run, State, StepKind};
use crate::present;
use ids::Ids;

/// Two runs side by side. It is the JSON that `diff` prints, and each pair has the first run's
/// value first.
#[derive(Serialize)]
pub struct Comparison {
    pub runs: [String; 2],
    pub same: bool,
    /// A server masked some of what was compared, so runs that seem the same may not be.
    pub masked: bool,
    /// Only what differs.
    pub configuration: Vec<Setting>,
    /// Shown, and never counted as a difference.
    pub prompts: [Option<String>; 2],
    pub replies: [Option<String>; 2],
    pub steps: Vec<CallPair>,
    /// The index in `steps` at which the runs part.
    pub first_difference: Option<usize>,
    /// Effects side by side. A null is an effect that only the other run has.
    pub ledger: Vec<EffectPair>,
    /// The status, the rules of the findings, `approval denied`, `no reply` and `answer cut off`.
    pub outcomes: [Vec<String>; 2],
}

/// A part of the agent's setup, such as its model, with its value in each run.
#[derive(Serialize)]
pub struct Setting {
    pub name: String,
    pub values: [Option<String>; 2],
}

/// An effect of one run beside its counterpart in the other, each in words.
#[derive(Serialize)]
pub struct EffectPair {
    pub same: bool,
    pub effects: [Option<String>; 2],
}

pub fn compare(runs: [&Run; 2]) -> Comparison {
    let ids = runs.map(Ids::of);
    let configuration = configuration(runs);
    let steps = actions::align(runs, &ids);
    let ledger = ledger(runs, &ids);
    let first_difference = steps.iter().position(|pair| !pair.same);
    let outcomes = [outcome(runs[0], runs[1]), outcome(runs[1], runs[0])];
    Comparison {
        runs: runs.map(|run| run.correlation_id.clone()),
        same: configuration.is_empty()
            && first_difference.is_none()
            && ledger.iter().all(|entry| entry.same)
            && outcomes[0] == outcomes[1],
        masked: runs.iter().any(|run| {
            let arguments = Vec::from_iter(run.actions.iter().map(|action| &action.params));
            run.withholds(&(arguments, &run.net, run.system_prompt()))
        }),
        configuration,
        prompts: runs.map(|run| run.prompt.clone()),
        replies: runs.map(|run| run.reply.clone()),
        steps,
        first_difference,
        ledger,
        outcomes,
    }
}

/// A run's status and findings, less those that `other` causes, and what else it lacks or met with.
fn outcome(run: &Run, other: &Run) -> Vec<String> {
    let mut run = run.clone();
    run.set_apart(|id| id == other.correlation_id);
    let rules: BTreeSet<_> = run.findings.iter().map(|finding| finding.rule.clone()).collect();
    let was_denied =
        run.approvals.iter().any(|it| it.state == Decision::Denied && it.run.is_none());
    // If the prompt was not recorded, the reply would not have been.
    let is_silent = run.reply.is_none() && run.prompt.is_some() && other.reply.is_some();
    let endings =
        ["gen_ai.response.finish_reasons", "llm.finish_reason"].map(|it| run.attribute(it));
    let is_cut = endings.iter().flatten().any(|it| it == "length" || it == "max_tokens");
    let marks =
        [(was_denied, "approval denied"), (is_silent, "no reply"), (is_cut, "answer cut off")];
    let marks = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark.to_owned());
    [run.status.to_string()].into_iter().chain(rules).chain(marks).collect()
}

fn configuration(runs: [&Run; 2]) -> Vec<Setting> {
    let joined = |all: BTreeSet<String>| crate::text::non_empty(&Vec::from_iter(all).join(", "));
    let setting = |name: &str, value: &dyn Fn(&Run) -> Option<String>| Setting {
        name: name.to_owned(),
        values: runs.map(value),
    };
    let stated =
        |run: &Run| joined(run.prompt_versions()).filter(|version| !version.starts_with("sha256:"));
    let mut settings = vec![
        setting("model", &|run| run.llm_model.clone()),
        setting("prompt version", &stated),
        setting("system prompt", &Run::system_prompt),
        setting("tools", &|run| joined(run.offered_tools())),
    ];
    let parameters = runs.map(Run::model_parameters);
    if runs.iter().all(|run| run.steps_of(StepKind::Model).next().is_some()) {
        let names = BTreeSet::from_iter(parameters.iter().flat_map(|it| it.keys()));
        settings.extend(names.into_iter().map(|name| Setting {
            name: name.clone(),
            values: parameters.each_ref().map(|it| joined(it.get(name)?.clone())),
        }));
    }
    // A service that only one run reached is a difference of steps, not of set-up.
    let [first, mut second] = runs.map(Run::service_versions);
    settings.extend(first.into_iter().filter_map(|(service, versions)| {
        let values = [versions, second.remove(&service)?].map(joined);
        Some(Setting { name: format!("version of {service}"), values })
    }));
    let is_different = |Setting { name, values: [a, b] }: &Setting| {
        let without_times = |text: &Option<String>| text.as_deref().map(ids::without_ids_and_times);
        // Not every instrumentation records the tools.
        let is_known = name != "tools" || (a.is_some() && b.is_some());
        a != b && is_known && (name != "system prompt" || without_times(a) != without_times(b))
    };
    settings.retain(is_different);
    settings
}

fn ledger(runs: [&Run; 2], ids: &[Ids; 2]) -> Vec<EffectPair> {
    let describe =
        |effect: &Effect| format!("{}, {}", effect.describe(), present::effect_state(effect));
    let is_same = |a: &Effect, b: &Effect| {
        let subjects = a.subject.as_deref().zip(b.subject.as_deref());
        (&a.kind, a.amount, &a.currency, final_state(a))
            == (&b.kind, b.amount, &b.currency, final_state(b))
            && subjects.map_or(a.subject == b.subject, |(a, b)| ids::correspond(ids, [a, b]))
    };
    let mut others: Vec<&Effect> = runs[1].ledger.iter().collect();
    let mut take = |fits: &dyn Fn(&Effect) -> bool| {
        others.iter().position(|it| fits(it)).map(|at| others.remove(at))
    };
    let equals: Vec<_> = runs[0]
        .ledger
        .iter()
        .map(|effect| (effect, take(&|other| is_same(effect, other))))
        .collect();
    let pair = |(effect, equal): (&Effect, Option<&Effect>)| EffectPair {
        same: equal.is_some(),
        effects: [Some(effect), equal.or_else(|| take(&|other| other.kind == effect.kind))]
            .map(|it| it.map(describe)),
    };
    let mut entries: Vec<EffectPair> = equals.into_iter().map(pair).collect();
    entries.extend(
        others
            .into_iter()
            .map(|other| EffectPair { same: false, effects: [None, Some(describe(other))] }),
    );
    entries
}

/// An effect's state, and whether it was committed by an earlier run. `None` if its ledger lacks it.
fn final_state(effect: &Effect) -> Option<(State, bool)> {
    let is_replay = effect.state == State::Committed && effect.replayed;
    (!effect.absent).then_some((effect.state, is_replay))
}
