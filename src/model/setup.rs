//! The agent's setup when it made a run: its prompt, its tools and its services' versions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{Message, Run, StepKind};
use crate::text::{brief, json, words};

/// The attributes that state a prompt's version, the most trusted first.
pub const PROMPT_VERSIONS: [&str; 8] = [
    "gen_ai.prompt.version",
    "prompt.version",
    "prompt_version",
    "llm.prompt_template.version",
    "langfuse.observation.prompt.version",
    "langfuse.prompt.version",
    "traceloop.prompt.version",
    "ai.telemetry.metadata.prompt_version",
];
/// The attributes, or the starts of their names, in which model calls list the tools on offer.
const TOOL_LISTS: [&str; 5] = [
    "gen_ai.tool.definitions",
    "ai.prompt.tools",
    "llm.tools.",
    "llm.request.functions.",
    "model_request_parameters",
];

/// Those that change what a model answers. A seed is as generated as an id.
const MODEL_PARAMETERS: &str = "temperature top_p top_k max_tokens frequency_penalty presence_penalty stop \
    stop_sequences reasoning_effort";
/// The starts of the names of attributes with one parameter, and the attributes with several.
const PARAMETER_PREFIXES: [&str; 3] = ["gen_ai.request.", "llm.request.", "ai.settings."];
const PARAMETER_LISTS: [&str; 2] =
    ["llm.invocation_parameters", "langfuse.observation.model.parameters"];

/// A run's agent, versions, model and prompt, as one text that is equal for runs that share them.
#[derive(Default)]
pub struct Setup(pub String);

impl Setup {
    pub const MODEL: &str = "model";
    pub const PROMPT: &str = "prompt";

    /// `versions` has services, each with a version of its.
    pub fn new(
        agent: Option<&str>,
        versions: BTreeSet<(String, String)>,
        model: Option<&str>,
        prompts: BTreeSet<String>,
    ) -> Self {
        const MOST_PARTS: usize = 32;
        let parts = (model.map(|model| (Self::MODEL, model)).into_iter())
            .chain(prompts.iter().map(|prompt| (Self::PROMPT, &**prompt)))
            .chain(versions.iter().map(|(service, version)| (&**service, &**version)));
        let lines = parts.map(|(of, value)| format!("\n{}\t{}", brief(of), brief(value)));
        Self(brief(agent.unwrap_or_default()) + &lines.take(MOST_PARTS).collect::<String>())
    }

    /// The service that decided to act.
    pub fn agent(text: &str) -> &str {
        text.split('\n').next().unwrap_or_default()
    }

    /// Each value, after what it is of: the model, the prompt, or a service for its version.
    pub fn parts(text: &str) -> impl Iterator<Item = (&str, &str)> {
        text.lines().filter_map(|line| line.split_once('\t'))
    }

    pub fn system_prompt(input: &[Message]) -> Option<String> {
        let told = input.iter().filter(|message| message.role == "system");
        crate::text::non_empty(&told.filter_map(Message::text).collect::<Vec<_>>().join("\n"))
    }

    /// The version of a system prompt for which none is stated.
    pub fn version_of(prompt: &str) -> String {
        format!("sha256:{}", hex::encode(&Sha256::digest(prompt)[..6]))
    }
}

impl Run {
    /// The values that an attribute has on any step or process, each once.
    pub fn attribute(&self, name: &str) -> BTreeSet<String> {
        let places = self.steps.iter().map(|step| &step.attributes).chain(&self.resources);
        let values = places.filter_map(|attributes| attributes.get(name));
        let each = values.flat_map(|value| match value {
            Value::Array(items) => &items[..],
            one => std::slice::from_ref(one),
        });
        each.map(|value| json::plain(value).into_owned()).collect()
    }

    /// The system prompt of the first model call that has one.
    pub fn system_prompt(&self) -> Option<String> {
        let mut calls = self.steps.iter().filter_map(|step| step.call.as_ref());
        calls.find_map(|call| Setup::system_prompt(&call.input))
    }

    pub fn setup(&self) -> Setup {
        let deciders = [StepKind::Model, StepKind::Action].map(|kind| self.steps_of(kind).last());
        let decider = deciders.into_iter().flatten().chain(self.steps.first()).next();
        let versions = self.service_versions();
        let versions = versions.iter().flat_map(|(service, all)| {
            all.iter().map(|version| (service.clone(), version.clone()))
        });
        let agent = decider.and_then(|step| step.service.as_deref());
        Setup::new(agent, versions.collect(), self.llm_model.as_deref(), self.prompt_versions())
    }

    /// The versions that attributes state, or else the start of the system prompt's SHA-256.
    pub fn prompt_versions(&self) -> BTreeSet<String> {
        let mut stated = PROMPT_VERSIONS.iter().map(|name| self.attribute(name));
        stated.find(|versions| !versions.is_empty()).unwrap_or_else(|| {
            self.system_prompt().iter().map(|prompt| Setup::version_of(prompt)).collect()
        })
    }

    /// The names of the tools that the model was offered, where that was recorded.
    pub fn offered_tools(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for (key, value) in self.steps_of(StepKind::Model).flat_map(|step| &step.attributes) {
            if !TOOL_LISTS.iter().any(|list| key.starts_with(list)) {
                continue;
            } else if key.ends_with(".name") {
                names.extend(json::scalar(value));
            } else if !key.ends_with(".parameters") {
                add_tool_names(value.clone(), &mut names);
            }
        }
        names
    }

    /// The values that each parameter of its model calls had, such as `temperature`.
    pub fn model_parameters(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut all: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        let mut add = |name: &str, value: &Value| {
            let name = words(name).join("_").replace("_output_", "_").replace("_completion_", "_");
            if MODEL_PARAMETERS.split(' ').any(|known| known == name) && !value.is_null() {
                let number = json::scalar(value).and_then(|it| it.parse::<f64>().ok());
                let text =
                    number.map_or_else(|| json::plain(value).into_owned(), |it| it.to_string());
                all.entry(name).or_default().insert(text);
            }
        };
        for (key, value) in self.steps_of(StepKind::Model).flat_map(|step| &step.attributes) {
            if let Some(name) = PARAMETER_PREFIXES.iter().find_map(|it| key.strip_prefix(it)) {
                add(name, value);
            } else if PARAMETER_LISTS.contains(&key.as_str()) {
                let list = json::decoded(value.clone());
                list.as_object().into_iter().flatten().for_each(|(name, value)| add(name, value));
            }
        }
        all
    }

    /// Each service's `service.version`.
    pub fn service_versions(&self) -> BTreeMap<String, BTreeSet<String>> {
        let mut versions: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for resource in &self.resources {
            let text = |key| resource.get(key).and_then(json::scalar);
            if let Some(service) = text("service.name") {
                versions.entry(service).or_default().extend(text("service.version"));
            }
        }
        versions
    }
}

fn add_tool_names(listed: Value, names: &mut BTreeSet<String>) {
    match json::decoded(listed) {
        Value::Array(tools) => tools.into_iter().for_each(|tool| add_tool_names(tool, names)),
        tool => match json::first(&tool, &["function", "function_tools"]) {
            Some(inner) => add_tool_names(inner.clone(), names),
            None => names.extend(tool.get("name").and_then(json::scalar)),
        },
    }
}
