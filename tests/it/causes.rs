//! Runs by cause: the grouping, the money, the patterns, and the lists to act on.

use serde_json::{Value, json};

use crate::support::agent::entry;
use crate::support::telemetry::{Span, root};
use crate::support::{Agent, Call, Sandbox, each, list};

const MINUTE: i64 = 60_000;

fn refund(id: &str, order: &str, money: &str) -> Call {
    let made = entry(id, "refund", order, money, "committed");
    Call::creating("pay_back", "refunds", json!({"order_id": order})).emitting("ledger.entry", made)
}

/// A run that makes one refund so many times, for the user `u-0` or `u-1`.
pub fn refunding(number: i64, times: usize, money: &str) -> Vec<Span> {
    let order = format!("ORD-{number}");
    let agent = Agent::starting(&format!("run-{number}"), "Refund it", number * MINUTE);
    let calls = (0..times).map(|time| refund(&format!("re-{number}-{time}"), &order, money));
    calls
        .fold(agent, Agent::calls)
        .with(json!({"user.id": format!("u-{}", number % 2)}))
        .replies("Bye.")
}

pub fn crashing(number: i64, error: &str) -> Vec<Span> {
    let start = number * MINUTE;
    vec![root(number as u128 + 1, &format!("run-{number}")).during(start, start + 5).failed(error)]
}

pub fn id(cause: &Value) -> &str {
    cause["id"].as_str().unwrap()
}

#[test]
fn runs_group_whatever_their_ids_and_numbers_and_only_the_excess_is_at_stake() {
    let sandbox = Sandbox::with(
        &[
            refunding(1, 2, "10.50 EUR"),
            refunding(2, 3, "20 EUR"),
            refunding(3, 2, "700 JPY"),
            refunding(4, 1, "99 EUR"),
            crashing(5, "no row for ann@example.com after 30 ms"),
            crashing(6, "no row for bo@example.org after 1.2 s"),
            crashing(7, "connection refused"),
        ]
        .concat(),
    );
    let causes = sandbox.lines(&["causes"]);
    let figures =
        |it: &Value| json!([it["rule"], it["runs"], it["open"], it["users"], it["at_stake"]]);
    let money =
        json!([{"amount": "50.50", "currency": "EUR"}, {"amount": "700", "currency": "JPY"}]);
    assert_eq!(
        Vec::from_iter(list(&causes).iter().map(figures)),
        [
            json!(["duplicate-effect", 3, 3, 2, money]),
            json!(["run-failed", 2, 2, 0, []]),
            json!(["run-failed", 1, 1, 0, []])
        ]
    );
    assert_eq!(sandbox.find(&format!("cause:{}", id(&causes[1]))), ["run-5", "run-6"]);
    assert_eq!(sandbox.lines(&["causes", "user:u-0"])[0]["at_stake"][0]["amount"], "40.00");
    let elsewhere = Sandbox::with(&refunding(9, 2, "1 USD"));
    assert_eq!(elsewhere.lines(&["causes"])[0]["id"], causes[0]["id"]);

    sandbox.ok(&["erase", "run-2", "--reason", "asked", "--yes"]);
    assert_eq!(sandbox.lines(&["causes"])[0]["at_stake"][0]["amount"], "10.50");
    sandbox.verify();
}

/// Teams keep these ids in tickets and alert routes, so no release may change them by accident.
#[test]
fn the_demos_causes_keep_their_ids_amounts_and_patterns() {
    let sandbox = Sandbox::with_known_tags();
    sandbox.run(&["demo"]).says("generated");
    insta::assert_snapshot!(sandbox.ok(&["causes"]));
}

#[test]
fn a_model_is_named_only_where_the_cause_is_more_common_with_it() {
    let day = |fails: fn(i64) -> bool, model: fn(i64) -> &'static str| {
        let run = |number| {
            let mut spans = refunding(number, 1 + usize::from(fails(number)), "5 EUR");
            for attribute in spans.iter_mut().flat_map(|span| &mut span.raw.attributes) {
                if attribute.key == "gen_ai.request.model" {
                    attribute.value = Some(crate::support::telemetry::any(&json!(model(number))));
                }
            }
            spans
        };
        let sandbox = Sandbox::with(&Vec::from_iter((0..40).flat_map(run)));
        let found = sandbox.lines(&["causes", "status:failed"])[0]["over_represented"].clone();
        Vec::from_iter(list(&found).iter().map(|it| json!([it["value"], it["began"]])))
    };
    let by_turns: fn(i64) -> _ = |number| ["a", "b"][number as usize % 2];
    assert_eq!(day(|number| number % 4 == 1, by_turns), [json!(["b", false])]);
    assert!(day(|number| number % 3 == 0, by_turns).is_empty());
    let released: fn(i64) -> _ = |number| ["a", "a", "b", "c"][number as usize / 10];
    assert_eq!(day(|number| number > 20 && number % 2 == 0, released), [json!(["b", true])]);
    let outage: fn(i64) -> _ = |number| number < 4;
    assert!(day(outage, |number| if number % 39 < 4 { "a" } else { "b" }).is_empty());
}

#[test]
fn the_affected_are_listed_with_the_entries_to_take_back() {
    let formula = Agent::new("run-0", "Refund it").with(json!({"user.id": "=1+1"}));
    let formula = formula.calls(refund("a", "X-1", "3 EUR")).calls(refund("b", "X-1", "3 EUR"));
    let sandbox = Sandbox::with(&[formula.replies("Bye."), refunding(2, 3, "20 EUR")].concat());
    let listed = sandbox.ok(&["affected", &id(&sandbox.lines(&["causes"])[0])[..5]]);
    let start = |line: &str| line.split(',').take(7).collect::<Vec<_>>().join(" ");
    assert_eq!(
        Vec::from_iter(listed.lines().map(start)),
        [
            "\u{feff}user subject kind entry amount currency correlation_id",
            "'=1+1 X-1 refund b 3.00 EUR run-0",
            "u-0 ORD-2 refund re-2-1 20.00 EUR run-2",
            "u-0 ORD-2 refund re-2-2 20.00 EUR run-2"
        ]
    );
    sandbox.run(&["affected", "nothing"]).exits(2).says("no run has the cause");
}

#[test]
fn an_export_opens_in_sql() {
    let sandbox =
        Sandbox::with(&[refunding(1, 2, "10.50 EUR"), crashing(2, "ann@example.com")].concat());
    sandbox.ok(&["note", "run-1", "it's twice", "--assign", "kim"]);
    sandbox.ok(&["export", "--format", "sqlite", "--mask", "--out", "runs.db"]);
    let db = rusqlite::Connection::open(sandbox.path("runs.db")).unwrap();
    for (sql, expected) in [
        ("status || ' ' || assignee FROM runs WHERE open", "failed kim"),
        ("params ->> 'order_id' FROM actions", "ORD-1,ORD-1"),
        ("amount || currency FROM effects JOIN runs USING (run)", "10.50EUR,10.50EUR"),
        ("rule FROM findings WHERE cause IS NOT NULL", "duplicate-effect,run-failed"),
        ("text FROM notes WHERE correlation_id = 'run-1'", "it's twice"),
    ] {
        let sql = format!("WITH found (it) AS (SELECT {sql}) SELECT group_concat(it) FROM found");
        assert_eq!(db.query_row(&sql, [], |row| row.get::<_, String>(0)).unwrap(), expected);
    }
    assert!(!crate::support::holds(&std::fs::read(sandbox.path("runs.db")).unwrap(), "ann@"));
}

#[test]
fn a_reviewer_gets_no_hidden_word_of_a_cause_nor_its_hash() {
    let sandbox = Sandbox::configured("mask.patterns.room = 'room [0-9]+ [A-Za-z]+'");
    sandbox.import(&crashing(1, "no key for room 12 Ottoline"));
    let served = sandbox.serve();
    let desk =
        Sandbox::visiting(&format!("http://{}", served.http), &sandbox.token("kim", "review"));
    let (whole, masked) = (sandbox.lines(&["causes"]), desk.lines(&["causes"]));
    assert!(whole.to_string().contains("Ottoline") && !masked.to_string().contains("Ottoline"));
    assert_ne!(each(&whole, "id"), each(&masked, "id"));
    assert!(desk.find(&format!("cause:{}", id(&whole[0]))).is_empty());
    assert!(!desk.show("run-1").to_string().contains(id(&whole[0])));
}

#[test]
fn a_cause_has_no_personal_data_and_so_one_id_for_every_reader() {
    let failing = |number, name: &str, street: &str| {
        let mut spans =
            Agent::new(&format!("run-{number}"), &format!("My name is {name}.")).replies("Hello");
        let root = spans.pop().unwrap().failed(&format!("no courier for {name} at {street}"));
        [spans, vec![root]].concat()
    };
    let runs = [
        failing(1, "Ingrid Halvorsen", "48 Wisteria Lane"),
        failing(2, "Omar Said", "7 Mill Road"),
    ];
    let sandbox = Sandbox::with(&runs.concat());
    let causes = sandbox.lines(&["causes"]);
    assert_eq!(each(&causes, "summary"), ["The run failed in “request”: no courier for … at …"]);
    assert_eq!(sandbox.lines(&["causes", "--mask"]), causes);
}
