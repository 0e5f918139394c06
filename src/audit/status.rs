//! Counts, without waiting for the index.

use anyhow::Result;
use serde::Serialize;

use crate::chain::Kind;
use crate::config::Config;
use crate::index::Index;
use crate::store::{Location, Store};

/// The counts that `status` prints.
#[derive(Serialize)]
pub struct Status {
    pub records: u64,
    pub spans: u64,
    pub logs: u64,
    pub runs: u64,
    /// Records that a search would have to read for itself.
    pub unindexed: u64,
    /// Of all files in the store's folder, and of its tables in PostgreSQL.
    pub bytes: u64,
    pub ledger_rows: u64,
    /// Runs with records that no seal names yet.
    pub unsealed: u64,
    /// Logs with neither a trace nor a correlation id, which are in no run.
    pub loose_logs: u64,
    /// The newest records, which are still in blocks.
    pub unpacked: u64,
}

pub fn status(location: &Location, config: &Config) -> Result<Status> {
    let store = Store::open(location)?;
    let progress = Index::progress(&store, config);
    let elsewhere = store.bytes_elsewhere()?;
    let chain = store.snapshot()?;
    let records = chain.size()?;
    let files = walkdir::WalkDir::new(&location.dir)
        .into_iter()
        .filter_map(|entry| entry.ok()?.metadata().ok());
    Ok(Status {
        records,
        spans: chain.count(Kind::Span)?,
        logs: chain.count(Kind::Log)?,
        runs: progress.runs,
        unindexed: (records.saturating_sub(progress.position.0) + progress.pending).min(records),
        bytes: elsewhere + files.filter(|file| file.is_file()).map(|file| file.len()).sum::<u64>(),
        ledger_rows: chain.count(Kind::LedgerRow)?,
        unsealed: progress.unsealed,
        loose_logs: progress.loose_logs,
        unpacked: chain.unpacked()?,
    })
}
