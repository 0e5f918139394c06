//! One entry to each parser that we wrote. None may panic or hang, whatever it is given.

use bytes::Bytes;
use runproof::analysis::{Context, Members, Reading};
use runproof::audit::ledgers::Request;
use runproof::chain::{self, Checkpoint, Draft, Kind, Position, Problems, PublicKey, hash};
use runproof::config::Config;
use runproof::index::{FacetSet, Field, Query, Texts};
use runproof::ingest::{self, Arrival, Intake, Signal};
use runproof::mask::Masker;
use runproof::otlp::{self, Shape, wire};
use runproof::text::{self, Time, json};

pub type Target = fn(&[u8]);

pub const TARGETS: [(&str, Target); 7] = [
    ("wire", wire),
    ("file", file),
    ("text", text),
    ("query", query),
    ("checkpoint", checkpoint),
    ("bundle", bundle),
    ("ledger", ledger),
];

fn intake() -> Intake {
    Intake::new(Arrival { transport: "file", ..Arrival::default() })
}

fn masker() -> Masker {
    Masker::for_display(&Config::default()).unwrap()
}

/// A protobuf request, and then its items as one run.
fn wire(data: &[u8]) {
    let (masker, config) = (masker(), Config::default());
    let mut intake = intake();
    _ = intake.add_request(Signal::Traces, &Bytes::copy_from_slice(data));
    intake.take(&Masker::for_ingest(&config).unwrap());

    let items = wire::repeated(data, 1)
        .flat_map(|group| wire::repeated(group, 2))
        .flat_map(|scope| wire::repeated(scope, 2));
    let record = |(position, item): (u64, &[u8])| {
        let (kind, _) = [(Kind::Span, Shape::Span), (Kind::Log, Shape::Log)].into_iter().find(
            |(_, shape)| {
                otlp::check(item, *shape).is_ok() && otlp::ids_of(item, *shape).0.is_some()
            },
        )?;
        Some(Draft::new(kind, Bytes::copy_from_slice(item), chain::random()).unwrap().place(
            Position(position),
            hash::NO_LINK,
            Time(1),
            Position::ZERO,
        ))
    };
    let members =
        Members { records: (1..).zip(items).filter_map(record).collect(), ..Members::default() };
    let mut run = Reading::new(&members, &Default::default(), &config)
        .run(&Context { sealed: true, ..Context::default() });
    assert!(runproof::present::story(&run).len() <= runproof::present::span_tree(&run).len());
    Query::parse("word").unwrap().is_in(&Texts::of(&members));
    runproof::present::answer(&run);
    run.mask(&masker);
}

fn file(data: &[u8]) {
    _ = ingest::read_file(data, &mut intake(), &mut |_| Ok(()));
    _ = intake().add_json_request(Signal::Traces, &Bytes::copy_from_slice(data));
}

/// What instrumentations put inside strings.
fn text(data: &[u8]) {
    let text = String::from_utf8_lossy(data);
    json::partial_structure(&text);
    json::unescape(&text);
    masker().text(&text);
    assert!(!text::one_line(&text, 40).contains(char::is_control));
    text::wrap(&text::visible(&text), 7);
    _ = Time::parse_end(&text);
}

/// A query, a line break, and a text to look for it in.
fn query(data: &[u8]) {
    let data = String::from_utf8_lossy(data);
    let (typed, text) = data.split_once('\n').unwrap_or((&data, &data));
    let (Ok(query), texts) = (Query::parse(typed), Texts::of_data(&text)) else { return };
    let facets = FacetSet::default().with(Field::Run, ["a"]);
    query.matches(&facets, &texts);
    query.matches_exactly(&facets, &texts);
    query.snippet(texts.readable()).map(|snippet| snippet.within(20));
}

fn checkpoint(data: &[u8]) {
    _ = chain::timestamp::Timestamp::read(data).map(|it| (it.authority(), it.check(b"", &[])));
    _ = String::from_utf8_lossy(data).parse::<chain::WitnessKey>();
    _ = chain::Receipt::read(&String::from_utf8_lossy(data)).map(|read| read?.signer());
    let text = String::from_utf8_lossy(data);
    _ = text.trim().parse::<PublicKey>();
    for checkpoint in Checkpoint::parse_all(&text).unwrap_or_default() {
        assert_eq!(checkpoint.to_string().parse(), Ok(checkpoint));
    }
}

/// A zip; or, since its checksums would stop most changes, the files of one between NUL bytes.
fn bundle(data: &[u8]) {
    use std::io::Write;
    let mut file = tempfile::NamedTempFile::new().unwrap();
    if data.starts_with(b"PK") {
        file.write_all(data).unwrap();
    } else {
        let mut zip = zip::ZipWriter::new(&mut file);
        let options = zip::write::SimpleFileOptions::default()
            .compression_method(zip::CompressionMethod::Stored);
        for (name, content) in ["manifest", "checkpoint", "contents.json", "records.jsonl"]
            .into_iter()
            .zip(data.split(|&byte| byte == 0))
        {
            zip.start_file(name, options).unwrap();
            zip.write_all(content).unwrap();
        }
        zip.finish().unwrap();
    }
    _ = runproof::bundle::Bundle::open(file.path())
        .map(|mut bundle| bundle.verify(&Default::default(), &mut Problems::default()));
}

fn ledger(data: &[u8]) {
    let mut request = Request::default();
    request.rows.kind = Some("refund".to_owned());
    _ = request.read(&mut &*data, &Config::default());
}
