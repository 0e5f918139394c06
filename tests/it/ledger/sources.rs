//! The `[[ledger]]` sources of the settings, read by `ledger sync` and by `serve`.

use runproof::text::Time;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::{MARCH, having, refund, run_at, verdict};
use crate::support::postgres::Postgres;
use crate::support::telemetry::now;
use crate::support::{Agent, Sandbox, StandIn, each, eventually, list, project};

const IN_DOUBT: &str = "doubtful false-success? unknown-outcome? unknown/inferred";
const NOT_MADE: &str = "failed false-success rejected/ledger";

#[track_caller]
fn sync(sandbox: &Sandbox, status: i32) -> Value {
    sandbox.run(&["ledger", "sync", "--json"]).exits(status).json()
}

/// A run whose refund timed out, and a table of refunds with the settings that read it.
fn with_table(settle: &str) -> (Sandbox, Connection) {
    let sandbox = having([refund("ORD-1", 64.5).timing_out()]);
    let table = Connection::open(sandbox.path("store/payments.db")).unwrap();
    table.execute_batch("CREATE TABLE refunds (serial, id, order_id, amount, created)").unwrap();
    sandbox.configure(&format!(
        "[[ledger]]\nname = 'payments'\nsqlite = 'payments.db'\nquery = 'SELECT * FROM refunds;'\ncursor = 'serial'\n\
         kinds = ['refund']\nsince = '2026-03-01'\nsettle = '{settle}'"
    ));
    (sandbox, table)
}

fn add(table: &Connection, serial: i64, order: &str) {
    let sql = "INSERT INTO refunds VALUES (?1, 'e-' || ?1, ?2, 64.5, '2026-03-10 17:07:03')";
    table.execute(sql, (serial, order)).unwrap();
}

#[test]
fn a_table_is_complete_only_up_to_its_settling_delay_and_never_while_it_is_down() {
    let (unsettled, _table) = with_table("50 years");
    sync(&unsettled, 0);
    assert_eq!(verdict(&unsettled.show("run")), IN_DOUBT);

    let (sandbox, table) = with_table("0s");
    table.execute_batch("ALTER TABLE refunds RENAME TO moved").unwrap();
    assert!(sync(&sandbox, 2)["errors"][0].as_str().unwrap().contains("no such table"));
    assert_eq!(verdict(&sandbox.show("run")), IN_DOUBT);
    table.execute_batch("ALTER TABLE moved RENAME TO refunds").unwrap();
    sync(&sandbox, 0);
    assert_eq!(verdict(&sandbox.show("run")), NOT_MADE);

    let before = sandbox.ok(&["checkpoint"]);
    assert_eq!(sync(&sandbox, 0)["imports"], json!([]));
    assert_eq!(sandbox.ok(&["checkpoint"]), before);
    add(&table, 1, "ORD-1");
    assert_eq!(sync(&sandbox, 0)["rows"], 1);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
    sandbox.verify();
}

#[test]
fn a_cursor_passes_over_old_rows_but_not_one_that_commits_late() {
    let (sandbox, table) = with_table("0s");
    let rows_read = || {
        sync(&sandbox, 0);
        list(&sandbox.lines(&["ledger", "list"])).last().unwrap()["rows"].clone()
    };
    [1, 2, 3, 10].into_iter().for_each(|serial| add(&table, serial, "ORD-9"));
    assert_eq!(rows_read(), 4);
    add(&table, 9, "ORD-1");
    assert_eq!(rows_read(), 5);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
    add(&table, 11, "ORD-8");
    assert_eq!(rows_read(), 2);
}

#[test]
fn a_cursor_that_need_not_rise_is_refused_and_one_that_is_ahead_hides_nothing() {
    let (sandbox, table) = with_table("0s");
    let set_serial = |value| table.execute("UPDATE refunds SET serial = ?1", [value]).unwrap();
    add(&table, 1, "ORD-9");
    set_serial("b7f3-aa".to_owned());
    assert!(sync(&sandbox, 2)["errors"][0].as_str().unwrap().contains("no time or number"));
    set_serial(Time::now().plus(std::time::Duration::from_secs(600)).to_seconds());
    (0..3).for_each(|_| _ = sync(&sandbox, 0));
    let sql = "INSERT INTO refunds VALUES (?1, 'e-2', 'ORD-1', 64.5, '2026-03-10 17:07:03')";
    table.execute(sql, [Time::now().to_seconds()]).unwrap();
    sync(&sandbox, 0);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
}

#[test]
fn a_hundredfold_amount_is_a_finding_once_others_have_agreed() {
    let (sandbox, table) = with_table("0s");
    add(&table, 1, "ORD-1");
    add(&table, 2, "ORD-9");
    let reads = Vec::from_iter((0..3).map(|_| sync(&sandbox, 0)));
    sandbox.import(&run_at("overpaid", "2026-03-11T09:01:00", [refund("ORD-2", 25.0)]));
    table.execute_batch("DELETE FROM refunds; INSERT INTO refunds VALUES (3, 'e-3', 'ORD-2', 2500, '2026-03-11 09:01:03')").unwrap();
    sync(&sandbox, 0);
    assert_eq!(
        verdict(&sandbox.show("overpaid")),
        "failed ledger-mismatch committed/ledger",
        "{reads:?}"
    );
}

#[test]
fn a_table_is_read_again_once_its_imports_are_withdrawn() {
    let (sandbox, table) = with_table("0s");
    add(&table, 1, "ORD-1");
    add(&table, 2, "ORD-9");
    (0..3).for_each(|_| _ = sync(&sandbox, 0));
    for id in each(&sandbox.lines(&["ledger", "list"]), "id") {
        sandbox.ok(&["ledger", "withdraw", id, "--reason", "a test"]);
    }
    assert_eq!(verdict(&sandbox.show("run")), IN_DOUBT);
    sync(&sandbox, 0);
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
}

#[test]
fn a_doubt_that_a_source_may_yet_settle_is_not_told() {
    let hook = StandIn::start(|_| (200, json!({})));
    let sandbox = Sandbox::configured(&format!(
        "sealing.after = '100ms'\nalerts.webhook = '{}'\n[[ledger]]\nname = 'payments'\ncommand = ['echo', '[]']",
        hook.url
    ));
    let served = sandbox.serve();
    let lost = |order| refund(order, 64.5).timing_out();
    served.send(
        &Agent::starting("new", "Refund", now()).calls(lost("ORD-1")).replies("I cannot tell."),
    );
    eventually("it is sealed", || sandbox.show("new")["sealed"] == true);
    served.send(&run_at("old", "2026-03-10T17:07:00", [lost("ORD-2")]));
    eventually("the old one is told", || !hook.asked().is_empty());
    assert!(hook.asked().iter().all(|asked| asked.body["correlation_id"] == "old"));
    served.stop();
}

#[test]
fn a_query_cannot_write() {
    let (sandbox, table) = with_table("0s");
    add(&table, 1, "ORD-9");
    sandbox.configure(
        &sandbox
            .read("store/runproof.toml")
            .replace("SELECT * FROM refunds;", "DELETE FROM refunds RETURNING *"),
    );
    sync(&sandbox, 2);
    assert_eq!(table.query_row("SELECT count(*) FROM refunds", [], |row| row.get(0)), Ok(1));
}

#[test]
fn a_folders_files_are_imported_once_and_a_bad_one_holds_up_no_other() {
    let sandbox = having([refund("ORD-1", 64.5).timing_out()]);
    sandbox.configure("[[ledger]]\nname = 'bank'\nfolder = 'drop'\nsettle = '0s'");
    sync(&sandbox, 2);
    sandbox.write("store/drop/a.csv", "id,kind,amount\n1,refund,NaN\n");
    sandbox.write("store/drop/b.ofx", std::fs::read(project("fixtures/ledgers/ofx.ofx")).unwrap());
    sandbox.write("store/drop/c.csv.part", "id,ki");
    assert!(sync(&sandbox, 2)["errors"][0].as_str().unwrap().starts_with("a.csv: line 2"));
    assert_eq!(verdict(&sandbox.show("run")), "ok committed/ledger");
    sandbox.write("store/drop/a.csv", "id,kind,amount\n1,refund,2.50\n");
    assert_eq!(sync(&sandbox, 0)["rows"], 1);
    assert_eq!(each(&sandbox.lines(&["ledger", "list"]), "file"), ["b.ofx", "a.csv"]);
}

#[test]
fn a_command_shows_absence_only_by_a_whole_answer() {
    let sandbox = having([refund("ORD-1", 64.5).timing_out()]);
    sandbox.configure("[[ledger]]\nname = 'stripe'\ncommand = ['sh', 'list']\ncomplete = true\nkinds = ['refund']\nsince = '2026-03-01'");
    for (script, status, expected) in [
        ("echo '[]'; echo 'no route' >&2; exit 3", 2, IN_DOUBT),
        ("true", 2, IN_DOUBT),
        (r#"echo '{"success": false, "results": []}'"#, 2, IN_DOUBT),
        (r#"echo '{"errors": [{"message": "timeout"}], "data": []}'"#, 2, IN_DOUBT),
        (r#"echo '{"has_more": true, "data": []}'"#, 2, IN_DOUBT),
        ("test $RUNPROOF_SINCE = 2026-03-01T00:00:00Z && echo '[]'", 0, NOT_MADE),
    ] {
        sandbox.write("list", script);
        sync(&sandbox, status);
        assert_eq!(verdict(&sandbox.show("run")), expected, "{script}");
    }
}

#[test]
fn settings_that_name_no_one_source_are_refused() {
    for (source, cause) in [
        ("", "one of"),
        ("sqlite = 'a.db'", "needs a `query`"),
        ("folder = 'a'\ncommand = ['b']", "only one"),
        ("folder = 'a'\nsince = 'March'", "`March` is not a time"),
        ("folder = 'a'\n[[ledger]]\nname = 'x'\nfolder = 'b'", "two [[ledger]] sources"),
    ] {
        Sandbox::configured(&format!("[[ledger]]\nname = 'x'\n{source}"))
            .run(&["ledger", "sync"])
            .exits(2)
            .says(cause);
    }
}

#[test]
fn a_period_that_an_import_declares_alerts_though_no_row_is_the_runs() {
    let hook = StandIn::start(|_| (200, json!({})));
    let sandbox =
        Sandbox::configured(&format!("sealing.after = '100ms'\nalerts.webhook = '{}'", hook.url));
    let served = sandbox.serve();
    served.send(&run_at("run", "2026-03-10T17:07:00", [refund("ORD-1", 64.5)]));
    eventually("it is sealed", || sandbox.show("run")["sealed"] == true);
    sandbox.import_ledger("id,kind\n1,refund\n", &MARCH).exits(0);
    eventually("it is told", || {
        hook.asked().iter().any(|asked| asked.body["rule"] == "ledger-mismatch")
    });
    served.stop();
    sandbox.verify();
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn a_payments_table_turns_a_timed_out_refund_from_doubtful_to_failed_and_alerts() {
    let database = Postgres::start();
    assert!(database.execute(
        "CREATE TABLE refunds (id serial PRIMARY KEY, order_id text, amount_cents int, currency text DEFAULT 'eur',
         status text DEFAULT 'succeeded', updated_at timestamptz DEFAULT now())"
    ));
    let hook = StandIn::start(|_| (200, json!({})));
    let sandbox = Sandbox::configured(&format!(
        "sealing.after = '100ms'\nalerts.webhook = '{}'\n[[ledger]]\nname = 'payments'\npostgres = '{}'\n\
         query = 'SELECT * FROM refunds'\ncursor = 'updated_at'\nkinds = ['refund']\nevery = '200ms'\nsettle = '3s'",
        hook.url,
        database.url()
    ));
    let served = sandbox.serve();
    let is_failing = |value| {
        served
            .get("/metrics")
            .1
            .contains(&format!(r#"task_failing{{task="reading the ledger payments"}} {value}"#))
    };
    eventually("the table is read", || is_failing(0));

    // Both requests of one run went through, and the only one of another did not.
    let send = |run, calls: Vec<_>| {
        let agent =
            calls.into_iter().fold(Agent::starting(run, "Refund my order", now()), Agent::calls);
        served.send(&agent.replies("Your refund has been issued."));
    };
    assert!(database.execute("ALTER TABLE refunds RENAME TO out_of_reach"));
    eventually("the outage is reported", || is_failing(1));
    send("twice", vec![refund("ORD-1", 64.5).timing_out(), refund("ORD-1", 64.5)]);
    send("never", vec![refund("ORD-2", 10.0).timing_out()]);
    let told = |kind: &str, run: &str, rule: &str| {
        hook.asked().iter().any(|it| {
            ["kind", "correlation_id", "rule"].map(|name| &it.body[name]) == [kind, run, rule]
        })
    };
    eventually("both are in doubt", || {
        ["twice", "never"].iter().all(|run| told("undecided", run, "unknown-outcome"))
    });
    // They stay so beyond the settling delay, since the table cannot be read.
    std::thread::sleep(std::time::Duration::from_secs(5));
    assert_eq!(sandbox.find("status:doubtful").len(), 2);

    database.halt();
    database.resume();
    assert!(database.execute(
        "INSERT INTO out_of_reach (order_id, amount_cents) VALUES ('ORD-1', 6450), ('ORD-1', 6450);
         ALTER TABLE out_of_reach RENAME TO refunds"
    ));
    eventually("both alert", || {
        told("rule", "twice", "duplicate-effect") && told("rule", "never", "false-success")
    });
    assert_eq!(
        verdict(&sandbox.show("twice")),
        "failed duplicate-effect committed/ledger committed/ledger"
    );
    assert_eq!(verdict(&sandbox.show("never")), NOT_MADE);
    assert!(
        !told("rule", "twice", "ledger-mismatch") && !sandbox.read("serve.log").contains("s3cret")
    );
    served.stop();
    sandbox.verify();
}
