//! Rules whose test is a Rego policy.

use serde_json::json;

use crate::support::sandbox::Outcome;
use crate::support::{Agent, Call, Sandbox, each, utf16};

fn check(sandbox: &Sandbox, rules: &str, flags: &[&str]) -> Outcome {
    sandbox.write("p.rego", format!("package shop\n{rules}\n"));
    sandbox.check("[[rule]]\nrego = 'p.rego'", flags)
}

#[test]
fn each_form_of_denial_is_a_finding_with_its_message() {
    let sandbox = Sandbox::with_double_refund();
    let body = "some a in input.actions; a.type == \"issue_refund\"; a.params.amount > 64.49; m := sprintf(\"%v is much\", [a.params.amount])";
    for rule in [
        format!("deny contains m if {{ {body} }}"),
        format!("import future.keywords.in\ndeny[m] {{ {body} }}"),
        format!("deny[m] if {{ {body} }}"),
        format!("violation contains {{\"msg\": m}} if {{ {body} }}"),
        format!("deny_list := {{\"rm\"}}\ndeny.refunds contains m if {{ {body} }}"),
        format!("violations contains m if {{ {body}; a.response.status == \"committed\" }}"),
        format!(
            "deny contains m if {{ {body}; answer := a.response; answer.status == \"committed\" }}"
        ),
        format!("deny contains m if {{ {body}; contains(a.response, \"committed\") }}"),
        format!(
            "says(text) if {{ is_string(text); contains(text, \"committed\") }}\ndeny contains m if {{ {body}; says(a.response) }}"
        ),
        format!("deny_large := m if {{ {body} }}"),
    ] {
        let report = check(&sandbox, &rule, &["req-2002", "--json"]).exits(1).json();
        assert_eq!(each(&report["runs"][0]["findings"], "summary"), ["64.5 is much"], "{rule}");
        check(&sandbox, &rule.replace("64.49", "64.5"), &["req-2002"]).exits(0);
    }
    check(&sandbox, "default deny := false\ndeny if input.net[_].amount > 60", &["req-2002"])
        .exits(1);
}

#[test]
fn data_and_libraries_come_from_further_files_however_they_were_saved() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.write("p.rego", utf16("package shop\r\nimport data.lib\r\ndeny contains \"over\" if lib.is_over(input.net[_].amount)\r\n"));
    sandbox.write("lib.rego", "package lib\nis_over(amount) if amount > data.limits.refund\n");
    let rules = "[[rule]]\nrego = ['p.rego', 'lib.rego', 'limits.yaml']";
    for (limit, status) in [(64, 1), (65, 0)] {
        sandbox.write("limits.yaml", format!("\u{feff}limits:\n  refund: {limit}\n"));
        sandbox.check(rules, &["req-2002"]).exits(status);
    }
    sandbox
        .check("[[rule]]\nrego = ['p.rego', 'lib.rego']", &[])
        .exits(2)
        .says("`data.limits.refund`");
}

#[test]
fn a_policy_that_cannot_judge_never_passes() {
    let blind = Call::new("issue_refund", json!(null)).request("POST", "/refunds", 201);
    let sandbox =
        Sandbox::with(&Agent::new("blind", "Refund it.").calls(blind).replies("Let me see."));
    for (body, cause) in [
        ("input.actions[_].params.amount > 200", "the arguments of issue_refund were not recorded"),
        ("input.ledger[_].amount > 200", "amount of the refund"),
        ("input.actions[_].type == \"issue_refnd\"", "did you mean `issue_refund`"),
        (
            "some call in input.actions; call.tool == 1",
            "p.rego:2: `call.tool` is in no run; did you mean `type`",
        ),
        ("input.ledger[_].amuont", "did you mean `amount`"),
        ("input.steps[_].title", "is in no run"),
        ("to_number(input.prompt) > 1", "p.rego:2"),
        ("input.spans > limit", "p.rego:2"),
        ("input.spans >", "p.rego:"),
        ("http.send({\"url\": input.prompt})", "no network"),
    ] {
        check(&sandbox, &format!("deny contains \"no\" if {{ {body} }}"), &[]).exits(2).says(cause);
    }
    check(&sandbox, "allow if input.spans > 1", &[]).exits(2).says("no rule called `deny`");
}

#[test]
fn a_policy_that_passes_a_limit_is_stopped_and_the_next_run_is_judged() {
    let run = |id: &str, at| Agent::starting(id, "Hello.", at).replies("Hello.");
    let sandbox = Sandbox::with(&[run("a", 0), run("greedy", 1_000), run("z", 2_000)].concat());
    let slow = "r := numbers.range(1, 2000); r[_] + r[_] + r[_] < 0";
    let large = "count(numbers.range(1, 10000000000)) > 0";
    for (body, cause) in [(slow, "the limit of 5"), (large, "memory")] {
        let rule =
            format!("deny contains \"no\" if {{ input.correlation_id == \"greedy\"; {body} }}");
        let report = check(&sandbox, &rule, &["--json"]).exits(2).says(cause).json();
        assert_eq!(each(&report["runs"], "result"), ["passed", "undecided", "passed"]);
    }
}
