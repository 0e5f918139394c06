//! The queries that read the index's SQL tables, and the rows that they give.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use rusqlite::{Connection, OptionalExtension, Params};

use super::compact::Compact;
use super::positions::Positions;
use super::trace_groups::{names_of_traces, trace_group_name, trace_group_of};
use crate::analysis::{Members, TraceGroup};
use crate::chain::{Hash, Position, Problems, Record};
use crate::model::Summary;
use crate::store::Snapshot;
use crate::text::Time;

/// The number of a run within one index. It differs from one build of the index to the next.
pub type RunNumber = i64;

/// How many runs an ambiguous prefix is answered with.
const MOST_SUGGESTIONS: i64 = 6;

/// The index's SQL tables, with a method for each query that reads them.
#[derive(Clone, Copy)]
pub struct Tables<'c>(pub(super) &'c Connection);

/// The one row of the `state` table: how far the index has followed the chain.
pub struct State {
    pub position: Position,
    pub link: Hash,
    /// A counter that each pass raises, so that the text index can say which changes it has.
    pub generation: i64,
    /// Erased content may still linger in some file.
    pub unscrubbed: bool,
}

/// What the `runs` table says of one run's seal, erasure and last change.
pub struct RunRow {
    pub sealed_members: Vec<Position>,
    pub seal: Option<Position>,
    pub erasure: Option<Position>,
    pub successor: Option<String>,
    /// The generation at the last change to its members.
    pub changed: i64,
    /// A ledger has given another account of it since its latest seal.
    pub is_restated: bool,
    /// How many members it had when it was last read.
    pub records: usize,
}

/// A record whose time of chaining is far from that of the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Jump {
    pub position: Position,
    pub from: Time,
    pub to: Time,
}

impl Jump {
    /// A day, and some slack for a job that runs daily.
    pub const SHORTEST: Duration = Duration::from_secs(26 * 3_600);
}

pub(super) fn time_in(row: &rusqlite::Row, column: usize) -> rusqlite::Result<Time> {
    row.get(column).map(|time: i64| Time(time.cast_unsigned()))
}

/// A run's id and the positions of its records.
#[derive(Clone, Default)]
pub struct Located {
    pub id: String,
    pub members: Vec<Position>,
    pub heads: Vec<Position>,
}

impl Located {
    /// The records as stored, unchecked. Erased ones are left out.
    pub fn load(self, chain: &Snapshot, problems: &mut Problems) -> Result<Members> {
        let mut records = chain.records(self.members, problems)?;
        records.retain(|record| record.body().is_some());
        let sources: BTreeSet<Position> =
            records.iter().map(Record::source).filter(|&source| source != Position::ZERO).collect();
        Ok(Members {
            id: self.id,
            sources: chain.records(sources, problems)?,
            records,
            heads: self.heads,
        })
    }
}

impl Tables<'_> {
    pub(super) fn column<T: rusqlite::types::FromSql>(
        &self,
        sql: &str,
        parameters: impl Params,
    ) -> Result<Vec<T>> {
        Ok(self
            .0
            .prepare_cached(sql)?
            .query_map(parameters, |row| row.get(0))?
            .collect::<Result<_, _>>()?)
    }

    pub(super) fn exists(&self, sql: &str, parameters: impl Params) -> Result<bool> {
        Ok(self.0.prepare_cached(sql)?.exists(parameters)?)
    }

    fn unsigned_column(&self, sql: &str, parameters: impl Params) -> Result<Vec<u64>> {
        Ok(self.column(sql, parameters)?.into_iter().map(i64::cast_unsigned).collect())
    }

    pub fn state(&self) -> Result<State> {
        Ok(self
            .0
            .prepare_cached("SELECT position, link, generation, unscrubbed FROM state")?
            .query_row([], |row| {
                Ok(State {
                    position: row.get(0)?,
                    link: row.get(1)?,
                    generation: row.get(2)?,
                    unscrubbed: row.get(3)?,
                })
            })?)
    }

    pub fn count(&self) -> Result<u64> {
        Ok(self.unsigned_column("SELECT count(*) FROM runs WHERE status IS NOT NULL", [])?[0])
    }

    /// Every record before this position has found its run.
    pub fn settled_to(&self) -> Result<Position> {
        let first = "SELECT coalesce((SELECT min(unsettled_from) FROM trace_groups WHERE unsettled_from IS NOT NULL), position) FROM state";
        Ok(self.column(first, [])?.pop().unwrap_or_default())
    }

    pub fn number(&self, id: &str) -> Result<Option<RunNumber>> {
        Ok(self.column("SELECT number FROM runs WHERE id = ?1", [id])?.pop())
    }

    /// The runs that a correlation id, a trace id, or the start of either names. An exact match wins.
    pub fn resolve(&self, name: &str) -> Result<Vec<String>> {
        let by_id = |last: &str| {
            let sql =
                "SELECT id FROM runs WHERE id BETWEEN ?1 AND ?2 AND status IS NOT NULL LIMIT ?3";
            self.column::<String>(sql, (name, last, MOST_SUGGESTIONS))
        };
        let by_trace = |is_whole: bool| {
            let names = names_of_traces(name).filter(|[first, last]| !is_whole || first == last);
            let Some([first, last]) = names else { return Ok(Vec::new()) };
            let sql = "SELECT DISTINCT id FROM trace_groups JOIN run_parts ON trace_group = trace_groups.rowid JOIN runs ON number = run
                       WHERE name BETWEEN ?1 AND ?2 LIMIT ?3";
            self.column::<String>(sql, (first, last, MOST_SUGGESTIONS))
        };
        let mut found = by_id(name)?;
        if found.is_empty() {
            found = by_trace(true)?;
        }
        if found.is_empty() && !name.is_empty() {
            let any = char::MAX.to_string();
            found = by_id(&format!("{name}{any}"))?
                .into_iter()
                .chain(by_trace(false)?)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .collect();
        }
        Ok(found)
    }

    pub fn row(&self, run: RunNumber) -> Result<RunRow> {
        let mut query = self.0.prepare_cached(
            "SELECT sealed_members, seal, erasure, (SELECT id FROM runs WHERE number = own.successor), changed, coalesce(restated > seal, 0), records FROM runs own WHERE number = ?1",
        )?;
        Ok(query.query_row([run], |row| {
            Ok(RunRow {
                sealed_members: row.get::<_, Positions>(0)?.0,
                seal: row.get(1)?,
                erasure: row.get(2)?,
                successor: row.get(3)?,
                changed: row.get(4)?,
                is_restated: row.get(5)?,
                records: row.get::<_, u32>(6)? as usize,
            })
        })?)
    }

    /// The start and the end by which a search finds it.
    pub fn period(&self, run: RunNumber) -> Result<[Time; 2]> {
        let mut query = self.0.prepare_cached("SELECT start, end FROM runs WHERE number = ?1")?;
        Ok(query.query_row([run], |row| Ok([time_in(row, 0)?, time_in(row, 1)?]))?)
    }

    /// About when an erased run was chained, if its erasure does not say when it happened.
    pub fn chaining_of_erased(&self, run: RunNumber) -> Result<Option<[Time; 2]>> {
        let sql = "SELECT erased_from, erased_to FROM runs WHERE number = ?1 AND erased_from > 0";
        let read = |row: &rusqlite::Row| Ok([time_in(row, 0)?, time_in(row, 1)?]);
        Ok(self.0.prepare_cached(sql)?.query_row([run], read).optional()?)
    }

    pub fn is_complete(&self, run: RunNumber) -> Result<bool> {
        Ok(self.column::<bool>("SELECT complete FROM runs WHERE number = ?1", [run])? == [true])
    }

    pub fn summary(&self, run: RunNumber) -> Result<Option<Summary>> {
        let mut query = self.0.prepare_cached(
            "SELECT summary, unsealed FROM runs WHERE number = ?1 AND summary IS NOT NULL",
        )?;
        let found: Option<(Compact<Summary>, bool)> =
            query.query_row([run], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        Ok(found.map(|(Compact(summary), unsealed)| Summary { sealed: !unsealed, ..summary }))
    }

    /// Empty for a run of which nothing is left.
    pub fn id(&self, run: RunNumber) -> Result<String> {
        let mut found =
            self.column::<Option<String>>("SELECT id FROM runs WHERE number = ?1", [run])?;
        Ok(found.pop().flatten().unwrap_or_default())
    }

    pub fn positions(&self, run: RunNumber) -> Result<Located> {
        let id = self.id(run)?;
        let members = self.column("SELECT position FROM ledger_rows WHERE run = ?1", [run])?;
        let mut located = Located { id, members, heads: Vec::new() };
        let mut parts =
            self.0.prepare_cached("SELECT members, heads FROM run_parts WHERE run = ?1")?;
        for part in parts.query_map([run], |row| {
            Ok((row.get::<_, Positions>(0)?, row.get::<_, Positions>(1)?))
        })? {
            let (members, heads) = part?;
            located.members.extend(members.0);
            located.heads.extend(heads.0);
        }
        located.members.sort_unstable();
        located.heads.sort_unstable();
        Ok(located)
    }

    /// All the records of a trace group, whichever runs they are in.
    pub fn trace_group(&self, trace_group: &TraceGroup) -> Result<Vec<Position>> {
        Ok(self
            .column::<Positions>(
                "SELECT members FROM trace_groups WHERE name = ?1",
                [trace_group_name(trace_group)],
            )?
            .pop()
            .unwrap_or_default()
            .0)
    }

    pub fn trace_groups_of(&self, run: RunNumber) -> Result<Vec<TraceGroup>> {
        let sql = "SELECT name FROM run_parts JOIN trace_groups ON trace_group = trace_groups.rowid WHERE run = ?1";
        Ok(self.column::<Vec<u8>>(sql, [run])?.iter().map(|name| trace_group_of(name)).collect())
    }

    /// The runs that have records of a trace group.
    pub fn runs_of(&self, trace_group: &TraceGroup) -> Result<Vec<String>> {
        let sql = "SELECT id FROM trace_groups JOIN run_parts ON trace_group = trace_groups.rowid JOIN runs ON number = run WHERE name = ?1";
        self.column(sql, [trace_group_name(trace_group)])
    }

    /// The id of the run that has a ledger row, if the index knows the row.
    pub fn run_of_row(&self, position: Position) -> Result<Option<Option<String>>> {
        let sql =
            "SELECT (SELECT id FROM runs WHERE number = run) FROM ledger_rows WHERE position = ?1";
        Ok(self.column(sql, [position])?.pop())
    }

    /// The runs that were ever sealed with a ledger row. A better match may have taken it since.
    pub fn sealers_of_row(&self, position: Position) -> Result<Vec<String>> {
        let sql = "SELECT id FROM sealed_rows JOIN runs ON number = run WHERE position = ?1 AND id IS NOT NULL";
        self.column(sql, [position])
    }

    /// The runs that have a claim within a period.
    pub(super) fn runs_claiming(&self, key: i64, period: Range<i64>) -> Result<Vec<RunNumber>> {
        self.column(
            "SELECT run FROM claims WHERE key = ?1 AND time >= ?2 AND time < ?3",
            [key, period.start, period.end],
        )
    }

    /// Runs whose last record was chained before this time, each with when.
    pub fn untouched_since(&self, time: Time) -> Result<Vec<(RunNumber, Time)>> {
        let sql =
            "SELECT number, touched FROM runs WHERE touched BETWEEN 1 AND ?1 ORDER BY touched";
        let read = |row: &rusqlite::Row| Ok((row.get(0)?, time_in(row, 1)?));
        Ok(self
            .0
            .prepare_cached(sql)?
            .query_map([time.to_sql()], read)?
            .collect::<Result<_, _>>()?)
    }

    /// When the last record that was taken in was chained.
    pub fn latest_time(&self) -> Result<Option<Time>> {
        Ok(self
            .unsigned_column("SELECT time FROM state WHERE time IS NOT NULL", [])?
            .pop()
            .map(Time))
    }

    /// In the chain's order.
    pub fn jumps(&self) -> Result<Vec<Jump>> {
        let read = |row: &rusqlite::Row| {
            Ok(Jump { position: row.get(0)?, from: time_in(row, 1)?, to: time_in(row, 2)? })
        };
        let mut query = self
            .0
            .prepare_cached("SELECT position, earlier, later FROM jumps ORDER BY position")?;
        Ok(query.query_map([], read)?.collect::<Result<_, _>>()?)
    }

    pub fn changed_after(&self, generation: i64) -> Result<Vec<RunNumber>> {
        self.column(
            "SELECT number FROM runs WHERE changed > ?1 ORDER BY changed, number",
            [generation],
        )
    }
}
