//! Steps, stubs and faults, each by itself, and the mistakes that a scenario can have.

use serde_json::json;

use crate::support::sandbox::Outcome;
use crate::support::{Sandbox, StandIn, committed, each};

fn simulate(sandbox: &Sandbox, scenario: &str) -> Outcome {
    sandbox.write("scenario.toml", scenario);
    sandbox.run(&["simulate", "scenario.toml"])
}

const PAY: &str = "[[route]]\nservice = 'bank'\nrequest = 'POST /pay'\neffect = { kind = 'payment', stock = 2 }\n";
const STEP: &str = "[[step]]\nrequest = 'POST {{ stubs.bank }}/pay'\n";

#[test]
fn each_fault_does_what_its_name_says() {
    for (fault, said, entries) in [
        ("'latency'\nfor = '50ms'", "passed", 1),
        ("'error'\nstatus = 502", "was 502", 0),
        ("'rate_limit'", "was 429", 0),
        ("'outage'", "was 503", 0),
        ("'drop'", "got no answer: ", 0),
        ("'timeout'", "within the time limit", 0),
        ("'commit_then_timeout'", "within the time limit", 1),
        ("'empty'", "does not fit its schema: null", 1),
        ("'invalid'", "does not fit its schema", 1),
    ] {
        let (sandbox, limit) = (Sandbox::new(), if said.contains("limit") { "3s" } else { "2m" });
        let scenario = format!(
            "time_limit = '{limit}'\n{PAY}{STEP}schema.type = 'object'\n[[fault]]\nroute = 'POST /pay'\nkind = {fault}"
        );
        simulate(&sandbox, &scenario).exits((said != "passed").into()).says(said);
        assert_eq!(committed(&sandbox.show("sim-")), entries, "{fault}");
    }
    let unstruck = format!("{PAY}{STEP}[[fault]]\nroute = 'POST /pay'\nkind = 'drop'\nattempt = 2");
    simulate(&Sandbox::new(), &unstruck).exits(2).says("never struck").says("line 7");
}

#[test]
fn the_ledger_honours_keys_and_stock_in_a_race() {
    let step = |key: usize| {
        format!("{STEP}after = []\nheaders.idempotency-key = 'k{key}'\nbody.order_id = 'A'\n")
    };
    let sandbox = Sandbox::new();
    let steps: String = [1, 1, 2, 2, 3].map(step).concat();
    let outcome = simulate(&sandbox, &format!("{PAY}{steps}")).exits(1);
    outcome.says("was 409");
    let mut states = sandbox.show("sim-")["ledger"].clone();
    states.as_array_mut().unwrap().sort_by_key(|effect| effect["state"].to_string());
    assert_eq!(each(&states, "state")[..3], ["committed", "committed", "rejected"]);
}

#[test]
fn steps_poll_carry_values_and_headers_and_a_route_can_forward() {
    let (sandbox, far) =
        (Sandbox::new(), StandIn::start(|asked| (200, json!({"echo": asked.body}))));
    let scenario = format!(
        "[[route]]\nservice = 'jobs'\nrequest = 'GET /job'\nanswer = [{{ status = 404 }}, {{ body = {{ id = 'a/b', n = 7 }} }}]\n\
         [[route]]\nservice = 'jobs'\nrequest = 'POST /far/{{id}}'\nforward = '{}'\n\
         [[step]]\nrequest = 'GET {{{{ stubs.jobs }}}}/job'\nuntil = 'body.n > 0'\nevery = '1ms'\ncapture = {{ job = 'body' }}\n\
         [[step]]\nrequest = 'POST {{{{ stubs.jobs }}}}/far/{{{{ job.id }}}}?q=1'\nbody.n = '{{{{ job.n + 1 }}}}'\nexpect = 'body.echo.n == 8'",
        far.url
    );
    simulate(&sandbox, &scenario).exits(0);
    let (run, head) = (sandbox.show("sim-"), far.asked()[0].head.clone());
    let [id, trace] =
        [&run["correlation_id"], &run["facets"]["traces"][0]].map(|it| it.as_str().unwrap());
    for part in [
        "post /far/a%2fb?q=1 ".to_owned(),
        format!("x-correlation-id: {id}"),
        format!("x-agent-run-id: {id}"),
        format!("traceparent: 00-{trace}-"),
    ] {
        assert!(head.contains(&part), "no {part} in {head}");
    }
}

#[test]
fn a_mistake_is_reported_with_its_line_before_anything_is_sent() {
    let (sandbox, system) = (Sandbox::new(), StandIn::start(|_| (200, json!({}))));
    for (rest, said) in [
        (
            "name = 'b'\nafter = 'c'\n[[step]]\nname = 'c'\nrequest = 'GET /'",
            "line 5: these steps wait for each other in a cycle: b, c",
        ),
        ("after = 'frist'", "line 5: there is no step `frist`; did you mean `first`?"),
        ("body = '{{ ordr }}'", "line 5: `ordr` is not known here"),
        (
            "capture.x = 'body'\n[[step]]\nafter = []\nrequest = 'GET /{{ x }}'",
            "line 8: `x` is captured by a step that this one does not wait for",
        ),
        (
            "expect = 'size(ledger) == 1'",
            "line 5: `ledger` and `requests` are known only at the end",
        ),
        ("expect = 'len(body) == 1'", "line 5: CEL has no function `len`"),
        ("expect = \"body != '{{ seed }}'\"", "line 5: this is an expression already"),
        ("[context]\nexpect = 'false'", "line 8: `expect` is part of [context]"),
        ("[context]\nx = { randm = 'id' }", "line 8: unknown key `randm`"),
        ("body = '{{ stubs.bank }}'", "no [[route]] is of the service `bank`"),
        ("body = '{{ open'", "is not closed"),
        ("expect = 'status =='", "not a CEL expression"),
        ("expects = 'true'", "line 7: unknown key `expects`"),
        ("restart = true", "only a system that the scenario starts"),
        ("[[fault]]\nroute = 'GET /none'\nkind = 'drop'", "line 7: there is no such route"),
        ("[[rule]]\nforbids = 'a'", "line 7: unknown key `forbids`"),
        ("[context]\nx = { random = 'colour' }", "line 8: unknown variant"),
    ] {
        let start = format!(
            "system.url = '{}'\n[[step]]\nname = 'first'\nrequest = 'GET /'\n[[step]]\nrequest = 'GET /'\n",
            system.url
        );
        simulate(&sandbox, &(start + rest)).exits(2).says(said);
    }
    for (name, text) in [("sound", STEP), ("typo", "[[stpe]]\n"), ("other", "")] {
        let text = if text.is_empty() { "[tool]".to_owned() } else { format!("{PAY}{text}") };
        sandbox.write(format!("{name}.toml"), text);
    }
    std::fs::remove_file(sandbox.path("scenario.toml")).unwrap();
    sandbox.run(&["simulate", "."]).exits(2).says("typo.toml, line 5: unknown key `stpe`");
    assert!(system.asked().is_empty() && !sandbox.path("store").exists());
}

fn restarting(script: &str) -> String {
    format!(
        "system.command = ['sh', '-c', '{script}']\n[[step]]\nrequest = 'GET /'\nstatus = 404\nrestart = true"
    )
}

#[test]
fn a_system_that_does_not_start_is_quoted_and_one_that_does_is_ended() {
    let sandbox = Sandbox::new();
    simulate(&sandbox, &restarting("echo no module; exit 3"))
        .exits(2)
        .says("before it was ready")
        .says("no module");
    assert_eq!(sandbox.find("finding:failed-assertion module").len(), 1);
    let other = StandIn::start(|_| (404, json!({})));
    let taken = format!("system.url = '{}'\n{}", other.url, restarting("true"));
    simulate(&sandbox, &taken).exits(2).says("already, so `sh` was not started");
    simulate(
        &sandbox,
        &restarting(r#""{{ runproof }}" example-agent & echo $! >> children; wait"#),
    )
    .exits(0);
    let children = sandbox.read("children");
    assert_eq!(children.lines().count(), 2);
    // One that is not reaped yet has no command line.
    let has_ended = |child: &str| {
        std::fs::read(format!("/proc/{child}/cmdline")).unwrap_or_default().is_empty()
    };
    crate::support::eventually("they have ended", || children.lines().all(has_ended));
}

#[test]
#[cfg(target_os = "linux")]
fn a_restart_waits_for_the_old_listener_and_fails_if_that_lives_on() {
    // The agent is out of the kill's reach, and outlives the shell until `wait` ends.
    let outlives = |wait: &str| {
        let sandbox = Sandbox::new();
        let script =
            format!(r#""$1" example-agent & read -r _; {wait}; kill -9 $!; echo >> ended"#);
        sandbox.write("detached", script);
        let command = r#"echo >> started; sleep 600 | setsid sh detached "{{ runproof }}""#;
        let outcome = simulate(&sandbox, &restarting(command));
        sandbox.write("over", "");
        let count = |name| std::fs::read(sandbox.dir().join(name)).map_or(0, |lines| lines.len());
        crate::support::eventually("each has ended", || count("ended") == count("started"));
        (outcome, count("started"))
    };
    let (slow, starts) = outlives("sleep 0.5");
    slow.exits(0);
    assert_eq!(starts, 2);
    let (lasting, starts) = outlives("until [ -e over ]; do sleep 0.1; done");
    lasting.exits(1).says("must stay in its process group").says("end it yourself");
    assert_eq!(starts, 1);
}

#[test]
fn the_final_ledger_has_the_entries_that_stand() {
    let steps = [("A", 201), ("A", 201), ("A", 409)].map(|(order, status)| {
        format!("{STEP}body = {{ order_id = '{order}', amount = 7.5 }}\nstatus = {status}\n")
    });
    let waived = "[[finding]]\nrule = 'duplicate-effect'\nseverity = 'waived'\nreason = 'Meant'\n";
    let ends = |expect: &str| {
        simulate(&Sandbox::new(), &format!("expect = '{expect}'\n{PAY}{waived}{}", steps.concat()))
    };
    ends("size(ledger) == 2 && ledger.all(e, e.amount == 7.5)").exits(0);
    ends("size(ledger) == 3").exits(1).says(r#"the ledger is [{"id":"led-1""#);
}

/// A system with no instrumentation. It pays once, and says that all went well whatever it heard.
fn untraced_payer() -> StandIn {
    StandIn::start(|asked| {
        let url = format!("{}/pay", asked.body["message"].as_str().unwrap());
        let http = runproof::net::Http::to(&url, crate::support::PATIENCE).unwrap();
        http.post_json(&url, None, &json!({"order_id": "A", "amount": 5})).unwrap();
        (200, json!({"reply": "Done, it is paid."}))
    })
}

#[test]
fn a_system_without_spans_is_judged_by_its_requests_and_no_further() {
    let (sandbox, system) = (Sandbox::new(), untraced_payer());
    let with = |rest: &str| {
        let start = format!("system = {{ url = '{}', quiet = '0s' }}\n{PAY}", system.url);
        simulate(&sandbox, &format!("{start}[[step]]\nsay = '{{{{ stubs.bank }}}}'\n{rest}"))
    };
    with("[[rule]]\naction = 'POST /other'\nmax_calls = 0")
        .exits(0)
        .says("no span of the system's joined")
        .says("had nothing to judge");
    with("[[rule]]\nforbid = 'delete_*'").exits(2).says("needs the system's spans");
    for rest in ["[[rule]]\nforbid = 'POST /pay'", "[[fault]]\nroute = 'POST /pay'\nkind = 'error'"]
    {
        let said = if rest.contains("fault") { "false-success" } else { "is forbidden" };
        assert!(!with(rest).exits(1).says(said).stdout.contains("Owner"));
    }
}

#[test]
fn an_interrupted_campaign_reports_what_it_has_and_passes_nothing() {
    let (sandbox, system) = (Sandbox::new(), StandIn::start(|_| (200, json!({}))));
    let scenario = format!(
        "time_limit = '10m'\nsystem = {{ url = '{}', quiet = '0s' }}\n[[step]]\nrequest = 'GET /'\nuntil = 'seed == 1'",
        system.url
    );
    sandbox.write("wait.toml", scenario);
    let flags = ["--seed", "1", "--repeat", "3", "--min-pass-rate", "1", "--junit", "junit.xml"];
    let mut command = sandbox.command(&[&["simulate", "wait.toml"], &flags[..]].concat());
    let mut campaign = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    crate::support::eventually("the second trial polls", || system.asked().len() > 1);
    crate::support::served::signal(campaign.id(), "INT");
    assert_eq!(campaign.wait().unwrap().code(), Some(2));
    let junit = sandbox.read("junit.xml");
    assert!(junit.contains(r#"tests="2""#) && junit.contains("it was interrupted"), "{junit}");
    assert_eq!([sandbox.find("status:ok").len(), sandbox.find("status:incomplete").len()], [1, 1]);
}

#[test]
fn an_interrupt_does_not_wait_for_the_system_to_start() {
    let sandbox = Sandbox::new();
    let scenario = restarting("echo > started; sleep 600");
    sandbox.write("slow.toml", format!("system.start_limit = '10m'\n{scenario}"));
    let mut command = sandbox.command(&["simulate", "slow.toml"]);
    let mut campaign = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    crate::support::eventually("it has started", || sandbox.dir().join("started").exists());
    crate::support::served::signal(campaign.id(), "INT");
    crate::support::eventually("it has ended", || campaign.try_wait().unwrap().is_some());
    assert_eq!(campaign.wait().unwrap().code(), Some(2));
}

#[test]
fn a_late_write_that_the_system_gave_up_on_is_waited_for() {
    let impatient = StandIn::start(|asked| {
        let url = format!("{}/pay", asked.body["bank"].as_str().unwrap());
        let http = runproof::net::Http::to(&url, std::time::Duration::from_secs(2)).unwrap();
        (200, json!(http.post_json(&url, None, &json!({"order_id": "A"})).is_ok()))
    });
    let scenario = format!(
        "time_limit = '2m'\nexpect = 'size(ledger) == 0'\nsystem = {{ url = '{}', quiet = '0s' }}\n{PAY}\
         [[step]]\nrequest = 'POST /'\nbody.bank = '{{{{ stubs.bank }}}}'\nexpect = '!body'\n\
         [[fault]]\nroute = 'POST /pay'\nkind = 'latency'\nfor = '10s'",
        impatient.url
    );
    simulate(&Sandbox::new(), &scenario).exits(1).says(r#"the ledger is [{"id":"led-1""#);
}

#[test]
fn a_system_that_crashes_after_its_answer_fails() {
    let scenario = r#"
        system.command = ['sh', '-c', '"{{ runproof }}" example-agent & until [ -e asked ]; do sleep 0.05; done; exit 3']
        [[step]]
        request = 'GET FAR'
        [[step]]
        request = 'GET /'
        status = 404
        delay = '3s'"#;
    let sandbox = Sandbox::new();
    let asked = sandbox.path("asked");
    let far = StandIn::start(move |_| (200, json!(std::fs::write(&asked, "").is_ok())));
    simulate(&sandbox, &scenario.replace("FAR", &far.url)).exits(1).says("exit status: 3");
}
