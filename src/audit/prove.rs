//! Proofs that records are in the chain, and that one head extends another.

use anyhow::{Context, Result, ensure};

use super::AuditLog;
use crate::chain::{Checkpoint, Hash, Kind, Position, Problem, Record, Signer, merkle};
use crate::store::{Head, Snapshot, Tree};

/// The chain as of one moment, for making proofs.
pub struct Prover<'c> {
    chain: &'c Snapshot<'c>,
    tree: Tree<'c>,
}

impl AuditLog {
    /// Runs `work` on the chain as it is now. It should be brief, since the write-ahead log cannot
    /// be reused meanwhile.
    pub fn proving<T>(&self, work: impl FnOnce(&mut Prover) -> Result<T>) -> Result<T> {
        let chain = self.store.snapshot()?;
        work(&mut Prover { chain: &chain, tree: chain.tree() })
    }

    /// The private key that signed a checkpoint, for signing a bundle of it.
    pub fn signer(&mut self, checkpoint: &Checkpoint) -> Result<Signer> {
        let head = self.head()?;
        let signer =
            self.writer()?.signer(head.lineage.current().context("the log has no key")?)?;
        ensure!(
            checkpoint.note.is_signed_by(&signer.public),
            "the key was rotated meanwhile; export again"
        );
        Ok(signer)
    }
}

impl<'c> Prover<'c> {
    pub fn head(&self) -> Result<&'c Head> {
        Ok(self.chain.head()?)
    }

    /// As it is stored. A proof of its inclusion shows whether it is authentic.
    pub fn record(&self, position: Position) -> Result<Record> {
        Ok(self.chain.record(position)?)
    }

    /// A counter that changes whenever any run may have, and not when one is only read.
    pub fn changes(&self) -> Result<u64> {
        let administration = self.chain.count(Kind::Admin)? + self.chain.count(Kind::Key)?;
        let others = self.head()?.checkpoint.size.saturating_sub(administration);
        let latest = [self.chain.last_erasure()?, self.chain.last_withdrawal()?];
        Ok(others + latest.into_iter().flatten().map(u64::from).sum::<u64>())
    }

    /// The proof that a record is among the first `size`.
    pub fn inclusion(&mut self, record: &Record, size: u64) -> Result<Vec<Hash>> {
        Ok(merkle::prove_inclusion(record.position.0, size, &mut self.tree)?)
    }

    /// The same, for a checkpoint whose root it was seen to lead to.
    pub fn checked_inclusion(
        &mut self,
        record: &Record,
        checkpoint: &Checkpoint,
    ) -> Result<Vec<Hash>> {
        let Checkpoint { size, root, .. } = checkpoint;
        let proof = self.inclusion(record, *size)?;
        ensure!(
            merkle::verify_inclusion(
                &merkle::leaf(&record.link),
                record.position.0,
                *size,
                &proof,
                root
            ),
            Problem::at(
                record.position,
                "the stored tree does not lead from it to the signed root"
            )
        );
        Ok(proof)
    }

    /// The proof that the first `later` records extend the first `earlier`.
    pub fn consistency(&mut self, earlier: u64, later: u64) -> Result<Vec<Hash>> {
        Ok(merkle::prove_consistency(earlier, later, &mut self.tree)?)
    }

    /// The same, for a checkpoint that somebody saved. Fails if the chain does not extend it.
    pub fn extension(&mut self, saved: &Checkpoint, own: &Checkpoint) -> Result<Vec<Hash>> {
        let fault =
            |why: String| Problem::new(format!("saved checkpoint of {} records", saved.size), why);
        self.head()?.lineage.check(saved).map_err(fault)?;
        ensure!(
            saved.size <= own.size,
            fault(format!("the store has only {}, so it was rolled back", own.size))
        );
        let proof = self.consistency(saved.size, own.size)?;
        ensure!(
            merkle::verify_consistency((saved.size, &saved.root), (own.size, &own.root), &proof),
            fault("the store does not extend it, so history was rewritten".to_owned())
        );
        Ok(proof)
    }
}
