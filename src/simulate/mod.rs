//! The simulator. It drives a system over HTTP, plays the services around it, and records all of
//! that as ordinary runs.
//!
//! A scenario is a file of steps, stubs and faults, and a trial is one execution of it. `schedule`
//! runs rounds of scenarios, `repeats` the trials of one round, and `trial` a single trial,
//! which `judge` then turns into a report. `replay` writes a scenario from a recorded run, and
//! `authoring` writes variants of one.

mod authoring;
mod context;
mod drift;
mod environment;
mod fence;
mod judge;
mod model_user;
mod pacts;
mod recorder;
mod repeats;
mod replay;
mod report;
mod request;
mod scenario;
mod schedule;
mod services;
mod simulator;
mod steps;
mod stubs;
mod system;
mod template;
mod trial;
mod variation;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use authoring::{Author, Outcome as Authored, sibling_runs};
pub use pacts::Pacts;
pub use replay::{Replay, ServiceNames, replay};
pub use report::{ScenarioReport, TrialReport};
pub use scenario::text::FaultKind;
pub use scenario::{Overrides, Scenario, ScenarioText};
pub use schedule::{Observer, Round, Schedule};
pub use simulator::Simulator;
pub use stubs::bridge as bridge_to_mcp_stub;

/// Locks a mutex, even if a thread panicked while it held it.
fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
