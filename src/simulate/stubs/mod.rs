//! The stubs, which stand in for the services around the system. Each is a listener with routes and
//! faults.
//!
//! This file and `mcp` record a request, `routing` finds its route, `faults` may spoil it, and
//! `serve` does the route's job.

mod approvals;
mod faults;
mod forward;
mod ledger;
mod mcp;
mod model;
mod routing;
mod serve;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

pub use faults::Faults;
pub use ledger::Ledger;
pub use mcp::bridge;
pub use model::ModelStub;

use super::environment::Environment;
use super::locked;
use super::pacts::Exchange;
use super::recorder::TrialRun;
use super::request::{self, Asked, header_values};
use super::scenario::text::RouteText;
use super::services::{Described, Service};
use super::template::Variables;
use crate::analysis::STUB_MARK;
use crate::check::BareWrite;
use crate::net::{Listener, Reply, body_value};
use crate::otlp::outgoing::{Kind, Place, Span};
use crate::text::json::form;

/// The state of one trial's stubs: their ledger, their faults, and the requests that they have had.
pub struct Stubs {
    environment: Arc<Environment>,
    pub ledger: Mutex<Ledger>,
    pub faults: Faults,
    /// How many requests each route has had, by service and `request`.
    attempts: Mutex<BTreeMap<(String, String), usize>>,
    in_flight: AtomicUsize,
    /// The threads that bring approvals' decisions to the system.
    callbacks: Mutex<Vec<JoinHandle<()>>>,
    /// All that they were asked, in the order of their answers.
    pub requests: Mutex<Vec<Value>>,
    /// Faults of the scenario itself.
    pub mistakes: Mutex<Vec<String>>,
    /// What is worth telling and fails nothing, such as a read that no route fits.
    pub notices: Mutex<BTreeSet<String>>,
    pub refusals: Mutex<BTreeSet<Refusal>>,
    pub bare_writes: Mutex<BTreeSet<BareWrite>>,
    /// What they served over HTTP, for a pact.
    pub exchanges: Mutex<Vec<Exchange>>,
}

/// A request that should not have been made, and that fails its run.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    /// The correlation id of that run.
    pub run: String,
    pub message: String,
    pub is_of_a_write: bool,
}

/// One request that a route has taken.
struct Call<'c> {
    environment: &'c Environment,
    stubs: &'c Stubs,
    route: &'c RouteText,
    request: &'c Request<Bytes>,
    /// The answer that the service's file has for it.
    described: Option<Described>,
    run: &'c TrialRun,
    attempt: usize,
    variables: Variables,
    span: &'c mut Span,
}

/// Starts a listener for each service. They answer once `stubs` is set, which needs their addresses
/// first.
pub fn listen(
    services: BTreeMap<String, u16>,
    stubs: &Arc<OnceLock<Arc<Stubs>>>,
) -> Result<BTreeMap<String, Listener>> {
    let start = |(service, port): (String, u16)| {
        let stubs = Arc::clone(stubs);
        let name = service.clone();
        let handle = move |request| {
            stubs.get().map_or_else(Reply::default, |stubs| stubs.answer(&name, &request))
        };
        Ok((
            service.clone(),
            Listener::start(port, handle).with_context(|| format!("the stub `{service}`"))?,
        ))
    };
    services.into_iter().map(start).collect()
}

impl Stubs {
    pub(super) fn new(environment: Arc<Environment>, faults: Faults) -> Self {
        Self {
            environment,
            faults,
            ledger: Mutex::default(),
            attempts: Mutex::default(),
            in_flight: AtomicUsize::new(0),
            mistakes: Mutex::default(),
            notices: Mutex::default(),
            refusals: Mutex::default(),
            bare_writes: Mutex::default(),
            exchanges: Mutex::default(),
            callbacks: Mutex::default(),
            requests: Mutex::default(),
        }
    }

    pub fn were_called(&self) -> bool {
        !locked(&self.requests).is_empty() || self.is_serving()
    }

    pub fn is_serving(&self) -> bool {
        self.in_flight.load(Relaxed) > 0
    }

    pub fn owes_a_callback(&self) -> bool {
        locked(&self.callbacks).iter().any(|thread| !thread.is_finished())
    }

    pub fn was_called(&self, route: &RouteText) -> bool {
        locked(&self.attempts).contains_key(&(route.service.clone(), route.request.clone()))
    }

    /// Each write that was asked for: its service, its route, and how many requests that had.
    pub fn writes(&self) -> Vec<(String, String, usize)> {
        let attempts = locked(&self.attempts);
        let writes = attempts.iter().filter(|((service, request), _)| {
            let mut routes = self.environment.scenario.routes.iter().map(|route| &route.text);
            routes.any(|it| (&it.service, &it.request) == (service, request) && it.is_write())
        });
        writes
            .map(|((service, route), attempts)| (service.clone(), route.clone(), *attempts))
            .collect()
    }

    fn answer(&self, service: &str, request: &Request<Bytes>) -> Reply {
        if self.environment.recorder.count_request().is_err() {
            return Reply::default();
        }
        self.in_flight.fetch_add(1, Relaxed);
        let reply = match self.environment.scenario.services.get(service) {
            Some(Service::Mcp(tools)) => self.answer_mcp(service, tools, request),
            _ => self.answer_http(service, request),
        };
        self.in_flight.fetch_sub(1, Relaxed);
        reply
    }

    fn answer_http(&self, service: &str, request: &Request<Bytes>) -> Reply {
        let (method, path) = (request.method().as_str(), request.uri().path());
        let asked =
            Asked { service, request, tool: None, body: request::body(request), caller: None };
        let attributes = json!({
            "http.request.method": method,
            "url.path": path,
            "url.query": request.uri().query(),
            "http.request.body": asked.body,
        });
        self.record(&asked, &format!("{method} {path}"), attributes, |response, span| {
            let (status, body) = (response.status().as_u16(), body_value(response.body()));
            span.set(json!({"http.response.status_code": status, "http.response.body": body}));
        })
    }

    /// Answers a request within a span of the run that made it. `note_answer` completes the span.
    fn record(
        &self,
        asked: &Asked,
        name: &str,
        attributes: Value,
        note_answer: impl Fn(&http::Response<Bytes>, &mut Span),
    ) -> Reply {
        let Asked { service, request, tool, body, .. } = asked;
        let recorder = &self.environment.recorder;
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        let caller = asked.caller.or(header("traceparent").and_then(Place::read));
        let is_callers = |run: &&TrialRun| {
            caller.is_some_and(|caller| caller.trace == run.root.trace)
                || header("x-correlation-id") == Some(&run.id)
        };
        let run = recorder.runs.values().find(is_callers).unwrap_or(recorder.first_run());
        let mut span = caller.unwrap_or(run.root).begin(name, Kind::Server, attributes);
        span.set(json!({"correlation_id": run.id, STUB_MARK: service}));
        span.set(request::header_attributes(request));
        let reply = self.route(asked, run, &mut span).unwrap_or_else(|mistake| {
            locked(&self.mistakes).push(format!("{mistake:#}"));
            Reply::new(500, &json!({"error": format!("{mistake:#}")}))
        });
        match &reply.response {
            Some(response) => {
                note_answer(response, &mut span);
                self.environment
                    .user
                    .iter()
                    .for_each(|it| it.overhear(body_value(response.body())));
            }
            None => span.fail("it gave no answer"),
        }
        recorder.end(service, span);
        locked(&self.requests).push(json!({
            "service": service,
            "method": request.method().as_str(),
            "path": request.uri().path(),
            "tool": tool,
            "query": form(request.uri().query().unwrap_or_default()),
            "headers": header_values(request.headers()),
            "body": body,
            "status": reply.response.as_ref().map(|response| response.status().as_u16()),
            "run": run.id,
        }));
        reply
    }
}
