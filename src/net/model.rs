//! A client for an OpenAI-compatible endpoint. Its callers mask all that they send.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Http, secret_from};
use crate::config::limits;
use crate::text::duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
/// The pauses before a request that failed for a passing reason is sent again.
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
/// The longest `Retry-After` that is waited for.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// The route that takes a [`Chat`].
pub const CHAT_ROUTE: &str = "chat/completions";

/// Where a model is served, and the variable that holds the key for it.
#[derive(Clone)]
pub struct ModelEndpoint {
    url: String,
    key_variable: Option<String>,
    http: Http,
}

/// A conversation that a model is to go on with, in one JSON object.
pub struct Chat<'c> {
    pub model: &'c str,
    pub temperature: u8,
    /// Each with a `role` and a `content`.
    pub messages: Vec<Value>,
    /// A name for the object, and its JSON Schema.
    pub shape: (&'c str, Value),
}

impl Chat<'_> {
    pub fn request(self) -> Value {
        let (name, schema) = self.shape;
        json!({
            "model": self.model,
            "temperature": self.temperature,
            "messages": self.messages,
            "response_format": {"type": "json_schema", "json_schema": {"name": name, "strict": true, "schema": schema}},
        })
    }

    /// The schema of an object with just these members, as strict endpoints demand it.
    pub fn object_of(members: Value) -> Value {
        let names = Vec::from_iter(members.as_object().into_iter().flat_map(|all| all.keys()));
        json!({"type": "object", "properties": members, "required": names, "additionalProperties": false})
    }

    /// The model's words without its reasoning, and the JSON object in them, or else null.
    pub fn read(answer: &Value) -> Result<(&str, Value)> {
        let said = answer["choices"][0]["message"]["content"]
            .as_str()
            .context("the endpoint's answer has no message")?;
        let said = said.rsplit("</think>").next().unwrap_or(said).trim();
        let braces = said.find('{').zip(said.rfind('}'));
        let object =
            braces.and_then(|(start, end)| serde_json::from_str(said.get(start..=end)?).ok());
        Ok((said, object.unwrap_or_default()))
    }
}

impl ModelEndpoint {
    pub fn new(url: &str, key_variable: Option<&str>, timeout: Option<Duration>) -> Result<Self> {
        let http = Http::to(url, timeout.unwrap_or(DEFAULT_TIMEOUT))?;
        Ok(Self { url: url.to_owned(), key_variable: key_variable.map(str::to_owned), http })
    }

    pub fn post(&self, route: &str, mut request: Value) -> Result<Value> {
        let limit = limits::MEANING_TEXT_BYTES;
        ensure!(
            request.to_string().len() <= limit,
            "the text to send is longer than the limit of {limit} bytes"
        );
        // Azure's endpoints have their version in a query.
        let (path, query) = self.url.split_at(self.url.find('?').unwrap_or(self.url.len()));
        let url = format!("{}/{route}{query}", path.trim_end_matches('/'));
        let key = secret_from(self.key_variable.as_deref())?;
        let mut pauses = RETRY_PAUSES.into_iter();
        loop {
            let answer = self.http.post_json(&url, key.as_deref(), &request)?;
            match answer.status {
                200..300 => {
                    return serde_json::from_slice(&answer.body)
                        .context("the endpoint's answer is not JSON");
                }
                // Not every server or model takes the other members, and each instruction stands without them.
                400 | 422 if request.get("temperature").is_some() => {
                    request = json!({"model": request["model"], "messages": request["messages"]});
                }
                429 | 500.. if pauses.len() > 0 => {
                    let pause = answer.retry_after().max(pauses.next()).unwrap_or_default();
                    ensure!(
                        pause <= LONGEST_PAUSE,
                        "the endpoint asks for a pause of {}",
                        duration(pause)
                    );
                    std::thread::sleep(pause);
                }
                _ => bail!("the endpoint answered {}", answer.describe()),
            }
        }
    }
}
