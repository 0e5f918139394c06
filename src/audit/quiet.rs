//! Which runs have been quiet for long enough to be sealed, whatever the clock has done meanwhile.

use std::time::{Duration, Instant};

use anyhow::Result;
use rustc_hash::FxHashMap;

use crate::config::Sealing;
use crate::index::{RunNumber, Sizes, View};
use crate::text::Time;

/// The system's clock may be this far ahead of the steady one without having jumped.
const DRIFT: Duration = Duration::from_secs(5);

/// Times of chaining come from the system's clock, which can be set. This also reads a steady one.
#[derive(Default)]
pub(super) struct Quiet {
    /// Both clocks, when they last agreed.
    agreed: Option<(Time, Instant)>,
    /// Runs that were chained in what is now the future: their last change, and when it was seen.
    ahead: FxHashMap<RunNumber, (i64, Instant)>,
}

impl Quiet {
    /// After a jump forward every open run would look quiet, so the time goes on from before the
    /// jump until they have had their wait.
    fn now(&mut self, sealing: &Sealing) -> Time {
        let now = Time::now();
        if let Some((then, instant)) = self.agreed {
            let passed = instant.elapsed();
            let longest_wait = sealing.after.0.max(sealing.unfinished_after.0);
            if now.since(then) > passed + DRIFT && passed < longest_wait {
                return then.plus(passed);
            }
        }
        self.agreed = Some((now, Instant::now()));
        now
    }

    /// `unindexed` is when the first record was chained that the index has yet to take in. A run
    /// that looks quiet may have more records from then on.
    pub fn due(
        &mut self,
        view: &View,
        sizes: Sizes,
        sealing: &Sealing,
        unindexed: Option<Time>,
    ) -> Result<Vec<RunNumber>> {
        let now = self.now(sealing);
        let known_to = unindexed.map_or(now, |time| time.min(now));
        let mut due = view.unsealed(
            sizes,
            known_to.minus(sealing.after.0),
            known_to.minus(sealing.unfinished_after.0),
        )?;
        let before = std::mem::take(&mut self.ahead);
        for run in view.unsealed_after(sizes, now)? {
            let changed = view.row(run)?.changed;
            let unchanged = before.get(&run).filter(|(seen, _)| *seen == changed);
            let since = unchanged.map_or_else(Instant::now, |(_, since)| *since);
            due.extend((since.elapsed() >= sealing.wait(view.is_complete(run)?)).then_some(run));
            self.ahead.insert(run, (changed, since));
        }
        Ok(due)
    }
}
