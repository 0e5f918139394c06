//! The imports of a store: listing them, taking one back, and their rows that no run explains.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::import::proved_rows;
use super::row::Row;
use crate::audit::{AuditLog, Mistake};
use crate::chain::format::admin::Action;
use crate::chain::format::{Admin, Coverage, LedgerImport};
use crate::chain::{Draft, Kind, Position, Problems};
use crate::index::View;
use crate::store::Snapshot;
use crate::text::{Time, non_empty};

/// The rows, or the imports, that are read at a time.
const PAGE: usize = 2_000;

/// One import, as `ledger list` gives it.
#[derive(Serialize, Deserialize)]
pub struct ImportedLedger {
    /// The position of its record.
    pub id: String,
    pub ledger: String,
    /// All of the file's, those that were stored before too.
    pub rows: u64,
    pub time: Time,
    pub file: Option<String>,
    pub layout: Option<String>,
    pub by: Option<String>,
    pub complete: Option<Period>,
    pub withdrawn: Option<Withdrawal>,
}

/// What an import is declared complete for.
#[derive(Serialize, Deserialize)]
pub struct Period {
    pub kinds: Vec<String>,
    pub from: Time,
    pub to: Time,
}

/// Who took an import back, when and why.
#[derive(Serialize, Deserialize)]
pub struct Withdrawal {
    pub time: Time,
    pub by: String,
    pub reason: String,
}

/// A part of a list, and where the next part starts if there is one.
pub type Page<T> = (Vec<T>, Option<Position>);

/// A store's imports, whether it is reached directly or through a server.
pub trait Imports {
    /// Those from a position on, oldest first.
    fn imports(&mut self, from: Position) -> Result<Page<ImportedLedger>>;

    /// The same for the rows that no run explains.
    fn unmatched(&mut self, from: Position) -> Result<Page<Row>>;

    /// Takes all of these imports back, or none. Their rows stay in the chain, and cease to count.
    fn withdraw(&mut self, ids: &[Position], reason: &str) -> Result<Vec<ImportedLedger>>;
}

impl From<Coverage> for Period {
    fn from(Coverage { kinds, from, to, .. }: Coverage) -> Self {
        Self { kinds, from: Time(from), to: Time(to) }
    }
}

impl Imports for AuditLog {
    fn imports(&mut self, from: Position) -> Result<Page<ImportedLedger>> {
        self.read(|view, chain, _| {
            let page = view.imports(from, PAGE)?;
            let next = page.get(PAGE - 1).map(|&(last, _)| last + 1);
            Ok((
                page.into_iter()
                    .map(|import| listed(import, view, chain))
                    .collect::<Result<_>>()?,
                next,
            ))
        })
    }

    fn unmatched(&mut self, from: Position) -> Result<Page<Row>> {
        self.read(|view, chain, _| {
            let page = view.unexplained_rows(from..chain.end()?, PAGE)?;
            let next = page.get(PAGE - 1).map(|&last| last + 1);
            Ok((proved_rows(page, chain)?, next))
        })
    }

    fn withdraw(&mut self, ids: &[Position], reason: &str) -> Result<Vec<ImportedLedger>> {
        let why = self.storable("reason", reason)?;
        let ids = BTreeSet::from_iter(ids.iter().copied());
        for &id in &ids {
            if self.import_with_id(id)?.withdrawn.is_some() {
                bail!(Mistake::new(format!("import {id} was already withdrawn")));
            }
        }
        let withdrawal = Admin {
            action: Action::Withdrawal.into(),
            who: self.actor.clone(),
            why,
            ..Admin::default()
        };
        self.writer()?.append(|append| {
            ids.iter().try_for_each(|id| {
                append
                    .push(&Draft::of(Kind::Admin, &Admin { import: id.0, ..withdrawal.clone() }))
                    .map(drop)
            })
        })?;
        self.reseal_for_ledgers()?;
        ids.into_iter().map(|id| self.import_with_id(id)).collect()
    }
}

impl AuditLog {
    fn import_with_id(&mut self, id: Position) -> Result<ImportedLedger> {
        self.read(|view, chain, _| {
            match view.imports(id, 1)?.pop().filter(|&(found, _)| found == id) {
                Some(import) => listed(import, view, chain),
                None => bail!(Mistake::new(format!(
                    "there is no import {id}; `runproof ledger list` shows their ids"
                ))),
            }
        })
    }
}

/// An import and its withdrawal, by their positions, checked against the signed head.
fn listed(
    (id, withdrawal): (Position, Option<Position>),
    view: &View,
    chain: &Snapshot,
) -> Result<ImportedLedger> {
    let record = chain.record(id)?;
    let import = record.message::<LedgerImport>(Kind::LedgerImport).unwrap_or_default();
    let opening = import
        .closing
        .as_ref()
        .map(|closing| chain.record(Position(closing.opening)))
        .transpose()?;
    let withdrawal = withdrawal.map(|position| chain.record(position)).transpose()?;
    let mut problems = Problems::default();
    problems.extend(chain.check([&record].into_iter().chain(&opening).chain(&withdrawal))?);
    problems.into_result()?;
    let named = opening.map_or(Some(import.clone()), |it| it.message(Kind::LedgerImport));
    Ok(ImportedLedger {
        id: id.to_string(),
        rows: match &import.closing {
            Some(closing) => closing.count(),
            None => view.rows_of_import(id)?.len() as u64,
        },
        time: record.time(),
        file: named.and_then(|it| non_empty(&it.file)),
        layout: import.closing.as_ref().and_then(|it| non_empty(&it.layout)),
        by: import.closing.map(|it| it.who),
        complete: import.coverage.map(Period::from),
        ledger: import.ledger,
        withdrawn: withdrawal.and_then(|record| {
            let Admin { who, why, .. } = record.message(Kind::Admin)?;
            Some(Withdrawal { time: record.time(), by: who, reason: why })
        }),
    })
}
