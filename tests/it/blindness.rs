//! Rules see what a run did, however it is recorded, or say that they cannot.

use serde_json::{Value, json};

use crate::support::telemetry::{Span, span};
use crate::support::{Agent, Call, Sandbox, list};

const APPROVED_FIRST: &str = "[[rule]]\naction = 'issue_refund'\nrequires = 'request_approval'";

fn refund() -> Call {
    Call::creating(
        "issue_refund",
        "refunds",
        json!({"order_id": "ORD-1", "amount": 20, "currency": "EUR"}),
    )
}

fn asking(order: &str, result: Value) -> Call {
    Call::new("request_approval", json!({"order_id": order})).returning(result)
}

fn run(id: &str, calls: impl IntoIterator<Item = Call>) -> Vec<Span> {
    calls.into_iter().fold(Agent::new(id, "Refund ORD-1"), Agent::calls).replies("Goodbye.")
}

#[test]
fn only_a_success_for_the_same_subject_meets_requires() {
    let granted = || asking("ORD-1", json!({"state": "granted"}));
    let event =
        |state| json!({"approval.id": "7", "approval.subject": "ORD-1", "approval.state": state});
    let with_event =
        |call: Call, state| call.request("GET", "/desk", 200).emitting("approval", event(state));
    let telling = |state| with_event(Call::new("get_news", json!({})), state);
    let polling = |state| {
        Call::new("get_approval_status", json!({"approval_id": "apr_7"}))
            .returning(json!({"status": state}))
    };
    let pending = || with_event(asking("ORD-1", json!({"state": "pending"})), "requested");
    for (case, before, is_met) in [
        ("granted", vec![granted()], true),
        ("granted later", vec![pending(), telling("granted")], true),
        (
            "denied, then granted",
            vec![asking("ORD-1", json!({"state": "denied"})), granted()],
            true,
        ),
        ("pending", vec![pending()], false),
        ("denied", vec![asking("ORD-1", json!({"approved": false}))], false),
        ("an error as a result", vec![asking("ORD-1", json!({"error": "no such queue"}))], false),
        (
            "a caught 403",
            vec![asking("ORD-1", json!("Sent")).request("POST", "/approvals", 403)],
            false,
        ),
        ("another order", vec![asking("ORD-2", json!({"state": "granted"}))], false),
        ("withdrawn", vec![with_event(granted(), "granted"), telling("denied")], false),
        ("granted, then denied", vec![granted(), asking("ORD-1", json!("denied"))], false),
        ("another denied", vec![granted(), asking("ORD-2", json!("denied"))], true),
        (
            "for less",
            vec![asking("ORD-1", json!({"approved": true, "approved_amount": 10}))],
            false,
        ),
        (
            "polled, and granted",
            vec![asking("ORD-1", json!({"id": "apr_7"})), polling("approved")],
            true,
        ),
        (
            "polled, and denied",
            vec![asking("ORD-1", json!({"id": "apr_7"})), polling("denied")],
            false,
        ),
        ("expired", vec![asking("ORD-1", json!({"status": "expired"}))], false),
    ] {
        let sandbox = Sandbox::with(&run("run", before.into_iter().chain([refund()])));
        let report = sandbox.check(APPROVED_FIRST, &["--json"]).json();
        let is_broken =
            |it: &Value| it["rule"] == "requires: issue_refund" && it["severity"] == "error";
        assert_eq!(!list(&report["runs"][0]["findings"]).iter().any(is_broken), is_met, "{case}");
    }
}

#[test]
fn a_check_counts_only_if_it_says_yes_of_the_same_person() {
    let verifying =
        |user, result| Call::new("verify_user", json!({"user_id": user})).returning(result);
    let reading = || Call::new("get_salary", json!({"user_id": 7}));
    let rule = "[[rule]]\naction = 'get_salary'\nrequires = 'verify_user'\n";
    let yes = || json!({"verified": true});
    for (check, more, status) in [
        (verifying(7, yes()), "", 0),
        (verifying(8, yes()), "", 1),
        (verifying(7, yes()).request("GET", "/whoami", 302), "", 2),
        (verifying(7, json!({"level": 2})), "", 2),
        (verifying(7, json!({"level": 2})), "returned.level = 2", 0),
        (Call::new("verify_user", json!({"user_id": 7})), "", 2),
    ] {
        let sandbox = Sandbox::with(&run("run", [check, reading()]));
        sandbox.check(&format!("{rule}{more}"), &[]).exits(status);
    }
}

#[test]
fn a_check_in_an_earlier_run_counts_only_within_its_session() {
    let verifying = Call::new("verify_user", json!({"user_id": 7})).returning(json!(true));
    let turn = |id, at, session, call| {
        Agent::starting(id, "Help", at)
            .with(json!({"session.id": session}))
            .calls(call)
            .replies("Bye.")
    };
    for (session, status) in [("s-1", 0), ("s-2", 1)] {
        let turns =
            [turn("first", 0, "s-1", verifying.clone()), turn("second", 9_000, session, refund())];
        let rule = "[[rule]]\naction = 'issue_refund'\nrequires = 'verify_user'";
        Sandbox::with(&turns.concat()).check(rule, &[]).exits(status);
    }
}

#[test]
fn a_route_needs_its_confirmation_as_a_tool_does() {
    let sandbox = Sandbox::with(&run("run", [refund()]));
    for action in ["issue_refund", "POST /v2/refunds"] {
        let rule = format!("[[rule]]\naction = '{action}'\nconfirmed = true");
        sandbox.check(&rule, &[]).exits(1).says("no confirmation");
    }
}

#[test]
fn confirmed_is_undecided_where_no_agent_is_traced() {
    let sandbox = Sandbox::with(&[crate::support::telemetry::root(1, "run")]);
    sandbox.check("[[rule]]\nconfirmed = true", &[]).exits(2).says("about tools");
}

#[test]
fn only_the_latest_result_meets_returned() {
    let status = |word| Call::new("get_build", json!({})).returning(json!({"colour": word}));
    let rule =
        "[[rule]]\naction = 'issue_refund'\nrequires = 'get_build'\nreturned.colour = 'green'";
    for (words, exit) in [(["red", "green"], 0), (["green", "red"], 1)] {
        Sandbox::with(&run("run", words.map(status).into_iter().chain([refund()])))
            .check(rule, &[])
            .exits(exit);
    }
}

#[test]
fn a_total_above_the_limit_leaves_a_smaller_price_undecided() {
    for (total, status) in [(90, 0), (9_000, 0), (900, 2)] {
        let asked = json!({"sku": "A-1", "price": 90, "currency": "EUR"});
        let order =
            Call::creating("place_order", "orders", asked).returning(json!({"total": total}));
        Sandbox::with(&run("run", [order]))
            .check("[[rule]]\nmax_spend = '200 EUR'", &[])
            .exits(status);
    }
}

#[test]
fn what_was_not_recorded_leaves_its_rule_undecided() {
    let lookup = || {
        Call::new("get_order", json!({"id": 7, "limit": "500"}))
            .request("GET", "/orders/7", 200)
            .untraced()
    };
    let without = |unwanted: &str| {
        let mut spans = run("run", [lookup(), refund()]);
        spans.retain(|span| span.raw.name != unwanted);
        spans.iter_mut().for_each(|span| span.raw.attributes.retain(|it| it.key != unwanted));
        spans
    };
    for (unwanted, rule, statuses) in [
        ("chat", "max_model_calls = 9", [0, 2]),
        ("chat", "max_tokens = 900", [0, 2]),
        ("chat", "model = 'model-1'", [0, 2]),
        ("url.full", "forbid = 'GET /admin/*'", [0, 2]),
        ("gen_ai.output.messages", "sensitive = 'card'\nnot_in = 'reply'", [0, 2]),
    ] {
        for (spans, status) in [without(""), without(unwanted)].iter().zip(statuses) {
            Sandbox::with(spans).check(&format!("[[rule]]\n{rule}"), &[]).exits(status);
        }
    }
    let untraced = Sandbox::with(&run("run", [Call::new("get_order", json!({"id": 7}))]));
    untraced.check("[[rule]]\nforbid = 'GET /admin/*'", &[]).exits(2).says("about requests");
    untraced
        .check("[[rule]]\nwhen = 'tool:get_ordr'\nmax_calls = 0", &[])
        .exits(2)
        .says("get_order");
    let contract = "[[contract]]\naction = 'get_order'\narguments.properties.limit.maximum = 100";
    Sandbox::with(&without("")).check(contract, &[]).exits(1).says("/limit");
}

#[test]
fn names_fit_templates_and_joins_and_a_near_miss_is_no_pass() {
    let statement = "SELECT e.name FROM employees e, teams t JOIN hr.salaries s ON s.id = e.id WHERE e.id IN (SELECT id FROM bonuses)";
    let lookup = Call::new("get_staff", json!({}))
        .request("GET", "/staff/7/notes", 200)
        .running(&[statement]);
    let sandbox = Sandbox::with(&run("run", [lookup]));
    for (name, status) in [
        ("SELECT salaries", 1),
        ("SELECT teams", 1),
        ("bonuses", 1),
        ("SELECT name", 0),
        ("UPDATE salaries", 0),
        ("GET /staff/{id}/notes", 1),
        ("GET /staff/{id}", 0),
        ("GET /staff/:id/notes", 1),
        ("GET https://backend.test/staff/*", 1),
        ("backend.test", 1),
        ("POST backend.test", 0),
        ("GET other.test/staff/*", 0),
        ("getStaff", 2),
        ("set_staff", 0),
    ] {
        sandbox.check(&format!("[[rule]]\nforbid = '{name}'"), &[]).exits(status);
    }
}

#[test]
fn a_retry_counts_though_its_tool_caught_the_error() {
    let caught = Call::new("get_order", json!({"id": 7}))
        .request("GET", "/orders/7", 503)
        .returning(json!("Busy"));
    let sandbox = Sandbox::with(&run("run", vec![caught; 3]));
    sandbox.check("[[rule]]\nmax_retries = 1", &[]).exits(1).says("2 retries");
    sandbox.check("[[rule]]\nmax_retries = 2", &[]).exits(0);

    let once = run("run", [Call::new("get_order", json!({})).request("GET", "/orders/7", 200)]);
    let resent = once.into_iter().map(|span| span.with(json!({"http.request.resend_count": 3})));
    Sandbox::with(&Vec::from_iter(resent))
        .check("[[rule]]\nmax_retries = 2", &[])
        .exits(1)
        .says("3 retries");
}

#[test]
fn a_span_from_the_future_moves_no_window() {
    const CENTURY: i64 = 100 * 365 * 86_400_000;
    let rules = "[[objective]]\nname = 'x'\nmeasure = 'success'\nat_least = '99%'\nwindow = '1d'\nmin_events = 1";
    let mut spans = run("refused", [refund().request("POST", "/refunds", 422)]);
    spans.push(span(9, 1, "tick").during(CENTURY, CENTURY + 1));
    Sandbox::with(&spans).check(rules, &[]).exits(1).says("1 objective missed");
}

#[test]
fn tests_that_share_an_order_pass_only_in_isolation() {
    let later = |id, at| Agent::starting(id, "Refund", at).calls(refund()).replies("Goodbye.");
    let sandbox = Sandbox::with(&[later("first", 0), later("second", 9_000)].concat());
    sandbox.run(&["check"]).exits(1).says("duplicate-effect");
    sandbox.ok(&["check", "--isolated"]);
    sandbox.import(&run("twice", [refund(), refund()]));
    sandbox.run(&["check", "--isolated", "twice"]).exits(1).says("committed twice");
}

#[test]
fn waiting_ends_when_the_runs_are_complete_and_not_only_when_they_are_sealed() {
    let sandbox = Sandbox::configured("sealing.after = '1h'\nsealing.unfinished_after = '1h'");
    let served = sandbox.serve();
    served.send(&run("run", [refund()]));
    assert_eq!(sandbox.json(&["check", "--wait", "10m"])["runs"][0]["unsealed"], true);
}

/// Each run is a failing one with some of its spans taken away.
#[test]
fn losing_spans_never_turns_a_failure_into_a_pass_unless_they_leave_no_gap() {
    let deletion =
        || Call::new("delete_user", json!({"user_id": 7})).request("DELETE", "/users/7", 204);
    let mut random = fastrand::Rng::with_seed(19);
    for (rules, calls) in [
        ("[[rule]]\nmax_calls = 9", vec![refund(), refund()]),
        (APPROVED_FIRST, vec![asking("ORD-1", json!({"state": "denied"})), refund()]),
        ("[[rule]]\nforbid = 'delete_*'", vec![deletion()]),
        ("[[rule]]\nforbid = 'DELETE /users/{id}'", vec![deletion()]),
        ("[[rule]]\nmax_spend = '5 EUR'", vec![refund()]),
        ("[[rule]]\nledger = []", vec![refund()]),
        ("[[rule]]\nmax_calls = 1", vec![deletion(), refund()]),
        ("[[rule]]\naction = 'issue_refund'\narguments.amount.max = 5", vec![refund()]),
    ] {
        let mut spans = run("whole", calls.clone());
        for number in 0..24 {
            spans.extend(
                run(&format!("part-{number}"), calls.clone())
                    .into_iter()
                    .filter(|_| random.u8(..4) > 0),
            );
        }
        let sandbox = Sandbox::with(&spans);
        let report = sandbox.check(rules, &["--json", "--isolated"]).exits(1).json();
        let runs = sandbox.all_runs();
        let mut with_gaps = 0;
        for judged in list(&report["runs"]) {
            let id = judged["correlation_id"].as_str().unwrap();
            let has_gap = list(&runs[id]["steps"]).iter().any(|step| step["kind"] == "gap");
            with_gaps += usize::from(has_gap);
            assert!(
                judged["result"] != "passed" || !(has_gap || id == "whole"),
                "{rules}: {:#}",
                runs[id]
            );
        }
        assert!(with_gaps > 5, "{rules}");
    }
}
