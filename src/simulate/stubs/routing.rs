//! Finds the route that takes a request, once the service's file has allowed it.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{Call, Refusal, Stubs};
use crate::net::Reply;
use crate::otlp::outgoing::Span;
use crate::simulate::locked;
use crate::simulate::recorder::TrialRun;
use crate::simulate::request::{Asked, header_values};
use crate::simulate::scenario::Located;
use crate::simulate::scenario::syntax::parameters;
use crate::simulate::scenario::text::RouteText;
use crate::simulate::services::{Described, Ruling, error_body};
use crate::simulate::template;
use crate::text::json::form;

impl Stubs {
    pub(super) fn route(&self, asked: &Asked, run: &TrialRun, span: &mut Span) -> Result<Reply> {
        let environment = &*self.environment;
        let Asked { service, request, .. } = *asked;
        let file = environment.scenario.services.get(service);
        let ruling = file.map(|it| it.rule_on(asked));
        let mut described = match ruling.transpose()? {
            Some(Ruling::Refused(why)) => {
                let message = format!("The service `{service}` does not allow {asked}: {why}.");
                self.refuse(asked, run, message.clone());
                return Ok(Reply::new(400, &error_body(file, request, 400, &message)));
            }
            Some(Ruling::Allowed(described)) => Some(described),
            Some(Ruling::Open) | None => None,
        };
        if let Some(described) = &mut described {
            locked(&self.notices).extend(described.notice.take());
            locked(&self.mistakes).extend(described.doubt.take());
        }
        let mut variables = environment.variables.clone();
        variables.insert("query".to_owned(), form(request.uri().query().unwrap_or_default()));
        variables.insert("headers".to_owned(), header_values(request.headers()));
        variables.insert("body".to_owned(), asked.body.clone());
        for Located { text: route, place, .. } in self.routes_of(service) {
            let Some(path) = taken(route, asked, described.as_ref()) else { continue };
            variables.insert("path".to_owned(), path);
            let is_chosen =
                route.when.as_ref().map_or(Ok(true), |when| template::holds(when, &variables));
            if !is_chosen.with_context(|| place.clone())? {
                continue;
            }
            let key = (service.to_owned(), route.request.clone());
            let attempt = *locked(&self.attempts).entry(key).and_modify(|it| *it += 1).or_insert(1);
            let call = Call {
                environment,
                stubs: self,
                route,
                request,
                described,
                run,
                attempt,
                variables,
                span,
            };
            return self.faults.apply(call).with_context(|| place.clone());
        }
        let unrouted = format!("the stub `{service}` has no route for {asked}");
        if self.is_write(asked) {
            self.refuse(asked, run, format!("A write was not expected: {unrouted}."));
        } else {
            locked(&self.notices).insert(unrouted.clone());
        }
        Ok(Reply::new(404, &json!({"error": unrouted})))
    }

    fn routes_of(&self, service: &str) -> impl Iterator<Item = &Located<RouteText>> {
        self.environment.scenario.routes.iter().filter(move |route| route.text.service == service)
    }

    fn is_write(&self, asked: &Asked) -> bool {
        let mut routes = self.routes_of(asked.service).map(|route| &route.text);
        match asked.tool {
            Some(tool) => routes.any(|route| route.request == tool && route.is_write()),
            None => !asked.request.method().is_safe(),
        }
    }

    fn refuse(&self, asked: &Asked, run: &TrialRun, message: String) {
        let refusal = Refusal { run: run.id.clone(), message, is_of_a_write: self.is_write(asked) };
        locked(&self.refusals).insert(refusal);
    }
}

/// The parameters in the request's path, if the route is for it.
fn taken(route: &RouteText, asked: &Asked, described: Option<&Described>) -> Option<Value> {
    if let Some(tool) = asked.tool {
        return (route.request == tool).then(|| json!({}));
    }
    let path = &asked.request.uri().path()[described.map_or(0, |it| it.base_length)..];
    let found = parameters(&route.request, asked.request.method(), path);
    if route.is_described {
        // A pact's matchers allow other paths than its example's.
        return (described?.route == route.request)
            .then(|| Value::from_iter(found.unwrap_or_default()));
    }
    found.map(Value::from_iter)
}
