//! The test that an expression is true of a run, or of each of its calls.

use anyhow::Result;
use serde_json::{Value, json};

use super::calls;
use super::expression::{Expression, to_cel};
use super::violations::Test;
use crate::check::Names;
use crate::model::{Run, Step};
use crate::text::{json::decoded, one_line};

/// A run as JSON in which the amounts of effects are numbers, so that `+` adds them.
pub(super) fn with_numbers(run: &Run) -> Value {
    let mut whole = json!(run);
    for list in ["ledger", "net", "approvals"] {
        for item in whole[list].as_array_mut().into_iter().flatten() {
            item["amount"] = item["amount"].as_str().and_then(|it| it.parse::<f64>().ok()).into();
        }
    }
    whole
}

pub(super) fn holds(source: &str, action: Option<Names>, message: Option<String>) -> Result<Test> {
    let expression = Expression::new(source)?;
    expression.check_names(if action.is_some() { &["run", "action"] } else { &["run"] })?;
    let source_reads_params = source.contains("params");
    let reads_run = expression.variables().iter().any(|name| name == "run");
    let summary =
        message.unwrap_or_else(|| format!("It is not true that {}.", one_line(source.trim(), 240)));
    // `None` stands for the whole run.
    let members: Vec<Option<String>> = (regex::Regex::new(r"\brun\b(?:\.(\w+))?")?
        .captures_iter(source))
    .map(|found| found.get(1).map(|name| name.as_str().to_owned()))
    .collect();
    Ok(Box::new(move |checked, violations| {
        if checked.run.came_masked && reads_run {
            let whole = json!(checked.run);
            let mut read =
                members.iter().map(|name| name.as_ref().map_or(&whole, |name| &whole[name]));
            read.try_for_each(|part| checked.run.require_open(part))?;
        }
        let whole = || checked.json.get_or_init(|| to_cel(&with_numbers(checked.run))).clone();
        let run = || vec![("run", if reads_run { whole() } else { cel::Value::Null })];
        let Some(action) = &action else {
            if !expression.is_true(run())? {
                violations.add(summary.clone(), []);
            }
            return Ok(());
        };
        let as_variable = |step: &Step| -> Result<Value> {
            let response = step.response.clone().map(decoded);
            let call = json!({"type": step.name, "params": step.params, "result": step.result, "response": response, "step": step.id, "headers": checked.outline().headers(step)});
            checked.run.require_open(&call)?;
            // `!has(action.params.force)` must not hold for want of a record.
            if source_reads_params {
                calls::arguments(step)?;
            }
            Ok(call)
        };
        let steps = Vec::from_iter(calls::named(checked.run, action));
        // The calls before the first that cannot be read are still judged.
        let mut readable = Vec::new();
        let outcome =
            steps.iter().try_for_each(|step| as_variable(step).map(|call| readable.push(call)));
        if !readable.is_empty() {
            let answers = expression.is_true_of_each(run(), "action", &readable)?;
            for (step, holds) in steps.iter().zip(answers) {
                if !holds? {
                    violations.add(summary.clone(), [&step.id]);
                }
            }
        }
        outcome
    }))
}
