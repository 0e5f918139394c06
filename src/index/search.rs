//! Finds the runs that match a query. Each phrase gives a set of runs, so a query applies to a run
//! as a whole however many documents it takes. Where the text index gives only a candidate for a
//! phrase, that run is read, newest first, until there are enough hits.

use std::collections::BTreeSet;

use anyhow::Result;
use rayon::prelude::*;
use rusqlite::types::FromSql;
use rustc_hash::FxHashSet;

use super::buckets::Bucket;
use super::content::Texts;
use super::facets::{FacetSet, Field, FoldedFacets};
use super::lookup::Found;
use super::memory::Answers;
use super::query::{Phrase, Query, Test};
use super::tables::{RunNumber, time_in};
use super::view::View;
use crate::analysis::Members;
use crate::chain::Problems;
use crate::store::Snapshot;
use crate::text::Time;

/// With fewer candidates than this, fetching each is quicker than going through all runs.
const FEW_CANDIDATES: usize = 2_000;

/// The candidates that are read side by side. Each may keep a pack in memory.
const READ_TOGETHER: usize = 16;

/// A query with a period and a limit on the number of hits.
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub query: Query,
    /// Runs that ended at or after this time.
    pub since: Option<Time>,
    /// Runs that started before this time.
    pub until: Option<Time>,
    pub limit: Option<usize>,
}

/// A run that matches a search, with what is needed to sort it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Hit {
    pub run: RunNumber,
    pub start: Time,
    pub end: Time,
    pub failed: bool,
    #[serde(default)]
    pub doubtful: bool,
    /// When its last news was chained.
    #[serde(default)]
    pub arrived: Time,
}

/// How many runs there are of some kind.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub runs: usize,
    pub failed: usize,
    pub doubtful: usize,
}

/// An order in which hits are listed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sort {
    #[default]
    Newest,
    Oldest,
    FailedFirst,
    Longest,
}

impl Sort {
    pub fn next(self) -> Self {
        match self {
            Self::Newest => Self::Oldest,
            Self::Oldest => Self::FailedFirst,
            Self::FailedFirst => Self::Longest,
            Self::Longest => Self::Newest,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Newest => "newest first",
            Self::Oldest => "oldest first",
            Self::FailedFirst => "failed first",
            Self::Longest => "longest first",
        }
    }

    /// Reorders hits that are newest first.
    pub fn apply(self, hits: &mut [Hit]) {
        match self {
            Self::Newest => {}
            Self::Oldest => hits.reverse(),
            Self::FailedFirst => hits.sort_by_key(|hit| (!hit.failed, !hit.doubtful)),
            Self::Longest => hits.sort_by_key(|hit| std::cmp::Reverse(hit.end.since(hit.start))),
        }
    }
}

impl Search {
    pub fn covers(&self, start: Time, end: Time) -> bool {
        self.since.is_none_or(|since| end >= since) && self.until.is_none_or(|until| start < until)
    }
}

const HIT_COLUMNS: &str = "number, start, end, status = 'failed', status = 'doubtful', arrived";

/// Reads [`HIT_COLUMNS`], and the facets that follow them.
fn hit_in<F: FromSql>(row: &rusqlite::Row) -> rusqlite::Result<(Hit, F)> {
    let (start, end) = (time_in(row, 1)?, time_in(row, 2)?);
    let (failed, doubtful, arrived) = (row.get(3)?, row.get(4)?, time_in(row, 5)?);
    Ok((Hit { run: row.get(0)?, start, end, failed, doubtful, arrived }, row.get(6)?))
}

/// What is known of which runs have one phrase.
struct Having {
    found: Found,
    /// For the runs that were read.
    answers: Answers,
}

impl Having {
    fn of(&self, run: RunNumber) -> Option<bool> {
        let Found { candidates, sure } = &self.found;
        let by_index =
            (sure.contains(&run) || !candidates.contains(&run)).then(|| sure.contains(&run));
        by_index.or_else(|| self.answers.runs.get(&run).copied())
    }
}

impl View<'_> {
    /// Newest first.
    pub fn search(&self, search: &Search, chain: &Snapshot) -> Result<Vec<Hit>> {
        let query = &search.query;
        let mut having: Vec<Having> =
            query.phrases.iter().map(|phrase| self.having(phrase)).collect::<Result<_>>()?;
        let hits = self.hits(search, &mut having, chain);
        for (phrase, Having { answers, .. }) in query.phrases.iter().zip(having) {
            self.files.confirmed.borrow_mut().keep(phrase.name(), answers);
        }
        hits
    }

    fn hits(&self, search: &Search, having: &mut [Having], chain: &Snapshot) -> Result<Vec<Hit>> {
        let query = &search.query;
        let mut statement = self.0.prepare(&self.listing(query, having)?)?;
        let mut rows = statement.query([])?;
        let limit = search.limit.unwrap_or(usize::MAX);
        let mut hits = Vec::new();
        // The rows from the first that has to be read, and those that have to be.
        let (mut waiting, mut unread) = (Vec::new(), Vec::new());
        let matches = |(hit, facets): &(Hit, FoldedFacets), having: &[Having]| {
            query.matches_with(facets, |phrase| having[phrase].of(hit.run))
        };
        while hits.len() < limit {
            let row = rows.next()?.map(hit_in).transpose()?;
            let is_last = row.is_none();
            if let Some(row) = row.filter(|(hit, _)| search.covers(hit.start, hit.end)) {
                let known = matches(&row, having);
                unread.extend(known.is_none().then_some(row.0.run));
                waiting.extend((known != Some(false)).then_some(row));
            }
            if is_last
                || unread.is_empty()
                || unread.len() >= READ_TOGETHER
                || hits.len() + waiting.len() >= limit
            {
                self.confirm(&std::mem::take(&mut unread), &query.phrases, having, chain)?;
                let matching = waiting.drain(..).filter(|row| matches(row, having) == Some(true));
                hits.extend(matching.map(|(hit, _)| hit));
            }
            if is_last {
                break;
            }
        }
        Ok(hits)
    }

    /// Reads runs, and notes which of the phrases they have.
    fn confirm(
        &self,
        runs: &[RunNumber],
        phrases: &[Phrase],
        having: &mut [Having],
        chain: &Snapshot,
    ) -> Result<()> {
        if runs.is_empty() {
            return Ok(());
        }
        let load = |&run| self.positions(run)?.load(chain, &mut Problems::default());
        let loaded: Vec<Members> = runs.iter().map(load).collect::<Result<_>>()?;
        let test = |members: &Members| {
            let documents = Texts::of(members).documents();
            Vec::from_iter(phrases.iter().map(|phrase| phrase.is_in(&documents)))
        };
        let answers: Vec<Vec<bool>> = match &loaded[..] {
            // Starting threads would cost more than it saves.
            [only] => vec![test(only)],
            several => several.par_iter().map(test).collect(),
        };
        for (&run, answers) in runs.iter().zip(answers) {
            having
                .iter_mut()
                .zip(answers)
                .for_each(|(it, has)| _ = it.answers.runs.insert(run, has));
        }
        Ok(())
    }

    /// The statement that lists the runs which may match, newest first.
    fn listing(&self, query: &Query, having: &[Having]) -> Result<String> {
        let facets = if query.has_facets() { "facets" } else { "''" };
        let shown = if query.hides_health_checks { "AND NOT is_health_check" } else { "" };
        let select =
            format!("SELECT {HIT_COLUMNS}, {facets} FROM runs WHERE status IS NOT NULL {shown}");
        let order = "ORDER BY start DESC, end DESC";
        let required = query.clauses.iter().filter_map(|clause| match &clause[..] {
            [only] if !only.negated => {
                if let Test::Phrase(phrase) = only.test {
                    Some(&having[phrase].found.candidates)
                } else {
                    None
                }
            }
            _ => None,
        });
        let named = query.only_run.as_ref().map(|id| self.number(id)).transpose()?;
        let named = named.map(FxHashSet::from_iter);
        Ok(
            match required
                .chain(&named)
                .min_by_key(|runs| runs.len())
                .filter(|runs| runs.len() < FEW_CANDIDATES)
            {
                Some(runs) => {
                    let numbers: Vec<String> = runs.iter().map(RunNumber::to_string).collect();
                    format!(
                        "{select} AND number IN ({}) ORDER BY +start DESC, end DESC, number DESC",
                        numbers.join(",")
                    )
                }
                None => format!("{select} {order}"),
            },
        )
    }

    /// Counts the runs of a search's period, whatever its query, but for those in `except`.
    pub fn totals_without(&self, search: &Search, except: &[RunNumber]) -> Result<Totals> {
        let mut query = self.0.prepare_cached(
            "SELECT count(*), count(*) FILTER (WHERE status = 'failed'), count(*) FILTER (WHERE status = 'doubtful')
             FROM runs WHERE status IS NOT NULL AND end >= ?1 AND start < ?2
             AND number NOT IN (SELECT value FROM json_each(?3))",
        )?;
        let (since, until) =
            (search.since.map_or(0, Time::to_sql), search.until.map_or(i64::MAX, Time::to_sql));
        let parameters = (since, until, serde_json::to_string(except)?);
        let counts: (u32, u32, u32) = query.query_row(parameters, |row| row.try_into())?;
        let [runs, failed, doubtful] = <[u32; 3]>::from(counts).map(|count| count as usize);
        Ok(Totals { runs, failed, doubtful })
    }

    /// Calls `visit` with each run that has a value for a field, and its facets.
    pub fn each_run_with(&self, field: Field, mut visit: impl FnMut(Hit, &FacetSet)) -> Result<()> {
        let sql = format!("SELECT {HIT_COLUMNS}, facets FROM runs WHERE instr(facets, ?1)");
        let mut statement = self.0.prepare(&sql)?;
        let mut rows = statement.query([field.marker()])?;
        while let Some(row) = rows.next()? {
            let (hit, facets) = hit_in(row)?;
            visit(hit, &facets);
        }
        Ok(())
    }

    pub fn facets(&self, run: RunNumber) -> Result<FacetSet> {
        Ok(self
            .column("SELECT facets FROM runs WHERE number = ?1", [run])?
            .pop()
            .unwrap_or_default())
    }

    fn having(&self, phrase: &Phrase) -> Result<Having> {
        let mut found = self.look_up(phrase)?;
        found.candidates.retain(|&number| Bucket::of_document(number).is_none());
        // The text index does not have these as they are now.
        for run in self.changed_after(self.text_generation())? {
            found.sure.remove(&run);
            found.candidates.insert(run);
        }
        let mut answers = self.files.confirmed.borrow_mut().take(&phrase.name());
        if !answers.runs.is_empty() {
            self.changed_after(answers.generation)?
                .iter()
                .for_each(|run| _ = answers.runs.remove(run));
        }
        answers.generation = self.state()?.generation;
        Ok(Having { found, answers })
    }

    fn look_up(&self, phrase: &Phrase) -> Result<Found> {
        self.text.as_ref().map_or(Ok(Found::default()), |text| text.find(phrase))
    }

    /// The buckets in which a record that is in no run may match a query, in order.
    pub fn buckets_matching(&self, query: &Query) -> Result<BTreeSet<Bucket>> {
        let mut buckets = BTreeSet::from_iter(self.buckets_changed_after(i64::MIN)?);
        let unindexed = self.buckets_changed_after(self.text_generation())?;
        for phrases in query.needs_of_strays() {
            let mut having = FxHashSet::default();
            for phrase in &phrases {
                let candidates = self.look_up(phrase)?.candidates.into_iter();
                having.extend(
                    candidates.filter_map(Bucket::of_document).chain(unindexed.iter().copied()),
                );
            }
            buckets.retain(|bucket| having.contains(bucket));
        }
        Ok(buckets)
    }
}
