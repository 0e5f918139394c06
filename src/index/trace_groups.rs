//! Trace groups as the index sees them: the name that each is stored under, and each record's key.

use std::collections::BTreeMap;

use crate::analysis::{GroupingKey, TraceGroup};
use crate::chain::{Position, Record};
use crate::config::Correlation;
use crate::store::Snapshot;

/// The first bytes of the names of the two kinds of trace group. A trace's id or a run's follows.
const TRACE: u8 = b't';
const NAMED: u8 = b'n';

pub(super) fn trace_group_name(trace_group: &TraceGroup) -> Vec<u8> {
    match trace_group {
        TraceGroup::Trace(id) => [&[TRACE], &id[..]].concat(),
        TraceGroup::Named(id) => [&[NAMED], id.as_bytes()].concat(),
    }
}

pub(super) fn trace_group_of(name: &[u8]) -> TraceGroup {
    let trace = name.strip_prefix(&[TRACE]).and_then(|id| id.try_into().ok());
    let id = || String::from_utf8_lossy(name.get(1..).unwrap_or_default()).into_owned();
    trace.map_or_else(|| TraceGroup::Named(id()), TraceGroup::Trace)
}

/// The first and the last name of the traces whose id begins so in hex. `None` if none can.
pub(super) fn names_of_traces(start: &str) -> Option<[Vec<u8>; 2]> {
    let [first, last] = [format!("{start:0<32}"), format!("{start:f<32}")].map(|id| {
        Some(trace_group_name(&TraceGroup::Trace(hex::decode(id).ok()?.try_into().ok()?)))
    });
    Some([first?, last?])
}

/// `source_ids` remembers the sources that were already read.
pub fn grouping_key_of(
    record: &Record,
    chain: &Snapshot,
    settings: &Correlation,
    source_ids: &mut BTreeMap<Position, Option<Box<str>>>,
) -> Option<GroupingKey> {
    let source = record.source();
    let source_id = source_ids
        .entry(source)
        .or_insert_with(|| GroupingKey::source_id(&chain.record(source).ok()?, settings));
    Some(GroupingKey::of(record, settings)?.within(source_id.as_deref()))
}
