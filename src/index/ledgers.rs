//! Reads a run in the light of the imported ledgers, and lists the rows that no run explains.

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::Result;

use super::candidates::NEAREST;
use super::claims::claim_key;
use super::tables::{RunNumber, Tables};
use crate::analysis::ledgers::timing::{MOST_EARLY, MOST_LATE};
use crate::analysis::ledgers::{self, Declaration, Ledgers, kinds};
use crate::analysis::{Claim, Members, Reading};
use crate::chain::format::{Coverage, LedgerRow};
use crate::chain::{Kind, Position, Problems, Record};
use crate::config::Config;
use crate::model::Effect;
use crate::store::Snapshot;
use crate::text::Time;

/// Unexplained rows of its amount, on each side of its time, among which an effect's is looked for.
const MOST_LOOKALIKES: i64 = 1_024;

/// A run's reading, and what it rests on besides the run's own records.
pub struct Reconciled<'m> {
    pub reading: Reading<'m>,
    pub ledgers: Ledgers,
    /// The records of the ledgers' declarations, as stored and unchecked.
    pub declarations: Vec<Record>,
}

impl Tables<'_> {
    /// Only a run with effects that no row settles needs to know what is complete, and is read twice.
    pub fn reconciled<'m>(
        &self,
        members: &'m Members,
        (chain, config): (&Snapshot, &'m Config),
        problems: &mut Problems,
    ) -> Result<Reconciled<'m>> {
        let mut ledgers = Ledgers { holdings: self.holdings()?, ..Ledgers::default() };
        let mut reading = Reading::new(members, &ledgers, config);
        let mut positions = BTreeSet::new();
        let mut in_question = Vec::new();
        for effect in reading.unpaired_effects().filter(|_| !ledgers.holdings.is_empty()) {
            let found =
                self.declarations(&kinds::family(&effect.kind), effect.time.unwrap_or_default())?;
            in_question.extend((!found.is_empty()).then_some(effect));
            positions.extend(found);
        }
        let declarations = chain.records(positions, problems)?;
        if !declarations.is_empty() {
            ledgers.declarations = declarations.iter().filter_map(Declaration::of).collect();
            for effect in in_question {
                if self.is_in_another_run(effect, chain)?
                    || self.has_lookalike(effect, &ledgers, chain)?
                {
                    ledgers.lookalikes.push(effect.step.clone());
                }
            }
            reading = Reading::new(members, &ledgers, config);
        }
        Ok(Reconciled { reading, ledgers, declarations })
    }

    /// Whether the effect's row went to another run, as when a retry got the same entry back.
    fn is_in_another_run(&self, effect: &Effect, chain: &Snapshot) -> Result<bool> {
        let sql = "SELECT position FROM ledger_keys JOIN counted_rows USING (position)
                   WHERE key = ?1 AND run IS NOT NULL LIMIT ?2";
        for claim in Claim::naming(effect) {
            for position in self.column(sql, [claim_key(&claim), NEAREST])? {
                let row = chain
                    .readable(position)?
                    .and_then(|it| it.message::<LedgerRow>(Kind::LedgerRow));
                if row.is_some_and(|row| ledgers::is_same_entry(&row, effect)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn has_lookalike(&self, effect: &Effect, ledgers: &Ledgers, chain: &Snapshot) -> Result<bool> {
        const LATER: &str = "SELECT position FROM ledger_keys JOIN counted_rows USING (position)
            WHERE key = ?1 AND time BETWEEN ?2 AND ?3 AND (run IS NULL OR is_stray) ORDER BY time LIMIT ?4";
        const EARLIER: &str = "SELECT position FROM ledger_keys JOIN counted_rows USING (position)
            WHERE key = ?1 AND time BETWEEN ?2 AND ?3 AND (run IS NULL OR is_stray) ORDER BY time DESC LIMIT ?4";
        let time = effect.time.unwrap_or_default().0;
        let periods = [
            (LATER, time, time.saturating_add(MOST_LATE)),
            (EARLIER, time.saturating_sub(MOST_EARLY), time),
            (LATER, 0, 0),
        ];
        for size in effect.sizes() {
            for (sql, from, to) in periods {
                let [from, to] = [from, to].map(|time| Time(time).to_sql());
                for position in
                    self.column(sql, [claim_key(&Claim::lacking(size)), from, to, MOST_LOOKALIKES])?
                {
                    let row = chain
                        .readable(position)?
                        .and_then(|it| it.message::<LedgerRow>(Kind::LedgerRow));
                    if row.is_some_and(|row| ledgers::could_be_of(&row, effect, ledgers)) {
                        return Ok(true);
                    }
                }
            }
        }
        Ok(false)
    }

    /// The first `most` rows among some positions that count, and that no run explains.
    pub fn unexplained_rows(&self, among: Range<Position>, most: usize) -> Result<Vec<Position>> {
        let sql = "SELECT position FROM counted_rows WHERE position >= ?1 AND position < ?2
                   AND (run IS NULL OR is_stray) ORDER BY position LIMIT ?3";
        self.column(sql, (among.start, among.end, most as i64))
    }

    /// How many of some rows, all of which count, no run explains.
    pub fn count_unexplained(&self, rows: Range<Position>) -> Result<u64> {
        let sql = "SELECT count(*) FROM ledger_rows WHERE position >= ?1 AND position < ?2 AND (run IS NULL OR is_stray)";
        Ok(self.column::<i64>(sql, [rows.start, rows.end])?[0].cast_unsigned())
    }

    /// Whether an import that was not withdrawn lists a row.
    pub fn counts(&self, row: Position) -> Result<bool> {
        self.exists("SELECT 1 FROM counted_rows WHERE position = ?1", [row])
    }

    /// Whether all of some rows count.
    pub fn all_count(&self, rows: Range<Position>) -> Result<bool> {
        let sql = "SELECT 1 WHERE (SELECT last FROM counted WHERE first <= ?1 ORDER BY first DESC LIMIT 1) + 1 >= ?2";
        self.exists(sql, [rows.start, rows.end])
    }

    /// The runs with an effect that awaits a row, of a kind and in a period that are declared.
    pub fn runs_awaiting(&self, coverage: &Coverage) -> Result<BTreeSet<RunNumber>> {
        let families = BTreeSet::from_iter(coverage.kinds.iter().map(|kind| kinds::family(kind)));
        let [from, to] = [coverage.from, coverage.to].map(|time| Time(time).to_sql());
        let mut query = self.0.prepare_cached(
            "SELECT run, family FROM claims WHERE key = ?1 AND time >= ?2 AND time < ?3",
        )?;
        let mut runs = BTreeSet::new();
        for claim in query.query_map([claim_key(&Claim::Period), from, to], |row| {
            Ok((row.get(0)?, row.get::<_, String>(1)?))
        })? {
            let (run, family) = claim?;
            if families.iter().any(|own| kinds::agree(own, &family)) {
                runs.insert(run);
            }
        }
        Ok(runs)
    }

    /// Whether any run has an effect between two times.
    pub fn has_effects_between(&self, from: Time, to: Time) -> Result<bool> {
        let sql = "SELECT 1 FROM claims WHERE key = ?1 AND time >= ?2 AND time < ?3";
        self.exists(sql, [claim_key(&Claim::Period), from.to_sql(), to.to_sql()])
    }
}
