//! Ends a thread that talks to others, who must not be able to keep the server from stopping.

use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

/// A stop waits this long for the thread's last round.
const STOPPING_TIME: Duration = Duration::from_secs(5);

/// The handle of such a thread.
pub(super) struct Stoppable {
    stop: mpsc::Sender<()>,
    thread: JoinHandle<()>,
}

impl Stoppable {
    /// `work` gets a channel that is closed when it is to end.
    pub fn spawn(work: impl FnOnce(Receiver<()>) + Send + 'static) -> Self {
        let (stop, stopping) = mpsc::channel();
        Self { stop, thread: thread::spawn(move || work(stopping)) }
    }

    pub fn finish(self) {
        drop(self.stop);
        let began = Instant::now();
        while !self.thread.is_finished() && began.elapsed() < STOPPING_TIME {
            thread::sleep(Duration::from_millis(10));
        }
    }
}
