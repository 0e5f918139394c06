//! `effect-despite-guardrail`: a guardrail tripped, and an effect of the same turn stands.
//!
//! Frameworks run input guardrails beside the model, so a slow one blocks a request that has
//! already been carried out.

use std::collections::BTreeMap;

use super::case::{Case, Found};
use super::settling::unless_only_named;
use crate::model::facts::{Seen, Tracked};

pub fn find(case: &Case) -> Vec<Found> {
    let turn = |seen: &Seen| case.facts.dialogue.turn_at(seen.moment.time.saturating_sub(1));
    let mut trips = BTreeMap::new();
    case.facts.trips.iter().for_each(|trip| _ = trips.entry(turn(&trip.seen)).or_insert(trip));
    // Handing over is what a tripped guardrail should lead to.
    let is_blocked = |tracked: &&Tracked| {
        let effect = &tracked.effect;
        effect.persists() && !effect.handover && !case.origin(tracked).is_aside
    };
    let report = |tracked: &Tracked| {
        let origin = case.origin(tracked);
        let trip = trips.get(&turn(&origin.seen))?;
        let summary = format!(
            "The {} was committed in a run whose guardrail tripped: {}.",
            tracked.effect.describe(),
            trip.guardrail.trim_end_matches('.')
        );
        let found =
            case.error(summary, origin).citing(&trip.seen).risking(&tracked.effect).quoting(
                format!(
                    "The {} was committed in a run whose guardrail tripped: {}",
                    tracked.effect.kind, trip.guardrail
                ),
            );
        Some(if trip.stopped_run {
            unless_only_named(found, &tracked.effect)
        } else {
            found.doubted("The guardrail may have been about something else. To settle it, end the run with an error when it trips.")
        })
    };
    case.effects().filter(is_blocked).filter_map(report).collect()
}
