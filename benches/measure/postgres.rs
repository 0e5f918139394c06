//! The usual workload into PostgreSQL, by one receiver and by three, beside SQLite.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crate::ingest::{self, USUAL_CONNECTIONS};
use crate::support::cluster::{deliver, nodes};
use crate::support::postgres::Postgres;
use crate::support::traffic::{self, Shared};
use crate::support::{Sandbox, eventually};
use crate::workload::{Shape, Workload};
use crate::{USUAL_SPANS, describe, millis, report, sizes, timed};

/// Whether there is no PostgreSQL to measure, which it reports.
fn is_left_out() -> bool {
    let is_left_out = std::env::var_os("RUNPROOF_TEST_POSTGRES").is_none();
    if is_left_out {
        report("PostgreSQL", "left out, since RUNPROOF_TEST_POSTGRES is not set".to_owned());
    }
    is_left_out
}

/// The statements that `check` sends, each of which is a trip over the network.
pub fn check() {
    for runs in sizes(1_000).into_iter().filter(|_| !is_left_out()) {
        let postgres = Postgres::start();
        let sandbox = Sandbox::on(&postgres.url());
        let turns = (0..runs).flat_map(|number| traffic::turn(number, Shared::Nothing));
        sandbox.import(&Vec::from_iter(turns));
        let check = || sandbox.check("[[rule]]\ndeadline = '1m'", &[]).exits(0);
        let took = timed(check);
        let statements = postgres.statements_during(|| _ = check());
        report(
            &format!("check of {runs} runs"),
            format!("{}, {statements} statements", millis(took)),
        );
    }
}

pub fn measure() {
    if is_left_out() {
        return;
    }
    let scratch = Sandbox::new();
    let workload = Workload::make(scratch.dir(), 1, Shape::usual(USUAL_SPANS));
    report(
        "SQLite",
        describe(&ingest::into_store(&Sandbox::new(), &workload, USUAL_CONNECTIONS), USUAL_SPANS),
    );
    let postgres = Postgres::start();
    let cost = ingest::into_store(&Sandbox::on(&postgres.url()), &workload, USUAL_CONNECTIONS);
    report("PostgreSQL, one receiver", describe(&cost, USUAL_SPANS));
    report("PostgreSQL, three receivers", three_receivers(&workload, false));
    report("The same, with a kill and a restart", three_receivers(&workload, true));
}

fn three_receivers(workload: &Workload, has_faults: bool) -> String {
    let postgres = Postgres::start();
    let (nodes, mut served) = nodes(&postgres, "[sealing]\nunfinished_after = '15s'");
    let (requests, receivers) =
        (Vec::from_iter(workload.requests()), Vec::from_iter(served.iter().map(|it| it.grpc)));
    let (next, began) = (AtomicUsize::new(0), Instant::now());
    let send = || {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        turns
            .map_while(|at| Some((at, requests.get(at)?)))
            .for_each(|(at, request)| deliver(&receivers, at, request));
    };
    std::thread::scope(|scope| {
        (0..USUAL_CONNECTIONS).for_each(|_| _ = scope.spawn(send));
        if has_faults {
            eventually("a quarter is sent", || next.load(Relaxed) > requests.len() / 4);
            drop(served.remove(0));
            eventually("half is sent", || next.load(Relaxed) > requests.len() / 2);
            postgres.halt();
            postgres.resume();
        }
    });
    let rate = workload.spans as f64 / began.elapsed().as_secs_f64();
    if has_faults {
        served.push(nodes[0].serve());
    }
    for node in &nodes {
        eventually("all is sealed", || {
            std::thread::sleep(Duration::from_millis(500));
            let status = node.json(&["status"]);
            status["unindexed"] == 0 && status["unsealed"] == 0
        });
        assert_eq!(node.json(&["status"])["spans"], workload.spans);
    }
    let lists = nodes.each_ref().map(|node| node.ok(&["runs", "--json"]));
    assert!(lists.iter().all(|list| *list == lists[0]));
    nodes[0].ok(&["verify"]);
    format!(
        "{rate:.0} spans acknowledged a second; each there once, the chain verifies, and all show the same runs"
    )
}
