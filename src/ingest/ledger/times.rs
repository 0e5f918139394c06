//! Dates and times as people and spreadsheets write them.

use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use jiff::civil::{self, Date};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use regex::Regex;

use super::row::Cell;
use super::zones;
use crate::config::DateOrder;
use crate::text::Time;

const MONTHS: [&[&str]; 12] = [
    &["jan"],
    &["feb", "fév"],
    &["mar", "mär"],
    &["apr", "avr"],
    &["may", "mai"],
    &["jun", "juin"],
    &["jul", "juil"],
    &["aug", "aoû"],
    &["sep"],
    &["oct", "okt"],
    &["nov"],
    &["dec", "dez", "déc"],
];

static TIME_OF_DAY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)(?:^|[ T,]+)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?\s*([ap])?(?:\.?m\.?)?\s*(.*)$";
    Regex::new(pattern).expect("the pattern is valid")
});

impl DateOrder {
    /// The order that a date is seen to have, if it is clear.
    pub(super) fn of(cell: &Cell) -> Option<Self> {
        Self::shown_by(date_part(&cell.text))
    }

    fn shown_by(date: &str) -> Option<Self> {
        match numbers(date)[..] {
            [(32..), ..] => None,
            [(13..), _, _] => Some(Self::DayFirst),
            [_, (13..), _] => Some(Self::MonthFirst),
            // Nobody writes the month first with dots.
            [_, _, _] if date.contains('.') => Some(Self::DayFirst),
            _ => None,
        }
    }
}

fn date_part(text: &str) -> &str {
    TIME_OF_DAY.find(text).map_or(text, |time| &text[..time.start()])
}

fn numbers(text: &str) -> Vec<i16> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

pub(super) fn is_time_of_day(text: &str) -> bool {
    date_part(text).is_empty()
}

/// What a text says of its zone.
pub(super) enum Written {
    /// It is an instant, as programs write them.
    Instant,
    /// It is the time on a clock in this zone.
    In(TimeZone),
    /// It is the time on some clock.
    Local,
}

/// `zone` is for a text that names none.
pub(super) fn read(
    text: &str,
    order: Option<DateOrder>,
    zone: &TimeZone,
) -> Result<(Time, Written)> {
    let unreadable = || {
        format!(
            "`{text}` is not a date or time that can be read; write it like 2026-03-01 14:30:00"
        )
    };
    if let Ok(exact) = text.parse::<Timestamp>() {
        return Ok((exact.into(), Written::Instant));
    }
    let in_zone =
        |local, zone: &TimeZone| zone.to_timestamp(local).map(Time::from).with_context(unreadable);
    if let Ok(number) = text.replace(',', ".").parse::<f64>() {
        let whole = text.split(['.', ',']).next().unwrap_or_default();
        return match whole.len() {
            // A spreadsheet's count of days.
            5 => {
                let since_epoch =
                    SignedDuration::from_millis((number * 86_400_000.0).round() as i64);
                Ok((
                    in_zone(
                        civil::date(1899, 12, 30).at(0, 0, 0, 0).checked_add(since_epoch)?,
                        zone,
                    )?,
                    Written::Local,
                ))
            }
            8 => Ok((
                in_zone(whole.parse::<Date>().with_context(unreadable)?.into(), zone)?,
                Written::Local,
            )),
            14 => Ok((
                in_zone(
                    civil::DateTime::strptime("%Y%m%d%H%M%S", whole).with_context(unreadable)?,
                    zone,
                )?,
                Written::Local,
            )),
            // Unix seconds, milliseconds, microseconds or nanoseconds.
            10 | 13 | 16 | 19 => {
                let digits: String = text
                    .chars()
                    .filter(char::is_ascii_digit)
                    .chain(std::iter::repeat('0'))
                    .take(19)
                    .collect();
                Ok((Time(digits.parse().with_context(unreadable)?), Written::Instant))
            }
            _ => bail!(unreadable()),
        };
    }
    let day = date(date_part(text), order)?.with_context(unreadable)?;
    let Some(clock) = TIME_OF_DAY.captures(text) else {
        return Ok((in_zone(day.into(), zone)?, Written::Local));
    };
    let part = |group: usize| clock.get(group).map_or("", |part| part.as_str());
    let [hour, minute, second] = [1, 2, 3].map(|group| part(group).parse::<i8>().unwrap_or(0));
    let hour = match part(5) {
        "" => hour,
        half => hour % 12 + if half.eq_ignore_ascii_case("p") { 12 } else { 0 },
    };
    let time = civil::Time::new(hour, minute, second, format!("{:0<9}", part(4)).parse()?)
        .with_context(unreadable)?;
    let written_zone = (!part(6).is_empty()).then(|| {
        zones::named(part(6)).with_context(|| {
            format!("the time zone in `{text}` is not clear; write it as an offset such as +01:00")
        })
    });
    let written_zone = written_zone.transpose()?;
    Ok((
        in_zone(day.to_datetime(time), written_zone.as_ref().unwrap_or(zone))?,
        written_zone.map_or(Written::Local, Written::In),
    ))
}

fn date(text: &str, order: Option<DateOrder>) -> Result<Option<Date>> {
    let lower = text.to_lowercase();
    let named_month = lower.split(|c: char| !c.is_alphabetic()).find_map(|word| {
        (1..)
            .zip(MONTHS)
            .find(|(_, starts)| starts.iter().any(|start| word.starts_with(start)))
            .map(|(month, _)| month)
    });
    let (year, month, day) = match (&numbers(text)[..], named_month) {
        (&[year @ (32..), day], Some(month))
        | (&[day, year], Some(month))
        | (&[year @ (32..), month, day], None) => (year, month, day),
        (&[first, second, year], None) => match order.or(DateOrder::shown_by(text)) {
            Some(DateOrder::MonthFirst) => (year, first, second),
            Some(DateOrder::DayFirst) => (year, second, first),
            None if first == second => (year, first, second),
            None => bail!(
                "in `{text}` the day or the month could come first; give --date-order dmy or --date-order mdy"
            ),
        },
        _ => return Ok(None),
    };
    let year = if year < 100 { year + 2000 } else { year };
    Ok(i8::try_from(month)
        .ok()
        .zip(i8::try_from(day).ok())
        .and_then(|(month, day)| Date::new(year, month, day).ok()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(text: &str, order: Option<DateOrder>) -> Result<String> {
        Ok(read(text, order, &TimeZone::UTC)?.0.to_seconds())
    }

    #[test]
    fn every_clear_spelling_gives_the_same_instant() {
        for text in [
            "2026-12-25T14:30:00Z",
            "2026-12-25 15:30:00 +01:00",
            "2026/12/25 14:30",
            "25.12.2026, 14:30:00",
            "12/25/26 2:30 PM",
            "25-Dec-2026 14:30 UTC",
            "December 25th, 2026 at 2:30 p.m.",
            "Fri, 25 Dec 2026 09:30:00 -0500",
            "1798209000",
            "1798209000000",
            "46381.604166667",
            "2026-12-25T14:30:00.000",
        ] {
            assert_eq!(time(text, None).unwrap(), "2026-12-25 14:30:00", "{text}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        assert!(time("03/04/2026", None).unwrap_err().to_string().contains("--date-order"));
        assert_eq!(time("03/04/2026", Some(DateOrder::DayFirst)).unwrap(), "2026-04-03 00:00:00");
        for text in ["2026-02-30", "2026-12-25 14:30 CST", "soon", "12"] {
            assert!(time(text, None).is_err(), "{text}");
        }
    }
}
