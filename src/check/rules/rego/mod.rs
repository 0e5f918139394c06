//! The test that a Rego policy denies nothing of a run.
//!
//! In Rego, whatever is missing is undefined, and a `deny` that reads it is silent. So `reading`
//! finds in the `syntax` what a policy reads, and `probe` what it fails to see in one run; a run
//! is then undecided. The `evaluator` does both, in the process of a `worker`.

mod evaluator;
mod probe;
mod reading;
mod shapes;
mod sites;
mod syntax;
mod worker;

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::expectation::with_numbers;
use super::violations::Test;
use crate::check::Names;
use crate::config::{limits, read_document, read_text};
use crate::text::{json, one_line};
use evaluator::Policy;
use worker::Worker;
pub use worker::{WORKER_COMMAND, serve_policy};

const MESSAGE_COLUMNS: usize = 600;

/// A policy as a test, with what the checks of a rule's aim need to know of it.
pub(super) struct Compiled {
    pub test: Test,
    /// The tools that it names.
    pub tools: Vec<String>,
    pub reads_tools: bool,
    pub reads_model_calls: bool,
}

pub(super) fn compile(files: &Names, beside: &Path) -> Result<Compiled> {
    let mut policy = Policy::default();
    for path in files.all().iter().map(|name| beside.with_file_name("").join(name)) {
        if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("rego")) {
            policy
                .modules
                .push((path.display().to_string(), read_text(&path)?.replace("\r\n", "\n")));
        } else {
            let data = read_document(&path)?;
            ensure!(
                data.is_object(),
                "{} is neither a .rego file nor an object of data",
                path.display()
            );
            policy.data.push(data);
        }
    }
    let (worker, reading) = Worker::start(&policy)?;
    let worker = Mutex::new(Some(worker));
    let tools = Vec::from_iter(reading.tools.clone());
    let (reads_tools, reads_model_calls) = (reading.reads_tools(), reading.reads_model_calls());
    let test: Test = Box::new(move |checked, violations| {
        let run = checked.run;
        let mut whole = with_numbers(run);
        for action in whole["actions"]
            .as_array_mut()
            .into_iter()
            .flatten()
            .filter(|_| !reading.takes_results_as_text)
        {
            action["response"] = json::decoded(action["response"].take());
        }
        let is_read = |(name, _): &(&String, &Value)| reading.reads(name);
        let input = whole.as_object().into_iter().flatten().filter(is_read);
        let input = Value::from_iter(input.map(|(name, value)| (name, value.clone())));
        run.require_open(&input)?;
        let input = input.to_string();
        let limit = limits::POLICY_INPUT_BYTES;
        ensure!(input.len() <= limit, "the run is larger than a policy's limit of {limit} bytes");

        let mut idle = worker.lock().unwrap_or_else(PoisonError::into_inner);
        // One that has passed a limit is gone, and the next run gets a new one.
        let mut busy =
            idle.take().map_or_else(|| Worker::start(&policy).map(|(new, _)| new), Ok)?;
        let outcome = busy.evaluate(&input)?;
        *idle = Some(busy);
        for denial in outcome.map_err(anyhow::Error::msg)?.iter().flat_map(denials) {
            let message = json::first(&denial, &["msg", "message"]).unwrap_or(&denial);
            let step = denial["step"]
                .as_str()
                .and_then(|id| run.steps.iter().find(|it| it.id.as_str() == id));
            violations
                .add(one_line(&json::plain(message), MESSAGE_COLUMNS), step.map(|step| &step.id));
        }
        reading.require_recorded(checked).context("the policy may have missed something")
    });
    Ok(Compiled { test, tools, reads_tools, reads_model_calls })
}

/// The denials in the value of a rule, in any of the forms that policies give it.
fn denials(value: &Value) -> Vec<Value> {
    match value {
        Value::Null | Value::Bool(false) => Vec::new(),
        // A count of other denials, as in `violations := count(deny)`.
        Value::Number(count) if count.as_u64() == Some(0) => Vec::new(),
        Value::Bool(true) => vec!["The policy denies it.".into()],
        Value::Array(set) => set.clone(),
        // `deny[message] if …` makes an object, with the messages as its keys.
        Value::Object(members) if members.values().all(|value| *value == true) => {
            members.keys().map(|key| json::decoded(key.as_str().into())).collect()
        }
        // `deny.refunds contains …` makes one with a set under each name.
        Value::Object(members) if members.values().all(Value::is_array) => {
            members.values().flat_map(denials).collect()
        }
        other => vec![other.clone()],
    }
}
