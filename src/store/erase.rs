//! Drops records' content, keeping what their links were computed from.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rusqlite::types::ValueRef::{Blob, Integer};

use super::block::{self, Holding};
use super::engine::at;
use super::rows::Rows;
use super::{Append, Result, Snapshot, lookup, pack};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Content, Draft, Hash, Header, Kind, Position, Problems};

impl Append<'_> {
    /// Erases these records, and chains `erasure` with their positions to make that legitimate.
    pub fn erase(
        &mut self,
        positions: &BTreeSet<Position>,
        mut erasure: Admin,
    ) -> Result<Position> {
        self.chain()?.db().execute("INSERT INTO erasing VALUES (1)", &[])?;
        // A block that is in memory may have been packed since.
        self.chain.store.clear_cache();
        let mut problems = Problems::default();
        let records = self.chain.records(positions.iter().copied(), &mut problems)?;
        problems.into_result()?;

        let mut covered = BTreeSet::new();
        let mut identities = BTreeSet::new();
        let mut keys = Vec::new();
        let mut hashes = BTreeMap::new();
        for record in records {
            let Some(body) = record.body() else { continue };
            // Erasing an altered record would bury the evidence of the tampering.
            record.check_link()?;
            if let Some(earlier) = record.message::<Admin>(Kind::Admin) {
                covered.extend(Position::list(&earlier.erased));
                identities.extend(earlier.identities.as_chunks().0);
            }
            covered.insert(record.position);
            identities.extend(lookup::identity(record.kind(), body));
            let key = lookup::key(record.kind(), body);
            keys.extend(key.map(|key| (key, record.position.0.cast_signed())));
            *self.counts.entry(record.kind()).or_default() -= 1;
            hashes.insert(record.position, record.body_hash()?);
        }
        self.replace_contents(&hashes)?;
        self.bury(&keys, &identities)?;
        self.chain.db().execute("DELETE FROM erasing", &[])?;
        self.chain.store.clear_cache();

        erasure.set_action(Action::Erasure);
        erasure.erased = covered.into_iter().map(u64::from).collect();
        erasure.identities = identities.into_iter().flatten().collect();
        self.push(&Draft::of(Kind::Admin, &erasure))
    }

    /// Writes anew each block and pack that has one of these records, with only its body's hash.
    fn replace_contents(&self, hashes: &BTreeMap<Position, Hash>) -> Result<()> {
        let db = self.chain.db();
        let left_of = |position: Position, content: &Content| match hashes.get(&position) {
            Some(&body_hash) => Content::Erased { body_hash },
            None => content.clone(),
        };
        let mut in_packs = BTreeSet::new();
        let mut next = hashes.keys().next();
        while let Some(&position) = next {
            let block = self.chain.block(position)?;
            match &block.holding {
                Holding::Records(records) => {
                    let records: Vec<_> = records.iter().cloned().collect::<Result<_, _>>()?;
                    let data =
                        block::compress(records.iter().map(|it| left_of(it.position, &it.content)));
                    let sql = "UPDATE blocks SET data = ?2 WHERE first = ?1";
                    db.execute(sql, &[at(block.first), Blob(&data)])?;
                }
                Holding::Directory(packs) => {
                    let going = hashes.range(position..block.end());
                    in_packs.extend(going.map(|(at, _)| packs[at.since(block.first) as usize]));
                }
            }
            next = hashes.range(block.end()..).next().map(|(position, _)| position);
        }
        for id in in_packs {
            let old = self.chain.pack(id)?;
            let data = pack::compress(old.contents.iter().map(|(at, it)| (*at, left_of(*at, it))));
            let [stretch, ordinal] = id.key().map(Integer);
            let sql = "UPDATE packs SET data = ?3 WHERE stretch = ?1 AND ordinal = ?2";
            db.execute(sql, &[stretch, ordinal, Blob(&data)])?;
        }
        Ok(())
    }

    /// Removes look-ups, each a key and a position, and keeps these items from being stored again.
    fn bury(&self, keys: &[(i64, i64)], identities: &BTreeSet<[u8; 16]>) -> Result<()> {
        let db = self.chain.db();
        if let Some(mut postgres) = db.postgres() {
            // Senders wait meanwhile, and a round trip for each row would take seconds.
            let (keys, positions): (Vec<_>, Vec<_>) = keys.iter().copied().unzip();
            let sql = "DELETE FROM lookup WHERE (key, position) IN (SELECT * FROM unnest(?1::int8[], ?2::int8[]))";
            postgres.query_with(sql, &[&keys, &positions])?;
            let sql = "INSERT INTO tombstones SELECT unnest(?1::bytea[]) ON CONFLICT DO NOTHING";
            let identities = Vec::from_iter(identities.iter().map(|identity| &identity[..]));
            return postgres.query_with(sql, &[&identities]).map(drop);
        }
        for &(key, position) in keys {
            let sql = "DELETE FROM lookup WHERE key = ?1 AND position = ?2";
            db.execute(sql, &[Integer(key), Integer(position)])?;
        }
        let sql = "INSERT INTO tombstones VALUES (?1) ON CONFLICT DO NOTHING";
        identities.iter().try_for_each(|identity| db.execute(sql, &[Blob(identity)]).map(drop))
    }
}

impl Snapshot<'_> {
    /// Whether a record among some positions refers to a source, and stays when those in `going` are
    /// erased. One that cannot be read may.
    pub fn uses(
        &self,
        source: Position,
        among: Range<Position>,
        going: &BTreeSet<Position>,
    ) -> Result<bool> {
        let among = among.start..among.end.min(self.end()?);
        let rows = Rows::read(self.db(), [among.clone()])?;
        for position in (among.start.0..among.end.0).rev().map(Position) {
            let refers = rows.header(position).is_ok_and(|header| header.source == source.0);
            if refers
                && !going.contains(&position)
                && self.readable(position)?.is_none_or(|record| record.body().is_some())
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The headers at ascending positions, which outlive erasure. Damaged ones are left out.
    pub fn headers(&self, positions: &[Position]) -> Result<Vec<(Position, Header)>> {
        let rows = Rows::at(self.db(), positions.iter().copied())?;
        Ok(positions.iter().filter_map(|&at| Some((at, rows.header(at).ok()?))).collect())
    }
}
