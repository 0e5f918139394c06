//! The head that goes with every answer, and the proofs that go with a run.

use anyhow::Result;

use crate::audit::{Access, Loaded, Prover};
use crate::bundle::{Encoded, Entry};
use crate::chain::Record;
use crate::remote::protocol::{Head, Known, Proofs, RunAnswer, RunContext};

/// The field of a seal that has its run's id.
const SEALED_ID: u32 = 1;
/// The fields of a seal that say which records are members.
const MEMBERSHIP: std::ops::RangeInclusive<u32> = 2..=6;
/// The fields of a ledger import that have its ledger's name and its period.
const DECLARATION: [u32; 2] = [1, 3];

/// Each record with its proof. One without content cannot be given, and the run's problems say so.
fn entries<'r>(
    prover: &mut Prover,
    records: impl IntoIterator<Item = &'r Record>,
    discloses: impl Fn(u32) -> bool,
) -> Result<Vec<Entry>> {
    let size = prover.head()?.checkpoint.size;
    let provable = records
        .into_iter()
        .filter(|record| record.body().is_some() && record.position.is_within(size));
    provable
        .map(|record| {
            Ok(Entry::new(record, prover.inclusion(record, size)?, |field| {
                discloses(field.number)
            })?)
        })
        .collect()
}

pub(super) fn head(access: &Access, prover: &mut Prover, Known { known }: &Known) -> Result<Head> {
    let head = prover.head()?;
    let size = head.checkpoint.size;
    let extension = match known {
        Some(known) if (1..size).contains(known) => prover.consistency(*known, size)?,
        _ => Vec::new(),
    };
    Ok(Head {
        checkpoint: head.checkpoint.to_string(),
        keys: entries(prover, &head.key_records, |_| true)?,
        extension: extension.into_iter().map(Encoded).collect(),
        masked: access.is_masked(),
        changes: prover.changes()?,
        name: access.name.clone(),
    })
}

/// A run's records, of which a token that gets masked runs sees only the hashes.
pub(super) fn of_run(access: &Access, prover: &mut Prover, loaded: Loaded) -> Result<RunAnswer> {
    let config = access.log.config();
    let is_open = !access.is_masked();
    let Loaded { run, members, seals, erasure, coverage, ledgers, neighbours, earlier, .. } =
        loaded;
    let neighbours = neighbours
        .into_iter()
        .map(|it| (it.run, it.effects.iter().cloned().map(Into::into).collect()));
    let context = RunContext {
        coverage: entries(prover, &coverage, |field| DECLARATION.contains(&field))?,
        ledgers,
        heads: members.heads,
        findings: config.findings.clone(),
        effects: config.effects.clone(),
        lexicon: config.lexicon.clone(),
        api: config.api.clone(),
        neighbours: neighbours.collect(),
        earlier,
    };
    let proofs = Proofs {
        correlation_id: run.correlation_id.clone(),
        sealed: run.sealed,
        members: entries(prover, &members.records, |_| is_open)?,
        seals: entries(prover, &seals, |field| {
            MEMBERSHIP.contains(&field) || (is_open && field == SEALED_ID)
        })?,
        sources: entries(prover, &members.sources, |_| is_open)?,
        erasure: entries(prover, &erasure, |_| is_open)?.pop(),
        problems: run.problems.clone(),
        chained: run.chained,
        context: is_open.then_some(context),
    };
    Ok(RunAnswer { run: access.is_masked().then_some(run), proofs: Some(proofs) })
}
