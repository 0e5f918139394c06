//! A system clock that jumps.

use crate::support::served::ON_FREE_PORTS;
use crate::support::telemetry::{request, root, span};
use crate::support::{Sandbox, eventually};

const RETENTION: &str = "[retention]\nmin_age = '180d'\nmax_age = '365d'";

#[test]
#[ignore = "needs RUNPROOF_TEST_FAKETIME"]
fn a_clock_that_is_ahead_erases_nothing_until_it_is_trusted() {
    let sandbox = Sandbox::configured(RETENTION);
    sandbox.import(&[root(1, "run")]);
    sandbox.set_clock(1_095);
    let served = sandbox.serve_by(sandbox.on_set_clock(&ON_FREE_PORTS)).unwrap();
    eventually("it says why", || {
        sandbox.read("serve.log").contains("expiry waits: the clock jumped")
    });
    served.stop();
    sandbox
        .on_day(1_095, &["erase", "run", "--yes", "--reason", "asked"])
        .exits(2)
        .says("--trust-clock");
    sandbox.on_day(1_095, &["erase", "--expired", "--yes"]).says("Erased 0 runs");
    sandbox.on_day(1_095, &["erase", "--expired", "--yes", "--trust-clock"]).says("Erased 1 run");
}

#[test]
#[ignore = "needs RUNPROOF_TEST_FAKETIME"]
fn a_run_that_was_chained_while_the_clock_was_behind_is_as_young_as_it_is() {
    let sandbox = Sandbox::configured(RETENTION);
    sandbox.import(&[root(1, "first")]);
    sandbox.write("second.pb", request(&[root(2, "second")]));
    sandbox.on_day(-1_095, &["import", "second.pb"]).exits(0);
    sandbox.run(&["erase", "--expired", "--yes", "--trust-clock"]).says("Erased 0 runs");
    sandbox
        .run(&["erase", "second", "--yes", "--reason", "asked"])
        .exits(2)
        .says("minimum retention");
}

#[test]
#[ignore = "needs RUNPROOF_TEST_FAKETIME"]
fn time_that_passes_step_by_step_counts_in_a_store_that_takes_nothing_in() {
    let sandbox = Sandbox::configured("retention.max_age = '20d'");
    sandbox.import(&[root(1, "run")]);
    for (day, erased) in [(7, "0 runs"), (14, "0 runs"), (21, "1 run")] {
        sandbox.on_day(day, &["erase", "--expired", "--yes"]).says(&format!("Erased {erased}"));
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_FAKETIME"]
fn sealing_neither_stops_nor_hurries_when_the_clock_jumps() {
    let sandbox = Sandbox::configured("[sealing]\nafter = '2s'\nunfinished_after = '1h'");
    sandbox.set_clock(0);
    let served = sandbox.serve_by(sandbox.on_set_clock(&ON_FREE_PORTS)).unwrap();
    served.send(&[span(1, 2, "open").under(1)]);
    for (trace, days_ahead) in [(2, 1_095), (3, -1_095)] {
        let run = format!("run-{trace}");
        served.send(&[root(trace, &run)]);
        sandbox.set_clock(days_ahead);
        eventually("it is sealed", || sandbox.show(&run)["sealed"] == true);
        // `status` does not wait for the index, which has yet to reach the seal.
        eventually("it is indexed", || sandbox.json(&["status"])["unindexed"] == 0);
        assert_eq!(sandbox.json(&["status"])["unsealed"], 1);
    }
}
