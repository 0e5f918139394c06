//! What outsiders answered when they were asked to sign the head.

use serde::Serialize;

use crate::chain::{Attestation, Problem};
use crate::text::Time;

/// What came of asking the outsiders.
pub struct Anchored {
    /// The head, with the signatures that were given.
    pub attestation: Attestation,
    pub replies: Vec<Reply>,
}

/// One outsider's part in that.
#[derive(Clone, Serialize)]
pub struct Reply {
    /// A witness's name, or `timestamps`.
    pub name: String,
    #[serde(flatten)]
    pub answered: Answered,
}

/// What an outsider did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "lowercase")]
pub enum Answered {
    Signed {
        time: Time,
    },
    /// It has cosigned another history, of this many records.
    Conflict {
        size: u64,
    },
    Failed {
        cause: String,
    },
}

impl Reply {
    /// What is wrong, unless it signed.
    pub fn fault(&self) -> Option<String> {
        let name = &self.name;
        match &self.answered {
            Answered::Signed { .. } => None,
            Answered::Conflict { size } => Some(format!(
                "the witness {name} has cosigned {size} records that this log does not begin with, so the log was rolled back or rewritten"
            )),
            Answered::Failed { cause } => Some(format!("{name} did not sign: {cause}")),
        }
    }
}

impl Anchored {
    /// The error that a witness has seen another history, if one has.
    pub fn conflict(&self) -> Option<Problem> {
        let found = self.replies.iter().find(|it| matches!(it.answered, Answered::Conflict { .. }));
        Some(Problem::new("checkpoint", found?.fault()?))
    }
}
