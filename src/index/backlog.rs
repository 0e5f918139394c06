//! What the index has taken in and not yet read: unsettled trace groups, and deferred runs.
//!
//! Most of it is read within seconds. A large trace or run waits longer, and must hold up only
//! what it bears on.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::claims::{ClaimRow, claim_key};
use super::positions::Positions;
use super::tables::{Located, RunNumber, Tables};
use super::turns::Turn;
use crate::analysis::ledgers::Ledgers;
use crate::analysis::{Claim, Reading};
use crate::chain::{Position, Problems};
use crate::config::Config;
use crate::store::Snapshot;
use crate::text::Time;

/// A row of `deferred`, whose columns the schema explains.
pub(super) struct Deferral {
    pub is_changed: bool,
    pub restated: Option<Position>,
    pub marked: i64,
    pub taken: i64,
}

impl Tables<'_> {
    pub(super) fn deferral(&self, run: RunNumber) -> Result<Option<Deferral>> {
        let sql = "SELECT is_changed, restated, marked, taken FROM deferred WHERE run = ?1";
        let read = |row: &rusqlite::Row| {
            let (is_changed, restated, marked, taken) = row.try_into()?;
            Ok(Deferral { is_changed, restated, marked, taken })
        };
        Ok(self.0.prepare_cached(sql)?.query_row([run], read).optional()?)
    }

    pub(super) fn deferred(&self) -> Result<Vec<RunNumber>> {
        self.column("SELECT run FROM deferred", [])
    }

    /// The deferred runs that have had their rest. One that would have more than the longest has
    /// seen the clock set back.
    pub(super) fn deferred_and_rested(&self) -> Result<Vec<RunNumber>> {
        const LONGEST_REST: Duration = Duration::from_secs(600);
        let sql = "SELECT run FROM deferred CROSS JOIN runs ON number = run
                   WHERE coalesce(rests_until, 0) NOT BETWEEN ?1 AND ?2";
        self.column(sql, [Time::now(), Time::now().plus(LONGEST_REST)].map(Time::to_sql))
    }

    /// Every record before this position has found its run, or can only go to one that
    /// [`Self::is_held_up`].
    pub fn placed_to(&self) -> Result<Position> {
        let sql = "SELECT coalesce((SELECT min(unsettled_from) FROM trace_groups INDEXED BY trace_groups_unsettled
                   WHERE unsettled_from IS NOT NULL AND may_go_anywhere), position) FROM state";
        Ok(self.column(sql, [])?.pop().unwrap_or_default())
    }

    /// Whether records that the index has yet to read are known to be, or may be, this run's.
    pub fn is_held_up(&self, run: RunNumber) -> Result<bool> {
        self.is_held_up_within(run, Duration::MAX)
    }

    /// The same, but for records of its traces that came when it had been `quiet` for so long. A
    /// busy trace always has unread ones, and to a run that has ended they are late at most.
    pub fn is_held_up_within(&self, run: RunNumber, quiet: Duration) -> Result<bool> {
        let sql = "SELECT 1 FROM deferred WHERE run = ?1
                   UNION ALL SELECT 1 FROM runs JOIN awaited USING (id) WHERE number = ?1
                   UNION ALL SELECT 1 FROM runs CROSS JOIN run_parts ON run = number
                   CROSS JOIN trace_groups ON trace_group = trace_groups.rowid
                   WHERE number = ?1 AND unsettled_from IS NOT NULL AND unsettled_since - runs.touched < ?2";
        self.exists(sql, [run, i64::try_from(quiet.as_nanos()).unwrap_or(i64::MAX)])
    }

    /// Whether reading the rest of what was chained before `end` could change a run's findings.
    /// That is so if the rest may be its own, or has an effect or a session in common with it.
    pub fn backlog_bears_on(
        &self,
        run: RunNumber,
        end: Position,
        chain: &Snapshot,
        config: &Config,
    ) -> Result<bool> {
        if self.placed_to()? < end || self.is_held_up(run)? {
            return Ok(true);
        }
        let unread = self.unread(end)?;
        if unread.is_empty() {
            return Ok(false);
        }
        let (keys, turns) = marks(self.positions(run)?, chain, config)?;
        if keys.is_empty() && turns.is_empty() {
            return Ok(false);
        }
        for (runs, members) in unread {
            for other in runs {
                if self.is_in_session(other, &turns)? {
                    return Ok(true);
                }
            }
            let (their_keys, their_turns) =
                marks(Located { members, ..Located::default() }, chain, config)?;
            let is_shared =
                |own: &Turn| their_turns.iter().any(|theirs| own.shares_session(theirs));
            if !keys.is_disjoint(&their_keys) || turns.iter().any(is_shared) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The unread records of each deferred run and unsettled trace group, with the runs that they
    /// may go to.
    fn unread(&self, end: Position) -> Result<Vec<(Vec<RunNumber>, Vec<Position>)>> {
        let mut unread = Vec::new();
        for run in self.deferred()? {
            let mut members = self.positions(run)?.members;
            // Members are nearly always added at the end.
            members.drain(..self.row(run)?.records.min(members.len()));
            unread.push((vec![run], members));
        }
        let sql = "SELECT rowid, members, unsettled_from FROM trace_groups INDEXED BY trace_groups_unsettled
                   WHERE unsettled_from IS NOT NULL AND unsettled_from < ?1";
        for group in self
            .0
            .prepare_cached(sql)?
            .query_map([end], |row| <(i64, Positions, Position)>::try_from(row))?
        {
            let (group, Positions(mut members), from) = group?;
            members.retain(|position| (from..end).contains(position));
            let runs = self.column("SELECT run FROM run_parts WHERE trace_group = ?1", [group])?;
            unread.push((runs, members));
        }
        Ok(unread)
    }
}

/// The keys and the sessions by which some records could bear on other runs.
fn marks(
    located: Located,
    chain: &Snapshot,
    config: &Config,
) -> Result<(BTreeSet<i64>, Vec<Turn>)> {
    let members = located.load(chain, &mut Problems::default())?;
    let reading = Reading::new(&members, &Ledgers::default(), config);
    let mut keys = BTreeSet::from_iter(ClaimRow::all(&reading, "", config).iter().map(|it| it.key));
    keys.remove(&claim_key(&Claim::Period));
    Ok((keys, Turn::all(&reading, "")))
}
