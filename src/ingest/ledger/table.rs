//! Goes through a sheet: first for the way in which it writes numbers and dates, then for its entries.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;

use super::collector::{Collector, Format};
use super::columns::Column;
use super::entries::Reader;
use super::mapping::Mapping;
use super::options::Options;
use super::row::{HEADER_ROWS, Row, Sheet};
use super::times;
use crate::config::{DateOrder, DecimalMark};
use crate::text::words;

pub(super) fn read(mut sheet: Sheet, options: &Options, out: &mut Collector) -> Result<Format> {
    let mapping = &Mapping::find(&sheet, options)?;
    let (mut marks, mut orders) = (BTreeSet::new(), BTreeSet::new());
    for row in sheet.below(mapping.header)? {
        let row = row?;
        if !is_footer(&row, mapping) {
            mapping.check_no_failure(&row)?;
            let cells =
                |columns: [Column; 2]| columns.into_iter().flat_map(|it| mapping.cells(&row, it));
            let amounts = cells([Column::Amount, Column::Refunded])
                .chain(cells([Column::Debit, Column::Credit]));
            marks.extend(amounts.filter_map(DecimalMark::of));
            orders.extend(cells([Column::Time, Column::Date]).filter_map(DateOrder::of));
        }
    }
    let reader = Reader::new(mapping, options, only(marks), only(orders));
    // Rows that are footers if no entry follows them.
    let mut last = Vec::new();
    for row in sheet.below(mapping.header)? {
        let row = row?;
        let may_be_footer = is_footer(&row, mapping);
        last.push(row);
        if !may_be_footer || last.len() > HEADER_ROWS {
            last.drain(..).try_for_each(|row| reader.read(&row, out).context(row.place))?;
        }
    }
    last.iter().for_each(|row| {
        out.notice("", &format!("{} is not an entry, and was passed over", row.place))
    });
    let may_have_states =
        mapping.known.is_none_or(|(_, it)| it.columns.contains_key(&Column::State));
    if may_have_states && !sheet.is_empty_list && !mapping.has(Column::State) {
        out.notice("", "there is no column for the state, so every row counts as committed; --map state=HEADER names one");
    }
    if let Some(header) = unread_time(&sheet, mapping) {
        out.notice("", &format!("there is no column for the time, so a row may be of a run of any date; --map time='{header}' names the one that seems to have it"));
    }
    Ok(format(mapping, options))
}

/// The header of a column with dates, in a sheet that has none that is known.
fn unread_time<'m>(sheet: &Sheet, mapping: &'m Mapping) -> Option<&'m str> {
    let row = sheet.head.get(mapping.header + 1)?;
    let has_a_date = |&(place, _): &(usize, &str)| {
        let text = row.cells.get(place).map_or("", |cell| &cell.text);
        text.matches(['-', '/', '.']).count() >= 2
            && DateOrder::ALL.iter().any(|&it| times::read(text, Some(it), &TimeZone::UTC).is_ok())
    };
    let lacks_one = !mapping.has(Column::Time) && !mapping.has(Column::Date);
    mapping.unread().find(has_a_date).filter(|_| lacks_one).map(|(_, header)| header)
}

fn only<T: Ord>(mut seen: BTreeSet<T>) -> Option<T> {
    seen.pop_first().filter(|_| seen.is_empty())
}

/// A total, or a line of prose under the table.
fn is_footer(row: &Row, mapping: &Mapping) -> bool {
    let filled = row.filled();
    let first = row
        .cells
        .iter()
        .map(|cell| cell.text.as_str())
        .find(|text| !text.is_empty())
        .unwrap_or_default();
    let is_total = |word: &String| {
        ["total", "totals", "subtotal", "sum", "summe", "gesamt"].contains(&word.as_str())
    };
    let is_undated = [Column::Kind, Column::Time, Column::Date]
        .iter()
        .all(|&it| mapping.cell(row, it).is_none_or(|cell| cell.text == first));
    let is_bare_sum = filled == 1 && mapping.cell(row, Column::Amount).is_some();
    ((filled <= 3 || is_undated) && words(first).iter().take(2).any(is_total))
        || (filled == 1 && first.contains(' '))
        || is_bare_sum
}

fn format(mapping: &Mapping, options: &Options) -> Format {
    let (vendor, layout) = mapping.known.unzip();
    let is_in_minor_units =
        options.given.minor_units.unwrap_or_else(|| mapping.is_in_minor_units());
    let field = |&column: &Column| {
        let mut headers = Vec::from_iter(mapping.headers_of(column).map(str::to_owned));
        headers.dedup();
        (!headers.is_empty()).then(|| (column.name().to_owned(), headers))
    };
    Format {
        name: layout.map(|layout| layout.name.clone()).unwrap_or_default(),
        vendor: vendor.map(|vendor| vendor.name.clone()).unwrap_or_default(),
        fields: Column::ALL.iter().filter_map(field).collect(),
        unread: mapping.unread().map(|(_, header)| header.to_owned()).collect(),
        is_in_minor_units,
        is_unit_known: layout.is_some() || is_in_minor_units || options.given.minor_units.is_some(),
        complete_for: layout.map(|layout| layout.complete_for.clone()).unwrap_or_default(),
        lag: layout.and_then(|layout| layout.lag).map(|lag| lag.0),
    }
}
