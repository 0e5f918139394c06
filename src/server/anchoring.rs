//! Has the witnesses and the timestamping authority sign the head, on a timer.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::ServerState;
use super::maintenance::guarded;
use super::stopping::Stoppable;
use crate::audit::{Answered, AuditLog, Outsiders};

/// The least pause between rounds, and the pause of a server that does not lead.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);

/// What the thread keeps from one round to the next.
struct Rounds {
    log: AuditLog,
    outsiders: Outsiders,
    /// The attestations that it has chained. They are no news, or an idle log would never rest.
    own_records: u64,
    /// How much news there was when each outsider last signed.
    signed: HashMap<String, u64>,
}

/// Starts the thread, unless there are no outsiders. It is one of its own, so that an outsider who is
/// down holds up nothing else.
pub(super) fn start(state: &Arc<ServerState>, outsiders: Outsiders) -> Result<Option<Stoppable>> {
    if outsiders.is_empty() {
        return Ok(None);
    }
    let log = AuditLog::open_as_indexed(&state.location, &state.config)?;
    let mut rounds = Rounds { log, outsiders, own_records: 0, signed: HashMap::new() };
    let state = Arc::clone(state);
    Ok(Some(Stoppable::spawn(move |stopping| {
        let (mut pause, mut is_last) = (SHORTEST_PAUSE, false);
        while !is_last {
            is_last = stopping.recv_timeout(pause) != Err(RecvTimeoutError::Timeout);
            pause = SHORTEST_PAUSE;
            if state.leads.load(Relaxed) {
                state.health.note("anchoring", guarded(|| rounds.round()).err());
                rounds.log.clear_cache();
                pause = pause.max(state.config.checkpoints.every.0);
            }
        }
    })))
}

impl Rounds {
    fn round(&mut self) -> Result<()> {
        let news = self.log.head()?.checkpoint.size.saturating_sub(self.own_records);
        let due = self.outsiders.only(|name| self.signed.get(name) != Some(&news));
        if due.is_empty() {
            return Ok(());
        }
        let anchored = self.log.anchor(&due)?;
        self.own_records += u64::from(anchored.attestation.stated_time().is_some());
        let signed =
            anchored.replies.iter().filter(|it| matches!(it.answered, Answered::Signed { .. }));
        self.signed.extend(signed.map(|reply| (reply.name.clone(), news)));
        let faults = Vec::from_iter(anchored.replies.iter().filter_map(|reply| reply.fault()));
        ensure!(faults.is_empty(), "{}", faults.join("; "));
        Ok(())
    }
}
