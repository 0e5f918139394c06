//! The tables in `fixtures/sketches`: a run of each shape, and what is to be said of it. They go
//! through the pure stages alone, with no store.

use bytes::Bytes;
use prost::Message;
use runproof::analysis::{Context, Members, Reading};
use runproof::chain::{self, Draft, Kind, Position, hash};
use runproof::config::Config;
use runproof::model::Run;
use runproof::otlp::wire;
use runproof::text::Time;

use crate::support::telemetry::{Span, request};
use crate::support::{files_in, project, sketch};

/// Each span is a record, after a source record of its own.
fn members(spans: &[Span]) -> Members {
    let record = |kind, body: Vec<u8>, position, source| {
        let draft = Draft::new(kind, Bytes::from(body), chain::random()).unwrap();
        draft.place(Position(position), hash::NO_LINK, Time(1), Position(source))
    };
    let mut members = Members { id: "run".to_owned(), ..Members::default() };
    for (span, position) in spans.iter().zip((1..).step_by(2)) {
        // A source has its resource in the same field as a request's group of spans has.
        let group = wire::last(&request(std::slice::from_ref(span)), 1).to_vec();
        let resource_only =
            [&[0x0a][..], &length(wire::last(&group, 1)), wire::last(&group, 1)].concat();
        members.sources.push(record(Kind::Source, resource_only, position, 0));
        members.records.push(record(Kind::Span, span.raw.encode_to_vec(), position + 1, position));
    }
    members
}

fn length(bytes: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    prost::encode_length_delimiter(bytes.len(), &mut encoded).unwrap();
    encoded
}

/// Its status, its findings and its effects, in the notation of the sketches.
fn answer(run: &Run) -> Vec<String> {
    let findings = run.findings.iter().map(|finding| {
        format!(
            "{} {} of {}",
            finding.label(),
            finding.rule,
            finding.owner.as_deref().unwrap_or("nobody")
        )
    });
    let effects = run.ledger.iter().map(|effect| {
        let state = if effect.replayed { "replayed" } else { effect.state.name() };
        format!("{state} {} ({})", effect.describe(), effect.evidence)
    });
    [run.status.to_string()].into_iter().chain(findings).chain(effects).collect()
}

pub fn run_of(spans: &[Span], config: &Config) -> Run {
    Reading::new(&members(spans), &Default::default(), config)
        .run(&Context { sealed: true, ..Context::default() })
}

/// Gives what is wrong with the answer to one sketch.
fn fault(sketch: &str) -> Option<String> {
    let (title, body) = sketch.split_once('\n').unwrap();
    let marked = |mark| body.lines().filter_map(move |line| line.strip_prefix(mark));
    let config: Config = toml::from_str(&marked("+ ").collect::<Vec<_>>().join("\n")).unwrap();
    let lines: Vec<&str> =
        body.lines().filter(|line| !line.is_empty() && !line.starts_with(['=', '+'])).collect();
    let mut spans = sketch::spans(&lines);
    let run = run_of(&spans, &config);
    spans.reverse();
    assert_eq!(
        answer(&run_of(&spans, &config)),
        answer(&run),
        "{title}: the order of arrival matters"
    );
    let mut doubts = run.findings.iter().filter(|finding| finding.doubt);
    assert!(
        doubts.all(|doubt| doubt.summary.contains("To settle it, ")),
        "{title}: {:#?}",
        run.findings
    );

    let expected: Vec<&str> = marked("= ").flat_map(|line| line.split("; ")).collect();
    let found = answer(&run);
    (found != expected).then(|| {
        format!("{title}\n  expected {}\n  found    {}", expected.join("; "), found.join("; "))
    })
}

#[test]
fn each_shape_of_run_gets_its_answer() {
    let files = files_in(&project("fixtures/sketches"));
    let tables = files.iter().filter(|file| file.extension().is_some_and(|it| it == "txt"));
    let text: String = tables.map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let sketches: Vec<&str> = text.split("## ").skip(1).collect();
    assert!(sketches.len() > 100, "{}", sketches.len());
    let faults: Vec<String> = sketches.into_iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

#[test]
fn the_settings_in_the_manual_work() {
    let manual = std::fs::read_to_string(project("docs/effects.md")).unwrap();
    let blocks = manual.split("```toml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let config: Config = toml::from_str(&blocks.collect::<String>()).unwrap();
    let spans = sketch::spans(&[
        "tool reserve_seat ORDER",
        r#"tool send_payout {"invoice": {"id": "I-1"}, "lines": [{"cents": 150}, {"cents": 50}]}"#,
        "tool hyvitä ORDER",
    ]);
    let expected = [
        "ok",
        "committed payout of 2.00 EUR for I-1 (claimed)",
        "committed refund of 40.00 EUR for O-1 (claimed)",
    ];
    assert_eq!(answer(&run_of(&spans, &config)), expected);
}
