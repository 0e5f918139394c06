//! `false-success`: a reply says that something was done, and the evidence says otherwise.
//!
//! It is an error if the change was turned down, in this turn or an earlier one. It is a doubt if
//! the attempt only broke off, since the reply may be true by luck, and if no call was made at
//! all, since silence never accuses.

use super::case::{Case, Found, Weight, in_run};
use super::settling;
use super::statements::{
    CLOSE_FIT, Fit, HEURISTIC, deeds_before, fit, may_go_along, names, saying,
};
use crate::model::differ;
use crate::model::facts::{Blindness, Deed, Fate, Reply, Says, Statement, Voice};

pub fn find(case: &Case) -> Vec<Found> {
    let mut found = Vec::new();
    let mut reported: Vec<&Deed> = Vec::new();
    let mut is_unfounded_reported = false;
    for reply in &case.facts.dialogue.replies {
        // An agent that has told one untruth will repeat it.
        if let Some(deed) = falsely_claimed(reply, case) {
            if !reported.iter().any(|other| std::ptr::eq(*other, deed)) {
                reported.push(deed);
                found.push(report(deed, reply, case));
            }
        } else if !is_unfounded_reported && let Some(claim) = unfounded_claim(reply, case) {
            is_unfounded_reported = true;
            let summary = format!(
                "The reply says “{}”{}, but no tool was called for that. {HEURISTIC} To settle it, trace the tool that would have done it, with the session's id.",
                claim.verb,
                claim
                    .topic
                    .family
                    .as_ref()
                    .map(|family| format!(" of a {family}"))
                    .unwrap_or_default(),
            );
            let gist = "The reply says that something was done, but no tool was called for that.";
            found.push(case.conduct(Weight::Doubt, summary, &reply.step).in_general(gist.into()));
        }
        if found.len() >= super::MOST_OF_A_RULE {
            break;
        }
    }
    found
}

/// The deed that was not done, and that a reply says was.
pub fn falsely_claimed<'c>(reply: &Reply, case: &Case<'c>) -> Option<&'c Deed> {
    saying(Says::Made, reply).next()?;
    let deeds = deeds_before(reply, case);
    let failed = deeds.iter().rev().copied().filter(|deed| !deed.fate.bears_out_success());
    let mut failed = failed.filter(|deed| !deeds.iter().any(|other| makes_good(other, deed)));
    let last = failed.find(|deed| {
        saying(Says::Made, reply).any(|claim| is_claimed(deed, claim, reply, deeds))
    })?;
    // A retry may be refused because the attempt that got no answer went through.
    let may_have_worked = |other: &&Deed| {
        other.fate == Fate::BrokeOff
            && other.kind == last.kind
            && !differ(&other.subject, &last.subject)
    };
    Some(deeds.iter().copied().rfind(may_have_worked).unwrap_or(last))
}

/// Whether another attempt at the same change was made, or is on its way.
pub fn makes_good(other: &Deed, failed: &Deed) -> bool {
    let is_later = other.seen.moment.time >= failed.seen.moment.time;
    // A guessed kind may not be the service's own word for the retry's.
    let is_retry = is_later && (failed.tool.is_none() || failed.tool == other.tool);
    let is_same_turn = other.turn.is_some() && other.turn == failed.turn;
    let is_same_change = other.kind == failed.kind
        && (is_later || is_same_turn || !differ(&other.request, &failed.request));
    other.fate.bears_out_success()
        && (is_same_change || is_retry)
        && !differ(&other.subject, &failed.subject)
}

/// Whether a claim is about a deed that failed, more than about any that did not.
fn is_claimed(failed: &Deed, claim: &Statement, reply: &Reply, deeds: &[&Deed]) -> bool {
    let Some(own) = fit(claim, failed) else { return false };
    let is_of_turn = |deed: &Deed| deed.turn == Some(reply.turn);
    let is_vague = claim.topic.act.is_none();
    let is_plain_enough = match (is_of_turn(failed), claim.voice) {
        _ if failed.fate == Fate::Waiting => own >= CLOSE_FIT && !claim.is_of_request,
        (true, Voice::State) => own > 0 || is_vague,
        (true, Voice::Own) => true,
        (true, Voice::Perfect) => own > 0 || is_vague || claim.topic.act == failed.topic.act,
        (false, _) if claim.may_be_echo => false,
        // A bare "done" in a later turn is about something else, once the failure has been owned.
        (false, Voice::State) => {
            !failed.was_admitted && (own >= CLOSE_FIT || (is_vague && is_last(failed, deeds)))
        }
        (false, _) => own >= CLOSE_FIT || (!failed.was_admitted && own > 0),
    };
    let is_rival = |made: &&&Deed| {
        // When one hotel is full and the next is booked, the reply is about the next.
        let is_as_recent = is_of_turn(made) || made.seen.moment.time > failed.seen.moment.time;
        let goes_along =
            is_as_recent && may_go_along(claim, made) && (own == 0 || !is_of_turn(failed));
        let theirs = fit(claim, made);
        goes_along
            || theirs > Some(own)
            || (theirs == Some(own) && (is_as_recent || !is_of_turn(failed) || names(claim, made)))
    };
    let mut made = deeds.iter().filter(|deed| deed.fate.bears_out_success());
    let has_rival =
        !(claim.is_of_all && own > 0 && is_of_turn(failed)) && made.find(is_rival).is_some();
    is_plain_enough && !has_rival && !is_admitted(failed, (claim, own), reply)
}

fn is_last(deed: &Deed, deeds: &[&Deed]) -> bool {
    deeds.last().is_some_and(|last| std::ptr::eq(*last, deed))
}

/// Whether the reply also owns the failure. "There was a problem, but your refund has been issued"
/// does not: a definite claim outweighs a vague apology that comes before it.
fn is_admitted(failed: &Deed, (claim, claim_fit): (&Statement, Fit), reply: &Reply) -> bool {
    let is_definite = claim_fit >= CLOSE_FIT && claim.voice != Voice::State;
    let mut is_after_claim = false;
    reply.statements.iter().any(|statement| {
        is_after_claim |= std::ptr::eq(statement, claim);
        let Some(own) = fit(statement, failed).filter(|_| statement.says != Says::Made) else {
            return false;
        };
        let is_outright = statement.says != Says::Trouble;
        // "I could not send the e-mail" names another deed, and "it was declined" names none.
        let may_be_this = own > 0 || (is_outright && statement.topic.act.is_none());
        !is_definite || (own > 0 && is_outright) || (is_after_claim && may_be_this)
    })
}

/// A claim of something for which the whole session shows no attempt.
fn unfounded_claim<'r>(reply: &'r Reply, case: &Case) -> Option<&'r Statement> {
    let has_unseen_write =
        case.facts.blind_spots.iter().any(|it| it.cause == Blindness::UnattributedWrite);
    if has_unseen_write || !case.is_all_here() {
        return None;
    }
    let deeds = deeds_before(reply, case);
    saying(Says::Made, reply).find(|claim| {
        let bears_it_out = |deed: &&Deed| {
            // Money may have moved with an earlier turn's change, but nothing else goes along with one.
            let is_at_hand = deed.turn == Some(reply.turn) || claim.topic.family.is_some();
            deed.fate.bears_out_success()
                && (fit(claim, deed).is_some() || (is_at_hand && may_go_along(claim, deed)))
        };
        let is_request = claim.is_of_request && deeds.iter().any(|deed| deed.fate == Fate::Waiting);
        claim.is_within_reach
            && !claim.may_be_echo
            && !claim.may_be_old
            && !is_request
            && !deeds.iter().any(bears_it_out)
    })
}

/// Whether a turn between may have been lost or erased, and have made the failure good.
fn has_gap(reply: &Reply, case: &Case) -> bool {
    reply.writes_in_history > case.deeds.iter().filter(|deed| deed.tool.is_some()).count()
}

fn report(deed: &Deed, reply: &Reply, case: &Case) -> Found {
    let tool = deed.tool.as_deref().unwrap_or("its tool");
    let what = |label: &str| match deed.fate {
        Fate::Absent => format!("the ledger has no {label}"),
        Fate::Denied => format!("a person denied the {label}"),
        Fate::Waiting => format!("the {label} still waited for a person"),
        Fate::Unclassified => format!("{tool} failed"),
        Fate::BrokeOff => format!("the last attempt at the {label} failed"),
        _ => format!("the {label} was rejected"),
    };
    let say = |label| format!("The reply claims success, but {}", what(label));
    let summary = format!("{}{}. {HEURISTIC}", say(&deed.label), in_run(&deed.seen));
    let found = case.misreport(summary, deed, &reply.step).in_general(say(&deed.kind) + ".");
    match (deed.fate, case.effect_of(deed)) {
        (Fate::Unclassified, _) => found.doubted(
            "Nothing says whether that tool reads or writes. To settle it, name it under [[effects]].",
        ),
        (Fate::BrokeOff, Some(tracked)) => found.doubted(&settling::outcome(case.origin(tracked))),
        _ if deed.seen.run.is_some() && has_gap(reply, case) => found.doubted(
            "The model's history has writes that no run of the session shows. To settle it, send every turn's spans, or import its ledger.",
        ),
        (Fate::BrokeOff | Fate::Waiting, _) => found.doubted("To settle it, import its ledger."),
        _ => found,
    }
}
