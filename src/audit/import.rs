//! Takes batches from files into the chain, seals the runs that they touch, and packs them.

use std::collections::HashSet;
use std::ops::Range;

use anyhow::Result;

use super::AuditLog;
use crate::analysis::TraceGroup;

use crate::chain::Position;
use crate::index::{RunNumber, View};
use crate::ingest::Intake;

use crate::otlp::TraceId;
use crate::store::Stored;

/// An import under way. What it has added is durable even if it is never finished.
#[derive(Default)]
pub struct Import {
    pub stored: Stored,
    /// The traces and positions of its items. Other runs are their own senders' to seal. Items that
    /// the store already had count too, so that repeating a broken import finishes it.
    traces: HashSet<TraceId>,
    appended: Vec<Range<Position>>,
}

impl Import {
    /// Stores what has gathered in `intake`.
    pub fn add(&mut self, log: &mut AuditLog, intake: &mut Intake) -> Result<()> {
        let batch = &intake.take(&log.ingest_mask()?);
        let (stored, positions) = log.writer()?.append(|append| {
            let first = append.end();
            anyhow::Ok((append.push_batch(batch)?, first..append.end()))
        })?;
        self.stored += stored;
        self.appended.push(positions);
        self.traces.extend(batch.traces());
        Ok(())
    }

    pub fn finish(&self, log: &mut AuditLog) -> Result<()> {
        log.seal_where(|view, run| self.touched(view, run))?;
        log.tidy(&|| false);
        Ok(())
    }

    fn touched(&self, view: &View, run: RunNumber) -> Result<bool> {
        let is_ours = |position: &Position| {
            let next = self.appended.partition_point(|range| range.end <= *position);
            self.appended.get(next).is_some_and(|range| range.contains(position))
        };
        let has_our_trace = view
            .trace_groups_of(run)?
            .iter()
            .any(|group| matches!(group, TraceGroup::Trace(id) if self.traces.contains(id)));
        Ok(has_our_trace || view.positions(run)?.members.iter().any(is_ours))
    }
}
