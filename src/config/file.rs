//! Reads `runproof.toml`, and other small files that people save by hand.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;

use super::{Config, NamedEffect, limits};
use crate::text::nearest;

/// In the store's folder.
pub const DEFAULT_NAME: &str = "runproof.toml";

impl Config {
    /// The named file, else the one in the store's folder, else the defaults.
    pub fn load(named: Option<&Path>, store: &Path) -> Result<Self> {
        let default = store.join(DEFAULT_NAME);
        let Some(path) = named.or(default.exists().then_some(&default)) else {
            return Ok(Self::default());
        };
        let (mut config, _) = read_toml::<Self>(path)?;
        let ages = config.retention.min_age.zip(config.retention.max_age);
        ensure!(
            ages.is_none_or(|(least, most)| least.0 <= most.0),
            "{}: retention.min_age is longer than max_age",
            path.display()
        );
        if let Some(named) = config.effects.iter().find(|named| named.contradicts_itself()) {
            bail!(
                "{}: [[effects]] for `{}` says `effect = false`, and also describes an effect",
                path.display(),
                named.action
            );
        }
        let has_no_kind =
            |named: &&NamedEffect| named.kind.as_ref().is_some_and(|kind| kind.trim().is_empty());
        if let Some(named) = config.effects.iter().find(has_no_kind) {
            bail!("{}: [[effects]] for `{}` has an empty `kind`", path.display(), named.action);
        }
        for source in &mut config.ledger {
            let name = source.name.clone();
            source
                .prepare(path)
                .with_context(|| format!("{}: [[ledger]] `{name}`", path.display()))?;
        }
        let mut names = BTreeSet::new();
        if let Some(second) = config.ledger.iter().find(|source| !names.insert(&source.name)) {
            bail!(
                "{}: two [[ledger]] sources have the name `{}`, and each would lack the other's rows",
                path.display(),
                second.name
            );
        }
        // The settings must mean the same from whichever folder `serve` is started.
        config.checkpoints.file = config.checkpoints.file.map(|file| path.with_file_name(file));
        config.check.rules = config.check.rules.map(|file| path.with_file_name(file));
        config.timestamps.iter_mut().for_each(|it| it.ca = path.with_file_name(&it.ca));
        Ok(config)
    }
}

/// A TOML file's text, for saying where in it something is wrong.
#[derive(Clone)]
pub struct TomlSource {
    pub path: PathBuf,
    text: String,
}

impl TomlSource {
    pub fn line(&self, span: Range<usize>) -> usize {
        self.text.as_bytes().iter().take(span.start).filter(|&&byte| byte == b'\n').count() + 1
    }

    /// `rules.toml, line 7`.
    pub fn place(&self, span: Range<usize>) -> String {
        format!("{}, line {}", self.path.display(), self.line(span))
    }
}

pub fn read_toml<T: DeserializeOwned>(path: &Path) -> Result<(T, TomlSource)> {
    let source = TomlSource { path: path.to_owned(), text: read_text(path)? };
    let read = toml::from_str(&source.text).map_err(|error: toml::de::Error| {
        let place = source.place(error.span().unwrap_or_default());
        anyhow!("{place}: {}", with_suggestion(error.message()))
    })?;
    Ok((read, source))
}

/// Reads a file of another tool's, which is JSON if its name says so, and else YAML.
pub fn read_document(path: &Path) -> Result<serde_json::Value> {
    let text = read_text(path)?;
    if path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")) {
        return serde_json::from_str(&text)
            .with_context(|| format!("{} is not JSON", path.display()));
    }
    // The parser's own limits suit settings, and the description of a large API is far beyond them.
    let most = limits::TEXT_FILE_BYTES;
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! { max_events: most, max_nodes: most / 8, max_total_scalar_bytes: most },
        strict_booleans: true,
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(&text, options)
        .with_context(|| format!("{} is not YAML", path.display()))
}

/// serde names the unknown word and then the known ones, each in backquotes.
pub fn with_suggestion(message: &str) -> String {
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = if message.starts_with("unknown") { quoted.next() } else { None };
    match typed.and_then(|typed| Some((typed, nearest(typed, quoted)?))) {
        Some((typed, near)) if message.starts_with("unknown field") => {
            format!("unknown key `{typed}`; did you mean `{near}`?")
        }
        Some((_, near)) => format!("{message}; did you mean `{near}`?"),
        None if message.contains("map, expected a sequence") => {
            "this is a list of tables, so its header takes two brackets, as in [[name]]".to_owned()
        }
        None if message.ends_with("expected a string") => format!("{message}, in quotes"),
        None => message.to_owned(),
    }
}

/// Reads UTF-8, or UTF-16 with a byte order mark, as Windows shells and editors write.
pub fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(limits::TEXT_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {}", path.display()))?;
    let limit = limits::TEXT_FILE_BYTES;
    ensure!(bytes.len() <= limit, "{} is larger than the limit of {limit} bytes", path.display());
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "{} is not UTF-8 or UTF-16 text; save it as UTF-8", path.display());
    Ok(text.into_owned())
}
