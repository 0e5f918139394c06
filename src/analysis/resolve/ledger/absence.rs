//! Judges the effects for which no ledger has a row.

use std::collections::{BTreeMap, BTreeSet};

use crate::analysis::ledgers::{Absence, Ledgers, kinds};
use crate::model::facts::{Effects, Lack, Tracked};
use crate::model::{Change, Effect, Evidence, State};

/// `has_rows` if some row found the run.
pub fn judge(effects: &mut Effects, ledgers: &Ledgers, has_rows: bool) {
    if ledgers.declarations.is_empty() {
        return;
    }
    // The ledgers that have rows of the run's effects, by what the trace says of those effects.
    let as_traced = |effect: &Effect| (effect.ledger.clone(), kinds::family(&effect.kind));
    let mut shown: BTreeMap<_, BTreeSet<String>> = BTreeMap::new();
    for Tracked { traced, effect, .. } in &effects.tracked {
        if let Some(traced) = traced.as_ref().filter(|_| effect.evidence == Evidence::Ledger) {
            shown.entry(as_traced(traced)).or_default().extend(effect.ledger.clone());
        }
    }
    for tracked in effects.tracked.iter_mut().filter(|it| it.awaits_a_row()) {
        let origin = &effects.sightings[tracked.sightings[0]];
        let effect = &mut tracked.effect;
        if !has_rows && !is_findable(effect) {
            continue;
        }
        let shown = shown.get(&as_traced(effect)).into_iter().flatten().map(String::as_str);
        let lack = match ledgers.absence(effect, origin, &shown.collect()) {
            Absence::Meaningless => continue,
            _ if ledgers.lookalikes.contains(&effect.step) => Lack::Lookalike,
            Absence::Proved => Lack::Proved,
            Absence::Unsure(ledgers) => Lack::MayBeElsewhere(ledgers.join(" or ")),
            Absence::Early(ledger) => Lack::MayComeLater(ledger),
        };
        match &lack {
            Lack::Proved => {
                tracked.traced = Some(effect.clone());
                (effect.state, effect.evidence, effect.absent) =
                    (State::Rejected, Evidence::Ledger, true);
                effect.basis =
                    "a ledger that is complete for that time does not have it".to_owned();
                let step = effect.history.last().map_or(&effect.step, |last| &last.step).clone();
                effect.history.push(Change {
                    step,
                    state: effect.state,
                    evidence: effect.evidence,
                });
            }
            Lack::Lookalike => {
                effect.basis += "; a ledger has a row of that amount that could be its"
            }
            Lack::MayBeElsewhere(ledgers) => {
                effect.basis +=
                    &format!("; it is not in {ledgers}, but may belong to another ledger")
            }
            Lack::MayComeLater(ledger) => {
                effect.basis += &format!("; it is not in {ledger} so far")
            }
        }
        tracked.lack = Some(lack);
    }
}

/// Whether the trace gives anything by which an effect's row would have found this run.
fn is_findable(effect: &Effect) -> bool {
    let details = [effect.subject.is_some(), effect.id.is_some(), !effect.sizes().is_empty()];
    effect.idempotency_key.is_some()
        || details.into_iter().filter(|&is_known| is_known).count() >= 2
        || !effect.traits.is_guessed
}
