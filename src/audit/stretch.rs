//! Chooses the stretch of the chain that a census covers, and the attestations that date its borders.
//!
//! A header's time is the store's word, so the key's holder could chain a record with an old time
//! today and begin a census there. Only an outsider's signature shows that all before the stretch
//! is older than the period, and that the period was over when the stretch ended.

use std::ops::Range;

use anyhow::Result;

use super::AuditLog;
use super::attest::attestation_at;
use crate::chain::format::admin::Action;
use crate::chain::{Attestation, Position, Problem};
use crate::index::Search;
use crate::store::Snapshot;
use crate::text::Time;

/// A stretch of any length may grow by this many records.
const FREE_RECORDS: u64 = 10_000;
/// How many attestations are looked at near a border. At one a minute they span an hour, by which
/// an outsider's clock may differ from the store's.
const NEAR_ATTESTATIONS: u16 = 64;

/// An attestation with its position.
pub type Kept = (Position, Attestation);

/// Whether a stretch is worth making so much longer: by no more than it has, or than is free.
pub(super) fn is_cheap(more: u64, stretch: &Range<Position>) -> bool {
    more <= stretch.end.since(stretch.start).max(FREE_RECORDS)
}

fn time_at(chain: &Snapshot, position: Position) -> Result<Time> {
    let header = chain.headers(&[position])?.pop();
    Ok(Time(header.ok_or_else(|| Problem::at(position, "its header is malformed"))?.1.time))
}

/// A position with a record from `time` on, and an earlier one before it. The clock may have jumped,
/// so there may be several.
fn first_from(chain: &Snapshot, time: Time) -> Result<Position> {
    let (mut low, mut high) = (0, chain.size()?);
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if time_at(chain, Position(middle))? < time {
            (middle + 1, high)
        } else {
            (low, middle)
        };
    }
    Ok(Position(low))
}

/// The last attestation that was chained before `end` and is `wanted`, among those near it.
fn last_before(
    chain: &Snapshot,
    mut end: Position,
    wanted: impl Fn(&Attestation) -> bool,
) -> Result<Option<Kept>> {
    for _ in 0..NEAR_ATTESTATIONS {
        let Some(position) = chain.admin_before(Action::Attestation, end)? else { break };
        let attestation = attestation_at(chain, position)?;
        if wanted(&attestation) {
            return Ok(Some((position, attestation)));
        }
        end = position;
    }
    Ok(None)
}

/// Whether so many outsiders or more have signed, each at such a time.
fn is_signed(attestation: &Attestation, signers: usize, is_in_time: impl Fn(Time) -> bool) -> bool {
    attestation.stated_times().count() >= signers && attestation.stated_times().all(is_in_time)
}

/// The last attestation from before a period.
fn opening(chain: &Snapshot, search: &Search, signers: usize) -> Result<Option<Kept>> {
    let Some(since) = search.since else { return Ok(None) };
    last_before(chain, first_from(chain, since)?, |it| is_signed(it, signers, |time| time < since))
}

/// The first attestation from after a period.
fn closing(chain: &Snapshot, search: &Search, signers: usize) -> Result<Option<Kept>> {
    let Some(until) = search.until else { return Ok(None) };
    let from = first_from(chain, until)?;
    for position in chain.admin_from(Action::Attestation, from, NEAR_ATTESTATIONS)? {
        let attestation = attestation_at(chain, position)?;
        if is_signed(&attestation, signers, |time| time >= until) {
            return Ok(Some((position, attestation)));
        }
    }
    Ok(None)
}

/// The stretch out to the attestations on both sides of the period or, where there is none, to
/// that end of the log. An auditor may trust any of the `outsiders`, so one that they all signed is
/// best, and one that some did is taken where that is too far away.
fn out_to_attestations(
    stretch: Range<Position>,
    (search, outsiders): (&Search, usize),
    chain: &Snapshot,
) -> Result<Range<Position>> {
    let size = |(_, it): Kept| Position(it.checkpoint.size);
    let Range { start: mut first, mut end } = stretch;
    for signers in 1..=outsiders {
        let earlier = opening(chain, search, signers)?.map_or(Position::ZERO, size).min(first);
        let later = closing(chain, search, signers)?.map_or(chain.end()?, size).max(end);
        if is_cheap(stretch.start.since(earlier), &stretch) {
            first = earlier;
        }
        if is_cheap(later.since(stretch.end), &stretch) {
            end = later;
        }
    }
    Ok(first..end)
}

impl AuditLog {
    /// The records that were chained in a search's period, and as many more on each side as it takes
    /// to reach each of these runs and the signatures of so many `outsiders`.
    pub fn stretch_for(
        &mut self,
        search: &Search,
        ids: &[String],
        outsiders: usize,
    ) -> Result<Range<Position>> {
        self.read(|view, chain, _| {
            let at = |time: Option<Time>| time.map(|time| first_from(chain, time)).transpose();
            let mut first = at(search.since)?.unwrap_or_default();
            let mut end = at(search.until)?.unwrap_or(chain.end()?).max(first);
            for id in ids {
                let located = view.number(id)?.map(|run| view.positions(run)).transpose()?;
                let members = located.unwrap_or_default().members;
                match members.iter().find(|&&member| member >= first) {
                    Some(&next) => end = end.max(next + 1),
                    None => first = members.last().copied().unwrap_or(first),
                }
            }
            // A bundle of erased runs alone still needs a record to prove.
            end = end.max(Position(1));
            first = first.min(end.previous().unwrap_or_default());
            Range { start: first, end } =
                out_to_attestations(first..end, (search, outsiders), chain)?;
            while let Some(before) = first.previous()
                && Some(time_at(chain, before)?) >= search.since
            {
                first = before;
            }
            Ok(first..end)
        })
    }

    /// The kept attestations that may date the borders of a census, which ends at `end`.
    pub fn border_attestations(
        &self,
        search: &Search,
        outsiders: usize,
        end: Position,
    ) -> Result<Vec<Kept>> {
        let (chain, mut all) = (self.store.snapshot()?, Vec::new());
        for signers in 1..=outsiders {
            all.extend(opening(&chain, search, signers)?);
            all.extend(closing(&chain, search, signers)?);
            all.extend(last_before(&chain, end, |it| is_signed(it, signers, |_| true))?);
        }
        Ok(all)
    }
}
