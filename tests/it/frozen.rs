//! What users stored or exported with a released format opens, whole, in this build.

use serde_json::Value;

use crate::support::{Sandbox, corpus, files_in, list, project};

/// Later releases may add members, and must keep these.
#[track_caller]
fn assert_within(old: &Value, new: &Value) {
    match old {
        Value::Object(members) => {
            members.iter().for_each(|(name, old)| assert_within(old, &new[name]))
        }
        Value::Array(items) if items.len() == list(new).len() => {
            items.iter().zip(list(new)).for_each(|(old, new)| assert_within(old, new))
        }
        _ => assert_eq!(old, new),
    }
}

#[test]
fn each_format_verifies_gives_its_runs_and_can_be_extended() {
    let formats: Vec<_> = std::fs::read_dir(project("fixtures/formats"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!formats.is_empty());
    for format in formats {
        let sandbox = Sandbox::new();
        for file in files_in(&format) {
            sandbox.write(file.strip_prefix(&format).unwrap(), std::fs::read(&file).unwrap());
        }
        let anchors = ["--key", "key", "--checkpoint", "checkpoint"];
        sandbox.ok(&[&["verify", "bundle.zip"], &anchors[..]].concat());
        sandbox.ok(&[&["verify", "--deep"], &anchors[..]].concat());
        let expected: Value = serde_json::from_str(&sandbox.read("expected.json")).unwrap();
        let assert_whole = || {
            for run in list(&expected["runs"]) {
                assert_within(run, &sandbox.show(run["correlation_id"].as_str().unwrap()));
            }
            assert_within(&expected["history"], &sandbox.lines(&["history"]));
        };
        assert_whole();
        sandbox.ok(&["pack"]);
        assert_eq!(sandbox.json(&["status"])["unpacked"], 0);
        sandbox.ok(&[&["verify", "--deep"], &anchors[..]].concat());
        assert_whole();
        sandbox
            .run(&["erase", "req-2001", "--reason", "held", "--yes"])
            .exits(2)
            .says("legal hold");

        assert_eq!(
            sandbox.json(&[
                "import",
                corpus::case("matrix/timeout-after-commit-ok").dir.to_str().unwrap()
            ])["spans"],
            0
        );
        corpus::case("pydantic-ai/nominal").import(&sandbox);
        sandbox.ok(&["export", "--out", "new.zip", "--checkpoint", "checkpoint"]);
        sandbox.ok(&[&["verify", "new.zip"], &anchors[..]].concat());
        sandbox.verify();
    }
}
