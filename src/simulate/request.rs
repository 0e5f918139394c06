//! A request to a stub, as templates, expressions and rules see it.

use std::io::Read;

use bytes::Bytes;
use http::Request;
use serde_json::{Map, Value};

use crate::check::HEADER;
use crate::config::limits;
use crate::net::body_value;
use crate::otlp::outgoing::Place;
use crate::text::{json, words};

/// Headers that say nothing of what the system asked for.
const PLUMBING: [&str; 7] = [
    "host",
    "connection",
    "content-length",
    "accept-encoding",
    "traceparent",
    "tracestate",
    "baggage",
];
/// Words in the names of headers that hold a credential.
const SECRETS: [&str; 7] =
    ["authorization", "cookie", "token", "secret", "password", "apikey", "api"];

/// What stands for the value of a header with a credential.
const SECRET: &str = "[secret]";

/// What a system asks of a stub: an HTTP request, or the call of a tool that such a request carries.
pub(super) struct Asked<'a> {
    pub service: &'a str,
    pub request: &'a Request<Bytes>,
    pub tool: Option<&'a str>,
    /// The request's body, or the tool's arguments.
    pub body: Value,
    /// The caller's span, if something other than a header names it.
    pub caller: Option<Place>,
}

impl std::fmt::Display for Asked<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.tool {
            Some(tool) => write!(f, "the call of {tool}"),
            None => write!(f, "{} {}", self.request.method(), self.request.uri().path()),
        }
    }
}

pub fn header_values(headers: &http::HeaderMap) -> Value {
    let pair = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    headers.iter().map(pair).collect()
}

/// Its headers but for plumbing. Of a credential, only that it was there is kept.
fn telling_headers(request: &Request<Bytes>) -> impl Iterator<Item = (String, Value)> {
    let headers = header_values(request.headers()).as_object().cloned().unwrap_or_default();
    let hidden = |(name, value): (String, Value)| {
        let is_secret = words(&name).iter().any(|word| SECRETS.contains(&word.as_str()))
            && !name.ends_with("version");
        (name, if is_secret { SECRET.into() } else { value })
    };
    headers.into_iter().filter(|(name, _)| !PLUMBING.contains(&name.as_str())).map(hidden)
}

/// Those as a span's attributes.
pub(super) fn header_attributes(request: &Request<Bytes>) -> Value {
    telling_headers(request).map(|(name, value)| (format!("{HEADER}{name}"), value)).collect()
}

/// Those that hold no credential.
pub(super) fn open_headers(request: &Request<Bytes>) -> Map<String, Value> {
    telling_headers(request).filter(|(_, value)| value != SECRET).collect()
}

/// Its body as JSON, or else as text.
pub(super) fn raw_body(request: &Request<Bytes>) -> Value {
    let mut unpacked = Vec::new();
    let is_packed = request.headers().get("content-encoding").is_some_and(|it| it == "gzip")
        && (flate2::read::GzDecoder::new(&request.body()[..]))
            .take(limits::ANSWER_BYTES as u64)
            .read_to_end(&mut unpacked)
            .is_ok();
    body_value(if is_packed { &unpacked } else { request.body() })
}

/// The same, with a form as its fields.
pub(super) fn body(request: &Request<Bytes>) -> Value {
    let media = request.headers().get("content-type").map(http::HeaderValue::as_bytes);
    match raw_body(request) {
        Value::String(form)
            if media.is_some_and(|it| it.starts_with(b"application/x-www-form")) =>
        {
            json::form(&form)
        }
        body => body,
    }
}
