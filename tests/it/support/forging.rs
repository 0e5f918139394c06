//! Changes a bundle as the holder of the log's key could.

use std::collections::BTreeMap;

use runproof::chain::Signer;
use runproof::store::{Location, Writer};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Sandbox;

pub type Files = BTreeMap<String, Vec<u8>>;

/// The lines of one of a bundle's files of JSON.
pub fn lines_of(files: &Files, name: &str) -> Vec<Value> {
    serde_json::Deserializer::from_slice(&files[name]).into_iter().map(Result::unwrap).collect()
}

pub fn change_lines(files: &mut Files, name: &str, change: impl FnOnce(&mut Vec<Value>)) {
    let mut lines = lines_of(files, name);
    change(&mut lines);
    let text = String::from_iter(lines.iter().map(|line| line.to_string() + "\n"));
    files.insert(name.to_owned(), text.into());
}

pub fn change_contents(files: &mut Files, change: impl FnOnce(&mut Value)) {
    change_lines(files, "contents.json", |lines| change(&mut lines[0]));
}

impl Sandbox {
    pub fn writer(&self) -> Writer {
        Writer::open(&Location::new(self.path("store"), None)).unwrap()
    }

    fn signer(&self) -> Signer {
        self.writer().signer(&self.ok(&["key"]).lines().last().unwrap().parse().unwrap()).unwrap()
    }

    /// The files under a new manifest.
    pub fn signed_again(&self, mut files: Files) -> Files {
        files.remove("manifest");
        let lines = files
            .iter()
            .map(|(name, content)| format!("{}  {name}\n", hex::encode(Sha256::digest(content))));
        let text = lines.fold("runproof bundle 1\n".to_owned(), |text, line| text + &line);
        files.insert("manifest".to_owned(), self.signer().sign_note(text).to_string().into());
        files
    }

    /// Writes a changed copy of a bundle under a new manifest.
    pub fn forge(&self, sound: &str, forged: &str, change: impl FnOnce(&mut Files)) {
        let mut files = self.unzip(sound);
        change(&mut files);
        self.zip(forged, &self.signed_again(files));
    }
}
