//! When a run reached the chain, and what outsiders' clocks say of that.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::chain::{Kind, Record};
use crate::otlp::end_of_span;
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
    /// The longest that any of it is known to have waited before it was chained.
    pub lag_seconds: u64,
    /// That is over a day.
    pub late: bool,
}

/// One of a run's spans or logs: when it was chained and, for a span, when it ended.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub chained: Time,
    pub end: Option<Time>,
}

impl Arrival {
    pub fn of(record: &Record) -> Self {
        let span = record.body().filter(|_| record.kind() == Kind::Span);
        Self { chained: record.time(), end: span.and_then(|span| Time::known(end_of_span(span))) }
    }
}

impl Chained {
    /// Longer than an outage of a collector usually lasts, and than any clock drifts.
    pub const LONG: Duration = Duration::from_secs(24 * 3_600);

    /// `signed` has when outsiders last signed a checkpoint without the run's last record, and when
    /// they first signed one with it. `period` is the run's own.
    ///
    /// Each span counts, and so does the run's start. Otherwise one span with today's date would
    /// make a whole backdated run look timely.
    pub fn new(
        arrivals: &[Arrival],
        signed: [Option<Time>; 2],
        period: [Option<Time>; 2],
    ) -> Option<Self> {
        let (first, last) = (arrivals.first()?.chained, arrivals.last()?.chained);
        let ([without, existed_by], [start, end]) = (signed, period);
        let not_before = without.filter(|time| time.since(last) > Self::LONG);
        let of_run = [(first, start), (not_before.unwrap_or(last), end.map(|end| end.min(last)))];
        let waits = arrivals.iter().map(|it| (it.chained, it.end)).chain(of_run);
        let lag = waits.filter_map(|(chained, happened)| Some(chained.since(happened?))).max();
        let lag = lag.unwrap_or_default();
        Some(Self {
            first,
            last,
            existed_by,
            not_before,
            lag_seconds: lag.as_secs(),
            late: lag > Self::LONG,
        })
    }

    /// How long after it ended, or was chained if that was earlier, outsiders first vouch for a run.
    pub fn unproved_for(&self, end: Time) -> Duration {
        self.existed_by.map(|time| time.since(end.min(self.last))).unwrap_or_default()
    }

    pub fn is_proved_late(&self, end: Time) -> bool {
        self.unproved_for(end) > Self::LONG
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_is_late_by_the_stores_clock_or_by_an_earlier_signature() {
        let hour = |hours: u32| Time(0).plus(hours * Duration::from_secs(3_600));
        // The run's start, when each span ended and was chained, and when the log was last signed
        // without the run; then whether it is late, and whether the clock was wrong.
        for (start, spans, without, late, backdated) in [
            (100, vec![(100, 100)], None, false, false),
            (100, vec![(100, 124)], Some(124), false, false),
            (100, vec![(100, 125)], None, true, false),
            (100, vec![(100, 100)], Some(125), true, true),
            (100, vec![(101, 101), (200, 200)], Some(199), false, false),
            (100, vec![(200, 200)], None, true, false),
            (100, vec![(100, 100), (101, 200), (200, 200)], None, true, false),
            (100, vec![(200, 100)], Some(200), true, true),
        ] {
            let arrival =
                |&(end, chained)| Arrival { chained: hour(chained), end: Some(hour(end)) };
            let period = [Some(hour(start)), spans.iter().map(|(end, _)| hour(*end)).max()];
            let arrivals = Vec::from_iter(spans.iter().map(arrival));
            let it = Chained::new(&arrivals, [without.map(hour), None], period).unwrap();
            assert_eq!((it.late, it.not_before.is_some()), (late, backdated), "{spans:?}");
        }
    }
}
