//! The test that every call of an action meets some JSON Schemas.

use super::calls::{self, Given};
use super::violations::Test;
use crate::check::{Names, Schema};
use crate::model::{Outcome, StepKind};
use crate::text::json;

pub(super) fn kept(action: Names, given: Vec<(Given, Schema)>, result: Option<Schema>) -> Test {
    Box::new(move |checked, violations| {
        for step in calls::named(checked.run, &action) {
            for (part, schema) in &given {
                let value = part.of(step, checked)?;
                checked.run.require_open(&value)?;
                if let Some(fault) = schema.fault(&value) {
                    violations.at(
                        step,
                        format_args!("was given {} that break its contract: {fault}", part.name()),
                    );
                }
            }
            checked.run.require_open(&result.as_ref().map(|_| &step.response))?;
            if let Some(schema) = &result
                && step.result == Outcome::Ok
                && !(step.kind == StepKind::Downstream && checked.outline().has_failed(step))
            {
                let response = calls::result(step)?.clone();
                // Instrumentations write a bare number or boolean as text.
                let bare = response.as_str().and_then(|text| serde_json::from_str(text).ok());
                let fault = schema.fault(&json::decoded(response));
                if let Some(fault) = fault
                    && bare.is_none_or(|bare| schema.fault(&bare).is_some())
                {
                    violations.at(
                        step,
                        format_args!("returned a result that breaks its contract: {fault}"),
                    );
                }
            }
        }
        Ok(())
    })
}
