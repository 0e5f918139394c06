//! Which ledger rows count, and for which periods each ledger is complete. Both follow from the
//! imports that were closed and not withdrawn.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::tables::Tables;
use crate::analysis::ledgers::{Holding, kinds};
use crate::chain::format::admin::Action;
use crate::chain::format::{Coverage, LedgerImport};
use crate::chain::{Kind, Position, Record};
use crate::store::Snapshot;
use crate::text::Time;

/// A span of time, in nanoseconds as the tables hold them.
pub(super) type Period = Range<i64>;

/// An import as its closing has it. An opening is none.
pub(super) fn closed_by(record: &Record) -> Option<LedgerImport> {
    record.message::<LedgerImport>(Kind::LedgerImport).filter(|import| !import.opening)
}

/// The times of the effects on which a declaration bears.
pub(super) fn reach_of(coverage: &Coverage) -> Period {
    Time(coverage.from.saturating_sub(coverage.lag)).to_sql()..Time(coverage.to).to_sql()
}

impl Tables<'_> {
    /// Lets an import's rows count, and enters what it declares. Gives the times of the effects
    /// for which that is news.
    pub(super) fn count_import(
        &self,
        record: &Record,
        import: &LedgerImport,
    ) -> Result<Vec<Period>> {
        let closing = import.closing.iter();
        closing
            .clone()
            .flat_map(|closing| closing.rows())
            .try_for_each(|rows| self.count_rows(rows))?;
        let families =
            |kinds: &[String]| BTreeSet::from_iter(kinds.iter().map(|it| kinds::family(it)));
        let covered = import.coverage.as_ref().map(|it| families(&it.kinds)).unwrap_or_default();
        let mut all = BTreeSet::from_iter(closing.flat_map(|it| families(&it.kinds)));
        // An import that names no kind still shows that there is a ledger of its name.
        all.extend(covered.iter().cloned().chain([String::new()]));
        let lag = import.coverage.as_ref().map_or(0, |it| Time(it.lag).to_sql());
        let mut news = Vec::new();
        for family in all {
            let holding = (&import.ledger, &import.vendor, &family, lag);
            let number = self
                .0
                .prepare_cached(
                    "INSERT INTO holdings (ledger, vendor, family, lag) VALUES (?1, ?2, ?3, ?4)
                     ON CONFLICT DO UPDATE SET lag = lag RETURNING number",
                )?
                .query_row(holding, |row| row.get(0))?;
            if let Some(coverage) = import.coverage.as_ref().filter(|_| covered.contains(&family)) {
                let period = Time(coverage.from).to_sql()..Time(coverage.to).to_sql();
                let gaps = self.cover(number, period, record)?.into_iter();
                news.extend(gaps.map(|gap| gap.start.saturating_sub(lag)..gap.end));
            }
        }
        Ok(news)
    }

    pub(super) fn count_rows(&self, rows: Range<Position>) -> Result<()> {
        let (mut first, mut last) = (rows.start, rows.end.previous().unwrap_or_default());
        let mut nearest = self.0.prepare_cached(
            "SELECT first, last FROM counted WHERE first <= ?1 ORDER BY first DESC LIMIT 1",
        )?;
        while let Some((start, end)) = nearest
            .query_row([rows.end], |row| {
                Ok((row.get::<_, Position>(0)?, row.get::<_, Position>(1)?))
            })
            .optional()?
            .filter(|&(_, end)| end + 1 >= rows.start)
        {
            self.0.prepare_cached("DELETE FROM counted WHERE first = ?1")?.execute([start])?;
            (first, last) = (first.min(start), last.max(end));
        }
        self.0.prepare_cached("INSERT INTO counted VALUES (?1, ?2)")?.execute([first, last])?;
        Ok(())
    }

    /// Gives a period to an import, in place of earlier ones. Gives the parts of it for which none
    /// of those could vouch.
    fn cover(&self, holding: i64, period: Period, import: &Record) -> Result<Vec<Period>> {
        let mut next = self.0.prepare_cached(
            "SELECT start, end, position, declared FROM coverage WHERE holding = ?1 AND end > ?2 ORDER BY end LIMIT 1",
        )?;
        let enter = |part: Period, position: Position, declared: i64| -> Result<()> {
            let mut insert =
                self.0.prepare_cached("INSERT INTO coverage VALUES (?1, ?2, ?3, ?4, ?5)")?;
            if !part.is_empty() {
                insert.execute((holding, part.end, part.start, position, declared))?;
            }
            Ok(())
        };
        let read = |row: &rusqlite::Row| {
            Ok((row.get::<_, i64>(0)?..row.get(1)?, row.get(2)?, row.get(3)?))
        };
        let mut gaps = Vec::new();
        let mut known_to = period.start;
        while let Some((earlier, position, declared)) =
            (next.query_row([holding, period.start], read).optional()?)
                .filter(|(earlier, ..)| earlier.start < period.end)
        {
            self.0
                .prepare_cached("DELETE FROM coverage WHERE holding = ?1 AND end = ?2")?
                .execute([holding, earlier.end])?;
            enter(earlier.start..period.start, position, declared)?;
            enter(period.end..earlier.end, position, declared)?;
            gaps.push(known_to..earlier.start);
            known_to = earlier.end.min(declared).max(earlier.start).max(known_to);
        }
        gaps.push(known_to..period.end);
        gaps.retain(|gap| !gap.is_empty());
        enter(period, import.position, import.time().to_sql())?;
        Ok(gaps)
    }

    /// Works it all out again, as after a withdrawal. Records from `end` on are not considered.
    pub(super) fn count_imports_again(&self, chain: &Snapshot, end: Position) -> Result<()> {
        self.0.execute_batch(
            "DELETE FROM counted; DELETE FROM holdings; DELETE FROM coverage;
             UPDATE ledger_imports SET withdrawal = NULL WHERE withdrawal IS NOT NULL",
        )?;
        let withdrawals = chain.admin(Action::Withdrawal)?;
        for (record, withdrawal) in withdrawals.iter().filter(|(record, _)| record.position < end) {
            self.0
                .prepare_cached("UPDATE ledger_imports SET withdrawal = ?2 WHERE position = ?1")?
                .execute([Position(withdrawal.import), record.position])?;
        }
        // An import of format 1 does not list the rows that an earlier one had stored. Without
        // those it is no longer complete.
        let mut with_holes = BTreeSet::new();
        for (position, withdrawal) in self.imports(Position::ZERO, usize::MAX)? {
            let Some(record) = chain.readable(position)? else { continue };
            let Some(mut import) = closed_by(&record) else { continue };
            let is_format_1 = import.closing.is_none();
            if withdrawal.is_some() {
                with_holes.extend(is_format_1.then_some(import.ledger));
                continue;
            } else if is_format_1 && with_holes.contains(&import.ledger) {
                import.coverage = None;
            }
            self.count_import(&record, &import)?;
        }
        let of_format_1 = "SELECT own.position FROM ledger_imports JOIN ledger_rows own ON import = ledger_imports.position
                           WHERE withdrawal IS NULL";
        self.column::<Position>(of_format_1, [])?
            .into_iter()
            .try_for_each(|row| self.count_rows(row..row + 1))
    }

    /// The positions of the first `most` imports from a position on, each with that of its withdrawal.
    pub fn imports(
        &self,
        from: Position,
        most: usize,
    ) -> Result<Vec<(Position, Option<Position>)>> {
        let mut query = self.0.prepare_cached("SELECT position, withdrawal FROM ledger_imports WHERE position >= ?1 ORDER BY position LIMIT ?2")?;
        Ok(query
            .query_map((from, i64::try_from(most).unwrap_or(i64::MAX)), |row| {
                Ok((row.get(0)?, row.get(1)?))
            })?
            .collect::<Result<_, _>>()?)
    }

    /// Whether anything was ever imported from a `[[ledger]]` source, even if it was withdrawn.
    pub fn has_imported(&self, source: &[u8]) -> Result<bool> {
        self.exists("SELECT 1 FROM ledger_imports WHERE source = ?1", [source])
    }

    /// The latest import from a `[[ledger]]` source that was not withdrawn.
    pub fn latest_import_from(&self, source: &[u8]) -> Result<Option<Position>> {
        let sql = "SELECT position FROM ledger_imports WHERE source = ?1 AND withdrawal IS NULL ORDER BY position DESC LIMIT 1";
        Ok(self.column(sql, [source])?.pop())
    }

    /// The rows of an import of format 1.
    pub fn rows_of_import(&self, import: Position) -> Result<Vec<Position>> {
        self.column("SELECT position FROM ledger_rows WHERE import = ?1", [import])
    }

    pub fn holdings(&self) -> Result<Vec<Holding>> {
        let mut query = self.0.prepare_cached(
            "SELECT DISTINCT ledger, vendor, family FROM holdings ORDER BY 1, 2, 3",
        )?;
        let read = |row: &rusqlite::Row| {
            Ok(Holding { ledger: row.get(0)?, vendor: row.get(1)?, family: row.get(2)? })
        };
        Ok(query.query_map([], read)?.collect::<Result<_, _>>()?)
    }

    /// The imports that declare a ledger complete for a family of kinds, from a request at `time`
    /// until its entry is due.
    pub(super) fn declarations(&self, family: &str, time: Time) -> Result<Vec<Position>> {
        let mut holdings = self.0.prepare_cached("SELECT number, family, lag FROM holdings")?;
        let holdings = holdings.query_map([], |row| {
            Ok((row.get::<_, i64>(0)?, row.get::<_, String>(1)?, row.get(2)?))
        })?;
        let mut later = self.0.prepare_cached(
            "SELECT start, position FROM coverage WHERE holding = ?1 AND end > ?2 ORDER BY end",
        )?;
        let mut found = Vec::new();
        for holding in holdings {
            let (number, own, lag) = holding?;
            if !kinds::agree(&own, family) {
                continue;
            }
            for period in later.query_map([number, time.to_sql()], |row| {
                Ok((row.get::<_, i64>(0)?, row.get::<_, Position>(1)?))
            })? {
                let (start, position) = period?;
                if start > time.to_sql().saturating_add(lag) {
                    break;
                }
                found.push(position);
            }
        }
        Ok(found)
    }
}
