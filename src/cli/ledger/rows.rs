//! Ledger rows and periods, as people read them.

use anyhow::Result;

use crate::audit::ledgers::{Period, Row};
use crate::cli::output::Output;
use crate::text::Time;

pub fn time(time: Option<Time>) -> String {
    time.map(Time::to_seconds).unwrap_or_default()
}

/// `refund, charge from 2026-03-01 00:00:00 to 2026-04-01 00:00:00`.
pub fn period(Period { kinds, from, to }: &Period) -> String {
    format!("{} from {} to {}", kinds.join(", "), from.to_seconds(), to.to_seconds())
}

pub fn print(out: &mut Output, rows: &[Row]) -> Result<()> {
    let cells = |row: &Row| {
        let [id, run] = [&row.id, &row.correlation_id].map(|it| it.clone().unwrap_or_default());
        [row.ledger.clone(), id, time(row.time), row.state.to_string(), row.describe(), run]
    };
    let header = ["LEDGER", "ENTRY", "TIME (UTC)", "STATE", "WHAT", "CORRELATION ID"];
    out.table("  ", header, &Vec::from_iter(rows.iter().map(cells)))
}
