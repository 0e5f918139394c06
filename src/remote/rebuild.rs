//! Checks a run's proofs, and builds the run from its records and not from the server's account of it.

use anyhow::{Context as _, Result};

use super::protocol::{GetRun, Proofs, RunContext};
use crate::analysis::ledgers::Declaration;
use crate::analysis::{Context, Members, Neighbour, Reading};
use crate::bundle::Entry;
use crate::chain::format::Audit;
use crate::chain::{Checkpoint, Kind, Problem, Problems, Record, Seal};
use crate::config::Config;
use crate::model::Run;

/// How much of a record the server must show.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Disclosure {
    Whole,
    /// Fields may be withheld, as they are from the `review` role.
    Partial,
}

/// Proves records against a checkpoint, and gathers what is wrong with them.
struct Checker<'c> {
    checkpoint: &'c Checkpoint,
    problems: Problems,
}

/// The run that these proofs give. `masked` is the server's account, which must stand where no field is disclosed.
pub(super) fn rebuild(
    proofs: Proofs,
    masked: Option<Run>,
    checkpoint: &Checkpoint,
    request: &GetRun,
) -> Result<Run> {
    let mut checker = Checker { checkpoint, problems: Problems::default() };
    let disclosure = if masked.is_none() { Disclosure::Whole } else { Disclosure::Partial };
    let members = Members {
        id: proofs.correlation_id,
        records: checker.records(&proofs.members, disclosure),
        sources: checker.records(&proofs.sources, disclosure),
        heads: proofs.context.as_ref().map(|context| context.heads.clone()).unwrap_or_default(),
    };
    let seals = checker.records(&proofs.seals, Disclosure::Partial);
    let erasure = checker.records(&proofs.erasure, disclosure).pop();
    let is_erased = members.records.is_empty() && erasure.is_some();
    if proofs.sealed && !is_erased {
        checker.problems.extend(check_seal(&seals, &members, disclosure).err());
    }
    let mut run = match masked {
        Some(run) => run,
        None if is_erased => Run::erased(&members.id, erasure.as_ref()),
        None => {
            let context = proofs
                .context
                .context("the server gave neither the run nor what it is built from")?;
            let run = checker.explain(
                &members,
                context,
                Context { sealed: proofs.sealed || request.as_ended, ..Context::default() },
            );
            Run {
                sealed: proofs.sealed,
                erasure: Run::erased(&members.id, erasure.as_ref()).erasure,
                ..run
            }
        }
    };
    if members.records.is_empty() && run.erasure.is_none() {
        checker
            .problems
            .add(Problem::new("run", "it has no records, and none says that it was erased"));
    }
    run.chained = proofs.chained;
    run.problems = checker.problems.iter().map(Problem::to_string).chain(proofs.problems).collect();
    run.verified = run.problems.is_empty();
    Ok(run)
}

impl Checker<'_> {
    /// In ascending position, each once.
    fn records<'e>(
        &mut self,
        entries: impl IntoIterator<Item = &'e Entry>,
        disclosure: Disclosure,
    ) -> Vec<Record> {
        let mut records = Vec::new();
        for entry in entries {
            match entry.proved(self.checkpoint) {
                Ok(opened) if disclosure == Disclosure::Whole && opened.withheld > 0 => {
                    self.problems.add(Problem::at(
                        opened.record.position,
                        "the server withheld a part of it",
                    ));
                }
                Ok(opened) => records.push(opened.record),
                Err(problem) => self.problems.add(problem),
            }
        }
        records.sort_by_key(|record| record.position);
        records.dedup_by_key(|record| record.position);
        records
    }

    fn explain(&mut self, members: &Members, given: RunContext, context: Context) -> Run {
        let RunContext {
            coverage,
            mut ledgers,
            findings,
            effects,
            lexicon,
            api,
            neighbours,
            earlier,
            ..
        } = given;
        let imports = self.records(&coverage, Disclosure::Partial);
        ledgers.declarations = imports.iter().filter_map(Declaration::of).collect();
        let neighbour = |(run, effects): (_, Vec<_>)| Neighbour {
            run,
            effects: effects.into_iter().map(Into::into).collect(),
            alias: None,
        };
        let context = Context {
            neighbours: neighbours.into_iter().map(neighbour).collect(),
            earlier,
            ..context
        };
        Reading::new(
            members,
            &ledgers,
            &Config { findings, effects, lexicon, api, ..Config::default() },
        )
        .run(&context)
    }
}

/// Shows that no member of a sealed run was left out, and none added.
fn check_seal(seals: &[Record], members: &Members, disclosure: Disclosure) -> Result<(), Problem> {
    let mut seal = Seal::default();
    let mut latest = None;
    for record in seals {
        let audit = record.message::<Audit>(Kind::Audit).filter(|audit| {
            disclosure == Disclosure::Partial || audit.correlation_id == members.id
        });
        seal.apply(
            record.position,
            latest.insert(
                audit.ok_or_else(|| Problem::at(record.position, "it is not this run's seal"))?,
            ),
        )?;
    }
    let link = |at| {
        Some(
            members.records[members.records.binary_search_by_key(&at, |it| it.position).ok()?].link,
        )
    };
    seal.check_digest(&latest.ok_or_else(|| Problem::new("run", "its seal is missing"))?, link)?;
    let extra = members.records.iter().find(|record| !seal.members.contains(&record.position));
    extra.map_or(Ok(()), |record| {
        Err(Problem::at(record.position, "the run's seal does not name it"))
    })
}
