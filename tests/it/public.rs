//! Other projects' trace files and proof vectors. They are not ours to keep, so they are read from
//! the folder in `RUNPROOF_TEST_PUBLIC`.

use base64::prelude::*;
use runproof::chain::{Hash, merkle};
use serde_json::{Value, json};

use crate::support::telemetry::{Span, log, log_request, span};
use crate::support::{Sandbox, each, errors, list, outside};

fn values(name: &str) -> Vec<Value> {
    let bytes = std::fs::read(outside("RUNPROOF_TEST_PUBLIC").join(name)).unwrap();
    serde_json::Deserializer::from_slice(&bytes).into_iter().map(Result::unwrap).collect()
}

fn imported(name: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    let counts =
        sandbox.json(&["import", outside("RUNPROOF_TEST_PUBLIC").join(name).to_str().unwrap()]);
    (sandbox, counts)
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PUBLIC"]
fn the_proof_code_agrees_with_every_vector() {
    // Our hashes have one length. Another value stands for each that has not, equal where it was.
    let hash = |text: &Value| {
        let bytes = BASE64_STANDARD.decode(text.as_str()?).ok()?;
        Some(Hash::try_from(&bytes[..]).unwrap_or_else(|_| blake3::hash(&bytes).into()))
    };
    let proof = |vector: &Value| {
        vector["proof"].as_array().into_iter().flatten().map(hash).collect::<Option<Vec<_>>>()
    };
    let includes = |vector: &Value| {
        let (index, size) = (vector["leafIdx"].as_u64()?, vector["treeSize"].as_u64()?);
        Some(merkle::verify_inclusion(
            &hash(&vector["leafHash"])?,
            index,
            size,
            &proof(vector)?,
            &hash(&vector["root"])?,
        ))
    };
    let extends = |vector: &Value| {
        let (old, new) = (vector["size1"].as_u64()?, vector["size2"].as_u64()?);
        Some(merkle::verify_consistency(
            (old, &hash(&vector["root1"])?),
            (new, &hash(&vector["root2"])?),
            &proof(vector)?,
        ))
    };
    let (inclusions, consistencies) =
        (values("merkle/inclusion.jsonl"), values("merkle/consistency.jsonl"));
    assert_eq!((inclusions.len(), consistencies.len()), (61, 57));
    let verdicts = inclusions.iter().map(|vector| (vector, includes(vector)));
    for (vector, holds) in
        verdicts.chain(consistencies.iter().map(|vector| (vector, extends(vector))))
    {
        assert_eq!(vector["wantErr"].as_bool(), holds.map(|holds| !holds), "{vector}");
    }
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PUBLIC"]
fn every_interchange_file_imports_with_no_span_lost_and_no_false_alarm() {
    let files = [
        ("otlp/spec-trace.json", 1, 0),
        ("otlp/spec-logs.json", 0, 1),
        ("otlp/spec-events.json", 0, 1),
        ("otlp/collector-file-demo.jsonl", 547, 23),
        ("otlp/vercel-ai-sdk.jsonl", 31, 0),
        ("otlp/crewai-openinference.jsonl", 68, 0),
        ("otlp/langchain-rag-openinference.json", 18, 0),
        ("tempo/kagent-grafana-download.json", 86, 0),
        ("jaeger/kagent-helm.json", 96, 0),
        ("jaeger/genai-generated.json", 57, 0),
        ("zipkin/yelp.json", 16, 0),
        ("zipkin/messaging-kafka.json", 28, 0),
        ("zipkin/skew.json", 4, 0),
        ("console/monocle-adk-travel.json", 14, 0),
        ("langfuse/pydantic-ai-tools.json", 12, 0),
    ];
    for (name, spans, logs) in files {
        let (sandbox, counts) = imported(name);
        assert_eq!(
            [&counts["spans"], &counts["logs"], &counts["rejected"]],
            [spans, logs, 0],
            "{name}"
        );
        let runs = sandbox.lines(&["runs", "is:health-check OR -is:health-check"]);
        assert_eq!(
            list(&runs).iter().map(|run| run["spans"].as_u64().unwrap()).sum::<u64>(),
            spans,
            "{name}"
        );
        // The demo was recorded while its shop was down, so many of its requests did fail.
        let true_faults: &[&str] = if name.contains("demo") { &["run-failed"] } else { &[] };
        let mut faults = list(&runs).iter().flat_map(errors);
        assert_eq!(faults.find(|rule| !true_faults.contains(rule)), None, "{name}");
        sandbox.verify();
    }
    assert_eq!(imported("otlp/spec-metrics.json").1["spans"], 0);
}

/// What a run says of the conversation, with each text cut to its start.
fn gist(run: &Value) -> Value {
    let start =
        |member: &str| run[member].as_str().map(|text| text.chars().take(24).collect::<String>());
    json!([
        start("prompt"),
        start("reply"),
        run["llm_model"],
        run["llm_calls"],
        run["input_tokens"],
        each(&run["actions"], "type")
    ])
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PUBLIC"]
fn agents_in_interchange_files_are_understood() {
    let run = |name, id| imported(name).0.show(id);
    let crew = run("otlp/crewai-openinference.jsonl", "28385e");
    assert_eq!(crew["actions"][0]["params"], json!({"city": "London", "days": 7}));
    assert_eq!(
        gist(&crew),
        json!([
            "Provide a 14-day weather",
            "Hello! Welcome to your w",
            null,
            0,
            null,
            ["temperature_forecast", "precipitation_forecast"]
        ])
    );
    assert_eq!(
        gist(&run("jaeger/kagent-helm.json", "3e28")),
        json!([
            "list all Helm releases",
            "There are two Helm relea",
            "gpt-4.1-mini-2025-04-14",
            2,
            3776,
            ["helm_list_releases"]
        ])
    );
    assert_eq!(
        gist(&run("console/monocle-adk-travel.json", "e41d")),
        json!([
            "Book a flight from San F",
            "OK. Here's a summary of ",
            "gemini-2.0-flash",
            4,
            1088,
            ["adk_book_hotel_5"]
        ])
    );
}

fn id(value: &Value) -> Option<u128> {
    match value {
        Value::Number(number) => number.as_str().parse().ok(),
        other => u128::from_str_radix(other.as_str()?, 16).ok(),
    }
}

fn as_span(
    [trace, own, parent]: [&Value; 3],
    name: &Value,
    times: [u64; 2],
    attributes: &Value,
) -> Span {
    let mut span = span(id(trace).unwrap(), id(own).unwrap() as u64, name.as_str().unwrap())
        .with(attributes.clone());
    [span.raw.start_time_unix_nano, span.raw.end_time_unix_nano] = times;
    id(parent).into_iter().fold(span, |span, parent| span.under(parent as u64))
}

fn sent(spans: impl Iterator<Item = Span>) -> Value {
    let sandbox = Sandbox::new();
    sandbox.serve().send(&spans.collect::<Vec<_>>());
    sandbox.all_runs().into_values().map(|run| gist(&run)).collect()
}

#[test]
#[ignore = "needs RUNPROOF_TEST_PUBLIC"]
fn attributes_in_other_envelopes_are_understood_when_sent_as_otlp() {
    let flat = |span: &Value| {
        let ids = match span.get("context") {
            Some(context) => {
                [&context["trace_id"], &context["span_id"], &span["parent"]["span_id"]]
            }
            None => [&span["trace_id"], &span["span_id"], &span["parent_span_id"]],
        };
        as_span(
            ids,
            &span["name"],
            ["start_time", "end_time"].map(|time| span[time].as_u64().unwrap()),
            &span["attributes"],
        )
    };
    let mut gists = Vec::new();
    for name in ["adk", "openai-agents-genai", "claude-agent-openinference", "any-agent-openai"] {
        let file = values(&format!("flat/{name}.json")).remove(0);
        gists.push(sent(list(file.get("spans").unwrap_or(&file)).iter().map(flat)));
    }
    let observed = |span: &Value| {
        let times = ["startTime", "endTime"]
            .map(|time| runproof::text::Time::parse(span[time].as_str().unwrap()).unwrap().0);
        as_span(
            [&span["traceId"], &span["id"], &span["parentObservationId"]],
            &span["name"],
            times,
            &span["metadata"]["attributes"],
        )
    };
    gists.push(sent(
        list(&values("langfuse/pydantic-ai-tools.json")[0]["observations"]).iter().map(observed),
    ));

    let rows = values("flat/strands-bedrock-logs.json").remove(0);
    let record = |row: &Value| {
        let row = &row["raw_otel_json"];
        let mut record = log(
            Some((id(&row["traceId"])?, id(&row["spanId"])? as u64)),
            0,
            &row["body"],
            &row["attributes"],
        );
        record.time_unix_nano = row["timeUnixNano"].as_u64()?;
        Some(record)
    };
    let sandbox = Sandbox::new();
    sandbox.import_bytes(log_request(list(&rows).iter().filter_map(record).collect()));
    gists.push(sandbox.all_runs().values().map(gist).collect());
    let specialists = [
        "ask_research_specialist",
        "lookup_stock_price",
        "ask_math_specialist",
        "multiply_numbers",
        "multiply_numbers",
    ];
    let suggestions = ["get_pun_suggestion", "get_dad_joke_suggestion", "get_one_liner_suggestion"];
    let expected = [
        json!([[
            "What is 15 multiplied by",
            "15 multiplied by 37 is 5",
            "gemini-3.5-flash",
            2,
            379,
            ["calculator"]
        ]]),
        json!([[
            "Look up the stock price ",
            "The current stock price ",
            "gpt-4o-mini-2024-07-18",
            8,
            1870,
            specialists
        ]]),
        json!([[
            "Look up the weather in N",
            "New York is 89°F and Sea",
            "us.anthropic.claude-sonnet-4-6",
            null,
            132,
            ["Agent", "Agent", "Bash", "Bash", "Agent", "Bash"]
        ]]),
        json!([[
            "Find what year it is in ",
            r#"{"steps":[{"number":1,"d"#,
            "mistral/mistral-small-latest",
            3,
            1020,
            ["get_current_time", "write_file"]
        ]]),
        json!([["Select and call THREE of", null, "gpt-4o-mini-2024-07-18", 4, 1315, suggestions]]),
        json!([["Hello", "Hello! I'm here and read", null, 1, null, []]]),
    ];
    assert_eq!(gists, expected);
}
