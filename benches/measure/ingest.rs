//! Sends a workload, and reads what it cost from `/proc`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use bytes::Bytes;
use runproof::ingest::Signal;
use serde_json::Value;

use crate::support::{Sandbox, Served, files_in, telemetry};
use crate::workload::Workload;

pub const USUAL_CONNECTIONS: usize = 4;
/// The unit of the times in `/proc`, on every Linux that matters.
const TICK: Duration = Duration::from_millis(10);

/// How often the store's status is asked for.
const POLL: Duration = Duration::from_millis(250);
/// Longer than a server waits before it packs.
const IDLE_TIME: Duration = Duration::from_secs(3);

pub struct Cost {
    pub cpu: Duration,
    pub micros_per_span: f64,
    /// Until every request was acknowledged.
    pub sending: Duration,
    /// Until every span was also indexed. A load that lasts cannot go faster than this.
    pub indexing: Option<Duration>,
    pub peak_megabytes: f64,
    pub disk_per_byte_sent: f64,
}

/// `fields` are those of `stat` to add up, counted from the one after the process's name.
fn ticks(process: &str, fields: std::ops::Range<usize>) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let values: Vec<&str> = stat.rsplit_once(") ").unwrap().1.split(' ').collect();
    values[fields].iter().map(|ticks| TICK * ticks.parse::<u32>().unwrap()).sum()
}

pub fn cpu_of(served: &Served) -> Duration {
    ticks(&served.process().to_string(), 11..13)
}

pub fn cpu_of_ended_children() -> Duration {
    ticks("self", 13..15)
}

pub fn bytes_in(sandbox: &Sandbox) -> u64 {
    files_in(&sandbox.path("store"))
        .iter()
        .filter_map(|file| file.metadata().ok())
        .map(|file| file.len())
        .sum()
}

pub fn send(
    served: &Served,
    requests: impl Iterator<Item = Bytes> + Send,
    connections: usize,
) -> Duration {
    let (requests, clients) =
        (Mutex::new(requests), Vec::from_iter((0..connections).map(|_| served.client())));
    let (next, began) = (|| requests.lock().unwrap().next(), Instant::now());
    std::thread::scope(|scope| {
        for mut client in clients {
            scope.spawn(move || {
                while let Some(request) = next() {
                    while let Err(status) = client.export(Signal::Traces, request.clone()) {
                        assert_eq!(status.code(), tonic::Code::Unavailable);
                        std::thread::sleep(runproof::config::limits::RETRY_AFTER);
                    }
                }
            });
        }
    });
    began.elapsed()
}

fn cost(
    sandbox: &Sandbox,
    served: Served,
    workload: &Workload,
    sending: Duration,
    stop: fn(Served),
) -> Cost {
    let (cpu, peak_megabytes) = (cpu_of(&served), served.peak_memory().unwrap() as f64 / 1e6);
    stop(served);
    let micros_per_span = cpu.as_secs_f64() * 1e6 / workload.spans as f64;
    Cost {
        cpu,
        micros_per_span,
        sending,
        indexing: None,
        peak_megabytes,
        disk_per_byte_sent: bytes_in(sandbox) as f64 / workload.bytes as f64,
    }
}

/// Waits until all that was sent is indexed and sealed.
pub fn until_sealed(sandbox: &Sandbox) {
    let is_done = |status: Value| status["unindexed"] == 0 && status["unsealed"] == 0;
    while !is_done(sandbox.json(&["status"])) {
        std::thread::sleep(POLL);
    }
}

/// Waits until a server has nothing left to do, packing included.
fn until_idle(served: &Served) {
    loop {
        let before = cpu_of(served);
        std::thread::sleep(IDLE_TIME);
        if cpu_of(served) - before <= 3 * TICK {
            return;
        }
    }
}

/// Until every span is durable, chained, sealed, searchable and packed.
pub fn into_store(sandbox: &Sandbox, workload: &Workload, connections: usize) -> Cost {
    // The last few runs are cut short, and would otherwise keep us waiting for two minutes.
    sandbox.configure("[sealing]\nunfinished_after = '15s'");
    let served = sandbox.serve();
    let began = Instant::now();
    let sending = send(&served, workload.requests(), connections);
    let mut indexing = None;
    loop {
        let status = sandbox.json(&["status"]);
        assert_eq!(status["spans"], workload.spans);
        if status["unindexed"] == 0 {
            indexing.get_or_insert(began.elapsed());
        }
        if status["unindexed"] == 0 && status["unsealed"] == 0 {
            until_idle(&served);
            let mut cost = cost(sandbox, served, workload, sending, Served::stop);
            cost.indexing = indexing;
            let bytes = sandbox.json(&["status"])["bytes"].as_f64().unwrap();
            if sandbox.store.starts_with("postgres") {
                cost.disk_per_byte_sent = bytes / workload.bytes as f64;
            }
            return cost;
        }
        std::thread::sleep(POLL);
    }
}

/// The longest that a sender of one span waited for it to be accepted, while `work` was done.
pub fn longest_wait_during<T>(served: &Served, work: impl FnOnce() -> T) -> (Duration, T) {
    let is_done = AtomicBool::new(false);
    let send_one = |number: u32| {
        std::thread::sleep(Duration::from_millis(50));
        let (trace, run) = (fastrand::u128(1..), format!("beside-{number}"));
        let request = telemetry::request(&[telemetry::root(trace, &run)]);
        send(served, [request.into()].into_iter(), 1)
    };
    std::thread::scope(|scope| {
        let sender =
            scope.spawn(|| (0..).take_while(|_| !is_done.load(Relaxed)).map(send_one).max());
        let outcome = work();
        is_done.store(true, Relaxed);
        (sender.join().unwrap().unwrap_or_default(), outcome)
    })
}

pub fn into_baseline(workload: &Workload) -> Cost {
    let sandbox = Sandbox::new();
    let mut command = sandbox.program(std::env::current_exe().unwrap());
    command.arg(crate::SERVE_BASELINE);
    let served = sandbox.serve_by(command).unwrap();
    let sending = send(&served, workload.requests(), USUAL_CONNECTIONS);
    cost(&sandbox, served, workload, sending, drop)
}
