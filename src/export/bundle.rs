//! Chooses what a bundle discloses, and proves it.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::choice::{Choice, Proof};
use super::report::Report;
use super::spool::Spool;
use super::{Request, Sink, write_line};
use crate::audit::{AuditLog, Loaded, Prover};
use crate::bundle::{self, Contents, Encoded, Entry, Extension, ListedRun};
use crate::chain::{Checkpoint, Kind, Position, Record, Signer};
use crate::mask::Masker;
use crate::otlp::Shape;
use crate::otlp::wire::{self, Field, Payload};

/// The page that verifies a bundle in a browser.
const VERIFIER: &str = include_str!("../../tools/verify_bundle.html");

/// The fields of a seal that say which records are members. The later ones summarise them.
const MEMBERSHIP: std::ops::RangeInclusive<u32> = 2..=6;
/// Those that say when its run began and ended.
const SEALED_TIMES: [u32; 2] = [13, 14];
/// The fields of an erasure that say that it is one, of how many runs, and of which records.
const ERASED: [u32; 3] = [1, 4, 6];
/// The fields of a note and of an erasure that name a reviewer.
const REVIEWERS: [(Kind, u32); 3] = [(Kind::Note, 4), (Kind::Note, 7), (Kind::Admin, 2)];

/// A bundle that is being written.
pub(super) struct Evidence<'e> {
    records: Records,
    signer: Signer,
    request: &'e Request,
    choice: &'e Choice,
    contents: Contents,
    headers: Option<Spool>,
    /// Runs share their sources.
    written_sources: HashSet<Position>,
    /// The positions of the attestations that date its runs.
    attestations: BTreeSet<Position>,
    runs: Spool,
    report: Report<'e>,
}

/// The bundle while its records are written, each with its proof.
struct Records {
    writer: bundle::Writer<BufWriter<File>>,
    checkpoint: Checkpoint,
    /// Those of which the census needs the link, unless a run brings them whole.
    wanted_links: BTreeSet<Position>,
}

impl Records {
    /// Gives the length of the record's line.
    fn prove(
        &mut self,
        record: &Record,
        prover: &mut Prover,
        discloses: impl Fn(&Field) -> bool,
    ) -> Result<u64> {
        ensure!(
            record.position.is_within(self.checkpoint.size),
            "a run was erased meanwhile; export again"
        );
        self.wanted_links.remove(&record.position);
        let proof = prover.checked_inclusion(record, &self.checkpoint)?;
        self.writer.record(&Entry::new(record, proof, discloses)?)
    }

    /// Writes the records at some positions with only some fields, and gives their size.
    fn prove_bare(
        &mut self,
        log: &AuditLog,
        positions: &[Position],
        fields: &[u32],
    ) -> Result<u64> {
        /// So many are read in one snapshot.
        const TOGETHER: usize = 1_024;
        let mut bytes = 0;
        for positions in positions.chunks(TOGETHER) {
            log.proving(|prover| {
                positions.iter().try_for_each(|&position| {
                    let record = prover.record(position)?;
                    bytes += self.prove(&record, prover, |it| fields.contains(&it.number))?;
                    Ok(())
                })
            })?;
        }
        Ok(bytes)
    }

    /// Writes what accounts for the records of other periods and of erased runs, with no text.
    fn prove_census(&mut self, log: &AuditLog, proof: &mut Proof) -> Result<()> {
        let of_seals = Vec::from_iter(MEMBERSHIP.chain(SEALED_TIMES));
        let erasures = Vec::from_iter(proof.taken.erasures.iter().map(|(position, ..)| *position));
        proof.bytes += self.prove_bare(log, &proof.taken.seals, &of_seals)?;
        proof.bytes += self.prove_bare(log, &erasures, &ERASED)?;
        self.wanted_links.clone_from(&proof.taken.former_members);
        Ok(())
    }
}

impl<'e> Evidence<'e> {
    pub fn new(
        log: &mut AuditLog,
        request: &'e Request,
        choice: &'e mut Choice,
        out: BufWriter<File>,
        folder: &Path,
    ) -> Result<Self> {
        let checkpoint = choice.head.checkpoint.clone();
        let head = log.head()?;
        let signer = log.signer(&checkpoint)?;
        let extends = log.proving(|prover| {
            let extension = |saved: &Checkpoint| {
                let proof =
                    prover.extension(saved, &checkpoint)?.into_iter().map(Encoded).collect();
                Ok(Extension { size: saved.size, proof })
            };
            request.checkpoints.iter().map(extension).collect()
        })?;
        // The last one shows how far the log is witnessed, should no witness have answered just now.
        let mut attestations =
            BTreeSet::from_iter(log.attestation_before(Position(checkpoint.size))?);
        attestations.extend(choice.proof.iter().flat_map(|proof| &proof.attestations));
        let writer = bundle::Writer::new(out)?;
        let mut records = Records { writer, checkpoint, wanted_links: BTreeSet::new() };
        log.proving(|prover| {
            head.key_records
                .iter()
                .try_for_each(|key| records.prove(key, prover, |_| true).map(drop))
        })?;
        choice.proof.iter_mut().try_for_each(|proof| records.prove_census(log, proof))?;
        let headers = choice.proof.as_mut().and_then(|proof| proof.headers.take());
        Ok(Self {
            contents: Contents {
                created: choice.as_of,
                by: crate::RELEASE.to_owned(),
                masked: request.is_masked(),
                runs: Vec::new(),
                extends,
                population: Some(choice.population.clone()),
            },
            written_sources: HashSet::new(),
            runs: Spool::new(folder)?,
            report: Report::new(folder, request, choice)?,
            records,
            signer,
            request,
            choice,
            headers,
            attestations,
        })
    }

    fn add_records(
        &mut self,
        prover: &mut Prover,
        loaded: &Loaded,
        masker: Option<&Masker>,
    ) -> Result<()> {
        let members = &loaded.members;
        let hides_reviewers = self.request.recipient.is_some();
        let is_open = |record: &Record, field: &Field| {
            !(hides_reviewers && REVIEWERS.contains(&(record.kind(), field.number)))
                && masker.is_none_or(|masker| !is_sensitive(masker, record.kind(), field))
        };
        let sources = members.sources.iter().filter(|it| self.written_sources.insert(it.position));
        for record in sources.chain(&members.records).chain(&loaded.erasure) {
            self.records.prove(record, prover, |field| is_open(record, field))?;
        }
        let latest = loaded.seals.last().map(|seal| seal.position);
        for seal in &loaded.seals {
            // An earlier revision may summarise members that have since moved to other runs.
            let is_latest = Some(seal.position) == latest;
            self.records.prove(seal, prover, |field| {
                MEMBERSHIP.contains(&field.number)
                    || ((is_latest || field.number == 1) && is_open(seal, field))
            })?;
        }
        Ok(())
    }
}

impl Sink for Evidence<'_> {
    fn add(&mut self, log: &AuditLog, loaded: &Loaded, masker: Option<&Masker>) -> Result<()> {
        log.proving(|prover| self.add_records(prover, loaded, masker))?;
        let latest = loaded.seals.last().map(|seal| seal.position);
        let record = latest
            .or(loaded.erasure.as_ref().map(|erasure| erasure.position))
            .context("the run has no seal")?;
        self.contents
            .runs
            .push(ListedRun { correlation_id: loaded.run.correlation_id.clone(), record });
        self.attestations.extend(&loaded.attestations);
        write_line(&mut self.runs.0, &loaded.run)?;
        self.report.add(loaded)
    }

    fn finish(self: Box<Self>, log: &AuditLog) -> Result<()> {
        let Self { mut records, runs, report, headers, mut attestations, .. } = *self;
        let wanted = Vec::from_iter(std::mem::take(&mut records.wanted_links));
        records.prove_bare(log, &wanted, &[])?;
        let Records { mut writer, checkpoint, .. } = records;
        headers.into_iter().try_for_each(|it| writer.file(bundle::HEADERS, |out| it.pour(out)))?;
        attestations.retain(|position| position.is_within(checkpoint.size));
        if !attestations.is_empty() {
            writer.attestations(attestations.into_iter().map(|position| {
                let earlier = log.attestation(position)?;
                let proof =
                    log.proving(|prover| prover.extension(&earlier.checkpoint, &checkpoint))?;
                Ok((earlier, proof))
            }))?;
        }
        writer.file(bundle::RUNS, |out| runs.pour(out))?;
        let mut pages = report.finish(log, Path::new(bundle::REPORT))?;
        while let Some(name) = pages.next_name() {
            writer.file(&name.to_string_lossy(), |out| pages.write_next(out))?;
        }
        writer.file(bundle::VERIFIER, |out| Ok(out.write_all(VERIFIER.as_bytes())?))?;
        Ok(writer.finish(&self.contents, &self.choice.head, &self.signer)?.flush()?)
    }
}

/// Whether a mask would change anything in one field of a record.
fn is_sensitive(masker: &Masker, kind: Kind, field: &Field) -> bool {
    let within = |message, shape| masker.message(message, shape).is_some();
    match (kind, field.number, field.payload) {
        (Kind::Span, ..) => within(field.raw, Shape::Span),
        (Kind::Log, ..) => within(field.raw, Shape::Log),
        (Kind::Source, 1, Payload::Bytes(resource)) => within(resource, Shape::Resource),
        (Kind::Source, 2, Payload::Bytes(scope)) => within(scope, Shape::Scope),
        (Kind::Audit, 15 | 16, Payload::Bytes(summary)) => {
            wire::fields(summary).any(|inner| is_sensitive(masker, Kind::Unspecified, &inner))
        }
        // The digest of a page would confirm a guess at what is hidden in it.
        (Kind::Audit, 17 | 18, _) => true,
        (_, _, Payload::Bytes(text)) => masker.finds_in(text),
        _ => false,
    }
}
