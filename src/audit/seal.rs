//! Seals runs into audit records.

use std::cell::RefCell;

use anyhow::Result;

use super::AuditLog;
use super::gather::{Gathered, Gatherer, Revisions};
use crate::analysis::Context;
use crate::chain::format::Audit;
use crate::chain::{Position, Problems};
use crate::index::{Reconciled, RunNumber, RunRow, Sizes, View};
use crate::text::Time;

/// Runs sealed by one commit.
const RUNS_IN_COMMIT: usize = 256;
const ANY_TIME: Time = Time(u64::MAX);

impl AuditLog {
    /// Seals runs that have been quiet for as long as the settings ask, until `interrupted`.
    pub fn seal_quiet(&mut self, sizes: Sizes, interrupted: &dyn Fn() -> bool) -> Result<usize> {
        let quiet = RefCell::new(std::mem::take(&mut self.quiet));
        let (followed, mut due) = self.read(|view, chain, config| {
            let waiting = view.placed_to()?;
            let behind = if waiting < chain.end()? { chain.readable(waiting)? } else { None };
            let unindexed = behind.map(|record| record.time());
            let quiet = quiet.borrow_mut().due(view, sizes, &config.sealing, unindexed)?;
            Ok((view.state()?.position, [quiet, view.restated(sizes)?].concat()))
        })?;
        self.quiet = quiet.into_inner();
        self.just_sealed.retain(|_, end| *end > followed);
        due.retain(|run| !self.just_sealed.contains_key(run));
        let mut sealed = 0;
        for runs in due.chunks(RUNS_IN_COMMIT).take_while(|_| !interrupted()) {
            // Asked only now, since a turn gets through a small part of a large backlog.
            let runs = self.read(|view, _, config| {
                let mut free = Vec::new();
                for &run in runs {
                    let quiet = config.sealing.wait(view.is_complete(run)?);
                    free.extend((!view.is_held_up_within(run, quiet)?).then_some(run));
                }
                Ok(free)
            })?;
            sealed += self.seal(&runs)?;
            let end = self.store.snapshot()?.end()?;
            self.just_sealed.extend(runs.iter().map(|&run| (run, end)));
        }
        Ok(sealed)
    }

    /// Seals every finished run. An unfinished one may go on after a restart.
    pub fn seal_finished(&mut self) -> Result<usize> {
        let due = self.read(|view, _, _| view.unsealed(Sizes::All, ANY_TIME, Time(0)))?;
        self.seal(&due)
    }

    /// Seals the unsealed runs that `wanted` picks, finished or not, and those left without members.
    pub fn seal_where(
        &mut self,
        wanted: impl Fn(&View, RunNumber) -> Result<bool>,
    ) -> Result<usize> {
        self.refresh()?;
        let due = self.read(|view, _, _| {
            let mut due = Vec::new();
            let unsealed = view.unsealed(Sizes::All, ANY_TIME, ANY_TIME)?;
            for run in [unsealed, view.restated(Sizes::All)?].concat() {
                due.extend(
                    (view.positions(run)?.members.is_empty() || wanted(view, run)?).then_some(run),
                );
            }
            Ok(due)
        })?;
        let sealed = self.seal(&due)?;
        self.refresh()?;
        Ok(sealed)
    }

    /// Gives a new revision to the changed runs that have a seal and that `wanted` picks.
    pub(super) fn reseal_where(
        &mut self,
        wanted: impl Fn(&View, RunNumber) -> Result<bool>,
    ) -> Result<usize> {
        self.seal_where(|view, run| Ok(view.row(run)?.seal.is_some() && wanted(view, run)?))
    }

    fn seal(&mut self, runs: &[RunNumber]) -> Result<usize> {
        let mut sealed = 0;
        for runs in runs.chunks(RUNS_IN_COMMIT) {
            let audits = self.next_revisions(runs)?;
            if !audits.is_empty() {
                sealed += self.writer()?.append(|append| {
                    append.expect_seals(&audits)?;
                    audits.iter().try_fold(0, |sealed, audit| {
                        anyhow::Ok(sealed + usize::from(append.push_seal(audit)?))
                    })
                })?;
            }
        }
        Ok(sealed)
    }

    fn next_revisions(&mut self, runs: &[RunNumber]) -> Result<Vec<Audit>> {
        self.read(|view, chain, config| {
            let gatherer = Gatherer { view, chain, config };
            let mut audits = Vec::new();
            let (settled_to, placed_to) = (view.settled_to()?, view.placed_to()?);
            let grouping = config.grouping_fingerprint();
            for &run in runs {
                let row = view.row(run)?;
                let Position(as_of) = if view.is_held_up(run)? { settled_to } else { placed_to };
                let located = view.positions(run)?;
                let is_current = |draft: &Audit| {
                    row.seal.is_none()
                        && draft.correlation_id == located.id
                        && Position::list(&draft.added).eq(located.members.iter().copied())
                };
                let drafted = view.take_draft(run, row.changed).filter(is_current);
                let audit = drafted.map_or_else(
                    || gatherer.next_revision(&located.id, row),
                    |draft| Ok(Some(draft)),
                )?;
                audits.extend(audit.map(|audit| Audit {
                    as_of,
                    grouping: grouping.clone(),
                    ..audit
                }));
            }
            Ok(audits)
        })
    }
}

impl Gatherer<'_> {
    /// `None` if the seal is up to date, or if the run does not verify: a seal would vouch for it.
    fn next_revision(&self, id: &str, row: RunRow) -> Result<Option<Audit>> {
        let problems = &mut Problems::default();
        let Gathered { members, seal, seals, sealed, .. } =
            self.gather(id, (None, Revisions::Latest), problems)?;
        if sealed && !row.is_restated {
            return Ok(None);
        }
        let Reconciled { reading, declarations, .. } =
            self.view.reconciled(&members, (self.chain, self.config), problems)?;
        problems.extend(self.chain.check(&declarations)?);
        if !problems.is_empty() {
            return Ok(None);
        }
        let run = reading.outline(&Context::default());
        let successor = row.successor.filter(|_| members.records.is_empty()).unwrap_or_default();
        let before = seals.into_iter().next_back().map(|(_, audit)| audit).unwrap_or_default();
        Ok(Some(Audit { successor, ..run.next_seal(&seal, &before, &members) }))
    }
}
