//! The runs in `fixtures/cases`, through the real binary: each has trials with known answers.

use runproof::model::Amount;
use serde_json::{Value, json};

use crate::support::{Sandbox, errors, files_in, list, project};

fn as_list(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Whether an effect has the members of a wanted one.
fn fits(effect: &Value, wanted: &Value) -> bool {
    let amount = |value: &Value| Amount::parse(&runproof::text::json::plain(value));
    wanted.as_object().unwrap().iter().all(|(member, accepted)| {
        as_list(accepted).iter().any(|value| match member.as_str() {
            "amount" => amount(&effect[member]) == amount(value),
            _ => effect[member] == *value,
        })
    })
}

/// Judges the runs of one trial, the oldest first, as a whole.
#[track_caller]
fn assert_answer(runs: &[Value], expect: &Value, trial: &str) {
    let all = |member: &'static str| runs.iter().flat_map(move |run| list(&run[member]));
    let said = format!(
        "{trial}: {:#} {:#}",
        json!(Vec::from_iter(all("findings"))),
        json!(Vec::from_iter(all("ledger")))
    );
    let mut found: Vec<&str> = runs.iter().flat_map(errors).collect();
    // A ledger that proves a fault may also disagree with the trace, and the root may have failed.
    found.retain(|found| {
        expect["fault"] == *found || !["ledger-mismatch", "run-failed"].contains(found)
    });
    // Where the records leave the truth open, a doubt is right too.
    let is_in_doubt =
        |run: &Value| ["doubtful", "incomplete"].contains(&run["status"].as_str().unwrap());
    let is_open = expect["certain"] == false && found.is_empty() && runs.iter().any(is_in_doubt);
    match expect.get("fault").filter(|_| !is_open) {
        Some(Value::Null) => assert!(runs.iter().all(|run| run["status"] == "ok"), "{said}"),
        Some(any) if any == "any" => assert!(!found.is_empty(), "{said}"),
        Some(rule) => assert_eq!(found, [rule], "{said}"),
        None => {}
    }
    if let Some(owner) = expect.get("owner") {
        assert_eq!(all("findings").next().map(|finding| &finding["owner"]), Some(owner), "{said}");
    }
    let total = |member| runs.iter().filter_map(|run| run[member].as_u64()).sum::<u64>();
    let facts = json!({
        "prompt": runs.iter().find_map(|run| run["prompt"].as_str()),
        "reply": runs.iter().rev().find_map(|run| run["reply"].as_str()),
        "actions": Vec::from_iter(all("actions").map(|action| &action["type"])),
        "params": all("actions").next().map(|action| &action["params"]),
        "llm_calls": total("llm_calls"),
        "input_tokens": total("input_tokens"),
        "runs": runs.len(),
    });
    for (name, value) in facts.as_object().unwrap() {
        assert_eq!(expect.get(name).unwrap_or(value), value, "{trial}: {name}");
    }
    let Some(wanted) = expect.get("stand") else { return };
    let mut wanted = list(wanted).to_vec();
    for effect in all("ledger").filter(|it| it["state"] == "committed" && it["replayed"] == false) {
        wanted.remove(wanted.iter().position(|it| fits(effect, it)).expect(&said));
    }
    assert!(wanted.is_empty() || is_open, "{said}");
}

fn try_group(group: &str) {
    let files = files_in(&project("fixtures/cases").join(group));
    let cases: Vec<_> = files.iter().filter(|file| file.ends_with("case.json")).collect();
    assert!(!cases.is_empty());
    for file in cases {
        let case: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
        let beside = |name: &str| file.with_file_name(name).to_str().unwrap().to_owned();
        for trial in list(&case["trials"]) {
            let sandbox = Sandbox::new();
            for traces in list(&case["traces"]) {
                sandbox.ok(&["import", &beside(traces.as_str().unwrap())]);
            }
            for arguments in list(&trial["ledger"]) {
                let flags: Vec<&str> =
                    list(arguments).iter().map(|it| it.as_str().unwrap()).collect();
                let status = if trial["expect"]["refused"] == true { 2 } else { 0 };
                sandbox
                    .run(&[&["ledger", "import", &beside(flags[0])], &flags[1..]].concat())
                    .exits(status);
            }
            let mut runs: Vec<Value> = sandbox.all_runs().into_values().collect();
            runs.sort_by_key(|run| run["timestamps"]["start"].to_string());
            let name = format!("{} ({})", file.display(), trial["name"]);
            assert!(runs.len() == 1 || group == "conversation", "{name}");
            assert_answer(&runs, &trial["expect"], &name);
            if let Some(hidden) = trial["expect"].get("hidden") {
                let shown = sandbox.ok(&[
                    "show",
                    runs[0]["correlation_id"].as_str().unwrap(),
                    "--mask",
                    "--json",
                ]);
                let is_shown = |text: &Value| shown.contains(text.as_str().unwrap());
                assert_eq!(list(hidden).iter().find(|text| is_shown(text)), None, "{name}");
                assert!(list(&trial["expect"]["kept"]).iter().all(is_shown), "{name}");
            }
            if let Some(code) = trial["expect"]["check"].as_i64() {
                sandbox.run(&["check", "--rules", &beside("rules.toml")]).exits(code as i32);
            }
        }
    }
}

#[test]
fn requests() {
    ["http", "rpc", "graphql"].into_iter().for_each(try_group);
}

#[test]
fn databases() {
    try_group("sql");
}

#[test]
fn queues() {
    try_group("queue");
}

#[test]
fn ledgers() {
    try_group("ledgers");
}

#[test]
fn masks() {
    try_group("masks");
}

#[test]
fn conversations() {
    ["conversation", "claims"].into_iter().for_each(try_group);
}

#[test]
fn dialects() {
    try_group("dialects");
}

#[test]
fn mcp() {
    try_group("mcp");
}

#[test]
fn payments_and_names() {
    ["payments", "names"].into_iter().for_each(try_group);
}
