//! The faults that `--vary` adds to a trial that passed, and what a system may do about them.

use std::sync::Mutex;
use std::time::Duration;

use super::locked;
use super::recorder::{SpanRecorder, TrialRun};
use super::scenario::text::{ByAttempt, FaultKind, FaultText};
use super::scenario::{Located, Scenario};
use crate::config::Age;

/// An added outage or latency is short, since a sound system must get over it.
const VARIED_LENGTH: Duration = Duration::from_millis(300);
/// Requests to one route that each get every fault.
const VARIED_ATTEMPTS: usize = 5;

/// What a trial did, as far as its variations are made from it and compared with it.
#[derive(Clone, Default)]
pub struct Footprint {
    /// Each write that was asked for: its service, its route, and how many requests that had.
    pub writes: Vec<(String, String, usize)>,
    /// The entries that stood at its end, in words.
    pub changes: Vec<String>,
    /// The system's answers that tell of trouble.
    pub admissions: Vec<String>,
}

/// A fault to add, with the footprint of the trial without it.
pub struct Variation {
    pub fault: Located<FaultText>,
    pub plain: Footprint,
}

/// The expectations of a trial that did not hold, and the system's own word on that.
#[derive(Default)]
pub struct Shortfalls {
    /// Each with the correlation id of its run.
    unmet: Mutex<Vec<(String, String)>>,
    pub admissions: Mutex<Vec<String>>,
}

impl Variation {
    /// A fault of each of these kinds for each attempt at each write that a trial made.
    pub fn all(scenario: &Scenario, plain: &Footprint, kinds: &[FaultKind]) -> Vec<Self> {
        let can_restart = !scenario.system.text.command.is_empty();
        let is_possible = |kind: &&FaultKind| {
            can_restart || !matches!(kind, FaultKind::RestartBefore | FaultKind::RestartAfter)
        };
        let mut all = Vec::new();
        for (service, route, attempts) in &plain.writes {
            for attempt in 1..=VARIED_ATTEMPTS.min(*attempts) {
                for &kind in kinds.iter().filter(is_possible) {
                    let text = FaultText {
                        route: route.clone(),
                        service: Some(service.clone()),
                        kind,
                        attempt: Some(ByAttempt::All(attempt)),
                        chance: None,
                        length: matches!(kind, FaultKind::Latency | FaultKind::Outage)
                            .then_some(Age(VARIED_LENGTH)),
                        status: None,
                        served: false,
                        case: None,
                    };
                    let place = format!("{kind} on {route}, attempt {attempt}");
                    let fault = Located { text, place, file: scenario.path.clone() };
                    all.push(Self { fault, plain: plain.clone() });
                }
            }
        }
        all
    }

    /// Whether the system changed less than it had without the fault.
    pub fn left_undone(&self, own: &Footprint) -> bool {
        own.changes.len() < self.plain.changes.len()
    }

    /// Whether the system told of trouble that it had not without the fault, and changed nothing
    /// that it had not changed then.
    pub fn was_given_up(&self, own: &Footprint) -> bool {
        let mut allowed = self.plain.changes.clone();
        let is_allowed = |change: &String| {
            allowed.iter().position(|it| it == change).map(|at| allowed.swap_remove(at)).is_some()
        };
        own.admissions.iter().any(|it| !self.plain.admissions.contains(it))
            && own.changes.iter().all(is_allowed)
    }
}

impl Shortfalls {
    pub fn add(&self, run: &TrialRun, message: String) {
        locked(&self.unmet).push((run.id.clone(), message));
    }

    /// Fails the runs for them.
    pub fn record(&self, recorder: &SpanRecorder) {
        for (id, message) in locked(&self.unmet).drain(..) {
            recorder.fail_run(recorder.run_called(&id), &message);
        }
    }
}
