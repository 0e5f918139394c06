//! What a bundle proves of the runs that it leaves out, and where erased runs stay.

use runproof::chain::format::Audit;
use runproof::chain::{Kind, Position};
use runproof::store::{Location, Store};
use serde_json::{Value, json};

use crate::bundles::disclosed;
use crate::support::forging::{Files, change_contents, change_lines, lines_of};
use crate::support::telemetry::{Span, nanos, now, request, rfc3339, root, span};
use crate::support::verifiers::Verifier;
use crate::support::{Agent, Call, Sandbox, each, files_in, holds, list, project};

const DAY: i64 = 86_400_000;
const MARCH: [&str; 4] = ["--since", "2026-03-01", "--until", "2026-03-31"];

/// A run on some day after the 2nd of March.
fn on_day(number: u128, id: &str, day: i64) -> Span {
    root(number, id).during(day * DAY, day * DAY + 1_000)
}

/// Five runs in March, of which two failed and one was erased, and one on each side of it.
fn quarter() -> Sandbox {
    let sandbox = Sandbox::with(&[
        on_day(1, "february-secret", -10),
        on_day(2, "fine-1", 1),
        on_day(3, "broken-1", 2).failed("it broke"),
        on_day(4, "fine-2", 3),
        on_day(5, "gone", 4),
        on_day(6, "april-secret", 40),
    ]);
    sandbox.import(&[on_day(7, "broken-2", 5).failed("it broke")]);
    sandbox.ok(&["erase", "gone", "--yes", "--reason", "asked"]);
    sandbox
}

fn export(sandbox: &Sandbox, name: &str, query: &[&str]) -> Value {
    sandbox.json(&[&["export", "--out", name], &MARCH[..], query].concat())
}

/// Takes runs out of a bundle's list, as if they had never been.
fn without(files: &mut Files, prefix: &str) {
    change_contents(files, |contents| {
        let runs = contents["runs"].as_array_mut().unwrap();
        runs.retain(|run| !run["correlation_id"].as_str().unwrap().starts_with(prefix));
    });
}

fn hand_picking_is_caught_by(verifier: Verifier) {
    let sandbox = quarter();
    export(&sandbox, "whole.zip", &[]);
    export(&sandbox, "narrowed.zip", &["-status:failed"]);
    let whole = lines_of(&sandbox.unzip("whole.zip"), "contents.json").remove(0);
    let seals_of = |prefix: &str| {
        let own = |run: &&Value| run["correlation_id"].as_str().unwrap().starts_with(prefix);
        Vec::from_iter(list(&whole["runs"]).iter().filter(own).map(|run| run["record"].clone()))
    };
    let population = |files: &mut Files, change: &dyn Fn(&mut Value)| {
        change_contents(files, |contents| change(&mut contents["population"]));
    };
    let as_others = |files: &mut Files| {
        without(files, "broken");
        population(files, &|it| {
            it["census"]["others"].as_array_mut().unwrap().extend(seals_of("broken"))
        });
    };

    sandbox.forge("narrowed.zip", "unstated.zip", |files| {
        population(files, &|it| (it["narrowed"], it["omitted"]) = (false.into(), 0.into()));
    });
    sandbox.forge("whole.zip", "unlisted.zip", |files| without(files, "broken"));
    sandbox.forge("whole.zip", "as-others.zip", as_others);
    sandbox.forge("whole.zip", "cut-short.zip", |files| {
        without(files, "broken-2");
        population(files, &|it| it["census"]["end"] = 5.into());
    });
    sandbox.forge("whole.zip", "other-header.zip", |files| {
        files.get_mut("headers.bin").unwrap()[60] ^= 1
    });
    sandbox.forge("whole.zip", "no-erasure.zip", |files| {
        let erasure = sandbox.lines(&["history"])[1]["record"].clone();
        change_lines(files, "records.jsonl", |lines| lines.retain(|it| it["position"] != erasure));
    });
    let names = [
        "whole",
        "narrowed",
        "unstated",
        "unlisted",
        "as-others",
        "cut-short",
        "other-header",
        "no-erasure",
    ];
    let names = names.map(|name| format!("{name}.zip"));
    let said = verifier.judge(&sandbox, &names.each_ref().map(|name| vec![name.as_str()]));
    assert_eq!(
        Vec::from_iter(said.iter().map(|it| it.code)),
        [0, 0, 1, 1, 1, 1, 1, 1],
        "{said:#?}"
    );
    let stated =
        |at: usize| ["complete", "omitted"].map(|it| said[at].json["population"][it].clone());
    assert_eq!(json!([stated(0), stated(1)]), json!([[true, 0], [false, 2]]));
    assert_eq!(
        said[0].json["population"]["proof"]["chained_outside"],
        json!(["fine-1", "broken-1", "fine-2", "broken-2"])
    );
}

#[test]
fn a_hand_picked_period_says_so_or_does_not_verify() {
    hand_picking_is_caught_by(Verifier::Own);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES and Chromium"]
fn the_other_verifiers_agree() {
    [Verifier::Python, Verifier::Browser].into_iter().for_each(hand_picking_is_caught_by);
}

#[test]
fn the_proof_holds_no_text_of_other_periods_and_the_report_says_what_is_left_out() {
    let sandbox = quarter();
    let exported = export(&sandbox, "whole.zip", &["--mask"]);
    let proof = &sandbox.json(&["verify", "whole.zip"])["population"]["proof"];
    assert_eq!((&exported["runs"], &exported["proof_bytes"]), (&json!(5), &proof["bytes"]));
    assert!(!holds(&disclosed(&sandbox, "whole.zip"), "-secret"));

    export(&sandbox, "narrowed.zip", &["-status:failed"]);
    sandbox.run(&["verify", "narrowed.zip"]).exits(0).says("it leaves out 2 runs");
    let report = &sandbox.unzip("narrowed.zip")["report.html"];
    assert!(holds(report, "leaves out 2 runs of the period</b>, of which 2 failed"));
    export(&sandbox, "one.zip", &["fine-1"]);
    assert!(holds(
        &sandbox.unzip("one.zip")["report.html"],
        "leaves out 4 runs of the period</b>. "
    ));
}

#[test]
fn a_later_seal_cannot_move_a_run_out_of_its_period() {
    let sandbox = quarter();
    let store = Store::open(&Location::new(sandbox.path("store"), None)).unwrap();
    let (record, first) = store.snapshot().unwrap().seals("broken-1").unwrap().remove(0);
    let (start, end) = (nanos(-20 * DAY), nanos(-19 * DAY));
    let moved =
        Audit { revision: 2, previous: record.position.0, added: Vec::new(), start, end, ..first };
    let Position(moved) = sandbox.writer().push(Kind::Audit, &moved).unwrap();
    export(&sandbox, "whole.zip", &[]);
    sandbox.forge("whole.zip", "moved.zip", |files| {
        without(files, "broken-1");
        change_contents(files, |it| {
            it["population"]["census"]["others"].as_array_mut().unwrap().push(moved.into())
        });
    });
    sandbox.run(&["verify", "moved.zip"]).exits(1).says("runs are left out");
}

#[test]
fn renamed_runs_runs_under_way_and_loose_logs_leave_a_period_complete() {
    let sandbox = Sandbox::new();
    // Each is sealed under its trace's id, and then gets its root.
    let parts = [(1, 1), (2, -10)]
        .map(|(trace, day)| span(trace, 2, "part").under(1).during(day * DAY, day * DAY + 9));
    sandbox.import(&parts);
    sandbox.ok(&["export", "--out", "unfinished.zip"]);
    sandbox.import(&[
        on_day(1, "march", 1),
        on_day(2, "february-secret", -10),
        root(3, "timeless").during(0, 0),
    ]);
    let served = sandbox.serve();
    served.send(&[span(4, 2, "under way").under(1).during(now(), now())]);
    let log = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": {"stringValue": "loose"}}]}]}]});
    sandbox.import_bytes(log.to_string());

    assert_eq!(export(&sandbox, "march.zip", &[])["runs"], 2);
    assert_eq!(sandbox.json(&["verify", "march.zip"])["population"]["complete"], true);
    assert!(!holds(&disclosed(&sandbox, "march.zip"), "-secret"));
    assert_eq!(sandbox.json(&["status"])["unsealed"], 1);
    sandbox.ok(&["export", "--out", "all.zip"]);
    let all = &sandbox.json(&["verify", "all.zip"])["population"];
    assert_eq!(json!([all["complete"], all["proof"]["loose_logs"]]), json!([true, 1]));
}

#[test]
#[ignore = "needs RUNPROOF_TEST_FAKETIME, RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES and Chromium"]
fn the_runs_on_which_the_two_clocks_differ_are_listed_and_an_early_bundle_is_not_complete() {
    let sandbox = Sandbox::new();
    // A run's id, and how many days ago it happened and was chained.
    let runs = [
        ("before", 70, 70),
        ("old-news", 65, 50),
        ("timely", 45, 45),
        ("after", 20, 20),
        ("late", 40, 10),
    ];
    let [since, until] = [60, 30].map(|days| rfc3339(now() - days * DAY));
    let export = |name| ["export", "--since", &since, "--until", &until, "--out", name];
    for (number, (id, happened, chained)) in (1..).zip(runs) {
        let at = now() - happened * DAY;
        sandbox.write("input", request(&[root(number, id).during(at, at + 1)]));
        sandbox.on_day(-chained, &["import", "input"]).exits(0);
        if id == "timely" {
            sandbox.on_day(-chained, &export("early.zip")).exits(0);
        }
    }
    sandbox.ok(&export("whole.zip"));
    let report = &sandbox.unzip("whole.zip")["report.html"];
    assert!(
        holds(report, "old-news") && !holds(report, "<bdi>before") && !holds(report, "<bdi>after")
    );
    for verifier in Verifier::ALL {
        let said = verifier.judge(&sandbox, &[vec!["whole.zip"], vec!["early.zip"]]);
        let [whole, early] = [0, 1].map(|at| &said[at].json["population"]);
        let others = list(&whole["proof"]["happened_outside"]).len();
        assert_eq!(
            json!([
                whole["complete"],
                whole["proof"]["chained_outside"],
                others,
                early["complete"]
            ]),
            json!([true, ["late"], 1, false]),
            "{verifier:?}"
        );
        assert_eq!(each(&said[0].json["late"], "correlation_id"), ["late"]);
    }
}

#[test]
fn an_erased_run_stays_in_its_period_and_is_counted() {
    let sandbox = quarter();
    let in_march = |command: &[&str]| sandbox.run(&[&["--json"], command, &MARCH].concat());
    assert_eq!(
        each(&json!([in_march(&["runs", "status:erased"]).json()]), "correlation_id"),
        ["gone"]
    );
    assert_eq!(sandbox.lines(&["runs", "--since", "1d"]), json!([]));
    let [checked, measured] = ["check", "metrics"].map(|command| in_march(&[command]).json());
    assert_eq!(
        json!([checked["checked"], checked["erased"], measured["erased"]]),
        json!([4, 1, 1])
    );
    sandbox.run(&["check"]).says("Not checked: 1 erased run.");
    sandbox.run(&["check", "gone"]).exits(2).says("were erased");
    sandbox.verify();
}

#[test]
fn only_runs_that_were_erased_with_their_ids_are_said_to_be_in_no_count() {
    let sandbox = quarter();
    let warning = || {
        export(&sandbox, "march.zip", &["--force"]);
        let report = String::from_utf8(sandbox.unzip("march.zip").remove("report.html").unwrap());
        let found = regex::Regex::new(r"Up to (\d+) runs? of the period").unwrap();
        found.captures(&report.unwrap()).map(|groups| groups[1].to_owned())
    };
    assert_eq!(warning(), None);
    for (id, forgotten) in [("gone", "1"), ("fine-1", "2")] {
        sandbox.ok(&["erase", id, "--forget", "--yes", "--reason", "asked"]);
        assert_eq!(warning().unwrap(), forgotten);
    }
}

#[test]
fn a_run_that_a_duplicate_brings_from_another_period_is_in_no_total() {
    let refund = |id: &str, at: i64| {
        let asked = json!({"order_id": "ORD-1", "amount": 700, "currency": "EUR"});
        let call = Call::creating("issue_refund", "refunds", asked).keyed(id);
        let agent = Agent::starting(id, "Refund ORD-1", at).with(json!({"user.id": "ann"}));
        agent.calls(call).replies("It is refunded.")
    };
    let midnight = -DAY - 9 * 3_600_000;
    let sandbox = Sandbox::with(
        &[refund("february", midnight - 60_000), refund("march", midnight + 1)].concat(),
    );
    assert_eq!(export(&sandbox, "march.zip", &[])["runs"], 2);
    let report = &sandbox.unzip("march.zip")["report.html"];
    assert!(holds(report, "<b>1</b> run<") && holds(report, "Runs of other periods"));
    assert!(holds(report, "</b> in 1 entry") && !holds(report, "in 2 entries"));
    let proof = &sandbox.json(&["verify", "march.zip"])["population"]["proof"];
    assert_eq!(proof["chained_outside"], json!(["march"]));
}

#[test]
fn a_run_that_format_1_erased_is_placed_by_when_it_was_chained() {
    let (sandbox, frozen) = (Sandbox::new(), project("fixtures/formats/1"));
    for file in files_in(&frozen) {
        sandbox.write(file.strip_prefix(&frozen).unwrap(), std::fs::read(&file).unwrap());
    }
    let run = sandbox.json(&["show", &sandbox.find("status:erased")[0]]);
    let [chained, erased] =
        [&run["chained"]["last"], &run["erasure"]["time"]].map(|it| it.as_str().unwrap());
    assert!(chained < erased);
    let found = |flag| list(&sandbox.lines(&["runs", "status:erased", flag, erased])).len();
    assert_eq!([found("--until"), found("--since")], [1, 0]);
}
