//! Takes in new records: files each under its trace group, and notes seals, ledgers and erasures.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::pass::Pass;
use super::positions::Positions;
use super::tables::Jump;
use super::trace_groups::{grouping_key_of, trace_group_name};
use crate::analysis::TraceGroup;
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
            match record.kind() {
                _ if record.body().is_none() => {}
                Kind::Span | Kind::Log | Kind::Note => {
                    return self.add_to_group(record, &mut arrivals);
                }
                Kind::LedgerRow => self.take_ledger_row(record)?,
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

    /// Adds a record to its trace group, or to the loose logs. Gives whether it is in a trace
    /// group.
    fn add_to_group(&self, record: &Record, arrivals: &mut Arrivals) -> Result<bool> {
        let named = || {
            grouping_key_of(record, self.chain, &self.config.correlation, &mut BTreeMap::new())?
                .trace_group()
        };
        let Some((trace_group, is_root)) =
            TraceGroup::traced(record).or_else(|| Some((named()?, true)))
        else {
            self.db
                .prepare_cached("INSERT INTO loose_logs VALUES (?1)")?
                .execute([record.position])?;
            return Ok(false);
        };
        let arrival = arrivals.entry(trace_group).or_default();
        let time = record.time().to_sql();
        arrival.members.push(record.position);
        arrival.times.get_or_insert((time, time)).1 = time;
        arrival.has_root |= is_root;
        Ok(true)
    }

    fn extend(
        &self,
        trace_group: &TraceGroup,
        Arrival { members: new, times, has_root }: Arrival,
    ) -> Result<()> {
        let name = trace_group_name(trace_group);
        let (since, touched) = times.unwrap_or_default();
        let mut known =
            self.db.prepare_cached("SELECT members FROM trace_groups WHERE name = ?1")?;
        let mut members: Positions =
            known.query_row([&name], |row| row.get(0)).optional()?.unwrap_or_default();
        members.0.extend(&new);
        let (first, last) = (new[0], new[new.len() - 1]);
        self.db
            .prepare_cached(
                "INSERT INTO trace_groups VALUES (?1, ?2, ?3, ?7, ?4, 0, ?5, ?6, ?8) ON CONFLICT DO UPDATE SET members = ?2,
                 unsettled_from = coalesce(unsettled_from, ?3), unsettled_since = coalesce(unsettled_since, ?7),
                 unsettled = unsettled + ?4, last = ?5, touched = ?6, has_root = has_root OR ?8",
            )?
            .execute((name, members, first, new.len() as i64, last, touched, since, has_root))?;
        Ok(())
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
                "UPDATE runs SET seal = ?2, sealed_members = ?3, unsealed = ?4 WHERE number = ?1",
            )?
            .execute((run, record.position, members, unsealed))?;
        // Only an unfinished run's findings depend on its being sealed.
        if !complete {
            self.stale.insert(run);
        }
        Ok(())
    }

    fn take_erasure(&mut self, record: &Record, erasure: &Admin) -> Result<()> {
        for id in &erasure.runs {
            let run = self.run_named(id)?;
            self.db
                .prepare_cached("UPDATE runs SET erasure = ?2 WHERE number = ?1")?
                .execute((run, record.position))?;
            self.changed.insert(run);
        }
        let erased = Vec::from_iter(Position::list(&erasure.erased));
        let Some(&first) = erased.first() else { return Ok(()) };
        let is_erased = |position: &Position| erased.binary_search(position).is_ok();
        let mut marked = self.db.prepare(
            "SELECT number, seal, erasure FROM runs WHERE seal IS NOT NULL OR erasure IS NOT NULL",
        )?;
        let marked: Vec<(i64, Option<Position>, _)> = marked
            .query_map([], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?
            .collect::<Result<_, _>>()?;
        for (run, seal, earlier) in marked {
            for (position, forget) in
                [(seal, "seal = NULL, sealed_members = x''"), (earlier, "erasure = NULL")]
            {
                if position.as_ref().is_some_and(is_erased) {
                    self.db
                        .prepare_cached(&format!("UPDATE runs SET {forget} WHERE number = ?1"))?
                        .execute([run])?;
                    self.changed.insert(run);
                }
            }
        }
        // A run that is forgotten is not named, so its trace groups are found by their members.
        let mut recent =
            self.db.prepare_cached("SELECT rowid, members FROM trace_groups WHERE last >= ?1")?;
        let mut touched = Vec::new();
        for trace_group in recent
            .query_map([first], |row| Ok((row.get::<_, i64>(0)?, row.get::<_, Positions>(1)?)))?
        {
            let (trace_group, members) = trace_group?;
            if members.0.iter().any(is_erased) {
                touched.push(trace_group);
            }
        }
        touched.into_iter().try_for_each(|trace_group| self.settle(trace_group))?;
        self.forget_ledger_records(&erased)?;
        for position in erased {
            self.db
                .prepare_cached("DELETE FROM loose_logs WHERE position = ?1")?
                .execute([position])?;
        }
        self.db.execute("UPDATE state SET unscrubbed = 1", [])?;
        Ok(())
    }
}
