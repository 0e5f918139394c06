//! What the formats of statements have in common: bookings, and balances that they must add up to.

use anyhow::{Context, Result};
use jiff::tz::TimeZone;

use crate::analysis::ledgers::kinds::{self, BANK_CREDIT, BANK_DEBIT};
use crate::chain::format::LedgerRow;
use crate::chain::format::ledger_row::Role;
use crate::ingest::ledger::collector::Collector;
use crate::ingest::ledger::options::Options;
use crate::ingest::ledger::times::{self, Written};
use crate::model::{Amount, State};

/// One movement of money on an account.
#[derive(Default)]
pub struct Booking {
    /// Such as `line 4`.
    pub place: String,
    /// The bank's id for it, if it has one that no other booking has.
    pub id: String,
    /// Negative if the money left.
    pub amount: Amount,
    pub currency: String,
    /// A date or a time, as RFC 3339 writes it, with or without an offset.
    pub time: String,
    /// Its references, and then its texts.
    pub texts: Vec<String>,
    /// It takes back a booking of the other direction, which has thereby ended in this state.
    pub ends_earlier_as: Option<State>,
}

/// A statement that is being read.
pub struct Statement<'s, 'm> {
    options: &'s Options<'s>,
    pub out: &'s mut Collector<'m>,
    /// Some debit says that it is a refund, so refunds are paid from this account one by one.
    pub has_refunds: bool,
}

/// Reads a number with a point or a comma, and without groups, as all three standards write it.
pub fn amount(text: &str) -> Result<Amount> {
    let plain = text.trim().trim_start_matches('+').replace(',', ".");
    Amount::parse(plain.trim_end_matches('.'))
        .with_context(|| format!("the amount `{text}` is not a number"))
}

impl<'s, 'm> Statement<'s, 'm> {
    pub fn new(options: &'s Options, out: &'s mut Collector<'m>) -> Self {
        Self { options, out, has_refunds: false }
    }

    pub fn add(&mut self, booking: &Booking) -> Result<()> {
        let is_debit = booking.amount.is_negative() != booking.ends_earlier_as.is_some();
        let says_refund =
            |text: &String| kinds::mentioned(text).is_some_and(|kind| kind == "refund");
        self.has_refunds = self.has_refunds || (is_debit && booking.texts.iter().any(says_refund));
        // The parts of a batch may share the bank's id.
        let id = match (!booking.id.is_empty()).then(|| self.out.times_seen(booking.id.as_bytes()))
        {
            Some(before @ 1..) => format!("{}/{}", booking.id, before + 1),
            _ => booking.id.clone(),
        };
        let currency = Some(&booking.currency).filter(|it| !it.is_empty()).or(self
            .options
            .given
            .currency
            .as_ref());
        let mut entry = LedgerRow {
            id,
            kind: if is_debit { BANK_DEBIT } else { BANK_CREDIT }.to_owned(),
            state: booking.ends_earlier_as.unwrap_or(State::Committed).name().to_owned(),
            amount: booking.amount.size().normal(),
            currency: currency.map(|code| code.to_uppercase()).unwrap_or_default(),
            time: self.time(&booking.time)?,
            role: booking.ends_earlier_as.map_or(Role::Unspecified, |_| Role::Correction).into(),
            ..LedgerRow::default()
        };
        self.out.refer(&mut entry, booking.texts.iter().map(String::as_str));
        self.out.add(&booking.place, entry)
    }

    fn time(&mut self, text: &str) -> Result<u64> {
        if text.is_empty() {
            return Ok(0);
        }
        let zone = self.options.time_zone.clone().unwrap_or(TimeZone::UTC);
        let (time, written) = times::read(text, None, &zone)?;
        if let Written::Local = written {
            self.out.note_zone(time, zone);
        }
        Ok(time.0)
    }

    /// Checks that the bookings since the opening balance, which has now `reached` this, lead to
    /// the closing balance at `place`.
    pub fn check_balance(&mut self, place: &str, reached: Amount, closing: Amount) {
        if reached != closing {
            let why = format!(
                "{place}: its bookings lead to a balance of {reached}, and it closes with {closing}"
            );
            self.out.entries.sign_of_gap.get_or_insert(why);
        }
    }
}
