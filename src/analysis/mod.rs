//! Turns a run's records into a [`Run`](crate::model::Run). It does no I/O.
//!
//! ```text
//! records ─> group ─> dialect ─> observe ─> classify ─> resolve ─> dialogue ─> Facts ─> findings
//! ```
//!
//! [`group`] says which records form a run, and a [`Reading`] takes them through the other stages.

mod actions;
mod answer;
mod approvals;
mod arguments;
mod assemble;
mod calls;
mod claim;
mod classify;
mod clock;
mod conversation;
mod dialect;
mod dialogue;
mod events;
mod facts;
mod findings;
mod general;
mod group;
mod layers;
pub mod ledgers;
mod lexicon;
mod members;
mod observe;
mod particulars;
mod reading;
mod requests;
mod resolve;
mod review;
mod role;
mod sample;
mod sealing;
mod simulation;
mod steps;
mod tree;
mod wording;

pub use answer::Answer;
pub use arguments::Arguments;
pub use claim::{Claim, Claimed, RowKey};
pub use classify::api::minor_digits_of;
pub use findings::{Context, Neighbour, Rule, built_in_rules};
pub use group::{
    Grouped, GroupingKey, Link, MOST_HOPS, Producer, RunPart, TraceGroup, awaited_links,
    bounded_id, group, group_all,
};
pub use lexicon::{Intent, Lexicon, normal_kind};
pub use members::Members;
pub use observe::sql::accesses;
pub use observe::tool_result::{tells_of_no_change, without_envelopes};
pub use reading::Reading;
pub use sample::Sample;
pub use simulation::{FAILED_ASSERTION, RESTARTS, SIMULATOR, STUB_MARK};
pub use wording::{admits_trouble, confirms, numbers};

/// Loads the tables of words, as the first reading otherwise does. That takes a few milliseconds,
/// which a short command can spend on another thread while it fetches the records.
pub fn load_words() {
    lexicon::load();
    wording::load();
}
