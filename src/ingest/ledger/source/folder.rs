//! Lists the files of a source's folder.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};

/// The endings of files that are still being downloaded or copied.
const UNFINISHED: [&str; 5] = [".tmp", ".part", ".partial", ".filepart", ".crdownload"];

/// One state of one file.
pub struct Dropped {
    pub path: PathBuf,
    pub name: String,
    pub bytes: u64,
    pub changed: SystemTime,
}

/// Oldest first, without hidden and unfinished files, and without those of folders within it.
pub fn files(folder: &Path) -> Result<Vec<Dropped>> {
    let unreadable = || format!("cannot read {}", folder.display());
    let mut files = Vec::new();
    for entry in std::fs::read_dir(folder).with_context(unreadable)? {
        let entry = entry.with_context(unreadable)?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        let is_hidden =
            name.starts_with(['.', '~']) || UNFINISHED.iter().any(|end| name.ends_with(end));
        if let Some(file) = path.metadata().ok().filter(|file| file.is_file() && !is_hidden) {
            files.push(Dropped { path, name, bytes: file.len(), changed: file.modified()? });
        }
    }
    files.sort_by(|a, b| (a.changed, &a.name).cmp(&(b.changed, &b.name)));
    Ok(files)
}
