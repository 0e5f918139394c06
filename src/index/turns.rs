//! The `turns` table, through which a run's findings see the earlier runs of its session.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::claims::short_hash;
use super::compact::{Compact, compact};
use super::pass::Pass;
use super::tables::{RunNumber, Tables};
use super::trace_groups::trace_group_name;
use crate::analysis::{Reading, TraceGroup};
use crate::model::facts::{Carried, CarriedPart};
use crate::otlp::TraceId;
use crate::text::Time;

/// Sessions of one run that count. A framework and an application may each give it one.
const MOST_SESSIONS: usize = 4;

/// A run's place in one session.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    session: i64,
    start: i64,
    /// A hash of the run's id, which orders equal times whichever run came first.
    tiebreak: i64,
}

/// One row of the table, without its run: a turn, a part's number, and that part in compact form.
type Row = (Turn, usize, Vec<u8>);

/// What one earlier run hands on.
pub struct EarlierRun {
    pub id: String,
    pub carried: Carried,
}

impl Turn {
    pub(super) fn shares_session(&self, other: &Self) -> bool {
        self.session == other.session
    }

    pub fn all(reading: &Reading, id: &str) -> Vec<Self> {
        let mut sessions = reading.sessions();
        sessions.retain(|session| !crate::mask::may_look_alike(session));
        if sessions.is_empty() {
            return Vec::new();
        }
        let trial = reading.trial().unwrap_or_default();
        let start = reading.timestamps().start.map_or(0, Time::to_sql);
        let turn = |session: &String| Self {
            session: short_hash(&[trial, session]),
            start,
            tiebreak: short_hash(&[id]),
        };
        sessions.iter().take(MOST_SESSIONS).map(turn).collect()
    }
}

impl Tables<'_> {
    /// What the runs before these turns hand on, the oldest first. A run may come once for each part.
    pub fn earlier_runs(&self, turns: &[Turn]) -> Result<Vec<EarlierRun>> {
        let mut found = BTreeMap::new();
        for turn in turns {
            let mut query = self.0.prepare_cached(
                "SELECT turns.start, tiebreak, id, carried FROM turns JOIN runs ON number = run
                 WHERE session = ?1 AND part = ?2 AND (turns.start, tiebreak) < (?3, ?4) AND id IS NOT NULL
                 ORDER BY turns.start DESC, tiebreak DESC LIMIT ?5",
            )?;
            for (number, part) in (0..).zip(CarriedPart::ALL) {
                let mut rows =
                    query.query((turn.session, number, turn.start, turn.tiebreak, part.reach()))?;
                while let Some(row) = rows.next()? {
                    let Compact(carried) = row.get(3)?;
                    let place: (i64, i64, i64) = (row.get(0)?, row.get(1)?, number);
                    found.insert(place, EarlierRun { id: row.get(2)?, carried });
                }
            }
        }
        Ok(found.into_values().collect())
    }

    /// The ids of the last runs of its sessions that began before a run, oldest first.
    pub fn turns_before(&self, run: RunNumber, most: usize) -> Result<Vec<String>> {
        let mut own = self
            .0
            .prepare_cached("SELECT session, start FROM turns WHERE run = ?1 AND part = 0")?;
        let mut earlier = self.0.prepare_cached(
            "SELECT turns.start, tiebreak, id FROM turns JOIN runs ON number = run
             WHERE session = ?1 AND part = 0 AND turns.start < ?2 AND id IS NOT NULL
             ORDER BY turns.start DESC, tiebreak DESC LIMIT ?3",
        )?;
        let mut found = BTreeSet::new();
        for turn in own.query_map([run], |row| <(i64, i64)>::try_from(row))? {
            let (session, start) = turn?;
            let read = |row: &rusqlite::Row| <(i64, i64, String)>::try_from(row);
            for before in earlier.query_map([session, start, most as i64], read)? {
                found.insert(before?);
            }
        }
        let surplus = found.len().saturating_sub(most);
        Ok(found.into_iter().skip(surplus).map(|(.., id)| id).collect())
    }

    /// A number that is equal for the traces of one session, or else of one run.
    pub fn conversation_of(&self, trace: TraceId) -> Result<u64> {
        let sql = "SELECT coalesce((SELECT min(session) FROM turns WHERE run = run_parts.run), run)
                   FROM trace_groups JOIN run_parts ON trace_group = trace_groups.rowid WHERE name = ?1 LIMIT 1";
        let known = self.column::<i64>(sql, [trace_group_name(&TraceGroup::Trace(trace))])?.pop();
        Ok(known.unwrap_or_else(|| short_hash(&[&hex::encode(trace)])).cast_unsigned())
    }

    /// Whether a run is in the session of one of these turns.
    pub(super) fn is_in_session(&self, run: RunNumber, turns: &[Turn]) -> Result<bool> {
        let sessions = self.column::<i64>("SELECT session FROM turns WHERE run = ?1", [run])?;
        Ok(turns.iter().any(|turn| sessions.contains(&turn.session)))
    }
}

impl Pass<'_> {
    /// Stores what a run hands on, and marks as stale the later runs that will see a difference.
    pub fn replace_turns(
        &mut self,
        run: RunNumber,
        turns: &[Turn],
        reading: &Reading,
    ) -> Result<()> {
        let mut new: BTreeSet<Row> = BTreeSet::new();
        for (number, part) in CarriedPart::ALL.into_iter().enumerate().filter(|_| !turns.is_empty())
        {
            if let Some(carried) = reading.carried(part) {
                let stored = compact(&carried)?;
                new.extend(turns.iter().map(|turn| (*turn, number, stored.clone())));
            }
        }
        let mut stored = self.db.prepare_cached(
            "SELECT session, start, tiebreak, part, carried FROM turns WHERE run = ?1",
        )?;
        let old = stored.query_map([run], |row| {
            let turn = Turn { session: row.get(0)?, start: row.get(1)?, tiebreak: row.get(2)? };
            Ok((turn, usize::from(row.get::<_, u8>(3)?), row.get(4)?))
        })?;
        let old: BTreeSet<Row> = old.collect::<Result<_, _>>()?;
        for (turn, part, _) in old.difference(&new) {
            self.db
                .prepare_cached(
                    "DELETE FROM turns WHERE (session, part, start, tiebreak) = (?1, ?2, ?3, ?4)",
                )?
                .execute([turn.session, *part as i64, turn.start, turn.tiebreak])?;
        }
        for (turn, part, carried) in new.difference(&old) {
            self.db
                .prepare_cached("INSERT OR REPLACE INTO turns VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?
                .execute((turn.session, *part as i64, turn.start, turn.tiebreak, run, carried))?;
        }
        for (turn, part, _) in old.symmetric_difference(&new) {
            self.stale.extend(self.runs_in_reach(*turn, *part)?);
        }
        Ok(())
    }

    /// The later runs that look back as far as a turn, for one part.
    fn runs_in_reach(&self, turn: Turn, part: usize) -> Result<Vec<RunNumber>> {
        self.tables().column(
            "SELECT run FROM turns WHERE session = ?1 AND part = 0 AND (start, tiebreak) > (?3, ?4) AND start <= coalesce(
                 (SELECT start FROM turns WHERE session = ?1 AND part = ?2 AND (start, tiebreak) > (?3, ?4)
                  ORDER BY start, tiebreak LIMIT 1 OFFSET ?5), ?6)",
            [turn.session, part as i64, turn.start, turn.tiebreak, CarriedPart::ALL[part].reach().into(), i64::MAX],
        )
    }
}
