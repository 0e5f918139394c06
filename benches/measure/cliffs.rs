//! Shapes of traffic on which a cost could grow faster than the job, or hold up other runs. Each is
//! measured at a usual size and at ten times that.

use std::time::Duration;

use serde_json::{Value, json};

use crate::ingest::{self, cpu_of, until_sealed};
use crate::support::telemetry::{self, Span, root};
use crate::support::traffic::{self, Shared};
use crate::support::{Sandbox, Served, StandIn, eventually};
use crate::workload::{Shape, USUAL_BATCH, Workload};
use crate::{millis, report, sizes, time_of, timed};

const SEALED_AFTER_A_SECOND: &str = "sealing.after = '1s'";

fn send(served: &Served, spans: &[Span]) {
    ingest::send(served, spans.chunks(USUAL_BATCH).map(|it| telemetry::request(it).into()), 1);
}

/// Many turns with something in common, each in a request of its own, against as many with nothing.
pub fn sharing() {
    use Shared::*;
    for turns in sizes(1_000) {
        let mut usual = None;
        for shared in [Nothing, CorrelationId, Subject, Key, Session] {
            let sandbox = Sandbox::configured(SEALED_AFTER_A_SECOND);
            sandbox.import(&[root(1, "other")]);
            let served = sandbox.serve();
            let requests =
                (0..turns).map(|at| telemetry::request(&traffic::turn(at, shared)).into());
            ingest::send(&served, requests, 1);
            let show = timed(|| sandbox.ok(&["show", "other"]));
            until_sealed(&sandbox);
            let cpu = cpu_of(&served);
            let times = cpu.div_duration_f64(*usual.get_or_insert(cpu));
            report(
                &format!("{turns} turns that share: {shared:?}"),
                format!(
                    "{} of CPU, {times:.1} times; show of another run {}",
                    millis(cpu),
                    millis(show)
                ),
            );
        }
    }
}

/// A rule on each call of one large run, and how long the alert on a small run waits behind it.
pub fn rules() {
    type Calls = fn(usize) -> (&'static str, Value);
    let booking: Calls = |at| ("book_flight", json!({"passengers": [format!("P-{at}")]}));
    let refund: Calls = |at| {
        let tool = if at % 2 == 0 { "check_order" } else { "issue_refund" };
        (tool, json!({"order_id": format!("ORD-{}", at / 2)}))
    };
    let expect = "action = 'book_flight'\nexpect = 'size(action.params.passengers) <= 9 && run.llm_calls < 20'";
    let requires = "action = 'issue_refund'\nrequires = 'check_order'\nsame = 'order_id'";
    for (name, rule, call, usual) in
        [("expect", expect, booking, 1_500), ("requires", requires, refund, 10_000)]
    {
        for count in sizes(usual) {
            let hook = StandIn::start(|_| (200, json!({})));
            let sandbox = Sandbox::configured(&format!(
                "{SEALED_AFTER_A_SECOND}\ncheck.rules = 'rules.toml'\n[alerts]\nwebhook = '{}'",
                hook.url
            ));
            sandbox.write(
                "store/rules.toml",
                format!("[[rule]]\n{rule}\n[[rule]]\nwhen = 'slow'\ndeadline = '4s'"),
            );
            let served = sandbox.serve();
            send(&served, &traffic::calls("large", 1, (0..count).map(call)));
            until_sealed(&sandbox);
            served.send(&[root(2, "slow").during(0, 5_000)]);
            let is_told = || hook.asked().iter().any(|it| it.body["correlation_id"] == "slow");
            let alert = timed(|| eventually("the small run is told of", is_told));
            served.stop();
            let check = timed(|| sandbox.run(&["check", "large"]));
            report(
                &format!("`{name}` on {count} calls"),
                format!("check {}; another run's alert after {}", millis(check), millis(alert)),
            );
        }
    }
}

/// How long small runs wait for their seals while one trace goes on and on.
pub fn long_trace() {
    for spans in sizes(50_000) {
        let sandbox = Sandbox::configured(SEALED_AFTER_A_SECOND);
        let shape = Shape { is_one_run: true, ..Shape::usual(spans) };
        let (workload, served) = (Workload::make(sandbox.dir(), 1, shape), sandbox.serve());
        let seal_of_another = |number: u32| {
            let run = format!("other-{number}");
            served.send(&[root(u128::from(number) + 1, &run)]);
            let is_sealed = || {
                std::thread::sleep(Duration::from_millis(100));
                sandbox.show(&run)["sealed"] == true
            };
            timed(|| eventually("it is sealed", is_sealed))
        };
        // A trace that lives long is sent slowly, and its run is read again as it grows.
        let paced = workload.requests().inspect(|_| std::thread::sleep(Duration::from_millis(100)));
        let worst = std::thread::scope(|scope| {
            let sender = scope.spawn(|| ingest::send(&served, paced, 1));
            (0..).take_while(|_| !sender.is_finished()).map(seal_of_another).max().unwrap()
        });
        let peak = served.peak_memory().unwrap() / 1_000_000;
        report(
            &format!("One trace of {spans} spans"),
            format!("other runs are sealed after {} at worst, peak {peak} MB", millis(worst)),
        );
    }
}

/// What each further seal of a large run takes in the chain, and what it costs a reader.
pub fn heartbeat() {
    const BEATS: u64 = 20;
    for effects in sizes(2_000) {
        let sandbox = Sandbox::configured("sealing.after = '100ms'");
        let served = sandbox.serve();
        send(&served, &traffic::payments(effects));
        until_sealed(&sandbox);
        let (bytes, first) =
            (sandbox.bytes_of_seals("batch"), time_of(&sandbox, &["show", "batch"]));
        for number in 0..BEATS {
            served.send(&[traffic::heartbeat(number)]);
            // It is read at once for a reader, and otherwise after some seconds.
            sandbox.ok(&["runs"]);
            until_sealed(&sandbox);
        }
        report(
            &format!("A heartbeat on {effects} effects"),
            format!(
                "{} bytes a seal; show {first} at first, {} after {BEATS} seals",
                (sandbox.bytes_of_seals("batch") - bytes) / BEATS as usize,
                time_of(&sandbox, &["show", "batch"])
            ),
        );
    }
}

pub fn health_checks() {
    for checks in sizes(20_000) {
        let sandbox = Sandbox::new();
        let spans = (0..checks).map(traffic::health_check);
        let workload = Workload::of(sandbox.path("workload"), spans, USUAL_BATCH);
        let cost = ingest::into_store(&sandbox, &workload, 1);
        let count =
            |query: &[&str]| sandbox.ok(&[&["--json", "runs"], query].concat()).lines().count();
        report(
            &format!("{checks} health checks"),
            format!(
                "{} bytes and {:.0} µs each; {} listed, {} found by `is:health-check`",
                ingest::bytes_in(&sandbox) / checks as u64,
                cost.micros_per_span,
                count(&[]),
                count(&["is:health-check"])
            ),
        );
    }
}
