//! A run's story: the steps that matter, in the order in which they happened. Also its span tree.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Run, StepId, StepKind, depth_first};

/// One line of a story or of a span tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoryLine {
    /// An index into the run's steps.
    pub step: usize,
    pub depth: usize,
    /// How long nothing had happened before it, if that was long.
    pub after_wait: Option<Duration>,
}

/// The steps that are not folded, each under its nearest such ancestor.
pub fn story(run: &Run) -> Vec<StoryLine> {
    let repeats = repeats(run);
    let mut shown = Vec::new();
    // For each step: the place in `shown` under which its children go.
    let mut places: FxHashMap<&str, Option<usize>> = FxHashMap::default();
    for (at, step) in run.steps.iter().enumerate() {
        let above = step.parent.as_deref().and_then(|parent| *places.get(parent)?);
        // A gap is a line of its own. What happened inside it stays in order with the rest.
        let is_folded =
            step.folded || (step.kind == StepKind::Effect && repeats.contains(&step.id));
        let holds_children = !is_folded && step.kind != StepKind::Gap;
        places.insert(&step.id, if holds_children { Some(shown.len()) } else { above });
        shown.extend((!is_folded).then_some((at, above)));
    }
    let parents: Vec<_> = shown.iter().map(|&(_, parent)| parent).collect();
    let pauses: FxHashMap<usize, Duration> = run.pauses().into_iter().collect();
    let line = |(place, depth): (usize, usize)| {
        let step = shown[place].0;
        StoryLine { step, depth, after_wait: pauses.get(&step).copied() }
    };
    depth_first(&parents, |place| run.steps[shown[place].0].rank()).into_iter().map(line).collect()
}

/// The steps that only bear out what an earlier one said of an effect, and that no finding names.
fn repeats(run: &Run) -> FxHashSet<&StepId> {
    let pairs = run.ledger.iter().flat_map(|effect| effect.history.windows(2));
    let same = pairs.filter(|pair| pair[0].state == pair[1].state && pair[0].step != pair[1].step);
    let mut repeats: FxHashSet<_> = same.map(|pair| &pair[1].step).collect();
    for named in run.findings.iter().flat_map(|finding| &finding.steps) {
        repeats.remove(named);
    }
    repeats
}

/// The steps that show an effect which an error is about, such as the second of two refunds.
pub fn faulty_effects(run: &Run) -> FxHashSet<&StepId> {
    let faulty = run.ledger.iter().filter(|effect| run.fault_in(effect).is_some());
    faulty.flat_map(|effect| &effect.history).map(|change| &change.step).collect()
}

/// Every step, under its real parent.
pub fn span_tree(run: &Run) -> Vec<StoryLine> {
    let mut depths: FxHashMap<&str, usize> = FxHashMap::default();
    let lines = run.steps.iter().enumerate().map(|(at, step)| {
        let depth = step
            .parent
            .as_deref()
            .and_then(|parent| depths.get(parent))
            .map_or(0, |depth| depth + 1);
        depths.insert(&step.id, depth);
        StoryLine { step: at, depth, after_wait: None }
    });
    lines.collect()
}
