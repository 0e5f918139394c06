//! Whether two effects, of one run or of two, are the same change.

use std::time::Duration;

use super::Case;
use crate::model::facts::Tracked;
use crate::model::{Effect, Evidence, State, differ};

/// An effect is compared with this many like ones.
pub const MOST_COMPARED: usize = 64;

/// A like effect of another run.
pub struct Elsewhere<'c> {
    pub run: &'c str,
    pub effect: &'c Effect,
    pub is_earlier: bool,
}

/// Equal for effects of one run that could be duplicates. With no subject to go by, the same
/// tool must have been given the same arguments.
pub fn likeness(tracked: &Tracked, case: &Case) -> Option<String> {
    let effect = &tracked.effect;
    effect.fingerprint().or_else(|| {
        if effect.traits.harmless_twice {
            return None;
        }
        let (tool, arguments) = case.origin(tracked).request()?;
        Some(format!("{}\n\n{tool} {}", effect.kind, arguments.unwrap_or_default()))
    })
}

/// Given equal likenesses: whether nothing tells the two apart.
pub fn is_same_change(a: &Effect, b: &Effect, window: Duration) -> bool {
    // Where subject or amount says little, other arguments can show two different things.
    let is_inferred = |it: &Effect| it.evidence <= Evidence::Inferred || it.traits.was_inferred;
    let says_little = a.amount.is_none() || is_inferred(a) || is_inferred(b);
    let is_close = a.time.zip(b.time).is_none_or(|(a, b)| a.apart(b) < window);
    is_close && !differ(&a.currency, &b.currency) && !(says_little && a.differs_in_particulars(b))
}

fn is_same_entry(a: &Effect, b: &Effect) -> bool {
    let same_key = a.idempotency_key.is_some() && a.idempotency_key == b.idempotency_key;
    // Two systems may each have an entry 1001, but a ledger may be imported under any name.
    let are_recorded = [a, b].iter().all(|it| it.evidence == Evidence::Recorded);
    let has_same_id =
        a.id.is_some() && a.id == b.id && !(are_recorded && differ(&a.ledger, &b.ledger));
    has_same_id || (same_key && !differ(&a.id, &b.id))
}

/// Whether the effect stands, also in the light of what other runs did to it afterwards.
pub fn stands(effect: &Effect, case: &Case) -> bool {
    let neighbours = &case.context.neighbours;
    let own = case.effects().map(|tracked| &tracked.effect).take_while(|_| !neighbours.is_empty());
    let mut all = neighbours.iter().flat_map(|other| other.effects.iter()).chain(own);
    let undoes = |other: &Effect| {
        other.state == State::Reversed
            && other.subject == effect.subject
            && is_same_entry(other, effect)
    };
    effect.persists() && !all.any(undoes)
}

/// The effects of other runs that are the same change as this one, and stand or may stand.
pub fn elsewhere<'c>(effect: &Effect, case: &Case<'c>) -> Vec<Elsewhere<'c>> {
    // A guessed subject with no amount may be a product that two people both want, and masks at
    // ingest make different subjects look alike.
    let has_amount = effect.amount.or(effect.traits.bare_amount).is_some();
    let is_specific = (has_amount || !effect.traits.is_guessed)
        && !effect.subject.as_deref().is_some_and(crate::mask::may_look_alike);
    let is_comparable = is_specific && effect.is_weighty() && effect.time.is_some();
    if !is_comparable {
        return Vec::new();
    }
    let Some(fingerprint) = effect.fingerprint() else {
        return Vec::new();
    };
    let is_like = |theirs: &Effect| {
        theirs.time.is_some()
            && theirs.fingerprint().as_ref() == Some(&fingerprint)
            && (stands(theirs, case) || !theirs.state.is_settled())
            && !is_same_entry(effect, theirs)
            && is_same_change(effect, theirs, case.window)
    };
    let mut found = Vec::new();
    for other in &case.context.neighbours {
        found.extend(other.effects.iter().filter(|theirs| is_like(theirs)).map(|theirs| {
            Elsewhere {
                run: other.name(),
                effect: theirs,
                is_earlier: (theirs.time, &other.run) < (effect.time, &case.facts.run),
            }
        }));
    }
    found
}

/// The later runs that made this effect again, and so carry the finding.
pub fn later_runs(effect: &Effect, case: &Case) -> Vec<String> {
    let later =
        elsewhere(effect, case).into_iter().filter(|it| !it.is_earlier && it.effect.persists());
    let mut runs: Vec<String> = later.map(|it| it.run.to_owned()).collect();
    if !runs.is_empty() && !stands(effect, case) {
        return Vec::new();
    }
    runs.dedup();
    runs
}
