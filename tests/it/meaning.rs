//! Checks of meaning, against a stand-in for a model's endpoint.

use serde_json::{Value, json};

use crate::support::corpus::{self, CARD, EMAIL};
use crate::support::stand_in::Asked;
use crate::support::{Sandbox, StandIn, chat_answer, each};

fn model(asked: &Asked) -> (u16, Value) {
    let embedding = |text: &Value| json!({"embedding": [1.0, if text.to_string().contains("refund") { 1.0 } else { -1.0 }]});
    if let Some(texts) = asked.body["input"].as_array() {
        return (
            200,
            json!({"model": "embedder-1", "data": texts.iter().map(embedding).collect::<Vec<_>>()}),
        );
    }
    let said =
        match asked.body["messages"][1]["content"].as_str().unwrap().rsplit("Rubric: ").next() {
            Some("old") if asked.body.get("response_format").is_some() => {
                return (400, json!("unsupported"));
            }
            Some("polite" | "old") => {
                "```json\n{\"reason\": \"It is.\", \"verdict\": \"pass\"}\n```"
            }
            Some("brief") => r#"{"reason": "It rambles.", "verdict": "fail"}"#,
            Some("down") => return (401, json!("no such key")),
            _ => "I would not say that it fails to pass.",
        };
    (200, json!({"model": "judge-1", "choices": [{"message": {"content": said}}]}))
}

fn rules(endpoint: &StandIn, rule: &str) -> String {
    let models = "embedding_model = 'embedder'\njudge_model = 'judge'";
    format!("[[rule]]\nname = 'tone'\n{rule}\n[meaning]\nurl = '{}/v1'\n{models}\n", endpoint.url)
}

#[test]
fn both_kinds_pass_and_fail_on_masked_text() {
    let (sandbox, endpoint) = (Sandbox::with_double_refund(), StandIn::start(model));
    let check = |rule| sandbox.check(&rules(&endpoint, rule), &["req-2002"]);
    check("similar_to = 'Your refund is made'").exits(0).says("by embedder-1: similarity 1.000");
    check("similar_to = 'Nice weather'").exits(1).says("similarity 0.000");
    check("judge = 'polite'").exits(0);
    check("judge = 'old'").exits(0);
    check("judge = 'brief'").exits(1).says("by judge-1: It rambles.");
    check("judge = 'vague'").exits(2).says("gave no verdict").says("line 1");
    check("judge = 'down'").exits(2).says("answered 401");
    let sent = format!("{:?}", endpoint.asked());
    assert!(sent.contains("[card 1]") && !sent.contains(CARD) && !sent.contains(EMAIL));
}

#[test]
fn a_verdict_is_chained_once_cached_and_erased_with_its_run() {
    let (sandbox, endpoint) = (Sandbox::with_double_refund(), StandIn::start(model));
    let rules = rules(&endpoint, "judge = 'brief'");
    let [first, again] = [(); 2].map(|()| sandbox.check(&rules, &["req-2002"]).exits(1).stdout);
    assert_eq!((first, endpoint.asked().len()), (again, 1));
    let run = sandbox.show("req-2002");
    assert_eq!(each(&run["notes"], "text"), ["Rule `tone`, by judge-1: It rambles."]);
    sandbox.ok(&["erase", "req-2002", "--reason", "asked", "--yes"]);
    assert_eq!(sandbox.files_holding("rambles"), [""; 0].map(std::path::PathBuf::from));
}

#[test]
fn several_judges_vote_and_the_chained_verdict_names_each() {
    let endpoint = StandIn::start(|asked| match asked.body["model"].as_str().unwrap() {
        "down" => (401, json!("no such key")),
        model => chat_answer(json!({"reason": "So.", "verdict": &model[..4]})),
    });
    let elsewhere = StandIn::start(|_| chat_answer("fail"));
    let sandbox = Sandbox::with_double_refund();
    let vote = |keys: &str| {
        let other =
            format!("[[meaning.judge]]\nname = 'far'\nmodel = 'pass-1'\nurl = '{}'", elsewhere.url);
        sandbox.check(
            &(rules(&endpoint, &format!("judge = 'polite'\n{keys}")) + &other),
            &["req-2002"],
        )
    };
    vote("judges = ['pass-1', 'far', 'pass-2']").exits(0);
    let told = "Rule `tone`, by a vote of 2 for and 1 against: pass-1: pass, \"So.\"; \
                far (pass-1): fail, \"it gave no reason\"; pass-2: pass, \"So.\"";
    assert_eq!(each(&sandbox.show("req-2002")["notes"], "text"), [told]);
    vote("judges = ['pass-1', 'far', 'pass-2']\nvote = 'unanimous'").exits(1);
    vote("judges = ['fail-1', 'down', 'fail-2']").exits(1).says("down: no verdict");
    vote("judges = ['pass-1', 'down', 'fail-1']").exits(2).says("did not decide");
    vote("judges = ['pass-1', 'pass-1']").exits(2).says("twice");
    sandbox.verify();
}

#[test]
fn a_cache_file_serves_a_fresh_store_without_the_key() {
    let (sandbox, endpoint) = (Sandbox::with_double_refund(), StandIn::start(model));
    let rules =
        rules(&endpoint, "judge = 'polite'") + "cache = 'verdicts.jsonl'\napi_key_env = 'KEY'";
    sandbox.check(&rules, &["req-2002"]).exits(2).says("KEY is not set");
    let keyed =
        sandbox.command(&["check", "req-2002", "--rules", "rules.toml"]).env("KEY", "s3").output();
    assert!(keyed.unwrap().status.success() && endpoint.asked()[0].head.contains("bearer s3"));
    let fresh = Sandbox::new();
    corpus::case("matrix/timeout-after-commit-ok").import(&fresh);
    corpus::case("matrix/timeout-after-commit-ok").import_ledger(&fresh);
    fresh.write("verdicts.jsonl", sandbox.read("verdicts.jsonl"));
    fresh.check(&rules, &["req-2002"]).exits(0);
    assert_eq!(endpoint.asked().len(), 1);
}

#[test]
fn a_cache_file_holds_no_reason_that_can_be_read_without_its_run() {
    let endpoint = StandIn::start(model);
    let sandbox = Sandbox::with_double_refund();
    let earlier = r#"{"request":"00","answer":{"model":"m","passed":false,"similarity":null,"reason":"It rambles."}}"#;
    sandbox.write("verdicts.jsonl", format!("{earlier}\n"));
    let rules = rules(&endpoint, "judge = 'brief'") + "cache = 'verdicts.jsonl'";
    for _ in 0..2 {
        sandbox.check(&rules, &["req-2002"]).exits(1).says("It rambles");
    }
    let cache = sandbox.read("verdicts.jsonl");
    assert_eq!(
        (endpoint.asked().len(), cache.lines().count(), cache.contains("rambles")),
        (1, 2, false)
    );
}

#[test]
fn a_urls_query_is_kept() {
    let (sandbox, endpoint) = (Sandbox::with_double_refund(), StandIn::start(model));
    let rules = rules(&endpoint, "judge = 'polite'").replace("/v1'", "/v1?api-version=7'");
    sandbox.check(&rules, &["req-2002"]).exits(0);
    assert!(endpoint.asked()[0].head.starts_with("post /v1/chat/completions?api-version=7 "));
}

#[test]
fn a_pause_that_the_endpoint_asks_for_is_kept_unless_it_is_too_long() {
    for (pause, said) in [
        ("3600", "asks for a pause of 1 h"),
        ("Thu, 01 Jan 2099 00:00:00 GMT", "asks for a pause"),
        ("0", "answered 429"),
    ] {
        let endpoint =
            StandIn::with_header(&format!("Retry-After: {pause}"), |_| (429, json!("busy")));
        let rules = rules(&endpoint, "judge = 'polite'");
        Sandbox::with_double_refund().check(&rules, &["req-2002"]).exits(2).says(said);
    }
}
