//! One connection to PostgreSQL. It is made again, between transactions, whenever it was lost.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rusqlite::types::ValueRef;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};

use super::session::{Failure, Parameter, Session};
use super::{Mode, Row, Table, Target};
use crate::chain::Problem;
use crate::config::limits;
use crate::store::{Error, Result};

/// Migrations are only ever added, in step with SQLite's.
const MIGRATIONS: &[&str] = &[
    include_str!("../../../schema/postgres/0001.sql"),
    include_str!("../../../schema/postgres/0002.sql"),
    include_str!("../../../schema/postgres/0003.sql"),
];
/// Rows to insert are sent once they come to this much.
const PENDING_BYTES: usize = 16 * 1024 * 1024;
/// A row may be a block, so a page is short.
const FETCH: &str = "FETCH 256 FROM scan";
/// The second halves of the advisory locks' keys. The first is the schema's.
const WRITING: i32 = 1;
const LEADING: i32 = 2;
/// A receiver gives up a statement after this long, as when a commit waits for a replica that is gone.
const RECEIVER_PATIENCE: Duration = Duration::from_secs(30);
/// How long rewriting a table waits for those who use it. Meanwhile others wait behind it.
const REWRITE_WAIT: Duration = Duration::from_secs(10);
/// A leader that has asked nothing for this long is cut off, so that another can lead.
const LEADER_SILENCE: &str = "30s";

/// A connection to PostgreSQL that reconnects when it is lost, and sends inserts in bulk.
pub struct Postgres {
    target: Arc<Target>,
    session: Option<Session>,
    pub(super) wait: Duration,
    in_transaction: bool,
    /// By the statement that inserts them.
    pending: BTreeMap<&'static str, Vec<Column>>,
    pending_bytes: usize,
    /// After a fail-over the history may differ, so nothing that was read before can be relied on.
    pub has_reconnected: bool,
}

enum Column {
    Integers(Vec<i64>),
    Bytes(Vec<Vec<u8>>),
    Texts(Vec<String>),
}

fn open(target: &Target) -> Result<Session> {
    let session = Session::open(target)?;
    // Success must mean on disk, whatever the database's default.
    session.run(&format!(
        "SET search_path = \"{}\"; SELECT set_config('synchronous_commit', 'on', false)
         WHERE current_setting('synchronous_commit') = 'off'",
        target.schema
    ))?;
    Ok(session)
}

impl Postgres {
    pub(super) fn connect(target: &Arc<Target>) -> Result<Self> {
        Ok(Self {
            session: Some(open(target)?),
            target: Arc::clone(target),
            wait: limits::COMMAND_BUSY_WAIT,
            in_transaction: false,
            pending: BTreeMap::new(),
            pending_bytes: 0,
            has_reconnected: false,
        })
    }

    /// Outside a transaction, work that meets a dead connection is tried once more on a new one.
    fn with<T>(&mut self, work: impl Fn(&mut Session) -> Result<T, Failure>) -> Result<T> {
        for is_last in [self.in_transaction, true] {
            let session = match &mut self.session {
                Some(session) => session,
                None if self.in_transaction => break,
                None => {
                    self.has_reconnected = true;
                    self.session.insert(open(&self.target)?)
                }
            };
            session.transport.patience =
                (self.wait <= limits::RECEIVER_BUSY_WAIT).then_some(RECEIVER_PATIENCE);
            match work(session) {
                Err(error) if error.is_loss() => {
                    self.session = None;
                    if is_last {
                        return Err(Error::Unreachable(self.target.to_string(), error.explain()));
                    }
                }
                // It may be a former primary, which a new connection would pass over.
                Err(error) if error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION) => {
                    self.session = None;
                    return Err(Error::ReadOnly);
                }
                outcome => return Ok(outcome?),
            }
        }
        Err(Error::Unreachable(self.target.to_string(), "the connection was lost".to_owned()))
    }

    fn run(&mut self, sql: &str) -> Result<()> {
        self.flush()?;
        self.with(|session| session.run(sql))
    }

    fn lock(&self, purpose: i32) -> String {
        let hash = blake3::hash(self.target.schema.as_bytes());
        format!(
            "{}, {purpose}",
            i32::from_be_bytes(std::array::from_fn(|at| hash.as_bytes()[at])) & i32::MAX
        )
    }

    pub(super) fn format(&mut self) -> Result<u32> {
        // The search path passes over a schema that may not be used, which would look like none.
        let target = self.target.to_string();
        let schema = self.target.schema.clone();
        let sql = "SELECT 1 FROM pg_namespace WHERE nspname = ?1 AND NOT has_schema_privilege(oid, 'USAGE')";
        if !self.query_with(sql, &[&schema])?.is_empty() {
            let remedy = format!("the role needs GRANT USAGE ON SCHEMA {schema}");
            return Err(Error::Refused(target, remedy));
        }
        let sql = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema()";
        let tables = self.query(sql, &[])?;
        if tables.is_empty() {
            return Ok(0);
        } else if !tables.iter().any(|table| table.get::<_, &str>(0) == "format") {
            return Err(Error::NotAStore(self.target.to_string()));
        }
        let applied = self.query("SELECT applied FROM format", &[])?;
        let found =
            applied.first().and_then(|row| u32::try_from(row.try_get::<_, i64>(0).ok()?).ok());
        match found.ok_or_else(|| Error::NotAStore(self.target.to_string()))? {
            found if found as usize <= MIGRATIONS.len() => Ok(found),
            found => Err(Error::NewerFormat {
                store: self.target.to_string(),
                found,
                supported: MIGRATIONS.len() as u32,
            }),
        }
    }

    pub(super) fn migrate(&mut self, applied: u32) -> Result<()> {
        // Creating it needs a right that using it does not, even if it exists.
        if self.query("SELECT 1 WHERE current_schema() IS NOT NULL", &[])?.is_empty() {
            self.run(&format!("CREATE SCHEMA \"{}\"", self.target.schema))?;
        }
        for (migration, format) in MIGRATIONS.iter().zip(1..).skip(applied as usize) {
            self.run(&format!("{migration}; UPDATE format SET applied = {format}"))?;
        }
        Ok(())
    }

    pub(super) fn begin(&mut self, mode: Mode) -> Result<()> {
        let wait = self.wait;
        let sql = match mode {
            Mode::Read => "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY".to_owned(),
            // Each statement sees all that was committed before the lock was had. A receiver that
            // hangs while it has the lock is cut off, so that the others go on.
            Mode::Write => format!(
                "BEGIN ISOLATION LEVEL READ COMMITTED READ WRITE; SET LOCAL lock_timeout = {};
                 SET LOCAL idle_in_transaction_session_timeout = {}; SELECT pg_advisory_xact_lock({})",
                wait.as_millis(),
                if wait <= limits::RECEIVER_BUSY_WAIT { 2 * limits::RECEIVER_BUSY_WAIT } else { 10 * wait }.as_millis(),
                self.lock(WRITING)
            ),
        };
        let begun = self.run(&sql);
        self.in_transaction = true;
        begun.inspect_err(|_| self.roll_back())
    }

    pub(super) fn commit(&mut self) -> Result<()> {
        // After a failed statement a bare COMMIT would roll back, and still report success.
        self.run("SELECT 1; COMMIT")?;
        self.in_transaction = false;
        Ok(())
    }

    pub(super) fn roll_back(&mut self) {
        (self.pending, self.pending_bytes) = Default::default();
        if self.in_transaction && self.run("ROLLBACK").is_err() {
            self.session = None;
        }
        self.in_transaction = false;
    }

    /// Takes the lead if nobody has it. It is held for as long as this connection lasts.
    pub fn leads(&mut self) -> Result<bool> {
        let lock = self.lock(LEADING);
        self.with(|session| {
            if session.is_leader {
                return session.run("SELECT").map(|()| true);
            }
            let taken = session.ask(&format!("SELECT 1 WHERE pg_try_advisory_lock({lock})"))?;
            session.is_leader = !taken.is_empty();
            if session.is_leader {
                // The setting came with PostgreSQL 14.
                session.run(&format!(
                    "SELECT set_config(name, '{LEADER_SILENCE}', false) FROM pg_settings
                     WHERE name = 'idle_session_timeout'"
                ))?;
            }
            Ok(session.is_leader)
        })
    }

    /// Lets another connection take the lead.
    pub fn resign(&mut self) {
        self.session.take_if(|session| session.is_leader);
    }

    pub fn bytes(&mut self) -> Result<u64> {
        let sql = "SELECT coalesce(sum(pg_total_relation_size(oid)), 0)::int8 FROM pg_class
                   WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace";
        Ok(self.query(sql, &[])?.first().map_or(0, |row| row.get::<_, i64>(0)).cast_unsigned())
    }

    /// Frees the old versions of erased and packed rows. It does not overwrite them.
    pub fn vacuum(&mut self) -> Result<()> {
        self.run("VACUUM (SKIP_LOCKED) blocks, packs, lookup")
    }

    /// Copies the live rows of `blocks` and `packs` to new files, and drops the old ones.
    pub fn rewrite(&mut self) -> Result<()> {
        // A row that an older transaction could still see would be copied too.
        let sql = "SELECT (txid_snapshot_xmax(txid_current_snapshot()) % 4294967296)::text";
        let newest: String =
            self.query(sql, &[])?.first().map(|row| row.get(0)).unwrap_or_default();
        let older = "SELECT 1 FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND (datname = current_database() OR datname IS NULL)
                     AND coalesce(backend_type, '') <> 'autovacuum worker' AND age(backend_xmin) > age(?1::text::xid)";
        let began = Instant::now();
        while !self.query_with(older, &[&newest])?.is_empty() {
            if began.elapsed() > REWRITE_WAIT {
                return Err(Error::Postgres("an older transaction is still open".to_owned()));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        ["blocks", "packs"].into_iter().try_for_each(|table| self.rewrite_table(table))
    }

    fn rewrite_table(&mut self, table: &str) -> Result<()> {
        let file = |this: &mut Self| {
            let sql = "SELECT pg_relation_filenode(?1::text::regclass)::int8";
            let rows = this.query_with(sql, &[&table])?;
            Ok::<_, Error>(rows.first().map(|row| row.get::<_, i64>(0)))
        };
        let before = file(self)?;
        self.run(&format!("SET lock_timeout = {}", REWRITE_WAIT.as_millis()))?;
        let rewritten = self.run(&format!("VACUUM (FULL, ANALYZE) {table}"));
        self.run("RESET lock_timeout").and(rewritten)?;
        // For a role that may not do it, there is only a warning.
        if file(self)? == before {
            return Err(Error::Postgres("this role does not own the table".to_owned()));
        }
        Ok(())
    }

    /// Runs a query of two numbers for each pair, as one statement.
    pub(super) fn query_for_each(
        &mut self,
        sql: &str,
        pairs: impl Iterator<Item = [i64; 2]>,
    ) -> Result<Vec<tokio_postgres::Row>> {
        let (firsts, seconds): (Vec<i64>, Vec<i64>) = pairs.map(<(i64, i64)>::from).unzip();
        if firsts.is_empty() {
            return Ok(Vec::new());
        }
        let each = sql.replace("?1", "pair.one").replace("?2", "pair.other");
        // OFFSET keeps the planner from making a join of it, which might read the whole table.
        let sql = format!(
            "SELECT found.* FROM unnest(?1::int8[], ?2::int8[]) AS pair(one, other), LATERAL ({each} OFFSET 0) AS found"
        );
        self.query_with(&sql, &[&firsts, &seconds])
    }

    pub(super) fn query(
        &mut self,
        sql: &'static str,
        parameters: &[ValueRef],
    ) -> Result<Vec<tokio_postgres::Row>> {
        let one = |value: &ValueRef| -> Box<dyn ToSql + Sync> {
            match *value {
                ValueRef::Integer(number) => Box::new(number),
                ValueRef::Text(text) => Box::new(String::from_utf8_lossy(text).into_owned()),
                other => Box::new(other.as_blob().ok().map(<[u8]>::to_vec)),
            }
        };
        let owned: Vec<_> = parameters.iter().map(one).collect();
        self.query_with(sql, &owned.iter().map(|value| &**value).collect::<Vec<_>>())
    }

    pub fn query_with(
        &mut self,
        sql: &str,
        parameters: &[Parameter],
    ) -> Result<Vec<tokio_postgres::Row>> {
        self.flush()?;
        self.with(|session| session.query(sql, parameters))
    }

    pub(super) fn open_cursor(&mut self, sql: &str) -> Result<()> {
        self.run(&format!("DECLARE scan NO SCROLL CURSOR FOR {sql}"))
    }

    pub(super) fn fetch(&mut self) -> Result<Vec<tokio_postgres::Row>> {
        self.with(|session| session.ask(FETCH))
    }

    pub(super) fn close_cursor(&mut self) -> Result<()> {
        self.run("CLOSE scan")
    }

    pub(super) fn insert(&mut self, table: &'static Table, row: &[ValueRef]) -> Result<()> {
        let empty = |value: &ValueRef| match value {
            ValueRef::Integer(_) => Column::Integers(Vec::new()),
            ValueRef::Text(_) => Column::Texts(Vec::new()),
            _ => Column::Bytes(Vec::new()),
        };
        let columns =
            self.pending.entry(table.rows).or_insert_with(|| row.iter().map(empty).collect());
        for (column, value) in columns.iter_mut().zip(row) {
            self.pending_bytes += value.as_bytes().map_or(0, <[u8]>::len) + size_of::<Vec<u8>>();
            match (column, *value) {
                (Column::Integers(all), ValueRef::Integer(number)) => all.push(number),
                (Column::Bytes(all), ValueRef::Blob(bytes)) => all.push(bytes.to_vec()),
                (Column::Texts(all), ValueRef::Text(text)) => {
                    all.push(String::from_utf8_lossy(text).into_owned())
                }
                _ => {
                    return Err(Problem::new(
                        format!("table {}", table.name),
                        "a value has the wrong type",
                    )
                    .into());
                }
            }
        }
        if self.pending_bytes > PENDING_BYTES { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        self.pending_bytes = 0;
        while let Some((sql, columns)) = self.pending.pop_first() {
            let arrays: Vec<Parameter> = columns.iter().map(Column::as_parameter).collect();
            self.with(|session| session.query(sql, &arrays))?;
        }
        Ok(())
    }
}

impl Column {
    fn as_parameter(&self) -> Parameter<'_> {
        match self {
            Self::Integers(all) => all,
            Self::Bytes(all) => all,
            Self::Texts(all) => all,
        }
    }
}

/// False if `visit` said so.
pub(super) fn each(
    rows: &[tokio_postgres::Row],
    mut visit: impl FnMut(&Row) -> Result<bool>,
) -> Result<bool> {
    for row in rows {
        let value = |(at, column): (usize, &tokio_postgres::Column)| {
            let value = match *column.type_() {
                Type::INT8 => row.try_get::<_, Option<i64>>(at)?.map(ValueRef::Integer),
                Type::TEXT => row.try_get::<_, Option<&str>>(at)?.map(ValueRef::from),
                _ => row.try_get::<_, Option<&[u8]>>(at)?.map(ValueRef::Blob),
            };
            Ok(value.unwrap_or(ValueRef::Null))
        };
        let values: Vec<_> = row.columns().iter().enumerate().map(value).collect::<Result<_>>()?;
        if !visit(&Row(&values))? {
            return Ok(false);
        }
    }
    Ok(true)
}
