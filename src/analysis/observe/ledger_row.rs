//! Rows of a system of record, as evidence of effects.

use std::collections::BTreeMap;

use crate::analysis::Members;
use crate::analysis::ledgers::timing::RowTime;
use crate::analysis::ledgers::{kinds, names};
use crate::chain::format::LedgerRow;
use crate::chain::format::ledger_row::Role;
use crate::chain::{Kind, Position};
use crate::model::facts::{Seen, Sighting};
use crate::model::{Amount, Effect, Evidence, Moment, State, StepId};
use crate::text::{Time, non_empty};

/// One entry of a ledger, with all its states.
pub struct Entry {
    /// Oldest first. There is at least one.
    pub rows: Vec<Sighting>,
    /// That of its first row.
    pub role: Role,
    pub family: String,
    /// Its subject and its references, as they are compared.
    pub names: Vec<String>,
    /// It has the run's correlation id.
    pub names_run: bool,
}

impl Entry {
    /// The effect as its latest row has it.
    pub fn effect(&self) -> &Effect {
        &self.rows[self.rows.len() - 1].effect
    }

    /// When it was made or, for a total, last added to.
    pub fn time(&self) -> RowTime {
        let row = if self.role == Role::Total { self.rows.len() - 1 } else { 0 };
        RowTime(self.rows[row].seen.moment.time)
    }
}

/// The run's rows, by ledger and entry. `is_its_id` tests a row's correlation id.
pub fn entries(
    members: &Members,
    is_its_id: impl Fn(&str) -> bool,
) -> BTreeMap<String, Vec<Entry>> {
    let rows = members.records.iter().filter_map(|record| {
        Some((record.message::<LedgerRow>(Kind::LedgerRow)?, record.position))
    });
    let mut rows: Vec<_> = rows.collect();
    // Rows of one time, or of none, are in the order in which an entry's life runs. Between made
    // and failed, the later import is right.
    rows.sort_by_cached_key(|(row, position)| {
        let state = state_of(row);
        let stage = (row.role() == Role::Correction, state.is_settled(), state == State::Reversed);
        (row.time, row.id.clone(), stage, row.occurrence, *position)
    });
    let mut ledgers: BTreeMap<String, Vec<Entry>> = BTreeMap::new();
    let mut places = BTreeMap::new();
    for (row, position) in rows {
        let entries = ledgers.entry(row.ledger.clone()).or_default();
        let unnamed = row.id.is_empty().then_some(position);
        let place = *places
            .entry((row.ledger.clone(), row.id.clone(), row.subject.clone(), unnamed))
            .or_insert(entries.len());
        if place == entries.len() {
            entries.push(Entry {
                rows: Vec::new(),
                role: row.role(),
                family: String::new(),
                names: Vec::new(),
                names_run: false,
            });
        }
        let entry = &mut entries[place];
        let step = if row.id.is_empty() {
            format!("ledger:{}:{place}:0", row.ledger)
        } else {
            format!("ledger:{}:{}:{}:{}:{}", row.ledger, row.id, row.subject, row.time, row.state)
        };
        let taken =
            entry.rows.iter().filter(|earlier| earlier.seen.step.starts_with(&step)).count();
        let step = if taken == 0 { step } else { format!("{step}:{taken}") };
        let mut sighting = sighting(&row, step.into(), position);
        let was_made = entry.rows.iter().any(|earlier| earlier.effect.state == State::Committed);
        sighting.effect.traits.failed_later = sighting.effect.state == State::Rejected
            && (was_made || row.role() == Role::Correction);
        entry.rows.push(sighting);
        entry.family = kinds::family(&row.kind);
        entry.names_run |= is_its_id(&row.correlation_id);
        for name in non_empty(&row.subject).iter().chain(&row.references) {
            let name = names::plain(name);
            if !entry.names.contains(&name) {
                entry.names.push(name);
            }
        }
    }
    ledgers
}

fn state_of(row: &LedgerRow) -> State {
    State::ALL.iter().copied().find(|state| state.name() == row.state).unwrap_or_default()
}

fn sighting(row: &LedgerRow, step: StepId, position: Position) -> Sighting {
    let seen = Seen {
        run: None,
        step,
        record: Some(position),
        service: non_empty(&row.ledger),
        moment: Moment::apart(row.time),
        node: None,
    };
    Sighting {
        effect: Effect { step: seen.step.clone(), ..Effect::of_row(row) },
        seen,
        ..Sighting::default()
    }
}

impl Effect {
    /// The effect as one ledger row has it.
    pub fn of_row(row: &LedgerRow) -> Self {
        Self {
            id: non_empty(&row.id),
            kind: row.kind.clone(),
            subject: non_empty(&row.subject),
            amount: Amount::parse(&row.amount),
            currency: non_empty(&row.currency),
            state: state_of(row),
            evidence: Evidence::Ledger,
            basis: format!("its row in the ledger is {}", state_of(row)),
            ledger: non_empty(&row.ledger),
            time: Time::known(row.time),
            idempotency_key: non_empty(&row.idempotency_key),
            ..Self::default()
        }
    }
}
