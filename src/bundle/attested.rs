//! Checks what outsiders have signed of a bundle's log, and dates its runs by that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::records::{Records, Sealed};
use super::{ATTESTATIONS, Bundle, CHECKPOINT, Encoded, ListedRun, TIMESTAMP};
use crate::chain::timestamp::Timestamp;
use crate::chain::{Attestation, Attested, Attesters, Checkpoint, Hash, Position, Problem, merkle};
use crate::model::Chained;
use crate::text::Time;

/// How far the clocks of the store and of an outsider may differ.
pub const CLOCK_SLACK: Duration = Duration::from_secs(3_600);

/// A line of `attestations.jsonl`: an earlier checkpoint, and the proof that the bundle's extends it.
#[derive(Serialize, Deserialize)]
pub(super) struct Earlier {
    pub checkpoint: String,
    pub timestamp: Option<Encoded<Vec<u8>>>,
    pub proof: Vec<Encoded<Hash>>,
}

/// The signatures in a bundle by outsiders whom the verifier trusts.
#[derive(Default)]
pub struct Dated {
    /// Those on the bundle's own checkpoint.
    pub own: Attested,
    /// The size of the largest checkpoint that a witness has cosigned, and when it did.
    pub witnessed: Option<(u64, Time)>,
    /// The size and the time of each that can border a census: a witness's, if any is trusted. An
    /// authority signs an old checkpoint as readily as the latest.
    pub(super) bordering: Vec<(u64, Time)>,
    /// By ascending size.
    marks: Vec<Mark>,
}

/// A size at which the log was signed.
struct Mark {
    size: u64,
    /// The latest signature on this or any smaller size, and the earliest on this or any larger.
    latest: Time,
    earliest: Time,
}

/// A run that was chained, or is first proved to have existed, long after it happened.
#[derive(Serialize)]
pub struct LateRun {
    pub correlation_id: String,
    /// Null if its seal withholds that.
    pub end: Option<Time>,
    pub chained: Chained,
}

impl Bundle {
    pub(super) fn dated(
        &mut self,
        own: &Checkpoint,
        trusted: &Attesters,
    ) -> Result<Dated, Problem> {
        let mut dated = Dated::default();
        if self.has(ATTESTATIONS) {
            self.lines(ATTESTATIONS, |line| {
                let earlier = serde_json::from_slice(line).map_err(|cause| cause.to_string())?;
                let attestation = extended(earlier, own)?;
                dated.add(&attestation, trusted).map(drop).map_err(|problem| problem.to_string())
            })?;
        }
        let response = self.has(TIMESTAMP).then(|| self.bytes(TIMESTAMP)).transpose()?;
        let timestamp = response.map(|response| Timestamp::read(&response)).transpose();
        let timestamp = timestamp.map_err(|cause| Problem::new(TIMESTAMP, cause))?;
        dated.own = dated.add(&Attestation { checkpoint: own.clone(), timestamp }, trusted)?;
        Ok(dated.in_order())
    }
}

fn extended(earlier: Earlier, own: &Checkpoint) -> Result<Attestation, String> {
    let timestamp = earlier.timestamp.map(|it| it.0).unwrap_or_default();
    let attestation = Attestation::new(&earlier.checkpoint, &timestamp)?;
    let old = &attestation.checkpoint;
    let proof = Vec::from_iter(earlier.proof.iter().map(|hash| hash.0));
    let is_extended = old.origin == own.origin
        && merkle::verify_consistency((old.size, &old.root), (own.size, &own.root), &proof);
    let rewritten = "the bundle's checkpoint does not extend it, so history was rewritten";
    is_extended.then_some(attestation).ok_or_else(|| rewritten.to_owned())
}

impl Dated {
    fn add(&mut self, attestation: &Attestation, trusted: &Attesters) -> Result<Attested, Problem> {
        let (size, attested) = (attestation.checkpoint.size, trusted.check(attestation)?);
        self.witnessed =
            self.witnessed.max(attested.cosignatures.first().map(|it| (size, it.time)));
        self.marks.extend(attested.times().map(|time| Mark { size, latest: time, earliest: time }));
        self.bordering.extend(
            attested
                .bordering_times()
                .map(|time| (size, time))
                .filter(|_| trusted.witnesses.is_empty() || !attested.cosignatures.is_empty()),
        );
        Ok(attested)
    }

    fn in_order(mut self) -> Self {
        self.marks.sort_by_key(|mark| mark.size);
        for at in 1..self.marks.len() {
            self.marks[at].latest = self.marks[at].latest.max(self.marks[at - 1].latest);
        }
        for at in (1..self.marks.len()).rev() {
            self.marks[at - 1].earliest = self.marks[at - 1].earliest.min(self.marks[at].earliest);
        }
        self
    }

    /// What is lacking of what the verifier requires. Only the bundle's own checkpoint counts: a
    /// store that was rolled back or rewritten still has the signatures from before.
    pub(super) fn shortfalls(&self, trusted: &Attesters, created: Time) -> Vec<Problem> {
        let mut lacks = Vec::new();
        if !trusted.witnesses.is_empty() && self.own.cosignatures.is_empty() {
            let earlier = self.witnessed.map(|(size, time)| {
                format!(" (one cosigned its first {size} records at {} UTC)", time.to_seconds())
            });
            lacks.push(format!(
                "no witness of those given has cosigned it{}, so the log may have been rolled back or rewritten",
                earlier.unwrap_or_default()
            ));
        }
        if !trusted.authorities.is_empty() && self.own.timestamp.is_none() {
            let why = self.own.distrust.as_ref().map(|why| format!(": {why}")).unwrap_or_default();
            lacks.push(format!("it has no timestamp by the authority given{why}"));
        }
        if let Some(signed) = self.own.times().min().filter(|it| created.since(*it) > CLOCK_SLACK) {
            lacks.push(format!(
                "it was signed at {} UTC, long before the bundle was made, so the log was rolled back, or the store's clock is fast",
                signed.to_seconds()
            ));
        }
        lacks.into_iter().map(|what| Problem::new(CHECKPOINT, what)).collect()
    }

    /// When the log was last signed without a record, and when first with it.
    fn around(&self, position: Position) -> [Option<Time>; 2] {
        let (without, with) =
            self.marks.split_at(self.marks.partition_point(|it| !position.is_within(it.size)));
        [without.last().map(|mark| mark.latest), with.first().map(|mark| mark.earliest)]
    }

    pub(super) fn if_late(
        &self,
        run: &ListedRun,
        sealed: &Sealed,
        records: &Records,
    ) -> Option<LateRun> {
        let sent = records.sent(sealed);
        let arrivals =
            Vec::from_iter(sent.iter().map(|(position, _)| records.all[position].arrival));
        let (seal, audit) = sealed.latest();
        let end = Time::known(audit.end);
        let chained =
            Chained::new(&arrivals, self.around(sent.last()?.0), [Time::known(audit.start), end])?;
        let is_late = end.map_or(records.all[&seal].is_partial, |end| {
            chained.late || chained.is_proved_late(end)
        });
        is_late.then(|| LateRun { correlation_id: run.correlation_id.clone(), end, chained })
    }
}
