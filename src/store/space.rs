//! Gives back to the file system the room that packing and erasure have freed, and empties the
//! write-ahead log.

use std::time::{Duration, Instant};

use super::engine::try_to_empty_log;
use super::{Error, Result, Store, Writer};
use crate::config::limits;

/// The pages that one transaction gives back. Senders wait for it.
const PAGES_IN_STEP: &str = "PRAGMA incremental_vacuum(4096)";
/// The pause in which waiting senders get the lock.
const BETWEEN_STEPS: Duration = Duration::from_millis(5);
/// A file from before format 3 cannot shrink until it is written anew, for which senders wait. Up
/// to this much content that takes about a second, and is done unasked.
const REWRITTEN_UNASKED_BYTES: i64 = 128 * 1024 * 1024;
/// Senders wait while the log waits for its readers, so each try is short.
const LOG_WAIT: Duration = Duration::from_millis(800);
const BETWEEN_TRIES: Duration = Duration::from_millis(200);

/// Whether senders may be kept waiting for as long as it takes to write the whole file anew.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rewrite {
    IfQuick,
    AtAnySize,
}

impl Writer {
    pub fn release_space(&self, rewrite: Rewrite) -> Result<()> {
        let db = &self.store.engine;
        if let Some(mut postgres) = db.postgres() {
            return postgres.vacuum();
        }
        let number = |pragma| db.value::<i64>(pragma, &[]).map(Option::unwrap_or_default);
        let free_pages = || number("PRAGMA freelist_count");
        if number("PRAGMA auto_vacuum")? != 0 {
            while free_pages()? > 0 {
                db.all(PAGES_IN_STEP, &[], |_| Ok(()))?;
                std::thread::sleep(BETWEEN_STEPS);
            }
        } else if free_pages()? > 0 {
            let used = (number("PRAGMA page_count")? - free_pages()?) * number("PRAGMA page_size")?;
            if rewrite == Rewrite::AtAnySize || used <= REWRITTEN_UNASKED_BYTES {
                db.scan("PRAGMA auto_vacuum = INCREMENTAL", |_| Ok(true))?;
                db.execute("VACUUM", &[])?;
            }
        }
        // If a reader is in the way, the log is cut back at a later commit.
        try_to_empty_log(&self.store.location.database(), LOG_WAIT / 4).map(drop)
    }
}

impl Store {
    /// Empties the write-ahead log, where erased content lingers. Waits for current readers.
    pub fn scrub(&self) -> Result<()> {
        if let Some(mut postgres) = self.engine.postgres() {
            return postgres.vacuum();
        }
        let began = Instant::now();
        while !try_to_empty_log(&self.location.database(), LOG_WAIT)? {
            if began.elapsed() > limits::COMMAND_BUSY_WAIT {
                return Err(Error::Busy);
            }
            std::thread::sleep(BETWEEN_TRIES);
        }
        Ok(())
    }

    /// Leaves nothing of erased rows in PostgreSQL's tables. False if the chain is not there.
    pub fn rewrite_in_postgres(&self) -> Result<bool> {
        self.engine.postgres().map_or(Ok(false), |mut postgres| postgres.rewrite().map(|()| true))
    }
}
