//! A row for each run, which a spreadsheet opens correctly and never runs.

use std::borrow::Cow;
use std::fs::File;
use std::io::{BufWriter, Write};

use anyhow::Result;

use super::Sink;
use crate::audit::{AuditLog, Loaded};
use crate::mask::Masker;
use crate::model::Run;
use crate::present::{self, Answer};
use crate::text::{json, visible_lines};

/// Excel cuts a cell at 32,767 UTF-16 units, and moves the rest into other rows.
const CELL_UNITS: usize = 32_000;

type Column = (&'static str, fn(&Run, &Answer) -> Option<String>);

const COLUMNS: &[Column] = &[
    ("correlation_id", |run, _| Some(run.correlation_id.clone())),
    ("status", |run, _| Some(run.status.to_string())),
    ("start", |run, _| Some(run.timestamps.start?.to_string())),
    ("end", |run, _| Some(run.timestamps.end?.to_string())),
    ("changed", |_, answer| Some(answer.changed.clone())),
    ("persisted", |_, answer| Some(answer.persisted.clone())),
    ("owner", |_, answer| answer.owner.clone()),
    ("findings", |run, _| {
        lines(&run.findings, |found| {
            format!("{} ({}): {}", found.rule, found.label(), found.summary)
        })
    }),
    ("prompt", |run, _| run.prompt.clone()),
    ("prompt_hash", |run, _| run.prompt_hash.clone()),
    ("reply", |run, _| run.reply.clone()),
    ("llm_model", |run, _| run.llm_model.clone()),
    ("llm_calls", |run, _| Some(run.llm_calls?.to_string())),
    ("input_tokens", |run, _| Some(run.input_tokens?.to_string())),
    ("output_tokens", |run, _| Some(run.output_tokens?.to_string())),
    ("actions", |run, _| {
        lines(&run.actions, |action| {
            format!("{} {}: {}", action.name, json::plain(&action.params), action.result)
        })
    }),
    ("ledger", |run, _| {
        lines(&run.ledger, |effect| {
            format!("{}: {} ({})", effect.describe(), effect.state, effect.evidence)
        })
    }),
    ("notes", |run, _| lines(&run.notes, present::note)),
    ("erasure", |run, _| run.erasure.as_ref().map(present::erasure)),
    ("sealed", |run, _| Some(run.sealed.to_string())),
    ("verified", |run, _| Some(run.verified.to_string())),
    ("verdict", |run, _| run.verdict.clone()),
    ("assignee", |run, _| run.assignee.clone()),
    ("open", |run, _| Some(run.open.to_string())),
    ("chained", |run, _| Some(run.chained?.last.to_string())),
    ("existed_by", |run, _| Some(run.chained?.existed_by?.to_string())),
    ("late", |run, _| Some(run.chained?.late.to_string())),
];

fn lines<T>(items: &[T], line: impl Fn(&T) -> String) -> Option<String> {
    Some(items.iter().map(line).collect::<Vec<_>>().join("\n"))
}

/// An export as CSV that is being written, with a row for each run.
pub(super) struct Sheet(csv::Writer<BufWriter<File>>);

impl Sheet {
    pub fn new(out: BufWriter<File>) -> Result<Self> {
        spreadsheet(out, COLUMNS.iter().map(|(header, _)| *header)).map(Self)
    }
}

/// Begins a file with its header.
pub(super) fn spreadsheet<W: Write>(
    mut out: W,
    header: impl IntoIterator<Item = &'static str>,
) -> Result<csv::Writer<W>> {
    // Without a byte order mark Excel takes UTF-8 for the local code page.
    out.write_all("\u{feff}".as_bytes())?;
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
    writer.write_record(header)?;
    Ok(writer)
}

impl Sink for Sheet {
    fn add(&mut self, _: &AuditLog, Loaded { run, .. }: &Loaded, _: Option<&Masker>) -> Result<()> {
        let answer = present::answer(run);
        Ok(self.0.write_record(
            COLUMNS.iter().map(|(_, value)| cell(&value(run, &answer).unwrap_or_default())),
        )?)
    }

    fn finish(mut self: Box<Self>, _: &AuditLog) -> Result<()> {
        Ok(self.0.flush()?)
    }
}

/// An apostrophe makes text of what would be a formula. Where the list separator is a semicolon, a
/// spreadsheet starts a new cell after each one, and after each line break too.
pub(super) fn cell(text: &str) -> String {
    let mut cell = String::new();
    let mut units = 0;
    let mut may_start = true;
    let text = text
        .contains("\r\n")
        .then(|| text.replace("\r\n", "\n"))
        .map_or(Cow::Borrowed(text), Cow::Owned);
    for c in visible_lines(&text).join("\n").chars() {
        if may_start && "=+-@＝＋－＠".contains(c) {
            cell.push('\'');
            units += 1;
        }
        may_start = matches!(c, ';' | '\n') || (may_start && (c == '"' || c.is_whitespace()));
        cell.push(c);
        units += c.len_utf16();
        if units >= CELL_UNITS {
            return cell + "… [cut; the jsonl format has all of it]";
        }
    }
    cell
}
