//! Loads the whole conversation that a run is a turn of.

use std::sync::Arc;

use anyhow::Result;
use rustc_hash::FxHashMap;

use super::Runs;
use crate::index::{Field, Query, Search};
use crate::model::{Run, Session};

/// Runs of one session that are loaded, around the one that was named.
const MOST_RUNS: usize = 1_000;
/// The earlier runs that a rule looks back on, and that a replay plays first.
const MOST_EARLIER: usize = 20;

/// The session of the run that `name` names, or else the one with that id. Each of its runs is checked as `show` checks one.
pub fn session(runs: &mut dyn Runs, name: &str) -> Result<Session> {
    let by_session = Search {
        query: Query::any_of([(Field::Session, name)]),
        limit: Some(1),
        ..Search::default()
    };
    let named = match runs.run(name) {
        Ok(run) => run,
        Err(error) => {
            let Some(latest) = runs.ids(&by_session)?.pop() else { return Err(error) };
            runs.run(&latest)?
        }
    };
    let sessions = named.facets.sessions.clone();
    let mut ids = Vec::new();
    let mut place = 0;
    if !sessions.is_empty() {
        let query = Query::any_of(sessions.iter().map(|id| (Field::Session, id.as_str())));
        let search = Search { query, ..Search::default() };
        let hits = runs.find(&search)?;
        place = hits.iter().filter(|hit| Some(hit.start) < named.timestamps.start).count();
        ids = runs.ids(&search)?;
    }
    let first = place.saturating_sub(MOST_RUNS / 2).min(ids.len().saturating_sub(MOST_RUNS));
    let nearest = ids.iter().skip(first).take(MOST_RUNS);
    let mut loaded = nearest.map(|id| runs.run(id)).collect::<Result<Vec<_>>>()?;
    loaded.retain(|run| run.correlation_id != named.correlation_id);
    // A search takes no notice of case.
    loaded.retain(|run| run.facets.sessions.iter().any(|id| sessions.contains(id)));
    // Of several ids, the conversation's is the one that its other runs have too.
    let shared =
        |id: &&String| loaded.iter().filter(|run| run.facets.sessions.contains(id)).count();
    let session = sessions.iter().rev().max_by_key(shared).cloned();
    loaded.push(named);
    loaded.sort_by(|a, b| {
        (a.timestamps.start, &a.correlation_id).cmp(&(b.timestamps.start, &b.correlation_id))
    });
    Ok(Session { session, runs: loaded, omitted: ids.len().saturating_sub(MOST_RUNS) })
}

/// The last runs of its session that began before a run, oldest first.
pub fn earlier_in_session(runs: &mut dyn Runs, run: &Run) -> Result<Vec<Run>> {
    let earlier = Lookback::default().earlier(runs, run)?;
    Ok(earlier.into_iter().map(Arc::unwrap_or_clone).collect())
}

/// The runs that were last looked back on. The turns of one session look back on the same ones.
#[derive(Default)]
pub struct Lookback(FxHashMap<String, Arc<Run>>);

impl Lookback {
    /// As [`earlier_in_session`].
    pub fn earlier(&mut self, runs: &mut dyn Runs, run: &Run) -> Result<Vec<Arc<Run>>> {
        /// Enough for some sessions that go on side by side.
        const MOST_KEPT: usize = 16 * MOST_EARLIER;
        let sessions = &run.facets.sessions;
        if sessions.is_empty() {
            return Ok(Vec::new());
        } else if self.0.len() > MOST_KEPT {
            self.0.clear();
        }
        let mut earlier = Vec::new();
        for id in runs.turns_before(run, MOST_EARLIER)? {
            let known = self.0.get(&id).cloned();
            let other = known.map_or_else(|| runs.run(&id).map(Arc::new), Ok)?;
            self.0.insert(id, Arc::clone(&other));
            earlier.push(other);
        }
        // A search takes no notice of case.
        earlier.retain(|other| other.facets.sessions.iter().any(|id| sessions.contains(id)));
        earlier.drain(..earlier.len().saturating_sub(MOST_EARLIER));
        Ok(earlier)
    }
}
