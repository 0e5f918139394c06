//! Reads runs, and keeps their summaries, claims and facts up to date.
//!
//! A reading is first published, so that other runs can see its effects, and then concluded in the
//! light of theirs. Runs that arrive together are all published before any is concluded. Otherwise
//! each of many runs on one subject would be read again for every neighbour that follows it.

use std::time::Duration;

use anyhow::Result;
use rusqlite::params;

use super::claims::ClaimRow;
use super::compact::compact;
use super::facets::FacetSet;
use super::ledgers::Reconciled;
use super::pass::{KnownFacts, Pass};
use super::tables::{Located, RunNumber, RunRow, Tables};
use super::turns::{EarlierRun, Turn};
use crate::analysis::{Context, Members, Reading, Sample};
use crate::chain::{Kind, Position, Problems, Record};
use crate::config::Config;
use crate::model::facts::Carried;
use crate::model::{Run, Setup, Status, Summary, Trouble};
use crate::store::Snapshot;
use crate::text::Time;

/// The runs, and the records, that are read together.
const RUNS_TOGETHER: usize = 48;
const RECORDS_TOGETHER: usize = 1_024;
/// A run with this many records rests after each reading, for so long for each of them. That keeps
/// the work on a run that never stops growing to about a tenth of the time.
const RESTING_RECORDS: usize = 256;
const REST_FOR_EACH: Duration = Duration::from_micros(500);
/// One with this many takes too long to be read under the index's lock.
pub const LARGE_RECORDS: usize = 2_000;

/// Why a run is summarised again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cause {
    /// Its own records changed.
    Changed,
    /// Only its seal or its neighbours did.
    Stale,
}

/// A run's records, as stored and unchecked.
pub(super) struct Loaded {
    pub number: RunNumber,
    pub cause: Cause,
    /// Those of its members, readable or not.
    positions: Vec<Position>,
    row: RunRow,
    members: Members,
    /// Nothing that it needs is damaged.
    is_whole: bool,
}

/// What a run's own records say.
pub(super) struct Read<'r> {
    loaded: &'r Loaded,
    reading: Reading<'r>,
    declarations: Vec<Record>,
    is_whole: bool,
    claims: Vec<ClaimRow>,
    turns: Vec<Turn>,
}

/// What is kept of a run, once the runs around it are considered.
#[derive(Default)]
pub(super) struct Conclusion {
    neighbours: Vec<RunNumber>,
    /// Absent if it has no records.
    run: Option<Run>,
    listed: Option<(Summary, FacetSet)>,
    setup: Option<(Setup, Option<Trouble>)>,
    sample: Option<Sample>,
    is_health_check: bool,
    /// When its last news was chained.
    arrived: Time,
}

impl Tables<'_> {
    pub(super) fn load(
        &self,
        (number, cause): (RunNumber, Cause),
        located: Located,
        chain: &Snapshot,
    ) -> Result<Loaded> {
        let unread = &mut Problems::default();
        let positions = located.members.clone();
        let members = located.load(chain, unread)?;
        let row = self.row(number)?;
        Ok(Loaded { number, cause, positions, row, members, is_whole: unread.is_empty() })
    }

    pub(super) fn read<'r>(
        &self,
        loaded: &'r Loaded,
        chain: &Snapshot,
        config: &'r Config,
    ) -> Result<Read<'r>> {
        let (members, unread) = (&loaded.members, &mut Problems::default());
        let Reconciled { reading, declarations, .. } =
            self.reconciled(members, (chain, config), unread)?;
        Ok(Read {
            claims: ClaimRow::all(&reading, &members.id, config),
            turns: Turn::all(&reading, &members.id),
            is_whole: loaded.is_whole && unread.is_empty(),
            loaded,
            reading,
            declarations,
        })
    }

    /// The reading must have been published.
    pub(super) fn conclude(
        &self,
        Read { loaded, reading, claims, turns, .. }: &Read,
        chain: &Snapshot,
        known: &mut KnownFacts,
    ) -> Result<Conclusion> {
        let Loaded { number, members, row, positions, .. } = loaded;
        if members.records.is_empty() {
            let Some(erasure) = row.erasure else { return Ok(Conclusion::default()) };
            let run = Run::erased(&members.id, chain.readable(erasure)?.as_ref());
            let listed = Some((run.to_summary(), FacetSet::of_run(&run)));
            return Ok(Conclusion { listed, ..Conclusion::default() });
        }
        let mut earlier = Carried::default();
        for EarlierRun { id, carried } in self.earlier_runs(turns)? {
            earlier.append(carried, &id);
        }
        let neighbours = self.neighbours(*number, claims)?;
        let run = reading.skeleton(&Context {
            sealed: row.sealed_members == *positions,
            neighbours: self.as_neighbours(&neighbours, known)?,
            earlier,
        });
        // A ledger's row that bears a run out is no news.
        let has_cause = run.findings.iter().any(|finding| finding.cause.is_some());
        let is_news = |kind| kind != Kind::Note && (has_cause || kind != Kind::LedgerRow);
        let news = members.records.iter().rfind(|record| is_news(record.kind()));
        let arrived = news.map_or(Time(0), Record::time);
        let is_health_check = run.is_routine_health_check();
        Ok(Conclusion {
            neighbours,
            listed: Some((reading.summary(&run), FacetSet::of_run(&run))),
            setup: (!is_health_check).then(|| (reading.setup(), run.trouble(arrived))),
            sample: Sample::of(&run).filter(|_| !is_health_check),
            run: Some(run),
            is_health_check,
            arrived,
        })
    }
}

impl Pass<'_> {
    /// A changed run can attract ledger rows, which change it again, and can alter its neighbours'
    /// findings and those of its session's later runs. None goes any further, so this ends.
    pub fn summarise_all(&mut self) -> Result<()> {
        loop {
            self.assign_ledger_entries()?;
            let loaded = self.load_next()?;
            if loaded.is_empty() {
                return Ok(());
            }
            let (tables, chain, config) = (self.tables(), self.chain, self.config);
            let reads = loaded.iter().map(|loaded| tables.read(loaded, chain, config));
            let reads: Vec<Read> = reads.collect::<Result<_>>()?;
            reads.iter().try_for_each(|read| self.publish(read))?;
            for read in &reads {
                let conclusion = tables.conclude(read, chain, &mut self.known_facts)?;
                self.store(read, conclusion)?;
                self.db
                    .prepare_cached("DELETE FROM deferred WHERE run = ?1")?
                    .execute([read.loaded.number])?;
            }
            loaded.iter().for_each(|loaded| _ = self.stale.remove(&loaded.number));
        }
    }

    /// The next runs to be read together. Large ones are put off.
    fn load_next(&mut self) -> Result<Vec<Loaded>> {
        let (mut batch, mut records) = (Vec::new(), 0);
        while batch.len() < RUNS_TOGETHER && records < RECORDS_TOGETHER {
            let changed = self.changed.pop_first().map(|run| (run, Cause::Changed));
            let Some((run, cause)) =
                changed.or_else(|| Some((self.stale.pop_first()?, Cause::Stale)))
            else {
                break;
            };
            self.stale.remove(&run);
            let located = self.tables().positions(run)?;
            if self.is_put_off(run, located.members.len())? {
                self.defer(run, cause)?;
                continue;
            }
            let put_off = self.tables().deferral(run)?;
            let cause =
                put_off.as_ref().filter(|it| it.is_changed).map_or(cause, |_| Cause::Changed);
            if let Some(restated) = put_off.and_then(|it| it.restated) {
                self.restated.entry(run).or_insert(restated);
            }
            records += located.members.len();
            batch.push(self.tables().load((run, cause), located, self.chain)?);
        }
        Ok(batch)
    }

    fn is_put_off(&self, run: RunNumber, records: usize) -> Result<bool> {
        if self.deferred.is_none() || records < RESTING_RECORDS {
            return Ok(false);
        }
        let sql = "SELECT 1 FROM runs WHERE number = ?1 AND rests_until > ?2";
        Ok(records >= LARGE_RECORDS || self.tables().exists(sql, [run, Time::now().to_sql()])?)
    }

    fn defer(&mut self, run: RunNumber, cause: Cause) -> Result<()> {
        self.deferred.iter_mut().for_each(|deferred| _ = deferred.insert(run));
        self.db
            .prepare_cached(
                "INSERT INTO deferred VALUES (?1, ?2, ?3, ?4, ?4) ON CONFLICT DO UPDATE
                 SET is_changed = is_changed OR ?2, restated = coalesce(?3, restated), marked = ?4",
            )?
            .execute((run, cause == Cause::Changed, self.restated.get(&run), self.generation))?;
        Ok(())
    }

    /// Stores what other runs see of this one.
    pub fn publish(&mut self, Read { loaded, reading, claims, turns, .. }: &Read) -> Result<()> {
        let run = loaded.number;
        // A ledger that is declared complete changes what a run hands on, and not its records.
        self.replace_turns(run, turns, reading)?;
        if loaded.cause == Cause::Changed {
            self.replace_claims(run, &loaded.members.id, claims)?;
            self.replace_facts(run, reading.effects())?;
            self.replace_strays(run, &reading.stray_rows())?;
        }
        Ok(())
    }

    pub fn store(&mut self, read: &Read, conclusion: Conclusion) -> Result<()> {
        let &Loaded { number, cause, ref positions, ref members, .. } = read.loaded;
        let Conclusion { neighbours, run, listed, setup, sample, is_health_check, arrived } =
            conclusion;
        if cause == Cause::Changed {
            self.stale.extend(neighbours);
        }
        // A seal may have come while a large run was read.
        let row = self.tables().row(number)?;
        self.drafts.borrow_mut().forget(number);
        if let Some(run) = run.filter(|_| read.is_whole && row.seal.is_none()) {
            let drafts = &mut self.drafts.borrow_mut();
            drafts.offer(
                (number, self.generation),
                (members, &run),
                &read.declarations,
                self.chain,
            )?;
        }
        let touched = members.records.last().map(Record::time);
        let is_erased = listed.as_ref().is_some_and(|(it, _)| it.status == Status::Erased);
        let chained = if is_erased { self.tables().chaining_of_erased(number)? } else { None };
        let times = listed.as_ref().map(|(Summary { timestamps, erasure, .. }, _)| {
            let or_else = touched.or(erasure.as_ref().map(|erasure| erasure.time));
            let [first, last] = chained.map_or([or_else; 2], |times| times.map(Some));
            [timestamps.start.or(first), timestamps.end.or(last)]
        });
        let [start, end] = times.unwrap_or_default().map(|time| time.map_or(0, Time::to_sql));
        self.tables().put_setup((number, start, end), setup)?;
        // A row with nothing left to say stays only so that the text index drops the run.
        let id = (listed.is_some() || row.seal.is_some()).then_some(&members.id);
        let (summary, facets) = listed.unzip();
        let records = positions.len() as u32;
        let rests_until = Time::now().plus(REST_FOR_EACH * records).to_sql();
        self.db
            .prepare_cached(
                "UPDATE runs SET id = ?2, changed = coalesce(?3, changed), touched = ?4, start = ?5, end = ?6, status = ?7,
                 complete = ?8, unsealed = ?9, facets = ?10, summary = ?11, arrived = ?13,
                 restated = coalesce(iif(summary != ?11, ?12, NULL), restated),
                 is_health_check = ?14, records = ?15, rests_until = ?16, revised = ?17, sample = ?18 WHERE number = ?1",
            )?
            .execute(params![
                number,
                id,
                (cause == Cause::Changed).then_some(self.generation),
                touched.map_or(0, Time::to_sql),
                start,
                end,
                summary.as_ref().map(|summary| summary.status.name()),
                read.reading.is_complete(),
                row.sealed_members != *positions,
                facets.unwrap_or_default(),
                // Whether it is sealed has a column of its own.
                summary.map(|summary| compact(&Summary { sealed: false, ..summary })).transpose()?,
                self.restated.get(&number),
                arrived.to_sql(),
                is_health_check,
                records,
                (positions.len() >= RESTING_RECORDS).then_some(rests_until),
                self.generation,
                sample.as_ref().map(compact).transpose()?,
            ])?;
        Ok(())
    }

    fn replace_claims(&mut self, run: RunNumber, id: &str, claims: &[ClaimRow]) -> Result<()> {
        let old = self.tables().claims(run)?;
        let gone =
            Vec::from_iter(old.iter().filter(|it| claims.binary_search(it).is_err()).cloned());
        let new = claims.iter().filter(|claim| old.binary_search(claim).is_err());
        self.stale.extend(self.tables().neighbours(run, &gone)?);
        gone.iter().try_for_each(|claim| self.tables().delete_claim(claim))?;
        new.clone().try_for_each(|claim| self.tables().insert_claim(run, claim))?;
        self.review_ledger_entries(run, id, gone.iter().chain(new))
    }
}
