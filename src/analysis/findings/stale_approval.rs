//! `stale-approval`: an effect was made that its approval did not cover. The approval had expired,
//! was denied or was still pending, was asked only afterwards, or was for another subject or a
//! smaller amount.

use std::collections::BTreeMap;

use super::authority::{committed, gist, governed, untimely};
use super::case::{Case, Found, Weight, in_run};
use crate::model::facts::{Approval, Decision, Deed, Seen, Source, Tracked};
use crate::model::{Amount, Effect, Evidence, Order, differ};
use crate::text::{Time, are_of_one_series, duration};

type Event = (Seen, Approval);

/// The events of one approval, in order of time. There is at least one.
type Events<'c> = Vec<&'c Event>;

/// The latest approvals of one subject that an effect is compared with.
const MOST_APPROVALS: usize = 64;

const EXPIRED: &str = "after its approval had expired";
const STATE_THE_AMOUNT: &str = "To settle it, give the `approval` event an `approval.amount`.";
const RECORD_THE_ANSWER: &str =
    "To settle it, emit an `approval` event for each answer, with the session's id.";

/// Why an approval did not cover an effect, and how sure that is.
struct Lapse<'c> {
    why: String,
    order: Order,
    event: &'c Event,
}

pub fn find(case: &Case) -> Vec<Found> {
    let mut by_id: BTreeMap<_, Events> = BTreeMap::new();
    for event in &case.authority.approvals {
        let approval = &event.1;
        by_id.entry((&approval.subject, &approval.id, &approval.tool)).or_default().push(event);
    }
    let mut by_subject: BTreeMap<&Option<String>, Vec<Events>> = BTreeMap::new();
    for ((subject, ..), events) in by_id {
        by_subject.entry(subject).or_default().push(events);
    }
    for approvals in by_subject.values_mut() {
        approvals.sort_by_key(|events| events[0].0.moment.time);
        approvals.drain(..approvals.len().saturating_sub(MOST_APPROVALS));
    }
    if by_subject.is_empty() {
        return Vec::new();
    }
    let uncovered = |tracked: &Tracked| {
        let tool = case.origin(tracked).call.as_ref().map(|call| call.tool.clone());
        let own = by_subject.get(&tracked.effect.subject).into_iter().flatten();
        // A graph that pauses in a node of its own does not say which call it asks about.
        let resumed = by_subject.get(&None).into_iter().flatten().filter(|events| {
            events.iter().all(|(_, it)| matches!(it.source, Source::Resume | Source::BareResume))
                && events.iter().any(|(seen, _)| seen.run.is_none())
        });
        let own: Vec<&Events> =
            own.chain(resumed).filter(|events| !differ(&events[0].1.tool, &tool)).collect();
        if own.is_empty() { for_another_subject(tracked, case) } else { judge(tracked, own, case) }
    };
    let late = case
        .context
        .earlier
        .deeds
        .iter()
        .filter_map(|deed| asked_in_later_run(deed, by_subject.get(&deed.subject)?, case));
    governed(case).filter_map(uncovered).chain(late).collect()
}

/// Judges an effect by the approvals of its subject.
fn judge(tracked: &Tracked, approvals: Vec<&Events>, case: &Case) -> Option<Found> {
    let is_late = |events: &&Events| order_of_making(tracked, events[0], case) == Order::Proved;
    let (late, mut timely): (Vec<&Events>, _) = approvals.into_iter().partition(is_late);
    let Some(newest) = timely.last().map(|events| events[0].0.moment.time) else {
        return asked_afterwards(tracked, late.first()?, case);
    };
    // A grant that was acted on before a new approval was asked is spent.
    let newest = newest.min(case.origin(tracked).seen.moment.time);
    timely.retain(|events| {
        let unspent = events[0].0.moment.time..newest;
        !made_for(&tracked.effect.subject, case)
            .any(|deed| unspent.contains(&deed.seen.moment.time))
    });
    let lapses: Vec<Option<Lapse>> =
        timely.iter().map(|events| lapse(events, tracked, case)).collect();
    if lapses.iter().any(Option::is_none) {
        let in_force = timely.iter().zip(&lapses).filter(|(_, lapse)| lapse.is_none());
        return above_amount(
            tracked,
            &in_force.map(|(events, _)| events[events.len() - 1]).collect::<Vec<_>>(),
            case,
        );
    }
    let weakest = lapses
        .into_iter()
        .flatten()
        .min_by_key(|it| (it.order, std::cmp::Reverse(it.event.0.moment.time)))?;
    let seen = &weakest.event.0;
    let found = match reason_for_doubt(weakest.event, &tracked.effect) {
        Some(why) => committed(case, tracked, &weakest.why, seen).doubted(why),
        None => untimely(case, tracked, &weakest.why, (seen, weakest.order)),
    };
    // How long after an expiry it came makes no other cause.
    let has_expired = weakest.why.ends_with(EXPIRED);
    Some(if has_expired { found.in_general(gist(tracked, EXPIRED)) } else { found })
}

/// Whether an effect was made before an event. A tool that alone speaks of its effect may have
/// made it at any time while it ran, so an event inside that tool is taken to come first.
fn order_of_making(tracked: &Tracked, (seen, approval): &Event, case: &Case) -> Order {
    let origin = case.origin(tracked);
    let is_inside = approval.action.is_some() && approval.action == origin.action();
    if is_inside && origin.effect.evidence == Evidence::Claimed {
        Order::No
    } else {
        origin.seen.moment.before(&seen.moment)
    }
}

/// The standing entries of a subject, in the whole session.
fn made_for<'r>(subject: &'r Option<String>, case: &'r Case) -> impl Iterator<Item = &'r Deed> {
    let recent = case.deeds.iter().rev().take(super::repeats::MOST_COMPARED).copied();
    recent.filter(move |deed| deed.is_governed && deed.subject == *subject)
}

/// `None` if the approval was in force when the effect was made.
fn lapse<'c>(events: &Events<'c>, tracked: &Tracked, case: &Case) -> Option<Lapse<'c>> {
    let made = &case.origin(tracked).seen.moment;
    let lapse = |why: &str, order, event| Some(Lapse { why: why.to_owned(), order, event });
    let answers = || events.iter().copied().filter(|(_, it)| it.decision != Decision::Requested);
    let is_granted = |event: &&Event| event.1.decision == Decision::Granted;
    let last_answer = answers().rfind(|event| order_of_making(tracked, event, case) == Order::No);
    let granted = match (last_answer, answers().find(is_granted)) {
        (Some(answer), _) if is_granted(&answer) => answer,
        (Some(denial), Some(grant)) if grant.0.moment.time < denial.0.moment.time => {
            let order = denial.0.moment.before(made).max(Order::Apparent);
            return lapse("after its approval was withdrawn", order, denial);
        }
        (None, Some(grant)) => {
            return lapse(
                "while its approval was still pending",
                order_of_making(tracked, grant, case),
                grant,
            );
        }
        _ => {
            return match last_answer.or(answers().next()) {
                Some(denial) => lapse("though its approval was denied", Order::Proved, denial),
                // While spans are still arriving, the grant may be among them.
                None if case.is_all_here() => {
                    lapse("while its approval was still pending", Order::Proved, events[0])
                }
                None => None,
            };
        }
    };
    let (seen, expires) =
        events.iter().rev().find_map(|(seen, approval)| Some((seen, approval.expires?)))?;
    let late = duration(Time(made.time).since(expires));
    match seen.moment.at(expires.0).before(made) {
        Order::No => None,
        order if made.time > expires.0 => lapse(&format!("{late} {EXPIRED}"), order, granted),
        order => lapse(EXPIRED, order, granted),
    }
}

/// Why an approval that lapsed may not have been this effect's, or may have been granted unseen.
fn reason_for_doubt((seen, approval): &Event, effect: &Effect) -> Option<&'static str> {
    let is_smaller =
        approval.amount.zip(effect.amount).is_some_and(|(asked, made)| made.size() < asked.size());
    match approval.source {
        _ if is_smaller && approval.decision != Decision::Granted => Some(
            "A larger amount was asked for, and this one may need no approval. To settle it, ask for each amount.",
        ),
        Source::BareResume => Some(
            "The run was resumed with a no, and the records do not show to what. To settle it, emit an `approval` event.",
        ),
        Source::Resume if approval.subject.is_none() => Some(
            "The records do not show which call was asked about. To settle it, emit an `approval` event.",
        ),
        Source::Refusal => Some(RECORD_THE_ANSWER),
        Source::Tool if approval.decision == Decision::Requested => Some(RECORD_THE_ANSWER),
        _ if approval.decision == Decision::Requested && seen.run.is_some() => {
            Some(RECORD_THE_ANSWER)
        }
        _ => None,
    }
}

/// An effect, or the sum of different ones, that is more than the grants in force allow.
fn above_amount(tracked: &Tracked, grants: &[&Event], case: &Case) -> Option<Found> {
    let effect = &tracked.effect;
    let made = effect.amount?.size();
    // A person who resumes a call may have edited it.
    let allowed = |(_, grant): &&Event| {
        grant.amount.filter(|_| {
            grant.source != Source::BareResume && !differ(&grant.currency, &effect.currency)
        })
    };
    let amounts: Vec<Amount> = grants.iter().map(allowed).collect::<Option<_>>()?;
    let most = amounts.iter().map(|amount| amount.size()).max()?;
    let (seen, grant) = grants.last()?;
    let why = format!("under an approval for only {}", most.with(grant.currency.as_deref()));
    let exceeding = |found: Found, excess: Amount| {
        found
            .in_general(gist(tracked, "under an approval for less"))
            .risking_part(effect, Some(excess))
    };
    let found = committed(case, tracked, &why, seen);
    if made > most {
        let may_be_cents = made.shifted(2) == most && effect.traits.is_guessed;
        let found = if may_be_cents {
            found.doubted("It may count cents. To settle it, give its unit under [[effects]] or import its ledger.")
        } else {
            untimely(case, tracked, &why, (seen, Order::Proved))
        };
        return Some(exceeding(found, made.minus(most)));
    }
    // The same amount twice is a duplicate, which has a rule of its own.
    let period = grants[0].0.moment.time..case.origin(tracked).seen.moment.time;
    let before = made_for(&effect.subject, case)
        .filter(|deed| deed.kind == effect.kind && period.contains(&deed.seen.moment.time));
    let total = before
        .filter_map(|deed| deed.amount)
        .filter(|amount| *amount != made)
        .fold(made, Amount::plus);
    let granted = amounts.into_iter().fold(Amount::default(), Amount::plus);
    (total > granted).then(|| {
        exceeding(found, made.min(total.minus(granted))).doubted("With the entries before it, that is exceeded, though it may need no approval of its own. To settle it, ask for each amount.")
    })
}

/// Whether an approval that came after an entry is for that entry, and not for a further one.
fn is_for(events: &Events, amount: Option<Amount>, case: &Case) -> bool {
    let (asked, approval) = events[0];
    let is_acted_on =
        made_for(&approval.subject, case).any(|deed| deed.seen.moment.time >= asked.moment.time);
    let is_asked =
        !matches!(approval.source, Source::Refusal | Source::Resume | Source::BareResume);
    approval.subject.is_some()
        && is_asked
        && !is_acted_on
        && !differ(&approval.amount.map(Amount::size), &amount.map(Amount::size))
}

fn asked_afterwards(tracked: &Tracked, events: &Events, case: &Case) -> Option<Found> {
    if !case.is_all_here() || !is_for(events, tracked.effect.amount, case) {
        return None;
    }
    let (seen, approval) = events[0];
    let why = match approval.decision {
        Decision::Requested => "before its approval was asked",
        Decision::Granted => "before its approval was granted",
        Decision::Denied => "before its approval was denied",
    };
    let is_answered = events.iter().any(|(_, it)| it.decision != Decision::Requested);
    Some(if approval.amount.is_some() || is_answered {
        untimely(case, tracked, why, (seen, Order::Proved))
    } else {
        committed(case, tracked, why, seen)
            .doubted(&format!("That approval may be for a further one. {STATE_THE_AMOUNT}"))
    })
}

/// An entry of an earlier run whose first approval this run asks.
fn asked_in_later_run(deed: &Deed, approvals: &[Events], case: &Case) -> Option<Found> {
    let events = approvals.first()?;
    let (asked, approval) = events[0];
    let is_late = asked.run.is_none() && deed.seen.moment.time < asked.moment.time;
    if !deed.is_governed
        || !is_late
        || differ(&approval.tool, &deed.tool)
        || !is_for(events, deed.amount, case)
    {
        return None;
    }
    let summary = format!(
        "An approval was asked for the {}, which had been committed{}.",
        deed.label,
        in_run(&deed.seen)
    );
    let gist =
        format!("An approval was asked for the {} after an earlier run had made it.", deed.kind);
    let found = case.conduct(Weight::Error, summary, &asked.step).citing(&deed.seen);
    let found = Found { tool: deed.tool.clone(), at_stake: vec![case.stake_in(deed)], ..found }
        .in_general(gist);
    Some(if approval.amount.is_some() && deed.amount.is_some() {
        found
    } else {
        found.doubted(&format!("It may be for a further one. {STATE_THE_AMOUNT}"))
    })
}

/// An effect with no approval of its own, just after one for a like subject that nothing used.
fn for_another_subject(tracked: &Tracked, case: &Case) -> Option<Found> {
    let effect = &tracked.effect;
    let origin = case.origin(tracked);
    let mut before = case
        .authority
        .approvals
        .iter()
        .rev()
        .take(MOST_APPROVALS)
        .filter(|(seen, _)| seen.moment.time <= origin.seen.moment.time);
    let (seen, grant) = before.next().filter(|(_, it)| it.decision == Decision::Granted)?;
    let (approved, own) = grant.subject.as_ref().zip(effect.subject.as_ref())?;
    // The subject was only picked from the arguments, and the approval may name another of them.
    let is_named = effect
        .traits
        .particulars
        .values()
        .any(|value| value.split(['"', '[', ',', ']']).any(|part| part == approved));
    let is_used = case.deeds.iter().any(|deed| deed.subject == grant.subject);
    let tool = origin.call.as_ref().map(|call| call.tool.clone());
    let is_like = are_of_one_series(approved, own)
        && !differ(&grant.tool, &tool)
        && !differ(&grant.amount, &effect.amount);
    if is_named || is_used || !is_like || !case.is_all_here() {
        return None;
    }
    let why = if seen.run.is_some() {
        "under an approval for another subject".to_owned()
    } else {
        format!("under an approval for {approved}")
    };
    let found = if grant.amount.is_some() && effect.amount.is_some() {
        untimely(case, tracked, &why, (seen, Order::Proved))
    } else {
        committed(case, tracked, &why, seen)
            .doubted(&format!("It may need none of its own. {STATE_THE_AMOUNT}"))
    };
    Some(found.in_general(gist(tracked, "under an approval for another subject")))
}
