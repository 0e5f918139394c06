//! Verdicts and assignees: what they close, what they clear, and what opens a run again.

use serde_json::json;

use crate::causes::{crashing, id, refunding};
use crate::support::telemetry::span;
use crate::support::terminal::{ENTER, ESCAPE, SMALL};
use crate::support::{Sandbox, files_in, project};

#[test]
fn a_false_alarm_clears_the_findings_that_it_was_given_on_and_no_later_one() {
    let mut spans = refunding(1, 3, "10 EUR");
    let is_of_third =
        |span: &crate::support::telemetry::Span| (11..=14).contains(&span.raw.span_id[7]);
    let third: Vec<_> = spans.extract_if(.., |span| is_of_third(span)).collect();
    let sandbox = Sandbox::with(&spans);
    sandbox.ok(&["note", "run-1", "paid back", "--verdict", "resolved"]);
    assert!(sandbox.find("is:open").is_empty());
    sandbox.run(&["check"]).exits(1);
    sandbox.ok(&["note", "run-1", "two parcels", "--verdict", "False Alarm"]);
    sandbox.run(&["check"]).exits(0).says("duplicate-effect").says("false alarm");
    sandbox.check("[[rule]]\nforbid = 'pay_back'", &[]).exits(1);

    let trace = u128::from_be_bytes(spans[0].raw.trace_id[..].try_into().unwrap());
    sandbox.import(&[span(trace, 99, "harmless").under(1).during(60_001, 60_002)]);
    sandbox.run(&["check"]).exits(0);
    sandbox.import(&third);
    sandbox.run(&["check"]).exits(1).says("3 times");
    assert_eq!(sandbox.find("is:open verdict:false-alarm"), ["run-1"]);
    sandbox.verify();
}

#[test]
fn a_cause_is_closed_in_all_its_runs_and_marked_when_it_recurs() {
    let mut twofold = refunding(2, 2, "10 EUR");
    let root = twofold.pop().unwrap().failed("out of memory");
    let sandbox = Sandbox::with(&[refunding(1, 2, "10 EUR"), twofold, vec![root]].concat());
    let cause = || sandbox.lines(&["causes", "finding:duplicate*"])[0].clone();
    let own = id(&cause()).to_owned();
    sandbox.run(&["note", "--cause", &own, "--assign", "Ann Lee"]).exits(0).says("2 runs");
    assert_eq!(sandbox.find("assignee:\"ann lee\" is:open"), ["run-1", "run-2"]);
    sandbox.ok(&["note", "--cause", &own, "fixed in 2.5.1", "--verdict", "resolved"]);
    assert_eq!(sandbox.find("is:open"), ["run-2"], "its other cause is still open");

    sandbox.import(&refunding(3, 2, "10 EUR"));
    assert_eq!((&cause()["open"], cause()["recurred"].is_string()), (&json!(1), true));
    sandbox.run(&["causes", "run-3"]).says("recurred");
    sandbox.ok(&["note", "--query", "is:open", "--verdict", "resolved", "--assign", "nobody"]);
    assert_eq!(
        (sandbox.find("is:open").len(), sandbox.find("assignee:*")),
        (0, vec!["run-1".into()])
    );
    for (mistake, said) in [("", "is empty"), ("is:opne", "is:open"), ("is:open", "no run matches")]
    {
        sandbox.run(&["note", "--query", mistake, "text"]).exits(2).says(said);
    }
    sandbox.verify();
}

#[test]
fn a_false_alarm_has_nothing_at_stake_and_outlasts_its_causes_being_resolved() {
    let sandbox = Sandbox::with(&[refunding(2, 2, "10 EUR"), refunding(3, 2, "5 EUR")].concat());
    let cause = || sandbox.lines(&["causes"])[0].clone();
    sandbox.ok(&["note", "run-2", "--verdict", "false-alarm"]);
    sandbox.ok(&["note", "--cause", id(&cause()), "--verdict", "resolved"]);
    sandbox.ok(&["check", "run:run-2"]);
    assert_eq!(cause()["at_stake"][0]["amount"], "5.00");
    assert!(!sandbox.ok(&["affected", id(&cause())]).contains("run-2"));

    sandbox.import(&refunding(1, 2, "1 EUR"));
    assert!(cause()["recurred"].is_null(), "an older run that comes late is no recurrence");
}

#[test]
fn a_reviewers_verdict_closes_a_run_and_only_an_auditors_clears_the_gate() {
    let sandbox = Sandbox::with(&[refunding(1, 2, "10 EUR"), refunding(2, 2, "5 EUR")].concat());
    let served = sandbox.serve();
    let [reviewer, auditor] = ["review", "audit"].map(|role| {
        Sandbox::visiting(&format!("http://{}", served.http), &sandbox.token(role, role))
    });
    let causes = sandbox.lines(&["causes"]);
    for desk in [&reviewer, &auditor] {
        assert_eq!(desk.lines(&["causes"]), causes);
        assert_eq!(
            desk.ok(&["affected", id(&causes[0])]),
            sandbox.ok(&["affected", id(&causes[0])])
        );
    }
    let verdict = |word| ["note", "--cause", id(&causes[0]), "--verdict", word];
    reviewer.run(&verdict("false-alarm")).exits(0).says("only the role `audit`");
    assert!(reviewer.find("is:open").is_empty());
    auditor.run(&["check"]).exits(1);
    auditor.ok(&verdict("false-alarm"));
    reviewer.ok(&verdict("false-alarm"));
    auditor.run(&["check"]).exits(0);
    reviewer.ok(&verdict("confirmed"));
    auditor.run(&["check"]).exits(1);
}

#[test]
fn a_note_of_format_1_clears_nothing() {
    let (sandbox, format) = (Sandbox::new(), project("fixtures/formats/1"));
    for file in files_in(&format) {
        sandbox.write(file.strip_prefix(&format).unwrap(), std::fs::read(&file).unwrap());
    }
    let note = runproof::chain::format::Note {
        correlation_id: "req-2001".to_owned(),
        text: "It was meant".to_owned(),
        verdict: "false-alarm".to_owned(),
        ..Default::default()
    };
    let location = runproof::store::Location::new(sandbox.path("store"), None);
    runproof::store::Writer::open(&location)
        .unwrap()
        .push(runproof::chain::Kind::Note, &note)
        .unwrap();
    assert_eq!(sandbox.find("verdict:false-alarm -is:open"), ["req-2001"]);
    sandbox.run(&["check", "req-2001"]).exits(1);
}

#[test]
fn three_keys_close_the_worst_cause_of_a_day_through_a_server() {
    let sandbox = Sandbox::new();
    sandbox.ok(&["demo"]);
    let worst = sandbox.lines(&["causes"])[0].clone();
    let served = sandbox.serve();
    let desk =
        Sandbox::visiting(&format!("http://{}", served.http), &sandbox.token("kim", "review"));
    let mut terminal = desk.terminal(&[], SMALL);
    terminal.press("c").shows("AT STAKE").shows("shop-assistant");
    terminal.shows(worst["at_stake"][0]["amount"].as_str().unwrap());
    terminal.press("R").press(ENTER).shows("Chained on");
    assert!(sandbox.find(&format!("is:open cause:{}", id(&worst))).is_empty());
    terminal
        .shows("15 causes, 14 open")
        .press("G")
        .shows("✓ duplicate-effect")
        .press(ENTER)
        .shows("VERDICT");
}

#[test]
fn the_list_has_what_is_new_open_and_mine_and_takes_a_verdict_on_several() {
    let sandbox =
        Sandbox::with(&[crashing(1, "lost"), crashing(2, "lost"), crashing(3, "lost")].concat());
    sandbox.terminal(&[], SMALL).shows("── run-3").press("q").exits(0);
    sandbox.import(&crashing(0, "lost"));
    let mut terminal = sandbox.terminal(&[], SMALL);
    terminal.shows("1 new").press("n").shows("1 of 4 runs").shows("── run-0").press(ESCAPE);
    terminal
        .shows("── run-3")
        .press("  ")
        .shows("2 picked")
        .press("Xin staging\r")
        .shows("false-alarm");
    terminal.press("o").shows("2 of 4 runs").press("@\r").shows("ASSIGNEE");
    terminal.press("M").shows("1 of 4 runs").shows("── run-1");
    assert_eq!(sandbox.find("verdict:false-alarm staging"), ["run-2", "run-3"]);
}
