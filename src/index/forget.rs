//! Takes in an erasure. The work follows what was erased, and not the size of the store.

use std::collections::BTreeSet;

use anyhow::Result;

use super::buckets::Bucket;
use super::pass::Pass;
use super::positions::Positions;
use super::tables::RunNumber;
use crate::chain::format::Admin;
use crate::chain::{Kind, Position, Record};
use crate::text::Time;

impl Pass<'_> {
    pub fn take_erasure(&mut self, record: &Record, erasure: &Admin) -> Result<()> {
        for id in &erasure.runs {
            let run = self.run_named(id)?;
            self.db
                .prepare_cached("UPDATE runs SET erasure = ?2, erased_from = ?3 WHERE number = ?1")?
                .execute((run, record.position, (erasure.start == 0).then_some(0)))?;
            self.changed.insert(run);
        }
        if erasure.erased.is_empty() {
            return Ok(());
        }
        self.date_by_chaining(record, erasure)?;
        self.db.execute("UPDATE state SET unscrubbed = 1", [])?;
        let is_older_than_index = "SELECT 1 FROM state WHERE erased_before >= ?1";
        if self.tables().exists(is_older_than_index, [record.position])? {
            return Ok(());
        }
        self.forget(&Vec::from_iter(Position::list(&erasure.erased)))
    }

    /// Gives a period to the runs whose own records of erasure, just before this one, state none.
    /// Nothing says any longer which record was whose, so each gets that of them all.
    fn date_by_chaining(&mut self, record: &Record, erasure: &Admin) -> Result<()> {
        let named = [Position(record.position.0.saturating_sub(erasure.count)), record.position];
        let sql = "SELECT number FROM runs WHERE erasure BETWEEN ?1 AND ?2 AND erased_from = 0";
        let undated: Vec<RunNumber> = self.tables().column(sql, named)?;
        if undated.is_empty() {
            return Ok(());
        }
        let headers = self.chain.headers(&Vec::from_iter(Position::list(&erasure.erased)))?;
        let sent = headers.iter().filter(|(_, it)| matches!(it.kind(), Kind::Span | Kind::Log));
        let times = sent.map(|(_, header)| Time(header.time).to_sql());
        let (from, to) = (times.clone().min(), times.max());
        for run in undated {
            let sql = "UPDATE runs SET erased_from = ?2, erased_to = ?3 WHERE number = ?1";
            self.db.prepare_cached(sql)?.execute((run, from, to))?;
            self.changed.insert(run);
        }
        Ok(())
    }

    fn forget(&mut self, erased: &[Position]) -> Result<()> {
        let mut members = BTreeSet::new();
        let mut of_ledgers = Vec::new();
        let mut uses = BTreeSet::new();
        for (position, header) in self.chain.headers(erased)? {
            uses.insert((Position(header.source), Bucket::of(position)));
            match header.kind() {
                Kind::Audit => self.forget_in_runs(
                    "UPDATE runs SET seal = NULL, sealed_members = x'' WHERE seal = ?1 RETURNING number",
                    position,
                )?,
                Kind::Admin => self.forget_in_runs(
                    "UPDATE runs SET erasure = NULL WHERE erasure = ?1 RETURNING number",
                    position,
                )?,
                Kind::LedgerRow | Kind::LedgerImport => of_ledgers.push(position),
                Kind::Span | Kind::Log | Kind::Note => _ = members.insert(position),
                Kind::Key | Kind::Source | Kind::Unspecified => {}
            }
        }
        let mut buckets = BTreeSet::from_iter(of_ledgers.iter().copied().map(Bucket::of));
        for position in members.clone() {
            let sql = "DELETE FROM loose_logs WHERE position = ?1";
            if self.db.prepare_cached(sql)?.execute([position])? > 0 {
                members.remove(&position);
                buckets.insert(Bucket::of(position));
            }
        }
        for bucket in buckets {
            let sql = "UPDATE stray_buckets SET changed = ?2 WHERE bucket = ?1";
            self.db.prepare_cached(sql)?.execute((bucket, self.generation))?;
        }
        for (source, bucket) in uses.into_iter().filter(|(source, _)| *source != Position::ZERO) {
            if !self.chain.uses(source, bucket.positions(), &BTreeSet::new())? {
                let sql = "DELETE FROM source_uses WHERE source = ?1 AND bucket = ?2";
                self.db.prepare_cached(sql)?.execute((source, bucket))?;
            }
        }
        self.trace_groups_with(members)?.into_iter().try_for_each(|group| self.settle(group))?;
        self.forget_ledger_records(&of_ledgers)
    }

    /// Runs a statement that takes a position out of runs, and gives their numbers.
    fn forget_in_runs(&mut self, sql: &str, position: Position) -> Result<()> {
        self.changed.extend(self.tables().column::<RunNumber>(sql, [position])?);
        Ok(())
    }

    /// The trace groups that have these members. They are nearly always those of the runs that the
    /// erasure has named or unsealed. A run that is forgotten before its seal is neither.
    fn trace_groups_with(&self, mut members: BTreeSet<Position>) -> Result<BTreeSet<i64>> {
        let mut found = BTreeSet::new();
        let of_run = "SELECT trace_group, trace_groups.members FROM run_parts
                      CROSS JOIN trace_groups ON trace_group = trace_groups.rowid WHERE run = ?1";
        let recent = "SELECT rowid, members FROM trace_groups WHERE last >= ?1";
        let first = members.first().map(|first| (recent, first.0.cast_signed()));
        for (sql, parameter) in self.changed.iter().map(|&run| (of_run, run)).chain(first) {
            let mut query = self.db.prepare_cached(sql)?;
            let mut groups =
                query.query_map([parameter], |row| <(i64, Positions)>::try_from(row))?;
            while !members.is_empty()
                && let Some((group, Positions(all))) = groups.next().transpose()?
            {
                let before = members.len();
                all.iter().for_each(|position| _ = members.remove(position));
                found.extend((members.len() < before).then_some(group));
            }
        }
        Ok(found)
    }
}
