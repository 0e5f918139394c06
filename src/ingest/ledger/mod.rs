//! Reads ledger files: exports from a system of record. A file is understood whole, or nothing of
//! it is imported.
//!
//! A table in any format becomes a sheet of [`row`]s. [`mapping`] finds its columns, by a vendor's
//! layout or by the usual headers, and [`entries`] reads each row. A bank's [`statement`] has no
//! columns, and gives its entries at once.

mod amounts;
mod collector;
mod columns;
mod contents;
mod delimited;
mod entries;
mod input;
mod layouts;
mod mapping;
mod options;
mod records;
mod row;
pub mod source;
mod spool;
mod statement;
mod states;
mod table;
mod times;
mod workbook;
mod zones;

use std::io::Read;

use anyhow::{Result, ensure};

pub use collector::Format;
pub use columns::Column;
pub use contents::{Bound, Ledger};
pub use options::Options;
pub use spool::scratch;

use crate::mask::Masker;
use collector::Collector;
use input::Input;
use statement::Standard;

/// `masker` hides secrets in the texts from which references are taken.
pub fn read(file: &mut dyn Read, options: &Options, masker: &Masker) -> Result<Ledger> {
    let mut input = Input::copy_of(file)?;
    let mut notices = Vec::new();
    let mut out = Collector::new(masker);
    let recognised = |row: &row::Row| mapping::recognised(row, options);
    let format = if workbook::is_one(&input.start()?) {
        table::read(
            workbook::read(input, options.given.sheet.as_deref(), recognised)?,
            options,
            &mut out,
        )?
    } else {
        let mut text = input.into_text(options.encoding, &mut notices)?;
        let start = String::from_utf8_lossy(&text.start()?).into_owned();
        ensure!(!start.is_empty(), "it is empty");
        if let Some(standard) = Standard::of(&start) {
            standard.read(&mut text, options, &mut out)?
        } else if records::is_json(&start) {
            let sheet =
                records::read(&mut text, &|header| mapping::means_something(header, options))?;
            out.entries.sign_of_more = records::sign_of_more(&sheet);
            table::read(sheet, options, &mut out)?
        } else {
            table::read(delimited::read(&mut text, recognised)?, options, &mut out)?
        }
    };
    notices.extend(out.notices());
    Ok(Ledger::new(format, out.entries, notices, options))
}
