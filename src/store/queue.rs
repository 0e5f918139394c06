//! Group commit: one thread writes whatever has queued, with one sync for all of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::{Batch, Result, Stored, Writer};
use crate::config::limits;

/// A commit takes no further batch once it holds this much, which bounds the wait of each sender.
const COMMIT_BYTES: usize = 16 * 1024 * 1024;

/// A batch that has used up its wait in the queue still tries for the lock this long.
const LEAST_WAIT: Duration = Duration::from_millis(100);

/// Called once the batch is durable, or with the reason why none of it was stored.
type Reply = Box<dyn FnOnce(Result<Stored, &str>) + Send>;

/// A batch that waits to be written.
struct Job {
    batch: Batch,
    reply: Reply,
    submitted: Instant,
}

/// The queue of batches for the writing thread. The caller bounds the bytes that it has submitted
/// and not yet seen answered.
pub struct Queue {
    jobs: Option<mpsc::Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Queue {
    pub fn start(mut writer: Writer) -> Self {
        let (jobs, waiting) = mpsc::channel::<Job>();
        let thread = std::thread::spawn(move || {
            while let Ok(first) = waiting.recv() {
                let mut bytes = first.batch.bytes();
                let mut group = vec![first];
                while bytes < COMMIT_BYTES
                    && let Ok(next) = waiting.try_recv()
                {
                    bytes += next.batch.bytes();
                    group.push(next);
                }
                commit(&mut writer, group);
            }
        });
        Self { jobs: Some(jobs), thread: Some(thread) }
    }

    pub fn submit(&self, batch: Batch, reply: impl FnOnce(Result<Stored, &str>) + Send + 'static) {
        let job = Job { batch, reply: Box::new(reply), submitted: Instant::now() };
        let refused = self.jobs.as_ref().and_then(|jobs| jobs.send(job).err());
        if let Some(mpsc::SendError(Job { reply, .. })) = refused {
            reply(Err("the writer has stopped"));
        }
    }
}

/// Dropping the queue finishes what was submitted.
impl Drop for Queue {
    fn drop(&mut self) {
        self.jobs = None;
        // A panic there was already printed, and its senders were told to try again.
        _ = self.thread.take().map(JoinHandle::join);
    }
}

fn commit(writer: &mut Writer, group: Vec<Job>) {
    let write = || {
        // The time in the queue counts, since a sender waits only ten seconds in all.
        let left = limits::RECEIVER_BUSY_WAIT.saturating_sub(group[0].submitted.elapsed());
        writer.set_wait(left.max(LEAST_WAIT))?;
        writer.append(|append| {
            append.expect_items(group.iter().map(|job| &job.batch))?;
            group.iter().map(|job| append.push_batch(&job.batch)).collect()
        })
    };
    let outcome: Result<Vec<Stored>, String> = match catch_unwind(AssertUnwindSafe(write)) {
        Ok(written) => Result::map_err(written, |error: super::Error| error.to_string()),
        Err(_) => Err("the writer panicked, which is a bug in runproof".to_owned()),
    };
    for (at, Job { reply, .. }) in group.into_iter().enumerate() {
        reply(outcome.as_ref().map(|stored| stored[at]).map_err(String::as_str));
    }
}
