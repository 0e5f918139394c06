//! Keeps each run's effects, so that a finding across runs never reads a neighbour's spans.

use std::collections::hash_map::Entry;

use anyhow::Result;

use super::compact::{Compact, compact};
use super::pass::{KnownFacts, Pass};
use super::tables::{RunNumber, Tables};
use crate::analysis::Neighbour;
use crate::model::{Effect, State, StoredEffect};

impl Pass<'_> {
    pub fn replace_facts(&mut self, run: RunNumber, effects: Vec<Effect>) -> Result<()> {
        self.known_facts.remove(&run);
        let comparable =
            effects.into_iter().filter(|it| it.is_weighty() || it.state == State::Reversed);
        let stored: Vec<StoredEffect> = comparable.map(Into::into).collect();
        if stored.is_empty() {
            self.db.prepare_cached("DELETE FROM facts WHERE run = ?1")?.execute([run])?;
        } else {
            self.db
                .prepare_cached("INSERT OR REPLACE INTO facts VALUES (?1, ?2)")?
                .execute((run, compact(&stored)?))?;
        }
        Ok(())
    }
}

impl Tables<'_> {
    /// Those of some runs that have effects to compare.
    pub(super) fn as_neighbours(
        &self,
        runs: &[RunNumber],
        known: &mut KnownFacts,
    ) -> Result<Vec<Neighbour>> {
        let mut neighbours = Vec::new();
        for &run in runs {
            let facts = match known.entry(run) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(place) => place.insert(self.facts(run)?),
            };
            neighbours.extend(facts.clone());
        }
        Ok(neighbours)
    }

    fn facts(&self, run: RunNumber) -> Result<Option<Neighbour>> {
        let mut query = self.0.prepare_cached(
            "SELECT id, effects FROM facts JOIN runs ON number = run WHERE run = ?1 AND id IS NOT NULL",
        )?;
        let mut rows = query.query([run])?;
        let Some(row) = rows.next()? else { return Ok(None) };
        let Compact::<Vec<StoredEffect>>(stored) = row.get(1)?;
        let effects = stored.into_iter().map(Into::into).collect();
        Ok(Some(Neighbour { run: row.get(0)?, effects, alias: None }))
    }
}
