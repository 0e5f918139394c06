//! When a run reached the chain, and what outsiders' clocks say of that.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::Time;

/// When a run's spans and logs were chained.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Chained {
    /// The first and the last of them, by the store's own clock.
    pub first: Time,
    pub last: Time,
    /// When a witness or a timestamping authority first signed a checkpoint that has them all.
    pub existed_by: Option<Time>,
    /// Null unless the store's clock was wrong: the last of them follows an outsider's signature
    /// of this time, which is over a day after `last`.
    pub not_before: Option<Time>,
    /// The last of them was chained over a day after the run ended.
    pub late: bool,
}

impl Chained {
    /// Longer than an outage of a collector usually lasts, and than any clock drifts.
    pub const LONG: Duration = Duration::from_secs(24 * 3_600);

    /// `signed` has when outsiders last signed a checkpoint without the run's last record, and when
    /// they first signed one with it. `end` is the run's own.
    pub fn new([first, last]: [Time; 2], signed: [Option<Time>; 2], end: Option<Time>) -> Self {
        let [without, existed_by] = signed;
        let not_before = without.filter(|time| time.since(last) > Self::LONG);
        let late = end.is_some_and(|end| not_before.unwrap_or(last).since(end) > Self::LONG);
        Self { first, last, existed_by, not_before, late }
    }

    /// Whether outsiders vouch for a run that ended at `end` only from long after that.
    pub fn is_proved_late(&self, end: Time) -> bool {
        self.existed_by.is_some_and(|time| time.since(end) > Self::LONG)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_late_by_the_stores_clock_or_by_an_earlier_signature() {
        let hour = |hours: u32| Time(0).plus(hours * Duration::from_secs(3_600));
        // Ended, chained, and last signed without it; then whether it is late, and backdated.
        for (end, chained, without, late, backdated) in [
            (100, 100, None, false, false),
            (100, 124, Some(124), false, false),
            (100, 125, None, true, false),
            (100, 100, Some(101), false, false),
            (100, 100, Some(125), true, true),
            (130, 100, Some(130), false, true),
        ] {
            let it = Chained::new([hour(chained); 2], [without.map(hour), None], Some(hour(end)));
            assert_eq!((it.late, it.not_before.is_some()), (late, backdated), "{end} {chained}");
        }
    }
}
