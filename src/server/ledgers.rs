//! Reads the `[[ledger]]` sources on their timers. Each has a thread, so that one that hangs holds
//! up no other.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::ServerState;
use super::maintenance::guarded;
use crate::audit::AuditLog;
use crate::config::LedgerSource;
use crate::mask::Masker;

/// The least pause between reads, and the pause of a server that does not lead.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

/// Keeps the threads going until it is dropped. Nobody waits for them, since an import that is cut
/// off counts for nothing, and is made again.
pub(super) struct LedgerReaders {
    _going: Vec<mpsc::Sender<()>>,
}

impl LedgerReaders {
    pub fn start(state: &Arc<ServerState>, sources: Vec<LedgerSource>) -> Result<Self> {
        let start = |source: LedgerSource| {
            let mut log = AuditLog::open_as_indexed(&state.location, &state.config)?;
            let masker = Masker::for_display(&state.config)?;
            let state = Arc::clone(state);
            let job: &str = format!("reading the ledger {}", source.name).leak();
            let (going, stopping) = mpsc::channel();
            thread::spawn(move || {
                let mut pause = Duration::ZERO;
                while stopping.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                    pause = SHORTEST_PAUSE;
                    if state.leads.load(Relaxed) {
                        state.health.note(job, guarded(|| read(&mut log, &source, &masker)).err());
                        log.clear_cache();
                        pause = pause.max(source.every.0);
                    }
                }
            });
            Ok(going)
        };
        Ok(Self { _going: sources.into_iter().map(start).collect::<Result<_>>()? })
    }
}

/// What is logged is masked, since it may quote a row.
fn read(log: &mut AuditLog, source: &LedgerSource, masker: &Masker) -> Result<()> {
    let synced = log.sync_ledger(source);
    for notice in &synced.notices {
        if synced.imports.is_empty() {
            tracing::debug!(ledger = source.name, "{}", masker.text(notice));
        } else {
            tracing::info!(ledger = source.name, "{}", masker.text(notice));
        }
    }
    tracing::debug!(ledger = source.name, rows = synced.rows, "read");
    ensure!(synced.errors.is_empty(), "{}", masker.text(&synced.errors.join("; ")));
    Ok(())
}
