//! The thread that follows behind the writer: it indexes, seals, expires and records refusals.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::{ServerState, health};
use crate::audit::{AuditLog, ChainEnd};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::index::Sizes;
use crate::text::count;

/// The least time between rounds, so that a trickle of spans does not commit the index for each.
const PAUSE: Duration = Duration::from_millis(200);
/// The most, so that timers fire and other processes' records are taken in. It grows from the first
/// figure to the second while nothing comes.
const TICK: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(5));
/// Under steady load indexing never runs out of work, so it makes way for sealing after this long.
const TURN: Duration = Duration::from_secs(3);
/// Memory held for runs in flight is given back after this long without any.
const REST_AFTER: Duration = Duration::from_secs(30);
/// Refusals are chained at most this often.
const REFUSALS_EVERY: Duration = Duration::from_secs(60);
/// Expiry runs ten times within `retention.max_age`, but within these bounds.
const EXPIRY_EVERY: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(600));

/// An index that lacks this many records at the start is worth telling the operator of.
const LARGE_BACKLOG: u64 = 1_000;
/// The text index's checksums are read this often, but for no more than one part in so many of the time.
const CHECK_EVERY: Duration = Duration::from_secs(5);
const CHECK_PAUSE_FACTOR: u32 = 500;

/// The handle of that thread.
pub(super) struct Maintenance {
    thread: JoinHandle<Result<()>>,
    flags: Arc<Flags>,
}

#[derive(Default)]
struct Flags {
    woken: AtomicBool,
    stopping: AtomicBool,
}

/// Tells the thread that something was stored.
#[derive(Clone)]
pub(super) struct Waker(Thread, Arc<Flags>);

impl Waker {
    pub fn wake(&self) {
        if !self.1.woken.swap(true, Relaxed) {
            self.0.unpark();
        }
    }
}

impl Maintenance {
    pub fn start(log: AuditLog, state: Arc<ServerState>) -> Self {
        let flags = Arc::new(Flags::default());
        let now = Instant::now();
        let jobs = Jobs {
            log,
            state,
            flags: Arc::clone(&flags),
            next_refusals: now,
            next_expiry: now,
            next_check: now,
            expiry_waits: None,
            woken_at: now,
            seen: ChainEnd::default(),
        };
        Self { thread: thread::spawn(|| jobs.run()), flags }
    }

    pub fn waker(&self) -> Waker {
        Waker(self.thread.thread().clone(), Arc::clone(&self.flags))
    }

    pub fn finish(self) -> Result<()> {
        self.flags.stopping.store(true, Relaxed);
        self.thread.thread().unpark();
        self.thread.join().unwrap_or_else(|_| Err(panicked()))
    }
}

/// Runs a job, and turns a panic into an error, so that the thread goes on.
pub(super) fn guarded(job: impl FnOnce() -> Result<()>) -> Result<()> {
    catch_unwind(AssertUnwindSafe(job)).unwrap_or_else(|_| Err(panicked()))
}

fn panicked() -> anyhow::Error {
    anyhow!("it panicked, which is a bug in runproof")
}

/// What the thread keeps from one round of its jobs to the next.
struct Jobs {
    log: AuditLog,
    state: Arc<ServerState>,
    flags: Arc<Flags>,
    next_refusals: Instant,
    next_expiry: Instant,
    next_check: Instant,
    /// What the operator was last told of why expiry waits.
    expiry_waits: Option<String>,
    woken_at: Instant,
    /// The chain's end, one round ago.
    seen: ChainEnd,
}

type Job = (&'static str, fn(&mut Jobs) -> Result<()>);

impl Jobs {
    fn run(mut self) -> Result<()> {
        const JOBS: [Job; 7] = [
            (health::READING, Jobs::watch_for_rollback),
            (health::SIGNING, Jobs::stand_for_lead),
            ("checking the text index", Jobs::check_text),
            ("indexing", Jobs::index),
            ("sealing", Jobs::seal),
            ("expiry", Jobs::expire),
            ("recording refusals", Jobs::record_refusals),
        ];
        if let Ok(records @ LARGE_BACKLOG..) = self.log.unindexed() {
            tracing::info!(
                records,
                "the index is being built; searches wait for it, and senders do not"
            );
        }
        while !self.flags.stopping.load(Relaxed) {
            let began = Instant::now();
            if self.flags.woken.swap(false, Relaxed) {
                self.woken_at = began;
            } else if self.woken_at.elapsed() > REST_AFTER {
                self.log.clear_cache();
            }
            for (name, job) in JOBS {
                let failure = guarded(|| job(&mut self)).err();
                let is_cut_off = name == health::READING && failure.is_some();
                self.state.health.note(name, failure);
                if is_cut_off {
                    self.state.leads.store(false, Relaxed);
                    break;
                }
            }
            let tick = (self.woken_at.elapsed() / 8).clamp(TICK.0, TICK.1);
            thread::park_timeout(tick.saturating_sub(began.elapsed()));
            if !self.flags.stopping.load(Relaxed) {
                thread::sleep(PAUSE.saturating_sub(began.elapsed()));
            }
        }
        self.next_refusals = Instant::now();
        self.record_refusals()?;
        self.log.refresh()?;
        if self.log.leads()? {
            self.log.seal_finished()?;
        }
        self.log.record(Action::Stop, Admin::default())?;
        self.log.refresh()
    }

    /// Says when a job has had its turn.
    fn turn(&self) -> impl Fn() -> bool + use<> {
        let flags = Arc::clone(&self.flags);
        let end = Instant::now() + TURN;
        move || flags.stopping.load(Relaxed) || Instant::now() >= end
    }

    fn stand_for_lead(&mut self) -> Result<()> {
        let leads = self.log.check_key().and_then(|()| self.log.leads());
        self.state.leads.store(*leads.as_ref().unwrap_or(&false), Relaxed);
        leads.map(drop)
    }

    /// After a fail-over to a replica that lagged, what was acknowledged may be gone.
    fn watch_for_rollback(&mut self) -> Result<()> {
        let had = self.seen.size;
        if !self.log.still_extends(&mut self.seen)? {
            tracing::error!(
                "the chain was rolled back: it had {had} records, and the latest of those are gone"
            );
        }
        Ok(())
    }

    fn index(&mut self) -> Result<()> {
        let began = Instant::now();
        let has_news = self.log.unindexed()? > 0;
        self.log.keep_up(&self.turn())?;
        if has_news {
            self.state.timings.index.observe(began.elapsed().as_secs_f64());
        }
        self.log.index_fault().map_or(Ok(()), |fault| Err(anyhow!("{fault}")))
    }

    /// A search reads only the parts that it needs, and damage there makes it miss runs.
    fn check_text(&mut self) -> Result<()> {
        let began = Instant::now();
        if began < self.next_check {
            return Ok(());
        }
        let checked = self.log.mend_text_index();
        self.next_check = Instant::now() + CHECK_EVERY.max(CHECK_PAUSE_FACTOR * began.elapsed());
        checked
    }

    fn seal(&mut self) -> Result<()> {
        let began = Instant::now();
        if self.state.leads.load(Relaxed)
            && let runs @ 1.. = self.log.seal_quiet(Sizes::Small, &self.turn())?
        {
            self.state.timings.seal.observe(began.elapsed().as_secs_f64());
            tracing::debug!(runs, "sealed");
        }
        Ok(())
    }

    fn expire(&mut self) -> Result<()> {
        let is_due = self.state.leads.load(Relaxed) && Instant::now() >= self.next_expiry;
        if !is_due {
            return Ok(());
        }
        let age = self.log.config().retention.max_age.map_or(Duration::MAX, |age| age.0);
        self.next_expiry = Instant::now() + (age / 10).clamp(EXPIRY_EVERY.0, EXPIRY_EVERY.1);
        self.log.tick()?;
        let erased = self.log.expire()?;
        if let Some(why) =
            erased.waiting.as_ref().filter(|why| self.expiry_waits.as_ref() != Some(why))
        {
            tracing::warn!("expiry waits: {why}");
            self.expiry_waits.clone_from(&erased.waiting);
        }
        if erased.records > 0 {
            tracing::info!(
                "retention erased {} ({})",
                count(erased.runs.len(), "run"),
                count(erased.records, "record")
            );
            // There may be more than one plan takes.
            self.next_expiry = Instant::now();
        }
        Ok(())
    }

    fn record_refusals(&mut self) -> Result<()> {
        if Instant::now() < self.next_refusals {
            return Ok(());
        }
        let mut failure = Ok(());
        for (why, count) in self.state.refusals.take() {
            self.next_refusals = Instant::now() + REFUSALS_EVERY;
            if let Err(error) = self
                .log
                .record(Action::Refusal, Admin { why: why.clone(), count, ..Admin::default() })
            {
                self.state.refusals.add(why, count);
                failure = Err(error);
            }
        }
        failure
    }
}
