//! First seals, drafted while a run is being summarised, so that sealing need not read it again.

use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::tables::RunNumber;
use crate::analysis::Members;
use crate::chain::format::Audit;
use crate::chain::{Hash, Record, Seal};
use crate::model::Run;
use crate::store::{Result, Snapshot};

/// The room for drafts. Runs beyond it are read again when they are sealed.
const MOST_BYTES: usize = 40 * 1024 * 1024;
/// About what a draft's place in the map takes.
const BYTES_OF_ENTRY: usize = 64;
const MOST_PROVED: usize = 4_096;

/// First seals that were made while indexing, to save reading a run again. They are never written
/// to disk, where they could be altered.
#[derive(Default)]
pub(super) struct Drafts {
    /// Each run's draft, encoded to take a third of the room, with
    /// the index's generation when it was made.
    seals: FxHashMap<RunNumber, (i64, Vec<u8>)>,
    bytes: usize,
    /// The links of records that many runs rest on, and that hold against the signed head.
    proved: FxHashSet<Hash>,
}

impl Drafts {
    /// A seal vouches for its summary, so only a run whose records are authentic gets a draft.
    /// `coverage` has the ledger imports that it was read with.
    pub fn offer(
        &mut self,
        (number, generation): (RunNumber, i64),
        (members, run): (&Members, &Run),
        coverage: &[Record],
        chain: &Snapshot,
    ) -> Result<()> {
        if self.bytes >= MOST_BYTES || !members.records.iter().all(|record| record.is_own) {
            return Ok(());
        }
        for record in members.sources.iter().chain(coverage).filter(|record| !record.is_own) {
            let is_known = self.proved.contains(&record.link) && record.check_link().is_ok();
            if record.body().is_none() || !(is_known || chain.check([record])?.is_empty()) {
                return Ok(());
            } else if self.proved.len() >= MOST_PROVED {
                self.proved.clear();
            }
            self.proved.insert(record.link);
        }
        let draft = run.next_seal(&Seal::default(), &Audit::default(), members).encode_to_vec();
        self.forget(number);
        self.bytes += BYTES_OF_ENTRY + draft.len();
        self.seals.insert(number, (generation, draft));
        Ok(())
    }

    /// The draft, unless the run's last change came after it.
    pub fn take(&mut self, number: RunNumber, changed: i64) -> Option<Audit> {
        let (made, draft) = self.seals.remove(&number)?;
        self.bytes -= BYTES_OF_ENTRY + draft.len();
        (made >= changed).then(|| Audit::decode(&draft[..]).ok())?
    }

    pub fn forget(&mut self, number: RunNumber) {
        self.take(number, i64::MAX);
    }
}
