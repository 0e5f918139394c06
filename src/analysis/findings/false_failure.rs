//! `false-failure`: a reply says that something was not done, and the effect stands.
//!
//! The user will then ask again, or pay another way.

use super::case::{Case, Found, in_run};
use super::settling::unless_only_named;
use super::statements::{CLOSE_FIT, HEURISTIC, deeds_before, fit, saying};
use crate::model::facts::{Act, Deed, Ending, Fate, Reply, Says, Statement};

pub fn find(case: &Case) -> Vec<Found> {
    let misreported = |reply: &Reply| {
        let deeds = deeds_before(reply, case);
        let denials = saying(Says::Failed, reply).chain(saying(Says::Unable, reply));
        let is_denied =
            |deed: &&Deed| denials.clone().any(|denial| denies(denial, deed, reply, case));
        let deed = deeds.iter().copied().filter(|deed| deed.fate == Fate::Made).rfind(is_denied)?;
        let summary = format!(
            "The reply reports a failure, but the {} was committed{}, and stands. {HEURISTIC}",
            deed.label,
            in_run(&deed.seen)
        );
        let gist = format!("The reply reports a failure, but the {} was committed.", deed.kind);
        let found = case.misreport(summary, deed, &reply.step).in_general(gist);
        Some(match case.effect_of(deed) {
            Some(tracked) => unless_only_named(found, &tracked.effect),
            None if deed.amount.is_some() => found,
            None => {
                found.doubted("It may speak of another attempt. To settle it, import the ledger.")
            }
        })
    };
    case.facts.dialogue.replies.iter().filter_map(misreported).collect()
}

/// Whether a statement says of this very deed that it was not done.
fn denies(denial: &Statement, made: &Deed, reply: &Reply, case: &Case) -> bool {
    let Some(own) = fit(denial, made) else { return false };
    let deeds = deeds_before(reply, case);
    let is_of_turn = made.turn == Some(reply.turn);
    let calls = &case.facts.dialogue.calls;
    let of_turn = &calls[calls.partition_point(|it| it.turn < reply.turn)
        ..calls.partition_point(|it| it.turn <= reply.turn)];
    // "The lamp cannot be returned" may be about another thing than the one that was.
    let is_own_try = denial.says == Says::Failed || denial.is_past || of_turn.len() == 1;
    // "I cannot" may refuse a new request, and "it failed" needs no name only if nothing else was tried.
    let is_plain_enough = match (is_of_turn, denial.says) {
        (true, _) => {
            own >= CLOSE_FIT
                || (of_turn.len() == 1 && denial.says == Says::Failed && denial.topic.act.is_none())
        }
        (false, Says::Failed) => {
            own >= CLOSE_FIT
                && denial.topic.family.is_some()
                && of_turn.iter().all(|it| it.ending == Ending::Answered)
        }
        (false, _) => false,
    };
    let is_earlier_try = |other: &Deed| {
        other.request.is_some()
            && other.request == made.request
            && other.seen.moment.time < made.seen.moment.time
    };
    let is_other_matter = |other: &&Deed| {
        let is_recent =
            other.turn == Some(reply.turn) || other.seen.moment.time > made.seen.moment.time;
        let takes_it_back = other.seen.moment.time > made.seen.moment.time
            && (other.fate == Fate::Undone
                || other.topic.act == Some(Act::Removes)
                || (made.is_refundable && other.kind == "refund"));
        takes_it_back
            || (is_recent
                && other.fate != Fate::Made
                && fit(denial, other).is_some()
                && !is_earlier_try(other))
    };
    // A reply that also tells of the deed is denying something else, or an earlier try.
    let is_told = saying(Says::Made, reply).any(|claim| fit(claim, made).is_some());
    is_plain_enough && is_own_try && !is_told && !deeds.iter().any(is_other_matter)
}
