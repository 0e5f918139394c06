//! Reads CSV and its like.

use std::io::{BufRead, Read};

use anyhow::{Context, Result, ensure};

use super::input::Input;
use super::row::{Cell, HEADER_ROWS, Row, Sheet};

/// The delimiter is the one under which some row has the most headers that `recognised` knows.
pub(super) fn read(text: &mut Input, recognised: impl Fn(&Row) -> usize) -> Result<Sheet> {
    let mut likenesses = Vec::new();
    for delimiter in [b'|', b'\t', b';', b','] {
        let first = rows(text, delimiter)?.take(HEADER_ROWS).map_while(Result::ok);
        likenesses.push((first.map(|row| (recognised(&row), row.cells.len())).max(), delimiter));
    }
    let best = likenesses.into_iter().max_by_key(|(likeness, _)| *likeness);
    let mut sheet = Sheet::default();
    let mut has_lines = None;
    for row in rows(text, best.map_or(b',', |(_, delimiter)| delimiter))? {
        let row = row?;
        has_lines =
            row.cells.iter().any(|cell| cell.text.contains('\n')).then(|| row.place.clone());
        sheet.push(row)?;
    }
    // A quote that is never closed swallows every row after it.
    if let Some(place) = has_lines {
        let (reader, allowance) = text.reader()?;
        let pieces = reader.split(b'"').inspect(|_| allowance.renew());
        ensure!(pieces.count() % 2 == 1, "{place}: a quote is opened and never closed");
    }
    Ok(sheet)
}

fn rows(text: &mut Input, delimiter: u8) -> Result<impl Iterator<Item = Result<Row>>> {
    let (reader, allowance) = text.reader()?;
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(reader);
    let mut record = csv::StringRecord::new();
    Ok(std::iter::from_fn(move || {
        allowance.renew();
        let after = reader.position().line();
        let read = reader.read_record(&mut record).with_context(|| format!("from line {after} on"));
        read.map(|is_more| is_more.then(|| row(&record, &reader))).transpose()
    }))
}

fn row(record: &csv::StringRecord, reader: &csv::Reader<impl Read>) -> Row {
    // A record's own position is that of the blank lines before it, so its line is found from its end.
    let lines = 1 + record.as_slice().matches('\n').count() as u64;
    let earliest = record.position().map_or(1, csv::Position::line);
    let line = reader.position().line().saturating_sub(lines).max(earliest);
    // A quote after a space is not one to the CSV reader.
    let cell = |field: &str| {
        let quoted =
            field.strip_prefix(' ').and_then(|it| it.trim().strip_prefix('"')?.strip_suffix('"'));
        Cell::text(quoted.unwrap_or(field))
    };
    Row { place: format!("line {line}"), cells: record.iter().map(cell).collect() }
}
