//! Pact files: `serving` lets one stand for its provider, and `writing` makes one from what a system
//! asked of the stubs.

mod serving;
mod writing;

pub use serving::Pact;
pub use writing::{Exchange, Pacts};
