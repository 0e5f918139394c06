//! Outsiders' word on a checkpoint: witnesses' cosignatures, and an authority's timestamp.

use rustls::pki_types::CertificateDer;

use super::format::Admin;
use super::timestamp::{Timestamp, TimestampError};
use super::{Checkpoint, Problem, WitnessKey};
use crate::text::Time;

/// A checkpoint with whatever outsiders have signed of it.
#[derive(Clone, Debug)]
pub struct Attestation {
    /// The cosignatures are among its lines.
    pub checkpoint: Checkpoint,
    /// Of the checkpoint's text, without any signature.
    pub timestamp: Option<Timestamp>,
}

/// One outsider's signature: whose it is, and when it was made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signed {
    pub time: Time,
    pub by: String,
}

/// The outsiders whom a verifier trusts.
#[derive(Clone, Default)]
pub struct Attesters {
    pub witnesses: Vec<WitnessKey>,
    /// Timestamping authorities, or those who certify them.
    pub authorities: Vec<CertificateDer<'static>>,
}

/// The signatures by trusted outsiders that hold on one checkpoint.
#[derive(Default)]
pub struct Attested {
    /// The earliest first.
    pub cosignatures: Vec<Signed>,
    pub timestamp: Option<Signed>,
    /// Why a timestamp that is there does not count.
    pub distrust: Option<String>,
}

impl Attestation {
    pub fn new(checkpoint: &str, timestamp: &[u8]) -> Result<Self, String> {
        let timestamp = (!timestamp.is_empty()).then(|| Timestamp::read(timestamp)).transpose();
        Ok(Self {
            checkpoint: checkpoint.parse().map_err(|cause| format!("{cause}"))?,
            timestamp: timestamp.map_err(|cause| format!("its timestamp: {cause}"))?,
        })
    }

    /// A checkpoint that no outsider has signed.
    pub fn bare(checkpoint: Checkpoint) -> Self {
        Self { checkpoint, timestamp: None }
    }

    pub fn to_record(&self) -> Admin {
        let timestamp = self.timestamp.as_ref().map(|it| it.response.clone()).unwrap_or_default();
        Admin {
            checkpoint: self.checkpoint.to_string(),
            timestamp: timestamp.into(),
            ..Admin::default()
        }
    }

    /// The earliest time that any of its signatures states, unchecked. `None` if it is bare.
    pub fn stated_time(&self) -> Option<Time> {
        self.stated_times().min()
    }

    /// The time of each signature, unchecked.
    pub fn stated_times(&self) -> impl Iterator<Item = Time> {
        let cosigned = self.checkpoint.note.cosignatures().map(|(_, time)| time);
        cosigned.chain(self.timestamp.as_ref().map(|timestamp| timestamp.time))
    }

    pub fn problem(&self, what: impl ToString) -> Problem {
        Problem::new(format!("attested checkpoint of {} records", self.checkpoint.size), what)
    }
}

impl Attesters {
    pub fn is_empty(&self) -> bool {
        self.witnesses.is_empty() && self.authorities.is_empty()
    }

    /// A signature by a stranger counts for nothing. One that is broken is an error.
    pub fn check(&self, attestation: &Attestation) -> Result<Attested, Problem> {
        let note = &attestation.checkpoint.note;
        let mut attested = Attested::default();
        for witness in &self.witnesses {
            let by = witness.name().to_owned();
            let time = witness
                .cosigned(note)
                .map_err(|cause| attestation.problem(format!("the witness {by}: {cause}")))?;
            attested.cosignatures.extend(time.map(|time| Signed { time, by }));
        }
        attested.cosignatures.sort();
        attested.cosignatures.dedup();
        if let Some(stamp) = attestation.timestamp.as_ref().filter(|_| !self.authorities.is_empty())
        {
            match stamp.check(note.text.as_bytes(), &self.authorities) {
                Ok(by) => attested.timestamp = Some(Signed { time: stamp.time, by }),
                Err(cause @ (TimestampError::Untrusted(_) | TimestampError::NoCertificate)) => {
                    attested.distrust = Some(cause.to_string());
                }
                Err(cause) => return Err(attestation.problem(format!("its timestamp: {cause}"))),
            }
        }
        Ok(attested)
    }
}

impl Attested {
    pub fn times(&self) -> impl Iterator<Item = Time> {
        self.cosignatures.iter().chain(&self.timestamp).map(|signed| signed.time)
    }

    /// Those of the witnesses or, if none has signed, that of the authority.
    pub fn bordering_times(&self) -> impl Iterator<Item = Time> {
        let stamped = self.timestamp.iter().filter(|_| self.cosignatures.is_empty());
        self.cosignatures.iter().chain(stamped).map(|signed| signed.time)
    }
}
