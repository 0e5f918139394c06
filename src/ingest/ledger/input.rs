//! A ledger file's bytes, and its text.

use std::cell::Cell;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use encoding_rs::{CoderResult, Encoding};
use tempfile::SpooledTempFile;

use super::spool::{NO_SCRATCH, scratch};
use crate::config::limits;

/// How much of its start tells what kind of file it is.
const START_BYTES: u64 = 8 * 1024;

/// A file that can be read more than once.
pub(super) struct Input(pub SpooledTempFile);

/// Reads an input, and fails once it has given more than one row may have since [`Allowance::renew`].
pub(super) struct Rationed<'i> {
    file: &'i mut SpooledTempFile,
    left: Allowance,
}

/// The bytes that a [`Rationed`] reader may still give.
#[derive(Clone)]
pub(super) struct Allowance(Rc<Cell<usize>>);

impl Allowance {
    pub fn renew(&self) {
        self.0.set(limits::LEDGER_ROW_BYTES);
    }
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.file.read(buffer)?;
        let left = self.left.0.get().checked_sub(length).ok_or_else(|| {
            io::Error::other(format!(
                "one row is longer than the limit of {} bytes",
                limits::LEDGER_ROW_BYTES
            ))
        })?;
        self.left.0.set(left);
        Ok(length)
    }
}

impl Input {
    pub fn copy_of(source: &mut dyn Read) -> Result<Self> {
        let most = limits::LEDGER_FILE_BYTES;
        let mut file = scratch();
        let length =
            io::copy(&mut source.take(most + 1), &mut file).context("it cannot be read")?;
        ensure!(length <= most, "it is larger than the limit of {most} bytes; import it in parts");
        Ok(Self(file))
    }

    pub fn start(&mut self) -> Result<Vec<u8>> {
        let mut start = Vec::new();
        self.0.rewind()?;
        (&mut self.0).take(START_BYTES).read_to_end(&mut start)?;
        Ok(start)
    }

    /// Reads it from its start.
    pub fn reader(&mut self) -> Result<(BufReader<Rationed<'_>>, Allowance)> {
        self.0.rewind()?;
        let left = Allowance(Rc::new(Cell::new(limits::LEDGER_ROW_BYTES)));
        Ok((BufReader::new(Rationed { file: &mut self.0, left: left.clone() }), left))
    }

    /// The same as UTF-8, in which every line ends in one line feed.
    pub fn into_text(
        mut self,
        named: Option<&'static Encoding>,
        notices: &mut Vec<String>,
    ) -> Result<Self> {
        let (mut text, mut encoding) = self.decoded(named.unwrap_or(encoding_rs::UTF_8))?;
        // Excel saves CSV as Windows-1252. A detector of encodings would misread its `£` in a short file.
        if text.is_none() && named.is_none() && encoding == encoding_rs::UTF_8 {
            (text, encoding) = self.decoded(encoding_rs::WINDOWS_1252)?;
            notices.push(
                "it is not UTF-8, and was read as Windows-1252; --encoding names another"
                    .to_owned(),
            );
        }
        text.with_context(|| {
            format!(
                "it is not {} text, nor a spreadsheet; --encoding names another encoding",
                encoding.name()
            )
        })
    }

    /// No text if it is malformed. A byte order mark overrules `encoding`.
    fn decoded(
        &mut self,
        encoding: &'static Encoding,
    ) -> Result<(Option<Self>, &'static Encoding)> {
        let mut decoder = encoding.new_decoder();
        let mut out = BufWriter::new(scratch());
        let mut bytes = vec![0; START_BYTES as usize];
        let mut text = String::with_capacity(4 * bytes.len());
        let mut previous = b'\n';
        self.0.rewind()?;
        loop {
            let length = self.0.read(&mut bytes)?;
            text.clear();
            let (outcome, _, malformed) =
                decoder.decode_to_string(&bytes[..length], &mut text, length == 0);
            if malformed || outcome != CoderResult::InputEmpty || text.contains('\0') {
                return Ok((None, decoder.encoding()));
            }
            let is_cut_off = length == 0 && !b"\r\n".contains(&previous);
            // DOS ends a file with this byte.
            let kept = text.bytes().filter(|&byte| byte != 0x1a).chain(is_cut_off.then_some(b'\n'));
            let lines =
                kept.filter_map(|byte| match (std::mem::replace(&mut previous, byte), byte) {
                    (b'\r', b'\n') => None,
                    (_, b'\r') => Some(b'\n'),
                    _ => Some(byte),
                });
            out.write_all(&Vec::from_iter(lines)).context(NO_SCRATCH)?;
            if length == 0 {
                let file =
                    out.into_inner().map_err(io::IntoInnerError::into_error).context(NO_SCRATCH)?;
                return Ok((Some(Self(file)), decoder.encoding()));
            }
        }
    }
}
