//! The `ledger` command, which imports a system of record's rows, lists and withdraws imports, and
//! lists the rows that no run explains.

mod import;
mod preview;
mod rows;

use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::output::{Output, notice};
use super::{Context, FAILED};
use crate::audit::AuditLog;
use crate::audit::ledgers::{ImportedLedger, Imports, Page, Synced};
use crate::chain::Position;
use crate::text::count;

/// The subcommands of `ledger`.
#[derive(clap::Subcommand)]
pub enum Ledger {
    /// Read a provider's export, a bank's statement, or any CSV, JSON or xlsx file of entries
    Import(Box<import::Import>),
    /// List the imports
    List,
    /// Take imports back, so that their rows and their periods no longer count
    Withdraw {
        /// As `ledger list` shows them
        #[arg(required = true, value_name = "ID")]
        ids: Vec<u64>,
        #[arg(long, value_name = "TEXT")]
        reason: String,
    },
    /// List the rows that no run explains
    Unmatched,
    /// Read the [[ledger]] sources of the settings now
    Sync,
}

impl Ledger {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        match self {
            Self::Import(import) => import.run(context),
            Self::List => list(context),
            Self::Withdraw { ids, reason } => withdraw(&ids, &reason, context),
            Self::Unmatched => unmatched(context),
            Self::Sync => sync(context),
        }
    }
}

fn open(context: &Context) -> Result<Box<dyn Imports>> {
    Ok(match context.remote()? {
        Some(server) => Box::new(server),
        None => Box::new(context.open()?),
    })
}

/// Prints a list page by page, as JSON lines or by `print`. `nothing` is told if it is empty.
fn page_through<T: serde::Serialize>(
    context: &mut Context,
    page: fn(&mut dyn Imports, Position) -> Result<Page<T>>,
    print: fn(&mut Output, &[T]) -> Result<()>,
    nothing: &str,
) -> Result<ExitCode> {
    let mut imports = open(context)?;
    let mut from = Some(Position::ZERO);
    while let Some(start) = from {
        let items;
        (items, from) = page(&mut *imports, start)?;
        if context.global.json {
            items.iter().try_for_each(|item| context.out.json(item))?;
        } else if !items.is_empty() {
            print(&mut context.out, &items)?;
        } else if start == Position::ZERO {
            notice(nothing);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn unmatched(context: &mut Context) -> Result<ExitCode> {
    page_through(
        context,
        |store, from| store.unmatched(from),
        rows::print,
        "No ledger row is without a run.",
    )
}

fn list(context: &mut Context) -> Result<ExitCode> {
    page_through(
        context,
        |store, from| store.imports(from),
        print_imports,
        "No ledger was imported.",
    )
}

fn print_imports(out: &mut Output, imports: &[ImportedLedger]) -> Result<()> {
    let cells = |import: &ImportedLedger| {
        let withdrawn =
            import.withdrawn.as_ref().map(|it| format!("withdrawn by {}: {}", it.by, it.reason));
        [
            import.id.clone(),
            import.time.to_seconds(),
            import.ledger.clone(),
            import.file.clone().unwrap_or_default(),
            import.rows.to_string(),
            withdrawn.or(import.complete.as_ref().map(rows::period)).unwrap_or_default(),
        ]
    };
    out.table(
        "",
        ["ID", "IMPORTED (UTC)", "LEDGER", "FILE", "ROWS", "COMPLETE FOR"],
        &Vec::from_iter(imports.iter().map(cells)),
    )
}

fn withdraw(ids: &[u64], reason: &str, context: &mut Context) -> Result<ExitCode> {
    for import in open(context)?.withdraw(&Vec::from_iter(Position::list(ids)), reason)? {
        let ImportedLedger { id, ledger, rows, .. } = &import;
        context.tell(&import, format_args!("Withdrew import {id}, of {} of `{ledger}`. A row that another import lists too still counts.", count(*rows, "row")))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn sync(context: &mut Context) -> Result<ExitCode> {
    let (location, config) = (context.location()?, context.config()?);
    ensure!(!config.ledger.is_empty(), "the settings name no [[ledger]] source");
    let mut log = AuditLog::create(&location, &config)?;
    let mut has_failed = false;
    for source in &config.ledger {
        let synced = log.sync_ledger(source);
        let Synced { ledger, rows, complete_to, notices, errors, .. } = &synced;
        notices.iter().chain(errors).for_each(|text| notice(format_args!("{ledger}: {text}")));
        let complete =
            complete_to.map(|time| format!(", and complete up to {} UTC", time.to_seconds()));
        let outcome = match *rows {
            0 if !errors.is_empty() => {
                "could not be read, which is no evidence of anything".to_owned()
            }
            _ => format!("{}{}", count(*rows, "new row"), complete.unwrap_or_default()),
        };
        context.tell(&synced, format_args!("{ledger}: {outcome}."))?;
        has_failed |= !errors.is_empty();
    }
    Ok(if has_failed { FAILED.into() } else { ExitCode::SUCCESS })
}
