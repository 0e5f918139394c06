//! `compare`, which sets a candidate's runs beside a baseline's.

use serde_json::json;

use crate::support::{Agent, Call, Sandbox, each};

/// Twenty runs of each side, on four tasks. Of each side's, the first `failing` make a forbidden
/// read, and the first `doubling` refund twice.
fn sides(failing: [usize; 2], doubling: [usize; 2]) -> Sandbox {
    let mut spans = Vec::new();
    for (side, name) in ["old", "new"].into_iter().enumerate() {
        for at in 0..20 {
            let asked = json!({"order_id": format!("ORD-{at}"), "amount": 20, "currency": "EUR"});
            let mut calls = vec![
                Call::creating("issue_refund", "refunds", asked);
                1 + usize::from(at < doubling[side])
            ];
            calls.extend((at < failing[side]).then(|| Call::new("get_salaries", json!({}))));
            let agent = Agent::new(&format!("{name}-{at}"), &format!("Task {}", at % 4));
            spans.extend(calls.into_iter().fold(agent, Agent::calls).replies("Goodbye."));
        }
    }
    let sandbox = Sandbox::with(&spans);
    sandbox.write("rules.toml", "[[rule]]\nname = 'private'\nforbid = 'get_salaries'");
    sandbox
}

#[test]
fn a_candidate_fails_only_beyond_chance_or_by_a_new_fault_in_an_effect() {
    for (failing, doubling, status, new_causes) in [
        ([0, 0], [0, 0], 0, vec![]),
        ([0, 2], [0, 0], 0, vec!["private"]),
        ([2, 9], [0, 0], 1, vec![]),
        ([9, 2], [0, 0], 0, vec![]),
        ([0, 0], [0, 1], 1, vec!["duplicate-effect"]),
        ([0, 0], [1, 2], 0, vec![]),
    ] {
        let compare = ["compare", "run:old-*", "run:new-*", "--rules", "rules.toml", "--json"];
        let report = sides(failing, doubling).run(&compare).exits(status).json();
        assert_eq!(each(&report["new_causes"], "rule"), new_causes, "{failing:?} {doubling:?}");
    }
}

#[test]
fn it_shows_intervals_and_pass_k_and_refuses_sides_that_are_empty_or_overlap() {
    let sandbox = sides([0, 4], [0, 0]);
    let told = sandbox.run(&["compare", "run:old-*", "run:new-*", "--rules", "rules.toml"]);
    told.exits(0).says("20% (8.1% to 41.6%)").says("pass^5");
    sandbox
        .run(&["compare", "run:old-*", "run:none"])
        .exits(2)
        .says("no run matches the candidate");
    sandbox.run(&["compare", "run:old-*", "run:old-1*"]).exits(2).says("matches both");
}

#[test]
fn a_fault_that_takes_the_place_of_another_is_seen() {
    let sandbox = sides([0, 12], [0, 0]);
    sandbox.write(
        "rules.toml",
        "[[rule]]\nname = 'private'\nforbid = 'get_salaries'\n[[rule]]\nmax_tokens = 1",
    );
    let compare = ["compare", "run:old-*", "run:new-*", "--rules", "rules.toml", "--json"];
    let report = sandbox.run(&compare).exits(1).json();
    assert_eq!(each(&report["rates"], "name"), ["failed", "failed or undecided", "private"]);
    sandbox.write("rules.toml", "[[rule]]\nprompt_version = 'v7'");
    sandbox.run(&compare).exits(2).says("every run of the candidate is undecided");
}

#[test]
fn a_candidate_that_does_nothing_or_escapes_a_rule_does_not_pass() {
    for (tool, status) in [(Some("issue_refund"), 0), (Some("refund_order"), 2), (None, 1)] {
        let run = |side, at, tool: Option<&str>| {
            let asked = json!({"order_id": format!("ORD-{at}"), "amount": 20});
            let call = tool.map(|tool| Call::creating(tool, "refunds", asked));
            call.into_iter()
                .fold(Agent::new(&format!("{side}-{at}"), "Help"), Agent::calls)
                .replies("Bye.")
        };
        let runs =
            (0..8).flat_map(|at| [run("old", at, Some("issue_refund")), run("new", at, tool)]);
        let sandbox = Sandbox::with(&Vec::from_iter(runs.flatten()));
        sandbox
            .write("rules.toml", "[[rule]]\naction = 'issue_refund'\narguments.amount.max = 200");
        sandbox.run(&["compare", "run:old-*", "run:new-*", "--rules", "rules.toml"]).exits(status);
    }
}
