//! The pages that are about several runs: their metrics, the difference between two, and the
//! conversation that they are the turns of.

use anyhow::{Context, Result};

use super::document::{Document, Starts};
use super::theme::{self, TextStyle};
use crate::audit::{self, Runs};
use crate::check::Objective;
use crate::check::diff::{Mark, compare};
use crate::check::metrics::{MetricsQuery, measure};
use crate::mask::Masker;
use crate::present::{self, Passage, Tone};
use crate::text::{aligned, count};

/// The overview covers the newest runs, since it holds up the screen. `metrics` has no such limit.
const MOST_MEASURED: usize = 5_000;
/// The indent, and the mark before each line.
const MARGIN: usize = 4;
const GROUPINGS: [Option<&str>; 4] = [None, Some("model"), Some("prompt_version"), Some("service")];

/// A page about several runs.
#[derive(Clone)]
pub enum Report {
    Metrics(MetricsQuery),
    Diff([String; 2]),
    /// The session of the run with this id.
    Session(String),
}

impl Report {
    pub fn title(&self) -> &'static str {
        match self {
            Self::Metrics(_) => "Metrics",
            Self::Diff(_) => "Diff",
            Self::Session(_) => "Session",
        }
    }

    /// The same metrics under the next grouping.
    pub fn regrouped(&self) -> Option<Self> {
        let Self::Metrics(question) = self else { return None };
        let mut later = GROUPINGS.into_iter().skip_while(|by| *by != question.by.as_deref());
        Some(Self::Metrics(MetricsQuery {
            by: later.nth(1).flatten().map(str::to_owned),
            ..question.clone()
        }))
    }

    pub fn write(
        &self,
        document: &mut Document,
        runs: &mut dyn Runs,
        objectives: &[Objective],
        masker: Option<&Masker>,
    ) -> Result<()> {
        match self {
            Self::Metrics(question) => {
                metrics(document, runs, question.clone(), objectives, masker)
            }
            Self::Diff(ids) => diff(document, runs, ids, masker),
            Self::Session(id) => session(document, runs, id, masker),
        }
    }
}

fn metrics(
    document: &mut Document,
    runs: &mut dyn Runs,
    mut question: MetricsQuery,
    objectives: &[Objective],
    masker: Option<&Masker>,
) -> Result<()> {
    question.search.limit = Some(MOST_MEASURED);
    let metrics =
        measure(runs, &question, objectives, masker, &|_, _| {})?.context("no run is listed")?;
    document.text(0, "", TextStyle::Plain, &metrics.heading());
    if metrics.all.total.runs + metrics.unverified >= MOST_MEASURED as u64 {
        document.text(
            0,
            "Cut",
            TextStyle::Doubtful,
            "to the newest runs; `runproof metrics` reads them all",
        );
    }
    if metrics.unverified > 0 {
        document.text(
            0,
            "NOT VERIFIED",
            TextStyle::Bad,
            &format!("and left out: {}", count(metrics.unverified, "run")),
        );
    }
    for table in metrics.tables() {
        document.section(0, table.title, TextStyle::Strong, Starts::Open, |document| {
            for part in table.parts(usize::from(document.width).saturating_sub(MARGIN)) {
                for line in aligned(&part) {
                    document.laid_out(1, "", TextStyle::Plain, line);
                }
            }
        });
    }
    Ok(())
}

fn session(
    document: &mut Document,
    runs: &mut dyn Runs,
    id: &str,
    masker: Option<&Masker>,
) -> Result<()> {
    let mut session = audit::session(runs, id)?;
    if let Some(masker) = masker {
        session.mask(masker);
    }
    document.text(0, "Session", TextStyle::Label, &present::session_title(&session));
    for (run, passages) in present::conversation(&session) {
        let (status, style) = theme::status(run.status, run.sealed);
        let heading = format!(
            "{}  {status}  {}",
            run.correlation_id,
            present::period(run).unwrap_or_default()
        );
        document.section(0, &heading, style, Starts::Open, |document| {
            if !run.verified {
                document.text(1, "NOT VERIFIED", TextStyle::Bad, "Do not rely on this run");
            }
            for Passage { label, tone, text } in &passages {
                let style = match tone {
                    Tone::Spoken => TextStyle::Strong,
                    Tone::Plain => TextStyle::Label,
                    Tone::Doubtful => TextStyle::Doubtful,
                    Tone::Bad => TextStyle::Bad,
                };
                document.text(1, &format!("{label:8}"), style, text);
            }
        });
    }
    Ok(())
}

fn diff(
    document: &mut Document,
    source: &mut dyn Runs,
    ids: &[String; 2],
    masker: Option<&Masker>,
) -> Result<()> {
    let mut runs = [source.run(&ids[0])?, source.run(&ids[1])?];
    for run in &mut runs {
        if let Some(masker) = masker {
            run.mask(masker);
        }
        if !run.verified {
            document.text(0, "NOT VERIFIED", TextStyle::Bad, &run.correlation_id);
        }
    }
    let comparison = compare(runs.each_ref());
    document.text(0, "", TextStyle::Plain, &comparison.conclusion());
    let view = comparison.side_by_side(usize::from(document.width).saturating_sub(MARGIN));
    for (at, (mark, line)) in view.lines.into_iter().enumerate() {
        match mark {
            Mark::Heading if at > 0 => {
                document.laid_out(0, &line, TextStyle::Strong, String::new())
            }
            Mark::Different => document.laid_out(0, "≠", TextStyle::Bad, line),
            _ if line.is_empty() => {}
            _ => document.laid_out(0, "", TextStyle::Plain, format!("  {line}")),
        }
    }
    Ok(())
}
