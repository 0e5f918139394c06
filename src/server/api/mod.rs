//! The API by which reviewers use a store without a shell on its machine.

mod handlers;
mod proofs;

use std::collections::HashMap;
use std::io::BufRead;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use http::{Response, StatusCode};
use tonic::body::Body;

pub(super) use handlers::{ENDPOINTS, Endpoint};

use super::ServerState;
use super::response::{JSON, respond};
use crate::audit::{self, Access, AuditLog, Token};
use crate::chain::Position;
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::remote::protocol::{self, Route};

/// A screen that follows a store reads the same things again and again. One record stands for
/// all of one kind, by one caller and of one run, within this time.
const SAME_READ: Duration = Duration::from_secs(60);
const REMEMBERED_READS: usize = 100_000;

/// What one of the API's threads answers with: connections of its own, made when first needed.
#[derive(Default)]
pub(super) struct ApiWorker(Option<AuditLog>);

/// When each read was last chained, by who read, how, and which run.
#[derive(Default)]
pub(super) struct RecentReads(Mutex<HashMap<(String, &'static str, Position), Instant>>);

/// One request to the API, from a caller whose token allows it.
pub(super) struct Call<'c> {
    pub endpoint: &'c Endpoint,
    pub token: &'c Token,
    pub body: &'c mut dyn BufRead,
}

impl ApiWorker {
    pub fn answer(
        &mut self,
        state: &ServerState,
        reads: &RecentReads,
        call: &mut Call,
    ) -> Response<Body> {
        self.work(state, reads, call).unwrap_or_else(|error| {
            let status = if audit::is_mistake(&error) {
                StatusCode::BAD_REQUEST
            } else if audit::is_transient(&error) {
                tracing::warn!(route = call.endpoint.name, "the store cannot be used just now");
                StatusCode::SERVICE_UNAVAILABLE
            } else {
                // The cause goes to the caller alone, since it may quote a run.
                tracing::error!(route = call.endpoint.name, "a request to the API failed");
                StatusCode::INTERNAL_SERVER_ERROR
            };
            let failure = protocol::Failure {
                message: format!("{error:#}"),
                tampering: audit::is_tampering(&error),
            };
            respond(status, JSON, serde_json::json!(failure).to_string().into())
        })
    }

    fn work(
        &mut self,
        state: &ServerState,
        reads: &RecentReads,
        call: &mut Call,
    ) -> Result<Response<Body>> {
        let log = match &mut self.0 {
            Some(log) => log,
            None => self.0.insert(AuditLog::open_as_indexed(&state.location, &state.config)?),
        };
        // The head needs no index, and one run only a part of it.
        if ![protocol::GetHead::NAME, protocol::GetRun::NAME].contains(&call.endpoint.name) {
            log.refresh()?;
        }
        let mut access = Access::with(call.token, log);
        let response = (call.endpoint.work)(&mut access, call.body)?;
        // The read is chained before the answer is sent, so that no read goes unrecorded.
        if let Some(kind) = call.endpoint.read {
            reads.record(kind, &mut access)?;
        }
        tracing::debug!(route = call.endpoint.name, token = call.token.name, "answered");
        Ok(response)
    }
}

impl RecentReads {
    fn record(&self, kind: &'static str, access: &mut Access) -> Result<()> {
        /// Stands in for the run of a read that has none, such as a search. No run begins at
        /// this position, which holds the chain's first key.
        const NO_RUN: Position = Position::ZERO;
        let mut recorded = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if recorded.len() > REMEMBERED_READS {
            recorded.clear();
        }
        let who = access.log.actor.clone();
        let mut read = std::mem::take(&mut access.shown);
        if read.is_empty() {
            read.push(NO_RUN);
        }
        read.retain(|&run| {
            recorded.get(&(who.clone(), kind, run)).is_none_or(|at| at.elapsed() > SAME_READ)
        });
        if !read.is_empty() {
            let runs = read.iter().copied().filter(|&run| run != NO_RUN).map(u64::from).collect();
            access.log.record(
                Action::Read,
                Admin { why: kind.to_owned(), read: runs, ..Admin::default() },
            )?;
            recorded.extend(read.into_iter().map(|run| ((who.clone(), kind, run), Instant::now())));
        }
        Ok(())
    }
}
