//! What a report's runs add up to.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::audit::Tally;
use crate::index::Search;
use crate::model::{Amount, Effect, Money, Run, Status};
use crate::text::Time;

/// The sums so far.
#[derive(Default)]
pub struct Totals {
    /// When each run started, and how it ended.
    pub runs: Vec<(Time, Status)>,
    /// Those that are in no other sum.
    pub of_other_periods: usize,
    pub causes: Tally,
    /// By kind and currency.
    effects: BTreeMap<(String, Option<String>), [Sum; 2]>,
    /// Runs that were chained long after they happened, and others that are proved only long after.
    pub chained_late: usize,
    pub proved_late: usize,
}

/// Some effects of one kind and currency.
#[derive(Clone, Copy, Default)]
pub struct Sum {
    pub entries: u64,
    /// Of those that have one.
    pub amount: Option<Amount>,
    pub without_amount: u64,
}

/// What stands of one kind and currency, and what is pending or unknown.
pub struct KindTotal {
    pub kind: String,
    pub currency: Option<String>,
    pub committed: Sum,
    pub unsettled: Sum,
}

impl Sum {
    fn add(&mut self, effect: &Effect) {
        self.entries += 1;
        match effect.amount {
            // Ledgers differ on which direction is negative, and the kind says which it is.
            Some(amount) => self.amount = Some(self.amount.unwrap_or_default().plus(amount.size())),
            None => self.without_amount += 1,
        }
    }
}

impl Totals {
    pub fn add(&mut self, run: &Run) {
        let [start, end] = run.period();
        self.runs.push((start, run.status));
        self.causes.add_run(run, &Search::default(), true);
        for effect in run.ledger.iter().filter(|it| it.persists() || !it.state.is_settled()) {
            let sums = self.effects.entry((effect.kind.clone(), effect.currency.clone()));
            sums.or_default()[usize::from(!effect.persists())].add(effect);
        }
        if let Some(chained) = run.chained {
            self.chained_late += usize::from(chained.late);
            self.proved_late += usize::from(!chained.late && chained.is_proved_late(end));
        }
    }

    pub fn with(&self, status: Status) -> usize {
        self.runs.iter().filter(|(_, own)| *own == status).count()
    }

    /// The most money first, and then the most entries.
    pub fn by_kind(&self) -> Vec<KindTotal> {
        let total =
            |((kind, currency), [committed, unsettled]): (&(String, Option<String>), &[Sum; 2])| {
                let (kind, currency) = (kind.clone(), currency.clone());
                KindTotal { kind, currency, committed: *committed, unsettled: *unsettled }
            };
        let mut totals = Vec::from_iter(self.effects.iter().map(total));
        totals.sort_by_cached_key(|it| {
            let amount = it.committed.amount.max(it.unsettled.amount);
            let money =
                amount.map(|amount| Money { amount, currency: it.currency.clone() }.weight());
            Reverse((money, it.committed.entries))
        });
        totals
    }
}
