//! Checks the proof that a bundle leaves out no run of its period.
//!
//! The headers of a stretch of the chain say which records are spans and seals. Each of those must
//! belong to a run of the bundle, have been erased, or belong to a run whose seal shows it to be of
//! another period.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read, Write};

use prost::Message;
use serde::Serialize;

use super::records::{Records, Sealed};
use super::{Census, HEADERS, ListedRun, Population};
use crate::chain::{Checkpoint, Hash, Header, Kind, Position, Problem, Seal, hash, merkle};
use crate::text::{Time, count};

/// What a census that holds has shown.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Checked {
    /// The records of the stretch, and the bytes of their headers and of the records that only the
    /// census needs, before compression.
    pub records: u64,
    pub bytes: u64,
    /// It covers what was chained before this time. Null if it goes to the checkpoint.
    pub chained_before: Option<Time>,
    /// Outsiders' signatures show that the stretch covers the period. Null if none was given, so
    /// that this rests on the store's clock.
    pub borders_attested: Option<bool>,
    /// Spans and logs that were chained in the period, and have been erased.
    pub erased: u64,
    /// Logs that were chained in the period, and that no seal names.
    pub loose_logs: u64,
    /// The period's runs of which nothing was chained in it.
    pub chained_outside: Vec<String>,
    /// Runs that were chained in the period, and happened at another time.
    pub happened_outside: Vec<OtherRun>,
}

/// A run of another period, of which a bundle has only its seal's positions and times.
#[derive(Clone, Debug, Serialize)]
pub struct OtherRun {
    pub record: Position,
    pub start: Time,
    pub end: Time,
}

/// Writes one record's part of `headers.bin`: the header's length, the header, and the body's hash.
pub fn write_header(out: &mut dyn Write, header: &[u8], body_hash: &Hash) -> io::Result<u64> {
    let length = u8::try_from(header.len()).map_err(io::Error::other)?;
    let bytes = [&[length], header, body_hash].concat();
    out.write_all(&bytes).map(|()| bytes.len() as u64)
}

fn read_header(file: &mut dyn Read) -> Option<(Vec<u8>, Hash)> {
    let (mut length, mut body_hash) = ([0], Hash::default());
    file.read_exact(&mut length).ok()?;
    let mut header = vec![0; length[0].into()];
    file.read_exact(&mut header).and_then(|()| file.read_exact(&mut body_hash)).ok()?;
    Some((header, body_hash))
}

fn problem(what: impl ToString) -> Problem {
    Problem::new("population", what)
}

/// A census with all that it is checked against.
pub(super) struct Taking<'b> {
    pub population: &'b Population,
    pub census: &'b Census,
    pub checkpoint: &'b Checkpoint,
    pub records: &'b Records,
    pub listed: &'b [(&'b ListedRun, Sealed<'b>)],
    /// The stretch need not reach beyond this time, even if the period does.
    pub as_of: Time,
}

/// What the bundle's seals and erasures say of positions.
#[derive(Default)]
struct Accounts {
    /// The members of listed runs, and the revisions of all seals.
    shown: BTreeSet<Position>,
    erased: BTreeSet<Position>,
    /// The members of runs of other periods, each with its run's latest seal.
    elsewhere: BTreeMap<Position, Position>,
    /// Records that a seal once put into the period. No later seal can take them out of it, since
    /// the key's holder could chain one for that purpose.
    claimed: BTreeSet<Position>,
    others: BTreeMap<Position, OtherRun>,
}

/// What going through the headers has found.
#[derive(Default)]
struct Tally {
    checked: Checked,
    opening: Option<Time>,
    latest: Time,
    /// The first record that nothing accounts for, and how many there are.
    lacking: Option<(Position, u64)>,
    /// The latest seals of the other runs that were chained in the period.
    met: BTreeSet<Position>,
}

impl Taking<'_> {
    pub fn check(&self, file: &mut dyn Read) -> Result<Checked, Problem> {
        let &Census { first, end, .. } = self.census;
        if first >= end || end.0 > self.checkpoint.size {
            return Err(problem("its stretch of the chain is empty, or beyond the checkpoint"));
        }
        let mut tally = Tally::default();
        let mut accounts = self.accounts(&mut tally.checked.bytes)?;
        self.read_headers(file, &accounts, &mut tally)?;
        if let Some((position, number)) = tally.lacking {
            return Err(problem(format!(
                "runs are left out: nothing accounts for {} of the period, from record {position} on",
                count(number, "record")
            )));
        }
        self.check_reach(&tally)?;
        let is_within = |run: &Sealed| {
            self.records.sent(run).iter().any(|(_, it)| self.population.holds(Time(it.time)))
        };
        let outside = self.listed.iter().filter(|(_, sealed)| {
            !is_within(sealed) && !self.population.excludes(sealed.latest().1)
        });
        Ok(Checked {
            records: end.since(first),
            chained_outside: outside.map(|(run, _)| run.correlation_id.clone()).collect(),
            happened_outside: tally
                .met
                .iter()
                .filter_map(|it| accounts.others.remove(it))
                .collect(),
            ..tally.checked
        })
    }

    /// Adds to `bytes` the size of the records that only the census needs.
    fn accounts(&self, bytes: &mut u64) -> Result<Accounts, Problem> {
        let mut accounts = Accounts::default();
        accounts.shown.extend(self.listed.iter().flat_map(|(_, run)| run.positions()));
        for &latest in BTreeSet::from_iter(&self.census.others) {
            let mut seal = Seal::default();
            let run = self.records.seal(latest)?;
            for &(position, audit) in &run.revisions {
                accounts.shown.insert(position);
                *bytes += self.records.all[&position].bytes;
                seal.apply(position, audit)?;
                if !self.population.excludes(audit) {
                    // Or its list of members could have been withheld.
                    self.records.check_digest(&seal, audit)?;
                    accounts.claimed.extend(&seal.members);
                }
            }
            accounts.elsewhere.extend(seal.members.iter().map(|member| (*member, latest)));
            let (start, end) = (Time(run.latest().1.start), Time(run.latest().1.end));
            accounts.others.insert(latest, OtherRun { record: latest, start, end });
        }
        for (position, erasure) in
            self.records.erasures.iter().filter(|(_, it)| !it.erased.is_empty())
        {
            accounts.erased.extend(Position::list(&erasure.erased));
            *bytes += self.records.all[position].bytes;
        }
        Ok(accounts)
    }

    fn read_headers(
        &self,
        file: &mut dyn Read,
        accounts: &Accounts,
        tally: &mut Tally,
    ) -> Result<(), Problem> {
        let Checkpoint { size, root, .. } = self.checkpoint;
        let range = Census::with_borders(self.census.first, self.census.end, *size);
        let mut link = self.census.previous.0;
        let mut links = range.clone().map(Position).map_while(|position| {
            let (header, body_hash) = read_header(file)?;
            tally.checked.bytes += (1 + header.len() + body_hash.len()) as u64;
            self.note(position, &Header::decode(&header[..]).ok()?, accounts, tally);
            link = hash::link(&link, position, &body_hash, &header);
            Some(link)
        });
        let mut proof = self.census.proof.iter().map(|hash| hash.0);
        let reached = merkle::root_of_range(&range, 0..*size, &mut links, &mut proof);
        let is_used_up = proof.next().is_none() && matches!(file.read(&mut [0]), Ok(0));
        if reached != Some(*root) || !is_used_up {
            return Err(Problem::new(HEADERS, "altered: it does not lead to the signed root"));
        }
        Ok(())
    }

    fn note(&self, position: Position, header: &Header, accounts: &Accounts, tally: &mut Tally) {
        let (kind, time) = (header.kind(), Time(header.time));
        tally.latest = tally.latest.max(time);
        let is_within = kind != Kind::Audit && self.population.holds(time);
        let is_claimed = accounts.claimed.contains(&position);
        let elsewhere = accounts.elsewhere.get(&position).filter(|_| !is_claimed);
        match (kind, elsewhere) {
            _ if position < self.census.first => tally.opening = Some(time),
            _ if position >= self.census.end => tally.checked.chained_before = Some(time),
            _ if !matches!(kind, Kind::Span | Kind::Log | Kind::Audit) => {}
            _ if accounts.shown.contains(&position) => {}
            _ if accounts.erased.contains(&position) => {
                tally.checked.erased += u64::from(is_within)
            }
            (Kind::Span | Kind::Log, Some(run)) => tally.met.extend(is_within.then_some(*run)),
            (Kind::Log, None) if !is_claimed => tally.checked.loose_logs += u64::from(is_within),
            _ => tally.lacking.get_or_insert((position, 0)).1 += 1,
        }
    }

    /// The stretch must cover the period, and something of each listed run. Otherwise runs that
    /// were imported after their period could be picked by hand beside a census of nothing.
    fn check_reach(&self, tally: &Tally) -> Result<(), Problem> {
        let Population { since, until, .. } = self.population;
        let needed = until.map_or(self.as_of, |until| until.min(self.as_of));
        let stretch = self.census.first..self.census.end;
        let is_beyond = |run: &Sealed| !run.positions().any(|position| stretch.contains(&position));
        if tally.opening.is_some_and(|opening| since.is_none_or(|since| opening >= since)) {
            Err(problem("its proof begins after the period does"))
        } else if tally.checked.chained_before.is_some() && tally.latest < needed {
            Err(problem(format!("its proof ends at {} UTC, too early", tally.latest.to_seconds())))
        } else if let Some((run, _)) = self.listed.iter().find(|(_, run)| is_beyond(run)) {
            Err(problem(format!("its proof does not reach the run {}", run.correlation_id)))
        } else {
            Ok(())
        }
    }
}
