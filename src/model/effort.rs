//! Measures of what a run took: its retries, its waits, and the effects that it made once too
//! often.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Effect, Run, Step, StepId, StepKind};
use crate::text::Time;

/// The shortest gap between two steps that counts as waiting.
const NOTABLE_PAUSE: Duration = Duration::from_secs(2);

impl Run {
    pub fn steps_of(&self, kind: StepKind) -> impl Iterator<Item = &Step> {
        self.steps.iter().filter(move |step| step.kind == kind)
    }

    pub fn length(&self) -> Option<Duration> {
        Some(self.timestamps.end?.since(self.timestamps.start?))
    }

    /// The repeated actions and calls: all, or those at or under the steps given.
    pub fn retries<'r>(&'r self, within: Option<Vec<&'r Step>>) -> Vec<&'r Step> {
        if self.steps.iter().all(|step| step.retry_of.is_none()) {
            return Vec::new();
        }
        let mut inside: Option<HashSet<&StepId>> =
            within.map(|steps| steps.into_iter().map(|step| &step.id).collect());
        let mut is_inside = |step: &'r Step| {
            let Some(inside) = &mut inside else { return true };
            if step.parent.as_ref().is_some_and(|parent| inside.contains(parent)) {
                inside.insert(&step.id);
            }
            inside.contains(&step.id)
        };
        // A call that is made again because its action was is the same retry.
        let parents: FxHashMap<_, _> =
            self.steps.iter().map(|step| (&step.id, &step.parent)).collect();
        let is_retry = |step: &Step| {
            let is_beside = |earlier| parents.get(earlier) == Some(&&step.parent);
            step.retry_of
                .as_ref()
                .is_some_and(|earlier| step.kind == StepKind::Action || is_beside(earlier))
        };
        self.steps.iter().filter(|step| is_inside(step) && is_retry(step)).collect()
    }

    /// The time from each request for approval to its answer, or the run's pauses if they are longer.
    pub fn waited(&self) -> Duration {
        let mut approvals: BTreeMap<&str, (Time, Time)> = BTreeMap::new();
        for step in self.steps_of(StepKind::Approval) {
            if let Some(time) = step.start {
                let (first, last) = approvals.entry(&step.name).or_insert((time, time));
                *first = time.min(*first);
                *last = time.max(*last);
            }
        }
        let for_people: Duration = approvals.values().map(|(first, last)| last.since(*first)).sum();
        for_people.max(self.pauses().into_iter().map(|(_, pause)| pause).sum())
    }

    /// The notable gaps between top-level steps, each with the index of the step that ends it.
    pub fn pauses(&self) -> Vec<(usize, Duration)> {
        let mut pauses = Vec::new();
        let mut busy_until: Option<Time> = None;
        for at in self.top_level_steps() {
            let step = &self.steps[at];
            // The time before the prompt, the reply or a ledger's row is not spent waiting.
            let is_work = step.rank().0 == 1;
            if let Some((until, start)) = busy_until.zip(step.start)
                && is_work
                && start.since(until) >= NOTABLE_PAUSE
            {
                pauses.push((at, start.since(until)));
            }
            if step.kind != StepKind::Gap {
                busy_until = busy_until.max(step.end);
            }
        }
        pauses
    }

    /// The indexes of the steps that are under nothing but wrappers and missing spans, in order.
    fn top_level_steps(&self) -> Vec<usize> {
        let mut top_level = Vec::new();
        let mut encloses: FxHashMap<&str, bool> = FxHashMap::default();
        for (at, step) in self.steps.iter().enumerate() {
            let is_enclosed =
                step.parent.as_deref().is_some_and(|parent| encloses.get(parent) == Some(&true));
            encloses.insert(&step.id, is_enclosed || (!step.folded && step.kind != StepKind::Gap));
            if !step.folded && !is_enclosed {
                top_level.push(at);
            }
        }
        top_level.sort_by_key(|&at| self.steps[at].rank());
        top_level
    }

    /// The effects that repeat an earlier one, of this run or another.
    pub fn duplicates(&self) -> Vec<&Effect> {
        let mut repeats = BTreeSet::new();
        for finding in self.findings.iter().filter(|it| it.rule == "duplicate-effect" && !it.doubt)
        {
            let steps = FxHashSet::from_iter(&finding.steps);
            let named = (self.ledger.iter().enumerate())
                .filter(|(_, effect)| effect.persists() && steps.contains(&effect.step));
            repeats.extend(named.skip(usize::from(finding.runs.is_empty())).map(|(at, _)| at));
        }
        repeats.into_iter().map(|at| &self.ledger[at]).collect()
    }
}
