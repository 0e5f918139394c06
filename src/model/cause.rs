//! What a finding has in common with those of other runs, and the money that it is about.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Amount, Effect, StepId};

/// What errors or doubts with one rule and owner share if they went wrong in the same way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    /// The same in every store.
    pub id: String,
    /// The tool that was called, or else the route.
    pub tool: Option<String>,
    /// What went wrong, without ids and numbers.
    pub summary: String,
}

impl Cause {
    /// `label` says whether the finding is an error or a doubt.
    pub fn new(
        (rule, label): (&str, &str),
        owner: Option<&str>,
        tool: Option<String>,
        summary: String,
    ) -> Self {
        let parts = [rule, label, owner.unwrap_or(""), tool.as_deref().unwrap_or(""), &summary];
        Self { id: short_hash(parts, 10), tool, summary }
    }
}

/// The first hex digits of a hash of some texts.
pub fn short_hash<'p>(parts: impl IntoIterator<Item = &'p str>, digits: usize) -> String {
    let joined = parts.into_iter().collect::<Vec<_>>().join("\0");
    blake3::hash(joined.as_bytes()).to_hex()[..digits].to_owned()
}

/// An effect that a finding is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Stake {
    pub kind: String,
    pub subject: Option<String>,
    /// Its id in the system that holds it.
    pub entry: Option<String>,
    /// By how much it differs from what should have happened, or from what the user was told.
    pub amount: Option<Amount>,
    pub currency: Option<String>,
    /// The step that shows it, unless it is of an earlier run.
    pub step: Option<StepId>,
}

impl Stake {
    /// All of an effect's amount.
    pub fn whole(effect: &Effect) -> Self {
        Self::part(effect, effect.amount)
    }

    pub fn part(effect: &Effect, amount: Option<Amount>) -> Self {
        Self {
            kind: effect.kind.clone(),
            subject: effect.subject.clone(),
            entry: effect.id.clone(),
            amount: amount.map(|amount| amount.size().padded(effect.currency.as_deref())),
            currency: effect.currency.clone(),
            step: Some(effect.step.clone()),
        }
    }
}

/// An amount in one currency, or in one that is not known.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Money {
    pub amount: Amount,
    pub currency: Option<String>,
}

impl Money {
    /// Orders amounts of different currencies, roughly: a cent and a yen are of a like worth.
    pub fn weight(&self) -> Amount {
        const MOST_DECIMALS: u32 = 4;
        self.amount.size().shifted(MOST_DECIMALS - super::minor_digits(self.currency.as_deref()))
    }

    /// `49.90 EUR + 20.00 USD`.
    pub fn describe(sums: &[Self]) -> String {
        let each = sums.iter().map(|sum| sum.amount.with(sum.currency.as_deref()));
        each.collect::<Vec<_>>().join(" + ")
    }
}

/// Amounts, added up for each currency.
#[derive(Default)]
pub struct Sums(BTreeMap<Option<String>, Amount>);

impl Sums {
    pub fn add(&mut self, amount: Option<Amount>, currency: &Option<String>) {
        if let Some(amount) = amount {
            let sum = self.0.entry(currency.clone()).or_default();
            *sum = sum.plus(amount);
        }
    }

    /// The greatest first.
    pub fn finish(self) -> Vec<Money> {
        let money = |(currency, sum): (Option<String>, Amount)| Money {
            amount: sum.padded(currency.as_deref()),
            currency,
        };
        let mut sums: Vec<Money> = self.0.into_iter().map(money).collect();
        sums.sort_by_key(|sum| std::cmp::Reverse(sum.weight()));
        sums
    }
}
