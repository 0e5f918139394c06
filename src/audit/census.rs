//! Gathers the proof that an export leaves out no run of its period. `bundle/census.rs` checks it.

use std::collections::{BTreeSet, HashSet};
use std::io::Write;
use std::ops::{ControlFlow, Range};

use anyhow::{Context, Result, ensure};

use super::AuditLog;
use super::stretch::is_cheap;
use crate::bundle::{Census, Encoded, OtherRun, Population, write_header};
use crate::chain::format::admin::Action;
use crate::chain::format::{Admin, Audit};
use crate::chain::{Hash, Kind, Position, Problem, Record, Seal, hash, merkle};
use crate::index::{Search, Totals};
use crate::store::Snapshot;
use crate::text::Time;

/// The records that are read in one snapshot.
const RECORDS_TOGETHER: u64 = 4_096;

/// What a census is taken of.
pub struct CensusOrder<'o> {
    pub population: &'o Population,
    /// The runs of the export.
    pub ids: &'o [String],
    /// What [`AuditLog::stretch_for`] gave. All runs in it are sealed.
    pub stretch: Range<Position>,
    /// That of the bundle's checkpoint.
    pub size: u64,
}

/// A census, and what the bundle must hold for it besides the headers.
pub struct TakenCensus {
    pub census: Census,
    /// Runs that no seal shows to be of another period, and that must therefore be exported too.
    pub further_ids: Vec<String>,
    /// The revisions of the other runs' seals.
    pub seals: Vec<Position>,
    /// Former members, of which only the links are needed.
    pub former_members: BTreeSet<Position>,
    /// The records that list what was erased of the stretch, each with its time and its runs.
    pub erasures: Vec<(Position, Time, u64)>,
    /// The runs that those erased without keeping an id or a time, some perhaps of other periods.
    pub forgotten: u64,
    pub happened_outside: Vec<NamedOther>,
    /// When the record after the stretch was chained, unless the log ends there.
    pub chained_before: Option<Time>,
    pub header_bytes: u64,
}

/// A run that was chained in the period and happened outside it, with its id.
pub type NamedOther = (String, OtherRun);

/// What outlives a record's erasure.
struct Line {
    record: Position,
    kind: Kind,
    time: Time,
    header: Vec<u8>,
    body_hash: Hash,
}

/// A run that is not among those of the export.
struct Other {
    id: String,
    revisions: Vec<Position>,
    members: BTreeSet<Position>,
    /// The members of its revisions that are of the period.
    claimed: BTreeSet<Position>,
    period: [Time; 2],
    was_chained_within: bool,
}

fn lines(chain: &Snapshot, positions: Range<Position>) -> Result<Vec<Line>> {
    let line = |record: Record| {
        let (position, body_hash) = (record.position, record.body_hash()?);
        if hash::link(&record.previous, position, &body_hash, &record.header_bytes) != record.link {
            record.check_link()?;
        }
        let (kind, time, header) = (record.kind(), record.time(), record.header_bytes.to_vec());
        Ok(Line { record: position, kind, time, header, body_hash })
    };
    let mut lines = Vec::<Result<Line, Problem>>::new();
    chain.each_record(&Vec::from_iter(Position::each(positions)), |_, read| {
        lines.push(read.and_then(line));
        ControlFlow::Continue(())
    })?;
    let mut lines = lines.into_iter().collect::<Result<Vec<_>, _>>()?;
    lines.sort_unstable_by_key(|line| line.record);
    Ok(lines)
}

impl AuditLog {
    /// The runs of a search's period that are not among these, whatever its query.
    pub fn count_others(&mut self, search: &Search, ids: &[String]) -> Result<Totals> {
        self.read(|view, _, _| {
            let chosen = ids.iter().filter_map(|id| view.number(id).transpose());
            view.totals_without(search, &chosen.collect::<Result<Vec<_>>>()?)
        })
    }

    /// Writes the headers to `out`.
    pub fn take_census(&mut self, order: &CensusOrder, out: &mut dyn Write) -> Result<TakenCensus> {
        let Range { start: first, end: needed } = order.stretch;
        // Going on to the end of the log also covers the runs of the period that were chained late.
        let goes_on = is_cheap(order.size - needed.0, &order.stretch);
        let mut end = if goes_on { Position(order.size) } else { needed };
        let mut taker = Taker::new(self, order, end)?;
        let (mut header_bytes, mut chained_before) = (0, None);
        let borders = Census::with_borders(first, end, order.size);
        'all: for from in borders.clone().step_by(RECORDS_TOGETHER as usize) {
            let positions = Position(from)..Position(borders.end.min(from + RECORDS_TOGETHER));
            let lines = lines(&taker.log.store.snapshot()?, positions)?;
            for line in lines {
                header_bytes += write_header(out, &line.header, &line.body_hash)?;
                if line.record >= first && (line.record == end || !taker.account_for(&line)?) {
                    (end, chained_before) = (line.record, Some(line.time));
                    break 'all;
                }
            }
        }
        ensure!(end >= needed, "runs were renamed or erased meanwhile; export again");
        Ok(TakenCensus { header_bytes, chained_before, ..taker.finish(first..end)? })
    }
}

/// The most runs of a stretch that can have been erased with their ids. An erasure is a record for
/// each run whose id is kept, and then one that lists the positions and counts the runs.
fn forgotten_runs(
    erasures: &[(Position, Time, Admin)],
    stretch: &Range<Position>,
    chain: &Snapshot,
) -> Result<u64> {
    let (mut forgotten, mut named) = (0, 0);
    for (.., erasure) in erasures {
        named += erasure.runs.len() as u64;
        if erasure.erased.is_empty() {
            continue;
        }
        let unnamed = erasure.count.saturating_sub(std::mem::take(&mut named));
        let within =
            Position::list(&erasure.erased).filter(|at| unnamed > 0 && stretch.contains(at));
        // One that took only the ids of runs that were erased before has counted those again.
        let headers = chain.headers(&Vec::from_iter(within))?;
        let sent = headers.iter().filter(|(_, it)| matches!(it.kind(), Kind::Span | Kind::Log));
        forgotten += unnamed.min(sent.count() as u64);
    }
    Ok(forgotten)
}

/// A census that is being taken.
struct Taker<'t> {
    log: &'t mut AuditLog,
    order: &'t CensusOrder<'t>,
    /// For each position from the start of the stretch on.
    is_accounted: Vec<bool>,
    erasures: Vec<(Position, Time, Admin)>,
    others: Vec<Other>,
    listed: HashSet<&'t str>,
}

impl<'t> Taker<'t> {
    fn new(log: &'t mut AuditLog, order: &'t CensusOrder, end: Position) -> Result<Self> {
        let erasures = log.store.snapshot()?.admin(Action::Erasure)?.into_iter();
        let erasures = erasures.filter(|(record, _)| record.position.is_within(order.size));
        let mut taker = Self {
            is_accounted: vec![false; end.since(order.stretch.start) as usize],
            erasures: erasures.map(|(record, it)| (record.position, record.time(), it)).collect(),
            others: Vec::new(),
            listed: order.ids.iter().map(String::as_str).collect(),
            log,
            order,
        };
        let erased = taker.erasures.iter().flat_map(|(.., it)| Position::list(&it.erased));
        taker.mark(Vec::from_iter(erased).iter());
        for id in order.ids {
            let listed = taker.sealed(id)?;
            taker.mark(listed.members.iter().chain(&listed.revisions));
        }
        Ok(taker)
    }

    fn mark<'p>(&mut self, positions: impl Iterator<Item = &'p Position>) {
        for offset in positions.filter_map(|it| it.0.checked_sub(self.order.stretch.start.0)) {
            self.is_accounted.get_mut(offset as usize).into_iter().for_each(|it| *it = true);
        }
    }

    /// A run as its seal has it at the checkpoint.
    fn sealed(&self, id: &str) -> Result<Other> {
        let mut seal = Seal::default();
        let (mut revisions, mut claimed, mut period) = (Vec::new(), BTreeSet::new(), [Time(0); 2]);
        let all = self.log.store.snapshot()?.seals(id)?;
        for (record, audit) in all.iter().filter(|(it, _)| it.position.is_within(self.order.size)) {
            seal.apply(record.position, audit)?;
            revisions.push(record.position);
            period = [audit.start, audit.end].map(Time);
            if !self.order.population.excludes(audit) && !self.listed.contains(id) {
                claimed.extend(&seal.members);
            }
        }
        let (id, members) = (id.to_owned(), seal.members);
        Ok(Other { id, revisions, members, claimed, period, was_chained_within: false })
    }

    /// False if the census must end before this record: its run is still under way, or is new in
    /// the period and lies beyond what the export must cover.
    fn account_for(&mut self, line: &Line) -> Result<bool> {
        let is_of_a_run = matches!(line.kind, Kind::Span | Kind::Log | Kind::Audit);
        if !is_of_a_run || self.is_accounted[line.record.since(self.order.stretch.start) as usize] {
            return Ok(true);
        }
        let id = if line.kind == Kind::Audit {
            let record = self.log.store.snapshot()?.record(line.record)?;
            record.message::<Audit>(Kind::Audit).map(|audit| audit.correlation_id)
        } else {
            self.log.run_at(line.record)?
        };
        let Some(id) = id else { return Ok(line.kind == Kind::Log) };
        let mut run = self.sealed(&id)?;
        let is_named = run.members.contains(&line.record) || run.revisions.contains(&line.record);
        let is_news =
            line.record >= self.order.stretch.end && !run.claimed.is_disjoint(&run.members);
        if !is_named || is_news {
            return Ok(false);
        }
        let chain = self.log.store.snapshot()?;
        let members = chain.headers(&Vec::from_iter(run.members.iter().copied()))?;
        drop(chain);
        run.was_chained_within = members.iter().any(|(_, header)| {
            matches!(header.kind(), Kind::Span | Kind::Log)
                && self.order.population.holds(Time(header.time))
        });
        self.mark(run.members.iter().chain(&run.revisions));
        self.others.push(run);
        Ok(true)
    }

    fn finish(self, stretch: Range<Position>) -> Result<TakenCensus> {
        let chain = self.log.store.snapshot()?;
        let size = self.order.size;
        let borders = Census::with_borders(stretch.start, stretch.end, size);
        let previous = Position(borders.start).previous().map(|at| chain.links_at(&[at]));
        let previous = previous.transpose()?.map_or(Some(hash::NO_LINK), |mut links| links.pop());
        let proof = merkle::prove_range(&borders, 0..size, &mut chain.tree())?;

        let claimed = BTreeSet::from_iter(self.others.iter().flat_map(|run| &run.claimed).copied());
        let (further, others): (Vec<_>, Vec<_>) = self
            .others
            .into_iter()
            .partition(|run| run.members.iter().any(|it| claimed.contains(it)));
        let latest = |run: &Other| run.revisions[run.revisions.len() - 1];
        let named = |run: &Other| {
            let [start, end] = run.period;
            (run.id.clone(), OtherRun { record: latest(run), start, end })
        };
        let forgotten = forgotten_runs(&self.erasures, &stretch, &chain)?;
        let mut erasures = self.erasures;
        erasures.retain(|(.., it)| Position::list(&it.erased).any(|at| stretch.contains(&at)));
        Ok(TakenCensus {
            census: Census {
                first: stretch.start,
                end: stretch.end,
                previous: Encoded(previous.context("a link is missing")?),
                proof: proof.into_iter().map(Encoded).collect(),
                others: others.iter().map(latest).collect(),
            },
            further_ids: further.into_iter().map(|run| run.id).collect(),
            seals: others.iter().flat_map(|run| &run.revisions).copied().collect(),
            former_members: others.iter().flat_map(|run| &run.claimed).copied().collect(),
            forgotten,
            erasures: erasures.into_iter().map(|(at, time, it)| (at, time, it.count)).collect(),
            happened_outside: others
                .iter()
                .filter(|run| run.was_chained_within)
                .map(named)
                .collect(),
            chained_before: None,
            header_bytes: 0,
        })
    }
}
