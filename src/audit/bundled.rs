//! A bundle, to verify or to review.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::causes::Tally;
use super::{Anchors, Listed, ListedCause, Runs, Source, Verdict, only_run};
use crate::bundle::{self, Bundle};
use crate::chain::{Problem, Problems};
use crate::index::{FacetSet, Hit, Query, RunNumber, Search, SetupRow, Texts};
use crate::model::{Finding, Run, Status};
use crate::text::in_general;

pub fn verify_bundle(path: &Path, anchors: &Anchors) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    let proven =
        Bundle::open(path).and_then(|mut bundle| Ok(bundle.verify(&mut verdict.problems)?));
    let proven = match proven {
        Ok(proven) => proven,
        Err(error) => {
            verdict.problems.add(error.downcast()?);
            return Ok(verdict.concluded());
        }
    };
    verdict.records = proven.records;
    verdict.runs = Some(proven.contents.runs.len() as u64);
    verdict.withheld_fields = Some(proven.withheld_fields);
    verdict.origin = Some(proven.checkpoint.origin.clone());
    // Keys that were put in force after the export cannot be in the bundle.
    verdict.pin(anchors, &proven.lineage, super::LogAge::MayBeOlder);
    for saved in &anchors.checkpoints {
        let is_foreign = saved.origin != proven.checkpoint.origin;
        if let Some(extends) = proven.extends(saved).or(is_foreign.then_some(false)) {
            verdict.anchor(saved, &proven.lineage, extends);
        }
    }
    ensure!(
        anchors.checkpoints.is_empty()
            || verdict.anchored_to.is_some()
            || !verdict.problems.is_empty(),
        "the bundle, made at {} records, holds no proof for the checkpoints given; export it again with --checkpoint FILE",
        proven.checkpoint.size
    );
    Ok(verdict.concluded())
}

/// The runs of a bundle, as its `runs.jsonl` has them.
pub struct BundledRuns(Vec<Run>);

impl BundledRuns {
    /// If the bundle does not verify, every run says so.
    pub fn open(path: &Path) -> Result<Self> {
        let mut bundle = Bundle::open(path)?;
        let mut problems = Problems::default();
        let mut runs = Vec::new();
        let fatal = bundle.verify(&mut problems).err();
        problems.extend(fatal);
        bundle.lines(bundle::RUNS, |line| {
            let mut run: Run = serde_json::from_slice(line).map_err(|cause| cause.to_string())?;
            run.verified &= problems.is_empty();
            run.problems.extend(problems.iter().map(Problem::to_string));
            // The findings in a bundle of format 1 have no causes.
            for finding in run.findings.iter_mut().filter(|finding| finding.cause.is_none()) {
                finding.set_cause(None, in_general(&finding.summary, &run.facets.subjects));
            }
            run.open = run.findings.iter().any(Finding::is_open);
            runs.push(run);
            Ok(())
        })?;
        runs.sort_by_key(|run| std::cmp::Reverse((run.timestamps.start, run.timestamps.end)));
        Ok(Self(runs))
    }
}

impl Runs for BundledRuns {
    fn advance(&mut self, _: &dyn Fn() -> bool) -> Result<i64> {
        Ok(0)
    }

    fn find(&mut self, search: &Search) -> Result<Vec<Hit>> {
        let hit = |(number, run): (RunNumber, &Run)| {
            let [start, end] =
                [run.timestamps.start, run.timestamps.end].map(Option::unwrap_or_default);
            let texts =
                if search.query.has_words() { Texts::of_run(run) } else { Texts::default() };
            let matches =
                search.covers(start, end) && search.query.matches(&FacetSet::of_run(run), &texts);
            matches.then_some(Hit {
                run: number,
                start,
                end,
                failed: run.status == Status::Failed,
                doubtful: run.status == Status::Doubtful,
                arrived: end,
            })
        };
        Ok((0..).zip(&self.0).filter_map(hit).take(search.limit.unwrap_or(usize::MAX)).collect())
    }

    fn causes(&mut self, search: &Search) -> Result<Vec<ListedCause>> {
        let mut tally = Tally::default();
        let matching: HashSet<RunNumber> = self.find(search)?.iter().map(|hit| hit.run).collect();
        for Hit { run: number, start, end, arrived, .. } in self.find(&Search::default())? {
            let run = &self.0[number as usize];
            let (setup, trouble) = (&run.setup().0, run.trouble(arrived));
            tally.add(
                SetupRow { run: number, start, end, setup, trouble },
                search,
                matching.contains(&number),
            );
        }
        Ok(tally.finish())
    }

    fn listed(&mut self, run: RunNumber, query: &Query) -> Result<Option<Listed>> {
        Ok(self.0.get(run as usize).map(|run| Listed::of(run, query)))
    }

    fn run(&mut self, name: &str) -> Result<Run> {
        let fitting = |fits: &dyn Fn(&String) -> bool| -> Vec<&Run> {
            self.0
                .iter()
                .filter(|run| fits(&run.correlation_id) || run.facets.traces.iter().any(fits))
                .collect()
        };
        let mut found = fitting(&|id| id == name);
        if found.is_empty() {
            found = fitting(&|id| id.starts_with(name));
        }
        only_run(name, found.iter().take(6).map(|run| run.correlation_id.clone()).collect())?;
        Ok(found[0].clone())
    }

    fn source(&mut self) -> Source<'_> {
        Source::Bundle
    }
}
