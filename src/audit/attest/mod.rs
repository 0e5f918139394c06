//! Has outsiders sign the head, and keeps what they signed in the chain.

mod authority;
mod kept;
mod outsiders;
mod replies;
mod witness;

use std::thread;

use anyhow::{Result, bail};

pub(super) use kept::{attestation_at, chained, check_kept};
pub use outsiders::Outsiders;
pub use replies::{Anchored, Answered, Reply};

use super::AuditLog;
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Attestation, Checkpoint, Position};
use witness::{Said, Witness};

/// How often a round begins again because another process got a later head cosigned meanwhile.
const MOST_ROUNDS: usize = 8;
/// How often one witness is asked in a round. The first answer may only say what it has seen.
const MOST_REQUESTS: usize = 3;

impl AuditLog {
    /// Asks each outsider to sign the head, and chains what they did. No lock is held meanwhile.
    pub fn anchor(&mut self, outsiders: &Outsiders) -> Result<Anchored> {
        self.check_origin()?;
        self.require_writable()?;
        let (checkpoint, answers) = self.cosigned_head(&outsiders.witnesses)?;
        let names = outsiders.witnesses.iter().map(|witness| witness.key.name().to_owned());
        let replies = names.zip(answers).map(|(name, answered)| Reply { name, answered }).collect();
        let mut anchored = Anchored { attestation: Attestation::bare(checkpoint), replies };
        if let Some(authority) = &outsiders.authority {
            let answered = match authority.stamp(&anchored.attestation.checkpoint) {
                Ok(it) => Answered::Signed { time: anchored.attestation.timestamp.insert(it).time },
                Err(cause) => Answered::Failed { cause: format!("{cause:#}") },
            };
            anchored.replies.push(Reply { name: authority::NAME.to_owned(), answered });
        }
        if anchored.attestation.stated_time().is_some() {
            self.record(Action::Attestation, anchored.attestation.to_record())?;
        }
        self.record_conflicts(&anchored.replies)?;
        Ok(anchored)
    }

    /// One checkpoint that all witnesses were asked about, and the answer of each.
    fn cosigned_head(&self, witnesses: &[Witness]) -> Result<(Checkpoint, Vec<Answered>)> {
        let mut seen = vec![0; witnesses.len()];
        if let Some(latest) = self.latest_attestation()? {
            let has_signed =
                |it: &Witness| matches!(it.key.cosigned(&latest.checkpoint.note), Ok(Some(_)));
            seen = Vec::from_iter(
                witnesses.iter().map(|it| if has_signed(it) { latest.checkpoint.size } else { 0 }),
            );
        }
        // One that is down is waited for only once.
        let mut answers: Vec<Option<Answered>> = vec![None; witnesses.len()];
        for _ in 0..MOST_ROUNDS {
            let mut checkpoint = self.head()?.checkpoint;
            if self.ask_all(witnesses, &mut checkpoint, &mut seen, &mut answers)? {
                return Ok((checkpoint, answers.into_iter().flatten().collect()));
            }
            answers
                .iter_mut()
                .for_each(|it| _ = it.take_if(|it| matches!(it, Answered::Signed { .. })));
        }
        bail!("the witnesses kept being sent later checkpoints by another process; try again")
    }

    /// Asks, side by side, the witnesses that have no answer yet. `seen` has the size that each is
    /// thought to have cosigned last. False if one has been sent a later head of this same log.
    fn ask_all(
        &self,
        witnesses: &[Witness],
        checkpoint: &mut Checkpoint,
        seen: &mut [u64],
        answers: &mut [Option<Answered>],
    ) -> Result<bool> {
        let head = self.head()?;
        let submitted = checkpoint.clone();
        for _ in 0..MOST_REQUESTS {
            let open = Vec::from_iter((0..witnesses.len()).filter(|&at| answers[at].is_none()));
            let proofs = self.proving(|prover| {
                let proof = |&at: &usize| match seen[at] {
                    0 => Ok(Vec::new()),
                    old => prover.consistency(old, submitted.size),
                };
                open.iter().map(proof).collect::<Result<Vec<_>>>()
            })?;
            let said: Vec<Said> = thread::scope(|scope| {
                let submitted = &submitted;
                let asking = open.iter().zip(&proofs).map(|(&at, proof)| {
                    let old = seen[at];
                    scope.spawn(move || witnesses[at].submit(submitted, old, proof))
                });
                let asking = Vec::from_iter(asking).into_iter();
                asking
                    .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                    .collect()
            });
            let size_now = self.head()?.checkpoint.size;
            for (at, said) in open.into_iter().zip(said) {
                answers[at] = match said {
                    Said::Cosigned(lines) => {
                        seen[at] = submitted.size;
                        Some(witnesses[at].take(&lines, checkpoint))
                    }
                    // Earlier versions of the protocol answer so to another root at the same size.
                    Said::HasSize(size) if size > size_now || size == seen[at] => {
                        Some(Answered::Conflict { size })
                    }
                    Said::HasSize(size) => {
                        seen[at] = size;
                        None
                    }
                    Said::Inconsistent => Some(Answered::Conflict { size: seen[at] }),
                    Said::Unknown(status) => Some(witness::unknown_log(status, &head.lineage)),
                    Said::Failed(cause) => Some(Answered::Failed { cause }),
                };
            }
            if seen.iter().any(|&size| size > submitted.size) {
                return Ok(false);
            }
        }
        Ok(answers.iter().all(Option::is_some))
    }

    /// Each conflict is chained once, however often the witness repeats it.
    fn record_conflicts(&mut self, replies: &[Reply]) -> Result<()> {
        for reply in replies {
            if let (Answered::Conflict { size }, Some(why)) = (&reply.answered, reply.fault())
                && self.conflicts()?.iter().all(|(_, known)| *known != why)
            {
                self.record(Action::Conflict, Admin { why, count: *size, ..Admin::default() })?;
            }
        }
        Ok(())
    }

    /// Each time that a witness was found to have seen another history, in words.
    pub fn conflicts(&self) -> Result<Vec<(Position, String)>> {
        let records = self.store.snapshot()?.admin(Action::Conflict)?;
        Ok(records.into_iter().map(|(record, admin)| (record.position, admin.why)).collect())
    }
}
