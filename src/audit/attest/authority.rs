//! The client of a timestamping authority, by RFC 3161.

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;

use crate::chain::timestamp::{self, Timestamp};
use crate::chain::{self, Checkpoint};
use crate::config::{self, limits};
use crate::net::{Http, tls};

/// What it is called beside the witnesses.
pub(super) const NAME: &str = "timestamps";

/// The authority of the settings.
#[derive(Clone)]
pub(super) struct Authority {
    url: String,
    http: Http,
    trusted: Vec<CertificateDer<'static>>,
}

impl Authority {
    pub fn new(settings: &config::Timestamps) -> Result<Self> {
        let url = settings.url.trim();
        Ok(Self {
            url: url.to_owned(),
            http: Http::to(url, limits::OUTSIDER_TIME).context("timestamps.url")?,
            trusted: tls::certificates(&settings.ca).context("timestamps.ca")?,
        })
    }

    /// A timestamp of the checkpoint's text that an auditor with the same certificates will accept.
    pub fn stamp(&self, checkpoint: &Checkpoint) -> Result<Timestamp> {
        let (text, nonce) = (checkpoint.note.text.as_bytes(), chain::random::<8>());
        let request = ("application/timestamp-query", timestamp::request(text, &nonce)?);
        let answer = self.http.post(&self.url, None, request)?;
        ensure!(answer.is_success(), "it answered {}", answer.describe());
        let limit = limits::TIMESTAMP_BYTES;
        ensure!(answer.body.len() <= limit, "its answer is over the limit of {limit} bytes");
        let stamp = Timestamp::read(&answer.body).context("its answer is of no use")?;
        stamp.check(text, &self.trusted).context("its timestamp is of no use")?;
        ensure!(stamp.answers(&nonce), "its timestamp answers another request");
        Ok(stamp)
    }
}
