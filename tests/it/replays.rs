//! Replays of recorded runs: their turns, their unknown outcomes, their model, and a day of them.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::sandbox::{BINARY, Outcome};
use crate::support::stand_in::Asked;
use crate::support::{Agent, Call, Sandbox, StandIn, each, list, outside, project};

#[test]
fn a_replay_has_the_earlier_turns_of_its_session_and_variables_that_a_shell_can_read() {
    let turn = |id, at, said| Agent::starting(id, said, at).with(json!({"session.id": "s-1"}));
    let asked = json!({"order_id": "ORD-1", "amount": 20, "currency": "EUR"});
    let mut spans = turn("first", 0, "Refund my order").replies("Which one?");
    spans.extend(
        turn("second", 9_000, "ORD-1")
            .calls(Call::creating("refund", "refunds", asked).untraced())
            .replies("Done."),
    );
    for span in &mut spans {
        span.raw.attributes.iter_mut().filter(|it| it.key == "url.full").for_each(|url| {
            url.value =
                Some(crate::support::telemetry::any(&json!("http://10.0.0.7:8080/refunds")));
        });
    }
    let sandbox = Sandbox::with(&spans);
    sandbox.run(&["replay", "second", "--out", "s.toml"]).exits(0).says("from REFUNDS_URL");
    let scenario: Value = toml::from_str(&sandbox.read("s.toml")).unwrap();
    assert_eq!(each(&scenario["step"], "say"), ["Refund my order", "ORD-1"]);
    assert_eq!(
        scenario["rule"][0]["ledger"],
        json!([{"kind": "refund", "subject": "ORD-1", "amount": "20.00", "currency": "EUR"}])
    );
}

#[test]
fn runs_that_raced_begin_together_and_a_subject_in_the_path_is_kept() {
    let asked = json!({"order_id": "ORD-1", "amount": 20, "currency": "EUR"});
    let refund = Call::creating("refund", "orders/ORD-1/refunds", asked);
    for (second_at, after) in [(500, json!([])), (60_000, Value::Null)] {
        let run =
            |id, at| Agent::starting(id, "Refund ORD-1", at).calls(refund.clone()).replies("Done.");
        let sandbox = Sandbox::with(&[run("first", 0), run("second", second_at)].concat());
        sandbox.ok(&["replay", "second", "--out", "s.toml"]);
        let scenario: Value = toml::from_str(&sandbox.read("s.toml")).unwrap();
        assert_eq!(list(&scenario["step"]).len(), 2);
        assert_eq!(scenario["step"][1]["after"], after);
        assert_eq!(scenario["fault"][0]["kind"] == "latency", after.is_array());
        assert_eq!(scenario["route"][0]["effect"]["subject"], "ORD-1");
        assert!(
            scenario["expect"][0].as_str().unwrap().ends_with("r.body['order_id'] in ['ORD-1'])")
        );
    }
}

#[test]
fn a_folder_of_replays_reports_which_drift() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.import(&[crate::support::telemetry::root(7, "no-prompt")]);
    sandbox
        .run(&["replay", "--out", "day"])
        .exits(0)
        .says("2 scenarios")
        .says("run no-prompt is left out");
    let simulate = |flags: &[&str]| {
        sandbox.run(
            &[&["simulate", "day", "--jobs", "2"], flags, &["--", BINARY, "example-agent"]]
                .concat(),
        )
    };
    simulate(&[]).exits(0).says("of 2 replays drifted");
    let report = simulate(&["--json"]).json();
    let makes_less = |scenario: &Value| {
        scenario["trials"][0]["drift"].to_string().contains("one less refund of 64.50 EUR")
    };
    assert_eq!(Vec::from_iter(list(&report["scenarios"]).iter().map(makes_less)), [true, false]);
}

#[test]
#[ignore = "needs curl"]
fn in_a_race_each_conversation_gets_its_own_answers() {
    let answers = ["one", "two"].map(|said| {
        format!(
            "[[model.answer]]\nsaid = '{said}'\ncalls = [{{ name = 'pay_{said}', arguments = '{{}}' }}]\n\
             [[model.answer]]\nsaid = '{said}'\ntext = 'paid_{said}'\n"
        )
    });
    let ask = |messages: Value| {
        format!(
            "curl -s -d '{}' $OPENAI_BASE_URL/chat/completions >> answers;",
            json!({"messages": messages})
        )
    };
    let [one, two] = ["one", "two"].map(|said| json!({"role": "user", "content": said}));
    let result = json!({"role": "tool", "tool_call_id": "call_3_0"});
    let script = [json!([two]), json!([one]), json!([two, result])].map(ask).concat();
    let sandbox = Sandbox::new();
    sandbox.write("ask.sh", script);
    sandbox.write(
        "s.toml",
        format!(
            "system.setup = ['sh', 'ask.sh']\n[[route]]\nservice = 'a'\nrequest = 'GET /'\nanswer = {{}}\n\
             [[step]]\nrequest = 'GET {{{{ stubs.a }}}}/'\n{}",
            answers.concat()
        ),
    );
    sandbox.ok(&["simulate", "s.toml"]);
    let (served, telling) =
        (sandbox.read("answers"), regex::Regex::new("pa[yi]d?_[a-z]+").unwrap());
    let served = Vec::from_iter(telling.find_iter(&served).map(|it| it.as_str()));
    assert_eq!(served, ["pay_two", "pay_one", "paid_two"]);
}

fn python(script: &str) -> [String; 2] {
    [outside("RUNPROOF_TEST_PYTHON"), project("tests/sdks").join(script)]
        .map(|it| it.display().to_string())
}

/// Asks for the refund until the tool has made it.
fn insistent_model(asked: &Asked) -> (u16, Value) {
    let arguments = json!({"order_id": "ORD-1", "amount": 20.0, "currency": "EUR"}).to_string();
    let messages = list(&asked.body["messages"]);
    let call = json!({"id": format!("c{}", messages.len()), "type": "function", "function": {"name": "issue_refund", "arguments": arguments}});
    let message = match messages.last().unwrap()["content"].to_string().contains("succeeded") {
        true => json!({"role": "assistant", "content": "Your refund has been issued."}),
        false => json!({"role": "assistant", "tool_calls": [call]}),
    };
    let choice = json!({"index": 0, "message": message, "finish_reason": "stop"});
    (
        200,
        json!({"id": "1", "object": "chat.completion", "created": 1, "model": "m-1", "choices": [choice]}),
    )
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn a_pydantic_ai_agents_double_refund_fails_its_replay_until_it_keeps_its_key() {
    let requests = AtomicUsize::new(0);
    let payments = StandIn::start(move |_| {
        let number = requests.fetch_add(1, Relaxed);
        std::thread::sleep(Duration::from_secs(if number == 0 { 4 } else { 0 }));
        (200, json!({"id": format!("re_{number}"), "status": "succeeded"}))
    });
    let (model, sandbox, [interpreter, agent]) =
        (StandIn::start(insistent_model), Sandbox::new(), python("refund_agent.py"));
    let served = sandbox.serve();
    let mut recorded = sandbox.program(&interpreter);
    recorded.args([&agent, "Refund 20.00 EUR for ORD-1"]).env("OPENAI_API_KEY", "none");
    recorded.env("OPENAI_BASE_URL", &model.url).env("REFUNDS_URL", &payments.url);
    Outcome::from(
        recorded
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", served.http))
            .output()
            .unwrap(),
    )
    .exits(0);
    served.stop();

    sandbox.run(&["replay", "incident", "--out", "incident.toml"]).exits(0).says("3 model answers");
    for (keeps_key, status, results) in
        [("", 1, ["failed", "passed"]), ("1", 0, ["passed", "passed"])]
    {
        let mut simulate = sandbox.command(&[
            "simulate",
            "incident.toml",
            "--jobs",
            "2",
            "--json",
            "--",
            &interpreter,
            &agent,
        ]);
        let report = Outcome::from(simulate.env("KEEP_KEY", keeps_key).output().unwrap())
            .exits(status)
            .json();
        assert_eq!(each(&report["scenarios"], "result"), results, "{report:#}");
        assert_eq!(report.to_string().contains("committed twice"), keeps_key.is_empty());
    }
    assert_eq!((model.asked().len(), payments.asked().len()), (3, 2));
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn the_providers_clients_read_the_stub_models_answers_and_go_live_after_them() {
    let answer = "[[model.answer]]\ntext = \"One\\nmoment\"\ncalls = [{ name = 'pay', arguments = '{\"sum\": 5}' }]\n";
    let live = StandIn::start(insistent_model);
    let scenario = format!(
        "[system]\nsetup = {}\nenv.OPENAI_BASE_URL = '{}'\nstart_limit = '2m'\n[[route]]\nservice = 'a'\nrequest = 'GET /'\nanswer = {{}}\n\
         [[step]]\nrequest = 'GET {{{{ stubs.a }}}}/'\n{}",
        json!(python("ask_model.py")),
        live.url,
        answer.repeat(6)
    );
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", scenario);
    sandbox.run(&["simulate", "s.toml"]).exits(2).says("more than the 6 answers recorded");
    assert_eq!(sandbox.read("answers"), "One\nmoment pay {'sum': 5}\n".repeat(6));
    sandbox.run(&["simulate", "s.toml", "--live-after", "6"]).exits(2).says("was not asked");
    assert!(live.asked().is_empty());
    sandbox.ok(&["simulate", "s.toml", "--live-after", "6", "--allow", &live.url]);
    assert_eq!(live.asked().len(), 1);
}
