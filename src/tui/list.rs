//! The list of runs: its search, filters and selection.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::keys::{Action, Motion};
use super::worker::{Find, Reply, Request, SearchResult, ticket};
use crate::audit::Listed;
use crate::index::{Field, Query, RunNumber, Search, Sort};
use crate::model::Status;
use crate::text::{Time, duration};

/// Rows read beyond the screen's edges, so that scrolling finds them ready.
const READ_AHEAD: usize = 10;
/// Rows kept in memory.
const MOST_ROWS: usize = 2_000;

/// Limits a list to some runs, such as those related to one.
pub struct Scope {
    pub title: String,
    pub search: Search,
}

/// The state of the screen that lists runs.
#[derive(Default)]
pub struct List {
    pub ticket: u64,
    pub scope: Option<Scope>,
    /// The name under which runs are assigned to whoever is looking.
    reviewer: String,
    pub last_look: Option<Time>,
    /// The runs that the next note is on.
    pub picked: BTreeSet<RunNumber>,
    only_open: bool,
    only_mine: bool,
    only_new: bool,
    pub search: String,
    only_status: Option<Status>,
    only_finding: Option<String>,
    within: Option<Duration>,
    pub sort: Sort,
    pub found: Option<SearchResult>,
    pub error: Option<String>,
    /// Each with the ticket under which it was read. An old one is shown until it is replaced.
    pub rows: FxHashMap<RunNumber, (u64, Option<Listed>)>,
    pub cursor: Cursor,
    /// New runs above the selection, since it left the top.
    pub arrivals: usize,
    /// A run to select once it is found.
    pub select: Option<String>,
    pub is_stale: bool,
    /// The search or the filters changed, and the answer has not come.
    pub is_changing: bool,
    is_finding: bool,
    asked_rows: Vec<RunNumber>,
}

impl List {
    pub fn new(scope: Option<Scope>, reviewer: String, last_look: Option<Time>) -> Self {
        Self { scope, reviewer, last_look, is_changing: true, is_stale: true, ..Self::default() }
    }

    pub fn search(&mut self, text: &str) {
        text.clone_into(&mut self.search);
        self.change();
    }

    fn change(&mut self) {
        self.is_changing = true;
        self.is_stale = true;
        self.is_finding = false;
        self.select = None;
        // A note must not reach a run that is no longer listed.
        self.picked.clear();
    }

    /// The filters in force, in words.
    pub fn filters(&self) -> Vec<String> {
        let others = [
            self.only_mine.then(|| format!("assignee:{}", self.reviewer)),
            self.only_new.then(|| "new".to_owned()),
            self.within.map(|period| {
                format!("last {}", duration(period).replace(" 0 s", "").replace(" 0 min", ""))
            }),
        ];
        self.terms().chain(others.into_iter().flatten()).collect()
    }

    /// The filters that are written as a query's terms.
    fn terms(&self) -> impl Iterator<Item = String> {
        let terms = [
            self.only_status.map(|status| format!("status:{status}")),
            self.only_finding.as_ref().map(|rule| format!("finding:{rule}")),
            self.only_open.then(|| format!("{}:{}", Field::Is, Field::OPEN)),
        ];
        terms.into_iter().flatten()
    }

    /// Gives whether there was anything to drop.
    pub fn drop_filters(&mut self) -> bool {
        if !std::mem::take(&mut self.picked).is_empty() {
            return true;
        }
        let had_any = !self.search.is_empty() || !self.filters().is_empty();
        if had_any {
            self.only_status = None;
            self.only_finding = None;
            self.within = None;
            (self.only_open, self.only_mine, self.only_new) = Default::default();
            self.search("");
        }
        had_any
    }

    pub fn selected(&self) -> Option<&Listed> {
        let hit = self.found.as_ref()?.hits.get(self.cursor.at)?;
        self.rows.get(&hit.run)?.1.as_ref()
    }

    pub fn is_following(&self) -> bool {
        self.cursor.at == 0 && self.sort == Sort::Newest
    }

    /// Whether the selected run is not known yet, but will be.
    pub fn is_loading(&self) -> bool {
        let unread = |found: &SearchResult| {
            found.hits.get(self.cursor.at).is_some_and(|hit| !self.rows.contains_key(&hit.run))
        };
        self.error.is_none() && (self.is_changing || self.found.as_ref().is_none_or(unread))
    }

    pub fn act(&mut self, action: Action) {
        match action {
            Action::Move(motion) => {
                self.cursor.go(motion, self.found.as_ref().map_or(0, |found| found.hits.len()));
                self.arrivals = self.arrivals.min(self.cursor.at);
                self.select = None;
                return;
            }
            Action::Pick | Action::PickAll => return self.pick(action),
            Action::OnlyOpen => self.only_open ^= true,
            Action::OnlyMine => self.only_mine ^= true,
            Action::OnlyNew => self.only_new ^= true,
            Action::OnlyStatus(status) => {
                self.only_status =
                    if self.only_status == Some(status) { None } else { Some(status) };
            }
            Action::OnlyFinding => {
                let own = self
                    .selected()
                    .and_then(|row| row.summary.findings.first())
                    .map_or("*", |finding| &finding.rule);
                self.only_finding =
                    if self.only_finding.is_some() { None } else { Some(own.to_owned()) };
            }
            Action::Within(period) => {
                self.within = if period == self.within { None } else { period }
            }
            Action::Sort => self.sort = self.sort.next(),
            _ => return,
        }
        self.change();
    }

    fn pick(&mut self, action: Action) {
        let hits = self.found.as_ref().filter(|_| !self.is_changing).map_or(&[][..], |it| &it.hits);
        if action == Action::PickAll {
            let is_empty = std::mem::take(&mut self.picked).is_empty();
            self.picked.extend(hits.iter().map(|hit| hit.run).filter(|_| is_empty));
        } else if let Some(hit) = hits.get(self.cursor.at) {
            if !self.picked.remove(&hit.run) {
                self.picked.insert(hit.run);
            }
            self.cursor.go(Motion::Down, hits.len());
        }
    }

    /// What the filters let through, and since when.
    fn bounds(&self) -> (Query, Option<Time>) {
        let mut within = Query::parse(&Vec::from_iter(self.terms()).join(" ")).unwrap_or_default();
        if self.only_mine {
            within = within.and(Query::any_of([(Field::Assignee, &*self.reviewer)]));
        }
        let scope = self.scope.as_ref().map(|scope| scope.search.clone()).unwrap_or_default();
        let since = self.within.map(|period| Time::now().minus(period));
        (within.and(scope.query), since.max(scope.since))
    }

    /// The search that gives the runs listed.
    pub fn listing(&self) -> Option<Search> {
        let found = self.found.as_ref().filter(|found| !found.hits.is_empty())?;
        Some(Search { query: found.query.clone(), since: self.bounds().1, ..Search::default() })
    }

    pub fn requests(&mut self) -> Vec<Request> {
        // News waits for the search under way, or under steady ingest none would ever be answered.
        if self.is_stale && !self.is_finding && (self.is_changing || self.asked_rows.is_empty()) {
            self.ticket = ticket();
            self.is_stale = false;
            self.is_finding = true;
            let (within, since) = self.bounds();
            let find = Find {
                text: self.search.clone(),
                within,
                since,
                last_look: self.last_look,
                only_new: self.only_new,
                sort: self.sort,
                select: self.select.clone(),
            };
            return vec![Request::Find { ticket: self.ticket, find }];
        }
        if self.is_finding || self.error.is_some() {
            return Vec::new();
        }
        let Some(found) = &self.found else {
            return Vec::new();
        };
        let near =
            found.hits[self.cursor.shown(found.hits.len(), READ_AHEAD)].iter().map(|hit| hit.run);
        let runs: Vec<RunNumber> = near
            .filter(|run| self.rows.get(run).is_none_or(|(read, _)| *read != self.ticket))
            .collect();
        if runs.iter().all(|run| self.asked_rows.contains(run)) {
            return Vec::new();
        }
        self.asked_rows.clone_from(&runs);
        vec![Request::Rows { ticket: self.ticket, runs, query: found.query.clone() }]
    }

    /// Asks for the list again, since the requests of a screen on top of it may have replaced its
    /// own.
    pub fn resume(&mut self) {
        self.is_stale = true;
        self.is_finding = false;
        self.asked_rows.clear();
    }

    pub fn reply(&mut self, reply: Result<Reply>) {
        self.asked_rows.clear();
        match reply {
            Ok(Reply::Found(found)) => self.take(*found),
            Ok(Reply::Rows(rows)) => {
                if self.rows.len() > MOST_ROWS {
                    self.rows.clear();
                }
                self.rows.extend(rows.into_iter().map(|(run, row)| (run, (self.ticket, row))));
            }
            Ok(_) => {}
            Err(error) => {
                self.error = Some(format!("{error:#}"));
                self.is_changing = false;
                self.is_finding = false;
            }
        }
    }

    /// Shows a new result. The selection stays on its run, wherever that now stands.
    fn take(&mut self, found: SearchResult) {
        let before = match &self.found {
            Some(old) if !self.is_changing && !self.is_following() => old.hits.get(self.cursor.at),
            _ => None,
        };
        match before.and_then(|before| found.hits.iter().position(|hit| hit.run == before.run)) {
            Some(at) => {
                self.arrivals += at.saturating_sub(self.cursor.at);
                self.cursor.shift_to(at);
            }
            None if self.is_changing => (self.cursor.at, self.arrivals) = (0, 0),
            None => {}
        }
        if let Some(at) = self.select.take().and(found.selected) {
            self.cursor.at = at;
        }
        if !self.picked.is_empty() {
            let listed = found.hits.iter().map(|hit| hit.run);
            self.picked = listed.filter(|run| self.picked.contains(run)).collect();
        }
        self.found = Some(found);
        self.error = None;
        self.is_changing = false;
        self.is_finding = false;
    }
}
