//! A witness and a timestamping authority that others wrote, as a child process.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use runproof::net::Http;
use serde_json::Value;
use tempfile::TempDir;

use super::{PATIENCE, Sandbox, outside, project};

/// The flags with which an auditor requires both, by the files that [`Outsiders::serve`] writes.
pub const TRUSTING: [&str; 4] = ["--witness", "witness.key", "--timestamp-ca", "store/tsa.pem"];

pub struct Outsiders {
    child: Child,
    dir: TempDir,
    url: String,
    pub key: String,
}

impl Outsiders {
    /// `tests/sdks/outsiders.py` lists the kinds of authority.
    pub fn start(kind: &str) -> Self {
        let dir = TempDir::new().unwrap();
        let mut command = Command::new(outside("RUNPROOF_TEST_PYTHON"));
        command.arg(project("tests/sdks/outsiders.py")).arg(dir.path()).arg(kind);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut ready = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut ready).unwrap();
        let ready: Value = serde_json::from_str(&ready).unwrap();
        let [url, key] = ["url", "key"].map(|name| ready[name].as_str().unwrap().to_owned());
        Self { child, dir, url, key }
    }

    pub fn settings(&self) -> String {
        let Self { url, key, .. } = self;
        format!(
            "[[witness]]\nurl = '{url}/w/'\nkey = '{key}'\n[timestamps]\nurl = '{url}/tsa'\nca = 'tsa.pem'\n"
        )
    }

    pub fn certificate(&self) -> Vec<u8> {
        std::fs::read(self.dir.path().join("ca.pem")).unwrap()
    }

    /// Puts both into a store's settings, after `others`, and has the witness trust its key.
    pub fn serve(&self, sandbox: &Sandbox, others: &str) {
        sandbox.write("witness.key", &self.key);
        sandbox.write("store/tsa.pem", self.certificate());
        sandbox.configure(&format!("{others}\n{}", self.settings()));
        self.enrol(&sandbox.ok(&["key"]));
    }

    pub fn enrol(&self, key: &str) {
        self.post("enrol", key.trim());
    }

    /// Moves the witness's clock.
    pub fn shift(&self, days: i32) {
        self.post("shift", &(days * 86_400).to_string());
    }

    fn post(&self, path: &str, body: &str) {
        let (url, body) = (format!("{}/{path}", self.url), ("text/plain", body.into()));
        assert!(Http::to(&url, PATIENCE).unwrap().post(&url, None, body).unwrap().is_success());
    }
}

impl Drop for Outsiders {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
