//! The runs whose doubts are not told yet, because a ledger source may soon settle them.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::chain::Position;
use crate::config::Config;
use crate::model::Effect;
use crate::text::Time;

/// Beyond this many, a doubt is told at once.
const MOST_WAITING: usize = 10_000;

/// Each run's id and the end of its wait, by its seal.
#[derive(Default)]
pub struct Waiting(BTreeMap<Position, (String, Time)>);

impl Waiting {
    /// When the sources will have had their say on a run's open effects, if that is still to come.
    pub fn end_for(&self, effects: &[Effect], config: &Config) -> Option<Time> {
        let waits =
            config.ledger.iter().map(|it| it.settle.0.saturating_add(it.every.0.saturating_mul(2)));
        let wait: Duration = waits.max().filter(|_| self.0.len() < MOST_WAITING)?;
        let open = effects.iter().filter(|effect| !effect.state.is_settled());
        let now = Time::now();
        // A time far ahead is a clock's fault, and must not silence the run.
        let latest =
            open.filter_map(|effect| effect.time).filter(|time| *time < now.plus(wait)).max()?;
        Some(latest.plus(wait)).filter(|end| *end > now)
    }

    pub fn add(&mut self, seal: Position, id: &str, end: Time) {
        self.0.insert(seal, (id.to_owned(), end));
    }

    pub fn first(&self) -> Option<Position> {
        self.0.keys().next().copied()
    }

    pub fn due(&self) -> Vec<(Position, String)> {
        let now = Time::now();
        let due = self.0.iter().filter(|(_, (_, end))| *end <= now);
        due.map(|(seal, (id, _))| (*seal, id.clone())).collect()
    }

    pub fn remove(&mut self, seal: Position) {
        self.0.remove(&seal);
    }
}
