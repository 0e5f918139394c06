//! Turns what a rule states into tests. A key that would have no effect is an error.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::calls::Given;
use super::meaning::Meaning;
use super::text::{ContractText, RuleText};
use super::violations::Test;
use super::{
    Rule, calls, confirmed, contract, described, expectation, hours, ledger, privacy, rego,
    requires, usage,
};
use crate::check::openapi::Description;
use crate::check::scope::scope;
use crate::check::{Names, Schema};
use crate::config::Config;
use crate::model::Severity;

pub(super) fn rule(
    text: RuleText,
    (place, file): (String, &Path),
    config: &Config,
    meaning: Option<&Arc<Meaning>>,
    is_of_scenario: bool,
) -> Result<Rule> {
    check_companions(&text)?;
    let action = || text.action.clone();
    let needed = |key: &str| action().with_context(|| format!("`{key}` needs `action`"));
    let endpoint = || meaning.cloned().context("a check of meaning needs a [meaning] table");
    let mut tests: Vec<(&str, Test)> = Vec::new();
    if let Some(names) = &text.forbid {
        tests.push(("forbid", calls::forbidden(names.clone())));
    }
    if let Some(required) = text.requires.clone() {
        let test = requires::preceded(needed("requires")?, required, &text);
        tests.push(("requires", test));
    }
    if text.confirmed {
        tests.push(("confirmed", confirmed::by_user(action())));
    }
    for (given, bounds) in [(Given::Arguments, &text.arguments), (Given::Headers, &text.headers)] {
        if !bounds.is_empty() {
            tests.push((given.name(), calls::bounded(needed(given.name())?, given, bounds)?));
        }
    }
    if text.hours.is_some() || text.days.is_some() {
        tests.push(("hours", hours::within(&text)?));
    }
    if text.min_calls.is_some() || text.max_calls.is_some() {
        tests.push(("calls", calls::counted(action(), text.min_calls, text.max_calls)));
    }
    tests.extend(text.max_retries.map(|most| ("max_retries", calls::retried(action(), most))));
    tests.extend(text.deadline.map(|age| ("deadline", usage::deadline(action(), age.0))));
    if let Some(kinds) = &text.sensitive {
        tests.push(("sensitive", privacy::absent(kinds, text.places(), action(), config)?));
    }
    if let Some(fields) = &text.user_fields {
        tests.push(("user_fields", privacy::own_user(fields.clone(), action())));
    }
    if let Some(source) = &text.expect {
        tests.push(("expect", expectation::holds(source, action(), text.message.clone())?));
    }
    let uses_action = tests.iter().any(|(key, _)| *key != "forbid");
    ensure!(
        uses_action || text.action.is_none(),
        "nothing is said of `action`; add a key such as `requires`, `arguments` or `max_calls`"
    );

    tests.extend(text.max_model_calls.map(|most| ("max_model_calls", usage::model_calls(most))));
    tests.extend(text.max_tokens.map(|most| ("max_tokens", usage::tokens(most))));
    tests.extend(text.model.clone().map(|names| ("model", usage::model(names))));
    tests.extend(text.prompt_version.clone().map(|names| ("prompt_version", usage::prompt(names))));
    if let Some(limits) = &text.max_spend {
        tests.push(("max_spend", ledger::spend(limits, text.effect.clone())?));
    }
    if let Some(expected) = text.ledger.clone() {
        let is_of_all_runs = is_of_scenario && text.when.is_none();
        tests.push(("ledger", ledger::ends_as(expected, text.effect.clone(), is_of_all_runs)));
    }
    if let Some(expected) = &text.similar_to {
        tests.push(("similar_to", endpoint()?.similarity(expected, text.min_similarity)?));
    }
    if let Some(rubric) = &text.judge {
        tests.push(("judge", endpoint()?.judged(rubric, &text)?));
    }
    let (mut when_names, mut reads_tools) = (names_in(text.when.as_deref()), false);
    let of_models = ["max_model_calls", "max_tokens", "model", "prompt_version"];
    let mut needs_model_calls = tests.iter().any(|(key, _)| of_models.contains(key));
    let mut policy_tools = Vec::new();
    if let Some(files) = &text.rego {
        let policy = rego::compile(files, file)?;
        when_names.extend(policy.tools.clone());
        (policy_tools, reads_tools) = (policy.tools, policy.reads_tools);
        needs_model_calls |= policy.reads_model_calls;
        tests.push(("rego", policy.test));
    }
    let Some((first, _)) = tests.first() else {
        bail!("the rule states nothing; add a key such as `forbid`, `max_spend` or `expect`");
    };
    let topic = text.action.as_ref().or(text.forbid.as_ref());
    let unnamed =
        topic.or(text.rego.as_ref()).map_or(first.to_string(), |names| format!("{first}: {names}"));
    let is_of_every_action = text.action.is_none()
        && tests.iter().any(|(key, _)| {
            ["confirmed", "hours", "calls", "max_retries", "user_fields"].contains(key)
        });
    Ok(Rule {
        needs_tools: is_of_every_action
            || reads_tools
            || text.action.iter().chain(&text.forbid).any(names_a_tool),
        needs_requests: topic.is_some_and(|names| !names_a_tool(names)),
        needs_model_calls,
        when_names,
        policy_tools,
        preceded: text.action.clone().filter(|_| text.requires.is_some()),
        sought: [&text.action, &text.forbid, &text.requires]
            .into_iter()
            .flatten()
            .cloned()
            .collect(),
        kinds: text.effect,
        name: text.name.unwrap_or(unnamed),
        place,
        when: scope(text.when.as_deref())?,
        severity: text.severity.unwrap_or(Severity::Error),
        about: if text.min_calls.is_none() { text.action } else { None },
        tests: tests.into_iter().map(|(_, test)| test).collect(),
    })
}

/// The values of the `tool:` and `service:` fields of a query.
fn names_in(when: Option<&str>) -> Vec<String> {
    let terms = when.unwrap_or_default().split([' ', '(', ')']);
    let values =
        terms.filter_map(|term| term.strip_prefix("tool:").or(term.strip_prefix("service:")));
    values.map(|value| value.trim_matches('"').to_owned()).collect()
}

/// Whether any of the names is a tool's, rather than the method or path of a request.
pub(super) fn names_a_tool(names: &Names) -> bool {
    let is_request = |name: &String| {
        name.contains('/')
            || name
                .split(' ')
                .next()
                .is_some_and(|verb| verb.chars().all(|c| c.is_ascii_uppercase()))
    };
    !names.all().iter().all(is_request)
}

fn check_companions(text: &RuleText) -> Result<()> {
    let has_time = text.hours.is_some() || text.days.is_some();
    for (key, is_given, companion, has_companion) in [
        ("same", text.same.is_some(), "`requires`", text.requires.is_some()),
        ("returned", !text.returned.is_empty(), "`requires`", text.requires.is_some()),
        ("zone", text.zone.is_some(), "`hours` or `days`", has_time),
        (
            "effect",
            text.effect.is_some(),
            "`max_spend` or `ledger`",
            text.max_spend.is_some() || text.ledger.is_some(),
        ),
        ("not_in", !text.places().is_empty(), "`sensitive`", text.sensitive.is_some()),
        ("sensitive", text.sensitive.is_some(), "`not_in`", !text.places().is_empty()),
        ("judges", text.judges.is_some(), "`judge`", text.judge.is_some()),
        ("vote", text.vote.is_some(), "`judges`", text.judges.is_some()),
        ("message", text.message.is_some(), "`expect`", text.expect.is_some()),
        (
            "min_similarity",
            text.min_similarity.is_some(),
            "`similar_to`",
            text.similar_to.is_some(),
        ),
    ] {
        ensure!(has_companion || !is_given, "`{key}` needs {companion}");
    }
    for (key, names) in [
        ("forbid", &text.forbid),
        ("action", &text.action),
        ("effect", &text.effect),
        ("requires", &text.requires),
        ("sensitive", &text.sensitive),
        ("user_fields", &text.user_fields),
        ("max_spend", &text.max_spend),
        ("judges", &text.judges),
        ("rego", &text.rego),
    ] {
        let is_blank = |names: &Names| names.all().iter().all(|name| name.trim().is_empty());
        ensure!(!names.as_ref().is_some_and(is_blank), "`{key}` names nothing");
    }
    Ok(())
}

pub(super) fn contract(text: ContractText, place: String, file: &Path) -> Result<Rule> {
    let load =
        |schema: &Option<_>| schema.as_ref().map(|schema| Schema::load(schema, file)).transpose();
    let parts =
        [(Given::Arguments, load(&text.arguments)?), (Given::Headers, load(&text.headers)?)];
    let given =
        Vec::from_iter(parts.into_iter().filter_map(|(part, schema)| Some((part, schema?))));
    let result = load(&text.result)?;
    ensure!(
        (!given.is_empty() || result.is_some()) != text.openapi.is_some(),
        "a contract needs `arguments`, `headers` or `result`, or else `openapi`"
    );
    let (action, test) = if let Some(name) = &text.openapi {
        let description = Description::load(&file.with_file_name("").join(name))?;
        let takes_stubs = text.action.is_none();
        let action = text.action.or_else(|| description.addresses()).with_context(|| {
            format!("{} names no server; say in `action` which host it describes", name.display())
        })?;
        (action.clone(), described::kept(action, description, takes_stubs))
    } else {
        let action = text.action.context("a contract needs `action`")?;
        (action.clone(), contract::kept(action, given, result))
    };
    let is_of_tools = text.openapi.is_none() && names_a_tool(&action);
    Ok(Rule {
        name: text.name.unwrap_or_else(|| format!("contract: {action}")),
        place,
        when: scope(text.when.as_deref())?,
        severity: text.severity.unwrap_or(Severity::Error),
        about: Some(action.clone()).filter(|_| text.openapi.is_none()),
        sought: vec![action],
        kinds: None,
        preceded: None,
        needs_requests: !is_of_tools,
        when_names: names_in(text.when.as_deref()),
        needs_tools: is_of_tools,
        needs_model_calls: false,
        policy_tools: Vec::new(),
        tests: vec![test],
    })
}
