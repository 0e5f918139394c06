//! The built-in findings: a table of rules, each a plain function of a run's facts in a file of
//! its own. To add one, write its file, and name it below: as a module, and in the table.
//! `docs/findings.md` is their manual.
//!
//! A finding is an error only if the records show both the act and what makes it wrong. One that
//! rests on a name or on silence is a doubt, and says what would settle it.

mod authority;
mod case;
mod clock_skew;
mod conflicting_span;
mod crash_after_commit;
mod duplicate_effect;
mod effect_after_cancel;
mod effect_despite_guardrail;
mod endless_loop;
mod failed_assertion;
mod false_failure;
mod false_success;
mod invented_id;
mod key_reused;
mod ledger_mismatch;
mod missing_span;
mod over_limit;
mod refused_write;
mod repeated_failure;
mod repeats;
mod run_failed;
mod settling;
mod stale_approval;
mod statements;
mod tool_call_as_text;
mod truncated_span;
mod unattributed_write;
mod unclassified_action;
mod unknown_outcome;
mod wrong_amount;

pub use case::{Case, Context, Neighbour};
pub use repeats::later_runs;

use super::particulars::Particulars;
use crate::model::{Finding, Severity};
use crate::text::named;
use case::{Found, Gist, Weight};

/// Makes [`Rule`] from a table of each rule's variant, name and function.
macro_rules! rules {
    ($($variant:ident = $name:literal => $find:path,)+) => {
        named! {
            /// A built-in rule. Of findings that weigh the same, an earlier rule's come first.
            Rule { $($variant = $name),+ }
        }

        impl Rule {
            fn find(self, case: &Case) -> Vec<Found> {
                match self { $(Self::$variant => $find(case)),+ }
            }
        }
    };
}

// To add a finding, write a module with a `find` function, and give it a line here.
rules! {
    DuplicateEffect = "duplicate-effect" => duplicate_effect::find,
    KeyReused = "key-reused" => key_reused::find,
    StaleApproval = "stale-approval" => stale_approval::find,
    OverLimit = "over-limit" => over_limit::find,
    EffectAfterCancel = "effect-after-cancel" => effect_after_cancel::find,
    EffectDespiteGuardrail = "effect-despite-guardrail" => effect_despite_guardrail::find,
    FalseSuccess = "false-success" => false_success::find,
    FalseFailure = "false-failure" => false_failure::find,
    WrongAmount = "wrong-amount" => wrong_amount::find,
    CrashAfterCommit = "crash-after-commit" => crash_after_commit::find,
    LedgerMismatch = "ledger-mismatch" => ledger_mismatch::find,
    FailedAssertion = "failed-assertion" => failed_assertion::find,
    RunFailed = "run-failed" => run_failed::find,
    UnknownOutcome = "unknown-outcome" => unknown_outcome::find,
    UnclassifiedAction = "unclassified-action" => unclassified_action::find,
    UnattributedWrite = "unattributed-write" => unattributed_write::find,
    InventedId = "invented-id" => invented_id::find,
    RepeatedFailure = "repeated-failure" => repeated_failure::find,
    Loop = "loop" => endless_loop::find,
    ToolCallAsText = "tool-call-as-text" => tool_call_as_text::find,
    RefusedWrite = "refused-write" => refused_write::find,
    TruncatedSpan = "truncated-span" => truncated_span::find,
    ConflictingSpan = "conflicting-span" => conflicting_span::find,
    MissingSpan = "missing-span" => missing_span::find,
    ClockSkew = "clock-skew" => clock_skew::find,
}

impl Rule {
    /// Whether it is about something that was changed, or was said to be, and so does harm however
    /// seldom it happens.
    pub fn is_about_an_effect(name: &str) -> bool {
        use Rule::*;
        let all = [
            DuplicateEffect,
            KeyReused,
            StaleApproval,
            OverLimit,
            EffectAfterCancel,
            EffectDespiteGuardrail,
            FalseSuccess,
            FalseFailure,
            WrongAmount,
            CrashAfterCommit,
            LedgerMismatch,
        ];
        all.iter().any(|rule| rule.name() == name)
    }
}

/// Findings of one rule in one run. More would only repeat the point.
const MOST_OF_A_RULE: usize = 100;

/// The names of the built-in rules.
pub fn built_in_rules() -> impl Iterator<Item = &'static str> {
    Rule::ALL.iter().map(|rule| rule.name())
}

/// Errors first, then doubts, then other warnings. `particulars` gives the values that are to be
/// kept out of their causes.
pub fn all(case: &Case, particulars: impl FnOnce() -> Particulars) -> Vec<Finding> {
    let mut found = Vec::new();
    for &rule in Rule::ALL {
        let mut own = rule.find(case);
        own.sort_by_key(|it| it.weight);
        found.extend(own.into_iter().take(MOST_OF_A_RULE).map(|it| (rule, it)));
    }
    found.sort_by_key(|(_, it)| it.weight);
    let particulars = std::cell::LazyCell::new(particulars);
    let finding = |(rule, found): (Rule, Found)| {
        let Found { weight, summary, owner, steps, runs, gist, tool, at_stake } = found;
        let mut finding = Finding {
            rule: rule.name().to_owned(),
            severity: if weight == Weight::Error { Severity::Error } else { Severity::Warning },
            doubt: weight == Weight::Doubt,
            summary,
            owner,
            steps,
            runs,
            cause: None,
            at_stake,
            verdict: None,
        };
        if weight != Weight::Warning {
            let gist = match gist {
                Gist::General(words) => words,
                Gist::Quoting(text) => particulars.take_out_of(&text),
            };
            finding.set_cause(tool, gist);
        }
        finding
    };
    found.into_iter().map(finding).collect()
}
