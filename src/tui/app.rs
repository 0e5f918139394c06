//! The stack of screens, the ways between them, and the prompt.

use std::sync::Arc;

use anyhow::Result;
use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind};
use tui_input::backend::crossterm::EventHandler;
use tui_input::{Input, InputRequest};

use super::Options;
use super::causes::Causes;
use super::keys::{self, Action, Direction, Motion};
use super::list::{List, Scope};
use super::notes::{self, Target};
use super::pages::Page;
use super::reader::Reader;
use super::reports::Report;
use super::run::{RunScreen, Shown};
use super::screen::Screen;
use super::terminal_request::TerminalRequest;
use super::theme::TextStyle;
use super::worker::{Reply, Request, WorkerMessage, discard};
use crate::audit::Listed;
use crate::check::metrics::MetricsQuery;
use crate::config::limits;
use crate::index::{Field, Query, Search};
use crate::text::Time;

/// Going deeper than this forgets the oldest screen but the first.
const MOST_SCREENS: usize = 32;

/// Keys that are kept while a screen is read.
const MOST_TYPED_AHEAD: usize = 1_000;

/// The line in which the user is typing a search, a note or a file's name.
pub struct Prompt {
    /// The action that opened it.
    pub purpose: Action,
    pub input: Input,
    /// The search to go back to if it is cancelled.
    before: String,
    /// The runs that a note would be on, and what to call them.
    pub target: Option<(Target, String)>,
}

/// Where the runs come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A store, here or behind a server.
    Store,
    /// A bundle, which takes no notes and makes no exports.
    Bundle,
}

/// The whole state of the UI: its stack of screens, the prompt and the status message.
pub struct App {
    pub(super) top: Screen,
    pub(super) below: Vec<Screen>,
    pub(super) prompt: Option<Prompt>,
    pub(super) message: Option<(String, TextStyle)>,
    pub(super) is_masked: bool,
    /// It has the `review` role at a server.
    pub(super) is_reviewer: bool,
    pub(super) origin: Origin,
    /// The name under which runs are assigned to whoever is looking.
    reviewer: String,
    last_look: Option<Time>,
    /// When the newest run that was listed had been chained.
    pub(super) looked_to: Option<Time>,
    /// A key that was pressed before the screen knew what it is for, and all input since.
    typed_ahead: Vec<Event>,
    /// The run that the next one is compared with.
    marked: Option<String>,
    writes: Vec<Request>,
}

impl App {
    pub fn new(
        options: &Options,
        origin: Origin,
        reviewer: String,
        last_look: Option<Time>,
    ) -> Self {
        let mut list = List::new(None, reviewer.clone(), last_look);
        list.select.clone_from(&options.select);
        let mut app = Self {
            top: Screen::List(Box::new(list)),
            reviewer,
            last_look,
            looked_to: last_look,
            below: Vec::new(),
            prompt: None,
            message: options.greeting.map(|text| (text.to_owned(), TextStyle::Strong)),
            is_masked: options.masker.is_some(),
            is_reviewer: false,
            origin,
            typed_ahead: Vec::new(),
            marked: None,
            writes: Vec::new(),
        };
        if let Some(id) = &options.open {
            app.push(Screen::Run(Box::new(RunScreen::new(id.clone(), "…".to_owned(), ""))));
        }
        app
    }

    pub fn requests(&mut self) -> Vec<Request> {
        let reads = match &mut self.top {
            Screen::List(list) => list.requests(),
            Screen::Run(run) => run.requests(),
            Screen::Reader(reader) => reader.requests(),
            Screen::Causes(causes) => causes.requests(),
        };
        self.writes.drain(..).chain(reads).collect()
    }

    pub fn say(&mut self, outcome: Result<String>) {
        self.message = Some(outcome.map_or_else(
            |error| (format!("{error:#}"), TextStyle::Bad),
            |text| (text, TextStyle::Good),
        ));
    }

    pub fn answer(&mut self, answer: WorkerMessage) -> Option<TerminalRequest> {
        match answer {
            WorkerMessage::Status(outcome) => self.say(outcome),
            WorkerMessage::StoreChanged(changed) => {
                self.screens().for_each(|screen| match screen {
                    Screen::List(list) => list.is_stale = true,
                    Screen::Run(run) => run.is_stale |= changed.as_ref() == Some(&run.id),
                    Screen::Causes(causes) => causes.is_stale = true,
                    Screen::Reader(_) => {}
                })
            }
            WorkerMessage::Reply(ticket, reply) => {
                // A search may have hidden some of what is new.
                if let (Ok(Reply::Found(found)), true) = (&reply, self.below.is_empty()) {
                    let is_whole = found.hits.len() >= found.total;
                    let latest = found.hits.iter().map(|hit| hit.arrived).max();
                    self.looked_to = self.looked_to.max(latest.filter(|_| is_whole));
                }
                match self.screens().find(|screen| screen.ticket() == ticket) {
                    Some(Screen::List(list)) => list.reply(reply),
                    Some(Screen::Run(run)) => run.reply(reply),
                    Some(Screen::Reader(reader)) => reader.reply(reply),
                    Some(Screen::Causes(causes)) => causes.reply(reply),
                    None => discard(reply),
                }
            }
        }
        let typed = std::mem::take(&mut self.typed_ahead);
        typed.into_iter().fold(None, |request, event| request.or(self.input(event)))
    }

    pub fn input(&mut self, event: Event) -> Option<TerminalRequest> {
        match (event, &mut self.prompt) {
            (Event::Key(key), _) if key.kind == KeyEventKind::Release => None,
            (Event::Key(key), None) => {
                self.message = None;
                let action = keys::action(self.top.kind(), key);
                let is_way_out = key.code == KeyCode::Esc
                    || matches!(action, Some(Action::Quit | Action::Suspend | Action::Redraw))
                    || (action == Some(Action::Back) && self.typed_ahead.len() <= 1);
                let waits =
                    !self.typed_ahead.is_empty() || action.is_some_and(|it| self.top.must_wait(it));
                if waits && !is_way_out {
                    self.typed_ahead.extend(
                        (self.typed_ahead.len() < MOST_TYPED_AHEAD).then_some(Event::Key(key)),
                    );
                    return None;
                }
                self.typed_ahead.clear();
                self.act(action?)
            }
            (Event::Key(key), Some(_)) => self.edit(key),
            (Event::Paste(text), None) => {
                // What is pasted at a list is an id or a complaint, not a row of commands.
                self.act(Action::Search);
                self.prompt.as_ref()?;
                self.input(Event::Paste(text))
            }
            (Event::Paste(text), Some(prompt)) => {
                let value = prompt.input.value();
                let at = prompt.input.cursor();
                let pasted = text
                    .trim()
                    .chars()
                    .take(limits::NOTE_BYTES)
                    .map(|c| if c.is_whitespace() { ' ' } else { c });
                let head: String = value.chars().take(at).chain(pasted).collect();
                let cursor = head.chars().count();
                prompt.input = Input::new(head.chars().chain(value.chars().skip(at)).collect());
                prompt.input.handle(InputRequest::SetCursor(cursor));
                self.typed();
                None
            }
            _ => None,
        }
    }

    pub fn can(&self, action: Action) -> bool {
        match (&self.top, action) {
            (_, Action::Note | Action::Verdict(_) | Action::Assign | Action::Export)
                if self.origin == Origin::Bundle =>
            {
                false
            }
            (_, Action::Export) if self.is_reviewer => false,
            (Screen::List(list), Action::Open) => list.is_loading() || list.selected().is_some(),
            (Screen::List(list), Action::Copy | Action::Compare) => list.selected().is_some(),
            (Screen::List(list), Action::Verdict(_) | Action::Assign) => list.selected().is_some(),
            (
                Screen::Causes(causes),
                Action::Open | Action::Verdict(_) | Action::Assign | Action::Copy,
            ) => causes.selected().is_some(),
            (Screen::List(list), Action::Metrics | Action::Causes) => list.listing().is_some(),
            (Screen::List(_) | Screen::Causes(_), _) => true,
            (Screen::Run(run), _) => run.can(action),
            (Screen::Reader(reader), _) => reader.can(action),
        }
    }

    fn act(&mut self, action: Action) -> Option<TerminalRequest> {
        if !self.can(action) {
            return None;
        }
        match (action, &mut self.top) {
            (Action::Quit, _) => return Some(TerminalRequest::Quit),
            (Action::Suspend, _) => return Some(TerminalRequest::Suspend),
            (Action::Redraw, _) => return Some(TerminalRequest::Redraw),
            (Action::Back | Action::Escape, Screen::Run(run)) if run.shown == Shown::SpanTree => {
                return run.act(Action::SpanTree);
            }
            (Action::Back, _) if self.below.is_empty() => return Some(TerminalRequest::Quit),
            (Action::Escape, Screen::List(list)) => {
                if !list.drop_filters() {
                    self.pop();
                }
            }
            (Action::Back | Action::Escape, _) => self.pop(),
            (Action::Help, top) => {
                let page = Page::Help(top.kind());
                self.read(page, "");
            }
            (
                Action::Search
                | Action::Note
                | Action::Verdict(_)
                | Action::Assign
                | Action::Export,
                _,
            ) => self.ask(action),
            (Action::Causes, Screen::List(list)) => {
                let causes = Causes::new(list.listing()?, self.last_look);
                self.push(Screen::Causes(Box::new(causes)));
            }
            (Action::Open, Screen::Causes(causes)) => {
                let cause = causes.selected()?;
                let query =
                    causes.search.query.clone().and(Query::any_of([(Field::Cause, &*cause.id)]));
                let scope = Scope {
                    title: cause.rule.clone(),
                    search: Search { query, ..causes.search.clone() },
                };
                self.list(scope);
            }
            (Action::Copy, Screen::Causes(causes)) => {
                return Some(TerminalRequest::Copy(causes.selected()?.id.clone()));
            }
            (Action::Open, Screen::List(list)) => {
                let row = list.selected()?;
                let widened = list.found.as_ref()?.widened;
                let search = format!("{}{}", list.search, if widened { "*" } else { "" });
                // Every step of a run would not be a useful match for its own id.
                let search = if row.id.contains(list.search.trim()) { "" } else { &search };
                let screen =
                    RunScreen::new(row.id.clone(), row.summary.correlation_id.clone(), search);
                self.push(Screen::Run(Box::new(screen)));
            }
            (Action::Copy, Screen::List(list)) => {
                return Some(TerminalRequest::Copy(
                    list.selected()?.summary.correlation_id.clone(),
                ));
            }
            (Action::Open | Action::Answer, Screen::Run(run)) => {
                let opened = Arc::clone(run.opened.as_ref()?);
                let page = if action == Action::Open {
                    Page::Step(opened, run.selected()?)
                } else {
                    Page::Answer(opened)
                };
                let search = run.search.clone();
                self.read(page, &search);
            }
            (Action::Session, Screen::Run(run)) => {
                let report = Report::Session(run.opened.as_ref()?.id.clone());
                self.read(Page::Report(report), "");
            }
            (Action::Metrics, Screen::List(list)) => {
                let question = MetricsQuery { search: list.listing()?, ..MetricsQuery::default() };
                self.read(Page::Report(Report::Metrics(question)), "");
            }
            (Action::Compare, Screen::List(list)) => {
                let row = list.selected()?.clone();
                self.compare(row);
            }
            (Action::Regroup, Screen::Reader(reader)) => {
                let Page::Report(report) = &reader.page else { return None };
                **reader = Reader::new(Page::Report(report.regrouped()?), "");
            }
            (Action::Related, Screen::Run(run)) => {
                let query = run.opened.as_ref()?.related.clone()?;
                self.list(Scope {
                    title: "Related".to_owned(),
                    search: Search { query, ..Search::default() },
                });
            }
            (Action::NextStep(direction), Screen::Reader(reader)) => {
                let Some(Screen::Run(run)) = self.below.last_mut() else { return None };
                run.act(Action::Move(if direction == Direction::Forward {
                    Motion::Down
                } else {
                    Motion::Up
                }));
                **reader = Reader::new(
                    Page::Step(Arc::clone(run.opened.as_ref()?), run.selected()?),
                    &reader.search,
                );
            }
            (_, Screen::List(list)) => list.act(action),
            (_, Screen::Causes(causes)) => causes.act(action),
            (_, Screen::Run(run)) => return run.act(action),
            (_, Screen::Reader(reader)) => return reader.act(action),
        }
        None
    }

    fn list(&mut self, scope: Scope) {
        let list = List::new(Some(scope), self.reviewer.clone(), self.last_look);
        self.push(Screen::List(Box::new(list)));
    }

    fn read(&mut self, page: Page, search: &str) {
        self.push(Screen::Reader(Box::new(Reader::new(page, search))));
    }

    fn compare(&mut self, row: Listed) {
        let shown = &row.summary.correlation_id;
        match self.marked.take() {
            Some(marked) if marked == row.id => self.say(Ok(format!("Unmarked {shown}"))),
            Some(marked) => self.read(Page::Report(Report::Diff([marked, row.id])), ""),
            None => {
                self.say(Ok(format!("Marked {shown}; d on another run compares the two")));
                self.marked = Some(row.id);
            }
        }
    }

    fn screens(&mut self) -> impl Iterator<Item = &mut Screen> {
        self.below.iter_mut().chain([&mut self.top])
    }

    fn push(&mut self, screen: Screen) {
        self.below.push(std::mem::replace(&mut self.top, screen));
        if self.below.len() > MOST_SCREENS {
            self.below.remove(1);
        }
    }

    fn pop(&mut self) {
        let Some(screen) = self.below.pop() else { return };
        let left = std::mem::replace(&mut self.top, screen);
        match (&mut self.top, &left) {
            (Screen::List(list), _) => list.resume(),
            (Screen::Run(run), Screen::List(_)) => run.reopen(),
            _ => {}
        }
        discard(left);
    }

    fn ask(&mut self, purpose: Action) {
        let before = self.top.search_text().to_owned();
        let start = match (purpose, &self.top) {
            (Action::Search, Screen::List(_)) => before.clone(),
            (Action::Verdict(start), _) => start.to_owned(),
            (Action::Assign, _) => self.reviewer.clone(),
            (Action::Export, Screen::Run(run)) => {
                let safe = run
                    .label
                    .chars()
                    .take(64)
                    .map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' });
                format!("{}.zip", safe.collect::<String>().trim_start_matches('-'))
            }
            _ => String::new(),
        };
        self.prompt =
            Some(Prompt { purpose, input: Input::new(start), before, target: self.top.target() });
    }

    /// Handles a key while the prompt is open. Letters are text here. Of the commands, only those
    /// on keys that type nothing still work.
    fn edit(&mut self, key: KeyEvent) -> Option<TerminalRequest> {
        match (key.code, keys::action(self.top.kind(), key)) {
            (KeyCode::Esc, _) => {
                let before = self.prompt.take()?.before;
                self.top.search(&before);
            }
            (KeyCode::Enter, _) => self.submit(),
            (_, Some(action @ (Action::Quit | Action::Suspend | Action::Redraw))) => {
                return self.act(action);
            }
            (KeyCode::Up | KeyCode::Down | KeyCode::PageUp | KeyCode::PageDown, Some(action)) => {
                return self.act(action);
            }
            _ => {
                self.prompt.as_mut()?.input.handle_event(&Event::Key(key));
                self.typed();
            }
        }
        None
    }

    fn typed(&mut self) {
        if let Some(prompt) = self.prompt.as_ref().filter(|prompt| prompt.purpose == Action::Search)
        {
            self.top.search(prompt.input.value());
        }
    }

    fn submit(&mut self) {
        let Some(Prompt { purpose, input, target: Some((target, _)), .. }) = self.prompt.take()
        else {
            return;
        };
        let text = input.value().trim();
        let (request, message) = match (purpose, target) {
            _ if text.is_empty() || purpose == Action::Search => return,
            (Action::Export, Target::Run(id)) => {
                let in_home = text
                    .strip_prefix("~/")
                    .zip(std::env::home_dir())
                    .map(|(rest, home)| home.join(rest));
                (Request::Export { id, out: in_home.unwrap_or_else(|| text.into()) }, "Exporting…")
            }
            (_, target) => {
                (Request::Note { target, note: notes::typed(purpose, text) }, "Chaining…")
            }
        };
        if let Screen::List(list) = &mut self.top {
            list.picked.clear();
        }
        self.writes.push(request);
        self.message = Some((message.to_owned(), TextStyle::Plain));
    }
}
