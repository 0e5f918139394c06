//! Reads the attestations that the chain keeps: to date a run, for a bundle, and to verify the store.

use anyhow::Result;

use crate::audit::{AuditLog, Verdict};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Attestation, Attesters, Kind, Position, Problem, Record, merkle};
use crate::model::{Arrival, Chained};
use crate::store::Snapshot;
use crate::text::Time;

/// An attestation is chained a moment after its checkpoint was taken, so the first that follows a
/// record may not cover it. Several processes may ask at once.
const MOST_UNDER_WAY: u16 = 16;

/// The attestation at a position, proved against the signed head.
pub fn attestation_at(chain: &Snapshot, position: Position) -> Result<Attestation> {
    let record = chain.record(position)?;
    chain.check([&record])?.pop().map_or(Ok(()), Err)?;
    let admin = record.message::<Admin>(Kind::Admin).unwrap_or_default();
    let attestation = Attestation::new(&admin.checkpoint, &admin.timestamp);
    Ok(attestation.map_err(|why| Problem::at(position, format!("it is no attestation: {why}")))?)
}

/// When a run with these members was chained, and the positions of the attestations that say so.
/// Their signatures were checked when they came; `verify` checks them with the auditor's own keys.
pub fn chained(
    chain: &Snapshot,
    members: &[Record],
    period: [Option<Time>; 2],
) -> Result<(Option<Chained>, Vec<Position>)> {
    let sent = members.iter().filter(|it| matches!(it.kind(), Kind::Span | Kind::Log));
    let Some(last) = sent.clone().next_back() else { return Ok(Default::default()) };
    let (mut signed, mut positions) = ([None; 2], Vec::new());
    if let Some(before) = chain.admin_before(Action::Attestation, last.position)? {
        signed[0] = attestation_at(chain, before)?.stated_time();
        positions.push(before);
    }
    for after in chain.admin_from(Action::Attestation, last.position, MOST_UNDER_WAY)? {
        let attestation = attestation_at(chain, after)?;
        if last.position.is_within(attestation.checkpoint.size) {
            signed[1] = attestation.stated_time();
            positions.push(after);
            break;
        }
    }
    Ok((Chained::new(&Vec::from_iter(sent.map(Arrival::of)), signed, period), positions))
}

/// Looks for the latest cosignature and the latest timestamp by trusted outsiders. Each covers all
/// that the earlier ones do.
pub fn check_kept(chain: &Snapshot, trusted: &Attesters, verdict: &mut Verdict) -> Result<()> {
    let head = &chain.head()?.checkpoint;
    let (mut lacking, mut end, mut distrust) = (trusted.clone(), Position(head.size), None);
    while !lacking.is_empty()
        && let Some(position) = chain.admin_before(Action::Attestation, end)?
    {
        end = position;
        let attestation = attestation_at(chain, position)?;
        let signed = &attestation.checkpoint;
        let is_ours = signed.origin == head.origin
            && signed.size <= head.size
            && merkle::subtree(0..signed.size, &mut chain.tree())? == signed.root;
        if !is_ours {
            let rewritten =
                "the log's first records do not give its root, so history was rewritten";
            return Err(attestation.problem(rewritten).into());
        }
        let attested = lacking.check(&attestation)?;
        verdict.take_attested(signed.size, &attested);
        lacking.witnesses.retain(|_| attested.cosignatures.is_empty());
        lacking.authorities.retain(|_| attested.timestamp.is_none());
        distrust = distrust.or(attested.distrust);
    }
    // An earlier cosignature still holds after a rollback, and must not speak for the witness then.
    for (record, Admin { why, .. }) in chain.admin(Action::Conflict)? {
        let is_trusted = trusted.witnesses.iter().any(|witness| why.contains(witness.name()));
        let is_unanswered =
            verdict.witnessed_to.is_none_or(|size| !record.position.is_within(size));
        if is_trusted && is_unanswered {
            verdict.problems.add(Problem::at(record.position, why));
        }
    }
    if !lacking.witnesses.is_empty() {
        let unsigned =
            "no witness of those given has cosigned this log; `runproof anchor` asks them";
        verdict.problems.add(Problem::new("checkpoint", unsigned));
    }
    if !lacking.authorities.is_empty() {
        let why = distrust.map(|why| format!(": {why}")).unwrap_or_default();
        let unstamped = format!("this log has no timestamp by the authority given{why}");
        verdict.problems.add(Problem::new("checkpoint", unstamped));
    }
    Ok(())
}

impl AuditLog {
    pub fn attestation(&self, position: Position) -> Result<Attestation> {
        attestation_at(&self.store.snapshot()?, position)
    }

    /// The position of the last one that was chained before another position.
    pub fn attestation_before(&self, end: Position) -> Result<Option<Position>> {
        Ok(self.store.snapshot()?.admin_before(Action::Attestation, end)?)
    }

    pub(super) fn latest_attestation(&self) -> Result<Option<Attestation>> {
        self.store.latest(Action::Attestation)?.map(|at| self.attestation(at)).transpose()
    }
}
