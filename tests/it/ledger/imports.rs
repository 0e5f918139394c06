//! Trying an import, listing and withdrawing imports, and doing so through a server.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{MARCH, having, refund, run_at, verdict};
use crate::support::{Sandbox, each, eventually, files_in, list, project};

const HEADER: &str = "id,kind,order,amount,created\n";
const OWN: &str = "e-1,refund,ORD-1,64.50,2026-03-10T17:07:03Z\n";
const OTHER: &str = "e-2,refund,ORD-9,1.50,2026-03-11T09:00:01Z\n";

/// Gives its id.
#[track_caller]
fn import(sandbox: &Sandbox, rows: &[&str], flags: &[&str]) -> String {
    let imported = sandbox.import_ledger(HEADER.to_owned() + &rows.concat(), flags).exits(0).json();
    imported["id"].as_str().unwrap().to_owned()
}

#[track_caller]
fn withdraw(sandbox: &Sandbox, id: &str) {
    sandbox.ok(&["ledger", "withdraw", id, "--reason", "the wrong file"]);
}

#[test]
fn a_dry_run_tells_what_would_match_and_stores_nothing() {
    let rows = format!(
        "id,Type,Order,Amount,Created,Colour\n{}",
        [&OWN.replace("64.50", "250"), OTHER].concat()
    );
    let flags = [&["--dry-run"], &MARCH[..]].concat();
    let empty = Sandbox::new();
    assert_eq!(empty.import_ledger(&rows, &flags).exits(0).json()["unmatched"], 2);
    assert!(!empty.path("store").exists());

    let sandbox = having([refund("ORD-1", 64.5)]);
    sandbox.import(&run_at("lacking", "2026-03-12T10:00:00", [refund("ORD-3", 7.0)]));
    let before = sandbox.ok(&["checkpoint"]);
    let preview = sandbox.import_ledger(&rows, &flags).exits(0).json();
    assert_eq!(
        ["matched", "unmatched", "runs_without_row"].map(|count| &preview[count]),
        [1, 1, 1]
    );
    assert_eq!(
        [&preview["examples"][0]["run"], &preview["examples"][0]["traced"]],
        ["run", "64.50 EUR"]
    );
    assert!(list(&preview["format"]["fields"]).contains(&json!(["subject", ["Order"]])));
    assert_eq!(preview["format"]["unread"], json!(["Colour"]));
    assert_eq!(sandbox.ok(&["checkpoint"]), before);
}

#[test]
fn a_withdrawal_takes_back_rows_and_period_and_the_file_can_come_again() {
    let sandbox = having([refund("ORD-1", 64.5)]);
    let is = |expected: &str| {
        let run = sandbox.show("run");
        assert_eq!((verdict(&run).as_str(), &run["sealed"]), (expected, &json!(true)));
        sandbox.verify();
    };
    let lacking = import(&sandbox, &[OTHER], &MARCH);
    is("failed false-success ledger-mismatch rejected/ledger");
    withdraw(&sandbox, &lacking);
    is("ok committed/inferred");
    assert_eq!(sandbox.lines(&["ledger", "unmatched"]), json!([]));

    let wrong = OWN.replace("64.50", "6.45");
    for _ in 0..2 {
        let id = import(&sandbox, &[&wrong], &[]);
        assert_eq!(import(&sandbox, &[&wrong], &[]), id);
        is("failed ledger-mismatch committed/ledger");
        withdraw(&sandbox, &id);
        is("ok committed/inferred");
    }
    let imports = sandbox.lines(&["ledger", "list"]);
    assert_eq!(
        Vec::from_iter(list(&imports).iter().map(|it| &it["withdrawn"]["reason"])),
        ["the wrong file"; 3]
    );
    assert_eq!(each(&sandbox.lines(&["history"]), "action"), ["withdrawal"; 3]);
    sandbox.run(&["ledger", "withdraw", &lacking, "--reason", "again"]).exits(2).says("already");
    sandbox.run(&["ledger", "withdraw", "1", "--reason", "a span"]).exits(2).says("no import 1");

    sandbox.ok(&["erase", "run", "--reason", "asked", "--yes"]);
    assert_eq!(sandbox.json(&["status"])["ledger_rows"], 1);
    sandbox.verify();
}

#[test]
fn a_row_counts_while_any_import_has_it() {
    let sandbox = having([refund("ORD-1", 64.5)]);
    let first = import(&sandbox, &[OWN], &[]);
    let second = import(&sandbox, &[OWN, OTHER], &MARCH);
    withdraw(&sandbox, &first);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
    withdraw(&sandbox, &second);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/inferred");
    sandbox.verify();
}

#[test]
fn an_import_of_format_1_is_listed_and_can_be_withdrawn() {
    let (sandbox, frozen) = (Sandbox::new(), project("fixtures/formats/1"));
    for file in files_in(&frozen) {
        sandbox.write(file.strip_prefix(&frozen).unwrap(), std::fs::read(&file).unwrap());
    }
    let from_ledgers = || {
        let runs = sandbox.all_runs().into_values();
        runs.flat_map(|run| list(&run["ledger"]).to_vec())
            .filter(|it| it["evidence"] == "ledger")
            .count()
    };
    let imports = sandbox.lines(&["ledger", "list"]);
    assert!(from_ledgers() > 0 && list(&imports).iter().any(|it| it["rows"].as_u64() > Some(0)));
    each(&imports, "id").into_iter().for_each(|id| withdraw(&sandbox, id));
    assert_eq!(from_ledgers(), 0);
    sandbox.verify();
}

#[test]
fn an_import_that_is_killed_counts_for_nothing_and_is_taken_up_again() {
    const ROWS: u64 = 30_000;
    let sandbox = having([refund("ORD-1", 64.5).timing_out()]);
    let others = (1..ROWS).map(|number| format!("x-{number},refund,X-{number},1.50,2026-03-11\n"));
    sandbox
        .write("large.csv", String::from_iter([HEADER.to_owned() + OWN].into_iter().chain(others)));
    let arguments = [&["ledger", "import", "large.csv"], &MARCH[..]].concat();
    let chain = sandbox.unguarded_chain();
    let records =
        || chain.query_row("SELECT count(*) FROM records", [], |row| row.get::<_, i64>(0)).unwrap();
    let before = records();
    let mut importing = sandbox.command(&arguments).stderr(Stdio::null()).spawn().unwrap();
    // Holding the lock keeps it from getting any further.
    let has_begun = || {
        chain.execute_batch("BEGIN IMMEDIATE").unwrap();
        records() > before || chain.execute_batch("ROLLBACK").is_err()
    };
    while !has_begun() {
        assert_eq!(importing.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
    importing.kill().and_then(|()| importing.wait()).unwrap();
    drop(chain);

    let stored = sandbox.json(&["status"])["ledger_rows"].as_u64().unwrap();
    assert!((1..ROWS).contains(&stored));
    assert_eq!(sandbox.show("run")["status"], "doubtful");
    assert_eq!(
        [sandbox.lines(&["ledger", "list"]), sandbox.lines(&["ledger", "unmatched"])],
        [json!([]), json!([])]
    );
    let again = sandbox.json(&arguments);
    assert_eq!([&again["rows"], &again["unmatched"]], [ROWS - stored, ROWS - 1]);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
}

#[test]
fn an_admin_imports_and_withdraws_through_a_server() {
    let sandbox = having([refund("ORD-1", 64.5)]);
    let served = sandbox.serve();
    let visitor =
        |role| Sandbox::visiting(&format!("http://{}", served.http), &sandbox.token(role, role));
    let (admin, auditor) = (visitor("admin"), visitor("audit"));
    auditor.import_ledger(HEADER, &[]).exits(2).says("admin");
    admin.import_ledger("id,kind,amount\n1,refund,NaN\n", &[]).exits(2).says("line 2");
    assert_eq!(
        admin.import_ledger(HEADER.to_owned() + OWN, &["--dry-run"]).exits(0).json()["matched"],
        1
    );

    // Larger than any other request may be.
    let padding = "\n".repeat(3 << 20);
    let id = import(&admin, &[&padding, OTHER], &MARCH);
    assert_eq!(auditor.show("run"), sandbox.show("run"));
    assert_eq!(auditor.show("run")["status"], "failed");
    let imports: Value = auditor.lines(&["ledger", "list"]);
    assert_eq!((each(&imports, "id"), &imports), (vec![&*id], &sandbox.lines(&["ledger", "list"])));
    assert!(imports[0]["by"].as_str().unwrap().contains("admin"));
    assert_eq!(each(&auditor.lines(&["ledger", "unmatched"]), "id"), ["e-2"]);
    withdraw(&admin, &id);
    eventually("it is withdrawn", || auditor.show("run")["status"] == "ok");
}
