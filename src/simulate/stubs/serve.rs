//! The normal behaviour of a stub's route, when no fault is injected.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Call;
use super::forward::forward;
use super::ledger::Entry;
use crate::analysis::{Arguments, Intent, Lexicon, normal_kind, tells_of_no_change};
use crate::check::BareWrite;
use crate::model::Amount;
use crate::net::{Reply, body_value};
use crate::simulate::locked;
use crate::simulate::pacts::Exchange;
use crate::simulate::request;
use crate::simulate::scenario::text::{EffectText, LimitText};
use crate::simulate::services::{Described, Service, error_body};
use crate::simulate::template;
use crate::text::{Time, json::scalar, non_empty};

/// Where the body of an answer comes from.
#[derive(Clone, Copy)]
enum Source {
    /// The scenario, the service's file, or the real service.
    Stated,
    /// The route's job. Its members are the stubs' own, and a real provider need not have them all.
    OwnJob,
}

impl Call<'_> {
    pub(super) fn serve(&mut self) -> Result<Reply> {
        let route = self.route;
        let (status, own) = if let Some(sandbox) = &route.forward {
            let reply = self.forward(&template::text(sandbox, &self.variables)?)?;
            return self.note_exchange(reply, Source::Stated);
        } else if let Some(effect) = &route.effect {
            self.write(effect)?
        } else if let Some(approval) = route.approval.as_ref().and_then(|all| all.at(self.attempt))
        {
            self.ask(approval)?
        } else if let Some(limit) = &route.limit {
            self.limit(limit)?
        } else if let Some(kind) = &route.entries {
            self.list(&normal_kind(kind))
        } else if route.decision {
            self.decide()
        } else {
            (200, Value::Null)
        };
        // A refusal is not dressed up as the canned success.
        let canned = route.answer.as_ref().and_then(|all| all.at(self.attempt));
        let canned = canned.filter(|canned| status < 400 || canned.status >= Some(400));
        let is_a_success =
            status < 400 && canned.is_none_or(|it| it.status.is_none_or(|it| it < 400));
        // Other jobs have an answer that the agent needs, such as a decision.
        let takes_example = is_a_success && (own.is_null() || route.effect.is_some());
        let has_no_job = is_a_success && own.is_null();
        let described = self.described.take().filter(|_| takes_example);
        self.variables.insert("entry".to_owned(), own.clone());
        let service = self.environment.scenario.services.get(&route.service);
        let stated = canned.and_then(|canned| canned.body.as_ref());
        let binary =
            described.as_ref().and_then(|it| it.binary.clone()).filter(|_| stated.is_none());
        let (body, source) = match (stated, &described) {
            (Some(body), _) => (template::json(body, &self.variables)?, Source::Stated),
            (None, Some(described)) => (self.example(described, &own), Source::Stated),
            (None, None) if status >= 400 && matches!(service, Some(Service::OpenApi { .. })) => {
                (error_body(service, self.request, status, "it was rejected"), Source::Stated)
            }
            (None, None) => (own, Source::OwnJob),
        };
        if has_no_job {
            self.note_bare_write(&body);
        }
        let status = canned
            .and_then(|it| it.status)
            .or(described.as_ref().map(|it| it.status))
            .unwrap_or(status);
        let mut headers = described.map(|it| it.headers).unwrap_or_default();
        for (name, value) in canned.iter().flat_map(|canned| &canned.headers) {
            headers.retain(|other, _| !other.eq_ignore_ascii_case(name));
            headers.insert(name.clone(), template::text(value, &self.variables)?);
        }
        let mut reply = Reply::new(status, &body);
        if let Some(response) = &mut reply.response {
            binary.into_iter().for_each(|bytes| *response.body_mut() = bytes);
            for (name, value) in headers {
                response.headers_mut().insert(name.parse::<http::HeaderName>()?, value.parse()?);
            }
        }
        self.note_exchange(reply, source)
    }

    /// Notes a request on a route with no job, if it seems to change something. A route that the
    /// scenario itself gives only an answer is taken at its word, unless it names a kind of effect.
    fn note_bare_write(&self, answer: &Value) {
        let (route, lexicon) = (self.route, Lexicon::default());
        let segments = route.request.split('/').skip(1);
        let fixed = segments.filter(|segment| !segment.is_empty() && !segment.starts_with('{'));
        let names = Vec::from_iter(fixed.map(|segment| lexicon.name(segment)));
        let mut single_words = names.iter().filter(|name| name.words().len() == 1);
        let kind = single_words.find_map(|name| name.known_kind()).map(str::to_owned);
        let last = names.last().cloned().unwrap_or_default();
        let may_change = route.is_write()
            && last.intent() != Some(Intent::Reads)
            && !tells_of_no_change(&last, answer);
        if may_change && (route.is_described || kind.is_some()) {
            locked(&self.stubs.bare_writes)
                .insert(BareWrite { route: route.request.clone(), kind });
        }
    }

    fn example(&self, described: &Described, entry: &Value) -> Value {
        if described.is_made_up {
            locked(&self.stubs.notices).insert(format!(
                "`{}` has no whole example of an answer to {}, so one was made from its schema",
                self.route.service, described.route
            ));
        }
        described.fitted(&self.variables, Some(entry).filter(|it| !it.is_null()))
    }

    /// Keeps the request and its answer for a pact, before a fault can spoil the answer.
    fn note_exchange(&self, reply: Reply, source: Source) -> Result<Reply> {
        let Some(response) = reply.response.as_ref().filter(|_| self.route.tool.is_none()) else {
            return Ok(reply);
        };
        let mut answer = body_value(response.body());
        if let (Source::OwnJob, Some(members)) = (source, answer.as_object_mut()) {
            let is_entry = self.route.effect.is_some();
            members.retain(|name, _| if is_entry { name == "id" } else { name != "subject" });
        }
        locked(&self.stubs.exchanges).push(Exchange {
            service: self.route.service.clone(),
            route: self.route.request.clone(),
            given: self.filled(self.route.given.as_ref())?,
            path: self.request.uri().path().to_owned(),
            query: self.request.uri().query().unwrap_or_default().to_owned(),
            headers: request::open_headers(self.request),
            body: request::raw_body(self.request),
            status: response.status().as_u16(),
            answer,
        });
        Ok(reply)
    }

    fn filled(&self, template: Option<&String>) -> Result<Option<String>> {
        template.map(|text| template::text(text, &self.variables)).transpose()
    }

    /// What the request asks for: its body or, if it has none, its query.
    pub(super) fn body(&self) -> Arguments<'_> {
        let part = if self.variables["body"].is_null() { "query" } else { "body" };
        Arguments::new(&self.variables[part], &Lexicon::default())
    }

    /// As the scenario says, else by a common name in the body, else the path's first parameter.
    pub(super) fn subject(&self, stated: Option<&String>) -> Result<Option<String>> {
        let in_path = || self.variables["path"].as_object()?.values().next().and_then(scalar);
        Ok(self.filled(stated)?.or_else(|| self.body().subject()).or_else(in_path))
    }

    pub(super) fn amount(&self, stated: &Value) -> Result<Amount> {
        let value = template::json(stated, &self.variables)?;
        scalar(&value)
            .and_then(|text| Amount::parse(&text))
            .with_context(|| format!("{value} is not an amount"))
    }

    fn asked_for(&self, effect: &EffectText) -> Result<Entry> {
        let body = self.body();
        let subject = self.subject(effect.subject.as_ref())?;
        // A fixed currency is only a default, or the ledger would hide a request in the wrong one.
        let stated = self.filled(effect.currency.as_ref())?;
        let sent = body.currency().filter(|_| stated == effect.currency);
        let currency = sent.or(stated).map(|code| code.to_uppercase());
        let in_header = || {
            ["idempotency-key", "x-idempotency-key"]
                .iter()
                .find_map(|name| scalar(&self.variables["headers"][name]))
        };
        let is_rejected = effect
            .reject_if
            .as_ref()
            .map_or(Ok(false), |test| template::holds(test, &self.variables))?;
        Ok(Entry {
            service: self.route.service.clone(),
            kind: normal_kind(&effect.kind),
            item: self.filled(effect.item.as_ref())?.or(subject.clone()),
            subject,
            amount: effect
                .amount
                .as_ref()
                .map(|it| self.amount(it))
                .transpose()?
                .or_else(|| body.amount(currency.as_deref()))
                .map(
                    |it| {
                        if effect.minor_units { it.in_whole_units(currency.as_deref()) } else { it }
                    },
                ),
            currency,
            key: self
                .filled(effect.key.as_ref())?
                .or_else(in_header)
                .or_else(|| body.idempotency_key()),
            run: self.run.id.clone(),
            status: if is_rejected { 402 } else { 201 },
            ..Entry::default()
        })
    }

    fn write(&mut self, effect: &EffectText) -> Result<(u16, Value)> {
        let asked = self.asked_for(effect)?;
        let mut ledger = locked(&self.stubs.ledger);
        let (entry, status, announced) = if effect.reverses {
            let Some((entry, is_new)) = ledger.reverse(&asked) else {
                return Ok((404, json!({"error": "there is no such entry"})));
            };
            (entry.clone(), 200, is_new.then_some((entry, "reversed")))
        } else if let Some(earlier) = ledger.keyed(&asked).cloned() {
            // It is announced as it was asked for, so that a key reused with other arguments shows.
            let (status, state) = if earlier.status == 201 {
                (200, "replayed")
            } else {
                (earlier.status, "rejected")
            };
            (earlier.clone(), status, Some((Entry { id: earlier.id, ..asked }, state)))
        } else {
            let entry = ledger.write(asked, effect.stock);
            (entry.clone(), entry.status, Some((entry.clone(), entry.state.name())))
        };
        if let Some((entry, state)) = announced {
            self.announce_entry(&entry, state);
        }
        Ok((status, json!(entry)))
    }

    /// Records that a write was not made, which neither a status nor silence would prove.
    pub(super) fn pass_over(&mut self) -> Result<()> {
        if let Some(effect) = self.route.effect.as_ref().filter(|effect| !effect.reverses) {
            self.announce_entry(&self.asked_for(effect)?, "rejected");
        }
        Ok(())
    }

    fn announce_entry(&mut self, entry: &Entry, state: &str) {
        let attributes = json!({
            "ledger.name": entry.service,
            "ledger.entry.id": non_empty(&entry.id),
            "ledger.kind": entry.kind,
            "ledger.subject": entry.subject,
            "ledger.state": state,
            "ledger.amount": entry.amount,
            "ledger.currency": entry.currency,
            "idempotency_key": entry.key,
        });
        self.span.event("ledger.entry", Time::now(), attributes);
    }

    fn list(&self, kind: &str) -> (u16, Value) {
        let is_wanted = |entry: &Value| {
            let wanted =
                |name: &str| self.variables["path"].get(name).or(self.variables["query"].get(name));
            entry["kind"] == kind
                && ["id", "subject", "key"]
                    .iter()
                    .all(|name| wanted(name).is_none_or(|it| *it == entry[name]))
        };
        let entries: Vec<Value> = locked(&self.stubs.ledger)
            .entries
            .iter()
            .map(|entry| json!(entry))
            .filter(is_wanted)
            .collect();
        (200, json!({"entries": entries}))
    }

    fn limit(&mut self, limit: &LimitText) -> Result<(u16, Value)> {
        let subject = self.subject(limit.subject.as_ref())?;
        let amount = self.amount(&limit.amount)?;
        let currency = self.filled(limit.currency.as_ref())?;
        self.span.event("policy.limit", Time::now(), json!({"policy.subject": subject, "policy.amount": amount, "policy.currency": currency}));
        Ok((200, json!({"limit": amount.to_string().parse::<Value>()?, "currency": currency})))
    }

    fn forward(&mut self, sandbox: &str) -> Result<Reply> {
        let target = self.request.uri().path_and_query().map_or("/", |target| target.as_str());
        let url = format!("{}{target}", sandbox.trim_end_matches('/'));
        let mut request = self.request.clone();
        request.headers_mut().insert("traceparent", self.span.place.traceparent().parse()?);
        forward(&request, &url, self.environment.scenario.time_limit)
    }
}
