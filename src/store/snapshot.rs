//! Reads the chain as it stood at one commit.

use std::cell::{Cell, OnceCell, RefCell};
use std::ops::Range;

use rusqlite::types::ValueRef::Integer;
use rustc_hash::FxHashMap;

use super::engine::{Engine, Mode, Row, Transaction, at};
use super::rows::Rows;
use super::{Head, Result, Store, lookup};
use crate::chain::format::admin::Action;
use crate::chain::format::{Admin, Audit};
use crate::chain::merkle::Node;
use crate::chain::{Hash, Kind, Position, Record};

/// Other records under the same key are collisions of a 64-bit hash, so this many are enough to try.
const COLLISIONS: usize = 8;

/// A read transaction: the chain as it stood at one commit.
pub struct Snapshot<'s> {
    pub(super) store: &'s Store,
    pub(super) transaction: Transaction<'s>,
    pub(super) head: OnceCell<Head>,
    /// The nodes of the tree that were read. Proofs of neighbouring records share most of theirs.
    pub(super) nodes: RefCell<FxHashMap<Node, Hash>>,
    /// As it was when the snapshot began.
    last_erasure: Option<Position>,
    /// Remembered only if nothing can be appended.
    size: Option<Cell<Option<u64>>>,
    /// The positions under some keys, each from some position on, as they were fetched in advance.
    expected: RefCell<FxHashMap<(i64, Position), Vec<Position>>>,
}

/// The positions under a key, newest first.
pub(super) fn candidates(db: &Engine, key: i64, most: usize) -> Result<Vec<Position>> {
    let sql = "SELECT position FROM lookup WHERE key = ?1 ORDER BY position DESC LIMIT ?2";
    db.all(sql, &[Integer(key), Integer(most.try_into().unwrap_or(i64::MAX))], |row| row.get(0))
}

impl<'s> Snapshot<'s> {
    pub(super) fn begin(store: &'s Store, mode: Mode) -> Result<Self> {
        let snapshot = Self::within(store, store.engine.begin(mode)?)?;
        Ok(Self { size: (mode == Mode::Read).then(Cell::default), ..snapshot })
    }

    pub(super) fn within(store: &'s Store, transaction: Transaction<'s>) -> Result<Self> {
        if store.engine.postgres().is_some_and(|mut it| std::mem::take(&mut it.has_reconnected)) {
            store.clear_cache();
        }
        let last_erasure = store.latest(Action::Erasure)?;
        store.cache.borrow_mut().begin_snapshot(last_erasure);
        let (head, nodes, size, expected) = Default::default();
        Ok(Self { store, transaction, head, nodes, last_erasure, size, expected })
    }

    pub(super) fn db(&self) -> &Engine {
        &self.store.engine
    }

    /// How many records the table holds. [`Self::head`] gives the signed figure.
    pub fn size(&self) -> Result<u64> {
        if let Some(size) = self.size.as_ref().and_then(Cell::get) {
            return Ok(size);
        }
        let last: Option<i64> = self.db().value("SELECT max(position) FROM records", &[])?;
        let size = last.and_then(|last| u64::try_from(last).ok()).map_or(0, |last| last + 1);
        self.size.iter().for_each(|known| known.set(Some(size)));
        Ok(size)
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

    pub fn links(&self, positions: Range<Position>) -> Result<Vec<Hash>> {
        self.links_at(&Vec::from_iter(Position::each(positions)))
    }

    /// The links at ascending positions.
    pub fn links_at(&self, positions: &[Position]) -> Result<Vec<Hash>> {
        let rows = Rows::at(self.db(), positions.iter().copied())?;
        positions.iter().map(|&position| Ok(rows.link(position)?)).collect()
    }

    /// Every revision of a run's seal, oldest first.
    pub fn seals(&self, correlation_id: &str) -> Result<Vec<(Record, Audit)>> {
        self.seals_from(correlation_id, Position::ZERO)
    }

    /// The revisions of a run's seal at or after a position, oldest first.
    pub fn seals_from(&self, correlation_id: &str, from: Position) -> Result<Vec<(Record, Audit)>> {
        let mut seals = self.found::<Audit>(lookup::of_seals(correlation_id), from, Kind::Audit)?;
        seals.retain(|(_, audit)| audit.correlation_id == correlation_id);
        Ok(seals)
    }

    /// Fetches at once what [`Self::seals_from`] will look up for these runs, and gives the positions.
    pub fn expect_seals<'r>(
        &self,
        runs: impl Iterator<Item = (&'r str, Position)>,
    ) -> Result<Vec<Position>> {
        let wanted = Vec::from_iter(runs.map(|(id, from)| (lookup::of_seals(id), from)));
        let found = self.look_up(&wanted)?;
        let positions = found.values().flatten().copied().collect();
        self.expected.borrow_mut().extend(found);
        Ok(positions)
    }

    /// The position of the first revision of a run's seal.
    pub fn first_seal(&self, correlation_id: &str) -> Result<Option<Position>> {
        let sql = "SELECT position FROM lookup WHERE key = ?1 ORDER BY position LIMIT ?2";
        let key = [lookup::of_seals(correlation_id), COLLISIONS as i64].map(Integer);
        for position in self.db().all(sql, &key, |row| row.get(0))? {
            let seal = self.record(position)?.message::<Audit>(Kind::Audit);
            if seal.is_some_and(|seal| seal.correlation_id == correlation_id) {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// The unerased records of one kind of administration, oldest first.
    pub fn admin(&self, action: Action) -> Result<Vec<(Record, Admin)>> {
        let mut records =
            self.found::<Admin>(lookup::of_action(action), Position::ZERO, Kind::Admin)?;
        records.retain(|(_, admin)| admin.action() == action);
        Ok(records)
    }

    /// The positions of the next few records of one action, from a position on.
    pub fn admin_from(&self, action: Action, from: Position, most: u16) -> Result<Vec<Position>> {
        let sql = "SELECT position FROM lookup WHERE key = ?1 AND position >= ?2 ORDER BY position LIMIT ?3";
        let key = lookup::of_action(action);
        self.db().all(sql, &[Integer(key), at(from), Integer(most.into())], |row| row.get(0))
    }

    /// The position of the last record of one action before another position.
    pub fn admin_before(&self, action: Action, end: Position) -> Result<Option<Position>> {
        let sql = "SELECT position FROM lookup WHERE key = ?1 AND position < ?2 ORDER BY position DESC LIMIT 1";
        self.db().value(sql, &[Integer(lookup::of_action(action)), at(end)])
    }

    /// The newest record of administration that has this topic.
    pub fn latest_on(&self, topic: &[u8]) -> Result<Option<(Record, Admin)>> {
        for position in self.candidates(lookup::of_topic(topic), COLLISIONS)? {
            let record = self.record(position)?;
            if let Some(admin) = record.message::<Admin>(Kind::Admin).filter(|it| it.topic == topic)
            {
                return Ok(Some((record, admin)));
            }
        }
        Ok(None)
    }

    pub fn last_erasure(&self) -> Result<Option<Position>> {
        Ok(self.last_erasure)
    }

    pub fn last_withdrawal(&self) -> Result<Option<Position>> {
        Ok(self.candidates(lookup::of_action(Action::Withdrawal), 1)?.pop())
    }

    /// The records of a kind under a key, from a position on, oldest first.
    pub(super) fn found<M: prost::Message + Default>(
        &self,
        key: i64,
        from: Position,
        kind: Kind,
    ) -> Result<Vec<(Record, M)>> {
        let mut positions = self.expected.borrow().get(&(key, from)).cloned();
        if positions.is_none() {
            positions = self.look_up(&[(key, from)])?.into_values().next();
        }
        let mut found = Vec::new();
        for position in positions.unwrap_or_default() {
            let record = self.record(position)?;
            found.extend(record.message(kind).map(|message| (record, message)));
        }
        Ok(found)
    }

    /// For each key and position, the positions under that key from there on, in order.
    fn look_up(
        &self,
        wanted: &[(i64, Position)],
    ) -> Result<FxHashMap<(i64, Position), Vec<Position>>> {
        let sql = "SELECT key, ?2, position FROM lookup WHERE key = ?1 AND position >= ?2";
        let keys = wanted.iter().map(|(key, from)| [*key, from.0.cast_signed()]);
        let read = |row: &Row| Ok(((row.get(0)?, row.get(1)?), row.get::<Position>(2)?));
        let mut rows: Vec<((i64, Position), _)> = self.db().all_for_each(sql, keys, read)?;
        rows.sort_unstable();
        rows.dedup();
        let mut found = FxHashMap::from_iter(wanted.iter().map(|&key| (key, Vec::new())));
        rows.into_iter().for_each(|(key, position)| found.entry(key).or_default().push(position));
        Ok(found)
    }

    pub(super) fn candidates(&self, key: i64, most: usize) -> Result<Vec<Position>> {
        candidates(self.db(), key, most)
    }
}
