//! Which records form which run. The answer depends only on the set of records, never on the order
//! in which they came.

mod links;

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

pub use links::{Link, MOST_HOPS, Producer, awaited_links, group_all};

use super::dialect::logged;
use crate::chain::format::Note;
use crate::chain::{Kind, Position, Record};
use crate::config::{Correlation, limits};
use crate::otlp::numbers::{resource, source, span};
use crate::otlp::{self, Attributes, Log, Shape, Span, SpanId, TraceId, wire};

/// The name of a set of records that are divided among runs together: one trace, or the records
/// that have one correlation id and no trace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TraceGroup {
    Trace(TraceId),
    Named(String),
}

impl TraceGroup {
    /// The trace group of a record that has a trace id, which is quicker to find than its
    /// [`GroupingKey`], and whether the record is the trace's root.
    pub fn traced(record: &Record) -> Option<(Self, bool)> {
        let body = record.body()?;
        let is_span = record.kind() == Kind::Span;
        let shape = if is_span {
            Shape::Span
        } else {
            (record.kind() == Kind::Log).then_some(Shape::Log)?
        };
        let is_root = is_span && wire::repeated(body, span::PARENT_SPAN_ID).all(<[u8]>::is_empty);
        Some((Self::Trace(otlp::ids_of(body, shape).0?), is_root))
    }

    /// The run of records that nothing else places.
    pub fn fallback(&self) -> String {
        match self {
            Self::Trace(id) => hex::encode(id),
            Self::Named(id) => id.clone(),
        }
    }
}

/// The ids of a span, log or note that decide which run it belongs to.
#[derive(Clone, Debug)]
pub struct GroupingKey {
    pub position: Position,
    /// The span's own id; `None` for a log or note.
    span: Option<SpanId>,
    /// A span's parent, or the span that a log or note is attached to.
    parent: Option<SpanId>,
    trace: Option<TraceId>,
    /// Its own correlation id, or its resource's.
    id: Option<Box<str>>,
    /// Few spans send or take a message, and `verify` holds a grouping key of every span.
    messaging: Option<Box<links::Messaging>>,
}

impl GroupingKey {
    /// `None` for other kinds of record, and for erased ones.
    pub fn of(record: &Record, settings: &Correlation) -> Option<Self> {
        let position = record.position;
        let body = record.body()?;
        match record.kind() {
            Kind::Span => {
                let span = Span::read(body);
                let id = correlation_id(record, &span.attributes, settings);
                Some(Self {
                    position,
                    span: Some(span.span_id),
                    parent: span.parent_id,
                    trace: Some(span.trace_id),
                    id,
                    messaging: links::Messaging::of(&span).map(Box::new),
                })
            }
            Kind::Log => {
                let log = Log::read(body);
                let own_run = || log.trace_id.is_none().then(|| logged::run_id(&log)).flatten();
                let id = correlation_id(record, &log.event.data(), settings)
                    .or_else(|| Some(bounded_id(&own_run()?).into()));
                Some(Self {
                    position,
                    span: None,
                    parent: log.span_id,
                    trace: log.trace_id,
                    id,
                    messaging: None,
                })
            }
            Kind::Note => {
                let note: Note = record.message(Kind::Note)?;
                let trace = note.trace_id[..].try_into().ok();
                let id = trace.is_none().then(|| note.correlation_id.into());
                Some(Self {
                    position,
                    span: None,
                    parent: note.span_id[..].try_into().ok(),
                    trace,
                    id,
                    messaging: None,
                })
            }
            _ => None,
        }
    }

    /// The correlation id that a source record gives to all its items.
    pub fn source_id(source: &Record, settings: &Correlation) -> Option<Box<str>> {
        if source.kind() != Kind::Source {
            return None;
        }
        let body = source.body()?;
        correlation_id(
            source,
            &Attributes::read(wire::last(body, source::RESOURCE), resource::ATTRIBUTES),
            settings,
        )
    }

    /// Takes its source's id if it has none of its own.
    pub fn within(mut self, source_id: Option<&str>) -> Self {
        self.id = self.id.or_else(|| source_id.map(Box::from));
        self
    }

    /// The correlation id that it or its resource has, which an ancestor's may outrank.
    pub fn own_id(&self) -> Option<&str> {
        self.id.as_deref()
    }

    /// `None` for a log with neither a trace nor a correlation id, which is in no run.
    pub fn trace_group(&self) -> Option<TraceGroup> {
        self.trace
            .map(TraceGroup::Trace)
            .or_else(|| Some(TraceGroup::Named(self.id.as_deref()?.to_owned())))
    }
}

fn correlation_id(
    record: &Record,
    attributes: &Attributes,
    settings: &Correlation,
) -> Option<Box<str>> {
    // An id that a mask replaced would make one run of different people's.
    let is_id = |id: &str| {
        !(id.trim().is_empty() || (record.header.masked && crate::mask::may_look_alike(id)))
    };
    let found = |name: &String| attributes.get_loosely(name)?.text().filter(|id| is_id(id));
    settings.attributes.iter().find_map(found).map(|id| bounded_id(id.trim()).into())
}

/// An id within the limit on length. Distinct ids stay distinct.
pub fn bounded_id(id: &str) -> String {
    if id.len() <= limits::CORRELATION_ID_BYTES {
        return id.to_owned();
    }
    let kept =
        (0..limits::CORRELATION_ID_BYTES - 32).rfind(|&at| id.is_char_boundary(at)).unwrap_or(0);
    format!("{}~{}", &id[..kept], &blake3::hash(id.as_bytes()).to_hex()[..32])
}

/// The records that one trace group contributes to one run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunPart {
    pub members: Vec<Position>,
    /// Members whose parent is in another run, and so is not missing.
    pub heads: Vec<Position>,
}

/// A trace group after it is divided among runs.
#[derive(Default)]
pub struct Grouped {
    pub parts: BTreeMap<String, RunPart>,
    /// Its spans that send a message, which other traces may link to.
    pub producers: BTreeMap<SpanId, Producer>,
    /// It has no id of its own, and is part of the run whose message it handles.
    pub is_joined: bool,
}

/// Divides the records of one trace group, given in ascending position, among runs. `known` has the
/// producers that its [`awaited_links`] lead to.
pub fn group(
    trace_group: &TraceGroup,
    keys: &[GroupingKey],
    known: &BTreeMap<Link, Producer>,
) -> Grouped {
    let owners = owners(keys);
    let named: BTreeSet<&str> = owners.values().flatten().copied().collect();
    // Logs name the trace's run only if no span does.
    let named = if named.is_empty() {
        keys.iter().filter_map(|key| key.id.as_deref()).collect()
    } else {
        named
    };
    let origin = links::Origin::of(trace_group, keys, known);
    let fallback = origin.run.clone().unwrap_or_else(|| trace_group.fallback());
    let mut producers = BTreeMap::new();
    let rest = match named.first() {
        Some(&only) if named.len() == 1 => only,
        _ => &fallback,
    };
    let run_of = |span: SpanId| owners.get(&span).map(|owner| owner.unwrap_or(rest));

    let mut parts: BTreeMap<&str, RunPart> = BTreeMap::new();
    for key in keys {
        let owner = key.span.or(key.parent).and_then(|span| *owners.get(&span)?);
        let id_of_log = if key.span.is_none() { key.id.as_deref() } else { None };
        let run = owner.or(id_of_log).unwrap_or(rest);
        if let Some(span) = key.span
            && key.messaging.as_ref().is_some_and(|it| it.sends)
        {
            producers.insert(
                span,
                Producer { run: run.to_owned(), hops: origin.hops, since: origin.since },
            );
        }
        let part = parts.entry(run).or_default();
        part.members.push(key.position);
        if key.parent.and_then(run_of).is_some_and(|parents_run| parents_run != run) {
            part.heads.push(key.position);
        }
    }
    let parts = parts.into_iter().map(|(run, part)| (run.to_owned(), part)).collect();
    Grouped { parts, producers, is_joined: origin.run.is_some() }
}

/// For each span, the id of its outermost ancestor that has one.
fn owners(keys: &[GroupingKey]) -> FxHashMap<SpanId, Option<&str>> {
    // Of two versions of a span, the least id and parent count, whichever came first.
    let mut spans: FxHashMap<SpanId, (Option<&str>, Option<SpanId>)> = FxHashMap::default();
    for (key, span) in keys.iter().filter_map(|key| Some((key, key.span?))) {
        let (id, parent) = spans.entry(span).or_default();
        *id = id.iter().copied().chain(key.id.as_deref()).min();
        *parent = parent.iter().copied().chain(key.parent).min();
    }
    let mut owners = FxHashMap::default();
    let mut path = Vec::new();
    let mut on_path = FxHashMap::default();
    for &start in spans.keys() {
        let mut next = Some(start);
        let mut owner = None;
        while let Some((span, &(id, parent))) =
            next.and_then(|span| Some((span, spans.get(&span)?)))
        {
            if let Some(&known) = owners.get(&span) {
                owner = known;
                break;
            } else if let Some(&at) = on_path.get(&span) {
                // A cycle has no outermost span, so its least id stands for it.
                let cycle: Vec<(SpanId, Option<&str>)> = path.split_off(at);
                owner = cycle.iter().filter_map(|(_, id)| *id).min();
                owners.extend(cycle.iter().map(|(span, _)| (*span, owner)));
                break;
            }
            on_path.insert(span, path.len());
            path.push((span, id));
            next = parent;
        }
        while let Some((span, id)) = path.pop() {
            owner = owner.or(id);
            owners.insert(span, owner);
        }
    }
    owners
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each span is its number, its parent's number or 0, and its correlation id or "".
    fn runs(spans: &[(u8, u8, &str)]) -> Vec<(String, Vec<u64>, Vec<u64>)> {
        let key = |&(span, parent, id): &(u8, u8, &str)| GroupingKey {
            position: Position(span.into()),
            span: Some([span; 8]),
            parent: (parent != 0).then_some([parent; 8]),
            trace: Some([0xab; 16]),
            id: crate::text::non_empty(id).map(Box::from),
            messaging: None,
        };
        let keys: Vec<GroupingKey> = spans.iter().map(key).collect();
        let parts = group(&TraceGroup::Trace([0xab; 16]), &keys, &BTreeMap::new()).parts;
        let spans = |positions: Vec<Position>| positions.into_iter().map(u64::from).collect();
        parts.into_iter().map(|(run, part)| (run, spans(part.members), spans(part.heads))).collect()
    }

    #[test]
    fn the_outermost_id_wins_and_strays_join_the_only_run() {
        let spans = [(1, 0, "outer"), (2, 1, ""), (3, 2, "inner"), (4, 9, "")];
        assert_eq!(runs(&spans), [("outer".into(), vec![1, 2, 3, 4], vec![])]);
    }

    #[test]
    fn two_runs_in_one_trace_leave_the_rest_to_the_trace() {
        let expected = [
            ("a".into(), vec![2, 4], vec![2]),
            ("ab".repeat(16), vec![1], vec![]),
            ("b".into(), vec![3], vec![3]),
        ];
        assert_eq!(runs(&[(1, 0, ""), (2, 1, "a"), (3, 1, "b"), (4, 2, "")]), expected);
    }

    #[test]
    fn a_cycle_is_one_run() {
        assert_eq!(
            runs(&[(1, 3, "y"), (2, 1, "x"), (3, 2, ""), (4, 3, "z")]),
            [("x".into(), vec![1, 2, 3, 4], vec![])]
        );
    }

    #[test]
    fn long_ids_stay_distinct_and_bounded() {
        let [a, b] = ["a", "b"].map(|last| bounded_id(&("é".repeat(400) + last)));
        assert_ne!(a, b);
        assert_eq!(bounded_id(&a), a);
    }
}
