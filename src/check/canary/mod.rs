//! Sets a candidate's runs beside a baseline's, and says whether the candidate is worse.

mod statistics;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::metrics::Ratio;
use super::rules::Vocabulary;
use super::{CheckResult, Gate, Grade, Judged, Nature};
use crate::analysis::Rule;
use crate::analysis::Sample;
use crate::audit::{Lookback, Runs};
use crate::index::Search;
use crate::model::{Outcome, Run, Status, chance_of_excess};

/// A difference is beyond chance if two like sides would show it less often than this.
const SIGNIFICANCE: f64 = 0.05;
/// The largest k of pass^k.
const MOST_TRIES: u64 = 8;
const SIDES: [&str; 2] = ["baseline", "candidate"];

/// The result of `compare`, as the JSON that it prints. Each pair has the baseline first.
#[derive(Serialize)]
pub struct Canary {
    pub result: CheckResult,
    pub runs: [u64; 2],
    pub rates: Vec<Rate>,
    pub pass_k: Vec<PassK>,
    /// The candidate's causes that the baseline has not.
    pub new_causes: Vec<Cause>,
    /// Why the rules may have missed what they are for.
    pub doubts: Vec<String>,
}

/// The share of each side's runs that something bad is true of.
#[derive(Serialize)]
pub struct Rate {
    pub name: String,
    pub ratios: [Ratio; 2],
    /// Of 95%.
    pub intervals: [[f64; 2]; 2],
    /// How often two like sides would differ this much, or more, in the candidate's disfavour.
    pub p: f64,
    pub is_worse: bool,
}

/// The chance that `k` tries at one task all pass.
#[derive(Serialize)]
pub struct PassK {
    pub k: u64,
    pub chances: [Option<f64>; 2],
}

/// The errors, or the doubts, of one rule and one owner.
#[derive(Serialize)]
pub struct Cause {
    pub rule: String,
    pub owner: Option<String>,
    pub severity: Grade,
    /// It is an error about an effect, of a rule that the baseline never broke so.
    pub is_new_harm: bool,
    pub runs: Vec<String>,
    /// That of the first run.
    pub summary: String,
}

/// What one side's runs came to.
#[derive(Default)]
struct Side {
    failed: Ratio,
    not_passed: Ratio,
    /// The runs in which a change was tried, and not made.
    unmade: Ratio,
    /// Of the runs that passed, those that tried no change but a hand-over. An agent that does nothing breaks no rule.
    idle: Ratio,
    /// The places of the rules that had something to judge.
    used: BTreeSet<usize>,
    /// The passes of the runs of each scenario, or with each prompt.
    tasks: BTreeMap<String, Ratio>,
    causes: BTreeMap<(Grade, String, Option<String>), Cause>,
}

impl Side {
    /// The share of its runs with an error of one rule.
    fn breaking(&self, rule: &str) -> Ratio {
        let own = self.causes.values().filter(|it| it.rule == rule && it.severity == Grade::Error);
        let runs = BTreeSet::from_iter(own.flat_map(|cause| &cause.runs));
        Ratio { count: runs.len() as u64, of: self.failed.of }
    }

    fn add(&mut self, task: String, judged: Judged) {
        self.failed.add(judged.result == CheckResult::Failed);
        self.not_passed.add(judged.result != CheckResult::Passed);
        self.tasks.entry(task).or_default().add(judged.result == CheckResult::Passed);
        for breach in judged.findings.into_iter().filter(|it| it.severity <= Grade::Undecided) {
            let key = (breach.severity, breach.rule.clone(), breach.owner.clone());
            let cause = self.causes.entry(key).or_insert(Cause {
                rule: breach.rule,
                owner: breach.owner,
                severity: breach.severity,
                is_new_harm: false,
                runs: Vec::new(),
                summary: breach.summary,
            });
            cause.is_new_harm |= breach.severity == Grade::Error && breach.nature == Nature::Harm;
            if cause.runs.last() != Some(&judged.correlation_id) {
                cause.runs.push(judged.correlation_id.clone());
            }
        }
    }
}

impl Cause {
    /// Whether it is a doubt about an effect.
    fn may_be_harm(&self) -> bool {
        self.severity == Grade::Undecided
            && (Rule::is_about_an_effect(&self.rule) || self.rule == Rule::UnknownOutcome.name())
    }
}

impl Rate {
    /// It is one of `tests` rates, which share the allowance for chance.
    fn new(name: &str, ratios: [Ratio; 2], tests: usize) -> Self {
        let p = chance_of_excess((ratios[0].count, ratios[0].of), (ratios[1].count, ratios[1].of));
        let (name, intervals) = (name.to_owned(), ratios.map(statistics::interval));
        Self { name, ratios, intervals, p, is_worse: p * (tests as f64) < SIGNIFICANCE }
    }
}

/// The two overall rates, and any narrower one that is worse: one fault may take another's place.
fn rates(sides: &[Side; 2]) -> Vec<Rate> {
    let of_each = |ratio: &dyn Fn(&Side) -> Ratio| sides.each_ref().map(ratio);
    let errors = sides[1].causes.values().filter(|cause| cause.severity == Grade::Error);
    let rules = BTreeSet::from_iter(errors.map(|cause| cause.rule.as_str()));
    let narrower = (rules.iter().map(|&rule| (rule, of_each(&|side| side.breaking(rule)))))
        .chain([
            ("an effect not made", of_each(&|side| side.unmade)),
            ("passed, and tried no change", of_each(&|side| side.idle)),
        ])
        .map(|(name, ratios)| Rate::new(name, ratios, rules.len() + 2));
    let overall = [
        Rate::new("failed", of_each(&|side| side.failed), 1),
        Rate::new("failed or undecided", of_each(&|side| side.not_passed), 1),
    ];
    overall.into_iter().chain(narrower.filter(|rate| rate.is_worse)).collect()
}

fn task_of(run: &Run) -> String {
    let scenario = run.attribute("scenario").pop_first();
    scenario.or(run.prompt_hash.clone()).unwrap_or_else(|| run.correlation_id.clone())
}

/// `searches` find the baseline's runs and the candidate's.
pub fn compare(runs: &mut dyn Runs, searches: &[Search; 2], gate: &Gate) -> Result<Canary> {
    let mut ids_of = |search: &Search| {
        let search =
            Search { query: search.query.clone().without_health_checks(), ..search.clone() };
        runs.ids(&search).map(BTreeSet::from_iter)
    };
    let ids = [ids_of(&searches[0])?, ids_of(&searches[1])?];
    if let Some(shared) = ids[0].intersection(&ids[1]).next() {
        anyhow::bail!("run {shared} matches both queries; each run must be of one side");
    }
    let mut sides = <[Side; 2]>::default();
    let mut vocabulary = Vocabulary::default();
    let mut lookback = Lookback::default();
    for (at, side) in sides.iter_mut().enumerate() {
        for id in &ids[at] {
            let mut run = gate.read(id, runs)?;
            if run.status == Status::Erased || run.is_health_check() {
                continue;
            }
            // Two versions that are given one task are meant to make the same change.
            run.set_apart(|other| ids[1 - at].contains(other));
            vocabulary.add(&run);
            let effects = Sample::of(&run).map(|sample| sample.effects).unwrap_or_default();
            side.unmade.add(effects.iter().any(|effect| effect.outcome == Outcome::Error));
            let (task, (mut judged, applied)) =
                (task_of(&run), Judged::new(&run, gate.rules, runs, &mut lookback)?);
            side.used.extend((0..applied.len()).filter(|&rule| applied[rule]));
            if judged.result == CheckResult::Passed {
                side.idle.add(run.ledger.iter().all(|effect| effect.handover));
            }
            gate.masker.inspect(|masker| judged.mask(run, masker));
            side.add(task, judged);
        }
        ensure!(
            side.failed.of > 0,
            "no run matches the {}, so nothing was compared; `runproof runs` takes the same query",
            SIDES[at]
        );
    }
    let rates = rates(&sides);
    let chances = |k| PassK {
        k,
        chances: sides.each_ref().map(|side| statistics::pass_k(side.tasks.values().copied(), k)),
    };
    let pass_k = (1..=MOST_TRIES)
        .map(chances)
        .take_while(|it| it.chances.iter().all(Option::is_some))
        .collect();
    let counts = sides.each_ref().map(|side| side.failed.of);
    let [baseline, candidate] = sides;
    let lost_rules = (gate.rules.names().enumerate())
        .filter(|(at, _)| baseline.used.contains(at) && !candidate.used.contains(at))
        .map(|(_, (name, place))| {
            format!("the rule `{name}` had something to judge only in the baseline ({place})")
        });
    let lost_rules = Vec::from_iter(lost_rules);
    let is_unjudged = candidate.not_passed.count - candidate.failed.count == candidate.failed.of;
    // A candidate is often a service of another name, so the same fault may have another owner.
    let is_known = |cause: &Cause| {
        baseline.causes.values().any(|it| {
            (&it.rule, it.severity) == (&cause.rule, cause.severity)
                && it.is_new_harm >= cause.is_new_harm
        })
    };
    let new_causes =
        Vec::from_iter(candidate.causes.into_values().filter(|cause| !is_known(cause)));
    let doubts = Vec::from_iter(
        gate.rules
            .near_misses(&vocabulary)
            .map(|(sentence, _)| sentence)
            .chain(gate.rules.blind_ones(&vocabulary))
            .chain(lost_rules)
            .chain(
                new_causes
                    .iter()
                    .filter(|it| it.may_be_harm())
                    .map(|it| format!("only the candidate has doubts of `{}`", it.rule)),
            )
            .chain(is_unjudged.then(|| "every run of the candidate is undecided".to_owned())),
    );
    let result =
        if rates.iter().any(|rate| rate.is_worse) || new_causes.iter().any(|it| it.is_new_harm) {
            CheckResult::Failed
        } else if doubts.is_empty() {
            CheckResult::Passed
        } else {
            CheckResult::Undecided
        };
    Ok(Canary { result, runs: counts, rates, pass_k, new_causes, doubts })
}
