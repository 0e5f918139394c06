//! Reviewers' verdicts: which findings they close, and which they clear for a gate.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::Time;

/// The latest verdict that was given on a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Verdict {
    pub word: String,
    pub time: Time,
    /// It was given on the finding's whole cause.
    pub on_cause: bool,
    /// Somebody who may clear a gate called it a false alarm, so it does not fail `check`.
    pub clears: bool,
}

impl Verdict {
    pub const RESOLVED: &str = "resolved";
    pub const FALSE_ALARM: &str = "false-alarm";

    pub fn is_false_alarm(&self) -> bool {
        self.word == Self::FALSE_ALARM
    }

    /// Whether a verdict takes what it is given on out of the queue.
    pub fn closes(word: &str) -> bool {
        [Self::RESOLVED, Self::FALSE_ALARM].contains(&word)
    }

    /// One of the two closing words in its usual spelling, and any other as it is.
    pub fn spelt(word: &str) -> String {
        let usual = word.trim().to_lowercase().replace([' ', '_'], "-");
        if Self::closes(&usual) { usual } else { word.to_owned() }
    }
}

/// A note that is to be chained on some runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NewNote {
    pub text: String,
    pub verdict: Option<String>,
    /// Who is to deal with them, or [`Self::NOBODY`].
    pub assign: Option<String>,
    /// Limits the verdict to the findings with this cause.
    pub cause: Option<String>,
    /// The verdict is a model's on a rule, and not a reviewer's on the run.
    pub opinion: bool,
}

impl NewNote {
    pub const NOBODY: &str = "nobody";
}
