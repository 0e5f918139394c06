//! The pages that the reader shows: one step, a run's whole answer, a report, or the help.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::document::{Document, Starts};
use super::keys::{self, Screens};
use super::opened::OpenedRun;
use super::reports::Report;
use super::theme::{self, TextStyle};
use crate::model::{Message, ModelCall, Part, Step, StepKind};
use crate::present;
use crate::text::{count, duration, json};

/// The subject of a reader screen.
#[derive(Clone)]
pub enum Page {
    Step(Arc<OpenedRun>, usize),
    Answer(Arc<OpenedRun>),
    Report(Report),
    Help(Screens),
}

impl Page {
    pub fn title(&self) -> String {
        match self {
            Self::Step(opened, step) => present::step_title(&opened.run.steps[*step]),
            Self::Answer(_) => "Answer".to_owned(),
            Self::Report(report) => report.title().to_owned(),
            Self::Help(_) => "Help".to_owned(),
        }
    }
}

/// `place` has the facts about its record.
pub fn step(document: &mut Document, opened: &OpenedRun, at: usize, place: &[(&str, String)]) {
    content(document, opened, at);
    details(document, opened, at, place);
}

pub fn preview(opened: &OpenedRun, at: usize, width: u16, height: u16) -> Document {
    let mut document = Document::new(width, height.into());
    content(&mut document, opened, at);
    document
}

fn fact(document: &mut Document, depth: usize, label: &str, text: Option<&str>) {
    if let Some(text) = text
        && !text.is_empty()
    {
        document.text(depth, &format!("{label:9}"), TextStyle::Label, text);
    }
}

/// What the step is about.
fn content(document: &mut Document, opened: &OpenedRun, at: usize) {
    let run = &opened.run;
    let step = &opened.run.steps[at];
    let took =
        step.length().map(|length| format!(", took {}", duration(length))).unwrap_or_default();
    let service =
        step.service.as_ref().map(|service| format!(", in {service}")).unwrap_or_default();
    document.text(0, &format!("{:9}", step.kind.name()), TextStyle::Label, &step.name);
    fact(document, 0, "result", Some(&format!("{}{took}{service}", step.result)));
    fact(document, 0, "started", step.start.map(|start| start.to_string()).as_deref());
    let earlier =
        step.retry_of.as_deref().and_then(|id| opened.step(id)).map(|earlier| &run.steps[earlier]);
    fact(
        document,
        0,
        "retry of",
        earlier
            .map(|earlier| {
                format!(
                    "{} at {}",
                    present::step_title(earlier),
                    present::offset(run, earlier).unwrap_or_default()
                )
            })
            .as_deref(),
    );
    fact(document, 0, "guess", step.guess.then_some("placed here by time or order, not by an id"));
    let action = run.actions.iter().find(|action| action.step == step.id);
    fact(document, 0, "basis", action.map(|action| action.basis.as_str()));
    let effect = run.ledger.iter().find(|effect| effect.step == step.id);
    fact(document, 0, "basis", effect.map(|effect| effect.basis.as_str()));
    let passed_over = run.passed_over.iter().find(|call| call.step == step.id);
    fact(document, 0, "no effect", passed_over.map(|call| call.reason.as_str()));
    let has_content = step.text.is_some() || step.call.is_some() || step.params.is_some();
    if !has_content {
        fact(document, 0, "summary", Some(&step.summary));
    }
    for finding in run
        .findings
        .iter()
        .filter(|finding| opened.is_evidence[at] && finding.steps.contains(&step.id))
    {
        document.text(0, &finding.rule, theme::severity(finding.severity), &finding.summary);
    }
    if let Some(error) = &step.error {
        document.text(0, "Error    ", TextStyle::Bad, error);
    }
    if let Some(text) = &step.text {
        document.text(0, "Text     ", TextStyle::Strong, text);
    }
    if let Some(call) = &step.call {
        conversation(document, call);
    }
    if let Some(params) = &step.params {
        document.json(0, "Arguments", params);
    }
    if let Some(response) = &step.response {
        document.json(0, "Result   ", response);
    }
    if document.is_preview() && !has_content {
        step.attributes
            .iter()
            .take(64)
            .for_each(|(name, value)| document.folded_json(0, &format!("{name}:"), value));
    }
}

fn conversation(document: &mut Document, call: &ModelCall) {
    let tokens = [("in", call.input_tokens), ("out", call.output_tokens)]
        .map(|(way, tokens)| Some(format!("{} {way}", tokens?)));
    fact(document, 0, "tokens", Some(&tokens.into_iter().flatten().collect::<Vec<_>>().join(", ")));
    let told = match call.repeated {
        0 => "The model was told".to_owned(),
        repeated => {
            format!("New since the previous call, after {}", count(repeated, "earlier message"))
        }
    };
    for (heading, messages) in [(told.as_str(), &call.input), ("It answered", &call.output)] {
        if !messages.is_empty() {
            document.section(0, heading, TextStyle::Strong, Starts::Open, |document| {
                messages.iter().for_each(|said| message(document, said))
            });
        }
    }
    if call.input.is_empty() && call.output.is_empty() {
        fact(document, 0, "messages", Some("the instrumentation did not record them"));
    }
}

fn message(document: &mut Document, Message { role, parts }: &Message) {
    for part in parts {
        match part {
            _ if document.is_full() => break,
            Part::Text { content } => {
                document.text(1, &format!("{role}:"), TextStyle::Label, content)
            }
            Part::Reasoning { content } => {
                document.text(1, &format!("{role} reasons:"), TextStyle::Label, content)
            }
            Part::ToolCall { name, arguments, .. } => {
                document.json(1, &format!("{role} calls {name}:"), arguments)
            }
            Part::ToolResult { name, response, .. } => {
                document.json(1, &format!("{} returns:", name.as_ref().unwrap_or(role)), response);
            }
            Part::Other { kind } => {
                document.text(1, &format!("{role}:"), TextStyle::Label, &format!("[{kind}]"))
            }
        }
    }
}

/// All else that was recorded with the step.
fn details(document: &mut Document, opened: &OpenedRun, at: usize, place: &[(&str, String)]) {
    let run = &opened.run;
    let step = &opened.run.steps[at];
    let logs: Vec<&Step> = run
        .steps
        .iter()
        .filter(|log| log.kind == StepKind::Log && log.parent.as_ref() == Some(&step.id))
        .collect();
    if !logs.is_empty() {
        let starts = if logs.iter().all(|log| log.folded) { Starts::Folded } else { Starts::Open };
        document.section(0, "Logs", TextStyle::Strong, starts, |document| {
            logs.iter().for_each(|log| {
                document.text(
                    1,
                    &format!("{}:", log.name),
                    theme::step(log).1,
                    log.text.as_deref().unwrap_or_default(),
                )
            });
        });
    }
    for event in &step.events {
        document.section(
            0,
            &format!("Event {}", event.name),
            TextStyle::Strong,
            Starts::Open,
            |document| attributes(document, &event.attributes),
        );
    }
    let has_content = step.call.is_some() || step.params.is_some();
    let resource = step.resource.and_then(|resource| run.resources.get(resource));
    let attributes_start = if has_content { Starts::Folded } else { Starts::Open };
    for (heading, members, starts) in [
        ("Attributes", Some(&step.attributes), attributes_start),
        ("Resource", resource, Starts::Folded),
    ] {
        if let Some(members) = members.filter(|members| !members.is_empty()) {
            document.section(0, heading, TextStyle::Strong, starts, |document| {
                attributes(document, members)
            });
        }
    }
    document.section(0, "In the chain", TextStyle::Strong, Starts::Open, |document| {
        place.iter().for_each(|(label, text)| fact(document, 1, label, Some(text)));
        fact(document, 1, "trace", step.trace_id.as_deref());
        fact(document, 1, "span", step.span_id.as_deref());
        step.links.iter().for_each(|link| fact(document, 1, "links to", Some(link)));
        fact(document, 1, "run", Some(&present::records(run)));
    });
}

fn attributes(document: &mut Document, members: &Map<String, Value>) {
    for (name, value) in members {
        let inner = value.as_str().and_then(json::structure);
        document.folded_json(1, &format!("{name}:"), inner.as_ref().unwrap_or(value));
    }
}

pub fn answer(document: &mut Document, OpenedRun { run, answer, .. }: &OpenedRun) {
    fact(document, 0, "Run", Some(&run.correlation_id));
    run.problems
        .iter()
        .for_each(|problem| document.text(0, "NOT VERIFIED", TextStyle::Bad, problem));
    for (label, text) in [
        ("Status", Some(run.status.label(run.sealed).to_owned())),
        ("Erasure", run.erasure.as_ref().map(present::erasure)),
        ("Started", present::period(run)),
        ("Changed", Some(answer.changed.clone())),
        ("Persisted", Some(answer.persisted.clone())),
        ("Fix owner", answer.owner.clone()),
        ("For", present::who(run)),
        ("Review", present::review(run)),
        ("Records", Some(present::records(run))),
        ("Chained", present::time_of_chaining(run)),
        ("Dated", present::dating(run)),
        ("Model", present::usage(run)),
    ] {
        fact(document, 0, label, text.as_deref());
    }
    for finding in &run.findings {
        let owner =
            finding.owner.as_ref().map(|owner| format!(" Owner: {owner}.")).unwrap_or_default();
        document.text(
            0,
            &format!("{} ({})", finding.rule, finding.label()),
            theme::severity(finding.severity),
            &format!("{}{owner}", finding.summary),
        );
    }
    for effect in &run.ledger {
        let id = effect.id.as_ref().map(|id| format!("{id}: ")).unwrap_or_default();
        fact(
            document,
            0,
            "Effect",
            Some(&format!(
                "{id}{}, {} ({}: {})",
                effect.describe(),
                present::effect_state(effect),
                effect.evidence,
                effect.basis
            )),
        );
    }
    run.notes.iter().for_each(|note| fact(document, 0, "Note", Some(&present::note(note))));
    fact(document, 0, "Prompt", run.prompt.as_deref());
    fact(document, 0, "Reply", run.reply.as_deref());
}

pub fn help(document: &mut Document, screen: Screens) {
    const SEARCH: [(&str, &str); 8] = [
        ("kettle ORD-7", "Runs with all of these, in any case, with or without accents"),
        ("\"card declined\"", "These words in a row"),
        ("refund -partial", "Without a word"),
        ("charge OR refund", "Either"),
        ("refun*", "The start of a word"),
        ("status:failed", "Also run: finding: tool: model: service: user: session: subject:"),
        ("is:open", "Also is:health-check cause: owner: verdict: assignee:"),
        ("tool:issue_*", "The start of a field's value"),
    ];
    const SYMBOLS: [(&str, &str); 6] = [
        ("+ ●", "In a list: it is new since you last looked; it is picked"),
        ("» «", "The prompt and the reply"),
        ("• → ◆", "An action, a downstream call, an effect"),
        ("§", "An approval, a limit or a cancellation"),
        ("✗ ?", "It failed; its outcome is unknown"),
        ("! *", "A finding names it; it matches the search"),
    ];
    let keys: Vec<(&str, &str)> =
        keys::of_screen(screen).map(|binding| (binding.keys, binding.help)).collect();
    for (heading, entries) in [("Keys", &keys[..]), ("Search", &SEARCH), ("Symbols", &SYMBOLS)] {
        let width = entries.iter().map(|(entry, _)| entry.chars().count()).max().unwrap_or(0);
        document.section(0, heading, TextStyle::Strong, Starts::Open, |document| {
            entries.iter().for_each(|(entry, meaning)| {
                document.text(1, &format!("{entry:width$} "), TextStyle::Label, meaning)
            });
        });
    }
}
