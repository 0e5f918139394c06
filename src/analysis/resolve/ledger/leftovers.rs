//! Decides what an entry is that no effect was paired with: the reversal of one, an effect that the
//! trace does not show, or somebody else's.

use std::collections::BTreeMap;

use super::traced::{Comparison, Traced};
use super::verdict::{in_words_of, settle};
use crate::analysis::ledgers::names;
use crate::analysis::observe::ledger_row::Entry;
use crate::analysis::resolve::pairing::{MOST_CANDIDATES, Pairing};
use crate::chain::format::ledger_row::Role;
use crate::model::facts::{Bearing, Effects, Stray};
use crate::model::{Amount, Effect, Evidence, State, differ};

pub fn place(pairing: &mut Pairing, comparison: &Comparison, entries: Vec<Entry>) {
    let mut first_strays = BTreeMap::new();
    for entry in entries {
        let mut related = comparison.candidates(&entry);
        related.retain(|traced| traced.is_about(&entry));
        if let Some(at) = undone_by(&entry, &pairing.effects, comparison) {
            let effect = &mut pairing.effects.tracked[at].effect;
            effect.state = State::Reversed;
            "the ledger has an entry that takes it back".clone_into(&mut effect.basis);
            pairing.note(at, entry.rows[entry.rows.len() - 1].clone());
        } else if is_the_runs(&entry, &related, &pairing.effects, comparison) {
            start(pairing, entry, &related, comparison);
        } else {
            let strays = &pairing.effects.strays;
            let row = entry.effect();
            let change = (entry.family.clone(), entry.names.first().cloned(), row.money());
            let twin = may_be_a_double(&entry, &related, comparison)
                .then(|| *first_strays.entry(change).or_insert(strays.len()))
                .filter(|&first| first < strays.len());
            let bearing = bearing(&entry, &related, &pairing.effects, comparison)
                .or(twin.map(Bearing::Doubles));
            pairing.effects.strays.push(Stray { rows: entry.rows, bearing });
        }
    }
}

/// Many ledgers write a reversal as an entry of the opposite sign, or of a kind of its own.
fn undone_by(entry: &Entry, effects: &Effects, comparison: &Comparison) -> Option<usize> {
    let row = entry.effect();
    let is_undone = |at: &usize| {
        let tracked = &effects.tracked[*at];
        let made = &effects.sightings[tracked.sightings[tracked.sightings.len() - 1]].effect;
        let is_opposite = comparison.has_other_sign(entry) && made.kind == row.kind;
        (is_opposite || (row.traits.is_reversal && !made.traits.is_reversal))
            && !made.time.is_some_and(|time| entry.time().is_before(time.0))
            && made.amount.is_some()
            && made.amount.map(Amount::size) == row.amount.map(Amount::size)
            && (made.evidence, &made.ledger, &made.subject)
                == (Evidence::Ledger, &row.ledger, &row.subject)
            && !differ(&made.currency, &row.currency)
            && [tracked.effect.state, row.state] == [State::Committed; 2]
    };
    (0..effects.tracked.len()).rev().take(MOST_CANDIDATES).find(is_undone)
}

/// Whether the run made an entry: it names the run, or was made while the run was at its subject.
fn is_the_runs(
    entry: &Entry,
    related: &[&Traced],
    effects: &Effects,
    comparison: &Comparison,
) -> bool {
    // Another system's copy of an effect is no second effect.
    let is_copy = related.iter().any(|it| it.is_elsewhere && it.has_kind_of(entry));
    let moves_value = entry.effect().traits.moves_value;
    let was_at_it = |it: &&Traced| {
        (it.has_kind_of(entry) || (it.is_of_any_kind() && moves_value))
            && it.was_under_way_at(entry)
    };
    let was_touched = |(subject, time): &(String, u64)| {
        entry.names.contains(&names::plain(subject))
            && entry.time().lies_within(*time, comparison.end)
    };
    entry.role == Role::Unspecified
        && !is_copy
        && (comparison.is_tied(entry)
            || related.iter().any(was_at_it)
            || (moves_value && effects.touched.iter().take(MOST_CANDIDATES).any(was_touched)))
}

/// Makes an effect of an entry that only the ledger has.
fn start(pairing: &mut Pairing, entry: Entry, related: &[&Traced], comparison: &Comparison) {
    let like = related.iter().find(|it| it.has_kind_of(&entry));
    let told = |row: &Effect| {
        let told = like.map_or_else(|| row.clone(), |like| in_words_of(like, &entry, row));
        let amount = if comparison.has_other_sign(&entry) {
            row.amount
        } else {
            row.amount.map(Amount::size)
        };
        Effect { amount, ..told }
    };
    let first = &entry.rows[0];
    let at = pairing.start(first.clone());
    let tracked = &mut pairing.effects.tracked[at];
    tracked.effect =
        Effect { history: std::mem::take(&mut tracked.effect.history), ..told(&first.effect) };
    tracked.unexplained = (like.is_some() || comparison.is_tied(&entry))
        && comparison.ledgers.covers(comparison.ledger, &entry.family, &first.seen);
    entry.rows.iter().skip(1).for_each(|row| settle(pairing, at, told(&row.effect), row.clone()));
}

/// What somebody else's entry means for the effects of the run that have its kind and subject.
fn bearing(
    entry: &Entry,
    related: &[&Traced],
    effects: &Effects,
    comparison: &Comparison,
) -> Option<Bearing> {
    if entry.effect().state != State::Committed || comparison.has_other_sign(entry) {
        return None;
    }
    let alike = related.iter().filter(|it| it.has_kind_of(entry) && !it.is_elsewhere);
    let mut standing = alike.filter(|it| effects.tracked[it.at].effect.persists());
    standing.find_map(|traced| {
        let tracked = &effects.tracked[traced.at];
        let origin = tracked.sightings[0];
        let has_own_row = comparison.taken.contains(&traced.at);
        if has_own_row && entry.role == Role::Unspecified && traced.has_amount_of(entry) {
            Some(if traced.came_after(entry) {
                Bearing::Precedes(origin)
            } else {
                Bearing::Repeats(origin)
            })
        } else {
            let differs = tracked.effect.evidence != Evidence::Ledger
                && !traced.has_amount_of(entry)
                && traced.may_have_been_under_way_at(entry)
                && !traced.came_after(entry);
            differs.then_some(Bearing::Differs(origin))
        }
    })
}

/// Whether the run may have a part in it, if there is another entry like this one.
fn may_be_a_double(entry: &Entry, related: &[&Traced], comparison: &Comparison) -> bool {
    let row = entry.effect();
    // Two equal charges are often why a run refunds one, and an effect elsewhere has copies here.
    let is_explained =
        |it: &&Traced| it.effect.undoes(row) || (it.is_elsewhere && it.has_kind_of(entry));
    let may_have_made = |it: &&Traced| {
        it.has_kind_of(entry) || (!it.effect.handover && it.may_have_been_under_way_at(entry))
    };
    entry.role == Role::Unspecified
        && row.state == State::Committed
        && row.traits.moves_value
        && !comparison.has_other_sign(entry)
        && !related.iter().any(is_explained)
        && (related.is_empty() || related.iter().any(may_have_made))
}
