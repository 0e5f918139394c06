//! Writes a pact of version 3 for each stub service, from the requests that it served.
//!
//! A provider makes its own ids and times, so values are matched by their types. Only an answer's
//! `status` or `state` must be equal, since that is what a consumer decides by.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::config::Config;
use crate::mask::Masker;
use crate::text::{json, words};

/// Headers that a client or a trial adds, and that are no part of what is asked.
const INCIDENTAL: [&str; 6] = [
    "accept",
    "user-agent",
    "content-encoding",
    "accept-language",
    "x-correlation-id",
    "x-agent-run-id",
];
/// What is masked in a pact. The rest is the scenario's own data, which the provider must be sent.
const SECRETS: [&str; 4] = ["credential", "secret", "card", "cvv"];

/// A request that a stub has served, with the answer that it gives when no fault strikes.
#[derive(Clone)]
pub struct Exchange {
    pub service: String,
    /// Such as `GET /orders/{id}`.
    pub route: String,
    pub given: Option<String>,
    pub path: String,
    pub query: String,
    /// Without credentials.
    pub headers: Map<String, Value>,
    pub body: Value,
    pub status: u16,
    /// As much of the answer as a real provider can be held to.
    pub answer: Value,
}

/// The interactions of each provider.
pub struct Pacts(BTreeMap<String, Vec<Value>>);

impl Pacts {
    /// Takes one interaction for each different thing that was asked.
    pub(super) fn of<'e>(
        exchanges: impl Iterator<Item = &'e Exchange>,
        config: &Config,
    ) -> Result<Self> {
        let masker = Masker::only(config, &SECRETS.map(String::from), "a pact")?.bare();
        let (mut requests, mut shapes, mut descriptions) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        let mut pacts: BTreeMap<String, Vec<Value>> = BTreeMap::new();
        for exchange in exchanges {
            let Exchange { service, route, given, path, query, body, status, answer, .. } =
                exchange;
            // A repeat may get another answer, which no provider could give from a fresh state.
            let request = json!([service, route, given, path, query, body]).to_string();
            let parts = [&json::form(query), body, answer].map(shape);
            let decisive = decisive_members(answer);
            let shape = json!([service, route, given, status, parts, decisive]).to_string();
            if !(requests.insert(request) && shapes.insert(shape)) {
                continue;
            }
            let plain = format!("{route} is answered with {status}");
            let numbered = (2..).map(|number| format!("{plain} ({number})"));
            let description = std::iter::once(plain.clone())
                .chain(numbered)
                .find(|it| descriptions.insert((service, it.clone())));
            let mut masked = exchange.clone();
            [&mut masked.body, &mut masked.answer].into_iter().for_each(|it| _ = masker.json(it));
            masked.query = masker.text(query).into_owned();
            pacts.entry(service.clone()).or_default().push(masked.interaction(description));
        }
        Ok(Self(pacts))
    }

    /// Each pact's file name and content.
    pub fn files(&self, consumer: &str) -> impl Iterator<Item = (String, Value)> {
        self.0.iter().map(move |(provider, interactions)| {
            let pact = json!({
                "consumer": {"name": consumer},
                "provider": {"name": provider},
                "interactions": interactions,
                "metadata": {"pactSpecification": {"version": "3.0.0"}},
            });
            let name = format!("{consumer}-{provider}");
            let is_plain = name.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
            (format!("{}.json", if is_plain { name } else { words(&name).join("-") }), pact)
        })
    }
}

/// The names and types in a value.
fn shape(value: &Value) -> BTreeSet<String> {
    let leaf = |(path, leaf): (String, &Value)| {
        let path = path.split('.').filter(|step| step.parse::<usize>().is_err());
        format!("{:?} {} {}", Vec::from_iter(path), leaf.is_string(), leaf.is_number())
    };
    json::leaves(value).into_iter().map(leaf).collect()
}

/// Each `status` or `state` that is in no list, by its path. Those in a list differ from item to item.
fn decisive_members(answer: &Value) -> Vec<(String, &Value)> {
    let is_decisive = |(path, value): &(String, &Value)| {
        let is_name = |step: &str| {
            step.starts_with(char::is_alphabetic)
                && step.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        value.is_string()
            && path.split('.').all(is_name)
            && matches!(path.rsplit('.').next(), Some("status" | "state"))
    };
    json::leaves(answer).into_iter().filter(is_decisive).collect()
}

/// The paths of the lists that have items, outside any other list.
fn filled_lists(path: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Array(items) if !items.is_empty() => vec![path.to_owned()],
        Value::Object(members) => {
            let plain = members
                .iter()
                .filter(|(name, _)| name.chars().all(|c| c.is_alphabetic() || c == '_'));
            plain
                .flat_map(|(name, member)| filled_lists(&format!("{path}.{name}"), member))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// A member that is null would have to be null in the provider's answer too.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        Value::Object(members) => {
            let present = members.iter().filter(|(_, member)| !member.is_null());
            present.map(|(name, member)| (name, without_nulls(member))).collect()
        }
        other => other.clone(),
    }
}

fn matching(kind: &str) -> Value {
    json!({"combine": "AND", "matchers": [{"match": kind}]})
}

impl Exchange {
    fn interaction(&self, description: Option<String>) -> Value {
        let mut interaction = json!({"description": description});
        if let Some(state) = &self.given {
            interaction["providerStates"] = json!([{"name": state}]);
        }
        interaction["request"] = self.request();
        interaction["response"] = self.response();
        interaction
    }

    fn request(&self) -> Value {
        let (method, template) = self.route.split_once(' ').unwrap_or_default();
        let path = percent_encoding::percent_decode_str(&self.path).decode_utf8_lossy();
        let mut request = json!({"method": method, "path": path});
        let mut rules = json!({});
        if template.contains('{') {
            // Pieces of fixed text and names of parameters take turns.
            let pieces = template
                .trim_end_matches('/')
                .split(['{', '}'])
                .zip([true, false].into_iter().cycle());
            let pattern = String::from_iter(pieces.map(|(piece, is_fixed)| {
                if is_fixed { regex::escape(piece) } else { "[^/]+".to_owned() }
            }));
            rules["path"] = json!({"combine": "AND", "matchers": [{"match": "regex", "regex": format!("^.*{pattern}/?$")}]});
        }
        for (name, value) in json::form_fields(&self.query) {
            rules["query"][&name] = matching("type");
            match &mut request["query"][&name] {
                Value::Array(earlier) => earlier.push(value.into()),
                first => *first = json!([value]),
            }
        }
        for (name, value) in
            self.headers.iter().filter(|(name, _)| !INCIDENTAL.contains(&name.as_str()))
        {
            if name != "content-type" {
                rules["header"][name] = matching("type");
            } else if self.body.is_null() {
                continue;
            }
            request["headers"][name] = value.clone();
        }
        if !self.body.is_null() {
            request["body"] = self.body.clone();
            rules["body"][if self.body.is_string() { "$.*" } else { "$" }] = matching("type");
        }
        request["matchingRules"] = rules;
        request
    }

    fn response(&self) -> Value {
        let mut response = json!({"status": self.status});
        // The words of a text, or of a refusal, are the provider's own.
        if (self.answer.is_object() || self.answer.is_array()) && self.status < 400 {
            response["headers"] = json!({"Content-Type": "application/json"});
            response["body"] = without_nulls(&self.answer);
            response["matchingRules"]["body"]["$"] = matching("type");
            for path in filled_lists("$", &self.answer) {
                response["matchingRules"]["body"][path] =
                    json!({"combine": "AND", "matchers": [{"match": "type", "min": 1}]});
            }
            for (name, _) in decisive_members(&self.answer) {
                response["matchingRules"]["body"][format!("$.{name}")] = matching("equality");
            }
        }
        response
    }
}
