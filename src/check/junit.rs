//! JUnit XML, which CI systems show as a list of tests.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};

use super::{Breach, CheckResult, Report, open_command};
use crate::text::{visible, visible_lines};

/// One test in a JUnit report: a run, an objective or a trial.
pub struct JunitCase {
    pub suite: String,
    pub name: String,
    /// `None` if it was skipped.
    pub result: Option<CheckResult>,
    pub seconds: Option<f64>,
    /// What is wrong, the worst first, and what else a reader needs.
    pub lines: Vec<String>,
}

impl JunitCase {
    /// The case for a command that could not do its job. An old file, or none, would let a CI
    /// system show a pass.
    pub fn not_done(command: &str, error: &anyhow::Error) -> Self {
        let suite = "runproof".to_owned();
        let lines = vec![format!("{error:#}")];
        Self {
            suite,
            name: command.to_owned(),
            result: Some(CheckResult::Undecided),
            seconds: None,
            lines,
        }
    }
}

impl Report {
    pub fn cases(&self, store: Option<&str>) -> Vec<JunitCase> {
        let case = |suite: &str, name: String, result, lines| JunitCase {
            suite: suite.to_owned(),
            name,
            result,
            seconds: None,
            lines,
        };
        let runs = self.runs.iter().map(|run| {
            let opinions = run
                .opinions
                .iter()
                .map(|opinion| format!("{}, {}", opinion.rule, opinion.describe()));
            let lines = run
                .findings
                .iter()
                .map(Breach::describe)
                .chain(opinions)
                .chain([open_command(&run.correlation_id, store)]);
            JunitCase {
                seconds: run.seconds,
                ..case("runs", run.correlation_id.clone(), Some(run.result), lines.collect())
            }
        });
        let objectives = self.objectives.iter().map(|budget| {
            let result = if budget.is_missed() {
                Some(CheckResult::Failed)
            } else {
                budget.is_met().then_some(CheckResult::Passed)
            };
            case("objectives", budget.title(), result, vec![budget.describe()])
        });
        let missing = (self.missing.iter()).map(|what| {
            case("expected runs", what.clone(), Some(CheckResult::Undecided), vec![what.clone()])
        });
        let doubts = (self.doubts.iter()).map(|what| {
            case("rules", what.clone(), Some(CheckResult::Undecided), vec![what.clone()])
        });
        runs.chain(objectives).chain(missing).chain(doubts).collect()
    }
}

pub fn write_junit(path: &Path, cases: &[JunitCase]) -> Result<()> {
    let mut report = quick_junit::Report::new("runproof");
    for cases in cases.chunk_by(|a, b| a.suite == b.suite) {
        let mut suite = TestSuite::new(xml_text(&cases[0].suite));
        suite.add_test_cases(cases.iter().map(test_case));
        report.add_test_suite(suite);
    }
    let write = || {
        std::fs::create_dir_all(std::path::absolute(path)?.with_file_name(""))?;
        anyhow::Ok(std::fs::write(path, report.to_string()?)?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Escapes a text's control characters, and replaces the two others that XML cannot hold.
fn xml_text(text: &str) -> String {
    visible(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn test_case(case: &JunitCase) -> TestCase {
    let mut status = match case.result {
        None => TestCaseStatus::skipped(),
        Some(CheckResult::Passed) => TestCaseStatus::success(),
        Some(CheckResult::Failed) => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Some(CheckResult::Undecided) => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    let lines: Vec<String> = case
        .lines
        .iter()
        .flat_map(|line| visible_lines(line))
        .map(|line| xml_text(&line))
        .collect();
    status
        .set_message(lines.first().cloned().unwrap_or_default())
        .set_description(lines.join("\n"));
    let mut test = TestCase::new(xml_text(&case.name), status);
    test.set_classname(xml_text(&case.suite))
        .set_time(Duration::from_secs_f64(case.seconds.unwrap_or(0.0)));
    if case.result == Some(CheckResult::Passed) {
        test.set_system_out(lines.join("\n"));
    }
    test
}
