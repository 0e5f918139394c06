//! Holds a request to a stub to its service's OpenAPI description.

use bytes::Bytes;
use http::Request;
use serde_json::Value;

use super::{Described, Ruling};
use crate::check::openapi::{Body, Description, Sent};
use crate::simulate::request::{self, Asked};

pub(super) fn rule_on(description: &Description, asked: &Asked, is_lenient: bool) -> Ruling {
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
        is_made_up: example.is_made_up,
        notice,
        doubt,
        ..Described::default()
    })
}

pub(super) fn error_body(
    description: &Description,
    request: &Request<Bytes>,
    status: u16,
    message: &str,
) -> Option<Value> {
    let operation = description.operation(request.method().as_str(), request.uri().path())?;
    let mut body = operation.failure(status).filter(Value::is_object)?;
    let place = if body["error"].is_object() { &mut body["error"] } else { &mut body };
    place["message"] = message.into();
    Some(body)
}
