//! Divides a trace group's records among runs.

use std::collections::{BTreeMap, BTreeSet};

use std::ops::ControlFlow;

use anyhow::Result;
use rusqlite::OptionalExtension;

use super::pass::Pass;
use super::positions::{Positions, keyed_part};
use super::tables::RunNumber;
use super::trace_groups::{grouping_key_of, trace_group_of};
use crate::analysis::{self, GroupingKey, RunPart};
use crate::chain::Position;

impl Pass<'_> {
    /// Divides a trace group among runs, and then the trace groups that take its messages.
    pub fn settle(&mut self, trace_group: i64) -> Result<()> {
        let mut due = BTreeSet::from([trace_group]);
        while let Some(trace_group) = due.pop_first() {
            due.extend(self.divide(trace_group)?);
        }
        Ok(())
    }

    /// Gives the trace groups whose runs may change with this one's.
    fn divide(&mut self, trace_group: i64) -> Result<Vec<i64>> {
        let mut known =
            self.db.prepare_cached("SELECT name, members FROM trace_groups WHERE rowid = ?1")?;
        let found: Option<(Vec<u8>, Positions)> =
            known.query_row([trace_group], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        // It may have been erased together with the trace group that it links to.
        let Some((name, members)) = found else { return Ok(Vec::new()) };
        let keys = self.grouping_keys(&members.0)?;

        let mut before = self
            .db
            .prepare_cached("SELECT run, members, heads FROM run_parts WHERE trace_group = ?1")?;
        let mut before: BTreeMap<RunNumber, RunPart> =
            before.query_map([trace_group], keyed_part)?.collect::<Result<_, _>>()?;
        let mut after = Vec::new();
        let producers = self.replace_links(trace_group, &analysis::awaited_links(&keys))?;
        let grouped = analysis::group(&trace_group_of(&name), &keys, &producers);
        for (id, part) in grouped.parts {
            let run = self.run_named(&id)?;
            if before.remove(&run).as_ref() != Some(&part) {
                self.db
                    .prepare_cached("INSERT OR REPLACE INTO run_parts VALUES (?1, ?2, ?3, ?4)")?
                    .execute((
                        run,
                        trace_group,
                        Positions(part.members.clone()),
                        Positions(part.heads),
                    ))?;
                self.changed.insert(run);
            }
            after.push((run, part.members));
        }
        for (run, part) in before {
            let successor = after.iter().find(|(_, members)| {
                part.members.first().is_some_and(|first| members.binary_search(first).is_ok())
            });
            self.db
                .prepare_cached("DELETE FROM run_parts WHERE run = ?1 AND trace_group = ?2")?
                .execute([run, trace_group])?;
            self.db
                .prepare_cached("UPDATE runs SET successor = ?2 WHERE number = ?1")?
                .execute((run, successor.map(|(successor, _)| successor)))?;
            self.changed.insert(run);
        }
        self.db
            .prepare_cached("DELETE FROM awaited WHERE trace_group = ?1")?
            .execute([trace_group])?;
        let has_id = keys.iter().any(|key| key.own_id().is_some());
        if keys.is_empty() {
            self.db
                .prepare_cached("DELETE FROM trace_groups WHERE rowid = ?1")?
                .execute([trace_group])?;
        } else {
            self.db
                .prepare_cached("UPDATE trace_groups SET members = ?2, unsettled_from = NULL, unsettled_since = NULL, unsettled = 0, settled = ?3, has_id = ?4, may_go_anywhere = 0 WHERE rowid = ?1")?
                .execute((trace_group, Positions(keys.iter().map(|key| key.position).collect()), keys.len() as i64, has_id))?;
        }
        self.replace_producers(&trace_group_of(&name), &grouped.producers)
    }

    /// In order. The records are not kept, since a long-lived trace may have more than fit in memory.
    pub fn grouping_keys(&self, members: &[Position]) -> Result<Vec<GroupingKey>> {
        let mut source_ids = BTreeMap::new();
        let mut keys = Vec::with_capacity(members.len());
        self.chain.each_record(members, |_, read| {
            let key = |record| {
                grouping_key_of(record, self.chain, &self.config.correlation, &mut source_ids)
            };
            keys.extend(read.as_ref().ok().and_then(key));
            ControlFlow::Continue(())
        })?;
        keys.sort_unstable_by_key(|key| key.position);
        Ok(keys)
    }
}
