//! Samples, which are what single runs add to the metrics.
//!
//! A sample holds no recorded text except the names of kinds and addresses.

use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::lexicon::Lexicon;
use crate::model::{Action, Effect, Outcome, Run, State, Status, Step, StepKind};
use crate::text::Time;

/// The measurements of one run.
#[derive(Serialize, Deserialize)]
pub struct Sample {
    pub start: Time,
    pub is_health_check: bool,
    pub failed: bool,
    pub doubtful: bool,
    pub escalated: bool,
    pub retries: u64,
    pub latency: Option<Duration>,
    pub waited: Duration,
    /// In and out.
    pub tokens: [Option<u64>; 2],
    pub model_calls: Vec<Duration>,
    pub effects: Vec<EffectSample>,
    pub calls: Vec<CallSample>,
}

/// The measurements of one attempted effect.
#[derive(Serialize, Deserialize)]
pub struct EffectSample {
    pub kind: String,
    pub outcome: Outcome,
    pub is_pending: bool,
    pub is_duplicate: bool,
    /// From the start of the run.
    pub confirmed_after: Option<Duration>,
}

/// The measurements of one outgoing request.
#[derive(Serialize, Deserialize)]
pub struct CallSample {
    pub gateway: String,
    /// The service that answered, if it is traced.
    pub service: Option<String>,
    pub failed: bool,
    pub latency: Option<Duration>,
}

impl Sample {
    /// `None` for a run that was erased, or has no time.
    pub fn of(run: &Run) -> Option<Self> {
        if run.status == Status::Erased {
            return None;
        }
        let start = run.timestamps.start?;
        let hands_over = |action: &Action| {
            action.result == Outcome::Ok && Lexicon::default().names_a_handover(&action.name)
        };
        Some(Self {
            start,
            is_health_check: run.is_health_check(),
            failed: run.status == Status::Failed,
            doubtful: run.status == Status::Doubtful,
            escalated: run.ledger.iter().any(|effect| effect.handover && effect.persists())
                || run.actions.iter().any(hands_over),
            retries: run.retries(None).len() as u64,
            latency: run.length(),
            waited: run.waited(),
            tokens: [run.input_tokens, run.output_tokens],
            model_calls: run.steps_of(StepKind::Model).filter_map(|step| step.length()).collect(),
            effects: effects(run, start),
            calls: calls(run),
        })
    }
}

fn outcome(effect: &Effect) -> Outcome {
    match effect.state {
        _ if effect.absent => Outcome::Error,
        State::Committed | State::Reversed => Outcome::Ok,
        State::Rejected => Outcome::Error,
        State::Unknown | State::Pending => Outcome::Unknown,
    }
}

/// A sample for each effect. An attempt that failed and was then made good is a retry, and is left
/// out.
fn effects(run: &Run, start: Time) -> Vec<EffectSample> {
    let mut last_success = FxHashMap::default();
    for (at, effect) in run.ledger.iter().enumerate().filter(|(_, it)| outcome(it) == Outcome::Ok) {
        last_success.insert((&effect.kind, &effect.subject), at);
    }
    let is_made_good = |at: usize, effect: &Effect| {
        outcome(effect) != Outcome::Ok
            && last_success.get(&(&effect.kind, &effect.subject)).is_some_and(|&ok| ok > at)
    };
    let duplicates = FxHashSet::from_iter(run.duplicates().into_iter().map(std::ptr::from_ref));
    let counted =
        run.ledger.iter().enumerate().filter(|(at, it)| !it.replayed && !is_made_good(*at, it));
    let sample = |(_, effect): (usize, &Effect)| EffectSample {
        kind: effect.kind.clone(),
        outcome: outcome(effect),
        is_pending: effect.state == State::Pending,
        is_duplicate: duplicates.contains(&std::ptr::from_ref(effect)),
        confirmed_after: match effect.time {
            Some(time) if outcome(effect) == Outcome::Ok => Some(time.since(start)),
            _ => None,
        },
    };
    counted.map(sample).collect()
}

fn calls(run: &Run) -> Vec<CallSample> {
    let answering: FxHashMap<_, _> =
        (run.steps_of(StepKind::Downstream).filter(|step| step.peer.is_none()))
            .filter_map(|step| step.parent.as_ref().zip(step.service.as_ref()))
            .collect();
    // Two instrumentations of one request are nested, and name the same peer.
    let peers: FxHashMap<_, _> =
        run.steps.iter().filter_map(|step| Some((&step.id, step.peer.as_ref()?))).collect();
    let sample = |step: &Step| {
        let outer = step.parent.as_ref().and_then(|parent| peers.get(parent).copied());
        Some(CallSample {
            gateway: step.peer.clone().filter(|peer| outer != Some(peer))?,
            service: answering.get(&step.id).map(|&service| service.clone()),
            failed: has_failed(step),
            latency: step.length(),
        })
    };
    run.steps.iter().filter_map(sample).collect()
}

/// Whether the gateway failed. A declined card or an unknown order is an answer, and no fault of
/// the gateway's. An outgoing call's summary is its bare HTTP or RPC status.
fn has_failed(call: &Step) -> bool {
    const REFUSALS: [&str; 5] =
        ["INVALID_ARGUMENT", "NOT_FOUND", "ALREADY_EXISTS", "FAILED_PRECONDITION", "OUT_OF_RANGE"];
    match call.summary.parse() {
        Ok(400 | 402 | 404 | 409 | 410 | 412 | 422) => false,
        Ok(400u16..) => true,
        _ => call.result == Outcome::Error && !REFUSALS.contains(&call.summary.as_str()),
    }
}
