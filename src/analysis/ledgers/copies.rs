//! Finds one entry in two exports of its ledger, which name it in different ways: a vendor's CSV
//! may have no id where its API has one, or have the order where another report has none.

use std::collections::{BTreeMap, BTreeSet};

use super::timing::RowTime;
use super::{kinds, names};
use crate::chain::Position;
use crate::chain::format::LedgerRow;
use crate::model::differ;
use crate::text::non_empty;

/// How far the times that two exports give to one entry may lie apart, in nanoseconds.
const MOST_APART: u64 = 3 * 3_600_000_000_000;
/// An entry is compared with this many earlier ones of its kind and amount.
const MOST_COMPARED: usize = 64;

/// A row, with its place in the chain and that of the import that brought it.
pub struct Stored {
    pub row: LedgerRow,
    pub position: Position,
    pub import: Position,
}

/// Joins the entries of one ledger that are copies of each other. Each is given as its rows, and
/// all are in the order of their times.
pub fn join(entries: Vec<Vec<Stored>>) -> Vec<Vec<Stored>> {
    let mut joined: Vec<Vec<Stored>> = Vec::new();
    let mut by_change: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for entry in entries {
        let row = &entry[0].row;

        let alike =
            by_change.entry((kinds::family(&row.kind), row.role, row.amount.clone())).or_default();
        let recent = alike.iter().rev().take(MOST_COMPARED);
        let original = recent
            .filter(|&&at| joined[at].iter().all(|known| is_copy(known, &entry[0])))
            .min_by_key(|&&at| joined[at][0].row.time.abs_diff(row.time));
        match original {
            Some(&at) => joined[at].extend(entry),
            None => {
                alike.push(joined.len());
                joined.push(entry);
            }
        }
    }
    joined
}

/// Given one kind and amount.
fn is_copy(one: &Stored, other: &Stored) -> bool {
    let (a, b) = (&one.row, &other.row);
    let conflict = |a: &str, b: &str| !a.is_empty() && names::conflict(a, b);
    let lacks_subject = a.subject.is_empty() || b.subject.is_empty();
    let has_one_id = !a.id.is_empty() && a.id == b.id;
    let (a_time, b_time) = (RowTime(a.time).span(), RowTime(b.time).span());
    let is_near = *a_time.start() <= b_time.end().saturating_add(MOST_APART)
        && *b_time.start() <= a_time.end().saturating_add(MOST_APART);
    // Two rows of one file, or of two files that name entries alike, are two entries.
    let is_of_another_export = one.import != other.import && naming(a) != naming(b);
    let is_unnamed_twin = is_near && !conflict(&a.id, &b.id) && !conflict(&a.subject, &b.subject);
    !differ(&non_empty(&a.currency), &non_empty(&b.currency))
        && ((has_one_id && lacks_subject) || (is_of_another_export && is_unnamed_twin))
}

/// The way in which a row names its entry. The texts of rows that have ids may differ freely.
fn naming(row: &LedgerRow) -> (String, String, BTreeSet<String>) {
    let references = row.references.iter().filter(|_| row.id.is_empty());
    let series = |id: &str| names::shape(id).trim_end_matches(char::is_numeric).to_owned();
    (
        if row.id.is_empty() { String::new() } else { series(&row.id) + "id" },
        if row.subject.is_empty() { String::new() } else { series(&row.subject) + "subject" },
        references.map(|name| names::shape(name)).collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_of_different_exports_are_one_entry() {
        let stored = |(import, id, subject): (u64, &str, &str)| {
            let (id, subject, amount) = (id.to_owned(), subject.to_owned(), "5".to_owned());
            let row = LedgerRow { id, subject, amount, time: 1, ..LedgerRow::default() };
            vec![Stored { row, position: Position(9), import: Position(import) }]
        };
        for (rows, entries) in [
            (&[(1, "re_1", "A-1"), (2, "re_1", "")][..], 1),
            (&[(1, "re_1", "A-1"), (2, "txn_7", "A-1")], 1),
            (&[(1, "re_1", "A-1"), (2, "", "A-1")], 1),
            (&[(1, "re_1", "A-1"), (1, "re_2", "A-1"), (2, "", "A-1"), (2, "", "A-1")], 2),
            (&[(1, "re_1", "A-1"), (2, "re_2", "")], 2),
            (&[(1, "99", "A-1"), (2, "100", "A-1")], 2),
            (&[(1, "re_1", "A-1"), (2, "", "A-2")], 2),
            (&[(1, "re_1", "A-1"), (1, "", "A-1")], 2),
            (&[(1, "", "A-1"), (2, "", "A-1")], 2),
        ] {
            assert_eq!(join(rows.iter().copied().map(stored).collect()).len(), entries, "{rows:?}");
        }
    }
}
