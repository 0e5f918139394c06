//! The use cases of a store: find, load, seal, note, hold, erase, prove and verify.
//!
//! The store and its writer are private to this folder. Every folder above it goes through
//! [`AuditLog`], or through [`Runs`] where a bundle or a server would do as well.

mod access;
mod anchors;
mod attest;
mod backup;
mod bundled;
mod causes;
mod census;
mod duplicates;
mod erase;
mod error;
mod gather;
mod history;
mod holds;
mod import;
pub mod ledgers;
mod listing;
mod load;
mod note;
mod pack;
mod people;
mod prove;
mod quiet;
mod seal;
mod serving;
mod session;
mod status;
mod stretch;
mod tokens;
mod verify;
mod watch;

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use rustc_hash::FxHashMap;

pub use crate::store::{Head, Location, Queue, Rewrite, Stored, Target, Threshold};
pub use access::{Access, ListedRow};
pub use anchors::{Anchors, LogAge, PopulationVerdict, Verdict};
pub use attest::{Anchored, Answered, Outsiders, Reply};
pub use bundled::{BundledRuns, verify_bundle, verify_file};
pub use causes::{Leaning, ListedCause, Tally};
pub use census::{CensusOrder, NamedOther, TakenCensus};
pub use duplicates::Duplicates;
pub use erase::{Erased, Order, Plan, Remnant, Selection};
pub use error::{Mistake, is_mistake, is_tampering, is_transient};
pub use gather::Revisions;
pub use history::Event;
pub use holds::{Hold, Reach};
pub use import::Import;
pub use listing::{Download, Downloaded, Downloads, Listed, Runs, Source, causes, listed};
pub use load::{Loaded, Scope};
pub use people::{Match, Mentions};
pub use prove::Prover;
pub use serving::{ChainEnd, ChainOnly};
pub use session::{Lookback, earlier_in_session, session};
pub use status::{Status, status};
pub use tokens::{Grants, Role, Token, Tokens};
pub use verify::verify_store;

use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Draft, Kind, Position};
use crate::config::{Config, LogOrigin, limits};
use crate::index::{Index, Query, RunNumber, Search, View};
use crate::mask::Masker;
use crate::store::{self, Snapshot, Store, Writer};
use crate::text::Time;

/// A store with its index.
pub struct AuditLog {
    store: Store,
    index: Index,
    config: Config,
    /// Who is recorded for what is done through it.
    pub actor: String,
    /// Opened on first use, since reading needs no key.
    writer: Option<Writer>,
    /// The index's clock when a reviewer last looked.
    seen_clock: i64,
    /// Runs whose new seal the index has yet to reach, each with the chain's size after it.
    just_sealed: FxHashMap<RunNumber, Position>,
    quiet: quiet::Quiet,
    /// Why erased text could last not be cleared, so that it is logged once.
    scrub_failure: Option<String>,
}

impl AuditLog {
    /// Opens an existing store, and takes in everything that was acknowledged so far.
    pub fn open(location: &Location, config: &Config) -> Result<Self> {
        let mut log = Self::open_as_indexed(location, config)?;
        log.refresh()?;
        Ok(log)
    }

    /// `None` if there is no store yet.
    pub fn open_if_there(location: &Location, config: &Config) -> Result<Option<Self>> {
        match Self::open(location, config) {
            Err(error) if matches!(error.downcast_ref(), Some(store::Error::NoStore(_))) => {
                Ok(None)
            }
            log => log.map(Some),
        }
    }

    /// Does not wait for the index, for callers that go on to [`Self::keep_up`].
    pub fn open_as_indexed(location: &Location, config: &Config) -> Result<Self> {
        let store = Store::open(location)?;
        Ok(Self {
            index: Index::open(&store, config)?,
            store,
            config: config.clone(),
            actor: actor(),
            writer: None,
            seen_clock: 0,
            just_sealed: FxHashMap::default(),
            quiet: quiet::Quiet::default(),
            scrub_failure: None,
        })
    }

    /// Opens the store for writing, and makes it first if there is none. Does not wait for the index.
    pub fn create(location: &Location, config: &Config) -> Result<Self> {
        Masker::for_ingest(config)?;
        let origin = config.checkpoints.origin.as_ref().map(|origin| origin.0.as_str());
        let writer = Some(Writer::open_or_create(location, origin)?);
        let log = Self { writer, ..Self::open_as_indexed(location, config)? };
        log.check_origin()?;
        Ok(log)
    }

    /// Fails if the settings give the log another name than the one that it was made with.
    fn check_origin(&self) -> Result<()> {
        let Some(LogOrigin(wanted)) = &self.config.checkpoints.origin else { return Ok(()) };
        let own = self.head()?.checkpoint.origin;
        ensure!(
            own == *wanted,
            "checkpoints.origin is {wanted}, but this log and its key were made as {own}, and a log keeps its name; \
             remove the setting, or begin a new store with a new key"
        );
        Ok(())
    }

    /// Throws away the indexes of all releases and settings, and builds this one's again.
    pub fn reindex(location: &Location, config: &Config) -> Result<()> {
        Store::open(location)?;
        crate::index::remove_all(&location.dir)?;
        Self::open(location, config).map(drop)
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn location(&self) -> &Location {
        self.store.location()
    }

    /// Takes in everything that was acknowledged so far.
    pub fn refresh(&mut self) -> Result<()> {
        self.index.refresh(&self.store)?;
        self.finish_erasure();
        Ok(())
    }

    /// Takes in what is worth taking in now. Stops early once `interrupted` says so.
    pub fn keep_up(&mut self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        self.index.keep_up(&self.store, interrupted)?;
        if self.index.is_unscrubbed().unwrap_or(false) && !self.is_erasing()? {
            self.finish_erasure();
        }
        Ok(())
    }

    /// Reads the large runs that [`Self::keep_up`] has put off, as far as they are due.
    pub fn read_deferred(&mut self, interrupted: &dyn Fn() -> bool) -> Result<()> {
        self.index.read_deferred(&self.store, interrupted)
    }

    /// Whether an erasure seems to be under way. It goes in steps, and clears the files at its end.
    fn is_erasing(&self) -> Result<bool> {
        const LONGEST_STEP: Duration = Duration::from_secs(3);
        let chain = self.store.snapshot()?;
        let last = chain.last_erasure()?.map(|at| chain.readable(at)).transpose()?.flatten();
        Ok(last.is_some_and(|record| record.time().apart(Time::now()) < LONGEST_STEP))
    }

    /// Starts the index afresh if its text fails a checksum.
    pub fn mend_text_index(&mut self) -> Result<()> {
        self.index.discard_if_damaged(&self.store)
    }

    /// Why a copy in memory stands in for the index on disk, if one does.
    pub fn index_fault(&self) -> Option<&str> {
        self.index.fault()
    }

    /// Finishes an erasure whose process died. `erase` reports failures; a reader must get on.
    fn finish_erasure(&mut self) {
        if !self.index.is_unscrubbed().unwrap_or(false) {
            return;
        }
        let failure = self.scrub().err().map(|error| format!("{error:#}"));
        if let Some(cause) =
            failure.as_ref().filter(|cause| self.scrub_failure.as_ref() != Some(cause))
        {
            tracing::warn!(
                "erased text may still be in the store's files, and clearing it will be tried again: {cause}"
            );
        }
        self.scrub_failure = failure;
    }

    fn scrub(&mut self) -> Result<()> {
        self.store.clear_cache();
        self.index.scrub(&self.store, || Ok(self.store.scrub()?))
    }

    pub fn head(&self) -> Result<Head> {
        Ok(self.store.snapshot()?.head()?.clone())
    }

    /// Fails with the reason if this store cannot be written.
    pub fn require_writable(&mut self) -> Result<()> {
        Ok(self.writer().map(drop)?)
    }

    /// Whether it has no signing key, as a backup has none, or lies on read-only media. Any other
    /// reason why it cannot be written is an error.
    pub fn is_read_only(&mut self) -> Result<bool> {
        match self.writer() {
            Err(store::Error::MissingKey(_) | store::Error::ReadOnly) => Ok(true),
            writer => Ok(writer.map(|_| false)?),
        }
    }

    fn writer(&mut self) -> Result<&mut Writer, store::Error> {
        opened(&mut self.writer, self.store.location())
    }

    /// What spans, logs and ledger rows pass through before they are stored.
    pub fn ingest_mask(&mut self) -> Result<Masker> {
        Ok(Masker::for_ingest(&self.config)?.tagging(self.writer()?.tag_key()?))
    }

    /// Chains a record of something done to the store, and gives its position.
    pub fn record(&mut self, action: Action, details: Admin) -> Result<Position> {
        let record = Admin { action: action.into(), who: self.actor.clone(), ..details };
        Ok(self.writer()?.push(Kind::Admin, &record)?)
    }

    /// Chains several such records with one commit.
    pub fn record_all(&mut self, action: Action, all: impl Iterator<Item = Admin>) -> Result<()> {
        let record = |details| Admin { action: action.into(), who: self.actor.clone(), ..details };
        let drafts: Vec<_> = all.map(|details| Draft::of(Kind::Admin, &record(details))).collect();
        Ok(self
            .writer()?
            .append(|append| drafts.iter().try_for_each(|it| append.push(it).map(drop)))?)
    }

    /// Reads the index together with a chain that is at least as new. A damaged index is rebuilt.
    fn read<T>(&mut self, work: impl Fn(&View, &Snapshot, &Config) -> Result<T>) -> Result<T> {
        self.read_through(Index::view, work)
    }

    /// As [`Self::read`], with the text index open too.
    fn read_with_text<T>(
        &mut self,
        work: impl Fn(&View, &Snapshot, &Config) -> Result<T>,
    ) -> Result<T> {
        self.read_through(Index::view_with_text, work)
    }

    /// As [`Self::read`], with as much of the index as a query needs.
    fn read_for<T>(
        &mut self,
        query: &Query,
        work: impl Fn(&View, &Snapshot, &Config) -> Result<T>,
    ) -> Result<T> {
        if query.has_words() { self.read_with_text(work) } else { self.read(work) }
    }

    fn read_through<T>(
        &mut self,
        open: fn(&Index) -> Result<View<'_>>,
        work: impl Fn(&View, &Snapshot, &Config) -> Result<T>,
    ) -> Result<T> {
        let attempt = |log: &Self| {
            let view = open(&log.index)?;
            let chain = log.store.snapshot()?;
            // Until the index has taken in an erasure, the erased records would look tampered with.
            let unindexed = view.state()?.position..chain.end()?;
            if chain.last_erasure()?.is_some_and(|at| unindexed.contains(&at)) {
                return Ok(None);
            }
            work(&view, &chain, &log.config).map(Some)
        };
        let mut rebuilt = false;
        loop {
            match attempt(self) {
                Ok(Some(answer)) => return Ok(answer),
                Ok(None) => {}
                Err(error)
                    if Index::is_damage(&error) && !std::mem::replace(&mut rebuilt, true) =>
                {
                    self.index.discard(&self.store, &error)?;
                }
                Err(error) => return Err(error),
            }
            self.index.refresh(&self.store)?;
        }
    }

    /// The correlation id of the run that a correlation id, a trace id or a prefix names.
    pub fn resolve(&mut self, name: &str) -> Result<String> {
        let found = self.read(|view, chain, _| {
            let found = view.resolve(name)?;
            if found.iter().any(|id| id == name) {
                return Ok(found);
            }
            // The chain knows a sealed run even if the index has lost it, and a renamed one too.
            let mut id = name.to_owned();
            let mut seen = BTreeSet::new();
            while let Some((_, latest)) =
                chain.seals(&id)?.pop().filter(|_| seen.insert(id.clone()))
            {
                if latest.successor.is_empty() {
                    return Ok(vec![id]);
                }
                id = latest.successor;
            }
            Ok(if found.is_empty() && id != name { view.resolve(&id)? } else { found })
        })?;
        only_run(name, found)
    }

    /// Reads a query for work that must not reach further than was meant: a run's whole id stands
    /// for that run, and not for every run that mentions it.
    pub fn narrow(&mut self, query: &str) -> Result<Query> {
        let name = query.trim();
        let is_id = self.read(|view, _, _| Ok(view.resolve(name)?.iter().any(|id| id == name)))?;
        let query = if is_id { Query::run(name) } else { Query::parse(query)? };
        self.check_text_for(&query)?;
        Ok(query)
    }

    /// As [`Self::narrow`], but what no run has as text may be a trace id, or the start of one id.
    pub fn narrow_or_name(&mut self, text: &str) -> Result<Query> {
        let search = Search { query: self.narrow(text)?, limit: Some(1), ..Search::default() };
        if !self.find_ids(&search)?.is_empty() {
            return Ok(search.query);
        }
        let named = self.read(|view, _, _| view.resolve(text.trim()))?;
        Ok(if let [id] = &named[..] { Query::run(id) } else { search.query })
    }

    /// Rebuilds a text index with damage that a search would pass over, missing runs.
    pub fn check_text_for(&mut self, query: &Query) -> Result<()> {
        self.read_for(query, |view, _, _| view.check_text())
    }

    /// Text that a person gave us to keep, with the ingest masks applied.
    fn storable(&self, what: &str, text: &str) -> Result<String> {
        ensure!(!text.trim().is_empty(), Mistake::new(format!("the {what} is empty")));
        ensure!(
            text.len() <= limits::NOTE_BYTES,
            Mistake::new(format!(
                "the {what} is longer than the limit of {} bytes",
                limits::NOTE_BYTES
            ))
        );
        // With no tags, by which whoever wrote the text could test a guess at a card.
        Ok(Masker::for_ingest(&self.config)?.text(text).into_owned())
    }
}

fn opened<'w>(
    writer: &'w mut Option<Writer>,
    location: &Location,
) -> Result<&'w mut Writer, store::Error> {
    Ok(match writer {
        Some(writer) => writer,
        None => writer.insert(Writer::open(location)?),
    })
}

fn only_run(name: &str, mut found: Vec<String>) -> Result<String> {
    match found.len() {
        0 => bail!(Mistake::new(format!(
            "there is no run `{name}`; `runproof runs` lists and searches them"
        ))),
        1 => Ok(found.remove(0)),
        _ => {
            let some = found.join(", ");
            bail!(Mistake::new(format!(
                "`{name}` fits several runs, among them {some}; give the whole id"
            )))
        }
    }
}

/// Who is acting, by their own account: the chain cannot check it.
pub fn actor() -> String {
    let named = ["RUNPROOF_USER", "USER", "LOGNAME"]
        .iter()
        .find_map(|name| crate::text::non_empty(&std::env::var(name).ok()?));
    named.unwrap_or_else(|| "unknown".to_owned())
}
