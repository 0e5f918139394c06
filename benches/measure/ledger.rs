//! What a large ledger costs: to import beside senders, and afterwards to everything else.

use std::fmt::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use runproof::text::Time;
use serde_json::json;

use crate::support::telemetry::{Span, nanos};
use crate::support::{Agent, Call, Sandbox, served};
use crate::{ingest, median, millis, report, timed};

const ROWS: u64 = 1_000_000;
const DAYS: u64 = 365;
const DAY: Duration = Duration::from_secs(86_400);

/// Refunds with ids of their own, one a second from `start`.
fn rows(series: &str, count: u64, start: Time) -> String {
    let mut text = "id,kind,order_id,amount,currency,status,created\n".to_owned();
    for number in 0..count {
        let (time, cents) =
            (start.plus(Duration::from_secs(number)).to_seconds(), 100 + number * 7 % 20_000);
        _ = writeln!(
            text,
            "re_{series}_{number:09},refund,ORD-{series}-{number},{}.{:02},EUR,succeeded,{time}",
            cents / 100,
            cents % 100
        );
    }
    text
}

fn refunding(run: &str) -> Vec<Span> {
    let refund =
        Call::creating("issue_refund", "refunds", json!({"order_id": run, "amount": 12.5}));
    Agent::new(run, "Refund my order").calls(refund).replies("Done.")
}

fn small_work(when: &str, sandbox: &Sandbox) {
    let show = median((0..15).map(|_| timed(|| sandbox.ok(&["show", "run-0"]))).collect());
    let import = |number| {
        let file = rows(&format!("{}{number}", when.len()), 10, Time(nanos(0)));
        timed(|| sandbox.import_ledger(file, &[]).exits(0))
    };
    report(
        when,
        format!(
            "show {}, import of 10 rows {}",
            millis(show),
            millis(median((0..15).map(import).collect()))
        ),
    );
}

pub fn measure() {
    let sandbox = Sandbox::with(&refunding("run-0"));
    let start = Time(nanos(0)).minus(DAY);
    let complete = |series: &str, from: Time| {
        let period = ["--from", &from.to_string(), "--to", &from.plus(DAY).to_string()];
        sandbox.import_ledger(rows(series, 100, from), &period).exits(0);
    };
    complete("first", start.plus(DAY / 2));
    small_work("After one import", &sandbox);
    (0..DAYS).for_each(|day| complete(&format!("day{day}"), start.plus(DAY * day as u32)));
    small_work("After a year of daily imports", &sandbox);

    sandbox.write("large.csv", rows("large", ROWS, start));
    let before = ingest::bytes_in(&sandbox);
    let server = sandbox.serve();
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| {
            let send = |number| {
                std::thread::sleep(Duration::from_millis(50));
                timed(|| server.send(&refunding(&format!("run-{number}"))))
            };
            (1..).take_while(|_| !is_done.load(Relaxed)).map(send).max().unwrap()
        });
        let began = Instant::now();
        let mut command = sandbox.command(&["ledger", "import", "large.csv"]);
        let mut importing = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let mut peak = 0;
        while importing.try_wait().unwrap().is_none() {
            peak = served::peak_memory(importing.id()).unwrap_or(peak);
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(importing.wait().unwrap().success());
        is_done.store(true, Relaxed);
        report(
            "A million rows, beside a sender",
            format!(
                "{:.0} s, peak {:.0} MB, and {:.0} MB in serve; the longest wait {}",
                began.elapsed().as_secs_f64(),
                peak as f64 / 1e6,
                server.peak_memory().unwrap() as f64 / 1e6,
                millis(sender.join().unwrap())
            ),
        );
    });
    server.stop();
    report("Disk", format!("{} bytes a row", (ingest::bytes_in(&sandbox) - before) / ROWS));
    small_work("After a million rows as well", &sandbox);
}
