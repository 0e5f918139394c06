//! A stub that is an MCP server, over Streamable HTTP with no sessions.
//!
//! A tool's call goes through the same routes and faults as a request. What would be a status of
//! 400 or above is the tool's error, as a real server in front of that service would report it.

mod bridge;

use bytes::Bytes;
use http::{Method, Request, Response};
use serde_json::{Value, json};

use super::Stubs;
use crate::net::{Reply, body_value};
use crate::otlp::outgoing::Place;
use crate::simulate::request::{self, Asked};
use crate::simulate::services::Tools;
use crate::text::json::plain;
pub use bridge::bridge;

/// The versions that begin with `initialize`, oldest first.
const WITH_HANDSHAKE: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
/// The version in which each request stands alone, and each result says that it is complete.
const STATELESS: &str = "2026-07-28";
/// JSON-RPC's codes.
const INVALID_REQUEST: i32 = -32_600;
const METHOD_NOT_FOUND: i32 = -32_601;

fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

impl Stubs {
    pub(super) fn answer_mcp(
        &self,
        service: &str,
        tools: &Tools,
        request: &Request<Bytes>,
    ) -> Reply {
        // It never has anything to push, so there is no stream to open and no session to end.
        if request.method() != Method::POST {
            return Reply::new(405, &Value::Null);
        }
        let message = request::raw_body(request);
        let (id, params) = (&message["id"], &message["params"]);
        if message["jsonrpc"] != "2.0" {
            return Reply::new(
                400,
                &error(
                    id,
                    INVALID_REQUEST,
                    "this stub is an MCP server; send it one JSON-RPC message",
                ),
            );
        }
        let Some(method) = message["method"].as_str().filter(|_| !id.is_null()) else {
            return Reply::new(202, &Value::Null);
        };
        let is_stateless = params["_meta"]["io.modelcontextprotocol/protocolVersion"].is_string();
        let answer = |mut result: Value| {
            if is_stateless {
                result["resultType"] = "complete".into();
            }
            Reply::new(200, &json!({"jsonrpc": "2.0", "id": id, "result": result}))
        };
        let uncached = |mut result: Value| {
            if is_stateless {
                (result["ttlMs"], result["cacheScope"]) = (0.into(), "private".into());
            }
            answer(result)
        };
        let (capabilities, identity) =
            (json!({"tools": {}}), json!({"name": service, "version": "stub"}));
        match method {
            "initialize" => {
                let asked_for = WITH_HANDSHAKE.iter().find(|&&it| params["protocolVersion"] == it);
                let version = asked_for.or(WITH_HANDSHAKE.last());
                answer(
                    json!({"protocolVersion": version, "capabilities": capabilities, "serverInfo": identity}),
                )
            }
            "server/discover" => uncached(json!({
                "supportedVersions": [STATELESS],
                "capabilities": capabilities,
                "_meta": {"io.modelcontextprotocol/serverInfo": identity},
            })),
            "ping" => answer(json!({})),
            "tools/list" => uncached(json!({"tools": tools.listed()})),
            "tools/call" => {
                let Reply { response, after } = self.call_tool(service, request, params);
                let response =
                    response.and_then(|response| answer(tool_result(&response)).response);
                Reply { response, after }
            }
            _ => Reply::new(200, &error(id, METHOD_NOT_FOUND, "this stub has only tools")),
        }
    }

    fn call_tool(&self, service: &str, request: &Request<Bytes>, params: &Value) -> Reply {
        let tool = params["name"].as_str().unwrap_or_default();
        let asked = Asked {
            service,
            request,
            tool: Some(tool),
            body: params.get("arguments").filter(|it| !it.is_null()).cloned().unwrap_or(json!({})),
            caller: params["_meta"]["traceparent"].as_str().and_then(Place::read),
        };
        let attributes = json!({
            "mcp.method.name": "tools/call",
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": asked.body,
        });
        self.record(&asked, &format!("tools/call {tool}"), attributes, |response, span| {
            let body = body_value(response.body());
            if is_error(response) {
                span.fail(&plain(body.get("error").unwrap_or(&body)));
            } else {
                span.set(json!({"gen_ai.tool.call.result": body}));
            }
        })
    }
}

fn is_error(response: &Response<Bytes>) -> bool {
    response.status().as_u16() >= 400
}

fn tool_result(response: &Response<Bytes>) -> Value {
    let (body, text) = (body_value(response.body()), String::from_utf8_lossy(response.body()));
    let text =
        if is_error(response) { format!("{}: {text}", response.status()).into() } else { text };
    let content = Vec::from_iter((!text.is_empty()).then(|| json!({"type": "text", "text": text})));
    let mut result = json!({"content": content, "isError": is_error(response)});
    if body.is_object() && !is_error(response) {
        result["structuredContent"] = body;
    }
    result
}
