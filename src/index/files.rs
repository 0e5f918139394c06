//! Where an index lives. Each version and configuration has a folder of its own, so processes with
//! different settings do not undo each other's work.

use std::cell::RefCell;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use super::drafts::Drafts;
use super::memory::{Confirmed, ProvedEffects};
use crate::chain::{self, hash};
use crate::config::{Config, limits};
use crate::files::{private_dir, private_file};
use crate::store::patience;

const SCHEMA: &str = include_str!("../../schema/index.sql");
/// The version of the index's format.
/// Raise it when the same records would give another index. Every release rebuilds anyway.
const VERSION: u32 = 11;
/// How long to wait for another process's pass before advancing a private copy.
const LOCK_WAIT: Duration = Duration::from_secs(3);
/// A private copy is given up after this long, in case the shared index can be used again.
const PRIVATE_LIFETIME: Duration = Duration::from_secs(30);
const FOLDER: &str = "index";

/// An index's open database and its folder.
pub(super) struct Files {
    pub db: Connection,
    /// Drafts of first seals.
    /// They refer to this database's run numbers and generation, and so go with it.
    pub drafts: RefCell<Drafts>,
    /// The same holds for what searches have confirmed, and for the effects that were proved.
    pub confirmed: RefCell<Confirmed>,
    pub proved_effects: RefCell<ProvedEffects>,
    /// Why this is a private copy, unless another process merely had the lock.
    pub fault: Option<String>,
    dir: PathBuf,
    sharing: Sharing,
}

/// What to do when the index does not exist yet.
#[derive(Clone, Copy, PartialEq, Eq)]
enum IfMissing {
    Create,
    Fail,
}

/// Whether the database is the file that all processes use, or a copy in memory.
enum Sharing {
    /// The inode tells when someone has removed or replaced the file.
    Shared { inode: u64 },
    /// After `generation`, this copy's changes and the shared index's are not the same.
    Private { since: Instant, generation: i64 },
}

/// Whether the fault is in our means to write, and not in what is written.
pub(super) fn is_unwritable(error: &rusqlite::Error) -> bool {
    use ErrorCode::*;
    matches!(
        error.sqlite_error_code(),
        Some(DatabaseBusy | ReadOnly | CannotOpen | DiskFull | SystemIoFailure | PermissionDenied)
    )
}

/// Removes every index of a store.
pub fn remove_all(store: &Path) -> Result<()> {
    remove(&store.join(FOLDER))
}

fn remove(dir: &Path) -> Result<()> {
    // Another process may be writing into it, so it is first moved out of that one's way.
    let doomed = dir.with_extension(format!("removed-{}", hex::encode(chain::random::<4>())));
    let removal = |doomed: &Path| {
        if doomed.is_dir() { std::fs::remove_dir_all(doomed) } else { std::fs::remove_file(doomed) }
    };
    match std::fs::rename(dir, &doomed).and_then(|()| removal(&doomed)) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", dir.display()))
        }
        _ => Ok(()),
    }
}

impl Files {
    fn dir(store: &Path, config: &Config) -> PathBuf {
        let release = env!("CARGO_PKG_VERSION").replace('.', "_");
        store.join(FOLDER).join(format!("{release}-{VERSION}-{}", config.reading_fingerprint()))
    }

    pub fn open(store: &Path, config: &Config) -> Result<Self> {
        let dir = Self::dir(store, config);
        let shared = Self::shared(&dir, IfMissing::Create).or_else(|error| {
            let damaged =
                error.downcast_ref::<rusqlite::Error>().is_some_and(|error| !is_unwritable(error));
            if damaged {
                remove(&dir).and_then(|()| Self::shared(&dir, IfMissing::Create))
            } else {
                Err(error)
            }
        });
        shared.or_else(|error| {
            Ok(Self::copy_of_frozen(&dir).or_else(|_| Self::empty(dir))?.because_of(&error))
        })
    }

    pub fn open_existing(store: &Path, config: &Config) -> Result<Self> {
        let dir = Self::dir(store, config);
        Self::shared(&dir, IfMissing::Fail).or_else(|_| Self::copy_of_frozen(&dir))
    }

    fn shared(dir: &Path, if_missing: IfMissing) -> Result<Self> {
        let path = dir.join("runs.db");
        if if_missing == IfMissing::Create && !path.exists() {
            private_dir(dir)?;
            private_file(&path)?;
        }
        let inode = path.metadata()?.ino();
        let mut db = Connection::open_with_flags(
            &path,
            OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX,
        )?;
        db.busy_handler(Some(patience(LOCK_WAIT)))?;
        // The text index must never be ahead of this file, so commits are synced here too.
        db.execute_batch("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 16777216;")?;
        if if_missing == IfMissing::Create && !has_schema(&db)? {
            crate::store::use_write_ahead_log(&db)?;
            create_schema(&db)?;
        }
        Self::over(db, dir.to_owned(), Sharing::Shared { inode })
    }

    /// An index with nothing in it, in memory.
    pub fn empty(dir: PathBuf) -> Result<Self> {
        let db = Connection::open_in_memory()?;
        create_schema(&db)?;
        Self::over(db, dir, Sharing::Private { since: Instant::now(), generation: 0 })
    }

    /// Copies the index into memory from read-only media, where SQLite
    /// cannot open the file in the usual way.
    fn copy_of_frozen(dir: &Path) -> Result<Self> {
        let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
        Self::copy(
            &Connection::open_with_flags(crate::store::immutable_uri(&dir.join("runs.db")), flags)?,
            dir,
        )
    }

    pub fn private_copy(&self) -> Result<Self> {
        Self::copy(&self.db, &self.dir)
    }

    pub fn because_of(self, error: &anyhow::Error) -> Self {
        let code = error.downcast_ref().and_then(rusqlite::Error::sqlite_error_code);
        let fault = format!("cannot write {}: {error:#}", self.dir.display());
        Self { fault: (code != Some(ErrorCode::DatabaseBusy)).then_some(fault), ..self }
    }

    fn copy(source: &Connection, dir: &Path) -> Result<Self> {
        let mut db = Connection::open_in_memory()?;
        if rusqlite::backup::Backup::new(source, &mut db)?.step(-1)?
            != rusqlite::backup::StepResult::Done
        {
            bail!("the index in {} is locked", dir.display());
        }
        let generation = db.query_row("SELECT generation FROM state", [], |row| row.get(0))?;
        Self::over(db, dir.to_owned(), Sharing::Private { since: Instant::now(), generation })
    }

    fn over(db: Connection, dir: PathBuf, sharing: Sharing) -> Result<Self> {
        db.set_prepared_statement_cache_capacity(128);
        // Otherwise SQLite plans a statement anew whenever a value that might change the plan is bound.
        db.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        db.query_row("SELECT epoch FROM state", [], |_| Ok(()))?;
        let (drafts, confirmed, proved_effects) = Default::default();
        Ok(Self { db, drafts, confirmed, proved_effects, fault: None, dir, sharing })
    }

    /// Cuts the write-ahead log to nothing, unless somebody is in the way.
    pub fn try_to_empty_log(&self) -> Result<bool> {
        const WAIT: Duration = Duration::from_millis(200);
        Ok(self.is_shared() && crate::store::try_to_empty_log(&self.dir.join("runs.db"), WAIT)?)
    }

    pub fn is_shared(&self) -> bool {
        matches!(self.sharing, Sharing::Shared { .. })
    }

    /// The generation at which a private copy was taken.
    pub fn copied_at(&self) -> Option<i64> {
        if let Sharing::Private { generation, .. } = self.sharing { Some(generation) } else { None }
    }

    pub fn is_current(&self) -> bool {
        match self.sharing {
            Sharing::Shared { inode } => {
                self.dir.join("runs.db").metadata().is_ok_and(|file| file.ino() == inode)
            }
            Sharing::Private { since, .. } => since.elapsed() < PRIVATE_LIFETIME,
        }
    }

    pub fn text_dir(&self) -> Result<PathBuf> {
        let epoch: String =
            self.db.prepare_cached("SELECT epoch FROM state")?.query_row([], |row| row.get(0))?;
        Ok(self.dir.join(format!("text-{}", hex::encode(epoch))))
    }

    pub fn remove(&self) -> Result<()> {
        remove(&self.dir)
    }

    /// Removes the indexes of other releases and settings, and whatever a crash left behind.
    pub fn remove_others(&self) -> Result<()> {
        let text = self.text_dir()?;
        let siblings = self.dir.parent().map(std::fs::read_dir).transpose()?.into_iter().flatten();
        for entry in siblings.chain(std::fs::read_dir(&self.dir)?) {
            let path = entry?.path();
            if path.is_dir() && path != self.dir && path != text {
                remove(&path)?;
            }
        }
        Ok(())
    }

    /// Removes the indexes of earlier versions, which an upgrade leaves behind.
    pub fn remove_older(&self) -> Result<()> {
        for entry in self.dir.parent().map(std::fs::read_dir).transpose()?.into_iter().flatten() {
            let entry = entry?;
            let name = entry.file_name();
            let version =
                name.to_str().and_then(|name| name.split('-').nth(1)?.parse::<u32>().ok());
            if version.is_some_and(|version| version < VERSION) {
                remove(&entry.path())?;
            }
        }
        Ok(())
    }

    pub fn empty_log(&self) -> Result<()> {
        let began = Instant::now();
        while self
            .db
            .query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |row| row.get::<_, bool>(0))?
        {
            if began.elapsed() > limits::COMMAND_BUSY_WAIT {
                bail!("another process keeps the index in use, so it may still hold erased text");
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        Ok(())
    }
}

fn has_schema(db: &Connection) -> rusqlite::Result<bool> {
    db.prepare("SELECT 1 FROM sqlite_schema")?.exists([])
}

fn create_schema(db: &Connection) -> rusqlite::Result<()> {
    let transaction = Transaction::new_unchecked(db, TransactionBehavior::Immediate)?;
    if !has_schema(db)? {
        db.execute_batch(SCHEMA)?;
        db.execute(
            "INSERT INTO state VALUES (1, ?1, 0, ?2, 0, 0, NULL, NULL)",
            (hex::encode(chain::random::<3>()), hash::NO_LINK),
        )?;
    }
    transaction.commit()
}
