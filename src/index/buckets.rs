//! Buckets: short ranges of positions, by which the index says roughly where something is.

use std::ops::Range;

use rusqlite::types::{Assign, FromSql, FromSqlResult, ToSql, ValueRef};

use crate::chain::Position;

/// Reading this many records takes about a millisecond.
const RECORDS: u64 = 512;

/// The number of one such range.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Bucket(i64);

impl Bucket {
    pub fn of(position: Position) -> Self {
        Self((position.0 / RECORDS).cast_signed())
    }

    pub fn positions(self) -> Range<Position> {
        let start = Position(self.0.cast_unsigned() * RECORDS);
        start..start + RECORDS
    }

    /// Its number in the text index, where runs have those that are not negative.
    pub(super) fn document(self) -> i64 {
        !self.0
    }

    pub(super) fn of_document(number: i64) -> Option<Self> {
        (number < 0).then_some(Self(!number))
    }
}

impl ToSql for Bucket {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        self.0.to_sql(slot)
    }
}

impl FromSql for Bucket {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        u32::column_result(value).map(|number| Self(number.into()))
    }
}
