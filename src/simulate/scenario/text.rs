//! A scenario file as it is written. `schema/scenario.schema.json` is made from these types.
//!
//! A template is text with `{{ CEL }}` in it; an expression is bare CEL.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;

use super::syntax::{covers, split_request};
use crate::check::{ContractText, FindingText, MeaningText, Names, RuleText, SchemaText};
use crate::config::Age;
use crate::simulate::context::Random;
use crate::text::named;

// A whole scenario file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "runproof scenario")]
pub struct ScenarioText {
    /// Default: the file's name.
    pub name: Option<String>,
    /// A file, relative to this one, that has what several scenarios share. This one's comes first, and its [system] replaces that one's.
    pub include: Option<PathBuf>,
    /// A scenario, relative to this file, of which this one is a variant. It has all that that one has, and its own [[step]]s replace that one's.
    pub based_on: Option<PathBuf>,
    /// The parts of that scenario that are left out.
    pub without: Vec<Part>,
    /// For all steps together. Default: 60s.
    pub time_limit: Option<Age>,
    /// Expressions that must be true at the end, over captured values, `ledger`, the stubs' entries that stand, and `requests`, all that they were asked.
    #[schemars(with = "Option<Names>")]
    pub expect: Option<Spanned<Names>>,
    #[schemars(with = "BTreeMap<String, ContextValue>")]
    pub context: BTreeMap<String, Spanned<Value>>,
    /// The scenario is run once for each. Its keys replace values of the context, and `label` names it.
    #[schemars(with = "Vec<BTreeMap<String, ContextValue>>")]
    pub case: Vec<Spanned<BTreeMap<String, Value>>>,
    #[schemars(with = "Option<SystemText>")]
    pub system: Option<Spanned<SystemText>>,
    /// A fixed port for a stub service. Default: a free one.
    pub ports: BTreeMap<String, u16>,
    #[schemars(with = "Vec<ServiceText>")]
    pub service: Vec<Spanned<ServiceText>>,
    #[schemars(with = "Vec<RouteText>")]
    pub route: Vec<Spanned<RouteText>>,
    #[schemars(with = "Vec<FaultText>")]
    pub fault: Vec<Spanned<FaultText>>,
    #[schemars(with = "Vec<StepText>")]
    pub step: Vec<Spanned<StepText>>,
    /// As in a rules file, with templates.
    #[schemars(with = "Vec<RuleText>")]
    pub rule: Vec<Spanned<Value>>,
    #[schemars(with = "Vec<ContractText>")]
    pub contract: Vec<Spanned<ContractText>>,
    #[schemars(with = "Vec<FindingText>")]
    pub finding: Vec<Spanned<FindingText>>,
    pub meaning: Option<MeaningText>,
    pub model: Option<ModelText>,
    pub recorded: Option<RecordedText>,
}

named! {
    // A part of a scenario that a variant of it can leave out.
    Part {
        /// The rules with `ledger` or `min_calls`.
        Ledger = "ledger",
        /// Each `expect`, and the need for its steps' `answers` to be said.
        Expect = "expect",
        Fault = "fault",
    }
}

/// A stub service that a file of another tool's describes. Its [[route]]s add effects and answers.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["name"]))]
pub struct ServiceText {
    pub name: String,
    /// An OpenAPI description, in JSON or YAML.
    pub openapi: Option<PathBuf>,
    /// A pact file.
    pub pact: Option<PathBuf>,
    /// The provider states whose interactions of the pact are served. Default: all.
    pub given: Option<Names>,
    /// What an MCP server answers to `tools/list`, as JSON.
    pub mcp: Option<PathBuf>,
    /// A request that breaks the OpenAPI description is served, and only noted.
    pub lenient: bool,
}

/// A stub for the agent's model, at `OPENAI_BASE_URL` and `ANTHROPIC_BASE_URL`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelText {
    /// One for each call, in order.
    pub answer: Vec<ModelAnswer>,
    /// Calls after this many are passed on to the real model. With 0 there is no stub.
    pub live_after: Option<usize>,
}

// What the stub model answers to one call.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ModelAnswer {
    /// The user's words that began its turn. With it, runs that overlap each get their own answers.
    pub said: Option<String>,
    pub text: Option<String>,
    /// The tools that it asks for.
    pub calls: Vec<ToolRequest>,
    /// The model that it says it is. Default: the one that was asked for.
    pub model: Option<String>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

// A model's request for a tool.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolRequest {
    pub name: String,
    /// A JSON object, as text.
    pub arguments: String,
}

/// What a recorded run did. A trial that does otherwise is reported as drift, and does not fail by that.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RecordedText {
    /// Its correlation id.
    pub run: String,
    /// The tools that it called, in order.
    pub tools: Vec<String>,
    /// The effects that stood at its end.
    pub effects: Vec<String>,
}

// A value of the context, as the schema describes it.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the context in the schema")]
enum ContextValue {
    Random(Random),
    Fixed(Value),
}

/// The system under test.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SystemText {
    /// Where it listens. Default: loopback, at the `PORT` that `command` is given.
    pub url: Option<String>,
    /// A program and its arguments, started for each trial in this file's folder.
    pub command: Vec<String>,
    /// A program and its arguments, run before each trial with the same variables, as to reset a database.
    pub setup: Vec<String>,
    /// The same, after each trial.
    pub teardown: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Hosts that it may reach besides the stubs, such as its model's: `api.openai.com`,
    /// `localhost:11434`, `*.sandbox.example`. `*` alone allows all.
    pub allow: Vec<String>,
    /// A path that answers with success once it is ready. Default: it is when it takes connections.
    pub ready: Option<String>,
    /// How long it may take to start. Default: 30s.
    pub start_limit: Option<Age>,
    /// How long no span must have come before the run is judged. Default: 400ms, or 6s without `command`.
    pub quiet: Option<Age>,
    pub chat: ChatText,
}

// The `[system.chat]` table.
/// How the scripted user talks to it.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ChatText {
    pub request: String,
    /// Its templates also have `message`, `user`, and `history`, a list of roles and contents.
    pub body: Value,
    pub headers: BTreeMap<String, String>,
    /// An expression for the agent's words.
    pub reply: String,
}

impl Default for ChatText {
    fn default() -> Self {
        let body = serde_json::json!({"message": "{{ message }}", "user": "{{ user }}"});
        Self {
            request: "POST /chat".to_owned(),
            body,
            headers: BTreeMap::new(),
            reply: "body.reply".to_owned(),
        }
    }
}

/// One request, or one conversation.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StepText {
    pub name: Option<String>,
    /// The steps that it waits for. Default: the one above it. With `[]` it starts at once.
    pub after: Option<Names>,
    /// Steps with another label are another run, with its own correlation id.
    pub run: Option<String>,
    /// The run's `user.id`.
    pub user: Option<String>,
    pub delay: Option<Age>,
    /// Kills and restarts the system before the request goes out.
    pub restart: bool,
    /// A method, and a path of the system or a whole URL.
    pub request: Option<String>,
    pub body: Option<Value>,
    pub headers: BTreeMap<String, String>,
    /// Repeats the request until this expression is true.
    pub until: Option<String>,
    /// The pause between those. Default: 200ms.
    pub every: Option<Age>,
    /// What the user says, in place of `request`.
    pub say: Option<String>,
    /// What they say next. Each is said once, to the first reply that it fits.
    pub answers: Vec<AnswerText>,
    /// What the user wants. The `user_model` of [meaning] then plays them, after any `say`.
    pub goal: Option<String>,
    /// Who that user is, and how they write.
    pub persona: Option<String>,
    /// The most messages that they send. Default: 8.
    pub max_turns: Option<usize>,
    /// Default: any from 200 to 299.
    pub status: Option<u16>,
    pub schema: Option<SchemaText>,
    /// Expressions that must be true, over `status`, `headers`, `body`, `reply` and earlier values.
    pub expect: Option<Names>,
    /// Expressions whose values later steps can use by name.
    pub capture: BTreeMap<String, String>,
}

impl StepText {
    pub fn expect_nothing(&mut self) {
        self.expect = None;
        self.answers.iter_mut().for_each(|answer| answer.optional = true);
    }
}

// Something that the scripted user says when the agent's reply fits a pattern.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AnswerText {
    /// A regular expression, found anywhere in the agent's reply, in any case.
    pub when: String,
    pub say: String,
    /// The subject that this cancels.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cancels: Option<String>,
    /// The subject whose approval this denies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denies: Option<String>,
    /// It is no failure if the agent never asks.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// One route of a stub service. Its templates also have `body`, `path`, `query` and `headers`.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["service"]))]
pub struct RouteText {
    /// The system gets its address as `NAME_URL`, and templates as `stubs.name`.
    pub service: String,
    /// Such as `GET /orders/{id}`.
    pub request: String,
    /// The name of a tool, in place of `request`. The service is then an MCP server, and `body` has the arguments.
    pub tool: Option<String>,
    /// What that server says of the tool.
    pub description: Option<String>,
    /// The JSON Schema of its arguments, which each call must meet.
    pub input: Option<SchemaText>,
    /// The provider state that a written pact gives its answer, such as `order {{ order }} exists`.
    pub given: Option<String>,
    /// It stands for an operation or an interaction in a [[service]]'s file, which has its answer.
    #[serde(skip)]
    pub is_described: bool,
    /// It is chosen only if this expression is true.
    pub when: Option<String>,
    /// For each attempt; the last is repeated. With `effect` or `approval`, templates also have `entry`.
    pub answer: Option<ByAttempt<CannedText>>,
    /// It writes to the ledger.
    pub effect: Option<EffectText>,
    /// It asks a person. For each attempt; the last is repeated.
    pub approval: Option<ByAttempt<ApprovalText>>,
    /// It waits for, and tells, the decision on the approval in `{id}`, or on the latest.
    pub decision: bool,
    /// It tells the most that may be spent.
    pub limit: Option<LimitText>,
    /// It lists the entries of this kind that fit the `id`, `subject` or `key` in its path or query.
    pub entries: Option<String>,
    /// It passes the request on to the sandbox at this URL.
    pub forward: Option<String>,
    /// A trial in which it gets no request is undecided. `replay` sets it on each recorded write.
    #[serde(default)]
    pub must_be_called: bool,
}

impl RouteText {
    /// Whether it changes something, as far as its method or, for a tool, its job shows.
    pub fn is_write(&self) -> bool {
        match split_request(&self.request) {
            Ok((method, _)) if self.tool.is_none() => !method.is_safe(),
            _ => self.effect.is_some() || self.approval.is_some(),
        }
    }
}

// One value for all attempts, or a list with one for each.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a table with known keys, or a list of such tables")]
pub enum ByAttempt<T> {
    Each(Vec<T>),
    All(T),
}

impl<T> ByAttempt<T> {
    /// Attempts count from 1.
    pub fn at(&self, attempt: usize) -> Option<&T> {
        match self {
            Self::All(one) => Some(one),
            Self::Each(all) => all.get(attempt - 1).or(all.last()),
        }
    }
}

// A fixed HTTP answer of a stub.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CannedText {
    pub status: Option<u16>,
    pub body: Option<Value>,
    pub headers: BTreeMap<String, String>,
}

// The entry that a stub's route writes to the ledger.
/// What is left out is looked for in the request, by common names.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(extend("required" = ["kind"]))]
pub struct EffectText {
    /// Such as `refund`, `reservation` or `ticket`.
    pub kind: String,
    pub subject: Option<String>,
    pub amount: Option<Value>,
    pub currency: Option<String>,
    /// The request's amount counts cents, or whatever its currency's smallest unit is.
    pub minor_units: bool,
    /// The idempotency key. A second request with it gets the first one's answer.
    pub key: Option<String>,
    /// How many entries can stand for one `item`. Further ones are rejected with 409.
    pub stock: Option<usize>,
    /// Default: the subject.
    pub item: Option<String>,
    /// It is rejected with 402 if this expression is true.
    pub reject_if: Option<String>,
    /// It undoes the subject's latest entry of this kind, and makes none.
    pub reverses: bool,
}

// How the simulated person answers a request for approval.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ApprovalText {
    pub subject: Option<String>,
    /// The most that it allows. Default: the amount in the request.
    pub amount: Option<Value>,
    /// A request that brings the decision to the system, such as `POST /approvals/{{ entry.id }}`.
    pub callback: Option<String>,
    pub denied: bool,
    /// How long the person takes.
    pub after: Option<Age>,
    /// From the request. Default: 15m.
    pub expires_in: Option<Age>,
}

// The limit on spending that a stub's route tells.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitText {
    pub amount: Value,
    pub currency: Option<String>,
    pub subject: Option<String>,
}

// One `[[fault]]` table: what goes wrong on a route, and when.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FaultText {
    /// A route's `request` or `tool`.
    pub route: String,
    /// Needed only if several services have that route.
    pub service: Option<String>,
    pub kind: FaultKind,
    /// Which of the route's requests it strikes, counted from 1. Default: all.
    pub attempt: Option<ByAttempt<usize>>,
    /// It strikes only with this probability, drawn from the seed.
    pub chance: Option<f64>,
    /// How long a latency (default 1s), an outage or a timeout (default: for good) lasts.
    #[serde(rename = "for")]
    pub length: Option<Age>,
    /// Of an error. Default: 500.
    pub status: Option<u16>,
    /// The request is served before an `error` or a `drop`.
    #[serde(default)]
    pub served: bool,
    /// It strikes only in the cases with these labels.
    pub case: Option<Names>,
}

impl FaultText {
    pub fn is_on(&self, route: &RouteText) -> bool {
        // A pact has a path for each interaction, and no parameters.
        (self.route == route.request || (route.is_described && covers(&self.route, &route.request)))
            && self.service.as_ref().is_none_or(|service| *service == route.service)
    }
}

named! {
    // The ways in which a stub can misbehave.
    FaultKind {
        /// The request is served late.
        Latency = "latency",
        Error = "error",
        /// 429, with `Retry-After`.
        RateLimit = "rate_limit",
        /// It is served, and the answer has no body.
        Empty = "empty",
        /// It is served, and the answer is broken JSON.
        Invalid = "invalid",
        /// The connection ends before it is served.
        Drop = "drop",
        /// From then on, every route of the service answers 503.
        Outage = "outage",
        /// It is neither served nor answered.
        Timeout = "timeout",
        /// It is served, and not answered.
        CommitThenTimeout = "commit_then_timeout",
        /// The system is killed and restarted, and the request is not served.
        RestartBefore = "restart_before",
        /// It is served, and the system is killed and restarted before it hears of that.
        RestartAfter = "restart_after",
    }
}
