//! The runs that wait to be told together, because their cause was told a short while ago.

use std::collections::{BTreeMap, BTreeSet};

use crate::chain::Position;
use crate::text::Time;

/// With this many runs waiting, every digest is due.
const MOST_RUNS: usize = 10_000;

/// A destination, by its place in the list, and the topic of a cause.
pub type Key = (usize, String);

/// The runs that wait for one digest.
struct Digest {
    due: Time,
    /// The earliest of their seals.
    first: Position,
    runs: BTreeSet<String>,
    /// Why it was refused, if it was.
    refusal: Option<String>,
}

/// It holds only ids. The runs are judged again when they are told, and after a restart.
#[derive(Default)]
pub struct Digests(BTreeMap<Key, Digest>);

impl Digests {
    pub fn add(&mut self, key: Key, due: Time, seal: Position, id: String) {
        let empty = || Digest { due, first: seal, runs: BTreeSet::new(), refusal: None };
        let digest = self.0.entry(key).or_insert_with(empty);
        digest.first = digest.first.min(seal);
        digest.runs.insert(id);
    }

    pub fn due_time(&self, key: &Key) -> Option<Time> {
        self.0.get(key).map(|digest| digest.due)
    }

    pub fn first(&self) -> Option<Position> {
        self.0.values().map(|digest| digest.first).min()
    }

    pub fn due(&self) -> Vec<(Key, BTreeSet<String>)> {
        let is_full = self.0.values().map(|it| it.runs.len()).sum::<usize>() >= MOST_RUNS;
        let now = Time::now();
        let due =
            self.0.iter().filter(|(_, it)| it.due <= now || (is_full && it.refusal.is_none()));
        due.map(|(key, digest)| (key.clone(), digest.runs.clone())).collect()
    }

    pub fn remove(&mut self, key: &Key) {
        self.0.remove(key);
    }

    pub fn refused(&mut self, key: &Key, cause: String, again: Time) {
        if let Some(digest) = self.0.get_mut(key) {
            (digest.refusal, digest.due) = (Some(cause), again);
        }
    }

    /// Why some digest waits longer than it should, if one does.
    pub fn refusal(&self) -> Option<&str> {
        self.0.values().find_map(|digest| digest.refusal.as_deref())
    }
}
