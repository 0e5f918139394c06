//! How a run is put to a person: its story, its answer, and the phrases that screens share.
//!
//! Commands, the UI and reports all take their wording from here, so that they agree. Nothing is
//! computed from what this module gives: figures and comparisons read the run itself.

mod answer;
mod causes;
mod conversation;
mod phrases;
mod story;
mod verdict;

pub use answer::{Answer, answer};
pub use causes::{at_stake, cause_facts, cause_sentence, cause_state, leaning, trend};
pub use conversation::{Passage, Tone, conversation, session_title};
pub use phrases::{
    chained, dating, effect_state, erasure, finding_rules, headline, note, offset, percent, period,
    records, review, step_remark, step_result, step_title, time_of_chaining, usage, verdict, who,
};
pub use story::{StoryLine, faulty_effects, span_tree, story};
pub use verdict::{Coverage, coverage, period_of};

/// Whether the user allows colour, which `NO_COLOR` forbids.
pub fn wants_colour() -> bool {
    std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
