//! Finds the versions, models and prompts in which a cause is over-represented.
//!
//! Only one agent's runs are compared with each other, since another agent's model or version
//! explains nothing.

use std::collections::BTreeMap;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::listed::Leaning;
use crate::model::{Setup, chance_of_excess};
use crate::text::Time;

/// Many values are tried for each cause, so the usual 5% would name too many.
const MOST_CHANCE: f64 = 0.01;
/// A value's rate must be this many times the others'.
const LEAST_RATIO: u64 = 2;
const LEAST_RUNS: u64 = 3;
/// A value that was in use within this first part of the period was there from the start.
const EARLY_PART: u32 = 10;
/// A cause that lasted for less than this part of a value's time in use is a burst, such as an
/// outage, which would have struck whatever was in use then.
const BURST_PART: u32 = 4;
const MOST_LEANINGS: usize = 3;

/// How many runs had something, and when the first and the last of them started.
#[derive(Clone, Copy, Default)]
pub struct Use {
    pub runs: u64,
    pub first: Time,
    pub last: Time,
}

impl Use {
    fn length(self) -> Duration {
        self.last.since(self.first)
    }

    pub fn add(&mut self, more: Self) {
        self.first = if self.runs == 0 { more.first } else { self.first.min(more.first) };
        self.last = self.last.max(more.last);
        self.runs += more.runs;
    }
}

/// The values of one thing, such as the model, in one agent's runs.
#[derive(Default)]
struct Values<'s> {
    runs: u64,
    /// A value that was first used after this time is a change.
    settled: Time,
    /// Each with the runs of the values that came into use before it.
    each: FxHashMap<&'s str, (Use, u64)>,
}

/// What all the runs were made with, by agent and by what a value is of.
pub struct Population<'s>(FxHashMap<(&'s str, &'s str), Values<'s>>);

impl<'s> Population<'s> {
    pub fn new(setups: impl Iterator<Item = (&'s str, Use)>) -> Self {
        let mut all: FxHashMap<_, Values> = FxHashMap::default();
        for (setup, used) in setups {
            for (of, value) in Setup::parts(setup) {
                let values = all.entry((Setup::agent(setup), of)).or_default();
                values.each.entry(value).and_modify(|it| it.0.add(used)).or_insert((used, 0));
            }
        }
        for values in all.values_mut() {
            let mut in_order: Vec<_> = values.each.iter_mut().collect();
            in_order.sort_unstable_by_key(|(value, (used, _))| (used.first, **value));
            let first = in_order[0].1.0.first;
            let last = in_order.iter().map(|(_, (used, _))| used.last).max().unwrap_or(first);
            values.settled = first.plus(last.since(first) / EARLY_PART);
            for (_, (used, before)) in in_order {
                *before = values.runs;
                values.runs += used.runs;
            }
        }
        Self(all)
    }

    /// For a cause that was seen `during` a time, with so many runs in each of these setups. The surest come first.
    pub fn leanings(
        &self,
        setups: impl Iterator<Item = (&'s str, u64)>,
        during: Use,
    ) -> Vec<Leaning> {
        let mut own: BTreeMap<_, BTreeMap<&str, u64>> = BTreeMap::new();
        for (setup, runs) in setups {
            for (of, value) in Setup::parts(setup) {
                *own.entry((Setup::agent(setup), of)).or_default().entry(value).or_default() +=
                    runs;
            }
        }
        let mut found: Vec<(f64, Leaning)> = own
            .iter()
            .filter_map(|(key, hits)| leaning(key.1, hits, &self.0[key], during))
            .collect();
        found.sort_by(|a, b| a.0.total_cmp(&b.0));
        found.into_iter().take(MOST_LEANINGS).map(|(_, leaning)| leaning).collect()
    }
}

/// The value that best explains a cause, with the chance of seeing as much if it explained nothing.
fn leaning(
    of: &str,
    hits: &BTreeMap<&str, u64>,
    values: &Values,
    during: Use,
) -> Option<(f64, Leaning)> {
    let all_hits: u64 = hits.values().sum();
    let tried = |value: &str, began, with: (u64, u64)| {
        let without = (all_hits - with.0, values.runs - with.1);
        let stands_out = with.0 >= LEAST_RUNS
            && during.length() >= values.each[value].0.length() / BURST_PART
            && without.1 > 0
            && with.0 * without.1 >= LEAST_RATIO * without.0 * with.1;
        let chance = stands_out.then(|| chance_of_excess(without, with))?;
        let leaning = Leaning { of: of.to_owned(), value: value.to_owned(), began, with, without };
        (chance < MOST_CHANCE).then_some((chance, leaning))
    };
    let (before, oldest) = hits.keys().map(|value| (values.each[value].1, *value)).min()?;
    // Of two values that are used side by side, one came second, and is no new release for that.
    let came_late = values.each[oldest].0.first > values.settled;
    // Nor did a cause begin with a value that had run without it for as long as it has with it.
    let followed_soon = during.first.since(values.each[oldest].0.first) <= during.length();
    let began = tried(oldest, true, (all_hits, values.runs - before));
    let began = began.filter(|_| came_late && followed_soon);
    began.or_else(|| {
        let each = hits
            .iter()
            .filter_map(|(value, &hits)| tried(value, false, (hits, values.each[value].0.runs)));
        each.min_by(|a, b| a.0.total_cmp(&b.0))
    })
}
