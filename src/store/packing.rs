//! Moves the contents of a stretch of the chain from its blocks into packs.
//!
//! Blocks are cut in order of arrival, so the history that a conversation repeats lands in many of
//! them. A pack has whole conversations, and takes a third of the room. Going by stretches, and not
//! by runs, reads and deletes each block once however the runs are interleaved.
//!
//! All reading and compressing is done beside the senders. Only the exchange holds the lock, and it
//! is one transaction, so a crash leaves either the blocks or the packs.

use std::ops::{ControlFlow, Range};

use rusqlite::types::ValueRef::{Blob, Integer};
use rustc_hash::FxHashMap;

use super::arrangement::{Family, Item, arrange};
use super::engine::{self, Mode, Row, at};
use super::read::or_damage;
use super::{Error, Result, Snapshot, Writer, block, pack};
use crate::chain::{Kind, Position, Problem, Record};
use crate::otlp::{self, Shape, TraceId};

const MIB: usize = 1024 * 1024;
/// A stretch ends when its blocks take this much on disk, which bounds the time under the lock.
const STRETCH_STORED_BYTES: usize = 32 * MIB;
/// Or at this many records, blocks or bytes of content, which bound memory and the time to stop.
const STRETCH_RECORDS: u64 = 200_000;
const STRETCH_BLOCKS: usize = 32_768;
const STRETCH_BYTES: usize = 512 * MIB;
/// Fewer bytes of blocks are not worth a commit.
const LEAST_STORED_BYTES: usize = 64 * 1024;
/// The content that is in memory at once.
const WAVE_BYTES: usize = 16 * MIB;
/// A directory ends at either limit. Whoever reads the chain in order holds one's records at a time.
const DIRECTORY_RECORDS: usize = 4_096;
const DIRECTORY_BYTES: usize = 12 * MIB;

/// Light traffic gives short stretches, which cut conversations apart. One is packed again once
/// this many times its size has followed it, so no record is rewritten more than a few times.
const GROWTH: usize = 3;
/// The most that the packs of stretches which are joined may take.
const JOINED_BYTES: usize = 4 * MIB;
/// The newest stretches that are considered for that.
const RECENT_STRETCHES: i64 = 24;
/// About how many times smaller packs are than their blocks.
const USUAL_GAIN: usize = 3;

/// How much must be waiting before it is packed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Threshold {
    /// For a busy server, which would otherwise pack the same records again and again.
    FullStretch,
    Worthwhile,
    Anything,
}

/// A part of the chain that is packed whole or not at all: a block, or an earlier stretch.
struct Part {
    positions: Range<Position>,
    is_packed: bool,
    stored_bytes: usize,
}

/// A stretch's new rows, and the state of the store that they were made from.
struct Prepared {
    positions: Range<Position>,
    packs: Vec<Vec<u8>>,
    directories: Vec<(Position, Vec<u8>)>,
    last_erasure: Option<Position>,
    packed_to: Position,
}

impl Writer {
    /// Packs the next stretch of the records before `end`, and says whether to call again.
    /// `conversation` gives the same number for the traces that are best kept together.
    pub fn pack<E: From<Error>>(
        &mut self,
        end: Position,
        threshold: Threshold,
        conversation: impl FnMut(TraceId) -> Result<u64, E>,
    ) -> Result<bool, E> {
        // A block that is in memory may have been packed since.
        self.store.clear_cache();
        let prepared = self.store.snapshot()?.prepare(end, threshold, conversation);
        self.store.clear_cache();
        let Some(prepared) = prepared? else { return Ok(false) };
        self.exchange(&prepared)?;
        Ok(true)
    }

    /// Puts the packs in the place of the blocks, unless the store has changed under them.
    fn exchange(&self, new: &Prepared) -> Result<()> {
        let chain = Snapshot::begin(&self.store, Mode::Write)?;
        // The packs would bring back what was erased meanwhile.
        if (chain.last_erasure()?, chain.packed_to()?) != (new.last_erasure, new.packed_to) {
            return Ok(());
        }
        let db = chain.db();
        let bounds = [at(new.positions.start), at(new.positions.end)];
        db.execute("INSERT INTO erasing VALUES (1)", &[])?;
        db.execute("DELETE FROM blocks WHERE first >= ?1 AND first < ?2", &bounds)?;
        db.execute("DELETE FROM packs WHERE stretch > ?1 AND stretch < ?2", &bounds)?;
        db.execute("DELETE FROM erasing", &[])?;
        for (ordinal, data) in (0..).zip(&new.packs) {
            db.insert(engine::PACKS, &[at(new.positions.end), Integer(ordinal), Blob(data)])?;
        }
        for (first, data) in &new.directories {
            db.insert(engine::BLOCKS, &[at(*first), Blob(data)])?;
        }
        chain.transaction.commit()
    }
}

impl Snapshot<'_> {
    /// How many records follow the last one that is packed.
    pub fn unpacked(&self) -> Result<u64> {
        let packed_to = if self.db().has_packs()? { self.packed_to()? } else { Position::ZERO };
        Ok(self.end()?.since(packed_to))
    }

    fn packed_to(&self) -> Result<Position> {
        Ok(self.db().value("SELECT max(stretch) FROM packs", &[])?.unwrap_or_default())
    }

    fn prepare<E: From<Error>>(
        &self,
        end: Position,
        threshold: Threshold,
        conversation: impl FnMut(TraceId) -> Result<u64, E>,
    ) -> Result<Option<Prepared>, E> {
        let packed_to = self.packed_to()?;
        let (blocks, is_full) = self.waiting_blocks(packed_to..end)?;
        let stored_bytes: usize = blocks.iter().map(|block| block.stored_bytes).sum();
        let is_due = match threshold {
            Threshold::FullStretch => is_full,
            Threshold::Worthwhile => stored_bytes >= LEAST_STORED_BYTES,
            Threshold::Anything => !blocks.is_empty(),
        };
        if !is_due {
            return Ok(None);
        }
        let mut parts = self.stretches_to_join(stored_bytes / USUAL_GAIN)?;
        parts.extend(blocks);
        let items = self.survey(&parts, conversation)?;
        let Some(last) = items.last().filter(|last| last.position >= packed_to) else {
            return Ok(None);
        };
        let positions = items[0].position..last.position + 1;
        let arranged = arrange(&items);
        Ok(Some(Prepared {
            packs: self.fill(&arranged)?,
            directories: directories(&items, &arranged, positions.end),
            positions,
            last_erasure: self.last_erasure()?,
            packed_to,
        }))
    }

    /// The first blocks that lie within some positions, and whether they make a full stretch.
    fn waiting_blocks(&self, within: Range<Position>) -> Result<(Vec<Part>, bool)> {
        let sql = "SELECT first, CAST(length(data) AS bigint) FROM blocks WHERE first >= ?1 ORDER BY first LIMIT ?2";
        let read = |row: &Row| Ok((row.get::<Position>(0)?, row.get::<u32>(1)? as usize));
        let found =
            self.db().all(sql, &[at(within.start), Integer(STRETCH_BLOCKS as i64 + 1)], read)?;
        let ends = found.iter().skip(1).map(|(first, _)| *first).chain([self.end()?]);
        let (mut blocks, mut total) = (Vec::new(), 0);
        for (&(first, stored_bytes), end) in found.iter().zip(ends) {
            if total >= STRETCH_STORED_BYTES
                || first.since(within.start) >= STRETCH_RECORDS
                || blocks.len() >= STRETCH_BLOCKS
            {
                return Ok((blocks, true));
            } else if end > within.end {
                break;
            }
            total += stored_bytes;
            blocks.push(Part { positions: first..end, is_packed: false, stored_bytes });
        }
        Ok((blocks, false))
    }

    /// The newest stretches, oldest first, that are small enough to be packed again with new records.
    fn stretches_to_join(&self, new_bytes: usize) -> Result<Vec<Part>> {
        let sql = "SELECT stretch, CAST(sum(length(data)) AS bigint) FROM packs
                   GROUP BY stretch ORDER BY stretch DESC LIMIT ?1";
        let read = |row: &Row| Ok((row.get::<Position>(0)?, row.get::<i64>(1)? as usize));
        let recent = self.db().all(sql, &[Integer(RECENT_STRETCHES)], read)?;
        let is_all = (recent.len() as i64) < RECENT_STRETCHES;
        let starts = recent.iter().skip(1).map(|(end, _)| *end);
        let starts = starts.chain(is_all.then_some(Position::ZERO));
        let mut parts =
            Vec::from_iter(recent.iter().zip(starts).map(|(&(end, stored_bytes), start)| Part {
                positions: start..end,
                is_packed: true,
                stored_bytes,
            }));
        parts.truncate(count_to_join(new_bytes, parts.iter().map(|part| part.stored_bytes)));
        parts.reverse();
        Ok(parts)
    }

    /// Reads parts that follow each other. What is damaged stays as it is for `verify` to report,
    /// so the stretch either ends before it or begins after it.
    fn survey<E: From<Error>>(
        &self,
        parts: &[Part],
        mut conversation: impl FnMut(TraceId) -> Result<u64, E>,
    ) -> Result<Vec<Item>, E> {
        let mut conversations = FxHashMap::default();
        let (mut items, mut bytes, mut has_news) = (Vec::new(), 0, false);
        for part in parts {
            let Ok(sightings) = or_damage(self.sight(part))? else {
                if has_news {
                    break;
                }
                items.clear();
                continue;
            };
            // A block is missing before this part.
            if items.last().is_some_and(|last: &Item| last.position + 1 != part.positions.start) {
                if has_news {
                    break;
                }
                items.clear();
            }
            for (mut item, trace) in sightings {
                if let Some(trace) = trace {
                    let known = conversations.get(&trace).copied();
                    let number = known.map_or_else(|| conversation(trace), Ok)?;
                    conversations.insert(trace, number);
                    item.family = Family::Conversation(number);
                }
                bytes += item.bytes;
                items.push(item);
            }
            has_news |= !part.is_packed;
            if has_news && bytes >= STRETCH_BYTES {
                break;
            }
        }
        Ok(items)
    }

    /// Each record of a part, with its trace. Fails on any damage.
    fn sight(&self, part: &Part) -> Result<Vec<(Item, Option<TraceId>)>> {
        let mut sightings = Vec::new();
        let mut next = part.positions.start;
        while next < part.positions.end {
            let block = self.block(next)?;
            let is_in_place = block.first == next && block.end() <= part.positions.end;
            if !is_in_place || block.is_directory() != part.is_packed {
                return Err(Problem::at(next, "its block is out of place").into());
            }
            for record in self.records_in(next..block.end())? {
                sightings.push(sighting(&record?));
            }
            next = block.end();
            self.store.cache.borrow_mut().drop_passed(next);
        }
        Ok(sightings)
    }

    /// Compresses the packs, a wave of them at a time.
    fn fill(&self, mut arranged: &[Vec<Item>]) -> Result<Vec<Vec<u8>>> {
        let mut packs = Vec::new();
        while !arranged.is_empty() {
            let mut bytes = 0;
            let has_room = |pack: &&Vec<Item>| {
                let before = bytes;
                bytes += pack.iter().map(|item| item.bytes).sum::<usize>();
                before < WAVE_BYTES
            };
            let wave;
            (wave, arranged) = arranged.split_at(arranged.iter().take_while(has_room).count());
            let mut positions = Vec::from_iter(wave.iter().flatten().map(|item| item.position));
            positions.sort_unstable();
            let mut contents = FxHashMap::default();
            self.each_record(&positions, |position, read| {
                contents.insert(position, read.map(|record| record.detached().content));
                self.store.cache.borrow_mut().drop_passed(position);
                ControlFlow::Continue(())
            })?;
            for items in wave {
                let content = |&Item { position, .. }: &Item| {
                    let unread = || Err(Problem::at(position, "it was not read"));
                    Ok((position, contents.remove(&position).unwrap_or_else(unread)?))
                };
                let contents: Vec<_> = items.iter().map(content).collect::<Result<_>>()?;
                packs.push(pack::compress(contents.into_iter()));
            }
        }
        Ok(packs)
    }
}

fn sighting(record: &Record) -> (Item, Option<TraceId>) {
    let body = record.body().map_or(&[][..], |body| body);
    let trace = match record.kind() {
        Kind::Span => otlp::ids_of(body, Shape::Span).0,
        Kind::Log => otlp::ids_of(body, Shape::Log).0,
        _ => None,
    };
    let family = Family::Kind(record.kind());
    (Item { position: record.position, family, bytes: body.len() }, trace)
}

/// How many earlier stretches are joined with a new one. Their sizes come newest first.
fn count_to_join(new_bytes: usize, earlier: impl Iterator<Item = usize>) -> usize {
    let (mut newer, mut joined) = (new_bytes, 0);
    for (count, bytes) in (1..).zip(earlier) {
        if newer + bytes > JOINED_BYTES {
            break;
        } else if GROWTH * bytes <= newer {
            joined = count;
        }
        newer += bytes;
    }
    joined
}

/// The blocks that say which pack has each item, each with its first position.
fn directories(items: &[Item], packs: &[Vec<Item>], stretch: Position) -> Vec<(Position, Vec<u8>)> {
    let mut ordinals = vec![0; items.len()];
    for (ordinal, pack) in (0..).zip(packs) {
        for item in pack {
            ordinals[item.position.since(items[0].position) as usize] = ordinal;
        }
    }
    let mut directories = Vec::new();
    let (mut start, mut bytes) = (0, 0);
    for (end, item) in (1..).zip(items) {
        bytes += item.bytes;
        if end == items.len() || end - start >= DIRECTORY_RECORDS || bytes >= DIRECTORY_BYTES {
            let data = block::compress_directory(stretch, ordinals[start..end].to_vec());
            directories.push((items[start].position, data));
            (start, bytes) = (end, 0);
        }
    }
    directories
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trickle_leaves_few_small_stretches_and_rewrites_each_byte_a_few_times() {
        let (new, rounds) = (LEAST_STORED_BYTES / USUAL_GAIN, 2_000);
        let (mut stretches, mut written) = (Vec::<usize>::new(), 0);
        for _ in 0..rounds {
            let joined = count_to_join(new, stretches.iter().rev().copied());
            let size = new + stretches.drain(stretches.len() - joined..).sum::<usize>();
            stretches.push(size);
            written += size;
            assert!(stretches.iter().filter(|&&size| size < JOINED_BYTES / 4).count() < 12);
        }
        assert!(written <= 5 * new * rounds, "{written}");
    }
}
