//! Finds the run that a ledger entry goes to: by correlation id, else by the surest of its keys,
//! else by time. Which effect it is of, if any, is for the analysis to say.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;

use super::claims::{ClaimRow, claim_key};
use super::tables::{RunNumber, Tables};
use crate::analysis::ledgers::timing::RowTime;
use crate::analysis::ledgers::{kinds, names};
use crate::analysis::{Claim, RowKey, bounded_id};
use crate::chain::format::LedgerRow;
use crate::chain::{Kind, Position};
use crate::store::Snapshot;
use crate::text::Time;

/// A row is compared with this many claims before and after its time, for each of its keys.
pub(super) const NEAREST: i64 = 8;
/// Equal rows of one time that are shared out among runs.
const MOST_EQUAL_ROWS: i64 = 64;
/// How far a ledger's clock is taken to differ from a trace's, in nanoseconds.
const SKEW: u64 = 5_000_000_000;

/// How well a row fits a run's claim. Lower is better, and the first member weighs most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fit {
    rank: u8,
    /// The run knows its entry by another id of the same series.
    has_other_id: bool,
    is_not_meanwhile: bool,
    is_before_request: bool,
    distance: u64,
}

/// A run that a row could go to. Of those that fit equally, one that is known to have made an
/// entry comes first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    fit: Fit,
    is_not_committed: bool,
    time: i64,
    tiebreak: i64,
    run: RunNumber,
    /// The index of the row, and the key, if that is one which equal rows share.
    shared_key: Option<(usize, i64)>,
}

impl Fit {
    fn of(row: &LedgerRow, rank: u8, claim: &ClaimRow) -> Self {
        let (own, time) = (RowTime(row.time), claim.time.cast_unsigned());
        let span = own.span();
        Self {
            rank,
            has_other_id: !claim.is_timeless
                && !row.id.is_empty()
                && names::shape(&row.id) == claim.id_shape,
            is_not_meanwhile: !own.lies_within(time, time),
            is_before_request: span.end().saturating_add(SKEW) < time,
            distance: time.abs_diff(time.clamp(*span.start(), *span.end())),
        }
    }
}

impl Tables<'_> {
    /// `rows` are the states of one entry, each with its position if it is stored.
    pub fn run_for(
        &self,
        rows: &[(Position, LedgerRow)],
        chain: &Snapshot,
    ) -> Result<Option<RunNumber>> {
        let named = rows.iter().map(|(_, row)| &row.correlation_id).filter(|id| !id.is_empty());
        for id in BTreeSet::from_iter(named.map(|id| bounded_id(id))) {
            let sql = "SELECT number FROM runs WHERE id = ?1 AND EXISTS (SELECT 1 FROM run_parts WHERE run = number)";
            if let Some(run) = self.column(sql, [id])?.pop() {
                return Ok(Some(run));
            }
        }
        let mut candidates = Vec::new();
        for (at, (_, row)) in rows.iter().enumerate() {
            candidates.extend(self.candidates(at, row)?);
        }
        candidates.sort_unstable();
        let Some(best) = candidates.first() else { return Ok(None) };
        let mut tied = Vec::new();
        for other in candidates.iter().take_while(|other| other.fit == best.fit) {
            if !tied.contains(&other.run) {
                tied.push(other.run);
            }
        }
        // Two equal rows of one day, for two runs of that day, go one to each.
        let turn = match best.shared_key.filter(|_| tied.len() > 1) {
            Some((at, key)) => self.equal_entries_before(&rows[at], key, chain)?,
            None => 0,
        };
        Ok(Some(tied[turn % tied.len()]))
    }

    fn candidates(&self, at: usize, row: &LedgerRow) -> Result<Vec<Candidate>> {
        static AROUND: LazyLock<[String; 2]> = LazyLock::new(|| {
            [("<", "DESC"), (">=", "ASC")].map(|(side, order)| {
                format!(
                    "SELECT {}, run FROM claims WHERE key = ?1 AND time {side} ?2
                     ORDER BY time {order}, tiebreak {order} LIMIT {NEAREST}",
                    ClaimRow::COLUMNS
                )
            })
        });
        let family = kinds::family(&row.kind);
        let mut found = Vec::new();
        for key in RowKey::all(row) {
            let hash = claim_key(&key.claim);
            for sql in &*AROUND {
                let mut query = self.0.prepare_cached(sql)?;
                let read = |row: &rusqlite::Row| Ok((ClaimRow::read(row)?, row.get("run")?));
                for claim in query.query_map([hash, Time(row.time).to_sql()], read)? {
                    let (claim, run) = claim?;
                    let theirs = (Time(claim.time.cast_unsigned()), claim.family.as_str());
                    found.extend(key.rank_of(row, &family, theirs).map(|rank| Candidate {
                        fit: Fit::of(row, rank, &claim),
                        is_not_committed: !claim.is_committed,
                        time: claim.time,
                        tiebreak: claim.tiebreak,
                        run,
                        shared_key: matches!(key.claim, Claim::Money(..)).then_some((at, hash)),
                    }));
                }
            }
        }
        Ok(found)
    }

    /// The rows that have a key and a time, each with its entry.
    pub(super) fn rows_with(&self, key: i64, time: u64) -> Result<Vec<(Position, i64)>> {
        let mut query = self.0.prepare_cached(
            "SELECT position, entry FROM ledger_keys JOIN counted_rows USING (position)
             WHERE key = ?1 AND time = ?2 ORDER BY position LIMIT ?3",
        )?;
        let rows = query.query_map([key, Time(time).to_sql(), MOST_EQUAL_ROWS], |row| {
            Ok((row.get(0)?, row.get(1)?))
        })?;
        Ok(rows.collect::<Result<_, _>>()?)
    }

    fn equal_entries_before(
        &self,
        (own, row): &(Position, LedgerRow),
        key: i64,
        chain: &Snapshot,
    ) -> Result<usize> {
        let mut entries = BTreeSet::new();
        for (position, entry) in self.rows_with(key, row.time)? {
            if position == *own {
                return Ok(entries.len());
            }
            let other =
                chain.readable(position)?.and_then(|it| it.message::<LedgerRow>(Kind::LedgerRow));
            let is_equal = |other: LedgerRow| {
                (&other.ledger, &other.kind, other.role) == (&row.ledger, &row.kind, row.role)
                    && (other.id.is_empty() || other.id != row.id)
            };
            entries.extend(other.is_some_and(is_equal).then_some(entry));
        }
        Ok(0)
    }
}
