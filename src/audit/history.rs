//! What was done to the store itself, and by whom.

use std::collections::hash_map::{Entry, HashMap};

use anyhow::Result;
use serde::Serialize;

use super::AuditLog;
use crate::chain::format::Admin;
use crate::chain::format::admin::Action;
use crate::chain::{Position, Problems, Record};
use crate::store::Snapshot;
use crate::text::Time;

/// One thing that was done to the store, as `history` lists it.
#[derive(Serialize)]
pub struct Event {
    pub record: Position,
    pub time: Time,
    pub action: String,
    pub who: String,
    pub why: String,
    /// How many requests or items were refused, or runs exported or erased.
    pub count: u64,
    pub runs: Vec<String>,
    /// The hold that was released.
    pub hold: Option<Position>,
    /// The ledger import that was withdrawn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub import: Option<Position>,
    #[serde(skip)]
    read: Vec<Position>,
}

impl AuditLog {
    /// Oldest first.
    pub fn history(&mut self) -> Result<Vec<Event>> {
        let mut events = self.events()?;
        let mut ids = HashMap::new();
        for event in &mut events {
            for &position in &event.read {
                if let Entry::Vacant(unknown) = ids.entry(position) {
                    unknown.insert(self.run_at(position)?);
                }
                event.runs.extend(ids[&position].clone());
            }
        }
        Ok(events)
    }

    fn events(&self) -> Result<Vec<Event>> {
        let chain = self.store.snapshot()?;
        let mut events = Vec::new();
        let actions = (1..).map_while(|number| Action::try_from(number).ok());
        // An attestation comes every minute, and would bury the rest.
        for action in actions.filter(|&action| action != Action::Attestation) {
            events.extend(checked(&chain, action)?.into_iter().map(|(record, admin)| Event {
                record: record.position,
                time: record.time(),
                action: action.as_str_name().trim_start_matches("ACTION_").to_lowercase(),
                hold: (action == Action::Release).then_some(Position(admin.hold)),
                import: (action == Action::Withdrawal).then_some(Position(admin.import)),
                who: admin.who,
                why: admin.why,
                count: admin.count,
                runs: admin.runs,
                read: Position::list(&admin.read).collect(),
            }));
        }
        events.sort_by_key(|event| event.record);
        Ok(events)
    }
}

/// The records of one action, proved against the signed head.
pub(super) fn checked(chain: &Snapshot, action: Action) -> Result<Vec<(Record, Admin)>> {
    let records = chain.admin(action)?;
    let mut problems = Problems::default();
    problems.extend(chain.check(records.iter().map(|(record, _)| record))?);
    problems.into_result()?;
    Ok(records)
}
