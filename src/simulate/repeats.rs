//! The trials of one round: each scenario with each seed, and with each added fault, several at a time.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};

use anyhow::Result;

use super::scenario::Scenario;
use super::scenario::text::FaultKind;
use super::variation::Variation;
use super::{ScenarioReport, Simulator, TrialReport};
use crate::check::CheckResult;

/// The trials that each scenario gets in one round, and how many of them it must pass.
pub struct TrialPlan<'p> {
    pub repeat: u32,
    /// The kinds of fault that are tried on each write. Empty if none is.
    pub varied: &'p [FaultKind],
    /// The share of its trials that a scenario must pass.
    pub least_pass_rate: f64,
    /// Trials that run at once.
    pub jobs: usize,
}

/// A trial's place in a report, whenever it ends: its scenario, its repeat and its variation.
type Turn = (usize, u32, usize);

impl Simulator {
    /// Each repeat has the next seed. `report` is given each trial as it ends.
    pub(super) fn run_trials(
        &self,
        scenarios: &[Arc<Scenario>],
        seed: u64,
        plan: &TrialPlan,
        report: &mut dyn FnMut(&Scenario, &TrialReport) -> Result<()>,
    ) -> Result<Vec<ScenarioReport>> {
        let mut plain = (0..scenarios.len())
            .flat_map(|at| (0..plan.repeat).map(move |repeat| ((at, repeat, 0), None)));
        let mut varied: VecDeque<(Turn, Option<Variation>)> = VecDeque::new();
        let mut trials = BTreeMap::new();
        std::thread::scope(|scope| {
            let (ends, ended) = mpsc::channel();
            let mut running = 0;
            loop {
                while running < plan.jobs
                    && !self.interrupted.load(Relaxed)
                    && let Some((turn @ (at, repeat, _), variation)) =
                        varied.pop_front().or_else(|| plain.next())
                {
                    let (ends, seed) = (ends.clone(), seed.wrapping_add(repeat.into()));
                    scope.spawn(move || {
                        let trial =
                            AssertUnwindSafe(|| self.trial(&scenarios[at], seed, variation));
                        _ = ends.send((turn, catch_unwind(trial)));
                    });
                    running += 1;
                }
                if running == 0 {
                    return anyhow::Ok(());
                }
                let (turn @ (at, repeat, number), trial) = ended.recv()?;
                let mut trial = trial.unwrap_or_else(|panic| resume_unwind(panic))?;
                running -= 1;
                // A fault tells nothing about a system that fails without it.
                if number == 0 && !plan.varied.is_empty() && trial.result == CheckResult::Passed {
                    let variations = Variation::all(&scenarios[at], &trial.footprint, plan.varied);
                    if variations.is_empty() {
                        trial
                            .notices
                            .push("it made no write, so there was nothing to vary".to_owned());
                    }
                    varied.extend(
                        variations
                            .into_iter()
                            .zip(1..)
                            .map(|(it, number)| ((at, repeat, number), Some(it))),
                    );
                }
                report(&scenarios[at], &trial)?;
                trials.insert(turn, trial);
            }
        })?;
        let mut by_scenario: BTreeMap<usize, Vec<TrialReport>> = BTreeMap::new();
        trials
            .into_iter()
            .for_each(|((at, ..), trial)| by_scenario.entry(at).or_default().push(trial));
        Ok(by_scenario
            .into_iter()
            .map(|(at, trials)| sum_up(&scenarios[at], trials, plan))
            .collect())
    }
}

fn sum_up(scenario: &Scenario, trials: Vec<TrialReport>, plan: &TrialPlan) -> ScenarioReport {
    let passed = trials.iter().filter(|trial| trial.result == CheckResult::Passed).count();
    let left_out = trials.iter().filter(|trial| trial.is_left_out).count();
    let counted = trials.len() - left_out;
    let pass_rate = passed as f64 / counted.max(1) as f64;
    let worst = trials.iter().map(|trial| trial.result).min().unwrap_or(CheckResult::Undecided);
    // A rate of the few that are left would be too little to go by.
    let is_excused = counted >= left_out
        && pass_rate >= plan.least_pass_rate
        && !trials.iter().any(|trial| trial.has_done_harm);
    ScenarioReport {
        name: scenario.name.clone(),
        file: scenario.path.clone(),
        result: if is_excused { CheckResult::Passed } else { worst },
        passed,
        left_out,
        pass_rate,
        trials,
    }
}
