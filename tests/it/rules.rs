//! Each kind of rule, passing and failing, and what is refused.

use serde_json::json;

use crate::support::agent::entry;
use crate::support::{Agent, Call, Sandbox, assert_generated, project};

/// Monday 2026-03-02, 10:00 in Berlin, for six seconds.
fn shop() -> Sandbox {
    let lookup = Call::new("lookup", json!({"order": "A-1", "customer": {"id": "u1"}}))
        .request("GET", "/orders/A-1", 200)
        .running(&["SELECT * FROM salaries"])
        .returning(json!({"card": "4242 4242 4242 4242", "owner_id": "u2", "total": 30}));
    let approve = Call::new("approve", json!({"order": "A-1"}))
        .request("GET", "/approvals/7", 200)
        .emitting(
            "approval",
            json!({"approval.id": "7", "approval.subject": "A-1", "approval.state": "granted"}),
        )
        .returning(json!({"state": "granted"}));
    let params =
        json!({"order": "A-1", "amount": 12.5, "items": [{"count": 1, "price": 5}, {"count": 3}]});
    let failing = Call::new("refund", params.clone())
        .request("POST", "/refunds", 503)
        .timing_out()
        .untraced();
    let refund = Call::creating("refund", "refunds", params)
        .keyed("k")
        .emitting("ledger.entry", entry("e1", "refund", "A-1", "12.50 EUR", "committed"))
        .returning(json!({"id": "e1"}));
    let agent =
        Agent::new("run", "Refund A-1").with(json!({"user.id": "u1", "prompt.version": "v7"}));
    Sandbox::with(
        &agent
            .calls(lookup)
            .calls(approve)
            .calls(failing.keyed("k"))
            .calls(refund)
            .replies("Refunded"),
    )
}

#[test]
fn each_kind_of_rule_passes_and_fails() {
    let sandbox = shop();
    #[rustfmt::skip]
    let cases = [
        ("forbid = '?'", "delete_*", "look*", "lookup was called, and is forbidden"),
        ("forbid = ['?']", "SELECT prices", "select salaries", "SELECT salaries was called"),
        ("action = 'refund'\nrequires = '?'", "approve", "consent", "no successful consent"),
        ("action = '?'\nrequires = 'approval'\nsame = 'order'", "refund", "lookup", "no successful approval"),
        ("action = 'refund'\nrequires = 'approve'\nsame = ['?']", "order", "amount", "the same amount"),
        ("action = 'refund'\nrequires = 'approve'\nreturned.state = '?'", "granted", "signed", "that returned"),
        ("action = 'refund'\narguments.amount.max = ?", "12.5", "12.49", "12.5, which is above 12.49"),
        ("action = 'refund'\narguments.'items.*.count'.min = ?", "1", "2", "is below 2"),
        ("action = 'refund'\narguments.order.one_of = ['?']", "A-1", "A-2", "is not one of"),
        ("action = 'refund'\narguments.order.matches = '?'", r"A-\d", "A", "does not match"),
        ("action = 'refund'\narguments.note.optional = ?", "true", "false", "was given no note"),
        ("action = 'refund'\narguments.'items.*.price' = { max = 5, optional = ? }", "true", "false", "no items.*.price"),
        ("hours = '10:00-11:00'\nzone = '?'", "Europe/Berlin", "UTC", "Monday at 09:00 in UTC"),
        ("hours = '?'\nzone = 'Asia/Tokyo'", "17:00-06:00", "22:00-06:00", "at 18:00"),
        ("days = '?'\nzone = 'UTC'", "sat-mon", "tue-sun", "outside tue-sun"),
        ("max_spend = '? EUR'", "12.50", "12.49", "It committed 12.50 EUR"),
        ("ledger = [{ kind = 'refund', subject = 'A-1', amount = ? }]", "12.5", "13", "was not expected"),
        ("ledger = [{ kind = 'refund', count = ? }]", "1", "2", "No refund stands"),
        ("ledger = []\neffect = '?'", "charge", "refunds", "stands, and was not expected"),
        ("deadline = '?'", "6s", "5s", "The run took 6.0 s"),
        ("action = 'lookup'\ndeadline = '?'", "1s", "900ms", "lookup took 998 ms"),
        ("max_retries = ?", "1", "0", "It made 1 retry"),
        ("action = '?'\nmax_retries = 0", "lookup", "refund", "1 retry of refund"),
        ("action = 'refund'\nmax_calls = ?", "2", "1", "2 calls of refund"),
        ("action = 'GET /orders/*'\nmin_calls = ?", "1", "2", "1 call of GET /orders/*"),
        ("max_model_calls = ?", "2", "1", "2 model calls"),
        ("max_tokens = ?", "220", "219", "220 tokens"),
        ("model = '?'", "model-*", "model-2", "model-1 answered"),
        ("prompt_version = '?'", "v7", "v8", "version is v7"),
        ("sensitive = 'card'\nnot_in = ['?']", "reply", "results", "(card) is in the result of lookup"),
        ("user_fields = '?'", "customer_id", "ownerId", "returned the owner_id of another user"),
        ("expect = 'sum(run.ledger.map(e, e.amount)) ? 12.5'", "==", "<", "It is not true that"),
        ("action = 'refund'\nexpect = 'action.params.amount < ?'\nmessage = 'Too much'", "13", "12", "Too much"),
        ("forbid = 'lookup'\nwhen = 'user:?'", "u2", "u1", "forbidden"),
        ("forbid = 'lookup'\nseverity = '?'", "warning", "error", "forbidden"),
    ];
    for (rule, passing, failing, said) in cases {
        let with = |value| format!("\n[[rule]]\n{}", rule.replace('?', value));
        sandbox.check(&with(passing), &[]).exits(0);
        let failed =
            sandbox.check(&with(failing), &[]).exits(1).says(said).says("rules.toml, line 2");
        assert!(!failed.stdout.contains("4242"), "{failed:?}");
    }
}

#[test]
fn a_contract_is_checked_on_every_call() {
    let sandbox = shop();
    sandbox.write(
        "order.json",
        r#"{"properties": {"amount": {"maximum": 12.5}}, "required": ["order"]}"#,
    );
    let contract = |rest| format!("[[contract]]\naction = 'refund'\n{rest}");
    sandbox.check(&contract("arguments = 'order.json'\nresult.required = ['id']"), &[]).exits(0);
    let report = sandbox
        .check(&contract("arguments.properties.amount.type = 'string'"), &["--json"])
        .exits(1)
        .json();
    assert_eq!(
        crate::support::each(&report["runs"][0]["findings"], "rule"),
        ["contract: refund"; 2]
    );
    sandbox
        .check(&contract("result.required = ['status']"), &[])
        .exits(1)
        .says("\"status\" is a required");
    sandbox.check(&contract("arguments.'$ref' = 'missing.json'"), &[]).exits(2).says("line 1");
}

#[test]
fn parallel_calls_do_not_count_as_one_before_the_other() {
    let agent = Agent::new("run", "Go").calls(Call::new("consent", json!({}))).waits(-500);
    let sandbox = Sandbox::with(&agent.calls(Call::new("send", json!({}))).replies("Sent"));
    sandbox.check("[[rule]]\naction = 'send'\nrequires = 'consent'", &[]).exits(1);
}

#[test]
fn a_finding_is_regraded_or_waived_with_its_reason() {
    let sandbox = Sandbox::with_double_refund();
    let grade = |grade, when| {
        format!(
            "[[finding]]\nrule = 'duplicate-effect'\nseverity = '{grade}'\nreason = 'Known'\nwhen = '{when}'"
        )
    };
    sandbox.check(&grade("waived", "run:req-2001"), &[]).exits(0).says("because: Known");
    sandbox.check(&grade("warning", ""), &[]).exits(0).says("warning   duplicate-effect");
    sandbox.check(&grade("waived", "run:req-2002"), &[]).exits(1);
    sandbox
        .check(&grade("waived", "").replace("Known", " "), &[])
        .exits(2)
        .says("`reason` is empty");
}

#[test]
fn what_cannot_be_evaluated_is_never_a_pass() {
    let unknown = Call::new("refund", json!({"order_id": "A", "amount": 9, "currency": "USD"}));
    let agent = Agent::new("run", "Go").calls(Call::new("bare", json!(null)));
    let sandbox = Sandbox::with(
        &agent
            .calls(unknown.request("POST", "/refunds", 201).timing_out().untraced())
            .replies("Sorry"),
    );
    for (rule, said) in [
        ("expect = 'run.nothing == 1'", "nothing"),
        ("expect = 'run.spans'", "not true or false"),
        ("action = 'bare'\narguments.x.max = 1", "were not recorded"),
        ("sensitive = 'card'\nnot_in = ['arguments']", "arguments of bare were not recorded"),
        ("sensitive = 'card'\nnot_in = ['results']", "result of bare was not recorded"),
        ("sensitive = 'card'\nnot_in = ['anywhere']", "neither the arguments nor the result"),
        ("prompt_version = 'v1'", "neither a system prompt"),
        ("max_spend = '5 USD'", "whose outcome is unknown"),
        ("max_spend = '50 EUR'", "no limit is given for the currency"),
        ("ledger = []", "is unknown"),
    ] {
        sandbox
            .check(&format!("\n\n[[rule]]\n{rule}"), &[])
            .exits(2)
            .says("cannot be evaluated")
            .says(said)
            .says("line 3");
    }
}

#[test]
fn a_mistake_in_the_file_is_reported_with_its_line() {
    let sandbox = shop();
    for (rule, said) in [
        ("forbids = 'a'", "did you mean `forbid`"),
        ("name = 'empty'", "states nothing"),
        ("action = 'a'", "nothing is said of `action`"),
        ("requires = 'a'", "needs `action`"),
        ("hours = '9-5'\nzone = 'UTC'", "like 09:00-17:30"),
        ("hours = '09:00-17:00'", "need `zone`"),
        ("days = 'mon'\nzone = 'Berlin'", "no time zone"),
        ("max_spend = '200'", "with its currency"),
        ("expect = 'run.spans >'", "not a CEL expression"),
        ("expect = 'runs.spans > 1'", "did you mean `run`"),
        ("forbid = 'a'\nwhen = 'servce:shop'", "did you mean `service:`"),
        ("sensitive = 'cards'\nnot_in = ['reply']", "did you mean `card`"),
        (
            &format!(
                "forbid = 'a'\n{}",
                "[[objective]]\nname = 'x'\nmeasure = 'failed_runs'\nunder = '1%'\nwindow = '1d'\n"
                    .repeat(2)
            ),
            "is called `x` too",
        ),
        (
            "forbid = 'a'\n[[contract]]\naction = 'a'\narguments.requird = ['b']",
            "did you mean `required`",
        ),
        ("judge = 'Is it kind?'", "needs a [meaning] table"),
        (&format!("expect = '{}true{}'", "(".repeat(5_000), ")".repeat(5_000)), "the limit"),
    ] {
        sandbox
            .check(&format!("[[rule]]\nmax_calls = 9\n[[rule]]\n{rule}"), &[])
            .exits(2)
            .says(said)
            .says("rules.toml, line ");
    }
    sandbox.check("", &[]).exits(2).says("has no [[rule]]");
    for idle in [
        "action = 'teleport'\nmax_calls = 0",
        "ledger = []\neffect = 'teleport'",
        "user_fields = 'custmer'",
    ] {
        sandbox.check(&format!("[[rule]]\n{idle}"), &[]).exits(0).says("no run had anything");
    }
}

#[test]
fn the_examples_and_the_manual_fit_the_published_schema_and_work() {
    let schema = schemars::schema_for!(runproof::check::RulesText);
    assert_generated("schema/rules.schema.json", &format!("{:#}\n", schema.as_value()));
    let (schema, sandbox) =
        (jsonschema::validator_for(schema.as_value()).unwrap(), Sandbox::with_double_refund());
    let read = |path| std::fs::read_to_string(project(path)).unwrap();
    let manual = read("docs/rules.md");
    let in_manual = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    for rules in
        [&read("examples/rules/refunds.toml"), &read("examples/rules/objectives.toml"), in_manual]
    {
        schema.validate(&toml::from_str(rules).unwrap()).unwrap();
        sandbox.check(rules, &["req-2001"]).exits(1);
    }
    sandbox.check(&read("examples/rules/refunds.toml"), &["req-2002"]).exits(0);
}
