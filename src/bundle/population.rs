//! What a bundle says of the runs that it was chosen from.

use serde::{Deserialize, Serialize};

use super::Encoded;
use crate::chain::format::Audit;
use crate::chain::{Hash, Position};
use crate::text::Time;

/// The period of an export, and how much of it is there.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Population {
    /// The period has the runs that ended at or after `since`, and started before `until`.
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// A query chose among them.
    pub narrowed: bool,
    /// The period's runs that are left out.
    pub omitted: u64,
    /// The proof that none is, which only a bundle that is not narrowed has.
    pub census: Option<Census>,
}

/// A stretch of the chain, of which a bundle has every header and accounts for every span and seal.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Census {
    pub first: Position,
    /// The position after its last record.
    pub end: Position,
    /// The link before the first of the headers.
    pub previous: Encoded<Hash>,
    /// The proof that those headers' links are leaves of the checkpoint's tree.
    pub proof: Vec<Encoded<Hash>>,
    /// The latest seals of the runs in it that are of other periods, or have lost all their members.
    pub others: Vec<Position>,
}

impl Population {
    /// Whether a revision of a seal shows that its run is not of the period.
    pub fn excludes(&self, revision: &Audit) -> bool {
        Time::known(revision.start).zip(Time::known(revision.end)).is_some_and(|(start, end)| {
            self.since.is_some_and(|since| end < since)
                || self.until.is_some_and(|until| start >= until)
        })
    }

    /// Whether a time is within the period.
    pub fn holds(&self, time: Time) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

impl Census {
    /// The positions of the headers: the stretch, and a record on each side of it, whose times show
    /// that it reaches far enough.
    pub fn with_borders(first: Position, end: Position, size: u64) -> std::ops::Range<u64> {
        first.0.saturating_sub(1)..end.0.saturating_add(1).min(size)
    }
}
