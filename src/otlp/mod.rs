//! Reads OTLP's protobuf in place. No I/O.
//!
//! The chain stores the bytes that were sent, so items are sliced rather than decoded. This also
//! keeps one string that is not UTF-8 from spoiling its message, as it would with prost.

mod canonical;
mod item;
pub mod numbers;
pub mod outgoing;
mod shape;
mod value;
pub mod wire;

pub use canonical::{canonical, same_content};
pub use item::{Event, Log, Resource, Span, SpanId, SpanKind, TraceId, end_of_span, ids_of};
pub use shape::{Shape, check};
pub use value::{Attributes, Value};
