//! A rules file as it is written. `schema/rules.schema.json` is made from these types.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use toml::Spanned;

use crate::check::metrics::ObjectiveText;
use crate::check::{Names, SchemaText};
use crate::config::Age;
use crate::model::{Amount, Severity};
use crate::net::{ModelEndpoint, secret_from};
use crate::text::named;

// A whole rules file.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "runproof rules")]
pub struct RulesText {
    #[schemars(with = "Vec<RuleText>")]
    pub rule: Vec<Spanned<RuleText>>,
    #[schemars(with = "Vec<ContractText>")]
    pub contract: Vec<Spanned<ContractText>>,
    /// Built-in findings that are graded otherwise, or waived.
    #[schemars(with = "Vec<FindingText>")]
    pub finding: Vec<Spanned<FindingText>>,
    #[schemars(with = "Vec<ObjectiveText>")]
    pub objective: Vec<Spanned<ObjectiveText>>,
    pub meaning: Option<MeaningText>,
    /// They stand in a scenario, whose `ledger` rules cover all its runs.
    #[serde(skip)]
    pub is_of_scenario: bool,
}

// One `[[rule]]` table.
/// Everything that it states must hold.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleText {
    /// What reports and alerts call it.
    pub name: Option<String>,
    /// It applies only to the runs that match this query.
    pub when: Option<String>,
    /// Default: error. A warning is reported, and fails nothing.
    pub severity: Option<Severity>,
    /// Actions or downstream calls that may not be made, such as `delete_*` or `GET /admin/*`.
    pub forbid: Option<Names>,
    /// The actions or downstream calls that the rule is about.
    pub action: Option<Names>,
    /// An action, call or event that must have succeeded before `action` began, or `approval`.
    pub requires: Option<Names>,
    /// Arguments that the two must have in common.
    pub same: Option<Names>,
    /// Members that the required action's result must have, with these values.
    pub returned: BTreeMap<String, Value>,
    /// The user must have said yes just before each call of `action`, or before each write.
    pub confirmed: bool,
    /// Bounds on each argument, by its path.
    pub arguments: BTreeMap<String, Bound>,
    /// Bounds on the headers of each request.
    pub headers: BTreeMap<String, Bound>,
    /// When `action`, or any action, may begin: `09:00-17:30`.
    pub hours: Option<Names>,
    /// On which days: `mon-fri`, or a list.
    pub days: Option<Names>,
    /// The IANA time zone of `hours` and `days`.
    pub zone: Option<String>,
    pub min_calls: Option<usize>,
    /// Of `action`, or of all actions together.
    pub max_calls: Option<usize>,
    pub max_retries: Option<usize>,
    pub max_model_calls: Option<u64>,
    /// In and out together.
    pub max_tokens: Option<u64>,
    /// How long each call of `action` may take, or the run.
    pub deadline: Option<Age>,
    /// The most that a run may commit: `200 EUR`, or a list with each currency.
    pub max_spend: Option<Names>,
    /// The kinds of effect that `max_spend` and `ledger` are about. Default: all.
    pub effect: Option<Names>,
    /// The effects that stand at the end, in any order, and no others.
    pub ledger: Option<Vec<LedgerEntry>>,
    /// The models that may answer.
    pub model: Option<Names>,
    pub prompt_version: Option<Names>,
    /// Kinds of sensitive text, as `[ingest] mask` names them.
    pub sensitive: Option<Names>,
    /// Where they may not be.
    pub not_in: Option<Places>,
    /// Members of arguments and results that may name only the run's own user.
    pub user_fields: Option<Names>,
    /// A CEL expression over `run`, and over `action` if the rule names one, that must be true.
    pub expect: Option<String>,
    /// What to say when it is not.
    pub message: Option<String>,
    /// The reply must mean about the same as this text.
    pub similar_to: Option<String>,
    /// The least cosine of the two embeddings. Default: 0.8.
    pub min_similarity: Option<f64>,
    /// A rubric by which a model passes or fails the run.
    pub judge: Option<String>,
    /// Those who vote on it: models, or the names of `[[meaning.judge]]` tables. Default: `judge_model`.
    pub judges: Option<Names>,
    /// Default: majority.
    pub vote: Option<Quorum>,
    /// Rego files, relative to this one, with any JSON or YAML files of data. The run is their input, and each `deny` is a finding.
    pub rego: Option<Names>,
}

named! {
    // How many of a rule's judges must pass a run.
    Quorum {
        /// More than half.
        Majority = "majority",
        Unanimous = "unanimous",
    }
}

// The values that one argument may have.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Bound {
    pub min: Option<Number>,
    pub max: Option<Number>,
    pub one_of: Option<Vec<Value>>,
    /// A regular expression for the whole value.
    pub matches: Option<String>,
    /// It may be left out.
    pub optional: bool,
}

// An effect that a rule expects to stand at the end of a run.
/// What is left out matches anything.
#[derive(Clone, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LedgerEntry {
    pub kind: Option<Names>,
    pub subject: Option<Names>,
    pub amount: Option<Number>,
    pub currency: Option<String>,
    /// How many such entries. Default: 1.
    pub count: Option<u16>,
    /// There may be fewer, or none.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

/// A decimal number, with or without quotes.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "Value")]
#[schemars(with = "Value", extend("type" = ["number", "string"]))]
pub struct Number(pub Amount);

impl TryFrom<Value> for Number {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        super::values::number(&value).map(Self).ok_or_else(|| format!("{value} is not a number"))
    }
}

named! {
    // A part of a run in which sensitive text may be forbidden.
    Place {
        Prompt = "prompt",
        Reply = "reply",
        /// Anything that a model was told.
        Model = "model",
        /// Those of `action`, or of any action.
        Arguments = "arguments",
        Results = "results",
        /// The addresses, headers and statements of downstream calls.
        Downstream = "downstream",
        Logs = "logs",
        Anywhere = "anywhere",
    }
}

// One such part, or a list of them.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected prompt, reply, model, arguments, results, downstream, logs or anywhere, or a list of them"
)]
pub enum Places {
    One(Place),
    Several(Vec<Place>),
}

impl RuleText {
    pub fn places(&self) -> Vec<Place> {
        match self.not_in.clone() {
            None => Vec::new(),
            Some(Places::One(place)) => vec![place],
            Some(Places::Several(places)) => places,
        }
    }
}

/// JSON Schemas that every call of an action must meet.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ContractText {
    /// With `openapi`, the default is every request to one of its servers.
    pub action: Option<Names>,
    /// An OpenAPI description, relative to this file, in place of the three schemas.
    pub openapi: Option<PathBuf>,
    pub arguments: Option<SchemaText>,
    /// For a request's headers, as an object with names in small letters.
    pub headers: Option<SchemaText>,
    /// For calls that succeeded.
    pub result: Option<SchemaText>,
    pub name: Option<String>,
    pub when: Option<String>,
    pub severity: Option<Severity>,
}

// One `[[finding]]` table, which regrades or waives a built-in finding.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FindingText {
    /// Such as `unknown-outcome`.
    pub rule: String,
    pub severity: Grade,
    pub reason: String,
    pub when: Option<String>,
}

named! {
    // How much a breach counts in a check. The order is from worst to mildest.
    Grade {
        Error = "error",
        /// The rule could not be evaluated, which is never a pass.
        Undecided = "undecided",
        Warning = "warning",
        Waived = "waived",
    }
}

/// An OpenAI-compatible endpoint. Without it, nothing is sent anywhere.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MeaningText {
    /// Such as `http://localhost:11434/v1`.
    pub url: Option<String>,
    /// The variable that holds the URL, in place of `url`.
    pub url_env: Option<String>,
    /// Where `embedding_model` is served, if that is elsewhere.
    pub embedding_url: Option<String>,
    pub embedding_model: Option<String>,
    pub judge_model: Option<String>,
    /// The model that plays the user in a scenario's steps with a `goal`.
    pub user_model: Option<String>,
    /// The model that writes cases from requirements.
    pub author_model: Option<String>,
    /// Judges that are served elsewhere, or that go by another name than their model's.
    #[serde(default)]
    pub judge: Vec<JudgeText>,
    /// The variable that holds the API key.
    pub api_key_env: Option<String>,
    /// A file of verdicts, relative to this one. Default: in the store.
    pub cache: Option<PathBuf>,
    /// For each request. Default: 60s.
    pub timeout: Option<Age>,
}

// One `[[meaning.judge]]` table.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JudgeText {
    /// What a rule's `judges` and its verdicts call it.
    pub name: String,
    pub model: String,
    /// Default: that of [meaning], with its key.
    pub url: Option<String>,
    /// The variable that holds the API key.
    pub api_key_env: Option<String>,
}

impl MeaningText {
    /// The endpoint at `url`, or at the table's own.
    pub fn endpoint(&self, url: Option<&str>, key_variable: Option<&str>) -> Result<ModelEndpoint> {
        let timeout = self.timeout.map(|age| age.0);
        if let Some(url) = url {
            return ModelEndpoint::new(url, key_variable, timeout);
        }
        ensure!(self.url.is_some() != self.url_env.is_some(), "give either `url` or `url_env`");
        let url = secret_from(self.url_env.as_deref())?.or(self.url.clone()).unwrap_or_default();
        ModelEndpoint::new(&url, key_variable.or(self.api_key_env.as_deref()), timeout)
    }
}
