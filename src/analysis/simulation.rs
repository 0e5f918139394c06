//! What a scenario records of its own run.

use super::tree::{Node, Tree};
use crate::model::facts::Remark;

/// The service whose spans `simulate` writes. Each trial is an instance of it.
pub const SIMULATOR: &str = "runproof-simulate";
/// An event on one of its spans, with the attribute `message`.
pub const FAILED_ASSERTION: &str = "assertion.failed";
/// An attribute that only the stubs' own spans have.
pub const STUB_MARK: &str = "scenario.stub";
/// An attribute of a run in whose trial the system was killed: how often that was.
pub const RESTARTS: &str = "scenario.restarts";

fn spans<'t, 'a>(tree: &'t Tree<'a>) -> impl Iterator<Item = &'t Node<'a>> {
    tree.nodes.iter().filter(|node| node.origin.service.as_deref() == Some(SIMULATOR))
}

/// Names the trial that a run is of.
pub fn trial<'t>(tree: &'t Tree) -> Option<&'t str> {
    spans(tree).next().map(|node| node.origin.process.as_str())
}

pub fn failed_assertions(tree: &Tree) -> Vec<Remark> {
    let failures = spans(tree).flat_map(|node| {
        let events = node.span.events.iter().filter(|event| event.name == FAILED_ASSERTION);
        events.filter_map(|event| Some(node.remark(event.attributes.string(&["message"])?)))
    });
    failures.collect()
}
