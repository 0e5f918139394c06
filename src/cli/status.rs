//! The `status`, `reindex` and `pack` commands, which count what the store holds, rebuild its index,
//! and shrink it.

use std::process::ExitCode;

use anyhow::Result;
use indicatif::HumanBytes;

use super::Context;
use crate::audit::{self, Rewrite, Threshold};
use crate::text::count;

pub fn run(context: &mut Context) -> Result<ExitCode> {
    let location = context.location()?;
    let status = audit::status(&location, &context.config()?)?;
    if context.global.json {
        return context.tell(&status, "");
    }
    for (label, value) in [
        ("store", format!("{location} ({})", HumanBytes(status.bytes))),
        ("runs", format!("{} ({} not yet sealed)", status.runs, status.unsealed)),
        ("spans", status.spans.to_string()),
        ("logs", format!("{} ({} in no run)", status.logs, status.loose_logs)),
        ("ledger rows", status.ledger_rows.to_string()),
        ("records", format!("{} ({} not yet indexed)", status.records, status.unindexed)),
    ] {
        context.out.line(format_args!("{label:12} {value}"))?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn reindex(context: &mut Context) -> Result<ExitCode> {
    let location = context.location()?;
    let config = context.config()?;
    audit::AuditLog::reindex(&location, &config)?;
    let status = audit::status(&location, &config)?;
    context.tell(
        &status,
        format_args!(
            "Rebuilt the index: {} from {}.",
            count(status.runs, "run"),
            count(status.records, "record")
        ),
    )
}

pub fn pack(context: &mut Context) -> Result<ExitCode> {
    let mut log = context.open()?;
    let (location, config) = (log.location().clone(), log.config().clone());
    let before = audit::status(&location, &config)?.bytes;
    log.pack(Threshold::Anything, &|| false)?;
    log.release_space(Rewrite::AtAnySize)?;
    drop(log);
    let status = audit::status(&location, &config)?;
    let [before, after] = [before, status.bytes].map(HumanBytes);
    context.tell(&status, format_args!("Packed the store, from {before} to {after}."))
}
