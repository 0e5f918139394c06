//! Reads spreadsheets.

use std::io::{Cursor, Read, Seek};

use anyhow::{Context, Result, bail, ensure};
use calamine::{Data, Reader, Xlsx};

use super::input::Input;
use super::row::{Cell, Row, Sheet, without_noise};
use crate::config::limits;

const UNREADABLE: &str = "it is not a spreadsheet that can be opened";

pub(super) fn is_one(start: &[u8]) -> bool {
    start.starts_with(b"PK\x03\x04") || start.starts_with(&[0xd0, 0xcf, 0x11, 0xe0])
}

/// Gives the sheet that is `wanted`, or else the only one with a header that `recognised` knows.
pub(super) fn read(
    Input(mut file): Input,
    wanted: Option<&str>,
    recognised: impl Fn(&Row) -> usize,
) -> Result<Sheet> {
    let most = limits::WORKBOOK_BYTES;
    let mut is_xlsx = false;
    if let Ok(mut archive) = zip::ZipArchive::new(&mut file) {
        is_xlsx = archive.index_for_name("xl/workbook.xml").is_some();
        for at in 0..archive.len() {
            let part = archive.by_index_raw(at).context(UNREADABLE)?;
            let is_streamed = is_xlsx && part.name_raw().starts_with(b"xl/worksheets/");
            let most = if is_streamed { limits::LEDGER_FILE_BYTES } else { most };
            ensure!(
                part.size() <= most,
                "it unpacks to more than the limit of {most} bytes; save it as CSV"
            );
        }
    }
    file.rewind()?;
    if is_xlsx {
        let mut workbook = Xlsx::new(std::io::BufReader::new(file)).context(UNREADABLE)?;
        return choose(&workbook.sheet_names(), wanted, recognised, |name, sheet| {
            // Cell by cell, since one stray space in the last row would make a vast table.
            let mut cells = workbook.worksheet_cells_reader(name)?;
            while let Some(cell) = cells.next_cell()? {
                sheet.add(cell.get_position(), &cell.get_value().clone().into())?;
            }
            Ok(())
        });
    }
    let mut bytes = Vec::new();
    file.take(most + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() as u64 <= most,
        "it is larger than the limit of {most} bytes; save it as CSV"
    );
    let mut workbook =
        calamine::open_workbook_auto_from_rs(Cursor::new(&bytes[..])).context(UNREADABLE)?;
    choose(&workbook.sheet_names(), wanted, recognised, |name, sheet| {
        let range = workbook.worksheet_range(name)?;
        let (top, left) = range.start().unwrap_or_default();
        range.used_cells().try_for_each(|(row, column, data)| {
            sheet.add((top + row as u32, left + column as u32), data)
        })
    })
}

fn choose(
    names: &[String],
    wanted: Option<&str>,
    recognised: impl Fn(&Row) -> usize,
    mut fill: impl FnMut(&str, &mut Filling) -> Result<()>,
) -> Result<Sheet> {
    let mut sheets = Vec::new();
    for name in
        names.iter().filter(|name| wanted.is_none_or(|wanted| wanted.eq_ignore_ascii_case(name)))
    {
        let mut filling = Filling::default();
        fill(name, &mut filling).with_context(|| format!("the sheet `{name}` cannot be read"))?;
        filling.sheet.push(filling.open)?;
        sheets.push(filling.sheet);
    }
    let has_header = |sheet: &Sheet| sheet.head.iter().any(|row| recognised(row) >= 3);
    if sheets.iter().any(has_header) {
        sheets.retain(has_header);
    }
    match sheets.pop() {
        Some(sheet) if sheets.is_empty() => Ok(sheet),
        _ => bail!("it has the sheets {}; --sheet names the one to import", names.join(", ")),
    }
}

/// A sheet whose cells come one at a time, in the order of reading.
#[derive(Default)]
struct Filling {
    sheet: Sheet,
    open: Row,
    number: Option<u32>,
}

impl Filling {
    fn add(&mut self, (row, column): (u32, u32), data: &Data) -> Result<()> {
        let cell = cell(data);
        if cell.text.is_empty() {
            return Ok(());
        } else if self.number.replace(row) != Some(row) {
            let next = Row { place: format!("row {}", u64::from(row) + 1), cells: Vec::new() };
            self.sheet.push(std::mem::replace(&mut self.open, next))?;
        }
        // One beyond the limit is enough for the row to be refused.
        let column = (column as usize).min(limits::LEDGER_COLUMNS);
        self.open.cells.resize(self.open.cells.len().max(column + 1), Cell::default());
        self.open.cells[column] = cell;
        Ok(())
    }
}

fn cell(data: &Data) -> Cell {
    match data {
        Data::Int(number) => Cell::number(number),
        // A spreadsheet keeps 15 digits, so a longer number has been rounded.
        Data::Float(number) if number.abs() >= 1e15 => {
            Cell::number(format!("{number:E}").replace('E', "E+"))
        }
        Data::Float(number) => Cell::number(without_noise(*number)),
        Data::DateTime(moment) => {
            let (year, month, day, hour, minute, second, milli) = moment.to_ymd_hms_milli();
            let time = format!("{hour:02}:{minute:02}:{second:02}.{milli:03}");
            Cell::text(&if moment.as_f64() < 1.0 {
                time
            } else {
                format!("{year:04}-{month:02}-{day:02}T{time}")
            })
        }
        other => Cell::text(&other.to_string()),
    }
}
