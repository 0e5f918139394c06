//! Collects a run's records and proves them against the signed head. The index only finds them.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::history::checked;
use crate::analysis::ledgers::Ledgers;
use crate::analysis::{self, Members, Reading, RowKey};
use crate::chain::format::admin::Action;
use crate::chain::format::{Audit, LedgerImport, LedgerRow};
use crate::chain::{Kind, Position, Problem, Problems, Record, Seal};
use crate::config::Config;
use crate::index::{Diverged, Located, RunNumber, RunRow, View, grouping_key_of};
use crate::store::Snapshot;

/// Revisions of one run's seal, each with its record.
type Seals = Vec<(Record, Audit)>;

/// One run's records and seals, each proved against the signed head.
pub(super) struct Gathered {
    pub number: Option<RunNumber>,
    pub members: Members,
    pub seal: Seal,
    /// The revisions that were asked for, oldest first.
    pub seals: Seals,
    pub erasure: Option<Record>,
    /// The latest seal names exactly these members.
    pub sealed: bool,
}

/// Which revisions of a run's seal are wanted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Revisions {
    /// The latest at least. A long-lived run has many, and its latest has a digest of all members.
    #[default]
    Latest,
    All,
}

/// The index and the chain as of one moment, from which runs are collected.
pub(super) struct Gatherer<'a> {
    pub view: &'a View<'a>,
    pub chain: &'a Snapshot<'a>,
    pub config: &'a Config,
}

impl Gatherer<'_> {
    /// With `sealed_before`, the run as its last seal before that position has it.
    pub fn gather(
        &self,
        id: &str,
        (sealed_before, revisions): (Option<Position>, Revisions),
        problems: &mut Problems,
    ) -> Result<Gathered> {
        let view = self.view;
        let chain = self.chain;
        let number = view.number(id)?;
        let row = number.map(|number| view.row(number)).transpose()?;
        let shortcut = row.as_ref().filter(|row| {
            revisions == Revisions::Latest && sealed_before.is_none_or(|end| row.seal < Some(end))
        });
        let (mut seal, mut seals) = match shortcut.map(|row| self.latest_seal(id, row)) {
            Some(Ok(Some(known))) => known,
            _ => (Seal::default(), problems.absorb(chain.seals(id))?.unwrap_or_default()),
        };
        let hidden = row
            .as_ref()
            .and_then(|row| row.seal)
            .filter(|at| seals.iter().all(|(record, _)| record.position != *at));
        problems.extend(hidden.map(|at| {
            Problem::at(at, "the index has it as this run's seal, and the chain does not")
        }));
        let followed = view.state()?.position;
        let latest = seals.iter().map(|(record, _)| record.position).rfind(|at| *at < followed);
        if problems.is_empty() && latest != row.as_ref().and_then(|row| row.seal) {
            return Err(Diverged.into());
        }
        seals.retain(|(record, _)| sealed_before.is_none_or(|end| record.position < end));
        let known_to = seal.position;
        let mut later = seals.iter().filter(|(record, _)| record.position > known_to);
        problems
            .extend(later.try_for_each(|(record, audit)| seal.apply(record.position, audit)).err());

        let mut located =
            number.map(|number| view.positions(number)).transpose()?.unwrap_or_default();
        id.clone_into(&mut located.id);
        let mut consulted = Vec::new();
        if sealed_before.is_some() {
            located.members = seal.members.iter().copied().collect();
        } else if !located.members.iter().eq(&seal.members) {
            consulted = self.regroup(&mut located, &seal, problems)?;
        }
        let sealed = located.members.iter().eq(&seal.members);

        let records = chain.records(located.members, problems)?;
        let sources: BTreeSet<Position> =
            records.iter().map(Record::source).filter(|&at| at != Position::ZERO).collect();
        let sources = chain.records(sources, problems)?;
        let erasure = chain.records(row.and_then(|row| row.erasure), problems)?.pop();
        let blank = records.iter().chain(&sources).filter(|record| record.body().is_none());
        problems.extend(blank.map(|record| {
            Problem::at(record.position, "its content is gone, and this run was not erased")
        }));
        let sealing = seals.iter().map(|(record, _)| record);
        problems.extend(chain.check(
            records.iter().chain(&sources).chain(&consulted).chain(sealing).chain(&erasure),
        )?);
        if let Some((_, latest)) = seals.last().filter(|_| sealed && problems.is_empty()) {
            let link = |at| {
                Some(
                    records[records.binary_search_by_key(&at, |record| record.position).ok()?].link,
                )
            };
            problems.extend(seal.check_digest(latest, link).err());
        }
        let members = Members { id: located.id, records, sources, heads: located.heads };
        Ok(Gathered { number, members, seal, seals, erasure, sealed })
    }

    /// The seal as the index last saw it, and its revisions from that one on. `None` unless that
    /// revision bears the index out about the members.
    fn latest_seal(&self, id: &str, row: &RunRow) -> Result<Option<(Seal, Seals)>> {
        let Some(position) = row.seal else { return Ok(None) };
        let seals = self.chain.seals_from(id, position)?;
        let Some((_, audit)) = seals.first().filter(|(first, _)| first.position == position) else {
            return Ok(None);
        };
        if audit.previous == 0 {
            return Ok(Some((Seal::default(), seals)));
        }
        let members = &row.sealed_members;
        let links = self.chain.links_at(members)?;
        let seal =
            Seal { revision: audit.revision, position, members: members.iter().copied().collect() };
        let link = |member| Some(links[members.binary_search(&member).ok()?]);
        Ok(seal.check_digest(audit, link).is_ok().then_some((seal, seals)))
    }

    /// Fetches with a few queries what gathering these runs will read with many.
    pub fn expect(&self, runs: &[(RunNumber, Located)]) -> Result<()> {
        let chain = self.chain;
        let mut sets = Vec::new();
        let mut seals = Vec::new();
        for (run, located) in runs {
            let RunRow { seal, erasure, .. } = self.view.row(*run)?;
            seals.push((located.id.as_str(), seal.unwrap_or_default()));
            sets.push(Vec::from_iter(located.members.iter().copied().chain(seal).chain(erasure)));
        }
        let mut all = BTreeSet::from_iter(chain.expect_seals(seals.into_iter())?);
        all.extend(sets.iter().flatten());
        chain.fetch(&Vec::from_iter(all))?;
        let mut sources = BTreeSet::new();
        for set in &mut sets {
            let records = chain.records(set.iter().copied(), &mut Problems::default())?;
            let mut own = BTreeSet::from_iter(records.iter().map(Record::source));
            own.remove(&Position::ZERO);
            set.extend(&own);
            sources.append(&mut own);
        }
        chain.fetch(&Vec::from_iter(sources))?;
        Ok(chain.expect_proofs(&sets)?)
    }

    /// Where index and seal differ, neither is taken at its word: the traces that they touch are
    /// grouped again. Gives the other records that the answer rests on.
    fn regroup(
        &self,
        located: &mut Located,
        seal: &Seal,
        problems: &mut Problems,
    ) -> Result<Vec<Record>> {
        let named: BTreeSet<Position> =
            located.members.iter().chain(&seal.members).copied().collect();
        let mut members = BTreeSet::new();
        let mut source_ids = BTreeMap::new();
        let mut key_of = |record: &Record| {
            grouping_key_of(record, self.chain, &self.config.correlation, &mut source_ids)
        };
        let mut groups: BTreeMap<analysis::TraceGroup, Vec<analysis::GroupingKey>> =
            BTreeMap::new();
        let mut consulted = Vec::new();
        let mut rows = Vec::new();
        // What cannot be read stays a member, so that the run is not shown as sound without it.
        members.extend(&named);
        for record in self.chain.records(named.iter().copied(), problems)? {
            let position = record.position;
            if let Some(row) = record.message::<LedgerRow>(Kind::LedgerRow) {
                members.remove(&position);
                if !self.view.counts(position)? && was_withdrawn(&record, self.chain)? {
                    continue;
                }
                let owner = self.view.run_of_row(position)?.flatten();
                rows.push((position, row, owner.is_some_and(|owner| owner != located.id)));
            } else if record.body().is_some() {
                members.remove(&position);
                let key = key_of(&record);
                if let Some((group, key)) =
                    key.as_ref().and_then(analysis::GroupingKey::trace_group).zip(key)
                {
                    groups.entry(group).or_default().push(key);
                }
                consulted.push(record);
            }
        }
        located.heads.clear();
        // First the trace groups themselves, then those that they link to, and so on.
        let mut unread: Vec<analysis::TraceGroup> = groups.keys().cloned().collect();
        for _ in 0..=analysis::MOST_HOPS + 1 {
            let mut linked = BTreeSet::new();
            for group in unread {
                let others = self
                    .view
                    .trace_group(&group)?
                    .into_iter()
                    .filter(|position| !named.contains(position));
                let keys = groups.entry(group.clone()).or_default();
                for record in self.chain.records(others, problems)? {
                    keys.extend(
                        key_of(&record).filter(|key| key.trace_group().as_ref() == Some(&group)),
                    );
                    consulted.push(record);
                }
                keys.sort_by_key(|key| key.position);
                let links = analysis::awaited_links(keys).into_iter();
                linked.extend(links.map(|(trace, _)| analysis::TraceGroup::Trace(trace)));
            }
            unread = linked.into_iter().filter(|group| !groups.contains_key(group)).collect();
        }
        for (.., mut grouped) in analysis::group_all(&groups) {
            let share = grouped.parts.remove(&located.id).unwrap_or_default();
            members.extend(share.members);
            located.heads.extend(share.heads);
        }
        if !rows.is_empty() && !members.is_empty() {
            // An index that is wrong about the spans is not believed about another run's claim.
            let is_believed =
                members.iter().all(|member| located.members.binary_search(member).is_ok());
            rows.iter_mut().for_each(|(.., is_taken)| *is_taken &= is_believed);
            let without = Located { members: members.iter().copied().collect(), ..located.clone() };
            members.extend(self.explained(&without.load(self.chain, problems)?, &rows));
        }
        consulted.retain(|record| !members.contains(&record.position));
        located.members = members.into_iter().collect();
        located.heads.sort_unstable();
        Ok(consulted)
    }

    /// The positions of the ledger rows that are the run's: its own evidence explains their entry,
    /// and unless they name it, no other run has taken them.
    fn explained(&self, run: &Members, rows: &[(Position, LedgerRow, bool)]) -> Vec<Position> {
        let claims = Reading::new(run, &Ledgers::default(), self.config).claims();
        let claims = BTreeSet::from_iter(claims.into_iter().map(|claimed| claimed.claim));
        let is_ours = |(_, row, is_taken): &&(Position, LedgerRow, bool)| {
            analysis::bounded_id(&row.correlation_id) == run.id
                || (!is_taken && RowKey::all(row).iter().any(|key| claims.contains(&key.claim)))
        };
        // The states of one entry stay together.
        let entry = |(position, row, _): &(Position, LedgerRow, bool)| {
            (
                row.ledger.clone(),
                row.id.clone(),
                row.subject.clone(),
                row.id.is_empty().then_some(*position),
            )
        };
        let entries: BTreeSet<_> = rows.iter().filter(is_ours).map(entry).collect();
        rows.iter()
            .filter(|row| entries.contains(&entry(row)))
            .map(|(position, ..)| *position)
            .collect()
    }
}

/// Whether the chain bears out the index's word that a row no longer counts.
fn was_withdrawn(row: &Record, chain: &Snapshot) -> Result<bool> {
    for (_, withdrawal) in checked(chain, Action::Withdrawal)? {
        let import = Position(withdrawal.import);
        let closing = chain
            .record(import)?
            .message::<LedgerImport>(Kind::LedgerImport)
            .and_then(|it| it.closing);
        if import == row.source()
            || closing.is_some_and(|it| it.rows().any(|rows| rows.contains(&row.position)))
        {
            return Ok(true);
        }
    }
    Ok(false)
}
