//! Plain text helpers that every other folder may use. No I/O.

mod brief;
mod enums;
mod escape;
mod general;
mod ids;
pub mod json;
mod names;
mod pattern;
mod route;
mod table;
mod time;
mod width;

pub use brief::brief;
pub(crate) use enums::named;
pub use escape::{escaped_json, one_line, visible, visible_lines, without_blobs};
pub use general::{in_general, lost_words, without};
pub use ids::{are_of_one_series, bare_id, looks_like_id};
pub use names::{nearest, singular, words};
pub use pattern::fits;
pub use route::route_parameters;
pub use table::{aligned, padded, sparkline};
pub use time::{Time, duration, parse_age};
pub use width::{clip, columns, wrap};

/// `3 spans`, `1 span`.
pub fn count(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        _ if number == 1 => format!("1 {noun}"),
        Some(stem) => format!("{number} {stem}ies"),
        None if ["s", "x", "ch", "sh"].iter().any(|end| noun.ends_with(end)) => {
            format!("{number} {noun}es")
        }
        None => format!("{number} {noun}s"),
    }
}

/// `None` for an empty string, which protobuf uses for an absent one.
pub fn non_empty(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
