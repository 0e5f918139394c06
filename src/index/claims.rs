//! The `claims` table, through which a run finds its neighbours: the runs that share an
//! idempotency key, an entry or an effect with it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use anyhow::Result;

use super::tables::{RunNumber, Tables};
use crate::analysis::{Claim, Claimed, Reading};
use crate::config::Config;
use crate::text::Time;

/// A run is compared with this many claims before and after each of its own.
const NEIGHBOURS: i64 = 8;

/// And with this many runs in all.
const MOST_NEIGHBOURS: usize = 64;

/// One row of the `claims` table, whose columns the schema explains.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ClaimRow {
    pub key: i64,
    pub time: i64,
    pub tiebreak: i64,
    pub reach: Option<i64>,
    pub is_timeless: bool,
    pub family: String,
    pub id_shape: String,
    pub is_committed: bool,
}

impl ClaimRow {
    /// What [`Self::read`] reads.
    pub const COLUMNS: &str =
        "key, time, tiebreak, reach, is_timeless, family, id_shape, is_committed";

    /// In order, and no two with one key and time.
    pub fn all(reading: &Reading, id: &str, config: &Config) -> Vec<Self> {
        let window = Time(0).plus(config.findings.duplicate_window.0).to_sql();
        let trial = reading.trial().map_or(0, |trial| short_hash(&[trial]));
        let tiebreak = short_hash(&[id]);
        let row = |Claimed { claim, time, family, id_shape, is_committed }| Self {
            // What a ledger declares holds for trials too.
            key: claim_key(&claim)
                ^ if matches!(claim, Claim::Period | Claim::Lacking(_)) { 0 } else { trial },
            time: time.to_sql(),
            tiebreak,
            // An entry may be reversed at any later time.
            reach: (claim.finds_neighbours()).then_some(if matches!(claim, Claim::Entry(..)) {
                i64::MAX
            } else {
                window
            }),
            is_timeless: claim.is_timeless(),
            family,
            id_shape,
            is_committed,
        };
        let mut rows = Vec::from_iter(reading.claims().into_iter().map(row));
        rows.sort_unstable();
        rows.dedup_by_key(|row| (row.key, row.time));
        rows
    }

    pub fn read(row: &rusqlite::Row) -> rusqlite::Result<Self> {
        Ok(Self {
            key: row.get(0)?,
            time: row.get(1)?,
            tiebreak: row.get(2)?,
            reach: row.get(3)?,
            is_timeless: row.get(4)?,
            family: row.get(5)?,
            id_shape: row.get(6)?,
            is_committed: row.get(7)?,
        })
    }
}

impl Tables<'_> {
    /// A run's stored claims, in order.
    pub(super) fn claims(&self, run: RunNumber) -> Result<Vec<ClaimRow>> {
        static OF_RUN: LazyLock<String> =
            LazyLock::new(|| format!("SELECT {} FROM claims WHERE run = ?1", ClaimRow::COLUMNS));
        let mut query = self.0.prepare_cached(&OF_RUN)?;
        let mut claims: Vec<ClaimRow> =
            query.query_map([run], ClaimRow::read)?.collect::<Result<_, _>>()?;
        claims.sort_unstable();
        Ok(claims)
    }

    pub(super) fn insert_claim(&self, run: RunNumber, claim: &ClaimRow) -> Result<()> {
        let ClaimRow { key, time, tiebreak, reach, is_timeless, family, id_shape, is_committed } =
            claim;
        self.0
            .prepare_cached(
                "INSERT OR REPLACE INTO claims VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
            )?
            .execute((
                key,
                time,
                tiebreak,
                run,
                reach,
                is_timeless,
                family,
                id_shape,
                is_committed,
            ))?;
        Ok(())
    }

    pub(super) fn delete_claim(&self, claim: &ClaimRow) -> Result<()> {
        self.0
            .prepare_cached("DELETE FROM claims WHERE key = ?1 AND time = ?2 AND tiebreak = ?3")?
            .execute([claim.key, claim.time, claim.tiebreak])?;
        Ok(())
    }

    /// The runs whose effects bear on the findings of the run that `reading` is of.
    pub fn neighbours_of(
        &self,
        run: RunNumber,
        id: &str,
        reading: &Reading,
        config: &Config,
    ) -> Result<Vec<RunNumber>> {
        self.neighbours(run, &ClaimRow::all(reading, id, config))
    }

    /// In order of id, so that findings do not depend on which run came first.
    pub(super) fn neighbours(&self, run: RunNumber, claims: &[ClaimRow]) -> Result<Vec<RunNumber>> {
        static NEAREST: LazyLock<[String; 2]> = LazyLock::new(|| {
            [("<", "DESC"), (">", "ASC")].map(|(side, order)| {
                format!(
                    "SELECT run FROM (SELECT run, time FROM claims WHERE key = ?1 AND (time, tiebreak) {side} (?2, ?3)
                     ORDER BY time {order}, tiebreak {order} LIMIT {NEIGHBOURS}) WHERE run != ?4 AND abs(time - ?2) <= ?5"
                )
            })
        });
        let mut found = BTreeSet::new();
        for claim in claims {
            let Some(reach) = claim.reach else { continue };
            for sql in &*NEAREST {
                found.extend(self.column::<RunNumber>(
                    sql,
                    [claim.key, claim.time, claim.tiebreak, run, reach],
                )?);
            }
        }
        let named = |run| Ok((self.id(run)?, run));
        let by_id: BTreeSet<_> = found.into_iter().map(named).collect::<Result<_>>()?;
        Ok(by_id.into_iter().map(|(_, run)| run).take(MOST_NEIGHBOURS).collect())
    }
}

pub(super) fn claim_key(claim: &Claim) -> i64 {
    match claim {
        Claim::Key(key, subject) => {
            short_hash(&["key", key, subject.as_deref().unwrap_or_default()])
        }
        Claim::Entry(id, subject) => short_hash(&["entry", id, subject]),
        Claim::Likeness(likeness) => short_hash(&["likeness", likeness]),
        Claim::Effect(fingerprint) => short_hash(&["effect", fingerprint]),
        Claim::Id(id) => short_hash(&["id", id]),
        Claim::Money(subject, amount) => short_hash(&["money", subject, amount]),
        Claim::Subject(subject) => short_hash(&["subject", subject]),
        Claim::Lacking(amount) => short_hash(&["lacking", amount]),
        Claim::Period => 0,
    }
}

/// As SQLite's integers hold it.
pub(super) fn short_hash(parts: &[&str]) -> i64 {
    crate::chain::hash::short(parts).cast_signed()
}
