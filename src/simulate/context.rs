//! A scenario's context, which is its named values. A random one depends only on the seed and its
//! own name.

use anyhow::{Result, anyhow, ensure};
use fastrand::Rng;
use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::config::with_suggestion;

const GIVEN_NAMES: [&str; 10] =
    ["Ada", "Bao", "Chidi", "Dara", "Émile", "Farah", "Goran", "Hana", "Iñaki", "Jo"];
const FAMILY_NAMES: [&str; 10] =
    ["Adler", "Bose", "Çelik", "Diaz", "Eze", "Fontaine", "Gray", "Haas", "Ito", "O'Neill"];

/// A table with the key `random`. Any other value is fixed.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Random {
    random: Kind,
    /// Stands before an id.
    #[serde(default)]
    prefix: String,
    /// The least number, or the fewest days from today. Default: 1.
    min: Option<i32>,
    /// Default: 100.
    max: Option<i32>,
    /// The choices.
    #[serde(default)]
    of: Vec<Value>,
}

// The kinds of random value.
#[derive(PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Id,
    Uuid,
    Name,
    Email,
    Date,
    Number,
    Choice,
}

pub fn generator(seed: u64, purpose: &str) -> Rng {
    let hash = blake3::hash(format!("{seed} {purpose}").as_bytes());
    Rng::with_seed(u64::from_be_bytes(std::array::from_fn(|at| hash.as_bytes()[at])))
}

pub fn day_from_today(days: i32) -> Result<String> {
    let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
    Ok(today.checked_add(jiff::Span::new().try_days(days)?)?.to_string())
}

/// `None` if the value is not a random one.
pub fn draw(value: &Value, rng: &mut Rng) -> Result<Option<Value>> {
    // A misspelt key is refused below, and not taken for a fixed value.
    let mut keys = value.as_object().into_iter().flat_map(|table| table.keys());
    if !keys.any(|key| strsim::damerau_levenshtein(key, "random") <= 1) {
        return Ok(None);
    }
    let Random { random, prefix, min, max, of } = Random::deserialize(value)
        .map_err(|error| anyhow!("{}", with_suggestion(&error.to_string())))?;
    let range = min.unwrap_or(1)..=max.unwrap_or(100);
    ensure!(!range.is_empty(), "`min` is above `max`");
    ensure!(
        (random == Kind::Choice) != of.is_empty(),
        "a choice needs `of`, and nothing else takes it"
    );
    let mut code =
        |length| (0..length).map(|_| rng.digit(36).to_ascii_uppercase()).collect::<String>();
    Ok(Some(match random {
        Kind::Id => format!("{prefix}{}{}", code(9), rng.digit(10)).into(),
        Kind::Email => format!("{prefix}{}@example.com", code(8).to_lowercase()).into(),
        Kind::Uuid => {
            let hex = format!("{:032x}", rng.u128(..));
            format!(
                "{}-{}-4{}-a{}-{}",
                &hex[..8],
                &hex[8..12],
                &hex[13..16],
                &hex[17..20],
                &hex[20..]
            )
            .into()
        }
        Kind::Name => [GIVEN_NAMES, FAMILY_NAMES]
            .map(|names| names[rng.usize(..names.len())])
            .join(" ")
            .into(),
        Kind::Date => day_from_today(rng.i32(range))?.into(),
        Kind::Number => rng.i32(range).into(),
        Kind::Choice => of[rng.usize(..of.len())].clone(),
    }))
}
