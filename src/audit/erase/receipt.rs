//! Says in a signed receipt what an erasure took, for the person who asked for it.

use anyhow::Result;
use base64::prelude::*;

use super::{Erased, Order};
use crate::audit::AuditLog;
use crate::chain::Receipt;
use crate::text::{Time, count, one_line};

/// A receipt names this many runs, records or copies, and counts the rest.
const MOST_NAMED: usize = 100;
const REASON_COLUMNS: usize = 1_000;

fn some_of(all: Vec<String>) -> impl Iterator<Item = String> {
    let more = all.len().checked_sub(MOST_NAMED).filter(|&more| more > 0);
    all.into_iter().take(MOST_NAMED).chain(more.map(|more| format!("and {more} more")))
}

impl AuditLog {
    /// It has no more of the person than the chain keeps: the query's words are taken out.
    pub(super) fn receipt(&mut self, order: &Order, erased: &Erased) -> Result<String> {
        let checkpoint = self.head()?.checkpoint;
        let (records, reason) = &erased.stated;
        let without_sought = order.selection.redactor(&erased.runs);
        let ids = erased.runs.iter().filter(|_| !order.forget).map(|id| without_sought(id));
        let positions = Vec::from_iter(some_of(records.iter().map(ToString::to_string).collect()));
        let took =
            format!("{} ({})", count(erased.runs.len(), "run"), count(erased.records, "record"));
        let root = BASE64_STANDARD.encode(checkpoint.root);
        let mut facts = vec![
            ("Time", format!("{} UTC", Time::now().to_seconds())),
            ("Erased", took),
            ("Reason", one_line(reason, REASON_COLUMNS)),
        ];
        facts.extend(some_of(ids.collect()).map(|id| ("Run", id)));
        if !erased.blocked.is_empty() {
            let kept = erased.blocked.len();
            facts.push(("Kept", format!("{kept}, under a legal hold or a minimum retention")));
        }
        if erased.unfinished.is_some() {
            facts.push((
                "Unfinished",
                "it stopped at an error, and more is to be erased".to_owned(),
            ));
        }
        let copies = erased.copies.iter().map(|copy| match copy.record {
            Some(record) => format!("the {} of record {record}", copy.kind),
            None => copy.description.clone(),
        });
        facts.extend(some_of(copies.collect()).map(|copy| ("A copy remains in", copy)));
        facts.push(("Stated in records", positions.join(", ")));
        facts.push(("Checkpoint", format!("{} {root}", checkpoint.size)));
        Ok(Receipt::sign(&self.signer(&checkpoint)?, facts.into_iter()).to_string())
    }
}
