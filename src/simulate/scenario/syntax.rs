//! The small notations within a scenario: a request's line, and the pattern of an answer.

use anyhow::{Context, Result, anyhow};
use http::Method;
use regex::{Regex, RegexBuilder};

use crate::text::route_parameters;

/// Reads `POST /refunds`.
pub fn split_request(request: &str) -> Result<(Method, &str)> {
    let parts = request
        .trim()
        .split_once(' ')
        .filter(|(method, _)| method.chars().all(|c| c.is_ascii_uppercase()));
    let read = parts.and_then(|(method, target)| Some((method.parse().ok()?, target.trim())));
    read.with_context(|| format!("`{request}` is not a request; write it like `POST /refunds`"))
}

/// The values of a route's `{parameters}`, if a request fits it.
pub fn parameters(route: &str, method: &Method, path: &str) -> Option<Vec<(String, String)>> {
    let (_, pattern) = split_request(route).ok().filter(|(own, _)| own == method)?;
    route_parameters(pattern, path)
}

/// Whether a route takes every request that another takes.
pub fn covers(route: &str, other: &str) -> bool {
    split_request(other).is_ok_and(|(method, path)| parameters(route, &method, path).is_some())
}

/// Compiles the `when` of a scripted user's answer, which ignores case.
pub fn answer_pattern(when: &str) -> Result<Regex> {
    RegexBuilder::new(when).case_insensitive(true).build().map_err(|error| {
        let told = error.to_string();
        let cause = told.rsplit("error: ").next().unwrap_or_default();
        anyhow!("`{when}` is not a regular expression: {cause}")
    })
}
