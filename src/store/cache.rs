//! What a connection has decompressed: whole blocks and packs, and single records that will be wanted again.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::sync::Arc;

use super::block::Block;
use super::pack::{Pack, PackId};
use crate::chain::{Position, Record};

/// Enough to read runs in order of time without decompressing a block twice.
const CACHE_BYTES: usize = 24 * 1024 * 1024;
/// And a pack.
const PACK_BYTES: usize = 16 * 1024 * 1024;
/// The records of a few thousand runs under way. Beyond it the oldest are let go.
const HELD_BYTES: usize = 48 * 1024 * 1024;

/// One connection's memory of the blocks, packs and records that it has decompressed.
#[derive(Default)]
pub(super) struct Cache {
    /// By first position, with the tick of their last use.
    blocks: BTreeMap<Position, (Arc<Block>, u64)>,
    tick: u64,
    bytes: usize,
    /// The first positions of those blocks that are directories.
    directories: Vec<Position>,
    /// The one that was used last comes first.
    packs: VecDeque<(PackId, Arc<Pack>)>,
    held: BTreeMap<Position, Record>,
    held_bytes: usize,
    last_erasure: Option<Position>,
}

impl Cache {
    /// Forgets what another process may have changed. Only an erasure changes a content, but
    /// packing moves it, so no directory is kept from one snapshot to the next.
    pub fn begin_snapshot(&mut self, last_erasure: Option<Position>) {
        if self.last_erasure != last_erasure {
            *self = Self { last_erasure, ..Self::default() };
        }
        for first in std::mem::take(&mut self.directories) {
            self.drop_blocks(first..first + 1);
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn holding(&mut self, position: Position) -> Option<Arc<Block>> {
        let (_, (block, used)) = self.blocks.range_mut(..=position).next_back()?;
        (position < block.end()).then(|| {
            self.tick += 1;
            *used = self.tick;
            Arc::clone(block)
        })
    }

    pub fn keep(&mut self, block: Arc<Block>) {
        if self.bytes > CACHE_BYTES {
            // Dropping the older quarter at once keeps eviction off the cost of each read.
            let mut ticks: Vec<u64> = self.blocks.values().map(|(_, used)| *used).collect();
            let quarter = ticks.len() / 4;
            let cut = *ticks.select_nth_unstable(quarter).1;
            self.blocks.retain(|_, (_, used)| *used > cut);
            self.bytes = self.blocks.values().map(|(block, _)| block.bytes).sum();
        }
        self.drop_blocks(block.first..block.end());
        self.tick += 1;
        self.bytes += block.bytes;
        self.directories.extend(block.is_directory().then_some(block.first));
        self.blocks.insert(block.first, (block, self.tick));
    }

    /// Drops the blocks that start at these positions.
    pub fn drop_blocks(&mut self, positions: Range<Position>) {
        for (_, (block, _)) in self.blocks.extract_if(positions, |_, _| true) {
            self.bytes -= block.bytes;
        }
    }

    /// Drops the blocks that end at or before a position, for a reader that does not go back.
    pub fn drop_passed(&mut self, position: Position) {
        while let Some(oldest) = self.blocks.first_entry().filter(|it| it.get().0.end() <= position)
        {
            self.bytes -= oldest.remove().0.bytes;
        }
    }

    pub fn pack(&mut self, id: PackId) -> Option<Arc<Pack>> {
        let at = self.packs.iter().position(|(known, _)| *known == id)?;
        let (_, pack) = self.packs.remove(at)?;
        self.packs.push_front((id, Arc::clone(&pack)));
        Some(pack)
    }

    pub fn keep_pack(&mut self, id: PackId, pack: Arc<Pack>) {
        let mut bytes = pack.bytes;
        self.packs.retain(|(_, older)| {
            bytes += older.bytes;
            bytes <= PACK_BYTES
        });
        self.packs.push_front((id, pack));
    }

    pub fn held(&self, position: Position) -> Option<&Record> {
        self.held.get(&position)
    }

    pub fn hold(&mut self, record: Record) {
        let record = record.detached();
        self.release(record.position);
        self.held_bytes += record.size();
        self.held.insert(record.position, record);
    }

    /// Lets the oldest records go until the rest fit.
    pub fn trim(&mut self) {
        while self.held_bytes > HELD_BYTES
            && let Some(&oldest) = self.held.keys().next()
        {
            self.release(oldest);
        }
    }

    pub fn release_all(&mut self) {
        (self.held, self.held_bytes) = Default::default();
    }

    pub fn release(&mut self, position: Position) {
        self.held_bytes -= self.held.remove(&position).as_ref().map_or(0, Record::size);
    }
}
