//! Keeps and reads each run's setup and trouble, from which the list of causes is made.

use anyhow::Result;

use super::tables::{RunNumber, Tables, time_in};
use crate::model::{Setup, Trouble};
use crate::text::Time;

/// One run, as the list of causes needs it.
pub struct SetupRow<'r> {
    pub run: RunNumber,
    pub start: Time,
    pub end: Time,
    /// The text of a [`Setup`].
    pub setup: &'r str,
    pub trouble: Option<Trouble>,
}

impl Tables<'_> {
    pub(super) fn put_setup(
        &self,
        (run, start, end): (RunNumber, i64, i64),
        known: Option<(Setup, Option<Trouble>)>,
    ) -> Result<()> {
        let Some((Setup(setup), trouble)) = known else {
            self.0.prepare_cached("DELETE FROM setups WHERE run = ?1")?.execute([run])?;
            return Ok(());
        };
        let trouble = trouble.as_ref().map(serde_json::to_string).transpose()?;
        self.0
            .prepare_cached("INSERT OR REPLACE INTO setups VALUES (?1, ?2, ?3, ?4, ?5)")?
            .execute((run, start, end, setup, trouble))?;
        Ok(())
    }

    pub fn each_setup(&self, mut visit: impl FnMut(SetupRow)) -> Result<()> {
        let mut query = self.0.prepare("SELECT run, start, end, setup, trouble FROM setups")?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            let trouble = row.get_ref(4)?.as_str_or_null()?;
            visit(SetupRow {
                run: row.get(0)?,
                start: time_in(row, 1)?,
                end: time_in(row, 2)?,
                setup: row.get_ref(3)?.as_str()?,
                trouble: trouble.map(serde_json::from_str).transpose()?,
            });
        }
        Ok(())
    }
}
