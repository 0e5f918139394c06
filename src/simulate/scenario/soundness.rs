//! The checks of a scenario before it runs. They find, with its line, each mistake that would
//! otherwise show only once requests were under way.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::json;

use super::syntax::{answer_pattern, split_request};
use super::text::{ByAttempt, FaultKind, FaultText, RouteText, StepText};
use super::{Located, Scenario, graph};
use crate::check::Schema;
use crate::config::limits;
use crate::simulate::services::Service;
use crate::simulate::template::{check as check_templates, check_expression};
use crate::text::nearest;

const EVERYWHERE: [&str; 5] = ["seed", "runproof", "stubs", "system", "port"];
const IN_STEPS: [&str; 1] = ["run_id"];
const OF_RESPONSE: [&str; 4] = ["status", "headers", "body", "reply"];
const OF_CHAT: [&str; 3] = ["message", "user", "history"];
const OF_REQUEST: [&str; 5] = ["body", "path", "query", "headers", "entry"];
const AT_END: [&str; 2] = ["ledger", "requests"];
/// The top-level keys that end up in `[context]` by mistake if they are written below it.
const TOP_KEYS: [&str; 3] = ["expect", "include", "time_limit"];

pub(super) fn check(scenario: &Scenario) -> Result<()> {
    for (name, value) in &scenario.context {
        check_name(name).with_context(|| value.place.clone())?;
        ensure!(
            !TOP_KEYS.contains(&name.as_str()),
            "{}: `{name}` is part of [context] here; move it above the first table",
            value.place
        );
    }
    scenario.draw(0)?;
    let known: Vec<&str> = scenario.context.keys().map(String::as_str).chain(EVERYWHERE).collect();
    system(scenario, &known).with_context(|| scenario.system.place.clone())?;
    for Located { text, place, .. } in scenario.routes.iter().filter(|it| !it.text.is_described) {
        route(text, scenario, &[&known[..], &OF_REQUEST].concat())
            .with_context(|| place.clone())?;
    }
    for name in scenario.ports.keys() {
        ensure!(
            scenario.service_names().any(|service| service == name),
            "{}: [ports] names `{name}`, which has no [[route]]",
            scenario.path.display()
        );
    }
    for Located { text, place, .. } in &scenario.faults {
        fault(text, scenario).with_context(|| place.clone())?;
    }
    let captures = |at: usize| scenario.steps[at].text.capture.keys().map(String::as_str);
    let mut at_end = known.clone();
    for (at, located) in scenario.steps.iter().enumerate() {
        let earlier: Vec<&str> =
            graph::ancestors(&scenario.needs, at).into_iter().flat_map(captures).collect();
        let check_with = |more: &[&str]| {
            step(located, scenario, &[&known[..], &earlier, &IN_STEPS, more].concat())
        };
        let explain = |error| {
            let others = (0..scenario.steps.len()).filter(|&other| other != at);
            let mends = |name: &&str| check_with(&[name]).is_ok();
            if let Some(name) = others.flat_map(captures).find(mends) {
                anyhow!(
                    "`{name}` is captured by a step that this one does not wait for; name that in `after`"
                )
            } else if check_with(&AT_END).is_ok() {
                anyhow!(
                    "`ledger` and `requests` are known only at the end; move this `expect` above the first table"
                )
            } else {
                error
            }
        };
        check_with(&[]).map_err(explain).with_context(|| located.place.clone())?;
        for name in captures(at) {
            check_name(name).with_context(|| located.place.clone())?;
            ensure!(
                !at_end.contains(&name),
                "{}: `{name}` has a value already; capture it under another name",
                located.place
            );
            at_end.push(name);
        }
    }
    at_end.extend(AT_END);
    scenario.expectations.iter().try_for_each(|Located { text, place, .. }| {
        let each = text.all().iter().try_for_each(|source| check_expression(source, &at_end));
        each.with_context(|| place.clone())
    })
}

fn check_name(name: &str) -> Result<()> {
    let is_identifier = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    ensure!(is_identifier, "`{name}` cannot stand in an expression; use letters, digits and _");
    let taken = [&EVERYWHERE[..], &IN_STEPS, &OF_RESPONSE, &OF_REQUEST, &AT_END[..1]].concat();
    ensure!(
        !taken.contains(&name),
        "`{name}` has a meaning of its own in expressions; take another name"
    );
    Ok(())
}

/// Checks the templates in a value, and that each `stubs.NAME` in them is a service.
fn templates(value: &serde_json::Value, scenario: &Scenario, known: &[&str]) -> Result<()> {
    for used in regex::Regex::new(r"\{\{[^}]*\bstubs\.(\w+)")?.captures_iter(&value.to_string()) {
        ensure!(
            scenario.service_names().any(|service| *service == used[1]),
            "no [[route]] is of the service `{}`",
            &used[1]
        );
    }
    check_templates(value, known)
}

fn system(scenario: &Scenario, known: &[&str]) -> Result<()> {
    let system = &scenario.system.text;
    templates(
        &json!([
            system.url,
            system.command,
            system.setup,
            system.teardown,
            system.env,
            system.ready
        ]),
        scenario,
        known,
    )?;
    for call in scenario.model.iter().flat_map(|model| &model.answer).flat_map(|it| &it.calls) {
        serde_json::from_str::<serde_json::Value>(&call.arguments).with_context(|| {
            format!("the arguments of `{}` under [model] are not JSON", call.name)
        })?;
    }
    split_request(&system.chat.request).map(drop)
}

fn route(route: &RouteText, scenario: &Scenario, known: &[&str]) -> Result<()> {
    ensure!(!route.service.is_empty(), "a route needs `service`");
    let service = scenario.services.get(&route.service);
    let is_of_mcp = matches!(service, Some(Service::Mcp(_)));
    if route.tool.is_some() {
        ensure!(route.forward.is_none(), "a tool takes no `forward`");
    } else {
        ensure!(
            !is_of_mcp,
            "the service `{}` is an MCP server, so each route has a `tool`",
            route.service
        );
        ensure!(!route.request.is_empty(), "a route needs `request` or `tool`");
        ensure!(split_request(&route.request)?.1.starts_with('/'), "a route's path starts with /");
        ensure!(
            route.description.is_none() && route.input.is_none(),
            "`description` and `input` need `tool`"
        );
    }
    let jobs = [
        route.effect.is_some(),
        route.approval.is_some(),
        route.decision,
        route.limit.is_some(),
        route.entries.is_some(),
        route.forward.is_some(),
    ];
    match jobs.into_iter().filter(|&has| has).count() {
        0 => ensure!(
            route.answer.is_some() || (service.is_some() && !is_of_mcp),
            "a route needs `answer`, `effect`, `approval`, `decision`, `limit`, `entries` or `forward`"
        ),
        1 => ensure!(
            route.forward.is_none() || route.answer.is_none(),
            "a route with `forward` has no `answer`"
        ),
        _ => bail!(
            "a route has only one of `effect`, `approval`, `decision`, `limit`, `entries` and `forward`"
        ),
    }
    let statuses = (1..=100).filter_map(|attempt| route.answer.as_ref()?.at(attempt)?.status);
    statuses.into_iter().try_for_each(check_status)?;
    ensure!(
        route.effect.as_ref().is_none_or(|effect| !effect.kind.is_empty()),
        "an effect needs `kind`"
    );
    let callbacks =
        (1..=100).filter_map(|attempt| route.approval.as_ref()?.at(attempt)?.callback.as_ref());
    callbacks.into_iter().try_for_each(|request| split_request(request).map(drop))?;
    let reject_if = route.effect.as_ref().and_then(|effect| effect.reject_if.as_ref());
    route.when.iter().chain(reject_if).try_for_each(|source| check_expression(source, known))?;
    templates(&json!(route), scenario, known)
}

fn check_status(status: u16) -> Result<()> {
    ensure!((200..600).contains(&status), "{status} is not a status of HTTP");
    Ok(())
}

fn fault(fault: &FaultText, scenario: &Scenario) -> Result<()> {
    let requests = scenario.routes.iter().map(|route| route.text.request.as_str());
    let near = nearest(&fault.route, requests).map(|near| format!("; did you mean `{near}`?"));
    ensure!(
        scenario.routes.iter().any(|route| fault.is_on(&route.text)),
        "there is no such route as `{}`{}",
        fault.route,
        near.unwrap_or_default()
    );
    ensure!(
        fault.chance.is_none_or(|chance| chance > 0.0 && chance <= 1.0),
        "`chance` is above 0 and at most 1"
    );
    let has_zero = matches!(&fault.attempt, Some(ByAttempt::All(0)))
        || matches!(&fault.attempt, Some(ByAttempt::Each(all)) if all.contains(&0));
    ensure!(!has_zero, "attempts count from 1");
    let restarts = matches!(fault.kind, FaultKind::RestartBefore | FaultKind::RestartAfter);
    ensure!(
        !restarts || !scenario.system.text.command.is_empty(),
        "only a system that the scenario starts can be restarted"
    );
    ensure!(
        !fault.served || matches!(fault.kind, FaultKind::Error | FaultKind::Drop),
        "only an `error` or a `drop` takes `served`"
    );
    fault.status.map_or(Ok(()), check_status)
}

fn step(
    Located { text: step, file, .. }: &Located<StepText>,
    scenario: &Scenario,
    known: &[&str],
) -> Result<()> {
    let system = &scenario.system.text;
    let answered = [known, &OF_RESPONSE].concat();
    model_user(step, scenario)?;
    let request = match (&step.request, step.say.as_ref().or(step.goal.as_ref())) {
        (Some(request), None) => {
            ensure!(step.answers.is_empty(), "`answers` needs `say`");
            request
        }
        (None, Some(_)) => {
            ensure!(
                step.body.is_none() && step.until.is_none(),
                "`say` takes neither `body` nor `until`; see [system.chat]"
            );
            let chat = &system.chat;
            templates(
                &json!([chat.request, chat.body, chat.headers]),
                scenario,
                &[known, &OF_CHAT].concat(),
            )
            .context("[system.chat]")?;
            check_expression(&chat.reply, &answered).context("[system.chat]")?;
            &chat.request
        }
        _ => bail!("a step has either `request` or `say`, or a `goal`"),
    };
    ensure!(
        !split_request(request)?.1.starts_with('/')
            || system.url.is_some()
            || !system.command.is_empty(),
        "there is no system to send it to; give [system] a `command` or a `url`, or use --url or `-- COMMAND`"
    );
    ensure!(
        !step.restart || !system.command.is_empty(),
        "only a system that the scenario starts can be restarted"
    );
    ensure!(step.every.is_none() || step.until.is_some(), "`every` needs `until`");
    templates(
        &json!([
            step.request,
            step.body,
            step.headers,
            step.say,
            step.answers,
            step.user,
            step.goal,
            step.persona
        ]),
        scenario,
        known,
    )?;
    step.answers.iter().try_for_each(|answer| answer_pattern(&answer.when).map(drop))?;
    if let Some(schema) = &step.schema {
        Schema::load(schema, file)?;
    }
    let own: Vec<&str> = step.capture.keys().map(String::as_str).collect();
    step.capture
        .values()
        .chain(&step.until)
        .try_for_each(|source| check_expression(source, &answered))?;
    step.expect
        .iter()
        .flat_map(|all| all.all())
        .try_for_each(|source| check_expression(source, &[&answered[..], &own].concat()))
}

fn model_user(step: &StepText, scenario: &Scenario) -> Result<()> {
    if step.goal.is_none() {
        ensure!(
            step.persona.is_none() && step.max_turns.is_none(),
            "`persona` and `max_turns` need `goal`"
        );
        return Ok(());
    }
    ensure!(
        step.answers.is_empty(),
        "a model answers for a user with a `goal`, so it takes no `answers`"
    );
    let limit = limits::USER_TURNS;
    ensure!(
        step.max_turns.is_none_or(|it| (1..=limit).contains(&it)),
        "`max_turns` is from 1 to {limit}"
    );
    ensure!(
        scenario.meaning().is_some_and(|meaning| meaning.user_model.is_some()),
        "`goal` needs a [meaning] table with a `user_model`"
    );
    Ok(())
}
