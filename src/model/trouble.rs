//! What the list of causes needs to know of a run that failed or is in doubt. The index keeps it.

use serde::{Deserialize, Serialize};

use super::{Cause, Effect, Finding, Money, Run, Severity, Stake, StepId, Sums, Verdict, differ};
use crate::text::Time;

/// A run's causes, and whom it concerns.
#[derive(Serialize, Deserialize)]
pub struct Trouble {
    pub run: String,
    /// When the last of its records was chained, notes aside.
    pub arrived: Time,
    pub users: Vec<String>,
    pub assignee: Option<String>,
    pub faults: Vec<Fault>,
}

/// A run's findings with one cause.
#[derive(Serialize, Deserialize)]
pub struct Fault {
    pub cause: Cause,
    pub rule: String,
    pub doubt: bool,
    pub owner: Option<String>,
    pub at_stake: Vec<Money>,
    pub is_open: bool,
    /// The latest verdict on any of them.
    pub verdict: Option<Verdict>,
}

impl Run {
    /// `None` if it has neither an error nor a doubt.
    pub fn trouble(&self, arrived: Time) -> Option<Trouble> {
        let mut faults: Vec<Fault> = Vec::new();
        for first in &self.findings {
            let is_new = |cause: &&Cause| faults.iter().all(|it| it.cause.id != cause.id);
            let Some(cause) = first.cause.as_ref().filter(is_new) else { continue };
            let mut sums = Sums::default();
            self.stakes(&cause.id).iter().for_each(|(_, it)| sums.add(it.amount, &it.currency));
            let own = || self.findings.iter().filter(|it| it.has_cause(&cause.id));
            faults.push(Fault {
                cause: cause.clone(),
                rule: first.rule.clone(),
                doubt: first.doubt,
                owner: first.owner.clone(),
                at_stake: sums.finish(),
                is_open: own().any(|it| it.is_open()),
                verdict: own().filter_map(|it| it.verdict.clone()).max_by_key(|it| it.time),
            });
        }
        (!faults.is_empty()).then(|| Trouble {
            run: self.correlation_id.clone(),
            arrived,
            users: self.facets.users.clone(),
            assignee: self.assignee.clone(),
            faults,
        })
    }

    /// The effects that the findings with one cause are about, each once and with its finding.
    /// A false alarm has nothing at stake.
    pub fn stakes(&self, cause: &str) -> Vec<(&Finding, &Stake)> {
        let mut stakes: Vec<(_, &Stake)> = Vec::new();
        for finding in self.findings.iter().filter(|it| it.has_cause(cause) && !it.is_false_alarm())
        {
            let before = stakes.len();
            for stake in &finding.at_stake {
                if stakes[..before].iter().all(|(_, other)| *other != stake) {
                    stakes.push((finding, stake));
                }
            }
        }
        stakes
    }

    /// The error that is about an effect, if one is.
    pub fn fault_in(&self, effect: &Effect) -> Option<&Finding> {
        let is_its = |stake: &Stake| {
            let is_its_step =
                |step: &StepId| effect.history.iter().any(|change| change.step == *step);
            stake.step.as_ref().is_some_and(is_its_step) && !differ(&stake.entry, &effect.id)
        };
        let mut errors = self.findings.iter().filter(|it| it.severity == Severity::Error);
        errors.find(|finding| finding.at_stake.iter().any(is_its))
    }
}
