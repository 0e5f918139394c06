//! The texts of a run, in which words and phrases are searched for.

use std::borrow::Cow;
use std::collections::VecDeque;

use rustc_hash::FxHashSet;
use serde_json::Value as Json;

use super::repeats::{self, Strings, Syntax};
use super::words;
use crate::analysis::Members;
use crate::chain::format::{LedgerRow, Note};
use crate::chain::{Kind, Record};
use crate::mask::Decoded;
use crate::model::Run;
use crate::otlp::numbers::{resource, scope, source};
use crate::otlp::{Attributes, Event, Log, Span, TraceId, Value, wire};
use crate::text::{json, without_blobs};

/// Stands for a word between two texts, so that no phrase runs from one into the next.
pub(super) const TEXT_END: &str = "\n";
/// A run with more text than this takes several documents, which bounds the indexer's memory.
const DOCUMENT_BYTES: usize = 1024 * 1024;

/// The distinct texts of a run. Each model call repeats the conversation, so lists of messages
/// are taken apart and each message is kept once.
#[derive(Default)]
pub struct Texts<'a> {
    seen: FxHashSet<Cow<'a, str>>,
    texts: Vec<Cow<'a, str>>,
    /// The latest lists of messages, without their closing brackets.
    lists: VecDeque<&'a str>,
    /// That of the latest span.
    trace: TraceId,
}

impl<'a> Texts<'a> {
    pub fn of(members: &'a Members) -> Self {
        /// Most spans bring a few texts that no other has.
        const TEXTS_OF_A_RECORD: usize = 8;
        let mut texts = Self::default();
        texts.seen.reserve(members.records.len() * TEXTS_OF_A_RECORD);
        members.records.iter().chain(&members.sources).for_each(|record| texts.add_record(record));
        if !members.records.is_empty() {
            texts.add(members.id.as_str().into());
        }
        texts
    }

    pub fn of_record(record: &'a Record) -> Self {
        let mut texts = Self::default();
        texts.add_record(record);
        texts
    }

    /// For a run whose records are not at hand, as in a bundle.
    pub fn of_run(run: &Run) -> Self {
        Self::of_data(&(&run.correlation_id, &run.steps, &run.notes, &run.resources))
    }

    /// The strings and numbers of anything that can be written as JSON.
    pub fn of_data(data: &impl serde::Serialize) -> Self {
        let mut texts = Self::default();
        let mut values: Vec<Json> = serde_json::to_value(data).into_iter().collect();
        while let Some(value) = values.pop() {
            match value {
                Json::Array(items) => values.extend(items.into_iter().rev()),
                Json::Object(members) => values.extend(members.into_values().rev()),
                scalar => texts.add(json::scalar(&scalar).unwrap_or_default().into()),
            }
        }
        texts
    }

    pub fn add_record(&mut self, record: &'a Record) {
        let Some(body) = record.body() else { return };
        match record.kind() {
            Kind::Span => {
                let span = Span::read(body);
                [span.name, span.status_message].into_iter().for_each(|text| self.add(text));
                if std::mem::replace(&mut self.trace, span.trace_id) != span.trace_id {
                    self.add(hex::encode(span.trace_id).into());
                }
                self.add_attributes(&span.attributes);
                span.events.into_iter().for_each(|event| self.add_event(event));
                self.add_value(Value::Text(span.trace_state));
                span.link_attributes.iter().for_each(|attributes| self.add_attributes(attributes));
            }
            Kind::Log => self.add_event(Log::read(body).event),
            Kind::Source => {
                self.add_attributes(&Attributes::read(
                    wire::last(body, source::RESOURCE),
                    resource::ATTRIBUTES,
                ));
                self.add_attributes(&Attributes::read(
                    wire::last(body, source::SCOPE),
                    scope::ATTRIBUTES,
                ));
            }
            Kind::LedgerRow => {
                let row: LedgerRow = record.message(Kind::LedgerRow).unwrap_or_default();
                let texts = [
                    row.id,
                    row.kind,
                    row.subject,
                    row.amount,
                    row.currency,
                    row.idempotency_key,
                    row.correlation_id,
                ];
                texts.into_iter().chain(row.references).for_each(|text| self.add(text.into()));
            }
            Kind::Note => {
                let note: Note = record.message(Kind::Note).unwrap_or_default();
                [note.text, note.verdict, note.author, note.assignee]
                    .into_iter()
                    .for_each(|text| self.add(text.into()));
            }
            _ => {}
        }
    }

    fn add_event(&mut self, event: Event<'a>) {
        self.add_attributes(&event.attributes);
        self.add_value(event.body);
        self.add(event.name);
    }

    fn add_attributes(&mut self, attributes: &Attributes<'a>) {
        attributes.iter().for_each(|(_, value)| self.add_value(value));
    }

    fn add_value(&mut self, value: Value<'a>) {
        match value {
            Value::Array(_) | Value::Map(_) => self.add(value.to_json().to_string().into()),
            Value::Bytes(bytes) => self.add(str::from_utf8(bytes).unwrap_or_default().into()),
            scalar => match scalar.text() {
                Some(Cow::Borrowed(list)) if list.starts_with("[{") => self.add_list(list),
                text => self.add(text.unwrap_or_default()),
            },
        }
    }

    /// A conversation usually starts with all of the one before, which need not be cut up again.
    fn add_list(&mut self, list: &'a str) {
        const REMEMBERED: usize = 4;
        let known = self
            .lists
            .iter()
            .filter(|before| list.starts_with(**before))
            .map(|before| before.len())
            .max();
        repeats::items(list, known.unwrap_or(1)).for_each(|item| self.add(item.into()));
        self.lists.truncate(REMEMBERED - 1);
        if let Some(open) = list.strip_suffix(']')
            && open.ends_with('}')
        {
            self.lists.push_front(open);
        }
    }

    fn add(&mut self, text: Cow<'a, str>) {
        if !text.is_empty() && self.seen.insert(text.clone()) {
            self.texts.push(text);
        }
    }

    /// Each text with its escapes decoded and its embedded files left out.
    pub fn readable(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.texts.iter().flat_map(|text| readings(text, Syntax::of(text)))
    }

    /// The words, with a space before and after each.
    pub(super) fn documents(&self) -> Vec<String> {
        let mut documents = Vec::<Vec<u8>>::new();
        let mut strings = Strings::default();
        for text in &self.texts {
            let syntax = Syntax::of(text);
            strings.without_repeats(text, syntax, |piece| {
                for reading in readings(piece, syntax) {
                    if documents.last().is_none_or(|last| last.len() > DOCUMENT_BYTES) {
                        documents.push(Vec::from(b" "));
                    }
                    let last = documents.len() - 1;
                    words::append(&reading, &mut documents[last]);
                    documents[last].extend(TEXT_END.bytes().chain(*b" "));
                }
            });
        }
        documents
            .into_iter()
            .map(|words| String::from_utf8(words).expect("words are text"))
            .collect()
    }
}

fn readings(text: &str, syntax: Syntax) -> impl Iterator<Item = Cow<'_, str>> {
    let written = without_blobs(text);
    let plain = match json::unescape(&written) {
        Cow::Borrowed(_) => None,
        Cow::Owned(plain) => Some(Cow::Owned(plain)),
    };
    // In prose a backslash is itself, as in `C:\new`, so both readings are kept.
    let is_wanted = plain.as_ref().is_none_or(|plain| syntax == Syntax::Prose && *plain != written);
    let in_url = written
        .contains('%')
        .then(|| Decoded::new(&written).text.into_owned())
        .filter(|decoded| *decoded != **plain.as_ref().unwrap_or(&written));
    plain.into_iter().chain(is_wanted.then_some(written)).chain(in_url.map(Cow::Owned))
}
