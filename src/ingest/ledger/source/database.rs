//! Runs a source's query, which cannot write, and gives its rows as a JSON list.

use std::io::{BufWriter, IntoInnerError, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, OpenFlags};
use serde_json::{Map, Value};

use crate::config::{Database, limits};
use crate::ingest::ledger::row::without_noise;
use crate::ingest::ledger::spool::{NO_SCRATCH, scratch};
use crate::net::secret_from;
use crate::store::Target;
use crate::text::Time;

/// Which rows are wanted.
#[derive(Clone, Copy)]
pub struct Cursor<'c> {
    pub column: &'c str,
    /// Those with this value or a higher one. All, if there is none.
    pub from: Option<&'c str>,
}

/// Is given each row as JSON, with its cursor's value as text.
type Visit<'v> = &'v mut dyn FnMut(&str, Option<&str>) -> Result<()>;

/// Gives the rows, and the highest value of their cursor.
pub fn read(
    database: &Database,
    query: &str,
    cursor: Option<Cursor>,
) -> Result<(impl Read + use<>, Option<String>)> {
    let mut file = BufWriter::new(scratch());
    let (mut bytes, mut highest) = (0, None);
    let latest = Time::now();
    file.write_all(b"[")?;
    let visit: Visit = &mut |row, value| {
        write!(file, "{}{row}", if bytes == 0 { "" } else { "," }).context(NO_SCRATCH)?;
        bytes += row.len() as u64;
        let most = limits::LEDGER_FILE_BYTES;
        ensure!(bytes <= most, "the query gives more than the limit of {most} bytes");
        let Some(value) = value else { return Ok(()) };
        let text = value.trim_matches('"');
        let time = Time::parse(text).filter(|_| text.parse::<f64>().is_err());
        ensure!(
            time.is_some() || text.parse::<f64>().is_ok(),
            "its cursor has the value `{text}`, which is no time or number, and so may not rise"
        );
        // One row that is dated ahead must not hide all that come until then.
        if time <= Some(latest) {
            highest = Some(value.to_owned());
        }
        Ok(())
    };
    // The query may end in a semicolon, or in a comment.
    let query = format!("(\n{}\n) AS ledger", query.trim_end().trim_end_matches(';'));
    match *database {
        Database::Postgres(url) => from_postgres(url, &query, cursor, visit)?,
        Database::PostgresIn(variable) => {
            from_postgres(&secret_from(Some(variable))?.unwrap_or_default(), &query, cursor, visit)?
        }
        Database::Sqlite(path) => {
            from_sqlite(path, &query, cursor, visit).with_context(|| path.display().to_string())?
        }
    }
    file.write_all(b"]")?;
    let mut file = file.into_inner().map_err(IntoInnerError::into_error).context(NO_SCRATCH)?;
    file.rewind()?;
    Ok((file, highest))
}

/// Tells one database from another, and has no password.
pub fn address(database: &Database) -> Result<String> {
    let of = |url: &str| {
        ensure!(Target::is_url(url), "the URL does not start with postgres://");
        Ok(Target::parse(url)?.to_string())
    };
    match *database {
        Database::Postgres(url) => of(url),
        Database::PostgresIn(variable) => of(&secret_from(Some(variable))?.unwrap_or_default()),
        Database::Sqlite(path) => Ok(std::path::absolute(path)?.display().to_string()),
    }
}

impl Cursor<'_> {
    fn name(self) -> String {
        format!("ledger.\"{}\"", self.column.replace('"', "\"\""))
    }

    /// `value` is SQL for the value that it starts from. A row with none is read every time.
    fn clauses(self, value: &str) -> String {
        let name = self.name();
        let filter = self.from.map(|_| format!("WHERE {name} >= {value} OR {name} IS NULL"));
        format!("{} ORDER BY {name}", filter.unwrap_or_default())
    }
}

fn from_postgres(url: &str, query: &str, cursor: Option<Cursor>, visit: Visit) -> Result<()> {
    ensure!(Target::is_url(url), "the URL does not start with postgres://");
    // A literal, since only the database knows the column's type.
    let literal =
        |cursor: Cursor| format!("'{}'", cursor.from.unwrap_or_default().replace('\'', "''"));
    let sql = format!(
        "SELECT to_json(ledger.*)::text, {}::text FROM {query} {}",
        cursor.map_or("NULL".to_owned(), Cursor::name),
        cursor.map(|cursor| cursor.clauses(&literal(cursor))).unwrap_or_default()
    );
    Target::parse(url)?.read_only(&sql, limits::LEDGER_SOURCE_TIME, |[row, value]| {
        visit(row.unwrap_or_default(), value)
    })
}

fn from_sqlite(path: &Path, query: &str, cursor: Option<Cursor>, visit: Visit) -> Result<()> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
    let name = cursor.map_or("NULL".to_owned(), Cursor::name);
    // SQLite holds any text to be above any number, so the value is kept with its type.
    let clauses = cursor.map(|cursor| cursor.clauses("json_extract(?1, '$')")).unwrap_or_default();
    let mut statement = connection
        .prepare(&format!("SELECT json_quote({name}), ledger.* FROM {query} {clauses}"))?;
    let names = Vec::from_iter(statement.column_names().map(str::to_owned));
    let mut rows = statement.query(rusqlite::params_from_iter(cursor.and_then(|it| it.from)))?;
    while let Some(row) = rows.next()? {
        let mut record = Map::new();
        for (column, name) in names.iter().enumerate().skip(1) {
            record.insert(
                name.clone(),
                match row.get_ref(column)? {
                    ValueRef::Null => Value::Null,
                    ValueRef::Integer(number) => number.into(),
                    ValueRef::Real(number) => without_noise(number).into(),
                    ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
                    ValueRef::Blob(bytes) => hex::encode(bytes).into(),
                },
            );
        }
        let value: String = row.get(0)?;
        visit(
            &Value::Object(record).to_string(),
            Some(value.as_str()).filter(|value| *value != "null"),
        )?;
    }
    Ok(())
}
