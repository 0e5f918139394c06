//! A file that gets its name only once it is whole.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;

use crate::files::sync_parent;

/// A file beside its destination, which goes unless it is published.
pub struct Staged {
    file: NamedTempFile,
    out: PathBuf,
    overwrite: bool,
}

fn unwritable(out: &Path) -> impl FnOnce() -> String {
    move || format!("cannot write {}", out.display())
}

impl Staged {
    pub fn new(out: &Path, overwrite: bool) -> Result<Self> {
        let name = out.display();
        ensure!(
            out != Path::new("-"),
            "it is written whole or not at all, so - will not do; name a file"
        );
        match out.metadata() {
            Ok(existing) if !existing.is_file() => bail!("{name} is not a regular file; name one"),
            Ok(_) if !overwrite => {
                bail!("{name} exists; name another file, or replace it with --force")
            }
            _ => {}
        }
        let make = || {
            let folder = std::path::absolute(out)?.with_file_name("");
            tempfile::Builder::new().prefix(".runproof-").tempfile_in(folder)
        };
        Ok(Self { file: make().with_context(unwritable(out))?, out: out.to_owned(), overwrite })
    }

    /// The name that it will have.
    pub(super) fn name(&self) -> &Path {
        &self.out
    }

    /// The name that it has meanwhile.
    pub(super) fn path(&self) -> &Path {
        self.file.path()
    }

    pub(super) fn folder(&self) -> &Path {
        self.path().parent().unwrap_or(Path::new("."))
    }

    pub(super) fn file(&self) -> &File {
        self.file.as_file()
    }

    pub(super) fn writer(&self) -> Result<BufWriter<File>> {
        Ok(BufWriter::new(self.file.reopen()?))
    }

    pub(super) fn sync(&self) -> Result<()> {
        self.file().sync_all().with_context(unwritable(&self.out))
    }

    /// Gives the file its name, and gives its size. It must have been synced.
    pub(super) fn publish(self) -> Result<u64> {
        let Self { file, out, overwrite } = self;
        let file = if overwrite { file.persist(&out) } else { file.persist_noclobber(&out) };
        let written = file
            .map_err(|failed| failed.error)
            .and_then(|file| sync_parent(&out).and(file.metadata()));
        Ok(written.with_context(unwritable(&out))?.len())
    }

    pub fn publish_bytes(self, bytes: &[u8]) -> Result<()> {
        self.file().write_all(bytes).with_context(unwritable(&self.out))?;
        self.sync()?;
        self.publish().map(drop)
    }
}
