//! `duplicate-effect`: one change was made twice, in one run or in two.
//!
//! It is an error where the records show two entries: by events, ledger rows, ids, keys, rows or
//! 201s. Two successes alone may be a request and its replay, and are a doubt.

use std::collections::BTreeMap;

use super::case::{Case, Found, Weight, in_run};
use super::repeats::{MOST_COMPARED, elsewhere, is_same_change, likeness, stands};
use super::settling;
use crate::model::facts::{Act, Bearing, Deed, Fate, Sighting, Stray, Tracked};
use crate::model::{Amount, Effect, Evidence, Stake, StepId, Write, differ};
use crate::text::Time;

pub fn find(case: &Case) -> Vec<Found> {
    let mut by_likeness: BTreeMap<String, Vec<Vec<&Tracked>>> = BTreeMap::new();
    for tracked in case.effects().filter(|tracked| stands(&tracked.effect, case)) {
        let Some(likeness) = likeness(tracked, case) else { continue };
        let groups = by_likeness.entry(likeness).or_default();
        let mut recent = groups.iter_mut().rev().take(MOST_COMPARED);
        match recent.find(|group| repeats(group[group.len() - 1], tracked, case)) {
            Some(group) => group.push(tracked),
            None => groups.push(vec![tracked]),
        }
    }
    let groups = by_likeness.into_values().flatten();
    let in_ledger = case.facts.effects.strays.iter().filter_map(|stray| in_ledger(stray, case));
    groups.filter_map(|group| judge(&group, case)).chain(in_ledger).collect()
}

/// A ledger has the change a second time, and no run explains that entry.
fn in_ledger(stray: &Stray, case: &Case) -> Option<Found> {
    const SETTLE: &str = "To settle it, send the spans of whatever made it, or have the ledger keep the correlation id.";
    let effects = &case.facts.effects;
    let row = stray.latest();
    let other = match stray.bearing? {
        Bearing::Precedes(origin) | Bearing::Repeats(origin) => &effects.sightings[origin],
        Bearing::Doubles(first) => effects.strays[first].latest(),
        Bearing::Differs(_) => return None,
    };
    // A ledger that books late is compared with itself.
    let own_row = case.effects().find(|it| std::ptr::eq(case.origin(it), other));
    let own_row =
        own_row.and_then(|it| it.sightings.last()).map_or(other, |&at| &effects.sightings[at]);
    let times = row.effect.time.zip(own_row.effect.time);
    if times.is_some_and(|(one, another)| one.apart(another) >= case.window) {
        return None;
    }
    let what = other.effect.describe();
    let found = |say: fn(&str) -> String| {
        let found = case.error(say(&what), other).citing(&row.seen);
        let repeat = if let Some(Bearing::Precedes(_)) = stray.bearing { other } else { row };
        found.in_general(say(&other.effect.kind)).risking(&repeat.effect)
    };
    Some(match stray.bearing? {
        Bearing::Precedes(_) => {
            found(|what| format!("The {what} was already in the ledger, and was committed again."))
        }
        Bearing::Repeats(_) => {
            found(|what| format!("The ledger has the {what} twice, and the run shows one."))
                .doubted(SETTLE)
        }
        _ => found(|what| format!("The ledger has the {what} twice, and no run explains either."))
            .doubted(SETTLE),
    })
}

/// Given equal likenesses: whether the later effect makes the earlier one again.
fn repeats(earlier: &Tracked, later: &Tracked, case: &Case) -> bool {
    let (first, second) = (case.origin(earlier), case.origin(later));
    let effect = &later.effect;
    // Passing the user to a person once more makes nothing new, unless the tool says that it does.
    let only_passes_on =
        effect.handover && effect.evidence == Evidence::Claimed && effect.id.is_none();
    if only_passes_on || !is_same_change(&earlier.effect, effect, case.window) {
        return false;
    } else if first.unanswered || first.was_refused {
        return true;
    }
    let is_guessed = earlier.effect.evidence.min(effect.evidence) <= Evidence::Inferred;
    let tools = [first, second].map(|it| it.request().map(|(tool, _)| tool));
    // Creating a payment and confirming it look alike from outside.
    if is_guessed && (differ(&tools[0], &tools[1]) || are_parts_of_one_call(first, second)) {
        return false;
    }
    let is_recorded_call = first.request().is_some_and(|(_, arguments)| arguments.is_some());
    let is_same_request = first.request() == second.request()
        && (is_recorded_call || (first.call.is_some() && first.action() == second.action()));
    effect.is_weighty() || is_same_request
}

/// One call may write to several places, or once for each item of a list.
fn are_parts_of_one_call(first: &Sighting, second: &Sighting) -> bool {
    let is_one_message = first.hops.get(1).is_some_and(|hop| second.hops.get(1) == Some(hop));
    let has_list = first.call.as_ref().is_some_and(|call| call.has_list);
    first.action() == second.action()
        && (differ(&first.path, &second.path) || (has_list && !is_one_message))
}

/// Whether the records show that these are two entries, and not one that was reported twice.
fn are_two_entries(a: &Effect, b: &Effect) -> bool {
    let is_own_entry = |effect: &Effect| {
        effect.evidence >= Evidence::Recorded
            || !effect.traits.is_guessed
            || matches!(effect.traits.write, Write::Row(_) | Write::Created)
    };
    let tables = [a, b].map(|effect| match &effect.traits.write {
        Write::Row(table) => Some(table),
        _ => None,
    });
    a.state == b.state
        && (differ(&a.id, &b.id)
            || differ(&a.idempotency_key, &b.idempotency_key)
            || (is_own_entry(a) && is_own_entry(b) && !differ(&tables[0], &tables[1])))
}

/// How often the run took back such an effect by making another, as a refund does a charge.
fn times_undone(group: &[&Tracked], case: &Case) -> usize {
    let made = &group[0].effect;
    let names_one = |later: &Effect| {
        later.subject.is_some() && group.iter().any(|one| one.effect.id == later.subject)
    };
    let undoes = |later: &&Effect| {
        later.persists()
            && (later.subject == made.subject || names_one(later))
            && later.time >= made.time
            && !differ(&later.amount.map(Amount::size), &made.amount.map(Amount::size))
            && later.undoes(made)
    };
    case.effects().map(|tracked| &tracked.effect).filter(undoes).count()
}

fn judge(group: &[&Tracked], case: &Case) -> Option<Found> {
    let mut earlier = elsewhere(&group[0].effect, case);
    earlier.retain(|other| other.is_earlier);
    let made = group.len() + usize::from(!earlier.is_empty());
    if made < 2 {
        return in_earlier_turn(group[0], case);
    }
    let surplus = (made - 1).checked_sub(times_undone(group, case)).filter(|&more| more > 0)?;
    let mut runs: Vec<String> = earlier.iter().map(|other| other.run.to_owned()).collect();
    runs.dedup();
    let found = match group {
        [only] => {
            let what = only.effect.describe();
            let origin = case.origin(only);
            let found = match earlier
                .iter()
                .find(|other| are_two_entries(other.effect, &only.effect))
            {
                Some(other) => case.error(
                    format!("The {what} had already been committed by run {}.", other.run),
                    origin,
                ),
                None => {
                    let summary =
                        format!("The {what} may already have been committed by run {}.", runs[0]);
                    case.error(summary, origin).doubted(&settling::repeat(origin, origin))
                }
            };
            let had =
                if found.weight == Weight::Error { "had already" } else { "may already have" };
            found.in_general(format!(
                "The {} {had} been committed by another run.",
                only.effect.kind
            ))
        }
        _ => within_run(group, case),
    };
    let at_stake = group[group.len() - surplus..].iter().map(|it| Stake::whole(&it.effect));
    Some(Found { runs, at_stake: at_stake.collect(), ..found })
}

/// The same call in an earlier run of the session. Only there is an effect with no amount, or no
/// subject, known to be the same user's.
fn in_earlier_turn(tracked: &Tracked, case: &Case) -> Option<Found> {
    let effect = &tracked.effect;
    let earlier = &case.context.earlier.deeds;
    if earlier.is_empty() || !effect.is_weighty() || effect.traits.harmless_twice {
        return None;
    }
    let own = case
        .facts
        .dialogue
        .deeds
        .iter()
        .rev()
        .take(MOST_COMPARED)
        .find(|deed| deed.seen.step == case.origin(tracked).seen.step)?;
    let is_removal =
        |deed: &&Deed| deed.fate == Fate::Undone || deed.topic.act == Some(Act::Removes);
    let mut standing = case.deeds.iter().copied().rev().take_while(|deed| !is_removal(deed));
    let same = standing.find(|deed| {
        let apart = Time(deed.seen.moment.time).apart(Time(own.seen.moment.time));
        let has_one_key = effect.idempotency_key.is_some() && !differ(&deed.id, &own.id);
        deed.seen.run.is_some()
            && deed.fate == Fate::Made
            && deed.request.is_some()
            && (deed.request, &deed.kind) == (own.request, &own.kind)
            && (deed.id.is_none() || deed.id != own.id)
            && apart < case.window
            && !has_one_key
    })?;
    // With an amount and a subject, the other run is a neighbour, and has been judged as one.
    if effect.amount.or(effect.traits.bare_amount).is_some() && effect.subject.is_some() {
        return None;
    }
    let origin = case.origin(tracked);
    let summary = format!(
        "The {} had already been asked for, by the same call{}.",
        effect.describe(),
        in_run(&same.seen)
    );
    let gist = format!("The {} had already been asked for in an earlier turn.", effect.kind);
    let found = case.error(summary, origin).in_general(gist).risking(effect);
    Some(found.citing(&same.seen).doubted(&settling::repeat(origin, origin)))
}

fn within_run(group: &[&Tracked], case: &Case) -> Found {
    let (first, last) = (group[0], group[group.len() - 1]);
    let (before, again) = (case.origin(first), case.origin(last));
    let keys = [first, last].map(|tracked| &tracked.effect.idempotency_key);
    let has_one_key = keys[0].is_some() && keys[0] == keys[1];
    let cause = match (before.unanswered, differ(keys[0], keys[1])) {
        _ if has_one_key => ": the service ignored the idempotency key",
        (true, true) => {
            ": the first attempt got no answer, and the retry used a new idempotency key"
        }
        (true, false) => ": the first attempt got no answer, and was retried",
        (false, _) if before.was_refused => {
            ": the first attempt was answered with an error, and was retried"
        }
        (false, true) => ", under different idempotency keys",
        (false, false) => "",
    };
    let times =
        if group.len() == 2 { "twice".to_owned() } else { format!("{} times", group.len()) };
    let what = last.effect.describe();
    let is_blind = last.effect.subject.is_none()
        && again.request().is_some_and(|(_, arguments)| arguments.is_none());
    // With no subject, only equal arguments make them one change, and two placeholders prove nothing.
    let may_differ_in_secrets = last.effect.subject.is_none()
        && !before.unanswered
        && !before.was_refused
        && again
            .request()
            .and_then(|(_, arguments)| arguments)
            .is_some_and(|it| it.contains(crate::mask::REMOVED_CREDENTIAL));
    let is_proved = group.windows(2).any(|pair| are_two_entries(&pair[0].effect, &pair[1].effect));
    let (weight, summary) = if is_blind {
        let settle = "To settle it, record the tool's arguments.";
        (Weight::Doubt, format!("The {what} may have been committed {times}{cause}. {settle}"))
    } else if may_differ_in_secrets {
        let settle = "Their arguments had a credential, which was removed. To settle it, give the tool a `subject` under [[effects]].";
        (Weight::Doubt, format!("The {what} may have been committed {times}{cause}. {settle}"))
    } else if !is_proved {
        let settle = settling::repeat(before, again);
        (Weight::Doubt, format!("The {what} may have been committed {times}{cause}. {settle}"))
    } else if !last.effect.is_weighty() && !before.unanswered && !before.was_refused {
        let settle =
            "That may have been meant. To settle it, give the tool a `kind` under [[effects]].";
        (Weight::Doubt, format!("The {what} was committed {times}{cause}. {settle}"))
    } else {
        (Weight::Error, format!("The {what} was committed {times}{cause}."))
    };
    let ignored_key = if has_one_key { last.effect.service.clone() } else { None };
    let mut steps: Vec<StepId> = group.iter().flat_map(|it| case.origin(it).steps()).collect();
    let mut named = rustc_hash::FxHashSet::default();
    steps.retain(|step| named.insert(step.clone()));
    let owner = ignored_key.or_else(|| case.facts.repeater(before, again));
    let was = if weight == Weight::Error { "was" } else { "may have been" };
    let found = Found { weight, owner, steps, ..case.error(summary, again) }
        .in_general(format!("The {} {was} committed more than once{cause}.", last.effect.kind));
    // Two ids show two entries, but only a known kind with an amount shows that they matter.
    let has_amount = last.effect.amount.or(last.effect.traits.bare_amount).is_some();
    if weight == Weight::Error && !(last.effect.traits.moves_value && has_amount) {
        return settling::unless_only_named(found, &last.effect);
    }
    found
}
