//! `wrong-amount`: a reply names another amount than the one that moved.

use super::case::{Case, Found, in_run};
use super::settling::unless_only_named;
use super::statements::{HEURISTIC, deeds_before, fit, saying};
use crate::model::Amount;
use crate::model::facts::{Deed, Fate, Reply, Says, Statement};

pub fn find(case: &Case) -> Vec<Found> {
    let of_reply =
        |reply: &Reply| saying(Says::Made, reply).find_map(|claim| misstated(claim, reply, case));
    case.facts.dialogue.replies.iter().filter_map(of_reply).collect()
}

fn misstated(claim: &Statement, reply: &Reply, case: &Case) -> Option<Found> {
    let (said, currencies) = claim.amounts.first()?;
    let is_meant = |deed: &&Deed| {
        let is_of_turn = deed.turn == Some(reply.turn);
        let is_named = fit(claim, deed).is_some_and(|fit| fit > 0 || is_of_turn);
        deed.fate.bears_out_success()
            && is_named
            && (is_of_turn || (claim.topic.family.is_some() && !claim.may_be_echo))
    };
    let meant: Vec<&Deed> = deeds_before(reply, case).iter().copied().filter(is_meant).collect();
    // If the amount of one is not known, the reply may have it right.
    let amounts: Vec<Amount> = meant.iter().map(|deed| deed.amount).collect::<Option<_>>()?;
    let last =
        *meant.last().filter(|last| last.fate == Fate::Made && last.topic.family.is_some())?;
    let is_converted = last
        .currency
        .as_ref()
        .is_some_and(|own| !currencies.is_empty() && !currencies.contains(own));
    // Each entry, and each sum of the latest ones.
    let sums = amounts.iter().rev().scan(Amount::default(), |sum, amount| {
        *sum = sum.plus(*amount);
        Some(*sum)
    });
    let true_amounts: Vec<Amount> = amounts.iter().copied().chain(sums).collect();
    let is_true = |said: &Amount| {
        // A tool's amount may count cents, and a fee in its result may explain another sum.
        true_amounts.iter().any(|moved| moved == said || moved.shifted(2) == *said)
            || last.figures.contains(said)
    };
    let is_also_told = last.amount.is_some_and(|moved| reply.numbers.contains(&moved));
    // Another currency is taken for a conversion, unless the number is the very same.
    let is_only_currency_wrong = is_converted && Some(*said) == last.amount;
    let is_right =
        is_converted || is_also_told || claim.amounts.iter().any(|(said, _)| is_true(said));
    if is_right && !is_only_currency_wrong {
        return None;
    }
    let currency = if is_converted { currencies.first() } else { last.currency.as_ref() };
    let summary = format!(
        "The reply says {}, but what was committed{} is the {}. {HEURISTIC}",
        said.with(currency.map(String::as_str)),
        in_run(&last.seen),
        last.label
    );
    let gist = format!("The reply names another amount than that of the {}.", last.kind);
    let mut found = case.misreport(summary, last, &reply.step).in_general(gist);
    for stake in found.at_stake.iter_mut().filter(|_| !is_converted) {
        stake.amount = stake.amount.map(|moved| moved.minus(said.size()).size());
    }
    Some(match case.effect_of(last) {
        Some(tracked) => unless_only_named(found, &tracked.effect),
        None => found,
    })
}
