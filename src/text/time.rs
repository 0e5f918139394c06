//! Instants as OTLP counts them, and the ways people write instants and durations.

use std::fmt;
use std::time::Duration;

use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Unix nanoseconds. Printed as RFC 3339 in UTC, always with nine decimals so that text sorts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    pub fn now() -> Self {
        Self::from(Timestamp::now())
    }

    /// `None` for 0, which is how OTLP says that a time is unknown.
    pub fn known(nanos: u64) -> Option<Self> {
        (nanos != 0).then_some(Self(nanos))
    }

    /// Reads RFC 3339, or a date or date and time without an offset, which is taken as UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
        text.parse::<Timestamp>().ok().or_else(in_utc).map(Self::from)
    }

    /// Reads the start of a period: a date, a time, or an age such as `2h`.
    pub fn parse_start(text: &str) -> Result<Self, String> {
        let by_age = || parse_age(text).ok().map(|age| Self::now().minus(age));
        Self::parse(text).or_else(by_age).ok_or_else(|| {
            format!("`{text}` is not a time; write 2026-03-01, 2026-03-01T14:30:00Z or an age such as 2h")
        })
    }

    /// Reads the exclusive end of a period, in which a bare date includes that whole day.
    pub fn parse_end(text: &str) -> Result<Self, String> {
        let rest_of_day = Duration::from_secs(if Self::is_bare_date(text) { 86_400 } else { 0 });
        Ok(Self::parse_start(text)?.plus(rest_of_day))
    }

    /// The instant at which a clock in `zone` shows what a clock in UTC shows at this one.
    pub fn on_clock_of(self, zone: &TimeZone) -> Option<Self> {
        zone.to_timestamp(TimeZone::UTC.to_datetime(self.timestamp())).ok().map(Self::from)
    }

    /// Whether a text is a date with no time of day.
    pub fn is_bare_date(text: &str) -> bool {
        Self::parse(text).is_some() && text.trim().len() <= "2026-03-01".len()
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }

    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub fn apart(self, other: Self) -> Duration {
        Duration::from_nanos(self.0.abs_diff(other.0))
    }

    /// `2026-03-01 14:30:00`, in UTC.
    pub fn to_seconds(self) -> String {
        self.timestamp().strftime("%Y-%m-%d %H:%M:%S").to_string()
    }

    /// As SQLite can store and sort it. Times after the year 2262 count as that year.
    pub fn to_sql(self) -> i64 {
        i64::try_from(self.0).unwrap_or(i64::MAX)
    }

    fn timestamp(self) -> Timestamp {
        Timestamp::from_nanosecond(self.0.into()).unwrap_or(Timestamp::MAX)
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self(u64::try_from(timestamp.as_nanosecond().max(0)).unwrap_or(u64::MAX))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.9}", self.timestamp())
    }
}

impl Serialize for Time {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Timestamp::deserialize(deserializer).map(Self::from)
    }
}

impl schemars::JsonSchema for Time {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Time".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "format": "date-time"})
    }
}

fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// Reads `500ms`, `2h`, `1h 30m` or `90 days`. Months and years take their longest length.
pub fn parse_age(text: &str) -> Result<Duration, String> {
    let read = || {
        let span: Span = text.trim().parse().ok()?;
        let days = i64::from(span.get_years()) * 366 + i64::from(span.get_months()) * 31;
        let rest = span.years(0).months(0).to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
        Duration::try_from(rest + jiff::SignedDuration::from_hours(days * 24)).ok()
    };
    read().ok_or_else(|| format!("`{text}` is not a duration; write it like 500ms, 10s, 2h or 90d"))
}

/// A duration at the precision that a person wants: `12 ms`, `1.5 s`, `3 h 20 min`.
pub fn duration(length: Duration) -> String {
    let seconds = length.as_secs();
    match seconds {
        0 if length.as_millis() == 0 => "<1 ms".to_owned(),
        0 => format!("{} ms", length.as_millis()),
        1..60 => format!("{:.1} s", length.as_secs_f64()),
        60..3_600 => format!("{} min {} s", seconds / 60, seconds % 60),
        3_600..172_800 => format!("{} h {} min", seconds / 3_600, seconds % 3_600 / 60),
        _ => format!("{} days", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_that_ends_on_a_date_includes_it() {
        assert_eq!(Time::parse_end("2026-03-01"), Time::parse_start("2026-03-02"));
        assert_eq!(
            Time::parse_end("2026-03-01T10:00+01:00"),
            Time::parse_start("2026-03-01 09:00")
        );
        assert!(Time::parse_start("last week").is_err());
    }

    #[test]
    fn every_time_prints_and_reads_back() {
        for time in [Time(1), Time(1_790_000_000_000_000_000), Time(u64::MAX)] {
            assert_eq!(Time::parse(&time.to_string()), Some(time));
        }
    }

    #[test]
    fn ages() {
        assert_eq!(parse_age("1h 30m"), Ok(Duration::from_secs(5_400)));
        assert_eq!(parse_age("1y 2d"), Ok(Duration::from_secs(368 * 86_400)));
        assert!(parse_age("-2h").is_err());
    }
}
