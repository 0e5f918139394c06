//! Real frameworks' traces give the answers that their scripts knew.

use serde_json::Value;

use crate::support::corpus::{self, Case};
use crate::support::{
    Sandbox, committed, each, errors, eventually, list, without_time_of_chaining,
};

/// A run whose agent was killed is told from one under way only by staying quiet.
const SEAL_SOON: &str = "[sealing]\nunfinished_after = '1s'";

#[track_caller]
fn assert_truth(sandbox: &Sandbox, case: &Case, has_ledger: bool) {
    let (mut items, tag) = ([0, 0], regex::Regex::new(r"\[card [a-z]+\]").unwrap());
    for truth in list(&case.truth["runs"]) {
        let id = truth["correlation_id"].as_str().unwrap();
        let run = sandbox.show(id);
        let actions = Value::from(each(&run["actions"], "type"));
        let told = [
            ("prompt", &run["prompt"]),
            ("reply", &run["reply"]),
            ("response_model", &run["llm_model"]),
            ("llm_calls", &run["llm_calls"]),
            ("input_tokens", &run["input_tokens"]),
            ("output_tokens", &run["output_tokens"]),
            ("actions", &actions),
        ];
        for (member, value) in told {
            if !list(&truth["not_in_trace"]).contains(&member.into()) {
                let untagged = tag.replace_all(&value.to_string(), corpus::CARD).into_owned();
                assert_eq!(untagged, truth[member].to_string(), "{member} of {id}");
            }
        }
        assert_eq!(
            errors(&run),
            Vec::from_iter(truth["fault"].as_str()),
            "{id}: {:#}",
            run["findings"]
        );
        assert_eq!(truth["committed_effects"], committed(&run), "{id}: {:#}", run["ledger"]);
        let made = list(&run["ledger"]).iter().filter(|effect| effect["state"] == "committed");
        assert!(
            made.into_iter().all(|effect| (effect["evidence"] == "ledger") == has_ledger),
            "{id}"
        );
        assert_eq!(run["verified"], true);
        items =
            [items[0] + run["spans"].as_u64().unwrap(), items[1] + run["logs"].as_u64().unwrap()];
    }
    assert_eq!(
        items,
        ["spans", "logs"].map(|kind| case.truth[kind].as_u64().unwrap()),
        "{:?}",
        case.dir
    );
}

fn assert_whole_corpus(sandbox: &Sandbox) {
    eventually("every run is sealed", || {
        list(&sandbox.lines(&["runs"])).iter().all(|run| run["sealed"] == true)
    });
    corpus::cases().iter().for_each(|case| assert_truth(sandbox, case, false));
    assert_eq!(sandbox.find("").len(), 29);
}

#[test]
fn each_case_alone_before_and_after_its_ledger() {
    for case in corpus::cases() {
        let sandbox = Sandbox::new();
        case.import(&sandbox);
        assert_truth(&sandbox, &case, false);
        case.import_ledger(&sandbox);
        assert_truth(&sandbox, &case, true);
        sandbox.verify();
    }
}

#[test]
fn all_cases_in_one_store_before_and_after_their_ledgers() {
    let (sandbox, cases) = (Sandbox::with_corpus(), corpus::cases());
    assert_whole_corpus(&sandbox);
    cases.iter().for_each(|case| case.import_ledger(&sandbox));
    cases.iter().for_each(|case| assert_truth(&sandbox, case, true));
    assert_eq!(sandbox.lines(&["ledger", "unmatched"]), Value::Array(Vec::new()));
    sandbox.verify();
}

#[test]
fn ledgers_may_come_before_their_traces() {
    let (sandbox, cases) = (Sandbox::new(), corpus::cases());
    cases.iter().for_each(|case| case.import_ledger(&sandbox));
    cases.iter().for_each(|case| case.import(&sandbox));
    cases.iter().for_each(|case| assert_truth(&sandbox, case, true));
}

#[test]
fn over_http() {
    let sandbox = Sandbox::configured(SEAL_SOON);
    let served = sandbox.serve();
    corpus::cases().iter().flat_map(Case::requests).for_each(|request| request.post(&served));
    assert_whole_corpus(&sandbox);
}

#[test]
fn over_grpc() {
    let sandbox = Sandbox::configured(SEAL_SOON);
    let served = sandbox.serve();
    let mut client = served.client();
    for request in corpus::cases().iter().flat_map(Case::requests) {
        let body = if request.is_json { corpus::as_protobuf(&request.body) } else { request.body };
        assert_eq!(client.export(request.signal, body.into()).unwrap(), "");
    }
    assert_whole_corpus(&sandbox);
}

#[test]
fn show_opens_with_the_answer_and_links_the_retry() {
    let sandbox = Sandbox::with_double_refund();
    insta::assert_snapshot!(without_time_of_chaining(
        &sandbox.ok(&["show", corpus::DOUBLE_REFUND])
    ));
    let run = sandbox.show(corpus::DOUBLE_REFUND);
    assert_eq!(run["actions"][4]["retry_of"], run["actions"][3]["step"]);
    assert_eq!(run["findings"][0]["owner"], "support-agent");
    assert_eq!(run["net"][0]["amount"], "129.00");
    let steps = each(&run["steps"], "id");
    assert!(
        list(&run["findings"][0]["steps"])
            .iter()
            .all(|step| steps.contains(&step.as_str().unwrap()))
    );
}

#[test]
fn across_runs_the_later_carries_the_finding_and_the_earlier_links_to_it() {
    let (sandbox, case) = (Sandbox::new(), corpus::case("matrix/two-requests-one-order-bad"));
    case.import(&sandbox);
    let [first, second] = each(&case.truth["runs"], "correlation_id")[..] else {
        panic!("not two runs")
    };
    assert_eq!(sandbox.show(second)["findings"][0]["runs"][0], first);
    assert_eq!(sandbox.show(first)["ledger"][0]["repeated_in"][0], second);
}

#[test]
fn the_demo_needs_no_files_and_leaves_none() {
    let sandbox = Sandbox::new();
    sandbox.write("tmp/kept", "");
    let demo = sandbox
        .command(&["demo"])
        .env_remove("RUNPROOF_STORE")
        .env("TMPDIR", sandbox.path("tmp"))
        .output();
    crate::support::sandbox::Outcome::from(demo.unwrap())
        .exits(0)
        .says("req-2001")
        .says("crash-after-commit");
    assert_eq!(crate::support::files_in(sandbox.dir()).len(), 1);

    assert_eq!(list(&sandbox.lines(&["demo"])).len(), 301);
    sandbox.verify();
}
