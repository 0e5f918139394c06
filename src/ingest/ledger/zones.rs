//! Time zones as exports name them.

use jiff::tz::{Offset, TimeZone};

/// Abbreviations, by their offset in minutes. Those such as CST and IST, which mean different
/// things in different places, are not known.
const ABBREVIATIONS: &[(i32, &str)] = &[
    (-600, "HST"),
    (-540, "AKST"),
    (-480, "PST AKDT"),
    (-420, "PDT MST"),
    (-360, "MDT"),
    (-300, "EST CDT"),
    (-240, "EDT"),
    (-180, "BRT"),
    (0, "Z WET"),
    (60, "CET MEZ BST WEST"),
    (120, "CEST MESZ EET SAST"),
    (180, "EEST MSK"),
    (480, "HKT SGT AWST"),
    (540, "JST KST"),
    (570, "ACST"),
    (600, "AEST"),
    (630, "ACDT"),
    (660, "AEDT"),
    (720, "NZST"),
    (780, "NZDT"),
];
/// The names that Rails gives, where they are not a city's.
const REGIONS: &[(&str, &str)] = &[
    ("PACIFIC TIME (US & CANADA", "America/Los_Angeles"),
    ("MOUNTAIN TIME (US & CANADA", "America/Denver"),
    ("CENTRAL TIME (US & CANADA", "America/Chicago"),
    ("EASTERN TIME (US & CANADA", "America/New_York"),
    ("ATLANTIC TIME (CANADA", "America/Halifax"),
    ("ARIZONA", "America/Phoenix"),
    ("ALASKA", "America/Anchorage"),
    ("HAWAII", "Pacific/Honolulu"),
];
const CONTINENTS: [&str; 5] = ["Europe", "Asia", "Australia", "America", "Pacific"];

/// Reads an offset, an abbreviation, a name such as `Europe/Berlin`, or a city.
pub(super) fn named(written: &str) -> Option<TimeZone> {
    let written = written.trim_matches(['(', ')', ' ']);
    let name = written.to_uppercase();
    let region = REGIONS.iter().find(|(known, _)| *known == name).map(|(_, zone)| *zone);
    let city = || CONTINENTS.iter().find_map(|it| TimeZone::get(&format!("{it}/{written}")).ok());
    let by_name = || TimeZone::get(region.or(written.contains('/').then_some(written))?).ok();
    fixed(&name).or_else(by_name).or_else(city)
}

fn fixed(name: &str) -> Option<TimeZone> {
    let offset =
        name.trim_start_matches("UTC").trim_start_matches("GMT").trim_start().split(' ').next()?;
    let abbreviation =
        ABBREVIATIONS.iter().find(|(_, names)| names.split(' ').any(|it| it == offset));
    let minutes = match abbreviation {
        Some((minutes, _)) => *minutes,
        None if offset.is_empty() => 0,
        None => {
            let digits = offset.strip_prefix(['+', '-'])?.replace(':', "");
            let number: i32 = digits.parse().ok()?;
            let size =
                if digits.len() <= 2 { number * 60 } else { number / 100 * 60 + number % 100 };
            if offset.starts_with('-') { -size } else { size }
        }
    };
    Some(TimeZone::fixed(Offset::from_seconds(minutes.checked_mul(60)?).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn zones_as_exports_write_them() {
        let july = "2026-07-01T00:00:00Z".parse().unwrap();
        let hours =
            |name| named(name).map(|zone| f64::from(zone.to_offset(july).seconds()) / 3600.0);
        for (name, expected) in [
            ("PDT", -7.0),
            ("UTC", 0.0),
            ("GMT+05:30", 5.5),
            ("Europe/Berlin", 2.0),
            ("Pacific Time (US & Canada)", -7.0),
            ("Tokyo", 9.0),
        ] {
            assert_eq!(hours(name), Some(expected), "{name}");
        }
        assert_eq!([hours("CST"), hours("IST")], [None, None]);
    }
}
