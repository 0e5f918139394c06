//! The checks that users set up over runs: rules, metrics and objectives, the release gate that
//! applies them, and the comparison of two runs, or of two sets of them.

pub mod canary;
pub mod diff;
mod gate;
mod gathering;
mod junit;
pub mod metrics;
pub mod openapi;
mod outline;
mod pattern;
mod rules;
mod schema;
mod scope;

pub use gate::{CheckResult, Gate, Judged, Report, check, command_line, open_command};
pub use gathering::Expected;
pub use junit::{JunitCase, write_junit};
pub use metrics::{Budget, Objective};
pub use outline::{HEADER, Outline};
pub use pattern::Names;
pub use rules::{
    Breach, ContractText, Expression, FindingText, Grade, LedgerEntry, MeaningText, Nature,
    RuleText, Rules, RulesText, Vocabulary, WORKER_COMMAND, serve_policy,
};
pub use schema::{Schema, SchemaText};
pub use scope::{BareWrite, Lapse, Trial, Untraced};
