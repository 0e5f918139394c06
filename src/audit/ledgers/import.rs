//! Chains a ledger's rows in short steps, and then the record that makes them all count at once.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::row::Row;
use crate::audit::AuditLog;
use crate::chain::format::admin::Action;
use crate::chain::format::{Closing, LedgerRow};
use crate::chain::{Draft, Kind, Position, Problems};
use crate::ingest::ledger::Ledger;
use crate::store::{Snapshot, Stored};

/// Unexplained rows that an import lists.
const MOST_LISTED: usize = 20;

/// What an import came to.
#[derive(Serialize, Deserialize)]
pub struct Imported {
    pub id: Position,
    pub ledger: String,
    /// The name of its layout, if it has a known one.
    pub layout: String,
    pub rows: u64,
    pub duplicates: u64,
    /// How many of the file's rows no run explains, and the first of those.
    pub unmatched: u64,
    pub first_unmatched: Vec<Row>,
    pub notices: Vec<String>,
}

/// Rows that are in the chain, and wait for their import's closing.
pub(super) struct Staged {
    pub stored: Stored,
    pub closing: Closing,
}

impl AuditLog {
    /// All rows come to count, or none. After a failure, importing again takes up those that were stored.
    pub fn import_ledger(&mut self, mut ledger: Ledger) -> Result<Imported> {
        let Staged { stored, closing } = self.stage(&mut ledger)?;
        let id = self.close(&ledger, closing.clone())?;
        let (unmatched, first_unmatched) = self.read(|view, chain, _| {
            let (mut count, mut first) = (0, Vec::new());
            for rows in closing.rows() {
                count += view.count_unexplained(rows.clone())?;
                first.extend(view.unexplained_rows(rows, MOST_LISTED - first.len())?);
            }
            Ok((count, proved_rows(first, chain)?))
        })?;
        Ok(Imported {
            id,
            ledger: ledger.name,
            layout: ledger.format.name,
            rows: stored.rows,
            duplicates: stored.duplicates,
            unmatched,
            first_unmatched,
            notices: ledger.notices,
        })
    }

    pub(super) fn stage(&mut self, ledger: &mut Ledger) -> Result<Staged> {
        let masker = self.ingest_mask()?;
        self.check_unit(ledger, &masker)?;
        let (mut stored, mut positions) = (Stored::default(), Vec::new());
        // Making the next batch gives the senders their turn at the lock.
        for batch in ledger.batches(&masker)? {
            let batch = batch?;
            stored += self
                .writer()?
                .append(|append| append.push_batch_noting(&batch, |row| positions.push(row)))?;
        }
        let mut closing = Closing { who: self.actor.clone(), ..Closing::default() };
        closing.list(positions);
        Ok(Staged { stored, closing })
    }

    /// Gives the import's id. One that says the same as an import in force is that import.
    pub(super) fn close(&mut self, ledger: &Ledger, closing: Closing) -> Result<Position> {
        let masker = self.ingest_mask()?;
        let id = self.writer()?.append(|append| {
            let opening = append.push_once(&ledger.opening(&masker))?.0;
            let closing = Draft::of(
                Kind::LedgerImport,
                &ledger.closing(Closing { opening, ..closing }, &masker),
            );
            let mut same = append.latest_equal(&closing)?;
            if let Some(Position(id)) = same {
                let withdrawals = append.chain()?.admin(Action::Withdrawal)?;
                same = same
                    .filter(|_| withdrawals.iter().all(|(_, withdrawal)| withdrawal.import != id));
            }
            same.map_or_else(|| append.push(&closing), Ok)
        })?;
        self.reseal_for_ledgers()?;
        Ok(id)
    }

    /// Gives a new seal to the runs that have changed in nothing but what ledgers say of them.
    pub(super) fn reseal_for_ledgers(&mut self) -> Result<()> {
        self.await_index()?;
        self.reseal_where(|view, run| {
            let sealed = view.row(run)?.sealed_members;
            let members = view.positions(run)?.members;
            let mut added = members.iter().filter(|member| sealed.binary_search(member).is_err());
            added.try_fold(true, |only_rows, &member| {
                Ok(only_rows && view.run_of_row(member)?.is_some())
            })
        })
        .map(drop)
    }

    /// As [`Self::refresh`], but leaves a long stretch of work to a server that is already at it.
    /// A refresh would give up on the lock, and do it all again in memory.
    pub(super) fn await_index(&mut self) -> Result<()> {
        /// Beyond this, the other process is taken to hang.
        const STALLS: u32 = 20;
        let end = self.store.snapshot()?.end()?;
        let (mut reached, mut stalls) = (Position::ZERO, 0);
        while stalls < STALLS {
            let began = Instant::now();
            self.keep_up(&|| began.elapsed() > Duration::from_secs(1))?;
            let before = std::mem::replace(
                &mut reached,
                self.read(|view, _, _| Ok(view.state()?.position))?,
            );
            if reached >= end {
                break;
            }
            stalls = if reached == before { stalls + 1 } else { 0 };
        }
        self.refresh()
    }
}

/// Rows, checked against the signed head.
pub(super) fn proved_rows(positions: Vec<Position>, chain: &Snapshot) -> Result<Vec<Row>> {
    let mut problems = Problems::default();
    let records = chain.records(positions, &mut problems)?;
    problems.extend(chain.check(&records)?);
    problems.into_result()?;
    let rows = records.iter().filter_map(|record| record.message::<LedgerRow>(Kind::LedgerRow));
    Ok(rows.map(Row::from).collect())
}
