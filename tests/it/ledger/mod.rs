//! Ledgers: how files are read, how their rows meet runs, and how imports are kept.

mod files;
mod imports;
mod layouts;
mod pairing;
mod sources;

use runproof::text::Time;
use serde_json::{Value, json};

use crate::support::telemetry::{Span, nanos};
use crate::support::{Agent, Call, Sandbox, list};

const MARCH: [&str; 4] = ["--from", "2026-03-01", "--to", "2026-03-31"];

/// A refund by a server that is not traced, and that answers with no id.
fn refund(order: &str, amount: f64) -> Call {
    let asked = json!({"order_id": order, "amount": amount, "currency": "EUR"});
    Call::creating("issue_refund", "refunds", asked).untraced()
}

/// A run that starts at a time in UTC, makes a call each second, and says that it has refunded.
fn run_at(id: &str, time: &str, calls: impl IntoIterator<Item = Call>) -> Vec<Span> {
    let since = Time::parse(time).unwrap().since(Time(nanos(0)));
    let agent = Agent::starting(id, "Refund my order", since.as_millis() as i64);
    calls.into_iter().fold(agent, Agent::calls).replies("Your refund has been issued.")
}

/// The run `run`, of 10 March 2026 at 17:07.
fn having(calls: impl IntoIterator<Item = Call>) -> Sandbox {
    Sandbox::with(&run_at("run", "2026-03-10T17:07:00", calls))
}

/// A run's status, its findings, and the state and evidence of each effect, in one line.
fn verdict(run: &Value) -> String {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let findings = list(&run["findings"])
        .iter()
        .map(|it| text(&it["rule"]) + if it["doubt"] == true { "?" } else { "" });
    let effects = list(&run["ledger"])
        .iter()
        .map(|it| format!("{}/{}", text(&it["state"]), text(&it["evidence"])));
    Vec::from_iter([text(&run["status"])].into_iter().chain(findings).chain(effects)).join(" ")
}
