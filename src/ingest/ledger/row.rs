//! The rows and cells of a ledger file, whatever its format was.

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

use super::spool::Spool;
use crate::config::limits;

/// The header is looked for in this many first rows, under any title.
pub(super) const HEADER_ROWS: usize = 50;

/// The rows of a table that have anything in them.
#[derive(Default)]
pub(super) struct Sheet {
    /// The first rows, among which is the header.
    pub head: Vec<Row>,
    pub rest: Spool<Row>,
    /// The other members of an API's answer that has the rows in one of them.
    pub envelope: Map<String, Value>,
    /// It is a list with no records, and so has no headers either.
    pub is_empty_list: bool,
}

impl Sheet {
    pub fn push(&mut self, row: Row) -> Result<()> {
        let most = limits::LEDGER_COLUMNS;
        let width = row.cells.iter().rposition(|cell| !cell.text.is_empty());
        ensure!(width < Some(most), "{}: it has more than the limit of {most} columns", row.place);
        ensure!(
            self.rest.count() < limits::LEDGER_ROWS,
            "it has more than the limit of {} rows; import it in parts",
            limits::LEDGER_ROWS
        );
        match width {
            Some(_) if self.head.len() < HEADER_ROWS => self.head.push(row),
            Some(_) => self.rest.push(&row)?,
            None => {}
        }
        Ok(())
    }

    /// The rows under the header, which is at this index. A repeat of the header is left out.
    pub fn below(&mut self, header: usize) -> Result<impl Iterator<Item = Result<Row>>> {
        let texts = |row: &Row| Vec::from_iter(row.cells.iter().map(|cell| cell.text.clone()));
        let names = texts(&self.head[header]);
        let rows = self.head[header + 1..].iter().cloned().map(Ok).chain(self.rest.read()?);
        Ok(rows.filter(move |row| {
            !row.as_ref().is_ok_and(|row| row.cells.iter().map(|it| &it.text).eq(&names))
        }))
    }
}

/// One value of a ledger file, as text.
#[derive(Clone, prost::Message)]
pub(super) struct Cell {
    #[prost(string, tag = "1")]
    pub text: String,
    /// The file typed it as a number, so its point is a decimal point.
    #[prost(bool, tag = "2")]
    pub is_number: bool,
}

/// One row of a ledger file, with its place for error messages.
#[derive(Clone, prost::Message)]
pub(super) struct Row {
    /// Such as `line 4`.
    #[prost(string, tag = "1")]
    pub place: String,
    #[prost(message, repeated, tag = "2")]
    pub cells: Vec<Cell>,
}

impl Cell {
    pub fn text(text: &str) -> Self {
        // Spreadsheets' ways of keeping a value as text, and databases' ways of writing none.
        let text =
            text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}');
        let text = text
            .strip_prefix("=\"")
            .and_then(|rest| rest.strip_suffix('"'))
            .or(text.strip_prefix('\''))
            .unwrap_or(text);
        let is_nothing = ["null", "none", "n/a", "na", "nan", "#n/a", "\\n", "-", "–", "—"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word));
        Self { text: if is_nothing { String::new() } else { text.to_owned() }, is_number: false }
    }

    pub fn number(number: impl ToString) -> Self {
        Self { text: number.to_string(), is_number: true }
    }
}

impl Row {
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.text.is_empty()).count()
    }
}

/// A binary fraction has 15 decimal digits. Those after them are noise.
pub(super) fn without_noise(number: f64) -> f64 {
    format!("{number:.14e}").parse().unwrap_or(number)
}
