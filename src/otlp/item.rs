//! Spans, logs and resources, borrowed from their bytes.

use std::borrow::Cow;

use super::numbers::{
    event, link, log, map, resource, scope, span, span_kind, status, status_code,
};
use super::value::lossy;
use super::wire::{self, Payload};
use super::{Attributes, Shape, Value};

/// The id of a trace.
pub type TraceId = [u8; 16];
/// The id of a span within its trace.
pub type SpanId = [u8; 8];

/// An id of another length, or of all zeros, is no id.
fn id<const N: usize>(bytes: &[u8]) -> Option<[u8; N]> {
    bytes.try_into().ok().filter(|id| *id != [0; N])
}

/// The trace and span id of a span or log, without reading the rest of it.
pub fn ids_of(item: &[u8], shape: Shape) -> (Option<TraceId>, Option<SpanId>) {
    let (trace_field, span_field) = match shape {
        Shape::Log => (log::TRACE_ID, log::SPAN_ID),
        Shape::Link => (link::TRACE_ID, link::SPAN_ID),
        _ => (span::TRACE_ID, span::SPAN_ID),
    };
    wire::fields(item).fold((None, None), |(trace, span), field| match field.payload {
        Payload::Bytes(bytes) if field.number == trace_field => (id(bytes), span),
        Payload::Bytes(bytes) if field.number == span_field => (trace, id(bytes)),
        _ => (trace, span),
    })
}

/// The side of a call or a message that a span stands for. An unspecified kind is `Internal`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SpanKind {
    #[default]
    Internal,
    Server,
    Client,
    Producer,
    Consumer,
}

/// A received span, borrowed from its bytes.
#[derive(Debug, Default)]
pub struct Span<'a> {
    pub trace_id: TraceId,
    pub span_id: SpanId,
    pub parent_id: Option<SpanId>,
    /// The sender says that the parent is in another process.
    pub has_remote_parent: bool,
    pub name: Cow<'a, str>,
    pub kind: SpanKind,
    pub start: u64,
    pub end: u64,
    pub attributes: Attributes<'a>,
    pub events: Vec<Event<'a>>,
    pub links: Vec<(TraceId, SpanId)>,
    pub link_attributes: Vec<Attributes<'a>>,
    pub trace_state: &'a [u8],
    /// Attributes, events and links that the sender's own limits left out.
    pub dropped: u64,
    /// How many of those are attributes, and how many are events.
    pub dropped_attributes: u64,
    pub dropped_events: u64,
    /// `None` while the status is unset, as it is on most successful spans.
    pub succeeded: Option<bool>,
    pub status_message: Cow<'a, str>,
}

impl<'a> Span<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        const REMOTE_PARENT: u32 = 0x200;
        let mut span = Self::default();
        for field in wire::fields(bytes) {
            match (field.number, field.payload) {
                (span::TRACE_ID, Payload::Bytes(bytes)) => {
                    span.trace_id = id(bytes).unwrap_or_default()
                }
                (span::SPAN_ID, Payload::Bytes(bytes)) => {
                    span.span_id = id(bytes).unwrap_or_default()
                }
                (span::TRACE_STATE, Payload::Bytes(state)) => span.trace_state = state,
                (span::PARENT_SPAN_ID, Payload::Bytes(bytes)) => span.parent_id = id(bytes),
                (span::NAME, Payload::Bytes(name)) => span.name = lossy(name),
                (span::KIND, Payload::Varint(span_kind::SERVER)) => span.kind = SpanKind::Server,
                (span::KIND, Payload::Varint(span_kind::CLIENT)) => span.kind = SpanKind::Client,
                (span::KIND, Payload::Varint(span_kind::PRODUCER)) => {
                    span.kind = SpanKind::Producer
                }
                (span::KIND, Payload::Varint(span_kind::CONSUMER)) => {
                    span.kind = SpanKind::Consumer
                }
                (span::START_TIME, Payload::Fixed64(time)) => span.start = time,
                (span::END_TIME, Payload::Fixed64(time)) => span.end = time,
                (span::ATTRIBUTES, Payload::Bytes(pair)) => span.attributes.push(pair),
                (span::DROPPED_ATTRIBUTES, Payload::Varint(count)) => {
                    span.dropped = span.dropped.saturating_add(count);
                    span.dropped_attributes = count;
                }
                (span::DROPPED_LINKS, Payload::Varint(count)) => {
                    span.dropped = span.dropped.saturating_add(count)
                }
                (span::DROPPED_EVENTS, Payload::Varint(count)) => {
                    span.dropped = span.dropped.saturating_add(count);
                    span.dropped_events = count;
                }
                (span::EVENTS, Payload::Bytes(event)) => span.events.push(Event::read(event)),
                (span::LINKS, Payload::Bytes(link)) => {
                    let (trace, linked) = ids_of(link, Shape::Link);
                    span.links.extend(trace.zip(linked));
                    span.link_attributes.push(Attributes::read(link, link::ATTRIBUTES));
                }
                (span::STATUS, Payload::Bytes(status)) => span.read_status(status),
                (span::FLAGS, Payload::Fixed32(flags)) => {
                    span.has_remote_parent = flags & REMOTE_PARENT != 0
                }
                _ => {}
            }
        }
        span
    }

    fn read_status(&mut self, status: &'a [u8]) {
        for field in wire::fields(status) {
            match (field.number, field.payload) {
                (status::MESSAGE, Payload::Bytes(message)) => self.status_message = lossy(message),
                (status::CODE, Payload::Varint(code @ (status_code::OK | status_code::ERROR))) => {
                    self.succeeded = Some(code == status_code::OK)
                }
                _ => {}
            }
        }
    }
}

/// A span's event, or a log record seen as one.
#[derive(Clone, Debug, Default)]
pub struct Event<'a> {
    pub time: u64,
    pub name: Cow<'a, str>,
    pub attributes: Attributes<'a>,
    /// Only log records have one.
    pub body: Value<'a>,
}

impl<'a> Event<'a> {
    fn read(bytes: &'a [u8]) -> Self {
        let mut event = Self::default();
        for field in wire::fields(bytes) {
            match (field.number, field.payload) {
                (event::TIME, Payload::Fixed64(time)) => event.time = time,
                (event::NAME, Payload::Bytes(name)) => event.name = lossy(name),
                (event::ATTRIBUTES, Payload::Bytes(pair)) => event.attributes.push(pair),
                _ => {}
            }
        }
        event
    }

    /// Its attributes, and the members of its body: senders use either for an event's data.
    pub fn data(&self) -> Cow<'_, Attributes<'a>> {
        match self.body {
            Value::Map(map) => Cow::Owned(self.attributes.or(&Attributes::read(map, map::VALUES))),
            _ => Cow::Borrowed(&self.attributes),
        }
    }
}

/// A received log record, borrowed from its bytes.
#[derive(Debug, Default)]
pub struct Log<'a> {
    pub trace_id: Option<TraceId>,
    pub span_id: Option<SpanId>,
    pub observed: u64,
    pub severity: u64,
    pub severity_text: Cow<'a, str>,
    /// Its time is the observed time if the sender gave no other.
    pub event: Event<'a>,
}

impl<'a> Log<'a> {
    pub fn read(bytes: &'a [u8]) -> Self {
        let mut log = Self::default();
        for field in wire::fields(bytes) {
            match (field.number, field.payload) {
                (log::TIME, Payload::Fixed64(time)) => log.event.time = time,
                (log::SEVERITY_NUMBER, Payload::Varint(severity)) => log.severity = severity,
                (log::SEVERITY_TEXT, Payload::Bytes(text)) => log.severity_text = lossy(text),
                (log::BODY, Payload::Bytes(body)) => log.event.body = Value::read(body),
                (log::ATTRIBUTES, Payload::Bytes(pair)) => log.event.attributes.push(pair),
                (log::TRACE_ID, Payload::Bytes(bytes)) => log.trace_id = id(bytes),
                (log::SPAN_ID, Payload::Bytes(bytes)) => log.span_id = id(bytes),
                (log::OBSERVED_TIME, Payload::Fixed64(time)) => log.observed = time,
                (log::EVENT_NAME, Payload::Bytes(name)) => log.event.name = lossy(name),
                _ => {}
            }
        }
        if log.event.time == 0 {
            log.event.time = log.observed;
        }
        if log.event.name.is_empty() {
            log.event.name = log.event.attributes.text(&["event.name"]).unwrap_or_default();
        }
        log
    }

    pub fn is_error(&self) -> bool {
        const SEVERITY_ERROR: u64 = 17;
        self.severity >= SEVERITY_ERROR
    }
}

/// The process and instrumentation that an item came from.
#[derive(Debug, Default)]
pub struct Resource<'a> {
    pub attributes: Attributes<'a>,
    pub scope: Cow<'a, str>,
}

impl<'a> Resource<'a> {
    pub fn read(resource: &'a [u8], scope: &'a [u8]) -> Self {
        Self {
            attributes: Attributes::read(resource, resource::ATTRIBUTES),
            scope: lossy(wire::last(scope, scope::NAME)),
        }
    }
}

/// When a span ended, without reading the rest of it. 0 if that is not known.
pub fn end_of_span(span: &[u8]) -> u64 {
    #[derive(prost::Message)]
    struct End {
        #[prost(fixed64, tag = "8")]
        time: u64,
    }
    <End as prost::Message>::decode(span).map_or(0, |end| end.time)
}
