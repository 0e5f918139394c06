//! What trials and scenarios showed. These types are the JSON that `simulate` prints.

use std::path::PathBuf;

use serde::Serialize;

use super::pacts::Exchange;
use super::template::Variables;
use super::variation::Footprint;
use crate::check::{CheckResult, Judged};

/// The result of one scenario, over all its trials.
#[derive(Serialize)]
pub struct ScenarioReport {
    pub name: String,
    pub file: PathBuf,
    pub result: CheckResult,
    pub passed: usize,
    /// The trials that `pass_rate` is not of, since the user's model failed in them.
    pub left_out: usize,
    pub pass_rate: f64,
    pub trials: Vec<TrialReport>,
}

/// The result of one trial: its judged runs, and what it could not show.
#[derive(Serialize)]
pub struct TrialReport {
    pub seed: u64,
    /// The fault that `--vary` added.
    pub variation: Option<String>,
    pub result: CheckResult,
    pub seconds: f64,
    pub context: Variables,
    pub runs: Vec<Judged>,
    /// Why it proves less than it should. Any of these keeps it from passing.
    pub doubts: Vec<String>,
    pub notices: Vec<String>,
    /// How it differs from the run that it replays. Null if it replays none.
    pub drift: Option<Vec<String>>,
    /// It changed something that it should not have, which no pass rate excuses.
    pub has_done_harm: bool,
    /// The model that played the user failed, so it says nothing of the system.
    pub is_left_out: bool,
    /// A model played the user, and the conversation can be saved as a script.
    #[serde(skip)]
    pub is_conversation: bool,
    #[serde(skip)]
    pub(super) exchanges: Vec<Exchange>,
    /// The system started, and nothing cut the steps short.
    #[serde(skip)]
    pub(super) has_run: bool,
    #[serde(skip)]
    pub(super) has_given_up: bool,
    #[serde(skip)]
    pub(super) footprint: Footprint,
}

impl TrialReport {
    /// The report of a trial that is about to begin.
    pub(super) fn open(seed: u64, variation: Option<String>, context: Variables) -> Self {
        Self {
            seed,
            variation,
            result: CheckResult::Undecided,
            seconds: 0.0,
            context,
            runs: Vec::new(),
            doubts: Vec::new(),
            notices: Vec::new(),
            is_left_out: false,
            is_conversation: false,
            exchanges: Vec::new(),
            has_run: false,
            drift: None,
            has_done_harm: false,
            has_given_up: false,
            footprint: Footprint::default(),
        }
    }
}
