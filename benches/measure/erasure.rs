//! What erasure leaves on disk, and what it costs those who send meanwhile.

use crate::ingest::{self, longest_wait_during};
use crate::support::telemetry::root;
use crate::support::traffic::{self, Shared};
use crate::support::{Sandbox, eventually};
use crate::workload::{Shape, Workload};
use crate::{millis, report, sizes, timed};

/// The runs or logs in one imported file.
const IN_ONE_FILE: usize = 10_000;

/// A store of so many runs, with one refund in each.
pub fn refunds(runs: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    for first in (0..runs).step_by(IN_ONE_FILE) {
        let turns = (first..runs.min(first + IN_ONE_FILE))
            .flat_map(|at| traffic::turn(at, Shared::Nothing));
        sandbox.import(&Vec::from_iter(turns));
    }
    sandbox
}

pub fn of_many_runs() {
    for runs in sizes(20_000) {
        let (erased, what) = (refunds(runs), format!("{runs} runs"));
        let expired = erased.copy();
        let served = erased.serve();
        let erase = ["erase", "tool:issue_refund", "--reason", "asked", "--yes"];
        let (wait, took) = longest_wait_during(&served, || timed(|| erased.ok(&erase)));
        let figures =
            |took, wait| format!("{}; a sender waits {} at worst", millis(took), millis(wait));
        report(&format!("Erasing {what}"), figures(took, wait));
        drop(served);

        expired.configure("[retention]\nmax_age = '10s'");
        let served = expired.serve();
        let until_expired = || {
            while expired.show(&format!("run-{}", runs - 1))["status"] != "erased" {
                std::thread::sleep(std::time::Duration::from_secs(1));
            }
        };
        let (wait, took) = longest_wait_during(&served, || timed(until_expired));
        report(&format!("Expiring {what}"), figures(took, wait));
    }
}

pub fn beside_loose_logs() {
    for logs in [0, 100_000, 1_000_000] {
        let sandbox = Sandbox::with(&[root(1, "one")]);
        for first in (0..logs).step_by(10 * IN_ONE_FILE) {
            sandbox.import_bytes(traffic::loose_logs(first..first + 10 * IN_ONE_FILE as i64));
        }
        let served = sandbox.serve();
        eventually("it is idle", || sandbox.json(&["status"])["unindexed"] == 0);
        let erase = || timed(|| sandbox.ok(&["erase", "one", "--reason", "asked", "--yes"]));
        let (wait, took) = longest_wait_during(&served, erase);
        report(
            &format!("Erasing one run beside {logs} loose logs"),
            format!("{}; a sender waits {} at worst", millis(took), millis(wait)),
        );
    }
}

pub fn remains() {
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
