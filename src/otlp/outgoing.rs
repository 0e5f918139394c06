//! Spans of our own making, for scenarios and the example agent.

use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue, any_value};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1 as trace;
use prost::Message;
use serde_json::{Value, json};
pub use trace::span::SpanKind as Kind;

use crate::text::{Time, json::plain};

/// Where in a trace a span is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Place {
    pub trace: u128,
    pub span: u64,
}

impl Place {
    /// Above the root of a new trace.
    pub fn new_trace() -> Self {
        Self { trace: fastrand::u128(1..), span: 0 }
    }

    /// Reads a W3C `traceparent`.
    pub fn read(header: &str) -> Option<Self> {
        let mut parts = header.split('-').skip(1);
        let trace = u128::from_str_radix(parts.next()?, 16).ok().filter(|&trace| trace != 0)?;
        Some(Self { trace, span: u64::from_str_radix(parts.next()?, 16).ok()? })
    }

    pub fn traceparent(self) -> String {
        format!("00-{:032x}-{:016x}-01", self.trace, self.span)
    }

    /// Begins a span under it, now. Null attributes are left out.
    pub fn begin(self, name: &str, kind: Kind, attributes: Value) -> Span {
        let place = Self { trace: self.trace, span: fastrand::u64(1..) };
        let raw = trace::Span {
            trace_id: self.trace.to_be_bytes().into(),
            span_id: place.span.to_be_bytes().into(),
            parent_span_id: if self.span == 0 {
                Vec::new()
            } else {
                self.span.to_be_bytes().into()
            },
            name: name.to_owned(),
            kind: kind.into(),
            start_time_unix_nano: Time::now().0,
            attributes: pairs(attributes),
            ..Default::default()
        };
        Span { place, raw }
    }

    /// Begins the span of one exchange with an agent. [`Span::replied`] adds the answer.
    pub fn begin_turn(self, name: &str, said: &str) -> Span {
        let attributes = json!({"gen_ai.operation.name": "invoke_agent", "gen_ai.input.messages": message("user", said)});
        self.begin(name, Kind::Internal, attributes)
    }
}

/// A span of our own that has begun and is not yet sent.
pub struct Span {
    pub place: Place,
    raw: trace::Span,
}

impl Span {
    pub fn set(&mut self, attributes: Value) {
        self.raw.attributes.extend(pairs(attributes));
    }

    pub fn begin_again(&mut self) {
        self.raw.start_time_unix_nano = Time::now().0;
    }

    pub fn replied(&mut self, reply: &str) {
        self.set(json!({"gen_ai.output.messages": message("assistant", reply)}));
    }

    pub fn event(&mut self, name: &str, time: Time, attributes: Value) {
        let name = name.to_owned();
        let attributes = pairs(attributes);
        self.raw.events.push(trace::span::Event {
            name,
            time_unix_nano: time.0,
            attributes,
            ..Default::default()
        });
    }

    pub fn fail(&mut self, message: &str) {
        self.raw.status = Some(trace::Status {
            code: trace::status::StatusCode::Error.into(),
            message: message.to_owned(),
        });
    }

    /// Ends it now, as an OTLP request. Such requests can be joined end to end.
    pub fn end(self, resource: Value) -> Vec<u8> {
        let start = Time(self.raw.start_time_unix_nano);
        self.dated(start..Time::now(), resource)
    }

    /// The same for a span that is said to have taken this period.
    pub fn dated(mut self, period: std::ops::Range<Time>, resource: Value) -> Vec<u8> {
        (self.raw.start_time_unix_nano, self.raw.end_time_unix_nano) =
            (period.start.0, period.end.0);
        let group = trace::ResourceSpans {
            resource: Some(Resource { attributes: pairs(resource), ..Default::default() }),
            scope_spans: vec![trace::ScopeSpans { spans: vec![self.raw], ..Default::default() }],
            ..Default::default()
        };
        trace::TracesData { resource_spans: vec![group] }.encode_to_vec()
    }
}

/// The value of an attribute that holds one message.
pub fn message(role: &str, text: &str) -> String {
    json!([{"role": role, "parts": [{"type": "text", "content": text}]}]).to_string()
}

fn pairs(attributes: Value) -> Vec<KeyValue> {
    let pair = |(key, value): (&String, &Value)| {
        let text = || any_value::Value::StringValue(plain(value).into_owned());
        let value = Some(AnyValue {
            value: Some(value.as_i64().map_or_else(text, any_value::Value::IntValue)),
        });
        KeyValue { key: key.clone(), value, ..Default::default() }
    };
    attributes
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(_, value)| !value.is_null())
        .map(pair)
        .collect()
}
