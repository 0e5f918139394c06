//! Traffic that is unlike the usual gets the same answers. The benchmark says what it costs.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

use serde_json::{Value, json};

use crate::support::postgres::Postgres;
use crate::support::telemetry::{Span, SpanKind, root, span};
use crate::support::traffic::{self, Shared};
use crate::support::{Agent, PATIENCE, Sandbox, each, eventually, list};

fn until_sealed(sandbox: &Sandbox) {
    eventually("all is sealed", || {
        let status = sandbox.json(&["status"]);
        status["unindexed"] == 0 && status["unsealed"] == 0
    });
}

fn turns(count: usize, shared: Shared) -> Vec<Span> {
    (0..count).flat_map(|number| traffic::turn(number, shared)).collect()
}

#[test]
fn turns_with_something_in_common_give_the_same_runs_one_by_one_as_at_once() {
    let listed = |sandbox: &Sandbox| {
        let runs = sandbox.lines(&["runs"]);
        let cut = |run: &Value| ["correlation_id", "status", "spans"].map(|it| run[it].clone());
        Vec::from_iter(list(&runs).iter().map(cut))
    };
    for shared in [Shared::CorrelationId, Shared::Subject, Shared::Key, Shared::Session] {
        // Enough for one run of them all to be read beside the others.
        let count = if shared == Shared::CorrelationId { 320 } else { 100 };
        let sandbox = Sandbox::configured("sealing.after = '200ms'");
        let served = sandbox.serve();
        (0..count).for_each(|number| served.send(&traffic::turn(number, shared)));
        until_sealed(&sandbox);
        served.stop();
        assert_eq!(listed(&sandbox), listed(&Sandbox::with(&turns(count, shared))), "{shared:?}");
        sandbox.verify();
    }
}

#[test]
fn a_heartbeat_does_not_seal_every_effect_again() {
    const EFFECTS: usize = 2_000;
    let sandbox = Sandbox::with(&traffic::payments(EFFECTS));
    let first = sandbox.bytes_of_seals("batch");
    (0..2).for_each(|number| _ = sandbox.import(&[traffic::heartbeat(number)]));
    let each_later = (sandbox.bytes_of_seals("batch") - first) / 2;
    assert!((1..8_000).contains(&each_later) && first > 80_000, "{first}, then {each_later}");
    let run = sandbox.show("batch");
    assert_eq!((list(&run["ledger"]).len(), &run["sealed"]), (EFFECTS, &json!(true)));
    sandbox.ok(&["export", "--out", "run.zip"]);
    sandbox.ok(&["verify", "run.zip"]);
    sandbox.verify();
}

#[test]
fn health_checks_are_kept_and_found_but_not_listed_unless_they_fail() {
    let mut spans = Vec::from_iter((0..3).map(traffic::health_check));
    spans.push(traffic::health_check(3).with(json!({"correlation_id": "down"})).failed("no disk"));
    spans.extend(Agent::new("real", "Hello").replies("Hello"));
    let sandbox = Sandbox::with(&spans);
    assert_eq!(each(&sandbox.lines(&["runs"]), "correlation_id").len(), 2);
    assert_eq!(sandbox.find("is:health-check").len(), 3);
    assert_eq!(sandbox.find("healthz").len(), 4);
    assert_eq!(sandbox.show(&sandbox.find("is:health-check")[0])["verified"], true);
    sandbox.ok(&["export", "--out", "all.zip"]);
    assert_eq!(sandbox.json(&["verify", "all.zip"])["runs"], 5);
}

#[test]
fn a_probe_hides_nothing_that_a_rule_or_a_person_could_want() {
    let request = |trace, run, path: &str, status: u16| {
        let call = json!({"http.request.method": "GET", "url.path": path, "http.response.status_code": status});
        root(trace, run).kind(SpanKind::Server).with(call)
    };
    let query = |trace, sql: &str| {
        let call = json!({"db.system.name": "postgresql", "db.query.text": sql});
        span(trace, 2, "query").under(1).kind(SpanKind::Client).with(call)
    };
    let sandbox = Sandbox::with(&[request(1, "ready", "/readyz", 200), query(1, "SELECT 1")]);
    sandbox.run(&["runs"]).exits(0).says("only `is:health-check` lists");
    sandbox.run(&["metrics"]).exits(2).says("only `is:health-check` lists");
    sandbox.import(&[
        request(2, "mixed", "/healthz", 200),
        request(3, "mixed", "/admin/salaries", 200).during(2_000, 3_000),
        request(4, "reads", "/healthz", 200),
        query(4, "SELECT * FROM salaries"),
        request(5, "unknown", "/healthz", 404),
        request(6, "user", "/api/status", 200).with(json!({"user.id": "ann"})),
    ]);
    assert_eq!(sandbox.find(""), ["mixed", "reads", "unknown", "user"]);
    sandbox.check("[[rule]]\nforbid = 'GET /admin/*'", &[]).exits(1).says("mixed");
}

#[test]
fn the_metrics_of_the_index_are_those_of_the_records() {
    let sandbox = Sandbox::with(&turns(5, Shared::Key));
    crate::support::corpus::cases().iter().for_each(|case| case.import(&sandbox));
    for flags in [&[][..], &["--by", "model"], &["--by", "service.name"], &["status:failed"]] {
        let metrics = |how: &[&str]| sandbox.json(&[&["metrics"], flags, how].concat());
        assert_eq!(metrics(&[]), metrics(&["--verify"]), "{flags:?}");
    }
}

#[test]
fn rules_on_each_of_many_calls_find_the_few_that_break_them() {
    let order = |number: usize| json!({"order_id": format!("ORD-{number}"), "items": number % 7});
    // All checks come first, so that none is just before its refund.
    let checks = (0..1_500).filter(|number| *number != 700).map(|at| ("check_order", order(at)));
    let refunds = (0..1_500).map(|at| ("issue_refund", order(at)));
    let sandbox = Sandbox::with(&traffic::calls("large", 1, checks.chain(refunds)));
    for (rule, breaches) in [
        ("requires = 'check_order'\nsame = 'order_id'", 1),
        ("requires = 'check_order'", 1),
        ("expect = 'action.params.items < size(run.steps.filter(it, it.name == \"x\")) + 7'", 0),
        ("expect = 'action.params.order_id != \"ORD-9\" && run.llm_calls < 20'", 1),
    ] {
        let checked = sandbox.check(&format!("[[rule]]\naction = 'issue_refund'\n{rule}"), &[]);
        let said = checked.stdout.matches("followed no").chain(checked.stdout.matches("not true"));
        assert_eq!((said.count(), checked.code), (breaches, Some(breaches as i32)), "{checked:#?}");
    }
}

#[test]
fn an_erasure_of_many_steps_takes_all_its_runs_and_only_its_loose_logs() {
    let sandbox = Sandbox::with(&turns(150, Shared::Nothing));
    sandbox.import(&[root(1, "kept")]);
    sandbox.import_bytes(traffic::loose_logs(0..3_000));
    let erase = |query| sandbox.json(&["erase", query, "--reason", "asked", "--yes"]);
    assert_eq!(list(&erase("tool:issue_refund")["runs"]).len(), 150);
    assert_eq!(sandbox.find("-status:erased"), ["kept"]);
    assert!(sandbox.files_holding("ORD-100149").is_empty());
    assert_eq!(erase("queue2999")["records"], 1);
    assert!(sandbox.files_holding("queue2999").is_empty());
    assert_eq!(sandbox.json(&["status"])["loose_logs"], 2_999);
    sandbox.verify();
}

#[test]
fn the_runs_of_one_trace_are_erased_as_agreed_wherever_a_step_ends() {
    let of = |user: &str, span: Span| {
        span.with(json!({"user.id": user, "note": format!("{user}secret")}))
    };
    // The root has no id, so it joins the last run of its trace that has one.
    for users in [["ann", "ann", "bob"], ["bob", "ann", "ann"]] {
        let mut spans = Vec::from_iter((1..64).map(|at| of("ann", root(at, &format!("run-{at}")))));
        let child =
            |id, run: &str| span(99, id, "turn").under(1).with(json!({"correlation_id": run}));
        spans.extend([
            of(users[1], child(2, "first")),
            of(users[0], span(99, 1, "worker")),
            of(users[2], child(3, "second")),
        ]);
        let sandbox = Sandbox::with(&spans);
        let outcome = sandbox.json(&["erase", "user:ann", "--reason", "asked", "--yes"]);
        assert_eq!(list(&outcome["runs"]).len(), 65);
        assert!(sandbox.files_holding("annsecret").is_empty());
        assert_eq!(sandbox.find("bobsecret").len(), 1);
    }
}

#[test]
fn an_erasure_that_stops_midway_clears_and_accounts_for_what_it_took() {
    let run = |at| {
        root(at, &format!("run-{at}"))
            .with(json!({"user.id": "ann", "note": format!("secret{at}x")}))
    };
    let sandbox = Sandbox::with(&Vec::from_iter((1..=100).map(run)));
    let damage = "UPDATE records SET link = zeroblob(32) WHERE position = 90";
    sandbox.unguarded_chain().execute(damage, []).unwrap();
    let erase = ["erase", "user:ann", "--reason", "asked", "--yes", "--receipt", "receipt"];
    sandbox.run(&erase).exits(2).says("it stopped after 64 runs");
    assert!(sandbox.read("receipt").contains("Unfinished"));
    assert!(sandbox.files_holding("secret1x").is_empty());
}

#[test]
fn a_run_that_has_ended_is_sealed_while_its_trace_stays_busy() {
    let sandbox = Sandbox::configured("sealing = { after = '300ms', unfinished_after = '300ms' }");
    let turn = |id: u64| {
        span(7, id, "turn").under(1).with(json!({"correlation_id": format!("turn-{}", id / 50)}))
    };
    let served = sandbox.serve();
    served.send(&Vec::from_iter((2..2_000).map(turn)));
    let is_sealed = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let began = Instant::now();
            let goes_on = |_: &u64| !is_sealed.load(Relaxed) && began.elapsed() < 2 * PATIENCE;
            for id in (2_000..).take_while(goes_on) {
                served.send(&[turn(id)]);
            }
        });
        // `status` takes no turn at indexing, as `show` would.
        eventually("a turn is sealed", || {
            let status = sandbox.json(&["status"]);
            status["runs"].as_u64() > status["unsealed"].as_u64()
        });
        is_sealed.store(true, Relaxed);
    });
    served.stop();
    sandbox.verify();
}

#[test]
#[ignore = "needs RUNPROOF_TEST_POSTGRES"]
fn check_asks_postgres_for_many_runs_at_once() {
    let postgres = Postgres::start();
    let sandbox = Sandbox::on(&postgres.url());
    sandbox.import(&turns(400, Shared::Nothing));
    let check = || _ = sandbox.check("[[rule]]\ndeadline = '1m'", &[]).exits(0).says("400");
    let statements = postgres.statements_during(check);
    assert!((1..200).contains(&statements), "{statements}");
}
