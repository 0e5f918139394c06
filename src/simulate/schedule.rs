//! When scenarios run: in one round, or as a probe, which is round after round at an interval.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::repeats::TrialPlan;
use super::{FaultKind, Pacts, Scenario, ScenarioReport, Simulator, TrialReport};
use crate::check::CheckResult;
use crate::config::Config;

/// After a failure, a probe comes this many times as often until it passes again.
const SPEEDUP_AFTER_FAILURE: u32 = 4;
/// How often a probe that waits for its next round looks whether it was interrupted.
const POLL: Duration = Duration::from_millis(20);

/// How often the scenarios run, and what each must achieve.
pub struct Schedule {
    /// The interval between the rounds of a probe. `None` for a single round.
    pub every: Option<Duration>,
    /// For a probe, the number of rounds. Otherwise, the number of seeds for each scenario.
    pub repeat: Option<u32>,
    /// The first seed. Each repeat, and each round, has the next.
    pub seed: u64,
    /// The kinds of fault that are also tried on each write.
    pub varied: Vec<FaultKind>,
    /// Trials that run at once.
    pub jobs: usize,
    /// The share of its trials that a scenario must pass.
    pub least_pass_rate: f64,
}

/// The results of running every scenario once.
pub struct Round {
    pub seed: u64,
    /// The worst result of any scenario.
    pub result: CheckResult,
    pub scenarios: Vec<ScenarioReport>,
}

impl Round {
    /// The pacts of what was asked in the trials that passed.
    pub fn pacts(&self, config: &Config) -> Result<Pacts> {
        let trials = self.scenarios.iter().flat_map(|scenario| &scenario.trials);
        let passed = trials.filter(|trial| trial.result == CheckResult::Passed);
        Pacts::of(passed.flat_map(|trial| &trial.exchanges), config)
    }
}

/// Whoever is told of a simulation's progress as it goes, such as a command that prints it.
pub trait Observer {
    fn trial_ended(&mut self, scenario: &Scenario, trial: &TrialReport) -> Result<()>;
    fn round_ended(&mut self, round: &Round) -> Result<()>;
    /// A probe's round could not be run. The probe goes on.
    fn round_failed(&mut self, error: &anyhow::Error);
    /// A probe's next round begins this long after the last one began.
    fn next_round_after(&mut self, pause: Duration);
}

impl Simulator {
    /// Runs the scenarios as scheduled, and gives the result of the last round.
    pub fn run(
        &mut self,
        scenarios: &[Arc<Scenario>],
        schedule: &Schedule,
        observer: &mut dyn Observer,
    ) -> Result<CheckResult> {
        match schedule.every {
            Some(every) => self.probe(scenarios, schedule, every, observer),
            None => {
                let plan = schedule.plan(schedule.repeat.unwrap_or(1));
                self.round(scenarios, schedule.seed, &plan, observer)
            }
        }
    }

    fn probe(
        &mut self,
        scenarios: &[Arc<Scenario>],
        schedule: &Schedule,
        every: Duration,
        observer: &mut dyn Observer,
    ) -> Result<CheckResult> {
        let plan = schedule.plan(1);
        let mut latest = CheckResult::Undecided;
        for round in 1.. {
            let began = Instant::now();
            match self.round(scenarios, schedule.seed.wrapping_add(round - 1), &plan, observer) {
                _ if self.interrupted.load(Relaxed) => break,
                Err(error) if round == 1 => return Err(error),
                // A probe that gave up would leave the system unwatched.
                Err(error) => {
                    observer.round_failed(&error);
                    latest = CheckResult::Undecided;
                }
                Ok(result) => latest = result,
            }
            let is_last = || {
                self.interrupted.load(Relaxed)
                    || schedule.repeat.is_some_and(|most| round >= most.into())
            };
            let pause =
                if latest == CheckResult::Passed { every } else { every / SPEEDUP_AFTER_FAILURE };
            if !is_last() {
                observer.next_round_after(pause);
            }
            while began.elapsed() < pause && !is_last() {
                std::thread::sleep(POLL);
            }
            if is_last() {
                break;
            }
        }
        Ok(latest)
    }

    fn round(
        &mut self,
        scenarios: &[Arc<Scenario>],
        seed: u64,
        plan: &TrialPlan,
        observer: &mut dyn Observer,
    ) -> Result<CheckResult> {
        let mut report =
            |scenario: &Scenario, trial: &TrialReport| observer.trial_ended(scenario, trial);
        let outcomes = self.run_trials(scenarios, seed, plan, &mut report)?;
        let cut_short = self.interrupted.load(Relaxed).then_some(CheckResult::Undecided);
        let results = outcomes.iter().map(|outcome| outcome.result).chain(cut_short);
        let result = results.min().unwrap_or(CheckResult::Undecided);
        observer.round_ended(&Round { seed, result, scenarios: outcomes })?;
        Ok(result)
    }
}

impl Schedule {
    fn plan(&self, repeat: u32) -> TrialPlan<'_> {
        TrialPlan {
            repeat,
            varied: &self.varied,
            jobs: self.jobs,
            least_pass_rate: self.least_pass_rate,
        }
    }
}
