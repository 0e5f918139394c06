//! The types that describe a run: those that commands print, and the facts that findings rest on.
//!
//! The wording for people is in `present`. Only the few words that a finding's summary or the index
//! needs are here.

mod cause;
mod chained;
mod chance;
mod effect;
mod effort;
pub mod facts;
mod forest;
mod masking;
mod moment;
mod money;
mod review;
mod run;
mod session;
mod setup;
mod standing;
mod step_id;
mod summary;
mod trouble;

pub use cause::{Cause, Money, Stake, Sums, short_hash};
pub use chained::{Arrival, Chained};
pub use chance::chance_of_excess;
pub use effect::{Change, Effect, Evidence, Net, State, StoredEffect, Traits, Write, differ};
pub use forest::depth_first;
pub use masking::READS_MASKED;
pub use moment::{Moment, Order};
pub use money::{Amount, minor_digits};
pub use review::{NewNote, Verdict};
pub use run::*;
pub use session::Session;
pub use setup::{PROMPT_VERSIONS, Setup};
pub use step_id::StepId;
pub use trouble::{Fault, Trouble};
