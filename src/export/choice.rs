//! Settles which runs an export has, as of which checkpoint, and what it can say of the rest.

use std::collections::HashSet;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::spool::Spool;
use super::{Format, Request};
use crate::audit::{
    AuditLog, CensusOrder, Duplicates, Mentions, Mistake, Outsiders, Reply, TakenCensus,
};
use crate::bundle::{CLOCK_SLACK, Population};
use crate::chain::{Attestation, Position, WitnessKey};
use crate::index::{Field, Query, Search, Totals};
use crate::text::{Time, count, duration};

/// What an export is of.
pub(super) struct Choice {
    /// Oldest first, but for any that only the census asks for.
    pub ids: Vec<String>,
    pub set_apart: usize,
    pub brought_along: usize,
    pub population: Population,
    /// How many of the runs that are left out failed, and how many are in doubt. A query about
    /// somebody or something is for a reader who is not to learn that.
    pub omitted_faults: Option<[usize; 2]>,
    pub proof: Option<Proof>,
    /// The export is of the log as it was then.
    pub as_of: Time,
    /// The checkpoint at which the runs are taken, with what outsiders have just signed of it.
    pub head: Attestation,
    pub cosigners: Vec<WitnessKey>,
    pub warnings: Vec<String>,
}

/// The proof that no run of the period is left out.
pub(super) struct Proof {
    pub taken: TakenCensus,
    /// Until they are written to the bundle.
    pub headers: Option<Spool>,
    /// Of all that is in the bundle for its sake alone, once the records are written.
    pub bytes: u64,
    /// The attestations near its borders.
    pub attestations: Vec<Position>,
    /// Outsiders have signed the bundle, and their signatures do not show where the period lies.
    pub is_unbordered: bool,
}

impl Choice {
    /// Seals the runs if the store `is_writable`, and for a bundle has outsiders sign the head.
    pub fn make(
        log: &mut AuditLog,
        request: &Request,
        is_writable: bool,
        folder: &Path,
    ) -> Result<Self> {
        let choice = Self::attempt(log, request, is_writable, folder)?;
        // Runs under way have ended the proof before any recent signature, and now there is one.
        let is_cut_short =
            |it: &Proof| it.is_unbordered && it.taken.census.end.0 < choice.head.checkpoint.size;
        if choice.proof.as_ref().is_some_and(is_cut_short) {
            return Self::attempt(log, request, is_writable, folder);
        }
        Ok(choice)
    }

    fn attempt(
        log: &mut AuditLog,
        request: &Request,
        is_writable: bool,
        folder: &Path,
    ) -> Result<Self> {
        let is_bundle = request.format == Format::Bundle;
        let outsiders = if is_bundle { Outsiders::of(log.config())? } else { Outsiders::default() };
        let as_of = Time::now();
        log.refresh()?;
        let search = &search_of(request);
        let mut warnings = Vec::new();
        let (matching, set_apart) = matching(log, request, search, &mut warnings)?;
        let ids = match (request.format, request.duplicates) {
            (Format::Bundle | Format::Html, _) | (_, Duplicates::All) => {
                log.with_originals(&matching, request.duplicates)?
            }
            _ => matching.clone(),
        };
        let asked: HashSet<&str> = ids.iter().map(String::as_str).collect();
        let narrowed = !search.query.is_empty();
        let Totals { runs: omitted, failed, doubtful } =
            if narrowed { log.count_others(search, &ids)? } else { Totals::default() };

        let stretch = || log.stretch_for(search, &ids, outsiders.count());
        let stretch = (is_bundle && !narrowed).then(stretch).transpose()?;
        if is_writable {
            log.seal_where(|view, run| {
                let is_within = |it| stretch.as_ref().is_some_and(|stretch| stretch.contains(it));
                Ok(asked.contains(view.id(run)?.as_str())
                    || (stretch.is_some() && view.positions(run)?.members.iter().any(is_within)))
            })?;
        }
        let (head, unsigned) = signed_head(log, &outsiders)?;
        warnings.extend(unsigned);
        let Search { since, until, .. } = *search;
        let mut choice = Self {
            brought_along: ids.len() - matching.len(),
            ids,
            set_apart,
            population: Population {
                since,
                until,
                narrowed,
                omitted: omitted as u64,
                census: None,
            },
            omitted_faults: search.query.is_impersonal().then_some([failed, doubtful]),
            proof: None,
            as_of,
            cosigners: outsiders.cosigners(&head.checkpoint),
            head,
            warnings,
        };
        if let Some(stretch) = stretch {
            let (population, size) = (&choice.population, choice.head.checkpoint.size);
            let order = CensusOrder { population, ids: &choice.ids, stretch, size };
            let mut headers = Spool::new(folder)?;
            let taken = log.take_census(&order, &mut headers.0)?;
            let borders = log.border_attestations(search, outsiders.count(), taken.census.end)?;
            choice.prove(taken, headers, borders);
        }
        Ok(choice)
    }

    fn prove(&mut self, taken: TakenCensus, headers: Spool, borders: Vec<(Position, Attestation)>) {
        self.ids.extend(taken.further_ids.iter().cloned());
        // A record that was being written as the export began may be a little older than that.
        let is_within = |time: &Time| self.population.until.is_none_or(|until| *time < until);
        self.as_of = self.as_of.min(taken.chained_before.filter(is_within).unwrap_or(self.as_of));
        self.population.census = Some(taken.census.clone());
        // An auditor who is given a witness's key counts no authority's signature here.
        let times = |it: &Attestation| match self.cosigners.is_empty() {
            true => Vec::from_iter(it.stated_times()),
            false => it.checkpoint.note.cosignatures().map(|(_, time)| time).collect(),
        };
        let signatures = Vec::from_iter(borders.iter().flat_map(|(_, attestation)| {
            times(attestation).into_iter().map(|time| (attestation.checkpoint.size, time))
        }));
        let is_unbordered = times(&self.head).into_iter().max().is_some_and(|own| {
            let own = (self.head.checkpoint.size, own);
            !taken.census.is_bordered(&self.population, &signatures, own)
        });
        self.warnings.extend(is_unbordered.then(|| {
            "no outsider signed the log just before the period or just after it, so an auditor will not find the bundle complete; a longer period may be".to_owned()
        }));
        self.proof = Some(Proof {
            bytes: taken.header_bytes,
            taken,
            headers: Some(headers),
            attestations: borders.into_iter().map(|(position, _)| position).collect(),
            is_unbordered,
        });
    }
}

fn search_of(request: &Request) -> Search {
    let hers =
        request.recipient.as_ref().map(|it| Query::any_of([(Field::User, it.user.as_str())]));
    Search {
        query: request.search.query.clone().and(hers.unwrap_or_default()),
        ..request.search.clone()
    }
}

/// The ids of the runs that match, and how many of other people's were left out.
fn matching(
    log: &mut AuditLog,
    request: &Request,
    search: &Search,
    warnings: &mut Vec<String>,
) -> Result<(Vec<String>, usize)> {
    let (ids, set_apart) = match &request.recipient {
        Some(_) => {
            let [own, shared] = log.find_own(search)?;
            warnings.extend((!shared.is_empty()).then(|| {
                format!("left out, since another user speaks in them too: {}; `runproof runs user:ID` lists hers, to be read by hand", count(shared.len(), "run"))
            }));
            (own, shared.len())
        }
        None => log.find_for_export(search, request.mentions)?,
    };
    let why_none = match (&request.recipient, request.mentions) {
        _ if !ids.is_empty() => return Ok((ids, set_apart)),
        (Some(_), _) if set_apart > 0 => {
            "nothing was exported: another user speaks in each run of that user's"
        }
        (Some(_), _) => "no run is of exactly that user and matches, so nothing was exported",
        (None, Mentions::SetApart) if set_apart > 0 => {
            "nothing was exported: the runs that match may be other people's; name the person with user:ID, or give --mentions"
        }
        (None, _) => {
            "no run matches, so nothing was exported; `runproof runs` takes the same query"
        }
    };
    bail!(Mistake::new(why_none))
}

/// An outsider who is down only gives a warning, since the export still proves what it did before.
fn signed_head(log: &mut AuditLog, outsiders: &Outsiders) -> Result<(Attestation, Vec<String>)> {
    if outsiders.is_empty() {
        return Ok((Attestation::bare(log.head()?.checkpoint), Vec::new()));
    }
    let anchored = log.anchor(outsiders)?;
    anchored.conflict().map_or(Ok(()), Err).context("nothing was exported")?;
    let warn =
        |fault| format!("{fault}; an auditor who requires its signature will refuse this bundle");
    let ahead = anchored.attestation.stated_time().map(|signed| Time::now().since(signed));
    let of_clock = ahead
        .filter(|ahead| *ahead > CLOCK_SLACK)
        .map(|ahead| format!("this machine's clock is {} ahead of an outsider's", duration(ahead)));
    let faults = anchored.replies.iter().filter_map(Reply::fault).chain(of_clock);
    Ok((anchored.attestation, faults.map(warn).collect()))
}
