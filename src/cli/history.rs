//! The `history` command, which lists the administrative events in the chain.

use std::process::ExitCode;

use anyhow::Result;

use super::Context;
use crate::audit::Event;

pub fn run(context: &mut Context) -> Result<ExitCode> {
    let events = context.open_as_indexed()?.history()?;
    if context.global.json {
        events.iter().try_for_each(|event| context.out.json(event))?;
    } else {
        let row = |event: Event| {
            let about = match (event.hold, event.import, &event.runs[..]) {
                (Some(hold), ..) => format!("hold {hold}"),
                (_, Some(import), _) => format!("import {import}"),
                (.., [run]) => run.clone(),
                (.., runs) => Some(event.count.max(runs.len() as u64))
                    .filter(|&count| count > 0)
                    .map(|count| count.to_string())
                    .unwrap_or_default(),
            };
            [
                event.record.to_string(),
                event.time.to_seconds(),
                event.action,
                event.who,
                about,
                event.why,
            ]
        };
        let rows: Vec<_> = events.into_iter().map(row).collect();
        context.out.table("", ["RECORD", "TIME (UTC)", "ACTION", "BY", "OF", "DETAILS"], &rows)?;
    }
    Ok(ExitCode::SUCCESS)
}
