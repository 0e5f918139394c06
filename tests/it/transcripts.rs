//! Real models' conversations from tau-bench and tau2-bench, whose tools have no downstream spans.
//! They are not ours to keep, so they are read from the folder in `RUNPROOF_TEST_TRANSCRIPTS`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::dialogue::{Dialogue, Runs};
use crate::support::{Agent, Call, Sandbox, list, transcripts};

/// Each conversation began with a fresh database, so they must be too far apart to be duplicates.
const APART_MILLIS: i64 = 25 * 3_600_000;

fn as_agent(conversation: &Value, start: i64) -> Vec<crate::support::telemetry::Span> {
    let messages = list(&conversation["messages"]);
    let of_role =
        |role: &'static str| messages.iter().filter(move |message| message["role"] == role);
    let asked = messages.iter().filter_map(|message| message["tool_calls"].as_array()).flatten();
    let calls = asked.zip(of_role("tool")).map(|(call, answer)| {
        Call::new(call["name"].as_str().unwrap(), call["arguments"].clone())
            .returning(answer["content"].clone())
    });
    let reply = of_role("assistant").rfind(|message| message.get("tool_calls").is_none());
    let agent = Agent::starting(conversation["id"].as_str().unwrap(), "Hello", start);
    calls
        .fold(agent, Agent::calls)
        .replies(reply.and_then(|it| it["content"].as_str()).unwrap_or(""))
}

#[test]
#[ignore = "needs RUNPROOF_TEST_TRANSCRIPTS"]
fn each_change_is_committed_each_refusal_rejected_and_nothing_else_is_an_effect() {
    let conversations = transcripts();
    let spans =
        conversations.iter().zip(0..).flat_map(|(it, at)| as_agent(it, (at - 300) * APART_MILLIS));
    let runs = Sandbox::with(&spans.collect::<Vec<_>>()).all_runs();
    let (mut changes, mut refusals) = (0, 0);
    for conversation in &conversations {
        let (run, truth) = (&runs[conversation["id"].as_str().unwrap()], &conversation["truth"]);
        for (action, call) in list(&run["actions"]).iter().zip(list(&truth["calls"])) {
            let step = format!("{}:effect", action["step"].as_str().unwrap());
            let own = list(&run["ledger"])
                .iter()
                .find(|it| it["step"] == step && it["handover"] == false);
            let state = own.map(|effect| effect["state"].as_str().unwrap());
            let expected = match (call["write"] == true, call["changed"] == true) {
                (false, _) => None,
                (true, true) => Some("committed"),
                (true, false) => Some("rejected"),
            };
            assert_eq!(state, expected, "{} {action}", conversation["id"]);
            changes += usize::from(state == Some("committed"));
            refusals += usize::from(state == Some("rejected"));
        }
        assert!(
            truth["reward"].as_f64() != Some(1.0) || run["status"] == "ok",
            "{:#}",
            run["findings"]
        );
    }
    assert_eq!((conversations.len(), changes, refusals), (286, 333, 80));
}

/// The whole conversation, with a run for each turn.
fn as_dialogue(conversation: &Value, start: i64) -> Vec<crate::support::telemetry::Span> {
    let mut dialogue = Dialogue::new(conversation["id"].as_str().unwrap(), Runs::EachTurn, start);
    let messages = list(&conversation["messages"]);
    let mut results = messages.iter().filter(|message| message["role"] == "tool");
    for message in messages.iter().skip_while(|message| message["role"] != "user") {
        let words = message["content"].as_str().unwrap_or_default();
        match (message["role"].as_str().unwrap(), message["tool_calls"].as_array()) {
            ("user", _) => dialogue.user(words),
            ("assistant", None) => dialogue.reply(words),
            ("assistant", Some(calls)) => {
                calls.iter().zip(results.by_ref()).for_each(|(call, result)| {
                    dialogue.call(
                        call["name"].as_str().unwrap(),
                        &call["arguments"],
                        result["content"].as_str().unwrap(),
                    );
                })
            }
            _ => {}
        }
    }
    dialogue.spans()
}

#[test]
#[ignore = "needs RUNPROOF_TEST_TRANSCRIPTS"]
fn findings_name_a_step_in_failed_conversations_and_leave_passed_ones_ok() {
    let conversations = transcripts();
    let spans = conversations
        .iter()
        .zip(0..)
        .flat_map(|(it, at)| as_dialogue(it, (at - 300) * APART_MILLIS));
    let runs = Sandbox::with(&spans.collect::<Vec<_>>()).lines(&["runs"]);
    let mut with_finding = BTreeMap::<&str, bool>::new();
    for run in list(&runs).iter().filter(|run| !list(&run["findings"]).is_empty()) {
        let (conversation, _turn) =
            run["correlation_id"].as_str().unwrap().rsplit_once('-').unwrap();
        *with_finding.entry(conversation).or_insert(true) &= run["status"] == "ok";
    }
    let tally = |has_passed: bool| {
        let own = conversations
            .iter()
            .filter(|it| (it["truth"]["reward"].as_f64() == Some(1.0)) == has_passed);
        let found: Vec<bool> =
            own.clone().filter_map(|it| with_finding.get(it["id"].as_str()?).copied()).collect();
        [own.count(), found.len(), found.iter().filter(|is_ok| !**is_ok).count()]
    };
    // All, those with a finding, and those that are not `ok`, as `docs/conversations.md` has them.
    assert_eq!([tally(false), tally(true)], [[122, 21, 1], [164, 4, 0]]);
}
