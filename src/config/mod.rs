//! Settings from `runproof.toml`, and the limits that are not settings.

mod age;
mod effects;
mod file;
mod ledger;
pub mod limits;
mod outsiders;
mod pointer;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use age::Age;
pub use effects::{Api, ApiOperation, NamedEffect, Words};
pub use file::{DEFAULT_NAME, TomlSource, read_document, read_text, read_toml, with_suggestion};
pub use ledger::{Database, DateOrder, DecimalMark, LedgerSource, Origin, RowSettings};
pub use outsiders::{LogOrigin, Timestamps, Witness};
pub use pointer::Pointer;

/// runproof's settings. Every one is optional.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "runproof.toml")]
pub struct Config {
    pub correlation: Correlation,
    pub sealing: Sealing,
    pub findings: Findings,
    /// What particular actions do, where their names and spans do not say it.
    pub effects: Vec<NamedEffect>,
    /// Words that are added to the built-in ones.
    pub lexicon: Words,
    /// APIs that are added to the built-in ones.
    pub api: Vec<Api>,
    /// Ledgers that `serve` and `ledger sync` read.
    pub ledger: Vec<LedgerSource>,
    pub mask: Mask,
    pub ingest: Ingest,
    pub retention: Retention,
    pub checkpoints: Checkpoints,
    /// Witnesses that cosign the checkpoints, by C2SP's tlog-witness.
    pub witness: Vec<Witness>,
    pub timestamps: Option<Timestamps>,
    pub check: Check,
    pub alerts: Alerts,
    pub metrics: Metrics,
}

impl Config {
    /// Ends the grouping fingerprint. A seal without it was made by a release that let no trace
    /// join a run through a span link.
    pub const FOLLOWS_LINKS: &str = "+links";

    /// Changes whenever records would be grouped into other runs.
    pub fn grouping_fingerprint(&self) -> String {
        fingerprint(&self.correlation) + Self::FOLLOWS_LINKS
    }

    /// Changes whenever the same records would be understood differently.
    pub fn reading_fingerprint(&self) -> String {
        fingerprint(&(&self.correlation, &self.findings, &self.effects, &self.lexicon, &self.api))
    }
}

fn fingerprint(settings: &impl Serialize) -> String {
    let json = serde_json::to_vec(settings).expect("settings are plain data");
    blake3::hash(&json).to_hex()[..12].to_owned()
}

/// How records are grouped into runs.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Correlation {
    /// The span, log or resource attributes that hold a run's id, the preferred one first.
    /// Dashes equal underscores, and case is ignored.
    pub attributes: Vec<String>,
}

impl Default for Correlation {
    fn default() -> Self {
        let attributes = [
            "correlation_id",
            "correlation.id",
            "x-correlation-id",
            "http.request.header.x-correlation-id",
            "agent_run_id",
            "agent.run.id",
            "x-agent-run-id",
            "http.request.header.x-agent-run-id",
        ];
        Self { attributes: attributes.map(str::to_owned).into() }
    }
}

/// When `serve` seals a run. Later records give the seal a new revision.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sealing {
    /// How long a finished run must be quiet. Default: 10s.
    pub after: Age,
    /// How long a run must be quiet if its root or a parent is missing. Default: 2m.
    pub unfinished_after: Age,
}

impl Sealing {
    /// How long a run must have been quiet.
    pub fn wait(&self, is_complete: bool) -> Duration {
        if is_complete { self.after.0 } else { self.unfinished_after.0 }
    }
}

impl Default for Sealing {
    fn default() -> Self {
        Self {
            after: Age(Duration::from_secs(10)),
            unfinished_after: Age(Duration::from_secs(120)),
        }
    }
}

/// Settings of the built-in findings.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Findings {
    /// Equal effects this far apart, or further, are not duplicates. Default: 24h.
    pub duplicate_window: Age,
}

impl Default for Findings {
    fn default() -> Self {
        Self { duplicate_window: Age(Duration::from_secs(24 * 3_600)) }
    }
}

/// What `--mask` hides besides the built-in kinds.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Mask {
    /// Regular expressions by name. If one has a group, only the group is hidden.
    pub patterns: BTreeMap<String, String>,
    /// Attributes and JSON members whose whole value is hidden.
    pub attributes: Vec<String>,
}

/// What is done to spans, logs and ledger rows before they are stored.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ingest {
    /// What is removed before anything is hashed, written or indexed: built-in kinds,
    /// `attributes`, a pattern's name, or `all`. Default: `card`, `cvv` and `credential`.
    pub mask: Vec<String>,
}

impl Default for Ingest {
    fn default() -> Self {
        Self { mask: ["card", "cvv", "credential"].map(str::to_owned).into() }
    }
}

/// Ages count from when a run's last record was chained.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    /// Runs are erased at this age, by `serve` and by `erase --expired`.
    pub max_age: Option<Age>,
    /// Nothing younger than this can be erased.
    pub min_age: Option<Age>,
}

/// Where `serve` hands the signed head, so that it leaves the machine.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Checkpoints {
    /// The log's name, such as `example.com/agents`. It is fixed when the store is made.
    /// Default: a random one.
    pub origin: Option<LogOrigin>,
    /// How often, if the chain has grown; also for witnesses and timestamps. Default: 1m.
    pub every: Age,
    /// Each checkpoint is appended to this file. A relative path starts at the settings' folder.
    pub file: Option<PathBuf>,
    /// A program and its arguments. It gets each checkpoint on standard input.
    pub command: Vec<String>,
}

impl Default for Checkpoints {
    fn default() -> Self {
        let (origin, file, command) = Default::default();
        Self { origin, every: Age(Duration::from_secs(60)), file, command }
    }
}

/// Which rules runs are checked against.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Check {
    /// The rules file, unless `--rules` names another. A relative path starts at the settings' folder.
    pub rules: Option<PathBuf>,
}

/// Whom `serve` tells when a sealed run breaks a rule, or an objective is missed.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Alerts {
    /// Each alert is posted here, as JSON.
    pub webhook: Option<String>,
    /// The form of that JSON.
    pub format: AlertFormat,
    /// The variable that holds a bearer token for the webhook, or PagerDuty's routing key.
    pub token_env: Option<String>,
    /// A program and its arguments. It gets each alert on standard input.
    pub command: Vec<String>,
    /// After an alert, further runs with its cause wait this long, and are told together. Default: 1h.
    pub digest: Age,
}

impl Default for Alerts {
    fn default() -> Self {
        let (webhook, format, token_env, command) = Default::default();
        Self { webhook, format, token_env, command, digest: Age(Duration::from_secs(3_600)) }
    }
}

/// The service whose JSON a webhook takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AlertFormat {
    #[default]
    Runproof,
    /// An incoming webhook.
    Slack,
    /// Its `/api/v2/alerts`.
    Alertmanager,
    /// Its Events API, version 2.
    Pagerduty,
}

/// What `serve` offers at `/metrics`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Metrics {
    /// Runs that started longer ago are left out. Default: 30d.
    pub window: Age,
}

impl Default for Metrics {
    fn default() -> Self {
        Self { window: Age(Duration::from_secs(30 * 86_400)) }
    }
}
