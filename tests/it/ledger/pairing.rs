//! Which row is of which effect, and what it means that none is.

use serde_json::json;

use super::{MARCH, having, refund, run_at, verdict};
use crate::support::agent::entry;
use crate::support::{Agent, Call, Sandbox, committed, each, errors, list, rules};

fn charged() -> Sandbox {
    let mut recorded = entry("c-1", "charge", "B-7", "40 USD", "committed");
    recorded["idempotency_key"] = "key-1".into();
    let charge = Call::creating("pay", "charges", json!({})).emitting("ledger.entry", recorded);
    Sandbox::with(&Agent::new("run", "Pay").calls(charge).replies("Your card was charged."))
}

#[test]
fn a_row_finds_its_run_by_correlation_id_or_key_or_entry_whichever_came_first() {
    let header = "id,kind,subject,amount,correlation_id,idempotency_key\n";
    for row in ["x,charge,B-7,40,run,", "x,charge,B-7,40,,key-1", "c-1,charge,B-7,40,,"] {
        let rows = format!("{header}{row}\nc-1,charge,another subject,40,,\n");
        let (traces_first, ledger_first) = (charged(), Sandbox::new());
        assert_eq!(traces_first.import_ledger(&rows, &[]).exits(0).json()["unmatched"], 1, "{row}");
        assert_eq!(ledger_first.import_ledger(&rows, &[]).exits(0).json()["unmatched"], 2, "{row}");
        ledger_first.import_bytes(std::fs::read(traces_first.path("input")).unwrap());

        let run = traces_first.show("run");
        assert_eq!(
            (each(&run["ledger"], "evidence"), errors(&run)),
            (vec!["ledger"], vec![]),
            "{row}"
        );
        assert_eq!(ledger_first.show("run"), run);
        assert_eq!(
            each(&ledger_first.lines(&["ledger", "unmatched"]), "subject"),
            ["another subject"]
        );
    }
}

#[test]
fn a_rows_own_time_says_which_state_is_the_latest() {
    let state = |state, day| {
        format!(
            "id,kind,subject,amount,state,updated_at\nc-1,charge,B-7,40,{state},2026-03-0{day}\n"
        )
    };
    let sandbox = charged();
    for file in [state("reversed", 9), state("committed", 2)] {
        assert_eq!(sandbox.import_ledger(file, &[]).exits(0).json()["rows"], 1);
    }
    let run = sandbox.show("run");
    assert_eq!((each(&run["ledger"], "state"), errors(&run)), (vec!["reversed"], vec![]));
    assert_eq!(run["net"][0]["amount"], "0.00");
}

#[test]
fn absence_is_evidence_only_within_the_declared_coverage() {
    let sandbox = charged();
    let (other_charge, march) =
        ("id,kind,subject\nc-9,charge,B-9\n", ["--from", "2026-03-01", "--to", "2026-03-31"]);
    sandbox.import_ledger(other_charge, &[]).exits(0);
    sandbox.import_ledger(other_charge, &["--from", "2026-02-01", "--to", "2026-03-01"]).exits(0);
    sandbox.import_ledger("id,kind,subject\nr-9,refund,B-9\n", &march).exits(0);
    assert_eq!(sandbox.show("run")["findings"], json!([]));

    sandbox.import_ledger(other_charge, &march).exits(0);
    let run = sandbox.show("run");
    assert_eq!((errors(&run), committed(&run)), (vec!["false-success", "ledger-mismatch"], 0));
    assert_eq!(sandbox.find("finding:ledger-mismatch"), ["run"]);
    sandbox.verify();
}

#[test]
fn a_ledger_that_disagrees_on_state_or_amount_has_the_last_word() {
    for (row, state, amount) in
        [("400,committed", "committed", "400.00"), ("40,rejected", "rejected", "40.00")]
    {
        let sandbox = charged();
        sandbox
            .import_ledger(format!("id,kind,subject,amount,state\nc-1,charge,B-7,{row}\n"), &[])
            .exits(0);
        let run = sandbox.show("run");
        assert!(errors(&run).contains(&"ledger-mismatch"), "{row}");
        assert_eq!([&run["ledger"][0]["state"], &run["ledger"][0]["amount"]], [state, amount]);
    }
}

#[test]
fn a_ledger_settles_an_unknown_outcome() {
    let charge =
        Call::creating("pay", "charges", json!({"booking_id": "B-7", "amount": 40})).untraced();
    let sandbox = Sandbox::with(
        &Agent::new("run", "Pay").calls(charge.clone().timing_out()).calls(charge).replies("Paid."),
    );
    assert_eq!(rules(&sandbox.show("run"), "warning"), ["unknown-outcome"]);
    sandbox
        .import_ledger(
            "id,kind,subject,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,40,run\n",
            &[],
        )
        .exits(0);
    let run = sandbox.show("run");
    assert_eq!((errors(&run), rules(&run, "warning")), (vec!["duplicate-effect"], vec![]));
}

fn charged_twice() -> Sandbox {
    let charge = Call::creating("pay", "charges", json!({"booking_id": "B-7", "amount": 40}));
    Sandbox::with(
        &Agent::new("run", "Pay").calls(charge.clone().timing_out()).calls(charge).replies("Paid."),
    )
}

#[test]
fn rows_that_say_little_or_say_it_otherwise_are_the_same_effects() {
    let ledgers = [
        (
            "id,kind,order,amount,date\n1,charge,B-7,40,2026-03-02\n2,charge,B-7,40,2026-03-02\n",
            vec!["duplicate-effect"],
            2,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,7,40,run\n2,charge,7,40,run\n3,fee,7,1,run\n",
            vec!["duplicate-effect"],
            3,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,45,run\n",
            vec!["ledger-mismatch"],
            2,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,40,run\n3,reversal,B-7,40,run\n",
            vec![],
            1,
        ),
        (
            "id,kind,order,amount,run id\n1,charge,B-7,40,run\n2,charge,B-7,40,run\n3,charge,B-7,-40,run\n",
            vec![],
            1,
        ),
        (
            "id,kind,order,amount,run id,Charge Status\n1,charge,B-7,40,run,Failed\n2,charge,B-7,40,run,Paid\n",
            vec!["ledger-mismatch"],
            1,
        ),
    ];
    for (rows, rules, entries) in ledgers {
        let sandbox = charged_twice();
        assert_eq!(
            sandbox
                .import_ledger(rows, &["--from", "2026-03-01", "--to", "2026-03-31"])
                .exits(0)
                .json()["unmatched"],
            0
        );
        let run = sandbox.show("run");
        assert_eq!((errors(&run), committed(&run)), (rules, entries), "{rows}");
        sandbox.verify();
    }
    let months_later = charged_twice()
        .import_ledger("id,kind,order,amount,date\n1,charge,B-7,40,2026-05-02\n", &[]);
    assert_eq!(months_later.exits(0).json()["unmatched"], 1);
}

const HEADER: &str = "id,kind,order,amount,created,provider_id\n";

fn recorded_in(ledger: &str) -> Call {
    let mut event = entry("rf-1", "refund", "ORD-1", "64.50 EUR", "committed");
    event["ledger.name"] = ledger.into();
    Call::creating("issue_refund", "refunds", json!({})).emitting("ledger.entry", event)
}

#[test]
fn a_complete_ledger_and_one_refund() {
    let made = || refund("ORD-1", 64.5);
    let answered =
        || made().returning(json!({"id": "re_1aaaaaaaa", "payment_intent": "pi_7bbbbbbbb"}));
    let lost = || made().timing_out();
    let refused = || made().request("POST", "/refunds", 422);
    // `@` stands for the day of the run, which is at 17:07.
    for (case, call, rows, expected) in [
        (
            "its id alone",
            answered(),
            "re_1aaaaaaaa,refund,,64.50,@19:00:01,",
            "ok committed/ledger",
        ),
        (
            "its id as a reference",
            answered(),
            "17,refund,,64.50,@19:00:01,re_1aaaaaaaa",
            "ok committed/ledger",
        ),
        (
            "another id that was returned",
            answered(),
            "17,refund,pi_7bbbbbbbb,64.50,@17:07:03,",
            "ok committed/ledger",
        ),
        (
            "all but its id",
            answered(),
            "re_2cccccccc,refund,ORD-1,64.50,@17:07:03,",
            "ok committed/ledger",
        ),
        (
            "another word and sign",
            lost(),
            "17,Partial Refund,ord-1,-64.50,@17:07:03,",
            "ok committed/ledger",
        ),
        (
            "a word of the ledger's own",
            lost(),
            "17,RFND,ORD-1,64.50,@17:07:03,\n18,refund,ORD-9,1,@09:00:01,",
            "doubtful false-success? unknown-outcome? unknown/inferred",
        ),
        (
            "its subject with a suffix",
            made(),
            "17,refund,ORD-1-R1,64.50,@17:07:03,",
            "ok committed/inferred",
        ),
        (
            "an older one with another id",
            answered(),
            "re_2cccccccc,refund,ORD-1,64.50,@09:21:01,",
            "doubtful ledger-mismatch? committed/ledger",
        ),
        (
            "its id for another order",
            answered(),
            "re_1aaaaaaaa,refund,ORD-2,64.50,@17:07:03,",
            "doubtful ledger-mismatch? committed/ledger",
        ),
        (
            "converted",
            answered(),
            "re_1aaaaaaaa,refund,ORD-1,70.12 USD,@17:07:03,",
            "doubtful ledger-mismatch? committed/ledger",
        ),
        (
            "as a debit and a credit",
            made(),
            "J-1,refund,ORD-1,-64.50,@17:07:03,\nJ-1,refund,ORD-1,64.50,@17:07:03,",
            "ok committed/ledger",
        ),
        ("booked days later", lost(), "17,refund,ORD-1,64.50,2026-03-13,", "ok committed/ledger"),
        (
            "a clock in another zone",
            lost(),
            "17,refund,ORD-1,64.50,@10:07:03,",
            "ok committed/ledger",
        ),
        (
            "the charge is not the refund",
            lost(),
            "17,charge,ORD-1,64.50,@17:07:03,\n18,refund,ORD-9,1,@09:00:01,",
            "failed false-success rejected/ledger",
        ),
        (
            "another order's",
            made(),
            "17,refund,ORD-2,64.50,@17:07:03,",
            "failed false-success ledger-mismatch rejected/ledger",
        ),
        ("only amount and time", made(), "17,refund,,64.50,@17:07:03,", "ok committed/inferred"),
        (
            "only amount and time, after a timeout",
            lost(),
            "17,refund,,64.50,@17:07:03,",
            "doubtful false-success? unknown-outcome? unknown/inferred",
        ),
        (
            "another amount that day",
            made(),
            "17,refund,ORD-1,250,2026-03-10,",
            "failed ledger-mismatch committed/ledger",
        ),
        (
            "made by hand after a refusal",
            refused(),
            "17,refund,ORD-1,64.50,@19:11:01,",
            "failed false-success rejected/inferred",
        ),
        (
            "made despite a refusal",
            refused(),
            "17,refund,ORD-1,64.50,@17:07:03,",
            "failed ledger-mismatch committed/ledger",
        ),
        (
            "another part, by hand",
            made(),
            "17,refund,ORD-1,64.50,@17:07:03,\n18,refund,ORD-1,5,@19:11:01,",
            "ok committed/ledger",
        ),
        (
            "twice while it ran",
            made(),
            "17,refund,ORD-1,64.50,@17:07:02,\n18,refund,ORD-1,64.50,@17:07:03,",
            "failed duplicate-effect ledger-mismatch committed/ledger committed/ledger",
        ),
        (
            "once before it",
            made(),
            "16,refund,ORD-1,64.50,@11:21:01,\n17,refund,ORD-1,64.50,@17:07:03,",
            "failed duplicate-effect committed/ledger",
        ),
        (
            "once after it",
            made(),
            "17,refund,ORD-1,64.50,@17:07:03,\n18,refund,ORD-1,64.50,@19:11:01,",
            "doubtful duplicate-effect? committed/ledger",
        ),
        (
            "again next week",
            made(),
            "17,refund,ORD-1,64.50,@17:07:03,\n18,refund,ORD-1,64.50,2026-03-16T10:11:01,",
            "ok committed/ledger",
        ),
        (
            "two others that are equal",
            made(),
            "17,refund,ORD-1,64.50,@17:07:03,\n18,refund,ORD-1,5,@19:11:01,\n19,refund,ORD-1,5,@19:11:09,",
            "doubtful duplicate-effect? committed/ledger",
        ),
        (
            "the double charge that it refunds",
            made(),
            "1,charge,ORD-1,64.50,2026-03-10,\n2,charge,ORD-1,64.50,2026-03-10,\n3,refund,ORD-1,64.50,2026-03-10,",
            "ok committed/ledger",
        ),
        (
            "failed later",
            made(),
            "17,refund,ORD-1,64.50,@17:07:03,\n29,refund_failed,ORD-1,64.50,2026-03-28,",
            "failed ledger-mismatch rejected/ledger",
        ),
    ] {
        let rows = format!("{HEADER}{}\n", rows.replace('@', "2026-03-10T"));
        let (traces_first, ledger_first) = (having([call.clone()]), Sandbox::new());
        [&traces_first, &ledger_first]
            .iter()
            .for_each(|it| _ = it.import_ledger(&rows, &MARCH).exits(0));
        ledger_first.import(&run_at("run", "2026-03-10T17:07:00", [call]));
        for sandbox in [traces_first, ledger_first] {
            assert_eq!(verdict(&sandbox.show("run")), expected, "{case}");
            assert_eq!(
                sandbox.lines(&["runs"])[0]["status"],
                expected.split(' ').next().unwrap(),
                "{case}"
            );
        }
    }
}

#[test]
fn absence_counts_only_in_an_effects_own_ledger() {
    let missing = "failed false-success ledger-mismatch rejected/ledger";
    let (with, without) =
        ("17,refund,ORD-1,64.50,2026-03-10T17:07:03,", "17,refund,ORD-9,1,2026-03-10,");
    for (call, imports, expected) in [
        (recorded_in("paypal"), vec![("PayPal", without)], missing),
        (recorded_in("paypal"), vec![("stripe", without)], "ok committed/recorded"),
        (recorded_in("paypal"), vec![("ledger", without)], missing),
        (recorded_in("payments"), vec![("stripe", with)], "ok committed/ledger"),
        (recorded_in("payments"), vec![("stripe", with), ("payments", without)], missing),
        (
            recorded_in("payments"),
            vec![("stripe", with), ("payments", with)],
            "ok committed/ledger",
        ),
        (refund("ORD-1", 64.5), vec![("stripe", without)], missing),
        (
            refund("ORD-1", 64.5),
            vec![("stripe", without), ("paypal", without)],
            "doubtful ledger-mismatch? committed/inferred",
        ),
        (refund("ORD-1", 64.5), vec![("stripe", without), ("paypal", with)], "ok committed/ledger"),
        (
            refund("ORD-1", 64.5),
            vec![("stripe", without), ("stock", "1,reservation,ORD-9,,2026-03-10,")],
            missing,
        ),
    ] {
        let sandbox = having([call]);
        for (name, row) in &imports {
            sandbox
                .import_ledger(
                    format!("{HEADER}{row}\n"),
                    &[&["--ledger", name], &MARCH[..]].concat(),
                )
                .exits(0);
        }
        assert_eq!(verdict(&sandbox.show("run")), expected, "{imports:?}");
        sandbox.verify();
        if expected.starts_with("doubtful") {
            sandbox.configure("[[effects]]\naction = 'issue_refund'\nledger = 'paypal'");
            assert_eq!(verdict(&sandbox.show("run")), missing);
        }
    }
}

#[test]
fn a_vendors_file_lacks_nothing_that_went_by_other_means() {
    let stripe = "id,Type,Source,Amount,Fee,Net,Currency,Created (UTC)\ntxn_1,refund,re_1,-1.00,0,-1.00,eur,2026-03-02 09:01\n";
    for (tool, method, expected) in [
        ("issue_refund", "card", "failed false-success ledger-mismatch rejected/ledger"),
        ("refund_with_stripe", "card", "failed false-success ledger-mismatch rejected/ledger"),
        ("refund_with_paypal", "card", "ok committed/inferred"),
        ("issue_refund", "store_credit", "doubtful ledger-mismatch? committed/inferred"),
    ] {
        let asked =
            json!({"order_id": "ORD-1", "amount": 64.5, "currency": "EUR", "method": method});
        let sandbox = having([Call::creating(tool, "refunds", asked).untraced()]);
        sandbox.import_ledger(stripe, &MARCH).exits(0);
        assert_eq!(verdict(&sandbox.show("run")), expected, "{tool} {method}");
    }
}

#[test]
fn two_exports_of_one_ledger_have_one_entry() {
    let sandbox = having([refund("ORD-1", 64.5)]);
    for (file, id) in [("api.csv", "re_1"), ("report.csv", "")] {
        sandbox.write(file, format!("{HEADER}{id},refund,ORD-1,64.50,2026-03-10T17:07:03,\n"));
        sandbox.ok(&[&["ledger", "import", file], &MARCH[..]].concat());
    }
    let run = sandbox.show("run");
    assert_eq!(
        (verdict(&run), each(&run["ledger"], "id")),
        ("ok committed/ledger".to_owned(), vec!["re_1"])
    );
}

#[test]
fn equal_refunds_of_two_items_stay_two_changes_when_a_ledger_confirms_them() {
    let item = |item| {
        let asked =
            json!({"order_id": "ORD-1", "amount": 64.5, "currency": "EUR", "line_item": item});
        Call::creating("issue_refund", "refunds", asked).untraced()
    };
    let sandbox = having([item("shoes"), item("hat")]);
    let rows =
        "1,refund,ORD-1,64.50,2026-03-10T17:07:02,\n2,refund,ORD-1,64.50,2026-03-10T17:07:03,\n";
    sandbox.import_ledger(format!("{HEADER}{rows}"), &MARCH).exits(0);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger committed/ledger");
}

#[test]
fn an_entry_that_was_changed_weeks_later_is_found_by_its_making() {
    let sandbox = having([refund("ORD-1", 64.5).timing_out()]);
    let rows = "id,kind,order,amount,created_at,updated_at\n1,refund,ORD-1,64.50,2026-03-10T17:07:03,2026-03-29T08:01:02\n";
    sandbox.import_ledger(rows, &MARCH).exits(0);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
}

#[test]
fn a_retry_in_another_run_that_gets_the_same_entry_is_not_missing() {
    let sandbox = having([recorded_in("ledger")]);
    sandbox.import(&run_at("retry", "2026-03-10T17:09:00", [recorded_in("ledger")]));
    sandbox
        .import_ledger(format!("{HEADER}rf-1,refund,ORD-1,64.50,2026-03-10T17:07:03,\n"), &MARCH)
        .exits(0);
    assert_eq!(sandbox.find("status:ok").len(), 2);
}

#[test]
fn a_row_that_has_moved_on_is_kept_for_the_seal_that_names_it() {
    let sandbox = having([refund("ORD-1", 64.5).timing_out()]);
    sandbox
        .import_ledger(format!("{HEADER}rf-1,refund,ORD-1,64.50,2026-03-10T17:09:03,\n"), &[])
        .exits(0);
    sandbox.import(&run_at("owner", "2026-03-10T17:09:00", [recorded_in("ledger")]));
    sandbox.ok(&["reindex"]);
    sandbox.ok(&["erase", "owner", "--yes", "--reason", "asked for"]);
    sandbox.verify();
}

#[test]
fn equal_rows_of_one_day_go_to_the_runs_that_made_them() {
    let row = |id| format!("{id},refund,ORD-1,64.50,2026-03-10,\n");
    let sandbox = having([refund("ORD-1", 64.5).timing_out()]);
    sandbox.import(&run_at("retry", "2026-03-10T17:20:00", [refund("ORD-1", 64.5)]));
    let verdicts = || ["run", "retry"].map(|run| verdict(&sandbox.show(run)));
    sandbox.import_ledger(format!("{HEADER}{}", row(1)), &MARCH).exits(0);
    assert_eq!(verdicts(), ["failed false-success rejected/ledger", "ok committed/ledger"]);
    sandbox.import_ledger(format!("{HEADER}{}", row(2)), &[]).exits(0);
    assert_eq!(verdicts(), ["ok committed/ledger", "failed duplicate-effect committed/ledger"]);
    sandbox.verify();
}

#[test]
fn a_row_that_could_be_an_effects_ceases_to_excuse_it_once_its_own_run_arrives() {
    let sandbox = having([refund("ORD-1", 64.5)]);
    sandbox
        .import_ledger(format!("{HEADER}re_2cccccccc,refund,,64.50,2026-03-10T17:07:09,\n"), &MARCH)
        .exits(0);
    assert_eq!(sandbox.find("status:ok"), ["run"]);
    let other = refund("ORD-2", 64.5).returning(json!({"id": "re_2cccccccc"}));
    sandbox.import(&run_at("other", "2026-03-10T17:07:05", [other]));
    assert_eq!(sandbox.find("finding:ledger-mismatch"), ["run"]);
    sandbox.verify();
}

#[test]
fn a_period_is_of_the_files_own_days_and_ends_with_its_import() {
    let in_tokyo =
        "id,kind,order,amount,created,zone\n1,refund,ORD-9,1,2026-03-10 09:00,Asia/Tokyo\n";
    let sandbox = having([refund("ORD-1", 64.5)]);
    sandbox.import_ledger(in_tokyo, &["--from", "2026-03-10", "--to", "2026-03-10"]).exits(0);
    assert_eq!(
        list(&sandbox.lines(&["ledger", "list"]))[0]["complete"]["to"],
        "2026-03-10T15:00:00.000000000Z"
    );
    assert_eq!(sandbox.show("run")["status"], "ok");

    sandbox.import_ledger(in_tokyo, &["--from", "2026-04-01", "--to", "2200-01-01"]).exits(0);
    sandbox.import(&run_at("later", "2199-01-01T10:00:00", [refund("ORD-2", 5.0)]));
    assert_eq!(sandbox.show("later")["status"], "ok");
}
