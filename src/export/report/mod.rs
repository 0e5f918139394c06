//! The report for someone with no terminal. It has no script, and needs no network.
//!
//! Its first page sums up. Then come the exceptions, each with its story, and the ordinary runs as
//! a table. A long one goes on in further files.

mod assurance;
mod chart;
mod pages;
mod story;
mod summary;
mod text;
mod totals;

use std::cmp::Reverse;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::Result;
use maud::html;

use super::choice::Choice;
use super::{Format, Request, Sink, Staged};
use crate::audit::{AuditLog, Loaded};
use crate::chain::Kind;
use crate::config::limits;
use crate::mask::Masker;
use crate::model::{Money, Status};
use pages::{Pages, Section};
use summary::{CAUSE_HEADS, MONEY_HEADS, SHOWN_ROWS};
use text::{Text, minute};
use totals::Totals;

/// A report of no more runs than this tells the whole story of each.
const FEW_RUNS: usize = 20;

/// The parts of a report after its first page, in order.
#[derive(Clone, Copy)]
enum Part {
    Causes,
    Money,
    Failed,
    Doubtful,
    Incomplete,
    OfOtherPeriods,
    ChainedOutside,
    HappenedOutside,
    Erased,
    Erasures,
    Ordinary,
    Stories,
}

/// For each [`Part`], its title and introduction, and the heads of its table.
const SECTIONS: [((&str, &str), &[&str]); 12] = [
    (("All causes", ""), CAUSE_HEADS),
    (("All effects", ""), MONEY_HEADS),
    (("Failed runs", "The records show an act, and what makes it wrong."), &[]),
    (("Doubtful runs", "The records leave open what happened, or whether it was a fault."), &[]),
    (("Incomplete runs", "A span is missing that others refer to."), &[]),
    (
        (
            "Runs of other periods",
            "They are in no total. A run of the period repeats an effect of theirs, or an earlier seal put them in it.",
        ),
        &[],
    ),
    (
        (
            "Runs that were chained outside the period",
            "They are here because their senders' clocks put them in it.",
        ),
        story::ROW_HEADS,
    ),
    (
        (
            "Runs of other periods that were chained in this one",
            "They are not here. The bundle has their seals' positions and times, which account for their records.",
        ),
        &["Run", "Seal", "Started (UTC)", "Ended (UTC)"],
    ),
    (
        ("Erased runs", "Their content was destroyed, so they are in no total but the count."),
        story::ROW_HEADS,
    ),
    (
        (
            "Erasures",
            "Each took records that the proof covers. One that kept no ids has no runs above.",
        ),
        &["Record", "Time (UTC)", "Runs, of any period"],
    ),
    (
        ("Ordinary runs", "All that could have changed the world was understood, and is settled."),
        story::ROW_HEADS,
    ),
    (("Stories of ordinary runs", ""), &[]),
];

/// A report to which runs are being added.
pub(super) struct Report<'r> {
    request: &'r Request,
    choice: &'r Choice,
    totals: Totals,
    sections: Vec<Section>,
}

impl<'r> Report<'r> {
    pub fn new(folder: &Path, request: &'r Request, choice: &'r Choice) -> Result<Self> {
        let sections = SECTIONS.iter().map(|(words, heads)| Section::new(folder, *words, heads));
        Ok(Self {
            request,
            choice,
            totals: Totals::default(),
            sections: sections.collect::<Result<_>>()?,
        })
    }

    fn section(&mut self, part: Part) -> &mut Section {
        &mut self.sections[part as usize]
    }

    pub fn add(&mut self, Loaded { run, members, .. }: &Loaded) -> Result<()> {
        let tells_all = self.choice.ids.len() <= FEW_RUNS || self.request.recipient.is_some();
        // The reports of two periods must add up.
        if self.choice.population.is_apart_from([run.timestamps.start, run.timestamps.end]) {
            self.totals.of_other_periods += 1;
            return self.section(Part::OfOtherPeriods).add(story::story(run, tells_all));
        }
        self.totals.add(run);
        let (as_row, as_story) = match run.status {
            Status::Failed => (None, Some(Part::Failed)),
            Status::Doubtful => (None, Some(Part::Doubtful)),
            Status::Incomplete => (None, Some(Part::Incomplete)),
            Status::Erased => (Some(Part::Erased), None),
            Status::Ok => {
                let is_remarked_on = !run.notes.is_empty() || !run.findings.is_empty();
                (Some(Part::Ordinary), (tells_all || is_remarked_on).then_some(Part::Stories))
            }
        };
        let mut sent =
            members.records.iter().filter(|it| matches!(it.kind(), Kind::Span | Kind::Log));
        let is_outside =
            run.status != Status::Erased && !sent.any(|it| self.choice.population.holds(it.time()));
        for part in as_row.into_iter().chain(is_outside.then_some(Part::ChainedOutside)) {
            self.section(part).add(story::row(run))?;
        }
        as_story.map_or(Ok(()), |part| self.section(part).add(story::story(run, tells_all)))
    }

    /// Lists what the proof of completeness accounts for with something else than a run.
    fn add_census(&mut self) -> Result<()> {
        let Some(proof) = &self.choice.proof else { return Ok(()) };
        for (id, run) in &proof.taken.happened_outside {
            // Only the whole run would tell what to hide in its id.
            let id = if self.request.is_masked() { "—" } else { id };
            self.section(Part::HappenedOutside).add(html! {
                tr { td { (Text(id)) } td { "#" (run.record) } td { (minute(run.start)) } td { (minute(run.end)) } }
            })?;
        }
        for (record, time, runs) in &proof.taken.erasures {
            let row = html! { tr { td { "#" (record) } td { (minute(*time)) } td { (runs) } } };
            self.section(Part::Erasures).add(row)?;
        }
        Ok(())
    }

    /// `first` is the first page's file.
    pub fn finish(mut self, log: &AuditLog, first: &Path) -> Result<Pages> {
        self.add_census()?;
        let (mut causes, kinds) =
            (std::mem::take(&mut self.totals.causes).finish(), self.totals.by_kind());
        // To an auditor, a cause that was resolved has still cost what it did.
        causes.sort_by_key(|it| {
            (it.doubt, Reverse((it.at_stake.first().map(Money::weight), it.runs)))
        });
        if causes.len() > SHOWN_ROWS {
            causes
                .iter()
                .try_for_each(|it| self.section(Part::Causes).add(summary::cause_row(it)))?;
        }
        if kinds.len() > SHOWN_ROWS {
            kinds
                .iter()
                .try_for_each(|it| self.section(Part::Money).add(summary::money_row(it)))?;
        }
        let Self { request, choice, totals, sections } = self;
        let is_in_bundle = request.format == Format::Bundle;
        let is_split = is_in_bundle || !request.is_one_file;
        let most_bytes = if is_split { limits::REPORT_PAGE_BYTES } else { usize::MAX };
        let mut pages = Pages::lay_out(sections, first, most_bytes)?;
        pages.summary = html! {
            header {
                (summary::heading(request, choice, &totals, &log.actor))
                (summary::figures(&totals, &kinds, &causes))
                @if is_in_bundle { (assurance::of_bundle(choice, &totals)) } @else { (assurance::of_page_alone(&totals)) }
                p { b { "What follows: " } (pages.contents()) }
            }
        };
        pages.appendix = assurance::keys(choice, &log.head()?.lineage);
        Ok(pages)
    }
}

/// The report on its own.
pub(super) struct Alone<'a> {
    pub report: Report<'a>,
    pub out: BufWriter<File>,
    /// The files in which it goes on, to be published with the first.
    pub further: &'a mut Vec<Staged>,
}

impl Sink for Alone<'_> {
    fn add(&mut self, _: &AuditLog, loaded: &Loaded, _: Option<&Masker>) -> Result<()> {
        self.report.add(loaded)
    }

    fn finish(self: Box<Self>, log: &AuditLog) -> Result<()> {
        let Self { report, mut out, further } = *self;
        let request = report.request;
        let mut pages = report.finish(log, &request.out)?;
        loop {
            pages.write_next(&mut out)?;
            out.flush()?;
            let Some(name) = pages.next_name() else { return Ok(()) };
            let staged = Staged::new(&name, request.overwrite)?;
            out = staged.writer()?;
            further.push(staged);
        }
    }
}
