//! The tantivy index of the words of runs, and of the records that may be in none.
//!
//! Each commit says which changes to runs it covers. The writer's lock is held only while there is
//! something to write, so any process can take a turn.

use std::cell::Cell;
use std::ops::RangeInclusive;
use std::panic;
use std::path::Path;
use std::sync::Once;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use rustc_hash::{FxHashMap, FxHashSet};
use tantivy::directory::MmapDirectory;
use tantivy::directory::error::OpenReadError;
use tantivy::schema::{FAST, INDEXED, IndexRecordOption, Schema, TextFieldIndexing, TextOptions};
use tantivy::{DocSet, IndexWriter, SegmentReader, TantivyDocument, TantivyError, Term};

use super::buckets::Bucket;
use super::content::Texts;
use super::files::Files;
use super::lookup::{self, Found, NUMBER, WORDS};
use super::query::Phrase;
use super::tables::{RunNumber, Tables};
use super::terms::{Spaced, Terms};
use crate::analysis::Members;
use crate::chain::Problems;
use crate::config::limits;
use crate::files::private_dir;
use crate::store::{Snapshot, Store};

const TOKENIZER: &str = "spaced";
const WRITER_BYTES: usize = 32 * 1024 * 1024;
/// How often opening is tried.
/// A merge may remove a segment between our reading the list and opening it.
const OPENING_TRIES: usize = 4;
/// Up to here, reading every file for its checksum adds about a millisecond to a search.
const ALWAYS_CHECKED_DOCUMENTS: u32 = 2_000;

/// The error that the text index's files cannot be read, or cannot be right.
#[derive(Debug, thiserror::Error)]
#[error("the text index is damaged: {0}")]
pub(super) struct Damaged(String);

/// Runs `read`, and turns its error or panic into [`Damaged`]. tantivy trusts its files, and may
/// panic on damaged ones. The index is then rebuilt, so the panic is not printed.
fn catching_panics<T>(read: impl FnOnce() -> tantivy::Result<T>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    let was_guarded = IS_GUARDED.replace(true);
    let outcome = panic::catch_unwind(panic::AssertUnwindSafe(read));
    IS_GUARDED.set(was_guarded);
    match outcome {
        Ok(outcome) => outcome.map_err(|error| Damaged(error.to_string()).into()),
        Err(_) => Err(Damaged("reading it failed".to_owned()).into()),
    }
}

fn schema() -> Schema {
    let mut schema = Schema::builder();
    schema.add_i64_field("run", INDEXED | FAST);
    let indexing = TextFieldIndexing::default().set_tokenizer(TOKENIZER).set_fieldnorms(false);
    schema.add_text_field(
        "words",
        TextOptions::default()
            .set_indexing_options(indexing.set_index_option(IndexRecordOption::Basic)),
    );
    schema.build()
}

/// The generation of the last change that is covered. 0 if there is no index.
fn committed_generation(dir: &Path) -> i64 {
    let meta = std::fs::read(dir.join("meta.json"))
        .ok()
        .and_then(|json| serde_json::from_slice::<serde_json::Value>(&json).ok());
    meta.and_then(|meta| meta["payload"].as_str()?.parse().ok()).unwrap_or(0)
}

/// The text index as of one commit, open for searching.
pub(super) struct Reader {
    index: tantivy::Index,
    segments: Vec<SegmentReader>,
    pub generation: i64,
}

impl Reader {
    /// `None` if there is no text index yet. Takes no lock, so it works on read-only media.
    pub fn open(dir: &Path) -> Result<Option<Self>> {
        let open = || {
            let index = tantivy::Index::open_in_dir(dir)?;
            let metas = index.load_metas()?;
            let segments = metas
                .segments
                .iter()
                .map(|meta| SegmentReader::open(&index.segment(meta.clone())))
                .collect::<Result<_, _>>()?;
            Ok(Self {
                generation: metas
                    .payload
                    .and_then(|generation| generation.parse().ok())
                    .unwrap_or(0),
                segments,
                index,
            })
        };
        if !dir.join("meta.json").exists() {
            return Ok(None);
        }
        let reader: Self = (1..OPENING_TRIES)
            .fold(catching_panics(open), |opened, _| opened.or_else(|_| catching_panics(open)))?;
        if reader.segments.iter().map(SegmentReader::max_doc).sum::<u32>()
            <= ALWAYS_CHECKED_DOCUMENTS
        {
            reader.check_sums()?;
        }
        Ok(Some(reader))
    }

    pub fn find(&self, phrase: &Phrase) -> Result<Found> {
        catching_panics(|| lookup::find(phrase, &self.segments, &self.index.schema()))
    }

    /// Reads every file, which a search does not. One that a merge has just removed is no damage.
    pub fn check_sums(&self) -> Result<()> {
        catching_panics(|| match self.validate() {
            Err(TantivyError::OpenReadError(OpenReadError::FileDoesNotExist(_))) => Ok(()),
            outcome => outcome,
        })
    }

    fn validate(&self) -> tantivy::Result<()> {
        self.index.validate_checksum()?.into_iter().next().map_or(Ok(()), |file| {
            Err(TantivyError::InternalError(format!("{} fails its checksum", file.display())))
        })
    }

    /// For each run, the sum of [`weigh`] over the terms of its documents, read from the postings.
    pub fn digests(&self) -> Result<FxHashMap<RunNumber, u64>> {
        catching_panics(|| {
            self.validate()?;
            let mut digests = FxHashMap::<RunNumber, u64>::default();
            for segment in &self.segments {
                let words = segment.inverted_index(WORDS)?;
                let numbers = segment.fast_fields().i64("run")?;
                let mut terms = words.terms().stream()?;
                while let Some((word, info)) = terms.next() {
                    let mut postings =
                        words.read_postings_from_terminfo(info, IndexRecordOption::Basic)?;
                    while postings.doc() != tantivy::TERMINATED {
                        if let Some(run) = numbers.first(postings.doc())
                            && !segment.is_deleted(postings.doc())
                        {
                            let digest = digests.entry(run).or_default();
                            *digest = digest.wrapping_add(weigh(word));
                        }
                        postings.advance();
                    }
                }
            }
            Ok(digests)
        })
    }
}

/// What [`Reader::digests`] must give for a run with these texts.
pub(super) fn digest(texts: &Texts) -> u64 {
    let documents = texts.documents();
    let terms = documents.iter().flat_map(|document| FxHashSet::from_iter(Terms::of(document)));
    terms.fold(0, |sum: u64, term| sum.wrapping_add(weigh(term.as_bytes())))
}

fn weigh(term: &[u8]) -> u64 {
    use std::hash::BuildHasher;
    // Keyed anew in each process, so that nobody can prepare texts whose sums agree.
    static KEY: std::sync::LazyLock<std::hash::RandomState> =
        std::sync::LazyLock::new(std::hash::RandomState::new);
    KEY.hash_one(term)
}

/// The numbers of the runs and buckets whose documents have changed since a generation.
pub(super) fn changed_documents(tables: &Tables, generation: i64) -> Result<Vec<i64>> {
    let buckets = tables.buckets_changed_after(generation)?.into_iter().map(Bucket::document);
    Ok(tables.changed_after(generation)?.into_iter().chain(buckets).collect())
}

/// The records whose words the documents with this number have.
pub(super) fn members_of(
    number: i64,
    tables: &Tables,
    chain: &Snapshot,
    problems: &mut Problems,
) -> Result<Members> {
    match Bucket::of_document(number) {
        Some(bucket) => tables.bucket_members(bucket, chain),
        None => tables.positions(number)?.load(chain, problems),
    }
}

/// The text index, open for writing. It holds the lock until it is finished.
pub(super) struct Writer {
    writer: IndexWriter,
    generation: i64,
    /// Spans the runs of each committed segment. `written` has those since.
    committed: Vec<RangeInclusive<RunNumber>>,
    written: FxHashSet<RunNumber>,
}

impl Writer {
    /// `None` if there is nothing to write, or if this process cannot be the writer now.
    pub fn if_behind(files: &Files) -> Result<Option<Self>> {
        let generation = committed_generation(&files.text_dir()?);
        if generation > Tables(&files.db).state()?.generation && files.is_shared() {
            return Err(Damaged("it is ahead of the table of runs".to_owned()).into());
        }
        let is_behind = files
            .db
            .prepare_cached("SELECT 1 FROM runs WHERE changed > ?1 UNION ALL SELECT 1 FROM stray_buckets WHERE changed > ?1")?
            .exists([generation])?;
        if files.is_shared() && is_behind { Self::open(files) } else { Ok(None) }
    }

    pub fn waiting(files: &Files) -> Result<Self> {
        let began = Instant::now();
        while began.elapsed() < limits::COMMAND_BUSY_WAIT {
            if let Some(writer) = Self::open(files)? {
                return Ok(writer);
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        bail!("another process keeps the text index locked, so it may still hold erased text")
    }

    fn open(files: &Files) -> Result<Option<Self>> {
        let dir = files.text_dir()?;
        if private_dir(&dir).is_err() {
            return Ok(None);
        }
        // Two processes that both find no index must not both create one.
        let lock = std::fs::File::open(&dir)?;
        lock.lock()?;
        let opened = catching_panics(|| {
            let index = tantivy::Index::open_or_create(MmapDirectory::open(&dir)?, schema())?;
            index.tokenizers().register(TOKENIZER, Spaced::default());
            match index.writer_with_num_threads(1, WRITER_BYTES) {
                Err(TantivyError::LockFailure(..)) => Ok(None),
                writer => {
                    let runs = |segment| {
                        let runs = SegmentReader::open(segment)?.fast_fields().i64("run")?;
                        tantivy::Result::Ok(runs.min_value()..=runs.max_value())
                    };
                    let committed =
                        index.searchable_segments()?.iter().map(runs).collect::<Result<_, _>>()?;
                    // A crash leaves files whose names the next commit would want.
                    let writer = writer?;
                    writer.garbage_collect_files().wait()?;
                    Ok(Some((writer, committed)))
                }
            }
        });
        let written = FxHashSet::default();
        Ok(opened?.map(|(writer, committed)| Self {
            writer,
            generation: committed_generation(&dir),
            committed,
            written,
        }))
    }

    /// Replaces the documents of the runs and buckets that have changed.
    pub fn catch_up(&mut self, tables: &Tables, store: &Store) -> Result<()> {
        let chain = store.snapshot()?;
        let generation = tables.state()?.generation;
        for run in changed_documents(tables, self.generation)? {
            // Each deletion is looked up in every segment, and most runs are new.
            if !self.written.insert(run) || self.committed.iter().any(|runs| runs.contains(&run)) {
                self.writer.delete_term(Term::from_field_i64(NUMBER, run));
            }
            let members = members_of(run, tables, &chain, &mut Problems::default())?;
            if tables.is_complete(run)? {
                chain.release(members.records.iter().map(|record| record.position));
            }
            for words in Texts::of(&members).documents() {
                let mut document = TantivyDocument::new();
                document.add_i64(NUMBER, run);
                document.add_text(WORDS, words);
                self.writer.add_document(document)?;
            }
        }
        self.generation = generation;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let mut commit = self.writer.prepare_commit()?;
        commit.set_payload(&self.generation.to_string());
        commit.commit()?;
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.commit()?;
        Ok(self.writer.wait_merging_threads()?)
    }

    /// Commits, and rewrites every segment that still holds the words of a deleted document.
    pub fn purge(mut self) -> Result<()> {
        self.writer.set_merge_policy(Box::new(tantivy::merge_policy::NoMergePolicy));
        self.commit()?;
        let segments = self.writer.index().searchable_segment_metas()?;
        let with_deletions: Vec<_> = segments
            .into_iter()
            .filter(|segment| segment.has_deletes())
            .map(|segment| segment.id())
            .collect();
        for segment in with_deletions {
            self.writer.merge(&[segment]).wait()?;
        }
        self.writer.garbage_collect_files().wait()?;
        Ok(self.writer.wait_merging_threads()?)
    }
}
