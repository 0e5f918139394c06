//! `unclassified-action`: a tool ran, and nothing says whether it reads or writes.

use super::case::{Case, Found, Weight};
use crate::model::facts::Blindness;

pub fn find(case: &Case) -> Vec<Found> {
    let tools = case.facts.blind_spots_by_name(Blindness::UnclassifiedAction).into_iter();
    let found = tools.map(|(tool, calls)| {
        let summary = format!(
            "Nothing says whether {tool} reads or writes, so it may have changed something. To settle it, name it under [[effects]], with `effect = false` if it only reads."
        );
        Found { tool: Some(tool.to_owned()), ..Found::at(Weight::Doubt, summary, calls) }
            .in_general("Nothing says whether the tool reads or writes.".to_owned())
    });
    found.collect()
}
