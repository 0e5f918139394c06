//! `key-reused`: one idempotency key was used for two different requests, so the second may
//! never have been carried out.

use std::collections::BTreeMap;

use super::case::{Case, Found};
use super::settling::unless_only_named;
use crate::model::facts::Sighting;
use crate::model::{Amount, Effect, Evidence, State, differ};

pub fn find(case: &Case) -> Vec<Found> {
    let mut by_key: BTreeMap<(&str, &str), Vec<&Sighting>> = BTreeMap::new();
    for sighting in &case.facts.effects.sightings {
        let effect = &sighting.effect;
        let counts = effect.evidence != Evidence::Ledger
            && effect.state != State::Reversed
            && effect.is_weighty();
        if let Some(key) = effect.idempotency_key.as_deref()
            && counts
        {
            by_key.entry((key, &effect.kind)).or_default().push(sighting);
        }
    }
    let judge = |((key, _), mut uses): ((&str, &str), Vec<&Sighting>)| {
        uses.sort_by_key(|sighting| sighting.seen.moment.time);
        within_run(key, &uses, case).or_else(|| across_runs(key, uses[0], case))
    };
    by_key.into_iter().filter_map(judge).collect()
}

fn asks_otherwise(a: &Effect, b: &Effect) -> bool {
    let comparable = a.evidence == b.evidence || a.evidence.min(b.evidence) > Evidence::Inferred;
    differ(&a.amount.map(Amount::size), &b.amount.map(Amount::size))
        || differ(&a.traits.bare_amount, &b.traits.bare_amount)
        || differ(&a.currency, &b.currency)
        || (comparable && differ(&a.subject, &b.subject))
        || a.differs_in_particulars(b)
}

fn within_run(key: &str, uses: &[&Sighting], case: &Case) -> Option<Found> {
    // A tool that turned its arguments down may well have sent nothing under the key.
    let was_sent = |it: &&&Sighting| {
        it.effect.state != State::Rejected || it.effect.evidence != Evidence::Claimed
    };
    let mut uses = uses.iter().skip_while(|it| !was_sent(it));
    let first = uses.next()?;
    // One request can make several entries under its key.
    let is_another_request =
        |later: &Sighting| later.seen.node != first.seen.node || later.seen.node.is_none();
    let later = uses
        .find(|later| is_another_request(later) && asks_otherwise(&first.effect, &later.effect))?;
    let mut found = reuse(key, &first.effect.describe(), "", later, case);
    found.steps.splice(0..0, first.steps());
    Some(found)
}

/// Across runs a key may simply be short, so only a replay shows that it collided.
fn across_runs(key: &str, first: &Sighting, case: &Case) -> Option<Found> {
    let own = Some(&first.effect).filter(|effect| effect.replayed)?;
    let used_it = |theirs: &&Effect| {
        theirs.idempotency_key.as_deref() == Some(key)
            && theirs.kind == own.kind
            && theirs.persists()
            && !differ(&theirs.id, &own.id)
    };
    case.context.neighbours.iter().find_map(|other| {
        let theirs =
            other.effects.iter().find(used_it).filter(|theirs| asks_otherwise(theirs, own))?;
        let before = if other.alias.is_some() {
            format!("different {}", own.kind)
        } else {
            theirs.describe()
        };
        let found = reuse(key, &before, &format!(" in run {}", other.name()), first, case);
        Some(Found { runs: vec![other.name().to_owned()], ..found })
    })
}

fn reuse(key: &str, before: &str, place: &str, later: &Sighting, case: &Case) -> Found {
    let after = later.effect.describe();
    let asked =
        if before == after { "one with other arguments".to_owned() } else { format!("a {after}") };
    let outcome = if later.effect.replayed { ", which was therefore never made" } else { "" };
    let summary = format!(
        "The idempotency key {key} was used for a {before}{place} and again for {asked}{outcome}."
    );
    let effect = &later.effect;
    let gist = format!("An idempotency key was used again for another {}{outcome}.", effect.kind);
    let unmade = effect.amount.filter(|_| effect.replayed);
    unless_only_named(
        case.error(summary, later).in_general(gist).risking_part(effect, unmade),
        effect,
    )
}
