//! A run's line in a list, which the index keeps, and what remains of a run once it is erased.

use super::{Erasure, Money, Net, Run, Status, StepKind, Summary, Sums, Timestamps};
use crate::chain::format::Admin;
use crate::chain::{Kind, Record};
use crate::text::{Time, brief};

/// How many net changes a summary spells out.
const MOST_CHANGES: usize = 4;

impl Run {
    /// The run's line in a list. `first_span` names a run that has no prompt.
    pub fn summary(&self, first_span: &str) -> Summary {
        let standing: Vec<String> = self
            .net
            .iter()
            .filter(|net| net.entries > 0)
            .take(MOST_CHANGES)
            .map(Net::describe)
            .collect();
        let other = self.ledger.first().map(|effect| {
            format!(
                "{} {}",
                effect.kind,
                if effect.replayed { "replayed" } else { effect.state.name() }
            )
        });
        let mut amounts = Sums::default();
        for net in self.net.iter().filter(|net| net.entries > 0) {
            amounts.add(net.amount, &net.currency);
        }
        let mut unsettled = Sums::default();
        for effect in self.ledger.iter().filter(|effect| !effect.state.is_settled()) {
            unsettled.add(effect.amount, &effect.currency);
        }
        let amounts = match [amounts, unsettled].map(|sums| Money::describe(&sums.finish())) {
            [standing, unsettled] if standing.is_empty() && !unsettled.is_empty() => {
                format!("{unsettled}?")
            }
            [standing, _] => standing,
        };
        Summary {
            amounts,
            verdict: self.verdict.clone(),
            assignee: self.assignee.clone(),
            open: self.open,
            correlation_id: self.correlation_id.clone(),
            status: self.status,
            sealed: self.sealed,
            timestamps: self.timestamps,
            prompt_hash: self.prompt_hash.clone(),
            spans: self.spans,
            logs: self.logs,
            findings: self.findings.clone(),
            erasure: self.erasure.clone(),
            title: brief(self.prompt.as_deref().unwrap_or(first_span)),
            changes: crate::text::non_empty(&standing.join("; ")).or(other).unwrap_or_default(),
        }
    }

    /// The line of a list for a run that has its steps.
    pub fn to_summary(&self) -> Summary {
        self.summary(
            self.steps.iter().find(|step| step.kind != StepKind::Gap).map_or("", |step| &step.name),
        )
    }

    /// What remains of a run after the erasure that `record` states.
    pub fn erased(id: &str, record: Option<&Record>) -> Self {
        let run = Self {
            correlation_id: id.to_owned(),
            status: Status::Erased,
            sealed: true,
            ..Self::default()
        };
        let admin = record.and_then(|record| record.message::<Admin>(Kind::Admin));
        let own = admin.filter(|admin| admin.runs.iter().any(|named| named == id));
        let Some((record, admin)) = record.zip(own) else { return run };
        Self {
            timestamps: Timestamps { start: Time::known(admin.start), end: Time::known(admin.end) },
            erasure: Some(Erasure { time: record.time(), by: admin.who, reason: admin.why }),
            ..run
        }
    }

    /// The start and the end by which it falls into a period: its own or, if it has none, those
    /// of its chaining.
    pub fn period(&self) -> [Time; 2] {
        let chained = self.chained.map(|chained| [chained.first, chained.last]);
        let own = self.timestamps.start.zip(self.timestamps.end).map(Into::into);
        own.or(chained).unwrap_or_default()
    }
}
