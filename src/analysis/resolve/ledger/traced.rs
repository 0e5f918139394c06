//! A run's effects as one ledger's entries are compared with them.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::analysis::ledgers::{Ledgers, kinds, names};
use crate::analysis::observe::ledger_row::Entry;
use crate::analysis::resolve::pairing::{MOST_CANDIDATES, is_guess};
use crate::model::facts::{Effects, Seen, Tracked};
use crate::model::{Amount, Effect, Evidence, differ};

/// One effect as the trace has it, with its names as they are compared.
pub struct Traced {
    /// Its index among the run's effects.
    pub at: usize,
    pub effect: Effect,
    pub seen: Seen,
    pub family: String,
    /// Its subject, and all other ids that its tool was given or returned.
    pub names: Vec<String>,
    pub returned_ids: Vec<String>,
    /// The trace says that it belongs to another ledger, which was imported too.
    pub is_elsewhere: bool,
    /// When the run ended.
    end: u64,
}

/// The effects that one ledger's entries may be of, listed by every name that they have.
pub struct Comparison<'c> {
    pub ledger: &'c str,
    pub ledgers: &'c Ledgers,
    pub traced: Vec<Traced>,
    /// The effects that have an entry of this ledger.
    pub taken: BTreeSet<usize>,
    pub end: u64,
    by_id: FxHashMap<String, Vec<usize>>,
    by_name: FxHashMap<String, Vec<usize>>,
    /// For each family of kinds, whether the ledger writes it as negative.
    is_negative: FxHashMap<String, bool>,
}

impl<'c> Comparison<'c> {
    pub fn new(
        effects: &Effects,
        (ledger, ledgers): (&'c str, &'c Ledgers),
        entries: &[Entry],
        end: u64,
    ) -> Self {
        let traced = |(at, tracked): (usize, &Tracked)| {
            let effect = tracked.traced.as_ref().unwrap_or(&tracked.effect).clone();
            let calls =
                || tracked.sightings.iter().filter_map(|&it| effects.sightings[it].call.as_ref());
            let returned = || calls().flat_map(|call| &call.returned_ids);
            let all = effect.subject.iter().chain(calls().flat_map(|call| &call.given_ids));
            let all = BTreeSet::from_iter(all.chain(returned()).map(|name| names::plain(name)));
            Traced {
                at,
                seen: effects.origin(tracked).seen.clone(),
                family: kinds::family(&effect.kind),
                names: all.into_iter().collect(),
                returned_ids: returned().map(|id| names::plain(id)).collect(),
                is_elsewhere: effect
                    .ledger
                    .as_ref()
                    .is_some_and(|own| ledgers.is_another(ledger, own)),
                effect,
                end,
            }
        };
        let traced = Vec::from_iter(effects.tracked.iter().enumerate().map(traced));
        let (mut by_id, mut by_name) = <(FxHashMap<_, Vec<_>>, FxHashMap<_, Vec<_>>)>::default();
        for it in &traced {
            for id in it.effect.id.iter().chain(&it.effect.idempotency_key) {
                by_id.entry(names::plain(id)).or_default().push(it.at);
            }
            it.names.iter().for_each(|name| by_name.entry(name.clone()).or_default().push(it.at));
        }
        // The first entry of a kind shows which sign the ledger gives to it.
        let sign = |it: &Entry| Some((it.family.clone(), it.rows[0].effect.amount?.is_negative()));
        let is_negative = entries.iter().rev().filter_map(sign).collect();
        Self { ledger, ledgers, traced, taken: BTreeSet::new(), end, by_id, by_name, is_negative }
    }

    /// The effects that share a name with an entry or, if it names the run, the latest ones.
    pub fn candidates(&self, entry: &Entry) -> Vec<&Traced> {
        let row = entry.effect();
        let ids = row.id.iter().chain(&row.idempotency_key).map(|id| names::plain(id));
        let mut found = BTreeSet::new();
        for name in ids.chain(entry.names.iter().cloned()) {
            let listed = [&self.by_id, &self.by_name].into_iter().filter_map(|by| by.get(&name));
            found.extend(listed.flat_map(|listed| listed.iter().rev().take(MOST_CANDIDATES)));
        }
        if entry.names_run {
            found.extend((0..self.traced.len()).rev().take(MOST_CANDIDATES));
        }
        found.into_iter().map(|at: usize| &self.traced[at]).collect()
    }

    /// Whether an entry has the other sign than the first of its kind, and so takes one back.
    pub fn has_other_sign(&self, entry: &Entry) -> bool {
        let usual = self.is_negative.get(&entry.family).copied();
        // A journal has one entry as a debit and a credit.
        entry.rows.iter().all(|row| differ(&row.effect.amount.map(Amount::is_negative), &usual))
    }

    /// Whether an entry is the run's beyond doubt: it has its correlation id, or one of its keys.
    pub fn is_tied(&self, entry: &Entry) -> bool {
        let key = entry.effect().idempotency_key.as_ref();
        entry.names_run || key.is_some_and(|key| self.by_id.contains_key(&names::plain(key)))
    }
}

impl Traced {
    pub fn has_kind_of(&self, entry: &Entry) -> bool {
        kinds::agree(&entry.family, &self.family) || kinds::agree(&self.family, &entry.family)
    }

    /// Whether only a tool's name gave its kind, which is none that a ledger would know.
    pub fn is_of_any_kind(&self) -> bool {
        is_guess(&self.effect) && !self.effect.traits.moves_value && !self.effect.handover
    }

    pub fn is_about(&self, entry: &Entry) -> bool {
        let is_another = (self.effect.subject.as_ref().zip(entry.effect().subject.as_ref()))
            .is_some_and(|(own, theirs)| names::conflict(own, theirs));
        !is_another && entry.names.iter().any(|name| self.names.contains(name))
    }

    pub fn has_amount_of(&self, entry: &Entry) -> bool {
        let row = entry.effect();
        let Some(size) = row.amount.map(Amount::size) else { return false };
        let in_minor_units =
            (self.effect.amount.filter(|_| self.effect.evidence <= Evidence::Inferred))
                .map(|amount| amount.size().in_whole_units(row.currency.as_deref()));
        (self.effect.sizes().contains(&size) || in_minor_units == Some(size))
            && !differ(&self.effect.currency, &row.currency)
    }

    /// Whether an entry was made between this request and the end of the run.
    pub fn was_under_way_at(&self, entry: &Entry) -> bool {
        let start = self.seen.moment.time;
        entry.time().lies_within(start, self.end.max(start))
    }

    pub fn may_have_been_under_way_at(&self, entry: &Entry) -> bool {
        let start = self.seen.moment.time;
        entry.time().may_lie_within(start, self.end.max(start))
    }

    pub fn came_after(&self, entry: &Entry) -> bool {
        entry.time().is_before(self.seen.moment.time)
    }
}
