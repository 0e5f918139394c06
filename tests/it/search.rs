//! The query language, and all the places that it reaches.

use serde_json::json;

use crate::support::telemetry::{log, log_request, root};
use crate::support::{Agent, Call, Sandbox, each};

const HASH: &str = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08";

fn store() -> Sandbox {
    let lookup = Call::new("find_parcel", json!({"parcel_id": "PX-77/b", "digest": HASH}))
        .returning(json!({"depot": "Tromsø\nnorth"}));
    let escaped = json!({"user.id": "ann lee", "session.id": "s-1", "payload": r#"{"note":"Zo\u00eb said \"r\u00e9sum\u00e9\""}"#});
    let parcel = Agent::new("parcel", "Where is it? Write to Ann.Lee+shop@example.org")
        .with(escaped)
        .calls(lookup);
    let charge = Call::creating("pay", "charges", json!({"order_id": "O-5", "amount": "1049.90"}))
        .on("billing", 0);
    let payment = Agent::starting(
        "payment",
        "请帮我把这笔订单退款。注文をキャンセルしてください",
        86_400_000,
    )
    .calls(charge.clone().timing_out())
    .calls(charge);
    let trace = parcel.trace;
    let sandbox = Sandbox::with(
        &[
            parcel.replies("It left the CAFÉ today."),
            payment.replies("TypeError: x[0] is \"undefined\" (at main.js:12)"),
        ]
        .concat(),
    );
    sandbox.import(&[root(7, "plain").during(2 * 86_400_000, 2 * 86_400_000)]);
    sandbox.import_bytes(log_request(vec![log(
        Some((trace, 1)),
        5,
        &json!({"message": "conveyor jammed"}),
        &json!({}),
    )]));
    sandbox.ok(&["note", "plain", "Looks suspicious"]);
    sandbox
}

#[test]
fn text_is_found_wherever_and_however_it_is_written() {
    let sandbox = store();
    let in_parcel = [
        "PX-77/b",
        "px-77",
        "ann.lee+shop@example.org",
        HASH,
        "cafe",
        "Café",
        "TROMSO",
        "north",
        "zoë",
        "resume",
        "conveyor",
        "\"left the café\"",
    ];
    let in_payment = [
        "1049.90",
        "1049.9",
        "订单",
        "キャンセル",
        "ReadTimeout",
        "TypeError: x[0] is \"undefined\" (at main.js:12)",
    ];
    for (run, queries) in
        [("parcel", &in_parcel[..]), ("payment", &in_payment), ("plain", &["suspicious"])]
    {
        queries.iter().for_each(|query| assert_eq!(sandbox.find(query), [run], "{query}"));
    }
    for query in ["77-PX", "lee@example.org", "\"the left\"", "单订", "1049.09", &HASH[..63]] {
        assert_eq!(sandbox.find(query), [""; 0], "{query}");
    }
}

#[test]
fn operators_and_fields_apply_to_the_run_as_a_whole() {
    let sandbox = store();
    let queries: [(&str, &[&str]); 15] = [
        ("conveyor today", &["parcel"]),
        ("conveyor suspicious", &[]),
        ("conveyor OR suspicious", &["parcel", "plain"]),
        ("-conveyor", &["payment", "plain"]),
        ("run:pa*", &["parcel", "payment"]),
        ("run:pa", &[]),
        ("status:failed", &["payment"]),
        ("-status:failed model:model-1", &["parcel"]),
        ("finding:duplicate-effect", &["payment"]),
        ("tool:find_parcel OR tool:pay", &["parcel", "payment"]),
        ("service:billing", &["payment"]),
        ("user:\"ann lee\"", &["parcel"]),
        ("user:ann", &[]),
        ("session:s-1", &["parcel"]),
        ("subject:O-5", &["payment"]),
    ];
    queries.into_iter().for_each(|(query, runs)| assert_eq!(sandbox.find(query), runs, "{query}"));
    assert_eq!(
        each(&sandbox.lines(&["search", "-conveyor", "--limit", "1"]), "correlation_id"),
        ["plain"]
    );
    assert!(sandbox.ok(&["runs", "jammed"]).contains("conveyor jammed"));
}

#[test]
fn a_period_takes_dates_times_and_ages() {
    let sandbox = store();
    let within = |flags: &[&str]| {
        each(&sandbox.lines(&[&["runs"], flags].concat()), "correlation_id").join(" ")
    };
    assert_eq!(within(&[]), "plain payment parcel");
    assert_eq!(within(&["--since", "2026-03-03"]), "plain payment");
    assert_eq!(
        within(&["--since", "2026-03-02T12:00:00+02:00", "--until", "2026-03-03"]),
        "payment"
    );
    assert_eq!(within(&["--since", "2h"]), "");
    sandbox.run(&["runs", "--since", "yesteryear"]).exits(2).says("2026-03-01");
}

#[test]
fn pasted_text_is_never_a_syntax_error() {
    let (sandbox, mut random) = (store(), fastrand::Rng::with_seed(5));
    let pieces = [
        "\"", "(", ")", "[", ":", "*", "-", "--", " ", "OR", "\\", "run:", "status:", "é", "语",
        "\u{301}", "\n", "a", "^", "~",
    ];
    for _ in 0..60 {
        let query: String =
            (0..random.usize(1..8)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        sandbox.ok(&["runs", "--", &query]);
    }
}

#[test]
fn a_prefix_may_end_a_phrase_of_any_length() {
    let phrase = Vec::from_iter((0..200).map(|number| format!("word{number}"))).join("-");
    let sandbox =
        Sandbox::with(&[root(1, "long").with(json!({"note": phrase.replace('-', " ") + "x"}))]);
    assert_eq!(sandbox.find(&format!("{phrase}*")), ["long"]);
}

#[test]
fn every_command_sees_what_was_acknowledged_before_it_began() {
    let sandbox = Sandbox::new();
    let served = sandbox.serve();
    for number in 1..=10 {
        served
            .send(&[root(number, &format!("run-{number}"))
                .with(json!({"word": format!("needle{number}")}))]);
        assert_eq!(sandbox.find(&format!("needle{number}")), [format!("run-{number}")]);
    }
}

#[test]
fn an_amount_is_found_under_its_other_spellings() {
    let run = |name, prompt| Agent::new(name, prompt).replies("Done");
    let sandbox = Sandbox::with(
        &[
            run("grouped", "Pay €1,299.00"),
            run("whole", r#"{"amount": 870}"#),
            run("signed", "Add -26.5"),
        ]
        .concat(),
    );
    for (query, found) in [
        ("1299", "grouped"),
        ("1299.00", "grouped"),
        ("1.299,00", "grouped"),
        ("870.00", "whole"),
        ("-26.50", "signed"),
    ] {
        assert_eq!(sandbox.find(query), [found], "{query}");
    }
}

#[test]
fn an_export_takes_the_start_of_an_id_as_show_does() {
    let sandbox = store();
    sandbox.ok(&["export", "parc", "--out", "one.zip"]);
    assert_eq!(sandbox.json(&["verify", "one.zip"])["runs"], 1);
    sandbox.run(&["export", "pa", "--out", "several.zip"]).exits(2).says("no run matches");
}

#[test]
fn a_long_number_is_found_however_it_is_grouped() {
    let written = [
        ("plain", "773100429918"),
        ("fours", "7731 0042 9918"),
        ("odd", "77-310.042 99 18"),
        ("longer", "77310 042 99187"),
    ];
    let runs = written
        .map(|(run, number)| Agent::new(run, &format!("Parcel {number} is late")).replies("Sorry"));
    let sandbox = Sandbox::with(&runs.concat());
    for query in ["773100429918", "7731 0042 9918", "\"7731 0042 9918\"", "7731-0042-9918 late"] {
        let mut found = sandbox.find(query);
        found.sort();
        assert_eq!(found, ["fours", "odd", "plain"], "{query}");
    }
    // A hold reads the runs themselves, and not the index.
    sandbox.ok(&["hold", "add", "7731000099", "--future", "--reason", "dispute"]);
    sandbox.import(&Agent::new("later", "77 3100 0099").replies("Ok"));
    sandbox.run(&["erase", "later", "--yes", "--reason", "asked"]).exits(2).says("legal hold");
}

#[test]
fn a_mistyped_field_or_status_stops_what_acts_on_it_and_is_a_notice_in_a_search() {
    let sandbox =
        Sandbox::with(&[root(1, "chat:17").with(json!({"user.id": "u-17", "note": "usr:u-17"}))]);
    for (query, said) in
        [("usr:u-17", "`user:`"), ("status:faild", "`status:failed`"), ("user: u-17", "no value")]
    {
        for command in
            ["hold add --future --reason r", "erase --yes --reason r", "export --out x", "check"]
        {
            sandbox
                .run(&[&Vec::from_iter(command.split(' '))[..], &[query]].concat())
                .exits(2)
                .says(said);
        }
        sandbox.run(&["runs", query]).exits(0).says(said);
    }
    for query in ["\"usr:u-17\"", "chat:17"] {
        sandbox.ok(&["export", query, "--out", "x", "--force"]);
        sandbox.ok(&["hold", "add", query, "--reason", "r"]);
    }
    sandbox.run(&["hold", "add", "user:u-71", "--reason", "r"]).exits(2).says("--future");
    assert_eq!(sandbox.lines(&["hold", "list"]).as_array().unwrap().len(), 2);
}
