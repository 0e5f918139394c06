//! A scratch folder with a store in it, and the real binary pointed at that store.

use std::collections::BTreeMap;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use base64::prelude::*;
use runproof::store::{Location, Store};
use serde_json::Value;
use tempfile::TempDir;

use super::telemetry::{self, Span};
use super::{files_in, holds, read_all};

pub const BINARY: &str = env!("CARGO_BIN_EXE_runproof");

pub struct Sandbox {
    dir: TempDir,
    /// What every command gets as `RUNPROOF_STORE`. With a URL, local state goes to `store`.
    pub store: String,
    /// For a store that is a server.
    pub token: String,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).expect("output is UTF-8");
        Self {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no `{text}` in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self::on("store")
    }

    pub fn on(store: &str) -> Self {
        Self { dir: TempDir::new().unwrap(), store: store.to_owned(), token: String::new() }
    }

    /// A reviewer's machine.
    pub fn visiting(url: &str, token: &str) -> Self {
        Self { token: token.to_owned(), ..Self::on(url) }
    }

    /// Its signing key is its own, but a card gets the same tag as in every other of this kind.
    pub fn with_known_tags() -> Self {
        let (sandbox, secret) = (Self::new(), runproof::chain::random::<32>());
        let origin = hex::encode(runproof::chain::random::<12>());
        let [signer, tags] =
            [&[&[1][..], &secret].concat(), &vec![7; 32]].map(|key| BASE64_STANDARD.encode(key));
        sandbox.write(
            "store/signing.key",
            format!("PRIVATE+KEY+runproof/{origin}+0+{signer}\nTAG+KEY+{tags}\n"),
        );
        sandbox
    }

    pub fn with(spans: &[Span]) -> Self {
        let sandbox = Self::new();
        sandbox.import(spans);
        sandbox
    }

    pub fn configured(settings: &str) -> Self {
        let sandbox = Self::new();
        sandbox.configure(settings);
        sandbox
    }

    /// Another sandbox with the same files. Nothing may be writing meanwhile.
    pub fn copy(&self) -> Self {
        let copy = Self::new();
        for file in files_in(self.dir()) {
            copy.write(file.strip_prefix(self.dir()).unwrap(), fs::read(&file).unwrap());
        }
        copy
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn configure(&self, settings: &str) {
        self.write("store/runproof.toml", settings);
    }

    /// Nothing of the tester's own environment reaches the binary.
    pub fn environment(&self) -> [(&'static str, std::ffi::OsString); 6] {
        [
            ("PATH", std::env::var_os("PATH").unwrap_or_default()),
            ("HOME", self.dir().into()),
            ("RUNPROOF_STORE", self.store.clone().into()),
            ("RUNPROOF_STATE_DIR", "store".into()),
            ("RUNPROOF_TOKEN", self.token.clone().into()),
            ("RUNPROOF_USER", "tester".into()),
        ]
    }

    pub fn program(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir()).env_clear().envs(self.environment()).stdin(Stdio::null());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(BINARY);
        command.args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        self.command(arguments).output().unwrap().into()
    }

    #[track_caller]
    pub fn ok(&self, arguments: &[&str]) -> String {
        self.run(arguments).exits(0).stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[&["--json"], arguments].concat()).exits(0).json()
    }

    /// For commands that print an object on each line.
    #[track_caller]
    pub fn lines(&self, arguments: &[&str]) -> Value {
        let printed = self.ok(&[&["--json"], arguments].concat());
        printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    }

    /// Without when it was chained, which alone differs between stores with the same records.
    #[track_caller]
    pub fn show(&self, run: &str) -> Value {
        let mut run = self.json(&["show", run]);
        run["chained"].take();
        run
    }

    /// The ids of the matching runs, sorted.
    #[track_caller]
    pub fn find(&self, query: &str) -> Vec<String> {
        let runs = self.lines(&["runs", query]);
        let mut ids: Vec<_> =
            super::each(&runs, "correlation_id").into_iter().map(String::from).collect();
        ids.sort();
        ids
    }

    pub fn all_runs(&self) -> BTreeMap<String, Value> {
        self.find("").into_iter().map(|id| (id.clone(), self.show(&id))).collect()
    }

    #[track_caller]
    pub fn import(&self, spans: &[Span]) -> Value {
        self.import_bytes(telemetry::request(spans))
    }

    #[track_caller]
    pub fn import_bytes(&self, content: impl AsRef<[u8]>) -> Value {
        self.write("input", content);
        self.json(&["import", "input"])
    }

    pub fn import_ledger(&self, content: impl AsRef<[u8]>, flags: &[&str]) -> Outcome {
        self.write("ledger", content);
        self.run(&[&["--json", "ledger", "import", "ledger"], flags].concat())
    }

    pub fn check(&self, rules: &str, flags: &[&str]) -> Outcome {
        self.write("rules.toml", rules);
        self.run(&[&["check", "--rules", "rules.toml"], flags].concat())
    }

    /// Saves what a command prints.
    #[track_caller]
    pub fn save(&self, command: &str, name: &str) {
        self.write(name, self.ok(&[command]));
    }

    #[track_caller]
    pub fn verify(&self) {
        self.ok(&["verify", "--deep"]);
    }

    /// The chain's database, without the triggers that guard it.
    pub fn unguarded_chain(&self) -> rusqlite::Connection {
        let chain = rusqlite::Connection::open(self.path("store/chain.db")).unwrap();
        chain
            .set_db_config(rusqlite::config::DbConfig::SQLITE_DBCONFIG_ENABLE_TRIGGER, false)
            .unwrap();
        chain
    }

    /// The store's files in which the text stands, as it is, in lower case, or in a zstd frame.
    pub fn files_holding(&self, text: &str) -> Vec<PathBuf> {
        let has_text = |file: &PathBuf| {
            let bytes = fs::read(file).unwrap_or_default();
            let frames = memchr::memmem::find_iter(&bytes, b"\x28\xb5\x2f\xfd").any(|at| {
                // A frame that runs on in another page still gives its first blocks.
                let mut plain = Vec::new();
                _ = zstd::stream::copy_decode(&bytes[at..], &mut plain);
                holds(&plain, text)
            });
            frames || holds(&bytes.to_ascii_lowercase(), &text.to_ascii_lowercase())
        };
        let mut files: Vec<_> =
            files_in(&self.path("store")).into_iter().filter(has_text).collect();
        let chain = self.unguarded_chain();
        let mut blocks =
            chain.prepare("SELECT data FROM blocks UNION ALL SELECT data FROM packs").unwrap();
        let mut blocks = blocks.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
        if blocks.any(|block| holds(&zstd::decode_all(&block.unwrap()[..]).unwrap(), text)) {
            files.push("a block or a pack of the chain".into());
        }
        files
    }

    /// What all the seals of a run take in the chain, before compression.
    pub fn bytes_of_seals(&self, run: &str) -> usize {
        let store = Store::open(&Location::new(self.path("store"), None)).unwrap();
        let seals = store.snapshot().unwrap().seals(run).unwrap();
        seals.iter().filter_map(|(record, _)| record.body()).map(|body| body.len()).sum()
    }

    pub fn unzip(&self, name: &str) -> BTreeMap<String, Vec<u8>> {
        let mut zip = zip::ZipArchive::new(fs::File::open(self.path(name)).unwrap()).unwrap();
        let names: Vec<String> =
            zip.file_names_raw().map(|name| String::from_utf8_lossy(name).into()).collect();
        names
            .into_iter()
            .map(|name| (name.clone(), read_all(zip.by_name(&name).unwrap())))
            .collect()
    }

    pub fn zip(&self, name: &str, files: &BTreeMap<String, Vec<u8>>) {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, content) in files {
            zip.start_file(name.as_str(), zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(content).unwrap();
        }
        self.write(name, zip.finish().unwrap().into_inner());
    }
}
