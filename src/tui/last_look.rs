//! How far the reviewer has looked, which one visit leaves in a file for the next.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};

use crate::files::private_dir;
use crate::text::Time;

/// When the newest run that was listed had been chained. `None` before the first visit.
pub fn read(path: &Path) -> Result<Option<Time>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        text => {
            Ok(Time::parse(text.with_context(|| format!("cannot read {}", path.display()))?.trim()))
        }
    }
}

pub fn write(path: &Path, latest: Time) -> Result<()> {
    let written = path.parent().map_or(Ok(()), private_dir);
    (written.and_then(|()| std::fs::write(path, format!("{latest}\n"))))
        .with_context(|| format!("cannot note in {} how far you have looked", path.display()))
}
