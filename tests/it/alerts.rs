//! Alerts from `serve`: once for each cause, retried, and across restarts.

use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::metrics::booking;
use crate::support::corpus::EMAIL;
use crate::support::telemetry::{now, root, span};
use crate::support::{PATIENCE, Sandbox, StandIn, eventually, traffic};

const RULES: &str = "[[rule]]\nname = 'quick'\ndeadline = '4s'";

fn alerting(destination: &str, rules: &str) -> Sandbox {
    let sandbox = Sandbox::configured(&format!(
        "sealing.after = '100ms'\ncheck.rules = 'rules.toml'\n[alerts]\ndigest = '0s'\n{destination}"
    ));
    sandbox.write("store/rules.toml", rules);
    sandbox
}

fn slow(number: u128) -> [crate::support::telemetry::Span; 1] {
    [root(number, &format!("run-{number}")).during(0, 5_000)]
}

fn told(hook: &StandIn, member: &str) -> Vec<String> {
    hook.asked().iter().map(|asked| asked.body[member].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_cause_is_told_once_through_revisions_outages_and_crashes() {
    let status = Arc::new(AtomicU16::new(200));
    let answer = Arc::clone(&status);
    let hook = StandIn::start(move |_| (answer.load(Relaxed), json!({})));
    let sandbox = alerting(&format!("webhook = '{}'", hook.url), RULES);
    sandbox.import(&slow(9));
    let served = sandbox.serve();
    served.send(&[slow(1), [root(2, "fine")]].concat());
    eventually("it is told", || !hook.asked().is_empty());
    served.send(&[span(1, 2, "late").under(1)]);
    eventually("it is sealed again", || sandbox.json(&["status"])["unsealed"] == 0);

    status.store(503, Relaxed);
    served.send(&slow(3));
    eventually("it is tried again", || hook.asked().len() >= 3);
    drop(served);
    sandbox.import(&slow(4));
    status.store(200, Relaxed);
    let served = sandbox.serve();
    eventually("the rest is told", || told(&hook, "correlation_id").contains(&"run-4".to_owned()));
    served.stop();

    let (mut runs, mut ids) = (told(&hook, "correlation_id"), told(&hook, "id"));
    assert_eq!(runs.iter().filter(|run| *run != "run-3").count(), 2, "{runs:?}");
    runs.dedup();
    ids.dedup();
    assert_eq!((runs, ids.len()), (["run-1", "run-3", "run-4"].map(String::from).into(), 3));
    assert!(sandbox.read("serve.log").contains("alerting fails"));
    sandbox.verify();
}

#[test]
fn the_alert_of_a_large_run_holds_up_no_other_and_outlives_a_restart() {
    let status = Arc::new(AtomicU16::new(503));
    let for_large = Arc::clone(&status);
    let hook = StandIn::start(move |asked| {
        let is_large = asked.body["correlation_id"] == "large";
        (if is_large { for_large.load(Relaxed) } else { 200 }, json!({}))
    });
    let sandbox = alerting(&format!("webhook = '{}'", hook.url), RULES);
    let times = |run: &str| told(&hook, "correlation_id").iter().filter(|id| *id == run).count();
    let served = sandbox.serve();
    served.send(&traffic::calls("large", 1, (0..2_000).map(|_| ("get_time", json!({})))));
    eventually("the large run is judged", || times("large") > 0);
    served.send(&slow(2));
    eventually("the small one is told", || times("run-2") == 1);
    served.stop();

    let tries = times("large");
    status.store(200, Relaxed);
    let served = sandbox.serve();
    eventually("the large one is told", || times("large") > tries);
    served.stop();
    assert_eq!((times("large"), times("run-2")), (tries + 1, 1));
}

#[test]
fn a_command_gets_masked_json_while_a_webhook_hangs_and_ingest_goes_on() {
    let hook = StandIn::start(|_| {
        std::thread::sleep(PATIENCE);
        (200, json!({}))
    });
    let hanging = alerting(&format!("webhook = '{}'", hook.url), RULES);
    let served = hanging.serve();
    served.send(&slow(1));
    eventually("it is asked", || !hook.asked().is_empty());
    served.send(&slow(2));
    eventually("the next is sealed", || hanging.show("run-2")["sealed"] == true);

    let sandbox = alerting("command = ['sh', '-c', 'cat >> told']", RULES);
    sandbox.write("told", "");
    let served = sandbox.serve();
    served.send(&[root(1, EMAIL).during(0, 5_000)]);
    eventually("it is told", || sandbox.read("told").ends_with('\n'));
    let alert: Value = serde_json::from_str(&sandbox.read("told")).unwrap();
    assert_eq!((&alert["rule"], &alert["correlation_id"]), (&json!("quick"), &json!("[email 1]")));
    assert!(!sandbox.read("told").contains(EMAIL));
}

#[test]
fn an_objective_is_told_when_it_is_missed_and_when_it_recovers() {
    let hook = StandIn::start(|_| (200, json!({})));
    let objective =
        "[[objective]]\nname = 'gateway'\nmeasure = 'gateway_errors'\nunder = '50%'\nwindow = '1h'";
    let sandbox = alerting(&format!("webhook = '{}'", hook.url), objective);
    let served = sandbox.serve();
    served.send(&booking(1, now(), 503));
    eventually("it is missed", || !hook.asked().is_empty());
    served.stop();
    let served = sandbox.serve();
    served.send(&[booking(2, now(), 201), booking(3, now(), 201)].concat());
    eventually("it recovers", || hook.asked().len() > 1);
    assert_eq!(told(&hook, "kind"), ["objective", "recovered"]);
}

#[test]
fn a_refused_alert_waits_by_itself_counts_as_failing_and_outlives_a_restart() {
    let is_mended = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let mended = Arc::clone(&is_mended);
    let hook = StandIn::start(move |asked| {
        let is_refused = asked.body["correlation_id"] == "run-1" && !mended.load(Relaxed);
        (if is_refused { 400 } else { 200 }, json!({}))
    });
    let sandbox = alerting(&format!("webhook = '{}'", hook.url), RULES);
    let times = |run: &str| told(&hook, "correlation_id").iter().filter(|id| *id == run).count();
    let served = sandbox.serve();
    served.send(&slow(1));
    eventually("it is tried again", || times("run-1") > 1);
    served.send(&slow(2));
    eventually("the next is told", || times("run-2") == 1);
    assert!(served.get("/metrics").1.contains("runproof_task_failing{task=\"alerting\"} 1"));
    served.stop();

    let refusals = times("run-1");
    is_mended.store(true, Relaxed);
    let served = sandbox.serve();
    served.send(&slow(3));
    eventually("a later one is told", || times("run-3") == 1);
    assert_eq!(times("run-1"), refusals + 1);
    assert_eq!(times("run-2"), 1);
    served.stop();
}
