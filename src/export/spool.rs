//! Holds a part of an export that is written before its turn.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use anyhow::Result;

/// A file with no name, so that a crash leaves nothing behind.
pub(super) struct Spool(pub BufWriter<File>);

impl Spool {
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self(BufWriter::new(tempfile::tempfile_in(folder)?)))
    }

    pub fn into_reader(self) -> Result<BufReader<File>> {
        let mut file = self.0.into_inner()?;
        file.rewind()?;
        Ok(BufReader::new(file))
    }

    pub fn pour(self, out: &mut dyn Write) -> Result<()> {
        Ok(io::copy(&mut self.into_reader()?, out).map(drop)?)
    }
}
