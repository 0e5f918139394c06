//! Messages that wait in a temporary file, so that a ledger of any size takes little memory.

use std::io::{BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use anyhow::{Context, Result};
use prost::Message;
use tempfile::SpooledTempFile;

/// A file that has no name, and stays in memory while it is small.
pub fn scratch() -> SpooledTempFile {
    const IN_MEMORY_BYTES: usize = 2 * 1024 * 1024;
    tempfile::spooled_tempfile(IN_MEMORY_BYTES)
}

pub(super) const NO_SCRATCH: &str = "cannot use a temporary file; TMPDIR names their folder";

/// A list that is written once, and can then be read any number of times.
pub struct Spool<M> {
    file: BufWriter<SpooledTempFile>,
    count: u64,
    messages: PhantomData<M>,
}

impl<M> Default for Spool<M> {
    fn default() -> Self {
        Self { file: BufWriter::new(scratch()), count: 0, messages: PhantomData }
    }
}

impl<M: Message + Default> Spool<M> {
    pub fn push(&mut self, message: &M) -> Result<()> {
        let bytes = message.encode_to_vec();
        self.count += 1;
        let length = bytes.len().to_le_bytes();
        self.file.write_all(&length).and_then(|()| self.file.write_all(&bytes)).context(NO_SCRATCH)
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn read(&mut self) -> Result<impl Iterator<Item = Result<M>>> {
        self.file.seek(SeekFrom::Start(0)).context(NO_SCRATCH)?;
        let mut file = BufReader::new(self.file.get_mut());
        let mut bytes = Vec::new();
        Ok((0..self.count).map(move |_| {
            let mut length = [0; size_of::<usize>()];
            file.read_exact(&mut length)?;
            bytes.resize(usize::from_le_bytes(length), 0);
            file.read_exact(&mut bytes)?;
            Ok(M::decode(&bytes[..])?)
        }))
    }
}
