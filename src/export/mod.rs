//! Writes runs to a file, whole or not at all, and records that in the chain.

mod affected;
mod bundle;
mod choice;
mod csv;
mod download;
mod otlp;
mod otlp_json;
mod report;
mod spool;
mod sqlite;
mod staged;

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;

pub use affected::write_affected;
pub use staged::Staged;

use crate::audit::{
    AuditLog, Duplicates, Loaded, Mentions, Mistake, Revisions, Runs, Scope, Source,
};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Checkpoint, Position};
use crate::index::Search;
use crate::mask::{Masker, Recipient};
use crate::text::named;
use choice::Choice;

named! {
    /// The kind of file that an export is.
    #[derive(Default)]
    Format {
        #[default]
        Bundle = "bundle",
        Jsonl = "jsonl",
        Csv = "csv",
        Html = "html",
        Otlp = "otlp",
        Sqlite = "sqlite",
    }
}

impl Format {
    /// What it holds, in a line.
    pub fn description(self) -> &'static str {
        match self {
            Self::Bundle => "A zip with proofs, which `runproof verify` checks without the store",
            Self::Jsonl => "A line of JSON for each run",
            Self::Csv => "A row for each run, for spreadsheets",
            Self::Html => "A report for a person, with a first page that sums it up",
            Self::Otlp => "The spans and logs, as lines of OTLP/JSON",
            Self::Sqlite => {
                "Tables of runs, actions, effects, findings and notes, for any SQL tool"
            }
        }
    }

    /// The one with this name or extension, in any case.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|format| format.name().eq_ignore_ascii_case(name))
    }
}

/// Which runs to export, where to, and in what form.
#[derive(Default)]
pub struct Request {
    pub search: Search,
    pub out: PathBuf,
    pub format: Format,
    pub mask: bool,
    pub mentions: Mentions,
    pub duplicates: Duplicates,
    /// It then has her runs alone, with other people masked.
    pub recipient: Option<Recipient>,
    pub overwrite: bool,
    /// A long report is not continued in further files, as a server's answer cannot be.
    pub is_one_file: bool,
    /// A bundle proves that it extends these.
    pub checkpoints: Vec<Checkpoint>,
}

impl Request {
    fn is_masked(&self) -> bool {
        self.mask || self.recipient.is_some()
    }
}

/// What an export came to.
#[derive(Default, Serialize)]
pub struct Exported {
    pub out: PathBuf,
    pub format: Format,
    pub masked: bool,
    pub runs: u64,
    /// Runs of other people that match, and were left out.
    pub set_apart: u64,
    /// Runs that do not match, and whose effects an exported run repeats.
    pub brought_along: u64,
    /// The runs of the period that a bundle or a report says that it leaves out.
    pub omitted: Option<u64>,
    /// The size of a bundle's proof that it leaves out none, before compression.
    pub proof_bytes: Option<u64>,
    pub bytes: u64,
    /// The files in which a long report goes on.
    pub pages: Vec<PathBuf>,
    /// False only for a store that cannot be written, such as a backup.
    pub recorded: bool,
    /// Why a witness or the timestamping authority did not sign.
    pub warnings: Vec<String>,
}

impl Exported {
    fn new(request: &Request, runs: u64, bytes: u64) -> Self {
        Self {
            out: request.out.clone(),
            format: request.format,
            masked: request.is_masked(),
            runs,
            bytes,
            recorded: true,
            ..Self::default()
        }
    }
}

/// One format's writer. It gets each run once, oldest first.
trait Sink {
    /// `loaded.run` is already masked; `masker` is for whatever is taken from its records.
    fn add(&mut self, log: &AuditLog, loaded: &Loaded, masker: Option<&Masker>) -> Result<()>;

    fn finish(self: Box<Self>, log: &AuditLog) -> Result<()>;
}

/// Writes the file. `progress` is told how many runs are written, and of how many.
pub fn export(
    runs: &mut dyn Runs,
    request: &Request,
    progress: &dyn Fn(usize, usize),
) -> Result<Exported> {
    request.search.query.clone().checked().map_err(Mistake::new)?;
    ensure!(
        request.checkpoints.is_empty() || request.format == Format::Bundle,
        "--checkpoint applies only to a bundle"
    );
    match runs.source() {
        Source::Store(log) => from_store(log, request, progress),
        Source::Server(server) => download::download(server, request),
        Source::Bundle => bail!("a bundle can only be read"),
    }
}

fn from_store(
    log: &mut AuditLog,
    request: &Request,
    progress: &dyn Fn(usize, usize),
) -> Result<Exported> {
    let out = &request.out;
    ensure!(
        !log.location().owns(out),
        "{} is one of the store's own files; name another",
        out.display()
    );
    let staged = Staged::new(out, request.overwrite)?;
    let unwritable = "an export is signed and recorded in the chain";
    if request.format == Format::Bundle {
        log.require_writable().context(unwritable)?;
    }
    let recorded = !log.is_read_only().context(unwritable)?;
    let mut choice = Choice::make(log, request, recorded, staged.folder())?;

    let ids = choice.ids.clone();
    let asked: HashSet<&str> = ids.iter().map(String::as_str).collect();
    let scope = Scope {
        sealed_before: recorded.then_some(Position(choice.head.checkpoint.size)),
        may_name: Some(&|id| asked.contains(id)),
        as_ended: false,
        revisions: if request.format == Format::Bundle {
            Revisions::All
        } else {
            Revisions::Latest
        },
    };
    let masker = masker(log, request, &ids, scope)?;
    let unwritable = || format!("cannot write {}", out.display());
    let (mut pages, mut seals) = (Vec::new(), Vec::new());
    let mut sink = sink(log, request, &mut choice, &staged, &mut pages)?;
    for (done, id) in ids.iter().enumerate() {
        progress(done, ids.len());
        let mut loaded = load_sound(log, id, scope)?;
        if request.recipient.is_some() {
            loaded.run.without_reviewers();
        }
        let masker = masker.as_ref().map(|masker| loaded.run.mask(masker));
        sink.add(log, &loaded, masker.as_ref()).with_context(unwritable)?;
        seals.extend(loaded.seals.last().map(|seal| seal.position.0));
    }
    sink.finish(log).with_context(unwritable)?;
    pages.iter().chain([&staged]).try_for_each(Staged::sync)?;

    // The record comes first, so that no export exists that the chain does not know of.
    let runs = ids.len() as u64;
    if recorded {
        let why = format!("{}, {}", request.format, masking(request));
        log.record(Action::Export, Admin { why, count: runs, seals, ..Admin::default() })?;
    }
    let names = pages.iter().map(|page| page.name().to_owned()).collect();
    let bytes = pages.into_iter().chain([staged]).map(Staged::publish).sum::<Result<u64>>()?;
    let is_evidence = matches!(request.format, Format::Bundle | Format::Html);
    Ok(Exported {
        set_apart: choice.set_apart as u64,
        brought_along: choice.brought_along as u64,
        omitted: is_evidence.then_some(choice.population.omitted),
        proof_bytes: choice.proof.map(|proof| proof.bytes),
        pages: names,
        warnings: choice.warnings,
        recorded,
        ..Exported::new(request, runs, bytes)
    })
}

/// What is hidden, in a few words.
pub fn masking(request: &Request) -> &'static str {
    match (&request.recipient, request.mask) {
        (Some(_), _) => "other people masked",
        (None, true) => "masked",
        (None, false) => "not masked",
    }
}

/// A recipient's details may be tied to her id in any one of her runs, so all are read first.
fn masker(
    log: &mut AuditLog,
    request: &Request,
    ids: &[String],
    scope: Scope,
) -> Result<Option<Masker>> {
    let masker = request.is_masked().then(|| Masker::for_display(log.config())).transpose()?;
    let Some((masker, recipient)) = masker.clone().zip(request.recipient.as_ref()) else {
        return Ok(masker);
    };
    let mut masker = masker.for_recipient(recipient, log.users()?);
    for id in ids {
        masker.learn_own(&load_sound(log, id, scope)?.run.clues());
    }
    Ok(Some(masker))
}

/// Evidence is never made from records that do not verify.
fn load_sound(log: &mut AuditLog, id: &str, scope: Scope) -> Result<Loaded> {
    // A run that could not be sealed has no seal to load; loading it as it stands tells why.
    let loaded = log.load(id, scope).or_else(|unsealed| {
        Some(log.load(id, Scope::default())?).filter(|loaded| !loaded.run.verified).ok_or(unsealed)
    })?;
    loaded
        .problems
        .clone()
        .into_result()
        .with_context(|| format!("run {id} does not verify, so nothing was exported"))?;
    Ok(loaded)
}

/// A long report adds its further files to `pages`.
fn sink<'s>(
    log: &mut AuditLog,
    request: &'s Request,
    choice: &'s mut Choice,
    staged: &Staged,
    pages: &'s mut Vec<Staged>,
) -> Result<Box<dyn Sink + 's>> {
    let (out, folder) = (staged.writer()?, staged.folder());
    Ok(match request.format {
        Format::Bundle => Box::new(bundle::Evidence::new(log, request, choice, out, folder)?),
        Format::Jsonl => Box::new(Lines(out)),
        Format::Csv => Box::new(csv::Sheet::new(out)?),
        Format::Html => {
            let report = report::Report::new(folder, request, choice)?;
            Box::new(report::Alone { report, out, further: pages })
        }
        Format::Otlp => Box::new(otlp::Requests(out)),
        Format::Sqlite => Box::new(sqlite::Database::new(staged.path())?),
    })
}

struct Lines(BufWriter<File>);

impl Sink for Lines {
    fn add(&mut self, _: &AuditLog, loaded: &Loaded, _: Option<&Masker>) -> Result<()> {
        write_line(&mut self.0, &loaded.run)
    }

    fn finish(mut self: Box<Self>, _: &AuditLog) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    Ok(out.write_all(b"\n")?)
}
