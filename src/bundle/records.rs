//! The records of a bundle once each is proved, and the seals that they make up.

use std::collections::BTreeMap;

use prost::Message;

use super::entry::Opened;
use super::{Entry, ListedRun};
use crate::chain::format::admin::Action;
use crate::chain::format::{Admin, Audit, Key};
use crate::chain::{Checkpoint, Hash, Header, Kind, Lineage, Position, Problem, Seal};
use crate::model::Arrival;

/// What is kept of the lines of `records.jsonl`.
#[derive(Default)]
pub(super) struct Records {
    pub lineage: Lineage,
    pub all: BTreeMap<Position, Kept>,
    seals: BTreeMap<Position, Audit>,
    pub erasures: BTreeMap<Position, Admin>,
    pub withheld_fields: u64,
}

/// What is kept of one.
pub(super) struct Kept {
    link: Hash,
    pub header: Header,
    pub arrival: Arrival,
    /// It has a withheld field, which may be a masked id.
    pub is_partial: bool,
    /// The length of its line.
    pub bytes: u64,
}

/// A run's seal, with all its revisions applied.
pub(super) struct Sealed<'r> {
    /// Oldest first. There is at least one.
    pub revisions: Vec<(Position, &'r Audit)>,
    pub seal: Seal,
}

impl<'r> Sealed<'r> {
    pub fn latest(&self) -> (Position, &'r Audit) {
        self.revisions[self.revisions.len() - 1]
    }

    /// The positions of its members and of its revisions.
    pub fn positions(&self) -> impl Iterator<Item = Position> {
        self.seal
            .members
            .iter()
            .copied()
            .chain(self.revisions.iter().map(|(position, _)| *position))
    }
}

impl Records {
    pub fn add(
        &mut self,
        entry: &Entry,
        bytes: u64,
        checkpoint: &Checkpoint,
    ) -> Result<(), Problem> {
        let Opened { record, withheld } = entry.proved(checkpoint)?;
        let position = record.position;
        let kept = Kept {
            arrival: Arrival::of(&record),
            link: record.link,
            header: record.header,
            is_partial: withheld > 0,
            bytes,
        };
        if self.all.insert(position, kept).is_some() {
            return Err(Problem::at(position, "it stands in the bundle twice"));
        }
        self.withheld_fields += withheld;
        let body = record.body().map_or(&[][..], |body| body);
        let malformed = |_| Problem::at(position, "its body is malformed");
        match record.kind() {
            Kind::Key => self.lineage.extend(
                position,
                &record.previous,
                &Key::decode(body).map_err(malformed)?,
            )?,
            Kind::Audit => _ = self.seals.insert(position, Audit::decode(body).map_err(malformed)?),
            Kind::Admin => {
                let admin = Admin::decode(body).map_err(malformed)?;
                self.erasures
                    .extend((admin.action() == Action::Erasure).then_some((position, admin)));
            }
            _ => {}
        }
        Ok(())
    }

    /// The seal whose latest revision is at a position.
    pub fn seal(&self, latest: Position) -> Result<Sealed<'_>, Problem> {
        let mut revisions = Vec::new();
        let mut position = latest;
        while revisions.is_empty() || position != Position::ZERO {
            let audit =
                self.seals.get(&position).filter(|audit| Position(audit.previous) < position);
            let audit = audit.ok_or_else(|| Problem::at(position, "this seal is missing"))?;
            revisions.push((position, audit));
            position = Position(audit.previous);
        }
        revisions.reverse();
        let mut seal = Seal::default();
        revisions.iter().try_for_each(|(position, audit)| seal.apply(*position, audit))?;
        Ok(Sealed { revisions, seal })
    }

    /// Shows that no member of the run's seal was left out. `None` for a run that was erased.
    pub fn check_run(&self, run: &ListedRun) -> Result<Option<Sealed<'_>>, Problem> {
        let check_name = |position, named: &[String]| {
            let is_withheld = named.iter().all(String::is_empty) && self.all[&position].is_partial;
            let other = || {
                Problem::at(position, format!("it is of another run than {}", run.correlation_id))
            };
            (is_withheld || named.contains(&run.correlation_id)).then_some(()).ok_or_else(other)
        };
        if let Some(erasure) = self.erasures.get(&run.record) {
            return check_name(run.record, &erasure.runs).map(|()| None);
        }
        let of_run = |it: Problem| {
            Problem::new(it.place, format!("{}, of run {}", it.what, run.correlation_id))
        };
        let sealed = self.seal(run.record).map_err(of_run)?;
        for (position, audit) in &sealed.revisions {
            check_name(*position, std::slice::from_ref(&audit.correlation_id))?;
        }
        self.check_digest(&sealed.seal, sealed.latest().1)?;
        let mut sources = sealed.seal.members.iter().map(|it| Position(self.all[it].header.source));
        match sources.find(|source| !self.all.contains_key(source)) {
            Some(source) => {
                Err(Problem::at(source, "missing, though a member of a run refers to it"))
            }
            None => Ok(Some(sealed)),
        }
    }

    /// Shows that all the members of a seal are here, and that its latest revision has no others.
    pub fn check_digest(&self, seal: &Seal, latest: &Audit) -> Result<(), Problem> {
        seal.check_digest(latest, |member| Some(self.all.get(&member)?.link))
    }

    /// The spans and logs among a run's members, which must all be here, each with its header.
    pub fn sent(&self, run: &Sealed) -> Vec<(Position, &Header)> {
        let members = run.seal.members.iter().map(|member| (*member, &self.all[member].header));
        members.filter(|(_, header)| matches!(header.kind(), Kind::Span | Kind::Log)).collect()
    }
}
