//! The private key on disk.
//!
//! A line has the form that signed-note tools use: `PRIVATE+KEY+origin+id+key`. Before and during a
//! rotation the file holds both keys, so whichever the chain names after a crash is there.
//!
//! Cards' tags have a key too. It comes from the first signing key, so every node that can write
//! has it, and no chain, backup or export does. A rotation keeps it on a line of its own.

use std::io::{self, Write};
use std::path::Path;

use base64::prelude::*;

use super::{Error, Result};
use crate::chain::{PublicKey, Signer};
use crate::files::sync_parent;
use crate::mask::TagKey;

const PREFIX: &str = "PRIVATE+KEY+";
const TAG_PREFIX: &str = "TAG+KEY+";
const TAG_CONTEXT: &str = "runproof card tags, format 1";
const ED25519: u8 = 1;

/// The file's text, or `None` if there is no such file.
fn text(path: &Path) -> Result<Option<String>> {
    match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => {
            Ok(Some(String::from_utf8_lossy(&read.map_err(Error::io("read", path))?).into_owned()))
        }
    }
}

fn signer_in(line: &str) -> Option<Signer> {
    let (origin, rest) = line.trim().strip_prefix(PREFIX)?.split_once('+')?;
    let bytes = BASE64_STANDARD.decode(rest.split_once('+')?.1).ok()?;
    Some(Signer::new(origin, bytes.strip_prefix(&[ED25519])?.try_into().ok()?))
}

/// The keys in the file, or `None` if there is no such file.
pub(super) fn read(path: &Path) -> Result<Option<Vec<Signer>>> {
    Ok(text(path)?.map(|text| text.lines().filter_map(signer_in).collect()))
}

/// The key of cards' tags: the one that a rotation wrote down, or else one derived from the signer.
pub(super) fn tag_key(path: &Path) -> Result<TagKey> {
    let text = text(path)?.ok_or_else(|| Error::MissingKey(path.to_owned()))?;
    let written = |line: &str| {
        BASE64_STANDARD.decode(line.trim().strip_prefix(TAG_PREFIX)?).ok()?.try_into().ok()
    };
    let derived = |line| Some(blake3::derive_key(TAG_CONTEXT, signer_in(line)?.secret()));
    let key = text.lines().find_map(written).or_else(|| text.lines().find_map(derived));
    key.ok_or_else(|| Error::WrongKey(path.to_owned()))
}

pub(super) fn signer_for(path: &Path, public: &PublicKey) -> Result<Signer> {
    let signers = read(path)?.ok_or_else(|| Error::MissingKey(path.to_owned()))?;
    signers
        .into_iter()
        .find(|signer| signer.public == *public)
        .ok_or_else(|| Error::WrongKey(path.to_owned()))
}

/// Replaces the file whole or not at all. Only its owner can read it.
pub(super) fn write(path: &Path, signers: &[&Signer], tag_key: Option<&TagKey>) -> Result<()> {
    let replace = || {
        let mut file =
            tempfile::NamedTempFile::new_in(std::path::absolute(path)?.with_file_name(""))?;
        for signer in signers {
            let secret = BASE64_STANDARD.encode([&[ED25519][..], signer.secret()].concat());
            writeln!(
                file,
                "{PREFIX}{}+{}+{secret}",
                signer.public.origin,
                hex::encode(signer.public.id())
            )?;
        }
        if let Some(key) = tag_key {
            writeln!(file, "{TAG_PREFIX}{}", BASE64_STANDARD.encode(key))?;
        }
        file.as_file().sync_all()?;
        file.persist(path)?;
        sync_parent(path)
    };
    replace().map_err(Error::io("write", path))
}
