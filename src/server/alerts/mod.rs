//! Tells of sealed runs that break a rule, of objectives that are missed, and of witnesses that have
//! seen another history.
//!
//! What was told, and how far the seals were judged, is in the chain. So a restart, or another
//! server on the same chain, goes on where this one stopped, and there is no queue to overflow.
//!
//! Judging a large run takes seconds, so those have a watcher of their own and hold up no other alert.

mod alert;
mod backlog;
mod destination;
mod digests;
mod formats;
mod teller;
mod waiting;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ServerState;
use super::maintenance::guarded;
use super::stopping::Stoppable;
use crate::audit::AuditLog;
use crate::chain::Position;
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::check::metrics::Meter;
use crate::check::{Budget, Rules};
use crate::index::{Sealed, Sizes};
use alert::Alert;
use backlog::Backlog;
use destination::Destination;
use teller::{Teller, Telling};

/// The pause between rounds, which doubles up to the second figure while they fail.
const PAUSE: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));
/// Runs and objectives take turns of this length, so that a backlog of one does not silence the other.
const TURN: Duration = Duration::from_secs(2);
/// Progress is chained this often. After a crash the rest is judged again, and not told again.
const PROGRESS_EVERY: Duration = Duration::from_secs(60);

/// What one watcher is responsible for.
#[derive(Clone, Copy)]
struct Duty {
    /// Its name among the server's tasks.
    task: &'static str,
    /// The topic of the records that say how far it has got.
    progress_topic: &'static [u8],
    runs: Sizes,
}

/// It also tells of objectives and of witnesses.
const MAIN: Duty = Duty { task: "alerting", progress_topic: b"watch", runs: Sizes::Small };
const LARGE_RUNS: Duty =
    Duty { task: "alerting on large runs", progress_topic: b"watch large", runs: Sizes::Large };

/// Follows the seals, and keeps track of how far they were told.
struct Watcher {
    duty: Duty,
    state: Arc<ServerState>,
    teller: Teller,
    meter: Meter,
    /// Every seal up to this position was judged, and told unless it is in the backlog or waits.
    judged_to: Position,
    backlog: Backlog,
    recorded: (Position, Instant),
    next_objectives: Instant,
}

/// Starts the threads that judge sealed runs and send alerts, unless there is nobody to tell.
pub(super) fn start(state: &Arc<ServerState>, rules: Rules) -> Result<Vec<Stoppable>> {
    if Destination::all(&state.config.alerts)?.is_empty() {
        return Ok(Vec::new());
    }
    let rules = Arc::new(rules);
    let watchers = [Watcher::new(MAIN, state, &rules)?, Watcher::new(LARGE_RUNS, state, &rules)?];
    let spawn = |watcher: Watcher| Stoppable::spawn(move |stopping| watcher.run(&stopping));
    Ok(watchers.map(spawn).into())
}

impl Watcher {
    fn new(duty: Duty, state: &Arc<ServerState>, rules: &Arc<Rules>) -> Result<Self> {
        let log = AuditLog::open_as_indexed(&state.location, &state.config)?;
        let destinations = Destination::all(&state.config.alerts)?;
        let now = Instant::now();
        let mut watcher = Self {
            duty,
            state: Arc::clone(state),
            teller: Teller::new(Arc::clone(state), log, Arc::clone(rules), destinations),
            meter: Meter::new(rules.objectives.clone(), Duration::ZERO),
            judged_to: Position::ZERO,
            backlog: Backlog::default(),
            recorded: (Position::ZERO, now),
            next_objectives: now,
        };
        if watcher.progress_of(duty)?.is_none() {
            // The runs from before alerts were first set up are for `check`.
            let last = Position(watcher.teller.log.head()?.checkpoint.size - 1);
            watcher.judged_to = watcher.progress_of(MAIN)?.unwrap_or(last);
            watcher.write_progress()?;
        }
        Ok(watcher)
    }

    /// How far the chain says that a watcher has got, on any server.
    fn progress_of(&self, duty: Duty) -> Result<Option<Position>> {
        Ok(self.teller.log.latest_on(duty.progress_topic)?.map(|it| Position(it.count)))
    }

    fn run(mut self, stopping: &mpsc::Receiver<()>) {
        let mut pause = Duration::ZERO;
        let mut is_last = false;
        while !is_last {
            is_last = stopping.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
            let mut is_done = true;
            let outcome = guarded(|| self.round(is_last).map(|done| is_done = done));
            pause = match outcome {
                Err(_) => (2 * pause).clamp(2 * PAUSE.0, PAUSE.1),
                Ok(()) if is_done => PAUSE.0,
                Ok(()) => Duration::ZERO,
            };
            let failure = outcome.err().map(|error| format!("{error:#}"));
            let refusal = self.backlog.cause().or(self.teller.digests.refusal());
            self.state.health.note(self.duty.task, failure.as_deref().or(refusal));
        }
    }

    /// False if there is more to do at once.
    fn round(&mut self, is_last: bool) -> Result<bool> {
        let state = Arc::clone(&self.state);
        let turn = || {
            let end = Instant::now() + TURN;
            let leads = &state.leads;
            move || Instant::now() > end || !leads.load(Relaxed)
        };
        if !state.leads.load(Relaxed) {
            return Ok(true);
        }
        let known = self.progress_of(self.duty)?.unwrap_or_default();
        (self.judged_to, self.recorded.0) = (self.judged_to.max(known), known);
        let is_main = self.duty.runs == MAIN.runs;
        let of_conflicts = if is_main { self.tell_conflicts() } else { Ok(()) };
        if is_main {
            self.teller.log.help_index(&turn())?;
        }
        let of_backlog = self.retry(&turn()).and(self.end_waits(&turn()));
        let of_runs = self.judge_runs(&turn());
        let of_digests = self.teller.send_digests(&turn());
        let of_objectives = if is_main { self.judge_objectives(&turn()) } else { Ok(true) };
        if self.told_to() > self.recorded.0
            && (is_last || self.recorded.1.elapsed() > PROGRESS_EVERY)
        {
            self.write_progress()?;
        }
        of_backlog.and(of_digests).and(of_conflicts)?;
        Ok(of_runs? & of_objectives?)
    }

    /// Every seal up to this position was judged and told, so a restart can go on from there.
    fn told_to(&self) -> Position {
        self.backlog
            .first()
            .into_iter()
            .chain(self.teller.waiting.first())
            .chain(self.teller.digests.first())
            .min()
            .map_or(self.judged_to, |first| self.judged_to.min(Position(first.0 - 1)))
    }

    /// Goes through the backlog until an alert is refused again.
    fn retry(&mut self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        while let Some((seal, id)) = self.backlog.next().filter(|_| !interrupted()) {
            let mut telling = Telling::to(&self.teller.destinations);
            self.teller.judge_seal(&id, &mut telling)?;
            if telling.refusal.is_some() || telling.has_failed() {
                self.backlog.refused_again();
                break;
            }
            self.backlog.told(seal);
            self.put_aside(seal, &id, &mut telling);
        }
        Ok(())
    }

    /// Judges again the runs that the ledger sources have had time to settle.
    fn end_waits(&mut self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        for (seal, id) in self.teller.waiting.due().into_iter().take_while(|_| !interrupted()) {
            let mut telling = Telling::to(&self.teller.destinations);
            self.teller.judge_seal(&id, &mut telling)?;
            telling.failures.drain(..).flatten().next().map_or(Ok(()), Err)?;
            self.teller.waiting.remove(seal);
            self.put_aside(seal, &id, &mut telling);
        }
        Ok(())
    }

    /// Keeps a run of which something was refused or held back.
    fn put_aside(&mut self, seal: Position, id: &str, telling: &mut Telling) {
        if let Some(cause) = telling.refusal.take() {
            self.backlog.add(seal, id, cause);
        }
        if let Some(end) = telling.held_until.take() {
            self.teller.waiting.add(seal, id, end);
        }
        for (key, due, id) in telling.for_digests.drain(..) {
            self.teller.digests.add(key, due, seal, id);
        }
    }

    fn write_progress(&mut self) -> Result<()> {
        let topic = self.duty.progress_topic.into();
        let progress = Admin { topic, count: self.told_to().0, ..Admin::default() };
        self.teller.log.record(Action::Watch, progress)?;
        self.recorded = (self.told_to(), Instant::now());
        Ok(())
    }

    /// While one destination fails, the other is still told of a page of the runs that follow.
    fn judge_runs(&mut self, interrupted: &dyn Fn() -> bool) -> Result<bool> {
        if self.backlog.is_full() {
            return Ok(true);
        }
        let mut telling = Telling::to(&self.teller.destinations);
        let page = self.teller.log.sealed_after(self.judged_to)?;
        for Sealed { seal, id, size } in &page {
            if telling.failures.iter().all(Option::is_some)
                || (!telling.has_failed() && interrupted())
            {
                break;
            }
            if *size == self.duty.runs {
                self.teller.judge_seal(id, &mut telling)?;
                self.put_aside(*seal, id, &mut telling);
            }
            if !telling.has_failed() {
                self.judged_to = *seal;
            }
        }
        telling.failures.into_iter().flatten().next().map_or(Ok(page.is_empty()), Err)
    }

    fn judge_objectives(&mut self, interrupted: &dyn Fn() -> bool) -> Result<bool> {
        let began = Instant::now();
        if self.teller.rules.objectives.is_empty() || began < self.next_objectives {
            return Ok(true);
        } else if !self.meter.follow(&mut self.teller.log, interrupted)? {
            return Ok(false);
        }
        let budgets = self.meter.budgets();
        // Adding up a long window takes a while, and must not take most of the time.
        self.next_objectives = Instant::now() + (4 * began.elapsed()).min(PAUSE.1);
        let outcomes: Vec<_> =
            (0..self.teller.destinations.len()).map(|at| self.tell_changes(at, &budgets)).collect();
        outcomes.into_iter().collect::<Result<()>>().map(|()| true)
    }

    /// Each destination is told once of each witness that has seen another history.
    fn tell_conflicts(&mut self) -> Result<()> {
        let mut outcome = Ok(());
        for (record, what) in self.teller.log.conflicts()? {
            let alert =
                Alert::of_conflict(&self.teller.log.head()?.checkpoint.origin, record, &what);
            for at in 0..self.teller.destinations.len() {
                let topic = self.teller.destinations[at].topic(&alert.id);
                if self.teller.log.latest_on(&topic)?.is_none() {
                    let told = Admin { topic: topic.into(), ..Admin::default() };
                    outcome = outcome.and(self.teller.tell(at, &alert, vec![told]));
                }
            }
        }
        outcome
    }

    /// An objective is told once when it is missed, and once when it no longer is.
    fn tell_changes(&mut self, destination: usize, budgets: &[Budget]) -> Result<()> {
        let topic = self.teller.destinations[destination].topic("objectives");
        let mut known = self
            .teller
            .log
            .latest_on(&topic)?
            .unwrap_or(Admin { topic: topic.into(), ..Admin::default() });
        let missed: Vec<String> =
            budgets.iter().filter(|it| it.is_missed()).map(Budget::title).collect();
        let newly = missed.iter().filter(|title| !known.missed.contains(title));
        let changed: Vec<String> =
            newly.chain(known.missed.iter().filter(|it| !missed.contains(it))).cloned().collect();
        let origin = self.teller.log.head()?.checkpoint.origin;
        for title in changed {
            known.missed.retain(|other| *other != title);
            known.missed.extend(missed.contains(&title).then(|| title.clone()));
            known.count += 1;
            let budget = budgets.iter().find(|budget| budget.title() == title);
            self.teller.tell(
                destination,
                &Alert::of_objective(&origin, known.count, &title, budget),
                vec![known.clone()],
            )?;
        }
        Ok(())
    }
}
