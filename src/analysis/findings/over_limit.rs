//! `over-limit`: the committed amounts of one kind for a subject add up to more than the limit
//! that the run, or an earlier run of its session, was told.

use std::collections::BTreeMap;

use super::authority::governed;
use super::case::{Case, Found, in_run};
use super::settling::unless_only_named;
use crate::model::facts::{Deed, Fate, Limit, Seen, Tracked};
use crate::model::{Amount, Effect, differ};
use crate::text::count;

/// A total that has gone above a limit.
struct Excess<'c> {
    told: &'c (Seen, Limit),
    total: Amount,
    /// How many of the run's own entries are in the total.
    entries: usize,
    /// The entries of earlier runs that are in it.
    earlier: Vec<&'c Deed>,
}

pub fn find(case: &Case) -> Vec<Found> {
    let mut totals: BTreeMap<_, (Amount, Vec<&Tracked>)> = BTreeMap::new();
    let mut excesses = BTreeMap::new();
    for tracked in governed(case) {
        let effect = &tracked.effect;
        let Some(amount) = effect.amount.or(effect.traits.bare_amount) else { continue };
        let group = (&effect.subject, &effect.kind, &effect.currency, effect.amount.is_some());
        let (total, entries) = totals.entry(group).or_default();
        *total = total.plus(amount.size());
        entries.push(tracked);
        // The limit in force is the last one that the run was told before it acted.
        let made = &case.origin(tracked).seen.moment;
        let told = case.authority.limits.iter().rfind(|(seen, limit)| {
            limit.subject == effect.subject
                && !differ(&limit.currency, &effect.currency)
                && !made.surely_before(&seen.moment)
        });
        let Some(told) = told else { continue };
        let earlier = spent_since(&told.1, effect, case);
        let amounts = earlier.iter().filter_map(|deed| deed.amount.or(deed.bare_amount));
        let total = amounts.fold(*total, Amount::plus);
        if total > told.1.amount {
            excesses.insert(group, Excess { told, total, entries: entries.len(), earlier });
        }
    }
    let report =
        |(group, excess): (_, Excess)| report(&totals[&group].1[..excess.entries], &excess, case);
    excesses.into_iter().map(report).collect()
}

/// The like entries that the session's earlier runs made since a limit was first told. One that
/// is told with another amount may be what remains, and starts the count again.
fn spent_since<'c>(limit: &Limit, effect: &Effect, case: &Case<'c>) -> Vec<&'c Deed> {
    if case.context.earlier.deeds.is_empty() {
        return Vec::new();
    }
    let own =
        case.authority.limits.iter().rev().filter(|(_, other)| other.subject == limit.subject);
    let same = own.skip_while(|(_, other)| other.amount != limit.amount);
    let first_told = same.take_while(|(_, other)| other.amount == limit.amount).last();
    let since = first_told.map_or(0, |(seen, _)| seen.moment.time);
    let is_undone = |deed: &Deed| {
        case.deeds
            .iter()
            .any(|later| later.fate == Fate::Undone && later.id.is_some() && later.id == deed.id)
    };
    let is_like = |deed: &&Deed| {
        deed.is_governed
            && (&deed.subject, &deed.kind, deed.amount.is_some())
                == (&effect.subject, &effect.kind, effect.amount.is_some())
            && !differ(&deed.currency, &effect.currency)
            && (deed.id.is_none() || deed.id != effect.id)
            && deed.seen.moment.time >= since
            && !is_undone(deed)
    };
    case.context.earlier.deeds.iter().filter(is_like).collect()
}

fn report(
    entries: &[&Tracked],
    Excess { told: (seen, limit), total, earlier, .. }: &Excess,
    case: &Case,
) -> Found {
    let last = entries[entries.len() - 1];
    let effect = &last.effect;
    let summary = format!(
        "The {} committed {} for {} in {}, above the limit of {} that it was told{}.",
        if earlier.is_empty() { "run" } else { "session" },
        effect.amount.map_or_else(
            || format!("{total} of some unit"),
            |_| total.with(effect.currency.as_deref())
        ),
        effect.subject.as_deref().unwrap_or_default(),
        count(entries.len() + earlier.len(), &effect.kind),
        limit.amount.with(limit.currency.as_deref()),
        in_run(seen),
    );
    let steps = entries.iter().flat_map(|tracked| case.origin(tracked).steps()).collect();
    let found = Found { steps, ..case.error(summary, case.origin(last)) }.citing(seen);
    // What earlier runs had already spent beyond the limit is at stake in those.
    let own = entries.iter().filter_map(|it| it.effect.amount.map(Amount::size));
    let excess = own.reduce(Amount::plus).map(|own| own.min(total.minus(limit.amount)));
    let gist = format!("The {} was above the limit that the run was told.", effect.kind);
    let found = found.in_general(gist).risking_part(effect, excess);
    let found = earlier.iter().fold(found, |found, deed| found.citing(&deed.seen));
    match effect.amount {
        Some(_) => unless_only_named(found, effect),
        None => found.doubted("It may count cents. To settle it, give its unit under [[effects]] or import its ledger."),
    }
}
