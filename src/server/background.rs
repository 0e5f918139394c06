//! The threads for work that takes seconds, and that must not delay indexing and sealing: one
//! reads and seals large runs, and one packs.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Result;

use super::ServerState;
use super::maintenance::guarded;
use crate::audit::{AuditLog, ChainEnd, Rewrite, Threshold};
use crate::index::Sizes;

/// The pause between rounds. It grows from the first figure to the second while nothing is chained.
const PAUSE: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));
/// The pause after a failure.
const AFTER_FAILURE: Duration = Duration::from_secs(10);
/// A server that has received nothing for this long is idle, and packs all that is worth it.
const IDLE: Duration = Duration::from_secs(1);
/// A busy one looks this often for a full stretch.
const FULL_EVERY: Duration = Duration::from_secs(2);
/// A round that took this long has probably used much memory.
const LARGE_WORK: Duration = Duration::from_millis(200);
/// A stop begins no stretch after this long. The next start packs the rest.
const STOPPING_TIME: Duration = Duration::from_secs(3);

/// The handles of those threads.
pub(super) struct Background {
    state: Arc<ServerState>,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

/// One of those threads, from round to round.
struct Worker {
    state: Arc<ServerState>,
    stopping: Arc<AtomicBool>,
    log: AuditLog,
    /// The chain's end at the last round, and since when it has been there.
    end: (ChainEnd, Instant),
    /// The spans, logs and rows in the chain at the last round, and since when there were so many.
    received: (u64, Instant),
    /// The chain's size when nothing more was worth packing.
    packed_at: Option<u64>,
    next_full: Instant,
    /// Packing has freed room that was not yet given back.
    has_freed: bool,
}

type Job = (&'static str, fn(&mut Worker) -> Result<()>);

impl Background {
    pub fn start(state: &Arc<ServerState>) -> Result<Self> {
        const JOBS: [Job; 2] =
            [("reading large runs", Worker::large_runs), ("packing", Worker::pack)];
        let stopping = Arc::new(AtomicBool::new(false));
        let mut threads = Vec::new();
        for job in JOBS {
            let now = Instant::now();
            let worker = Worker {
                log: AuditLog::open_as_indexed(&state.location, &state.config)?,
                state: Arc::clone(state),
                stopping: Arc::clone(&stopping),
                end: (ChainEnd::default(), now),
                received: (0, now),
                packed_at: None,
                next_full: now,
                has_freed: false,
            };
            threads.push(thread::spawn(move || worker.run(job)));
        }
        Ok(Self { state: Arc::clone(state), stopping, threads })
    }

    /// Ends the threads, lets `last_work` finish the chain, and packs what that has left.
    pub fn finish(self, last_work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.stopping.store(true, Relaxed);
        for thread in self.threads {
            thread.thread().unpark();
            // Each of its jobs is guarded.
            _ = thread.join();
        }
        last_work()?;
        let ServerState { location, config, leads, .. } = &*self.state;
        if leads.load(Relaxed) {
            let end = Instant::now() + STOPPING_TIME;
            AuditLog::open_as_indexed(location, config)?.tidy(&|| Instant::now() > end);
        }
        Ok(())
    }
}

impl Worker {
    fn run(mut self, (name, job): Job) {
        let mut pause = PAUSE.0;
        loop {
            thread::park_timeout(pause);
            if self.stopping.load(Relaxed) {
                return;
            }
            let began = Instant::now();
            let failure = guarded(|| self.look_at_chain().and_then(|()| job(&mut self))).err();
            self.log.clear_cache();
            if began.elapsed() > LARGE_WORK {
                // The allocator would keep what this thread has freed until the thread asks again.
                mimalloc::collect(true);
            }
            let usual = (self.end.1.elapsed() / 8).clamp(PAUSE.0, PAUSE.1);
            pause = if failure.is_some() { AFTER_FAILURE } else { usual };
            self.state.health.note(name, failure);
        }
    }

    fn look_at_chain(&mut self) -> Result<()> {
        let before = self.end.0.size;
        self.log.still_extends(&mut self.end.0)?;
        if self.end.0.size != before {
            self.end.1 = Instant::now();
        }
        Ok(())
    }

    fn is_stopping(&self) -> impl Fn() -> bool + use<> {
        let stopping = Arc::clone(&self.stopping);
        move || stopping.load(Relaxed)
    }

    fn large_runs(&mut self) -> Result<()> {
        self.log.read_deferred(&self.is_stopping())?;
        if self.state.leads.load(Relaxed) {
            self.log.seal_quiet(Sizes::Large, &self.is_stopping())?;
        }
        Ok(())
    }

    fn pack(&mut self) -> Result<()> {
        let size = self.end.0.size;
        if !self.state.leads.load(Relaxed) || self.packed_at == Some(size) {
            return Ok(());
        }
        let received = self.log.received()?;
        if received != self.received.0 {
            self.received = (received, Instant::now());
        }
        // While the index is behind, the runs are not known, and the time is better spent on that.
        if self.received.1.elapsed() >= IDLE && self.log.unindexed()? == 0 {
            self.has_freed |= self.log.pack(Threshold::Worthwhile, &self.is_stopping())?;
            if self.has_freed {
                self.log.release_space(Rewrite::IfQuick)?;
            }
            (self.packed_at, self.has_freed) = (Some(size), false);
        } else if Instant::now() >= self.next_full {
            self.has_freed |= self.log.pack(Threshold::FullStretch, &self.is_stopping())?;
            self.next_full = Instant::now() + FULL_EVERY;
        }
        Ok(())
    }
}
