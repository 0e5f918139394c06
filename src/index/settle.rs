//! Divides a trace group's records among runs, and keeps each run's summary and claims up to date.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::claims::ClaimRow;
use super::facets::FacetSet;
use super::ledgers::Reconciled;
use super::pass::Pass;
use super::positions::{Positions, keyed_part};
use super::tables::RunNumber;
use super::trace_groups::{grouping_key_of, trace_group_of};
use super::turns::{EarlierRun, Turn};
use crate::analysis::{self, Context, RunPart};
use crate::chain::{Kind, Problems};
use crate::model::Run;
use crate::model::facts::Carried;
use crate::text::Time;

/// Why a run is summarised again.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    /// Its own records changed.
    Changed,
    /// Only its seal or its neighbours did.
    Stale,
}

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
        let found: Option<(String, Positions)> =
            known.query_row([trace_group], |row| Ok((row.get(0)?, row.get(1)?))).optional()?;
        // It may have been erased together with the trace group that it links to.
        let Some((name, members)) = found else { return Ok(Vec::new()) };
        let records = self.chain.records(members.0, &mut Problems::default())?;
        let mut source_ids = BTreeMap::new();
        let keys: Vec<_> = records
            .iter()
            .filter_map(|record| {
                grouping_key_of(record, self.chain, &self.config.correlation, &mut source_ids)
            })
            .collect();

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
        if keys.is_empty() {
            self.db
                .prepare_cached("DELETE FROM trace_groups WHERE rowid = ?1")?
                .execute([trace_group])?;
        } else {
            self.db
                .prepare_cached("UPDATE trace_groups SET members = ?2, unsettled_from = NULL, unsettled_since = NULL, unsettled = 0, settled = ?3 WHERE rowid = ?1")?
                .execute((trace_group, Positions(keys.iter().map(|key| key.position).collect()), keys.len() as i64))?;
        }
        self.replace_producers(&trace_group_of(&name), &grouped.producers)
    }

    /// A changed run can attract ledger rows, which change it again, and can alter its neighbours'
    /// findings and those of its session's later runs. None goes any further, so this ends.
    pub fn summarise_all(&mut self) -> Result<()> {
        loop {
            self.assign_ledger_entries()?;
            let next = self
                .changed
                .pop_first()
                .map(|run| (run, Cause::Changed))
                .or_else(|| Some((self.stale.pop_first()?, Cause::Stale)));
            let Some((run, cause)) = next else { return Ok(()) };
            self.stale.remove(&run);
            self.summarise(run, cause)?;
        }
    }

    fn summarise(&mut self, number: RunNumber, cause: Cause) -> Result<()> {
        let tables = self.tables();
        let unread = &mut Problems::default();
        let row = tables.row(number)?;
        let positions = tables.positions(number)?;
        let sealed = row.sealed_members == positions.members;
        let members = positions.load(self.chain, unread)?;
        let Reconciled { reading, declarations, .. } =
            tables.reconciled(&members, (self.chain, self.config), unread)?;
        let is_whole = unread.is_empty();
        let claims = ClaimRow::all(&reading, &members.id, self.config);
        let turns = Turn::all(&reading, &members.id);
        // A ledger that is declared complete changes what a run hands on, and not its records.
        self.replace_turns(number, &turns, &reading)?;
        let mut earlier = Carried::default();
        for EarlierRun { id, carried } in tables.earlier_runs(&turns)? {
            earlier.append(carried, &id);
        }
        if cause == Cause::Changed {
            self.replace_claims(number, &members.id, &claims)?;
            self.replace_facts(number, reading.effects())?;
            self.replace_strays(number, &reading.stray_rows())?;
        }
        let mut neighbours = Vec::new();
        for other in tables.neighbours(number, &claims)? {
            neighbours.extend(self.neighbour(other)?);
        }

        self.drafts.borrow_mut().forget(number);
        let (mut setup, mut arrived) = (None, Time(0));
        let listed = match (members.records.is_empty(), row.erasure) {
            (false, _) => {
                let run = reading.outline(&Context { sealed, neighbours, earlier });
                if is_whole && row.seal.is_none() {
                    self.drafts.borrow_mut().offer(
                        (number, self.generation),
                        (&members, &run),
                        &declarations,
                        self.chain,
                    )?;
                }
                // A ledger's row that bears a run out is no news.
                let has_cause = run.findings.iter().any(|finding| finding.cause.is_some());
                let is_news = |kind| kind != Kind::Note && (has_cause || kind != Kind::LedgerRow);
                let news = members.records.iter().rfind(|record| is_news(record.kind()));
                arrived = news.map_or(arrived, |record| record.time());
                setup = Some((reading.setup(), run.trouble(arrived)));
                Some((reading.summary(&run), FacetSet::of_run(&run), None))
            }
            (true, Some(position)) => {
                let run = Run::erased(&members.id, self.chain.readable(position)?.as_ref());
                Some((
                    run.to_summary(),
                    FacetSet::of_run(&run),
                    run.erasure.map(|erasure| erasure.time),
                ))
            }
            (true, None) => None,
        };
        let touched = members.records.last().map(|record| record.time());
        let times = listed.as_ref().map(|(summary, _, erased)| {
            [summary.timestamps.start, summary.timestamps.end]
                .map(|time| time.or(*erased).or(touched))
        });
        let [start, end] = times.unwrap_or_default().map(|time| time.map_or(0, Time::to_sql));
        self.tables().put_setup((number, start, end), setup)?;
        let no_facets = FacetSet::default();
        // A row with nothing left to say stays only so that the text index drops the run.
        let id = (listed.is_some() || row.seal.is_some()).then_some(&members.id);
        self.db
            .prepare_cached(
                "UPDATE runs SET id = ?2, changed = coalesce(?3, changed), touched = ?4, start = ?5, end = ?6, status = ?7,
                 complete = ?8, unsealed = ?9, facets = ?10, summary = ?11, arrived = ?13,
                 restated = coalesce(iif(summary != ?11, ?12, NULL), restated) WHERE number = ?1",
            )?
            .execute(params![
                number,
                id,
                (cause == Cause::Changed).then_some(self.generation),
                touched.map_or(0, Time::to_sql),
                start,
                end,
                listed.as_ref().map(|(summary, ..)| summary.status.name()),
                reading.is_complete(),
                !sealed,
                listed.as_ref().map_or(&no_facets, |(_, facets, _)| facets),
                listed.as_ref().map(|(summary, ..)| serde_json::to_string(summary)).transpose()?,
                self.restated.get(&number),
                arrived.to_sql(),
            ])?;
        Ok(())
    }

    fn replace_claims(&mut self, run: RunNumber, id: &str, claims: &[ClaimRow]) -> Result<()> {
        let mut old = self
            .db
            .prepare_cached(&format!("SELECT {} FROM claims WHERE run = ?1", ClaimRow::COLUMNS))?;
        let mut old: Vec<ClaimRow> =
            old.query_map([run], ClaimRow::read)?.collect::<Result<_, _>>()?;
        old.sort_unstable();
        self.stale.extend(self.tables().neighbours(run, &old)?);
        let gone = old.iter().filter(|claim| claims.binary_search(claim).is_err());
        let new = claims.iter().filter(|claim| old.binary_search(claim).is_err());
        for claim in gone.clone() {
            self.db
                .prepare_cached(
                    "DELETE FROM claims WHERE key = ?1 AND time = ?2 AND tiebreak = ?3",
                )?
                .execute([claim.key, claim.time, claim.tiebreak])?;
        }
        for claim in new.clone() {
            let ClaimRow {
                key,
                time,
                tiebreak,
                reach,
                is_timeless,
                family,
                id_shape,
                is_committed,
            } = claim;
            self.db
                .prepare_cached(
                    "INSERT OR REPLACE INTO claims VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9)",
                )?
                .execute((
                    key,
                    time,
                    tiebreak,
                    run,
                    reach,
                    is_timeless,
                    family,
                    id_shape,
                    is_committed,
                ))?;
        }
        self.stale.extend(self.tables().neighbours(run, claims)?);
        self.review_ledger_entries(run, id, gone.chain(new))
    }
}
