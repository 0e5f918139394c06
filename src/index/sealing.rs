//! Which runs want a seal, and which have lately had one.

use anyhow::Result;

use super::summarise::LARGE_RECORDS;
use super::tables::{RunNumber, Tables};
use crate::chain::Position;
use crate::text::Time;

/// Which runs a caller seals or judges. A server leaves the large ones to threads of their own.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sizes {
    All,
    Small,
    Large,
}

impl Sizes {
    /// The least and the most records.
    fn bounds(self) -> [i64; 2] {
        match self {
            Self::All => [0, i64::MAX],
            Self::Small => [0, LARGE_RECORDS as i64 - 1],
            Self::Large => [LARGE_RECORDS as i64, i64::MAX],
        }
    }

    /// The unsealed runs within [`Self::bounds`], which are the first two parameters. Large ones
    /// are looked for often, so that must not go through a backlog of small ones.
    fn unsealed_runs(self) -> String {
        let index = if self == Self::Large { "runs_unsealed_by_size" } else { "runs_unsealed" };
        format!(
            "SELECT number FROM runs INDEXED BY {index} WHERE unsealed AND records BETWEEN ?1 AND ?2"
        )
    }
}

/// A run, by its latest seal.
pub struct Sealed {
    pub seal: Position,
    pub id: String,
    /// Small or large, by the seal's list of members, which takes a byte or two for each. The run
    /// may grow or be unread, and all who ask must get the same answer.
    pub size: Sizes,
}

impl Tables<'_> {
    /// Sealed runs of which a ledger has since given another account, though no member changed.
    pub fn restated(&self, sizes: Sizes) -> Result<Vec<RunNumber>> {
        let sql = "SELECT number FROM runs INDEXED BY runs_restated
                   WHERE restated > seal AND NOT unsealed AND records BETWEEN ?1 AND ?2";
        self.column(sql, sizes.bounds())
    }

    /// Runs with records that no seal names, last touched before the time for their kind.
    pub fn unsealed(
        &self,
        sizes: Sizes,
        finished_before: Time,
        unfinished_before: Time,
    ) -> Result<Vec<RunNumber>> {
        let sql = sizes.unsealed_runs()
            + " AND touched <= max(?3, ?4) AND touched <= iif(complete OR status IS NULL, ?3, ?4)
               ORDER BY touched, number";
        let [least, most] = sizes.bounds();
        self.column(&sql, [least, most, finished_before.to_sql(), unfinished_before.to_sql()])
    }

    /// Runs with records that no seal names, last touched after this time.
    pub fn unsealed_after(&self, sizes: Sizes, time: Time) -> Result<Vec<RunNumber>> {
        let [least, most] = sizes.bounds();
        self.column(&(sizes.unsealed_runs() + " AND touched > ?3"), [least, most, time.to_sql()])
    }

    /// The runs whose latest seal comes after a position, in its order.
    pub fn sealed_after(&self, position: Position, most: usize) -> Result<Vec<Sealed>> {
        let mut query = self.0.prepare_cached(
            "SELECT seal, id, length(sealed_members) >= ?3 FROM runs INDEXED BY runs_by_seal
             WHERE seal > ?1 AND id IS NOT NULL ORDER BY seal LIMIT ?2",
        )?;
        let read = |row: &rusqlite::Row| {
            let (seal, id, is_large) = row.try_into()?;
            Ok(Sealed { seal, id, size: if is_large { Sizes::Large } else { Sizes::Small } })
        };
        let parameters = (position, most as i64, LARGE_RECORDS as i64);
        Ok(query.query_map(parameters, read)?.collect::<Result<_, _>>()?)
    }
}
