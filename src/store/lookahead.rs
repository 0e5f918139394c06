//! Fetches with one query all that a transaction will look up. Over a network, asking about each
//! item would take far longer than storing it, and all of that under the lock.

use rustc_hash::FxHashMap;

use super::engine::Engine;
use super::lookup::{self, Identity};
use super::{Batch, Result};
use crate::chain::Position;

/// The positions that are fetched under one key.
pub(super) const NEWEST: usize = 64;

/// The answers that were fetched in advance for one transaction.
#[derive(Default)]
pub(super) struct Lookahead {
    /// The newest positions under each key, oldest first, with those that this transaction has added.
    pub positions: FxHashMap<i64, Vec<Position>>,
    pub is_erased: FxHashMap<Identity, bool>,
}

impl Lookahead {
    /// Fetches the positions under the keys of these batches' items and sources, and gives
    /// those that are new here, in order.
    pub fn fetch_items<'b>(
        &mut self,
        db: &Engine,
        batches: impl Iterator<Item = &'b Batch> + Clone,
    ) -> Result<Vec<Position>> {
        let items = batches.clone().flat_map(|batch| &batch.chunks).flat_map(|chunk| &chunk.items);
        let sources = batches
            .flat_map(|batch| &batch.sources)
            .map(|source| lookup::key(source.kind, &source.body));
        self.fetch_keys(db, items.map(|item| item.key).chain(sources).flatten())
    }

    /// Fetches which of these batches' items were erased.
    pub fn fetch_tombstones<'b>(
        &mut self,
        db: &Engine,
        batches: impl Iterator<Item = &'b Batch>,
    ) -> Result<()> {
        let Some(mut postgres) = db.postgres() else { return Ok(()) };
        let items = batches.flat_map(|batch| &batch.chunks).flat_map(|chunk| &chunk.items);
        let known = &mut self.is_erased;
        let identities =
            items.filter_map(|item| lookup::identity(item.draft.kind, &item.draft.body));
        let new: Vec<Vec<u8>> =
            identities.filter(|identity| !known.contains_key(identity)).map(Vec::from).collect();
        known
            .extend(new.iter().filter_map(|identity| Some((identity[..].try_into().ok()?, false))));
        if !new.is_empty() {
            for row in postgres
                .query_with("SELECT identity FROM tombstones WHERE identity = ANY(?1)", &[&new])?
            {
                known.extend(
                    row.try_get::<_, &[u8]>(0)?
                        .try_into()
                        .map(|identity: Identity| (identity, true)),
                );
            }
        }
        Ok(())
    }

    pub fn fetch_keys(
        &mut self,
        db: &Engine,
        keys: impl Iterator<Item = i64>,
    ) -> Result<Vec<Position>> {
        let known = &mut self.positions;
        let mut new = Vec::from_iter(keys.filter(|key| !known.contains_key(key)));
        new.sort_unstable();
        new.dedup();
        known.extend(new.iter().map(|&key| (key, Vec::new())));
        let sql = "SELECT position, key FROM lookup WHERE key = ?1 ORDER BY position DESC LIMIT ?2";
        let wanted = new.into_iter().map(|key| [key, NEWEST as i64]);
        let mut found: Vec<(Position, i64)> =
            db.all_for_each(sql, wanted, |row| Ok((row.get(0)?, row.get(1)?)))?;
        found.sort_unstable();
        found.iter().for_each(|&(position, key)| known.entry(key).or_default().push(position));
        Ok(found.into_iter().map(|(position, _)| position).collect())
    }
}
