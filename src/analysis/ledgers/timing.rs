//! Compares the time of a ledger row with that of a request. All figures are nanoseconds.

use std::ops::RangeInclusive;

const MINUTE: u64 = 60_000_000_000;
const HOUR: u64 = 60 * MINUTE;
const DAY: u64 = 24 * HOUR;

/// How far a row's time may lie before that of its request. Exports often give only the minute.
pub const CLOCK_SLACK: u64 = MINUTE;
/// How long a service may go on with a request after its caller has given up.
const LATE_WORK: u64 = 2 * MINUTE;
/// The furthest that a time zone is from UTC.
const ZONES: u64 = 14 * HOUR;

/// A row that no id ties to an effect may lie this long before it: a date is taken as midnight, in a
/// zone that may not be known.
pub const MOST_EARLY: u64 = DAY + ZONES;
/// And this long after it, since banks book on working days.
pub const MOST_LATE: u64 = 7 * DAY;
/// A refund can fail, and a transfer come back, weeks later.
pub const LATEST_CORRECTION: u64 = 60 * DAY;

/// The time of a row. 0 if it has none.
#[derive(Clone, Copy)]
pub struct RowTime(pub u64);

impl RowTime {
    /// The instants that it may stand for. Midnight falls on a quarter of an hour in every zone,
    /// so such a time may be a bare date.
    pub fn span(self) -> RangeInclusive<u64> {
        match self.0 {
            0 => 0..=u64::MAX,
            time if time.is_multiple_of(15 * MINUTE) => {
                time.saturating_sub(ZONES)..=time.saturating_add(MOST_EARLY)
            }
            time if time.is_multiple_of(MINUTE) => time..=time.saturating_add(MINUTE),
            time => time..=time,
        }
    }

    /// Whether, as it is written, it was made by what was asked for between `start` and `end`.
    pub fn lies_within(self, start: u64, end: u64) -> bool {
        self.0 != 0 && with_slack(start, end).contains(&self.0)
    }

    /// Whether it could have been, if it is a bare date, or if the file's zone was not known.
    pub fn may_lie_within(self, start: u64, end: u64) -> bool {
        let (own, asked) = (self.span(), with_slack(start, end));
        let mut shifts = (0..=ZONES).step_by(HOUR as usize / 2);
        let fits = |shift| {
            let shifted = [self.0.saturating_add(shift), self.0.saturating_sub(shift)];
            shifted.iter().any(|time| asked.contains(time))
        };
        (own.start() <= asked.end() && asked.start() <= own.end()) || shifts.any(fits)
    }

    /// Whether it was there before a request was made.
    pub fn is_before(self, request: u64) -> bool {
        self.span().end().saturating_add(CLOCK_SLACK) < request
    }
}

fn with_slack(start: u64, end: u64) -> RangeInclusive<u64> {
    start.saturating_sub(CLOCK_SLACK)..=end.saturating_add(LATE_WORK)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Time;

    #[test]
    fn a_row_is_as_exact_as_it_is_written() {
        let at = |text: &str| Time::parse(&format!("2026-03-{text}")).unwrap().0;
        let request = at("10T10:07:30");
        for (row, expected) in [
            ("10T10:07:33", [true, true, false]),
            ("10T10:07", [true, true, false]),
            ("10", [false, true, false]),
            ("10T03:07:33", [false, true, true]),
            ("10T09:21:10", [false, false, true]),
            ("10T15:21:10", [false, false, false]),
            ("07", [false, false, true]),
        ] {
            let time = RowTime(at(row));
            let found = [
                time.lies_within(request, request),
                time.may_lie_within(request, request),
                time.is_before(request),
            ];
            assert_eq!(found, expected, "{row}");
        }
    }
}
