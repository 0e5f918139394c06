//! The tests of meaning, which ask a model through an OpenAI-compatible endpoint. Only masked text
//! is sent.

mod cache;
mod judges;
mod similarity;

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use serde_json::Value;

use super::opinion::Opinion;
use super::text::MeaningText;
use crate::config::Config;
use crate::mask::Masker;
use crate::model::Run;
use crate::net::ModelEndpoint;
use crate::text::{json::plain, one_line};
use cache::Cache;

/// A `[meaning]` table, with the cache of its endpoints' answers.
pub struct Meaning {
    settings: MeaningText,
    config: Config,
    cache: Mutex<Cache>,
}

/// A request to a model, and the way to read its answer.
struct Question<'q> {
    endpoint: &'q ModelEndpoint,
    route: &'q str,
    request: Value,
    /// Keeps its answer apart from that of a model of the same name at another endpoint.
    asked_of: Option<&'q str>,
    read: fn(&Value) -> Result<Opinion>,
}

impl Meaning {
    pub fn new(
        settings: MeaningText,
        beside: &Path,
        config: &Config,
        state: &Path,
    ) -> Result<Arc<Self>> {
        // A variable that holds the URL is read only by a rule that needs it.
        for url in settings.url.iter().chain(&settings.embedding_url) {
            settings.endpoint(Some(url), None)?;
        }
        // Erasure clears every folder under `index` but the index's own.
        let in_store = || state.join("index/verdicts/verdicts.jsonl");
        let cache = settings
            .cache
            .as_ref()
            .map_or_else(in_store, |name| beside.with_file_name("").join(name));
        Ok(Arc::new(Self {
            cache: Mutex::new(Cache::open(cache)?),
            settings,
            config: config.clone(),
        }))
    }

    /// A masked copy of the run. Placeholders are numbered afresh, so that the same run always
    /// makes the same request.
    fn masked(&self, run: &Run) -> Result<(Run, Masker)> {
        let mut run = run.clone();
        let masker = run.mask(&Masker::for_display(&self.config)?);
        Ok((run, masker))
    }

    fn ask(
        &self,
        Question { endpoint, route, request, asked_of, read }: Question,
    ) -> Result<Opinion> {
        let cache = || self.cache.lock().unwrap_or_else(PoisonError::into_inner);
        let key = format!("{}{request}", asked_of.unwrap_or_default());
        if let Some(opinion) = cache().get(&key) {
            return Ok(opinion);
        }
        let asked_model = request["model"].clone();
        let answer = endpoint.post(route, request)?;
        let model = answer.get("model").filter(|name| name.is_string()).unwrap_or(&asked_model);
        let opinion = Opinion { model: one_line(&plain(model), 200), ..read(&answer)? };
        cache().put(&key, &opinion)?;
        Ok(opinion)
    }
}
