//! The normal behaviour of a stub's route, when no fault is injected.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::Call;
use super::forward::forward;
use super::ledger::Entry;
use crate::analysis::{Arguments, Lexicon, normal_kind};
use crate::model::Amount;
use crate::net::Reply;
use crate::simulate::locked;
use crate::simulate::scenario::text::{EffectText, LimitText};
use crate::simulate::template;
use crate::text::{Time, json::scalar, non_empty};

impl Call<'_> {
    pub(super) fn serve(&mut self) -> Result<Reply> {
        let route = self.route;
        let (status, own) = if let Some(sandbox) = &route.forward {
            return self.forward(&template::text(sandbox, &self.variables)?);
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
        let Some(canned) = canned.filter(|canned| status < 400 || canned.status >= Some(400))
        else {
            return Ok(Reply::new(status, &own));
        };
        self.variables.insert("entry".to_owned(), own.clone());
        let body =
            canned.body.as_ref().map_or(Ok(own), |body| template::json(body, &self.variables))?;
        let mut reply = Reply::new(canned.status.unwrap_or(status), &body);
        for (name, value) in &canned.headers {
            let name = name.parse::<http::HeaderName>()?;
            let value = template::text(value, &self.variables)?.parse::<http::HeaderValue>()?;
            if let Some(response) = &mut reply.response {
                response.headers_mut().insert(name, value);
            }
        }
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
