//! A bundle, to verify or to review; and the receipt of an erasure, to verify.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Result, ensure};

use super::causes::Tally;
use super::{Anchors, Listed, ListedCause, PopulationVerdict, Runs, Source, Verdict, only_run};
use crate::bundle::{self, Bundle, Proven};
use crate::chain::{Attesters, Problem, Problems, Receipt};
use crate::config::{limits, read_text};
use crate::index::{FacetSet, Hit, Query, RunNumber, Search, Texts};
use crate::model::{Finding, Run, Status};
use crate::text::{Time, in_general};

/// Checks a bundle, or the receipt of an erasure.
pub fn verify_file(path: &Path, anchors: &Anchors) -> Result<Verdict> {
    let is_short = path.metadata().is_ok_and(|file| file.len() <= limits::RECEIPT_BYTES);
    let text = is_short.then(|| read_text(path).ok()).flatten();
    let Some(receipt) = text.and_then(|text| Receipt::read(&text)) else {
        return verify_bundle(path, anchors);
    };
    ensure!(
        anchors.checkpoints.is_empty() && anchors.outsiders.is_empty(),
        "a receipt is checked with --key alone"
    );
    let mut verdict = Verdict { receipt: true, ..Verdict::default() };
    match receipt.and_then(|receipt| receipt.signer()) {
        Ok(key) if anchors.keys.is_empty() || anchors.keys.contains(&key) => {
            (verdict.key_pinned, verdict.origin) = (!anchors.keys.is_empty(), Some(key.origin));
        }
        Ok(_) => verdict.problems.add(Problem::new(
            "key",
            "none of the saved keys signed it; if the log has a newer key, ask for all its keys",
        )),
        Err(problem) => verdict.problems.add(problem),
    }
    Ok(verdict.concluded())
}

pub fn verify_bundle(path: &Path, anchors: &Anchors) -> Result<Verdict> {
    let mut verdict = Verdict::default();
    let proven = Bundle::open(path)
        .and_then(|mut bundle| Ok(bundle.verify(&anchors.outsiders, &mut verdict.problems)?));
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
    (verdict.witnessed_to, verdict.witnessed_at) = proven.dated.witnessed.unzip();
    verdict.take_attested(proven.checkpoint.size, &proven.dated.own);
    verdict.population = Some(population(&proven, verdict.problems.is_empty()));
    verdict.late = Some(proven.late);
    Ok(verdict.concluded())
}

fn population(proven: &Proven, is_intact: bool) -> PopulationVerdict {
    let (stated, created) = (proven.contents.population.as_ref(), proven.contents.created);
    // The signer could date a bundle later than it is.
    let as_of = proven.dated.own.bordering_times().max().map_or(created, |own| own.min(created));
    let until = stated.and_then(|it| it.until);
    // A store that was rolled back can still give a sound bundle of an earlier day.
    let is_outdated = until.is_some_and(|until| as_of < until && until < Time::now());
    let is_proved = proven.census.as_ref().is_some_and(|it| it.borders_attested != Some(false));
    PopulationVerdict {
        complete: is_intact && is_proved && !is_outdated,
        omitted: stated.filter(|it| it.narrowed || proven.census.is_some()).map(|it| it.omitted),
        narrowed: stated.map(|it| it.narrowed),
        since: stated.and_then(|it| it.since),
        until,
        as_of,
        proof: proven.census.clone(),
    }
}

/// The runs of a bundle, as its `runs.jsonl` has them.
pub struct BundledRuns(Vec<Run>);

impl BundledRuns {
    /// If the bundle does not verify, every run says so.
    pub fn open(path: &Path) -> Result<Self> {
        let mut bundle = Bundle::open(path)?;
        let mut problems = Problems::default();
        let mut runs = Vec::new();
        let fatal = bundle.verify(&Attesters::default(), &mut problems).err();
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
        runs.sort_by_key(|run| std::cmp::Reverse(run.period()));
        Ok(Self(runs))
    }
}

impl Runs for BundledRuns {
    fn advance(&mut self, _: &dyn Fn() -> bool) -> Result<i64> {
        Ok(0)
    }

    fn find(&mut self, search: &Search) -> Result<Vec<Hit>> {
        let hit = |(number, run): (RunNumber, &Run)| {
            let [start, end] = run.period();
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
        for (number, run) in (0..).zip(&self.0) {
            tally.add_run(run, search, matching.contains(&number));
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
