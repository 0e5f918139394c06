//! Reads records, from whichever block or pack has their content.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::block::{Block, Decoded, Holding, StoredBlock};
use super::engine::{Row, at};
use super::pack::{Pack, PackId};
use super::rows::Rows;
use super::{Error, Result, Snapshot};
use crate::chain::{Position, Problem, Problems, Record};

/// The blocks, and the packs, that one query fetches over a network.
const FETCHED_TOGETHER: usize = 48;
/// The positions among which those blocks are looked for.
const POSITIONS_AHEAD: usize = 8_192;

/// A record, or the damage that keeps it from being read.
pub(super) type Read = Result<Record, Problem>;

/// Sorts damage, which spoils some records, from failures that spoil them all.
pub(super) fn or_damage<T>(outcome: Result<T>) -> Result<Result<T, Problem>> {
    outcome.map(Ok).or_else(|error| error.into_problem().map(Err))
}

impl Snapshot<'_> {
    /// The record as stored. [`Self::check`] tells whether it is authentic.
    pub fn record(&self, position: Position) -> Result<Record> {
        if let Some(held) = self.store.cache.borrow().held(position) {
            return Ok(held.clone());
        }
        let block = self.block(position)?;
        let nth = position.since(block.first) as usize;
        match &block.holding {
            Holding::Records(records) => Ok(records[nth].clone()?),
            Holding::Directory(packs) => {
                let content = self.pack(packs[nth])?.content(position)?;
                Ok(Rows::at(self.db(), [position])?.record(position, content)?)
            }
        }
    }

    /// `None` if it is damaged, for callers that must get on with the other records.
    pub fn readable(&self, position: Position) -> Result<Option<Record>> {
        or_damage(self.record(position)).map(Result::ok)
    }

    /// The records that can be read, by ascending position. What is wrong with the others is added
    /// to `problems`.
    pub fn records(
        &self,
        positions: impl IntoIterator<Item = Position>,
        problems: &mut Problems,
    ) -> Result<Vec<Record>> {
        let mut positions = Vec::from_iter(positions);
        positions.sort_unstable();
        let mut records = Vec::with_capacity(positions.len());
        self.each_record(&positions, |_, read| {
            match read {
                Ok(record) => records.push(record),
                Err(problem) => problems.add(problem),
            }
            ControlFlow::Continue(())
        })?;
        records.sort_unstable_by_key(|record| record.position);
        Ok(records)
    }

    /// Reads the records at ascending positions, and opens each block and pack only once. They come
    /// in the order in which they are stored. A body that is kept keeps its whole block or pack in
    /// memory.
    pub fn each_record(
        &self,
        positions: &[Position],
        mut visit: impl FnMut(Position, Result<Record, Problem>) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut packed: BTreeMap<PackId, Vec<Position>> = BTreeMap::new();
        for (done, &position) in positions.iter().enumerate() {
            let held = self.store.cache.borrow().held(position).cloned();
            let read = match held {
                Some(record) => Ok(record),
                None => match or_damage(self.block_among(&positions[done..]))? {
                    Err(problem) => Err(problem),
                    Ok(block) => {
                        let nth = position.since(block.first) as usize;
                        match &block.holding {
                            Holding::Records(records) => records[nth].clone(),
                            Holding::Directory(packs) => {
                                packed.entry(packs[nth]).or_default().push(position);
                                continue;
                            }
                        }
                    }
                },
            };
            if visit(position, read).is_break() {
                return Ok(());
            }
        }
        self.each_packed(Vec::from_iter(packed), visit)
    }

    fn each_packed(
        &self,
        wanted: Vec<(PackId, Vec<Position>)>,
        mut visit: impl FnMut(Position, Read) -> ControlFlow<()>,
    ) -> Result<()> {
        for wanted in wanted.chunks(FETCHED_TOGETHER) {
            let mut positions = Vec::from_iter(wanted.iter().flat_map(|(_, all)| all).copied());
            positions.sort_unstable();
            let rows = Rows::at(self.db(), positions)?;
            let cached = wanted.iter().map(|(id, _)| self.store.cache.borrow_mut().pack(*id));
            let cached = Vec::from_iter(cached);
            let lacking = wanted.iter().zip(&cached).filter(|(_, pack)| pack.is_none());
            let stored = self.stored_packs(lacking.map(|((id, _), _)| *id))?;
            for ((id, positions), cached) in wanted.iter().zip(cached) {
                let pack = cached.map_or_else(|| self.open_pack(*id, &stored), Ok);
                for &position in positions {
                    let content = pack.clone().and_then(|pack| pack.content(position));
                    if visit(position, content.and_then(|it| rows.record(position, it))).is_break()
                    {
                        return Ok(());
                    }
                }
            }
        }
        Ok(())
    }

    /// Reads records in order, and gives the position reached. Those for which `visit` says true
    /// stay in memory until they are released, or pushed out by later ones. Damaged ones are passed over.
    pub fn follow<E: From<Error>>(
        &self,
        positions: Range<Position>,
        mut visit: impl FnMut(&Record) -> Result<bool, E>,
    ) -> Result<Position, E> {
        /// So that those which are held leave room for the ones before them.
        const MOST_BYTES: usize = 12 * 1024 * 1024;
        let mut position = positions.start;
        let mut bytes = 0;
        while position < positions.end && bytes < MOST_BYTES {
            let Ok(block) = or_damage(self.block(position))? else {
                position += 1;
                continue;
            };
            let end = block.end().min(positions.end);
            for record in self.records_in(position..end)?.into_iter().flatten() {
                bytes += record.size();
                if visit(&record)? {
                    self.store.cache.borrow_mut().hold(record);
                }
            }
            self.store.cache.borrow_mut().drop_blocks(block.first..end);
            position = end;
        }
        self.store.cache.borrow_mut().trim();
        Ok(position)
    }

    /// The records of a part of one block, in order. Packed ones are copied, since they may come
    /// from more packs than fit in memory.
    pub(super) fn records_in(&self, positions: Range<Position>) -> Result<Vec<Read>> {
        let block = self.block(positions.start)?;
        if let Holding::Records(records) = &block.holding {
            let [start, end] = [positions.start, positions.end].map(|at| at.since(block.first));
            return Ok(records[start as usize..end as usize].to_vec());
        }
        let mut all = Vec::new();
        self.each_record(&Vec::from_iter(Position::each(positions)), |position, read| {
            all.push((position, read.map(Record::detached)));
            ControlFlow::Continue(())
        })?;
        all.sort_unstable_by_key(|(position, _)| *position);
        Ok(all.into_iter().map(|(_, read)| read).collect())
    }

    /// Holds scattered records in memory, as far as there is room. They must be in order.
    pub fn fetch(&self, positions: &[Position]) -> Result<()> {
        /// The rest is read when it is wanted.
        const MOST_BYTES: usize = 24 * 1024 * 1024;
        let is_lacking = |&at: &Position| self.store.cache.borrow().held(at).is_none();
        let lacking = Vec::from_iter(positions.iter().copied().filter(is_lacking));
        let mut bytes = 0;
        self.each_record(&lacking, |_, read| {
            if let Ok(record) = read {
                bytes += record.size();
                self.store.cache.borrow_mut().hold(record);
            }
            if bytes < MOST_BYTES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    }

    pub fn release(&self, positions: impl Iterator<Item = Position>) {
        let mut cache = self.store.cache.borrow_mut();
        positions.for_each(|position| cache.release(position));
    }

    /// Lets the oldest held records go, until the rest fit in their limit.
    pub fn trim(&self) {
        self.store.cache.borrow_mut().trim();
    }

    pub(super) fn block(&self, position: Position) -> Result<Arc<Block>> {
        self.block_among(&[position])
    }

    /// The block of the first position. Over a network, those of the next come with it.
    fn block_among(&self, positions: &[Position]) -> Result<Arc<Block>> {
        let position = positions[0];
        if let Some(block) = self.store.cache.borrow_mut().holding(position) {
            return Ok(block);
        }
        let stored = self.stored_blocks(positions)?;
        let decoded = Vec::from_iter(stored.iter().map(StoredBlock::decode));
        let rows =
            Rows::read(self.db(), decoded.iter().flatten().filter_map(Decoded::needed_rows))?;
        let open = |decoded: Decoded| {
            let block = Arc::new(decoded.open(&rows, &self.store.location.written));
            self.store.cache.borrow_mut().keep(Arc::clone(&block));
            block
        };
        let opened = Vec::from_iter(decoded.into_iter().map(|decoded| decoded.map(open)));
        let first = opened.into_iter().next().transpose()?;
        let block = first.filter(|block| (block.first..block.end()).contains(&position));
        Ok(block.ok_or_else(|| Problem::at(position, "no block holds its content"))?)
    }

    /// The last block that starts at or before the first position, and maybe those of the next.
    fn stored_blocks(&self, positions: &[Position]) -> Result<Vec<StoredBlock>> {
        let Some(mut postgres) = self.db().postgres() else {
            let sql = "SELECT first, data FROM blocks WHERE first BETWEEN 0 AND ?1 ORDER BY first DESC LIMIT 1";
            let read = |row: &Row| Ok(StoredBlock { first: row.get(0)?, data: row.get(1)? });
            return self.db().all(sql, &[at(positions[0])], read);
        };
        let sql = "SELECT first, data FROM blocks WHERE first IN (
                       SELECT (SELECT max(first) FROM blocks WHERE first BETWEEN 0 AND wanted)
                       FROM unnest(?1::int8[]) AS wanted)
                   ORDER BY first LIMIT ?2";
        let ahead = positions.iter().take(POSITIONS_AHEAD).map(|at| at.0.cast_signed());
        let found =
            postgres.query_with(sql, &[&Vec::from_iter(ahead), &(FETCHED_TOGETHER as i64)])?;
        let read = |row: &tokio_postgres::Row| {
            let first = Position(row.try_get::<_, i64>(0)?.cast_unsigned());
            Ok(StoredBlock { first, data: row.try_get(1)? })
        };
        found.iter().map(read).collect()
    }

    pub(super) fn pack(&self, id: PackId) -> Result<Arc<Pack>> {
        let cached = self.store.cache.borrow_mut().pack(id);
        cached.map_or_else(|| Ok(self.open_pack(id, &self.stored_packs([id].into_iter())?)?), Ok)
    }

    fn stored_packs(&self, ids: impl Iterator<Item = PackId>) -> Result<BTreeMap<PackId, Vec<u8>>> {
        let sql = "SELECT stretch, ordinal, data FROM packs WHERE stretch = ?1 AND ordinal = ?2";
        let read =
            |row: &Row| Ok((PackId { stretch: row.get(0)?, ordinal: row.get(1)? }, row.get(2)?));
        Ok(BTreeMap::from_iter(self.db().all_for_each(sql, ids.map(PackId::key), read)?))
    }

    fn open_pack(
        &self,
        id: PackId,
        stored: &BTreeMap<PackId, Vec<u8>>,
    ) -> Result<Arc<Pack>, Problem> {
        let data = stored.get(&id).ok_or_else(|| id.problem("it is missing"))?;
        let pack = Arc::new(Pack::decode(id, data)?);
        self.store.cache.borrow_mut().keep_pack(id, Arc::clone(&pack));
        Ok(pack)
    }
}
