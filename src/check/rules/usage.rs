//! Tests of what a run used: time, model calls, tokens, and which model and prompt.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::calls;
use super::violations::{Nature, Test};
use crate::check::Names;
use crate::model::{ModelCall, Outcome, Run, StepKind};
use crate::text::{count, duration};

pub(super) fn deadline(action: Option<Names>, most: Duration) -> Test {
    Box::new(move |checked, violations| {
        let late = |took| format!("took {}; the deadline is {}", duration(took), duration(most));
        let Some(action) = &action else {
            let took = checked.run.length().context("the run has no times")?;
            if took > most {
                violations.add(format!("The run {}.", late(took)), []);
            }
            return Ok(());
        };
        for step in calls::named(checked.run, action) {
            let times = step.start.zip(step.end);
            let (start, end) = times.with_context(|| format!("{} has no end", step.name))?;
            if end.since(start) > most {
                let summary = format!("{} {}.", step.name, late(end.since(start)));
                violations.add_as(Nature::Cost, summary, [&step.id]);
            }
        }
        Ok(())
    })
}

/// Fails if a run with no model call must have had some: it called a tool, or a model's API.
pub(super) fn require_model_calls(run: &Run) -> Result<()> {
    let has_signs = !run.actions.is_empty() || run.steps.iter().any(|step| step.asks_a_model());
    ensure!(run.llm_calls != Some(0) || !has_signs, "the run's model calls were not traced");
    Ok(())
}

pub(super) fn model_calls(most: u64) -> Test {
    Box::new(move |checked, violations| {
        let calls = checked.run.llm_calls.context("the run's model calls were not traced")?;
        if calls > most {
            violations
                .add(format!("It made {}; the most is {most}.", count(calls, "model call")), []);
        }
        require_model_calls(checked.run)
    })
}

pub(super) fn tokens(most: u64) -> Test {
    Box::new(move |checked, violations| {
        let run = checked.run;
        let used = run.input_tokens.unwrap_or(0).saturating_add(run.output_tokens.unwrap_or(0));
        if used > most {
            violations.add(format!("It used {}; the most is {most}.", count(used, "token")), []);
        }
        ensure!(
            run.input_tokens.is_some() || run.llm_calls == Some(0),
            "the run's tokens were not recorded"
        );
        let answered = run.steps_of(StepKind::Model).filter(|step| step.result != Outcome::Error);
        // Some clients report a stream without usage as no tokens at all.
        let is_counted =
            |call: &ModelCall| call.input_tokens > Some(0) && call.output_tokens.is_some();
        let (counted, uncounted): (Vec<_>, Vec<_>) =
            answered.filter_map(|step| step.call.as_ref()).partition(|call| is_counted(call));
        // If no call has its own, the run's are those that a wrapper gives for them all.
        let has_total = counted.is_empty()
            && run.output_tokens.is_some()
            && uncounted.iter().all(|it| it.output_tokens.is_none());
        ensure!(
            uncounted.is_empty() || has_total,
            "the tokens of {} were not recorded",
            count(uncounted.len(), "model call")
        );
        require_model_calls(run)
    })
}

pub(super) fn model(allowed: Names) -> Test {
    Box::new(move |checked, violations| {
        let run = checked.run;
        let mut told = Vec::new();
        for step in run.steps_of(StepKind::Model).filter(|step| step.result != Outcome::Error) {
            let answered = step.call.as_ref().and_then(|call| call.model.as_ref());
            let answered = answered.context("a model call does not say which model answered")?;
            if !allowed.has(answered) && !told.contains(&answered) {
                violations.add(
                    format!("The model {answered} answered; the pin is {allowed}."),
                    [&step.id],
                );
                told.push(answered);
            }
        }
        if run.llm_calls.is_none() {
            let answered =
                run.llm_model.as_ref().context("the run does not say which model answered")?;
            if !allowed.has(answered) {
                violations.add(format!("The model {answered} answered; the pin is {allowed}."), []);
            }
        }
        require_model_calls(run)
    })
}

pub(super) fn prompt(allowed: Names) -> Test {
    Box::new(move |checked, violations| {
        let versions = checked.run.prompt_versions();
        ensure!(
            !versions.is_empty() || checked.run.llm_calls == Some(0),
            "the run has neither a system prompt nor the attribute gen_ai.prompt.version"
        );
        for version in versions.iter().filter(|version| !allowed.has(version)) {
            violations.add(format!("The prompt's version is {version}; the pin is {allowed}."), []);
        }
        if versions.is_empty() { require_model_calls(checked.run) } else { Ok(()) }
    })
}
