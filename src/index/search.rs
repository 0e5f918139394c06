//! Finds the runs that match a query. Each phrase gives a set of runs, so a query applies to a run
//! as a whole however many documents it takes.

use anyhow::Result;
use rusqlite::types::FromSql;
use rustc_hash::FxHashSet;

use super::content::Texts;
use super::facets::{FacetSet, Field};
use super::query::{Query, Test};
use super::tables::{RunNumber, time_in};
use super::view::View;
use crate::chain::Problems;
use crate::store::Snapshot;
use crate::text::Time;

/// With fewer candidates than this, fetching each is quicker than going through all runs.
const FEW_CANDIDATES: usize = 2_000;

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

impl View<'_> {
    /// Newest first.
    pub fn search(&self, search: &Search, chain: &Snapshot) -> Result<Vec<Hit>> {
        let query = &search.query;
        let having = self.runs_having(query, chain)?;
        let facets = if query.has_facets() { "facets" } else { "''" };
        let select = format!("SELECT {HIT_COLUMNS}, {facets} FROM runs WHERE status IS NOT NULL");
        let order = "ORDER BY start DESC, end DESC";
        let required = query.clauses.iter().filter_map(|clause| match &clause[..] {
            [only] if !only.negated => {
                if let Test::Phrase(phrase) = only.test {
                    Some(&having[phrase])
                } else {
                    None
                }
            }
            _ => None,
        });
        let named = query.only_run.as_ref().map(|id| self.number(id)).transpose()?;
        let named = named.map(FxHashSet::from_iter);
        let sql = match required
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
        };
        let mut statement = self.0.prepare(&sql)?;
        let mut rows = statement.query([])?;
        let mut hits = Vec::new();
        while search.limit.is_none_or(|limit| hits.len() < limit)
            && let Some(row) = rows.next()?
        {
            let (hit, facets) = hit_in(row)?;
            if search.covers(hit.start, hit.end)
                && query.matches_with(&facets, |phrase| having[phrase].contains(&hit.run))
            {
                hits.push(hit);
            }
        }
        Ok(hits)
    }

    /// Calls `visit` with each run that names a session, and its facets.
    pub fn each_run_in_a_session(&self, mut visit: impl FnMut(Hit, &FacetSet)) -> Result<()> {
        let sql = format!("SELECT {HIT_COLUMNS}, facets FROM runs WHERE instr(facets, ?1)");
        let mut statement = self.0.prepare(&sql)?;
        let mut rows = statement.query([Field::Session.marker()])?;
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

    /// For each of the query's phrases, the runs that have it.
    fn runs_having(&self, query: &Query, chain: &Snapshot) -> Result<Vec<FxHashSet<RunNumber>>> {
        let mut having = vec![FxHashSet::default(); query.phrases.len()];
        if having.is_empty() {
            return Ok(having);
        }
        if let Some(text) = &self.text {
            query
                .phrases
                .iter()
                .zip(&mut having)
                .try_for_each(|(phrase, runs)| text.find(phrase, runs))?;
        }

        for run in self.changed_after(self.text_generation())? {
            let members = self.positions(run)?.load(chain, &mut Problems::default())?;
            let documents = Texts::of(&members).documents();
            for (phrase, runs) in query.phrases.iter().zip(&mut having) {
                _ = if phrase.is_in(&documents) { runs.insert(run) } else { runs.remove(&run) };
            }
        }
        Ok(having)
    }
}
