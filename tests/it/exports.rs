//! The formats besides the bundle, and what all exports have in common.

use serde_json::{Value, json};

use crate::support::corpus::{self, DOUBLE_REFUND};
use crate::support::telemetry::root;
use crate::support::{Agent, Call, Sandbox, each, list};

#[test]
fn an_export_is_chosen_by_query_and_period_and_recorded_without_its_query() {
    let sandbox = Sandbox::with(&[
        root(1, "early").with(json!({"word": "marzipan"})),
        root(2, "late").with(json!({"word": "marzipan"})).during(86_400_000, 86_400_001),
        root(3, "other").during(86_400_000, 86_400_001),
    ]);
    let summary = sandbox.json(&[
        "export",
        "marzipan",
        "--since",
        "2026-03-03",
        "--format",
        "jsonl",
        "--out",
        "runs.jsonl",
    ]);
    assert_eq!(summary["runs"], 1);
    assert_eq!(
        serde_json::from_str::<Value>(&sandbox.read("runs.jsonl")).unwrap(),
        sandbox.json(&["show", "late"])
    );
    let history = sandbox.lines(&["history"]);
    assert_eq!((each(&history, "action"), each(&history, "who")), (vec!["export"], vec!["tester"]));
    assert!(!history.to_string().contains("marzipan"));
}

#[test]
fn nothing_is_overwritten_unasked_and_a_failure_leaves_nothing() {
    let sandbox = Sandbox::with(&[root(1, "run")]);
    sandbox.write("out/taken", "mine");
    sandbox.run(&["export", "--out", "out/taken"]).exits(2).says("--force");
    sandbox
        .run(&["export", "nomatch", "--out", "out/taken", "--force"])
        .exits(2)
        .says("no run matches");
    for own in ["store/chain.db", "out/../store/signing.key"] {
        sandbox.run(&["export", "--out", own, "--force"]).exits(2).says("the store's own files");
    }
    sandbox.run(&["export", "--out", "absent/file"]).exits(2).says("absent/file");
    assert_eq!(
        (sandbox.read("out/taken"), std::fs::read_dir(sandbox.path("out")).unwrap().count()),
        ("mine".to_owned(), 1)
    );
    assert_eq!(sandbox.lines(&["history"]), json!([]));
    sandbox.ok(&["export", "--out", "out/taken", "--force"]);
    sandbox.ok(&["verify", "out/taken"]);
}

#[test]
fn an_export_seals_runs_that_are_under_way() {
    let sandbox = Sandbox::new();
    let served = sandbox.serve();
    served.send(&[root(1, "asked for").under(9), root(2, "other").under(9)]);
    sandbox.ok(&["export", "asked for", "--out", "evidence.zip"]);
    assert_eq!(
        [&sandbox.show("asked for")["sealed"], &sandbox.show("other")["sealed"]],
        [true, false]
    );
}

#[test]
fn otlp_imports_as_the_same_runs_and_strict_readers_take_it() {
    let (sandbox, copy) = (Sandbox::with_corpus(), Sandbox::new());
    sandbox.ok(&["export", "--format", "otlp", "--out", "all.jsonl"]);
    let exported = sandbox.read("all.jsonl");
    copy.import_bytes(&exported);
    assert_eq!(copy.all_runs(), sandbox.all_runs());
    assert_eq!(sandbox.import_bytes(&exported)["spans"], 0);
    let traces = exported.lines().filter(|line| line.starts_with("{\"resourceSpans\""));
    let strict = Sandbox::new();
    strict.import_bytes(
        traces.flat_map(|line| corpus::as_protobuf(line.as_bytes())).collect::<Vec<_>>(),
    );
    assert_eq!(strict.show(DOUBLE_REFUND), sandbox.show(DOUBLE_REFUND));
}

#[test]
fn csv_opens_as_utf8_and_no_cell_is_a_formula() {
    let formulas = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "a;=1", "a\n=1"];
    let runs = formulas.map(|text| {
        Agent::new(&format!("{text}{}", hex::encode(text)), text)
            .calls(Call::new(text, json!(text)))
            .replies("Grüße, \"quoted\"")
    });
    let sandbox = Sandbox::with(&runs.concat());
    sandbox.ok(&["export", "--format", "csv", "--out", "runs.csv"]);
    let text = sandbox.read("runs.csv");
    let text = text.strip_prefix('\u{feff}').unwrap();
    for delimiter in *b",;" {
        for row in csv::ReaderBuilder::new()
            .delimiter(delimiter)
            .flexible(true)
            .from_reader(text.as_bytes())
            .records()
        {
            let row = row.unwrap();
            assert!(
                row.iter().all(|cell| !cell.trim_start().starts_with(['=', '+', '-', '@'])),
                "{row:?}"
            );
        }
    }
    let rows: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[0][10]), (formulas.len(), "Grüße, \"quoted\""));
}

#[test]
fn the_report_stands_alone_and_recorded_text_is_never_markup() {
    let markup = "\"'><script>alert(1)</script><img src=//example.org/x>";
    let sandbox = Sandbox::with_double_refund();
    let call = Call::creating(markup, "charges", json!({markup: markup, "order_id": markup}))
        .returning(markup.into());
    sandbox.import(
        &Agent::new(markup, markup).calls(call.clone().timing_out()).calls(call).replies(markup),
    );
    sandbox.ok(&["note", DOUBLE_REFUND, &format!("Confirmed by finance {markup}")]);
    sandbox.ok(&["export", "--format", "html", "--out", "report.html"]);
    let report = sandbox.read("report.html");
    for text in [
        "duplicate-effect",
        "support-agent",
        "led-1",
        "led-2",
        "129.00 EUR",
        "Confirmed by finance",
        "runproof verify",
        "&lt;script&gt;",
        "@media print",
    ] {
        assert!(report.contains(text), "{text}");
    }
    for tag in
        regex::Regex::new(r"<[a-zA-Z][^>]*>").unwrap().find_iter(&report).map(|tag| tag.as_str())
    {
        assert!(
            !["<script", "<img", "<link", "src=", "alert", "href=\"h"]
                .iter()
                .any(|outside| tag.contains(outside)),
            "{tag}"
        );
    }
}

#[test]
fn the_published_schemas_are_those_of_the_types_and_fit_real_output() {
    let schemas = [
        ("run", schemars::schema_for!(runproof::model::Run)),
        ("runproof-toml", schemars::schema_for!(runproof::config::Config)),
    ];
    let [run, settings] = schemas.map(|(name, schema)| {
        crate::support::assert_generated(
            &format!("schema/{name}.schema.json"),
            &format!("{:#}\n", schema.as_value()),
        );
        jsonschema::validator_for(schema.as_value()).unwrap()
    });
    let sandbox = Sandbox::with_corpus();
    corpus::case("matrix/timeout-after-commit-bad").import_ledger(&sandbox);
    sandbox.ok(&["note", DOUBLE_REFUND, "Seen"]);
    sandbox.ok(&["erase", "req-2002", "--reason", "asked", "--yes"]);
    sandbox.ok(&["export", "--format", "jsonl", "--out", "runs.jsonl"]);
    let runs: Value = sandbox
        .read("runs.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_eq!(list(&runs).len(), 29);
    list(&runs).iter().for_each(|exported| run.validate(exported).unwrap());
    assert!(!run.is_valid(&json!({"correlation_id": 1})));

    let manual = std::fs::read_to_string(crate::support::project("docs/configuration.md")).unwrap();
    let example = manual.split("```toml\n").nth(1).unwrap().split("```").next().unwrap();
    settings.validate(&toml::from_str(example).unwrap()).unwrap();
    assert!(!settings.is_valid(&json!({"sealing": {"aftre": "1s"}})));
    sandbox.configure(example);
    sandbox.ok(&["runs"]);
}
