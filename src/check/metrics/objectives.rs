//! Objectives: a rate that must hold over a window, and how much of its error budget is left.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use rust_decimal::Decimal;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Ratio;
use crate::analysis::{Sample, normal_kind};
use crate::check::Names;
use crate::check::scope::{CheckedRun, scope};
use crate::config::Age;
use crate::index::{Query, Sampled};
use crate::model::{Outcome, READS_MASKED, Run};
use crate::present::percent;
use crate::text::named;
use crate::text::{Time, duration};

/// A run whose spans lie further apart is taken to end where it begins.
const LONGEST_RUN: Duration = Duration::from_secs(3_600);

// One `[[objective]]` table, as it is written.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectiveText {
    pub name: String,
    pub measure: Measure,
    /// The kinds of effect, taken together, or the gateways, each on its own. Default: all.
    pub of: Option<Names>,
    /// For `success`: `99.5%`.
    pub at_least: Option<String>,
    /// For the other measures: `0.001%`.
    pub under: Option<String>,
    pub window: Age,
    /// With fewer events than this it is not judged. Without it, having none leaves `check` undecided.
    pub min_events: Option<u64>,
    /// Only the runs that match this query count.
    pub when: Option<String>,
}

named! {
    // The rate that an objective is about.
    Measure {
        /// Effects that were committed, of those tried.
        Success = "success",
        /// Effects that repeat another, of those committed.
        Duplicates = "duplicates",
        /// Calls that failed, of those made.
        GatewayErrors = "gateway_errors",
        FailedRuns = "failed_runs",
        DoubtfulRuns = "doubtful_runs",
        Escalations = "escalations",
    }
}

named! {
    /// Whether an objective holds.
    BudgetState {
        Met = "met",
        Missed = "missed",
        /// Too few events.
        Unmeasured = "unmeasured",
    }
}

/// A rate that must hold over a window of time, such as 99.5% of refunds succeeding in 30 days.
#[derive(Clone)]
pub struct Objective {
    pub name: String,
    pub window: Duration,
    measure: Measure,
    of: Option<Names>,
    /// A fraction, exact so that 199 of 200 meets 99.5%.
    target: Decimal,
    min_events: Option<u64>,
    pub(super) when: Query,
    pub place: String,
}

/// One run's contribution to one objective.
pub struct Score {
    objective: usize,
    gateway: Option<Box<str>>,
    /// This run shows that the objective covers the gateway. One that is down names no service, so
    /// other runs must show it.
    is_meant: bool,
    ratio: Ratio,
}

/// The scores of a fixed set of runs.
#[derive(Default)]
pub struct Scores {
    runs: Vec<(Time, Vec<Score>)>,
    end: Time,
}

/// An objective as measured over its window, with how much of its error budget is left.
#[derive(Serialize)]
pub struct Budget {
    pub name: String,
    pub gateway: Option<String>,
    /// `at least 99.5% in 30 days`.
    pub target: String,
    pub from: Time,
    pub until: Time,
    pub measured: Ratio,
    /// 1 if nothing went wrong, 0 at the target, and below that beyond it.
    pub budget_left: Option<f64>,
    pub state: BudgetState,
    pub place: String,
    /// Its `min_events` allows for there being too little to measure.
    #[serde(skip)]
    pub may_be_unmeasured: bool,
}

impl Objective {
    pub(in crate::check) fn new(text: ObjectiveText, place: String) -> Result<Self> {
        let written = match (text.measure, &text.at_least, &text.under) {
            (Measure::Success, Some(target), None) => target,
            (Measure::Success, ..) => bail!("`success` takes `at_least`, and not `under`"),
            (_, None, Some(target)) => target,
            (measure, ..) => bail!("`{measure}` takes `under`, and not `at_least`"),
        };
        let number =
            written.trim().strip_suffix('%').and_then(|it| Decimal::from_str_exact(it.trim()).ok());
        let number =
            number.filter(|number| *number > Decimal::ZERO && *number <= Decimal::ONE_HUNDRED);
        let number = number
            .with_context(|| format!("`{written}` is not a percentage above 0, such as 99.5%"))?;
        let is_of_runs = matches!(
            text.measure,
            Measure::FailedRuns | Measure::DoubtfulRuns | Measure::Escalations
        );
        ensure!(!is_of_runs || text.of.is_none(), "`{}` takes `when`, and not `of`", text.measure);
        ensure!(!text.window.0.is_zero(), "`window` is empty");
        Ok(Self {
            name: text.name,
            window: text.window.0,
            measure: text.measure,
            of: text.of,
            target: number / Decimal::ONE_HUNDRED,
            min_events: text.min_events,
            when: scope(text.when.as_deref())?,
            place,
        })
    }

    fn ratios<'s>(&self, sample: &'s Sample) -> BTreeMap<Option<&'s str>, Ratio> {
        let mut ratios: BTreeMap<_, Ratio> = BTreeMap::new();
        let mut add = |gateway, counts| ratios.entry(gateway).or_default().add(counts);
        let is_named = |name: &str| {
            self.of.as_ref().is_none_or(|of| {
                of.has(name) || of.all().iter().any(|kind| normal_kind(kind) == name)
            })
        };
        let effects = sample.effects.iter().filter(|effect| is_named(&effect.kind));
        match self.measure {
            Measure::Success => effects.for_each(|effect| add(None, effect.outcome == Outcome::Ok)),
            Measure::Duplicates => {
                effects
                    .filter(|it| it.outcome == Outcome::Ok)
                    .for_each(|it| add(None, it.is_duplicate));
            }
            Measure::GatewayErrors => {
                sample.calls.iter().for_each(|call| add(Some(call.gateway.as_str()), call.failed))
            }
            Measure::FailedRuns => add(None, sample.failed),
            Measure::DoubtfulRuns => add(None, sample.doubtful),
            Measure::Escalations => add(None, sample.escalated),
        }
        ratios
    }

    fn means(&self, gateway: &str, sample: &Sample) -> bool {
        let mut services = sample
            .calls
            .iter()
            .filter(|call| call.gateway == gateway)
            .flat_map(|call| &call.service);
        self.of.as_ref().is_none_or(|of| of.has(gateway) || services.any(|service| of.has(service)))
    }

    fn budget(&self, gateway: Option<&str>, measured: Ratio, until: Time) -> Budget {
        let count = Decimal::from(measured.count);
        let of = Decimal::from(measured.of);
        let (bad, allowed, is_met, bound) = match self.measure {
            Measure::Success => {
                (of - count, of - of * self.target, count >= of * self.target, "at least")
            }
            _ => (count, of * self.target, count < of * self.target, "under"),
        };
        let spent = bad.checked_div(allowed).unwrap_or(bad * Decimal::TWO);
        let window = duration(self.window).replace(" 0 s", "").replace(" 0 min", "");
        Budget {
            name: self.name.clone(),
            gateway: gateway.map(str::to_owned),
            target: format!(
                "{bound} {}% in {window}",
                (self.target * Decimal::ONE_HUNDRED).normalize()
            ),
            from: until.minus(self.window),
            until,
            measured,
            budget_left: if measured.of > 0 {
                f64::try_from((Decimal::ONE - spent).round_dp(9)).ok()
            } else {
                None
            },
            state: match is_met {
                _ if measured.of < self.min_events.unwrap_or(1).max(1) => BudgetState::Unmeasured,
                true => BudgetState::Met,
                false => BudgetState::Missed,
            },
            place: self.place.clone(),
            may_be_unmeasured: self.min_events.is_some(),
        }
    }
}

impl Score {
    /// `matches` says for each objective whether the run is one that its `when` asks for.
    pub fn all(objectives: &[Objective], matches: &[bool], sample: &Sample) -> Vec<Self> {
        // A flood of health checks would water down any rate of runs.
        let applying =
            objectives.iter().enumerate().filter(|(at, _)| matches[*at] && !sample.is_health_check);
        let scores = applying.flat_map(|(objective, it)| {
            (it.ratios(sample).into_iter()).map(move |(gateway, ratio)| Self {
                objective,
                gateway: gateway.map(Into::into),
                is_meant: gateway.is_none_or(|gateway| it.means(gateway, sample)),
                ratio,
            })
        });
        scores.collect()
    }
}

impl Scores {
    pub fn add(&mut self, objectives: &[Objective], run: &Run, sample: &Sample) -> Result<()> {
        let checked = CheckedRun::new(run);
        for Objective { name, place, when, .. } in objectives {
            ensure!(!checked.hides(when), "the objective `{name}` ({place}) {READS_MASKED}");
        }
        let matches = Vec::from_iter(objectives.iter().map(|it| checked.matches(&it.when)));
        self.count(objectives, &matches, sample);
        Ok(())
    }

    /// The run must have been asked about these objectives' `when`.
    pub fn add_sampled(&mut self, objectives: &[Objective], run: &Sampled) {
        self.count(objectives, &run.matches, &run.sample);
    }

    fn count(&mut self, objectives: &[Objective], matches: &[bool], sample: &Sample) {
        // One span with a wrong clock must not move the windows past all other runs.
        let believable =
            |time: &Time| *time <= Time::now() && time.since(sample.start) <= LONGEST_RUN;
        let end = sample.latency.map(|length| sample.start.plus(length));
        let end = end.filter(believable).or(Some(sample.start).filter(believable));
        self.end = self.end.max(end.unwrap_or_default());
        self.runs.extend(
            (!objectives.is_empty())
                .then(|| (sample.start, Score::all(objectives, matches, sample))),
        );
    }

    /// The windows end at `until`, or else with the newest run.
    pub fn budgets(&self, objectives: &[Objective], until: Option<Time>) -> Vec<Budget> {
        Budget::all(objectives, &self.runs, until.unwrap_or(self.end))
    }
}

impl Budget {
    /// Adds scores up into budgets. A run that starts after `until` counts too, since its clock may
    /// be ahead.
    pub fn all<'s>(
        objectives: &[Objective],
        runs: impl IntoIterator<Item = &'s (Time, Vec<Score>)>,
        until: Time,
    ) -> Vec<Self> {
        let mut sums: Vec<BTreeMap<Option<&str>, Ratio>> = vec![BTreeMap::new(); objectives.len()];
        let mut meant = BTreeSet::new();
        for (start, scores) in runs {
            meant.extend(
                scores
                    .iter()
                    .filter(|it| it.is_meant)
                    .map(|it| (it.objective, it.gateway.as_deref())),
            );
            for score in
                scores.iter().filter(|it| *start >= until.minus(objectives[it.objective].window))
            {
                let sum = sums[score.objective].entry(score.gateway.as_deref()).or_default();
                *sum = Ratio { count: sum.count + score.ratio.count, of: sum.of + score.ratio.of };
            }
        }
        for (objective, sums) in sums.iter_mut().enumerate() {
            sums.retain(|gateway, _| meant.contains(&(objective, *gateway)));
        }
        let budgets = objectives.iter().zip(sums).flat_map(|(objective, sums)| {
            let sums = if sums.is_empty() { [(None, Ratio::default())].into() } else { sums };
            sums.into_iter().map(move |(gateway, ratio)| objective.budget(gateway, ratio, until))
        });
        budgets.collect()
    }

    pub fn is_missed(&self) -> bool {
        self.state == BudgetState::Missed
    }

    /// It had nothing to measure, and does not allow for that.
    pub fn is_undecided(&self) -> bool {
        self.state == BudgetState::Unmeasured && !self.may_be_unmeasured
    }

    pub fn is_met(&self) -> bool {
        self.state == BudgetState::Met
    }

    pub fn title(&self) -> String {
        self.gateway
            .as_ref()
            .map_or(self.name.clone(), |gateway| format!("{}: {gateway}", self.name))
    }

    pub fn describe(&self) -> String {
        let Ratio { count, of } = self.measured;
        let rate = self.measured.rate().map_or("nothing".to_owned(), percent);
        format!("It measures {rate} ({count} of {of}); the objective is {}.", self.target)
    }
}
