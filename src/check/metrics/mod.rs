//! Rates and times, by period and by group. `docs/metrics.md` defines each.

mod figures;
mod grouping;
mod meter;
mod objectives;
mod tables;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

pub use figures::{Figures, Ratio, Times};
pub use meter::Meter;
pub use objectives::{Budget, Objective, ObjectiveText, Scores};
pub use tables::Table;

use crate::analysis::Sample;
use crate::audit::{Runs, Source};
use crate::config::limits;
use crate::index::Search;
use crate::mask::Masker;
use crate::text::{Time, duration};
use figures::bounded_entry;
use grouping::{Grouping, NONE};

/// Unless one is asked for, the period is the first of these that gives few enough to draw.
const PERIOD_SECONDS: [u64; 10] = [1, 10, 60, 300, 900, 3_600, 21_600, 86_400, 604_800, 2_592_000];
const DRAWN_PERIODS: u64 = 16;
/// The samples that are fetched from the index at a time.
const PAGE: usize = 1_024;

/// A request for metrics: which runs, grouped by what, and in periods of what length.
#[derive(Clone, Default)]
pub struct MetricsQuery {
    pub search: Search,
    /// `model`, `prompt_version`, `service`, another field of a search, or any attribute.
    pub by: Option<String>,
    pub every: Option<Duration>,
    /// Each run is read and proved, even where the index has its figures.
    pub verifies: bool,
}

/// The figures of a set of runs. It is the JSON that `metrics` prints.
#[derive(Serialize)]
pub struct Metrics {
    pub from: Time,
    pub until: Time,
    pub period_seconds: f64,
    #[serde(flatten)]
    pub all: Series,
    pub by: Option<String>,
    /// A run is in each group whose value it has.
    pub groups: BTreeMap<String, Series>,
    pub objectives: Vec<Budget>,
    /// Runs whose records do not verify. They are left out.
    pub unverified: u64,
    /// Runs that match, and whose figures were erased with them.
    pub erased: usize,
}

/// The figures of one group of runs, in total and for each period.
#[derive(Default, Serialize)]
pub struct Series {
    pub total: Figures,
    /// By their start. A period without runs is left out.
    pub periods: BTreeMap<Time, Figures>,
}

impl Series {
    fn add(&mut self, sample: &Sample, period: Time) {
        self.total.add(sample);
        self.periods.entry(period).or_default().add(sample);
    }
}

/// Measures the runs that match, or gives `None` if none does. `progress` is told how many are
/// read, and of how many.
pub fn measure(
    runs: &mut dyn Runs,
    question: &MetricsQuery,
    objectives: &[Objective],
    masker: Option<&Masker>,
    progress: &dyn Fn(usize, usize),
) -> Result<Option<Metrics>> {
    let search = &Search {
        query: question.search.query.clone().without_health_checks(),
        ..question.search.clone()
    };
    let hits = runs.find(search)?;
    let Some((newest, oldest)) = hits.first().zip(hits.last()) else { return Ok(None) };
    let period = period(question.every, newest.start.since(oldest.start))?;
    let floor = |time: Time| Time(time.0 - time.0 % period.as_nanos() as u64);
    let mut metrics = Metrics {
        from: floor(oldest.start),
        until: floor(newest.start).plus(period),
        period_seconds: period.as_secs_f64(),
        all: Series::default(),
        by: question.by.clone(),
        groups: BTreeMap::new(),
        objectives: Vec::new(),
        unverified: 0,
        erased: runs.count_erased(search)?,
    };
    let mut scores = Scores::default();
    let mut add = |sample: &Sample, groups: BTreeSet<String>| {
        metrics.all.add(sample, floor(sample.start));
        for group in groups {
            bounded_entry(&mut metrics.groups, &group).add(sample, floor(sample.start));
        }
    };
    let by = question.by.as_deref().map(Grouping::named);
    // Only the whole run tells what to hide in the name of its group, and a health check has no sample.
    let needs_runs = question.verifies
        || by.as_ref().is_some_and(|by| masker.is_some() || matches!(by, Grouping::Attribute(_)))
        || search.query.names_health_checks();
    if let (false, Source::Store(log)) = (needs_runs, runs.source()) {
        let queries = Vec::from_iter(objectives.iter().map(|objective| &objective.when));
        let oldest_first = Vec::from_iter(hits.iter().rev().map(|hit| hit.run));
        for (done, page) in (0..).step_by(PAGE).zip(oldest_first.chunks(PAGE)) {
            progress(done, hits.len());
            for run in log.samples(page, &queries)?.into_iter().flatten() {
                scores.add_sampled(objectives, &run);
                add(&run.sample, by.as_ref().map(|by| by.of_sampled(&run)).unwrap_or_default());
            }
        }
    } else {
        let ids = runs.ids(search)?;
        for (done, id) in ids.iter().enumerate() {
            progress(done, ids.len());
            let mut run = runs.run(id)?;
            metrics.unverified += u64::from(!run.verified);
            let Some(sample) = Sample::of(&run).filter(|_| run.verified) else { continue };
            scores.add(objectives, &run, &sample)?;
            if let Some(masker) = masker.filter(|_| by.is_some()) {
                run.mask(masker);
            }
            let groups = by.as_ref().map(|by| by.of_run(&run)).unwrap_or_default();
            run.require_open(&groups).context("the runs cannot be grouped so")?;
            add(&sample, groups);
        }
    }
    metrics.objectives = scores.budgets(objectives, question.search.until);
    Ok(Some(metrics).filter(|metrics| metrics.all.total.runs + metrics.unverified > 0))
}

fn period(asked: Option<Duration>, spanned: Duration) -> Result<Duration> {
    let Some(period) = asked else {
        let days = spanned.as_secs() / DRAWN_PERIODS / 86_400 + 1;
        let fitting =
            PERIOD_SECONDS.into_iter().find(|period| spanned.as_secs() / period < DRAWN_PERIODS);
        return Ok(Duration::from_secs(fitting.unwrap_or(days * 86_400)));
    };
    let seconds = 1..=u64::from(u32::MAX);
    ensure!(seconds.contains(&period.as_secs()), "a period is between a second and a century long");
    ensure!(
        spanned.as_secs() / period.as_secs() < limits::PERIODS as u64,
        "the runs cover {}, which is more than the limit of {} periods; take a longer period, or use --since",
        duration(spanned),
        limits::PERIODS
    );
    Ok(period)
}

impl Metrics {
    /// Whether runs were to be grouped by something that none of them has.
    pub fn is_ungrouped(&self) -> bool {
        self.by.is_some() && self.groups.keys().all(|group| group == NONE)
    }
}
