//! The words in which the command, the UI and the MCP server tell of a cause.

use super::percent;
use crate::audit::{Leaning, ListedCause};
use crate::model::{Money, Setup, Verdict};
use crate::text::{count, sparkline};

/// `began with 2.5.0 of shop: in 40 of 120 runs since, none of 90 before`.
pub fn leaning(Leaning { of, value, began, with, without }: &Leaning) -> String {
    let name = if [Setup::MODEL, Setup::PROMPT].contains(&&**of) {
        format!("{of} {value}")
    } else {
        format!("{value} of {of}")
    };
    let rate = |(hits, runs): (u64, u64)| percent(hits as f64 / runs as f64);
    if *began {
        format!(
            "began with {name}: in {} of {} runs since, none of {} before",
            with.0, with.1, without.1
        )
    } else {
        format!(
            "mostly with {name}: in {} of its runs, {} of the others",
            rate(*with),
            rate(*without)
        )
    }
}

pub fn trend(cause: &ListedCause) -> String {
    sparkline(&Vec::from_iter(cause.trend.iter().map(|&runs| Some(runs as f64))), None)
}

pub fn at_stake(cause: &ListedCause) -> String {
    crate::text::non_empty(&Money::describe(&cause.at_stake)).unwrap_or_else(|| "-".to_owned())
}

/// What has become of it, in a word. Empty if nobody has said anything.
pub fn cause_state(cause: &ListedCause) -> &str {
    match cause.verdict.as_deref() {
        _ if cause.recurred.is_some() => "recurred",
        Some(word) if cause.open == 0 || !Verdict::closes(word) => word,
        _ => "",
    }
}

/// Its summary, and where that happened.
pub fn cause_sentence(cause: &ListedCause) -> String {
    let tool = cause.tool.as_ref().map(|tool| format!(" ({tool})"));
    format!("{}{}", cause.summary, tool.unwrap_or_default())
}

/// Labelled lines about a cause, beyond its rule, owner, cost and sentence.
pub fn cause_facts(cause: &ListedCause) -> Vec<(&'static str, String)> {
    let users = (cause.users > 0).then(|| format!(", {}", count(cause.users, "user")));
    let [first, last] = [cause.first, cause.last].map(|time| time.to_seconds()[..16].to_owned());
    let last = last.strip_prefix(&first[..11]).unwrap_or(&last);
    let period = if cause.runs == 1 { first.clone() } else { format!("{first} to {last}") };
    let runs = format!("{}{}, {period} UTC", count(cause.runs, "run"), users.unwrap_or_default());
    let recurred =
        cause.recurred.map(|at| format!("after it was resolved at {} UTC", at.to_seconds()));
    [("Seen in", runs)]
        .into_iter()
        .chain(recurred.map(|text| ("Recurred", text)))
        .chain(cause.over_represented.iter().map(|it| ("Pattern", leaning(it))))
        .chain(crate::text::non_empty(&cause.assignees.join(", ")).map(|names| ("Assignee", names)))
        .collect()
}
