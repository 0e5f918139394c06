//! `crash-after-commit`: an effect was committed, and the run was sealed with no finished root
//! and no approval pending.

use super::case::{Case, Found};
use super::settling::unless_only_named;

pub fn find(case: &Case) -> Vec<Found> {
    let abandoned = if case.context.sealed { case.facts.abandoned } else { None };
    let report = |at: usize| {
        let tracked = &case.facts.effects.tracked[at];
        let effect = &tracked.effect;
        let say = |what: &str| format!("The {what} was committed, and the run never finished.");
        let found = case.error(say(&effect.describe()), case.origin(tracked));
        // The effect may well be the right one, so none of its amount is in excess.
        unless_only_named(found.in_general(say(&effect.kind)).risking_part(effect, None), effect)
    };
    abandoned.map(report).into_iter().collect()
}
