//! Writes a bundle as a stream: records first, then the readable files, then the manifest.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Seek, Write};

use anyhow::Result;
use sha2::{Digest, Sha256};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use super::attested::Earlier;
use super::{
    ATTESTATIONS, CHECKPOINT, CONTENTS, Contents, Encoded, Entry, FORMAT, MANIFEST, MANIFEST_TITLE,
    RECORDS, TIMESTAMP,
};
use crate::chain::{Attestation, Hash, Signer};

/// Records are mostly hashes and base64, on which harder work gains little.
const DEFLATE_LEVEL: i64 = 3;

/// A bundle that is being written. It keeps each file's SHA-256 for the manifest.
pub struct Writer<W: Write + Seek> {
    zip: ZipWriter<W>,
    /// The file being written, and its hash so far.
    open: (String, Sha256),
    manifest: String,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(out: W) -> Result<Self> {
        let mut zip = ZipWriter::new(out);
        zip.start_file(RECORDS, options())?;
        Ok(Self {
            zip,
            open: (RECORDS.to_owned(), Sha256::new()),
            manifest: format!("{MANIFEST_TITLE}{FORMAT}\n"),
        })
    }

    /// Key records must come first, in order. Gives the length of the line.
    pub fn record(&mut self, entry: &Entry) -> Result<u64> {
        let mut line = serde_json::to_vec(entry)?;
        line.push(b'\n');
        self.write_all(&line)?;
        Ok(line.len() as u64)
    }

    /// Ends the file before, and writes another.
    pub fn file(
        &mut self,
        name: &str,
        content: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<()> {
        self.begin(name)?;
        let mut out = BufWriter::new(self);
        content(&mut out)?;
        Ok(out.flush()?)
    }

    /// Writes earlier attestations, each with the proof that the bundle's checkpoint extends it.
    pub fn attestations(
        &mut self,
        all: impl Iterator<Item = Result<(Attestation, Vec<Hash>)>>,
    ) -> Result<()> {
        self.file(ATTESTATIONS, |out| {
            for next in all {
                let (Attestation { checkpoint, timestamp }, proof) = next?;
                let earlier = Earlier {
                    checkpoint: checkpoint.to_string(),
                    timestamp: timestamp.map(|it| Encoded(it.response)),
                    proof: proof.into_iter().map(Encoded).collect(),
                };
                writeln!(out, "{}", serde_json::to_string(&earlier)?)?;
            }
            Ok(())
        })
    }

    pub fn finish(mut self, contents: &Contents, head: &Attestation, signer: &Signer) -> Result<W> {
        self.file(CONTENTS, |out| Ok(serde_json::to_writer_pretty(out, contents)?))?;
        self.file(CHECKPOINT, |out| Ok(write!(out, "{}", head.checkpoint)?))?;
        if let Some(timestamp) = &head.timestamp {
            self.file(TIMESTAMP, |out| Ok(out.write_all(&timestamp.response)?))?;
        }
        self.begin(MANIFEST)?;
        write!(self.zip, "{}", signer.sign_note(self.manifest))?;
        Ok(self.zip.finish()?)
    }

    fn begin(&mut self, name: &str) -> Result<()> {
        let (ended, hash) = std::mem::replace(&mut self.open, (name.to_owned(), Sha256::new()));
        writeln!(self.manifest, "{}  {ended}", hex::encode(hash.finalize()))?;
        Ok(self.zip.start_file(name, options())?)
    }
}

fn options() -> SimpleFileOptions {
    SimpleFileOptions::default().compression_level(Some(DEFLATE_LEVEL)).large_file(true)
}

impl<W: Write + Seek> Write for Writer<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.zip.write_all(bytes)?;
        self.open.1.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
