//! The agent's tools: each is a traced call to a service whose address is in `NAME_URL`.

use std::time::Duration;

use serde_json::{Value, json};

use super::Transport;
use crate::net::{Http, body_value};
use crate::otlp::outgoing::{Kind, Place, Span};

const WRITE_TIMEOUT: Duration = Duration::from_secs(2);
/// A read may be a wait for a person.
const READ_TIMEOUT: Duration = Duration::from_secs(15);
/// The careful agent's pauses between attempts, in milliseconds.
const BACKOFF: [u64; 4] = [100, 200, 400, 800];

/// The agent's way to call its tools while it handles one request.
pub struct Tools<'t> {
    pub is_careful: bool,
    pub transport: Transport,
    pub place: Place,
    pub run: &'t str,
}

/// The way in which a tool call failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// The service said no.
    Refused,
    /// The service failed, and did nothing.
    Unavailable,
    /// Nothing says whether it did anything.
    Unanswered,
}

impl Tools<'_> {
    /// The careful agent tries again after whatever may pass; the careless one once, and only
    /// after silence. `arguments` is asked for at each attempt.
    pub fn call(
        &self,
        tool: &str,
        (service, request): (&str, &str),
        arguments: impl Fn() -> Value,
    ) -> Result<Value, Failure> {
        let mut pauses = if self.is_careful { &BACKOFF[..] } else { &[0] }.iter();
        loop {
            let outcome = self.attempt(tool, service, request, &arguments());
            let is_worth_it = outcome == Err(Failure::Unanswered)
                || (self.is_careful && outcome == Err(Failure::Unavailable));
            if !is_worth_it {
                return outcome;
            }
            let Some(&pause) = pauses.next() else { return outcome };
            std::thread::sleep(Duration::from_millis(pause));
        }
    }

    /// The careful agent's key comes from what is asked for, so it outlives a retry and a restart.
    pub fn key(&self, intent: &str) -> String {
        if self.is_careful { intent.to_owned() } else { format!("{:016x}", fastrand::u64(..)) }
    }

    fn attempt(
        &self,
        tool: &str,
        service: &str,
        request: &str,
        arguments: &Value,
    ) -> Result<Value, Failure> {
        let attributes = json!({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool, "gen_ai.tool.call.arguments": arguments});
        let mut action =
            self.place.begin(&format!("execute_tool {tool}"), Kind::Internal, attributes);
        let base = [service, "payments"]
            .iter()
            .find_map(|name| std::env::var(format!("{}_URL", name.to_uppercase())).ok())
            .unwrap_or_default();
        let answer = match self.transport {
            Transport::Http => self.request((service, &base), request, arguments, action.place),
            Transport::Mcp => self.call_server(&base, tool, arguments, action.place),
        };
        let outcome = match answer {
            Ok((200..300, body)) if body.is_object() => Ok(body),
            Ok((429 | 500.., _)) => Err(Failure::Unavailable),
            Ok((400.., _)) => Err(Failure::Refused),
            _ => Err(Failure::Unanswered),
        };
        match &outcome {
            Ok(result) => action.set(json!({"gen_ai.tool.call.result": result})),
            Err(Failure::Refused) => action.fail("the service refused"),
            Err(Failure::Unavailable) => action.fail("the service is unavailable"),
            Err(Failure::Unanswered) => action.fail("the service gave no usable answer"),
        }
        self.export(action);
        outcome
    }

    fn request(
        &self,
        (service, base): (&str, &str),
        request: &str,
        arguments: &Value,
        place: Place,
    ) -> anyhow::Result<(u16, Value)> {
        let (method, path) = request.split_once(' ').unwrap_or(("GET", request));
        let url = format!("{base}{path}");
        let attributes =
            json!({"http.request.method": method, "url.full": url, "peer.service": service});
        let mut call = place.begin(method, Kind::Client, attributes);
        let answer = self.send(method, &url, arguments, call.place);
        match &answer {
            Ok((status, _)) => call.set(json!({"http.response.status_code": status})),
            Err(error) => call.fail(&error.to_string()),
        }
        self.export(call);
        answer
    }

    /// Gives a tool's result as if it were an HTTP answer. A stub's errors start with their status.
    fn call_server(
        &self,
        url: &str,
        tool: &str,
        arguments: &Value,
        place: Place,
    ) -> anyhow::Result<(u16, Value)> {
        let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "traceparent": place.traceparent()});
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let message = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let result = self.send("POST", url, &message, place)?.1["result"].take();
        let error = result["content"][0]["text"].as_str().filter(|_| result["isError"] == true);
        let status = error.map(|text| text.get(..3).and_then(|it| it.parse().ok()).unwrap_or(400));
        Ok((status.unwrap_or(200), result["structuredContent"].clone()))
    }

    fn send(
        &self,
        method: &str,
        url: &str,
        arguments: &Value,
        place: Place,
    ) -> anyhow::Result<(u16, Value)> {
        let (timeout, body) = if method == "GET" {
            (READ_TIMEOUT, Vec::new())
        } else {
            (WRITE_TIMEOUT, arguments.to_string().into())
        };
        let request = (http::Request::builder().method(method).uri(url))
            .header("content-type", "application/json")
            .header("traceparent", place.traceparent())
            .header("x-correlation-id", self.run);
        let answer = Http::to(url, timeout)?.send(request.body(body)?)?;
        Ok((answer.status, body_value(&answer.body)))
    }

    /// Sends a span at once, as an SDK's simple processor does.
    pub fn export(&self, span: Span) {
        let Ok(endpoint) = std::env::var("OTEL_EXPORTER_OTLP_ENDPOINT") else { return };
        let version = if self.is_careful { "careful" } else { "careless" };
        let body = span.end(json!({"service.name": "example-agent", "service.version": version}));
        let send = || {
            let mut request = http::Request::post(format!("{endpoint}/v1/traces"))
                .header("content-type", "application/x-protobuf");
            for (name, value) in std::env::var("OTEL_EXPORTER_OTLP_HEADERS")
                .iter()
                .flat_map(|all| all.split(','))
                .filter_map(|it| it.split_once('='))
            {
                request = request.header(name, value.replace("%20", " "));
            }
            anyhow::Ok(Http::to(&endpoint, READ_TIMEOUT)?.send(request.body(body)?)?)
        };
        if let Err(error) = send() {
            eprintln!("a span was not exported: {error:#}");
        }
    }
}
