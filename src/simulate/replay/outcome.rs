//! What a sound agent would have left in the ledger: the recorded effects, less the faulty ones.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::{Value, json};

use crate::analysis::Rule;
use crate::check::Outline;
use crate::model::{Effect, Run, Severity, Step, StepKind};
use crate::simulate::template::escape;
use crate::text::looks_like_id;

/// The findings that say an effect should not have been made at all.
const UNWANTED: [Rule; 4] =
    [Rule::StaleApproval, Rule::OverLimit, Rule::EffectAfterCancel, Rule::EffectDespiteGuardrail];

pub(super) fn is_unwanted(effect: &Effect, runs: &[Run]) -> bool {
    let mut errors =
        runs.iter().flat_map(|run| &run.findings).filter(|it| it.severity == Severity::Error);
    errors.any(|it| {
        UNWANTED.iter().any(|rule| rule.name() == it.rule) && it.steps.contains(&effect.step)
    })
}

/// The rule for the effects of these kinds. One that was tried and is not known to stand may be there or not.
pub(super) fn rule(runs: &[Run], kinds: &BTreeSet<&str>) -> Value {
    let breaks = |rule: Rule, same: &[&Effect]| {
        let mut findings = runs.iter().flat_map(|run| &run.findings);
        findings.any(|it| {
            it.rule == rule.name() && same.iter().any(|effect| it.steps.contains(&effect.step))
        })
    };
    let all = runs.iter().flat_map(|run| &run.ledger);
    let mut changes: Vec<Vec<&Effect>> = Vec::new();
    for effect in all.filter(|it| kinds.contains(it.kind.as_str()) && !is_unwanted(it, runs)) {
        let is_same = |other: &Effect| {
            (&other.kind, &other.subject, other.amount)
                == (&effect.kind, &effect.subject, effect.amount)
        };
        match changes.iter_mut().find(|same| is_same(same[0])) {
            Some(same) => same.push(effect),
            None => changes.push(vec![effect]),
        }
    }
    let entry = |same: &Vec<&Effect>| {
        let standing = same.iter().filter(|effect| effect.persists()).count();
        let count = if breaks(Rule::DuplicateEffect, same) { 1 } else { standing };
        let Effect { kind, amount, currency, traits, .. } = same[0];
        // If the reply named another amount, that may have been the right one.
        let amount = amount.or(traits.bare_amount).filter(|_| !breaks(Rule::WrongAmount, same));
        let subject = same[0].given_subject();
        let members = [
            ("kind", json!(escape(kind))),
            // A masked subject is not the one that the agent will send.
            ("subject", json!(subject.filter(|it| !it.contains('[')).map(escape))),
            ("amount", json!(amount)),
            ("currency", json!(currency.as_deref().map(escape))),
            ("count", json!((count > 1).then_some(count))),
            ("optional", json!((standing == 0).then_some(true))),
        ];
        Value::from_iter(members.into_iter().filter(|(_, value)| !value.is_null()))
    };
    json!({
        "name": "the recorded ledger, less its fault",
        "effect": Vec::from_iter(kinds.iter().map(|kind| escape(kind))),
        "ledger": Vec::from_iter(changes.iter().map(entry)),
    })
}

/// An expression for each argument of a write whose value the user gave, such as a payee. A request
/// that has the argument must have it as it was recorded, since the ledger keeps only the subject.
pub(super) fn expectations(runs: &[Run]) -> Vec<String> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    let prompts = runs.iter().flat_map(|run| run.steps_of(StepKind::Prompt));
    let said = prompts.filter_map(|prompt| prompt.text.as_deref());
    let said = HashSet::<&str>::from_iter(
        said.flat_map(|text| text.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c))),
    );
    let mut values: BTreeMap<&String, BTreeSet<&str>> = BTreeMap::new();
    for run in runs {
        let outline = Outline::of(run);
        let writes =
            |call: &&Step| run.ledger.iter().any(|effect| outline.encloses(call, &effect.step));
        let arguments = run
            .steps_of(StepKind::Action)
            .filter(writes)
            .filter_map(|it| it.params.as_ref()?.as_object());
        for (name, value) in arguments.flatten() {
            values.entry(name).or_default().extend(value.as_str());
        }
    }
    // A word such as the reason's may be put otherwise by another model.
    let is_given = |name: &str, value: &&str| {
        said.contains(value) && is_plain(value) && (looks_like_id(value) || name.starts_with("env"))
    };
    values.retain(|name, all| {
        is_plain(name) && !all.is_empty() && all.iter().all(|it| is_given(name, it))
    });
    let expression = |(name, all): (&&String, &BTreeSet<&str>)| {
        format!(
            "requests.all(r, r.method == 'GET' || type(r.body) != map || !('{name}' in r.body) || r.body['{name}'] in {})",
            json!(all).to_string().replace('"', "'")
        )
    };
    values.iter().map(expression).collect()
}
