//! What the figures of many runs cost, beside reading them all again.

use runproof::config::limits::SCRAPED_RUNS;

use crate::erasure::refunds;
use crate::support::eventually;
use crate::{millis, report, sizes, timed};

pub fn measure() {
    for runs in sizes(5_000) {
        let sandbox = refunds(runs);
        sandbox.configure("metrics.window = '36500d'");
        let time = |arguments: &[&str]| millis(timed(|| sandbox.ok(arguments)));
        let (metrics, verified) = (time(&["metrics"]), time(&["metrics", "--verify"]));
        let reindex = time(&["reindex"]);
        let (served, line) =
            (sandbox.serve(), format!("\nrunproof_runs {}\n", runs.min(SCRAPED_RUNS)));
        let page = timed(|| eventually("all count", || served.get("/metrics").1.contains(&line)));
        report(
            &format!("Metrics of {runs} runs"),
            format!(
                "{metrics}; first page {}; --verify {verified}; reindex {reindex}",
                millis(page)
            ),
        );
    }
}
