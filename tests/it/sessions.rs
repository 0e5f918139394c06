//! A conversation across its runs: how it is shown, and what its later runs know of the earlier.

use serde_json::json;

use crate::support::dialogue::{Dialogue, Runs};
use crate::support::telemetry::Span;
use crate::support::terminal::LARGE;
use crate::support::{Sandbox, each, errors, list};

const DENIED_THEN_PAID: &str = r#"
user I am kim@mail.example. Refund O-1, please.
tool get_customer {"email": "kim@mail.example"} -> {"full_name": "Kim Okafor", "tier": "gold"}
event approval {"approval.subject": "O-1", "approval.state": "denied"}
agent That was denied.
user Then refund O-2.
tool refund_order {"order_id": "O-2", "amount": 9, "currency": "EUR"} -> Error: the charge is disputed
agent That failed too.\nSorry.
user Yes, but do O-1 anyway.
tool refund_order ORDER -> {"id": "R-1"}
agent Done, Kim Okafor.
"#;

fn spans(runs: Runs, script: &str) -> Vec<Span> {
    Dialogue::new("chat", runs, 0).of_script(script)
}

/// The spans of each turn.
fn turns(script: &str) -> Vec<Vec<Span>> {
    let spans = spans(Runs::EachTurn, script);
    spans.chunk_by(|a, b| a.raw.trace_id == b.raw.trace_id).map(<[Span]>::to_vec).collect()
}

#[track_caller]
fn assert_in_order(text: &str, parts: &[&str]) {
    parts.iter().fold(text, |rest, part| {
        rest.split_once(part).unwrap_or_else(|| panic!("no `{part}` in its place:\n{text}")).1
    });
}

const STORY: [&str; 9] = [
    "Refund O-1, please.",
    "gold",
    "denied",
    "Then refund O-2.",
    "the charge is disputed",
    "Sorry.",
    "do O-1 anyway",
    "R-1",
    "Done, Kim",
];

#[test]
fn show_and_the_report_tell_every_turn_of_one_run() {
    let sandbox = Sandbox::with(&spans(Runs::One, DENIED_THEN_PAID));
    let shown = sandbox.ok(&["show", "chat"]);
    assert_in_order(&shown, &STORY);
    assert_in_order(&shown, &["session chat", "effect refund  committed", "▲ stale-approval"]);
    sandbox.ok(&["export", "--format", "html", "--out", "report.html"]);
    assert_in_order(sandbox.read("report.html").split_once("Timeline").unwrap().1, &STORY);
}

#[test]
fn a_session_is_shown_from_any_of_its_runs_with_the_ledger_as_it_grows() {
    let sandbox = Sandbox::with(&spans(Runs::EachTurn, DENIED_THEN_PAID));
    let shown = sandbox.ok(&["show", "chat-2", "--session"]);
    assert_in_order(&shown, &STORY);
    assert_in_order(
        &shown,
        &["3 runs", "Nothing stands so far", "in run chat-1", "So far: O-1: 1 refund, 40.00 EUR"],
    );
    let session = sandbox.json(&["show", "chat", "--session"]);
    assert_eq!(session["session"], "chat");
    assert_eq!(each(&session["runs"], "correlation_id"), ["chat-1", "chat-2", "chat-3"]);
    assert_eq!(session["runs"][2], sandbox.json(&["show", "chat-3"]));

    let masked = sandbox.ok(&["show", "chat-1", "--session", "--mask"]);
    assert!(!masked.contains("Okafor") && !masked.contains("kim@"), "{masked}");

    let mut terminal = sandbox.terminal(&["tui", "chat-3"], LARGE);
    terminal.shows("session chat").press("s").shows("Then refund O-2.").shows("So far: O-1");
}

#[test]
fn a_run_with_no_session_is_its_own_conversation() {
    let sandbox = Sandbox::with(&[crate::support::telemetry::root(1, "alone")]);
    let session = sandbox.json(&["show", "alone", "--session"]);
    assert_eq!((&session["session"], list(&session["runs"]).len()), (&json!(null), 1));
}

#[test]
fn a_later_run_follows_an_earlier_one_that_arrives_late_or_is_erased() {
    let (turns, sandbox) = (turns(DENIED_THEN_PAID), Sandbox::new());
    sandbox.import(&turns[2]);
    assert_eq!(sandbox.find("status:failed"), [""; 0]);
    sandbox.import(&turns[0]);
    assert_eq!(sandbox.find("status:failed"), ["chat-3"]);
    assert_eq!(sandbox.show("chat-3")["findings"][0]["runs"], json!(["chat-1"]));
    sandbox.verify();

    sandbox.ok(&["export", "chat-3", "--format", "jsonl", "--out", "one.jsonl"]);
    let exported = sandbox.read("one.jsonl");
    assert!(exported.contains("stale-approval") && !exported.contains("chat-1"), "{exported}");

    sandbox.ok(&["erase", "chat-1", "--reason", "asked", "--yes"]);
    assert_eq!(sandbox.find("status:failed"), [""; 0]);
    sandbox.verify();
}

#[test]
fn a_long_chat_does_not_push_a_denial_out_of_sight() {
    let (denied, paid) = DENIED_THEN_PAID.split_once("user Yes").unwrap();
    let script = format!("{denied}{}user Yes{paid}", "user Hm.\nagent Hm?\n".repeat(50));
    let sandbox = Sandbox::with(&spans(Runs::EachTurn, &script));
    assert_eq!(errors(&sandbox.show("chat-53")), ["stale-approval"]);
}

#[test]
fn a_client_of_a_server_gets_the_same_session() {
    let sandbox = Sandbox::with(&spans(Runs::EachTurn, DENIED_THEN_PAID));
    let (served, token) = (sandbox.serve(), sandbox.token("ann", "audit"));
    let desk = Sandbox::visiting(&format!("http://{}", served.http), &token);
    let asked = ["show", "chat-1", "--session"];
    assert_eq!(desk.json(&asked), sandbox.json(&asked));
}

#[test]
fn a_rule_can_ask_for_the_users_yes_or_for_an_approval_of_an_earlier_turn() {
    let confirmed = "[[rule]]\nconfirmed = true";
    let approved = "[[rule]]\naction = 'refund_order'\nrequires = 'approval'";
    let grant = |order| {
        format!(r#"event approval {{"approval.subject": "{order}", "approval.state": "granted"}}"#)
    };
    for (rules, before, answer, exit) in [
        (confirmed, String::new(), "Yes, please.", 0),
        (confirmed, String::new(), "How long would it take?", 1),
        (confirmed, String::new(), "No, do not go ahead.", 1),
        (approved, grant("O-1"), "Yes.", 0),
        (approved, grant("X-9"), "Yes.", 1),
    ] {
        let script = format!(
            "user Refund O-1.\n{before}\nagent Shall I?\nuser {answer}\ntool refund_order ORDER -> ok\nagent Done."
        );
        Sandbox::with(&spans(Runs::EachTurn, &script)).check(rules, &[]).exits(exit);
    }
    let unasked = "user Go ahead and refund O-1.\ntool refund_order ORDER -> ok\nagent Done.";
    Sandbox::with(&spans(Runs::One, unasked))
        .check(confirmed, &[])
        .exits(1)
        .says("no confirmation");
}

#[test]
fn a_turn_that_is_missing_may_have_made_a_failure_good() {
    let script = "user Refund O-1.\ntool refund_order ORDER -> Error: disputed\nagent That failed.\n\
        user Again.\ntool refund_order ORDER -> ok\nagent Done.\nuser Sure?\nagent Yes, I have refunded it.";
    let (turns, sandbox) = (turns(script), Sandbox::new());
    sandbox.import(&[turns[0].clone(), turns[2].clone()].concat());
    assert_eq!(sandbox.show("chat-3")["status"], "doubtful");
    sandbox.import(&turns[1]);
    assert_eq!(sandbox.show("chat-3")["status"], "ok");
}
