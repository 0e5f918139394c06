//! Fault injection: which request gets which fault, and what the fault does to it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::Call;
use crate::net::Reply;
use crate::simulate::context;
use crate::simulate::locked;
use crate::simulate::scenario::Located;
use crate::simulate::scenario::text::{ByAttempt, FaultKind, FaultText};
use crate::simulate::services::error_body;

const DEFAULT_LATENCY: Duration = Duration::from_secs(1);
/// Longer than any trial.
const FOREVER: Duration = Duration::from_secs(7 * 86_400);

/// The faults of one trial, and which of them have been injected so far.
#[derive(Default)]
pub struct Faults {
    all: Vec<Located<FaultText>>,
    seed: u64,
    injected: Mutex<BTreeSet<usize>>,
    /// When each service that is out comes back.
    outages: Mutex<BTreeMap<String, Instant>>,
}

impl FaultKind {
    fn serves(self) -> bool {
        use FaultKind::*;
        matches!(self, Latency | Empty | Invalid | CommitThenTimeout | RestartAfter)
    }
}

impl Faults {
    /// Of those that fit a request, the first strikes.
    pub fn new(all: Vec<Located<FaultText>>, seed: u64) -> Self {
        Self { all, seed, ..Self::default() }
    }

    /// The faults that were sure to strike, and did not. What they were to test was not tested.
    pub fn never_injected(&self) -> Vec<&Located<FaultText>> {
        let injected = locked(&self.injected);
        let missed = self
            .all
            .iter()
            .enumerate()
            .filter(|(at, fault)| fault.text.chance.is_none() && !injected.contains(at));
        missed.map(|(_, fault)| fault).collect()
    }

    pub fn longest_latency(&self) -> Duration {
        let late = self.all.iter().filter(|fault| fault.text.kind == FaultKind::Latency);
        late.map(|fault| fault.text.length.map_or(DEFAULT_LATENCY, |age| age.0))
            .max()
            .unwrap_or_default()
    }

    fn due(&self, call: &Call) -> Option<&FaultText> {
        let fits = |(at, fault): &(usize, &FaultText)| {
            let is_due = match &fault.attempt {
                None => true,
                Some(ByAttempt::All(attempt)) => *attempt == call.attempt,
                Some(ByAttempt::Each(attempts)) => attempts.contains(&call.attempt),
            };
            // Drawn for this attempt alone, so that the order of other requests changes nothing.
            let is_drawn = |chance| {
                context::generator(self.seed, &format!("fault {at} {}", call.attempt)).f64()
                    < chance
            };
            fault.is_on(call.route) && is_due && fault.chance.is_none_or(is_drawn)
        };
        let (at, fault) = self.all.iter().map(|fault| &fault.text).enumerate().find(fits)?;
        locked(&self.injected).insert(at);
        Some(fault)
    }

    pub(super) fn apply(&self, mut call: Call) -> Result<Reply> {
        let (service, request) =
            (call.environment.scenario.services.get(&call.route.service), call.request);
        let refusal =
            |status, why: &str| Reply::new(status, &error_body(service, request, status, why));
        if locked(&self.outages).get(&call.route.service).is_some_and(|end| Instant::now() < *end) {
            call.span.set(json!({"simulated.fault": FaultKind::Outage}));
            return call.pass_over().map(|()| refusal(503, "the service is unavailable"));
        }
        let Some(fault) = self.due(&call) else { return call.serve() };
        call.span.set(json!({"simulated.fault": fault.kind}));
        if fault.served {
            call.serve()?;
        } else if !fault.kind.serves() {
            call.pass_over()?;
        }
        let environment = call.environment;
        let length = fault.length.map(|age| age.0.min(FOREVER));
        let with_body = |mut reply: Reply, body: &'static str| {
            reply.response = reply.response.map(|response| response.map(|_| body.into()));
            reply
        };
        Ok(match fault.kind {
            FaultKind::Latency => {
                std::thread::sleep(
                    length.unwrap_or(DEFAULT_LATENCY).min(environment.scenario.time_limit),
                );
                call.serve()?
            }
            FaultKind::Error => refusal(fault.status.unwrap_or(500), "the service failed"),
            FaultKind::RateLimit => {
                let mut reply = refusal(429, "too many requests");
                let seconds = length.map_or(1, |length| length.as_secs());
                if let Some(response) = &mut reply.response {
                    response.headers_mut().insert("retry-after", seconds.into());
                }
                reply
            }
            FaultKind::Empty => with_body(call.serve()?, ""),
            FaultKind::Invalid => with_body(call.serve()?, r#"{"id": "#),
            FaultKind::Drop => Reply::default(),
            FaultKind::Outage => {
                locked(&self.outages)
                    .insert(call.route.service.clone(), Instant::now() + length.unwrap_or(FOREVER));
                refusal(503, "the service is unavailable")
            }
            FaultKind::Timeout => Reply { response: None, after: length.unwrap_or(FOREVER) },
            FaultKind::CommitThenTimeout => {
                Reply { after: length.unwrap_or(FOREVER), ..call.serve()? }
            }
            FaultKind::RestartBefore => environment.system.restart().map(|()| Reply::default())?,
            FaultKind::RestartAfter => {
                let unheard = call.serve()?;
                environment.system.restart().map(|()| unheard)?
            }
        })
    }
}
