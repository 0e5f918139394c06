//! One line of the list of causes, as `causes` prints it.

use serde::{Deserialize, Serialize};

use crate::model::Money;
use crate::text::Time;

/// A cause, with what the runs that have it add up to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ListedCause {
    pub id: String,
    pub rule: String,
    pub doubt: bool,
    pub owner: Option<String>,
    pub tool: Option<String>,
    pub summary: String,
    pub runs: u64,
    /// The runs in which no verdict has closed it.
    pub open: u64,
    pub users: u64,
    /// When its first and its last run started.
    pub first: Time,
    pub last: Time,
    pub at_stake: Vec<Money>,
    /// Its runs in each twelfth of the time from the first run that was looked at to the last.
    pub trend: Vec<u64>,
    pub over_represented: Vec<Leaning>,
    /// The latest verdict on it, in any run.
    pub verdict: Option<String>,
    /// When it was resolved, if it has happened again since.
    pub recurred: Option<Time>,
    /// Those of its open runs.
    pub assignees: Vec<String>,
    pub latest_run: String,
    /// When the first and the last of its runs were chained.
    pub arrived: [Time; 2],
}

/// A version, a model or a prompt with which a cause is more common than without.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leaning {
    /// `model`, `prompt`, or the service whose version it is.
    pub of: String,
    pub value: String,
    /// No value that was in use before this one had the cause.
    pub began: bool,
    /// The runs with the cause, and all runs: with this value or, if it `began`, a later one.
    pub with: (u64, u64),
    /// The same for the other values.
    pub without: (u64, u64),
}
