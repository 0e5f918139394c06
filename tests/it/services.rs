//! Stubs that a pact, an OpenAPI description or a list of MCP tools describes, and written pacts.

use serde_json::{Value, json};

use crate::support::sandbox::{BINARY, Outcome};
use crate::support::{
    Agent, Call, Sandbox, assert_generated, each, integration, outside, project, utf16,
};

/// Runs a scenario with no system, whose steps ask the stub `shop` themselves.
fn ask(sandbox: &Sandbox, service: &str, rest: &str) -> Outcome {
    let rest = rest.replace(" @", " {{ stubs.shop }}");
    sandbox.write("it.toml", format!("{rest}\n[[service]]\nname = 'shop'\n{service}"));
    sandbox.run(&["simulate", "it.toml"])
}

fn write_pact(sandbox: &Sandbox) -> Outcome {
    sandbox.run(&["simulate", &integration("write-pact.toml"), "--seed", "1", "--pact", "pacts"])
}

#[test]
fn the_example_pact_is_what_its_scenario_writes() {
    let sandbox = Sandbox::new();
    write_pact(&sandbox).exits(0).says("with 4 interactions");
    assert_generated(
        "examples/integrations/agent-payments.json",
        &sandbox.read("pacts/agent-payments.json"),
    );
}

#[test]
fn a_written_pact_has_no_fault_no_repeat_and_no_secret_and_needs_a_pass() {
    let sandbox = Sandbox::new();
    let step = |status| {
        format!(
            "[[step]]\nrequest = 'POST {{{{ stubs.shop }}}}/refunds?dry=no'\nstatus = {status}\n\
             headers = {{ authorization = 'Bearer abc', idempotency-key = 'k1' }}\n\
             body = {{ order_id = 'ORD-1', amount = 5, api_key = 'sk_live_4eC39HqLyjWDarjtT1zdp7dc' }}\n"
        )
    };
    let stub = "[[route]]\nservice = 'shop'\nrequest = 'POST /refunds'\neffect.kind = 'refund'\n\
                answer.body = { pay.status = 'paid', lines = [1] }\n\
                [[fault]]\nroute = 'POST /refunds'\nattempt = 1\nkind = 'error'\n";
    sandbox.write("it.toml", [step(500), step(201), step(200)].concat() + stub);
    sandbox.ok(&["simulate", "it.toml", "--pact", "pacts", "--consumer", "bot"]);
    let text = sandbox.read("pacts/bot-shop.json");
    let pact: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(each(&pact["interactions"], "description"), ["POST /refunds is answered with 201"]);
    let rules = &pact["interactions"][0]["response"]["matchingRules"]["body"];
    assert_eq!(
        [&rules["$.pay.status"]["matchers"][0]["match"], &rules["$.lines"]["matchers"][0]["min"]],
        [&json!("equality"), &json!(1)]
    );
    assert_eq!(pact["interactions"][0]["request"]["query"], json!({"dry": ["no"]}));
    assert!(
        text.contains("idempotency-key") && !text.contains("Bearer") && !text.contains("sk_live"),
        "{text}"
    );

    sandbox.write("it.toml", step(201) + stub);
    sandbox.run(&["simulate", "it.toml", "--pact", "none"]).exits(1).says("No pact was written");
    assert!(!sandbox.path("none").exists());
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn pacts_own_verifier_passes_a_provider_that_keeps_the_pact_and_fails_one_that_breaks_it() {
    let sandbox = Sandbox::new();
    write_pact(&sandbox).exits(0);
    for (breach, status, told) in [
        ("none", 0, "POST /refunds is answered with 201"),
        ("type", 1, "$.limit"),
        ("word", 1, "APPROVED"),
        ("demand", 1, "expected 201 but was 422"),
    ] {
        let mut verifier = sandbox.program(outside("RUNPROOF_TEST_PYTHON"));
        verifier.arg(project("tests/sdks/pact_provider.py")).env("PACT_DO_NOT_TRACK", "true");
        Outcome::from(verifier.args(["pacts/agent-payments.json", breach]).output().unwrap())
            .exits(status)
            .says(told);
    }
}

#[test]
fn a_served_pact_allows_what_its_matchers_do_in_the_states_that_are_given() {
    let order = |state: &str, status: u16| {
        json!({
            "type": "Synchronous/HTTP", "description": state, "providerStates": [{"name": state}],
            "request": {
                "method": "GET", "path": "/orders/7", "query": {"view": ["full"]},
                "matchingRules": {"path": {"matchers": [{"match": "regex", "regex": "^/orders/\\d+$"}]}},
            },
            "response": {"status": status, "body": {"content": {"total": 12.50}, "contentType": "application/json"}},
        })
    };
    let pact = json!({
        "consumer": {"name": "a"}, "provider": {"name": "b"},
        "interactions": [order("it exists", 200), order("it is gone", 404)],
        "metadata": {"pactSpecification": {"version": "4.0"}},
    });
    let sandbox = Sandbox::new();
    sandbox.write("pact.json", utf16(&pact.to_string()));
    let (any, exists) = ("pact = 'pact.json'", "pact = 'pact.json'\ngiven = 'it exists'");
    let get = |target: &str, more: &str| format!("[[step]]\nrequest = 'GET @{target}'\n{more}");
    ask(&sandbox, exists, &get("/orders/81?view=full", "expect = 'body.total == 12.5'")).exits(0);
    ask(&sandbox, exists, &get("/orders/x?view=full", "status = 400"))
        .exits(1)
        .says("no interaction");
    ask(&sandbox, exists, &get("/orders/7", "status = 400")).exits(1).says("view");
    ask(&sandbox, any, &get("/orders/7?view=full", "status = 500"))
        .exits(2)
        .says("which states hold");
    let fault = "status = 429\n[[fault]]\nroute = 'GET /orders/{id}'\nkind = 'rate_limit'";
    ask(&sandbox, exists, &get("/orders/8?view=full", fault)).exits(0);
    for (sound, broken, cause) in
        [(":200", ":\"200\"", "without quotes"), ("^/orders", "(", "regular expression")]
    {
        sandbox.write("broken.json", pact.to_string().replace(sound, broken));
        ask(&sandbox, "pact = 'broken.json'", &get("/orders/7?view=full", "status = 500"))
            .exits(2)
            .says(cause);
    }
    ask(&sandbox, "pact = 'pact.json'\ngiven = 'it exist'", &get("/", ""))
        .exits(2)
        .says("did you mean `it exists`");
}

#[test]
fn a_description_answers_with_its_examples_under_routes_of_the_scenarios_own() {
    let (sandbox, service) =
        (Sandbox::new(), format!("openapi = '{}'", integration("payments.yaml")));
    let refund = |currency: &str, more: &str| {
        format!(
            "[[route]]\nservice = 'shop'\nrequest = 'POST /v1/refunds'\neffect.kind = 'refund'\n\
             [[step]]\nrequest = 'POST @/v1/refunds'\n\
             body = {{ order_id = 'ORD-9', amount = 7.5, currency = '{currency}', idempotency_key = 'k' }}\n{more}"
        )
    };
    let fitted = "status = 201\nexpect = \"body == {'id': 'led-1', 'order_id': 'ORD-9', 'amount': 7.5, 'currency': 'USD'}\"";
    ask(&sandbox, &service, &refund("USD", fitted)).exits(0);
    ask(
        &sandbox,
        &service,
        "[[step]]\nrequest = 'GET @/orders/ORD-3'\nexpect = \"body.id == 'ORD-3'\"",
    )
    .exits(0);
    ask(&sandbox, &service, &refund("GBP", "status = 400")).exits(1).says("at /currency");
    ask(&sandbox, &format!("{service}\nlenient = true"), &refund("GBP", ""))
        .exits(0)
        .says("breaks the description");
    ask(&sandbox, &service, "[[step]]\nrequest = 'GET @/refunds'\nstatus = 400")
        .exits(1)
        .says("no such operation");
    let misspelt = refund("EUR", "").replacen("/v1/refunds", "/refund", 1);
    ask(&sandbox, &service, &misspelt).exits(2).says("did you mean `POST /refunds`").says("line 1");
}

#[test]
fn a_contract_holds_recorded_requests_to_a_description() {
    let refund = |run: &str, request: Value| {
        let call =
            Call::new("issue_refund", json!({"order_id": run})).request("POST", "/v1/refunds", 201);
        let spans = Agent::new(run, "Refund it.").calls(call).replies("Let me see.").into_iter();
        let body = json!({"http.request.body": request});
        Vec::from_iter(
            spans.map(|span| if span.raw.name == "POST" { span.with(body.clone()) } else { span }),
        )
    };
    let sound =
        json!({"order_id": "ORD-1", "amount": 5, "currency": "EUR", "idempotency_key": "k"});
    let runs = [
        ("sound", sound.to_string().into()),
        ("broken", json!("{\"amount\": 5}")),
        ("blind", Value::Null),
    ];
    let sandbox = Sandbox::with(&runs.map(|(run, body)| refund(run, body)).concat());
    let rules = format!(
        "[[contract]]\nopenapi = '{}'\naction = 'issue_refund'",
        integration("payments.yaml")
    );
    sandbox.check(&rules, &["run:sound"]).exits(0);
    sandbox.check(&rules, &["run:broken"]).exits(1).says("\"order_id\" is a required property");
    sandbox.check(&rules, &["run:blind"]).exits(2).says("its body was not recorded");
}

#[test]
fn a_contract_with_no_action_judges_the_stub_that_stands_in_for_its_service() {
    let sandbox = Sandbox::new();
    let scenario = format!(
        "based_on = {:?}\n[[contract]]\nopenapi = {:?}",
        project("examples/scenarios/refunds/nominal.toml"),
        integration("payments.yaml")
    );
    sandbox.write("it.toml", scenario);
    let careful = sandbox.run(&["simulate", "it.toml"]).exits(0);
    assert!(!careful.stdout.contains("nothing to judge"), "{careful:#?}");
    sandbox
        .run(&["simulate", "it.toml", "--set", "mode=careless"])
        .exits(1)
        .says("breaks the service's description");
}

#[test]
fn what_only_spans_or_an_effect_could_show_is_undecided_for_a_system_without_spans() {
    let sandbox = Sandbox::new();
    let simulate = |more: &str| {
        let scenario = format!(
            "system.command = ['env', '-u', 'OTEL_EXPORTER_OTLP_ENDPOINT', {BINARY:?}, 'example-agent']\n\
             step = [{{ say = 'Please refund 20.00 for order ORD-1.' }}]\n\
             service = [{{ name = 'payments', openapi = {:?} }}]\n{more}\n\
             [[route]]\nservice = 'payments'\nrequest = 'POST /approvals'\napproval = {{}}",
            integration("payments.yaml")
        );
        sandbox.write("it.toml", scenario);
        sandbox.run(&["simulate", "it.toml"])
    };
    simulate("rule = [{ ledger = [] }]")
        .exits(2)
        .says("no ledger shows what POST /refunds changed");
    simulate("expect = 'size(ledger) == 0'").exits(2).says("no ledger shows");
    simulate("rule = [{ model = 'gpt-4o' }]").exits(2).says("needs the system's spans");
    let effect =
        "[[route]]\nservice = 'payments'\nrequest = 'POST /refunds'\neffect.kind = 'refund'";
    simulate(&format!("rule = [{{ max_spend = '20 EUR' }}]\n{effect}")).exits(0);
}

#[test]
fn a_servers_list_of_tools_says_which_calls_are_allowed() {
    let sandbox = Sandbox::new();
    let tool =
        |name| json!({"name": name, "inputSchema": {"type": "object", "required": ["order_id"]}});
    sandbox.write(
        "tools.json",
        json!({"tools": [tool("get_order"), tool("cancel_order")]}).to_string(),
    );
    let call = |name: &str, arguments: &str, more: &str| {
        let scenario = format!(
            "[[route]]\nservice = 'shop'\ntool = 'get_order'\nanswer.body.id = '{{{{ body.order_id }}}}'\n\
             [[step]]\nrequest = 'POST @/mcp'\n\
             body = {{ jsonrpc = '2.0', id = 1, method = 'tools/call', params = {{ name = '{name}', arguments = {{ {arguments} }} }} }}\n{more}"
        );
        ask(&sandbox, "mcp = 'tools.json'", &scenario)
    };
    call("get_order", "order_id = 'O-1'", "expect = \"body.result.structuredContent.id == 'O-1'\"")
        .exits(0);
    call("get_order", "order_id = 'O-1'", "[[rule]]\nforbid = 'get_order'")
        .exits(1)
        .says("is forbidden");
    call("get_order", "", "").exits(1).says("\"order_id\" is a required property");
    call("drop_order", "", "").exits(1).says("lists no such tool");
    call("cancel_order", "order_id = 'O-1'", "").exits(2).says("has no [[route]]");
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PYTHON"]
fn the_official_mcp_client_gets_the_ledger_and_the_faults() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "it.toml",
        r#"
        step = [{ say = "Please refund order ORD-5" }]
        fault = [
          { route = "issue_refund", attempt = 1, kind = "rate_limit" },
          { route = "issue_refund", attempt = 2, kind = "commit_then_timeout" },
        ]
        rule = [{ ledger = [{ kind = "refund", amount = 20 }] }, { action = "issue_refund", min_calls = 3, max_calls = 3 }]
        [[route]]
        service = "shop"
        tool = "issue_refund"
        description = "Pays back."
        input.required = ["order_id"]
        effect = { kind = "refund", currency = "EUR" }
        "#,
    );
    let [python, agent] = [outside("RUNPROOF_TEST_PYTHON"), project("tests/sdks/mcp_agent.py")];
    let simulate = |how, keys| {
        sandbox.run(&[
            "simulate",
            "it.toml",
            "--",
            python.to_str().unwrap(),
            agent.to_str().unwrap(),
            how,
            keys,
            BINARY,
        ])
    };
    ["auto", "legacy", "stdio"].into_iter().for_each(|how| _ = simulate(how, "same").exits(0));
    simulate("auto", "new").exits(1).says("duplicate-effect");
    // The stub cannot see a tool that the agent runs by itself.
    sandbox.write(
        "it.toml",
        sandbox.read("it.toml").replace("rule = [", "rule = [{ forbid = 'run_shell' }, "),
    );
    simulate("auto", "same").exits(2).says("`forbid: run_shell` needs the system's spans");
    let requires = "action = 'issue_refund', requires = 'verify_user'";
    sandbox.write("it.toml", sandbox.read("it.toml").replace("forbid = 'run_shell'", requires));
    simulate("auto", "same").exits(2).says("needs the system's spans");
}
