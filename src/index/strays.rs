//! Finds records that may be in no run, and the sources that nothing uses, without reading all.

use std::collections::BTreeSet;

use anyhow::Result;

use super::buckets::Bucket;
use super::tables::{Located, Tables};
use crate::analysis::Members;
use crate::chain::{Position, Problems};
use crate::store::Snapshot;
use crate::text::Time;

impl Tables<'_> {
    /// A bucket's loose logs and ledger rows, as stored and unchecked. The rows that are in a run
    /// are among them, since a row may leave its run at any time.
    pub(super) fn bucket_members(&self, bucket: Bucket, chain: &Snapshot) -> Result<Members> {
        let sql = "SELECT position FROM loose_logs WHERE position >= ?1 AND position < ?2
                   UNION SELECT position FROM ledger_rows WHERE position >= ?1 AND position < ?2";
        let members = self.column(sql, [bucket.positions().start, bucket.positions().end])?;
        Located { members, ..Located::default() }.load(chain, &mut Problems::default())
    }

    /// A bucket's loose logs, and its ledger rows that are members of no run.
    pub fn strays_in(&self, bucket: Bucket) -> Result<Vec<Position>> {
        let sql = "SELECT position FROM loose_logs WHERE position >= ?1 AND position < ?2
                   UNION SELECT position FROM ledger_rows WHERE position >= ?1 AND position < ?2 AND run IS NULL";
        self.column(sql, [bucket.positions().start, bucket.positions().end])
    }

    pub(super) fn buckets_changed_after(&self, generation: i64) -> Result<Vec<Bucket>> {
        self.column("SELECT bucket FROM stray_buckets WHERE changed > ?1", [generation])
    }

    /// The buckets that may have a stray which was chained by this time, in order.
    pub fn buckets_begun_by(&self, time: Time) -> Result<Vec<Bucket>> {
        let sql = "SELECT bucket FROM stray_buckets WHERE earliest <= ?1 ORDER BY bucket";
        self.column(sql, [time.to_sql()])
    }

    /// Whether any record refers to a source, once those in `going` are erased.
    pub fn is_used(
        &self,
        source: Position,
        going: &BTreeSet<Position>,
        chain: &Snapshot,
    ) -> Result<bool> {
        // Newest first, since what expires is the oldest.
        let sql = "SELECT bucket FROM source_uses WHERE source = ?1 ORDER BY bucket DESC";
        for bucket in
            self.0.prepare_cached(sql)?.query_map([source], |row| row.get::<_, Bucket>(0))?
        {
            if chain.uses(source, bucket?.positions(), going)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
