//! A run laid out for walking. It is made on the worker, so that a large one holds up no key.

use rustc_hash::FxHashMap;

use crate::index::Query;
use crate::mask::Masker;
use crate::model::{Change, Outcome, Run, StepId};
use crate::present::{self, Answer, StoryLine};

/// A run with its story, its answer and its evidence worked out, ready to be drawn.
pub struct OpenedRun {
    /// The id to act on. The run's own may be masked.
    pub id: String,
    pub run: Run,
    pub answer: Answer,
    pub story: Vec<StoryLine>,
    pub tree: Vec<StoryLine>,
    /// For each step, how far into the story it comes.
    pub moments: Vec<usize>,
    /// For each effect, its changes with their moments, in order.
    pub changes: Vec<Vec<(usize, Change)>>,
    /// Each finding's steps, and then the failures that no finding names.
    pub evidence: Vec<(Option<usize>, usize)>,
    /// For each step, whether a finding names it.
    pub is_evidence: Vec<bool>,
    /// For each step, whether it shows an effect that an error is about.
    pub is_faulty: Vec<bool>,
    /// Runs that share a subject, session or user with it. `None` if it has none of them.
    pub related: Option<Query>,
    by_id: FxHashMap<StepId, usize>,
}

impl OpenedRun {
    pub fn new(mut run: Run, masker: Option<&Masker>) -> Self {
        let id = run.correlation_id.clone();
        let related = Query::related_to(&run);
        if let Some(masker) = masker {
            run.mask(masker);
        }
        let by_id: FxHashMap<StepId, usize> =
            run.steps.iter().enumerate().map(|(at, step)| (step.id.clone(), at)).collect();
        let story = present::story(&run);
        let mut told = vec![None; run.steps.len()];
        story.iter().enumerate().for_each(|(moment, line)| told[line.step] = Some(moment));
        let latest = |before: &mut usize, own: &Option<usize>| {
            *before = own.unwrap_or(*before);
            Some(*before)
        };
        let moments: Vec<usize> = told.iter().scan(0, latest).collect();

        let timed = |change: &Change| {
            (by_id.get(&change.step).map_or(0, |&step| moments[step]), change.clone())
        };
        let changes =
            run.ledger.iter().map(|effect| effect.history.iter().map(timed).collect()).collect();
        let mut evidence = Vec::new();
        let mut is_evidence = vec![false; run.steps.len()];
        for (number, finding) in run.findings.iter().enumerate() {
            for &step in finding.steps.iter().filter_map(|id| by_id.get(id)) {
                evidence.push((Some(number), step));
                is_evidence[step] = true;
            }
        }
        let failures = story.iter().filter(|line| {
            run.steps[line.step].result == Outcome::Error && !is_evidence[line.step]
        });
        evidence.extend(failures.map(|line| (None, line.step)));
        let faulty = present::faulty_effects(&run);
        let is_faulty = run.steps.iter().map(|step| faulty.contains(&step.id)).collect();
        Self {
            is_faulty,
            id,
            answer: present::answer(&run),
            tree: present::span_tree(&run),
            run,
            story,
            moments,
            changes,
            evidence,
            is_evidence,
            related,
            by_id,
        }
    }

    pub fn step(&self, id: &str) -> Option<usize> {
        self.by_id.get(id).copied()
    }
}
