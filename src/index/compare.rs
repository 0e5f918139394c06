//! Checks the index against the chain. Reading through the index proves records authentic; only
//! this proves that none was left out.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use rusqlite::types::Value;
use rustc_hash::{FxHashMap, FxHashSet};

use super::buckets::Bucket;
use super::content::Texts;
use super::files::Files;
use super::imports::closed_by;
use super::pass::Pass;
use super::positions::keyed_part;
use super::schedule::Pace;
use super::tables::Tables;
use super::trace_groups::trace_group_name;
use super::view::View;
use super::{Index, text};
use crate::analysis::{self, Grouped, GroupingKey, RunPart, TraceGroup};

use crate::chain::{Kind, Position, Problem, Problems, Record};
use crate::config::{Config, Correlation};
use crate::store::{Snapshot, Store};

/// What one record contributes to a [`Regrouping`]. It can be found on any core.
pub enum Contribution {
    Member(GroupingKey),
    Source(Option<Box<str>>),
    LedgerRow,
    LedgerImport,
    Nothing,
}

impl Contribution {
    pub fn in_record(record: &Record, settings: &Correlation) -> Self {
        match record.kind() {
            _ if record.body().is_none() => Self::Nothing,
            Kind::Source => Self::Source(GroupingKey::source_id(record, settings)),
            Kind::LedgerRow => Self::LedgerRow,
            Kind::LedgerImport if closed_by(record).is_some() => Self::LedgerImport,
            _ => GroupingKey::of(record, settings).map_or(Self::Nothing, Self::Member),
        }
    }
}

/// The whole chain, grouped into runs again without the index's help.
#[derive(Default)]
pub struct Regrouping {
    source_ids: FxHashMap<Position, Box<str>>,
    trace_groups: FxHashMap<TraceGroup, Vec<GroupingKey>>,
    loose_logs: Vec<Position>,
    ledger_rows: Vec<Position>,
    ledger_imports: Vec<Position>,
}

impl Regrouping {
    /// Records must be added in order.
    pub fn add(&mut self, record: &Record, contribution: Contribution) {
        match contribution {
            Contribution::Member(key) => {
                let key = key.within(self.source_ids.get(&record.source()).map(|id| &**id));
                match key.trace_group() {
                    Some(trace_group) => {
                        self.trace_groups.entry(trace_group).or_default().push(key)
                    }
                    None => self.loose_logs.push(record.position),
                }
            }
            Contribution::Source(id) => self.source_ids.extend(id.map(|id| (record.position, id))),
            Contribution::LedgerRow => self.ledger_rows.push(record.position),
            Contribution::LedgerImport => self.ledger_imports.push(record.position),
            Contribution::Nothing => {}
        }
    }

    /// What grouping makes of each trace group, and the last position on which that depends.
    pub fn grouped(&self) -> impl Iterator<Item = (&TraceGroup, Position, Grouped)> {
        let own_last = |keys: &[GroupingKey]| keys[keys.len() - 1].position;
        let mut with_links: FxHashMap<&TraceGroup, Position> = FxHashMap::default();
        analysis::group_all(&self.trace_groups).map(move |(trace_group, keys, grouped)| {
            let linked = analysis::awaited_links(keys).into_iter().filter_map(|(trace, _)| {
                let other = TraceGroup::Trace(trace);
                with_links
                    .get(&other)
                    .copied()
                    .or_else(|| Some(own_last(self.trace_groups.get(&other)?)))
            });
            let linked = linked.max();
            let last = own_last(keys).max(linked.unwrap_or_default());
            with_links.extend(linked.map(|_| (trace_group, last)));
            (trace_group, last, grouped)
        })
    }
}

/// How much of the index is compared with the chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// Which records form which run.
    Grouping,
    /// That, and also every summary and all text, which are computed again.
    Everything,
}

/// An unchanging copy of the index, so that it can be compared with one snapshot of a chain that is
/// growing.
pub struct Frozen(Result<Option<FrozenFiles>>);

struct FrozenFiles {
    files: Files,
    text: Result<Option<text::Reader>>,
    config: Config,
    depth: Depth,
}

impl Index {
    /// Call this before taking the snapshot to compare with. It makes and changes nothing.
    pub fn freeze(store: &Store, config: &Config, depth: Depth) -> Frozen {
        let hold = |files: Files| {
            let text = match depth {
                Depth::Everything => text::Reader::open(&files.text_dir()?),
                Depth::Grouping => Ok(None),
            };
            Ok(FrozenFiles { text, files: files.private_copy()?, config: config.clone(), depth })
        };
        // An index that cannot even be opened answers nothing: the next reader builds another.
        Frozen(Files::open_existing(&store.location().dir, config).ok().map(hold).transpose())
    }
}

fn wrong(place: impl std::fmt::Display, what: &str) -> Problem {
    Problem::new(
        format!("index, {place}"),
        format!("{what}; `runproof reindex` rebuilds the index"),
    )
}

fn advance_privately(files: &Files, chain: &Snapshot, config: &Config) -> Result<()> {
    let pace = Pace::Through(chain.end()?);
    let mut deferred = Tables(&files.db).deferred()?;
    while !deferred.is_empty() || Pass::has_work(&files.db, chain, pace)? {
        let transaction = files.db.unchecked_transaction()?;
        // Nobody waits for the lock of a private copy, so no run is put off.
        let stale = deferred.drain(..).collect();
        Pass { stale, deferred: None, ..Pass::begin(files, chain, config)? }.run(pace)?;
        transaction.commit()?;
    }
    Ok(())
}

impl Frozen {
    /// Adds a problem for each way in which the index differs from what the chain gives.
    pub fn compare(
        self,
        chain: &Snapshot,
        regrouping: &Regrouping,

        problems: &mut Problems,
    ) -> Result<()> {
        let compare = |frozen: FrozenFiles| {
            advance_privately(&frozen.files, chain, &frozen.config)?;
            frozen.compare_grouping(regrouping, problems)?;
            frozen.compare_imports(chain, problems)?;
            if frozen.depth == Depth::Everything {
                frozen.compare_tables(chain, problems)?;
                frozen.compare_text(chain, problems)?;
            }
            Ok(())
        };
        match self.0.and_then(|frozen| frozen.map_or(Ok(()), compare)) {
            Err(error) if Index::is_damage(&error) => {
                problems.add(wrong("its files", &error.to_string()))
            }
            outcome => outcome?,
        }
        Ok(())
    }
}

impl FrozenFiles {
    fn compare_grouping(&self, regrouping: &Regrouping, problems: &mut Problems) -> Result<()> {
        let db = &self.files.db;
        let tables = Tables(&self.files.db);
        let mut query = db.prepare(
            "SELECT id, run_parts.members, heads FROM trace_groups JOIN run_parts ON trace_group = trace_groups.rowid JOIN runs ON number = run
             WHERE name = ?1 AND status IS NOT NULL AND summary IS NOT NULL",
        )?;
        let mut parts = 0;
        for (trace_group, _, Grouped { parts: expected, .. }) in regrouping.grouped() {
            let found: BTreeMap<String, RunPart> = query
                .query_map([trace_group_name(trace_group)], keyed_part)?
                .collect::<Result<_, _>>()?;
            let all: BTreeSet<Position> =
                expected.values().flat_map(|part| &part.members).copied().collect();
            if found != expected || !tables.trace_group(trace_group)?.iter().eq(&all) {
                let run = expected
                    .keys()
                    .find(|&run| found.get(run) != expected.get(run))
                    .or(expected.keys().next());
                problems.add(wrong(
                    format!("run {}", run.map_or("", String::as_str)),
                    "its records are not those that the chain gives it",
                ));
            }
            parts += expected.len() as i64;
        }
        if tables.column::<i64>("SELECT count(*) FROM run_parts", [])? != [parts] {
            problems
                .add(wrong("table run_parts", "it does not have one row for each part of a run"));
        }
        for (table, expected) in [
            ("loose_logs", &regrouping.loose_logs),
            ("ledger_rows", &regrouping.ledger_rows),
            ("ledger_imports", &regrouping.ledger_imports),
        ] {
            let found: Vec<Position> =
                tables.column(&format!("SELECT position FROM {table} ORDER BY position"), [])?;
            if found != *expected {
                problems.add(wrong(
                    format!("table {table}"),
                    "it does not list the records that the chain has",
                ));
            }
        }
        let listed = BTreeSet::from_iter(tables.buckets_changed_after(i64::MIN)?);
        let mut strays = regrouping.loose_logs.iter().chain(&regrouping.ledger_rows);
        if !strays.all(|&position| listed.contains(&Bucket::of(position))) {
            problems.add(wrong("table stray_buckets", "it lacks a bucket that has records"));
        }
        Ok(())
    }

    /// Works out again, in this private copy, which rows count and which periods are complete.
    fn compare_imports(&self, chain: &Snapshot, problems: &mut Problems) -> Result<()> {
        const LISTING: &str = "SELECT json_array(position, withdrawal) FROM ledger_imports
            UNION ALL SELECT json_array('counted', first, last) FROM counted
            UNION ALL SELECT json_array(ledger, vendor, family, lag, start, end, position, declared)
            FROM holdings LEFT JOIN coverage ON holding = number ORDER BY 1";
        let tables = Tables(&self.files.db);
        let found: Vec<String> = tables.column(LISTING, [])?;
        tables.count_imports_again(chain, chain.end()?)?;
        if found != tables.column::<String>(LISTING, [])? {
            problems.add(wrong("ledger imports", "the rows that count, or the periods that are complete, are not those that the chain gives"));
        }
        Ok(())
    }

    /// Builds the tables anew. Run numbers differ between builds, so rows are compared by run id.
    fn compare_tables(&self, chain: &Snapshot, problems: &mut Problems) -> Result<()> {
        const LISTINGS: [(&str, &str); 11] = [
            (
                "run",
                "SELECT id, touched, arrived, start, end, status, complete, unsealed, seal, erasure, sealed_members, facets,
                 summary, is_health_check, sample FROM runs WHERE status IS NOT NULL OR summary IS NOT NULL OR seal IS NOT NULL ORDER BY id",
            ),
            ("trace group", "SELECT hex(name), members FROM trace_groups ORDER BY name"),
            ("use of source", "SELECT source, bucket FROM source_uses ORDER BY 1, 2"),
            ("producer", "SELECT hex(trace), span, run, hops, since FROM producers ORDER BY 1, 2"),
            ("link of trace group", "SELECT (SELECT hex(name) FROM trace_groups WHERE rowid = trace_group), trace, span FROM links ORDER BY 1, 2, 3"),
            ("facts of run", "SELECT (SELECT id FROM runs WHERE number = run), effects FROM facts ORDER BY 1"),
            ("setup of run", "SELECT (SELECT id FROM runs WHERE number = run), start, end, setup, trouble FROM setups ORDER BY 1"),
            ("turn of run", "SELECT (SELECT id FROM runs WHERE number = run), session, part, start, tiebreak, carried FROM turns ORDER BY 1, 2, 3"),
            ("claim of run", "SELECT (SELECT id FROM runs WHERE number = run), key, time, tiebreak, reach, is_timeless, family, id_shape, is_committed FROM claims ORDER BY 1, 2, 3"),
            ("ledger row", "SELECT position, entry, correlation_id, is_stray, import, keys, run IS NULL, (SELECT id FROM runs WHERE number = run) FROM ledger_rows ORDER BY 1"),
            ("key of ledger row", "SELECT position, key, time FROM ledger_keys ORDER BY 2, 3, 1"),
        ];
        let fresh = Files::empty(PathBuf::new())?;
        advance_privately(&fresh, chain, &self.config)?;
        let verdict: Vec<String> =
            Tables(&self.files.db).column("PRAGMA integrity_check(1)", [])?;
        problems
            .extend(verdict.iter().filter(|line| *line != "ok").map(|line| wrong("runs.db", line)));
        for (what, sql) in LISTINGS {
            let mut stored = self.files.db.prepare(sql)?;
            let mut rebuilt = fresh.db.prepare(sql)?;
            let columns = stored.column_count();
            let values = |row: &rusqlite::Row| {
                (0..columns).map(|at| row.get(at)).collect::<Result<Vec<Value>, _>>()
            };
            let mut stored = stored.query_map([], values)?;
            let mut rebuilt = rebuilt.query_map([], values)?;
            loop {
                let (found, expected) = (stored.next().transpose()?, rebuilt.next().transpose()?);
                let Some(row) = expected.as_ref().or(found.as_ref()) else { break };
                if found != expected {
                    let name = match &row[0] {
                        Value::Text(text) => text.clone(),
                        Value::Integer(number) => number.to_string(),
                        _ => "with no name".to_owned(),
                    };
                    problems.add(wrong(
                        format!("{what} {name}"),
                        "it differs from what the chain gives",
                    ));
                    break;
                }
            }
        }
        Ok(())
    }

    fn compare_text(&self, chain: &Snapshot, problems: &mut Problems) -> Result<()> {
        let view = View::of_tables(&self.files)?;
        let reader = match &self.text {
            Ok(Some(reader)) if Some(reader.generation) <= self.files.copied_at() => reader,
            Ok(_) => return Ok(()),
            Err(error) => {
                problems.add(wrong("text", &error.to_string()));
                return Ok(());
            }
        };
        let mut digests = reader.digests()?;
        // Searches read these from the chain, so what the text index has of them is never used.
        let pending = FxHashSet::from_iter(text::changed_documents(&view, reader.generation)?);
        for document in text::changed_documents(&view, i64::MIN)? {
            if pending.contains(&document) {
                continue;
            }
            let members = text::members_of(document, &view, chain, problems)?;
            if digests.remove(&document).unwrap_or(0) != text::digest(&Texts::of(&members)) {
                let whose = match Bucket::of_document(document) {
                    Some(bucket) => format!("the records from {}", bucket.positions().start),
                    None => format!("run {}", members.id),
                };
                problems
                    .add(wrong(format!("text of {whose}"), "it differs from what the chain gives"));
            }
        }
        if digests.keys().any(|run| !pending.contains(run)) {
            problems.add(wrong("text", "it has words of a run that does not exist"));
        }
        Ok(())
    }
}
