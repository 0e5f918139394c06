//! Rows of the table `records`: the headers and links that make records of contents.

use std::ops::Range;

use bytes::Bytes;
use prost::Message;

use super::Result;
use super::engine::{Engine, Row};
use crate::chain::{Content, Hash, Header, Position, Problem, Record, hash};

/// Positions this near each other are read by one query, with the rows between them.
const NEAR: u64 = 8;

/// Some rows, in order. Each is a position, a header, and a link unless that has a wrong length.
pub(super) struct Rows(Vec<(Position, Bytes, Option<Hash>)>);

impl Rows {
    /// Reads the rows of ranges whose starts ascend, and the one before each, whose link it needs.
    pub fn read(db: &Engine, ranges: impl IntoIterator<Item = Range<Position>>) -> Result<Self> {
        let mut joined: Vec<Range<Position>> = Vec::new();
        for range in ranges {
            match joined.last_mut() {
                Some(last) if range.start.since(last.end) <= NEAR => {
                    last.end = last.end.max(range.end)
                }
                _ => joined.push(range.start.previous().unwrap_or_default()..range.end),
            }
        }
        let bounds = joined.iter().map(|it| [it.start, it.end].map(|at| at.0.cast_signed()));
        let sql =
            "SELECT position, header, link FROM records WHERE position >= ?1 AND position < ?2";
        let read = |row: &Row| Ok((row.get(0)?, row.get::<Vec<u8>>(1)?.into(), row.get(2).ok()));
        let mut rows: Vec<(Position, _, _)> = db.all_for_each(sql, bounds, read)?;
        rows.sort_unstable_by_key(|row| row.0);
        Ok(Self(rows))
    }

    /// Reads the rows at ascending positions.
    pub fn at(db: &Engine, positions: impl IntoIterator<Item = Position>) -> Result<Self> {
        Self::read(db, positions.into_iter().map(|position| position..position + 1))
    }

    fn row(&self, position: Position) -> Result<(&Bytes, Hash), Problem> {
        let found = self.0.binary_search_by_key(&position, |row| row.0);
        let (_, header, link) =
            &self.0[found.map_err(|_| Problem::at(position, "its row is missing"))?];
        Ok((header, link.ok_or_else(|| Problem::at(position, "its link is not 32 bytes long"))?))
    }

    pub fn link(&self, position: Position) -> Result<Hash, Problem> {
        self.row(position).map(|(_, link)| link)
    }

    pub fn header(&self, position: Position) -> Result<Header, Problem> {
        Header::decode(&self.row(position)?.0[..])
            .map_err(|_| Problem::at(position, "its header is malformed"))
    }

    pub fn record(&self, position: Position, content: Content) -> Result<Record, Problem> {
        let (header_bytes, link) = self.row(position)?;
        Ok(Record {
            position,
            previous: position.previous().map_or(Ok(hash::NO_LINK), |it| self.link(it))?,
            header: self.header(position)?,
            header_bytes: header_bytes.clone(),
            link,
            content,
            is_own: false,
        })
    }
}
