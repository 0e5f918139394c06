//! Opens `chain.db`, and brings its schema up to date.

use std::cell::Cell;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use rusqlite::{Connection, ErrorCode, OpenFlags, params_from_iter};

use super::{Mode, Row};
use crate::files::{private_dir, private_file, sync_parent};
use crate::store::{Error, Location, Result};

/// Migrations are only ever added. SQLite's `user_version` counts those applied.
const MIGRATIONS: &[&str] = &[
    include_str!("../../../schema/chain/0001.sql"),
    include_str!("../../../schema/chain/0002.sql"),
    include_str!("../../../schema/chain/0003.sql"),
];
const FORMAT: u32 = MIGRATIONS.len() as u32;
const APPLICATION_ID: i32 = i32::from_be_bytes(*b"rnpf");
/// The write-ahead log is cut back to this size once it has been copied into the database.
const WAL_KEPT_BYTES: i64 = 16 * 1024 * 1024;
const OPENING_WAIT: Duration = Duration::from_secs(10);

/// A busy handler that retries until `wait` has passed, by the clock: on a loaded machine a sleep
/// lasts longer than it was asked to. SQLite's own backs off to one try in 100 ms, and so seldom
/// finds the gaps between a busy receiver's commits.
pub fn patience(wait: Duration) -> impl Fn(i32) -> bool + Send + 'static {
    let began = Cell::new(Instant::now());
    move |tries| {
        if tries == 0 {
            began.set(Instant::now());
        }
        std::thread::sleep(Duration::from_millis(1));
        began.get().elapsed() < wait
    }
}

/// Copies a database's write-ahead log into it, and cuts the log to nothing. False if others were
/// still in the way after `wait`, for which all its writers wait too.
pub fn try_to_empty_log(database: &Path, wait: Duration) -> Result<bool> {
    let mut connection = Connection::open_with_flags(database, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
    connection.execute_batch("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")?;
    connection.busy_handler(Some(patience(wait)))?;
    let is_busy = |sql| connection.query_row(sql, [], |row| row.get::<_, bool>(0));
    // Most of the copying needs no lock.
    is_busy("PRAGMA wal_checkpoint(PASSIVE)")?;
    Ok(!is_busy("PRAGMA wal_checkpoint(TRUNCATE)")?)
}

pub(super) fn open(location: &Location) -> Result<Connection> {
    let path = location.database();
    check_not_lost(location)?;
    if !path.try_exists().or_else(not_a_folder).map_err(Error::io("read", &path))? {
        return Err(Error::NoStore(location.to_string()));
    }
    let (connection, format) = match connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE, &path) {
        Err(Error::ReadOnly | Error::Disk(_) | Error::Database(_)) if !has_pending_log(&path) => {
            // On read-only media SQLite cannot make its shared memory file, and nothing can change.
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI;
            connect(&immutable_uri(&path), flags, &path)?
        }
        other => other?,
    };
    if format == 0 { Err(Error::NoStore(location.to_string())) } else { Ok(connection) }
}

pub(super) fn open_or_create(location: &Location) -> Result<Connection> {
    let path = location.database();
    check_not_lost(location)?;
    if !path.exists() {
        private_dir(&location.dir)
            .and_then(|()| sync_parent(&location.dir))
            .map_err(Error::io("create", &location.dir))?;
        private_file(&path)
            .and_then(|()| sync_parent(&path))
            .map_err(Error::io("create", &path))?;
    }
    let (connection, format) = connect(&path, OpenFlags::SQLITE_OPEN_READ_WRITE, &path)?;
    if format == 0 {
        // Only an empty file can be told to give back the room that it frees.
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL")?;
        use_write_ahead_log(&connection)?;
    }
    Ok(connection)
}

fn check_not_lost(location: &Location) -> Result<()> {
    let path = location.database();
    if location.was_used() && !path.metadata().is_ok_and(|file| file.len() > 0) {
        return Err(Error::Lost(path.display().to_string()));
    }
    Ok(())
}

pub(super) fn format(connection: &Connection) -> Result<u32> {
    Ok(connection.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

pub(super) fn migrate(connection: &Connection, applied: u32) -> Result<()> {
    for (migration, format) in MIGRATIONS.iter().zip(1..).skip(applied as usize) {
        connection.execute_batch(migration)?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", format)?;
    }
    Ok(())
}

pub(super) fn set_wait(connection: &mut Connection, wait: Duration) -> Result<()> {
    Ok(connection.busy_handler(Some(patience(wait)))?)
}

pub(super) fn begin(connection: &Connection, mode: Mode) -> Result<()> {
    if mode == Mode::Write && connection.is_readonly(rusqlite::MAIN_DB)? {
        return Err(Error::ReadOnly);
    }
    let sql = if mode == Mode::Write { "BEGIN IMMEDIATE" } else { "BEGIN" };
    Ok(connection.prepare_cached(sql)?.execute([]).map(drop)?)
}

pub(super) fn each(
    connection: &Connection,
    sql: &str,
    parameters: &[ValueRef],
    visit: impl FnMut(&Row) -> Result<bool>,
) -> Result<()> {
    each_for_each(connection, sql, [parameters].into_iter(), visit)
}

/// Runs one query with each set of parameters, for as long as `visit` says true.
pub(super) fn each_for_each<'v>(
    connection: &Connection,
    sql: &str,
    sets: impl Iterator<Item: AsRef<[ValueRef<'v>]>>,
    mut visit: impl FnMut(&Row) -> Result<bool>,
) -> Result<()> {
    /// No table or query of the chain has more.
    const MOST_COLUMNS: usize = 3;
    let mut sets = sets.peekable();
    if sets.peek().is_none() {
        return Ok(());
    }
    let mut statement = connection.prepare_cached(sql)?;
    let columns = statement.column_count().min(MOST_COLUMNS);
    for parameters in sets {
        let mut rows = statement.query(params_from_iter(parameters.as_ref()))?;
        while let Some(row) = rows.next()? {
            let mut values = [ValueRef::Null; MOST_COLUMNS];
            for (at, value) in values.iter_mut().enumerate().take(columns) {
                *value = row.get_ref(at)?;
            }
            if !visit(&Row(&values[..columns]))? {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Opens a database without locks or side files, on the promise that nothing can change it.
pub fn immutable_uri(path: &Path) -> std::path::PathBuf {
    let escaped =
        path.to_string_lossy().replace('%', "%25").replace('?', "%3f").replace('#', "%23");
    format!("file:{escaped}?immutable=1").into()
}

fn not_a_folder(error: io::Error) -> io::Result<bool> {
    if error.kind() == io::ErrorKind::NotADirectory { Ok(false) } else { Err(error) }
}

fn has_pending_log(path: &Path) -> bool {
    path.with_extension("db-wal").metadata().is_ok_and(|log| log.len() > 0)
}

/// Gives the store's format too, which is 0 if nothing was ever committed to it.
fn connect(target: &Path, flags: OpenFlags, path: &Path) -> Result<(Connection, u32)> {
    let mut connection =
        Connection::open_with_flags(target, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    connection.busy_handler(Some(patience(OPENING_WAIT)))?;
    let identity = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| {
            Ok((
                row.get::<_, i32>(0)?,
                row.get::<_, i32>(1)?.cast_unsigned(),
                row.get::<_, i64>(2)?,
            ))
        },
    );
    let format = match identity {
        Ok((0, 0, 0)) => 0,
        Ok((APPLICATION_ID, format @ 1..=FORMAT, _)) => format,
        Ok((APPLICATION_ID, found @ 1.., _)) => {
            return Err(Error::NewerFormat {
                store: path.display().to_string(),
                found,
                supported: FORMAT,
            });
        }
        Err(error) if error.sqlite_error_code() != Some(ErrorCode::NotADatabase) => {
            return Err(error.into());
        }
        _ => return Err(Error::NotAStore(path.display().to_string())),
    };
    // secure_delete is always on because splitting a page leaves copies of its rows behind.
    connection.execute_batch(&format!(
        "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;
         PRAGMA journal_size_limit = {WAL_KEPT_BYTES};"
    ))?;
    connection.set_prepared_statement_cache_capacity(48);
    // Otherwise SQLite plans a statement anew whenever a value that might change the plan is bound.
    connection.set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    Ok((connection, format))
}

/// SQLite does not call the busy handler when two processes change the journal mode at once.
pub fn use_write_ahead_log(connection: &Connection) -> Result<()> {
    let goes_on = patience(OPENING_WAIT);
    for tries in 0.. {
        match connection.pragma_update(None, "journal_mode", "WAL").map_err(Error::from) {
            Err(Error::Busy) if goes_on(tries) => {}
            outcome => return outcome,
        }
    }
    Err(Error::Busy)
}
