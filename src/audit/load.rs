//! Builds a run from records that were just checked.

use std::sync::Arc;

use anyhow::Result;

use super::attest::chained;
use super::gather::{Gathered, Gatherer, Revisions};
use super::{AuditLog, Mistake, is_tampering};
use crate::analysis::ledgers::Ledgers;
use crate::analysis::{Context, Members, Neighbour, Reading};
use crate::chain::format::Source;
use crate::chain::{Kind, Position, Problem, Problems, Record};
use crate::index::{EarlierRun, Reconciled, Turn};
use crate::model::facts::Carried;
use crate::model::{Arrival, Chained, Effect, Run};
use crate::text::{Time, non_empty};

/// A run with the records that it was built from.
pub struct Loaded {
    pub run: Run,
    pub members: Members,
    /// The revisions of its seal that were asked for, oldest first.
    pub seals: Vec<Record>,
    pub erasure: Option<Record>,
    pub problems: Problems,
    /// The positions of the attestations by which it is dated.
    pub attestations: Vec<Position>,
    /// The ledger imports and the other runs that its findings rest on.
    pub coverage: Vec<Record>,
    pub ledgers: Ledgers,
    pub neighbours: Vec<Neighbour>,
    pub earlier: Carried,
}

/// Limits what a loaded run tells.
#[derive(Clone, Copy, Default)]
pub struct Scope<'a> {
    /// Takes the run as its last seal before this position has it.
    pub sealed_before: Option<Position>,
    /// Gives it the findings that it would have if nothing more came.
    pub as_ended: bool,
    pub revisions: Revisions,
    /// Says which other runs may be named. The rest become opaque references.
    pub may_name: Option<&'a dyn Fn(&str) -> bool>,
}

impl AuditLog {
    /// A run that does not verify is still given, marked as such.
    pub fn load(&mut self, id: &str, scope: Scope) -> Result<Loaded> {
        let loaded =
            self.read(|view, chain, config| Gatherer { view, chain, config }.load(id, scope))?;
        loaded.ok_or_else(|| gone(id))
    }

    /// Loads the first of these runs, and as many of the next as are quick to read with it.
    pub(super) fn load_some(&mut self, ids: &[String], scope: Scope) -> Result<Vec<Run>> {
        /// The runs of this many records take some tens of megabytes.
        const RECORDS_TOGETHER: usize = 4_096;
        const RUNS_TOGETHER: usize = 512;
        const BYTES_TOGETHER: usize = 16 * 1024 * 1024;
        let runs = self.read(|view, chain, config| {
            let gatherer = Gatherer { view, chain, config };
            let (mut wanted, mut records, mut count) = (Vec::new(), 0, 0);
            while records < RECORDS_TOGETHER && count < ids.len().min(RUNS_TOGETHER) {
                if let Some(run) = view.number(&ids[count])? {
                    let located = view.positions(run)?;
                    records += located.members.len();
                    wanted.push((run, located));
                }
                count += 1;
            }
            // What is damaged is reported with the run that it is part of.
            if count > 1
                && let Err(error) = gatherer.expect(&wanted)
                && !is_tampering(&error)
            {
                return Err(error);
            }
            let (mut runs, mut bytes) = (Vec::new(), 0);
            for id in &ids[..count] {
                let Loaded { run, members, .. } =
                    gatherer.load(id, scope)?.ok_or_else(|| gone(id))?;
                runs.push(run);
                bytes += members.records.iter().map(Record::size).sum::<usize>();
                if bytes > BYTES_TOGETHER {
                    break;
                }
            }
            Ok(runs)
        });
        self.store.release_all();
        runs
    }

    /// The run with this name, as it is by everything that was acknowledged before the call.
    pub fn run_now(&mut self, name: &str) -> Result<Run> {
        self.refresh_for(name)?;
        let id = self.resolve(name)?;
        Ok(self.load(&id, Scope::default())?.run)
    }

    /// As [`Self::refresh`], but it does not wait for a large run to be read that has no bearing on
    /// the run with this name.
    pub fn refresh_for(&mut self, name: &str) -> Result<()> {
        let end = self.index.refresh_lightly(&self.store)?;
        let is_current = self.read(|view, chain, config| {
            // Any run may be renamed, and a new one may fit a prefix.
            let [id] = &view.resolve(name)?[..] else { return Ok(false) };
            let Some(run) = view.number(id)?.filter(|_| id == name) else { return Ok(false) };
            Ok(!view.state()?.unscrubbed && !view.backlog_bears_on(run, end, chain, config)?)
        })?;
        if is_current { Ok(()) } else { self.refresh() }
    }

    /// Labelled facts about a record's place in the chain.
    pub fn place(&self, position: Position) -> Result<Vec<(&'static str, String)>> {
        let chain = self.store.snapshot()?;
        let record = chain.record(position)?;
        let proof = chain
            .check([&record])?
            .pop()
            .map_or("holds against the signed head".to_owned(), |problem| {
                format!("FAILS: {problem}")
            });
        let source = chain.record(record.source())?.message::<Source>(Kind::Source);
        let arrival = source.map(|source| {
            let token = non_empty(&source.token).map(|token| format!(" with the token {token}"));
            let converted = non_empty(&source.converted_from)
                .map(|format| format!(", converted from {format}"));
            (
                "received",
                format!(
                    "by {} from {}{}{}",
                    source.transport,
                    source.sender,
                    token.unwrap_or_default(),
                    converted.unwrap_or_default()
                ),
            )
        });
        let facts = [
            ("record", format!("{position} of {}", chain.size()?)),
            ("chained", format!("{} UTC", record.time().to_seconds())),
            ("link", hex::encode(record.link)),
            ("proof", proof),
        ];
        let masked =
            record.header.masked.then(|| ("masked", "at ingest, before it was hashed".to_owned()));
        Ok(facts.into_iter().chain(arrival).chain(masked).collect())
    }
}

fn gone(id: &str) -> anyhow::Error {
    Mistake::new(format!("run {id} has no records now; it was renamed or erased meanwhile")).into()
}

impl Gatherer<'_> {
    pub fn load(&self, id: &str, scope: Scope) -> Result<Option<Loaded>> {
        let mut problems = Problems::default();
        let gathered = self.gather(id, (scope.sealed_before, scope.revisions), &mut problems)?;
        let ((mut coverage, mut ledgers), mut context) = Default::default();
        let mut run = match &gathered.erasure {
            Some(record) if gathered.members.records.is_empty() => {
                let run = Run::erased(id, Some(record));
                problems.extend(run.erasure.is_none().then(|| {
                    Problem::at(record.position, "it does not say that this run was erased")
                }));
                run
            }
            None if gathered.members.records.is_empty() && problems.is_empty() => return Ok(None),
            erasure => {
                let run;
                (run, (coverage, ledgers), context) =
                    self.explain(&gathered, scope, &mut problems)?;
                Run { erasure: Run::erased(id, erasure.as_ref()).erasure, ..run }
            }
        };
        let mut attestations = Vec::new();
        // A check reads many runs together, and no rule looks at this.
        if !scope.as_ended && problems.is_empty() {
            match self.dating(&gathered, [run.timestamps.start, run.timestamps.end]) {
                Ok(dating) => (run.chained, attestations) = dating,
                Err(error) if is_tampering(&error) => {
                    problems.add(Problem::new("attestation", format!("{error:#}")));
                }
                Err(error) => return Err(error),
            }
        }
        run.verified = problems.is_empty();
        run.problems = problems.iter().map(Problem::to_string).collect();
        let Gathered { members, seals, erasure, .. } = gathered;
        Ok(Some(Loaded {
            run,
            members,
            seals: seals.into_iter().map(|(record, _)| record).collect(),
            erasure,
            problems,
            attestations,
            coverage,
            ledgers,
            neighbours: context.neighbours,
            earlier: context.earlier,
        }))
    }

    fn dating(
        &self,
        run: &Gathered,
        period: [Option<Time>; 2],
    ) -> Result<(Option<Chained>, Vec<Position>)> {
        let Some(erased) = run.number.filter(|_| run.members.records.is_empty()) else {
            return chained(self.chain, &run.members.records, period);
        };
        let times = self.view.chaining_of_erased(erased)?;
        let arrivals = times.map(|times| times.map(|chained| Arrival { chained, end: None }));
        Ok((arrivals.and_then(|all| Chained::new(&all, [None; 2], [None; 2])), Vec::new()))
    }

    fn explain(
        &self,
        gathered: &Gathered,
        scope: Scope,
        problems: &mut Problems,
    ) -> Result<(Run, (Vec<Record>, Ledgers), Context)> {
        let view = self.view;
        let members = &gathered.members;
        let Reconciled { reading, ledgers, declarations } =
            view.reconciled(members, (self.chain, self.config), problems)?;
        if !declarations.is_empty() {
            problems.extend(self.chain.check(&declarations)?);
        }

        let mut neighbours = Vec::new();
        for other in view.neighbours_of(
            gathered.number.unwrap_or_default(),
            &members.id,
            &reading,
            self.config,
        )? {
            let run = view.id(other)?;
            let Some((first, effects)) = view.proved_effects(other, || self.effects_of(&run))?
            else {
                continue;
            };
            let is_unnamed = scope.may_name.is_some_and(|may_name| !may_name(&run));
            neighbours.push(Neighbour {
                alias: is_unnamed.then(|| format!("#{first}")),
                effects,
                run,
            });
        }
        let earlier = self.earlier(&reading, &members.id, scope)?;
        let context = Context { sealed: gathered.sealed || scope.as_ended, neighbours, earlier };
        Ok((
            Run { sealed: gathered.sealed, ..reading.run(&context) },
            (declarations, ledgers),
            context,
        ))
    }

    /// A neighbour's effects, and the position of its first record. Damage to another run is that
    /// run's, so here it only takes no part in the findings.
    fn effects_of(&self, id: &str) -> Result<Option<(Position, Arc<[Effect]>)>> {
        let problems = &mut Problems::default();
        let members = self.gather(id, (None, Revisions::Latest), problems)?.members;
        let Some(first) = members.records.first().filter(|_| problems.is_empty()) else {
            return Ok(None);
        };
        let reading = self.view.reconciled(&members, (self.chain, self.config), problems)?.reading;
        Ok(Some((first.position, reading.effects().into())))
    }

    /// What the earlier runs of its session hand on. That comes from the index, which `verify`
    /// checks: reading their records would make each turn cost as much as the whole session.
    fn earlier(&self, reading: &Reading, id: &str, scope: Scope) -> Result<Carried> {
        let mut earlier = Carried::default();
        for EarlierRun { id, mut carried } in self.view.earlier_runs(&Turn::all(reading, id))? {
            if scope.may_name.is_none_or(|may_name| may_name(&id)) {
                earlier.append(carried, &id);
            } else {
                let positions = self.view.positions(self.view.number(&id)?.unwrap_or_default())?;
                carried.withhold();
                earlier.append(
                    carried,
                    &format!("#{}", positions.members.first().copied().unwrap_or_default()),
                );
            }
        }
        Ok(earlier)
    }
}
