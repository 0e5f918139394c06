//! Packs: the contents of records that repeat each other and are read together, such as those of
//! some whole runs, compressed as one.
//!
//! Hashes are of the bytes before compression, so where a content is kept bears on no proof.

use std::fmt;

use super::frame::{self, Effort};
use crate::chain::{Content, Position, Problem, format};

/// The name of a pack. It is never given to other records, so a pack can be cached under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct PackId {
    /// The position after the records that were packed together.
    pub stretch: Position,
    pub ordinal: u32,
}

impl PackId {
    /// As the table has it.
    pub fn key(self) -> [i64; 2] {
        [self.stretch.0.cast_signed(), self.ordinal.into()]
    }

    pub fn problem(self, what: impl fmt::Display) -> Problem {
        Problem::new(format!("pack {} before record {}", self.ordinal, self.stretch), what)
    }
}

/// A pack after decompression.
pub(super) struct Pack {
    id: PackId,
    /// In the order in which they are stored, which is the one that compresses well.
    pub contents: Vec<(Position, Content)>,
    /// Indexes into `contents`, by position.
    ascending: Vec<usize>,
    /// The memory that it takes.
    pub bytes: usize,
}

/// The stored form of a pack.
pub(super) fn compress(contents: impl Iterator<Item = (Position, Content)>) -> Vec<u8> {
    let (positions, contents) = contents.map(|(at, it)| (at.0, frame::to_stored(it))).unzip();
    frame::compress(&format::Pack { contents, positions }, Effort::Thorough)
}

impl Pack {
    pub fn decode(id: PackId, data: &[u8]) -> Result<Self, Problem> {
        let damaged = |cause: String| id.problem(format!("damaged: {cause}"));
        let format::Pack { contents, positions } = frame::decompress(data).map_err(damaged)?;
        if contents.len() != positions.len() {
            return Err(damaged("it does not have one position for each content".to_owned()));
        }
        let bytes = contents.iter().map(|it| size_of_val(it) + it.body.len()).sum();
        let placed = |(at, stored)| Ok((Position(at), frame::from_stored(stored)?));
        let contents = positions.into_iter().zip(contents).map(placed);
        let contents: Vec<_> = contents.collect::<Result<_, String>>().map_err(damaged)?;
        let mut ascending = Vec::from_iter(0..contents.len());
        ascending.sort_unstable_by_key(|&at| contents[at].0);
        Ok(Self { id, contents, ascending, bytes })
    }

    pub fn content(&self, position: Position) -> Result<Content, Problem> {
        let found = self.ascending.binary_search_by_key(&position, |&at| self.contents[at].0);
        let found = found.map_err(|_| self.id.problem(format!("it lacks record {position}")))?;
        Ok(self.contents[self.ascending[found]].1.clone())
    }
}
