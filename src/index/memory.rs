//! What one process remembers beside an index, so as not to read the same runs again and again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::chain::Position;
use crate::model::Effect;

/// The phrases whose answers are kept. The UI asks its search again whenever a run arrives.
const MOST_PHRASES: usize = 16;
/// The effects that are kept, of all runs together.
const MOST_EFFECTS: usize = 20_000;

/// For some phrases, which of the runs that were read have them.
#[derive(Default)]
pub(super) struct Confirmed(FxHashMap<String, Answers>);

/// Whether each run, by its number, had a phrase at one generation.
#[derive(Default)]
pub(super) struct Answers {
    pub generation: i64,
    pub runs: FxHashMap<i64, bool>,
}

impl Confirmed {
    pub fn take(&mut self, phrase: &str) -> Answers {
        self.0.remove(phrase).unwrap_or_default()
    }

    pub fn keep(&mut self, phrase: String, answers: Answers) {
        if self.0.len() >= MOST_PHRASES {
            self.0.clear();
        }
        if !answers.runs.is_empty() {
            self.0.insert(phrase, answers);
        }
    }
}

/// A run's effects as they were read from proved records, with the position of its first record.
pub type Proved = (Position, Arc<[Effect]>);

/// The effects of runs that others are compared with. Where many runs have one subject, each is
/// the neighbour of many.
#[derive(Default)]
pub(super) struct ProvedEffects {
    /// By the run's number, and the generation at its last change.
    runs: FxHashMap<(i64, i64), Proved>,
    effects: usize,
}

impl ProvedEffects {
    pub fn get(&self, run: i64, changed: i64) -> Option<Proved> {
        self.runs.get(&(run, changed)).cloned()
    }

    pub fn keep(&mut self, run: i64, changed: i64, proved: Proved) {
        if self.effects > MOST_EFFECTS {
            *self = Self::default();
        }
        self.effects += 1 + proved.1.len();
        self.runs.insert((run, changed), proved);
    }
}
