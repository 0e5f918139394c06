//! Finds the interaction of a pact that allows a request, with Pact's own matcher.

use std::collections::{BTreeSet, HashMap};
use std::panic::RefUnwindSafe;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use http::Request;
use pact_matching::{RequestMatchResult, generate_response, match_request};
use pact_models::bodies::OptionalBody;
use pact_models::generators::GeneratorTestMode;
use pact_models::interaction::Interaction;
use pact_models::matchingrules::MatchingRules;
use pact_models::query_strings::parse_query_string;
use pact_models::v4::http_parts::HttpRequest;
use pact_models::v4::synch_http::SynchronousHttp;
use serde_json::Value;
use tokio::runtime::Handle;

use super::{Described, Ruling};
use crate::check::Names;
use crate::config::read_document;
use crate::net::body_value;

use crate::text::json::{leaves, plain};
use crate::text::{brief, nearest};

/// Headers of an answer that the stub's own server sets.
const FRAMING: [&str; 2] = ["content-length", "transfer-encoding"];

/// A pact, with those of its HTTP interactions that are served.
pub struct Pact {
    whole: Box<dyn pact_models::pact::Pact + Send + Sync + RefUnwindSafe>,
    interactions: Vec<SynchronousHttp>,
    /// The scenario has said which provider states hold.
    has_states: bool,
}

fn states(interaction: &SynchronousHttp) -> Vec<&str> {
    interaction.provider_states.iter().map(|state| state.name.as_str()).collect()
}

fn route(interaction: &SynchronousHttp) -> String {
    format!("{} {}", interaction.request.method.to_uppercase(), interaction.request.path)
}

/// Fails on what Pact's reader would take a default for, and so serve an answer that nobody wrote.
fn check(interaction: &Value) -> Result<()> {
    let (request, response) = (&interaction["request"], &interaction["response"]);
    if interaction["type"].as_str().is_some_and(|kind| kind != "Synchronous/HTTP") {
        return Ok(());
    }
    ensure!(
        request["method"].is_string() && request["path"].is_string(),
        "its request needs a `method` and a `path`"
    );
    let is_status = response["status"].as_u64().is_some_and(|status| (200..600).contains(&status));
    ensure!(is_status, "its response needs a `status` from 200 to 599, without quotes");
    for (name, value) in response["headers"].as_object().into_iter().flatten() {
        let is_sound = name.parse::<http::HeaderName>().is_ok()
            && leaves(value).iter().all(|(_, it)| plain(it).parse::<http::HeaderValue>().is_ok());
        ensure!(is_sound, "`{name}` with its value cannot be a header");
    }
    Ok(())
}

impl Pact {
    pub fn load(path: &Path, given: Option<&Names>) -> Result<Self> {
        let shown = path.display().to_string();
        let text = read_document(path)?;
        for interaction in text["interactions"].as_array().into_iter().flatten() {
            check(interaction)
                .with_context(|| format!("{shown}, in {}", interaction["description"]))?;
        }
        // Pact's reader panics on some members of the wrong type, beyond those that were checked.
        let whole =
            std::panic::catch_unwind(|| pact_models::pact::load_pact_from_json(&shown, &text))
                .unwrap_or_else(|_| Err(anyhow!("a member is of the wrong type")))
                .with_context(|| format!("{shown} is not a pact"))?;
        let mut interactions =
            Vec::from_iter(whole.interactions().iter().filter_map(|it| it.as_v4_http()));
        ensure!(!interactions.is_empty(), "{shown} is no pact with an interaction over HTTP");
        // Pact's reader passes over an interaction that it cannot read.
        ensure!(
            text["interactions"].as_array().map(Vec::len) == Some(whole.interactions().len()),
            "{shown} has an interaction that cannot be read"
        );
        if let Some(given) = given {
            let known = BTreeSet::from_iter(interactions.iter().flat_map(states));
            if let Some(unknown) = given.all().iter().find(|state| !known.contains(state.as_str()))
            {
                let near = nearest(unknown, known).map(|near| format!("; did you mean `{near}`?"));
                bail!("{shown} has no provider state `{unknown}`{}", near.unwrap_or_default());
            }
            interactions.retain(|it| {
                states(it).iter().all(|state| given.all().iter().any(|own| own == state))
            });
        }
        Ok(Self { whole, interactions, has_states: given.is_some() })
    }

    /// Each request that it has an example of, such as `GET /orders/7`.
    pub fn requests(&self) -> Vec<String> {
        BTreeSet::from_iter(self.interactions.iter().map(route)).into_iter().collect()
    }

    /// Fails if the scenario leaves open which answer is meant.
    pub fn rule_on(&self, request: &Request<Bytes>) -> Result<Ruling> {
        let sent = as_pact_request(request);
        let mut fitting = Vec::new();
        let mut nearest_miss: Option<(RequestMatchResult, &SynchronousHttp)> = None;
        for interaction in &self.interactions {
            let result = self.compare(interaction.request.clone(), &sent, interaction)?;
            let mut told = result.mismatches().into_iter().map(|it| it.description());
            if let Some(fault) = told.find(|it| it.contains("not a valid regular expression")) {
                bail!("the pact's `{}` cannot be used: {}", interaction.description, brief(&fault));
            }
            if result.all_matched() {
                // One whose own example was sent says more than one whose matchers merely allow it.
                let bare = HttpRequest {
                    matching_rules: MatchingRules::default(),
                    ..interaction.request.clone()
                };
                let has_state = self.has_states && !interaction.provider_states.is_empty();
                fitting.push((
                    (self.compare(bare, &sent, interaction)?.score(), has_state),
                    interaction,
                ));
            } else if !result.method_or_path_mismatch()
                && nearest_miss.as_ref().is_none_or(|(other, _)| result.score() > other.score())
            {
                nearest_miss = Some((result, interaction));
            }
        }
        let best = fitting.iter().map(|(rank, _)| *rank).max();
        let mut best = fitting.iter().filter(|(rank, _)| Some(*rank) == best).map(|(_, it)| *it);
        let Some(chosen) = best.next() else {
            return Ok(Ruling::Refused(match nearest_miss {
                None => "the pact has no interaction with that method and path".to_owned(),
                Some((result, interaction)) => {
                    let how = Vec::from_iter(
                        result.mismatches().iter().map(|it| brief(&it.description())),
                    );
                    format!(
                        "it differs from the pact's `{}`: {}",
                        interaction.description,
                        how.join("; ")
                    )
                }
            }));
        };
        if let Some(other) =
            best.find(|it| it.response != chosen.response && states(it) != states(chosen))
        {
            bail!(
                "the pact answers {} in one way given {:?}, and in another given {:?}; say in the [[service]]'s `given` which states hold",
                route(chosen),
                states(chosen),
                states(other)
            );
        }
        // A matcher may have no example, and a generator in its place.
        let (mode, context) = (GeneratorTestMode::Consumer, HashMap::new());
        let response =
            Handle::current().block_on(generate_response(&chosen.response, &mode, &context));
        let bytes = response.body.value().unwrap_or_default();
        let headers = response.headers.iter().flatten();
        let headers = headers.filter(|(name, _)| !FRAMING.contains(&name.to_lowercase().as_str()));
        Ok(Ruling::Allowed(Described {
            route: route(chosen),
            status: response.status,
            body: body_value(&bytes),
            binary: std::str::from_utf8(&bytes).is_err().then(|| bytes.clone()),
            headers: headers.map(|(name, values)| (name.clone(), values.join(", "))).collect(),
            ..Described::default()
        }))
    }

    fn compare(
        &self,
        expected: HttpRequest,
        sent: &HttpRequest,
        interaction: &SynchronousHttp,
    ) -> Result<RequestMatchResult> {
        // A stub's handlers run on threads of their listener's runtime that may block.
        let interaction = interaction.boxed();
        let compared = match_request(expected, sent.clone(), &self.whole, &interaction);
        Handle::current().block_on(compared)
    }
}

fn as_pact_request(request: &Request<Bytes>) -> HttpRequest {
    let mut headers: HashMap<String, Vec<String>> = HashMap::new();
    for (name, value) in request.headers() {
        let values = pact_models::headers::parse_header(
            name.as_str(),
            &String::from_utf8_lossy(value.as_bytes()),
        );
        headers.entry(name.to_string()).or_default().extend(values);
    }
    HttpRequest {
        method: request.method().to_string(),
        path: percent_encoding::percent_decode_str(request.uri().path())
            .decode_utf8_lossy()
            .into_owned(),
        query: request.uri().query().and_then(parse_query_string),
        headers: Some(headers),
        body: match request.body().is_empty() {
            true => OptionalBody::Empty,
            false => OptionalBody::Present(request.body().clone(), None, None),
        },
        ..HttpRequest::default()
    }
}
