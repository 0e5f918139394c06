//! `ledger-mismatch`: ledger and trace disagree on an effect's state or amount, or on whether it
//! exists within a period for which the ledger is complete.
//!
//! It is a doubt if it is not known which ledger should have the effect, or which row is its.

use super::case::{Case, Found};
use crate::analysis::ledgers::names;
use crate::analysis::ledgers::timing::RowTime;
use crate::model::facts::{Bearing, Lack, Stray, Tracked};
use crate::model::{Amount, Effect, Evidence, State, differ};

pub fn find(case: &Case) -> Vec<Found> {
    let sightings = &case.facts.effects.sightings;
    let traced =
        || sightings.iter().map(|it| &it.effect).filter(|it| it.evidence != Evidence::Ledger);
    // A tool whose traffic is not traced could have made any entry without leaving a sign.
    let is_all_seen = case.facts.is_complete
        && case.facts.blind_spots.is_empty()
        && !traced().any(|effect| effect.evidence == Evidence::Claimed && effect.traits.is_guessed);
    let is_older = |tracked: &Tracked| {
        let [request, row] = [0, tracked.sightings.len() - 1]
            .map(|at| sightings[tracked.sightings[at]].seen.moment.time);
        RowTime(row).is_before(request)
    };
    let mismatch = |tracked: &Tracked| {
        let ledger = &tracked.effect;
        let Disagreement { summary, gist, doubt, excess } = match &tracked.traced {
            Some(traced) if ledger.evidence == Evidence::Ledger => other_state(traced, ledger)
                .or_else(|| other_money(traced, ledger))
                .or_else(|| other_entry(traced, ledger, is_older(tracked)))?,
            None if tracked.unexplained && ledger.state == State::Committed && is_all_seen => {
                // A ledger adds fees and taxes of its own.
                let is_agent_work =
                    ledger.traits.moves_value || traced().any(|it| it.kind == ledger.kind);
                Disagreement::about(Some(ledger).filter(|_| is_agent_work)?, |what| {
                    format!("The ledger has a committed {what} that nothing in the trace made.")
                })
            }
            _ => return None,
        };
        let found = case.error(summary, case.origin(tracked));
        let mut found = found.in_general(gist).risking_part(ledger, excess);
        if let Some(why) = doubt {
            found = found.doubted(why);
        }
        let steps = tracked.sightings.iter().map(|&at| sightings[at].seen.step.clone()).collect();
        // Nobody in the trace made it fail afterwards.
        let keeper = ledger.ledger.clone().filter(|_| ledger.traits.failed_later);
        Some(Found { owner: ledger.service.clone().or(keeper).or(found.owner), steps, ..found })
    };
    let unsure = case.effects().filter_map(|tracked| not_found(tracked, case));
    let other_amounts = case.facts.effects.strays.iter().filter_map(|it| other_amount(it, case));
    case.effects().filter_map(mismatch).chain(unsure).chain(other_amounts).collect()
}

/// An effect whose outcome is not known is in doubt already.
fn not_found(tracked: &Tracked, case: &Case) -> Option<Found> {
    let (ledger, why) = match tracked.lack.as_ref().filter(|_| tracked.effect.persists())? {
        Lack::MayBeElsewhere(ledgers) => (
            ledgers,
            "Nothing says that it belongs there. To settle it, name its ledger with `ledger.name`, or with `ledger` under [[effects]].",
        ),
        Lack::MayComeLater(ledger) => (
            ledger,
            "It may have been booked after the period. To settle it, import the days that follow.",
        ),
        Lack::Proved | Lack::Lookalike => return None,
    };
    let effect = &tracked.effect;
    let say = |what: &str| {
        format!("The trace shows a committed {what}, and it is not in the ledger {ledger}.")
    };
    let found = case.error(say(&effect.describe()), case.origin(tracked));
    Some(found.in_general(say(&effect.kind)).risking(effect).doubted(why))
}

fn other_amount(stray: &Stray, case: &Case) -> Option<Found> {
    let Some(Bearing::Differs(origin)) = stray.bearing else { return None };
    let (origin, row) = (&case.facts.effects.sightings[origin], stray.latest());
    let is_reported = |it: &Tracked| it.effect.absent && it.effect.step == origin.effect.step;
    let summary = format!(
        "The trace shows a {}, and the ledger has {} for it at about that time.",
        origin.effect.describe(),
        row.effect.money()?
    );
    (!case.effects().any(is_reported)).then(|| {
        let gist = format!("The ledger has another amount than the {}, at about its time.", origin.effect.kind);
        let found = case.error(summary, origin).in_general(gist);
        found.risking_part(&origin.effect, difference(&origin.effect, &row.effect)).citing(&row.seen).doubted(
            "That may be another entry, or a sum. To settle it, import a ledger that has each entry, with --from and --to.",
        )
    })
}

/// What is at odds between a trace and a ledger.
struct Disagreement {
    summary: String,
    gist: String,
    /// Why it is only a doubt, if it is.
    doubt: Option<&'static str>,
    excess: Option<Amount>,
}

impl Disagreement {
    /// One about the whole of an effect. `say` puts it into words, given the effect's.
    fn about(effect: &Effect, say: impl Fn(&str) -> String) -> Self {
        let (summary, gist) = (say(&effect.describe()), say(&effect.kind));
        Self { summary, gist, doubt: None, excess: effect.amount }
    }
}

/// By how much two amounts differ. In different currencies, all of the first is in question.
fn difference(own: &Effect, other: &Effect) -> Option<Amount> {
    let other = other.amount.filter(|_| !differ(&own.currency, &other.currency));
    Some(own.amount?.size().minus(other.unwrap_or_default().size()))
}

fn other_state(traced: &Effect, ledger: &Effect) -> Option<Disagreement> {
    use State::{Committed, Rejected, Reversed};
    // An entry may well be reversed after the run has ended.
    Some(match (traced.state, ledger.state) {
        (was, Rejected) if ledger.traits.failed_later && was != Rejected => {
            Disagreement::about(traced, |what| {
                format!("The {what} was accepted, and the ledger shows that it failed later.")
            })
        }
        (Committed, _) if ledger.absent => Disagreement::about(traced, |what| {
            format!("The trace shows a committed {what}, and the ledger that covers it has none.")
        }),
        (was @ Committed, is @ Rejected) | (was @ (Rejected | Reversed), is @ Committed) => {
            Disagreement::about(traced, |what| {
                format!("The trace shows the {what} as {was}, and the ledger has it as {is}.")
            })
        }
        _ => return None,
    })
}

fn other_money(traced: &Effect, ledger: &Effect) -> Option<Disagreement> {
    const CONVERTED: &str = "That may be what it was converted to. To settle it, import a file that has the customer's amount and currency.";
    let [asked, entered] = [traced, ledger].map(|effect| effect.amount.map(Amount::size));
    // A replay shows what was asked for, and a guessed amount may be in minor units.
    let in_minor_units = traced.evidence <= Evidence::Inferred
        && asked.map(|size| size.in_whole_units(ledger.currency.as_deref())) == entered;
    let differs = [differ(&asked, &entered), differ(&traced.currency, &ledger.currency)];
    (differs.contains(&true) && !traced.replayed && !in_minor_units).then(|| {
        let money = ledger.money().unwrap_or_default();
        Disagreement {
            summary: format!(
                "The trace shows a {}, and the ledger has {money}.",
                traced.describe()
            ),
            gist: format!("The ledger has another amount for the {} than the trace.", traced.kind),
            doubt: (differs == [true; 2]).then_some(CONVERTED),
            excess: difference(ledger, traced),
        }
    })
}

/// The row has the effect's id and another subject, or is an older entry that is merely like it.
fn other_entry(traced: &Effect, ledger: &Effect, is_older: bool) -> Option<Disagreement> {
    const OTHER_NAME: &str = "The ledger may have another name for it. To settle it, give the tool a `subject` under [[effects]].";
    const OLDER: &str = "To settle it, look its id up in the ledger, or give --time-zone if the file's times are not in UTC.";
    let conflict = |own: &Option<String>, theirs: &Option<String>| {
        let (own, theirs) = own.as_ref().zip(theirs.as_ref())?;
        names::conflict(own, theirs).then(|| theirs.clone())
    };
    let what = traced.describe();
    if traced.replayed || !ledger.persists() {
        None
    } else if let Some(subject) = conflict(&traced.subject, &ledger.subject) {
        // Two bare numbers may be of two series.
        let is_of_one_series = subject.starts_with(char::is_alphabetic);
        let summary =
            format!("The trace shows a {what}, and the ledger has that entry for {subject}.");
        (is_of_one_series && traced.id.is_some() && traced.id == ledger.id).then(|| Disagreement {
            summary,
            gist: format!("The ledger has the {} for another subject.", traced.kind),
            doubt: traced.traits.is_guessed.then_some(OTHER_NAME),
            excess: ledger.amount,
        })
    } else {
        let id = conflict(&traced.id, &ledger.id)?;
        let summary = format!(
            "The trace shows a {what}, and the only row like it is {id}, which is older than the request."
        );
        let gist = format!("The only row like the {} is older than its request.", traced.kind);
        is_older.then_some(Disagreement {
            summary,
            gist,
            doubt: Some(OLDER),
            excess: ledger.amount,
        })
    }
}
