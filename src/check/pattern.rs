//! Patterns for names, in which `*` stands for any text.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::fits;

/// One name or a list. `*` stands for any text, `{id}` for one segment of a path, and case is ignored.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
pub enum Names {
    One(String),
    Several(Vec<String>),
}

impl Names {
    pub fn all(&self) -> &[String] {
        match self {
            Self::One(name) => std::slice::from_ref(name),
            Self::Several(names) => names,
        }
    }

    pub fn has(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.all().iter().any(|pattern| fits_route(&pattern.to_lowercase(), &name))
    }

    /// Whether it has some name that fits `other`, which has a `*` of its own.
    pub fn overlaps(&self, other: &str) -> bool {
        let other = other.to_lowercase();
        self.all().iter().any(|pattern| overlap(&pattern.to_lowercase(), &other))
    }
}

impl fmt::Display for Names {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.all().join(" or "))
    }
}

/// As [`fits`], where a `{parameter}` stands for one segment of a path.
fn fits_route(pattern: &str, name: &str) -> bool {
    if !pattern.contains("/{") {
        return fits(pattern, name);
    }
    let is_parameter = |segment: &str| segment.starts_with('{') && segment.ends_with('}');
    let name = name.trim_end_matches('/');
    let segments = pattern.trim_end_matches('/').split('/');
    let segments = Vec::from_iter(segments.map(|it| if is_parameter(it) { "*" } else { it }));
    (pattern.contains('*') || segments.len() == name.split('/').count())
        && fits(&segments.join("/"), name)
}

/// Whether some name fits both patterns. If both have a star, each can absorb the other's middle,
/// so only their ends must agree.
fn overlap(a: &str, b: &str) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once('*')?.0, pattern.rsplit_once('*')?.1))
    }
    ends(a).zip(ends(b)).map_or(fits(a, b) || fits(b, a), |(a, b)| {
        (a.0.starts_with(b.0) || b.0.starts_with(a.0)) && (a.1.ends_with(b.1) || b.1.ends_with(a.1))
    })
}
