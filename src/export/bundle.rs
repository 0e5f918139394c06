//! Chooses what a bundle discloses, and proves it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

use super::html::Report;
use super::{Request, Sink, Spool, write_line};
use crate::audit::{AuditLog, Loaded, Prover};
use crate::bundle::{self, Contents, Encoded, Entry, Extension, ListedRun};
use crate::chain::{Checkpoint, Kind, Position, Record, Signer};
use crate::mask::Masker;
use crate::otlp::Shape;
use crate::otlp::wire::{self, Field, Payload};
use crate::text::Time;

/// A seal's fields up to this one say which records are members. The rest summarise them.
const LAST_MEMBERSHIP_FIELD: u32 = 6;

/// A bundle that is being written.
pub(super) struct Evidence {
    writer: bundle::Writer<BufWriter<File>>,
    checkpoint: Checkpoint,
    signer: Signer,
    contents: Contents,
    /// Runs share their sources.
    written_sources: HashSet<Position>,
    runs: Spool,
    report: Report,
}

impl Evidence {
    pub fn new(
        log: &mut AuditLog,
        request: &Request,
        out: BufWriter<File>,
        folder: &Path,
        checkpoint: Checkpoint,
    ) -> Result<Self> {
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
        let mut evidence = Self {
            writer: bundle::Writer::new(out)?,
            contents: Contents {
                created: Time::now(),
                by: crate::RELEASE.to_owned(),
                masked: request.mask,
                runs: Vec::new(),
                extends,
            },
            written_sources: HashSet::new(),
            runs: Spool::new(folder)?,
            report: Report::new(folder, request, checkpoint.clone())?,
            checkpoint,
            signer,
        };
        log.proving(|prover| {
            head.key_records.iter().try_for_each(|record| evidence.prove(record, prover, |_| true))
        })?;
        Ok(evidence)
    }

    fn prove(
        &mut self,
        record: &Record,
        prover: &mut Prover,
        discloses: impl Fn(&Field) -> bool,
    ) -> Result<()> {
        anyhow::ensure!(
            record.position.is_within(self.checkpoint.size),
            "a run was erased meanwhile; export again"
        );
        let proof = prover.checked_inclusion(record, &self.checkpoint)?;
        self.writer.record(&Entry::new(record, proof, discloses)?)
    }

    fn add_records(
        &mut self,
        prover: &mut Prover,
        loaded: &Loaded,
        masker: Option<&Masker>,
    ) -> Result<()> {
        let members = &loaded.members;
        let is_open = |record: &Record, field: &Field| {
            masker.is_none_or(|masker| !is_sensitive(masker, record.kind(), field))
        };
        let sources: Vec<&Record> = members
            .sources
            .iter()
            .filter(|source| self.written_sources.insert(source.position))
            .collect();
        for record in sources.into_iter().chain(&members.records).chain(&loaded.erasure) {
            self.prove(record, prover, |field| is_open(record, field))?;
        }
        let latest = loaded.seals.last().map(|seal| seal.position);
        for seal in &loaded.seals {
            // An earlier revision may summarise members that have since moved to other runs.
            let is_latest = Some(seal.position) == latest;
            self.prove(seal, prover, |field| {
                (2..=LAST_MEMBERSHIP_FIELD).contains(&field.number)
                    || ((is_latest || field.number == 1) && is_open(seal, field))
            })?;
        }
        Ok(())
    }
}

impl Sink for Evidence {
    fn add(&mut self, log: &AuditLog, loaded: &Loaded, masker: Option<&Masker>) -> Result<()> {
        log.proving(|prover| self.add_records(prover, loaded, masker))?;
        let latest = loaded.seals.last().map(|seal| seal.position);
        let record = latest
            .or(loaded.erasure.as_ref().map(|erasure| erasure.position))
            .context("the run has no seal")?;
        self.contents
            .runs
            .push(ListedRun { correlation_id: loaded.run.correlation_id.clone(), record });
        write_line(&mut self.runs.0, &loaded.run)?;
        self.report.add(&loaded.run)
    }

    fn finish(self: Box<Self>, log: &AuditLog) -> Result<()> {
        let Self { mut writer, runs, report, .. } = *self;
        writer.file(bundle::RUNS, |out| runs.pour(out))?;
        writer.file(bundle::REPORT, |out| report.finish(log, out))?;
        Ok(writer.finish(&self.contents, &self.checkpoint, &self.signer)?.flush()?)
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
