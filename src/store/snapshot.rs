//! Reads the chain as it stood at one commit.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use rusqlite::types::ValueRef::Integer;

use super::block::{Block, Packed};
use super::engine::{Engine, Mode, Transaction, at};
use super::{Error, Head, Result, Store, lookup};
use crate::chain::format::admin::Action;
use crate::chain::format::{Admin, Audit};
use crate::chain::{Hash, Kind, Position, Problem, Problems, Record};

/// A read transaction: the chain as it stood at one commit.
pub struct Snapshot<'s> {
    pub(super) store: &'s Store,
    pub(super) transaction: Transaction<'s>,
    pub(super) head: OnceCell<Head>,
}

/// The positions under a key, newest first.
pub(super) fn candidates(db: &Engine, key: i64, most: usize) -> Result<Vec<Position>> {
    let sql = "SELECT position FROM lookup WHERE key = ?1 ORDER BY position DESC LIMIT ?2";
    db.all(sql, &[Integer(key), Integer(most.try_into().unwrap_or(i64::MAX))], |row| row.get(0))
}

impl<'s> Snapshot<'s> {
    pub(super) fn begin(store: &'s Store, mode: Mode) -> Result<Self> {
        Self::within(store, store.engine.begin(mode)?)
    }

    pub(super) fn within(store: &'s Store, transaction: Transaction<'s>) -> Result<Self> {
        if store.engine.postgres().is_some_and(|mut it| std::mem::take(&mut it.has_reconnected)) {
            store.clear_cache();
        }
        let snapshot = Self { store, transaction, head: OnceCell::new() };
        let last_erasure = snapshot.last_erasure()?;
        store.cache.borrow_mut().forget_if_erased(last_erasure);
        Ok(snapshot)
    }

    pub(super) fn db(&self) -> &Engine {
        &self.store.engine
    }

    /// How many records the table holds. [`Self::head`] gives the signed figure.
    pub fn size(&self) -> Result<u64> {
        let last: Option<i64> = self.db().value("SELECT max(position) FROM records", &[])?;
        Ok(last.and_then(|last| u64::try_from(last).ok()).map_or(0, |last| last + 1))
    }

    /// The position after the last record.
    pub fn end(&self) -> Result<Position> {
        self.size().map(Position)
    }

    /// How many records of a kind there are, not counting erased ones.
    pub fn count(&self, kind: Kind) -> Result<u64> {
        let kept: Option<i64> =
            self.db().value("SELECT kept FROM counts WHERE kind = ?1", &[Integer(kind as i64)])?;
        Ok(kept.unwrap_or(0).cast_unsigned())
    }

    /// The record as stored. [`Self::check`] tells whether it is authentic.
    pub fn record(&self, position: Position) -> Result<Record> {
        if let Some(held) = self.store.cache.borrow().held(position) {
            return Ok(held.clone());
        }
        let block = self.block(position)?;
        Ok(block.records[position.since(block.first) as usize].clone()?)
    }

    /// Reads records in order, and gives the position reached. Those for which `visit` says true
    /// stay in memory until they are released, or pushed out by later ones. Damaged ones are passed over.
    pub fn follow<E: From<Error>>(
        &self,
        positions: Range<Position>,
        mut visit: impl FnMut(&Record) -> Result<bool, E>,
    ) -> Result<Position, E> {
        /// So that those which are held leave room for the ones before them.
        const MOST_BYTES: usize = 16 * 1024 * 1024;
        let mut position = positions.start;
        let mut bytes = 0;
        while position < positions.end && bytes < MOST_BYTES {
            if let Some(record) = self.readable(position)? {
                bytes += record.size();
                if visit(&record)? {
                    self.store.cache.borrow_mut().hold(record);
                }
            }
            position += 1;
        }
        let mut cache = self.store.cache.borrow_mut();
        cache.drop_blocks(positions.start..position);
        cache.trim();
        Ok(position)
    }

    /// Holds scattered records in memory, unpacking each block only once. They must be in order.
    pub fn fetch(&self, positions: &[Position]) -> Result<()> {
        /// The rest is read when it is wanted.
        const MOST_BYTES: usize = 32 * 1024 * 1024;
        let mut bytes = 0;
        for &position in positions {
            let is_held = self.store.cache.borrow().held(position).is_some();
            if !is_held
                && bytes < MOST_BYTES
                && let Some(record) = self.readable(position)?
            {
                bytes += record.size();
                self.store.cache.borrow_mut().hold(record);
            }
        }
        Ok(())
    }

    pub fn release(&self, positions: impl Iterator<Item = Position>) {
        let mut cache = self.store.cache.borrow_mut();
        positions.for_each(|position| cache.release(position));
    }

    /// `None` if it is damaged, for callers that must get on with the other records.
    pub fn readable(&self, position: Position) -> Result<Option<Record>> {
        self.record(position).map(Some).or_else(|error| error.into_problem().map(|_| None))
    }

    /// The records that can be read. What is wrong with the others is added to `problems`.
    pub fn records(
        &self,
        positions: impl IntoIterator<Item = Position>,
        problems: &mut Problems,
    ) -> Result<Vec<Record>> {
        let mut records = Vec::new();
        for position in positions {
            match self.record(position) {
                Ok(record) => records.push(record),
                Err(error) => problems.add(error.into_problem()?),
            }
        }
        Ok(records)
    }

    pub fn links(&self, positions: Range<Position>) -> Result<Vec<Hash>> {
        let sql = "SELECT position, link FROM records WHERE position >= ?1 AND position < ?2 ORDER BY position";
        let bounds = [at(positions.start), at(positions.end)];
        let mut rows = self
            .db()
            .all(sql, &bounds, |row| Ok((row.get::<Position>(0)?, row.get::<Hash>(1).ok())))?
            .into_iter();
        let link = |position| {
            let row = rows.next().filter(|(found, _)| *found == position);
            let (_, link) = row.ok_or_else(|| Problem::at(position, "its row is missing"))?;
            Ok(link.ok_or_else(|| Problem::at(position, "its link is not 32 bytes long"))?)
        };
        Position::each(positions).map(link).collect()
    }

    /// Every revision of a run's seal, oldest first.
    pub fn seals(&self, correlation_id: &str) -> Result<Vec<(Record, Audit)>> {
        let mut seals = self.found::<Audit>(lookup::of_seals(correlation_id), Kind::Audit)?;
        seals.retain(|(_, audit)| audit.correlation_id == correlation_id);
        Ok(seals)
    }

    /// The unerased records of one kind of administration, oldest first.
    pub fn admin(&self, action: Action) -> Result<Vec<(Record, Admin)>> {
        let mut records = self.found::<Admin>(lookup::of_action(action), Kind::Admin)?;
        records.retain(|(_, admin)| admin.action() == action);
        Ok(records)
    }

    /// The newest record of administration that has this topic.
    pub fn latest_on(&self, topic: &[u8]) -> Result<Option<(Record, Admin)>> {
        /// Others under the same key are collisions of a 64-bit hash.
        const TRIED: usize = 8;
        for position in self.candidates(lookup::of_topic(topic), TRIED)? {
            let record = self.record(position)?;
            if let Some(admin) = record.message::<Admin>(Kind::Admin).filter(|it| it.topic == topic)
            {
                return Ok(Some((record, admin)));
            }
        }
        Ok(None)
    }

    pub fn last_erasure(&self) -> Result<Option<Position>> {
        Ok(self.candidates(lookup::of_action(Action::Erasure), 1)?.pop())
    }

    pub fn last_withdrawal(&self) -> Result<Option<Position>> {
        Ok(self.candidates(lookup::of_action(Action::Withdrawal), 1)?.pop())
    }

    pub(super) fn found<M: prost::Message + Default>(
        &self,
        key: i64,
        kind: Kind,
    ) -> Result<Vec<(Record, M)>> {
        let mut found = Vec::new();
        for position in self.candidates(key, usize::MAX)?.into_iter().rev() {
            let record = self.record(position)?;
            found.extend(record.message(kind).map(|message| (record, message)));
        }
        Ok(found)
    }

    pub(super) fn candidates(&self, key: i64, most: usize) -> Result<Vec<Position>> {
        candidates(self.db(), key, most)
    }

    pub(super) fn block(&self, position: Position) -> Result<Arc<Block>> {
        if let Some(block) = self.store.cache.borrow_mut().holding(position) {
            return Ok(block);
        }
        let missing = || Problem::at(position, "no block holds its content");
        let packed = self.packed(position)?.ok_or_else(missing)?;
        let mut block = packed.open()?;
        block.recognise(&packed.data, &self.store.location.written);
        let block = Arc::new(block);
        self.store.cache.borrow_mut().keep(Arc::clone(&block));
        if position < block.end() { Ok(block) } else { Err(missing().into()) }
    }

    /// The last block that starts at or before `position`.
    pub(super) fn packed(&self, position: Position) -> Result<Option<Packed>> {
        let sql = "SELECT first, data, (SELECT min(first) FROM blocks WHERE first > ?1)
                   FROM blocks WHERE first BETWEEN 0 AND ?1 ORDER BY first DESC LIMIT 1";
        let found = self.db().all(sql, &[at(position)], |row| {
            Ok((row.get::<Position>(0)?, row.get(1)?, row.get::<Option<i64>>(2)?))
        })?;
        let Some((first, data, next)) = found.into_iter().next() else { return Ok(None) };
        let sql = "SELECT position, header, link FROM records WHERE position >= ?1 AND position < ?2 ORDER BY position";
        let bounds = [at(first.previous().unwrap_or(first)), Integer(next.unwrap_or(i64::MAX))];
        let rows =
            self.db().all(sql, &bounds, |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        Ok(Some(Packed { first, data, rows }))
    }
}
