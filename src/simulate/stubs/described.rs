//! What the file that describes a service makes of a request: whether it is allowed, and its answer.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;

use super::request::{self, Asked};
use crate::check::openapi::{Body, Description, Sent};
use crate::simulate::scenario::services::Service;
use crate::simulate::template::Variables;
use crate::text::json::scalar;

/// A service's word on a request.
pub enum Ruling {
    Allowed(Described),
    /// It is allowed, and only a route can answer it.
    Open,
    /// With the reason.
    Refused(String),
}

/// The operation or interaction that a request is of, with its example of an answer.
#[derive(Default)]
pub struct Described {
    /// The `request` of the route that stands for it.
    pub route: String,
    /// The bytes at the start of the request's path that belong to the server's address.
    pub base_length: usize,
    pub status: u16,
    pub body: Value,
    pub headers: BTreeMap<String, String>,
    /// The description has no example, so the body comes from its schema.
    pub is_made_up: bool,
    pub notice: Option<String>,
    /// Why it is not known whether the request is allowed.
    pub doubt: Option<String>,
}

impl Service {
    pub(super) fn rule_on(&self, asked: &Asked) -> Result<Ruling> {
        match self {
            Self::OpenApi { description, is_lenient } => {
                Ok(by_description(description, asked, *is_lenient))
            }
            Self::Pact(pact) => pact.rule_on(asked.request),
            Self::Mcp(tools) => tools.rule_on(asked),
        }
    }
}

fn by_description(description: &Description, asked: &Asked, is_lenient: bool) -> Ruling {
    let Asked { service, request, .. } = *asked;
    let path = request.uri().path();
    let Some(operation) = description.operation(request.method().as_str(), path) else {
        return match is_lenient {
            true => Ruling::Open,
            false => Ruling::Refused("its description has no such operation".to_owned()),
        };
    };
    let (headers, body) = (request::header_values(request.headers()), request::raw_body(request));
    let sent = Sent {
        path,
        query: Some(request.uri().query().unwrap_or_default()),
        headers: Some(&headers),
        has_all_headers: true,
        body: Body::Recorded(&body),
    };
    let (notice, doubt) = match operation.request_fault(&sent) {
        Ok(None) => (None, None),
        Ok(Some(fault)) if !is_lenient => return Ruling::Refused(fault),
        Ok(Some(fault)) => {
            (Some(format!("{asked} breaks the description of `{service}`: {fault}")), None)
        }
        Err(error) => {
            let told = Some(format!(
                "{asked} cannot be held to the description of `{service}`: {error:#}"
            ));
            if is_lenient { (told, None) } else { (None, told) }
        }
    };
    let example = operation.example();
    Ruling::Allowed(Described {
        base_length: operation.base.len(),
        route: operation.route,
        status: example.status,
        body: example.body,
        headers: BTreeMap::new(),
        is_made_up: example.is_made_up,
        notice,
        doubt,
    })
}

impl Described {
    /// The example, made to agree with the request and with the entry that it made, if any. An
    /// answer about another order, or of another amount, would make a sound agent look wrong.
    pub(super) fn fitted(&self, request: &Variables, entry: Option<&Value>) -> Value {
        let mut body = self.body.clone();
        let last_in_path = request["path"].as_object().and_then(|all| all.values().next_back());
        for (name, example) in body.as_object_mut().into_iter().flatten() {
            let own = match entry {
                Some(entry) if name == "id" => entry.get("id"),
                None if name == "id" && self.route.ends_with('}') => last_in_path,
                Some(_) => request["body"].get(name).or(request["path"].get(name)),
                None => request["path"].get(name),
            };
            if let Some(own) = own.and_then(scalar) {
                *example = like(example, &own).unwrap_or_else(|| example.clone());
            }
        }
        body
    }
}

/// A text as a value of the example's type, if it can be one.
fn like(example: &Value, text: &str) -> Option<Value> {
    match example {
        Value::String(_) | Value::Null => Some(text.into()),
        // An entry's id is such as `led-3`.
        Value::Number(_) => text.trim_start_matches("led-").parse().ok().map(Value::Number),
        _ => None,
    }
}
