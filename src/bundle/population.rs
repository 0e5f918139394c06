//! What a bundle says of the runs that it was chosen from.

use serde::{Deserialize, Serialize};

use super::Encoded;
use super::attested::CLOCK_SLACK;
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
        self.is_apart_from([revision.start, revision.end].map(Time::known))
    }

    /// Whether a run's start and end show that it is not of the period.
    pub fn is_apart_from(&self, [start, end]: [Option<Time>; 2]) -> bool {
        start.zip(end).is_some_and(|(start, end)| {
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
    /// Whether outsiders' signatures show that the stretch covers the period, whatever the store's
    /// clock said. `signatures` has each one's size and time, and `own` is that on the bundle's
    /// checkpoint, which has `size` records. For a period that had not ended by then, the stretch
    /// must reach to about that time.
    pub fn is_bordered(
        &self,
        Population { since, until, .. }: &Population,
        signatures: &[(u64, Time)],
        (size, own): (u64, Time),
    ) -> bool {
        let needed = until.filter(|until| *until <= own).unwrap_or(own.minus(CLOCK_SLACK));
        let opens = |&(size, time): &(u64, Time)| size >= self.first.0 && Some(time) < *since;
        let closes = |&(size, time): &(u64, Time)| size <= self.end.0 && time >= needed;
        (self.first == Position::ZERO || signatures.iter().any(opens))
            && (self.end.0 == size || signatures.iter().any(closes))
    }

    /// The positions of the headers: the stretch, and a record on each side of it, whose times show
    /// that it reaches far enough.
    pub fn with_borders(first: Position, end: Position, size: u64) -> std::ops::Range<u64> {
        first.0.saturating_sub(1)..end.0.saturating_add(1).min(size)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_an_outsider_or_an_end_of_the_log_borders_a_stretch() {
        let day = |days: u32| Time(0).plus(days * Duration::from_secs(86_400));
        let (since, until) = (Some(day(10)), Some(day(20)));
        let population = Population { since, until, narrowed: false, omitted: 0, census: None };
        // The stretch in a log of 100 records, and the size and day of each earlier signature.
        for (first, end, signed, is_bordered) in [
            (0, 100, vec![], true),
            (30, 100, vec![(30, 9)], true),
            (31, 100, vec![(30, 9)], false),
            (30, 100, vec![(30, 10)], false),
            (0, 60, vec![(60, 20)], true),
            (0, 59, vec![(60, 20)], false),
            (0, 60, vec![(60, 19)], false),
            (30, 60, vec![(35, 9), (55, 21)], true),
        ] {
            let (first, end, previous) = (Position(first), Position(end), Encoded(Hash::default()));
            let census = Census { first, end, previous, proof: Vec::new(), others: Vec::new() };
            let signatures = Vec::from_iter(signed.iter().map(|&(size, days)| (size, day(days))));
            let found = census.is_bordered(&population, &signatures, (100, day(30)));
            assert_eq!(found, is_bordered, "{first}..{end} by {signed:?}");
        }
    }
}
