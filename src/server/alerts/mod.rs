//! Tells of sealed runs that break a rule, and of objectives that are missed.
//!
//! What was told, and how far the seals were judged, is in the chain. So a restart, or another
//! server on the same chain, goes on where this one stopped, and there is no queue to overflow.

mod alert;
mod backlog;
mod waiting;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ServerState;
use super::health::Count;
use super::maintenance::guarded;
use crate::audit::{AuditLog, Runs};
use crate::chain::Position;
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::check::metrics::Meter;
use crate::check::{Budget, Grade, Judged, Rules};
use crate::mask::Masker;
use crate::text::Time;
use alert::{Alert, Destination, Refused};
use backlog::Backlog;
use waiting::Waiting;

/// The pause between rounds, which doubles up to the second figure while they fail.
const PAUSE: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));
/// Runs and objectives take turns of this length, so that a backlog of one does not silence the other.
const TURN: Duration = Duration::from_secs(2);
/// Progress is chained this often. After a crash the rest is judged again, and not told again.
const PROGRESS_EVERY: Duration = Duration::from_secs(60);
/// A stop waits this long for an alert that is under way.
const STOPPING_TIME: Duration = Duration::from_secs(5);
const PROGRESS_TOPIC: &[u8] = b"watch";

/// The handle of the thread that judges sealed runs and sends alerts.
pub(super) struct Alerts {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

struct Watcher {
    state: Arc<ServerState>,
    log: AuditLog,
    rules: Rules,
    destinations: Vec<Destination>,
    meter: Meter,
    /// Every seal up to this position was judged, and told unless it is in the backlog or waiting.
    judged_to: Position,
    backlog: Backlog,
    waiting: Waiting,
    recorded: (Position, Instant),
    next_objectives: Instant,
}

/// What has gone wrong while some runs' alerts were told.
struct Telling {
    /// For each destination. One that has failed is not tried again meanwhile.
    failures: Vec<Option<anyhow::Error>>,
    refusal: Option<String>,
    /// The time until which a run's doubts are held back.
    held_until: Option<Time>,
}

impl Telling {
    fn to(destinations: &[Destination]) -> Self {
        Self {
            failures: destinations.iter().map(|_| None).collect(),
            refusal: None,
            held_until: None,
        }
    }

    fn has_failed(&self) -> bool {
        self.failures.iter().any(Option::is_some)
    }
}

impl Alerts {
    /// `None` if the settings name nobody to tell.
    pub fn start(state: &Arc<ServerState>, rules: Rules) -> Result<Option<Self>> {
        let destinations = Destination::all(&state.config.alerts)?;
        if destinations.is_empty() {
            return Ok(None);
        }
        let log = AuditLog::open_as_indexed(&state.location, &state.config)?;
        let meter = Meter::new(rules.objectives.clone(), Duration::ZERO);
        let now = Instant::now();
        let state = Arc::clone(state);
        let mut watch = Watcher {
            state,
            log,
            rules,
            destinations,
            meter,
            judged_to: Position::ZERO,
            backlog: Backlog::default(),
            waiting: Waiting::default(),
            recorded: (Position::ZERO, now),
            next_objectives: now,
        };
        // The runs from before alerts were first set up are for `check`.
        if watch.log.latest_on(PROGRESS_TOPIC)?.is_none() {
            watch.judged_to = Position(watch.log.head()?.checkpoint.size - 1);
            watch.write_progress()?;
        }
        let (stop, stopping) = mpsc::channel();
        Ok(Some(Self { stop, thread: thread::spawn(move || watch.run(&stopping)) }))
    }

    pub fn finish(self) {
        drop(self.stop);
        let began = Instant::now();
        while !self.thread.is_finished() && began.elapsed() < STOPPING_TIME {
            thread::sleep(Duration::from_millis(10));
        }
    }
}

impl Watcher {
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
            self.state.health.note("alerting", failure.as_deref().or(self.backlog.cause()));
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
        let known = self
            .log
            .latest_on(PROGRESS_TOPIC)?
            .map_or(Position::ZERO, |progress| Position(progress.count));
        (self.judged_to, self.recorded.0) = (self.judged_to.max(known), known);
        self.log.advance(&turn())?;
        let of_backlog = self.retry(&turn()).and(self.end_waits(&turn()));
        let of_runs = self.judge_runs(&turn());
        let of_objectives = self.judge_objectives(&turn());
        if self.told_to() > self.recorded.0
            && (is_last || self.recorded.1.elapsed() > PROGRESS_EVERY)
        {
            self.write_progress()?;
        }
        of_backlog?;
        Ok(of_runs? & of_objectives?)
    }

    /// Every seal up to this position was judged and told, so a restart can go on from there.
    fn told_to(&self) -> Position {
        self.backlog
            .first()
            .into_iter()
            .chain(self.waiting.first())
            .min()
            .map_or(self.judged_to, |first| self.judged_to.min(Position(first.0 - 1)))
    }

    /// Goes through the backlog until an alert is refused again.
    fn retry(&mut self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        while let Some((seal, id)) = self.backlog.next().filter(|_| !interrupted()) {
            let mut telling = Telling::to(&self.destinations);
            self.judge_seal(&id, &mut telling)?;
            if telling.refusal.is_some() || telling.has_failed() {
                self.backlog.refused_again();
                break;
            }
            self.backlog.told(seal);
        }
        Ok(())
    }

    /// Judges again the runs that the ledger sources have had time to settle.
    fn end_waits(&mut self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        for (seal, id) in self.waiting.due().into_iter().take_while(|_| !interrupted()) {
            let mut telling = Telling::to(&self.destinations);
            self.judge_seal(&id, &mut telling)?;
            telling.failures.drain(..).flatten().next().map_or(Ok(()), Err)?;
            self.waiting.remove(seal);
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
            self.waiting.add(seal, id, end);
        }
    }

    fn write_progress(&mut self) -> Result<()> {
        let progress =
            Admin { topic: PROGRESS_TOPIC.into(), count: self.told_to().0, ..Admin::default() };
        self.log.record(Action::Watch, progress)?;
        self.recorded = (self.told_to(), Instant::now());
        Ok(())
    }

    /// While one destination fails, the other is still told of a page of the runs that follow.
    fn judge_runs(&mut self, interrupted: &dyn Fn() -> bool) -> Result<bool> {
        if self.backlog.is_full() {
            return Ok(true);
        }
        let mut telling = Telling::to(&self.destinations);
        let page = self.log.sealed_after(self.judged_to, Time(0))?;
        for (position, id) in &page {
            if telling.failures.iter().all(Option::is_some)
                || (!telling.has_failed() && interrupted())
            {
                break;
            }
            self.judge_seal(id, &mut telling)?;
            self.put_aside(*position, id, &mut telling);
            if !telling.has_failed() {
                self.judged_to = *position;
            }
        }
        telling.failures.into_iter().flatten().next().map_or(Ok(page.is_empty()), Err)
    }

    /// A run that comes late makes the one after it the duplicate, so that is judged too.
    fn judge_seal(&mut self, id: &str, telling: &mut Telling) -> Result<()> {
        for later in self.judge_run(id, telling)? {
            self.judge_run(&later, telling)?;
        }
        Ok(())
    }

    /// Gives the later runs that repeat its effects.
    fn judge_run(&mut self, id: &str, telling: &mut Telling) -> Result<Vec<String>> {
        let Some((first_seal, run)) = self.log.sealed_run(id)? else { return Ok(Vec::new()) };
        let later = run.ledger.iter().flat_map(|effect| effect.repeated_in.clone()).collect();
        let (mut judged, _) = Judged::new(&run, &self.rules, None);
        judged.record_opinions(&run, &mut self.log)?;
        let held_until = self.waiting.end_for(&run.ledger, &self.state.config);
        telling.held_until = telling.held_until.max(held_until);
        let least = if held_until.is_some() { Grade::Error } else { Grade::Undecided };
        judged.findings.retain(|breach| breach.severity <= least);
        if !judged.findings.is_empty() {
            judged.mask(run, &Masker::for_display(&self.state.config)?);
        }
        let origin = self.log.head()?.checkpoint.origin;
        for breach in &judged.findings {
            let alert = Alert::of_run(&origin, first_seal, &judged.correlation_id, breach);
            for (at, failure) in
                telling.failures.iter_mut().enumerate().filter(|(_, failure)| failure.is_none())
            {
                let topic = self.destinations[at].topic(&alert.id);
                if self.log.latest_on(&topic)?.is_none() {
                    let told = Admin {
                        topic: topic.into(),
                        seals: vec![first_seal.0],
                        ..Admin::default()
                    };
                    match self.tell(at, &alert, told) {
                        Err(error) if error.is::<Refused>() => {
                            telling.refusal = Some(error.to_string())
                        }
                        outcome => *failure = outcome.err(),
                    }
                }
            }
        }
        Ok(later)
    }

    fn judge_objectives(&mut self, interrupted: &dyn Fn() -> bool) -> Result<bool> {
        let began = Instant::now();
        if self.rules.objectives.is_empty() || began < self.next_objectives {
            return Ok(true);
        } else if !self.meter.follow(&mut self.log, interrupted)? {
            return Ok(false);
        }
        let budgets = self.meter.budgets();
        // Adding up a long window takes a while, and must not take most of the time.
        self.next_objectives = Instant::now() + (4 * began.elapsed()).min(PAUSE.1);
        let outcomes: Vec<_> =
            (0..self.destinations.len()).map(|at| self.tell_changes(at, &budgets)).collect();
        outcomes.into_iter().collect::<Result<()>>().map(|()| true)
    }

    /// An objective is told once when it is missed, and once when it no longer is.
    fn tell_changes(&mut self, destination: usize, budgets: &[Budget]) -> Result<()> {
        let topic = self.destinations[destination].topic("objectives");
        let mut known = self
            .log
            .latest_on(&topic)?
            .unwrap_or(Admin { topic: topic.into(), ..Admin::default() });
        let missed: Vec<String> =
            budgets.iter().filter(|it| it.is_missed()).map(Budget::title).collect();
        let newly = missed.iter().filter(|title| !known.missed.contains(title));
        let changed: Vec<String> =
            newly.chain(known.missed.iter().filter(|it| !missed.contains(it))).cloned().collect();
        let origin = self.log.head()?.checkpoint.origin;
        for title in changed {
            known.missed.retain(|other| *other != title);
            known.missed.extend(missed.contains(&title).then(|| title.clone()));
            known.count += 1;
            let budget = budgets.iter().find(|budget| budget.title() == title);
            self.tell(
                destination,
                &Alert::of_objective(&origin, known.count, &title, budget),
                known.clone(),
            )?;
        }
        Ok(())
    }

    fn tell(&mut self, destination: usize, alert: &Alert, record: Admin) -> Result<()> {
        self.destinations[destination].send(alert)?;
        self.state.health.add([(Count::Alerts, 1)]);
        self.log.record(Action::Alert, Admin { why: alert.rule.clone(), ..record }).map(drop)
    }
}
