//! One run: which step is selected, and the ways from it to others.

use std::sync::Arc;

use anyhow::Result;

use super::cursor::Outline;
use super::document::whole;
use super::keys::{Action, Direction};
use super::opened::OpenedRun;
use super::terminal_request::TerminalRequest;
use super::worker::{Reply, Request, discard, ticket};
use crate::index::Query;
use crate::model::Severity;
use crate::present::StoryLine;

/// The state of the screen that shows one run.
#[derive(Default)]
pub struct RunScreen {
    pub ticket: u64,
    pub id: String,
    /// What to call it until it is read. The id may need masking.
    pub label: String,
    pub opened: Option<Arc<OpenedRun>>,
    pub error: Option<String>,
    pub outline: Outline,
    pub shown: Shown,
    /// An index into the run's evidence.
    pub evidence: Option<usize>,
    pub search: String,
    pub query: Query,
    /// For each step, whether it matches the search.
    pub hits: Vec<bool>,
    pub is_stale: bool,
    is_opening: bool,
    must_locate: bool,
    goes_to_hit: bool,
}

impl RunScreen {
    pub fn new(id: String, label: String, search: &str) -> Self {
        let mut screen = Self { id, label, is_stale: true, ..Self::default() };
        if Query::parse(search).is_ok_and(|query| query.has_words()) {
            screen.search(search);
        }
        Self { goes_to_hit: false, ..screen }
    }

    pub fn search(&mut self, text: &str) {
        self.search = text.to_owned();
        self.query = Query::parse(text).unwrap_or_default();
        self.hits = Vec::new();
        self.must_locate = true;
        self.goes_to_hit = true;
    }

    pub fn lines(&self) -> &[StoryLine] {
        self.opened.as_ref().map_or(&[], |opened| {
            if self.shown == Shown::SpanTree { &opened.tree } else { &opened.story }
        })
    }

    /// An index into the run's steps.
    pub fn selected(&self) -> Option<usize> {
        Some(self.lines().get(self.outline.selected()?)?.step)
    }

    /// Switches to the span tree if the story leaves the step out.
    pub fn select(&mut self, step: usize) {
        match self.lines().iter().position(|line| line.step == step) {
            Some(row) => self.outline.select(row),
            None => self.show(Shown::SpanTree, Some(step)),
        }
    }

    fn show(&mut self, shown: Shown, step: Option<usize>) {
        self.shown = shown;
        self.outline = Outline::new(self.lines().iter().map(|line| (line.depth, false)));
        let row = self.opened.as_ref().zip(step).map(|(opened, step)| {
            if shown == Shown::SpanTree { step } else { opened.moments[step] }
        });
        self.outline.select(row.unwrap_or(0));
    }

    pub fn can(&self, action: Action) -> bool {
        let opened = self.opened.as_ref();
        match action {
            Action::Evidence(_) => opened.is_some_and(|opened| !opened.evidence.is_empty()),
            Action::Related => opened.is_some_and(|opened| opened.related.is_some()),
            Action::NextHit(_) => self.hits.contains(&true),
            Action::Answer | Action::Session | Action::Export => opened.is_some(),
            Action::Open
            | Action::SpanTree
            | Action::Copy
            | Action::Page
            | Action::Search
            | Action::Note
            | Action::Assign
            | Action::Verdict(_) => self.selected().is_some(),
            _ => true,
        }
    }

    pub fn act(&mut self, action: Action) -> Option<TerminalRequest> {
        let opened = Arc::clone(self.opened.as_ref()?);
        match action {
            Action::Move(motion) => self.outline.go(motion),
            Action::Fold(folding) => self.outline.fold(folding),
            Action::SpanTree => {
                let other = match self.shown {
                    Shown::Story => Shown::SpanTree,
                    Shown::SpanTree => Shown::Story,
                };
                self.show(other, self.selected());
            }
            Action::Evidence(direction) => {
                let all = opened.evidence.len();
                let next = self
                    .evidence
                    .map_or(if direction == Direction::Forward { 0 } else { all - 1 }, |at| {
                        (at + if direction == Direction::Forward { 1 } else { all - 1 }) % all
                    });
                self.evidence = Some(next);
                self.select(opened.evidence[next].1);
            }
            Action::NextHit(direction) => {
                if !self.lines().iter().any(|line| self.hits[line.step]) {
                    self.show(Shown::SpanTree, self.selected());
                }
                let lines =
                    if self.shown == Shown::SpanTree { &opened.tree } else { &opened.story };
                self.outline.select_next(direction, |row| self.hits[lines[row].step]);
            }
            Action::Copy | Action::Page => {
                let step = &opened.run.steps[self.selected()?];
                let text = step
                    .text
                    .clone()
                    .or_else(|| serde_json::to_value(step).ok().as_ref().map(whole))?;
                return Some(if action == Action::Copy {
                    TerminalRequest::Copy(text)
                } else {
                    TerminalRequest::Page(text)
                });
            }
            _ => {}
        }
        None
    }

    pub fn requests(&mut self) -> Vec<Request> {
        match &self.opened {
            _ if self.is_opening => Vec::new(),
            _ if std::mem::take(&mut self.is_stale) => {
                self.ticket = ticket();
                self.is_opening = true;
                vec![Request::Open { ticket: self.ticket, id: self.id.clone() }]
            }
            Some(opened) if std::mem::take(&mut self.must_locate) => {
                self.ticket = ticket();
                let locate = Request::Locate {
                    ticket: self.ticket,
                    opened: Arc::clone(opened),
                    query: self.query.clone(),
                };
                self.query.has_words().then_some(locate).into_iter().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Asks for the run again, since the worker may have watched another while this screen was
    /// covered.
    pub fn reopen(&mut self) {
        self.is_stale = true;
        self.is_opening = false;
    }

    pub fn reply(&mut self, reply: Result<Reply>) {
        self.is_opening = false;
        match reply {
            Ok(Reply::Opened(opened)) => self.take(opened),
            Ok(Reply::Located(hits)) => {
                self.hits = hits;
                let is_on_hit = self.selected().is_some_and(|step| self.hits[step]);
                if std::mem::take(&mut self.goes_to_hit)
                    && !is_on_hit
                    && self.can(Action::NextHit(Direction::Forward))
                {
                    self.act(Action::NextHit(Direction::Forward));
                }
            }
            Ok(_) => {}
            Err(error) => {
                self.error = Some(format!("{error:#}"));
                self.opened = None;
            }
        }
    }

    /// A run opens where its first error or doubt is complete. A changed one keeps its selection.
    fn take(&mut self, opened: Arc<OpenedRun>) {
        let kept = self
            .opened
            .as_ref()
            .zip(self.selected())
            .and_then(|(old, step)| opened.step(&old.run.steps[step].id));
        let has_error = opened
            .run
            .findings
            .first()
            .is_some_and(|it| it.severity == Severity::Error || it.doubt);
        let of_first_error =
            opened.evidence.iter().filter(|(finding, _)| has_error && *finding == Some(0));
        let step =
            kept.or(of_first_error.map(|&(_, step)| step).max_by_key(|&step| opened.moments[step]));
        self.id = opened.id.clone();
        self.label = opened.run.correlation_id.clone();
        self.error = None;
        self.evidence = None;
        self.hits = Vec::new();
        self.must_locate = true;
        discard(self.opened.replace(opened));
        self.show(self.shown, step);
    }
}

/// Which of a run's two outlines is on the screen.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Shown {
    #[default]
    Story,
    SpanTree,
}
