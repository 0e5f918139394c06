//! What counts as a difference between two runs, and what does not.

use serde_json::json;

use crate::support::terminal::SMALL;
use crate::support::{Agent, Call, Sandbox, each};

#[test]
fn the_double_refund_parts_from_its_twin_at_the_new_key() {
    let sandbox = Sandbox::with_double_refund();
    let diff = sandbox.run(&["diff", "req-2001", "req-2002", "--json"]).exits(1).json();
    assert_eq!(diff["first_difference"], 4);
    assert_eq!(each(&diff["steps"][4]["arguments"], "path"), ["idempotency_key"]);
    assert_eq!(
        diff["ledger"][1]["effects"],
        json!(["refund of 64.50 EUR for ORD-2001, committed", null])
    );
    sandbox.run(&["diff", "req-2001", "req-2001"]).exits(0).says("do the same");
    sandbox.run(&["diff", "req-2001", "nothing"]).exits(2);
    let mut terminal = sandbox.terminal(&[], SMALL);
    terminal.shows("── req-2002").press("d").shows("Marked").press("j").shows("── req-2001");
    terminal.press("d").shows("from step 5").shows("| · idempotency_key = rf-2001-2");
}

#[test]
fn a_run_that_goes_on_where_the_other_ends_differs_there() {
    let sandbox = Sandbox::with_corpus();
    for (runs, side) in [(["req-1001", "req-1002"], 0), (["req-1002", "req-1001"], 1)] {
        let diff = sandbox.run(&["diff", runs[0], runs[1], "--json"]).exits(1).json();
        assert!(
            diff["steps"][3]["calls"][side].is_null()
                && diff["steps"][3]["calls"][1 - side].is_object()
        );
    }
}

#[test]
fn configuration_is_compared() {
    let sandbox = Sandbox::with_corpus();
    let diff = sandbox.run(&["diff", "req-1001", "req-1011", "--json"]).exits(1).json();
    assert_eq!(each(&diff["configuration"], "name"), ["model", "tools"]);

    let run = |id: &str, version: &str, tool: &str| {
        let mut spans = Agent::new(id, "Go").replies("Done");
        let set_up = json!({"gen_ai.system_instructions": format!("Be {id}."), "gen_ai.tool.definitions": json!([{"name": tool}]).to_string()});
        spans[0] = spans[0].clone().with(set_up);
        spans.iter_mut().for_each(|span| span.resource["service.version"] = version.into());
        spans
    };
    sandbox.import(&[run("kind", "1.0", "read"), run("brief", "1.1", "write")].concat());
    let diff = sandbox.run(&["diff", "kind", "brief", "--json"]).exits(1).json();
    assert_eq!(
        each(&diff["configuration"], "name"),
        ["system prompt", "tools", "version of assistant"]
    );
}

#[test]
fn an_argument_that_comes_back_as_an_id_still_differs() {
    let run = |to: &str| {
        let mail = Call::new("mail", json!({"to": to})).returning(json!({"customer_id": to}));
        Agent::new(to, "Tell the customer").calls(mail).replies("Sent")
    };
    let sandbox = Sandbox::with(&[run("ann"), run("bob")].concat());
    let diff = sandbox.run(&["diff", "ann", "bob", "--json"]).exits(1).json();
    assert_eq!(diff["steps"][0]["arguments"], json!([{"path": "to", "values": ["ann", "bob"]}]));
}

#[test]
fn ids_times_and_parallel_order_are_not_differences() {
    let run = |id: &str, order: &str, tools: [&str; 2], pause: i64, picked: usize| {
        let offers = json!({"offers": [{"id": format!("{id}-a")}, {"id": format!("{id}-b")}]});
        let call = |tool| Call::new(tool, json!({"order_id": order})).returning(offers.clone());
        let params =
            json!({"offer_id": offers["offers"][picked]["id"], "nonce": id, "created_at": id});
        let quoted = Call::new("quote", json!({})).returning(offers.clone());
        let agent = Agent::starting(id, &format!("About {order}"), pause).calls(quoted);
        agent
            .calls(call(tools[0]))
            .waits(pause)
            .calls(call(tools[1]))
            .calls(Call::new("take", params))
            .replies(id)
    };
    let sandbox = Sandbox::with(
        &[
            run("one", "A-1", ["x", "y"], -900, 0),
            run("swapped", "A-2", ["y", "x"], -800, 0),
            run("in-turn", "A-3", ["x", "y"], 0, 0),
            run("reversed", "A-4", ["y", "x"], 0, 0),
            run("other-offer", "A-5", ["x", "y"], 0, 1),
            run("other-tool", "A-6", ["x", "z"], 0, 0),
        ]
        .concat(),
    );
    for (first, second, parts_at) in [
        ("one", "swapped", None),
        ("one", "reversed", None),
        ("in-turn", "reversed", Some(1)),
        ("in-turn", "other-offer", Some(3)),
        ("in-turn", "other-tool", Some(2)),
    ] {
        let diff =
            sandbox.run(&["diff", first, second, "--json"]).exits(parts_at.is_some().into()).json();
        assert_eq!(diff["first_difference"], json!(parts_at), "{diff:#}");
    }
}

#[test]
fn a_refusal_a_missing_reply_and_a_read_outside_a_tool_are_differences_and_a_new_id_is_none() {
    let run = |id: &str, verified: bool, draft: &str| {
        let check = Call::new("check_identity", json!({"draft_id": draft}))
            .returning(json!({"verified": verified}));
        Agent::new(id, "Go").calls(check)
    };
    let usual = |id| run(id, true, "01HZX3K9QW");
    let mut reading = usual("reading").replies("Done");
    let read = json!({"http.request.method": "GET", "url.full": "http://crm/all", "http.response.status_code": 200});
    let mut outside = reading[0].clone();
    outside.raw.span_id = vec![9; 8];
    (outside.raw.attributes, outside.raw.kind) = (crate::support::telemetry::pairs(&read), 3);
    reading.push(outside);
    let sandbox = Sandbox::with(
        &[
            usual("usual").replies("Done"),
            run("renamed", true, "7bQ2x9Lk4a").replies("Done"),
            run("refused", false, "01HZX3K9QW").replies("Done"),
            usual("silent").replies(""),
            reading,
        ]
        .concat(),
    );
    sandbox.ok(&["diff", "usual", "renamed"]);
    for (other, said) in
        [("refused", "check_identity (refused)"), ("silent", "no reply"), ("reading", "GET /all")]
    {
        sandbox.run(&["diff", "usual", other]).exits(1).says(said);
    }
}

#[test]
fn a_tool_that_writes_elsewhere_is_a_difference_and_another_id_in_its_path_is_none() {
    let run = |id, path| {
        let call = Call::new("get_report", json!({})).request("POST", path, 200).untraced();
        Agent::new(id, "Report").calls(call).replies("Here it is.")
    };
    let runs = [run("a", "/search/11"), run("b", "/search/12"), run("c", "/query/11")];
    let sandbox = Sandbox::with(&runs.concat());
    sandbox.ok(&["diff", "a", "b"]);
    sandbox.run(&["diff", "a", "c"]).exits(1).says("(writes) = POST /query/…");
}

#[test]
fn prose_in_an_argument_differs_only_by_its_figures() {
    let run = |id, reason| {
        Agent::new(id, "Help")
            .calls(Call::new("find_help", json!({"query": reason})))
            .replies("Here.")
    };
    let runs = [
        run("a", "return within 30 days"),
        run("b", "30 days to return"),
        run("c", "return within 60 days"),
    ];
    let sandbox = Sandbox::with(&runs.concat());
    sandbox.ok(&["diff", "a", "b"]);
    sandbox.run(&["diff", "a", "c"]).exits(1);
}
