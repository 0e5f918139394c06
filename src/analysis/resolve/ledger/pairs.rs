//! Pairs one ledger's entries with effects, one to one: by any id, then by key, then by subject,
//! amount and time.

use std::collections::BTreeSet;

use super::traced::{Comparison, Traced};
use super::verdict::apply;
use crate::analysis::ledgers::names;
use crate::analysis::observe::ledger_row::Entry;
use crate::analysis::resolve::pairing::{Pairing, is_guess};
use crate::chain::format::ledger_row::Role;
use crate::model::{Amount, State, differ};

/// A test of whether an entry is of an effect.
type Way = fn(&Traced, &Entry, &Comparison) -> bool;

/// The surest first. All entries are tried in one way before any is tried in the next.
const WAYS: [Way; 7] =
    [by_id, by_reference, by_key, by_returned_id, by_likeness, by_amount, by_subject];
const WAYS_OF_CORRECTIONS: [Way; 3] = [by_id, by_reference, by_earlier_likeness];

/// Gives back the entries that are left.
pub fn pair(pairing: &mut Pairing, comparison: &mut Comparison, entries: Vec<Entry>) -> Vec<Entry> {
    let (own, others): (Vec<_>, Vec<_>) =
        entries.into_iter().partition(|entry| entry.role == Role::Unspecified);
    let (corrections, mut totals): (Vec<_>, Vec<_>) =
        others.into_iter().partition(|entry| entry.role == Role::Correction);
    let mut left = pair_in(&WAYS, pairing, comparison, own);
    totals.retain(|total| !share_out(total, pairing, comparison));
    left.extend(totals);
    // A correction is a second entry for its effect.
    let taken = std::mem::take(&mut comparison.taken);
    left.extend(pair_in(&WAYS_OF_CORRECTIONS, pairing, comparison, corrections));
    comparison.taken.extend(taken);
    left
}

fn pair_in(
    ways: &[Way],
    pairing: &mut Pairing,
    comparison: &mut Comparison,
    mut entries: Vec<Entry>,
) -> Vec<Entry> {
    // Of two equal entries, the one that was made during the run is the run's.
    let start = comparison.traced.iter().map(|it| it.seen.moment.time).min().unwrap_or_default();
    entries.sort_by_key(|entry| !entry.time().lies_within(start, comparison.end));
    for (ordinal, way) in ways.iter().enumerate() {
        entries.retain(|entry| {
            if ordinal > 0 && comparison.has_other_sign(entry) {
                return true;
            }
            let sought = match entry.role {
                Role::Correction => State::Committed,
                _ => entry.rows.iter().map(|row| row.effect.state).max().unwrap_or_default(),
            };
            let fitting = comparison.candidates(entry).into_iter().filter(|it| {
                !it.is_elsewhere && !comparison.taken.contains(&it.at) && way(it, entry, comparison)
            });
            // Of like attempts, the one that agrees, else the one whose outcome was not known.
            let best = fitting.min_by_key(|it| {
                let state = pairing.effects.tracked[it.at].effect.state;
                (
                    !it.has_amount_of(entry),
                    is_another_entry(it, entry),
                    state != sought,
                    state.is_settled(),
                )
            });
            let Some(traced) = best else { return true };
            entry.rows.iter().for_each(|row| apply(pairing, traced, entry, row.clone()));
            comparison.taken.insert(traced.at);
            false
        });
    }
    entries.sort_by_key(|entry| entry.time().0);
    entries
}

/// Confirms the effects that add up to a total. False if none do.
fn share_out(total: &Entry, pairing: &mut Pairing, comparison: &mut Comparison) -> bool {
    let mut parts = comparison.candidates(total);
    parts.retain(|it| {
        it.has_kind_of(total)
            && it.is_about(total)
            && !it.is_elsewhere
            && !it.came_after(total)
            && !it.effect.replayed
            && !comparison.taken.contains(&it.at)
    });
    let with = |fits: fn(State) -> bool| {
        Vec::from_iter(parts.iter().copied().filter(|it| fits(it.effect.state)))
    };
    let adds_up = |parts: &Vec<&Traced>| match parts[..] {
        [only] => only.has_amount_of(total),
        _ => {
            let sizes: Option<Vec<_>> = parts.iter().map(|it| it.effect.amount).collect();
            let sum =
                sizes.and_then(|sizes| sizes.into_iter().map(Amount::size).reduce(Amount::plus));
            sum.is_some() && sum == total.effect().amount
        }
    };
    let made = with(|state| state == State::Committed);
    let tried = with(|state| state == State::Committed || !state.is_settled());
    let Some(parts) = [made, tried].into_iter().find(adds_up) else { return false };
    for (ordinal, part) in parts.iter().enumerate() {
        let mut row = total.rows[total.rows.len() - 1].clone();
        row.effect.id = None;
        if parts.len() > 1 {
            row.effect.amount = part.effect.amount;
            row.seen.step = format!("{}:part:{ordinal}", row.seen.step).into();
        }
        apply(pairing, part, total, row);
    }
    let confirmed = BTreeSet::from_iter(parts.iter().map(|it| it.at));
    comparison.taken.extend(confirmed);
    true
}

fn are_same(own: &Option<String>, theirs: &Option<String>) -> bool {
    own.as_ref().zip(theirs.as_ref()).is_some_and(|(own, theirs)| names::are_same(own, theirs))
}

fn conflict(own: &Option<String>, theirs: &Option<String>) -> bool {
    own.as_ref().zip(theirs.as_ref()).is_some_and(|(own, theirs)| names::conflict(own, theirs))
}

/// Whether one system gave the two different ids or keys.
fn is_another_entry(traced: &Traced, entry: &Entry) -> bool {
    let (effect, row) = (&traced.effect, entry.effect());
    conflict(&effect.id, &row.id) || conflict(&effect.idempotency_key, &row.idempotency_key)
}

fn may_have_kind_of(traced: &Traced, entry: &Entry) -> bool {
    traced.has_kind_of(entry) || traced.is_of_any_kind()
}

fn by_id(traced: &Traced, entry: &Entry, comparison: &Comparison) -> bool {
    let (effect, row) = (&traced.effect, entry.effect());
    let is_unique = row.id.as_deref().is_some_and(names::is_distinctive)
        || is_guess(effect)
        || traced.is_about(entry)
        || !differ(&effect.subject, &row.subject);
    // A service and its own export may have two words for one kind.
    let is_own_ledger = effect
        .ledger
        .as_ref()
        .is_none_or(|own| comparison.ledgers.is_called(comparison.ledger, own));
    let are_two_kinds = effect.traits.moves_value && row.traits.moves_value;
    are_same(&effect.id, &row.id)
        && is_unique
        && (may_have_kind_of(traced, entry)
            || (is_own_ledger && traced.is_about(entry) && !are_two_kinds))
}

/// The row gives the effect's id or key beside an id of its own, as a bank's statement does.
fn by_reference(traced: &Traced, entry: &Entry, _: &Comparison) -> bool {
    let effect = &traced.effect;
    let is_given = |id: &String| {
        entry.names.contains(&names::plain(id))
            && !names::are_same(id, effect.subject.as_deref().unwrap_or_default())
            && (names::is_distinctive(id) || traced.is_about(entry) || traced.has_amount_of(entry))
    };
    // An id that was picked from a result may be the payment's, which all its refunds give.
    let may_be_shared =
        is_guess(effect) && !traced.has_amount_of(entry) && !traced.was_under_way_at(entry);
    traced.has_kind_of(entry)
        && !may_be_shared
        && effect.id.iter().chain(&effect.idempotency_key).any(is_given)
}

fn by_key(traced: &Traced, entry: &Entry, _: &Comparison) -> bool {
    let (key, row) = (&traced.effect.idempotency_key, entry.effect());
    let is_its_id = key.as_deref().is_some_and(names::is_distinctive) && are_same(key, &row.id);
    (are_same(key, &row.idempotency_key) || is_its_id)
        && (traced.has_kind_of(entry) || is_guess(&traced.effect))
}

fn by_returned_id(traced: &Traced, entry: &Entry, _: &Comparison) -> bool {
    let is_returned = |id: &String| {
        traced.returned_ids.contains(&names::plain(id))
            && (names::is_distinctive(id) || traced.is_about(entry) || traced.has_amount_of(entry))
    };
    let is_new = traced.is_of_any_kind() && traced.may_have_been_under_way_at(entry);
    entry.effect().id.as_ref().is_some_and(is_returned) && (traced.has_kind_of(entry) || is_new)
}

/// Whether the time of an entry that no id ties to an effect speaks for it.
fn is_timely(traced: &Traced, entry: &Entry, comparison: &Comparison) -> bool {
    comparison.is_tied(entry)
        || match traced.effect.state {
            State::Committed | State::Reversed => true,
            // Somebody may have made it by hand after the agent had failed.
            State::Rejected => {
                traced.was_under_way_at(entry) || entry.effect().state == State::Rejected
            }
            State::Pending | State::Unknown => {
                !traced.came_after(entry) || traced.may_have_been_under_way_at(entry)
            }
        }
}

fn by_likeness(traced: &Traced, entry: &Entry, comparison: &Comparison) -> bool {
    let is_the_runs = comparison.is_tied(entry) || traced.was_under_way_at(entry);
    let has_its_kind = traced.has_kind_of(entry)
        || (is_guess(&traced.effect) && entry.names_run)
        || (traced.is_of_any_kind() && is_the_runs);
    has_its_kind
        && traced.is_about(entry)
        && traced.has_amount_of(entry)
        && !conflict(&traced.effect.idempotency_key, &entry.effect().idempotency_key)
        && is_timely(traced, entry, comparison)
}

fn by_earlier_likeness(traced: &Traced, entry: &Entry, _: &Comparison) -> bool {
    traced.has_kind_of(entry)
        && traced.is_about(entry)
        && traced.has_amount_of(entry)
        && !traced.came_after(entry)
        && traced.effect.state != State::Rejected
}

/// The entry is the run's, and the subject was only guessed, or one side has none.
fn by_amount(traced: &Traced, entry: &Entry, comparison: &Comparison) -> bool {
    let (effect, row) = (&traced.effect, entry.effect());
    comparison.is_tied(entry)
        && traced.has_kind_of(entry)
        && traced.has_amount_of(entry)
        && (is_guess(effect) || !differ(&effect.subject, &row.subject))
        && !differ(&effect.idempotency_key, &row.idempotency_key)
}

/// One side has no amount, or they disagree on it, which is a mismatch and not a second entry.
fn by_subject(traced: &Traced, entry: &Entry, comparison: &Comparison) -> bool {
    let effect = &traced.effect;
    let lacks_amount = effect.sizes().is_empty() || entry.effect().amount.is_none();
    let is_the_only_one = effect.state == State::Committed
        && !traced.came_after(entry)
        && comparison.ledgers.covers(comparison.ledger, &traced.family, &traced.seen);
    let is_of_it = comparison.is_tied(entry)
        || traced.was_under_way_at(entry)
        || is_the_only_one
        || (lacks_amount && !traced.came_after(entry));
    traced.has_kind_of(entry)
        && traced.is_about(entry)
        && is_of_it
        && !is_another_entry(traced, entry)
        && effect.state != State::Rejected
}
