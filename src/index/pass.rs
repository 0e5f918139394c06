//! The state of one pass, which is one transaction's worth of indexing. Its steps are in `follow`,
//! `forget`, `settle`, `summarise`, `links`, `facts`, `turns` and `reconcile`, and `schedule` runs them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rusqlite::Connection;
use rustc_hash::FxHashMap;

use super::drafts::Drafts;
use super::files::Files;
use super::tables::{RunNumber, Tables};

use crate::analysis::Neighbour;
use crate::chain::Position;
use crate::config::Config;
use crate::store::Snapshot;

/// One transaction of indexing, with the runs and ledger entries that it has yet to update.
pub(super) struct Pass<'a> {
    pub db: &'a Connection,
    pub drafts: &'a RefCell<Drafts>,
    pub chain: &'a Snapshot<'a>,
    pub config: &'a Config,
    pub generation: i64,
    /// Runs whose records changed.
    pub changed: BTreeSet<RunNumber>,
    /// Runs whose records did not, but whose seal, neighbours or earlier turns did.
    pub stale: BTreeSet<RunNumber>,
    /// Ledger entries that may now belong to another run.
    pub entries: BTreeSet<i64>,
    /// Those of them with rows that have begun or ceased to count.
    pub recounted: BTreeSet<i64>,
    /// Changed runs on which an import or a withdrawal bears, each with the position of that.
    pub restated: BTreeMap<RunNumber, Position>,
    /// The last import or withdrawal that this pass took in.
    pub latest_import: Option<Position>,
    /// An import was withdrawn or erased.
    pub must_count_again: bool,
    /// New rows of `ledger_keys`.
    pub row_keys: Vec<(i64, i64, Position)>,
    /// The facts of the runs that were looked at as neighbours.
    pub known_facts: KnownFacts,
    /// The large runs that it has left for later. `None` if it is to read all runs itself.
    pub deferred: Option<BTreeSet<RunNumber>>,
}

/// Some runs as neighbours. `None` for one that has no effect to compare.
pub(super) type KnownFacts = FxHashMap<RunNumber, Option<Neighbour>>;

impl<'a> Pass<'a> {
    /// The tables must be in a write transaction that began before `chain` was taken.
    pub fn begin(files: &'a Files, chain: &'a Snapshot<'a>, config: &'a Config) -> Result<Self> {
        Ok(Self {
            db: &files.db,
            drafts: &files.drafts,
            chain,
            config,
            generation: Tables(&files.db).state()?.generation + 1,
            changed: BTreeSet::new(),
            stale: BTreeSet::new(),
            entries: BTreeSet::new(),
            recounted: BTreeSet::new(),
            restated: BTreeMap::new(),
            latest_import: None,
            must_count_again: false,
            row_keys: Vec::new(),
            known_facts: KnownFacts::default(),
            deferred: Some(BTreeSet::new()),
        })
    }

    pub fn tables(&self) -> Tables<'a> {
        Tables(self.db)
    }

    /// The run with this id, which is added if it is new.
    pub fn run_named(&self, id: &str) -> Result<RunNumber> {
        if let Some(number) = self.tables().number(id)? {
            return Ok(number);
        }
        Ok(self.db.prepare_cached("INSERT INTO runs (id) VALUES (?1)")?.insert([id])?)
    }
}
