//! The `compare` command, which sets a candidate's runs beside a baseline's.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use super::check::{exit_code, style};
use super::output::{Output, notice};
use super::selection::QUERY_HELP;
use crate::check::canary::{Canary, Rate, compare};
use crate::check::{CheckResult, Gate, Grade};
use crate::index::Search;
use crate::present::percent;
use crate::text::{Time, count};

/// The arguments of `compare`.
#[derive(clap::Args)]
#[command(after_help = format!("{QUERY_HELP}\n\nExit status: 0 the candidate is not shown to be worse; 1 it is worse beyond chance, \
or has a new fault in an effect; 2 a side has no runs, or something about the candidate cannot be judged."))]
pub struct Compare {
    /// A query for the baseline's runs, such as service:agent-stable
    #[arg(allow_hyphen_values = true)]
    baseline: String,
    /// A query for the candidate's
    #[arg(allow_hyphen_values = true)]
    candidate: String,
    /// Only runs that ended at or after a date, a time (UTC unless it says), or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = Time::parse_start)]
    since: Option<Time>,
    /// Rules and contracts, as for `check` [default: check.rules in the settings]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Judge each run without the others, as for tests between which a database is reset
    #[arg(long)]
    isolated: bool,
    /// Hide card numbers, addresses and other sensitive text
    #[arg(long)]
    mask: bool,
}

impl Compare {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let (rules, masker) = (context.rules(self.rules.as_deref())?, context.masker(self.mask)?);
        let mut runs = context.runs()?;
        let queries = [runs.select(&self.baseline)?, runs.select(&self.candidate)?];
        let searches =
            queries.map(|query| Search { query, since: self.since, ..Search::default() });
        let gate = Gate { rules: &rules, is_isolated: self.isolated, masker: masker.as_ref() };
        let canary = compare(&mut *runs, &searches, &gate)?;
        if context.global.json {
            context.out.json(&canary)?;
        } else {
            print(&mut context.out, &canary)?;
        }
        canary.doubts.iter().for_each(|doubt| notice(format_args!("error: {doubt}")));
        Ok(exit_code(canary.result))
    }
}

fn print(out: &mut Output, canary: &Canary) -> Result<()> {
    let rate = |rate: &Rate| {
        let [baseline, candidate] = [0, 1].map(|side| {
            let [low, high] = rate.intervals[side].map(percent);
            format!("{} ({low} to {high})", percent(rate.ratios[side].rate().unwrap_or_default()))
        });
        let verdict = if rate.is_worse { "worse" } else { "not shown" };
        [rate.name.clone(), baseline, candidate, format!("{verdict}, p = {:.3}", rate.p)]
    };
    let [baseline, candidate] = canary.runs.map(|runs| runs.to_string());
    let mut rows = vec![["runs".to_owned(), baseline, candidate, String::new()]];
    rows.extend(canary.rates.iter().map(rate));
    rows.extend(canary.pass_k.iter().map(|it| {
        let [baseline, candidate] =
            it.chances.map(|chance| chance.map(percent).unwrap_or_default());
        [format!("pass^{}", it.k), baseline, candidate, String::new()]
    }));
    out.table("", ["", "BASELINE", "CANDIDATE", "WORSE?"], &rows)?;
    for cause in &canary.new_causes {
        let sort = match cause.severity {
            _ if cause.is_new_harm => "fault in an effect",
            Grade::Error => "error",
            _ => "doubt",
        };
        out.line("")?;
        out.line(format_args!(
            "New {sort}: {}, in {}, such as {}",
            cause.rule,
            count(cause.runs.len(), "run"),
            cause.runs[0]
        ))?;
        out.line(format_args!("  {}", cause.summary))?;
    }
    let conclusion = match canary.result {
        CheckResult::Failed if canary.rates.iter().any(|rate| rate.is_worse) => {
            "The candidate is worse beyond chance."
        }
        CheckResult::Failed => "The candidate has a fault in an effect that the baseline has not.",
        CheckResult::Undecided => {
            "The candidate is not shown to be worse, but something could not be judged."
        }
        CheckResult::Passed => {
            "The candidate is not shown to be worse. The intervals say how much could be hidden."
        }
    };
    out.line("")?;
    out.styled(&[(style(canary.result), conclusion)])
}
