//! The index: data derived from the chain. It says which records form which run, and holds a table
//! of runs and their text.
//!
//! Removing it loses nothing. Any process may advance it, in short transactions. One that cannot,
//! because the media are read-only or the lock is not to be had, advances a private copy instead.

mod backlog;
mod buckets;
mod candidates;
mod claims;
mod compact;
mod compare;
mod content;
mod deferred;
mod drafts;
mod extent;
mod facets;
mod facts;
mod files;
mod follow;
mod forget;
mod imports;
mod ledgers;
mod links;
mod lookup;
mod memory;
mod numbers;
mod pass;
mod positions;
mod query;
mod reconcile;
mod repeats;
mod samples;
mod schedule;
mod sealing;
mod search;
mod settle;
mod setups;
mod strays;
mod summarise;
mod tables;
mod terms;
mod text;
mod trace_groups;
mod turns;
mod view;
mod words;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use rusqlite::{ErrorCode, Transaction, TransactionBehavior};

pub use buckets::Bucket;
pub use compare::{Contribution, Depth, Regrouping};
pub use content::Texts;
pub use facets::{FacetSet, Field};
pub use files::remove_all;
pub use ledgers::Reconciled;
pub use query::{Query, Snippet, TermSpec};
pub use samples::{Revision, Sampled};
pub use schedule::Diverged;
pub use sealing::{Sealed, Sizes};
pub use search::{Hit, Search, Sort, Totals};
pub use setups::SetupRow;
pub use tables::{Jump, Located, RunNumber, RunRow};
pub use trace_groups::grouping_key_of;
pub use turns::{EarlierRun, Turn};
pub use view::{Progress, View};

use crate::chain::Position;
use crate::config::Config;
use crate::store::Store;
use files::Files;
use pass::Pass;
use schedule::Pace;

/// How often the text index is committed during a long catch-up.
/// Each commit makes a segment, and merging them is much of its cost.
const TEXT_COMMIT_INTERVAL: Duration = Duration::from_secs(3);
/// Under a light load, changed runs gather for this long. Until then a search reads them itself.
const TEXT_PAUSE: Duration = Duration::from_millis(900);
/// The longest round that still counts as a light load. After a longer one the text is written at
/// once, before its records leave the cache.
const TEXT_DELAY: Duration = Duration::from_millis(100);

/// Which parts of the index are brought up to date.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Update {
    Tables,
    TablesAndText,
}

/// An open index, which can be read and brought up to date with the chain.
pub struct Index {
    files: Files,
    config: Config,
    text_committed: Option<Instant>,
}

impl Index {
    /// Opens the index for these settings, or starts one. It may be behind the chain.
    pub fn open(store: &Store, config: &Config) -> Result<Self> {
        Ok(Self {
            files: Files::open(&store.location().dir, config)?,
            config: config.clone(),
            text_committed: None,
        })
    }

    /// How far the index is, without making or changing it.
    pub fn progress(store: &Store, config: &Config) -> Progress {
        let read = |files: Files| View::with_text(&files)?.progress();
        Files::open_existing(&store.location().dir, config).and_then(read).unwrap_or_default()
    }

    /// The tables as of one moment.
    pub fn view(&self) -> Result<View<'_>> {
        View::of_tables(&self.files)
    }

    /// The tables and the text index as of one moment, which a search for words needs.
    pub fn view_with_text(&self) -> Result<View<'_>> {
        View::with_text(&self.files)
    }

    /// Takes in everything that was acknowledged before the call.
    pub fn refresh(&mut self, store: &Store) -> Result<()> {
        let target = store.snapshot()?.end()?;
        match self.with_recovery(store, |index| {
            index.advance(store, Pace::Through(target), Update::TablesAndText, &|| false)
        }) {
            // On a full disk the text cannot be written, and a search reads what it lacks.
            Err(error) if error.is::<tantivy::TantivyError>() => self
                .with_recovery(store, |index| {
                    index.advance(store, Pace::Through(target), Update::Tables, &|| false)
                }),
            outcome => outcome,
        }
    }

    /// As [`Self::refresh`], but for the text, and for large traces and runs. Gives the position
    /// up to which it did, for [`Tables::backlog_bears_on`](tables::Tables::backlog_bears_on).
    pub fn refresh_lightly(&mut self, store: &Store) -> Result<Position> {
        let target = store.snapshot()?.end()?;
        self.with_recovery(store, |index| {
            index.advance(store, Pace::Lightly(target), Update::Tables, &|| false)
        })?;
        Ok(target)
    }

    /// Reads the large runs that passes have put off, as far as they have had their rest.
    pub fn read_deferred(&mut self, store: &Store, interrupted: &dyn Fn() -> bool) -> Result<()> {
        self.with_recovery(store, |index| {
            let rested = index.view()?.deferred_and_rested()?;
            for run in rested.into_iter().take_while(|_| !interrupted()) {
                deferred::read(run, &index.files, store, &index.config)?;
                // At once, or whoever next writes the text would have to wait for all of this run's.
                if let Some(mut writer) = text::Writer::if_behind(&index.files)? {
                    writer.catch_up(&*index.view()?, store)?;
                    writer.finish()?;
                }
            }
            Ok(())
        })
    }

    /// Gives back the room of the write-ahead log, unless somebody is in the way.
    pub fn release_space(&self) -> Result<()> {
        self.files.remove_older()?;
        self.files.try_to_empty_log().map(drop)
    }

    /// Takes in what is worth taking in now, leaving traces that are still arriving for later.
    pub fn keep_up(&mut self, store: &Store, interrupted: &dyn Fn() -> bool) -> Result<()> {
        self.with_recovery(store, |index| {
            index.advance(store, Pace::Steady, Update::TablesAndText, interrupted)
        })
    }

    /// Why a copy in memory stands in for the index on disk, if one does.
    pub fn fault(&self) -> Option<&str> {
        self.files.fault.as_deref()
    }

    /// Whether erased content may still linger in some file of the store.
    pub fn is_unscrubbed(&self) -> Result<bool> {
        Ok(self.view()?.state()?.unscrubbed)
    }

    /// Reads every file of the text index, which a search does not, and throws the index away if
    /// one is damaged.
    pub fn discard_if_damaged(&mut self, store: &Store) -> Result<()> {
        match self.view_with_text().and_then(|view| view.check_text()) {
            Err(damage) if Self::is_damage(&damage) => self.discard(store, &damage),
            checked => checked,
        }
    }

    /// Throws the index away. The next refresh builds it again.
    pub fn discard(&mut self, store: &Store, damage: &anyhow::Error) -> Result<()> {
        tracing::warn!("the index cannot be used, so it is being rebuilt: {damage:#}");
        self.files.remove()?;
        self.files = Files::open(&store.location().dir, &self.config)?;
        Ok(())
    }

    /// Whether an error means that the index, and not the chain, cannot be read.
    pub fn is_damage(error: &anyhow::Error) -> bool {
        let in_database = error
            .downcast_ref::<rusqlite::Error>()
            .is_some_and(|error| !files::is_unwritable(error));
        in_database
            || error.is::<Diverged>()
            || error.is::<serde_json::Error>()
            || error.is::<text::Damaged>()
    }

    /// Rebuilds an index that is damaged or follows another history, and goes private if need be.
    fn with_recovery(
        &mut self,
        store: &Store,
        work: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if !self.files.is_current() {
            self.files = Files::open(&store.location().dir, &self.config)?;
        }
        match work(self) {
            Err(error) if Self::is_damage(&error) => self.discard(store, &error)?,
            Err(error) if error.downcast_ref().is_some_and(files::is_unwritable) => {
                self.files = self.files.private_copy()?.because_of(&error)
            }
            outcome => return outcome,
        }
        work(self)
    }

    fn advance(
        &mut self,
        store: &Store,
        pace: Pace,
        update: Update,
        interrupted: &dyn Fn() -> bool,
    ) -> Result<()> {
        let mut text: Option<text::Writer> = None;
        let began = Instant::now();
        let mut committed = Instant::now();
        loop {
            let has_work = Pass::has_work(&self.files.db, &store.snapshot()?, pace)?;
            if has_work {
                let transaction = match Transaction::new_unchecked(
                    &self.files.db,
                    TransactionBehavior::Immediate,
                ) {
                    // Whoever has the lock is doing this very work.
                    Err(error)
                        if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                            && pace == Pace::Steady =>
                    {
                        break;
                    }
                    begun => begun?,
                };
                Pass::begin(&self.files, &store.snapshot()?, &self.config)?.run(pace)?;
                transaction.commit()?;
            } else if let Pace::Through(_) = pace {
                let mut deferred = BTreeSet::from_iter(self.view()?.deferred()?);
                while let Some(run) = deferred.pop_first() {
                    deferred.extend(deferred::read(run, &self.files, store, &self.config)?);
                }
            }
            let is_pausing = pace == Pace::Steady
                && began.elapsed() < TEXT_DELAY
                && self.text_committed.is_some_and(|at| at.elapsed() < TEXT_PAUSE);
            if update == Update::TablesAndText && text.is_none() && !is_pausing {
                text = text::Writer::if_behind(&self.files)?;
            }
            if let Some(writer) = &mut text {
                let view = self.view()?;
                writer.catch_up(&view, store)?;
            }
            if !has_work || interrupted() {
                break;
            } else if committed.elapsed() > TEXT_COMMIT_INTERVAL {
                // Letting go also gives an erasure its turn.
                text.take().map(text::Writer::finish).transpose()?;
                committed = Instant::now();
            }
        }
        if let Some(writer) = text {
            writer.finish()?;
            self.text_committed = Some(Instant::now());
        }
        Ok(())
    }

    /// Leaves no erased text in the index's files. `scrub_chain` does the same for the chain's,
    /// and only then is the erasure noted as finished.
    pub fn scrub(&mut self, store: &Store, scrub_chain: impl FnOnce() -> Result<()>) -> Result<()> {
        self.refresh(store)?;
        anyhow::ensure!(
            self.files.is_shared(),
            "the index cannot be written, so it may still hold erased text"
        );
        let mut writer = text::Writer::waiting(&self.files)?;
        let view = self.view()?;
        let scrubbed_to = view.state()?.position;
        writer.catch_up(&view, store)?;
        drop(view);
        writer.purge()?;
        self.files.remove_others()?;
        scrub_chain()?;
        self.files.empty_log()?;
        // A later erasure may have been taken in meanwhile, and is not finished by this one.
        if store.snapshot()?.last_erasure()?.is_none_or(|position| position < scrubbed_to) {
            self.files.db.execute("UPDATE state SET unscrubbed = 0", [])?;
        }
        Ok(())
    }
}
