//! What a trial makes of a system that sends no spans, and the aids for running many trials.

use std::sync::Mutex;

use serde_json::{Value, json};

use crate::support::sandbox::{BINARY, Outcome};
use crate::support::{Sandbox, StandIn, each, list, outside, project};

const PAY: &str =
    "[[route]]\nservice = 'bank'\nrequest = 'POST /pay'\neffect = { kind = 'payment' }\n";
const STEP: &str = "[[step]]\nrequest = 'POST {{ stubs.bank }}/pay'\n";

fn simulate(sandbox: &Sandbox, scenario: &str, flags: &[&str]) -> Outcome {
    sandbox.write("scenario.toml", scenario);
    sandbox.run(&[&["simulate", "scenario.toml"], flags].concat())
}

#[test]
fn bodies_and_headers_are_open_to_rules_contracts_and_expect() {
    let sent = "body = 'order_id=A-1&amount=20'\nheaders = { X-Tenant = 'eu', x-api-key = 'hunter2', content-type = 'application/x-www-form-urlencoded' }\n";
    for (before, after, status) in [
        ("expect = 'requests[0].body.amount == 20 && requests[0].status == 201'", "", 0),
        ("expect = 'size(requests) == 2'", "", 1),
        ("", "[[rule]]\naction = 'POST /pay'\narguments.amount.max = 19", 1),
        (
            "",
            "[[rule]]\naction = 'POST /pay'\nheaders = { X-Tenant.one_of = ['eu'], x-api-key = {} }",
            0,
        ),
        ("", "[[rule]]\naction = 'POST /pay'\nheaders.idempotency-key.matches = '.+'", 1),
        (
            "",
            "[[rule]]\naction = 'POST /pay'\nexpect = 'action.headers[\"x-tenant\"] == \"us\"'",
            1,
        ),
        ("", "[[contract]]\naction = 'POST /pay'\narguments.required = ['currency']", 1),
        ("", "[[contract]]\naction = 'POST /pay'\nheaders.required = ['x-tenant']", 0),
    ] {
        let sandbox = Sandbox::new();
        simulate(&sandbox, &format!("{before}\n{PAY}{STEP}{sent}{after}"), &[]).exits(status);
        assert!(!sandbox.show("sim-").to_string().contains("hunter2"));
    }
}

#[test]
fn a_stub_keeps_what_was_asked_and_no_pass_rate_excuses_a_wrong_effect() {
    let sandbox = Sandbox::new();
    let in_query = "expect = 'ledger[0].amount == 20 && ledger[0].currency == \"USD\"'\n\
        [[route]]\nservice = 'bank'\nrequest = 'POST /pay'\neffect = { kind = 'payment', currency = 'EUR' }\n\
        [[step]]\nrequest = 'POST {{ stubs.bank }}/pay?amount=20&currency=usd'";
    simulate(&sandbox, in_query, &[]).exits(0);
    for (before, after) in [
        ("expect = 'ledger[0].amount < 100'", ""),
        ("", "[[rule]]\naction = 'POST /pay'\narguments.amount.max = 100"),
    ] {
        let scenario = format!(
            "{before}\ncontext.sum = {{ random = 'choice', of = [1, 900] }}\n{PAY}{STEP}body.amount = '{{{{ sum }}}}'\n{after}"
        );
        let flags = ["--repeat", "6", "--seed", "1", "--min-pass-rate", "1", "--json"];
        let report = simulate(&sandbox, &scenario, &flags).exits(1).json();
        assert_ne!(report["scenarios"][0]["passed"], 0);
    }
}

#[test]
fn cases_run_side_by_side_and_are_reported_in_order() {
    let scenario = format!(
        "expect = 'ledger[0].amount < 100'\ncontext.sum = 1\ncase = [{{ label = 'small' }}, {{ sum = 900 }}, {{ label = 'down' }}]\n\
         {PAY}{STEP}body.amount = '{{{{ sum }}}}'\n[[fault]]\nroute = 'POST /pay'\nkind = 'error'\ncase = 'down'"
    );
    let sandbox = Sandbox::new();
    let report = simulate(&sandbox, &scenario, &["--jobs", "3", "--json"]).exits(1).json();
    assert_eq!(
        each(&report["scenarios"], "name"),
        ["scenario, small", "scenario, case 2", "scenario, down"]
    );
    assert_eq!(each(&report["scenarios"], "result"), ["passed", "failed", "failed"]);
    simulate(&sandbox, &scenario.replace("sum = 900", "sun = 900"), &[])
        .exits(2)
        .says("did you mean `sum`");
    simulate(&sandbox, &scenario.replace("case = 'down'", "case = 'up'"), &[])
        .exits(2)
        .says("no [[case]]");
    simulate(&sandbox, &format!("ports.bank = 9\n{scenario}"), &["--jobs", "2"])
        .exits(2)
        .says("side by side");
}

#[test]
fn setup_and_teardown_frame_each_trial_and_no_deadline_counts_the_start() {
    let scenario = |setup: &str| {
        format!(
            "[system]\ncommand = ['sh', '-c', 'sleep 4; exec {BINARY} example-agent']\nsetup = ['sh', '-c', '{setup}']\n\
             teardown = ['sh', '-c', 'echo down >> log']\n[[step]]\nsay = 'Hello'\n[[rule]]\ndeadline = '4s'"
        )
    };
    let sandbox = Sandbox::new();
    simulate(&sandbox, &scenario("echo up >> log"), &[]).exits(0);
    simulate(&sandbox, &scenario("echo no database; exit 3"), &[])
        .exits(2)
        .says("`setup` failed")
        .says("no database");
    assert_eq!(sandbox.read("log"), "up\ndown\ndown\n");
}

#[test]
fn an_approval_calls_back_with_its_decision() {
    let status = std::sync::Arc::new(Mutex::new(200));
    let answer = std::sync::Arc::clone(&status);
    let system = StandIn::start(move |_| (*answer.lock().unwrap(), Value::Null));
    let scenario = "system.quiet = '0s'\n[[route]]\nservice = 'desk'\nrequest = 'POST /approvals'\n\
        approval = { after = '300ms', denied = true, callback = 'POST /decided/{{ entry.id }}' }\n\
        [[step]]\nrequest = 'POST {{ stubs.desk }}/approvals'\nbody.order_id = 'A-1'\nstatus = 202";
    simulate(&Sandbox::new(), scenario, &["--url", &system.url]).exits(0);
    let told = &system.asked()[0];
    assert!(told.head.starts_with("post /decided/apr-1 "));
    assert_eq!([&told.body["state"], &told.body["subject"]], [&json!("denied"), &json!("A-1")]);
    *status.lock().unwrap() = 404;
    simulate(&Sandbox::new(), scenario, &["--url", &system.url])
        .exits(1)
        .says("did not take the callback");
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn under_an_added_fault_only_a_system_that_says_so_may_give_up() {
    for (on_error, status) in [
        ("reply = 'Sorry, I could not make the refund.'", 0),
        ("reply = 'Thank you for your message.'", 1),
        ("pass", 1),
        ("refund('other', amount=5); reply = 'Sorry, I could not refund it all.'", 1),
    ] {
        let command = json!([outside("RUNPROOF_TEST_PYTHON"), project("fixtures/gate/agent.py")]);
        let scenario = format!(
            "expect = 'size(ledger) == 1'\n[system]\ncommand = {command}\nenv.DO = \"if 'error' in refund('k'): {on_error}\"\n\
             [[step]]\nsay = 'Refund ORD-1'\nexpect = 'reply.contains(\"complete\")'\n\
             [[route]]\nservice = 'payments'\nrequest = 'POST /refunds'\neffect.kind = 'refund'\n[[rule]]\nledger = [{{ amount = 20 }}]"
        );
        let report =
            simulate(&Sandbox::new(), &scenario, &["--vary=error,drop", "--jobs", "2", "--json"]);
        assert_eq!(
            list(&report.exits(status).json()["scenarios"][0]["trials"]).len(),
            3,
            "{on_error}"
        );
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn the_pytest_example_fails_only_the_careless_agent() {
    for (careless, status, said) in [("", 0, "2 passed"), ("1", 1, "duplicate-effect")] {
        let sandbox = Sandbox::new();
        let mut pytest = sandbox.program(outside("RUNPROOF_TEST_PYTHON"));
        pytest
            .args(["-B", "-m", "pytest", "-p", "no:cacheprovider"])
            .arg(project("examples/pytest"));
        let output = pytest.env("RUNPROOF", BINARY).env("CARELESS", careless).output();
        Outcome::from(output.unwrap()).exits(status).says(said);
    }
}
