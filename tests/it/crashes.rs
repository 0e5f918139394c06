//! `kill -9` at random moments, of a receiver and of a `pack` beside it. `RUNPROOF_TEST_CRASHES` sets how many.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::Mutex;
use std::time::Duration;

use runproof::ingest::Signal;

use crate::support::telemetry::request;
use crate::support::{Agent, Sandbox, list};

/// Before a fresh store, so that a long run does not spend its time verifying old records.
const CRASHES_OF_A_STORE: u64 = 10;
const SENDERS: usize = 3;

fn run(number: usize) -> Vec<u8> {
    request(&Agent::new(&format!("run-{number}"), &format!("needle{number}")).replies("Done"))
}

fn crash_repeatedly(seed: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(seed);
    // With no wait before sealing, a crash can fall in any of the receiver's work.
    let sandbox = Sandbox::configured("[sealing]\nafter = '0s'");
    let (acknowledged, unanswered) = (Mutex::new(BTreeSet::new()), Mutex::new(Vec::new()));
    let fresh = Mutex::new(0..);
    for _ in 0..CRASHES_OF_A_STORE {
        let served = sandbox.serve();
        let clients = [(); SENDERS].map(|()| served.client());
        std::thread::scope(|scope| {
            for mut client in clients {
                let (acknowledged, unanswered, fresh) = (&acknowledged, &unanswered, &fresh);
                scope.spawn(move || {
                    loop {
                        let again = unanswered.lock().unwrap().pop();
                        let number = again.or_else(|| fresh.lock().unwrap().next()).unwrap();
                        if client.export(Signal::Traces, run(number).into()).is_err() {
                            return unanswered.lock().unwrap().push(number);
                        }
                        acknowledged.lock().unwrap().insert(format!("run-{number}"));
                        std::thread::sleep(Duration::from_millis(number as u64 % 20));
                    }
                });
            }
            let mut packing = sandbox.command(&["pack"]);
            std::thread::sleep(Duration::from_millis(random.u64(..800)));
            let mut packing = packing.stdout(Stdio::null()).spawn().unwrap();
            std::thread::sleep(Duration::from_millis(random.u64(..200)));
            packing.kill().and_then(|()| packing.wait()).unwrap();
            drop(served);
        });
        if !acknowledged.lock().unwrap().is_empty() {
            sandbox.ok(&["verify"]);
        }
    }
    let (runs, acknowledged) = (sandbox.lines(&["runs"]), acknowledged.into_inner().unwrap());
    assert!(
        list(&runs).iter().all(|run| run["spans"] == 3),
        "a request was stored in part, or twice"
    );
    assert!(acknowledged.is_subset(&sandbox.find("needle*").into_iter().collect()), "seed {seed}");
    sandbox.verify();
    acknowledged.len()
}

#[test]
fn no_acknowledged_span_is_lost_or_doubled() {
    let crashes = std::env::var("RUNPROOF_TEST_CRASHES")
        .map_or(CRASHES_OF_A_STORE, |count| count.parse().unwrap());
    let acknowledged: usize = (0..crashes / CRASHES_OF_A_STORE).map(crash_repeatedly).sum();
    assert!(acknowledged > 0);
    println!("{crashes} crashes, {acknowledged} requests acknowledged, none lost or doubled");
}
