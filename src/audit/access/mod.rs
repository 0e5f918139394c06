//! The store as the holder of one token may see it.
//!
//! Here a run is numbered by the position of its first record, which is the same on every server
//! of a chain and tells nothing about the run.

mod masked;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{AuditLog, Listed, ListedCause, Loaded, Mistake, Role, Runs, Scope, Token, only_run};
use crate::chain::format::Admin;
use crate::chain::{Kind, Position};
use crate::config::limits;
use crate::index::{Hit, Query, RunNumber, Search, Snippet, View, grouping_key_of};
use crate::mask::Masker;
use crate::model::{NewNote, Summary};
use crate::store::Snapshot;

/// One request's use of the store, with a token's role. The `review` role gets masked runs.
pub struct Access<'l> {
    pub log: &'l mut AuditLog,
    role: Role,
    /// The token's name.
    pub name: String,
    /// The runs that were shown, for the chain's record of the read.
    pub shown: Vec<Position>,
}

/// A run's line of a list, as a server gives it.
#[derive(Serialize, Deserialize)]
pub struct ListedRow {
    pub summary: Summary,
    pub snippet: Option<Snippet>,
    /// How many records the run has, notes and ledger rows included.
    pub records: usize,
}

/// The position by which a run is known to a token's holder.
fn public_number(view: &View, run: RunNumber) -> Result<Position> {
    match view.positions(run)?.members.first() {
        Some(first) => Ok(*first),
        None => Ok(view.row(run)?.erasure.unwrap_or_default()),
    }
}

impl AuditLog {
    fn public_number_of(&mut self, id: &str) -> Result<Position> {
        self.read(|view, _, _| {
            view.number(id)?.map_or(Ok(Position::ZERO), |run| public_number(view, run))
        })
    }

    /// The id of the run that the record at a position is in.
    pub fn run_at(&mut self, position: Position) -> Result<Option<String>> {
        self.read(|view, chain: &Snapshot, config| {
            let record = if position < chain.end()? { chain.readable(position)? } else { None };
            let Some(record) = record else { return Ok(None) };
            if let Some(erasure) = record.message::<Admin>(Kind::Admin) {
                let Some(id) = erasure.runs.first() else { return Ok(None) };
                let own = view
                    .number(id)?
                    .map(|run| view.row(run))
                    .transpose()?
                    .and_then(|row| row.erasure);
                return Ok((own == Some(position)).then(|| id.clone()));
            }
            let key = grouping_key_of(&record, chain, &config.correlation, &mut Default::default());
            let Some(group) = key.and_then(|key| key.trace_group()) else {
                return Ok(view.run_of_row(position)?.flatten());
            };
            for id in view.runs_of(&group)? {
                let members = view.number(&id)?.map(|run| view.positions(run)).transpose()?;
                if members.is_some_and(|located| located.members.binary_search(&position).is_ok()) {
                    return Ok(Some(id));
                }
            }
            Ok(None)
        })
    }
}

impl<'l> Access<'l> {
    /// What is done from now on is recorded in the token's name.
    pub fn with(token: &Token, log: &'l mut AuditLog) -> Self {
        log.actor = token.actor();
        Self { log, role: token.role, name: token.name.clone(), shown: Vec::new() }
    }

    pub fn is_masked(&self) -> bool {
        !self.role.reads_unmasked()
    }

    /// The ids that a name fits, each with the form in which this token may see it.
    fn fitting(&mut self, name: &str) -> Result<Vec<(String, String)>> {
        let found = self.log.read(|view, _, _| view.resolve(name))?;
        let mut fitting = Vec::new();
        for id in found {
            let shown =
                if self.is_masked() { self.masked_name(&id, name)? } else { Some(id.clone()) };
            fitting.extend(shown.map(|shown| (id, shown)));
        }
        if fitting.iter().all(|(_, shown)| shown != name)
            && let Some(id) = self.numbered(name)?
        {
            fitting = vec![(id, name.to_owned())];
        }
        Ok(fitting)
    }

    /// The run that a name such as `#42` gives by its number. A masked id may stand before the
    /// number, but no other text, since an id of its own such as `order#42` is no number.
    fn numbered(&mut self, name: &str) -> Result<Option<String>> {
        let Some((before, number)) = name.rsplit_once('#') else { return Ok(None) };
        let Ok(position) = number.parse().map(Position) else { return Ok(None) };
        let Some(id) = self.log.run_at(position)? else { return Ok(None) };
        let fits = before.is_empty()
            || (self.is_masked() && self.load(&id, Scope::default())?.run.correlation_id == name);
        Ok(fits.then_some(id))
    }

    fn resolve(&mut self, name: &str) -> Result<String> {
        let (mut ids, shown): (Vec<_>, Vec<_>) = self.fitting(name)?.into_iter().unzip();
        if ids.is_empty() && !self.is_masked() {
            return self.log.resolve(name);
        }
        only_run(name, shown)?;
        Ok(ids.remove(0))
    }

    /// The query that matches only the run with this name, or every run if none is named.
    pub fn only(&mut self, name: Option<&str>) -> Result<Query> {
        name.map_or(Ok(Query::default()), |name| Ok(Query::run(&self.resolve(name)?)))
    }

    /// The runs that match, within the one that `name` names if it is given.
    pub fn search(&mut self, search: Search, name: Option<&str>) -> Result<Vec<Hit>> {
        let hits = self.find(search, name)?;
        self.log.read(|view, _, _| {
            hits.iter()
                .map(|hit| Ok(Hit { run: public_number(view, hit.run)?.0.cast_signed(), ..*hit }))
                .collect()
        })
    }

    /// The same, with the index's own numbers.
    fn find(&mut self, search: Search, name: Option<&str>) -> Result<Vec<Hit>> {
        let only = self.only(name)?;
        if self.is_masked() && !search.query.is_impersonal() {
            self.masked_search(&search, only)
        } else {
            self.log.find(&Search { query: only.and(search.query), ..search })
        }
    }

    /// The causes of the runs that [`Self::search`] would give.
    pub fn causes(&mut self, search: Search, name: Option<&str>) -> Result<Vec<ListedCause>> {
        let is_narrowed = name.is_some() || !search.query.is_empty();
        let hits = is_narrowed.then(|| self.find(search.clone(), name)).transpose()?;
        let mut causes = self.log.tally_causes(&search, hits)?;
        if self.is_masked() {
            let masker = Masker::for_display(self.log.config())?.bare();
            for cause in &mut causes {
                let id = cause.latest_run.clone();
                let loaded = self.log.load(&id, Scope::default());
                cause.mask(loaded.map_err(|error| self.without_id(&id, error))?.run, &masker);
                if cause.latest_run != id {
                    cause.latest_run = format!("#{}", self.log.public_number_of(&id)?);
                }
            }
        }
        Ok(causes)
    }

    /// Each named run's line, with a snippet of where the query's words stand.
    pub fn rows(&mut self, names: &[String], query: &Query) -> Result<Vec<Option<ListedRow>>> {
        let limit = limits::API_ROWS;
        ensure!(names.len() <= limit, Mistake::new(format!("the limit is {limit} rows a request")));
        names.iter().map(|name| self.row(name, query)).collect()
    }

    fn row(&mut self, name: &str, query: &Query) -> Result<Option<ListedRow>> {
        let Ok([(id, _)]) = <[_; 1]>::try_from(self.fitting(name)?) else { return Ok(None) };
        self.shown.push(self.log.public_number_of(&id)?);
        let listed = if self.is_masked() {
            Some(Listed::of(&self.load(&id, Scope::default())?.run, query))
        } else {
            let number = self.log.read(|view, _, _| view.number(&id))?;
            number.map(|run| self.log.listed(run, query)).transpose()?.flatten()
        };
        let records = self.log.stamp(&id)?.map_or(0, |(records, _)| records);
        Ok(listed.map(|Listed { summary, snippet, .. }| ListedRow { summary, snippet, records }))
    }

    /// The named run. If it is masked, its records are not, and none of their fields may be shown.
    pub fn run(&mut self, name: &str, scope: Scope) -> Result<Loaded> {
        let id = self.resolve(name)?;
        self.shown.push(self.log.public_number_of(&id)?);
        self.load(&id, scope)
    }

    /// Chains a note on each named run, and gives the position of the last.
    pub fn note(&mut self, names: &[String], note: &NewNote) -> Result<Position> {
        let limit = limits::API_ROWS;
        ensure!(names.len() <= limit, Mistake::new(format!("the limit is {limit} runs a request")));
        let ids: Vec<String> =
            names.iter().map(|name| self.resolve(name)).collect::<Result<_>>()?;
        let chained = self.log.note(&ids, note);
        chained.map_err(|error| ids.iter().fold(error, |error, id| self.without_id(id, error)))
    }
}
