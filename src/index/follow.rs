//! Takes in new records: files each under its trace group, and notes seals and ledgers.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use rusqlite::OptionalExtension;
use rustc_hash::FxHashSet;

use super::buckets::Bucket;
use super::pass::Pass;
use super::positions::Positions;
use super::tables::Jump;
use super::trace_groups::{grouping_key_of, trace_group_name};
use crate::analysis::{GroupingKey, TraceGroup, awaited_links};
use crate::chain::format::admin::Action;
use crate::chain::format::{Admin, Audit};
use crate::chain::{Kind, Position, Record};
use crate::text::Time;

/// The most records that one pass takes in. A pass holds the index's lock, and commits once.
const RECORDS_IN_PASS: u64 = 8_192;
/// Ledger rows are small, and each pass over them rewrites much of their keys' table.
const ROWS_IN_PASS: u64 = 32_768;

/// What a pass brings to one trace group.
#[derive(Default)]
struct Arrival {
    members: Vec<Position>,
    /// When the first and the last were chained.
    times: Option<(i64, i64)>,
    has_root: bool,
}

type Arrivals = BTreeMap<TraceGroup, Arrival>;

/// What a pass has already written about buckets.
#[derive(Default)]
struct Noted {
    uses: FxHashSet<(Position, Bucket)>,
    stray: Option<(Bucket, Time)>,
}

impl Pass<'_> {
    /// Gives the position reached. Damaged records are passed over; `verify` reports them.
    pub fn follow(&mut self, positions: Range<Position>) -> Result<Position> {
        let mut arrivals = Arrivals::new();
        let chain = self.chain;
        let begins_with_row = !positions.is_empty()
            && chain.readable(positions.start)?.is_some_and(|it| it.kind() == Kind::LedgerRow);
        let end = positions
            .end
            .min(positions.start + if begins_with_row { ROWS_IN_PASS } else { RECORDS_IN_PASS });
        let mut latest = self.tables().latest_time()?;
        let mut noted = Noted::default();
        let reached = chain.follow(positions.start..end, |record| {
            let before = latest.replace(record.time());
            if let Some(before) =
                before.filter(|before| before.apart(record.time()) > Jump::SHORTEST)
            {
                self.db.prepare_cached("INSERT INTO jumps VALUES (?1, ?2, ?3)")?.execute((
                    record.position,
                    before.to_sql(),
                    record.time().to_sql(),
                ))?;
            }
            if record.body().is_none() {
                return Ok(false);
            }
            self.note_source(record, &mut noted)?;
            match record.kind() {
                Kind::Span | Kind::Log | Kind::Note if self.add_to_group(record, &mut arrivals) => {
                    return anyhow::Ok(true);
                }
                Kind::Span | Kind::Log | Kind::Note => {
                    let sql = "INSERT INTO loose_logs VALUES (?1)";
                    self.db.prepare_cached(sql)?.execute([record.position])?;
                    self.note_stray(record, &mut noted)?;
                }
                Kind::LedgerRow => {
                    self.take_ledger_row(record)?;
                    self.note_stray(record, &mut noted)?;
                }
                Kind::LedgerImport => self.take_import(record)?,
                Kind::Audit => self.take_seal(record)?,
                Kind::Admin => match record.message::<Admin>(Kind::Admin) {
                    Some(admin) if admin.action() == Action::Erasure => {
                        self.take_erasure(record, &admin)?
                    }
                    Some(admin) if admin.action() == Action::Withdrawal => {
                        self.take_withdrawal(record, &admin)?
                    }
                    _ => {}
                },
                _ => {}
            }
            Ok(false)
        })?;
        self.enter_row_keys()?;
        self.count_again_if_need_be(reached)?;
        self.db
            .prepare_cached("UPDATE state SET time = ?1")?
            .execute([latest.map(Time::to_sql)])?;
        arrivals
            .into_iter()
            .try_for_each(|(trace_group, arrival)| self.extend(&trace_group, arrival))?;
        Ok(reached)
    }

    fn note_source(&self, record: &Record, noted: &mut Noted) -> Result<()> {
        let used = (record.source(), Bucket::of(record.position));
        if record.source() != Position::ZERO && noted.uses.insert(used) {
            let sql = "INSERT OR IGNORE INTO source_uses VALUES (?1, ?2)";
            self.db.prepare_cached(sql)?.execute(used)?;
        }
        Ok(())
    }

    fn note_stray(&self, record: &Record, noted: &mut Noted) -> Result<()> {
        let (bucket, time) = (Bucket::of(record.position), record.time());
        if noted.stray.is_none_or(|(known, earliest)| known != bucket || time < earliest) {
            noted.stray = Some((bucket, time));
            let sql = "INSERT INTO stray_buckets VALUES (?1, ?2, ?3)
                       ON CONFLICT DO UPDATE SET changed = ?2, earliest = min(earliest, ?3)";
            self.db.prepare_cached(sql)?.execute((bucket, self.generation, time.to_sql()))?;
        }
        Ok(())
    }

    /// Adds a record to its trace group. False if it has none.
    fn add_to_group(&self, record: &Record, arrivals: &mut Arrivals) -> bool {
        let named = || {
            grouping_key_of(record, self.chain, &self.config.correlation, &mut BTreeMap::new())?
                .trace_group()
        };
        let Some((trace_group, is_root)) =
            TraceGroup::traced(record).or_else(|| Some((named()?, true)))
        else {
            return false;
        };
        let arrival = arrivals.entry(trace_group).or_default();
        let time = record.time().to_sql();
        arrival.members.push(record.position);
        arrival.times.get_or_insert((time, time)).1 = time;
        arrival.has_root |= is_root;
        true
    }

    fn extend(
        &self,
        trace_group: &TraceGroup,
        Arrival { members: new, times, has_root }: Arrival,
    ) -> Result<()> {
        let name = trace_group_name(trace_group);
        let (since, touched) = times.unwrap_or_default();
        let mut known = self.db.prepare_cached(
            "SELECT members, iif(settled > 0, rowid, NULL), has_id FROM trace_groups WHERE name = ?1",
        )?;
        let known = known.query_row([&name], |row| row.try_into()).optional()?;
        let (mut members, settled_before, has_id): (Positions, Option<i64>, bool) =
            known.unwrap_or_default();
        members.0.extend(&new);
        let may_go_anywhere = match settled_before {
            Some(number) => self.await_named_runs((number, trace_group), &new)? && !has_id,
            None => true,
        };
        let (first, last) = (new[0], new[new.len() - 1]);
        self.db
            .prepare_cached(
                "INSERT INTO trace_groups VALUES (?1, ?2, ?3, ?7, ?4, 0, ?5, ?6, ?8, 0, ?9) ON CONFLICT DO UPDATE SET members = ?2,
                 unsettled_from = coalesce(unsettled_from, ?3), unsettled_since = coalesce(unsettled_since, ?7),
                 unsettled = unsettled + ?4, last = ?5, touched = ?6, has_root = has_root OR ?8,
                 may_go_anywhere = may_go_anywhere OR ?9",
            )?
            .execute((name, members, first, new.len() as i64, last, touched, since, has_root, may_go_anywhere))?;
        Ok(())
    }

    /// Notes the runs to which the new members of a long-lived trace group could go, so that no
    /// other waits for them. True if they also take a message, which may be from any run.
    fn await_named_runs(
        &self,
        (number, trace_group): (i64, &TraceGroup),
        new: &[Position],
    ) -> Result<bool> {
        let keys = self.grouping_keys(new)?;
        let fallback = trace_group.fallback();
        let named = keys.iter().filter_map(GroupingKey::own_id).chain([fallback.as_str()]);
        let mut insert = self.db.prepare_cached("INSERT OR IGNORE INTO awaited VALUES (?1, ?2)")?;
        for id in BTreeSet::from_iter(named) {
            insert.execute((id, number))?;
        }
        Ok(!awaited_links(&keys).is_empty())
    }

    fn take_seal(&mut self, record: &Record) -> Result<()> {
        let Some(audit) = record.message::<Audit>(Kind::Audit) else { return Ok(()) };
        let run = self.run_named(&audit.correlation_id)?;
        self.drafts.borrow_mut().forget(run);
        let mut known = self
            .db
            .prepare_cached("SELECT sealed_members, complete FROM runs WHERE number = ?1")?;
        let (before, complete): (Positions, bool) =
            known.query_row([run], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let mut members: BTreeSet<Position> =
            if audit.previous == 0 { BTreeSet::new() } else { before.0.into_iter().collect() };
        Position::list(&audit.removed).for_each(|position| _ = members.remove(&position));
        members.extend(Position::list(&audit.added));
        // A row may have gone to another run since, and this seal names it all the same.
        if self.tables().exists("SELECT 1 FROM ledger_rows", [])? {
            let sql = "INSERT OR IGNORE INTO sealed_rows SELECT position, ?1 FROM ledger_rows
                       WHERE position IN (SELECT value FROM json_each(?2))";
            self.db.prepare_cached(sql)?.execute((run, serde_json::to_string(&audit.added)?))?;
        }
        let members = Positions(members.into_iter().collect());
        let unsealed = members.0 != self.tables().positions(run)?.members;
        self.db
            .prepare_cached(
                "UPDATE runs SET seal = ?2, sealed_members = ?3, unsealed = ?4, revised = ?5 WHERE number = ?1",
            )?
            .execute((run, record.position, members, unsealed, self.generation))?;
        // Only an unfinished run's findings depend on its being sealed.
        if !complete {
            self.stale.insert(run);
        }
        Ok(())
    }
}
