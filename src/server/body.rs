//! Reads a request's body within the limits on size, time and memory.

use std::io::{BufRead, BufReader, Seek, Write};

use crate::ingest::ledger::scratch;
use anyhow::Context;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

use crate::config::limits;
use crate::ingest::Refusal;

/// A request above this size leaves a quarter of the budget to others, which it cannot then starve.
const LARGE_BYTES: usize = 4 * 1024 * 1024;
/// gRPC's frame header comes on top of the message.
const FRAMING_BYTES: usize = 5;

/// Why a request was not stored.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Sending it again would not help.
    #[error("the request was refused: {0}")]
    Refused(#[from] Refusal),
    #[error("the request was not stored, so send it again: {0}")]
    Later(String),
}

/// One request's part of the budget of bytes that are received and not yet stored.
pub struct Reservation {
    used: Arc<AtomicUsize>,
    own: usize,
}

impl Reservation {
    pub(super) fn of(used: &Arc<AtomicUsize>) -> Self {
        Self { used: Arc::clone(used), own: 0 }
    }

    pub(super) fn grow_to(&mut self, bytes: usize) -> Result<(), Failure> {
        let more = bytes.saturating_sub(self.own);
        let most =
            if bytes > LARGE_BYTES { limits::QUEUE_BYTES / 4 * 3 } else { limits::QUEUE_BYTES };
        let taken = self
            .used
            .fetch_update(Relaxed, Relaxed, |used| Some(used + more).filter(|used| *used <= most));
        taken.map_err(|_| Failure::Later("more is being sent than can be stored".to_owned()))?;
        self.own += more;
        Ok(())
    }

    fn release(&mut self) {
        self.used.fetch_sub(std::mem::take(&mut self.own), Relaxed);
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.release();
    }
}

/// A body that is turned down is still read to its end, or the sender would never see the answer.
pub(super) async fn read(
    mut body: Incoming,
    reservation: &mut Reservation,
) -> Result<Bytes, Failure> {
    const MOST: usize = limits::REQUEST_BYTES + FRAMING_BYTES;
    let deadline = Instant::now() + limits::REQUEST_TIME;
    let announced = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let mut kept = Ok(Vec::new());
    let mut length = 0;
    loop {
        let frame =
            match timeout_at(deadline.min(Instant::now() + limits::REQUEST_PAUSE), body.frame())
                .await
            {
                Ok(None) => return kept.map(Bytes::from),
                Ok(Some(Ok(frame))) => frame,
                _ => {
                    return kept.and(Err(Failure::Later(
                        "the request did not arrive whole and in time".to_owned(),
                    )));
                }
            };
        let data = frame.into_data().unwrap_or_default();
        length += data.len();
        if length.max(announced) > MOST {
            kept = Err(too_large());
        }
        kept = kept.and_then(|mut bytes| {
            // Room is claimed as data comes, so a sender cannot hold more than twice what it has sent.
            if length > bytes.capacity() {
                let whole =
                    Some(announced).filter(|&announced| announced >= length).unwrap_or(MOST);
                let room = (2 * length).min(whole);
                reservation.grow_to(room)?;
                bytes.reserve_exact(room - bytes.len());
            }
            bytes.extend_from_slice(&data);
            Ok(bytes)
        });
        if kept.is_err() {
            reservation.release();
        }
    }
}

pub(super) fn too_large() -> Failure {
    Refusal::TooLarge(format!(
        "it is larger than the limit of {} bytes; send smaller batches",
        limits::REQUEST_BYTES
    ))
    .into()
}

/// Reads to its end a body that is not wanted, so that its sender gets to see the answer.
pub(super) async fn discard(body: Incoming) {
    let mut body = Limited::new(body, limits::REQUEST_BYTES);
    let drain = async { while let Some(Ok(_)) = body.frame().await {} };
    _ = timeout_at(Instant::now() + limits::REQUEST_PAUSE, drain).await;
}

/// Reads the body of a request to the API. One that has a file may take as long as it keeps coming.
pub(super) async fn for_api(
    mut body: Incoming,
    has_file: bool,
) -> anyhow::Result<impl BufRead + Send> {
    let most =
        limits::API_REQUEST_BYTES as u64 + if has_file { limits::LEDGER_FILE_BYTES } else { 0 };
    let incomplete =
        || format!("the request did not arrive whole, in time and within {most} bytes");
    let (mut kept, mut length) = (scratch(), 0);
    let mut deadline = Instant::now() + limits::REQUEST_TIME;
    while let Some(frame) =
        timeout_at(deadline, body.frame()).await.ok().with_context(incomplete)?
    {
        let data = frame.ok().with_context(incomplete)?.into_data().unwrap_or_default();
        length += data.len() as u64;
        anyhow::ensure!(length <= most, incomplete());
        kept.write_all(&data).context("the server cannot keep the request in a temporary file")?;
        if has_file {
            deadline = Instant::now() + limits::REQUEST_TIME;
        }
    }
    kept.rewind()?;
    Ok(BufReader::new(kept))
}
