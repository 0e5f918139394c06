//! Measures the figures of `docs/performance.md`, on Linux. `cargo bench -- NAME…` takes some of
//! the `PARTS`, and `--usual` leaves out the larger of the two sizes at which a shape is measured.

mod baseline;
mod causes;
mod cliffs;
mod conversations;
mod erasure;
mod ingest;
mod ledger;
mod metrics;
mod postgres;
#[path = "../../tests/it/support/mod.rs"]
#[expect(dead_code, reason = "the tests use more of it")]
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

const ONLY_USUAL_SIZES: &str = "--usual";
const PARTS: [(&str, fn()); 17] = [
    ("ingest", against_baseline),
    ("conversations", conversations::measure),
    ("shapes", other_shapes),
    ("scale", at_scale),
    ("sharing", cliffs::sharing),
    ("rules", cliffs::rules),
    ("long-trace", cliffs::long_trace),
    ("heartbeat", cliffs::heartbeat),
    ("health-checks", cliffs::health_checks),
    ("metrics", metrics::measure),
    ("erasure", erasure::of_many_runs),
    ("loose-logs", erasure::beside_loose_logs),
    ("remains", erasure::remains),
    ("causes", causes::measure),
    ("ledger", ledger::measure),
    ("postgres", postgres::measure),
    ("postgres-check", postgres::check),
];

fn main() {
    if std::env::args().any(|argument| argument == SERVE_BASELINE) {
        return baseline::serve("store".as_ref());
    }
    let names = Vec::from_iter(std::env::args().skip(1).filter(|it| !it.starts_with("--")));
    let wanted =
        PARTS.iter().filter(|(name, _)| names.is_empty() || names.iter().any(|it| it == name));
    wanted.for_each(|(_, measure)| measure());
}

/// A shape's usual size, and ten times that.
fn sizes(usual: usize) -> Vec<usize> {
    let is_only_usual = std::env::args().any(|argument| argument == ONLY_USUAL_SIZES);
    if is_only_usual { vec![usual] } else { vec![usual, 10 * usual] }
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

/// The time of a whole command, as the median of 15.
fn time_of(sandbox: &Sandbox, arguments: &[&str]) -> String {
    millis(median((0..15).map(|_| timed(|| sandbox.ok(arguments))).collect()))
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
    let time = |arguments: &[&str]| time_of(sandbox, arguments);
    let (show, search) = (time(&["show", "run-1-77"]), time(&["runs", "needle1x77"]));
    let export = time(&["export", "run-1-77", "--out", "run.zip", "--force"]);
    let commonest = workload::Language::new().0[..2].join(" ");
    let phrase = time(&["runs", "--limit", "50", &format!("\"{commonest}\"")]);
    report(
        &format!("Commands at {spans} spans"),
        format!("show {show}, search {search}, a common phrase {phrase}, export {export}"),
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
    ingest::until_sealed(&sandbox);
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
