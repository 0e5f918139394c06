//! Evidence that is checked with no store: by us, in Python, and in a browser.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::corpus::{self, DOUBLE_REFUND};
use crate::support::forging::{Files, change_lines, lines_of};
use crate::support::telemetry::root;
use crate::support::verifiers::Verifier;
use crate::support::{Agent, Call, Sandbox, assert_generated, each, holds, project, utf16};

fn records(files: &Files) -> Vec<Value> {
    lines_of(files, "records.jsonl")
}

/// Every file, and the data of every disclosed field.
pub fn disclosed(sandbox: &Sandbox, bundle: &str) -> Vec<u8> {
    let files = sandbox.unzip(bundle);
    let fields =
        records(&files).into_iter().flat_map(|record| record["fields"].as_array().unwrap().clone());
    let data = fields.filter_map(|field| BASE64_STANDARD.decode(field["data"].as_str()?).ok());
    data.chain(files.into_values()).flatten().collect()
}

/// A masked bundle of a log with two keys, whose runs have notes, ledgers, revisions and an erasure.
fn exported() -> Sandbox {
    let sandbox = Sandbox::with_double_refund();
    sandbox.save("key", "key");
    sandbox.save("checkpoint", "saved");
    sandbox.ok(&["key", "rotate"]);
    sandbox.ok(&["note", DOUBLE_REFUND, "Confirmed"]);
    sandbox.import(&[root(1, "gone")]);
    sandbox.ok(&["erase", "gone", "--reason", "asked", "--yes"]);
    sandbox.ok(&["export", "--mask", "--checkpoint", "saved", "--out", "sound.zip"]);
    sandbox
}

/// Each altered bundle, with what was done to it.
fn forgeries(sandbox: &Sandbox) -> Vec<(String, Files)> {
    let sound = sandbox.unzip("sound.zip");
    let with = |change: &dyn Fn(&mut Files)| {
        let mut files = sound.clone();
        change(&mut files);
        files
    };
    let with_records = |change: &dyn Fn(&mut Vec<Value>)| {
        sandbox.signed_again(with(&|files| change_lines(files, "records.jsonl", change)))
    };
    sandbox.zip("signed-again.zip", &with_records(&|_| {}));
    sandbox.ok(&["verify", "signed-again.zip"]);

    let mut forgeries = vec![(
        "a file added".to_owned(),
        with(&|files| _ = files.insert("extra.txt".to_owned(), Vec::new())),
    )];
    for name in sound.keys() {
        forgeries.push((format!("{name} removed"), with(&|files| _ = files.remove(name))));
        forgeries.push((
            format!("{name} changed"),
            with(&|files| files.get_mut(name).unwrap()[20] ^= 1),
        ));
    }
    let all = records(&sound).len();
    for at in (0..all).step_by(7).chain([1, all - 1]) {
        forgeries
            .push((format!("line {at} left out"), with_records(&|lines| _ = lines.remove(at))));
        let drop_field =
            |lines: &mut Vec<Value>| _ = lines[at]["fields"].as_array_mut().unwrap().pop();
        forgeries.push((format!("a field of line {at} left out"), with_records(&drop_field)));
    }
    forgeries.push((
        "other data".to_owned(),
        with_records(&|lines| lines[9]["fields"][0]["data"] = "CgA=".into()),
    ));
    forgeries
}

/// A sound bundle passes on an auditor's machine, and no forgery does.
fn tells_sound_from_forged(verifier: Verifier) {
    let (sandbox, auditor) = (exported(), Sandbox::new());
    auditor.write("sound.zip", std::fs::read(sandbox.path("sound.zip")).unwrap());
    auditor.write("key", utf16(&sandbox.read("key").replace('\n', "\r\n")));
    auditor.write("saved", sandbox.read("saved"));
    let stranger = Sandbox::with(&[root(1, "run")]);
    auditor.write("other-key", stranger.ok(&["key"]));
    auditor.write("other-saved", stranger.ok(&["checkpoint"]));
    let released = project("fixtures/formats/1/bundle.zip");
    let said = verifier.judge(
        &auditor,
        &[
            vec!["sound.zip", "--key", "key", "--checkpoint", "saved"],
            vec![released.to_str().unwrap()],
            vec!["sound.zip", "--key", "other-key"],
            vec!["sound.zip", "--checkpoint", "other-saved"],
        ],
    );
    assert_eq!(Vec::from_iter(said.iter().map(|it| it.code)), [0, 0, 1, 1], "{said:#?}");
    let (sound, released) = (&said[0].json, &said[1].json["population"]);
    assert!(sound["key_pinned"] == true && sound["anchored_to"].is_u64(), "{sound}");
    assert_eq!(
        json!([sound["population"]["complete"], released["complete"], released["omitted"]]),
        json!([true, false, null])
    );

    let forgeries = forgeries(&sandbox);
    let names = Vec::from_iter((0..forgeries.len()).map(|number| format!("forged-{number}.zip")));
    names.iter().zip(&forgeries).for_each(|(name, (_, files))| auditor.zip(name, files));
    let cases = Vec::from_iter(names.iter().map(|name| vec![name.as_str()]));
    for ((forgery, _), said) in forgeries.iter().zip(verifier.judge(&auditor, &cases)) {
        assert!(said.code == 1 && !said.text.contains("Traceback"), "{forgery}: {said:#?}");
    }
    assert!(!auditor.path("store").exists());
}

#[test]
fn a_bundle_verifies_with_no_store_and_any_change_to_it_fails() {
    tells_sound_from_forged(Verifier::Own);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn the_verifier_in_python_agrees() {
    tells_sound_from_forged(Verifier::Python);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_NODE_MODULES and Chromium"]
fn so_does_the_one_in_a_browser() {
    tells_sound_from_forged(Verifier::Browser);
}

#[test]
fn the_page_for_browsers_is_its_modules_in_one_file_and_is_in_each_bundle() {
    // Each uses only those before it.
    const MODULES: &str = "bytes hashes zip protobuf notes tree certificates timestamp records dating census verify wording page";
    let read = |name: &str| std::fs::read_to_string(project("tools/verifier").join(name)).unwrap();
    let mut page = read("page.html")
        + "\n<script type=\"module\">\n// Generated from the files in tools/verifier.\n";
    for module in MODULES.split(' ').map(|name| read(&format!("{name}.js"))) {
        let own = module
            .lines()
            .filter(|it| !it.starts_with("import ") && !it.starts_with("/** @import "));
        page.push('\n');
        page.extend(own.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]));
    }
    page += "</script>\n";
    assert_generated("tools/verify_bundle.html", &page);

    let sandbox = Sandbox::with(&[root(1, "run")]);
    sandbox.ok(&["export", "--out", "bundle.zip"]);
    assert!(holds(&sandbox.unzip("bundle.zip")["verify.html"], "only as good as that bundle"));
}

#[test]
fn a_bundle_holds_nothing_of_other_runs_that_are_not_known_to_be_the_same_users() {
    let (sandbox, case) =
        (Sandbox::with_corpus(), corpus::case("matrix/two-requests-one-order-bad"));
    let [_, second] = each(&case.truth["runs"], "correlation_id")[..] else {
        panic!("not two runs")
    };
    let exported = sandbox.json(&["export", second, "--out", "two.zip"]);
    assert_eq!(json!([exported["runs"], exported["brought_along"]]), json!([1, 0]));
    let content = disclosed(&sandbox, "two.zip");
    assert!(["duplicate-effect", second].iter().all(|text| holds(&content, text)));
    for (id, run) in sandbox.all_runs().into_iter().filter(|(id, _)| id != second) {
        assert!(
            !holds(&content, &id) && !holds(&content, run["facets"]["traces"][0].as_str().unwrap()),
            "{id}"
        );
    }
}

#[test]
fn another_users_half_of_a_duplicate_comes_only_on_request() {
    let refund =
        Call::creating("issue_refund", "refunds", json!({"order_id": "ORD-7", "amount": 20}));
    let run = |id: &str, user: &str, at| {
        let agent = Agent::starting(id, "Refund ORD-7", at).with(json!({"user.id": user}));
        agent.calls(refund.clone()).replies("Refunded.")
    };
    let sandbox =
        Sandbox::with(&[run("anns-run", "ann", 0), run("bobs-run", "bob", 60_000)].concat());
    sandbox.ok(&["export", "bobs-run", "--out", "alone.zip"]);
    let alone = disclosed(&sandbox, "alone.zip");
    assert!(holds(&alone, "duplicate-effect") && !holds(&alone, "anns-run"));
    sandbox.ok(&["export", "bobs-run", "--duplicates", "--out", "both.zip"]);
    let both = &lines_of(&sandbox.unzip("both.zip"), "contents.json")[0];
    assert_eq!(each(&both["runs"], "correlation_id"), ["anns-run", "bobs-run"]);

    let sandbox = Sandbox::with(&[run("first", "ann", 0), run("again", "ann", 60_000)].concat());
    let exported = sandbox.json(&["export", "again", "--out", "own.zip"]);
    assert_eq!(json!([exported["runs"], exported["brought_along"]]), json!([2, 1]));
}

#[test]
fn a_checkpoint_that_a_bundle_cannot_speak_to_is_no_pass() {
    let sandbox = Sandbox::with(&[root(1, "first")]);
    sandbox.save("checkpoint", "saved");
    sandbox.import(&[root(2, "second")]);
    sandbox.ok(&["export", "--out", "plain.zip"]);
    sandbox.run(&["verify", "plain.zip", "--checkpoint", "saved"]).exits(2).says("--checkpoint");
    sandbox.run(&["verify", "saved"]).exits(2).says("not a bundle");
}
