//! Checks every value in `chain.db`: the records against the signed head, and the rest against
//! the records.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::block::Holding;
use super::lookup::{self, Identity};
use super::pack::PackId;
use super::read::{Read, or_damage};
use super::tree::{self, LOWEST_STORED_LEVEL};
use super::{Result, Snapshot};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::merkle::Frontier;
use crate::chain::{FORMAT_VERSION, Kind, Position, Problem, Problems, Record};

/// The bytes of the records that are hashed side by side.
const WAVE_BYTES: usize = 6 * 1024 * 1024;

impl Problems {
    /// Notes damage and carries on; any other failure ends the check.
    pub fn absorb<T>(&mut self, outcome: Result<T>) -> Result<Option<T>> {
        outcome
            .map(Some)
            .or_else(|error| error.into_problem().map(|problem| self.add(problem)).map(|()| None))
    }
}

/// What the side tables should hold, going by the records.
#[derive(Default)]
struct Expected {
    keys: Vec<Option<i64>>,
    counts: BTreeMap<i64, i64>,
    /// Erased records that no erasure record has accounted for yet.
    unexplained: BTreeSet<Position>,
    tombstones: BTreeSet<Identity>,
}

struct Examined<T> {
    record: Record,
    problem: Option<Problem>,
    key: Option<i64>,
    extract: T,
}

impl Snapshot<'_> {
    /// Checks the whole chain. `extract` sees each record on any core; `visit` then gets the
    /// results in order.
    pub fn verify<T: Send>(
        &self,
        problems: &mut Problems,
        extract: impl Fn(&Record) -> T + Sync,
        mut visit: impl FnMut(&Record, T),
    ) -> Result<()> {
        let mut expected = Expected::default();
        let scanned = self.scan(problems, extract, |examined| {
            expected.take(&examined.record, examined.key);
            visit(&examined.record, examined.extract);
        });
        let packed = problems.absorb(scanned)?.unwrap_or_default();
        let readable = problems.is_empty();
        let tree = self.verify_tree(problems);
        problems.absorb(tree)?;
        problems.absorb(self.head())?;
        // With records missing, these would only repeat the same fault in other words.
        if readable {
            let blanked = |&position| {
                Problem::at(position, "its content is gone, and no erasure record says so")
            };
            problems.extend(expected.unexplained.iter().map(blanked));
            let tables = self
                .verify_lookup(&mut expected.keys, problems)
                .and_then(|()| self.verify_totals(&expected, problems))
                .and_then(|()| self.verify_packs(&packed, problems));
            problems.absorb(tables)?;
        }
        Ok(())
    }

    /// Gives how many records the blocks say that each pack has.
    fn scan<T: Send>(
        &self,
        problems: &mut Problems,
        extract: impl Fn(&Record) -> T + Sync,
        mut visit: impl FnMut(Examined<T>),
    ) -> Result<BTreeMap<PackId, usize>> {
        let examine = |record: Record| {
            let newer = || {
                Problem::at(
                    record.position,
                    format!(
                        "it has version {}, which this build cannot check",
                        record.header.version
                    ),
                )
            };
            let problem = record
                .check_link()
                .err()
                .or_else(|| (record.header.version != FORMAT_VERSION).then(newer));
            let key = record.body().and_then(|body| lookup::key(record.kind(), body));
            Examined { problem, key, extract: extract(&record), record }
        };
        let mut finish = |wave: Vec<Read>, problems: &mut Problems| {
            let examined: Vec<_> = wave.into_par_iter().map(|read| read.map(examine)).collect();
            for examined in examined {
                match examined {
                    Ok(mut examined) => {
                        problems.extend(examined.problem.take());
                        visit(examined);
                    }
                    Err(problem) => problems.add(problem),
                }
            }
        };
        let sql = "SELECT first FROM blocks ORDER BY first";
        let mut packed = BTreeMap::new();
        let (mut wave, mut bytes) = (Vec::new(), 0);
        // Unknown after a block that could not be opened.
        let mut next = Some(Position::ZERO);
        for first in self.db().all(sql, &[], |row| row.get::<Position>(0))? {
            if first.0.cast_signed() < 0 {
                let place = format!("block at record {}", first.0.cast_signed());
                return Err(Problem::new(place, "there is no such record").into());
            }
            wave.extend(next.filter(|&next| next != first).map(|next| Err(misplaced(next, first))));
            // Or a block that overlaps this one would be read in its place.
            self.store.cache.borrow_mut().drop_blocks(Position::ZERO..first);
            let block = or_damage(self.block(first))?;
            next = block.as_ref().ok().map(|block| block.end());
            match block {
                Err(problem) => wave.push(Err(problem)),
                Ok(block) => {
                    if let Holding::Directory(packs) = &block.holding {
                        packs.iter().for_each(|&id| *packed.entry(id).or_default() += 1);
                    }
                    let records = self.records_in(first..block.end())?;
                    bytes += records.iter().flatten().map(Record::size).sum::<usize>();
                    wave.extend(records);
                }
            }
            if bytes >= WAVE_BYTES {
                finish(std::mem::take(&mut wave), problems);
                bytes = 0;
            }
        }
        finish(wave, problems);
        let end = self.end()?;
        problems.extend(next.filter(|&next| next < end).map(|next| misplaced(next, end)));
        Ok(packed)
    }

    /// A content that no block refers to would be out of erasure's reach.
    fn verify_packs(
        &self,
        expected: &BTreeMap<PackId, usize>,
        problems: &mut Problems,
    ) -> Result<()> {
        if !self.db().has_packs()? {
            return Ok(());
        }
        let sql = "SELECT stretch, ordinal FROM packs";
        for id in self
            .db()
            .all(sql, &[], |row| Ok(PackId { stretch: row.get(0)?, ordinal: row.get(1)? }))?
        {
            if expected.get(&id) != Some(&self.pack(id)?.contents.len()) {
                problems.add(id.problem("it has contents that no block refers to"));
            }
        }
        Ok(())
    }

    fn verify_tree(&self, problems: &mut Problems) -> Result<()> {
        let mut frontier = Frontier::default();
        let mut nodes = 0;
        self.db().scan("SELECT position, link FROM records ORDER BY position", |row| {
            let position = Position(frontier.size());
            let found = row.get::<i64>(0)?;
            if found != position.0.cast_signed() {
                return Err(Problem::at(
                    position,
                    format!("its row is missing; row {found} stands in its place"),
                )
                .into());
            }
            let link =
                row.get(1).map_err(|_| Problem::at(position, "its link is not 32 bytes long"))?;
            let mut completed = Vec::new();
            frontier.push(&link, |node, hash| {
                completed.extend((node.level >= LOWEST_STORED_LEVEL).then_some((node, *hash)))
            });
            for (node, hash) in completed {
                nodes += 1;
                if problems.absorb(self.stored_node(node))?.is_some_and(|stored| stored != hash) {
                    problems.add(tree::problem(node, "it does not match the links under it"));
                }
            }
            Ok(true)
        })?;
        if self.db().value::<i64>("SELECT count(*) FROM tree", &[])? > Some(nodes) {
            problems.add(Problem::new("table tree", "it has nodes over records that do not exist"));
        }
        let signed = self.checkpoint()?;
        if signed.size != frontier.size() {
            problems.add(Problem::new(
                "checkpoint",
                format!("it signs {} records, and there are {}", signed.size, frontier.size()),
            ));
        } else if signed.root != frontier.root() {
            problems.add(Problem::new("checkpoint", "the records do not give the signed root"));
        }
        Ok(())
    }

    fn verify_lookup(&self, keys: &mut [Option<i64>], problems: &mut Problems) -> Result<()> {
        self.db().scan("SELECT key, position FROM lookup", |row| {
            let (key, position): (i64, i64) = (row.get(0)?, row.get(1)?);
            let slot = usize::try_from(position).ok().and_then(|at| keys.get_mut(at));
            if slot.and_then(|slot| slot.take_if(|expected| *expected == key)).is_none() {
                problems.add(Problem::new(
                    "table lookup",
                    format!("the row for record {position} has a wrong key"),
                ));
            }
            Ok(true)
        })?;
        let unlisted = keys.iter().enumerate().filter(|(_, key)| key.is_some());
        problems.extend(
            unlisted.map(|(at, _)| Problem::new("table lookup", format!("record {at} has no row"))),
        );
        Ok(())
    }

    fn verify_totals(&self, expected: &Expected, problems: &mut Problems) -> Result<()> {
        let sql = "SELECT kind, kept FROM counts WHERE kept != 0";
        let counts =
            BTreeMap::from_iter(self.db().all(sql, &[], |row| Ok((row.get(0)?, row.get(1)?)))?);
        if counts != expected.counts {
            problems.add(Problem::new(
                "table counts",
                format!("it says {counts:?}, and the records {:?}", expected.counts),
            ));
        }
        let mut tombstones = BTreeSet::new();
        self.db().scan("SELECT identity FROM tombstones", |row| {
            tombstones.insert(row.get::<Identity>(0)?);
            Ok(true)
        })?;
        if tombstones != expected.tombstones {
            problems.add(Problem::new(
                "table tombstones",
                "it differs from what the erasure records list",
            ));
        }
        Ok(())
    }
}

fn misplaced(expected: Position, found: Position) -> Problem {
    if expected < found {
        Problem::at(expected, format!("no block holds its content, up to record {}", found.0 - 1))
    } else {
        Problem::new(format!("block at record {found}"), "it overlaps the block before")
    }
}

impl Expected {
    fn take(&mut self, record: &Record, key: Option<i64>) {
        self.keys.push(key);
        if record.body().is_none() {
            self.unexplained.insert(record.position);
            return;
        }
        *self.counts.entry(record.header.kind.into()).or_default() += 1;
        if let Some(erasure) =
            record.message::<Admin>(Kind::Admin).filter(|admin| admin.action() == Action::Erasure)
        {
            Position::list(&erasure.erased)
                .for_each(|position| _ = self.unexplained.remove(&position));
            self.tombstones.extend(erasure.identities.as_chunks().0);
        }
    }
}
