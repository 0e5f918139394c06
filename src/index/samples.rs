//! Reads each run's sample, from which metrics are made without reading the run.

use anyhow::Result;

use super::compact::Compact;
use super::content::Texts;
use super::facets::FacetSet;
use super::query::Query;
use super::tables::RunNumber;
use super::view::View;
use crate::analysis::{Members, Sample};
use crate::chain::Problems;
use crate::store::Snapshot;

/// One run, as metrics need it.
pub struct Sampled {
    pub sample: Sample,
    pub facets: FacetSet,
    /// The text of its [`Setup`](crate::model::Setup).
    pub setup: String,
    pub has_seal: bool,
    /// Whether it matches each of the queries that were given.
    pub matches: Vec<bool>,
}

/// How far the changes to runs have been followed, in one build of the index.
#[derive(Clone, Default)]
pub struct Revision {
    build: String,
    generation: i64,
    run: RunNumber,
}

impl View<'_> {
    /// `None` for a run that is erased, has no time, or is a health check.
    pub fn sampled(
        &self,
        run: RunNumber,
        queries: &[&Query],
        chain: &Snapshot,
    ) -> Result<Option<Sampled>> {
        let mut query = self.0.prepare_cached(
            "SELECT sample, facets, setup, seal IS NOT NULL FROM runs JOIN setups ON run = number
             WHERE number = ?1 AND sample IS NOT NULL",
        )?;
        let Some(found) = query.query_map([run], |row| row.try_into())?.next() else {
            return Ok(None);
        };
        let (Compact(sample), facets, setup, has_seal) = found?;
        let members = if queries.iter().any(|query| query.has_words()) {
            self.positions(run)?.load(chain, &mut Problems::default())?
        } else {
            Members::default()
        };
        let texts = Texts::of(&members);
        let matches =
            queries.iter().map(|it| it.is_empty() || it.matches(&facets, &texts)).collect();
        Ok(Some(Sampled { sample, facets, setup, has_seal, matches }))
    }

    /// Starts `revision` afresh, and says so, if its runs' numbers are those of another build.
    pub fn rebase(&self, revision: &mut Revision) -> Result<bool> {
        let build = format!("{} {:?}", self.files.text_dir()?.display(), self.files.copied_at());
        let is_another = revision.build != build;
        if is_another {
            *revision = Revision { build, ..Revision::default() };
        }
        Ok(is_another)
    }

    /// The next runs that were read or sealed after `revision`, which moves past them.
    pub fn revised_after(&self, revision: &mut Revision) -> Result<Vec<RunNumber>> {
        const PAGE: i64 = 1_024;
        let mut query = self.0.prepare_cached(
            "SELECT revised, number FROM runs WHERE (revised, number) > (?1, ?2) ORDER BY revised, number LIMIT ?3",
        )?;
        let mut runs = Vec::new();
        for row in
            query.query_map([revision.generation, revision.run, PAGE], |row| row.try_into())?
        {
            (revision.generation, revision.run) = row?;
            runs.push(revision.run);
        }
        Ok(runs)
    }
}
