//! Shapes of traffic that are unlike the usual one, for tests at a small size and benchmarks at a
//! large one.

use serde_json::{Value, json};

use super::agent::entry;
use super::telemetry::{self, Span, SpanKind, root, span};
use super::{Agent, Call};

/// What a number of turns have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shared {
    Nothing,
    CorrelationId,
    Subject,
    Key,
    Session,
}

/// One trace, in which an agent refunds an order.
pub fn turn(number: usize, shared: Shared) -> Vec<Span> {
    let own = |what: Shared| if what == shared { 0 } else { number };
    let order = format!("ORD-{}", 100_000 + own(Shared::Subject));
    let asked = json!({"order_id": order, "amount": 10 + number % 90, "currency": "EUR"});
    let call = Call::creating("issue_refund", "refunds", asked)
        .keyed(&format!("key-{}", own(Shared::Key)));
    let run = format!("run-{}", own(Shared::CorrelationId));
    Agent::starting(&run, &format!("Refund {order}"), number as i64 * 5_000)
        .with(json!({"gen_ai.conversation.id": format!("session-{}", own(Shared::Session))}))
        .calls(call)
        .replies("It is refunded.")
}

/// The calls of tools, one after another, as the run `run`. Its root comes last.
pub fn calls(
    run: &str,
    trace: u128,
    calls: impl Iterator<Item = (&'static str, Value)>,
) -> Vec<Span> {
    let call = |((tool, arguments), id): ((&str, Value), i64)| {
        let attributes = json!({
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": tool,
            "gen_ai.tool.call.arguments": arguments.to_string(),
            "gen_ai.tool.call.result": r#"{"status": "ok"}"#,
        });
        span(trace, id as u64, tool).under(1).during(id * 10, id * 10 + 5).with(attributes)
    };
    let mut spans = Vec::from_iter(calls.zip(2..).map(call));
    spans.push(root(trace, run).during(0, spans.len() as i64 * 10 + 100));
    spans
}

/// The run `batch`, in trace 1, which pays so many invoices.
pub fn payments(count: usize) -> Vec<Span> {
    let asked = |number| ("pay_invoice", json!({"invoice_id": format!("INV-{number}")}));
    let mut spans = calls("batch", 1, (0..count).map(asked));
    for (number, span) in spans[..count].iter_mut().enumerate() {
        let (id, invoice) = (format!("pay-{number}"), format!("INV-{number}"));
        let paid = entry(&id, "payment", &invoice, "12.50 EUR", "committed");
        *span = span.clone().event("ledger.entry", number as i64 * 10 + 22, &paid);
    }
    spans
}

/// A span that shows only that the run in trace 1 is still alive.
pub fn heartbeat(number: u64) -> Span {
    let at = 10_000_000 + number as i64 * 1_000;
    span(1, (1 << 32) + number, "heartbeat").under(1).during(at, at + 1)
}

pub fn health_check(number: usize) -> Span {
    let name = blake3::hash(&number.to_le_bytes());
    let (trace, id) = name.as_bytes().split_first_chunk().unwrap();
    let (trace, id) = (u128::from_le_bytes(*trace), u64::from_le_bytes(*id.first_chunk().unwrap()));
    let at = number as i64 * 1_000;
    span(trace, id, "GET /healthz").kind(SpanKind::Server).during(at, at + 2).with(json!({
        "http.request.method": "GET",
        "url.path": "/healthz",
        "http.response.status_code": 200,
        "user_agent.original": "kube-probe/1.31",
    }))
}

/// A request of logs that belong to no trace.
pub fn loose_logs(numbers: std::ops::Range<i64>) -> Vec<u8> {
    let log = |number: i64| {
        let body = json!(format!("worker {} polled queue{number}", number % 16));
        telemetry::log(None, number, &body, &json!({}))
    };
    telemetry::log_request(numbers.map(log).collect())
}
