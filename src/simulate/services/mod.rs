//! What the file that describes a service makes of a request: whether it is allowed, and its answer.
//! Each kind of file has a module here.

mod openapi;
mod pact;
mod tools;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::request::Asked;
use super::template::Variables;
use crate::check::openapi::Description;
use crate::text::json::scalar;
pub use pact::Pact;
pub use tools::Tools;

/// What says which requests a stub service allows.
pub enum Service {
    OpenApi { description: Arc<Description>, is_lenient: bool },
    Pact(Pact),
    Mcp(Tools),
}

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
    /// The body, if it is no text.
    pub binary: Option<Bytes>,
    pub headers: BTreeMap<String, String>,
    /// The description has no example, so the body comes from its schema.
    pub is_made_up: bool,
    pub notice: Option<String>,
    /// Why it is not known whether the request is allowed.
    pub doubt: Option<String>,
}

/// The body of an error. A vendor's client library reads it, so it has the form that the service's
/// description gives, if there is one.
pub fn error_body(
    service: Option<&Service>,
    request: &Request<Bytes>,
    status: u16,
    message: &str,
) -> Value {
    let described = match service {
        Some(Service::OpenApi { description, .. }) => {
            openapi::error_body(description, request, status, message)
        }
        _ => None,
    };
    described.unwrap_or_else(|| json!({"error": message}))
}

impl Service {
    pub(super) fn rule_on(&self, asked: &Asked) -> Result<Ruling> {
        match self {
            Self::OpenApi { description, is_lenient } => {
                Ok(openapi::rule_on(description, asked, *is_lenient))
            }
            Self::Pact(pact) => pact.rule_on(asked.request),
            Self::Mcp(tools) => tools.rule_on(asked),
        }
    }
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
                _ => request["body"].get(name).or(request["path"].get(name)),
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
