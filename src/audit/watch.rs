//! For those who follow the chain: which runs were sealed, and what was already told of them.

use anyhow::Result;

use super::gather::Gatherer;
use super::{AuditLog, Scope};
use crate::chain::format::Admin;
use crate::chain::{Position, Problems};
use crate::index::{Query, Revision, RunNumber, Sampled, Sealed};
use crate::model::{Run, Status};

impl AuditLog {
    /// The next runs whose latest seal comes after a position.
    pub fn sealed_after(&mut self, position: Position) -> Result<Vec<Sealed>> {
        const PAGE: usize = 256;
        self.read(|view, _, _| view.sealed_after(position, PAGE))
    }

    /// The run as its seal has it, with the position of its first seal, which names it without
    /// telling its id. `None` if it was renamed or erased.
    pub fn sealed_run(&mut self, id: &str) -> Result<Option<(Position, Run)>> {
        let scope = Scope { sealed_before: Some(Position::MAX), ..Scope::default() };
        self.read(|view, chain, config| {
            let loaded = Gatherer { view, chain, config }.load(id, scope)?;
            let Some(loaded) = loaded.filter(|it| it.run.status != Status::Erased) else {
                return Ok(None);
            };
            Ok(chain.first_seal(id)?.map(|first| (first, loaded.run)))
        })
    }

    /// The samples of some runs, from the index alone. Each says whether it matches the queries.
    pub fn samples(
        &mut self,
        runs: &[RunNumber],
        queries: &[&Query],
    ) -> Result<Vec<Option<Sampled>>> {
        self.read(|view, chain, _| {
            runs.iter().map(|&run| view.sampled(run, queries, chain)).collect()
        })
    }

    /// The next runs that were read or sealed after a revision, which moves past them. `None` once
    /// if the index was built anew, so that runs have other numbers and all will come again.
    pub fn revised_after(&mut self, revision: &mut Revision) -> Result<Option<Vec<RunNumber>>> {
        let runs;
        (*revision, runs) = self.read(|view, _, _| {
            let mut next = revision.clone();
            let runs = (!view.rebase(&mut next)?).then(|| view.revised_after(&mut next));
            Ok((next, runs.transpose()?))
        })?;
        Ok(runs)
    }

    /// The newest record that has this topic, proved against the signed head.
    pub fn latest_on(&self, topic: &[u8]) -> Result<Option<Admin>> {
        let chain = self.store.snapshot()?;
        let mut problems = Problems::default();
        let Some((record, admin)) = chain.latest_on(topic)? else { return Ok(None) };
        problems.extend(chain.check([&record])?);
        problems.into_result()?;
        Ok(Some(admin))
    }
}
