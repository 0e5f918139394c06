//! Measures the figures of `docs/performance.md`, on Linux. `cargo bench -- NAME…` takes some of
//! the parts: `ingest`, `shapes`, `scale`, `erasure`, `ledger` and `postgres`.

mod baseline;
mod causes;
mod ingest;
mod ledger;
mod postgres;
#[path = "../../tests/it/support/mod.rs"]
#[expect(dead_code, unused_imports, reason = "the tests use more of it")]
mod support;
mod ui;
mod workload;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use ingest::{Cost, USUAL_CONNECTIONS};
use support::Sandbox;
use workload::{Shape, USUAL_BATCH, Workload};

/// As the binary has it, so that the baseline differs only in what it stores.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const SERVE_BASELINE: &str = "--serve-baseline";
const USUAL_SPANS: usize = 100_000;
const STEADY_SPANS_A_SECOND: u32 = 2_000;
/// Other work on the machine only ever adds to a cost, so the least of several is taken.
const REPEATS: usize = 3;

fn main() {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    if arguments == [SERVE_BASELINE] {
        return baseline::serve("store".as_ref());
    }
    let parts: [(&str, fn()); 7] = [
        ("ingest", against_baseline),
        ("shapes", other_shapes),
        ("scale", at_scale),
        ("erasure", erasure),
        ("causes", causes::measure),
        ("ledger", ledger::measure),
        ("postgres", postgres::measure),
    ];
    let wanted = parts.iter().filter(|(name, _)| {
        arguments.is_empty() || arguments.iter().any(|argument| argument == name)
    });
    wanted.for_each(|(_, measure)| measure());
}

fn report(what: &str, figure: String) {
    println!("{what:<44} {figure}");
}

fn millis(time: Duration) -> String {
    format!("{:.1} ms", time.as_secs_f64() * 1e3)
}

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let began = Instant::now();
    work();
    began.elapsed()
}

fn describe(cost: &Cost, spans: usize) -> String {
    let rate = |time: Duration| spans as f64 / time.as_secs_f64();
    let sustained = cost.indexing.map(|time| format!(", {:.0} sustained", rate(time)));
    format!(
        "{:.1} µs a span, disk {:.3} of the bytes sent, peak {:.0} MB, {:.0} spans acknowledged a second{}",
        cost.micros_per_span,
        cost.disk_per_byte_sent,
        cost.peak_megabytes,
        rate(cost.sending),
        sustained.unwrap_or_default()
    )
}

fn filled(what: &str, shape: Shape, connections: usize) -> (Sandbox, Cost) {
    let sandbox = Sandbox::new();
    let cost = ingest::into_store(&sandbox, &Workload::make(sandbox.dir(), 1, shape), connections);
    report(what, describe(&cost, shape.spans));
    (sandbox, cost)
}

fn against_baseline() {
    let scratch = Sandbox::new();
    let workload = Workload::make(scratch.dir(), 1, Shape::usual(USUAL_SPANS));
    let pair = |_| {
        (
            ingest::into_baseline(&workload),
            ingest::into_store(&Sandbox::new(), &workload, USUAL_CONNECTIONS),
        )
    };
    let (baseline, own): (Vec<_>, Vec<_>) = (0..REPEATS).map(pair).unzip();
    let [baseline, own] =
        [baseline, own].map(|costs| costs.into_iter().min_by_key(|cost| cost.cpu).unwrap());
    report("Workload", format!("{} spans, {} bytes", workload.spans, workload.bytes));
    report("Baseline", describe(&baseline, USUAL_SPANS));
    report("runproof", describe(&own, USUAL_SPANS));
    report(
        "CPU against the baseline",
        format!("{:.2} times", own.micros_per_span / baseline.micros_per_span),
    );
}

fn other_shapes() {
    let usual = Shape::usual(USUAL_SPANS);
    filled("4,000 runs in flight", Shape { in_flight: 4_000, ..usual }, USUAL_CONNECTIONS);
    filled("One run of 100,000 spans", Shape { is_one_run: true, ..usual }, USUAL_CONNECTIONS);
    filled("One span a request, 64 connections", Shape { batch: 1, ..usual }, 64);
}

fn commands(spans: &str, sandbox: &Sandbox) {
    let time = |arguments: &[&str]| {
        millis(median((0..15).map(|_| timed(|| sandbox.ok(arguments))).collect()))
    };
    let (show, search) = (time(&["show", "run-1-77"]), time(&["runs", "needle1x77"]));
    let export = time(&["export", "run-1-77", "--out", "run.zip", "--force"]);
    report(
        &format!("Commands at {spans} spans"),
        format!("show {show}, search {search}, export {export}"),
    );
}

fn at_scale() {
    commands("10,000", &filled("10,000 spans", Shape::usual(10_000), USUAL_CONNECTIONS).0);
    let (sandbox, cost) = filled("A million spans", Shape::usual(1_000_000), USUAL_CONNECTIONS);
    commands("a million", &sandbox);
    let before = ingest::cpu_of_ended_children();
    let took = timed(|| sandbox.ok(&["verify"]));
    let share = (ingest::cpu_of_ended_children() - before).as_secs_f64() / cost.cpu.as_secs_f64();
    report("verify", format!("{share:.2} of ingest's CPU, in {:.1} s", took.as_secs_f64()));

    let began = Instant::now();
    let served = sandbox.serve();
    report("serve ready", millis(began.elapsed()));
    std::thread::sleep(Duration::from_secs(2));
    let (cpu, bytes) = (ingest::cpu_of(&served), ingest::bytes_in(&sandbox));
    std::thread::sleep(Duration::from_secs(20));
    report(
        "Idle for 20 s",
        format!(
            "{} of CPU, {} more bytes",
            millis(ingest::cpu_of(&served) - cpu),
            ingest::bytes_in(&sandbox) - bytes
        ),
    );

    let large_run =
        Workload::make(sandbox.dir(), 3, Shape { is_one_run: true, ..Shape::usual(50_000) });
    ingest::send(&served, large_run.requests(), USUAL_CONNECTIONS);
    support::eventually("the large run is sealed", || {
        sandbox.json(&["status"])["unindexed"] == 0 && sandbox.json(&["status"])["unsealed"] == 0
    });
    let (load, is_done) =
        (Workload::make(sandbox.dir(), 2, Shape::usual(2 * USUAL_SPANS)), AtomicBool::new(false));
    let pause = Duration::from_secs(USUAL_BATCH as u64) / STEADY_SPANS_A_SECOND;
    let paced = load
        .requests()
        .take_while(|_| !is_done.load(Relaxed))
        .inspect(|_| std::thread::sleep(pause));
    std::thread::scope(|scope| {
        scope.spawn(|| ingest::send(&served, paced, 1));
        std::thread::sleep(Duration::from_secs(12));
        let findable = |number| {
            let word = format!("fresh{number}");
            served.send(&support::Agent::new(&word, &word).replies("Done"));
            let took = timed(|| assert_eq!(sandbox.find(&word).len(), 1));
            std::thread::sleep(Duration::from_millis(700));
            took
        };
        report(
            "Acknowledged to found, under steady load",
            format!("{} at worst", millis((0..15).map(findable).max().unwrap())),
        );
        ui::beside_ingest(&sandbox);
        ui::on_large_things(&sandbox, &served, "run-3-0");
        is_done.store(true, Relaxed);
    });
}

fn erasure() {
    const ROUNDS: u64 = 10;
    let (sandbox, mut sizes) = (Sandbox::configured("[retention]\nmax_age = '0s'"), Vec::new());
    let mut erased = 0;
    for round in 0..ROUNDS {
        let _file = Workload::make(sandbox.dir(), round, Shape::usual(10_000));
        sandbox.ok(&["import", &format!("workload-{round}")]);
        sizes.push(ingest::bytes_in(&sandbox) as f64);
        erased += sandbox.json(&["erase", "--expired", "--yes"])["records"].as_u64().unwrap();
    }
    let remains = (sizes[sizes.len() - 1] - sizes[0]) / (erased - erased / ROUNDS) as f64;
    report(
        "Ten rounds of 10,000 spans and expiry",
        format!(
            "{:.1} MB, then {:.1} MB; {remains:.0} bytes remain of each record",
            sizes[0] / 1e6,
            sizes[sizes.len() - 1] / 1e6
        ),
    );
}
