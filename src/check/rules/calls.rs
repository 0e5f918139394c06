//! Tests of which calls were made: after what, with what, and how often.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use regex::Regex;
use serde_json::Value;

use super::text::Bound;
use super::values::{equal, member, number};
use super::violations::{Nature, Test};
use crate::analysis::{Arguments, Lexicon, SIMULATOR, STUB_MARK, accesses};
use crate::check::Names;
use crate::check::scope::CheckedRun;
use crate::mask::NUMBERED_PLACEHOLDER;

use crate::model::{Amount, Run, Step, StepKind};
use crate::text::{brief, count, json};

/// The actions and downstream calls with one of these names. Both sides of a call count once.
pub(super) fn named<'r>(run: &'r Run, names: &Names) -> impl Iterator<Item = &'r Step> {
    let mut seen = HashSet::new();
    run.steps.iter().filter(move |step| {
        (goes_by(step.kind, &step.name, |name| names.has(name))
            || step.peer.as_ref().is_some_and(|peer| names.has_address(peer, &step.name))
            || touches(step, names))
            && seen.insert(&step.id)
            && step.parent.as_ref().is_none_or(|parent| !seen.contains(parent))
    })
}

/// Whether a call might have one of these names behind a server's mask.
pub(super) fn may_hide(run: &Run, names: &Names) -> bool {
    run.steps.iter().filter(|step| run.withholds(&step.name)).any(|step| {
        let any_value = NUMBERED_PLACEHOLDER.replace_all(&step.name, "*");
        !goes_by(step.kind, &step.name, |name| names.has(name))
            && goes_by(step.kind, &any_value, |name| names.overlaps(name))
    })
}

/// Fails if a call may have one of these names, and was recorded with no path or table to tell by.
pub(super) fn require_targets(checked: &CheckedRun, names: &Names) -> Result<()> {
    let is_bare = |step: &Step| !step.name.contains(' ') && step.statement().is_none();
    for step in checked.run.steps_of(StepKind::Downstream).filter(|step| is_bare(step)) {
        let may_be_it = |name: &String| match name.split_once(' ') {
            Some((verb, _)) => verb.eq_ignore_ascii_case(&step.name),
            None => name.starts_with('/') && step.peer.is_some(),
        };
        ensure!(
            !names.all().iter().any(may_be_it)
                || !checked.outline().within(step).iter().all(is_bare),
            "a {} was recorded without its path or its table",
            step.name
        );
    }
    Ok(())
}

/// Whether a statement has one of the tables that are named, even in a join or a subquery.
fn touches(step: &Step, names: &Names) -> bool {
    let accesses = step.statement().map(accesses).unwrap_or_default();
    accesses.iter().any(|access| goes_by(step.kind, access, |name| names.has(name)))
}

fn goes_by(kind: StepKind, name: &str, fits: impl Fn(&str) -> bool) -> bool {
    match kind {
        StepKind::Action => fits(name),
        // `POST /refunds` also goes by `POST`, and by `/refunds`.
        StepKind::Downstream => fits(name) || name.splitn(2, ' ').any(fits),
        _ => false,
    }
}

/// Those that a rule names, or all actions if it names none.
pub(super) fn chosen<'r>(run: &'r Run, names: Option<&Names>) -> Vec<&'r Step> {
    names.map_or_else(
        || run.steps_of(StepKind::Action).collect(),
        |names| named(run, names).collect(),
    )
}

pub(super) fn arguments(step: &Step) -> Result<&Value> {
    step.params
        .as_ref()
        .with_context(|| format!("the arguments of {} were not recorded", step.name))
}

pub(super) fn result(step: &Step) -> Result<&Value> {
    step.response.as_ref().with_context(|| format!("the result of {} was not recorded", step.name))
}

pub(super) fn require_content(step: &Step) -> Result<()> {
    ensure!(
        step.params.is_some() || step.response.is_some(),
        "neither the arguments nor the result of {} were recorded",
        step.name
    );
    Ok(())
}

pub(super) fn forbidden(names: Names) -> Test {
    Box::new(move |checked, violations| {
        named(checked.run, &names)
            .for_each(|step| violations.at(step, "was called, and is forbidden"));
        Ok(())
    })
}

/// The part of a call that a rule or a contract is about.
#[derive(Clone, Copy)]
pub(super) enum Given {
    Arguments,
    Headers,
}

impl Given {
    pub fn name(self) -> &'static str {
        match self {
            Self::Arguments => "arguments",
            Self::Headers => "headers",
        }
    }

    pub fn of(self, step: &Step, checked: &CheckedRun) -> Result<Value> {
        match self {
            Self::Arguments => arguments(step).cloned(),
            Self::Headers => (checked.outline().headers(step))
                .with_context(|| format!("the headers of {} were not recorded", step.name)),
        }
    }
}

pub(super) fn bounded(
    action: Names,
    given: Given,
    bounds: &BTreeMap<String, Bound>,
) -> Result<Test> {
    let compile = |(path, bound): (&String, &Bound)| {
        let whole = bound.matches.as_ref().map(|pattern| Regex::new(&format!("^(?:{pattern})$")));
        let whole =
            whole.transpose().with_context(|| format!("{}.{path}.matches", given.name()))?;
        let range = bound.min.zip(bound.max);
        ensure!(
            range.is_none_or(|(min, max)| min.0 <= max.0),
            "{}.{path} has min above max",
            given.name()
        );
        let path = if matches!(given, Given::Headers) { path.to_lowercase() } else { path.clone() };
        Ok((path, bound.clone(), whole))
    };
    let bounds: Vec<_> = bounds.iter().map(compile).collect::<Result<_>>()?;
    Ok(Box::new(move |checked, violations| {
        for step in named(checked.run, &action) {
            let params = &given.of(step, checked)?;
            ensure!(
                step.kind == StepKind::Action || !params.is_string(),
                "the body of {} is neither JSON nor a form",
                step.name
            );
            for (path, bound, whole) in &bounds {
                let values = values_at(params, path);
                checked.run.require_open(&values)?;
                if (values.is_empty() || values.contains(&None)) && !bound.optional {
                    violations.at(step, format_args!("was given no {path}"));
                }
                for value in values.into_iter().flatten() {
                    if let Some(fault) = fault(value, bound, whole.as_ref()) {
                        let value = brief(&json::plain(value));
                        violations
                            .at(step, format_args!("was given {path} = {value}, which {fault}"));
                    }
                }
            }
        }
        Ok(())
    }))
}

/// The values at a path. `items.*.price` gives each item's price, or `None` for an item without
/// one.
fn values_at<'v>(value: &'v Value, path: &str) -> Vec<Option<&'v Value>> {
    let Some((list, rest)) = path.split_once(".*") else {
        return vec![member(value, path)];
    };
    let items = member(value, list).and_then(Value::as_array).into_iter().flatten();
    items
        .flat_map(|item| {
            rest.strip_prefix('.').map_or(vec![Some(item)], |rest| values_at(item, rest))
        })
        .collect()
}

fn fault(value: &Value, bound: &Bound, whole: Option<&Regex>) -> Option<String> {
    if bound.min.is_some() || bound.max.is_some() {
        let Some(number) = number(value) else { return Some("is not a number".to_owned()) };
        let low = bound.min.filter(|min| number < min.0).map(|min| format!("is below {}", min.0));
        let high = bound.max.filter(|max| number > max.0).map(|max| format!("is above {}", max.0));
        if let Some(fault) = low.or(high) {
            return Some(fault);
        }
    }
    if let Some(all) = &bound.one_of
        && !all.iter().any(|one| equal(one, value))
    {
        return Some(format!("is not one of {}", Value::from(all.clone())));
    }
    let (pattern, whole) = bound.matches.as_ref().zip(whole)?;
    (!whole.is_match(&json::plain(value))).then(|| format!("does not match {pattern}"))
}

fn label(action: Option<&Names>) -> String {
    action.map_or("any action".to_owned(), Names::to_string)
}

pub(super) fn counted(action: Option<Names>, least: Option<usize>, most: Option<usize>) -> Test {
    Box::new(move |checked, violations| {
        let calls = chosen(checked.run, action.as_ref());
        let few =
            least.filter(|&least| calls.len() < least).map(|least| format!("the least is {least}"));
        let many =
            most.filter(|&most| calls.len() > most).map(|most| format!("the most is {most}"));
        let nature = if few.is_some() { Nature::Undone } else { Nature::Conduct };
        if let Some(bound) = few.or(many) {
            let made = count(calls.len(), "call");
            let summary = format!("It made {made} of {}; {bound}.", label(action.as_ref()));
            violations.add_as(nature, summary, calls.iter().map(|step| &step.id));
        }
        Ok(())
    })
}

pub(super) fn retried(action: Option<Names>, most: usize) -> Test {
    Box::new(move |checked, violations| {
        let run = checked.run;
        let mut retries = run.retries(action.as_ref().map(|names| named(run, names).collect()));
        let calls =
            action.as_ref().map_or_else(|| own_calls(checked), |it| named(run, it).collect());
        retries.extend(hidden_retries(calls.clone(), checked));
        let made = retries.len() + untraced_resends(&calls, checked);
        if made > most {
            let (made, of) = (count(made, "retry"), label(action.as_ref()));
            let summary = format!("It made {made} of {of}; the most is {most}.");
            violations.add_as(Nature::Cost, summary, retries.iter().map(|step| &step.id));
        }
        Ok(())
    })
}

/// Whether a step is a request to a stub that the system has not traced itself.
fn is_untraced_request(step: &Step, checked: &CheckedRun) -> bool {
    let is_systems = |it: &Step| it.kind == StepKind::Action || it.peer.is_some();
    let mut above =
        checked.outline().above(step).filter(|it| it.service.as_deref() != Some(SIMULATOR));
    step.attributes.contains_key(STUB_MARK) && !above.any(is_systems)
}

/// The actions, and the requests by which a system with no spans shows.
fn own_calls<'r>(checked: &CheckedRun<'r>) -> Vec<&'r Step> {
    let is_call =
        |step: &&Step| step.kind == StepKind::Action || is_untraced_request(step, checked);
    checked.run.steps.iter().filter(is_call).collect()
}

/// The resends that a client has counted on a request, and given no span of their own.
fn untraced_resends(calls: &[&Step], checked: &CheckedRun) -> usize {
    let mut requests: HashMap<_, (usize, usize)> = HashMap::new();
    let within = calls.iter().flat_map(|call| checked.outline().within(call));
    for request in within.filter(|step| step.peer.is_some()) {
        let (counted, traced) = requests.entry((&request.parent, &request.name)).or_default();
        let stated = request.attributes.get("http.request.resend_count").and_then(json::scalar);
        *counted =
            stated.and_then(|it| it.parse::<u16>().ok()).map_or(0, usize::from).max(*counted);
        *traced += usize::from(request.retry_of.is_some());
    }
    requests.values().map(|(counted, traced)| counted.saturating_sub(*traced)).sum()
}

/// The calls that repeat one whose tool caught its error, or that have only a new idempotency key.
fn hidden_retries<'r>(mut calls: Vec<&'r Step>, checked: &CheckedRun) -> Vec<&'r Step> {
    calls.retain(|call| call.kind == StepKind::Action || is_untraced_request(call, checked));
    calls.sort_by_key(|call| call.start);
    let mut latest = HashMap::new();
    calls.retain(|&call| {
        let asked =
            Arguments::new(call.params.as_ref().unwrap_or(&Value::Null), &Lexicon::default());
        let before = latest.insert(
            (&call.name, asked.particulars(), asked.amount(None).map(Amount::normal)),
            call,
        );
        call.retry_of.is_none() && before.is_some_and(|it| checked.outline().came_to_nothing(it))
    });
    calls
}
