//! What the list of causes costs on many runs.

use serde_json::json;

use crate::support::telemetry::Span;
use crate::support::{Agent, Call, Sandbox, list};
use crate::{report, time_of};

const RUNS: i64 = 50_000;
const TOOLS: [&str; 8] = ["bike", "boat", "bus", "car", "flight", "hotel", "table", "train"];
const ERRORS: [&str; 4] = ["no seat", "no answer", "no route", "no credit"];

/// A run that books something. If it fails, it books twice, or ends with an error.
fn run(number: i64, fails: bool) -> Vec<Span> {
    let kind = (number / 4) as usize;
    let asked = json!({"order_id": format!("ORD-{number}"), "amount": 12.5, "currency": "EUR"});
    let call = Call::creating(&format!("book_{}", TOOLS[kind % 8]), "bookings", asked);
    let is_twice = fails && !kind.is_multiple_of(5);
    let agent = Agent::starting(&format!("run-{number}"), "Book it", number * 1_000)
        .with(json!({"user.id": format!("user-{}", number % 20_000)}));
    let calls = std::iter::repeat_n(call, 1 + usize::from(is_twice));
    let mut spans = calls.fold(agent, Agent::calls).replies("Bye.");
    if let Some(root) = spans.pop_if(|_| fails && !is_twice) {
        spans.push(root.failed(&format!("{} for ORD-{number}", ERRORS[kind % 4])));
    }
    spans
}

pub fn measure() {
    for (share, every) in [("a quarter", 4), ("all", 1)] {
        let sandbox = Sandbox::new();
        for first in (0..RUNS).step_by(5_000) {
            let runs = (first..first + 5_000).flat_map(|number| run(number, number % every == 0));
            sandbox.import(&Vec::from_iter(runs));
        }
        let time = |arguments: &[&str]| time_of(&sandbox, arguments);
        let causes = list(&sandbox.lines(&["causes"])).len();
        report(
            &format!("{RUNS} runs, {share} failed"),
            format!(
                "{causes} causes: {}; of is:open {}",
                time(&["causes"]),
                time(&["causes", "is:open"])
            ),
        );
    }
}
