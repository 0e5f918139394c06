//! Writes runs to a file, whole or not at all, and records that in the chain.

mod affected;
mod bundle;
mod csv;
mod download;
mod html;
mod otlp;
mod otlp_json;
mod sqlite;

use std::collections::HashSet;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use tempfile::NamedTempFile;

pub use affected::write_affected;

use crate::audit::{AuditLog, Loaded, Mentions, Mistake, Revisions, Runs, Scope, Source};
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Checkpoint, Position};
use crate::files::sync_parent;
use crate::index::Search;
use crate::mask::Masker;
use crate::text::named;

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
            Self::Html => "A report in one page",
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
pub struct Request {
    pub search: Search,
    pub out: PathBuf,
    pub format: Format,
    pub mask: bool,
    pub mentions: Mentions,
    pub overwrite: bool,
    /// A bundle proves that it extends these.
    pub checkpoints: Vec<Checkpoint>,
}

/// What an export came to.
#[derive(Serialize)]
pub struct Exported {
    pub out: PathBuf,
    pub format: Format,
    pub masked: bool,
    pub runs: u64,
    /// Runs of other people that match, and were left out.
    pub set_apart: u64,
    pub bytes: u64,
    /// False only for a store that cannot be written, such as a backup.
    pub recorded: bool,
}

impl Exported {
    fn new(request: &Request, runs: u64, bytes: u64) -> Self {
        let Request { out, format, mask, .. } = request;
        Self {
            out: out.clone(),
            format: *format,
            masked: *mask,
            runs,
            set_apart: 0,
            bytes,
            recorded: true,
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
    check_destination(request)?;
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
    let unwritable = "an export is signed and recorded in the chain";
    if request.format == Format::Bundle {
        log.require_writable().context(unwritable)?;
    }
    let recorded = !log.is_read_only().context(unwritable)?;
    log.refresh()?;
    let (ids, set_apart) = log.find_for_export(&request.search, request.mentions)?;
    if ids.is_empty() {
        bail!(Mistake::new(if set_apart > 0 {
            "nothing was exported: the runs that match may be other people's; name the person with user:ID, or give --mentions"
        } else {
            "no run matches, so nothing was exported; `runproof runs` takes the same query"
        }));
    }
    let asked: HashSet<&str> = ids.iter().map(String::as_str).collect();
    if recorded {
        log.seal_where(|view, run| Ok(asked.contains(view.id(run)?.as_str())))?;
    }

    let unwritable = || format!("cannot write {}", out.display());
    let staged = stage(out)?;
    let masker = request.mask.then(|| Masker::for_display(log.config())).transpose()?;
    let checkpoint = log.head()?.checkpoint;
    let scope = Scope {
        sealed_before: recorded.then_some(Position(checkpoint.size)),
        may_name: Some(&|id| asked.contains(id)),
        as_ended: false,
        revisions: if request.format == Format::Bundle {
            Revisions::All
        } else {
            Revisions::Latest
        },
    };
    let mut sink = sink(log, request, &staged, checkpoint)?;
    let mut seals = Vec::new();
    for (done, id) in ids.iter().enumerate() {
        progress(done, ids.len());
        let mut loaded = load_sound(log, id, scope)?;
        let masker = masker.as_ref().map(|masker| loaded.run.mask(masker));
        sink.add(log, &loaded, masker.as_ref()).with_context(unwritable)?;
        seals.extend(loaded.seals.last().map(|seal| seal.position.0));
    }
    sink.finish(log).and_then(|()| Ok(staged.as_file().sync_all()?)).with_context(unwritable)?;

    // The record comes first, so that no export exists that the chain does not know of.
    let runs = ids.len() as u64;
    if recorded {
        let why =
            format!("{}, {}", request.format, if request.mask { "masked" } else { "not masked" });
        log.record(Action::Export, Admin { why, count: runs, seals, ..Admin::default() })?;
    }
    let bytes = publish(staged, request)?;
    Ok(Exported { set_apart: set_apart as u64, recorded, ..Exported::new(request, runs, bytes) })
}

/// A file beside `out`, which goes unless it is published.
fn stage(out: &Path) -> Result<NamedTempFile> {
    let make = || {
        tempfile::Builder::new()
            .prefix(".runproof-")
            .tempfile_in(std::path::absolute(out)?.with_file_name(""))
    };
    make().with_context(|| format!("cannot write {}", out.display()))
}

/// Gives the staged file its name, and gives its size.
fn publish(staged: NamedTempFile, request: &Request) -> Result<u64> {
    let out = &request.out;
    let file = if request.overwrite { staged.persist(out) } else { staged.persist_noclobber(out) };
    let written =
        file.map_err(|failed| failed.error).and_then(|file| sync_parent(out).and(file.metadata()));
    Ok(written.with_context(|| format!("cannot write {}", out.display()))?.len())
}

fn check_destination(request: &Request) -> Result<()> {
    ensure!(
        request.checkpoints.is_empty() || request.format == Format::Bundle,
        "--checkpoint applies only to a bundle"
    );
    let out = request.out.display();
    ensure!(
        request.out != Path::new("-"),
        "an export is written whole or not at all, so --out must name a file"
    );
    match request.out.metadata() {
        Ok(existing) if !existing.is_file() => bail!("{out} is not a regular file; name one"),
        Ok(_) if !request.overwrite => {
            bail!("{out} exists; name another file, or replace it with --force")
        }
        _ => Ok(()),
    }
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

fn sink(
    log: &mut AuditLog,
    request: &Request,
    staged: &NamedTempFile,
    checkpoint: Checkpoint,
) -> Result<Box<dyn Sink>> {
    let (out, folder) = (BufWriter::new(staged.reopen()?), &staged.path().with_file_name(""));
    Ok(match request.format {
        Format::Bundle => Box::new(bundle::Evidence::new(log, request, out, folder, checkpoint)?),
        Format::Jsonl => Box::new(Lines(out)),
        Format::Csv => Box::new(csv::Sheet::new(out)?),
        Format::Html => {
            Box::new(html::Page { report: html::Report::new(folder, request, checkpoint)?, out })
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

/// Holds a part that is written before its turn. It has no name, so a crash leaves nothing behind.
struct Spool(BufWriter<File>);

impl Spool {
    fn new(folder: &Path) -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile_in(folder)?)))
    }

    fn pour(self, out: &mut dyn Write) -> Result<()> {
        let mut file = self.0.into_inner()?;
        std::io::Seek::rewind(&mut file)?;
        std::io::copy(&mut file, out)?;
        Ok(())
    }
}
