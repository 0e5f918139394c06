//! Extends the chain inside one transaction.

use std::borrow::Cow;
use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use rusqlite::types::ValueRef::{Blob, Integer};

use super::batch::{Chunk, Item};
use super::engine::{self, at};
use super::lookahead::{self, Lookahead};
use super::tree::LOWEST_STORED_LEVEL;
use super::{Batch, Result, Snapshot, Stored, block, lookup, written};
use crate::chain::format::{Audit, Source};
use crate::chain::merkle::Frontier;
use crate::chain::{Draft, Hash, Kind, Position, Record, Signer};
use crate::otlp::{self, Shape};
use crate::text::Time;

/// A new item is compared with at most this many under its key, so that a sender that repeats one
/// span id cannot make ingest quadratic. Beyond that it is simply kept.
const COMPARED_VARIANTS: usize = lookahead::NEWEST;

/// The end of the chain, as this writer last saw it.
pub(super) struct Tip {
    pub checkpoint: String,
    pub frontier: Frontier,
    pub link: Hash,
    pub signer: Signer,
}

/// Whether the chain already holds an item with the same content.
#[derive(PartialEq, Eq)]
enum Found {
    Nowhere,
    At(Position),
    Erased,
}

/// An open write transaction on the chain. Nothing that it does is visible or durable until
/// [`super::Writer::append`] returns.
pub struct Append<'s> {
    pub(super) chain: Snapshot<'s>,
    pub(super) tip: Tip,
    time: Time,
    /// Records whose block is not written yet.
    open: Vec<Record>,
    open_bytes: usize,
    /// The digests of the blocks that are written.
    closed: Vec<(Position, Hash)>,
    pub(super) counts: BTreeMap<Kind, i64>,
    pub(super) last_erasure: Option<Position>,
    ahead: Lookahead,
}

impl<'s> Append<'s> {
    pub(super) fn begin(chain: Snapshot<'s>, tip: Tip) -> Result<Self> {
        let last_erasure = chain.last_erasure()?;
        let time = Time::now();
        let counts = BTreeMap::new();
        Ok(Self {
            chain,
            tip,
            time,
            open: Vec::new(),
            open_bytes: 0,
            closed: Vec::new(),
            counts,
            last_erasure,
            ahead: Lookahead::default(),
        })
    }

    /// The chain with everything appended so far. No other writer can change it meanwhile.
    pub fn chain(&mut self) -> Result<&Snapshot<'s>> {
        self.close_block(None)?;
        Ok(&self.chain)
    }

    /// The position that the next record will have.
    pub fn end(&self) -> Position {
        Position(self.tip.frontier.size())
    }

    /// Appends one of our own records, and gives its position.
    pub fn push(&mut self, draft: &Draft) -> Result<Position> {
        let position = self.place(draft, lookup::key(draft.kind, &draft.body), Position::ZERO)?;
        self.close_full_block()?;
        Ok(position)
    }

    /// Appends a source or ledger import unless the chain has it, and gives its position.
    pub fn push_once(&mut self, draft: &Draft) -> Result<Position> {
        self.latest_equal(draft)?.map_or_else(|| self.push(draft), Ok)
    }

    /// The position of the newest source or ledger import that says the same.
    pub fn latest_equal(&self, draft: &Draft) -> Result<Option<Position>> {
        for position in self.candidates(lookup::key(draft.kind, &draft.body))? {
            if self.readable(position)?.is_some_and(|stored| stored.body() == Some(&draft.body)) {
                return Ok(Some(position));
            }
        }
        Ok(None)
    }

    /// Appends a revision of a seal, unless another has followed the one that it names.
    pub fn push_seal(&mut self, audit: &Audit) -> Result<bool> {
        let mut latest = Position::ZERO;
        for position in self.candidates(Some(lookup::of_seals(&audit.correlation_id)))? {
            let stored = self.record(position)?.message::<Audit>(Kind::Audit);
            if stored.is_some_and(|stored| stored.correlation_id == audit.correlation_id) {
                latest = position;
                break;
            }
        }
        // A seal made before an erasure would bring back what it summarised.
        let outdated = self.last_erasure.is_some_and(|at| at >= Position(audit.as_of));
        let current = latest == Position(audit.previous) && !outdated;
        if current {
            self.push(&Draft::of(Kind::Audit, audit))?;
        }
        Ok(current)
    }

    /// Fetches at once what [`Self::push_batch`] will look up for these batches.
    pub(super) fn expect_items<'b>(
        &mut self,
        batches: impl Iterator<Item = &'b Batch> + Clone,
    ) -> Result<()> {
        let earlier = self.ahead.fetch_items(self.chain.db(), batches.clone())?;
        // Items that are sent again may be spread over many packs.
        self.chain.trim();
        self.chain.fetch(&earlier)?;
        if self.last_erasure.is_some() {
            self.ahead.fetch_tombstones(self.chain.db(), batches)?;
        }
        Ok(())
    }

    /// Fetches at once what [`Self::push_seal`] will look up for these seals.
    pub fn expect_seals(&mut self, audits: &[Audit]) -> Result<()> {
        let keys = audits.iter().map(|audit| lookup::of_seals(&audit.correlation_id));
        self.ahead.fetch_keys(self.chain.db(), keys).map(drop)
    }

    /// Appends the items that the chain does not have yet.
    pub fn push_batch(&mut self, batch: &Batch) -> Result<Stored> {
        self.push_batch_noting(batch, |_| {})
    }

    /// As [`Self::push_batch`], and tells `note` where each item is, whether it is new or not.
    /// An erased one is nowhere.
    pub fn push_batch_noting(
        &mut self,
        batch: &Batch,
        mut note: impl FnMut(Position),
    ) -> Result<Stored> {
        self.expect_items([batch].into_iter())?;
        let mut stored = Stored::default();
        let mut sources = vec![None; batch.sources.len()];
        for chunk in &batch.chunks {
            stored += self.push_chunk(chunk, &batch.sources, &mut sources, &mut note)?;
        }
        Ok(stored)
    }

    fn push_chunk(
        &mut self,
        chunk: &Chunk,
        sources: &[Draft],
        placed: &mut [Option<Position>],
        note: &mut impl FnMut(Position),
    ) -> Result<Stored> {
        let mut stored = Stored::default();
        // Sources go first, so that they do not come between items that are already compressed.
        for item in &chunk.items {
            if placed[item.source].is_none()
                && self.find(item, &sources[item.source])? == Found::Nowhere
            {
                placed[item.source] = Some(self.push_once(&sources[item.source])?);
            }
        }
        if chunk.compressed.is_some() {
            self.close_block(None)?;
        }
        for item in &chunk.items {
            match (self.find(item, &sources[item.source])?, placed[item.source]) {
                (Found::Nowhere, Some(source)) => {
                    note(self.place(&item.draft, item.key, source)?);
                    stored.count(item.draft.kind);
                }
                (Found::At(position), _) => {
                    note(position);
                    stored.duplicates += 1;
                }
                _ => stored.duplicates += 1,
            }
        }
        match &chunk.compressed {
            Some(data) if self.open.len() == chunk.items.len() => self.close_block(Some(data))?,
            _ => self.close_full_block()?,
        }
        Ok(stored)
    }

    fn find(&self, item: &Item, source: &Draft) -> Result<Found> {
        let draft = &item.draft;
        if self.last_erasure.is_some() && self.was_erased(draft)? {
            return Ok(Found::Erased);
        }
        for position in self.candidates(item.key)? {
            let Some(stored) =
                self.readable(position)?.filter(|stored| stored.kind() == draft.kind)
            else {
                continue;
            };
            let body = stored.body().map_or(&[][..], |body| body);
            let is_same = |sent: &Bytes| match draft.kind {
                Kind::Span => otlp::same_content(body, sent, Shape::Span),
                Kind::Log => otlp::same_content(body, sent, Shape::Log),
                _ => body == sent,
            };
            let has_resource = matches!(draft.kind, Kind::Span | Kind::Log);
            let same = draft.bodies().any(is_same)
                && (!has_resource || self.same_resource(&stored, source)?);
            if same {
                return Ok(Found::At(position));
            }
        }
        Ok(Found::Nowhere)
    }

    fn was_erased(&self, draft: &Draft) -> Result<bool> {
        let Some(identity) = lookup::identity(draft.kind, &draft.body) else { return Ok(false) };
        let ask = || {
            let sql = "SELECT identity FROM tombstones WHERE identity = ?1";
            Ok(self.chain.db().value::<Vec<u8>>(sql, &[Blob(&identity)])?.is_some())
        };
        self.ahead.is_erased.get(&identity).map_or_else(ask, |known| Ok(*known))
    }

    fn same_resource(&self, stored: &Record, source: &Draft) -> Result<bool> {
        let before = self
            .readable(stored.source())?
            .and_then(|record| record.message::<Source>(Kind::Source));
        let mut now = source.bodies().filter_map(|body| Source::decode(body.clone()).ok());
        Ok(before.is_some_and(|before| {
            now.any(|now| otlp::same_content(&before.resource, &now.resource, Shape::Resource))
        }))
    }

    fn candidates(&self, key: Option<i64>) -> Result<Vec<Position>> {
        let Some(key) = key else { return Ok(Vec::new()) };
        match self.ahead.positions.get(&key) {
            Some(known) => Ok(known.iter().rev().take(COMPARED_VARIANTS).copied().collect()),
            None => self.chain.candidates(key, COMPARED_VARIANTS),
        }
    }

    fn record(&self, position: Position) -> Result<Record> {
        let in_open = self
            .open
            .first()
            .and_then(|first| self.open.get(position.0.checked_sub(first.position.0)? as usize));
        in_open.map_or_else(|| self.chain.record(position), |record| Ok(record.clone()))
    }

    /// The record, or `None` if it is damaged.
    /// Damage to an old record must not stop ingest: what cannot be read back is stored again.
    fn readable(&self, position: Position) -> Result<Option<Record>> {
        self.record(position).map(Some).or_else(|error| error.into_problem().map(|_| None))
    }

    fn place(&mut self, draft: &Draft, key: Option<i64>, source: Position) -> Result<Position> {
        let position = self.end();
        let record = draft.place(position, self.tip.link, self.time, source);
        let db = self.chain.db();
        db.insert(
            engine::RECORDS,
            &[at(position), Blob(&record.header_bytes), Blob(&record.link)],
        )?;
        if let Some(key) = key {
            db.insert(engine::LOOKUP, &[Integer(key), at(position)])?;
            self.ahead.positions.entry(key).and_modify(|known| known.push(position));
        }
        let mut nodes = Vec::new();
        self.tip.frontier.push(&record.link, |node, hash| {
            nodes.extend((node.level >= LOWEST_STORED_LEVEL).then_some((node, *hash)));
        });
        for (node, hash) in nodes {
            db.insert(
                engine::TREE,
                &[Integer(node.level.into()), Integer(node.index.cast_signed()), Blob(&hash)],
            )?;
        }
        *self.counts.entry(draft.kind).or_default() += 1;
        self.tip.link = record.link;
        self.open_bytes += draft.body.len();
        self.open.push(record);
        Ok(position)
    }

    fn close_full_block(&mut self) -> Result<()> {
        if block::is_full(self.open.len(), self.open_bytes) {
            self.close_block(None)
        } else {
            Ok(())
        }
    }

    fn close_block(&mut self, compressed: Option<&[u8]>) -> Result<()> {
        let Some(first) = self.open.first().map(|record| record.position) else { return Ok(()) };
        let compress =
            || block::compress(self.open.iter().map(|record| record.content.clone())).into();
        let data = compressed.map_or_else(compress, Cow::Borrowed);
        self.chain.db().insert(engine::BLOCKS, &[at(first), Blob(&data)])?;
        self.closed.push((first, written::digest(&data, self.open.iter())));
        self.open.clear();
        self.open_bytes = 0;
        Ok(())
    }

    /// Signs the new head and commits. If nothing was appended, nothing is written.
    pub(super) fn commit(mut self) -> Result<Tip> {
        self.close_block(None)?;
        let db = self.chain.db();
        for (&kind, change) in &self.counts {
            let sql = "INSERT INTO counts VALUES (?1, ?2) ON CONFLICT (kind) DO UPDATE SET kept = counts.kept + ?2";
            db.execute(sql, &[Integer(kind as i64), Integer(*change)])?;
        }
        if !self.counts.is_empty() {
            let frontier = &self.tip.frontier;
            self.tip.checkpoint =
                self.tip.signer.checkpoint(frontier.size(), frontier.root()).to_string();
            let sql = r#"INSERT INTO head VALUES (1, ?1) ON CONFLICT ("only") DO UPDATE SET checkpoint = ?1"#;
            db.execute(sql, &[self.tip.checkpoint.as_str().into()])?;
        }
        self.chain.transaction.commit()?;
        self.chain.store.location.written.add(self.closed);
        Ok(self.tip)
    }
}
