//! The chain in SQLite or PostgreSQL, and the only SQL that touches it.
//!
//! Any process may read or append. A [`Writer`]'s success means on disk, chained and signed.

mod append;
mod arrangement;
mod batch;
mod block;
mod cache;
mod copy;
mod engine;
mod erase;
mod error;
mod frame;
mod head;
mod keyfile;
mod lookahead;
mod lookup;
mod pack;
mod packing;
mod prove;
mod queue;
mod read;
mod rows;
mod snapshot;
mod space;
mod tree;
mod verify;
mod writer;
mod written;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use append::Append;
pub use batch::{Batch, Stored};
pub use engine::{Target, immutable_uri, patience, try_to_empty_log, use_write_ahead_log};
pub use error::{Error, Result};
pub use head::Head;
pub use packing::Threshold;
pub use queue::Queue;
pub use snapshot::Snapshot;
pub use space::Rewrite;
pub use tree::Tree;
pub use writer::Writer;

use crate::chain::Position;
use crate::chain::format::admin::Action;
use engine::{Engine, Mode};

/// Where a store and its private key are.
#[derive(Clone, Debug)]
pub struct Location {
    /// Holds the index and the settings, and the chain too unless that is in PostgreSQL.
    pub dir: PathBuf,
    pub key: PathBuf,
    pub postgres: Option<Arc<Target>>,
    /// Shared by all connections that are opened from this value or its clones.
    written: Arc<written::Written>,
}

impl Location {
    /// The key is in the store's folder unless another place is given.
    pub fn new(dir: PathBuf, key: Option<PathBuf>) -> Self {
        let key = key.unwrap_or_else(|| dir.join("signing.key"));
        Self { key, dir, postgres: None, written: Arc::default() }
    }

    pub fn in_postgres(self, target: Target) -> Self {
        Self { postgres: Some(Arc::new(target)), ..self }
    }

    /// Whether the folder once held a chain.
    /// An index is made only after a chain, so one without a chain means that the chain was lost.
    fn was_used(&self) -> bool {
        self.dir.join("index").is_dir() && self.key.exists()
    }

    pub fn database(&self) -> PathBuf {
        self.dir.join("chain.db")
    }

    /// Whether writing this file would spoil the store, its key or its settings.
    pub fn owns(&self, path: &Path) -> bool {
        let real = |path: &Path| {
            Some(
                std::path::absolute(path)
                    .ok()?
                    .parent()?
                    .canonicalize()
                    .ok()?
                    .join(path.file_name()?),
            )
        };
        let Some((path, dir)) = real(path).zip(self.dir.canonicalize().ok()) else { return false };
        let first = path.strip_prefix(dir).ok().and_then(|within| within.iter().next()?.to_str());
        first.is_some_and(|name| {
            name.starts_with("chain.db") || name == "index" || name == crate::config::DEFAULT_NAME
        }) || [real(&self.key), self.key.canonicalize().ok()].contains(&Some(path))
    }
}

impl std::fmt::Display for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.postgres {
            Some(target) => target.fmt(f),
            None => self.dir.display().fmt(f),
        }
    }
}

/// A connection for reading. It needs neither the private key nor writable media.
pub struct Store {
    location: Location,
    engine: Engine,
    cache: RefCell<cache::Cache>,
    /// The store's folder, locked, while this connection leads.
    lead: RefCell<Option<std::fs::File>>,
}

impl Store {
    /// Opens an existing store. Nothing is created.
    pub fn open(location: &Location) -> Result<Self> {
        Ok(Self::over(location, Engine::open(location)?))
    }

    fn over(location: &Location, engine: Engine) -> Self {
        Self {
            location: location.clone(),
            engine,
            cache: RefCell::default(),
            lead: RefCell::default(),
        }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The chain as it is now. Hold it briefly: the write-ahead log cannot be reused meanwhile.
    pub fn snapshot(&self) -> Result<Snapshot<'_>> {
        Snapshot::begin(self, Mode::Read)
    }

    /// The position of the newest record of one action, by one query.
    pub fn latest(&self, action: Action) -> Result<Option<Position>> {
        Ok(snapshot::candidates(&self.engine, lookup::of_action(action), 1)?.pop())
    }

    /// Whether this is the one connection, of all that ask, that is to seal, expire and alert.
    /// When it ends, another is.
    pub fn leads(&self) -> Result<bool> {
        if let Some(mut postgres) = self.engine.postgres() {
            return postgres.leads();
        }
        let dir = &self.location.dir;
        let mut lead = self.lead.borrow_mut();
        if lead.is_none() {
            let folder = std::fs::File::open(dir).map_err(Error::io("open", dir))?;
            // Where there are no such locks, every server leads, which is only wasteful.
            *lead = (!matches!(folder.try_lock(), Err(std::fs::TryLockError::WouldBlock)))
                .then_some(folder);
        }
        Ok(lead.is_some())
    }

    /// Fails, and gives up the lead, if this node of several lacks the key that is now in force.
    pub fn check_key(&self) -> Result<()> {
        if self.engine.postgres().is_none() {
            return Ok(());
        }
        let public = self.snapshot()?.head()?.lineage.current().cloned();
        let found = public
            .iter()
            .try_for_each(|key| keyfile::signer_for(&self.location.key, key).map(drop));
        found.inspect_err(|_| self.engine.postgres().iter_mut().for_each(|it| it.resign()))
    }

    /// What the chain takes outside the store's folder.
    pub fn bytes_elsewhere(&self) -> Result<u64> {
        self.engine.postgres().map_or(Ok(0), |mut postgres| postgres.bytes())
    }

    /// Lets go of the records that were fetched, so that the next reader reads them again.
    pub fn release_all(&self) {
        self.cache.borrow_mut().release_all();
    }

    /// Gives back the memory of cached blocks and packs.
    pub fn clear_cache(&self) {
        self.cache.borrow_mut().clear();
    }
}
