//! Keeps each ledger row with its run, whichever of ledger and trace came first, and notes the runs
//! that an import or a withdrawal bears on.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::candidates::NEAREST;
use super::claims::{ClaimRow, claim_key, short_hash};
use super::imports::{Period, closed_by, reach_of};
use super::pass::Pass;
use super::tables::RunNumber;
use crate::analysis::ledgers::timing::{LATEST_CORRECTION, MOST_EARLY, MOST_LATE};
use crate::analysis::{Claim, RowKey, bounded_id};
use crate::chain::format::{Admin, LedgerRow};
use crate::chain::{Kind, Position, Record};
use crate::model::Amount;
use crate::text::{Time, non_empty};

/// The key under which a row is found by the effects that a complete ledger seems to lack.
fn amount_key(row: &LedgerRow) -> Option<i64> {
    Some(claim_key(&Claim::lacking(Amount::parse(&row.amount)?)))
}

impl Pass<'_> {
    pub fn take_ledger_row(&mut self, record: &Record) -> Result<()> {
        let Some(row) = record.message::<LedgerRow>(Kind::LedgerRow) else { return Ok(()) };
        let position = record.position;
        let entry = if row.id.is_empty() {
            position.0.cast_signed()
        } else {
            short_hash(&[&row.ledger, &row.id, &row.subject])
        };
        let correlation_id = non_empty(&bounded_id(&row.correlation_id));
        let tables = self.tables();
        // Its entry's other states may already be with a run.
        let mut is_sought = correlation_id.is_some()
            || tables
                .exists("SELECT 1 FROM ledger_rows WHERE entry = ?1 AND is_sought", [entry])?;
        let mut keys = vec![Time(row.time).to_sql()];
        for key in RowKey::all(&row).iter().map(|key| claim_key(&key.claim)).chain(amount_key(&row))
        {
            keys.push(key);
            is_sought = is_sought || tables.exists("SELECT 1 FROM claims WHERE key = ?1", [key])?;
            self.row_keys.push((key, Time(row.time).to_sql(), position));
        }
        let is_format_1 =
            tables.exists("SELECT 1 FROM ledger_imports WHERE position = ?1", [record.source()])?;
        self.db
            .prepare_cached("INSERT INTO ledger_rows VALUES (?1, ?2, ?3, NULL, 0, ?4, ?5, ?6)")?
            .execute((
                position,
                entry,
                correlation_id,
                is_sought,
                is_format_1.then_some(record.source()),
                Vec::from_iter(keys.iter().flat_map(|number| number.to_le_bytes())),
            ))?;
        if is_format_1 {
            tables.count_rows(position..position + 1)?;
            self.queue_rows(position..position + 1)?;
        }
        Ok(())
    }

    /// Keys are hashes, and entering them in order touches each page of their table only once.
    pub fn enter_row_keys(&mut self) -> Result<()> {
        self.row_keys.sort_unstable();
        let mut insert =
            self.db.prepare_cached("INSERT OR IGNORE INTO ledger_keys VALUES (?1, ?2, ?3)")?;
        self.row_keys.drain(..).try_for_each(|key| Ok(insert.execute(key).map(drop)?))
    }

    pub fn take_import(&mut self, record: &Record) -> Result<()> {
        let Some(import) = closed_by(record) else { return Ok(()) };
        let source = import.closing.as_ref().and_then(|it| Some(&it.bookmark.as_ref()?.source[..]));
        self.db
            .prepare_cached("INSERT INTO ledger_imports VALUES (?1, ?2, NULL)")?
            .execute((record.position, source))?;
        // Format 1 sealed no run anew for an import's sake, and a new index must not do so now.
        let cause = import.closing.as_ref().map(|_| record.position);
        let holdings = self.tables().holdings()?;
        for period in self.tables().count_import(record, &import)? {
            self.restate_period(period, cause)?;
        }
        if holdings != self.tables().holdings()? {
            self.restate_all(cause)?;
        }
        self.latest_import = cause;
        import.closing.iter().flat_map(|it| it.rows()).try_for_each(|rows| self.queue_rows(rows))
    }

    pub fn take_withdrawal(&mut self, record: &Record, withdrawal: &Admin) -> Result<()> {
        let position = Position(withdrawal.import);
        let Some(import) = self.chain.readable(position)?.as_ref().and_then(closed_by) else {
            return Ok(());
        };
        let cause = Some(record.position);
        self.latest_import = cause;
        self.must_count_again = true;
        import.coverage.iter().try_for_each(|it| self.restate_period(reach_of(it), cause))?;
        match import.closing {
            Some(closing) => closing.rows().try_for_each(|rows| self.queue_rows(rows)),
            None => {
                self.restate_all(cause)?;
                let rows = self.tables().rows_of_import(position)?;
                rows.into_iter().try_for_each(|row| self.queue_rows(row..row + 1))
            }
        }
    }

    /// Once in a pass, however many imports were withdrawn or erased in it.
    pub fn count_again_if_need_be(&mut self, end: Position) -> Result<()> {
        if std::mem::take(&mut self.must_count_again) {
            let holdings = self.tables().holdings()?;
            self.tables().count_imports_again(self.chain, end)?;
            if holdings != self.tables().holdings()? {
                self.restate_all(self.latest_import)?;
            }
        }
        Ok(())
    }

    /// Notes that rows have begun or ceased to count.
    fn queue_rows(&mut self, rows: Range<Position>) -> Result<()> {
        let sql = "SELECT entry FROM ledger_rows INDEXED BY ledger_rows_sought
                   WHERE is_sought AND position >= ?1 AND position < ?2";
        let entries = self.tables().column::<i64>(sql, [rows.start, rows.end])?;
        self.entries.extend(&entries);
        self.recounted.extend(entries);
        Ok(())
    }

    fn restate(&mut self, runs: Vec<RunNumber>, cause: Option<Position>) {
        self.restated.extend(runs.iter().filter_map(|&run| Some((run, cause?))));
        self.changed.extend(runs);
    }

    fn restate_period(&mut self, period: Period, cause: Option<Position>) -> Result<()> {
        self.restate(self.tables().runs_claiming(claim_key(&Claim::Period), period)?, cause);
        Ok(())
    }

    /// A new ledger, or a new kind in one, bears on every run that a ledger has spoken of.
    fn restate_all(&mut self, cause: Option<Position>) -> Result<()> {
        let sql = "SELECT run FROM ledger_rows WHERE run IS NOT NULL
                   UNION SELECT run FROM coverage CROSS JOIN claims ON key = ?1 AND time >= start AND time < end";
        self.restate(self.tables().column(sql, [claim_key(&Claim::Period)])?, cause);
        Ok(())
    }

    /// Notes the runs that seem to lack an entry of a row's amount, since the row could be that.
    fn restate_lacking(&mut self, key: i64, time: u64) -> Result<()> {
        let end = if time == 0 { u64::MAX } else { time.saturating_add(MOST_EARLY + 1) };
        let period = Time(time.saturating_sub(MOST_LATE)).to_sql()..Time(end).to_sql();
        self.restate(self.tables().runs_claiming(key, period)?, self.latest_import);
        Ok(())
    }

    /// `positions` are those of erased rows and imports.
    pub fn forget_ledger_records(&mut self, positions: &[Position]) -> Result<()> {
        self.enter_row_keys()?;
        let mut forgotten = BTreeSet::new();
        for &position in positions {
            let mut delete =
                self.db.prepare_cached("DELETE FROM ledger_imports WHERE position = ?1")?;
            self.must_count_again |= delete.execute([position])? > 0;
            let mut delete = self.db.prepare_cached(
                "DELETE FROM ledger_rows WHERE position = ?1 RETURNING entry, run, import, keys",
            )?;
            let read =
                |row: &rusqlite::Row| <(i64, Option<i64>, Option<i64>, Vec<u8>)>::try_from(row);
            if let Some((entry, run, import, keys)) =
                delete.query_row([position], read).optional()?
            {
                let mut numbers = keys.as_chunks().0.iter().copied().map(i64::from_le_bytes);
                let time = numbers.next().unwrap_or_default();
                for key in numbers {
                    let sql =
                        "DELETE FROM ledger_keys WHERE key = ?1 AND time = ?2 AND position = ?3";
                    self.db.prepare_cached(sql)?.execute((key, time, position))?;
                    forgotten.insert((key, time));
                }
                self.entries.insert(entry);
                self.changed.extend(run);
                self.must_count_again |= import.is_some();
            }
        }
        for (key, time) in forgotten {
            self.restate_lacking(key, time.cast_unsigned())?;
            self.entries
                .extend(self.tables().rows_with(key, time.cast_unsigned())?.iter().map(|it| it.1));
        }
        Ok(())
    }

    /// Queues the entries that a changed run has, or that its new or former claims could bring it.
    pub fn review_ledger_entries<'c>(
        &mut self,
        run: RunNumber,
        id: &str,
        claims: impl Iterator<Item = &'c ClaimRow>,
    ) -> Result<()> {
        let tables = self.tables();
        if !tables.exists("SELECT 1 FROM ledger_rows", [])? {
            return Ok(());
        }
        let own = "SELECT entry FROM ledger_rows WHERE run = ?1 UNION SELECT entry FROM ledger_rows WHERE correlation_id = ?2";
        self.entries.extend(tables.column::<i64>(own, (run, id))?);
        for claim in claims {
            if !tables.exists("SELECT 1 FROM ledger_keys WHERE key = ?1", [claim.key])? {
                continue;
            }
            // Rows beyond the nearest other claims do not look as far as this one.
            let bound = |sql| {
                Ok::<_, anyhow::Error>(
                    tables.column::<i64>(sql, [claim.key, claim.time, NEAREST])?.pop(),
                )
            };
            let mut from = bound(
                "SELECT time FROM claims WHERE key = ?1 AND time < ?2 ORDER BY time DESC LIMIT 1 OFFSET ?3",
            )?;
            let mut to = bound(
                "SELECT time FROM claims WHERE key = ?1 AND time > ?2 ORDER BY time LIMIT 1 OFFSET ?3",
            )?;
            let without_time = from.is_none().then_some([0, 0]);
            if !claim.is_timeless {
                from = from.max(Some(claim.time.saturating_sub_unsigned(MOST_EARLY)));
                let latest = claim.time.saturating_add_unsigned(LATEST_CORRECTION);
                to = Some(to.map_or(latest, |to| to.min(latest)));
            }
            for [from, to] in
                without_time.into_iter().chain([[from.unwrap_or(1), to.unwrap_or(i64::MAX)]])
            {
                let sql = "UPDATE ledger_rows SET is_sought = 1 WHERE position IN
                           (SELECT position FROM ledger_keys WHERE key = ?1 AND time BETWEEN ?2 AND ?3) RETURNING entry";
                self.entries.extend(tables.column::<i64>(sql, [claim.key, from, to])?);
            }
        }
        Ok(())
    }

    pub fn assign_ledger_entries(&mut self) -> Result<()> {
        while let Some(entry) = self.entries.pop_first() {
            self.assign(entry)?;
        }
        Ok(())
    }

    fn assign(&mut self, entry: i64) -> Result<()> {
        let tables = self.tables();
        let counted = tables
            .column::<Position>("SELECT position FROM counted_rows WHERE entry = ?1", [entry])?;
        let mut stored =
            self.db.prepare_cached("SELECT position, run FROM ledger_rows WHERE entry = ?1")?;
        let stored = stored.query_map([entry], |row| Ok((row.get(0)?, row.get(1)?)))?;
        let stored: Vec<(Position, Option<RunNumber>)> = stored.collect::<Result<_, _>>()?;
        let mut rows = Vec::new();
        for &(position, _) in &stored {
            rows.extend(self.ledger_row(position)?.map(|row| (position, row)));
        }
        let (rows, uncounted): (Vec<_>, Vec<_>) =
            rows.into_iter().partition(|(at, _)| counted.contains(at));
        let owner = tables.run_for(&rows, self.chain)?;
        let mut has_changed = self.recounted.remove(&entry);
        if has_changed {
            // Equal rows are shared out in turn, so one that comes or goes moves the others.
            for (_, row) in rows.iter().chain(&uncounted) {
                for key in
                    RowKey::all(row).iter().filter(|key| matches!(key.claim, Claim::Money(..)))
                {
                    let equal = tables.rows_with(claim_key(&key.claim), row.time)?.into_iter();
                    self.entries
                        .extend(equal.map(|(_, other)| other).filter(|&other| other != entry));
                }
            }
        }
        for (position, before) in stored {
            let run = owner.filter(|_| counted.contains(&position));
            if run != before {
                has_changed = true;
                self.changed.extend(before.into_iter().chain(run));
                self.db
                    .prepare_cached("UPDATE ledger_rows SET run = ?2, is_stray = 0, is_sought = 1 WHERE position = ?1")?
                    .execute((position, run))?;
            }
        }
        for (_, row) in rows.iter().chain(&uncounted).filter(|_| has_changed) {
            amount_key(row).map_or(Ok(()), |key| self.restate_lacking(key, row.time))?;
        }
        Ok(())
    }

    fn ledger_row(&self, position: Position) -> Result<Option<LedgerRow>> {
        Ok(self.chain.readable(position)?.and_then(|record| record.message(Kind::LedgerRow)))
    }

    /// Notes which of a run's rows are of none of its effects.
    pub fn replace_strays(&mut self, run: RunNumber, strays: &BTreeSet<Position>) -> Result<()> {
        let before = self
            .tables()
            .column("SELECT position FROM ledger_rows WHERE run = ?1 AND is_stray", [run])?;
        for &position in BTreeSet::from_iter(before).symmetric_difference(strays) {
            self.db
                .prepare_cached(
                    "UPDATE ledger_rows SET is_stray = NOT is_stray WHERE position = ?1",
                )?
                .execute([position])?;
            let Some(row) = self.ledger_row(position)? else { continue };
            amount_key(&row).map_or(Ok(()), |key| self.restate_lacking(key, row.time))?;
        }
        Ok(())
    }
}
