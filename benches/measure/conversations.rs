//! Real models' conversations, in which each model call repeats the instructions, the tools and
//! all that was said. They are read from the folder in `RUNPROOF_TEST_TRANSCRIPTS`.

use serde_json::{Value, json};

use crate::ingest::{self, USUAL_CONNECTIONS};
use crate::support::dialogue::{Dialogue, Runs};
use crate::support::telemetry::Span;
use crate::support::{Sandbox, list, transcripts};
use crate::workload::Workload;
use crate::{describe, report};

/// A new conversation begins this often, so that many are under way at once.
const APART_MILLIS: i64 = 150;
const SPANS_IN_REQUEST: usize = 128;

pub fn measure() {
    if std::env::var_os("RUNPROOF_TEST_TRANSCRIPTS").is_none() {
        let why = "left out, since RUNPROOF_TEST_TRANSCRIPTS is not set";
        return report("Conversations", why.to_owned());
    }
    let mut all = transcripts();
    fastrand::Rng::with_seed(1).shuffle(&mut all);
    let of_each = all.iter().zip(0..).flat_map(|(it, at)| spans(it, at * APART_MILLIS));
    let mut spans = Vec::from_iter(of_each);
    spans.sort_by_key(|span| span.raw.end_time_unix_nano);
    let sandbox = Sandbox::new();
    let workload = Workload::of(sandbox.path("workload"), spans.into_iter(), SPANS_IN_REQUEST);
    let cost = ingest::into_store(&sandbox, &workload, USUAL_CONNECTIONS);
    let size =
        format!("{} conversations, {} spans, {} bytes", all.len(), workload.spans, workload.bytes);
    report("Conversations", format!("{size}: {}", describe(&cost, workload.spans)));
}

fn spans(transcript: &Value, start: i64) -> Vec<Span> {
    let mut dialogue = Dialogue::new(transcript["id"].as_str().unwrap(), Runs::One, start);
    let messages = list(&transcript["messages"]);
    let mut calls = messages.iter().filter_map(|it| it["tool_calls"].as_array()).flatten();
    for message in messages.iter().skip_while(|message| message["role"] != "user") {
        let words = message["content"].as_str().unwrap_or_default();
        match message["role"].as_str() {
            Some("user") => dialogue.user(words),
            Some("tool") => {
                let call = calls.next().unwrap();
                dialogue.call(call["name"].as_str().unwrap(), &call["arguments"], words);
            }
            _ if !words.is_empty() => dialogue.reply(words),
            _ => {}
        }
    }
    let setup = json!({
        "gen_ai.request.model": transcript["model"],
        "gen_ai.system_instructions": json!([{"type": "text", "content": transcript["system"]}]).to_string(),
        "gen_ai.tool.definitions": transcript["tools"].to_string(),
    });
    let set_up = |span: Span| if span.raw.name == "chat" { span.with(setup.clone()) } else { span };
    dialogue.spans().into_iter().map(set_up).collect()
}
