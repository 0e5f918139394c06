//! The test that a reply means about the same as a text, by the cosine of their embeddings.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{Meaning, Question};
use crate::check::rules::opinion::Opinion;
use crate::check::rules::violations::Test;
use crate::model::StepKind;

const DEFAULT_SIMILARITY: f64 = 0.8;

impl Meaning {
    pub fn similarity(self: Arc<Self>, expected: &str, least: Option<f64>) -> Result<Test> {
        let settings = &self.settings;
        let model = settings
            .embedding_model
            .clone()
            .context("`similar_to` needs meaning.embedding_model")?;
        let endpoint = settings
            .endpoint(settings.embedding_url.as_deref(), settings.api_key_env.as_deref())?;
        let expected = expected.to_owned();
        let least = least.unwrap_or(DEFAULT_SIMILARITY);
        ensure!(
            least > -1.0 && least <= 1.0,
            "`min_similarity` is a cosine, above -1 and at most 1"
        );
        Ok(Box::new(move |checked, violations| {
            let (run, masker) = self.masked(checked.run)?;
            let last_reply = run.steps_of(StepKind::Reply).last().map(|step| step.id.clone());
            let reply = run.reply.context("the run has no reply")?;
            let opinion = self.ask(Question {
                endpoint: &endpoint,
                route: "embeddings",
                request: json!({"model": model, "input": [masker.text(&expected), reply]}),
                asked_of: None,
                read: |answer| {
                    Ok(Opinion { similarity: Some(cosine(answer)?), ..Opinion::default() })
                },
            })?;
            let opinion = Opinion { passed: opinion.similarity >= Some(least), ..opinion };
            if !opinion.passed {
                let said = opinion.describe();
                violations.add(
                    format!("The reply is unlike the expected text, {said}; the least is {least}."),
                    last_reply.as_slice(),
                );
            }
            violations.opinions.push(opinion);
            Ok(())
        }))
    }
}

fn cosine(answer: &Value) -> Result<f64> {
    let vector = |at: usize| -> Option<Vec<f64>> {
        answer["data"][at]["embedding"].as_array()?.iter().map(Value::as_f64).collect()
    };
    let pair = vector(0).zip(vector(1)).filter(|(a, b)| a.len() == b.len());
    let (a, b) =
        pair.context("the endpoint's answer does not have two embeddings of one length")?;
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let cosine = dot(&a, &b) / (dot(&a, &a) * dot(&b, &b)).sqrt();
    ensure!(cosine.is_finite(), "the endpoint gave an empty embedding");
    // Rounded, so that a verdict read back from the cache is the same.
    Ok((cosine * 1e6).round() / 1e6)
}
