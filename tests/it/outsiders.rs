//! Witnesses and trusted time: what an auditor catches with a bundle and the outsiders' keys alone.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::support::forging::{change_contents, change_lines};
use crate::support::outsiders::{Outsiders, TRUSTING};
use crate::support::sandbox::Outcome;
use crate::support::telemetry::{Span, now, request, rfc3339, root};
use crate::support::verifiers::Verifier;
use crate::support::{Sandbox, StandIn, each, eventually, project, utf16};

const DAY: i64 = 86_400_000;
/// The key of a witness that no test runs.
const ABSENT_WITNESS: &str = include_str!("../../fixtures/attested/witness.key");

/// A run that ended some days ago.
fn run(number: u128, days_ago: i64) -> [Span; 1] {
    let end = now() - days_ago * DAY;
    [root(number, &format!("run-{number}")).during(end - 1_000, end)]
}

fn witnessed(outsiders: &Outsiders) -> Sandbox {
    let sandbox = Sandbox::with(&run(1, 0));
    outsiders.serve(&sandbox, "");
    sandbox.ok(&["anchor"]);
    sandbox
}

fn trusting(bundle: &str) -> Vec<&str> {
    [&[bundle][..], &TRUSTING].concat()
}

/// What each of the three verifiers says of the first case, which is sound. They refuse the others.
#[track_caller]
fn only_the_first_passes(sandbox: &Sandbox, cases: &[Vec<&str>]) -> [Value; 3] {
    Verifier::ALL.map(|verifier| {
        let mut said = verifier.judge(sandbox, cases);
        for (at, (case, said)) in cases.iter().zip(&said).enumerate() {
            assert_eq!(said.code, i32::from(at > 0), "{verifier:?} on {case:?}: {said:#?}");
        }
        said.swap_remove(0).json
    })
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES, Chromium and OpenSSL"]
fn a_rewrite_and_a_rollback_are_refused_by_the_witness_and_caught_in_their_bundles() {
    let outsiders = Outsiders::start("rsa");
    let honest = witnessed(&outsiders);
    let [rolled_back, rewritten] = [honest.copy(), honest.copy()];
    honest.import(&run(2, 0));
    honest.ok(&["export", "--out", "sound.zip"]);
    rewritten.import(&[run(3, 0), run(4, 0), run(5, 0)].concat());

    for (name, sandbox) in [("rolled-back.zip", rolled_back), ("rewritten.zip", rewritten)] {
        sandbox.run(&["anchor"]).exits(1).says("rolled back or rewritten");
        sandbox.run(&["export", "--out", name]).exits(1).says("nothing was exported");
        assert_eq!(each(&sandbox.lines(&["history"]), "action"), ["conflict"]);
        sandbox
            .run(&["verify", "--witness", "witness.key"])
            .exits(1)
            .says("rolled back or rewritten");
        // The key's holder goes on without the witness, whose earlier cosignature is still there.
        let settings = outsiders.settings();
        sandbox.configure(&settings[settings.find("[timestamps]").unwrap()..]);
        sandbox.ok(&["export", "--out", name]);
        sandbox.ok(&["verify", name, "--timestamp-ca", "store/tsa.pem"]);
        honest.zip(name, &sandbox.unzip(name));
    }
    let sound = honest.unzip("sound.zip");
    honest.forge("rewritten.zip", "borrowed-line.zip", |files| {
        let line = String::from_utf8_lossy(&sound["checkpoint"]).lines().last().unwrap().to_owned();
        files.get_mut("checkpoint").unwrap().extend(format!("{line}\n").bytes());
    });
    honest.forge("rewritten.zip", "borrowed-checkpoint.zip", |files| {
        let later = json!({"checkpoint": String::from_utf8_lossy(&sound["checkpoint"]), "timestamp": null, "proof": []});
        change_lines(files, "attestations.jsonl", |lines| lines.push(later));
    });
    // A store that was rolled back to just before an anchoring has a head that was cosigned then.
    honest.forge("sound.zip", "stale.zip", |files| {
        change_contents(files, |contents| contents["created"] = rfc3339(now() + DAY).into());
    });
    let forged = [
        "rolled-back.zip",
        "rewritten.zip",
        "borrowed-line.zip",
        "borrowed-checkpoint.zip",
        "stale.zip",
    ];
    let cases = Vec::from_iter(["sound.zip"].into_iter().chain(forged).map(trusting));
    for verdict in only_the_first_passes(&honest, &cases) {
        assert!(
            verdict["witnessed_to"].is_u64() && verdict["timestamped_at"].is_string(),
            "{verdict}"
        );
        assert_eq!(
            json!([verdict["witnessed_by"], verdict["late"]]),
            json!([["witness.example/w"], []])
        );
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_FAKETIME, RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES, Chromium and OpenSSL"]
fn a_run_that_is_written_long_after_it_happened_is_named_even_if_the_clock_was_set_back() {
    let (outsiders, sandbox) = (Outsiders::start("p256"), Sandbox::new());
    let import_on = |days_ago: i64, spans: &[Span]| {
        sandbox.write("input", request(spans));
        sandbox.on_day(-days_ago as i32, &["import", "input"]).exits(0);
    };
    import_on(90, &run(1, 90));
    outsiders.serve(&sandbox, "");
    let settings = outsiders.settings();
    sandbox.configure(&settings[..settings.find("[timestamps]").unwrap()]);
    outsiders.shift(-90);
    sandbox.on_day(-90, &["anchor"]).exits(0);
    outsiders.shift(0);
    sandbox.ok(&["anchor"]);
    import_on(0, &run(2, 90));
    import_on(90, &run(3, 90));
    // A span of today's does not make the rest of its run timely.
    for (number, days_ago) in [(4, 0), (5, 90)] {
        let [mut today] = run(number, 0);
        today.raw.span_id = 99_u64.to_be_bytes().into();
        import_on(days_ago, &[run(number, 90), [today]].concat());
    }
    sandbox.ok(&["export", "--out", "all.zip"]);

    let chained =
        ["run-1", "run-2", "run-3"].map(|id| sandbox.json(&["show", id])["chained"].clone());
    let marks = chained.each_ref().map(|it| [it["late"] == true, it["not_before"].is_string()]);
    assert_eq!(marks, [[false, false], [true, false], [true, true]]);
    assert!(chained[0]["existed_by"].as_str() < Some(&rfc3339(now() - 89 * DAY)));
    sandbox.run(&["show", "run-3"]).says("by a wrong clock").says("days after it happened");
    // Without the signature that gives the clock away, the run is still not proved to be old.
    sandbox.forge("all.zip", "thinned.zip", |files| {
        change_lines(files, "attestations.jsonl", |lines| lines.truncate(1));
    });
    for verifier in Verifier::ALL {
        let cases = ["all.zip", "thinned.zip"].map(|name| vec![name, "--witness", "witness.key"]);
        for said in verifier.judge(&sandbox, &cases) {
            let mut late = each(&said.json["late"], "correlation_id");
            late.sort_unstable();
            assert_eq!(late, ["run-2", "run-3", "run-4", "run-5"], "{verifier:?}");
        }
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_FAKETIME, RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES, Chromium and OpenSSL"]
fn a_period_is_complete_only_if_a_witness_dates_where_its_proof_begins() {
    let (outsiders, sandbox) = (Outsiders::start("p256"), Sandbox::new());
    for (number, days_ago) in [(1, 90), (2, 50), (3, 40)] {
        sandbox.write("input", request(&run(number, days_ago)));
        sandbox.on_day(-days_ago as i32, &["import", "input"]).exits(0);
        outsiders.serve(&sandbox, "");
        let settings = outsiders.settings();
        sandbox.configure(&settings[..settings.find("[timestamps]").unwrap()]);
        outsiders.shift(-days_ago as i32);
        sandbox.on_day(-days_ago as i32, &["anchor"]).exits(0);
    }
    outsiders.shift(0);
    let since = rfc3339(now() - 60 * DAY);
    let exported = sandbox.run(&["export", "--since", &since, "--out", "sound.zip"]).exits(0);
    assert!(!exported.stderr.contains("warning"), "{exported:#?}");
    // The key's holder can chain a record with an old time and begin the proof there, but no
    // witness has signed the log up to it before the period.
    sandbox.forge("sound.zip", "undated.zip", |files| {
        change_lines(files, "attestations.jsonl", |lines| _ = lines.remove(0));
    });
    for verifier in Verifier::ALL {
        let [sound, undated] =
            ["sound.zip", "undated.zip"].map(|name| vec![name, "--witness", "witness.key"]);
        let said = verifier.judge(&sandbox, &[sound, undated, vec!["undated.zip"]]);
        let found = said.iter().map(|it| &it.json["population"]);
        let found = found.map(|it| json!([it["complete"], it["proof"]["borders_attested"]]));
        assert_eq!(
            Value::from_iter(found),
            json!([[true, true], [false, false], [true, null]]),
            "{verifier:?}"
        );
    }
    sandbox.run(&["verify", "undated.zip", "--witness", "witness.key"]).says("may be left out");

    outsiders.shift(-1);
    sandbox.run(&["export", "--out", "early.zip"]).exits(0).says("ahead of an outsider's");
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES, Chromium and OpenSSL"]
fn a_bundle_from_before_its_period_ended_is_not_made_complete_by_a_later_date() {
    let outsiders = Outsiders::start("p256");
    let sandbox = witnessed(&outsiders);
    sandbox.ok(&["export", "--out", "early.zip"]);
    // A cosignature's time is in whole seconds, and not after this.
    let until = now() + 1;
    sandbox.forge("early.zip", "redated.zip", |files| {
        change_contents(files, |contents| {
            contents["created"] = rfc3339(until).into();
            contents["population"]["until"] = rfc3339(until).into();
        });
    });
    for verifier in Verifier::ALL {
        let said = verifier.judge(&sandbox, &[trusting("redated.zip"), vec!["redated.zip"]]);
        let complete = said.iter().map(|it| it.json["population"]["complete"].clone());
        assert_eq!(Value::from_iter(complete), json!([false, true]), "{verifier:?}");
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON, RUNPROOF_TEST_NODE_MODULES, Chromium and OpenSSL"]
fn a_timestamp_holds_for_each_kind_of_authority_and_for_openssl() {
    let stranger = Outsiders::start("p256").certificate();
    for kind in ["rsa", "p256", "p384", "self-signed"] {
        let outsiders = Outsiders::start(kind);
        let sandbox = witnessed(&outsiders);
        sandbox.write("stranger.pem", &stranger);
        ["earlier.zip", "sound.zip"]
            .iter()
            .for_each(|name| _ = sandbox.ok(&["export", "--out", name]));
        let files = sandbox.unzip("sound.zip");
        let tsr = &files["checkpoint.tsr"];
        let year = jiff::Timestamp::now().strftime("%Y%m").to_string();
        let time = memchr::memmem::find(tsr, year.as_bytes()).unwrap();
        for (name, at) in [("other-time.zip", time + 3), ("other-signature.zip", tsr.len() - 1)] {
            sandbox.forge("sound.zip", name, |files| {
                files.get_mut("checkpoint.tsr").unwrap()[at] ^= 1
            });
        }
        let earlier = sandbox.unzip("earlier.zip").remove("checkpoint.tsr").unwrap();
        sandbox.forge("sound.zip", "other-data.zip", |files| {
            _ = files.insert("checkpoint.tsr".into(), earlier)
        });
        let forged = ["other-time.zip", "other-signature.zip", "other-data.zip"];
        let mut cases = Vec::from_iter(["sound.zip"].into_iter().chain(forged).map(trusting));
        cases.push(vec!["sound.zip", "--timestamp-ca", "stranger.pem"]);
        let times = only_the_first_passes(&sandbox, &cases)
            .map(|it| it["timestamped_at"].as_str().unwrap()[..19].to_owned());
        assert!(times.iter().all(|time| *time == times[0]), "{times:?}");

        sandbox.write("checkpoint.tsr", tsr);
        sandbox.write("checkpoint", &files["checkpoint"]);
        let script = "head -n 3 checkpoint > text; openssl ts -verify -data text -in checkpoint.tsr -CAfile store/tsa.pem";
        Outcome::from(sandbox.program("sh").args(["-c", script]).output().unwrap()).exits(0);

        sandbox.write("store/tsa.pem", &stranger);
        sandbox.run(&["anchor"]).exits(2).says("its timestamp is of no use");
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON and OpenSSL"]
fn a_witness_follows_a_chosen_origin_through_lost_answers_and_new_keys() {
    let outsiders = Outsiders::start("p256");
    let sandbox = Sandbox::configured("checkpoints.origin = 'example.com/agents'");
    sandbox.import(&run(1, 0));
    sandbox.write("store/tsa.pem", outsiders.certificate());
    sandbox.configure(&outsiders.settings());
    let key = sandbox.ok(&["key"]);
    assert!(key.starts_with("example.com/agents+"));
    sandbox.run(&["anchor"]).exits(2).says("does not know this log").says(key.trim());
    outsiders.serve(&sandbox, "");
    sandbox.run(&[&["verify"], &TRUSTING[..]].concat()).exits(1).says("no witness");

    // The witness cosigns, and the store never learns of it: a 409, and then a proof from there.
    sandbox.copy().ok(&["anchor"]);
    sandbox.import(&run(2, 0));
    sandbox.ok(&["anchor"]);

    sandbox.run(&["key", "rotate"]).exits(0).says("does not know the key now in force");
    let unknown = sandbox.ok(&["key"]).lines().last().unwrap().to_owned();
    sandbox.run(&["anchor"]).exits(2).says(&unknown);
    outsiders.enrol(&unknown);
    let next = sandbox.ok(&["key", "next"]);
    assert_eq!(sandbox.ok(&["key", "next"]), next);
    outsiders.enrol(&next);
    let rotated = sandbox.run(&["key", "rotate"]).exits(0);
    assert!(rotated.stdout.ends_with(&next) && !rotated.stderr.contains("warning"), "{rotated:#?}");
    let size = sandbox.json(&["anchor"])["size"].clone();
    assert_eq!(sandbox.json(&[&["verify"], &TRUSTING[..]].concat())["witnessed_to"], size);
    sandbox.ok(&["export", "--out", "all.zip"]);
    sandbox.ok(&[&["verify"], &trusting("all.zip")[..]].concat());

    sandbox.configure("checkpoints.origin = 'example.com/other'");
    sandbox.run(&["import", "input"]).exits(2).says("a log keeps its name");
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON and OpenSSL"]
fn serve_anchors_beside_exports_rests_when_idle_and_alerts_once_on_another_history() {
    let (outsiders, hook) = (Outsiders::start("p256"), StandIn::start(|_| (200, json!({}))));
    let sandbox = Sandbox::with(&run(1, 0));
    let settings = format!(
        "sealing.after = '100ms'\ncheckpoints.every = '200ms'\nalerts.webhook = '{}'",
        hook.url
    );
    outsiders.serve(&sandbox, &settings);
    let behind = sandbox.copy();
    let served = sandbox.serve();
    for number in 2..6 {
        served.send(&run(number, 0));
        sandbox.ok(&["export", "--force", "--out", "live.zip"]);
        let verdict = sandbox.json(&[&["verify"], &trusting("live.zip")[..]].concat());
        assert_eq!(
            json!([verdict["runs"], verdict["population"]["complete"]]),
            json!([number as u64, true])
        );
    }
    served.send(&run(6, 0));
    eventually("it is dated", || {
        sandbox.json(&["show", "run-6"])["chained"]["existed_by"].is_string()
    });
    let size = || sandbox.json(&["checkpoint"])["size"].clone();
    eventually("an idle log stops growing", || {
        let before = size();
        std::thread::sleep(std::time::Duration::from_secs(1));
        size() == before
    });
    served.stop();
    assert!(hook.asked().is_empty());

    let served = behind.serve();
    eventually("it is told", || !hook.asked().is_empty());
    served.send(&run(7, 0));
    served.stop();
    behind.serve().stop();
    assert_eq!(Vec::from_iter(hook.asked().iter().map(|it| it.body["kind"].clone())), ["witness"]);
}

#[test]
fn a_witness_that_hangs_holds_up_no_sender_and_one_that_is_down_no_export() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, key) = (silent.local_addr().unwrap(), ABSENT_WITNESS.trim());
    let sandbox =
        Sandbox::configured(&format!("[[witness]]\nurl = 'http://{address}'\nkey = '{key}'"));
    let served = sandbox.serve();
    let (unanswered, _) = silent.accept().unwrap();
    served.send(&run(1, 0));
    assert_eq!((served.get("/healthz").0, sandbox.find("")), (200, vec!["run-1".to_owned()]));
    drop((silent, unanswered));
    served.stop();

    sandbox.run(&["anchor"]).exits(2).says("witness.example/w did not sign");
    sandbox
        .run(&["export", "--out", "all.zip"])
        .exits(0)
        .says("warning: witness.example/w did not sign");
    sandbox.write("witness.key", key);
    let verdict =
        sandbox.run(&["--json", "verify", "all.zip", "--witness", "witness.key"]).exits(1).json();
    assert_eq!(json!([verdict["witnessed_to"], verdict["timestamped_at"]]), json!([null, null]));
}

#[test]
fn a_frozen_bundle_keeps_its_signatures_however_the_auditor_saved_the_keys() {
    let sandbox = Sandbox::new();
    let read = |name: &str| std::fs::read(project("fixtures/attested").join(name)).unwrap();
    let pem = String::from_utf8(read("tsa.pem")).unwrap();
    sandbox.write("bundle.zip", read("bundle.zip"));
    sandbox.write(
        "witness.key",
        utf16(&format!("# Ours\r\n\r\n  {}  # since March\r\n", ABSENT_WITNESS.trim())),
    );
    sandbox.write(
        "store/tsa.pem",
        utf16(&format!("subject=CN=test-ca\r\n{}", pem.replace('\n', " \r\n  "))),
    );
    let verdict = sandbox.json(&[&["verify"], &trusting("bundle.zip")[..]].concat());
    let facts = json!([
        verdict["witnessed_by"],
        verdict["timestamped_by"],
        verdict["population"]["complete"]
    ]);
    assert_eq!(facts, json!([["witness.example/w"], "CN=test-tsa", true]));

    sandbox.write("log.key", read("log.key"));
    sandbox
        .run(&["verify", "bundle.zip", "--witness", "log.key"])
        .exits(2)
        .says("line 1")
        .says("a log's key");
    sandbox
        .run(&["verify", "bundle.zip", "--timestamp-ca", "log.key"])
        .exits(2)
        .says("no certificate");
    Sandbox::with(&run(1, 0)).run(&["anchor"]).exits(2).says("nobody to ask");
}
