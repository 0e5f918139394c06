//! The list to act on: whom and what one cause has affected, as CSV.

use std::io::Write;

use anyhow::{Result, ensure};

use super::csv::{cell, spreadsheet};
use crate::audit::Runs;
use crate::index::{Field, Query, Search};
use crate::mask::Masker;
use crate::model::{Finding, Stake};

const HEADER: [&str; 12] = [
    "user",
    "subject",
    "kind",
    "entry",
    "amount",
    "currency",
    "correlation_id",
    "start",
    "open",
    "verdict",
    "assignee",
    "finding",
];

/// Writes a row for each effect at stake, and one for a run that has none. The oldest come first.
pub fn write_affected(
    runs: &mut dyn Runs,
    (cause, search): (&str, Search),
    masker: Option<&Masker>,
    out: impl Write,
) -> Result<()> {
    let query = search.query.and(Query::any_of([(Field::Cause, cause)]));
    let mut rows = Vec::new();
    for id in runs.ids(&Search { query, ..search })? {
        let mut run = runs.run(&id)?;
        ensure!(run.verified, "run {id} does not verify, so nothing was listed");
        let is_real = |it: &Finding| it.has_cause(cause) && !it.is_false_alarm();
        let Some(at) = run.findings.iter().position(is_real) else { continue };
        if let Some(masker) = masker {
            run.mask(masker);
        }
        let row = |finding: &Finding, stake: Option<&Stake>| {
            [
                Some(run.facets.users.join(" ")),
                stake.map_or_else(|| Some(run.facets.subjects.join(" ")), |it| it.subject.clone()),
                stake.map(|it| it.kind.clone()),
                stake.and_then(|it| it.entry.clone()),
                stake.and_then(|it| Some(it.amount?.to_string())),
                stake.and_then(|it| it.currency.clone()),
                Some(run.correlation_id.clone()),
                run.timestamps.start.map(|start| start.to_string()),
                Some(finding.is_open().to_string()),
                finding.verdict.as_ref().map(|verdict| verdict.word.clone()),
                run.assignee.clone(),
                Some(finding.summary.clone()),
            ]
            .map(|text| cell(&text.unwrap_or_default()))
        };
        let first = &run.findings[at];
        let stakes = run.stakes(first.cause.as_ref().map_or(cause, |masked| &masked.id));
        rows.extend(stakes.iter().map(|&(finding, stake)| row(finding, Some(stake))));
        rows.extend(stakes.is_empty().then(|| row(first, None)));
    }
    let mut sheet = spreadsheet(out, HEADER)?;
    rows.iter().try_for_each(|row| sheet.write_record(row))?;
    Ok(sheet.flush()?)
}
