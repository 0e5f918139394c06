//! Items that are hashed and compressed, and wait only for their place in the chain.

use std::ops::AddAssign;

use super::{block, lookup};
use crate::chain::{Content, Draft, Kind};
use crate::otlp::{self, Shape, TraceId};

/// Items and their sources, ready to be appended. Every decoder and file reader ends in one.
#[derive(Default)]
pub struct Batch {
    /// Sources and ledger imports. Each is chained only if a new item refers to it.
    pub(super) sources: Vec<Draft>,
    pub(super) chunks: Vec<Chunk>,
}

/// A part of a batch with as many items as make one block.
#[derive(Default)]
pub(super) struct Chunk {
    pub items: Vec<Item>,
    bytes: usize,
    /// Absent if the chunk is small, so that the writer can compress it with other senders' items.
    pub compressed: Option<Vec<u8>>,
}

/// One span, log or ledger row of a batch, with its lookup key and the index of its source.
pub(super) struct Item {
    pub draft: Draft,
    pub key: Option<i64>,
    /// An index into the batch's sources.
    pub source: usize,
}

impl Batch {
    /// Each item comes with the index of its source.
    pub fn new(sources: Vec<Draft>, items: impl IntoIterator<Item = (Draft, usize)>) -> Self {
        let mut chunks = Vec::new();
        let mut open = Chunk::default();
        for (draft, source) in items {
            open.bytes += draft.body.len();
            open.items.push(Item { key: lookup::key(draft.kind, &draft.body), draft, source });
            if block::is_full(open.items.len(), open.bytes) {
                let content = |item: &Item| Content::Kept {
                    seed: item.draft.seed,
                    body: item.draft.body.clone(),
                };
                open.compressed = Some(block::compress(open.items.iter().map(content)));
                chunks.push(std::mem::take(&mut open));
            }
        }
        chunks.extend((!open.items.is_empty()).then_some(open));
        Self { sources, chunks }
    }

    pub fn is_empty(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The trace of each span.
    pub fn traces(&self) -> impl Iterator<Item = TraceId> {
        let drafts = self.chunks.iter().flat_map(|chunk| &chunk.items).map(|item| &item.draft);
        drafts
            .filter(|draft| draft.kind == Kind::Span)
            .filter_map(|draft| otlp::ids_of(&draft.body, Shape::Span).0)
    }

    pub fn bytes(&self) -> usize {
        self.chunks.iter().map(|chunk| chunk.bytes).sum()
    }
}

/// The counts of a batch's items that were appended, and of those that were duplicates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub spans: u64,
    pub logs: u64,
    pub rows: u64,
    /// Items that the store already had, or had erased.
    pub duplicates: u64,
}

impl Stored {
    pub(super) fn count(&mut self, kind: Kind) {
        match kind {
            Kind::Span => self.spans += 1,
            Kind::Log => self.logs += 1,
            _ => self.rows += 1,
        }
    }
}

impl AddAssign for Stored {
    fn add_assign(&mut self, other: Self) {
        self.spans += other.spans;
        self.logs += other.logs;
        self.rows += other.rows;
        self.duplicates += other.duplicates;
    }
}
