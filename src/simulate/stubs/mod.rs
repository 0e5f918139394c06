//! The stubs, which stand in for the services around the system. Each is a listener with routes and
//! faults.

mod approvals;
mod faults;
mod forward;
mod ledger;
mod model;
mod request;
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
pub use model::ModelStub;
pub use request::header_values;

use super::environment::Environment;
use super::locked;
use super::recorder::TrialRun;
use super::scenario::Located;
use super::scenario::syntax::split_request;
use super::scenario::text::RouteText;
use super::template::{self, Variables};
use crate::analysis::STUB_MARK;
use crate::net::{Listener, Reply, body_value};
use crate::otlp::outgoing::{Kind, Place, Span};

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
    /// Reads that no route fits.
    pub unrouted: Mutex<Vec<String>>,
    /// Writes that no route fits, each with the correlation id of its run.
    pub unrouted_writes: Mutex<BTreeSet<(String, String)>>,
}

/// One request that a route has taken.
struct Call<'c> {
    environment: &'c Environment,
    stubs: &'c Stubs,
    route: &'c RouteText,
    request: &'c Request<Bytes>,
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
            unrouted: Mutex::default(),
            unrouted_writes: Mutex::default(),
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
        let writes = attempts.iter().filter(|((_, route), _)| {
            split_request(route).is_ok_and(|(method, _)| !method.is_safe())
        });
        writes
            .map(|((service, route), attempts)| (service.clone(), route.clone(), *attempts))
            .collect()
    }

    fn answer(&self, service: &str, request: &Request<Bytes>) -> Reply {
        let environment = &*self.environment;
        if environment.recorder.count_request().is_err() {
            return Reply::default();
        }
        self.in_flight.fetch_add(1, Relaxed);
        let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok());
        let caller = header("traceparent").and_then(Place::read);
        let runs = environment.recorder.runs.values();
        let is_callers = |run: &&TrialRun| {
            caller.is_some_and(|caller| caller.trace == run.root.trace)
                || header("x-correlation-id") == Some(&run.id)
        };
        let run = runs.into_iter().find(is_callers).unwrap_or(environment.recorder.first_run());
        let method = request.method().as_str();
        let path = request.uri().path();
        let attributes = json!({
            "correlation_id": run.id,
            STUB_MARK: service,
            "http.request.method": method,
            "url.path": path,
            "url.query": request.uri().query(),
            "http.request.body": request::body(request),
        });
        let mut span =
            caller.unwrap_or(run.root).begin(&format!("{method} {path}"), Kind::Server, attributes);
        span.set(request::header_attributes(request));
        let reply = self.route(service, request, run, &mut span).unwrap_or_else(|mistake| {
            locked(&self.mistakes).push(format!("{mistake:#}"));
            Reply::new(500, &json!({"error": format!("{mistake:#}")}))
        });
        match &reply.response {
            Some(response) => span.set(json!({"http.response.status_code": response.status().as_u16(), "http.response.body": body_value(response.body())})),
            None => span.fail("it gave no answer"),
        }
        environment.recorder.end(service, span);
        locked(&self.requests).push(json!({
            "service": service,
            "method": method,
            "path": path,
            "query": crate::text::json::form(request.uri().query().unwrap_or_default()),
            "headers": header_values(request.headers()),
            "body": request::body(request),
            "status": reply.response.as_ref().map(|response| response.status().as_u16()),
            "run": run.id,
        }));
        self.in_flight.fetch_sub(1, Relaxed);
        reply
    }

    fn route(
        &self,
        service: &str,
        request: &Request<Bytes>,
        run: &TrialRun,
        span: &mut Span,
    ) -> Result<Reply> {
        let environment = &*self.environment;
        let mut variables = environment.variables.clone();
        variables.insert(
            "query".to_owned(),
            crate::text::json::form(request.uri().query().unwrap_or_default()),
        );
        variables.insert("headers".to_owned(), header_values(request.headers()));
        variables.insert("body".to_owned(), request::body(request));
        for Located { text: route, place, .. } in
            environment.scenario.routes.iter().filter(|route| route.text.service == service)
        {
            let Some(path) = request::parameters(&route.request, request) else { continue };
            variables.insert("path".to_owned(), path.into());
            if !route
                .when
                .as_ref()
                .map_or(Ok(true), |when| template::holds(when, &variables))
                .with_context(|| place.clone())?
            {
                continue;
            }
            let key = (service.to_owned(), route.request.clone());
            let attempt = *locked(&self.attempts)
                .entry(key)
                .and_modify(|attempts| *attempts += 1)
                .or_insert(1);
            return self
                .faults
                .apply(Call {
                    environment,
                    stubs: self,
                    route,
                    request,
                    run,
                    attempt,
                    variables,
                    span,
                })
                .with_context(|| place.clone());
        }
        let unrouted = format!(
            "the stub `{service}` has no route for {} {}",
            request.method(),
            request.uri().path()
        );
        if request.method().is_safe() {
            locked(&self.unrouted).push(unrouted.clone());
        } else {
            locked(&self.unrouted_writes).insert((run.id.clone(), unrouted.clone()));
        }
        Ok(Reply::new(404, &json!({"error": unrouted})))
    }
}
