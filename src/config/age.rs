//! A length of time in the settings.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A duration such as `500ms`, `10s`, `2h` or `90d`.
#[derive(Clone, Copy, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String")]
pub struct Age(pub Duration);

impl From<Age> for String {
    fn from(age: Age) -> Self {
        format!("{:#}", jiff::SignedDuration::try_from(age.0).unwrap_or(jiff::SignedDuration::MAX))
    }
}

impl TryFrom<String> for Age {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        crate::text::parse_age(&text).map(Self)
    }
}
