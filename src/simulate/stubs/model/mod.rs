//! The stub that stands for the agent's model, and serves recorded answers in order.

mod anthropic;
mod openai;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};

use super::forward::forward;
use crate::net::{Listener, Reply, body_value};
use crate::simulate::fence::{Address, Fence, HOW_TO_ALLOW};
use crate::simulate::locked;
use crate::simulate::scenario::text::{ModelAnswer, ModelText};
use crate::text::{count, json};

/// A provider's API: the variables that its clients read, and where it really is.
struct Provider {
    /// The path under which the stub serves it.
    prefix: &'static str,
    url_variables: &'static [&'static str],
    key_variable: &'static str,
    url: &'static str,
}

const PROVIDERS: [Provider; 2] = [
    Provider {
        prefix: "/openai/v1",
        url_variables: &["OPENAI_BASE_URL", "OPENAI_API_BASE"],
        key_variable: "OPENAI_API_KEY",
        url: "https://api.openai.com/v1",
    },
    Provider {
        prefix: "/anthropic",
        url_variables: &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL"],
        key_variable: "ANTHROPIC_API_KEY",
        url: "https://api.anthropic.com",
    },
];

/// One answer, as a provider's format needs it.
struct Served<'s> {
    answer: &'s ModelAnswer,
    /// Counted from 1. Ids are made of it.
    number: usize,
    model: &'s str,
}

/// An answer in one API's format: whole, and as the events of a stream, each with its name.
struct Formatted {
    whole: Value,
    events: Vec<(Option<&'static str>, Value)>,
}

/// A running stub model. It stops when it is dropped.
pub struct ModelStub {
    pub url: String,
    script: Arc<Script>,
    _listener: Listener,
}

struct Script {
    text: ModelText,
    time_limit: Duration,
    /// What the real model may be reached through, and the system's own variables.
    surroundings: OnceLock<(Fence, BTreeMap<String, String>)>,
    /// The hash of each request so far. One that is sent again gets the same answer.
    asked: Mutex<Vec<blake3::Hash>>,
    troubles: Mutex<Vec<String>>,
}

impl ModelStub {
    pub fn start(text: &ModelText, time_limit: Duration) -> Result<Self> {
        let script = Arc::new(Script {
            text: text.clone(),
            time_limit,
            surroundings: OnceLock::new(),
            asked: Mutex::default(),
            troubles: Mutex::default(),
        });
        let shared = Arc::clone(&script);
        let listener = Listener::start(0, move |request| {
            shared.answer(&request).unwrap_or_else(|trouble| {
                locked(&shared.troubles).push(format!("{trouble:#}"));
                // No client tries again after a 400.
                Reply::new(400, &json!({"error": {"type": "invalid_request_error", "message": format!("{trouble:#}")}}))
            })
        })?;
        Ok(Self { url: format!("http://{}", listener.address), script, _listener: listener })
    }

    /// Points the system's variables at the stub, and remembers where they pointed.
    pub(in crate::simulate) fn take_over(&self, env: &mut BTreeMap<String, String>, fence: &Fence) {
        self.script.surroundings.get_or_init(|| (fence.clone(), env.clone()));
        for provider in &PROVIDERS {
            for name in provider.url_variables {
                env.insert((*name).to_owned(), format!("{}{}", self.url, provider.prefix));
            }
            // Clients refuse to start without a key.
            if std::env::var_os(provider.key_variable).is_none() {
                env.entry(provider.key_variable.to_owned()).or_insert("none".to_owned());
            }
        }
    }

    pub fn calls(&self) -> usize {
        locked(&self.script.asked).len()
    }

    /// Why it could not answer some request.
    pub fn troubles(&self) -> Vec<String> {
        locked(&self.script.troubles).clone()
    }
}

impl Script {
    fn answer(&self, request: &Request<Bytes>) -> Result<Reply> {
        let path = request.uri().path();
        let format: fn(&Served) -> Formatted = match path.rsplit('/').next() {
            Some("completions") if path.contains("/chat/") => openai::chat,
            Some("responses") => openai::response,
            Some("messages") => anthropic::message,
            _ if self.text.live_after.is_some() => return self.go_live(request),
            _ => bail!(
                "the stub model has nothing recorded for {} {path}; --live-after passes such requests on",
                request.method()
            ),
        };
        let (body, in_order) = (body_value(request.body()), self.number_of(request));
        let number = self.number_in_turn(&body).unwrap_or(in_order);
        let recorded = self.text.answer.get(number - 1);
        let Some(answer) =
            recorded.filter(|_| self.text.live_after.is_none_or(|last| number <= last))
        else {
            let had = self.text.answer.len();
            ensure!(
                self.text.live_after.is_some(),
                "the system asked its model for more than the {} recorded; --live-after {had} goes on with the real one",
                count(had, "answer")
            );
            return self.go_live(request);
        };
        let model = answer.model.as_deref().or(body["model"].as_str()).unwrap_or("recorded");
        let Formatted { whole, events } = format(&Served { answer, number, model });
        if body["stream"] != true {
            return Ok(Reply::new(200, &whole));
        }
        let event = |(name, data): (Option<&str>, Value)| {
            let name = name.map(|name| format!("event: {name}\n")).unwrap_or_default();
            format!("{name}data: {}\n\n", json::plain(&data))
        };
        let stream = String::from_iter(events.into_iter().map(event));
        let response = http::Response::builder().header("content-type", "text/event-stream");
        Ok(Reply { response: Some(response.body(stream.into())?), ..Reply::default() })
    }

    fn number_of(&self, request: &Request<Bytes>) -> usize {
        let (hash, mut asked) = (blake3::hash(request.body()), locked(&self.asked));
        // An earlier one may be like it because the user said the same twice.
        if asked.last() != Some(&hash) {
            asked.push(hash);
        }
        asked.len()
    }

    /// The answer that goes on from where a request's conversation stands: the first to the user's
    /// last words, or the one after the last whose calls it has. `None` if no answer has `said`.
    fn number_in_turn(&self, body: &Value) -> Option<usize> {
        let texts =
            Vec::from_iter(json::leaves(body).into_iter().filter_map(|(_, it)| it.as_str()));
        let answers = || self.text.answer.iter().zip(1..);
        let place = |said: &str| texts.iter().rposition(|text| text.contains(said));
        let said = answers().filter_map(|(answer, _)| answer.said.as_deref());
        let (_, _, said) = said.filter_map(|it| Some((place(it)?, it.len(), it))).max()?;
        let own = answers().filter(|(answer, _)| answer.said.as_deref() == Some(said));
        let own = Vec::from_iter(own.map(|(_, number)| number));
        let last = own.iter().rfind(|&&number| texts.contains(&call_id(number, 0).as_str()));
        last.map(|number| number + 1).or(own.first().copied())
    }

    fn go_live(&self, request: &Request<Bytes>) -> Result<Reply> {
        let (fence, env) = self.surroundings.get().context("the trial has not begun")?;
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        let (provider, rest) =
            (PROVIDERS.iter().find_map(|it| Some((it, target.strip_prefix(it.prefix)?))))
                .with_context(|| format!("the stub model has no route for {target}"))?;
        let named = |name: &&str| env.get(*name).cloned().or_else(|| std::env::var(name).ok());
        let base = provider.url_variables.iter().find_map(named).unwrap_or(provider.url.to_owned());
        let address = Address::read(&base).with_context(|| format!("`{base}` is not a URL"))?;
        ensure!(
            fence.admits(&address),
            "the real model at {address} was not asked. {HOW_TO_ALLOW}"
        );
        forward(request, &format!("{}{rest}", base.trim_end_matches('/')), self.time_limit)
    }
}

impl Served<'_> {
    /// Each tool that it asks for: an id, its name, and its arguments as text.
    fn calls(&self) -> impl Iterator<Item = (String, &str, &str)> {
        let calls = self.answer.calls.iter().enumerate();
        calls.map(|(at, call)| {
            (call_id(self.number, at), call.name.as_str(), call.arguments.as_str())
        })
    }
}

fn call_id(answer: usize, call: usize) -> String {
    format!("call_{answer}_{call}")
}

/// An object with some members replaced.
fn with(object: &Value, members: Value) -> Value {
    let all = [object.clone(), members].into_iter().filter_map(|it| it.as_object().cloned());
    Value::Object(all.flatten().collect())
}
