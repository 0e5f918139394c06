//! Decides when a [`Pass`] has work and which trace groups are due, and runs its steps in order.

use std::time::Duration;

use anyhow::Result;
use rusqlite::Connection;

use super::pass::Pass;
use super::positions::Positions;
use super::summarise::LARGE_RECORDS;
use super::tables::{State, Tables};
use crate::chain::{Position, hash};
use crate::store::Snapshot;
use crate::text::Time;

/// A trace that has its root, and nothing new for this many records or this long, has probably
/// ended. Waiting for that lets most runs be read once, and not once for each batch.
const QUIET_RECORDS: i64 = 1_500;
const QUIET: Duration = Duration::from_millis(500);
/// Any other is read when its new records have waited this long, and a while more for each record
/// that it had before. That keeps the work on a growing trace to a small share of the time.
const WAIT: Duration = Duration::from_secs(4);
const WAIT_FOR_EACH: Duration = Duration::from_micros(100);
/// A trace this small is cheap to read again.
const FEW_RECORDS: i64 = 64;
const GROUPS_IN_PASS: i64 = 1_024;

/// How far a pass must go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    /// Everything before this position.
    Through(Position),
    /// The same, but for large trace groups, which keep their own pace.
    Lightly(Position),
    /// Only trace groups that have gone quiet.
    Steady,
}

impl Pace {
    fn target(self) -> Option<Position> {
        match self {
            Self::Through(target) | Self::Lightly(target) => Some(target),
            Self::Steady => None,
        }
    }
}

/// The error that the index follows a history which is not this chain's, as after a restore from
/// backup.
#[derive(Debug, thiserror::Error)]
#[error("the index belongs to another history of the chain")]
pub struct Diverged;

impl Pass<'_> {
    pub fn has_work(db: &Connection, chain: &Snapshot, pace: Pace) -> Result<bool> {
        let state = Tables(db).state()?;
        let end = chain.end()?;
        // Another process may have taken the index past our snapshot. A pass will tell.
        if state.position > end {
            return Ok(true);
        }
        check_history(&state, chain)?;
        let target = pace.target().map_or(end, |target| target.min(end));
        Ok(state.position < target
            || !due_trace_groups(db, chain, state.position, pace)?.is_empty())
    }

    pub fn run(mut self, pace: Pace) -> Result<()> {
        let (db, chain) = (self.db, self.chain);
        let state = self.tables().state()?;
        check_history(&state, chain)?;
        if state.position == Position::ZERO {
            db.execute("UPDATE state SET erased_before = ?1", [chain.last_erasure()?])?;
        }
        let position = self.follow(state.position..chain.end()?)?;
        let due = due_trace_groups(db, chain, position, pace)?;
        let small = due.iter().filter(|(_, members)| members.0.len() < LARGE_RECORDS);
        let mut members = Vec::from_iter(small.flat_map(|(_, members)| &members.0).copied());
        members.sort_unstable();
        chain.fetch(&members)?;
        // All are divided first, since many traces may be one run's.
        due.into_iter().try_for_each(|(trace_group, _)| self.settle(trace_group))?;
        self.summarise_all()?;
        db.prepare_cached("UPDATE state SET position = ?1, link = ?2, generation = ?3")?
            .execute((position, link_before(position, chain)?, self.generation))?;
        Ok(())
    }
}

/// A link that cannot be read is for `verify` to report, and must not stop the other runs.
fn link_before(position: Position, chain: &Snapshot) -> Result<hash::Hash> {
    let read = position.previous().map(|last| chain.links(last..position)).transpose();
    let links = read.or_else(|error| error.into_problem().map(|_| None))?;
    Ok(links.map_or(hash::NO_LINK, |links| links[0]))
}

fn check_history(state: &State, chain: &Snapshot) -> Result<()> {
    let follows =
        state.position <= chain.end()? && link_before(state.position, chain)? == state.link;
    if follows { Ok(()) } else { Err(Diverged.into()) }
}

fn due_trace_groups(
    db: &Connection,
    chain: &Snapshot,
    position: Position,
    pace: Pace,
) -> Result<Vec<(i64, Positions)>> {
    let end = chain.end()?;
    // While the index is behind, it lives at the time of the next record.
    let next = if position < end { chain.readable(position)? } else { None };
    let now = next.map_or(Time::now(), |record| record.time());
    let everything_before = pace.target().filter(|&target| position >= target.min(end));
    let most_settled = if let Pace::Lightly(_) = pace { LARGE_RECORDS as i64 } else { i64::MAX };
    let mut query = db.prepare_cached(
        "SELECT rowid, members FROM trace_groups INDEXED BY trace_groups_unsettled WHERE unsettled_from IS NOT NULL AND settled < :most_settled AND (
             unsettled_from < :before OR unsettled_since < :waited - settled * :each OR touched > :future
             OR (settled = 0 AND touched < :quiet AND :caught_up)
             OR (has_root AND (unsettled >= settled OR settled < :few) AND (last < :passed OR touched < :quiet)))
         ORDER BY last LIMIT :most",
    )?;
    let parameters = rusqlite::named_params! {
        ":before": everything_before.unwrap_or_default(),
        ":most_settled": most_settled,
        ":waited": now.minus(WAIT).to_sql(),
        ":each": Time(0).plus(WAIT_FOR_EACH).to_sql(),
        // The system's clock was set back.
        ":future": now.plus(WAIT).to_sql(),
        ":quiet": now.minus(QUIET).to_sql(),
        ":caught_up": position >= end,
        ":few": FEW_RECORDS,
        ":passed": position.0.cast_signed() - QUIET_RECORDS,
        ":most": GROUPS_IN_PASS,
    };
    Ok(query
        .query_map(parameters, |row| Ok((row.get(0)?, row.get(1)?)))?
        .collect::<Result<_, _>>()?)
}
