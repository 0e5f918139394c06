//! Ledgers: importing a file, trying one out, listing and withdrawing imports, and reading the
//! sources that the settings name.

mod import;
mod imports;
mod preview;
mod row;
mod sync;

use std::io::Read;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use import::Imported;
pub use imports::{ImportedLedger, Imports, Page, Period};
pub use preview::{Match, Preview};
pub use row::Row;
pub use sync::Synced;

use super::{AuditLog, Mistake};
use crate::config::{Config, RowSettings};
use crate::ingest::ledger::{self, Bound, Ledger, Options};
use crate::mask::Masker;

/// All that `ledger import` is told besides the file's content.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    pub file: String,
    pub ledger: Option<String>,
    /// The start and the end of the period for which the file is complete.
    pub period: Option<(Bound, Bound)>,
    pub rows: RowSettings,
    pub dry_run: bool,
}

/// What a [`Request`] came to.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Imported(Imported),
    Previewed(Box<Preview>),
}

impl Request {
    /// Needs no store, so that a bad file leaves none behind.
    pub fn read(&self, content: &mut dyn Read, config: &Config) -> Result<Ledger> {
        let masker = Masker::for_ingest(config)?;
        let mut read = || {
            let mut ledger = ledger::read(content, &Options::new(&self.rows)?, &masker)?;
            ledger.file.clone_from(&self.file);
            if let Some(name) = &self.ledger {
                ledger.name =
                    crate::text::non_empty(name.trim()).context("the ledger's name is empty")?;
            }
            self.period.map_or(Ok(()), |(from, to)| ledger.declare(from, to))?;
            anyhow::Ok(ledger)
        };
        Ok(read().map_err(Mistake::new)?)
    }

    /// `log` is absent for a dry run where there is no store yet.
    pub fn carry_out(
        &self,
        ledger: Ledger,
        log: Option<&mut AuditLog>,
        config: &Config,
    ) -> Result<Outcome> {
        Ok(match log {
            Some(log) if !self.dry_run => Outcome::Imported(log.import_ledger(ledger)?),
            log => Outcome::Previewed(Box::new(Preview::of(ledger, log, config)?)),
        })
    }
}
