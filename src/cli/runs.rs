//! The `runs` command, which lists and searches runs.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use super::output::{Output, TextStyle, notice};
use super::selection::{QUERY_HELP, Selection};
use crate::audit::{self, Listed, Source};
use crate::index::{Query, Search};
use crate::mask::Masker;
use crate::model::Status;
use crate::present;
use crate::text::{Time, columns, padded, visible};

const DEFAULT_LIMIT: usize = 50;
/// Rows that are laid out together. A longer list starts to print before it is all read.
const PAGE: usize = 200;

/// The arguments of `runs`.
#[derive(clap::Args)]
#[command(after_help = QUERY_HELP)]
pub struct Runs {
    #[command(flatten)]
    selection: Selection,
    /// How many to list; 0 is all [default: 50, and all with --json]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// Hide card numbers, addresses and other sensitive text
    #[arg(long)]
    mask: bool,
}

impl Runs {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let search =
            self.selection.search(Query::parse(&self.selection.text())?.without_health_checks())?;
        if let Some(mistake) = search.query.mistake() {
            notice(mistake);
        }
        let mut runs = context.runs()?;
        let masker = context.masker(self.mask)?;
        let limit = self.limit.unwrap_or(if context.global.json { 0 } else { DEFAULT_LIMIT });
        list(
            context,
            &mut *runs,
            &Search { limit: Some(limit).filter(|&limit| limit > 0), ..search },
            masker.as_ref(),
        )
    }
}

pub fn list(
    context: &mut Context,
    runs: &mut dyn audit::Runs,
    search: &Search,
    masker: Option<&Masker>,
) -> Result<ExitCode> {
    let one_more =
        Search { limit: search.limit.map(|limit| limit.saturating_add(1)), ..search.clone() };
    let mut hits = runs.find(&one_more)?;
    if let (true, Source::Store(log)) = (hits.is_empty(), runs.source()) {
        log.check_text_for(&search.query)?;
        hits = runs.find(&one_more)?;
    }
    let has_more = search.limit.is_some_and(|limit| hits.len() > limit);
    hits.truncate(search.limit.unwrap_or(usize::MAX));
    // JSON has no place for the matching text, which is the dear part of a line.
    let query = if context.global.json { &Query::default() } else { &search.query };
    for page in hits.chunks(PAGE) {
        context.out.check_open()?;
        let listed =
            |hit: &crate::index::Hit| audit::listed(runs, hit.run, query, masker).transpose();
        let rows: Vec<Listed> = page.iter().filter_map(listed).collect::<Result<_>>()?;
        if context.global.json {
            rows.iter().try_for_each(|row| context.out.json(&row.summary))?;
        } else {
            print(&mut context.out, &rows)?;
        }
    }
    std::io::Write::flush(&mut context.out)?;
    if has_more && !context.global.json {
        notice("There are more; --limit 0 lists them all.");
    } else if hits.is_empty() && !context.global.json {
        let why = runs.why_none(search)?;
        notice(format!("{}{}.", why[..1].to_uppercase(), &why[1..]));
        if search.query.has_words() {
            notice(
                "Words search recorded text. A finding needs its field, as in finding:duplicate*; and in quotes, -word, OR and fields are text too.",
            );
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub fn style(status: Status) -> TextStyle {
    match status {
        Status::Failed => TextStyle::Bad,
        Status::Doubtful | Status::Incomplete => TextStyle::Doubtful,
        Status::Ok => TextStyle::Good,
        Status::Erased => TextStyle::Plain,
    }
}

fn print(out: &mut Output, rows: &[Listed]) -> Result<()> {
    const WIDEST_ID: usize = 36;
    let widest = |width: &dyn Fn(&Listed) -> usize| rows.iter().map(width).max().unwrap_or(0);
    let status_width = widest(&|row| row.summary.status.label(row.summary.sealed).len());
    let id_width = widest(&|row| columns(&visible(&row.summary.correlation_id))).min(WIDEST_ID);
    for Listed { summary, snippet, .. } in rows {
        let time =
            summary.timestamps.start.or(summary.erasure.as_ref().map(|erasure| erasure.time));
        let time = time.map_or(" ".repeat(20), |time: Time| time.to_seconds() + "Z");
        let status = padded(summary.status.label(summary.sealed), status_width);
        let head = format!("  {time}  {}  ", padded(&visible(&summary.correlation_id), id_width));
        let rules = crate::text::non_empty(&present::finding_rules(summary))
            .map(|rules| rules + "  ")
            .unwrap_or_default();
        let text = snippet
            .as_ref()
            .map_or_else(|| present::headline(summary), |snippet| snippet.text.clone());
        let verdict = present::verdict(summary.verdict.as_deref(), summary.open);
        let assignee = summary.assignee.as_ref().map(|name| format!("@{name}")).unwrap_or_default();
        let rest = [verdict, &assignee, &summary.changes, &text]
            .into_iter()
            .filter(|part| !part.is_empty())
            .collect::<Vec<_>>()
            .join("  ·  ");
        let rest = out.rest_of_line(&rest, status_width + columns(&head) + rules.len());
        out.styled(&[
            (style(summary.status), &status),
            (TextStyle::Plain, &head),
            (style(summary.status), &rules),
            (TextStyle::Plain, &rest),
        ])?;
    }
    Ok(())
}
