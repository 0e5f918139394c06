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

    /// Whether one of them is a URL or a host, with or without a method, that fits a request to `peer`.
    pub fn has_address(&self, peer: &str, request: &str) -> bool {
        let request = request.to_lowercase();
        let (method, path) = request.split_once(' ').unwrap_or((&request, "/"));
        let host = peer.rsplit_once(':').map_or(peer, |(host, _)| host);
        self.all().iter().map(|pattern| pattern.to_lowercase()).any(|pattern| {
            let (own_method, url) = pattern.split_once(' ').unwrap_or((method, &pattern));
            let address = url.split_once("://").map_or(url, |(_, address)| address);
            let (own_host, own_path) = address.split_at(address.find('/').unwrap_or(address.len()));
            (url.contains("://") || own_host.contains('.'))
                && fits(own_method, method)
                && (fits(own_host, host) || fits(own_host, peer))
                && (own_path.is_empty() || fits_route(own_path, path))
        })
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

/// As [`fits`], where `{parameter}`, `:parameter` or `<parameter>` stands for one segment of a path.
fn fits_route(pattern: &str, name: &str) -> bool {
    let is_parameter = |segment: &str| {
        segment.starts_with(':')
            || (segment.starts_with(['{', '<']) && segment.ends_with(['}', '>']))
    };
    if !pattern.split('/').skip(1).any(is_parameter) {
        return fits(pattern, name);
    }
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
