//! A consistent view of the index: its SQL tables and its text index, as of one moment.

use std::collections::BTreeSet;
use std::ops::Deref;

use anyhow::Result;
use rusqlite::{Transaction, TransactionBehavior};

use super::files::Files;
use super::memory::Proved;
use super::tables::{RunNumber, Tables};
use super::text;
use crate::chain::Position;
use crate::chain::format::Audit;

/// The index as of one moment.
pub struct View<'i> {
    tables: Tables<'i>,
    pub(super) files: &'i Files,
    _transaction: Transaction<'i>,
    /// Never ahead of the tables. Runs that changed since are searched by reading them.
    pub(super) text: Option<text::Reader>,
}

/// Counts that show how far the index is, and how much work is left.
#[derive(Default)]
pub struct Progress {
    pub runs: u64,
    pub position: Position,
    /// Records before `position` whose run or text is not up to date.
    pub pending: u64,
    pub unsealed: u64,
    pub loose_logs: u64,
}

impl<'i> View<'i> {
    pub(super) fn of_tables(files: &'i Files) -> Result<Self> {
        Self::open(files, None)
    }

    /// The text index is opened first, so that it is never ahead of the tables.
    pub(super) fn with_text(files: &'i Files) -> Result<Self> {
        Self::open(files, text::Reader::open(&files.text_dir()?)?)
    }

    fn open(files: &'i Files, text: Option<text::Reader>) -> Result<Self> {
        let transaction = Transaction::new_unchecked(&files.db, TransactionBehavior::Deferred)?;
        let tables = Tables(&files.db);
        // A private copy may have been left behind by the shared text index.
        let generation = tables.state()?.generation;
        let text = text.filter(|text| text.generation <= files.copied_at().unwrap_or(generation));
        Ok(Self { tables, files, _transaction: transaction, text })
    }

    /// A run's first seal, if this process drafted one at or after the generation `changed`.
    pub fn take_draft(&self, run: RunNumber, changed: i64) -> Option<Audit> {
        self.files.drafts.borrow_mut().take(run, changed)
    }

    /// A run's effects as this process last proved them. `prove` is called if the run has changed since.
    pub fn proved_effects(
        &self,
        run: RunNumber,
        prove: impl FnOnce() -> Result<Option<Proved>>,
    ) -> Result<Option<Proved>> {
        let changed = self.column("SELECT changed FROM runs WHERE number = ?1", [run])?.pop();
        // The generation of a deferred run is not that of its last change.
        let Some(changed) = changed.filter(|_| matches!(self.deferral(run), Ok(None))) else {
            return prove();
        };
        if let Some(known) = self.files.proved_effects.borrow().get(run, changed) {
            return Ok(Some(known));
        }
        let keep = |proved: &Proved| {
            self.files.proved_effects.borrow_mut().keep(run, changed, proved.clone())
        };
        Ok(prove()?.inspect(keep))
    }

    /// Fails if the text index's files are not as they were written.
    pub fn check_text(&self) -> Result<()> {
        self.text.as_ref().map_or(Ok(()), text::Reader::check_sums)
    }

    pub(super) fn text_generation(&self) -> i64 {
        self.text.as_ref().map_or(0, |text| text.generation)
    }

    pub fn progress(&self) -> Result<Progress> {
        let number =
            |sql: &str| self.0.query_row(sql, [], |row| row.get(0).map(i64::cast_unsigned));
        let mut pending = number(
            "SELECT coalesce(sum(unsettled), 0) FROM trace_groups WHERE unsettled_from IS NOT NULL",
        )?;
        let unread =
            self.changed_after(self.text_generation())?.into_iter().chain(self.deferred()?);
        for run in BTreeSet::from_iter(unread) {
            pending += self.positions(run)?.members.len() as u64;
        }
        let loose_logs = number("SELECT count(*) FROM loose_logs")?;
        let unsealed = number("SELECT count(*) FROM runs WHERE unsealed")?;
        Ok(Progress {
            runs: self.count()?,
            position: self.state()?.position,
            pending,
            unsealed,
            loose_logs,
        })
    }
}

impl<'i> Deref for View<'i> {
    type Target = Tables<'i>;

    fn deref(&self) -> &Tables<'i> {
        &self.tables
    }
}
