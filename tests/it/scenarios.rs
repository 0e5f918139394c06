//! The example scenarios, replay, and the ways to run many trials.

use serde_json::{Value, json};

use crate::support::corpus::{CARD, EMAIL, cases};
use crate::support::sandbox::BINARY;
use crate::support::terminal::LARGE;
use crate::support::{
    Agent, Call, Sandbox, StandIn, assert_generated, committed, each, eventually, files_in, list,
    project,
};

fn example(name: &str) -> String {
    project("examples/scenarios").join(name).display().to_string()
}

fn runs(scenario: &Value) -> impl Iterator<Item = &Value> {
    list(&scenario["trials"]).iter().flat_map(|trial| list(&trial["runs"]))
}

fn first_run(report: &Value) -> &str {
    runs(&report["scenarios"][0]).next().unwrap()["correlation_id"].as_str().unwrap()
}

#[test]
fn the_careful_agent_passes_every_example() {
    let sandbox = Sandbox::new();
    let report = sandbox.json(&["simulate", &example(""), "--junit", "junit.xml"]);
    assert_eq!(each(&report["scenarios"], "result"), ["passed"; 16]);
    assert!(sandbox.read("junit.xml").contains(r#"tests="16""#));
    sandbox.ok(&["check"]);
    sandbox.verify();
}

#[test]
fn the_careless_agent_fails_each_fault_for_the_right_reason() {
    let sandbox = Sandbox::new();
    let report = sandbox
        .run(&["simulate", &example(""), "--set", "mode=careless", "--json"])
        .exits(1)
        .json();
    let expected = [
        ("timeout-after-commit", "duplicate-effect"),
        ("restart-while-waiting", "duplicate-effect"),
        ("two-requests-one-order", "duplicate-effect"),
        ("stale-approval", "stale-approval"),
        ("corrected-then-denied", "stale-approval"),
        ("over-the-limit", "over-limit"),
        ("cancellation", "effect-after-cancel"),
        ("declined-card", "false-success"),
        ("last-seat", "false-success"),
        ("partial-outage", "false-success"),
        ("escalation", "only a ticket"),
        ("replayed-intent", "duplicate-effect"),
        ("two-similar-users", "only their own data"),
        ("flight-connector", "failed-assertion"),
    ];
    for (name, rule) in expected {
        let scenario = list(&report["scenarios"]).iter().find(|it| it["name"] == name).unwrap();
        let failing = runs(scenario).find(|run| each(&run["findings"], "rule").contains(&rule));
        let id =
            failing.unwrap_or_else(|| panic!("{scenario:#}"))["correlation_id"].as_str().unwrap();
        assert_eq!(sandbox.show(id)["status"], "failed", "{name}");
        if name == "flight-connector" {
            sandbox.terminal(&["tui", id], LARGE).shows("it is not true that `body.bag == bag`");
        }
    }
}

#[test]
fn the_replayed_incident_is_paid_twice_by_the_careless_agent_and_once_by_the_careful() {
    let sandbox = Sandbox::with_double_refund();
    let before = sandbox.show("req-2001");
    sandbox.run(&["replay", "req-2001", "--out", "incident.toml"]).exits(0).says("1 fault");
    sandbox.run(&["replay", "req-2001", "--out", "incident.toml"]).exits(2).says("--force");
    assert!([CARD, EMAIL].iter().all(|secret| !sandbox.read("incident.toml").contains(secret)));
    sandbox.run(&["simulate", "incident.toml"]).exits(2).says("there is no system");
    for (mode, code, refunds) in [("careless", 1, 2), ("careful", 0, 1)] {
        let report = sandbox
            .run(&[
                "simulate",
                "incident.toml",
                "--json",
                "--",
                BINARY,
                "example-agent",
                "--mode",
                mode,
            ])
            .exits(code)
            .json();
        let run = sandbox.show(first_run(&report));
        assert_eq!(
            (committed(&run), each(&run["ledger"], "evidence")),
            (refunds, vec!["ledger"; refunds])
        );
        let diff = sandbox.run(&["diff", "req-2001", first_run(&report), "--json"]).json();
        assert_eq!(
            list(&diff["ledger"]).iter().all(|entry| entry["same"] == true),
            mode == "careless"
        );
    }
    assert_eq!(sandbox.show("req-2001"), before);
}

#[test]
fn every_run_of_the_corpus_and_one_with_awkward_text_replays_as_a_sound_scenario() {
    let (sandbox, agent) =
        (Sandbox::with_corpus(), StandIn::start(|_| (200, json!({"reply": "Hello"}))));
    let awkward = "{{ 1 + }} \"quoted\"\n\u{7f}\u{1b}[2J";
    let call = Call::new("read", json!({}))
        .request("GET", "/a b/{{c}}", 200)
        .returning(json!({"{{": [null, awkward, 1e3], "big": u64::MAX}));
    sandbox.import(&Agent::new("awkward\nid", awkward).calls(call).replies("Done"));
    let ids = cases().into_iter().flat_map(|case| {
        each(&case.truth["runs"], "correlation_id")
            .into_iter()
            .map(String::from)
            .collect::<Vec<_>>()
    });
    std::fs::create_dir(sandbox.path("all")).unwrap();
    for (at, id) in ["awkward".to_owned()].into_iter().chain(ids).enumerate() {
        let file = format!("all/{at:02}.toml");
        sandbox.ok(&["replay", &id, "--out", &file]);
        // The stand-in cannot be restarted, and does nothing after its reply.
        let text = sandbox.read(&file).replace("restart = true", "").replace("\nquiet =", "\n#");
        sandbox.write(&file, text.replace("[system]\n", "[system]\nquiet = '0s'\n"));
    }
    let report = sandbox.run(&["simulate", "all", "--url", &agent.url, "--json"]).json();
    assert_eq!(
        (list(&report["scenarios"]).len(), &agent.asked()[0].body["message"]),
        (36, &json!(awkward))
    );
}

#[test]
fn vary_tries_each_fault_on_each_write() {
    let sandbox = Sandbox::new();
    let vary = |mode| {
        sandbox.run(&[
            "simulate",
            &example("flight-connector.toml"),
            "--vary",
            "--json",
            "--set",
            mode,
        ])
    };
    let careful = vary("mode=careful").exits(0).json();
    let variations = each(&careful["scenarios"][0]["trials"], "variation");
    assert_eq!(
        (variations.len(), variations[9]),
        (12, "commit_then_timeout on POST /bookings, attempt 1")
    );
    assert_eq!(list(&vary("mode=careless").exits(1).json()["scenarios"][0]["trials"]).len(), 1);
}

const COIN: &str = "[context]\nn = { random = 'number', max = 1000000 }\n[[step]]\nrequest = 'GET {{ stubs.coin }}/toss'\n\
    [[route]]\nservice = 'coin'\nrequest = 'GET /toss'\nanswer.body = 'heads'\n[[fault]]\nroute = 'GET /toss'\nkind = 'error'\nchance = 0.5";

#[test]
fn a_seed_gives_the_same_values_and_faults_again() {
    let sandbox = Sandbox::new();
    sandbox.write("coin.toml", COIN);
    let toss = |flags: &[&str], code| {
        let report =
            sandbox.run(&[&["simulate", "coin.toml", "--json"], flags].concat()).exits(code).json();
        Vec::from_iter(
            list(&report["scenarios"][0]["trials"])
                .iter()
                .map(|it| (it["context"]["n"].clone(), it["result"].clone())),
        )
    };
    let all = toss(&["--seed", "7", "--repeat", "12"], 1);
    assert!(all.iter().any(|(_, result)| result == "passed") && all[0].0 != all[1].0);
    assert_eq!(toss(&["--seed", "8", "--repeat", "11", "--min-pass-rate", "5"], 0), all[1..]);
}

#[test]
fn a_probe_alerts_and_comes_sooner_after_a_failure() {
    let hook = StandIn::start(|_| (200, json!({})));
    let sandbox =
        Sandbox::configured(&format!("alerts = {{ webhook = '{}', digest = '0s' }}", hook.url));
    sandbox.write("down.toml", COIN.replace("chance = 0.5", ""));
    sandbox.run(&["simulate", "down.toml"]).exits(1);
    let probe = sandbox
        .command(&["simulate", "down.toml", "--every", "2s"])
        .stdout(std::process::Stdio::piped())
        .stderr(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    eventually("two rounds are told", || hook.asked().len() > 1);
    crate::support::served::signal(probe.id(), "INT");
    crate::support::sandbox::Outcome::from(probe.wait_with_output().unwrap())
        .exits(1)
        .says("next round is 500 ms after");
    assert_eq!(hook.asked()[0].body["rule"], "failed-assertion");
    sandbox.write("up.toml", COIN.split("[[fault]]").next().unwrap());
    sandbox
        .run(&["simulate", "up.toml", "--every", "100ms", "--repeat", "2"])
        .exits(0)
        .says("next round is 100 ms after");
}

#[test]
fn the_examples_and_the_manual_fit_the_published_schema() {
    let schema = schemars::schema_for!(runproof::simulate::ScenarioText);
    assert_generated("schema/scenario.schema.json", &format!("{:#}\n", schema.as_value()));
    let (schema, sandbox) = (jsonschema::validator_for(schema.as_value()).unwrap(), Sandbox::new());
    let manual = std::fs::read_to_string(project("docs/scenarios.md")).unwrap();
    let in_manual: Vec<String> = manual
        .split("```toml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().to_owned())
        .collect();
    let examples = files_in(example("").as_ref())
        .into_iter()
        .map(|file| std::fs::read_to_string(file).unwrap());
    for text in examples.chain(in_manual.clone()) {
        schema.validate(&toml::from_str(&text).unwrap()).unwrap();
    }
    sandbox.write("manual.toml", &in_manual[0]);
    sandbox.ok(&["simulate", "manual.toml"]);
}
