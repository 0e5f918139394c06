//! Keys and checkpoints that were kept elsewhere, the keys of outsiders,
//! and the verdict that they strengthen.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Serialize;

use crate::bundle::{CheckedCensus, LateRun};
use crate::chain::{Attested, Attesters, Checkpoint, Lineage, Problem, Problems, PublicKey};
use crate::config::read_text;
use crate::net::tls;
use crate::text::Time;

/// Keys and checkpoints that were saved earlier, against which a log is verified.
#[derive(Default)]
pub struct Anchors {
    pub keys: Vec<PublicKey>,
    pub checkpoints: Vec<Checkpoint>,
    /// One of the witnesses must have cosigned the log, and the authority timestamped it.
    pub outsiders: Attesters,
}

impl Anchors {
    /// The files hold what `key` and `checkpoint` printed, with or without `--json`.
    pub fn read(keys: Option<&Path>, checkpoints: Option<&Path>) -> Result<Self> {
        let mut anchors = Self::default();
        if let Some(path) = keys {
            let remedy = || {
                format!(
                    "{} does not hold public keys; save what `runproof key` prints",
                    path.display()
                )
            };
            let text = printed(path, "keys")?;
            anchors.keys = text
                .split_whitespace()
                .map(str::parse)
                .collect::<Result<_, _>>()
                .with_context(remedy)?;
            ensure!(!anchors.keys.is_empty(), remedy());
        }
        if let Some(path) = checkpoints {
            let remedy = || {
                format!(
                    "{} does not hold checkpoints; save what `runproof checkpoint` prints",
                    path.display()
                )
            };
            anchors.checkpoints =
                Checkpoint::parse_all(&printed(path, "checkpoint")?).with_context(remedy)?;
            ensure!(!anchors.checkpoints.is_empty(), remedy());
        }
        Ok(anchors)
    }

    /// The first file has a key on each line, and may have comments. The second is PEM.
    pub fn with_outsiders(mut self, witnesses: Option<&Path>, ca: Option<&Path>) -> Result<Self> {
        if let Some(path) = witnesses {
            for (number, line) in (1..).zip(read_text(path)?.lines()) {
                for word in line.split_whitespace().take_while(|word| !word.starts_with('#')) {
                    let place =
                        || format!("{}, line {number}, is no witness's key", path.display());
                    self.outsiders.witnesses.push(word.parse().with_context(place)?);
                }
            }
            ensure!(!self.outsiders.witnesses.is_empty(), "{} holds no key", path.display());
        }
        self.outsiders.authorities = ca.map(tls::certificates).transpose()?.unwrap_or_default();
        Ok(self)
    }
}

/// The file's text, or if it is JSON, the text of that member in each object.
fn printed(path: &Path, member: &str) -> Result<String> {
    let text = read_text(path)?;
    if !text.trim_start().starts_with('{') {
        return Ok(text);
    }
    let mut plain = String::new();
    for object in serde_json::Deserializer::from_str(&text).into_iter::<serde_json::Value>() {
        let object = object.with_context(|| format!("{} is not valid JSON", path.display()))?;
        let values =
            object[member].as_array().map_or(std::slice::from_ref(&object[member]), Vec::as_slice);
        plain
            .extend(values.iter().filter_map(|value| value.as_str()).flat_map(|text| [text, "\n"]));
    }
    Ok(plain)
}

/// What `verify` found, and what it could check.
#[derive(Default, Serialize)]
pub struct Verdict {
    pub intact: bool,
    pub records: u64,
    /// The log descends from a key that was kept elsewhere.
    pub key_pinned: bool,
    /// A bundle was signed by a saved key that a later saved key replaced.
    pub key_retired: bool,
    /// The size of the largest saved checkpoint that the log extends.
    pub anchored_to: Option<u64>,
    /// The size of the largest checkpoint that a trusted witness has cosigned; who did, and when.
    pub witnessed_to: Option<u64>,
    pub witnessed_by: Vec<String>,
    pub witnessed_at: Option<Time>,
    /// The same for the timestamp of a trusted authority.
    pub timestamped_to: Option<u64>,
    pub timestamped_by: Option<String>,
    pub timestamped_at: Option<Time>,
    pub problems: Problems,
    /// What was checked is the receipt of an erasure.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub receipt: bool,
    pub origin: Option<String>,
    /// Of a bundle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runs: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub withheld_fields: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub population: Option<PopulationVerdict>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub late: Option<Vec<LateRun>>,
}

/// How much of its period a bundle has.
#[derive(Default, Serialize)]
pub struct PopulationVerdict {
    /// It is proved that no run of the period is left out.
    pub complete: bool,
    /// By the signer's word, unless it is complete. Null if the bundle does not say.
    pub omitted: Option<u64>,
    pub narrowed: Option<bool>,
    pub since: Option<Time>,
    pub until: Option<Time>,
    /// The bundle is of the log as it was then.
    pub as_of: Time,
    pub proof: Option<CheckedCensus>,
}

/// Whether what is checked may be older than the saved keys.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LogAge {
    /// A store, which must have every saved key of its log. Otherwise a retired key that leaked
    /// could sign a history in which it was never retired.
    Current,
    /// A bundle, which may be from before a rotation.
    MayBeOlder,
}

impl Verdict {
    pub(super) fn concluded(self) -> Self {
        Self { intact: self.problems.is_empty(), ..self }
    }

    /// Checks a log's keys against the saved ones.
    pub fn pin(&mut self, anchors: &Anchors, lineage: &Lineage, age: LogAge) {
        if anchors.keys.is_empty() {
            return;
        }
        let has = |saved: &PublicKey| lineage.keys().any(|key| key == saved);
        let origin = lineage.current().map_or("", |key| &key.origin);
        let lacks_one = !anchors.keys.iter().filter(|saved| saved.origin == origin).all(has);
        let fault = if !anchors.keys.iter().any(has) {
            "the log was not signed by any of the saved keys"
        } else if age == LogAge::Current && lacks_one {
            "the log lacks one of its saved keys, so it was rolled back or rewritten"
        } else {
            (self.key_pinned, self.key_retired) = (true, lacks_one);
            return;
        };
        self.problems.add(Problem::new("key", fault));
    }

    /// Notes the signatures on a checkpoint of some size.
    pub(super) fn take_attested(&mut self, size: u64, attested: &Attested) {
        if let Some(first) = attested.cosignatures.first() {
            (self.witnessed_to, self.witnessed_at) = (Some(size), Some(first.time));
            self.witnessed_by = attested.cosignatures.iter().map(|it| it.by.clone()).collect();
        }
        if let Some(stamp) = &attested.timestamp {
            (self.timestamped_to, self.timestamped_at) = (Some(size), Some(stamp.time));
            self.timestamped_by = Some(stamp.by.clone());
        }
    }

    /// `extends` says whether the log's first records give the saved root.
    pub fn anchor(&mut self, saved: &Checkpoint, lineage: &Lineage, extends: bool) {
        let rewritten =
            || "the log's first records do not give its root, so history was rewritten".to_owned();
        match lineage.check(saved).and_then(|()| extends.then_some(()).ok_or_else(rewritten)) {
            Ok(()) => self.anchored_to = self.anchored_to.max(Some(saved.size)),
            Err(why) => self.problems.add(saved_problem(saved, why)),
        }
    }
}

pub(super) fn saved_problem(saved: &Checkpoint, why: String) -> Problem {
    Problem::new(format!("saved checkpoint of {} records", saved.size), why)
}
