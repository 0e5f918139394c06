//! What two calls of one name differ in beyond their arguments: where they went, and what they wrote.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::Value;

use super::ids::{self, Ids};
use crate::analysis::{STUB_MARK, accesses};
use crate::check::{HEADER, Outline};
use crate::model::{Amount, Step, StepKind};
use crate::text::{in_general, json, looks_like_id};

/// An argument, or a target such as `(host)`, that has another value in each of two matched calls.
#[derive(Serialize)]
pub struct ArgumentChange {
    pub path: String,
    pub values: [Value; 2],
}

/// Each is compared only if both runs have recorded it.
pub(super) fn changes(
    calls: [&Step; 2],
    ids: &[Ids; 2],
    outlines: &[Outline; 2],
) -> Vec<ArgumentChange> {
    let change = |path: &str, read: &dyn Fn(&Step, &[Step]) -> Option<String>| {
        let [a, b] = [0, 1].map(|side| read(calls[side], outlines[side].within(calls[side])));
        let (a, b) = a.zip(b).filter(|(a, b)| a != b && !ids::correspond(ids, [a, b]))?;
        Some(ArgumentChange { path: path.to_owned(), values: [a, b].map(Value::String) })
    };
    [
        change("(host)", &host),
        change("(query)", &|call, _| query(call)),
        change("(tables)", &|call, _| Some(accesses(call.statement()?).join(", "))),
        change("(writes)", &writes),
        change("(idempotency key)", &has_key),
        change("(amount sent)", &|_, within| {
            let bodies = within.iter().skip(1).filter_map(|step| step.params.as_ref());
            let amounts =
                bodies.filter_map(|body| Amount::parse(&json::scalar(body.get("amount")?)?));
            crate::text::non_empty(&listed(amounts.map(Amount::normal)))
        }),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// The names of the hosts that it reached. A stub or a bare address may stand for any.
fn host(_: &Step, within: &[Step]) -> Option<String> {
    unstubbed(within)?;
    let hosts = within.iter().filter_map(|step| step.peer.as_deref()?.split(':').next());
    let is_name = |host: &&str| host.starts_with(char::is_alphabetic) && *host != "localhost";
    crate::text::non_empty(&listed(hosts.filter(is_name).map(str::to_owned)))
}

/// Whether its requests had a key in a header. A stub records headers where a trace may not.
fn has_key(_: &Step, within: &[Step]) -> Option<String> {
    let mut requests = unstubbed(within)?.iter().filter(|step| step.peer.is_some()).peekable();
    requests.peek()?;
    let is_key =
        |name: &String| name.starts_with(HEADER) && name.to_lowercase().contains("idempotency");
    Some(
        if requests.any(|it| it.attributes.keys().any(is_key)) { "sent" } else { "none" }
            .to_owned(),
    )
}

fn unstubbed(steps: &[Step]) -> Option<&[Step]> {
    steps.iter().all(|step| !step.attributes.contains_key(STUB_MARK)).then_some(steps)
}

/// A request's query, in the order of its names, and without ids and numbers.
fn query(call: &Step) -> Option<String> {
    let text = |key: &str| call.attributes.get(key)?.as_str();
    let in_url = || {
        let url = text("url.full").or(text("http.url"))?;
        Some(url.split_once('?').map_or("", |(_, query)| query))
    };
    let fields = json::form(text("url.query").or_else(in_url)?);
    let field = |(name, value): (String, &Value)| {
        format!("{name}={}", in_general(&json::plain(value), &[]))
    };
    Some(listed(json::leaves(&fields).into_iter().map(field)))
}

/// The requests of an action's own that may write, without their ids.
fn writes(call: &Step, within: &[Step]) -> Option<String> {
    let is_own = |step: &&Step| step.peer.is_some() && step.service == call.service;
    let requests = Vec::from_iter(within.iter().filter(is_own).map(|step| &step.name));
    let may_write = |name: &&&String| {
        ["POST ", "PUT ", "PATCH ", "DELETE "].iter().any(|it| name.starts_with(it))
    };
    let general = |name: &&String| {
        let is_id = |segment: &str| {
            looks_like_id(segment) || segment.contains(|c: char| c.is_ascii_digit() || c == '{')
        };
        Vec::from_iter(name.split('/').map(|it| if is_id(it) { "…" } else { it })).join("/")
    };
    (call.kind == StepKind::Action && !requests.is_empty())
        .then(|| listed(requests.iter().filter(may_write).map(general)))
}

fn listed(names: impl Iterator<Item = String>) -> String {
    Vec::from_iter(BTreeSet::from_iter(names)).join(", ")
}
