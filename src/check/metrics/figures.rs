//! Samples added up. These types are the JSON that `metrics` prints; a rate of nothing is null.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Serialize, Serializer};

use crate::analysis::Sample;
use crate::config::limits;
use crate::model::Outcome;

pub const OTHER: &str = "(other)";

/// A count out of a total, such as 3 failed runs of 200.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ratio {
    pub count: u64,
    pub of: u64,
}

impl Ratio {
    pub fn add(&mut self, counts: bool) {
        self.count += u64::from(counts);
        self.of += 1;
    }

    pub fn rate(self) -> Option<f64> {
        (self.of > 0).then(|| self.count as f64 / self.of as f64)
    }
}

impl Serialize for Ratio {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"count": self.count, "of": self.of, "rate": self.rate()})
            .serialize(serializer)
    }
}

/// A set of durations. Every one is kept, so that percentiles are exact.
#[derive(Clone, Default)]
pub struct Times(Vec<Duration>);

impl Times {
    /// The 50th, 95th and 99th percentiles, by nearest rank.
    pub fn percentiles(&self) -> Option<[Duration; 3]> {
        let mut sorted = Some(self.0.clone()).filter(|all| !all.is_empty())?;
        sorted.sort_unstable();
        Some([50, 95, 99].map(|percent| sorted[(sorted.len() * percent).div_ceil(100) - 1]))
    }
}

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let seconds = |time: Option<Duration>| time.map(|time| time.as_secs_f64());
        let [p50, p95, p99] =
            self.percentiles().map_or([None; 3], |all| all.map(Some)).map(seconds);
        let max = seconds(self.0.iter().max().copied());
        serde_json::json!({"count": self.0.len(), "p50": p50, "p95": p95, "p99": p99, "max": max})
            .serialize(serializer)
    }
}

/// The counts, rates and times of a set of runs.
#[derive(Default, Serialize)]
pub struct Figures {
    pub runs: u64,
    pub failed: Ratio,
    pub doubtful: Ratio,
    pub escalated: Ratio,
    pub retries: u64,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub latency: Times,
    pub model_latency: Times,
    /// Of the runs that waited.
    pub waiting: Times,
    pub effects: BTreeMap<String, EffectFigures>,
    pub gateways: BTreeMap<String, GatewayFigures>,
}

/// The figures of one kind of effect.
#[derive(Default, Serialize)]
pub struct EffectFigures {
    pub succeeded: Ratio,
    /// Attempts whose outcome is not known. They are not among those that succeeded.
    pub unknown: u64,
    /// Attempts that were accepted for later. They are not among those either.
    pub pending: u64,
    /// Of those that succeeded.
    pub duplicates: Ratio,
    pub time_to_confirm: Times,
}

/// The figures of the calls to one gateway, which is an address that runs send requests to.
#[derive(Default, Serialize)]
pub struct GatewayFigures {
    pub service: Option<String>,
    pub failed: Ratio,
    pub latency: Times,
}

/// The entry for a name, or that of `(other)` once the map is full. Senders choose the names, so
/// their number needs a limit.
pub fn bounded_entry<'m, T: Default>(all: &'m mut BTreeMap<String, T>, name: &str) -> &'m mut T {
    let name = if all.contains_key(name) || all.len() < limits::GROUPS { name } else { OTHER };
    all.entry(name.to_owned()).or_default()
}

impl Figures {
    pub fn add(&mut self, sample: &Sample) {
        self.runs += 1;
        self.failed.add(sample.failed);
        self.doubtful.add(sample.doubtful);
        self.escalated.add(sample.escalated);
        self.retries += sample.retries;
        for (sum, tokens) in
            [&mut self.input_tokens, &mut self.output_tokens].into_iter().zip(sample.tokens)
        {
            *sum = tokens.map(|tokens| tokens.saturating_add(sum.unwrap_or(0))).or(*sum);
        }
        self.latency.0.extend(sample.latency);
        self.model_latency.0.extend(&sample.model_calls);
        self.waiting.0.extend(Some(sample.waited).filter(|waited| !waited.is_zero()));
        for effect in &sample.effects {
            let figures = bounded_entry(&mut self.effects, &effect.kind);
            figures.succeeded.add(effect.outcome == Outcome::Ok);
            figures.unknown += u64::from(effect.outcome == Outcome::Unknown && !effect.is_pending);
            figures.pending += u64::from(effect.is_pending);
            if effect.outcome == Outcome::Ok {
                figures.duplicates.add(effect.is_duplicate);
            }
            figures.time_to_confirm.0.extend(effect.confirmed_after);
        }
        for call in &sample.calls {
            let figures = bounded_entry(&mut self.gateways, &call.gateway);
            figures.failed.add(call.failed);
            figures.latency.0.extend(call.latency);
            figures.service = figures.service.take().or_else(|| call.service.clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_value_at_the_nearest_rank() {
        let of = |last| Times((1..=last).rev().map(Duration::from_secs).collect()).percentiles();
        assert_eq!(of(0), None);
        assert_eq!(of(1), Some([1, 1, 1].map(Duration::from_secs)));
        assert_eq!(of(4), Some([2, 4, 4].map(Duration::from_secs)));
        assert_eq!(of(200), Some([100, 190, 198].map(Duration::from_secs)));
    }
}
