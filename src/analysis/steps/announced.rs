//! The steps for approvals, limits, cancellations and effects, which are not spans of their own.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::Builder;
use crate::model::facts::{Approval, Bearing, Decision, Seen, Sighting, Source};
use crate::model::{Evidence, Outcome, State, Step, StepKind};
use crate::text::{Time, duration};

impl Builder<'_, '_> {
    /// The step for something seen: its log's, or a new one under its span.
    fn announce(&mut self, seen: &Seen, kind: StepKind, name: String, summary: String) -> usize {
        let at = self.by_id.get(&seen.step).copied().unwrap_or_else(|| {
            let time = Time::known(seen.moment.time);
            let ordinal = seen
                .step
                .rsplit_once(":event:")
                .and_then(|(_, ordinal)| ordinal.parse::<usize>().ok());
            let event = seen
                .node
                .zip(ordinal)
                .and_then(|(node, ordinal)| self.steps[node].events.get(ordinal));
            let attributes = event.map(|event| event.attributes.clone()).unwrap_or_default();
            let id = seen.step.clone();
            let service = seen.service.clone();
            self.add(
                Step {
                    id,
                    service,
                    start: time,
                    end: time,
                    attributes,
                    record: seen.record,
                    ..Step::default()
                },
                seen.node,
            )
        });
        let step = &mut self.steps[at];
        (step.kind, step.name, step.summary, step.result, step.folded) =
            (kind, name, summary, Outcome::Ok, false);
        at
    }

    pub(super) fn events(&mut self) {
        let events = &self.run.facts.authority;
        let effects = &self.run.facts.effects;
        let about = |subject: &Option<String>| {
            subject.as_ref().map(|subject| format!(" for {subject}")).unwrap_or_default()
        };
        let mut asked_at = FxHashMap::default();
        // The others are actions, which have steps already.
        let has_no_step =
            |(_, it): &&(Seen, Approval)| it.source == Source::Event || it.action.is_none();
        for (seen, approval) in events.approvals.iter().filter(has_no_step) {
            let by = approval.by.as_ref().map(|by| format!(" by {by}")).unwrap_or_default();
            let asked =
                *asked_at.entry((&approval.id, &approval.subject)).or_insert(seen.moment.time);
            let waited =
                Some(Time(seen.moment.time).since(Time(asked))).filter(|wait| !wait.is_zero());
            let waited =
                waited.map(|wait| format!(" after {}", duration(wait))).unwrap_or_default();
            let what = match approval.decision {
                Decision::Granted if approval.source == Source::BareResume => "answered".to_owned(),
                Decision::Requested => format!("asked of a person{}", about(&approval.subject)),
                Decision::Granted => format!("granted{by}{waited}"),
                Decision::Denied => format!("denied{by}{waited}"),
            };
            self.announce(
                seen,
                StepKind::Approval,
                // A framework's approval has the id of its call, which says less than the tool.
                (approval.tool.clone().or(approval.id.clone()))
                    .unwrap_or_else(|| "approval".to_owned()),
                what,
            );
        }
        for (seen, limit) in &events.limits {
            let what = format!(
                "{}{}",
                limit.amount.with(limit.currency.as_deref()),
                about(&limit.subject)
            );
            self.announce(seen, StepKind::Policy, "limit".to_owned(), what);
        }
        for (seen, subject) in &events.cancellations {
            self.announce(
                seen,
                StepKind::Policy,
                "cancelled".to_owned(),
                format!("by the user{}", about(subject)),
            );
        }
        for tracked in &effects.tracked {
            let attempts: Vec<&Sighting> =
                tracked.sightings.iter().map(|&at| &effects.sightings[at]).collect();
            for (ordinal, sighting) in attempts.iter().enumerate() {
                let at = self.effect(sighting, tracked.effect.handover);
                // Asking again under the same key is a retry, even after a restart.
                let earlier = ordinal
                    .checked_sub(1)
                    .and_then(|before| attempts[before].action().zip(sighting.action()))
                    .filter(|(a, b)| a < b);
                if let Some((earlier, later)) = earlier
                    && self.steps[at].result == Outcome::Ok
                    && sighting.effect.replayed
                {
                    let [earlier, later] =
                        [earlier, later].map(|action| &self.run.actions.list[action].step);
                    self.steps[self.by_id[later]].retry_of.get_or_insert_with(|| earlier.clone());
                }
            }
        }
        // The ledger entries of others are told only if a finding rests on them.
        let mut cited = BTreeSet::new();
        for (at, stray) in effects.strays.iter().enumerate() {
            cited.extend(stray.bearing.map(|_| at));
            if let Some(Bearing::Doubles(first)) = stray.bearing {
                cited.insert(first);
            }
        }
        for stray in cited {
            let at = self.effect(effects.strays[stray].latest(), false);
            self.steps[at].summary += ", which no run explains";
        }
    }

    fn effect(&mut self, sighting: &Sighting, handover: bool) -> usize {
        let effect = &sighting.effect;
        let state = match effect.state {
            _ if effect.replayed => "replayed",
            State::Unknown => "outcome unknown",
            State::Committed if handover => "handed to a person",
            state => state.name(),
        };
        let details = [
            Some(state.to_owned()),
            effect.money(),
            effect.subject.clone(),
            effect.id.clone(),
            Some(format!("({})", effect.evidence)),
        ];
        let at = self.announce(
            &sighting.seen,
            StepKind::Effect,
            effect.kind.clone(),
            details.into_iter().flatten().collect::<Vec<_>>().join(" "),
        );
        self.steps[at].result = match effect.state {
            State::Rejected => Outcome::Error,
            State::Unknown | State::Pending => Outcome::Unknown,
            _ => Outcome::Ok,
        };
        if let Some(action) = sighting.action()
            && effect.evidence == Evidence::Claimed
        {
            self.parents[at] = Some(self.by_id[&self.run.actions.list[action].step]);
        }
        at
    }
}
