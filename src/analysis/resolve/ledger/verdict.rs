//! Gives an effect the state and the amount that its row has.

use super::traced::Traced;
use crate::analysis::ledgers::names;
use crate::analysis::ledgers::timing::CLOCK_SLACK;
use crate::analysis::observe::ledger_row::Entry;
use crate::analysis::resolve::pairing::Pairing;
use crate::model::facts::Sighting;
use crate::model::{Amount, Effect, Evidence, State, Traits};

/// Applies one row of an entry to the effect that it was paired with.
pub fn apply(pairing: &mut Pairing, traced: &Traced, entry: &Entry, row: Sighting) {
    let mut told = in_words_of(traced, entry, &row.effect);
    // A list may have only an entry's last state. That its id was given out as made shows the first.
    told.traits.failed_later |= (traced.effect.state, told.state)
        == (State::Committed, State::Rejected)
        && told.id.is_some()
        && told.id == traced.effect.id;
    settle(pairing, traced.at, told, row);
}

/// A row's effect, with the trace's words wherever the two mean the same. Approvals, and the
/// effects of runs that have no rows yet, are compared by those.
pub fn in_words_of(traced: &Traced, entry: &Entry, row: &Effect) -> Effect {
    let (own, mut told) = (&traced.effect, row.clone());
    if traced.has_kind_of(entry) {
        told.kind.clone_from(&own.kind);
        told.traits.moves_value |= own.traits.moves_value;
        told.traits.is_refundable = own.traits.is_refundable;
    }
    let is_another = |(own, theirs): (&String, &String)| names::conflict(own, theirs);
    if own.subject.is_some()
        && !own.subject.as_ref().zip(row.subject.as_ref()).is_some_and(is_another)
    {
        told.subject.clone_from(&own.subject);
    }
    // Which direction is negative is the ledger's own affair.
    let size = row.amount.map(Amount::size);
    told.amount = own.amount.filter(|amount| Some(amount.size()) == size).or(size);
    told
}

/// Records a row of the effect at `at`, which takes on what the row has `told` unless it knows better.
pub fn settle(pairing: &mut Pairing, at: usize, told: Effect, row: Sighting) {
    let last_seen = pairing.effects.tracked[at]
        .sightings
        .iter()
        .map(|&seen| pairing.effects.sightings[seen].seen.moment.time)
        .max();
    let first_seen = pairing.effects.origin(&pairing.effects.tracked[at]).seen.moment.time;
    let tracked = &mut pairing.effects.tracked[at];
    let before = tracked.effect.clone();
    if before.evidence != Evidence::Ledger && tracked.traced.is_none() {
        tracked.traced = Some(before.clone());
    }
    // A pending row settles nothing, and an export from before a reversal cannot deny it.
    let outdated = before.state == State::Reversed
        && row.effect.state == State::Committed
        && Some(row.seen.moment.time) < last_seen;
    let settles = row.effect.state.is_settled() || !before.state.is_settled();
    if (settles || before.evidence == Evidence::Ledger) && !outdated {
        let effect = &mut tracked.effect;
        *effect = Effect {
            step: before.step.clone(),
            history: before.history.clone(),
            traits: Traits {
                particulars: before.traits.particulars.clone(),
                was_inferred: before.traits.was_inferred || before.evidence <= Evidence::Inferred,
                ..told.traits.clone()
            },
            ..told
        };
        // If a request only seemed a replay, the time of its row says whether it was one.
        let is_new = before.traits.is_unproven_replay
            && row.seen.moment.time.saturating_add(CLOCK_SLACK) >= first_seen;
        effect.replayed = before.replayed && !is_new;
        effect.handover |= before.handover;
        effect.fill_from(&before);
    }
    pairing.note(at, row);
}
