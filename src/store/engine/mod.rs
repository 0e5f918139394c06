//! One small interface to SQLite and PostgreSQL. The rest of `store` writes SQL that both read.

mod foreign;
mod pgpass;
mod postgres;
mod session;
mod sqlite;
mod target;

use std::cell::RefCell;
use std::time::Duration;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};
use rusqlite::{Connection, params_from_iter};

pub use sqlite::{immutable_uri, patience, try_to_empty_log, use_write_ahead_log};
pub use target::Target;

use super::{Error, Location, Result};
use crate::chain::{Position, Problem};
use postgres::Postgres;

/// A connection to the database that holds the chain.
pub(super) enum Engine {
    Sqlite(Connection),
    Postgres(RefCell<Box<Postgres>>),
}

/// Whether a transaction only reads, or also writes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// One unchanging view.
    Read,
    /// Holds the one lock for which all other writers wait.
    Write,
}

/// A table of the chain. `row` inserts one row, and `rows` an array for each column.
pub(super) struct Table {
    pub name: &'static str,
    row: &'static str,
    rows: &'static str,
}

macro_rules! table {
    ($constant:ident, $name:literal, $row:literal, $rows:literal) => {
        pub(super) const $constant: &Table = &Table {
            name: $name,
            row: concat!("INSERT INTO ", $name, " VALUES (", $row, ")"),
            rows: concat!("INSERT INTO ", $name, " SELECT * FROM unnest(", $rows, ")"),
        };
    };
}
table!(HEAD, "head", "?1, ?2", "?1::int8[], ?2::text[]");
table!(RECORDS, "records", "?1, ?2, ?3", "?1::int8[], ?2::bytea[], ?3::bytea[]");
table!(BLOCKS, "blocks", "?1, ?2", "?1::int8[], ?2::bytea[]");
table!(PACKS, "packs", "?1, ?2, ?3", "?1::int8[], ?2::int8[], ?3::bytea[]");
table!(TREE, "tree", "?1, ?2, ?3", "?1::int8[], ?2::int8[], ?3::bytea[]");
table!(LOOKUP, "lookup", "?1, ?2", "?1::int8[], ?2::int8[]");
table!(TOMBSTONES, "tombstones", "?1", "?1::bytea[]");
table!(COUNTS, "counts", "?1, ?2", "?1::int8[], ?2::int8[]");
/// The tables that every format has.
pub(super) const TABLES: [&Table; 7] = [HEAD, RECORDS, BLOCKS, TREE, LOOKUP, TOMBSTONES, COUNTS];
const FIRST_FORMAT_WITH_PACKS: u32 = 3;

/// Both engines' integers are signed. No real position is large enough to differ.
pub(super) fn at(position: Position) -> ValueRef<'static> {
    ValueRef::Integer(position.0.cast_signed())
}

impl ToSql for Position {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.cast_signed().to_sql(slot)
    }
}

impl FromSql for Position {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        i64::column_result(value).map(|number| Self(number.cast_unsigned()))
    }
}

/// One row of a query's result, from either database.
pub(super) struct Row<'r>(pub &'r [ValueRef<'r>]);

impl Row<'_> {
    pub fn get<T: FromSql>(&self, column: usize) -> Result<T> {
        let value = self.0.get(column).copied().unwrap_or(ValueRef::Null);
        Ok(T::column_result(value).map_err(|cause| Problem::new("a table of the chain", cause))?)
    }
}

impl Engine {
    /// Opens an existing store. Nothing is created.
    pub fn open(location: &Location) -> Result<Self> {
        match &location.postgres {
            None => sqlite::open(location).map(Self::Sqlite),
            Some(_) => {
                let engine = Self::open_or_create(location)?;
                if engine.format()? == 0 {
                    Err(Error::NoStore(location.to_string()))
                } else {
                    Ok(engine)
                }
            }
        }
    }

    /// The tables are made by [`Self::migrate`].
    pub fn open_or_create(location: &Location) -> Result<Self> {
        let Some(target) = &location.postgres else {
            return sqlite::open_or_create(location).map(Self::Sqlite);
        };
        let engine = Self::Postgres(RefCell::new(Box::new(Postgres::connect(target)?)));
        if location.was_used() && engine.format()? == 0 {
            return Err(Error::Lost(location.to_string()));
        }
        Ok(engine)
    }

    /// 0 if nothing was ever committed.
    fn format(&self) -> Result<u32> {
        match self {
            Self::Sqlite(connection) => sqlite::format(connection),
            Self::Postgres(postgres) => postgres.borrow_mut().format(),
        }
    }

    /// False for a store of an older format, which is read as it is until something writes to it.
    pub fn has_packs(&self) -> Result<bool> {
        Ok(self.format()? >= FIRST_FORMAT_WITH_PACKS)
    }

    /// Applies the migrations that are missing, inside a write transaction. True for a new store.
    pub fn migrate(&self) -> Result<bool> {
        let applied = self.format()?;
        match self {
            Self::Sqlite(connection) => sqlite::migrate(connection, applied)?,
            Self::Postgres(postgres) => postgres.borrow_mut().migrate(applied)?,
        }
        Ok(applied == 0)
    }

    pub fn postgres(&self) -> Option<std::cell::RefMut<'_, Box<Postgres>>> {
        if let Self::Postgres(postgres) = self { Some(postgres.borrow_mut()) } else { None }
    }

    /// How long to wait for another writer.
    pub fn set_wait(&mut self, wait: Duration) -> Result<()> {
        match self {
            Self::Sqlite(connection) => sqlite::set_wait(connection, wait)?,
            Self::Postgres(postgres) => postgres.get_mut().wait = wait,
        }
        Ok(())
    }

    pub fn begin(&self, mode: Mode) -> Result<Transaction<'_>> {
        match self {
            Self::Sqlite(connection) => sqlite::begin(connection, mode)?,
            Self::Postgres(postgres) => postgres.borrow_mut().begin(mode)?,
        }
        Ok(Transaction(self))
    }

    /// The rows of a query that has few. It may run outside a transaction.
    pub fn all<T>(
        &self,
        sql: &'static str,
        parameters: &[ValueRef],
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let keep = |row: &Row| read(row).map(|read| all.push(read)).map(|()| true);
        match self {
            Self::Sqlite(connection) => sqlite::each(connection, sql, parameters, keep)?,
            Self::Postgres(postgres) => {
                let rows = postgres.borrow_mut().query(sql, parameters)?;
                postgres::each(&rows, keep).map(drop)?
            }
        }
        Ok(all)
    }

    /// The rows that a query gives for each of some pairs of numbers, in no certain order. With
    /// PostgreSQL that takes one round trip.
    pub fn all_for_each<T>(
        &self,
        sql: &'static str,
        pairs: impl Iterator<Item = [i64; 2]>,
        read: impl Fn(&Row) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        let keep = |row: &Row| read(row).map(|read| all.push(read)).map(|()| true);
        match self {
            Self::Sqlite(connection) => sqlite::each_for_each(
                connection,
                sql,
                pairs.map(|it| it.map(ValueRef::Integer)),
                keep,
            )?,
            Self::Postgres(postgres) => {
                let rows = postgres.borrow_mut().query_for_each(sql, pairs)?;
                postgres::each(&rows, keep).map(drop)?
            }
        }
        Ok(all)
    }

    /// The first column of the first row.
    pub fn value<T: FromSql>(
        &self,
        sql: &'static str,
        parameters: &[ValueRef],
    ) -> Result<Option<T>> {
        Ok(self.all(sql, parameters, |row| row.get::<Option<T>>(0))?.into_iter().next().flatten())
    }

    /// Streams rows inside a transaction, for as long as `visit`, which may make other queries, says true.
    pub fn scan(&self, sql: &str, mut visit: impl FnMut(&Row) -> Result<bool>) -> Result<()> {
        let postgres = match self {
            Self::Sqlite(connection) => return sqlite::each(connection, sql, &[], visit),
            Self::Postgres(postgres) => postgres,
        };
        postgres.borrow_mut().open_cursor(sql)?;
        let mut pages = || loop {
            let rows = postgres.borrow_mut().fetch()?;
            if rows.is_empty() || !postgres::each(&rows, &mut visit)? {
                return Ok(());
            }
        };
        pages().and(postgres.borrow_mut().close_cursor())
    }

    pub fn execute(&self, sql: &'static str, parameters: &[ValueRef]) -> Result<()> {
        match self {
            Self::Sqlite(connection) => {
                connection.prepare_cached(sql)?.execute(params_from_iter(parameters))?;
            }
            Self::Postgres(postgres) => _ = postgres.borrow_mut().query(sql, parameters)?,
        }
        Ok(())
    }

    /// PostgreSQL gets the rows together, before the next statement.
    pub fn insert(&self, table: &'static Table, row: &[ValueRef]) -> Result<()> {
        match self {
            Self::Sqlite(_) => self.execute(table.row, row),
            Self::Postgres(postgres) => postgres.borrow_mut().insert(table, row),
        }
    }
}

/// An open transaction, which rolls back unless it is committed.
pub(super) struct Transaction<'e>(&'e Engine);

impl Transaction<'_> {
    pub fn commit(self) -> Result<()> {
        match self.0 {
            Engine::Sqlite(_) => self.0.execute("COMMIT", &[]),
            Engine::Postgres(postgres) => postgres.borrow_mut().commit(),
        }
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        match self.0 {
            Engine::Sqlite(connection) if connection.is_autocommit() => {}
            Engine::Sqlite(_) => _ = self.0.execute("ROLLBACK", &[]),
            Engine::Postgres(postgres) => postgres.borrow_mut().roll_back(),
        }
    }
}
