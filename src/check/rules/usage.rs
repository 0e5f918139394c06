//! Tests of what a run used: time, model calls, tokens, and which model and prompt.

use std::time::Duration;

use anyhow::{Context, ensure};

use super::calls;
use super::violations::Test;
use crate::check::Names;
use crate::model::{ModelCall, Outcome, StepKind};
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
                violations.at(step, late(end.since(start)));
            }
        }
        Ok(())
    })
}

pub(super) fn model_calls(most: u64) -> Test {
    Box::new(move |checked, violations| {
        let calls = checked.run.llm_calls.context("the run's model calls were not traced")?;
        if calls > most {
            violations
                .add(format!("It made {}; the most is {most}.", count(calls, "model call")), []);
        }
        Ok(())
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
        let is_counted =
            |call: &ModelCall| call.input_tokens.is_some() && call.output_tokens.is_some();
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
        Ok(())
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
        Ok(())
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
        Ok(())
    })
}
