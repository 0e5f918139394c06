//! The client of one witness, by c2sp.org/tlog-witness.

use anyhow::{Context, Result};
use base64::prelude::*;

use super::replies::Answered;
use crate::chain::{Checkpoint, Hash, Lineage, WitnessKey};
use crate::config::{self, limits};
use crate::net::Http;

/// A witness of the settings.
#[derive(Clone)]
pub(super) struct Witness {
    pub key: WitnessKey,
    url: String,
    http: Http,
}

/// A witness's answer to one request.
pub(super) enum Said {
    /// With these lines of signatures.
    Cosigned(String),
    /// The checkpoint that it cosigned last has this size, and not the one that we named.
    HasSize(u64),
    /// The proof does not lead from that checkpoint to ours.
    Inconsistent,
    /// It does not know the log (404), or its key (403).
    Unknown(u16),
    Failed(String),
}

impl Witness {
    pub fn new(settings: &config::Witness) -> Result<Self> {
        let key = settings.key.trim().parse();
        Ok(Self {
            key: key.with_context(|| format!("[[witness]] has the key `{}`", settings.key))?,
            url: format!("{}/add-checkpoint", settings.url.trim().trim_end_matches('/')),
            http: Http::to(settings.url.trim(), limits::OUTSIDER_TIME).context("[[witness]]")?,
        })
    }

    /// `proof` shows that the checkpoint extends the one of size `old`.
    pub fn submit(&self, checkpoint: &Checkpoint, old: u64, proof: &[Hash]) -> Said {
        let proof = String::from_iter(proof.iter().map(|hash| BASE64_STANDARD.encode(hash) + "\n"));
        let body = format!("old {old}\n{proof}\n{checkpoint}").into_bytes();
        let answer = match self.http.post(&self.url, None, ("text/plain; charset=utf-8", body)) {
            Ok(answer) => answer,
            Err(cause) => return Said::Failed(format!("{cause:#}")),
        };
        let text = String::from_utf8_lossy(&answer.body);
        match (answer.status, text.trim().parse()) {
            (200, _) => Said::Cosigned(text.into_owned()),
            (409, Ok(size)) if (size, old) != (0, 0) => Said::HasSize(size),
            // With no earlier checkpoint there is nothing to be inconsistent with.
            (422, _) if old > 0 => Said::Inconsistent,
            (status @ (403 | 404), _) => Said::Unknown(status),
            _ => Said::Failed(format!("it answered {}", answer.describe())),
        }
    }

    /// Adds its cosignature to the checkpoint, if that is among the lines and holds.
    pub fn take(&self, lines: &str, checkpoint: &mut Checkpoint) -> Answered {
        match self.key.take_answer(&mut checkpoint.note, lines) {
            Ok(time) => Answered::Signed { time },
            Err(cause) => {
                Answered::Failed { cause: format!("its answer is of no use, as {cause}") }
            }
        }
    }
}

/// Says what a witness's operator must be given.
pub(super) fn unknown_log(status: u16, keys: &Lineage) -> Answered {
    let unknown =
        if status == 404 { "this log, or its URL is wrong" } else { "the key now in force" };
    let key = keys.current().map(ToString::to_string).unwrap_or_default();
    let cause =
        format!("it does not know {unknown} ({status}); have its operator add the key {key}");
    Answered::Failed { cause }
}
