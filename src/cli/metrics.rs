//! The `metrics` command, which shows rates and times, by period and by group.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::output::{TextStyle, notice, run_progress};
use super::selection::{QUERY_HELP, Selection};
use super::{BAD, Context};
use crate::check::metrics::{MetricsQuery, measure};
use crate::text::{count, parse_age};

/// The arguments of `metrics`.
#[derive(clap::Args)]
#[command(after_help = QUERY_HELP)]
pub struct Metrics {
    #[command(flatten)]
    selection: Selection,
    /// Group by model, prompt_version, service, another field of a query, or any attribute
    #[arg(long, value_name = "NAME", visible_alias = "group-by")]
    by: Option<String>,
    /// The length of a period, such as 1h; each then gets a row [default: what fits a sparkline]
    #[arg(long, value_name = "TIME", value_parser = parse_age, visible_alias = "period")]
    every: Option<Duration>,
    /// The file whose objectives to show [default: check.rules in the settings]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Read and prove each run, and do not take its figures from the index
    #[arg(long)]
    verify: bool,
    /// Hide sensitive text in the names of groups
    #[arg(long)]
    mask: bool,
}

impl Metrics {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let rules = context.rules(self.rules.as_deref())?;
        let masker = context.masker(self.mask)?;
        let mut runs = context.runs()?;
        let search = self.selection.search(runs.select(&self.selection.text())?)?;
        let question =
            MetricsQuery { search, by: self.by, every: self.every, verifies: self.verify };
        let metrics =
            measure(&mut *runs, &question, &rules.objectives, masker.as_ref(), &run_progress())?;
        let Some(metrics) = metrics else {
            let nothing = runs.why_none(&question.search)?;
            anyhow::bail!(
                "{nothing}, so nothing was measured; `runproof runs` takes the same query"
            );
        };
        let out = &mut context.out;
        if context.global.json {
            out.json(&metrics)?;
        } else {
            out.line(metrics.heading())?;
            let mut tables = metrics.tables();
            if self.every.is_some() {
                tables.extend(metrics.periods_table());
            }
            for table in tables {
                out.line("")?;
                out.styled(&[(TextStyle::Bold, table.title)])?;
                for part in
                    table.parts(out.width.map_or(usize::MAX, |width| width.saturating_sub(2)))
                {
                    out.aligned("  ", &part)?;
                }
            }
        }
        std::io::Write::flush(out)?;
        if let Some(by) = &question.by
            && metrics.is_ungrouped()
        {
            notice(format_args!("warning: no run has a value for `{by}`"));
        }
        if metrics.unverified == 0 {
            return Ok(ExitCode::SUCCESS);
        }
        let left_out = count(metrics.unverified, "run");
        notice(format_args!(
            "error: left out {left_out} whose records do not verify; `runproof verify` tells more"
        ));
        Ok(BAD.into())
    }
}
