//! A request to a stub, as templates, expressions and rules see it.

use std::io::Read;

use bytes::Bytes;
use http::Request;
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use crate::check::HEADER;
use crate::config::limits;
use crate::net::body_value;
use crate::simulate::scenario::syntax::split_request;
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

pub fn header_values(headers: &http::HeaderMap) -> Value {
    let pair = |(name, value): (&http::HeaderName, &http::HeaderValue)| {
        (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into_owned())
    };
    headers.iter().map(pair).collect()
}

/// Its headers as a span's attributes. Of a credential, only that it was there is kept.
pub(super) fn header_attributes(request: &Request<Bytes>) -> Value {
    let Value::Object(headers) = header_values(request.headers()) else { return Value::Null };
    let attribute = |(name, value): (String, Value)| {
        let is_secret = words(&name).iter().any(|word| SECRETS.contains(&word.as_str()))
            && !name.ends_with("version");
        (format!("{HEADER}{name}"), if is_secret { "[secret]".into() } else { value })
    };
    headers
        .into_iter()
        .filter(|(name, _)| !PLUMBING.contains(&name.as_str()))
        .map(attribute)
        .collect()
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(super) fn body(request: &Request<Bytes>) -> Value {
    let media = request.headers().get("content-type").map(http::HeaderValue::as_bytes);
    let mut unpacked = Vec::new();
    let is_packed = request.headers().get("content-encoding").is_some_and(|it| it == "gzip")
        && (flate2::read::GzDecoder::new(&request.body()[..]))
            .take(limits::ANSWER_BYTES as u64)
            .read_to_end(&mut unpacked)
            .is_ok();
    match body_value(if is_packed { &unpacked } else { request.body() }) {
        Value::String(form)
            if media.is_some_and(|it| it.starts_with(b"application/x-www-form")) =>
        {
            json::form(&form)
        }
        body => body,
    }
}

/// The values of a route's `{parameters}`, if the request fits it.
pub(super) fn parameters(route: &str, request: &Request<Bytes>) -> Option<Map<String, Value>> {
    let (_, pattern) =
        split_request(route).ok().filter(|(method, _)| method == request.method())?;
    let [wanted, given] = [pattern, request.uri().path()]
        .map(|path| Vec::from_iter(path.trim_matches('/').split('/').map(decoded)));
    let mut found = Map::new();
    for (wanted, given) in wanted.iter().zip(&given) {
        match wanted.strip_prefix('{').and_then(|name| name.strip_suffix('}')) {
            Some(name) => _ = found.insert(name.to_owned(), given.as_str().into()),
            None if wanted == given => {}
            None => return None,
        }
    }
    (wanted.len() == given.len()).then_some(found)
}
