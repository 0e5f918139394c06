//! Rows of a system of record, as evidence of effects.

use std::collections::BTreeMap;

use crate::analysis::Members;
use crate::analysis::ledgers::copies::{self, Stored};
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
        let row = record.message::<LedgerRow>(Kind::LedgerRow)?;
        Some(Stored { row, position: record.position, import: record.source() })
    });
    let mut rows: Vec<_> = rows.collect();
    // Rows of one time, or of none, are in the order in which an entry's life runs. Between made
    // and failed, the later import is right.
    rows.sort_by_cached_key(|Stored { row, position, .. }| {
        (row.time, row.id.clone(), stage(row), row.occurrence, *position)
    });
    let mut ledgers: BTreeMap<String, Vec<Vec<Stored>>> = BTreeMap::new();
    let mut places = BTreeMap::new();
    for stored in rows {
        let row = &stored.row;
        let entries = ledgers.entry(row.ledger.clone()).or_default();
        let unnamed = row.id.is_empty().then_some(stored.position);
        let place = *places
            .entry((row.ledger.clone(), row.id.clone(), row.subject.clone(), unnamed))
            .or_insert(entries.len());
        if place == entries.len() {
            entries.push(Vec::new());
        }
        entries[place].push(stored);
    }
    let read = |entries| {
        let entries = copies::join(entries).into_iter().enumerate();
        entries.map(|(place, rows)| entry(place, rows, &is_its_id)).collect()
    };
    ledgers.into_iter().map(|(ledger, entries)| (ledger, read(entries))).collect()
}

/// `place` is its number among the run's entries of its ledger.
fn entry(place: usize, mut rows: Vec<Stored>, is_its_id: impl Fn(&str) -> bool) -> Entry {
    let named = |it: &Stored| (it.row.id.clone(), it.row.subject.clone());
    let has_copies = rows.iter().any(|it| named(it) != named(&rows[0]));
    if has_copies {
        // Two exports' clocks do not tell which has the later state.
        rows.sort_by_key(|it| (stage(&it.row), state_of(&it.row) != State::Committed));
    }
    let first_given = |field: fn(&LedgerRow) -> &String| {
        rows.iter()
            .min_by_key(|it| (field(&it.row).is_empty(), it.position))
            .map(|it| field(&it.row))
    };
    let [id, subject] =
        [first_given(|row| &row.id), first_given(|row| &row.subject)].map(|name| non_empty(name?));
    let mut entry = Entry {
        rows: Vec::new(),
        role: rows[0].row.role(),
        family: String::new(),
        names: Vec::new(),
        names_run: false,
    };
    for Stored { row, position, .. } in &rows {
        let step = if row.id.is_empty() {
            format!("ledger:{}:{place}:0", row.ledger)
        } else {
            format!("ledger:{}:{}:{}:{}:{}", row.ledger, row.id, row.subject, row.time, row.state)
        };
        let taken =
            entry.rows.iter().filter(|earlier| earlier.seen.step.starts_with(&step)).count();
        let step = if taken == 0 { step } else { format!("{step}:{taken}") };
        let mut sighting = sighting(row, step.into(), *position);
        (sighting.effect.id, sighting.effect.subject) = (id.clone(), subject.clone());
        let was_made = entry.rows.iter().any(|earlier| earlier.effect.state == State::Committed);
        sighting.effect.traits.failed_later = sighting.effect.state == State::Rejected
            && (was_made || row.role() == Role::Correction);
        entry.rows.push(sighting);
        entry.family = kinds::family(&row.kind);
        entry.names_run |= is_its_id(&row.correlation_id);
        let other_id = non_empty(&row.id).filter(|own| Some(own) != id.as_ref());
        for name in non_empty(&row.subject).iter().chain(&other_id).chain(&row.references) {
            let name = names::plain(name);
            if !entry.names.contains(&name) {
                entry.names.push(name);
            }
        }
    }
    entry
}

/// How far along an entry's life a row is.
fn stage(row: &LedgerRow) -> (bool, bool, bool) {
    let state = state_of(row);
    (row.role() == Role::Correction, state.is_settled(), state == State::Reversed)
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
