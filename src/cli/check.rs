//! The `check` command, which holds runs to the findings, rules and objectives, as a gate for a
//! release.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use super::output::{Output, TextStyle, notice, run_progress};
use super::selection::{QUERY_HELP, Selection};
use super::{BAD, Context, FAILED};
use crate::check::{self, Breach, Budget, CheckResult, Expected, Gate, Grade, JunitCase, Report};
use crate::text::{count, padded, parse_age};

#[derive(clap::Args)]
#[command(after_help = format!("{QUERY_HELP}\n\nExit status: 0 all passed; 1 an error finding, a broken rule or a missed objective; \
2 a run is doubtful, nothing matched, an expected run is missing, or a rule cannot be evaluated."))]
/// The arguments of `check`.
pub struct Check {
    #[command(flatten)]
    selection: Selection,
    /// Rules, contracts and objectives [default: check.rules in the settings, else only the built-in findings]
    #[arg(long, value_name = "FILE")]
    rules: Option<PathBuf>,
    /// Also write the result as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// A run that must be there; repeat it for several. With no query, only these are checked
    #[arg(long, value_name = "RUN")]
    require: Vec<String>,
    /// At least this many runs must match, health checks aside
    #[arg(long, value_name = "N", default_value_t = 0, hide_default_value = true)]
    min_runs: usize,
    /// Wait up to this long, such as 2m, for the runs to come and to be complete
    #[arg(long, value_name = "TIME", value_parser = parse_age)]
    wait: Option<Duration>,
    /// Judge each run without the others, as for tests between which a database is reset
    #[arg(long)]
    isolated: bool,
    /// Hide card numbers, addresses and other sensitive text
    #[arg(long)]
    mask: bool,
}

impl Check {
    pub fn run(self, context: &mut Context) -> Result<ExitCode> {
        let report = self.judge(context);
        let store = context.named_store();
        if let Some(path) = &self.junit {
            let not_done = |error| vec![JunitCase::not_done("check", error)];
            check::write_junit(
                path,
                &report.as_ref().map_or_else(not_done, |report| report.cases(store.as_deref())),
            )?;
        }
        let report = report?;
        if context.global.json {
            context.out.json(&report)?;
        } else {
            print(&mut context.out, &report, store.as_deref())?;
        }
        std::io::Write::flush(&mut context.out)?;
        warn(&report, self.wait);
        Ok(exit_code(report.result))
    }

    fn judge(&self, context: &Context) -> Result<Report> {
        let rules = context.rules(self.rules.as_deref())?;
        let masker = context.masker(self.mask)?;
        let mut runs = context.runs()?;
        let search = self.selection.search(runs.select(&self.selection.text())?)?;
        let expected =
            Expected { ids: self.require.clone(), least: self.min_runs, wait: self.wait };
        let gate = Gate { rules: &rules, is_isolated: self.isolated, masker: masker.as_ref() };
        check::check(&mut *runs, &search, &expected, &gate, &run_progress())
    }
}

pub fn exit_code(result: CheckResult) -> ExitCode {
    match result {
        CheckResult::Passed => ExitCode::SUCCESS,
        CheckResult::Failed => BAD.into(),
        CheckResult::Undecided => FAILED.into(),
    }
}

pub fn style(result: CheckResult) -> TextStyle {
    match result {
        CheckResult::Passed => TextStyle::Good,
        CheckResult::Failed => TextStyle::Bad,
        CheckResult::Undecided => TextStyle::Doubtful,
    }
}

pub fn print_breach(out: &mut Output, breach: &Breach) -> Result<()> {
    let style = match breach.severity {
        Grade::Error => TextStyle::Bad,
        Grade::Undecided | Grade::Warning => TextStyle::Doubtful,
        Grade::Waived => TextStyle::Plain,
    };
    let grade = format!("  {}", padded(breach.severity.name(), 10));
    out.styled(&[
        (style, &grade),
        (TextStyle::Bold, &breach.rule),
        (TextStyle::Plain, &format!(": {}", breach.explain())),
    ])
}

fn print(out: &mut Output, report: &Report, store: Option<&str>) -> Result<()> {
    for run in report.runs.iter().filter(|run| !run.findings.is_empty() || !run.opinions.is_empty())
    {
        out.styled(&[
            (style(run.result), run.result.name()),
            (TextStyle::Bold, &format!(" {}", run.correlation_id)),
        ])?;
        run.findings.iter().try_for_each(|breach| print_breach(out, breach))?;
        for opinion in run.opinions.iter().filter(|opinion| opinion.passed) {
            out.line(format_args!("  pass      {}, {}", opinion.rule, opinion.describe()))?;
        }
        if run.result != CheckResult::Passed {
            out.line(format_args!(
                "  open      {}",
                check::open_command(&run.correlation_id, store)
            ))?;
        }
        out.line("")?;
    }
    if !report.objectives.is_empty() {
        out.aligned("", &Budget::table(&report.objectives).rows)?;
        out.line("")?;
    }
    let with = |result| report.runs.iter().filter(|run| run.result == result).count();
    let tally = CheckResult::ALL
        .iter()
        .rev()
        .filter(|&&result| with(result) > 0)
        .map(|&result| format!("{} {result}", with(result)));
    let missed = report.objectives.iter().filter(|budget| budget.is_missed()).count();
    let missed = (missed > 0).then(|| format!("{} missed", count(missed, "objective")));
    let missing = (!report.missing.is_empty()).then(|| "not all that were expected".to_owned());
    let doubts = (!report.doubts.is_empty()).then(|| "something could not be judged".to_owned());
    let erased = (report.erased > 0)
        .then(|| format!(" Not checked: {}.", count(report.erased, "erased run")));
    let tally = tally.chain(missed).chain(missing).chain(doubts).collect::<Vec<_>>().join(", ");
    out.styled(&[(
        style(report.result),
        &format!(
            "Checked {}: {tally}.{}",
            count(report.checked, "run"),
            erased.unwrap_or_default()
        ),
    )])
}

fn warn(report: &Report, wait: Option<Duration>) {
    report
        .missing
        .iter()
        .chain(&report.doubts)
        .for_each(|what| notice(format_args!("error: {what}")));
    for rule in &report.unused_rules {
        notice(format_args!("warning: no run had anything for this rule to judge: {rule}"));
    }
    for budget in report
        .objectives
        .iter()
        .filter(|budget| !budget.is_met() && !budget.is_missed() && !budget.is_undecided())
    {
        notice(format_args!(
            "warning: too few events to judge this objective: {} ({})",
            budget.title(),
            budget.place
        ));
    }
    let unsealed = report.runs.iter().filter(|run| run.unsealed).count();
    if unsealed > 0 && wait.is_none() {
        notice(format_args!(
            "warning: more may come for {}; --wait waits until all are complete",
            count(unsealed, "run")
        ));
    }
}
