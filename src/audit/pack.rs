//! Packs records by conversation, and gives the room that this frees back to the file system.

use anyhow::Result;

use super::{AuditLog, opened};
use crate::store::{Rewrite, Threshold};

impl AuditLog {
    /// Packs what the index has taken in, a stretch at a time, until `interrupted`. Says whether it
    /// packed anything.
    pub fn pack(&mut self, threshold: Threshold, interrupted: &dyn Fn() -> bool) -> Result<bool> {
        let Self { store, index, writer, .. } = self;
        let end = index.view()?.state()?.position;
        let mut has_packed = false;
        // A view for each trace, since a long one would keep the index's log from being reused.
        let conversation = |trace| index.view()?.conversation_of(trace);
        while !interrupted()
            && opened(writer, store.location())?.pack(end, threshold, conversation)?
        {
            has_packed = true;
        }
        Ok(has_packed)
    }

    /// Shrinks the store's files to what they hold.
    pub fn release_space(&mut self, rewrite: Rewrite) -> Result<()> {
        self.writer()?.release_space(rewrite)?;
        self.index.release_space()
    }

    /// Packs what is worth it, after records were added. They are stored all the same if
    /// that fails, as on a disk that is nearly full.
    pub fn tidy(&mut self, interrupted: &dyn Fn() -> bool) {
        let mut tidy = || {
            self.pack(Threshold::Worthwhile, interrupted)?;
            self.release_space(Rewrite::IfQuick)
        };
        if let Err(error) = tidy() {
            tracing::warn!("the records are stored, but could not be packed: {error:#}");
        }
    }
}
