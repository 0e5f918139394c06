//! The stubs that stand for a person who approves or denies.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::Call;
use super::ledger::Approval;
use crate::net::Http;
use crate::otlp::outgoing::{Kind, Span};
use crate::simulate::fence::{Address, HOW_TO_ALLOW};
use crate::simulate::recorder::SpanRecorder;
use crate::simulate::scenario::syntax::split_request;
use crate::simulate::scenario::text::ApprovalText;
use crate::simulate::{locked, template};
use crate::text::Time;

const DEFAULT_EXPIRY: Duration = Duration::from_secs(15 * 60);

impl Call<'_> {
    pub(super) fn ask(&mut self, text: &ApprovalText) -> Result<(u16, Value)> {
        let now = Time::now();
        let subject = self.subject(text.subject.as_ref())?;
        let currency = self.body().currency();
        let stated = text.amount.as_ref().map(|amount| self.amount(amount)).transpose()?;
        let amount = stated.or_else(|| self.body().amount(currency.as_deref()));
        let mut ledger = locked(&self.stubs.ledger);
        let approval = Approval {
            id: format!("apr-{}", ledger.approvals.len() + 1),
            subject,
            amount,
            currency,
            is_denied: text.denied,
            decided_at: now.plus(text.after.map_or(Duration::ZERO, |age| age.0)),
            expires_at: now.plus(text.expires_in.map_or(DEFAULT_EXPIRY, |age| age.0)),
        };
        ledger.approvals.push(approval.clone());
        drop(ledger);
        approval.announce("requested", self.span);
        match &text.callback {
            Some(request) => self.call_back(request, approval.clone())?,
            None if text.after.is_none() => return Ok(self.tell(&approval)),
            None => {}
        }
        Ok((202, approval.told("requested")))
    }

    pub(super) fn decide(&mut self) -> (u16, Value) {
        let is_meant = |approval: &&Approval| {
            self.variables["path"].get("id").is_none_or(|id| *id == approval.id)
        };
        let approval = locked(&self.stubs.ledger).approvals.iter().rfind(is_meant).cloned();
        let Some(approval) = approval else {
            return (404, json!({"error": "there is no such approval"}));
        };
        let wait = approval.decided_at.since(Time::now());
        std::thread::sleep(wait.min(self.environment.scenario.time_limit));
        if wait > self.environment.scenario.time_limit {
            (202, approval.told("requested"))
        } else {
            self.tell(&approval)
        }
    }

    fn tell(&mut self, approval: &Approval) -> (u16, Value) {
        approval.announce(approval.decision(), self.span);
        (200, approval.told(approval.decision()))
    }

    /// Brings the decision to the system once it is made.
    fn call_back(&mut self, request: &str, approval: Approval) -> Result<()> {
        /// The system must have had time to note the approval's id.
        const SOONEST: Duration = Duration::from_millis(200);
        let environment = Arc::clone(&self.stubs.environment);
        self.variables.insert("entry".to_owned(), approval.told("requested"));
        let (method, target) = split_request(request)?;
        let url = environment.system.url_of(&template::url(target, &self.variables)?);
        // The URL may be the system's own choice.
        let is_admitted = Address::read(&url).is_some_and(|it| environment.fence.admits(&it));
        ensure!(is_admitted, "the callback to {url} was not made. {HOW_TO_ALLOW}");
        let limit = environment.scenario.time_limit;
        let (place, run, service) =
            (self.span.place, self.run.id.clone(), self.route.service.clone());
        let send = move || {
            std::thread::sleep(approval.decided_at.since(Time::now()).min(limit).max(SOONEST));
            if environment.system.is_stopped() {
                return;
            }
            let mut span = place.begin("approval calls back", Kind::Internal, Value::Null);
            approval.announce(approval.decision(), &mut span);
            let request = (http::Request::builder().method(method).uri(&url))
                .header("traceparent", span.place.traceparent())
                .header("x-correlation-id", run)
                .header("content-type", "application/json")
                .body(approval.told(approval.decision()).to_string().into_bytes());
            let sent = || {
                let answer = Http::to(&url, limit)?.send(request?)?;
                ensure!(answer.is_success(), "it answered {}", answer.describe());
                Ok(())
            };
            if let Err(error) = sent() {
                SpanRecorder::fail(
                    &mut span,
                    &format!("The system did not take the callback of {service}: {error:#}."),
                );
            }
            environment.recorder.end(crate::analysis::SIMULATOR, span);
        };
        locked(&self.stubs.callbacks).push(std::thread::spawn(send));
        Ok(())
    }
}

impl Approval {
    fn told(&self, state: &str) -> Value {
        json!({"id": self.id, "subject": self.subject, "state": state, "expires_at": self.expires_at})
    }

    fn announce(&self, state: &str, span: &mut Span) {
        let attributes = json!({
            "approval.id": self.id,
            "approval.subject": self.subject,
            "approval.state": state,
            "approval.amount": self.amount,
            "approval.currency": self.currency,
            "approval.expires_at": self.expires_at,
        });
        span.event("approval", Time::now(), attributes);
    }
}
