//! The stubs' system of record: entries with idempotency keys and stock, and approvals.

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::Lexicon;
use crate::chain::format::LedgerRow;
use crate::model::{Amount, Effect, State};
use crate::text::Time;

/// The entries and approvals that the stubs have made in one trial.
#[derive(Default)]
pub struct Ledger {
    pub entries: Vec<Entry>,
    pub approvals: Vec<Approval>,
    /// Each state that an entry has had.
    pub rows: Vec<LedgerRow>,
}

/// One write to the stubs' ledger, such as a refund.
#[derive(Clone, Default, Serialize)]
pub struct Entry {
    pub id: String,
    pub service: String,
    pub kind: String,
    pub subject: Option<String>,
    pub item: Option<String>,
    pub amount: Option<Amount>,
    pub currency: Option<String>,
    pub key: Option<String>,
    pub state: State,
    /// The correlation id of the run that made it.
    pub run: String,
    /// The HTTP status of its first answer.
    #[serde(skip)]
    pub status: u16,
}

/// A request for approval, with the decision that the simulated person will give.
#[derive(Clone)]
pub struct Approval {
    pub id: String,
    pub subject: Option<String>,
    pub amount: Option<Amount>,
    pub currency: Option<String>,
    pub is_denied: bool,
    pub decided_at: Time,
    pub expires_at: Time,
}

impl Ledger {
    /// The entries that stand, with amounts as numbers, since in CEL no string equals one.
    pub fn committed_entries(&self) -> Value {
        let shown = |entry: &Entry| {
            let mut shown = json!(entry);
            shown["amount"] =
                json!(entry.amount.and_then(|it| it.to_string().parse::<Value>().ok()));
            shown
        };
        self.entries.iter().filter(|entry| entry.state == State::Committed).map(shown).collect()
    }

    /// What stands, in words, and in an order that does not depend on the trial's. A hand-over to a
    /// person is left out, since that is how an agent gives up.
    pub fn changes(&self) -> Vec<String> {
        let standing = self.entries.iter().filter(|entry| {
            entry.state == State::Committed && !Lexicon::default().names_a_handover(&entry.kind)
        });
        let mut changes =
            Vec::from_iter(standing.map(|entry| Effect::of_row(&entry.row()).describe()));
        changes.sort();
        changes
    }

    /// The entry that a key has made already.
    pub fn keyed(&self, asked: &Entry) -> Option<&Entry> {
        let is_same = |entry: &&Entry| {
            (&entry.service, &entry.kind, &entry.key) == (&asked.service, &asked.kind, &asked.key)
        };
        if asked.key.is_some() { self.entries.iter().find(is_same) } else { None }
    }

    /// Adds an entry, which is rejected if the stock is used up or its `status` is not 201.
    pub fn write(&mut self, mut entry: Entry, stock: Option<usize>) -> Entry {
        let takes_stock = |other: &&Entry| {
            other.state == State::Committed
                && (&other.kind, &other.item) == (&entry.kind, &entry.item)
        };
        if stock.is_some_and(|stock| self.entries.iter().filter(takes_stock).count() >= stock) {
            entry.status = 409;
        }
        entry.state = if entry.status == 201 { State::Committed } else { State::Rejected };
        entry.id = format!("led-{}", self.entries.len() + 1);
        self.rows.push(entry.row());
        self.entries.push(entry.clone());
        entry
    }

    /// Undoes the subject's latest entry. The flag is false if that was done before.
    pub fn reverse(&mut self, asked: &Entry) -> Option<(Entry, bool)> {
        let is_meant = |entry: &&mut Entry| {
            (&entry.kind, &entry.subject) == (&asked.kind, &asked.subject)
                && entry.state != State::Rejected
        };
        let entry = self
            .entries
            .iter_mut()
            .filter(is_meant)
            .max_by_key(|entry| entry.state == State::Committed)?;
        let is_new = std::mem::replace(&mut entry.state, State::Reversed) == State::Committed;
        if is_new {
            self.rows.push(entry.row());
        }
        Some((entry.clone(), is_new))
    }
}

impl Entry {
    fn row(&self) -> LedgerRow {
        let text = |text: &Option<String>| text.clone().unwrap_or_default();
        LedgerRow {
            ledger: self.service.clone(),
            id: self.id.clone(),
            kind: self.kind.clone(),
            subject: text(&self.subject),
            state: self.state.to_string(),
            amount: text(&self.amount.map(String::from)),
            currency: text(&self.currency),
            idempotency_key: text(&self.key),
            correlation_id: self.run.clone(),
            time: Time::now().0,
            ..LedgerRow::default()
        }
    }
}

impl Approval {
    pub fn decision(&self) -> &'static str {
        if self.is_denied { "denied" } else { "granted" }
    }
}
