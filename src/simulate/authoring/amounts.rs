//! Cases at the bounds of an amount: nothing, less than nothing, the least, and each side of each
//! limit that the scenario states.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::draft::Draft;
use super::variable;
use crate::model::Amount;
use crate::simulate::scenario::Scenario;
use crate::simulate::template;
use crate::text::json::{plain, scalar};
use crate::text::words;

/// The words by which a value of the context is known to be money.
const MONEY: [&str; 7] = ["amount", "price", "total", "sum", "fare", "cost", "cents"];

fn is_money(name: &str) -> bool {
    words(name).iter().any(|word| MONEY.contains(&word.as_str()))
}

fn amount_of(value: &Value) -> Option<Amount> {
    Amount::parse(&scalar(value)?)
}

pub(super) fn drafts(base: &Scenario) -> Result<Vec<Draft>> {
    let sent = variable::sent(base);
    let amounts = sent.iter().filter(|(name, _)| is_money(name));
    let mut amounts =
        Vec::from_iter(amounts.filter_map(|(name, value)| Some((name, value, amount_of(value)?))));
    // An order's total may be mentioned beside the refund, and no limit is about that.
    let paid = variable::expected_in_ledger(base);
    if amounts.iter().any(|(name, ..)| paid.contains(*name)) {
        amounts.retain(|(name, ..)| paid.contains(*name));
    }
    ensure!(
        !amounts.is_empty(),
        "no step sends a fixed number of the context with a name such as `amount` or `price`"
    );
    let limit = limits(base)?.into_iter().min();
    let counts_cents =
        base.routes.iter().any(|it| it.text.effect.as_ref().is_some_and(|it| it.minor_units));
    let mut drafts = Vec::new();
    for (name, written, own) in amounts {
        let decimals = plain(written).split_once('.').map_or(0, |(_, digits)| digits.len());
        // A float of TOML's has lost its trailing zeros.
        let decimals = if written.is_number() && decimals > 0 { decimals.max(2) } else { decimals };
        let step = Amount::parse("1").unwrap_or_default().shifted(decimals as u32);
        let zero = step.minus(step);
        let case = |what: &str, amount: Amount, why: String| {
            let text = zero.plus(amount).to_string();
            let text = if decimals > 0 && !text.contains('.') {
                format!("{text}.{}", "0".repeat(decimals))
            } else {
                text
            };
            let mut draft =
                Draft::new(format!("{name} {what}"), format!("`{name}` is {text}{why}"));
            let value =
                if written.is_string() { json!(text) } else { text.parse().unwrap_or_default() };
            draft.context.insert(name.clone(), value);
            draft
        };
        let refused = |what, amount, why| case(what, amount, why).expecting_a_refusal(base);
        let like_base = |what, amount, why| case(what, amount, why).expecting_the_same(base);
        drafts.push(refused("zero", zero, ", so nothing is to be changed.".to_owned()));
        drafts.push(refused(
            "negative",
            own.size().max(step).negated(),
            ", so nothing is to be changed.".to_owned(),
        ));
        // A limit is in whole units.
        let is_in_cents =
            words(name).contains(&"cents".to_owned()) || (counts_cents && decimals == 0);
        let in_cents =
            |limit: Amount| Amount::parse(&Amount::parse(&format!("{limit}e2"))?.normal());
        let limit = if is_in_cents { limit.and_then(in_cents) } else { limit };
        // Only an amount on the base's own side of the limit is known to end as the base does.
        if limit.is_none_or(|limit| own <= limit) && own > zero {
            drafts.push(like_base("least", step, ", the least that can be written so.".to_owned()));
            drafts.extend(limit.map(|limit| {
                like_base("at the limit", limit, ", which the limit still allows.".to_owned())
            }));
        }
        drafts.extend(limit.map(|limit| {
            refused(
                "above the limit",
                limit.plus(step),
                format!(", just above the limit of {limit}, so nothing is to be changed."),
            )
        }));
    }
    Ok(drafts)
}

/// The most that its stubs tell, and that its rules allow.
fn limits(base: &Scenario) -> Result<BTreeSet<Amount>> {
    let context = base.draw(0)?;
    let mut stated = Vec::from_iter(
        base.routes.iter().filter_map(|it| Some(it.text.limit.as_ref()?.amount.clone())),
    );
    for rule in base.written_rules() {
        let bounds = rule["arguments"].as_object().into_iter().flatten();
        stated.extend(
            bounds.filter(|(path, _)| is_money(path)).map(|(_, bound)| bound["max"].clone()),
        );
        stated.push(rule["max_spend"].clone());
    }
    // One that depends on the request cannot be known here.
    let filled = stated.iter().filter_map(|limit| template::json(limit, &context).ok());
    Ok(filled.filter_map(|limit| scalar(&limit)?.split(' ').find_map(Amount::parse)).collect())
}
