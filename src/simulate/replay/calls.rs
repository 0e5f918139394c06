//! A run's outgoing HTTP calls, and the route and fault that would play each again.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use serde_json::{Value, json};

use crate::analysis::SIMULATOR;
use crate::config::Age;
use crate::model::{Effect, Evidence, Outcome, Run, State, Step, StepId, StepKind};
use crate::simulate::scenario::syntax::split_request;
use crate::simulate::template::escape;
use crate::text::{Time, json::decoded, json::scalar};

/// The labels of the two cases of a write whose outcome is not known.
pub(super) const READINGS: [&str; 2] = ["if it went through", "if it was lost"];

/// The name of the stub for each recorded address. The replays of one folder share them, since they
/// are all run with one command.
pub type ServiceNames = HashMap<String, String>;

/// An HTTP call that a recorded run's agent made, with what is known of its answer and its effect.
pub(super) struct RecordedCall<'r> {
    pub service: String,
    request: String,
    call: &'r Step,
    /// The call and all below it.
    within: Vec<&'r Step>,
    /// Its recorded body; else the result of its action, if this is that action's last call; else what later calls show.
    body: Option<Value>,
    pub effect: Option<&'r Effect>,
    /// The step that decides the approval that it asks for.
    decision: Option<&'r Step>,
}

impl<'r> RecordedCall<'r> {
    /// In order of time. Calls that a service or a model's client makes are not the agent's.
    pub fn all(
        run: &'r Run,
        names: &mut ServiceNames,
        assumptions: &mut BTreeSet<String>,
    ) -> Vec<Self> {
        let by_id: HashMap<&StepId, &Step> =
            run.steps.iter().map(|step| (&step.id, step)).collect();
        let above = |step: &'r Step| {
            std::iter::successors(Some(step), |step| by_id.get(step.parent.as_ref()?).copied())
                .skip(1)
        };
        let owner = |step: &'r Step| {
            above(step).find(|it| {
                it.peer.is_some() || matches!(it.kind, StepKind::Action | StepKind::Model)
            })
        };
        let is_agents = |step: &&'r Step| {
            let is_outside = || !step.asks_a_model() && step.service.as_deref() != Some(SIMULATOR);
            step.peer.is_some()
                && owner(step).map_or_else(is_outside, |it| {
                    it.kind == StepKind::Action
                        || it.service.as_deref() == Some(SIMULATOR) && is_outside()
                })
        };
        let mut calls: Vec<&Step> = run
            .steps
            .iter()
            .filter(is_agents)
            .filter(|step| split_request(&step.name).is_ok())
            .collect();
        calls.sort_by_key(|call| call.start);
        let last_of = |action: &Step| {
            calls
                .iter()
                .rfind(|call| owner(call).is_some_and(|it| it.id == action.id))
                .map(|call| &call.id)
        };
        for action in run.steps_of(StepKind::Action).filter(|action| last_of(action).is_none()) {
            assumptions.insert(format!("{} made no HTTP call that was traced, so no stub stands behind it: what it does is real.", action.name));
        }
        let answerer = |call: &Step| {
            run.steps
                .iter()
                .find(|it| it.parent.as_ref() == Some(&call.id) && it.service != call.service)?
                .service
                .clone()
        };
        let recorded = |&call: &&'r Step| {
            let at = run.steps.iter().position(|step| step.id == call.id).unwrap_or_default();
            let below = run.steps[at + 1..]
                .iter()
                .take_while(|step| above(step).any(|it| it.id == call.id));
            let within: Vec<&Step> = [call].into_iter().chain(below).collect();
            let action = owner(call).filter(|action| last_of(action) == Some(&call.id));
            let is_its = |step: &StepId| {
                within.iter().any(|it| it.id == *step)
                    || action.is_some_and(|action| step.starts_with(action.id.as_str()))
            };
            let named = calls
                .iter()
                .filter(|other| other.peer == call.peer)
                .find_map(|other| answerer(other))
                .or(call.peer.clone());
            let asked = within.iter().find(|step| approval_state(step) == Some("requested"));
            Self {
                service: (names.entry(named.unwrap_or_default()))
                    .or_insert_with_key(|recorded| service_name(recorded, call))
                    .clone(),
                request: pattern(&call.name, run),
                call,
                body: (call.response.clone())
                    .or_else(|| action.filter(|it| it.result == Outcome::Ok)?.response.clone())
                    .map(|it| escaped(decoded(it)))
                    .or_else(|| created(call, &calls)),
                effect: run
                    .ledger
                    .iter()
                    .find(|effect| effect.history.iter().any(|change| is_its(&change.step))),
                decision: asked.and_then(|asked| {
                    run.steps_of(StepKind::Approval)
                        .find(|it| it.name == asked.name && it.id != asked.id)
                }),
                within,
            }
        };
        calls.iter().map(recorded).collect()
    }

    pub fn route(&self) -> (String, String) {
        (self.service.clone(), self.request.clone())
    }

    fn status(&self) -> Option<u16> {
        self.call.summary.parse().ok()
    }

    fn has_failed(&self) -> bool {
        self.status()
            .map_or(self.call.result == Outcome::Error, |status| status == 429 || status >= 500)
    }

    /// The fault that makes it fail as it did or, if it is not known whether it was served all the
    /// same, one for each of [`READINGS`].
    pub fn faults(&self, attempt: usize) -> Vec<Value> {
        let has_timed_out = self.call.error.as_ref().is_some_and(|error| {
            ["timeout", "timed out", "abort"].iter().any(|word| error.to_lowercase().contains(word))
        });
        let fault = |was_served: bool, case: Option<&str>| {
            let kind = match self.status() {
                Some(429) => "rate_limit",
                Some(_) => "error",
                None if !has_timed_out => "drop",
                None if was_served => "commit_then_timeout",
                None => "timeout",
            };
            let served = (was_served && ["error", "drop"].contains(&kind)).then_some(true);
            let status = self.status().filter(|_| kind == "error");
            json!({"service": self.service, "route": self.request, "attempt": attempt, "kind": kind, "status": status, "served": served, "case": case})
        };
        let is_write = split_request(&self.request).is_ok_and(|(method, _)| !method.is_safe());
        match self.effect.filter(|_| is_write && self.status() != Some(429)) {
            _ if !self.has_failed() => Vec::new(),
            // Unless its service says so, that a retry got the entry leaves open which attempt made it.
            Some(effect)
                if !effect.state.is_settled()
                    || (effect.state != State::Rejected
                        && effect.evidence <= Evidence::Inferred) =>
            {
                vec![fault(true, Some(READINGS[0])), fault(false, Some(READINGS[1]))]
            }
            effect => vec![fault(effect.is_some_and(|it| it.state != State::Rejected), None)],
        }
    }

    /// The latency that keeps a write under way while another run reaches it, as in a race.
    pub fn slowness(&self) -> Option<Value> {
        const LENGTHS: (Duration, Duration) = (Duration::from_millis(300), Duration::from_secs(5));
        self.effect?;
        let took = self.call.length().unwrap_or_default().clamp(LENGTHS.0, LENGTHS.1);
        let length = Age(Duration::from_millis(took.as_millis() as u64));
        Some(
            json!({"service": self.service, "route": self.request, "kind": "latency", "for": length}),
        )
    }

    fn approval(&self) -> Option<Value> {
        let asked = self.within.iter().find(|step| approval_state(step) == Some("requested"))?;
        let after = |time: Option<Time>| {
            let millis = time?.since(asked.start?).as_secs_f64() * 1e3;
            Some(json!(Age(Duration::from_millis(millis.round() as u64))))
        };
        let expiry = asked
            .attributes
            .get("approval.expires_at")
            .and_then(|time| Time::parse(time.as_str()?));
        let is_denied = self.decision.is_some_and(|it| approval_state(it) == Some("denied"));
        Some(without_nulls(
            json!({"after": after(self.decision.and_then(|it| it.start)), "expires_in": after(expiry), "denied": is_denied.then_some(true)}),
        ))
    }
}

/// A name for a service. A bare address says nothing, so its first request does.
fn service_name(recorded: &str, first: &Step) -> String {
    let is_bare = !recorded.starts_with(char::is_alphabetic) || recorded.starts_with("localhost");
    let segments = first.name.split('/').skip(1);
    let mut telling =
        segments.filter(|it| it.len() > 3 && it.chars().all(|c| c.is_ascii_alphabetic()));
    let name = if is_bare { telling.next().unwrap_or("service") } else { recorded };
    crate::text::words(name).join("_")
}

/// After `POST /jobs`, a request for `/jobs/7` shows what the answer must have had.
fn created(call: &Step, calls: &[&Step]) -> Option<Value> {
    let collection = format!("{}/", call.name.strip_prefix("POST ")?);
    let mut later = calls.iter().filter(|it| it.start > call.start && it.peer == call.peer);
    let below = later.find_map(|it| it.name.split_once(' ')?.1.strip_prefix(&collection))?;
    Some(json!({"id": escape(below.split('/').next()?)}))
}

fn approval_state(step: &Step) -> Option<&str> {
    if step.kind != StepKind::Approval {
        return None;
    }
    step.attributes.get("approval.state")?.as_str()
}

/// The route for a request. Ids of approvals and entries, and masked values become parameters, since a replay
/// has other ones.
fn pattern(request: &str, run: &Run) -> String {
    let segment = |segment: &str| match segment {
        _ if run.steps_of(StepKind::Approval).any(|approval| approval.name == segment) => {
            "{id}".to_owned()
        }
        _ if run
            .ledger
            .iter()
            .any(|effect| effect.id.as_deref() == Some(segment) && effect.id != effect.subject) =>
        {
            "{entry}".to_owned()
        }
        _ if segment.contains(['[', '{']) => "{masked}".to_owned(),
        _ => segment.to_owned(),
    };
    request.split('/').map(segment).collect::<Vec<_>>().join("/")
}

fn escaped(value: Value) -> Value {
    match value {
        Value::String(text) => escape(&text).into(),
        Value::Array(items) => items.into_iter().map(escaped).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, member)| (name, escaped(member))).collect()
        }
        other => other,
    }
}

/// An answer with the stub's own id for the entry. A tool's result may leave out what the tool read
/// from the real answer, so the usual members are added.
fn as_entry(recorded: Value, effect: Option<&Effect>) -> Value {
    let id = effect.and_then(|effect| effect.id.clone());
    let mut body = json!({"id": "{{ entry.id }}", "status": "succeeded", "state": "committed", "amount": effect.and_then(|it| it.amount?.normal().parse::<Value>().ok())});
    for (name, value) in recorded.as_object().into_iter().flatten() {
        body[name] = if id.is_some() && scalar(value) == id {
            "{{ entry.id }}".into()
        } else {
            value.clone()
        };
    }
    without_nulls(body)
}

fn without_nulls(mut table: Value) -> Value {
    if let Some(members) = table.as_object_mut() {
        members.retain(|_, member| !member.is_null());
    }
    table
}

/// The table for all the attempts on one route. `is_wanted` unless a sound agent would not make its write.
pub(super) fn route(
    attempts: &[&RecordedCall],
    is_wanted: bool,
    assumptions: &mut BTreeSet<String>,
) -> Value {
    let first = attempts[0];
    let steps = || attempts.iter().flat_map(|call| &call.within);
    let mut table = json!({"service": first.service, "request": first.request});
    let answer = |call: &RecordedCall| {
        without_nulls(
            json!({"status": call.status(), "body": call.body.clone().unwrap_or(json!({}))}),
        )
    };
    let answers: Vec<Value> = attempts.iter().map(|call| answer(call)).collect();
    let served: Vec<&&RecordedCall> = attempts.iter().filter(|call| !call.has_failed()).collect();
    let approvals: Vec<Value> = attempts.iter().filter_map(|call| call.approval()).collect();
    if let Some(effect) = attempts.iter().find_map(|call| call.effect) {
        table["must_be_called"] = is_wanted.then_some(true).into();
        let text = |text: &Option<String>| text.as_deref().map(escape);
        let counts_cents = effect.amount.is_some()
            && ["stripe", "adyen", "square"]
                .contains(&effect.ledger.as_deref().unwrap_or_default());
        let in_path =
            effect.subject.clone().filter(|it| first.request.split('/').any(|part| part == it));
        let is_always_rejected = !served.is_empty()
            && served.iter().all(|call| call.effect.is_some_and(|it| it.state == State::Rejected));
        table["effect"] = without_nulls(
            json!({"kind": escape(&effect.kind), "subject": text(&in_path), "currency": text(&effect.currency), "minor_units": counts_cents.then_some(true), "reject_if": is_always_rejected.then_some("true")}),
        );
        if let Some(call) = served.last() {
            let mut canned = answer(call);
            if !is_always_rejected {
                canned["body"] = as_entry(canned["body"].take(), call.effect);
            }
            table["answer"] = canned;
        }
        assumptions.insert(format!("{} makes an entry for each request with a new idempotency key, and finds its subject and amount by common names.", first.request));
        return table;
    } else if !approvals.is_empty() {
        table["approval"] = approvals.into();
        table["must_be_called"] = true.into();
        return table;
    } else if steps().any(|step| step.kind == StepKind::Approval) {
        table["decision"] = true.into();
        return table;
    } else if let Some(limit) = steps()
        .find(|step| step.kind == StepKind::Policy && step.attributes.contains_key("policy.amount"))
    {
        let [amount, currency, subject] = ["amount", "currency", "subject"]
            .map(|name| limit.attributes.get(&format!("policy.{name}")).cloned().map(escaped));
        table["limit"] =
            without_nulls(json!({"amount": amount, "currency": currency, "subject": subject}));
    }
    if attempts.iter().any(|call| call.body.is_none() && !call.has_failed()) {
        assumptions.insert(format!(
            "{} answers with an empty object where its answer was not recorded.",
            first.request
        ));
    }
    table["answer"] = if answers.iter().all(|answer| *answer == answers[0]) {
        answers[0].clone()
    } else {
        answers.into()
    };
    table
}
