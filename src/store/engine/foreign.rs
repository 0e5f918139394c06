//! Reads a query's rows from a PostgreSQL database that is not the chain's, such as a ledger's.

use std::time::Duration;

use anyhow::{Result, anyhow};

use super::Target;
use super::session::{Failure, Session};

impl Target {
    /// Runs a query that gives two texts in each row, in a transaction that cannot write.
    pub fn read_only(
        &self,
        query: &str,
        patience: Duration,
        mut visit: impl FnMut([Option<&str>; 2]) -> Result<()>,
    ) -> Result<()> {
        let explained = |failure: Failure| anyhow!("{self}: {}", failure.explain());
        let session = Session::open(self).map_err(|error| anyhow!("{error}"))?;
        let begin = format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = {};
             SET LOCAL standard_conforming_strings = on; SET LOCAL DateStyle = ISO",
            patience.as_millis()
        );
        session.run(&begin).map_err(explained)?;
        // This way of asking takes only one statement, so the query cannot end the transaction.
        session.ask(&format!("DECLARE entries NO SCROLL CURSOR FOR {query}")).map_err(explained)?;
        loop {
            let rows = session.ask("FETCH 2000 FROM entries").map_err(explained)?;
            if rows.is_empty() {
                return Ok(());
            }
            rows.iter().try_for_each(|row| visit([row.try_get(0)?, row.try_get(1)?]))?;
        }
    }
}
