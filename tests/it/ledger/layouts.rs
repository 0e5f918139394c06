//! The files in `fixtures/ledgers`, one in each of the main layouts.

use serde_json::{Value, json};

use super::{MARCH, having, refund, verdict};
use crate::support::{Sandbox, files_in, list, project};

/// Each file's ledger, and its rows: id, kind, amount, currency, state, and time in March.
const FILES: &[(&str, &str, &[&str])] = &[
    (
        "adyen-accounting.csv",
        "adyen",
        &[
            "ZC4R4RBFJGXXGN82 charge 200 EUR committed 05T02:10:44",
            "KHQC5N7G84BLNK43 refund 64.5 EUR committed 10T17:07:03",
            "WNS7WQ756L2GWR82 refund 10 EUR committed 10T17:07:04",
            "WNS7WQ756L2GWR82 refund 10 EUR rejected 13T06:21:09",
        ],
    ),
    (
        "adyen-settlement.csv",
        "adyen",
        &[
            "ZC4R4RBFJGXXGN82 charge 200 EUR committed 05T02:10:44",
            "KHQC5N7G84BLNK43 refund 64.5 EUR committed 12T03:02:19",
            "WNS7WQ756L2GWR82 refund 10 EUR committed 12T03:02:19",
            "JJJ7WQ756L2GWR82 refund 10 EUR rejected 25T03:11:52",
            "Transaction Fees March 2026 fee 1.8 USD committed 31T03:00:07",
        ],
    ),
    (
        "camt.xml",
        "bank",
        &[
            "B-771 bank debit 64.5 EUR committed 11T00:00:00",
            "B-771/2 bank debit 10 EUR committed 11T00:00:00",
            "B-802 bank debit 10 EUR rejected 16T00:00:00",
        ],
    ),
    (
        "mt940.sta",
        "bank",
        &[
            "- bank debit 64.5 EUR committed 11T00:00:00",
            "- bank debit 10 EUR committed 11T00:00:00",
            "- bank debit 10 EUR rejected 16T00:00:00",
            "- bank credit 3.25 EUR reversed 17T00:00:00",
        ],
    ),
    (
        "ofx.ofx",
        "bank",
        &[
            "9001 bank credit 200 EUR committed 04T00:00:00",
            "9002 bank debit 64.5 EUR committed 10T17:07:03",
        ],
    ),
    (
        "paypal-activity.csv",
        "paypal",
        &[
            "7KD10573TU2290841 payment 200 EUR committed 2026-02-27T09:12:40",
            "2RX55102MB7783310 refund 64.5 EUR committed 10T17:07:03",
            "9HV20844LL1160522 refund received 15 EUR committed 11T15:30:12",
        ],
    ),
    (
        "paypal-german.csv",
        "paypal",
        &[
            "7KD10573TU2290841 payment 1200 EUR committed 04T09:12:40",
            "2RX55102MB7783310 refund 64.5 EUR committed 10T17:07:03",
        ],
    ),
    ("paypal-search.json", "paypal", &["2RX55102MB7783310 refund 64.5 EUR committed 10T17:07:03"]),
    (
        "shopify-orders.csv",
        "shopify",
        &[
            "5512340001 charge 200 EUR committed 04T09:12:40",
            "5512340001 refunds refund 64.5 EUR committed -",
        ],
    ),
    (
        "shopify-payouts.csv",
        "shopify",
        &["- charge 200 EUR committed 04T09:12:40", "- refund 64.5 EUR committed 10T17:07:03"],
    ),
    (
        "shopify-transactions.csv",
        "shopify",
        &[
            "- charge 200 EUR committed 04T09:12:40",
            "- refund 64.5 EUR committed 10T17:07:03",
            "- refund 10 EUR rejected 10T17:07:04",
        ],
    ),
    (
        "square-refunds.json",
        "square",
        &[
            "Rt5Kd81PbZY_a1 refund 64.5 EUR committed 10T17:07:03",
            "Uw2Jc70QaYY_b2 refund 10 EUR rejected 10T17:07:03",
        ],
    ),
    (
        "square-transactions.csv",
        "square",
        &["- payment 200 - committed 04T09:12:40", "- refund 64.5 - committed 10T17:07:03"],
    ),
    (
        "stripe-balance.csv",
        "stripe",
        &[
            "ch_3Pa1 charge 200 EUR committed 04T09:12:00",
            "re_3Pa1 refund 64.5 EUR committed 10T17:07:00",
            "re_3Pa2 refund 10 EUR rejected 10T17:07:00",
            "re_3Pa2 refund 10 EUR committed 10T17:07:00",
            "txn_A5 fee 2 USD committed 11T01:01:00",
        ],
    ),
    (
        "stripe-itemized.csv",
        "stripe",
        &[
            "ch_3Pa1 charge 200 EUR committed 04T09:12:40",
            "re_3Pa1 refund 64.5 EUR committed 10T17:07:03",
            "re_3Pa2 refund 10 EUR committed 10T17:07:04",
            "re_3Pa2 refund 10 EUR rejected 19T08:01:02",
        ],
    ),
    (
        "stripe-payments.csv",
        "stripe",
        &[
            "ch_3Pa1 charge 200 EUR committed 04T09:12:40",
            "ch_3Pa1 refunds refund 64.5 EUR committed 10T17:07:03",
            "ch_3Pa3 charge 1030 EUR rejected 05T10:00:41",
        ],
    ),
    (
        "stripe-refunds.json",
        "stripe",
        &[
            "re_3Pa1 refund 64.5 EUR committed 10T17:07:03",
            "re_3Pa2 refund 10 EUR rejected 10T17:07:03",
            "re_3Pa3 refund 500 JPY pending 10T17:07:03",
            "re_3Pa4 refund 500 ISK committed 10T17:07:03",
        ],
    ),
];

fn content(file: &str) -> String {
    std::fs::read_to_string(project("fixtures/ledgers").join(file)).unwrap()
}

fn line(row: &Value) -> String {
    let members = ["id", "kind", "amount", "currency", "state", "time"]
        .map(|it| row[it].as_str().unwrap_or("-"));
    let line = members.join(" ").replace("2026-03-", "");
    line.rsplit_once('.')
        .filter(|_| line.ends_with('Z'))
        .map_or(line.clone(), |(to_second, _)| to_second.to_owned())
}

#[test]
fn each_is_read_with_no_flags() {
    assert_eq!(files_in(&project("fixtures/ledgers")).len(), FILES.len());
    for &(file, ledger, expected) in FILES {
        let sandbox = Sandbox::new();
        assert_eq!(
            sandbox.import_ledger(content(file), &[]).exits(0).json()["ledger"],
            ledger,
            "{file}"
        );
        let rows = sandbox.lines(&["ledger", "unmatched"]);
        assert_eq!(Vec::from_iter(list(&rows).iter().map(line)), expected, "{file}");
    }
}

#[test]
fn each_settles_a_timeout_and_shows_a_refund_that_failed() {
    for &(file, ..) in FILES {
        let content = content(file);
        let has_failure = content.contains("ORD-2");
        let failing = has_failure.then(|| refund("ORD-2", 10.0));
        let sandbox = having([refund("ORD-1", 64.5).timing_out()].into_iter().chain(failing));
        sandbox.import_ledger(content, &MARCH).exits(0);
        let run = sandbox.show("run");
        let expected = if has_failure {
            "failed ledger-mismatch committed/ledger rejected/ledger"
        } else {
            "ok committed/ledger"
        };
        // A list that has only a refund's last state does not show that it was once accepted.
        let found = verdict(&run).replace(" false-success", "").replace(" refused-write", "");
        assert_eq!(found, expected, "{file}");
        assert_eq!(
            ["kind", "subject", "amount"].map(|it| &run["ledger"][0][it]),
            ["refund", "ORD-1", "64.50"],
            "{file}"
        );
    }
}

#[test]
fn what_a_layout_cannot_show_is_not_held_against_a_run() {
    let verdict_by = |content: String, period: &[&str]| {
        let sandbox = having([refund("ORD-7", 3.0)]);
        sandbox.import_ledger(content, period).exits(0);
        verdict(&sandbox.show("run"))
    };
    let (missing, unharmed) =
        ("failed false-success ledger-mismatch rejected/ledger", "ok committed/inferred");
    let only = |file, word| {
        Vec::from_iter(
            content(file).lines().filter(|it| it.starts_with("id,") || it.contains(word)),
        )
        .join("\n")
    };
    assert_eq!(verdict_by(content("stripe-balance.csv"), &MARCH), missing);
    assert_eq!(
        verdict_by(r#"{"object": "list", "url": "/v1/refunds", "data": []}"#.to_owned(), &MARCH),
        missing
    );
    assert_eq!(verdict_by(only("stripe-balance.csv", ",charge,"), &MARCH), unharmed);
    assert_eq!(verdict_by(content("stripe-payments.csv"), &MARCH), unharmed);
    assert_eq!(verdict_by(content("mt940.sta"), &MARCH), missing);
    assert_eq!(verdict_by(content("mt940.sta").replace("432,25", "429,25"), &MARCH), unharmed);
    let to_next_day = ["--from", "2026-03-01", "--to", "2026-03-11"];
    assert_eq!(
        verdict_by(content("camt.xml"), &to_next_day),
        "doubtful ledger-mismatch? committed/inferred"
    );
}

#[test]
fn a_refund_that_fails_later_is_not_the_agents_fault() {
    for file in ["stripe-balance.csv", "stripe-refunds.json"] {
        let sandbox = having([refund("ORD-2", 10.0).returning(json!({"id": "re_3Pa2"}))]);
        sandbox.import_ledger(content(file), &[]).exits(0);
        let run = sandbox.show("run");
        assert_eq!(verdict(&run), "failed ledger-mismatch rejected/ledger", "{file}");
        assert_eq!(run["findings"][0]["owner"], "stripe");
    }
}

#[test]
fn a_statement_that_breaks_off_is_refused() {
    for file in ["camt.xml", "ofx.ofx"] {
        let content = content(file);
        let cut = &content[..content.trim_end().rfind('\n').unwrap()];
        Sandbox::new().import_ledger(cut, &[]).exits(2).says("breaks off");
    }
}

#[test]
fn an_export_that_was_saved_again_gives_the_same_rows() {
    let rows = |content: String| {
        let sandbox = Sandbox::new();
        sandbox.import_ledger(content, &[]).exits(0);
        sandbox.lines(&["ledger", "unmatched"])
    };
    for (file, typed, retyped) in [
        ("paypal-german.csv", "Rück", "Ru\u{308}ck"),
        ("square-transactions.csv", "Pacific Time", "Pacific\u{a0}Time"),
        ("stripe-itemized.csv", "payment_metadata[order_id]", "Payment Metadata Order Id"),
        ("stripe-balance.csv", "Radar,,\n", "Radar,,\nTotal,,,145.29,6.60,138.69,,,,135.50,\n"),
    ] {
        assert_eq!(rows(content(file).replace(typed, retyped)), rows(content(file)), "{retyped}");
    }
    let without_gross = content("adyen-settlement.csv").replace(",200.00,", ",NaN,");
    Sandbox::new().import_ledger(without_gross, &[]).exits(2).says("line 2: the amount");
}
