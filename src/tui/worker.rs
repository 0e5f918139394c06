//! The worker thread, which does everything that could keep a key waiting.
//!
//! Of each kind of reading request, only the newest is done.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::document::{Document, MOST_ROWS};
use super::histogram::Histogram;
use super::notes::{self, Target};
use super::opened::OpenedRun;
use super::pages::{self, Page};
use super::{Event, Options};
use crate::audit::{self, Listed, ListedCause, Runs, Source};
use crate::chain::Position;
use crate::check::Objective;
use crate::export::{self, Format};
use crate::index::{Hit, Query, RunNumber, Search, Sort, Texts};
use crate::mask::Masker;
use crate::model::{NewNote, Summary};
use crate::text::Time;

/// How often the store is asked for news, unless asking is slow.
const POLL: Duration = Duration::from_millis(250);

/// A job for the worker. The reply goes to the screen that holds the request's ticket.
pub enum Request {
    Find { ticket: u64, find: Find },
    Causes { ticket: u64, search: Search },
    Rows { ticket: u64, runs: Vec<RunNumber>, query: Query },
    Open { ticket: u64, id: String },
    Locate { ticket: u64, opened: Arc<OpenedRun>, query: Query },
    Read { ticket: u64, page: Page, width: u16, query: Query },
    Note { target: Target, note: NewNote },
    Export { id: String, out: PathBuf },
}

/// A list's search, with its filters.
pub struct Find {
    pub text: String,
    pub within: Query,
    pub since: Option<Time>,
    pub last_look: Option<Time>,
    pub only_new: bool,
    pub sort: Sort,
    /// A run whose place among the hits is wanted.
    pub select: Option<String>,
}

/// Anything that the worker sends to the main loop.
pub enum WorkerMessage {
    /// The reply to the request with this ticket.
    Reply(u64, Result<Reply>),
    /// Some run has changed. If the one last opened did, this has its id.
    StoreChanged(Option<String>),
    /// A line for the foot of the screen: how a note or an export went, or an error.
    Status(Result<String>),
}

/// The result of a request that reads.
pub enum Reply {
    Found(Box<SearchResult>),
    Causes(Vec<ListedCause>),
    Rows(Vec<(RunNumber, Option<Listed>)>),
    Opened(Arc<OpenedRun>),
    /// For each step, whether it matches.
    Located(Vec<bool>),
    Document(Document),
}

/// The runs that a search found.
pub struct SearchResult {
    pub hits: Vec<Hit>,
    pub query: Query,
    /// Nothing had the last word whole, so it was taken as the start of one.
    pub widened: bool,
    /// How many runs there are, matching or not.
    pub total: usize,
    /// How many of the hits are new since the last look.
    pub new: usize,
    /// The place of the run that was to be selected.
    pub selected: Option<usize>,
    pub histogram: Histogram,
}

/// The main loop's handle on the worker thread.
pub(super) struct Worker {
    requests: mpsc::Sender<Request>,
    shared: Arc<Shared>,
    thread: JoinHandle<()>,
}

/// The flags and the lock that the main loop and the worker share.
#[derive(Default)]
struct Shared {
    /// Held while the worker may have a transaction open.
    busy: Mutex<()>,
    /// Indexing gives way when this is set.
    wanted: AtomicBool,
    writing: AtomicBool,
}

impl Worker {
    pub fn start(runs: Box<dyn Runs>, options: Options, events: mpsc::Sender<Event>) -> Self {
        let (requests, asked) = mpsc::channel();
        let shared = Arc::new(Shared::default());
        let state = WorkerState {
            runs,
            masker: options.masker,
            objectives: options.objectives,
            events,
            shared: Arc::clone(&shared),
            clock: None,
            total: None,
            watched: None,
        };
        Self { requests, shared, thread: std::thread::spawn(move || state.work(&asked)) }
    }

    pub fn ask(&self, request: Request) {
        self.shared.writing.fetch_or(request.writes(), Relaxed);
        // It stops only when we do.
        _ = self.requests.send(request);
        self.shared.wanted.store(true, Relaxed);
    }

    /// Runs `work` while the worker holds no lock, since a stopped process would hold it for ever.
    pub fn paused<T>(&self, work: impl FnOnce() -> T) -> T {
        self.shared.wanted.store(true, Relaxed);
        let _idle = self.shared.busy.lock().unwrap_or_else(PoisonError::into_inner);
        work()
    }

    /// Waits for a note or an export that is under way, and for nothing else.
    pub fn finish(self) {
        drop(self.requests);
        self.shared.wanted.store(true, Relaxed);
        if self.shared.writing.load(Relaxed) {
            _ = self.thread.join();
        }
    }
}

impl Request {
    fn writes(&self) -> bool {
        matches!(self, Self::Note { .. } | Self::Export { .. })
    }

    fn replaces(&self, earlier: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(earlier) && !self.writes()
    }
}

/// What the worker thread owns: the source of runs, and what it last saw there.
struct WorkerState {
    runs: Box<dyn Runs>,
    masker: Option<Masker>,
    objectives: Vec<Objective>,
    events: mpsc::Sender<Event>,
    shared: Arc<Shared>,
    clock: Option<i64>,
    total: Option<usize>,
    /// The run last opened, as it was then.
    watched: Option<(String, Option<(usize, Summary)>)>,
}

impl WorkerState {
    fn work(mut self, asked: &mpsc::Receiver<Request>) {
        let mut queue = VecDeque::<Request>::new();
        let mut next_poll = Instant::now() + POLL / 10;
        let shared = Arc::clone(&self.shared);
        loop {
            let wait = if queue.is_empty() {
                next_poll.saturating_duration_since(Instant::now())
            } else {
                Duration::ZERO
            };
            shared.wanted.store(false, Relaxed);
            match asked.recv_timeout(wait) {
                Ok(request) => {
                    queue.retain(|earlier| !request.replaces(earlier));
                    queue.push_back(request);
                    continue;
                }
                Err(mpsc::RecvTimeoutError::Disconnected) if !queue.iter().any(Request::writes) => {
                    return;
                }
                Err(_) => {}
            }
            let _busy = shared.busy.lock().unwrap_or_else(PoisonError::into_inner);
            let began = Instant::now();
            match queue.pop_front() {
                Some(request) => {
                    let wrote = request.writes();
                    let answer = self.serve(request);
                    shared.writing.fetch_and(!wrote || queue.iter().any(Request::writes), Relaxed);
                    // Under load, answering again for each piece of news must leave time for keys.
                    next_poll = next_poll.max(Instant::now() + began.elapsed().min(8 * POLL));
                    self.tell(answer);
                }
                None => {
                    if let Err(error) = guarded(|| self.poll()) {
                        // The next answer is then news, so that what failed meanwhile is asked again.
                        self.clock = None;
                        self.tell(WorkerMessage::Status(Err(error)));
                    }
                    next_poll = (began + POLL).max(Instant::now() + POLL / 10);
                }
            }
        }
    }

    fn tell(&self, answer: WorkerMessage) {
        _ = self.events.send(Event::Worker(answer));
    }

    fn poll(&mut self) -> Result<()> {
        let turn_ends = Instant::now() + 4 * POLL;
        let clock = self
            .runs
            .advance(&|| self.shared.wanted.load(Relaxed) || Instant::now() > turn_ends)?;
        if self.clock.replace(clock) == Some(clock) {
            return Ok(());
        }
        self.total = None;
        let changed = match self.watched.clone() {
            Some((id, stamp)) => (self.runs.stamp(&id)? != stamp).then_some(id),
            None => None,
        };
        self.tell(WorkerMessage::StoreChanged(changed));
        Ok(())
    }

    fn serve(&mut self, request: Request) -> WorkerMessage {
        match request {
            Request::Find { ticket, find } => {
                WorkerMessage::Reply(ticket, guarded(|| self.find(find)))
            }
            Request::Causes { ticket, search } => {
                let causes = || audit::causes(&mut *self.runs, &search, self.masker.as_ref());
                WorkerMessage::Reply(ticket, guarded(causes).map(Reply::Causes))
            }
            Request::Rows { ticket, runs, query } => {
                let row = |run| {
                    Ok((run, audit::listed(&mut *self.runs, run, &query, self.masker.as_ref())?))
                };
                WorkerMessage::Reply(
                    ticket,
                    guarded(|| runs.into_iter().map(row).collect::<Result<_>>().map(Reply::Rows)),
                )
            }
            Request::Open { ticket, id } => {
                WorkerMessage::Reply(ticket, guarded(|| self.open(&id)))
            }
            Request::Locate { ticket, opened, query } => {
                let located = opened
                    .run
                    .steps
                    .iter()
                    .map(|step| query.is_in(&Texts::of_data(step)))
                    .collect();
                WorkerMessage::Reply(ticket, Ok(Reply::Located(located)))
            }
            Request::Read { ticket, page, width, query } => {
                WorkerMessage::Reply(ticket, guarded(|| self.read(&page, width, &query)))
            }
            Request::Note { target, note } => {
                WorkerMessage::Status(guarded(|| notes::chain(&mut *self.runs, target, note)))
            }
            Request::Export { id, out } => WorkerMessage::Status(guarded(|| self.export(&id, out))),
        }
    }

    fn find(&mut self, find: Find) -> Result<Reply> {
        let Find { text, within, since, last_look, only_new, sort, select } = find;
        let mut search = |text: &str| {
            let query = Query::parse(text)?.and(within.clone()).without_health_checks();
            anyhow::Ok((
                self.runs.find(&Search { query: query.clone(), since, ..Search::default() })?,
                query,
            ))
        };
        let (mut hits, mut query) = search(&text)?;
        let mut widened = false;
        if hits.is_empty() && text.ends_with(|c: char| !c.is_whitespace() && !"*\"".contains(c)) {
            let wider = search(&format!("{text}*"))?;
            if !wider.0.is_empty() {
                (hits, query) = wider;
                widened = true;
            }
        }
        let total = match self.total {
            _ if query.is_empty() && since.is_none() => hits.len(),
            Some(total) => total,
            None => {
                let query = Query::default().without_health_checks();
                self.runs.find(&Search { query, ..Search::default() })?.len()
            }
        };
        self.total = Some(total);
        let is_new = |hit: &&Hit| last_look.is_some_and(|look| hit.arrived > look);
        let new = hits.iter().filter(is_new).count();
        // Before the first look, all is new.
        hits.retain(|hit| !only_new || last_look.is_none() || is_new(&hit));
        sort.apply(&mut hits);
        let wanted = select
            .map(|id| self.runs.find(&Search { query: Query::run(&id), ..Search::default() }));
        let wanted = wanted.transpose()?.unwrap_or_default();
        Ok(Reply::Found(Box::new(SearchResult {
            histogram: Histogram::of(&hits),
            new,
            selected: hits.iter().position(|hit| wanted.iter().any(|it| it.run == hit.run)),
            hits,
            query,
            widened,
            total,
        })))
    }

    fn open(&mut self, id: &str) -> Result<Reply> {
        let stamp = self.runs.stamp(id);
        self.watched = Some((id.to_owned(), stamp.as_ref().ok().cloned().flatten()));
        stamp?;
        let opened = OpenedRun::new(self.runs.run(id)?, self.masker.as_ref());
        if opened.id != id {
            self.watched = Some((opened.id.clone(), self.runs.stamp(&opened.id)?));
        }
        Ok(Reply::Opened(Arc::new(opened)))
    }

    fn read(&mut self, page: &Page, width: u16, query: &Query) -> Result<Reply> {
        let mut document = Document::new(width, MOST_ROWS);
        match page {
            Page::Step(opened, at) => {
                pages::step(&mut document, opened, *at, &self.place(opened.run.steps[*at].record));
            }
            Page::Answer(opened) => pages::answer(&mut document, opened),
            Page::Report(report) => {
                report.write(
                    &mut document,
                    &mut *self.runs,
                    &self.objectives,
                    self.masker.as_ref(),
                )?;
            }
            Page::Help(screen) => pages::help(&mut document, *screen),
        }
        Ok(Reply::Document(document.marking(query)))
    }

    fn place(&mut self, record: Option<Position>) -> Vec<(&'static str, String)> {
        let (Source::Store(log), Some(record)) = (self.runs.source(), record) else {
            return Vec::new();
        };
        let mut place =
            log.place(record).unwrap_or_else(|error| vec![("proof", format!("FAILS: {error:#}"))]);
        if let Some(masker) = &self.masker {
            for (_, fact) in &mut place {
                *fact = masker.text(fact).into_owned();
            }
        }
        place
    }

    fn export(&mut self, id: &str, out: PathBuf) -> Result<String> {
        let extension =
            out.extension().and_then(|extension| extension.to_str()).unwrap_or_default();
        let format = Format::named(extension).unwrap_or_default();
        let search = Search { query: Query::run(id), ..Search::default() };
        let mask = self.masker.is_some();
        anyhow::ensure!(!out.exists(), "{} exists; name another file", out.display());
        let request = export::Request { search, out, format, mask, ..Default::default() };
        let exported = export::export(&mut *self.runs, &request, &|_, _| {})?;
        Ok(format!(
            "Exported to {}, {}",
            exported.out.display(),
            if mask { "masked" } else { "not masked" }
        ))
    }
}

fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(anyhow!("reading it failed, which is a bug in runproof")))
}

/// A new number for a request. It tells the reply to the latest request from replies to those that
/// it replaced.
pub fn ticket() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// Drops a value on another thread, since freeing a run of 50,000 steps takes longer than a frame.
pub fn discard(large: impl Send + 'static) {
    std::thread::spawn(move || drop(large));
}
