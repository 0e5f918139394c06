//! Reads banks' statements: camt.053, MT940 and OFX.

mod booking;
mod camt;
mod markup;
mod mt940;
mod ofx;

use std::time::Duration;

use anyhow::Result;

use super::collector::{Collector, Format};
use super::input::Input;
use super::options::Options;
use crate::analysis::ledgers::kinds::{BANK_CREDIT, BANK_DEBIT};
use booking::Statement;

/// A transfer that is ordered before a long weekend is booked after it.
const LAG: Duration = Duration::from_secs(4 * 86_400);

/// One format of statements.
pub(super) struct Standard {
    name: &'static str,
    is_one: fn(&str) -> bool,
    read: fn(&mut Input, &mut Statement) -> Result<()>,
    /// Where each field comes from, for the user to see.
    fields: &'static [(&'static str, &'static str)],
}

const STANDARDS: [Standard; 3] = [
    Standard {
        name: "a camt statement",
        is_one: camt::is_one,
        read: camt::read,
        fields: camt::FIELDS,
    },
    Standard {
        name: "an OFX statement",
        is_one: ofx::is_one,
        read: ofx::read,
        fields: ofx::FIELDS,
    },
    Standard {
        name: "an MT940 statement",
        is_one: mt940::is_one,
        read: mt940::read,
        fields: mt940::FIELDS,
    },
];

impl Standard {
    /// The standard that a file with this start follows.
    pub fn of(start: &str) -> Option<&'static Self> {
        STANDARDS.iter().find(|standard| (standard.is_one)(start))
    }

    pub fn read(&self, text: &mut Input, options: &Options, out: &mut Collector) -> Result<Format> {
        let mut statement = Statement::new(options, out);
        (self.read)(text, &mut statement)?;
        let refunds = statement.has_refunds.then_some("refund");
        let kinds = [BANK_DEBIT, BANK_CREDIT]
            .into_iter()
            .chain(refunds)
            .chain(options.given.kind.as_deref());
        Ok(Format {
            name: self.name.to_owned(),
            vendor: "bank".to_owned(),
            fields: self
                .fields
                .iter()
                .map(|&(field, from)| (field.to_owned(), vec![from.to_owned()]))
                .collect(),
            is_unit_known: true,
            complete_for: kinds.map(crate::analysis::normal_kind).collect(),
            lag: Some(LAG),
            ..Format::default()
        })
    }
}
