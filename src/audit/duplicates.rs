//! Finds the other halves of duplicates across runs, without which an export does not show them.

use std::collections::HashSet;

use anyhow::Result;

use super::AuditLog;
use crate::index::Field;

const RULE: &str = "duplicate-effect";

/// Which of those other runs an export takes along.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Duplicates {
    /// Those that name the same users, since anyone else's run is not the recipient's to see.
    #[default]
    OfSameUser,
    All,
}

impl AuditLog {
    /// `ids` with the runs whose effects they repeat, oldest first.
    pub fn with_originals(&mut self, ids: &[String], which: Duplicates) -> Result<Vec<String>> {
        self.read(|view, _, _| {
            let users = |run| {
                anyhow::Ok(Vec::from_iter(view.facets(run)?.values(Field::User).map(str::to_owned)))
            };
            let mut known: HashSet<String> = ids.iter().cloned().collect();
            let (mut unread, mut placed) = (Vec::from_iter(ids.iter().rev().cloned()), Vec::new());
            while let Some(id) = unread.pop() {
                let run = view.number(&id)?;
                let summary = run.map(|run| view.summary(run)).transpose()?.flatten();
                let findings = summary.into_iter().flat_map(|summary| summary.findings);
                for other in findings.filter(|it| it.rule == RULE).flat_map(|it| it.runs) {
                    let Some((run, theirs)) = run.zip(view.number(&other)?) else { continue };
                    let own = users(run)?;
                    let is_wanted =
                        which == Duplicates::All || (!own.is_empty() && own == users(theirs)?);
                    if is_wanted && known.insert(other.clone()) {
                        unread.push(other);
                    }
                }
                placed.push((run.map(|run| view.period(run)).transpose()?, id));
            }
            placed.sort_by_key(|(period, _)| *period);
            Ok(placed.into_iter().map(|(_, id)| id).collect())
        })
    }
}
