//! A system under test that reaches for its real services.

use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use serde_json::json;

use crate::support::sandbox::BINARY;
use crate::support::telemetry::{request, span};
use crate::support::{Sandbox, StandIn};

/// Its system runs `curl`, and then the example agent.
fn calling(url: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let script = format!("curl -s -m 5 -d refund {url} > answer; exec {BINARY} example-agent");
    sandbox.write(
        "s.toml",
        format!("[system]\ncommand = ['sh', '-c', '{script}']\n{more}\n[[step]]\nsay = 'Hello'"),
    );
    sandbox
}

#[test]
#[ignore = "needs curl"]
fn the_proxy_refuses_every_host_that_is_not_allowed() {
    let real = StandIn::start(|_| (200, json!({"paid": true})));
    for url in [real.url.clone(), real.url.replace("http", "https")] {
        calling(&url, "")
            .run(&["simulate", "s.toml"])
            .exits(2)
            .says("which is no stub, and was refused");
    }
    assert!(real.asked().is_empty());
    let allowed = calling(&real.url, &format!("allow = ['{}']", real.url));
    allowed.ok(&["simulate", "s.toml"]);
    assert_eq!((allowed.read("answer"), real.asked().len()), (r#"{"paid":true}"#.to_owned(), 1));
}

#[test]
fn a_replay_fails_on_a_write_that_went_elsewhere_or_was_not_made() {
    let sandbox = Sandbox::with_double_refund();
    sandbox.ok(&["replay", "req-2002", "--out", "incident.toml"]);
    let silent = StandIn::start(|_| (200, json!({"reply": "Hello"})));
    let scenario = sandbox.read("incident.toml");
    sandbox.write("quick.toml", scenario.replace("[system]\n", "[system]\nquiet = '0s'\n"));
    sandbox
        .run(&["simulate", "quick.toml", "--url", &silent.url])
        .exits(1)
        .says("one was expected")
        .says("POST /refunds was never called");

    // The example agent goes to loopback directly, as a client does that heeds no proxy.
    let real = StandIn::start(|_| (200, json!({"id": "re_1", "state": "granted", "limit": 200})));
    let elsewhere = format!("[system]\nenv.PAYMENTS_URL = '{}'\n", real.url);
    sandbox.write("elsewhere.toml", scenario.replace("[system]\n", &elsewhere));
    let simulate = |flags: &[&str]| {
        sandbox.run(
            &[&["simulate", "elsewhere.toml"], flags, &["--", BINARY, "example-agent"]].concat(),
        )
    };
    simulate(&[]).exits(1).says("which is no stub: POST /refunds");
    simulate(&["--allow", &real.url]).exits(2).says("was never called");
}

#[test]
#[ignore = "needs curl"]
fn a_write_that_the_system_traces_outside_the_request_fails_the_trial_too() {
    let sandbox = Sandbox::new();
    let post = json!({"http.request.method": "POST", "url.full": "https://pay.example/refunds", "http.response.status_code": 201});
    let mut refund = span(1, 1, "POST").kind(SpanKind::Client).with(post);
    refund.resource = json!({"service.name": "agent", "runproof.trial": "MARK_OF_THE_TRIAL_XXX"});
    sandbox.write("span.pb", request(&[refund]));
    let script = r#"LC_ALL=C sed "s/MARK_OF_THE_TRIAL_XXX/${OTEL_RESOURCE_ATTRIBUTES#*=}/" span.pb |
        curl -s -H content-type:application/x-protobuf --data-binary @- "$OTEL_EXPORTER_OTLP_ENDPOINT/v1/traces""#;
    sandbox.write("agent.sh", format!("{script}\nexec {BINARY} example-agent"));
    sandbox.write("s.toml", "system.command = ['sh', 'agent.sh']\n[[step]]\nsay = 'Hello'");
    sandbox.run(&["simulate", "s.toml"]).exits(1).says("A write went to pay.example:443");
}
