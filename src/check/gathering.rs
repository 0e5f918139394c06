//! Finds the runs that a check is to judge, and waits for those that are expected.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::audit::{Listed, Runs};
use crate::index::{Field, Query, Search};
use crate::model::{Run, Status};
use crate::text::{count, duration};

const POLL: Duration = Duration::from_millis(250);
/// A run that has all its parents is complete once nothing has come for this long. An SDK exports
/// every five seconds, so another service's spans may be that much later than the root.
const QUIET: Duration = Duration::from_secs(6);
/// The runs whose summaries are in memory at once.
const LISTED_TOGETHER: usize = 4_096;
/// The unfinished runs that are named in a report.
const MOST_NAMED: usize = 10;

/// The runs that must be there before a check can pass.
#[derive(Default)]
pub struct Expected {
    /// Correlation ids or trace ids.
    pub ids: Vec<String>,
    pub least: usize,
    /// How long to wait for them to come, and for every run to be complete.
    pub wait: Option<Duration>,
}

impl Expected {
    /// Runs that are named, and no query, mean those runs alone.
    pub(super) fn names_all(&self, search: &Search) -> bool {
        search.query.is_empty() && !self.ids.is_empty()
    }
}

/// The runs that match, at one moment.
#[derive(Default)]
struct Census {
    /// Oldest first, each with the number of its records.
    runs: Vec<(String, u64)>,
    unsealed: BTreeSet<String>,
    /// Those of them that lack a root or a parent.
    unfinished: BTreeSet<String>,
}

impl Census {
    fn take(runs: &mut dyn Runs, search: &Search) -> Result<Self> {
        let mut census = Self::default();
        for hits in runs.find(search)?.rchunks(LISTED_TOGETHER) {
            runs.all_listed(hits)?.into_iter().rev().for_each(|row| census.count(row));
        }
        Ok(census)
    }

    fn count(&mut self, row: Listed) {
        if row.summary.status == Status::Erased {
            return;
        } else if !row.summary.sealed {
            self.unsealed.insert(row.id.clone());
            let is_unfinished = row.summary.status == Status::Incomplete;
            self.unfinished.extend(is_unfinished.then(|| row.id.clone()));
        }
        self.runs.push((row.id, row.summary.spans + row.summary.logs));
    }
}

/// The ids to judge, and a sentence for each expectation that is not met.
pub(super) fn gather(
    runs: &mut dyn Runs,
    search: &Search,
    expected: &Expected,
) -> Result<(Vec<String>, Vec<String>)> {
    let narrowed =
        |query: Query| Search { query: search.query.clone().and(query), ..search.clone() };
    let named = |ids: &[String]| Query::any_of(ids.iter().map(|id| (Field::Run, id.as_str())));
    let is_named = expected.names_all(search);
    let mut whole = if is_named { narrowed(named(&expected.ids)) } else { search.clone() };
    whole.query = whole.query.without_health_checks();
    let began = Instant::now();
    let (mut before, mut changed_at) = (BTreeSet::new(), began);
    let mut counted = Counted::default();
    loop {
        let census = Census::take(runs, &whole)?;
        let mut missing = Vec::new();
        for id in &expected.ids {
            let own = named(std::slice::from_ref(id)).and(Query::parse("-status:erased")?);
            if runs.find(&narrowed(own))?.is_empty() {
                let or_else = if is_named { "" } else { ", or does not match" };
                missing.push(format!("run {id} is not there{or_else}"));
            }
        }
        let found = counted.up_to(expected.least, &census, runs)?;
        if found < expected.least {
            let left_out =
                if counted.health_checks.is_empty() { "" } else { ", without health checks" };
            missing.push(format!(
                "there are {found} of the {} expected{left_out}",
                count(expected.least, "run")
            ));
        }
        let ids = census.runs.iter().map(|(id, _)| id.clone()).collect();
        let Some(wait) = expected.wait else { return Ok((ids, missing)) };
        // A monitor never falls silent, and is not waited for.
        let mut awaited = Vec::new();
        for (id, records) in census.runs.iter().filter(|(id, _)| census.unsealed.contains(id)) {
            if !counted.is_health_check(id, runs)? {
                awaited.push((id.clone(), *records));
            }
        }
        if awaited.iter().any(|run| !before.contains(run)) {
            changed_at = Instant::now();
        }
        let is_over = began.elapsed() >= wait;
        let is_unfinished = |id: &&String| census.unfinished.contains(*id);
        let is_quiet = changed_at.elapsed() >= QUIET.min(wait / 2);
        let open = awaited.iter().map(|(id, _)| id).filter(|id| !is_quiet || is_unfinished(id));
        let open = Vec::from_iter(open.rev().take(MOST_NAMED));
        if is_over
            || (missing.is_empty() && counted.up_to(1, &census, runs)? > 0 && open.is_empty())
        {
            missing.extend(
                open.iter().map(|id| format!("run {id} did not finish within {}", duration(wait))),
            );
            return Ok((ids, missing));
        }
        before = awaited.into_iter().collect();
        std::thread::sleep(POLL);
        runs.settle()?;
    }
}

/// Which runs are health checks, as far as any had to be read to tell.
#[derive(Default)]
struct Counted {
    health_checks: BTreeSet<String>,
    others: BTreeSet<String>,
}

impl Counted {
    fn is_health_check(&mut self, id: &str, runs: &mut dyn Runs) -> Result<bool> {
        if !self.health_checks.contains(id) && !self.others.contains(id) {
            let is_one = Run::is_health_check(&runs.run_as_ended(id)?);
            if is_one { &mut self.health_checks } else { &mut self.others }.insert(id.to_owned());
        }
        Ok(self.health_checks.contains(id))
    }

    /// How many runs are no health checks, or `most` if there are more.
    fn up_to(&mut self, most: usize, census: &Census, runs: &mut dyn Runs) -> Result<usize> {
        let mut found = 0;
        for (id, _) in &census.runs {
            if found == most {
                break;
            }
            found += usize::from(!self.is_health_check(id, runs)?);
        }
        Ok(found)
    }
}
