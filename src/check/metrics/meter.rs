//! Follows the index, and keeps the figures of the sealed runs within a window up to date.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Figures;
use super::objectives::{Budget, Objective, Score};
use crate::analysis::Sample;
use crate::audit::AuditLog;
use crate::config::limits;
use crate::index::{Revision, RunNumber, Sampled};
use crate::text::Time;

/// The running figures of a server's recent runs, for `/metrics` and for alerts.
pub struct Meter {
    objectives: Vec<Objective>,
    /// How long whole samples are kept. Scores are kept for as long as an objective needs them.
    window: Duration,
    /// Every change to a run up to here is counted.
    revision: Revision,
    scores: FxHashMap<RunNumber, (Time, Vec<Score>)>,
    samples: BTreeMap<(Time, RunNumber), Sample>,
}

impl Meter {
    pub fn new(objectives: Vec<Objective>, window: Duration) -> Self {
        Self {
            objectives,
            window,
            revision: Revision::default(),
            scores: FxHashMap::default(),
            samples: BTreeMap::new(),
        }
    }

    /// Counts what was sealed, changed or erased since the last call. False if it was interrupted before the end.
    pub fn follow(&mut self, log: &mut AuditLog, interrupted: &dyn Fn() -> bool) -> Result<bool> {
        let longest = self
            .objectives
            .iter()
            .map(|objective| objective.window)
            .fold(self.window, Duration::max);
        let [sampled, scored] = [self.window, longest].map(|window| Time::now().minus(window));
        self.scores.retain(|_, (start, _)| *start >= scored);
        self.samples = self.samples.split_off(&(sampled, 0));
        while !interrupted() {
            let mut next = self.revision.clone();
            let Some(runs) = log.revised_after(&mut next)? else {
                (self.scores, self.samples) = Default::default();
                self.revision = next;
                continue;
            };
            if runs.is_empty() {
                return Ok(true);
            }
            let queries = Vec::from_iter(self.objectives.iter().map(|objective| &objective.when));
            for (run, found) in runs.iter().zip(log.samples(&runs, &queries)?) {
                let found = found.filter(|it| it.has_seal && it.sample.start >= scored);
                self.count(*run, found, sampled);
            }
            self.revision = next;
        }
        Ok(false)
    }

    /// Counts one run, or nothing, in place of any earlier count of it.
    fn count(&mut self, run: RunNumber, found: Option<Sampled>, sampled: Time) {
        if let Some((start, _)) = self.scores.remove(&run) {
            self.samples.remove(&(start, run));
        }
        let Some(Sampled { sample, matches, .. }) = found else { return };
        self.scores.insert(run, (sample.start, Score::all(&self.objectives, &matches, &sample)));
        if sample.start >= sampled {
            self.samples.insert((sample.start, run), sample);
        }
        if self.samples.len() > limits::SCRAPED_RUNS {
            self.samples.pop_first();
        }
    }

    pub fn figures(&self) -> Figures {
        let mut figures = Figures::default();
        self.samples.values().for_each(|sample| figures.add(sample));
        figures
    }

    /// Each objective's budget, over the window that ends now.
    pub fn budgets(&self) -> Vec<Budget> {
        Budget::all(&self.objectives, self.scores.values(), Time::now())
    }
}
