//! `check` as a CI job uses it.

use serde_json::json;

use crate::commands::{HOSTILE, hostile_run};
use crate::support::corpus::{case, cases};
use crate::support::sandbox::Outcome;
use crate::support::telemetry::root;
use crate::support::{Agent, Call, Sandbox, each, list};

#[test]
fn with_no_rules_it_fails_exactly_the_faulty_cases() {
    for case in cases() {
        let sandbox = Sandbox::new();
        case.import(&sandbox);
        let faulty = list(&case.truth["runs"]).iter().filter(|run| !run["fault"].is_null()).count();
        let report = sandbox.run(&["check", "--json"]).exits(i32::from(faulty > 0)).json();
        assert_eq!(report["failed"], faulty, "{:?}", case.dir);
        sandbox.run(&["check", "zebra"]).exits(2).says("no run matches");
    }
}

#[test]
fn a_crashed_run_fails_before_it_is_sealed() {
    let sandbox = Sandbox::new();
    let served = sandbox.serve();
    case("matrix/crash-after-commit-bad")
        .requests()
        .iter()
        .for_each(|request| request.post(&served));
    sandbox.run(&["check"]).exits(1).says("crash-after-commit").says("--wait");
}

#[test]
fn it_waits_for_the_runs_that_are_required() {
    let sandbox = Sandbox::configured("[sealing]\nafter = '200ms'");
    let served = sandbox.serve();
    served.send(&[root(1, "first")]);
    sandbox.run(&["check", "--require", "second"]).exits(2).says("run second is not there");
    sandbox.run(&["check", "--min-runs", "2", "--wait", "100ms"]).exits(2).says("1 of the 2 runs");

    let mut command = sandbox.command(&[
        "check",
        "--json",
        "--require",
        "first",
        "--require",
        "second",
        "--wait",
        "2m",
    ]);
    let waiting = std::thread::spawn(move || Outcome::from(command.output().unwrap()));
    served.send(&[root(2, "second"), root(3, "other")]);
    let report = waiting.join().unwrap().exits(0).json();
    let mut checked = each(&report["runs"], "correlation_id");
    checked.sort_unstable();
    assert_eq!((checked, &report["runs"][1]["unsealed"]), (vec!["first", "second"], &json!(false)));

    served.send(
        &Agent::new("open", "Go")
            .calls(Call::new("read", json!({})).request("GET", "/", 200))
            .unfinished(),
    );
    sandbox.run(&["check", "open", "--wait", "300ms"]).exits(2).says("did not finish");
}

#[test]
fn junit_has_a_case_for_each_run_and_is_written_even_if_nothing_matched() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.import(&hostile_run());
    let outcome = sandbox
        .check("[[rule]]\nexpect = 'run.spans > 20'", &["--junit", "out/junit.xml"])
        .exits(1);
    let xml = sandbox.read("out/junit.xml");
    assert!(xml.contains(r#"tests="3""#) && xml.contains(r#"failures="2""#), "{xml}");
    assert!(xml.contains("runproof --store store tui req-2001"));
    for text in [xml, outcome.stdout] {
        assert!(!text.contains(HOSTILE) && !text.contains(|c: char| c.is_control() && c != '\n'));
    }
    sandbox.run(&["check", "zebra", "--junit", "out/junit.xml"]).exits(2);
    assert!(sandbox.read("out/junit.xml").contains(r#"errors="1""#));
}

#[test]
fn a_run_that_does_not_verify_fails() {
    let sandbox = Sandbox::with(&[root(1, "run")]);
    sandbox.ok(&["check"]);
    sandbox
        .unguarded_chain()
        .execute("UPDATE records SET link = zeroblob(32) WHERE position = 2", [])
        .unwrap();
    sandbox.run(&["check"]).exits(1);
    sandbox.run(&["metrics", "--verify"]).exits(1);
}
