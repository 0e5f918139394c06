//! The release gate behind `check`. It waits for the expected runs, judges them, and reports.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde::Serialize;

use super::gathering::{Expected, gather};
use super::metrics::Scores;
use super::rules::{Nature, Opinion, Vocabulary};
use super::scope::{CheckedRun, Trial};
use super::{Breach, Budget, Grade, Rules};
use crate::analysis::Sample;
use crate::audit::{Lookback, Runs};
use crate::index::Search;
use crate::mask::Masker;
use crate::model::{NewNote, Run, Status};
use crate::text::named;

const ONLY_HEALTH_CHECKS: &str = "all the runs are health checks";

named! {
    /// The result of checking a run, a trial or a whole set of them. The order is from worst to
    /// best.
    CheckResult {
        Failed = "failed",
        /// Nothing is known to be bad, and something could not be checked.
        Undecided = "undecided",
        Passed = "passed",
    }
}

/// The result of one `check`. It is the JSON that the command prints.
#[derive(Serialize)]
pub struct Report {
    pub passed: bool,
    pub result: CheckResult,
    pub checked: usize,
    pub failed: usize,
    /// Runs that match, and that can no longer be judged.
    pub erased: usize,
    pub runs: Vec<Judged>,
    pub objectives: Vec<Budget>,
    /// What was expected and is not there.
    pub missing: Vec<String>,
    /// Why the rules or the objectives may have missed what they are for.
    pub doubts: Vec<String>,
    /// Rules that no run gave anything to judge, as a misspelt name would not.
    pub unused_rules: Vec<String>,
}

/// The result of holding one run to the built-in findings and the rules.
#[derive(Serialize)]
pub struct Judged {
    pub correlation_id: String,
    pub result: CheckResult,
    /// It is not sealed, and was judged as if nothing more would come.
    pub unsealed: bool,
    pub seconds: Option<f64>,
    /// Built-in findings and broken rules, the worst first.
    pub findings: Vec<Breach>,
    /// What models said of it.
    pub opinions: Vec<Opinion>,
}

impl Judged {
    /// Judges a run. Also gives, for each rule, whether it had anything to judge.
    pub fn new(
        run: &Run,
        rules: &Rules,
        runs: &mut dyn Runs,
        lookback: &mut Lookback,
    ) -> Result<(Self, Vec<bool>)> {
        let earlier = if rules.looks_back(run) { lookback.earlier(runs, run)? } else { Vec::new() };
        Ok(Self::of(CheckedRun::new(run).after(&earlier), rules))
    }

    /// The same for a run of a trial, which has all its turns.
    pub fn in_trial(run: &Run, rules: &Rules, trial: &Trial) -> (Self, Vec<bool>) {
        Self::of(CheckedRun::new(run).in_trial(trial), rules)
    }

    fn of(checked: CheckedRun, rules: &Rules) -> (Self, Vec<bool>) {
        let run = checked.run;
        // A rule may be met by an earlier run, so the result is no better than that one's records.
        let problem = [run]
            .into_iter()
            .chain(checked.earlier.iter().map(|it| &**it))
            .find_map(|it| it.problems.first());
        let mut judgement = rules.judge(checked);
        let unverified = problem.map(|problem| Breach {
            rule: "unverified".to_owned(),
            severity: Grade::Error,
            summary: format!("Its records do not verify: {problem}."),
            owner: None,
            steps: Vec::new(),
            place: None,
            reason: None,
            cause: None,
            nature: Nature::Harm,
        });
        judgement.breaches.splice(0..0, unverified);
        let judged = Self {
            correlation_id: run.correlation_id.clone(),
            result: match judgement.breaches.first().map(|breach| breach.severity) {
                Some(Grade::Error) => CheckResult::Failed,
                Some(Grade::Undecided) => CheckResult::Undecided,
                _ => CheckResult::Passed,
            },
            unsealed: !run.sealed,
            seconds: run.length().map(|length| length.as_secs_f64()),
            findings: judgement.breaches,
            opinions: judgement.opinions,
        };
        (judged, judgement.applied)
    }

    /// Hides what `run` shows to be sensitive.
    pub fn mask(&mut self, mut run: Run, masker: &Masker) {
        let ids = |run: &Run| {
            Vec::from_iter(run.findings.iter().flat_map(|it| it.cause.clone()).map(|it| it.id))
        };
        let causes = ids(&run);
        let masker = run.mask(masker);
        let renamed: Vec<_> = causes.into_iter().zip(ids(&run)).collect();
        for cause in self.findings.iter_mut().filter_map(|breach| breach.cause.as_mut()) {
            if let Some((_, masked)) = renamed.iter().find(|(id, _)| id == cause) {
                cause.clone_from(masked);
            }
        }
        let reasons = self.opinions.iter_mut().flat_map(Opinion::reasons);
        for text in self.findings.iter_mut().map(|breach| &mut breach.summary).chain(reasons) {
            *text = masker.text(text).into_owned();
        }
        self.correlation_id = run.correlation_id;
    }

    /// Chains what models said, unless the run has that note already.
    pub fn record_opinions(&self, run: &Run, runs: &mut dyn Runs) -> Result<()> {
        if self.opinions.is_empty() || !runs.takes_notes() {
            return Ok(());
        }
        for opinion in &self.opinions {
            let text = format!("Rule `{}`, {}", opinion.rule, opinion.describe());
            if run.notes.iter().all(|note| note.text != text) {
                let verdict = Some(if opinion.passed { "pass" } else { "fail" }.to_owned());
                let note = NewNote { text, verdict, opinion: true, ..NewNote::default() };
                runs.note(std::slice::from_ref(&run.correlation_id), &note)?;
            }
        }
        Ok(())
    }
}

/// The shell command that opens a run. `store` is the flag that names its store, if one is needed.
pub fn open_command(id: &str, store: Option<&str>) -> String {
    let separator = id.starts_with('-').then_some("--");
    command_line(store, &Vec::from_iter(["tui"].into_iter().chain(separator).chain([id])))
}

/// A shell command of runproof's, with each word quoted if it needs that.
pub fn command_line(store: Option<&str>, words: &[&str]) -> String {
    let quoted = |word: &str| {
        let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@".contains(c));
        if is_plain && !word.is_empty() {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    let store = store.map(|store| format!(" --store {}", quoted(store))).unwrap_or_default();
    format!("runproof{store} {}", Vec::from_iter(words.iter().map(|word| quoted(word))).join(" "))
}

/// The way in which a check judges its runs.
pub struct Gate<'g> {
    pub rules: &'g Rules,
    /// Each run is judged without the others, but for those of its session.
    pub is_isolated: bool,
    pub masker: Option<&'g Masker>,
}

impl Gate<'_> {
    /// Reads a run as it is to be judged.
    pub fn read(&self, id: &str, runs: &mut dyn Runs) -> Result<Run> {
        let run = runs.run_as_ended(id)?;
        Ok(self.isolate(run, runs))
    }

    fn isolate(&self, mut run: Run, runs: &mut dyn Runs) -> Run {
        if self.is_isolated {
            let sessions = run.facets.sessions.clone();
            let shares_one =
                |other: Run| other.facets.sessions.iter().any(|it| sessions.contains(it));
            run.set_apart(|other| sessions.is_empty() || !runs.run(other).is_ok_and(shares_one));
        }
        run
    }
}

/// Judges every run that the search finds. `progress` is told how many are done, and of how many.
pub fn check(
    runs: &mut dyn Runs,
    search: &Search,
    expected: &Expected,
    gate @ &Gate { rules, masker, .. }: &Gate,
    progress: &dyn Fn(usize, usize),
) -> Result<Report> {
    let (ids, missing) = gather(runs, search, expected)?;
    let (mut read, mut lookback) = (Vec::new().into_iter(), Lookback::default());
    let mut judged = Vec::new();
    let mut scores = Scores::default();
    let mut used = BTreeSet::new();
    let (mut vocabulary, mut has_work) = (Vocabulary::default(), false);
    for done in 0..ids.len() {
        progress(done, ids.len());
        if read.len() == 0 {
            read = runs.some_as_ended(&ids[done..])?.into_iter();
        }
        let run = read.next().with_context(|| format!("run {} was not read", ids[done]))?;
        let run = gate.isolate(run, runs);
        if run.status == Status::Erased {
            continue;
        }
        let (mut one, applied) = Judged::new(&run, rules, runs, &mut lookback)?;
        vocabulary.add(&run);
        has_work |= !run.is_health_check();
        used.extend((0..applied.len()).filter(|&rule| applied[rule]));
        if let Some(sample) = Sample::of(&run) {
            scores.add(&rules.objectives, &run, &sample)?;
        }
        one.record_opinions(&run, runs)?;
        if let Some(masker) = masker {
            one.mask(run, masker);
        }
        judged.push(one);
    }
    if judged.is_empty() {
        let nothing = missing.first().map_or(runs.why_none(search)?, String::as_str);
        bail!("{nothing}, so nothing was checked; `runproof runs` takes the same query");
    }

    let objectives = scores.budgets(&rules.objectives, search.until);
    let unmeasured = objectives.iter().filter(|budget| budget.is_undecided()).map(|it| {
        format!(
            "the objective `{}` had nothing to measure; `min_events` allows that ({})",
            it.title(),
            it.place
        )
    });
    let doubts: Vec<String> = (rules.near_misses(&vocabulary).map(|(sentence, _)| sentence))
        .chain(rules.blind_ones(&vocabulary))
        .chain(unmeasured)
        .chain((!has_work).then(|| ONLY_HEALTH_CHECKS.to_owned()))
        .map(|doubt| masker.map_or(doubt.clone(), |masker| masker.text(&doubt).into_owned()))
        .collect();
    let results = (judged.iter().map(|run| run.result))
        .chain(objectives.iter().any(Budget::is_missed).then_some(CheckResult::Failed))
        .chain((missing.len() + doubts.len() > 0).then_some(CheckResult::Undecided));
    let result = results.min().unwrap_or(CheckResult::Undecided);
    let unused = rules.names().enumerate().filter(|(rule, _)| !used.contains(rule));
    Ok(Report {
        passed: result == CheckResult::Passed,
        result,
        checked: judged.len(),
        failed: judged.iter().filter(|run| run.result == CheckResult::Failed).count(),
        erased: if expected.names_all(search) { 0 } else { runs.count_erased(search)? },
        runs: judged,
        objectives,
        missing,
        doubts,
        unused_rules: unused.map(|(_, (name, place))| format!("{name} ({place})")).collect(),
    })
}
