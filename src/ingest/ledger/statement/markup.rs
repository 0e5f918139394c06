//! Reads XML, and the SGML of OFX 1, as tags and the texts between them.

use anyhow::{Context, Result};
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;

use crate::ingest::ledger::input::Input;

/// A tag, by its name without any prefix.
pub enum Tag<'t> {
    /// With its `Ccy`, the only attribute that a statement has.
    Start(&'t str, Option<&'t str>),
    End(&'t str),
}

/// Gives `visit` each tag, with the text before it and its line. End tags may be lacking, and it
/// is for `visit` to mind. It gives true where an entry ends.
pub fn walk(
    input: &mut Input,
    mut visit: impl FnMut(&str, Tag, u64) -> Result<bool>,
) -> Result<()> {
    let (reader, allowance) = input.reader()?;
    let mut reader = quick_xml::Reader::from_reader(reader);
    let settings = reader.config_mut();
    (settings.check_end_names, settings.allow_unmatched_ends) = (false, true);
    (settings.allow_dangling_amp, settings.expand_empty_elements) = (true, true);
    let (mut buffer, mut text, mut line) = (Vec::new(), String::new(), 1);
    loop {
        buffer.clear();
        let event = reader.read_event_into(&mut buffer).with_context(|| format!("line {line}"))?;
        line += event.matches('\n').count() as u64;
        let visited = match &event {
            Event::Start(tag) => {
                let currency = tag.try_get_attribute("Ccy").ok().flatten();
                visit(
                    text.trim(),
                    Tag::Start(tag.local_name().as_ref(), currency.as_ref().map(|it| &*it.value)),
                    line,
                )
            }
            Event::End(tag) => visit(text.trim(), Tag::End(tag.local_name().as_ref()), line),
            Event::Eof => return Ok(()),
            Event::Text(_) | Event::CData(_) => {
                text.push_str(&event);
                continue;
            }
            Event::GeneralRef(name) => {
                text.extend(name.resolve_char_ref().ok().flatten());
                text.push_str(resolve_xml_entity(name).unwrap_or_default());
                continue;
            }
            _ => continue,
        };
        if visited? {
            allowance.renew();
        }
        text.clear();
    }
}
