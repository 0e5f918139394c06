//! What `ledger import --dry-run` tells.

use std::process::ExitCode;

use anyhow::Result;

use super::rows;
use crate::audit::ledgers::{Match, Preview};
use crate::cli::Context;
use crate::text::count;

pub fn tell(preview: &Preview, context: &mut Context) -> Result<ExitCode> {
    if context.global.json {
        return context.tell(preview, "");
    }
    let Preview { format, ledger, matched, unmatched, .. } = preview;
    let out = &mut context.out;
    let layout = if format.name.is_empty() {
        "by its headers".to_owned()
    } else {
        format!("as {}", format.name)
    };
    out.line(format_args!(
        "Nothing was stored. The file would be read {layout}, under the name `{ledger}`."
    ))?;
    out.line("")?;

    let mut facts = Vec::new();
    for (field, headers) in &format.fields {
        let unit = if format.is_in_minor_units
            && ["amount", "debit", "credit"].contains(&field.as_str())
        {
            ", in minor units"
        } else {
            ""
        };
        facts.push([field.clone(), format!("{}{unit}", headers.join(" | "))]);
    }
    let kinds = Vec::from_iter(preview.kinds.iter().map(|(kind, rows)| count(*rows, kind)));
    let times = preview
        .oldest
        .map(|_| format!("{} to {} UTC", rows::time(preview.oldest), rows::time(preview.newest)));
    let others = [
        ("not read", format.unread.join(" | ")),
        ("rows", kinds.join(", ")),
        ("times", times.unwrap_or_default()),
        (
            "complete for",
            preview.complete.as_ref().map(|it| rows::period(it) + " UTC").unwrap_or_default(),
        ),
    ];
    facts.extend(
        others
            .into_iter()
            .filter(|(_, text)| !text.is_empty())
            .map(|(name, text)| [name.to_owned(), text]),
    );
    out.aligned("  ", &facts)?;

    out.line("")?;
    out.line(format_args!(
        "{} would match a run, and {unmatched} would not.",
        count(*matched, "row")
    ))?;
    if preview.runs_without_row > 0 {
        let runs = count(preview.runs_without_row, "run");
        out.line(format_args!("{runs} with such an effect in that period would get no row, and may be found to lack it."))?;
    }
    let cells = |Match { row, run, traced }: &Match| {
        let [id, run, traced] = [&row.id, run, traced].map(|it| it.clone().unwrap_or_default());
        [id, rows::time(row.time), row.state.to_string(), row.describe(), run, traced]
    };
    if !preview.examples.is_empty() {
        let header = ["ENTRY", "TIME (UTC)", "STATE", "WHAT", "RUN", "THE TRACE SAYS"];
        out.table("  ", header, &Vec::from_iter(preview.examples.iter().map(cells)))?;
    }
    Ok(ExitCode::SUCCESS)
}
