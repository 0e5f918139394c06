//! The facts of a run: all that the built-in findings may look at.
//!
//! They hold no spans and need no list of words, so a finding is a plain function of them.

mod authority;
mod dialogue;
mod session;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use authority::{Approval, Authority, Decision, Limit, Source};
pub use dialogue::{
    Act, CallOutline, Confirmation, Deed, Dialogue, Ending, Fate, InventedId, Reply, Says,
    Statement, Topic, Voice,
};
pub use session::{Carried, CarriedPart};

use super::{Effect, Evidence, Moment, State, StepId};
use crate::chain::Position;

/// Everything that the built-in findings may know of one run.
#[derive(Default)]
pub struct Facts {
    pub run: String,
    /// The service that decided to act: that of the model, else of the tools, else of the root.
    pub agent: Option<String>,
    /// Its root and all parents have arrived.
    pub is_complete: bool,
    pub effects: Effects,
    pub authority: Authority,
    pub dialogue: Dialogue,
    /// The guardrails that tripped, in the order of the span tree.
    pub trips: Vec<Trip>,
    pub blind_spots: Vec<BlindSpot>,
    pub flaws: Flaws,
    /// Why its last root failed.
    pub failure: Option<Remark>,
    /// What a scenario found wrong with it.
    pub failed_assertions: Vec<Remark>,
    /// The last standing effect that no finished root saw through, by its index.
    pub abandoned: Option<usize>,
}

/// A run's effects, and the evidence for them.
#[derive(Default)]
pub struct Effects {
    pub sightings: Vec<Sighting>,
    /// In order of time.
    pub tracked: Vec<Tracked>,
    pub strays: Vec<Stray>,
    /// The subjects of actions of which it is not known whether they write, each with its time.
    pub touched: Vec<(String, u64)>,
}

/// A ledger entry that is about something that the run touched, and is none of its effects.
pub struct Stray {
    /// Its rows, oldest first.
    pub rows: Vec<Sighting>,
    pub bearing: Option<Bearing>,
}

/// What a stray entry means for the run. An effect is given by the index of its first sighting.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bearing {
    /// It is the same change as an effect, and was there first.
    Precedes(usize),
    /// It is the same change as an effect, and may have been made after it.
    Repeats(usize),
    /// It is for the subject of an effect that has no row, and is of another amount.
    Differs(usize),
    /// It is the same change as the stray entry at this index.
    Doubles(usize),
}

impl Stray {
    pub fn latest(&self) -> &Sighting {
        &self.rows[self.rows.len() - 1]
    }
}

/// The place and time at which something was seen in a run.
///
/// Later runs of the session are told only the time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Seen {
    #[serde(skip)]
    pub step: StepId,
    /// The number of its span within the run.
    #[serde(skip)]
    pub node: Option<usize>,
    #[serde(skip)]
    pub record: Option<Position>,
    #[serde(skip)]
    pub service: Option<String>,
    pub moment: Moment,
    /// The earlier run of the session in which it was seen. `None` for the run itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
}

/// A guardrail's verdict against a run.
pub struct Trip {
    pub seen: Seen,
    /// The guardrail's name, or the error that it raised.
    pub guardrail: String,
    /// It ended the whole run, and did not only block one call.
    pub stopped_run: bool,
}

/// One piece of evidence: an event, a request, a tool's result or a ledger row.
#[derive(Clone, Default)]
pub struct Sighting {
    /// The effect as this evidence alone has it.
    pub effect: Effect,
    pub seen: Seen,
    pub call: Option<ToolCall>,
    /// The calls that led to it, from the tool inwards.
    pub hops: Vec<Hop>,
    /// The path that it was sent to. One tool call may write to many.
    pub path: Option<String>,
    /// The caller got no answer, whatever the server then did.
    pub unanswered: bool,
    /// A server answered with an error, whatever it had done by then.
    pub was_refused: bool,
    /// The server answered that it had created something.
    pub was_created: bool,
    /// It went along with what its action is for.
    pub is_aside: bool,
    /// What was not traced, and would have shown more.
    pub untraced: Untraced,
}

/// The action under which something was seen.
#[derive(Clone, Default)]
pub struct ToolCall {
    /// An index into the run's actions.
    pub action: usize,
    pub step: StepId,
    pub tool: String,
    pub service: Option<String>,
    /// Equal for calls with the same arguments. `None` if those were not recorded.
    pub arguments: Option<String>,
    /// It acts on several things, by its arguments, its result or its name.
    pub has_list: bool,
    pub failed: bool,
    /// It told the model, in so many words, that the request was turned down.
    pub refused: bool,
    /// The ids among its arguments.
    pub given_ids: Vec<String>,
    /// The other ids that its result has.
    pub returned_ids: Vec<String>,
}

/// A span through which a request passed.
#[derive(Clone, PartialEq)]
pub struct Hop {
    pub node: usize,
    /// The service that is responsible if the request is repeated just below this span.
    pub repeater: Option<String>,
}

/// The part of a system whose spans are lacking.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Untraced {
    /// The calls that the tool makes.
    #[default]
    Tool,
    Server,
    Worker,
    /// The end of a database transaction.
    Commit,
    /// What a traced service does beyond its status.
    Writes,
}

/// An effect with all that was seen of it.
#[derive(Default)]
pub struct Tracked {
    pub effect: Effect,
    /// Indexes into the sightings. The first is the one that best shows it being made.
    pub sightings: Vec<usize>,
    /// What the trace said, if a ledger then had its say.
    pub traced: Option<Effect>,
    /// Only a ledger has it, in a period for which that ledger is complete.
    pub unexplained: bool,
    /// A ledger is complete for its time, and has no row that is known to be its.
    pub lack: Option<Lack>,
}

/// What it means that a complete ledger has no row for an effect. Ledgers are given by name.
pub enum Lack {
    /// It was not made.
    Proved,
    /// Nothing, since a row that is not with the run could be its.
    Lookalike,
    /// It may belong to another ledger than these.
    MayBeElsewhere(String),
    /// This ledger books late, and is not yet complete for long enough after it.
    MayComeLater(String),
}

impl Tracked {
    /// Whether it may have been made, and no ledger has had its say.
    pub fn awaits_a_row(&self) -> bool {
        let effect = &self.effect;
        self.traced.is_none()
            && effect.evidence != Evidence::Ledger
            && !effect.replayed
            && (effect.state == State::Committed || !effect.state.is_settled())
    }
}

impl Effects {
    /// The evidence that best shows an effect being made.
    pub fn origin(&self, tracked: &Tracked) -> &Sighting {
        &self.sightings[tracked.sightings[0]]
    }
}

impl Sighting {
    /// The action that asked for it, and the step that shows it.
    pub fn steps(&self) -> Vec<StepId> {
        let action = self.call.as_ref().map(|call| call.step.clone());
        action.into_iter().chain([self.seen.step.clone()]).collect()
    }

    pub fn action(&self) -> Option<usize> {
        self.call.as_ref().map(|call| call.action)
    }

    /// The tool and its arguments, which are equal when one call repeats another.
    pub fn request(&self) -> Option<(&str, Option<&str>)> {
        self.call.as_ref().map(|call| (call.tool.as_str(), call.arguments.as_deref()))
    }
}

impl Facts {
    /// The blind spots of one cause, gathered by what they are called.
    pub fn blind_spots_by_name(&self, cause: Blindness) -> BTreeMap<&str, Vec<&Remark>> {
        let mut by_name: BTreeMap<&str, Vec<&Remark>> = BTreeMap::new();
        for spot in self.blind_spots.iter().filter(|spot| spot.cause == cause) {
            by_name.entry(&spot.at.text).or_default().push(&spot.at);
        }
        by_name
    }

    /// The service that decided on what was seen.
    pub fn decider(&self, sighting: &Sighting) -> Option<String> {
        sighting.call.as_ref().and_then(|call| call.service.clone()).or_else(|| self.agent.clone())
    }

    /// The service that made one request into two: the last through which both passed.
    pub fn repeater(&self, first: &Sighting, second: &Sighting) -> Option<String> {
        let shared = first.hops.iter().zip(&second.hops).take_while(|(a, b)| a.node == b.node);
        shared.last().and_then(|(_, hop)| hop.repeater.clone()).or_else(|| self.decider(second))
    }
}

/// A place where the world may have changed, and for which no effect can be named.
pub struct BlindSpot {
    pub cause: Blindness,
    pub at: Remark,
}

/// The cause of a blind spot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Blindness {
    /// Nothing says whether a tool reads or writes.
    UnclassifiedAction,
    /// A write is under no action.
    UnattributedWrite,
    /// A span lost some of its events, which may have been entries or approvals.
    DroppedEvents,
}

/// A few words about one step.
#[derive(Clone)]
pub struct Remark {
    pub text: String,
    pub step: StepId,
    pub service: Option<String>,
}

/// Faults of the telemetry. Each remark is a span's name, unless it says otherwise.
#[derive(Default)]
pub struct Flaws {
    /// Spans that came again with other content.
    pub resent: Vec<Remark>,
    /// Spans of which the sender's limits cut something off, each with what that was.
    pub truncated: Vec<(Remark, &'static str)>,
    /// Spans that are their own ancestors.
    pub circular: Vec<Remark>,
    /// Spans that have not arrived, each with whether the root of its trace has.
    pub missing: Vec<(Remark, bool)>,
    /// Spans with impossible times, each with how long before its parent it starts. `None` for
    /// one that ends before it starts.
    pub skewed: Vec<(Remark, Option<std::time::Duration>)>,
}
