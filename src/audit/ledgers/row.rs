//! A ledger row as it is listed.

use serde::{Deserialize, Serialize};

use crate::chain::format::LedgerRow;
use crate::model::{Amount, Effect, State};
use crate::text::{Time, non_empty};

/// One row, in the form that `--json` prints.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub ledger: String,
    pub id: Option<String>,
    pub kind: String,
    pub subject: Option<String>,
    pub amount: Option<Amount>,
    pub currency: Option<String>,
    pub state: State,
    pub time: Option<Time>,
    pub idempotency_key: Option<String>,
    pub correlation_id: Option<String>,
    pub references: Vec<String>,
}

impl From<LedgerRow> for Row {
    fn from(row: LedgerRow) -> Self {
        let Effect { id, kind, subject, amount, currency, state, time, idempotency_key, .. } =
            Effect::of_row(&row);
        Self {
            correlation_id: non_empty(&row.correlation_id),
            ledger: row.ledger,
            references: row.references,
            id,
            kind,
            subject,
            amount,
            currency,
            state,
            time,
            idempotency_key,
        }
    }
}

impl Row {
    /// `refund of 49.90 EUR for ORD-7`. References stand in for a subject.
    pub fn describe(&self) -> String {
        let subject = self.subject.clone().or_else(|| non_empty(&self.references.join(", ")));
        let (kind, currency) = (self.kind.clone(), self.currency.clone());
        Effect { kind, subject, amount: self.amount, currency, ..Effect::default() }.describe()
    }
}
