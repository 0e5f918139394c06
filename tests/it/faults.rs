//! Failures and crashes injected at system calls, by strace. A seeded sample of the places is
//! tried, or with `RUNPROOF_TEST_EVERY_FAULT` all of them.

use std::process::Command;

use crate::support::sandbox::{BINARY, Outcome};
use crate::support::served::{ON_FREE_PORTS, PROTOBUF, signal};
use crate::support::telemetry::{request, root};
use crate::support::{Agent, Sandbox, Served};

const CALLS: [&str; 5] = ["pwrite64", "write", "fsync", "fdatasync", "/^rename"];
const FAULTS: [&str; 2] = ["error=EIO", "signal=KILL"];
const SAMPLED_PLACES: usize = 4;

fn traced(sandbox: &Sandbox, options: &[&str], arguments: &[&str]) -> Command {
    let mut command = sandbox.program("strace");
    command.args(["-f", "-qq", "-o", "calls"]).args(options).arg(BINARY).args(arguments);
    command
}

/// The most calls that one thread made, which is how strace counts them.
fn most_calls(log: &str) -> usize {
    let begun = log.lines().filter(|line| !line.contains("resumed>") && line.contains('('));
    let mut threads: Vec<_> = begun.filter_map(|line| line.split(' ').next()).collect();
    threads.sort_unstable();
    threads.chunk_by(|a, b| a == b).map(<[_]>::len).max().unwrap_or(0)
}

/// Runs the command on a copy of the store with each fault. `judge` is told whether it succeeded.
fn with_each_fault(start: &Sandbox, arguments: &[&str], judge: impl Fn(&Sandbox, bool)) {
    let (mut random, mut tried) = (fastrand::Rng::with_seed(1), 0);
    for call in CALLS {
        let (rehearsal, only) = (start.copy(), format!("--trace={call}"));
        Outcome::from(traced(&rehearsal, &[&only], arguments).output().unwrap()).exits(0);
        let places = 1..=most_calls(&rehearsal.read("calls"));
        for fault in FAULTS {
            let wanted = if std::env::var_os("RUNPROOF_TEST_EVERY_FAULT").is_some() {
                *places.end()
            } else {
                SAMPLED_PLACES
            };
            for place in random.choose_multiple(places.clone(), wanted) {
                let (store, inject) =
                    (start.copy(), format!("--inject={call}:{fault}:when={place}"));
                let outcome =
                    Outcome::from(traced(&store, &[&only, &inject], arguments).output().unwrap());
                eprintln!("{inject}: {outcome:?}");
                assert!(
                    matches!(outcome.code, None | Some(0 | 2))
                        && !outcome.stderr.contains("panicked")
                );
                store.verify();
                judge(&store, outcome.code == Some(0));
                store.verify();
                tried += 1;
            }
        }
    }
    println!("{}: {tried} faults", arguments[0]);
    assert!(tried > 2 * SAMPLED_PLACES);
}

fn store() -> Sandbox {
    Sandbox::with(
        &[
            Agent::new("first", "xylograph").replies("Yes"),
            Agent::new("second", "marzipan").replies("No"),
        ]
        .concat(),
    )
}

#[test]
#[ignore = "needs strace"]
fn in_ingest_indexing_and_sealing() {
    let start = store();
    start.write("more", request(&Agent::new("third", "zeppelin").replies("Perhaps")));
    let finished = start.copy();
    finished.ok(&["import", "more"]);
    let expected = finished.show("third");
    with_each_fault(&start, &["import", "more"], |store, succeeded| {
        let added = store.json(&["import", "more"])["spans"].clone();
        assert!(added == 0 || (added == 3 && !succeeded));
        assert_eq!(
            (store.show("third"), store.find("zeppelin OR marzipan").len()),
            (expected.clone(), 2)
        );
    });
}

#[test]
#[ignore = "needs strace"]
fn in_packing() {
    let start = store();
    start.ok(&["pack"]);
    start.import(&Agent::new("third", "zeppelin").replies("Perhaps"));
    let expected = start.all_runs();
    with_each_fault(&start, &["pack"], |store, succeeded| {
        assert_eq!(store.all_runs(), expected);
        assert!(!succeeded || store.json(&["status"])["unpacked"] == 0);
        store.ok(&["pack"]);
    });
}

#[test]
#[ignore = "needs strace"]
fn in_an_erasure_which_the_next_command_finishes() {
    // The run is partly in a pack, and partly in a block.
    let start = store();
    start.ok(&["pack"]);
    start.import(&Agent::starting("first", "xylograph again", 60_000).replies("Yes"));
    let whole = start.show("first");
    with_each_fault(
        &start,
        &["erase", "xylograph", "--reason", "asked", "--yes"],
        |store, succeeded| {
            let run = store.show("first");
            if run["status"] == "erased" {
                assert_eq!(store.files_holding("xylograph"), [] as [&std::path::Path; 0]);
            } else {
                assert!(!succeeded && run == whole);
            }
            assert_eq!(store.find("marzipan"), ["second"]);
        },
    );
}

#[test]
#[ignore = "needs strace"]
fn in_a_backup() {
    with_each_fault(&store(), &["backup", "copy"], |store, succeeded| {
        if !succeeded && !store.path("copy/chain.db").exists() {
            store.ok(&["backup", "copy"]);
        }
        store.ok(&["--store", "copy", "verify"]);
    });
}

#[test]
#[ignore = "needs strace"]
fn in_an_export() {
    with_each_fault(&store(), &["export", "--out", "all.zip"], |store, succeeded| {
        if succeeded || store.path("all.zip").exists() {
            assert_eq!(store.json(&["verify", "all.zip"])["runs"], 2);
            assert!(store.ok(&["history"]).contains("export"));
        }
    });
}

#[test]
#[ignore = "needs strace"]
fn in_a_key_rotation() {
    with_each_fault(&store(), &["key", "rotate"], |store, _| {
        _ = store.ok(&["note", "first", "signed"])
    });
}

/// strace passes no signal on, so the receiver is found by the first call that it made.
fn stop_traced(sandbox: &Sandbox, served: Served) {
    signal(sandbox.read("calls").split(' ').next().unwrap().parse().unwrap(), "TERM");
    served.wait();
}

#[test]
#[ignore = "needs strace"]
fn the_sync_comes_before_the_reply() {
    let sandbox = Sandbox::new();
    let options = ["-y", "--trace=execve,pwrite64,fsync,fdatasync,writev,write,sendto"];
    let served = sandbox.serve_by(traced(&sandbox, &options, &ON_FREE_PORTS)).unwrap();
    for trace in 1..=20 {
        assert_eq!(
            served.post("/v1/traces", &[PROTOBUF], &request(&[root(trace, "run")])).status,
            200
        );
    }
    stop_traced(&sandbox, served);

    let (mut syncing, mut is_written, mut is_synced, mut replies) = (None, false, false, 0);
    for (thread, call) in sandbox.read("calls").lines().filter_map(|line| line.split_once(' ')) {
        let on_log = |name: &str| call.contains(name) && call.contains("chain.db-wal");
        if on_log("pwrite64(") {
            (is_written, is_synced) = (true, false);
        } else if on_log("sync(") || (syncing == Some(thread) && call.contains("sync resumed")) {
            (syncing, is_synced) = (Some(thread), call.ends_with("= 0"));
        } else if call.contains("HTTP/1.1 200") {
            assert!(std::mem::take(&mut is_written) && is_synced, "reply {replies}");
            replies += 1;
        }
    }
    assert_eq!(replies, 20);
}

#[test]
#[ignore = "needs strace"]
fn a_full_or_failing_disk_is_retryable_and_service_resumes() {
    for (fault, message) in [
        ("pwrite64:error=ENOSPC:when=100..130", "disk is full"),
        ("fsync:error=EIO:when=12..14", "disk I/O error"),
    ] {
        let sandbox = store();
        let options = ["--trace=execve,pwrite64,fsync", &format!("--inject={fault}")];
        let served = sandbox.serve_by(traced(&sandbox, &options, &ON_FREE_PORTS)).unwrap();
        let mut retries = 0;
        for trace in 1..=40 {
            loop {
                match served.post("/v1/traces", &[PROTOBUF], &request(&[root(trace, "run")])).status
                {
                    200 => break,
                    status => assert_eq!(status, 503),
                }
                retries += 1;
            }
        }
        stop_traced(&sandbox, served);
        let reported = sandbox.read("serve.log");
        assert!(
            retries > 0 && reported.contains(message) && reported.contains("storing works again"),
            "{reported}"
        );
        assert_eq!(sandbox.show("run")["spans"], 40);
        sandbox.verify();
    }
}
