//! The evidence file: a zip whose records prove themselves against a signed checkpoint.
//!
//! `docs/format.md` specifies it, and `tools/` has two more verifiers: in Python, and for a browser.

mod archive;
mod attested;
mod census;
mod entry;
mod population;
mod records;
mod verify;
mod writer;

use serde::{Deserialize, Serialize};

use crate::chain::Position;

pub use archive::Bundle;
pub use attested::{CLOCK_SLACK, Dated, LateRun};
pub use census::{Checked as CheckedCensus, OtherRun, write_header};
pub use entry::{Encoded, Entry};
pub use population::{Census, Population};
pub use verify::Proven;
pub use writer::Writer;

/// The manifest's first line, which ends in the format's version.
const MANIFEST_TITLE: &str = "runproof bundle ";
const FORMAT: u32 = 1;

const MANIFEST: &str = "manifest";
const CHECKPOINT: &str = "checkpoint";
const CONTENTS: &str = "contents.json";
const RECORDS: &str = "records.jsonl";
const TIMESTAMP: &str = "checkpoint.tsr";
const ATTESTATIONS: &str = "attestations.jsonl";
pub const HEADERS: &str = "headers.bin";
pub const VERIFIER: &str = "verify.html";
pub const RUNS: &str = "runs.jsonl";
pub const REPORT: &str = "report.html";

/// `contents.json`: what the bundle claims to hold.
#[derive(Debug, Serialize, Deserialize)]
pub struct Contents {
    /// The bundle is of the log as it was at this time.
    pub created: crate::text::Time,
    /// The release that wrote it.
    pub by: String,
    pub masked: bool,
    pub runs: Vec<ListedRun>,
    /// Earlier checkpoints that the bundle's own extends.
    pub extends: Vec<Extension>,
    /// Absent from the bundles of format 1's release.
    #[serde(default)]
    pub population: Option<Population>,
}

/// A run that a bundle lists, with the position of its seal.
#[derive(Debug, Serialize, Deserialize)]
pub struct ListedRun {
    pub correlation_id: String,
    /// The position of its latest seal, or of its erasure record.
    pub record: Position,
}

/// A proof that the bundle's checkpoint extends an earlier one of this size.
#[derive(Debug, Serialize, Deserialize)]
pub struct Extension {
    pub size: u64,
    pub proof: Vec<Encoded<crate::chain::Hash>>,
}
