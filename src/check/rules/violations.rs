//! A rule's test, and the list in which it notes what it finds wrong with a run.

use anyhow::Result;

use super::opinion::Opinion;
use crate::check::scope::CheckedRun;
use crate::model::{Step, StepId};

/// Breaches of one rule in one run. More would only repeat the point.
const MOST_OF_A_RULE: usize = 20;

/// One thing that a rule demands of a run. It notes each violation, and fails only if it cannot be
/// evaluated on this run.
pub type Test = Box<dyn Fn(&CheckedRun, &mut Violations) -> Result<()> + Send + Sync>;

/// What sort of fault a breach is, which decides what can excuse it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Nature {
    /// Something that the run did.
    #[default]
    Conduct,
    /// The time or the attempts that a call took, whatever it changed.
    Cost,
    /// Something that it changed, or said that it had. No pass rate excuses that.
    Harm,
    /// A call that lacks what must come before it, which a lost span may have shown.
    Unprepared,
    /// Something that it left undone, as far as its spans show.
    Undone,
}

/// One way in which a run breaks a rule.
pub struct Violation {
    pub summary: String,
    /// Those that show it.
    pub steps: Vec<StepId>,
    pub nature: Nature,
}

/// What the tests of one rule have found wrong with one run.
#[derive(Default)]
pub struct Violations {
    pub all: Vec<Violation>,
    /// The run has nothing by the names that the rule uses.
    pub is_idle: bool,
    pub opinions: Vec<Opinion>,
}

impl Violations {
    pub fn add<'s>(&mut self, summary: String, steps: impl IntoIterator<Item = &'s StepId>) {
        self.add_as(Nature::Conduct, summary, steps);
    }

    pub fn add_as<'s>(
        &mut self,
        nature: Nature,
        summary: String,
        steps: impl IntoIterator<Item = &'s StepId>,
    ) {
        if !self.is_full() {
            let steps = steps.into_iter().take(MOST_OF_A_RULE).cloned().collect();
            self.all.push(Violation { summary, steps, nature });
        }
    }

    /// Whether a further violation would not be noted.
    pub fn is_full(&self) -> bool {
        self.all.len() >= MOST_OF_A_RULE
    }

    /// Notes a violation by one step, in a sentence that starts with its name.
    pub fn at(&mut self, step: &Step, what: impl std::fmt::Display) {
        self.add(format!("{} {what}.", step.name), [&step.id]);
    }
}
