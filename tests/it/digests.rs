//! Alerts by cause, and in the forms that other services take.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::causes::{crashing, refunding};
use crate::support::served::ON_FREE_PORTS;
use crate::support::{Sandbox, Served, StandIn, eventually, outside};

fn alerting(url: &str, more: &str) -> Sandbox {
    Sandbox::configured(&format!("sealing.after = '100ms'\n[alerts]\nwebhook = '{url}'\n{more}"))
}

fn bodies(hook: &StandIn) -> Vec<Value> {
    let mut bodies = Vec::from_iter(hook.asked().into_iter().map(|asked| asked.body));
    // The server is killed just after it tells of run-6, and so may repeat that alert, but no other.
    bodies.dedup_by(|a, b| a["correlation_id"] == "run-6" && a["id"] == b["id"]);
    bodies
}

#[test]
fn a_causes_first_run_is_told_at_once_and_the_rest_together_even_after_a_crash() {
    let hook = StandIn::start(|_| (200, json!({})));
    let sandbox = alerting(&hook.url, "");
    let served = sandbox.serve();
    served.send(&refunding(1, 2, "10 EUR"));
    eventually("the first is told", || bodies(&hook).len() == 1);
    served.send(&Vec::from_iter((2..=5).flat_map(|number| refunding(number, 2, "10 EUR"))));
    served.send(&crashing(6, "lost"));
    eventually("another cause is told", || bodies(&hook).len() == 2);
    drop(served);

    sandbox.ok(&["note", "run-3", "--verdict", "false-alarm"]);
    // The pause is now the time since the first alert, and a little more.
    let first = runproof::text::Time::parse(bodies(&hook)[0]["time"].as_str().unwrap()).unwrap();
    let pause = runproof::text::Time::now().since(first).as_secs() + 8;
    let settings = sandbox.read("store/runproof.toml");
    sandbox.configure(&format!("{settings}digest = '{pause}s'"));
    let served = sandbox.serve();
    eventually("the digest is told", || bodies(&hook).len() == 3);
    served.stop();
    sandbox.serve().stop();

    let told = bodies(&hook);
    let figures =
        |it: &Value| json!([it["kind"], it["correlation_ids"], it["at_stake"][0]["amount"]]);
    assert_eq!(
        Vec::from_iter(told.iter().map(figures)),
        [
            json!(["rule", ["run-1"], "10.00"]),
            json!(["rule", ["run-6"], null]),
            json!(["digest", ["run-2", "run-4", "run-5"], "30.00"])
        ]
    );
    assert!(told[2]["text"].as_str().unwrap().contains("That makes 5 runs and 40.00 EUR."));
    assert_eq!(told[0]["cause"], told[2]["cause"]);
    sandbox.verify();
}

fn serve_with_key(sandbox: &Sandbox) -> Served {
    let mut command = sandbox.command(&ON_FREE_PORTS);
    command.env("KEY", "0123456789abcdef0123456789abcdef");
    sandbox.serve_by(command).unwrap()
}

#[test]
fn slack_gets_plain_text_and_pagerduty_one_incident_for_a_cause() {
    let told = |format: &str| {
        let hook = StandIn::start(|_| (202, json!({})));
        let sandbox =
            alerting(&hook.url, &format!("format = '{format}'\ntoken_env = 'KEY'\ndigest = '0s'"));
        let served = serve_with_key(&sandbox);
        let error = "<!channel> R&D";
        served.send(&[crashing(1, error), crashing(2, error)].concat());
        eventually("both are told", || hook.asked().len() == 2);
        (bodies(&hook), hook.asked()[0].head.contains("authorization"))
    };
    let (slack, _) = told("slack");
    assert!(slack[0]["text"].as_str().unwrap().contains("‹!channel› R&amp;D"));
    assert_eq!(slack[0]["blocks"][0]["text"]["type"], "plain_text");

    let (events, has_bearer) = told("pagerduty");
    let payload = &events[0]["payload"];
    assert_eq!(
        json!([
            events[0]["routing_key"],
            events[0]["event_action"],
            payload["severity"],
            has_bearer
        ]),
        json!(["0123456789abcdef0123456789abcdef", "trigger", "error", false])
    );
    assert!(payload["summary"].is_string() && payload["source"].is_string());
    assert_eq!(events[0]["dedup_key"], events[1]["dedup_key"]);
    alerting("http://127.0.0.1:9", "format = 'pagerduty'")
        .run(&ON_FREE_PORTS)
        .exits(2)
        .says("routing key");
}

/// Kills a program when the test ends.
struct Running(std::process::Child);

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_ALERTMANAGER"]
fn alertmanager_takes_an_alert_and_keeps_one_for_each_cause() {
    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("http://{address}/api/v2/alerts");
    let sandbox = alerting(&url, "format = 'alertmanager'\ndigest = '0s'");
    sandbox.write("am.yml", "route: {receiver: none}\nreceivers: [{name: none}]");
    let mut program = sandbox.program(outside("RUNPROOF_TEST_ALERTMANAGER"));
    program.args(["--config.file=am.yml", "--storage.path=am", "--cluster.listen-address="]);
    let _running = Running(
        program
            .arg(format!("--web.listen-address={address}"))
            .stderr(Stdio::null())
            .spawn()
            .unwrap(),
    );
    let served = sandbox.serve();
    served.send(&[refunding(1, 2, "10 EUR"), refunding(2, 2, "7 EUR")].concat());
    served.send(&crashing(3, "lost"));
    let active = || {
        let body = ureq::get(&url).call().ok()?.into_body().read_to_string().ok()?;
        let alerts: Vec<Value> = serde_json::from_str(&body).ok()?;
        let mut names =
            Vec::from_iter(alerts.iter().map(|it| it["labels"]["alertname"].to_string()));
        names.sort();
        Some(names.join(" "))
    };
    eventually("both causes are active", || {
        active().is_some_and(|it| it == r#""duplicate-effect" "run-failed""#)
    });
}
