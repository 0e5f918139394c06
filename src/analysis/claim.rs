//! Claims: what the index lists a run under, so that ledger rows and other runs can find it.

use std::collections::BTreeSet;

use super::ledgers::timing::{LATEST_CORRECTION, MOST_EARLY, MOST_LATE, RowTime};
use super::ledgers::{kinds, names};
use super::lexicon::Lexicon;
use crate::chain::format::LedgerRow;
use crate::chain::format::ledger_row::Role;
use crate::model::facts::{Facts, Fate, Sighting};
use crate::model::{Amount, Effect, Evidence, State};
use crate::text::{Time, non_empty};

/// Something by which a ledger row or another run finds this one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Claim {
    /// An idempotency key, with or without the subject that it was used for.
    Key(String, Option<String>),
    /// An entry's id and subject.
    Entry(String, String),
    /// Kind, subject and amount, for an entry whose id the run never learned.
    Likeness(String),
    /// An effect's fingerprint.
    Effect(String),
    /// An id or a key that the run has seen. A short one goes with an amount.
    Id(String),
    /// A subject and an amount.
    Money(String, String),
    Subject(String),
    /// The amount of an effect that a complete ledger seems to lack.
    Lacking(String),
    /// Any effect, so that the runs of a period can be found. It has a family if it awaits a row.
    Period,
}

/// A claim of one run, with what decides between the runs that have it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claimed {
    pub claim: Claim,
    pub time: Time,
    /// The family of the effect's kind.
    pub family: String,
    /// The shape of the effect's id, if it has one.
    pub id_shape: String,
    pub is_committed: bool,
}

/// One way in which a ledger row finds a run that it does not name.
pub struct RowKey {
    pub claim: Claim,
    /// Lower is surer.
    rank: u8,
}

/// The rank of an id, and of a subject and an amount. Those up to the first hold at any time.
const BY_ID: u8 = 3;
const BY_MONEY: u8 = 4;
/// The rank of a run that was busy with a row's subject, but not with its kind.
const IN_PASSING: u8 = 7;
/// A run is busy with a subject for this long after a request, in nanoseconds.
const BUSY_FOR: u64 = 600_000_000_000;

impl Claim {
    /// Whether other runs are compared with the runs that have it. The rest are for rows alone.
    pub fn finds_neighbours(&self) -> bool {
        matches!(self, Self::Key(..) | Self::Entry(..) | Self::Likeness(_) | Self::Effect(_))
    }

    /// Whether a row finds it however far apart their times are.
    pub fn is_timeless(&self) -> bool {
        matches!(self, Self::Key(..) | Self::Entry(..) | Self::Id(_))
    }

    pub fn lacking(size: Amount) -> Self {
        Self::Lacking(size.size().normal())
    }

    /// The claims under which the row of an effect that has an id or a key is listed.
    pub fn naming(effect: &Effect) -> impl Iterator<Item = Self> {
        let id = effect.id.as_ref().and_then(|id| Self::id(id, effect.amount.map(Amount::size)));
        Self::identifying(effect).into_iter().chain([id]).flatten()
    }

    /// The claims that tell an entry from all others, the surest first.
    fn identifying(effect: &Effect) -> [Option<Self>; 3] {
        let key = |subject| Some(Self::Key(effect.idempotency_key.clone()?, subject));
        let entry = effect.id.clone().zip(effect.subject.clone());
        [
            effect.subject.clone().and_then(|subject| key(Some(subject))),
            key(None),
            entry.map(|(id, subject)| Self::Entry(id, subject)),
        ]
    }

    fn id(id: &str, size: Option<Amount>) -> Option<Self> {
        let id = names::plain(id);
        Some(Self::Id(if names::is_distinctive(&id) {
            id
        } else {
            format!("{id}\n{}", size?.normal())
        }))
    }

    fn likeness(effect: &Effect, amount: Amount) -> Option<Self> {
        let subject = effect.subject.as_ref()?.to_lowercase();
        let name = Lexicon::default().name(&effect.kind);
        let kind = name.known_kind().unwrap_or(&effect.kind);
        Some(Self::Likeness(format!("{kind}\n{subject}\n{}", amount.size().normal())))
    }

    /// The claims of one piece of a trace's evidence.
    fn of_sighting(Sighting { effect, call, .. }: &Sighting) -> BTreeSet<Self> {
        let sizes = effect.sizes();
        let mut claims = BTreeSet::from_iter(Self::identifying(effect).into_iter().flatten());
        claims.extend(effect.subject.as_deref().map(names::plain).map(Self::Subject));
        let given = call.iter().flat_map(|call| &call.given_ids);
        let returned = call.iter().flat_map(|call| &call.returned_ids);
        let key = effect.idempotency_key.iter().filter(|key| names::is_distinctive(key));
        for id in effect.id.iter().chain(key).chain(returned.clone()) {
            claims.extend(Self::id(id, None));
            claims.extend(sizes.iter().filter_map(|&size| Self::id(id, Some(size))));
        }
        if effect.state == State::Rejected {
            return claims;
        }
        let others = given.chain(returned).filter(|id| Some(*id) != effect.id.as_ref());
        for name in effect.subject.iter().chain(others) {
            claims.extend(sizes.iter().map(|size| Self::Money(names::plain(name), size.normal())));
        }
        if effect.id.is_none() {
            claims.extend(sizes.iter().filter_map(|&size| Self::likeness(effect, size)));
        }
        claims
    }
}

impl Claimed {
    fn plain(claim: Claim, time: Time) -> Self {
        Self { claim, time, family: String::new(), id_shape: String::new(), is_committed: false }
    }

    /// A run's claims. Those that find rows come from the trace alone, so that a row never
    /// attracts itself.
    pub(super) fn all(facts: &Facts) -> Vec<Self> {
        let effects = &facts.effects;
        let mut all = Vec::new();
        // A tool may write before it stops to ask, and then does so again when it is resumed.
        for paused in facts.dialogue.deeds.iter().filter(|deed| deed.fate == Fate::Waiting) {
            let asked = Effect {
                kind: paused.kind.clone(),
                subject: paused.subject.clone(),
                ..Effect::default()
            };
            let likeness = paused.amount.and_then(|amount| Claim::likeness(&asked, amount));
            all.extend(likeness.map(|claim| Self::plain(claim, Time(paused.seen.moment.time))));
        }
        for sighting in effects.sightings.iter().filter(|it| it.effect.evidence != Evidence::Ledger)
        {
            let effect = &sighting.effect;
            let family = kinds::family(&effect.kind);
            all.extend(Claim::of_sighting(sighting).into_iter().map(|claim| Self {
                claim,
                time: Time(sighting.seen.moment.time),
                family: family.clone(),
                id_shape: effect.id.as_deref().map(names::shape).unwrap_or_default(),
                is_committed: effect.persists(),
            }));
        }
        for (subject, time) in &effects.touched {
            all.push(Self::plain(Claim::Subject(names::plain(subject)), Time(*time)));
        }
        for tracked in &effects.tracked {
            let effect = &tracked.effect;
            let Some(time) = effect.time else { continue };
            let was_tried = effect.state != State::Rejected
                && (!effect.replayed || effect.traits.is_unproven_replay);
            let fingerprint = effect.fingerprint().filter(|_| was_tried && effect.is_weighty());
            let lacking = effect.sizes().into_iter().filter(|_| tracked.lack.is_some());
            let claims = lacking.map(Claim::lacking).chain(fingerprint.map(Claim::Effect));
            all.extend(claims.map(|claim| Self::plain(claim, time)));
            let family =
                if tracked.awaits_a_row() { kinds::family(&effect.kind) } else { String::new() };
            all.push(Self { family, ..Self::plain(Claim::Period, time) });
        }
        all
    }
}

impl RowKey {
    pub fn all(row: &LedgerRow) -> Vec<Self> {
        let effect = Effect::of_row(row);
        let size = effect.amount.map(Amount::size);
        let mut keys = Vec::new();
        let mut add =
            |rank, claim: Option<Claim>| keys.extend(claim.map(|claim| Self { claim, rank }));
        (0..).zip(Claim::identifying(&effect)).for_each(|(rank, claim)| add(rank, claim));
        // With a subject, a short id has been tried together with that.
        let with_id = size.filter(|_| row.subject.is_empty());
        add(BY_ID, effect.id.and_then(|id| Claim::id(&id, with_id)));
        for name in non_empty(&row.subject).iter().chain(&row.references) {
            add(BY_MONEY, size.map(|size| Claim::Money(names::plain(name), size.normal())));
            add(BY_MONEY + 2, Some(Claim::Subject(names::plain(name))));
        }
        row.references.iter().for_each(|id| add(BY_MONEY + 1, Claim::id(id, size)));
        keys
    }

    /// How surely a row belongs to a run that has this key's claim. Lower is surer, and `None` is
    /// not at all. `family` is that of the row's kind.
    pub fn rank_of(&self, row: &LedgerRow, family: &str, claim: (Time, &str)) -> Option<u8> {
        let (Time(time), theirs) = claim;
        let agrees = kinds::agree(family, theirs);
        if self.rank < BY_ID || (self.rank == BY_ID && agrees) {
            return Some(self.rank);
        }
        let own = RowTime(row.time);
        let is_in_reach = match row.role() {
            _ if row.time == 0 => true,
            Role::Correction => {
                !own.is_before(time) && row.time <= time.saturating_add(LATEST_CORRECTION)
            }
            _ => (time.saturating_sub(MOST_EARLY)..=time.saturating_add(MOST_LATE))
                .contains(&row.time),
        };
        let busy_until = time.saturating_add(BUSY_FOR);
        let is_meanwhile = !own.is_before(time) && *own.span().start() <= busy_until;
        match (is_in_reach, agrees) {
            (true, true) => Some(self.rank),
            (true, false) => is_meanwhile.then_some(IN_PASSING),
            (false, _) => None,
        }
    }
}
