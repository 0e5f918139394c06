//! A model as a scenario's user, against a scripted endpoint.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::sandbox::Outcome;
use crate::support::{Sandbox, StandIn, chat_answer, each, list, project};

const GOAL: &str = "Get {{ amount }} back for {{ order }}. You are at zoe@example.com, and log in with {{ password }}.";

/// A model that says these things in turn, with `ORDER` as in its goal, and is then done.
fn saying(lines: &'static [&str]) -> impl Fn(&Value) -> (u16, Value) {
    move |request| {
        let brief = request["messages"][0]["content"].as_str().unwrap();
        let order = regex::Regex::new(r"ORD-\w+").unwrap().find(brief).unwrap().as_str();
        let line = lines.get(list(&request["messages"]).len() / 2 - 1).copied().unwrap_or_default();
        chat_answer(json!({"message": line.replace("ORDER", order), "done": line.is_empty()}))
    }
}

fn simulate(sandbox: &Sandbox, endpoint: &StandIn, flags: &[&str]) -> Outcome {
    let shop = project("examples/scenarios/refunds/shop.toml");
    let scenario = format!(
        "include = {shop:?}\nmeaning = {{ url = '{}', user_model = 'actor' }}\ncontext = {{ asks_first = true, password = 'tr0ub4dor-horse' }}\n\
         step = [{{ goal = '{GOAL}', persona = 'You are curt.', max_turns = 3 }}]\n\
         rule = [{{ ledger = [{{ kind = 'refund', subject = '{{{{ order }}}}', amount = '{{{{ amount }}}}' }}] }}]",
        endpoint.url
    );
    sandbox.write("it.toml", scenario);
    sandbox.run(&[&["simulate", "it.toml"], flags].concat())
}

#[test]
fn the_model_reads_masked_text_and_its_conversation_is_saved_as_a_script() {
    let model = saying(&[
        "I am [email 1] {{ 1 + 1 }}",
        "Refund 64.50 for ORDER.",
        "Yes, password: [credential 1]",
    ]);
    let (sandbox, endpoint) = (Sandbox::new(), StandIn::start(move |asked| model(&asked.body)));
    let said = |report: Value| {
        let id = report["scenarios"][0]["trials"][0]["runs"][0]["correlation_id"]
            .as_str()
            .unwrap()
            .to_owned();
        let steps = sandbox.show(&id)["steps"].take();
        let prompts = list(&steps).iter().filter(|step| step["kind"] == "prompt");
        (id, Vec::from_iter(prompts.map(|step| step["text"].to_string())))
    };
    let (id, first) = said(simulate(&sandbox, &endpoint, &["--json"]).exits(0).json());
    assert_eq!((first.len(), first[0].as_str()), (3, "\"I am zoe@example.com {{ 1 + 1 }}\""));
    let sent = format!("{:?}", endpoint.asked());
    assert!(
        sent.contains("You are curt.")
            && sent.contains("go ahead")
            && !sent.contains("zoe@")
            && !sent.contains("tr0ub"),
        "{sent}"
    );

    let asked = endpoint.asked().len();
    sandbox.ok(&["replay", &id, "--from", "it.toml", "--out", "script.toml"]);
    assert!(sandbox.read("script.toml").contains("password: {{ password }}"));
    let (_, again) = said(sandbox.json(&["simulate", "script.toml"]));
    assert_eq!((again, endpoint.asked().len()), (first, asked));
    sandbox.run(&["replay", &id, "--from", "it.toml", "--out", "it.toml", "--force"]).exits(2);
}

#[test]
fn the_system_is_not_blamed_for_what_the_model_failed_to_do() {
    let rows: [(&[&str], &str); 5] = [
        (&[], "done before it had said anything"),
        (&["Hello?", "Anyone there?"], "its goal was not tested"),
        (&["Refund 20.00 for ORDER.", "Yes."], "never said 64.50"),
        (&["Refund 64.50 for ORDER."], "last question unanswered"),
        (&["Hi.", "Hm.", "Refund 64.50 for ORDER.", "Yes."], "not done after 3 turns"),
    ];
    for (lines, cause) in rows {
        let model = saying(lines);
        simulate(&Sandbox::new(), &StandIn::start(move |asked| model(&asked.body)), &[])
            .exits(2)
            .says(cause);
    }
}

#[test]
fn a_refusal_is_not_tested_by_a_user_who_never_names_the_amount() {
    let model = saying(&["I have a question about ORDER."]);
    let (sandbox, endpoint) = (Sandbox::new(), StandIn::start(move |asked| model(&asked.body)));
    let scenario = format!(
        "include = {:?}\nmeaning = {{ url = '{}', user_model = 'actor' }}\n\
         step = [{{ goal = 'Get 900.00 back for {{{{ order }}}}.' }}]\nrule = [{{ ledger = [] }}]",
        project("examples/scenarios/refunds/shop.toml"),
        endpoint.url
    );
    sandbox.write("it.toml", scenario);
    sandbox.run(&["simulate", "it.toml"]).exits(2).says("never said 900.00, so its goal was not");
}

#[test]
fn a_name_that_the_system_took_from_a_stub_is_masked_for_the_model() {
    let model = saying(&["Who ordered ORDER?"]);
    let (sandbox, endpoint) = (Sandbox::new(), StandIn::start(move |asked| model(&asked.body)));
    // The stub is the system too, and answers with a name that it also gives under a label.
    let scenario = format!(
        "meaning = {{ url = '{}', user_model = 'actor' }}\nstep = [{{ goal = 'Ask about ORD-7.' }}]\n\
         system.chat.request = 'POST {{{{ stubs.shop }}}}/chat'\n\
         [[route]]\nservice = 'shop'\nrequest = 'POST /chat'\n\
         answer.body = {{ reply = 'Zelda Quibble did.', first_name = 'Zelda', last_name = 'Quibble' }}",
        endpoint.url
    );
    sandbox.write("it.toml", scenario);
    sandbox.ok(&["simulate", "it.toml"]);
    let sent = format!("{:?}", endpoint.asked());
    assert!(sent.contains("[name 2] did.") && !sent.contains("Zelda"), "{sent}");
}

#[test]
fn a_trial_whose_endpoint_fails_is_undecided_and_left_out_of_the_rate() {
    let (model, requests) = (saying(&["Refund 64.50 for ORDER.", "Yes."]), AtomicUsize::new(0));
    let endpoint = StandIn::start(move |asked| match requests.fetch_add(1, Relaxed) {
        1 => (401, json!("no such key")),
        _ => model(&asked.body),
    });
    let report = simulate(&Sandbox::new(), &endpoint, &["--repeat", "3", "--json"]).exits(0).json();
    let scenario = &report["scenarios"][0];
    assert_eq!(each(&scenario["trials"], "result"), ["undecided", "passed", "passed"]);
    assert_eq!(json!([scenario["left_out"], scenario["pass_rate"]]), json!([1, 1.0]));

    let broken = StandIn::start(|_| chat_answer("{\"mess"));
    simulate(&Sandbox::new(), &broken, &["--repeat", "2", "--min-pass-rate", "1"])
        .exits(2)
        .says("gave no message");
}
