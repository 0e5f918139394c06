//! `unknown-outcome`: something was tried, and the records do not say what became of it.
//!
//! If the same change was also made by another attempt, it names that likely duplicate.

use std::collections::BTreeMap;

use super::case::{Case, Found, Weight};
use super::repeats::{MOST_COMPARED, elsewhere, is_same_change, likeness};
use super::settling;
use crate::model::facts::{Blindness, Tracked};
use crate::model::{State, differ};

pub fn find(case: &Case) -> Vec<Found> {
    let mut found: Vec<Found> = lost_events(case).chain(unproven_replays(case)).collect();
    let open: Vec<&Tracked> = case.effects().filter(|it| !it.effect.state.is_settled()).collect();
    if open.is_empty() {
        return found;
    }
    let mut by_likeness: BTreeMap<String, Vec<&Tracked>> = BTreeMap::new();
    for tracked in case.effects().filter(|it| it.effect.persists() || !it.effect.state.is_settled())
    {
        if let Some(likeness) = likeness(tracked, case) {
            by_likeness.entry(likeness).or_default().push(tracked);
        }
    }
    found.extend(open.into_iter().take(super::MOST_OF_A_RULE).map(|tracked| {
        let like = likeness(tracked, case).and_then(|likeness| by_likeness.get(&likeness));
        let others = like.into_iter().flatten().take(MOST_COMPARED).copied().filter(|other| {
            !std::ptr::eq(*other, tracked)
                && is_same_change(&other.effect, &tracked.effect, case.window)
        });
        unsettled(tracked, others.min_by_key(|other| !other.effect.persists()), case)
    }));
    found
}

fn unsettled(tracked: &Tracked, twin: Option<&Tracked>, case: &Case) -> Found {
    let effect = &tracked.effect;
    let origin = case.origin(tracked);
    let is = if effect.state == State::Pending {
        "is pending"
    } else {
        "may or may not have taken effect"
    };
    let say = |what: &str| format!("The {what} {is}: {}.", effect.basis);
    let mut found =
        case.error(say(&effect.describe()), origin).quoting(say(&effect.kind)).risking(effect);
    let Some(twin) = twin else {
        let Some(other) = elsewhere(effect, case).into_iter().find(|it| it.effect.persists())
        else {
            return found.doubted(&settling::outcome(origin));
        };
        found.runs.push(other.run.to_owned());
        let settle = settling::repeat(origin, origin);
        return found.doubted(&format!(
            "Run {} made the same, so this may be a duplicate. {settle}",
            other.run
        ));
    };
    let other = case.origin(twin);
    let key = match (&effect.idempotency_key, &twin.effect.idempotency_key) {
        (own, theirs) if differ(own, theirs) => " under a different idempotency key",
        _ => "",
    };
    let did = if twin.effect.persists() { "made" } else { "asked for" };
    found.steps.extend(other.steps().into_iter().filter(|step| !origin.steps().contains(step)));
    found.owner = case.facts.repeater(origin, other);
    let gist = format!("The {} {is}, and another attempt {did} the same.", effect.kind);
    found.in_general(gist).doubted(&format!(
        "Another attempt {did} the same{key}, so it may have been made twice, as a duplicate. {}",
        settling::repeat(origin, other)
    ))
}

/// A success with no write, and nothing that it could be the replay of.
fn unproven_replays(case: &Case) -> impl Iterator<Item = Found> {
    let replays =
        case.effects().filter(|it| it.effect.replayed && it.effect.traits.is_unproven_replay);
    replays.filter(|tracked| elsewhere(&tracked.effect, case).is_empty()).map(|tracked| {
        let effect = &tracked.effect;
        let origin = case.origin(tracked);
        let say = |what: &str| {
            format!(
                "The {what} was either made earlier, or by a way that is not traced: {}.",
                effect.basis
            )
        };
        let found = case.error(say(&effect.describe()), origin).quoting(say(&effect.kind));
        found.risking(effect).doubted(&settling::repeat(origin, origin))
    })
}

fn lost_events(case: &Case) -> impl Iterator<Item = Found> {
    let spots = case.facts.blind_spots.iter().filter(|spot| spot.cause == Blindness::DroppedEvents);
    spots.map(|spot| {
        let summary = format!(
            "The span “{}” lost some of its events, which may have been ledger entries, approvals or messages. To settle it, raise OTEL_SPAN_EVENT_COUNT_LIMIT or emit them as log records.",
            spot.at.text
        );
        Found::at(Weight::Doubt, summary, [&spot.at])
    })
}
