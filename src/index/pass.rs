//! The state of one pass, which is one transaction's worth of indexing. Its steps are in `follow`,
//! `settle`, `links`, `facts`, `turns` and `reconcile`, and `schedule` runs them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rusqlite::Connection;

use super::drafts::Drafts;

use super::tables::{RunNumber, Tables};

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
}

impl<'a> Pass<'a> {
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
