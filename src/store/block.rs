//! Blocks: the contents of consecutive records, compressed together as they arrive. Once those are
//! packed, a block only says which pack has each.

use std::ops::Range;

use super::frame::{self, Effort};
use super::pack::PackId;
use super::rows::Rows;
use super::written::{self, Written};
use crate::chain::{Content, Position, Problem, Record, format};

/// A block ends at either limit. Larger ones compress better, and make one record dearer to read.
const BLOCK_RECORDS: usize = 128;
const BLOCK_BYTES: usize = 384 * 1024;

pub(super) fn is_full(records: usize, bytes: usize) -> bool {
    records >= BLOCK_RECORDS || bytes >= BLOCK_BYTES
}

/// The stored form of a block that has its contents.
pub(super) fn compress(contents: impl Iterator<Item = Content>) -> Vec<u8> {
    let contents = contents.map(frame::to_stored).collect();
    frame::compress(&format::Block { contents, ..Default::default() }, Effort::Quick)
}

/// The stored form of a block whose contents are in these packs of a stretch.
pub(super) fn compress_directory(stretch: Position, packs: Vec<u32>) -> Vec<u8> {
    let block = format::Block { contents: Vec::new(), stretch: stretch.0, packs };
    frame::compress(&block, Effort::Thorough)
}

/// A row of `blocks`.
pub(super) struct StoredBlock {
    pub first: Position,
    pub data: Vec<u8>,
}

/// A block after decompression, which lacks its records' rows.
pub(super) struct Decoded<'s> {
    stored: &'s StoredBlock,
    contents: Vec<Content>,
    packs: Vec<PackId>,
}

/// A block that is ready to be read.
pub(super) struct Block {
    pub first: Position,
    pub holding: Holding,
    /// The memory that it takes.
    pub bytes: usize,
}

/// What a block has for each of its records.
pub(super) enum Holding {
    /// The record, or the damage that keeps it from being read.
    Records(Vec<Result<Record, Problem>>),
    /// The pack that has its content.
    Directory(Vec<PackId>),
}

impl StoredBlock {
    pub fn decode(&self) -> Result<Decoded<'_>, Problem> {
        let decode = || {
            let format::Block { contents, stretch, packs } = frame::decompress(&self.data)?;
            if contents.is_empty() == packs.is_empty() {
                return Err("it must have either contents or packs".to_owned());
            }
            let id = |ordinal| PackId { stretch: Position(stretch), ordinal };
            Ok(Decoded {
                stored: self,
                contents: contents.into_iter().map(frame::from_stored).collect::<Result<_, _>>()?,
                packs: packs.into_iter().map(id).collect(),
            })
        };
        decode().map_err(|cause| {
            Problem::new(format!("block at record {}", self.first), format!("damaged: {cause}"))
        })
    }
}

impl Decoded<'_> {
    /// The positions whose rows [`Self::open`] needs.
    pub fn needed_rows(&self) -> Option<Range<Position>> {
        let first = self.stored.first;
        Some(first..first + self.contents.len() as u64).filter(|rows| !rows.is_empty())
    }

    /// The records are marked as our own if they are what `written` says that we wrote.
    pub fn open(self, rows: &Rows, written: &Written) -> Block {
        let StoredBlock { first, ref data } = *self.stored;
        if self.contents.is_empty() {
            let bytes = size_of_val(&self.packs[..]);
            return Block { first, bytes, holding: Holding::Directory(self.packs) };
        }
        let record = |(nth, content)| rows.record(first + nth, content);
        let mut records = Vec::from_iter((0..).zip(self.contents).map(record));
        let is_same = |known| written::digest(data, records.iter().flatten()) == known;
        if written.get(first).is_some_and(is_same) {
            records.iter_mut().flatten().for_each(|record| record.is_own = true);
        }
        let bytes = records.iter().flatten().map(Record::size).sum();
        Block { first, bytes, holding: Holding::Records(records) }
    }
}

impl Block {
    pub fn end(&self) -> Position {
        let length = match &self.holding {
            Holding::Records(records) => records.len(),
            Holding::Directory(packs) => packs.len(),
        };
        self.first + length as u64
    }

    pub fn is_directory(&self) -> bool {
        matches!(self.holding, Holding::Directory(_))
    }
}
