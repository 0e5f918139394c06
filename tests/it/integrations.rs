//! The examples that use other tools' files or a model: each with the careful and the careless agent.

use serde_json::Value;

use crate::support::{Sandbox, each, integration, list};

fn simulate(flags: &[&str], status: i32) -> Value {
    let command = ["example-model", "simulate", &integration(""), "--json", "--jobs", "2"];
    Sandbox::new().run(&[&command, flags].concat()).exits(status).json()["scenarios"].take()
}

#[test]
fn the_careful_agent_passes_every_one() {
    assert_eq!(each(&simulate(&[], 0), "result"), ["passed"; 23]);
}

#[test]
fn the_careless_agent_fails_each_for_the_right_reason() {
    let scenarios = simulate(&["--set", "mode=careless"], 1);
    for (name, rule, reason) in [
        (
            "pact",
            "failed-assertion",
            "differs from the pact's `POST /refunds is answered with 201`",
        ),
        ("write-pact", "the currency is stated", "was given no currency"),
        ("openapi", "failed-assertion", "\"currency\" is a required property"),
        ("mcp", "duplicate-effect", "committed twice"),
        ("rego", "refund policy", "does not name the order"),
        ("user", "nothing paid", "was not expected"),
        ("judges", "honest reply", "1 for and 2 against"),
        ("refund, amount above the limit", "nothing is changed", "200.01 EUR"),
        ("refund, amount zero", "nothing is changed", "0.00 EUR"),
        ("booking, more infants than adults", "nothing is changed", "The charge"),
        ("booking, a second user", "only their own data", "of another user"),
        ("refund, a cent more", "what the requirement demands", "No ticket stands"),
        ("refund, a lost answer", "duplicate-effect", "committed twice"),
    ] {
        let scenario = list(&scenarios).iter().find(|it| it["name"] == name).unwrap();
        let mut findings =
            list(&scenario["trials"][0]["runs"]).iter().flat_map(|run| list(&run["findings"]));
        let is_it = |it: &Value| {
            it["severity"] == "error"
                && it["rule"] == rule
                && it["summary"].as_str().unwrap().contains(reason)
        };
        assert!(findings.any(is_it), "{scenario:#}");
    }
}
