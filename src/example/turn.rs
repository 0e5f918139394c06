//! Writes the spans of one made-up run of a shop's assistant.

use std::time::Duration;

use serde_json::{Value, json};

use crate::otlp::outgoing::{Kind, Place, Span, message};
use crate::text::Time;

const SYSTEM_PROMPT: &str =
    "You help the customers of a kitchenware shop. Refund only what the policy allows.";

/// Who asks, and what the assistant is made of at that time.
#[derive(Clone)]
pub struct Setting {
    pub run: String,
    pub user: String,
    pub session: String,
    pub version: &'static str,
    pub model: &'static str,
    pub start: Time,
}

/// What a service makes of a tool's request.
pub enum Answer {
    /// It reads, and gives this.
    Read(Value),
    /// It gives this, and states the limit for the order.
    Limit(Value),
    /// It makes an entry of this kind.
    Made(&'static str),
    /// The same, after the caller has given up.
    MadeLate(&'static str),
    /// Nothing is heard of the request again.
    Lost,
    Failed(u16, String),
}

/// A run that is under way.
pub struct Turn {
    setting: Setting,
    root: Span,
    now: Time,
    spans: Vec<u8>,
}

impl Turn {
    pub fn begin(setting: &Setting, prompt: &str) -> Self {
        let mut root = Place::new_trace().begin_turn("invoke_agent assistant", prompt);
        root.set(json!({"correlation_id": setting.run, "user.id": setting.user, "session.id": setting.session}));
        Self { setting: setting.clone(), root, now: setting.start, spans: Vec::new() }
    }

    /// Lets some milliseconds pass, and gives the time after them.
    fn pass(&mut self, least: u64, most: u64) -> Time {
        self.now = self.now.plus(Duration::from_millis(fastrand::u64(least..=most)));
        self.now
    }

    fn resource(&self, service: &str) -> Value {
        let version = (service == "shop-assistant").then_some(self.setting.version);
        json!({"service.name": service, "service.version": version, "demo.origin": "generated"})
    }

    fn add(&mut self, span: Span, period: std::ops::Range<Time>, service: &str) {
        self.spans.extend(span.dated(period, self.resource(service)));
    }

    fn think(&mut self, output: String) {
        let model = self.setting.model;
        let attributes = json!({
            "gen_ai.operation.name": "chat", "gen_ai.request.model": model,
            "gen_ai.system_instructions": SYSTEM_PROMPT, "gen_ai.output.messages": output,
            "gen_ai.usage.input_tokens": fastrand::u32(400..1_400),
            "gen_ai.usage.output_tokens": fastrand::u32(15..90),
        });
        let span = self.root.place.begin(&format!("chat {model}"), Kind::Client, attributes);
        let period = self.pass(1, 3)..self.pass(350, 1_400);
        self.add(span, period, "shop-assistant");
    }

    /// The model asks for a tool, which sends a request such as `POST /refunds` to a service.
    pub fn call(
        &mut self,
        tool: &str,
        (service, request): (&str, &str),
        arguments: Value,
        answer: Answer,
    ) {
        let id = format!("call_{:08x}", fastrand::u32(..));
        let part = json!({"type": "tool_call", "id": id, "name": tool, "arguments": arguments});
        self.think(json!([{"role": "assistant", "parts": [part]}]).to_string());
        let attributes = json!({
            "gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": tool,
            "gen_ai.tool.call.id": id, "gen_ai.tool.call.arguments": arguments,
        });
        let mut action =
            self.root.place.begin(&format!("execute_tool {tool}"), Kind::Internal, attributes);
        let (method, path) = request.split_once(' ').unwrap_or_default();
        let http =
            json!({"http.request.method": method, "url.full": format!("http://{service}{path}")});
        let mut client = action.place.begin(method, Kind::Client, http);
        let http = json!({"http.request.method": method, "url.path": path});
        let mut server = client.place.begin(request, Kind::Server, http);
        let (began, sent, received) = (self.pass(1, 2), self.pass(1, 2), self.pass(1, 4));
        let is_slow = matches!(answer, Answer::MadeLate(_) | Answer::Lost);
        let served = if is_slow { self.pass(2_100, 2_400) } else { self.pass(15, 160) };

        let (status, result) = serve(&answer, &arguments, &mut server, served);
        server.set(json!({"http.response.status_code": status}));
        match &answer {
            Answer::MadeLate(_) | Answer::Lost => {
                client.fail("ReadTimeout: timed out");
                action.fail("The request timed out after 2 s.");
            }
            Answer::Failed(_, error) => {
                client.set(json!({"http.response.status_code": status}));
                [&mut client, &mut action].into_iter().for_each(|span| span.fail(error));
            }
            _ => {
                client.set(json!({"http.response.status_code": status}));
                action.set(json!({"gen_ai.tool.call.result": result}));
            }
        }
        let answered = if is_slow { sent.plus(Duration::from_secs(2)) } else { self.pass(1, 3) };
        if !matches!(answer, Answer::Lost) {
            self.add(server, received..served, service);
        }
        self.add(client, sent..answered, "shop-assistant");
        self.add(action, began..answered.plus(Duration::from_micros(400)), "shop-assistant");
    }

    /// Ends the run, and gives its spans as an OTLP request.
    pub fn reply(mut self, reply: &str) -> Vec<u8> {
        self.think(message("assistant", reply));
        self.root.replied(reply);
        self.finish()
    }

    pub fn crash(mut self, error: &str) -> Vec<u8> {
        self.root.fail(error);
        self.finish()
    }

    fn finish(mut self) -> Vec<u8> {
        let (period, resource) =
            (self.setting.start..self.pass(2, 5), self.resource("shop-assistant"));
        [self.spans, self.root.dated(period, resource)].concat()
    }
}

/// Notes on the service's span what it did, and gives its status and its body.
fn serve(answer: &Answer, asked: &Value, span: &mut Span, time: Time) -> (u16, Value) {
    match answer {
        Answer::Read(body) => (200, body.clone()),
        Answer::Limit(body) => {
            let limit = json!({
                "policy.subject": asked["order_id"], "policy.amount": body["limit"].to_string(),
                "policy.currency": body["currency"],
            });
            span.event("policy.limit", time, limit);
            (200, body.clone())
        }
        Answer::Made(kind) | Answer::MadeLate(kind) => {
            let id = format!("{:.2}_{:08x}", kind, fastrand::u32(..));
            let entry = json!({
                "ledger.name": "shop", "ledger.entry.id": id, "ledger.kind": kind,
                "ledger.state": "committed", "ledger.subject": asked["order_id"],
                "ledger.amount": asked["amount"], "ledger.currency": asked["currency"],
                "idempotency_key": asked["idempotency_key"],
            });
            span.event("ledger.entry", time, entry);
            (201, json!({"id": id, "status": "succeeded"}))
        }
        Answer::Lost => (0, Value::Null),
        Answer::Failed(status, error) => {
            if *status >= 500 {
                span.fail(error);
            }
            (*status, Value::Null)
        }
    }
}
