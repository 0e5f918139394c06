//! Lists what a reply may speak of: each effect, and each change that never became one.

use super::DialogueReader;
use super::outlines::request_of;
use crate::analysis::actions::Action;
use crate::analysis::arguments::Arguments;
use crate::analysis::classify::Nature;
use crate::analysis::clock::seen_in;

use crate::analysis::lexicon::Name;
use crate::analysis::observe::tool_result::Report;
use crate::analysis::wording::{self, List};
use crate::model::facts::{Approval, Decision, Deed, Fate, Seen, Sighting, Source, Tracked};
use crate::model::{Amount, Effect, Evidence, State};
use crate::text::json;

/// The longest result, in bytes, whose numbers are kept. A longer one is a whole record.
const MOST_RESULT_BYTES: usize = 2_000;

impl DialogueReader<'_, '_> {
    /// In order of turn, and within a turn in order of time.
    pub(super) fn deeds(&self) -> Vec<Deed> {
        let tracked = self.effects.tracked.iter().enumerate();
        let mut deeds: Vec<Deed> = tracked.filter_map(|(at, it)| self.of_effect(at, it)).collect();
        let mut has_effect = vec![false; self.actions.list.len()];
        self.effects
            .sightings
            .iter()
            .filter_map(Sighting::action)
            .for_each(|at| has_effect[at] = true);
        let others = (0..has_effect.len()).filter(|&at| !has_effect[at]);
        deeds.extend(others.filter_map(|at| self.of_action(at)));
        // The others are of actions, which have their deeds already.
        let apart = self.authority.approvals.iter().filter(|(_, it)| {
            it.action.is_none() || matches!(it.source, Source::Event | Source::Tool)
        });
        deeds.extend(apart.filter_map(|(seen, approval)| {
            match (approval.decision, approval.source) {
                (Decision::Denied, _) => Some(self.of_denial(seen, approval)),
                (_, Source::Pause) => {
                    Some(Deed { fate: Fate::Waiting, ..self.of_denial(seen, approval) })
                }
                _ => None,
            }
        }));
        deeds.sort_by_key(|deed| (deed.turn, deed.seen.moment.time));
        deeds
    }

    /// `None` for a write that only went along with another, and that nobody would speak of.
    fn of_effect(&self, at: usize, tracked: &Tracked) -> Option<Deed> {
        let effect = &tracked.effect;
        let origin = self.effects.origin(tracked);
        let action = origin.action().map(|at| &self.actions.list[at]);
        let fate = self.fate(effect, origin, action);
        if origin.is_aside && effect.traits.harmless_twice && !fate.bears_out_success() {
            return None;
        }
        let no_name = Name::default();
        let tool = action.filter(|_| !origin.is_aside).map_or(&no_name, |action| &action.words);
        // A ledger's clock may be coarse, so a row that no action explains counts for every turn.
        let time = action.map_or(origin.seen.moment.time, |action| action.start);
        let is_timed = origin.effect.evidence != Evidence::Ledger;
        Some(Deed {
            seen: origin.seen.clone(),
            fate,
            topic: self.topics().of_deed(tool, Some(&effect.kind)),
            is_governed: effect.is_governed(),
            is_refundable: effect.traits.is_refundable,
            figures: action.filter(|_| effect.amount.is_some()).map(figures).unwrap_or_default(),
            tool: action.map(|action| action.name.clone()),
            request: action.and_then(request_of),
            turn: Some(if is_timed { self.conversation.turn_at(time) } else { 0 }),
            effect: Some(at),
            action: origin.action(),
            ..described(effect)
        })
    }

    fn fate(&self, effect: &Effect, origin: &Sighting, action: Option<&Action>) -> Fate {
        let call_failed = origin.call.as_ref().is_some_and(|call| call.failed || call.refused);
        let was_refused =
            origin.call.as_ref().is_some_and(|call| call.refused) && !origin.unanswered;
        let error = || action.and_then(|action| action.error(self.tree));
        match effect.state {
            _ if effect.absent => Fate::Absent,
            State::Committed if effect.replayed => Fate::AlreadyMade,
            State::Committed => Fate::Made,
            State::Reversed => Fate::Undone,
            // What the agent said of it was true at the time.
            State::Rejected if effect.traits.failed_later => Fate::Undone,
            _ if action.is_some_and(|action| action.was_denied) => Fate::Denied,
            _ if call_failed && error().is_some_and(|error| says_made_before(&error, effect)) => {
                Fate::AlreadyMade
            }
            State::Rejected => Fate::Refused,
            _ if was_refused => Fate::Refused,
            _ if call_failed || origin.unanswered => Fate::BrokeOff,
            State::Pending | State::Unknown => Fate::Open,
        }
    }

    /// The deed of an action that has no effect, if it may have been meant to have one.
    fn of_action(&self, at: usize) -> Option<Deed> {
        let action = &self.actions.list[at];
        let fate = match (self.natures[at], action.result.report) {
            (Nature::Reads | Nature::Exempt, _) => return None,
            _ if action.waits => Fate::Waiting,
            (_, Report::Deferred) => Fate::Waiting,
            _ if action.was_denied => Fate::Denied,
            (Nature::Unknown, Report::Refused | Report::Errored) => Fate::Unclassified,
            _ => Fate::Open,
        };
        let seen = seen_in(self.tree, action.anchor, action.step.clone(), action.start);
        let deed = self.of_request(seen, fate, &action.name, &action.params);
        Some(Deed { request: request_of(action), action: Some(at), ..deed })
    }

    /// A change of which only the tool and the arguments are known.
    fn of_request(&self, seen: Seen, fate: Fate, tool: &str, params: &serde_json::Value) -> Deed {
        let arguments = Arguments::new(params, self.classifier.lexicon);
        let currency = arguments.currency();
        let matter = Approval {
            tool: Some(tool.to_owned()),
            subject: arguments.subject(),
            amount: arguments.amount(currency.as_deref()),
            currency,
            ..Approval::default()
        };
        Deed { fate, ..self.of_denial(&seen, &matter) }
    }

    fn of_denial(&self, seen: &Seen, approval: &Approval) -> Deed {
        let tool = self.classifier.lexicon.name(approval.tool.as_deref().unwrap_or_default());
        let asked = Effect {
            kind: tool.kind().unwrap_or_else(|| "request".to_owned()),
            subject: approval.subject.clone(),
            amount: approval.amount,
            currency: approval.currency.clone(),
            ..Effect::default()
        };
        Deed {
            seen: seen.clone(),
            fate: Fate::Denied,
            topic: self.topics().of_deed(&tool, None),
            tool: approval.tool.clone(),
            turn: Some(self.conversation.turn_at(seen.moment.time)),
            ..described(&asked)
        }
    }
}

/// A deed with what an effect says of itself.
fn described(effect: &Effect) -> Deed {
    Deed {
        label: effect.describe(),
        kind: effect.kind.clone(),
        id: effect.id.clone(),
        subject: effect.subject.clone(),
        amount: effect.amount.map(Amount::size),
        currency: effect.currency.clone(),
        bare_amount: effect.traits.bare_amount.map(Amount::size),
        ..Deed::default()
    }
}

/// "Already refunded" of a refund, but not "already shipped" of a cancellation.
fn says_made_before(error: &str, effect: &Effect) -> bool {
    /// Letters that a kind and its participle share, as in "cancellation" and "cancelled".
    const STEM_CHARS: usize = 3;
    let stem: String = effect.kind.chars().take(STEM_CHARS).collect();
    let error = error.to_lowercase();
    let mut words = error.split(|c: char| !c.is_alphabetic());
    List::Already.is_in(&error.replace('_', " "))
        && words.any(|word| word.starts_with(&stem) || List::Repeats.has(word))
}

/// The numbers in an action's result.
fn figures(action: &Action) -> Vec<Amount> {
    let result = json::plain(action.payload());
    if result.len() > MOST_RESULT_BYTES { Vec::new() } else { wording::numbers(&result) }
}
