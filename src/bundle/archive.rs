//! Reads the files of a bundle, within limits, since anyone may have made it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use zip::ZipArchive;

use super::{FORMAT, MANIFEST, MANIFEST_TITLE, RECORDS};
use crate::chain::{Problem, SignedNote};
use crate::config::limits;

/// A bundle file that is open for reading.
pub struct Bundle {
    zip: ZipArchive<BufReader<File>>,
}

impl Bundle {
    /// The error is a [`Problem`] if the file was a bundle and is damaged.
    pub fn open(path: &Path) -> Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        let mut file = BufReader::new(File::open(path).with_context(unreadable)?);
        let other_kind = || {
            format!(
                "{} is not a bundle, nor a receipt as it was written; `runproof export` makes a bundle",
                path.display()
            )
        };
        ensure!(
            !path.is_dir(),
            "{} is a folder, not a bundle; name a store with --store",
            path.display()
        );
        ensure!(file.fill_buf().with_context(unreadable)?.starts_with(b"PK"), other_kind());
        let packed = file.get_ref().metadata()?.len();
        let zip = ZipArchive::new(file).map_err(|cause| Problem::new("the zip file", cause))?;
        ensure!(
            [MANIFEST, RECORDS].iter().any(|name| zip.index_for_name(name).is_some()),
            other_kind()
        );
        let most = u128::from(packed) * limits::BUNDLE_EXPANSION + limits::TEXT_FILE_BYTES as u128;
        ensure!(
            zip.decompressed_size().is_none_or(|size| size <= most),
            "{} unpacks to more than {} times its size, which no bundle does",
            path.display(),
            limits::BUNDLE_EXPANSION
        );
        let mut bundle = Self { zip };
        let version = bundle.manifest().ok().and_then(|manifest| {
            manifest.text.lines().next()?.strip_prefix(MANIFEST_TITLE)?.parse::<u32>().ok()
        });
        let version = version.unwrap_or(FORMAT);
        ensure!(
            version <= FORMAT,
            "{} has format {version} and this build reads up to {FORMAT}; upgrade runproof",
            path.display()
        );
        Ok(bundle)
    }

    /// Calls `each` with every line of a file.
    pub fn lines(
        &mut self,
        name: &str,
        mut each: impl FnMut(&[u8]) -> Result<(), String>,
    ) -> Result<(), Problem> {
        let mut file = BufReader::new(self.file(name)?);
        let mut line = Vec::new();
        for number in 1_u64.. {
            let at = |cause: String| Problem::new(format!("{name}, line {number}"), cause);
            line.clear();
            let mut limited = file.by_ref().take(limits::BUNDLE_LINE_BYTES as u64);
            match limited.read_until(b'\n', &mut line).map_err(|cause| at(cause.to_string()))? {
                0 => break,
                limits::BUNDLE_LINE_BYTES => {
                    return Err(at("it is longer than the limit".to_owned()));
                }
                _ => each(&line).map_err(at)?,
            }
        }
        Ok(())
    }

    pub(super) fn manifest(&mut self) -> Result<SignedNote, Problem> {
        self.text(MANIFEST)?.parse().map_err(|cause| Problem::new(MANIFEST, cause))
    }

    pub(super) fn text(&mut self, name: &str) -> Result<String, Problem> {
        String::from_utf8(self.bytes(name)?).map_err(|cause| Problem::new(name, cause))
    }

    pub(super) fn bytes(&mut self, name: &str) -> Result<Vec<u8>, Problem> {
        let mut bytes = Vec::new();
        let read = self.file(name)?.take(limits::BUNDLE_LINE_BYTES as u64).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|cause| Problem::new(name, cause))
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.zip.index_for_name(name).is_some()
    }

    pub(super) fn sha256(&mut self, name: &str) -> Result<String, Problem> {
        let mut file = BufReader::new(self.file(name)?);
        let mut hash = Sha256::new();
        loop {
            let bytes = file.fill_buf().map_err(|cause| Problem::new(name, cause))?;
            let length = bytes.len();
            if length == 0 {
                return Ok(hex::encode(hash.finalize()));
            }
            hash.update(bytes);
            file.consume(length);
        }
    }

    pub(super) fn names(&self) -> Result<Vec<String>, Problem> {
        // Tools differ in which of two files with one name they unpack.
        if self.zip.has_duplicate_names() {
            return Err(Problem::new("the zip file", "it has two files with one name"));
        }
        Ok(self
            .zip
            .file_names_raw()
            .map(|name| String::from_utf8_lossy(name).into_owned())
            .collect())
    }

    pub(super) fn file(&mut self, name: &str) -> Result<impl io::Read, Problem> {
        self.zip.by_name(name).map_err(|cause| match cause {
            zip::result::ZipError::FileNotFound => {
                Problem::new(name, "it is missing from the bundle")
            }
            other => Problem::new(name, other),
        })
    }
}
