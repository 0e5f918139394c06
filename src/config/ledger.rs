//! The settings for ledgers: where `serve` reads them, and how their rows are to be understood.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::age::Age;
use crate::text::{Time, named};

named! {
    /// The character that stands before the fraction of an amount.
    DecimalMark { Point = "point", Comma = "comma" }
}

named! {
    /// Which comes first in a date such as `03/04/2026`.
    DateOrder { DayFirst = "dmy", MonthFirst = "mdy" }
}

/// How a ledger's rows are read, where they do not show it. Each is a flag of `ledger import` too.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RowSettings {
    /// The header of each field, as in `subject = "Order no."`. An empty one says that there is none.
    pub map: BTreeMap<String, String>,
    /// What words for states mean, as in `parked = "pending"`.
    pub state: BTreeMap<String, String>,
    /// What words for kinds mean, as in `RFND = "refund"`.
    pub kind_word: BTreeMap<String, String>,
    /// The kind of rows that name none.
    pub kind: Option<String>,
    /// The currency of rows that name none.
    pub currency: Option<String>,
    /// Whether amounts count cents, or whatever the currency's smallest unit is.
    pub minor_units: Option<bool>,
    /// A refund or a payment may have no amount.
    pub allow_empty_amounts: bool,
    pub decimal: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
    /// The zone of times that name none, such as `Europe/Berlin`. Default: UTC.
    pub time_zone: Option<String>,
    /// A file's encoding, such as `shift_jis`.
    pub encoding: Option<String>,
    /// The sheet of a workbook.
    pub sheet: Option<String>,
}

/// A ledger that `serve` and `ledger sync` read. It has one of `postgres`, `postgres_env`,
/// `sqlite`, `folder` and `command`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LedgerSource {
    /// The ledger's name, as traces have it in `ledger.name`.
    pub name: String,
    /// The URL of a PostgreSQL database.
    pub postgres: Option<String>,
    /// The variable that holds such a URL.
    pub postgres_env: Option<String>,
    /// An SQLite database. A relative path starts at the settings' folder.
    pub sqlite: Option<PathBuf>,
    /// For a database: a SELECT that gives the rows.
    pub query: Option<String>,
    /// A column of the query that rises whenever a row is added or changed, such as `updated_at`.
    /// Without one, all rows are read each time.
    pub cursor: Option<String>,
    /// A folder, of which each new or changed file is imported. A relative path starts at the
    /// settings' folder.
    pub folder: Option<PathBuf>,
    /// A program and its arguments. It prints the entries since the time in `RUNPROOF_SINCE`.
    #[serde(default)]
    pub command: Vec<String>,
    /// How often `serve` reads it. Default: 1m.
    #[serde(default = "a_minute")]
    pub every: Age,
    /// How long after a request its entry may still appear. Default: 10m.
    #[serde(default = "ten_minutes")]
    pub settle: Age,
    /// Whether it has every entry, so that absence is evidence. Default: true for a database only.
    pub complete: Option<bool>,
    /// When it begins to be complete. Default: at its oldest row.
    pub since: Option<String>,
    /// Kinds for which it is complete even before it has a row of them.
    #[serde(default)]
    pub kinds: Vec<String>,
    #[serde(default)]
    pub rows: RowSettings,
}

/// Where a source's rows come from.
#[derive(Debug)]
pub enum Origin<'s> {
    Database(Database<'s>, &'s str),
    Folder(&'s Path),
    Command(&'s [String]),
}

/// A database that has a ledger.
#[derive(Debug)]
pub enum Database<'s> {
    Postgres(&'s str),
    PostgresIn(&'s str),
    Sqlite(&'s Path),
}

fn a_minute() -> Age {
    Age(Duration::from_secs(60))
}

fn ten_minutes() -> Age {
    Age(Duration::from_secs(600))
}

impl LedgerSource {
    pub fn origin(&self) -> Result<Origin<'_>> {
        let databases = [
            self.postgres.as_deref().map(Database::Postgres),
            self.postgres_env.as_deref().map(Database::PostgresIn),
            self.sqlite.as_deref().map(Database::Sqlite),
        ];
        let query = self.query.as_deref().unwrap_or_default();
        let mut origins = (databases.into_iter().flatten().map(|it| Origin::Database(it, query)))
            .chain(self.folder.as_deref().map(Origin::Folder))
            .chain((!self.command.is_empty()).then_some(Origin::Command(&self.command)));
        match (origins.next(), origins.next()) {
            (Some(Origin::Database(..)), None) if query.trim().is_empty() => {
                bail!("a database needs a `query`")
            }
            (Some(origin @ Origin::Database(..)), None) => Ok(origin),
            (Some(origin), None) => {
                ensure!(
                    self.query.is_none() && self.cursor.is_none(),
                    "only a database has a `query` or a `cursor`"
                );
                Ok(origin)
            }
            _ => bail!(
                "it needs one of `postgres`, `postgres_env`, `sqlite`, `folder` and `command`, and only one"
            ),
        }
    }

    pub fn is_complete(&self) -> bool {
        self.complete.unwrap_or(self.query.is_some())
    }

    pub fn since(&self) -> Result<Option<Time>> {
        let read = |text: &String| match Time::parse(text) {
            Some(time) => Ok(time),
            None => bail!(
                "`{text}` is not a time; write `since` like 2026-03-01 or 2026-03-01T14:30:00Z"
            ),
        };
        self.since.as_ref().map(read).transpose()
    }

    /// Checks it, and makes its paths start at the folder of the file `settings`.
    pub(super) fn prepare(&mut self, settings: &Path) -> Result<()> {
        ensure!(!self.name.trim().is_empty(), "its `name` is empty");
        for path in [&mut self.sqlite, &mut self.folder].into_iter().flatten() {
            *path = settings.with_file_name(&path);
        }
        self.origin()?;
        self.since().map(drop)
    }
}
