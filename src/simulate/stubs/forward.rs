//! Passes a stub's request on to a real service.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::Request;
use serde_json::json;

use crate::net::{Http, Reply};

/// The headers that are about one connection, and so are not passed on.
const HOP_HEADERS: [&str; 5] =
    ["host", "connection", "content-length", "transfer-encoding", "accept-encoding"];

/// A service that gives no answer is a 502.
pub(super) fn forward(request: &Request<Bytes>, url: &str, time: Duration) -> Result<Reply> {
    let mut passed =
        Request::builder().method(request.method()).uri(url).body(request.body().to_vec())?;
    request.headers().clone_into(passed.headers_mut());
    HOP_HEADERS.iter().for_each(|name| _ = passed.headers_mut().remove(*name));
    let mut answer = match Http::to(url, time)?.send(passed) {
        Ok(answer) => answer,
        Err(error) => {
            return Ok(Reply::new(
                502,
                &json!({"error": format!("the real service gave no answer: {error}")}),
            ));
        }
    };
    HOP_HEADERS.iter().for_each(|name| _ = answer.headers.remove(*name));
    let mut response = http::Response::builder().status(answer.status).body(answer.body.into())?;
    *response.headers_mut() = answer.headers;
    Ok(Reply { response: Some(response), ..Reply::default() })
}
