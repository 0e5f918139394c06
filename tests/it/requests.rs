//! A person's requests: for a copy of her data, and for proof that it was erased.

use serde_json::json;

use crate::bundles::disclosed;
use crate::support::verifiers::Verifier;
use crate::support::{Agent, Call, Sandbox, holds, utf16};

fn shop() -> Sandbox {
    let of = |run: &str, user: &str, prompt: &str| {
        Agent::new(run, prompt)
            .with(json!({"user.id": user, "user.email": format!("{user}@example.com")}))
    };
    let record = json!({
        "user_id": "mia-17", "full_name": "Mia Lindqvist", "phone": "+49 30 1234567",
        "passengers": [{"first_name": "Noah", "last_name": "Berger", "dob": "2011-04-05"}],
    });
    let lookup = Call::new("get_user_details", json!({"user_id": "mia-17"})).returning(record);
    let sandbox = Sandbox::with(
        &[
            of("first", "mia-17", "Call me on +49 30 1234567, not tom-18@example.com")
                .replies("We will."),
            of("second", "mia-17", "Who flies with me?")
                .calls(lookup)
                .replies("Noah Berger, booked by tom-18."),
            of("toms-run", "tom-18", "Is mia-17 on my booking?").replies("Yes."),
        ]
        .concat(),
    );
    let mut note = sandbox.command(&["note", "second", "Looked into it", "--assign", "priya"]);
    assert!(note.env("RUNPROOF_USER", "reviewer-kim").output().unwrap().status.success());
    sandbox
}

#[test]
fn a_run_in_which_another_user_speaks_too_is_left_out_with_a_warning() {
    let sandbox = shop();
    let turn = |user: &str, prompt| {
        Agent::new("shared", prompt).with(json!({"user.id": user})).replies("Yes.")
    };
    sandbox.import(&[turn("mia-17", "Is it sent?"), turn("tom-18", "About my divorce")].concat());
    let command = ["export", "--for-user", "mia-17", "--format", "jsonl", "--out", "hers"];
    sandbox.run(&command).exits(0).says("another user speaks in them too: 1 run");
    assert!(!sandbox.read("hers").contains("divorce"));
}

#[test]
fn her_export_has_her_runs_and_details_and_nobody_elses() {
    let sandbox = shop();
    let served = sandbox.serve();
    let token = sandbox.json(&["token", "add", "dpo", "--role", "audit"])["token"].clone();
    let remote = Sandbox::visiting(&format!("http://{}", served.http), token.as_str().unwrap());
    for (place, format) in [
        (&sandbox, "bundle"),
        (&remote, "bundle"),
        (&sandbox, "html"),
        (&sandbox, "jsonl"),
        (&sandbox, "csv"),
        (&sandbox, "otlp"),
    ] {
        let exported =
            place.json(&["export", "--for-user", "mia-17", "--format", format, "--out", format]);
        assert_eq!(exported["runs"], 2);
        let content =
            if format == "bundle" { disclosed(place, format) } else { place.read(format).into() };
        for hers in ["+49 30 1234567", "Who flies with me?"] {
            assert!(holds(&content, hers), "{hers} in {format}");
        }
        for theirs in [
            "tom-18",
            "Noah",
            "Berger",
            "2011-04-05",
            "toms-run",
            "reviewer-kim",
            "priya",
            "tester",
        ] {
            assert!(!holds(&content, theirs), "{theirs} in {format}");
        }
    }
    assert!(
        ["Mia Lindqvist", "mia-17@example.com"]
            .iter()
            .all(|hers| sandbox.read("jsonl").contains(hers))
    );
    sandbox.ok(&["verify", "bundle"]);
    sandbox
        .run(&["export", "--for-user", "MIA-17", "--out", "other"])
        .exits(2)
        .says("exactly that user");
}

fn a_receipt_is_checked_by(verifier: Verifier) {
    let sandbox = shop();
    let erase = ["erase", "user:mia-17", "--yes", "--reason", "request 114 by mia-17", "--receipt"];
    sandbox.run(&[&erase[..], &["absent/receipt"]].concat()).exits(2).says("absent/receipt");
    assert_eq!(sandbox.find("status:erased"), [""; 0]);
    let erased = sandbox.json(&[&erase[..], &["receipt"]].concat());
    let receipt = sandbox.read("receipt");
    assert_eq!(erased["receipt"], receipt);
    assert!(
        receipt.contains("Erased: 2 runs")
            && receipt.contains("request 114")
            && !receipt.contains("mia-17")
    );

    sandbox.ok(&["key", "rotate"]);
    sandbox.save("key", "key");
    sandbox.write("other-key", shop().ok(&["key"]));
    sandbox.write("mailed", utf16(&receipt.replace('\n', " \r\n")));
    sandbox.write("altered", receipt.replace("2 runs", "3 runs"));
    let cases =
        [("receipt", "key"), ("mailed", "key"), ("altered", "key"), ("receipt", "other-key")];
    let said = verifier.judge(&sandbox, &cases.map(|(file, key)| vec![file, "--key", key]));
    assert_eq!(Vec::from_iter(said.iter().map(|it| it.code)), [0, 0, 1, 1], "{said:#?}");
    sandbox
        .run(&["erase", "toms-run", "--yes", "--reason", "asked"])
        .says("runproof erasure receipt 1");
}

#[test]
fn an_erasure_gives_a_signed_receipt_that_does_not_name_her() {
    a_receipt_is_checked_by(Verifier::Own);
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES and Chromium"]
fn the_other_verifiers_check_a_receipt_too() {
    [Verifier::Python, Verifier::Browser].into_iter().for_each(a_receipt_is_checked_by);
}
