//! Reads and checks the signed head, and proves single records against it.

use super::{Head, Result, Snapshot, lookup};
use crate::chain::format::Key;
use crate::chain::{Checkpoint, Kind, Lineage, Position, Problem, Record, merkle};

impl Snapshot<'_> {
    pub fn head(&self) -> Result<&Head> {
        if let Some(head) = self.head.get() {
            return Ok(head);
        }
        let checkpoint = self.checkpoint()?;
        let mut lineage = Lineage::default();
        let mut key_records = Vec::new();
        for (record, key) in self.found::<Key>(lookup::of_keys(), Position::ZERO, Kind::Key)? {
            lineage.extend(record.position, &record.previous, &key)?;
            key_records.push(record);
        }
        lineage.check(&checkpoint).map_err(|why| Problem::new("checkpoint", why))?;
        if let Some(problem) = self.check_against(&checkpoint, &key_records)?.into_iter().next() {
            return Err(problem.into());
        }
        Ok(self.head.get_or_init(|| Head { checkpoint, lineage, key_records }))
    }

    pub(super) fn checkpoint_text(&self) -> Result<String> {
        let text = self.db().value(r#"SELECT checkpoint FROM head WHERE "only" = 1"#, &[])?;
        Ok(text.ok_or_else(|| Problem::new("checkpoint", "it is missing"))?)
    }

    pub(super) fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(self.checkpoint_text()?.parse().map_err(|cause| Problem::new("checkpoint", cause))?)
    }

    /// Proves records against the signed head. No problems means that all are authentic.
    pub fn check<'r>(&self, records: impl IntoIterator<Item = &'r Record>) -> Result<Vec<Problem>> {
        let checked = self.head().and_then(|head| self.check_against(&head.checkpoint, records));
        checked.or_else(|error| Ok(vec![error.into_problem()?]))
    }

    fn check_against<'r>(
        &self,
        checkpoint: &Checkpoint,
        records: impl IntoIterator<Item = &'r Record>,
    ) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        let mut links = Vec::new();
        for record in records {
            if !record.position.is_within(checkpoint.size) {
                problems.push(Problem::at(record.position, "it lies beyond the signed head"));
                continue;
            }
            problems.extend(record.check_link().err());
            links.push((record.position.0, record.link));
        }
        links.sort_unstable();
        if merkle::root_with(0..checkpoint.size, &links, &mut self.tree())? != checkpoint.root {
            problems.push(Problem::new(
                "checkpoint",
                "the stored links and tree do not give the signed root",
            ));
        }
        Ok(problems)
    }
}
