//! What the tests share: a scratch store with the real binary, a receiver, and made-up telemetry.

pub mod agent;
pub mod certificates;
pub mod clock;
pub mod cluster;
pub mod corpus;
pub mod dialogue;
pub mod forging;
pub mod outsiders;
pub mod picture;
pub mod postgres;
pub mod sandbox;
pub mod served;
pub mod sketch;
pub mod stand_in;
pub mod telemetry;
pub mod terminal;
pub mod traffic;
pub mod verifiers;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use agent::{Agent, Call};
pub use sandbox::Sandbox;
use serde_json::Value;
pub use served::Served;
pub use stand_in::StandIn;

/// Only a hung test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(120);

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The path of an example that uses another tool's files, or a model.
pub fn integration(name: &str) -> String {
    project("examples/integrations").join(name).display().to_string()
}

/// A chat endpoint's answer, in which the model says this.
pub fn chat_answer(said: impl ToString) -> (u16, Value) {
    (200, serde_json::json!({"choices": [{"message": {"content": said.to_string()}}]}))
}

/// The value of a variable that names something outside the project. `.ci/run` sets them all.
pub fn outside(variable: &str) -> PathBuf {
    std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set")).into()
}

/// Compares a file of the project with what generates it, or with `RUNPROOF_REGENERATE` writes it.
#[track_caller]
pub fn assert_generated(path: &str, content: &str) {
    if std::env::var_os("RUNPROOF_REGENERATE").is_some() {
        std::fs::write(project(path), content).unwrap();
    }
    let is_current = std::fs::read_to_string(project(path)).is_ok_and(|saved| saved == content);
    assert!(
        is_current,
        "{path} is out of date; `RUNPROOF_REGENERATE=1 cargo test` writes it again"
    );
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Real models' conversations, from the folder in `RUNPROOF_TEST_TRANSCRIPTS`.
pub fn transcripts() -> Vec<Value> {
    let files = files_in(&outside("RUNPROOF_TEST_TRANSCRIPTS"));
    let unpack = |file| read_all(flate2::read::GzDecoder::new(std::fs::File::open(file).unwrap()));
    let lines: Vec<u8> = files.iter().flat_map(unpack).collect();
    serde_json::Deserializer::from_slice(&lines).into_iter().map(Result::unwrap).collect()
}

/// A text without when its run was chained, which is whenever the test ran.
pub fn without_time_of_chaining(text: &str) -> String {
    let time = regex::Regex::new(r"(Chained\s+)\d{4}-.*").unwrap();
    time.replace_all(text, "$1…").into_owned()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is not a list"))
}

/// One member of each object in a list, as text. Null is empty.
pub fn each<'v>(objects: &'v Value, member: &str) -> Vec<&'v str> {
    list(objects).iter().map(|object| object[member].as_str().unwrap_or_default()).collect()
}

/// The rules of a run's findings of one severity.
pub fn rules<'v>(run: &'v Value, severity: &str) -> Vec<&'v str> {
    let found = list(&run["findings"]).iter().filter(|finding| finding["severity"] == severity);
    found.filter_map(|finding| finding["rule"].as_str()).collect()
}

pub fn errors(run: &Value) -> Vec<&str> {
    rules(run, "error")
}

pub fn committed(run: &Value) -> usize {
    let stands = |effect: &&Value| effect["state"] == "committed" && effect["replayed"] == false;
    list(&run["ledger"]).iter().filter(stands).count()
}

pub fn files_in(dir: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    read_all(flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()))
}

pub fn zlib(bytes: &[u8]) -> Vec<u8> {
    read_all(flate2::read::ZlibEncoder::new(bytes, flate2::Compression::fast()))
}

pub fn zstd(bytes: &[u8]) -> Vec<u8> {
    zstd::encode_all(bytes, 1).unwrap()
}

pub fn read_all(mut reader: impl std::io::Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}

pub fn utf16(text: &str) -> Vec<u8> {
    "\u{feff}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect()
}
