//! A run as users see it. These types are the JSON that `show`, `runs` and exports print.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::facts::{self, Decision};
use super::{Amount, Cause, Chained, Effect, Net, Stake, StepId, Verdict, short_hash};
use crate::chain::Position;
use crate::text::Time;
use crate::text::named;

/// Everything recorded under one correlation id. What the data does not say is null.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Run {
    pub correlation_id: String,
    pub status: Status,
    /// Whether an audit record covers exactly the run's present records.
    pub sealed: bool,
    /// Whether its records were checked against the signed head, and held.
    pub verified: bool,
    /// Why it is not verified.
    pub problems: Vec<String>,
    pub timestamps: Timestamps,
    /// The one member that depends on when its records arrived. Rules see it as null.
    #[serde(default)]
    pub chained: Option<Chained>,
    /// What the user first asked, without the system prompt.
    pub prompt: Option<String>,
    /// SHA-256 of the prompt's UTF-8 bytes, or the sender's own hash if there is no text.
    pub prompt_hash: Option<String>,
    /// What the user was last told.
    pub reply: Option<String>,
    /// The model that answered, else the one asked for.
    pub llm_model: Option<String>,
    pub llm_calls: Option<u64>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub spans: u64,
    pub logs: u64,
    pub facets: Facets,
    /// In order of starting.
    pub actions: Vec<Action>,
    /// The final state, with one member for each effect.
    pub ledger: Vec<Effect>,
    /// What remains committed, by subject, kind and currency.
    pub net: Vec<Net>,
    /// The requests for approval and their answers, with those of the session's earlier runs that
    /// are for one of this run's subjects.
    #[serde(default)]
    pub approvals: Vec<Approval>,
    pub findings: Vec<Finding>,
    /// Calls that may have written something, and that are not counted as effects.
    #[serde(default)]
    pub passed_over: Vec<PassedOver>,
    pub notes: Vec<Note>,
    /// The latest that a reviewer gave.
    #[serde(default)]
    pub verdict: Option<String>,
    #[serde(default)]
    pub assignee: Option<String>,
    /// It has an error or a doubt that no verdict has closed.
    #[serde(default)]
    pub open: bool,
    /// Present if the run's content was erased.
    pub erasure: Option<Erasure>,
    /// Parents before their children, and siblings in order of starting.
    pub steps: Vec<Step>,
    /// The attributes of each process that took part. Steps refer to them by index.
    pub resources: Vec<Map<String, Value>>,
    /// A server masked it, so its placeholders say nothing about another run's, or any other value.
    #[serde(skip)]
    pub came_masked: bool,
}

named! {
    // The overall judgement of a run.
    #[derive(Default)]
    Status {
        /// It has an error finding.
        Failed = "failed",
        /// It has a finding that leaves open what happened, or whether it was a fault.
        Doubtful = "doubtful",
        /// A root or a parent is missing.
        #[default]
        Incomplete = "incomplete",
        /// All that could have changed the world was understood, and is settled.
        Ok = "ok",
        Erased = "erased",
    }
}

impl Status {
    /// The word for a person: an incomplete run that is not sealed may simply be under way.
    pub fn label(self, sealed: bool) -> &'static str {
        if self == Self::Incomplete && !sealed { "running" } else { self.name() }
    }
}

// When a run began and ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Timestamps {
    pub start: Option<Time>,
    pub end: Option<Time>,
}

/// The values that a search's fields match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Facets {
    pub traces: Vec<String>,
    pub services: Vec<String>,
    pub models: Vec<String>,
    pub tools: Vec<String>,
    pub users: Vec<String>,
    pub sessions: Vec<String>,
    pub subjects: Vec<String>,
}

named! {
    // How a step or an action ended.
    #[derive(Default)]
    Outcome {
        Ok = "ok",
        Error = "error",
        #[default]
        Unknown = "unknown",
    }
}

/// A tool that ran.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Action {
    #[serde(rename = "type")]
    pub name: String,
    pub params: Value,
    pub result: Outcome,
    /// What the tool returned, as text.
    pub response: Option<String>,
    pub step: StepId,
    /// The step of the attempt that this one repeats.
    pub retry_of: Option<StepId>,
    /// Whether it is taken to read or to write, and why.
    #[serde(default)]
    pub basis: String,
    /// It stopped to wait for a person, and was not carried out.
    #[serde(default)]
    pub waits: bool,
    /// Whether the user's last words before it said yes to the agent. Null if they are not recorded.
    #[serde(default)]
    pub confirmed: Option<bool>,
}

/// A request for a person's approval, or the answer to one. What it does not bind is null.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    pub id: Option<String>,
    pub state: Decision,
    pub subject: Option<String>,
    pub amount: Option<Amount>,
    pub tool: Option<String>,
    pub time: Option<Time>,
    /// The step that shows it or, if it is of an earlier run, that run.
    pub step: Option<StepId>,
    pub run: Option<String>,
}

impl Approval {
    pub fn of(seen: &facts::Seen, approval: &facts::Approval) -> Self {
        Self {
            id: approval.id.clone(),
            state: approval.decision,
            subject: approval.subject.clone(),
            amount: approval.amount,
            tool: approval.tool.clone(),
            time: Time::known(seen.moment.time),
            step: seen.run.is_none().then(|| seen.step.clone()),
            run: seen.run.clone(),
        }
    }
}

/// A call that may have written something, with the reason why it is not counted as an effect.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PassedOver {
    pub step: StepId,
    /// Such as `INSERT audit_log`.
    pub call: String,
    pub reason: String,
}

named! {
    // How grave a finding is. An error fails its run, and a warning does not.
    Severity {
        Error = "error",
        Warning = "warning",
    }
}

// Something that a built-in rule found wrong with a run, or doubtful in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub rule: String,
    pub severity: Severity,
    /// It is a warning that leaves open what happened, or whether it was a fault. Its summary
    /// says what would settle it.
    #[serde(default)]
    pub doubt: bool,
    pub summary: String,
    /// The service where the fix belongs.
    pub owner: Option<String>,
    /// The steps that show it.
    pub steps: Vec<StepId>,
    /// Other runs that are part of it.
    pub runs: Vec<String>,
    /// Null for a warning that is no doubt.
    #[serde(default)]
    pub cause: Option<Cause>,
    #[serde(default)]
    pub at_stake: Vec<Stake>,
    #[serde(default)]
    pub verdict: Option<Verdict>,
}

impl Finding {
    pub fn has_cause(&self, id: &str) -> bool {
        self.cause.as_ref().is_some_and(|cause| cause.id == id)
    }

    /// Gives an error or a doubt its cause. `summary` has no ids and numbers.
    pub fn set_cause(&mut self, tool: Option<String>, summary: String) {
        self.cause = (self.doubt || self.severity == Severity::Error)
            .then(|| Cause::new((&self.rule, self.label()), self.owner.as_deref(), tool, summary));
    }

    pub fn is_false_alarm(&self) -> bool {
        self.verdict.as_ref().is_some_and(Verdict::is_false_alarm)
    }

    /// Whether it is an error or a doubt that no verdict has closed.
    pub fn is_open(&self) -> bool {
        self.cause.is_some() && !self.verdict.as_ref().is_some_and(|it| Verdict::closes(&it.word))
    }

    /// The name by which a note refers to it. It changes with the finding's weight and evidence, and
    /// not with its wording. Notes in the chain hold it, so the way it is made must stay.
    pub fn mark(&self) -> String {
        let mut steps: Vec<&str> = self.steps.iter().map(|step| step.as_str()).collect();
        steps.sort_unstable();
        short_hash([&self.rule, self.label()].into_iter().chain(steps), 32)
    }

    /// The word for a person: `error`, `doubt` or `warning`.
    pub fn label(&self) -> &'static str {
        if self.doubt { "doubt" } else { self.severity.name() }
    }
}

// A comment or a verdict that a reviewer chained on a run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Note {
    pub time: Time,
    pub author: String,
    pub text: String,
    pub verdict: Option<String>,
    /// Whom it hands the run to.
    #[serde(default)]
    pub assignee: Option<String>,
}

// The record of who erased a run's content, when and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Erasure {
    pub time: Time,
    pub by: String,
    pub reason: String,
}

named! {
    // The part that a step plays in its run.
    #[derive(Default)]
    StepKind {
        Prompt = "prompt",
        Model = "model",
        Action = "action",
        Downstream = "downstream",
        Approval = "approval",
        /// A limit that the run was told, or a cancellation.
        Policy = "policy",
        Effect = "effect",
        Log = "log",
        Reply = "reply",
        /// A wrapper, or a span that no dialect knows.
        #[default]
        Span = "span",
        /// A span that others refer to, and that has not arrived.
        Gap = "gap",
    }
}

// One thing that happened in a run: a span, an event, a log, a message or a ledger's row.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Stays the same when more records arrive.
    pub id: StepId,
    pub kind: StepKind,
    pub name: String,
    pub parent: Option<StepId>,
    pub service: Option<String>,
    pub start: Option<Time>,
    pub end: Option<Time>,
    pub result: Outcome,
    pub error: Option<String>,
    /// What happened, in a few words.
    pub summary: String,
    /// Its place in the run was matched by time or order, not by an id.
    pub guess: bool,
    /// It adds nothing to the story, and is shown only in the span tree.
    pub folded: bool,
    /// The step of the attempt that this one repeats.
    pub retry_of: Option<StepId>,
    pub trace_id: Option<String>,
    pub span_id: Option<String>,
    /// The address of the service that an outgoing HTTP or RPC call went to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// The prompt, the reply or a log's body.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub call: Option<ModelCall>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub response: Option<Value>,
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub attributes: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub events: Vec<StepEvent>,
    /// The ids that the steps of linked spans have, in this run or another.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<StepId>,
    /// An index into the run's resources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resource: Option<usize>,
    /// The position of its record. It depends on the order of arrival, so it is not part of the run.
    #[serde(skip)]
    pub record: Option<Position>,
}

impl Step {
    /// The ids of the steps of a run's first prompt, and of the reply that ends it.
    pub const PROMPT: &str = "prompt";
    pub const REPLY: &str = "reply";
    /// The name of a gap that stands for whoever called the agent.
    pub const UNTRACED_CALLER: &str = "untraced caller";

    /// How long it took. `None` if it has no times, or is an instant.
    pub fn length(&self) -> Option<std::time::Duration> {
        self.end
            .zip(self.start)
            .filter(|(end, start)| end > start)
            .map(|(end, start)| end.since(start))
    }

    /// Whether it is a request to the API of a language model.
    pub fn asks_a_model(&self) -> bool {
        let paths = ["/chat/completions", "/responses", "/v1/messages", "/embeddings"];
        paths.iter().any(|path| self.name.ends_with(path))
    }

    /// The text of its query, if it is a database's.
    pub fn statement(&self) -> Option<&str> {
        ["db.query.text", "db.statement"].iter().find_map(|key| self.attributes.get(*key)?.as_str())
    }

    /// Orders siblings: the prompt opens a run, and the reply and then the ledger close it. Of steps
    /// that start together, a reply ends its turn before a prompt begins the next.
    pub fn rank(&self) -> (u8, Option<Time>, u8) {
        let act = match self.id.as_str() {
            Self::PROMPT => 0,
            Self::REPLY => 2,
            id if self.kind == StepKind::Effect && id.starts_with("ledger:") => 3,
            _ => 1,
        };
        let among_equals = match self.kind {
            StepKind::Reply => 0,
            StepKind::Prompt => 1,
            _ => 2,
        };
        (act, self.start, among_equals)
    }
}

// An event that was recorded on a step's span.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct StepEvent {
    pub name: String,
    pub time: Option<Time>,
    pub attributes: Map<String, Value>,
}

// One call to a language model: what it was told, and what it answered.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct ModelCall {
    pub model: Option<String>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    /// How many messages at the start of the input repeat the call before, and are left out.
    pub repeated: usize,
    pub input: Vec<Message>,
    pub output: Vec<Message>,
}

// One message of a conversation with a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Message {
    pub role: String,
    pub parts: Vec<Part>,
}

impl Message {
    /// What it says in words.
    pub fn text(&self) -> Option<String> {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text { content } => Some(content.as_str()),
            _ => None,
        });
        crate::text::non_empty(&texts.collect::<Vec<_>>().join("\n"))
    }
}

// One piece of a message.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Part {
    Text {
        content: String,
    },
    Reasoning {
        content: String,
    },
    ToolCall {
        id: Option<String>,
        name: String,
        arguments: Value,
    },
    ToolResult {
        id: Option<String>,
        name: Option<String>,
        response: Value,
    },
    /// An image, a file, or a kind of part that is not known.
    Other {
        kind: String,
    },
}

/// A run as a list shows it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Summary {
    pub correlation_id: String,
    pub status: Status,
    pub sealed: bool,
    pub timestamps: Timestamps,
    pub prompt_hash: Option<String>,
    pub spans: u64,
    pub logs: u64,
    pub findings: Vec<Finding>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub erasure: Option<Erasure>,
    /// The first words of the prompt, or the name of the first span.
    pub title: String,
    /// What the run changed, in a few words.
    pub changes: String,
    /// The money among those changes or else, with a question mark, that which may have moved.
    #[serde(default)]
    pub amounts: String,
    #[serde(default)]
    pub verdict: Option<String>,
    #[serde(default)]
    pub assignee: Option<String>,
    #[serde(default)]
    pub open: bool,
}
