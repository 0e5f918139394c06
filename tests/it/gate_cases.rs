//! The cases in `fixtures/gate`: a command, and each exit status that is right.

use std::path::Path;

use serde_json::Value;

use crate::support::sandbox::Outcome;
use crate::support::{Sandbox, files_in, list, outside, project};

fn assert_all_right(group: &str, cases: usize, path: Option<&Path>) {
    let mut files = files_in(&project("fixtures/gate").join(group));
    files.retain(|file| file.ends_with("case.json"));
    assert_eq!(files.len(), cases);
    for file in files {
        let case: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        let sandbox = Sandbox::new();
        if let Ok(runs) = std::fs::read(file.with_file_name("runs.jsonl")) {
            sandbox.import_bytes(runs);
        }
        let beside = |word: &str| match file.with_file_name(word) {
            path if word.ends_with(".toml") => path.display().to_string(),
            _ => word.to_owned(),
        };
        let words =
            Vec::from_iter(list(&case["command"]).iter().map(|it| beside(it.as_str().unwrap())));
        let mut command = sandbox.command(&Vec::from_iter(words.iter().map(String::as_str)));
        let output = command.envs(path.map(|path| ("PATH", path))).output().unwrap();
        let is_right = list(&case["exit"]).contains(&output.status.code().into());
        assert!(is_right, "{file:?}: {:#?}", Outcome::from(output));
    }
}

#[test]
fn of_check() {
    assert_all_right("check", 23, None);
}

#[test]
fn of_diff() {
    assert_all_right("diff", 6, None);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn of_simulate() {
    assert_all_right("simulate", 13, outside("RUNPROOF_TEST_PYTHON").parent());
}
