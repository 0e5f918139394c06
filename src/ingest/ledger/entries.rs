//! Reads one row of a sheet as what it says of an entry.

use std::borrow::Cow;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;

use super::collector::Collector;
use super::columns::{Column, folded};
use super::layouts::{Vendor, fits_any};
use super::mapping::Mapping;
use super::options::Options;
use super::row::{Cell, Row};
use super::times::Written;
use super::{amounts, states, times, zones};
use crate::analysis::ledgers::kinds;
use crate::analysis::ledgers::timing::MOST_LATE;
use crate::analysis::{minor_digits_of, normal_kind};
use crate::chain::format::LedgerRow;
use crate::chain::format::ledger_row::Role;
use crate::config::{DateOrder, DecimalMark};
use crate::model::{Amount, State, minor_digits};
use crate::text::{count, non_empty};

/// What is known of a whole sheet, with which each of its rows is read.
pub(super) struct Reader<'r> {
    mapping: &'r Mapping,
    options: &'r Options<'r>,
    vendor: Option<&'static Vendor>,
    decimal: Option<DecimalMark>,
    date_order: Option<DateOrder>,
    currency: Option<String>,
    is_in_minor_units: bool,
    /// That of times which name none, if it is known.
    zone: Option<TimeZone>,
    /// The columns by which a row is no entry, each with the patterns that say so.
    skip: Vec<(usize, &'static [String])>,
}

/// What a row's word for its kind says.
struct Meaning {
    kind: String,
    role: Role,
    state: Option<State>,
}

type Money = (Amount, Option<String>);

impl<'r> Reader<'r> {
    /// `decimal` and `date_order` are those that the sheet's clear values agree on.
    pub fn new(
        mapping: &'r Mapping,
        options: &'r Options,
        decimal: Option<DecimalMark>,
        date_order: Option<DateOrder>,
    ) -> Self {
        let (vendor, layout) = mapping.known.unzip();
        let skip = layout.iter().flat_map(|layout| &layout.skip);
        Self {
            mapping,
            options,
            vendor,
            decimal: options.given.decimal.or(decimal),
            date_order: options.given.date_order.or(date_order).or_else(|| layout?.date_order),
            currency: options.given.currency.clone().or_else(|| mapping.currency()),
            is_in_minor_units: options
                .given
                .minor_units
                .unwrap_or_else(|| mapping.is_in_minor_units()),
            zone: if mapping.is_in_utc() { Some(TimeZone::UTC) } else { options.time_zone.clone() },
            skip: skip
                .filter_map(|(header, patterns)| Some((mapping.place_of(header)?, &patterns[..])))
                .collect(),
        }
    }

    pub fn read(&self, row: &Row, out: &mut Collector) -> Result<()> {
        let extra = row
            .cells
            .iter()
            .skip(self.mapping.headers.len())
            .filter(|cell| !cell.text.is_empty())
            .count();
        ensure!(
            extra == 0,
            "it has {} more than the header; a value with the delimiter in it needs quotes",
            count(extra, "value")
        );
        let is_skipped = |&(place, patterns): &(usize, &[String])| {
            fits_any(patterns, row.cells.get(place).map_or("", |cell| &cell.text))
        };
        if self.skip.iter().any(is_skipped) {
            out.notice(&row.place, "this is no entry of its own, and was passed over");
            return Ok(());
        }
        let (money, nth) = self.money(row, out)?.unzip();
        let Some(Meaning { kind, role, state }) = self.meaning(row, money.as_ref())? else {
            out.notice(&row.place, "this moves no money, and was passed over");
            return Ok(());
        };
        let is_net =
            nth > Some(0) && self.mapping.known.is_some_and(|(_, it)| it.gross_for.contains(&kind));
        let money = money.filter(|_| !is_net);
        let state = match state {
            Some(state) => state,
            None if self.mapping.has(Column::State) => {
                states::read(self.text(row, Column::State), self.options, self.vendor)?
            }
            None => State::Committed,
        };
        if money.is_none() && self.mapping.has_amount() {
            let needs_one = state == State::Committed
                && kinds::OF_MONEY.contains(&kinds::family(&kind).as_str());
            ensure!(
                !needs_one || self.options.given.allow_empty_amounts,
                "the amount of this {kind} is empty or NaN, so it could confirm any amount. If it is a formula, \
                 save the file from a spreadsheet, which computes it; --allow-empty-amounts imports it as it is"
            );
            out.notice(&row.place, "the amount is empty or NaN");
        }
        // A vendor's word for the kind says in which direction the money moved.
        let (amount, currency) = money
            .map(|(amount, currency)| {
                (if self.vendor.is_some() { amount.size() } else { amount }, currency)
            })
            .unzip();
        let mut entry = LedgerRow {
            id: self.id(row, &kind)?,
            subject: self.name(row, Column::Subject)?,
            state: state.name().to_owned(),
            amount: amount.map(Amount::normal).unwrap_or_default(),
            currency: currency.flatten().unwrap_or_default(),
            idempotency_key: self.name(row, Column::Key)?,
            correlation_id: self.name(row, Column::CorrelationId)?,
            time: self.time(row, out)?,
            role: role.into(),
            kind,
            ..LedgerRow::default()
        };
        let names = [&entry.id, &entry.subject, &entry.idempotency_key, &entry.correlation_id];
        ensure!(
            self.vendor.is_some() || names.iter().any(|name| !name.is_empty()),
            "it has no id, subject, idempotency key or correlation id, so it is not an entry"
        );
        self.add_references(&mut entry, row, out);
        let total = self.total_refunded(&entry, row, out)?;
        let start = self.start_of(&entry, row, out);
        start
            .into_iter()
            .chain([entry])
            .chain(total)
            .try_for_each(|entry| out.add(&row.place, entry))
    }

    fn text<'t>(&self, row: &'t Row, column: Column) -> &'t str {
        self.mapping.cell(row, column).map_or("", |cell| &cell.text)
    }

    fn name(&self, row: &Row, column: Column) -> Result<String> {
        unrounded(self.text(row, column))
    }

    fn id(&self, row: &Row, kind: &str) -> Result<String> {
        let ids =
            Vec::from_iter(self.mapping.cells(row, Column::Id).map(|cell| cell.text.as_str()));
        let id = match self.vendor.map(|vendor| &vendor.ids).filter(|patterns| !patterns.is_empty())
        {
            Some(patterns) => {
                let is_of_kind =
                    |id: &&&str| patterns.get(kind).is_some_and(|patterns| fits_any(patterns, id));
                ids.iter().find(is_of_kind).or(ids.last())
            }
            None => ids.first(),
        };
        unrounded(id.copied().unwrap_or_default())
    }

    /// `None` if the row is no entry.
    fn meaning(&self, row: &Row, money: Option<&Money>) -> Result<Option<Meaning>> {
        let of_layout = self.mapping.known.and_then(|(_, layout)| layout.kind.as_deref());
        let written = Some(self.text(row, Column::Kind)).filter(|it| !it.is_empty());
        let written = written.or(of_layout).or(self.options.given.kind.as_deref());
        let written = written.context("it has no kind; --kind gives one for such rows")?;
        let plain = |kind| Some(Meaning { kind, role: Role::Unspecified, state: None });
        let correction =
            |kind, state| Some(Meaning { kind, role: Role::Correction, state: Some(state) });
        Ok(if let Some(kind) = self.options.kind_of(written) {
            plain(kind)
        } else if let Some(rule) = self.vendor.and_then(|vendor| vendor.kind_rule(written)) {
            let came_in = money.is_some_and(|(amount, _)| !amount.is_negative());
            let kind = rule.incoming.as_ref().filter(|_| came_in).or(rule.kind.as_ref()).cloned();
            kind.and_then(|kind| match rule.corrects_to {
                Some(state) => correction(kind, state),
                None => Some(Meaning { kind, role: Role::Unspecified, state: rule.state }),
            })
        } else if let Some(kind) = states::failed_kind(written) {
            correction(kind, State::Rejected)
        } else {
            plain(normal_kind(written))
        })
    }

    /// A debit is negative. Of several columns, the first that is not zero counts, and its index is given too.
    fn money(&self, row: &Row, out: &mut Collector) -> Result<Option<(Money, usize)>> {
        let mut found = None;
        let choices = self.mapping.amount_choices();
        for nth in 0..choices {
            let cell = |column| self.mapping.nth_cell(row, column, nth);
            let stated = cell(Column::Currency).map(|cell| cell.text.as_str());
            if stated.is_none() && nth + 1 < choices && self.mapping.has(Column::Currency) {
                continue;
            }
            let mut read = |column| {
                cell(column).map(|cell| self.amount(cell, stated, (&row.place, out))).transpose()
            };
            let debit =
                read(Column::Debit)?.map(|(amount, currency)| (amount.size().negated(), currency));
            let written =
                [read(Column::Amount)?, read(Column::Credit)?, debit].into_iter().flatten();
            let (zeros, mut amounts): (Vec<_>, Vec<_>) =
                written.partition(|(amount, _)| *amount == Amount::default());
            ensure!(
                amounts.len() < 2,
                "it has both a debit and a credit; --map amount=HEADER names the amount"
            );
            if let Some(money) = amounts.pop() {
                return Ok(Some((money, nth)));
            }
            found = found.or(zeros.into_iter().next().zip(Some(nth)));
        }
        Ok(found)
    }

    fn amount(
        &self,
        cell: &Cell,
        stated: Option<&str>,
        (place, out): (&str, &mut Collector),
    ) -> Result<Money> {
        let stated = stated.or(self.currency.as_deref());
        let has_no_decimals = minor_digits(stated.map(str::to_uppercase).as_deref()) == 0
            || cell.text.contains(['¥', '円', '₩']);
        let mark = self.decimal.or_else(|| has_no_decimals.then(|| DecimalMark::of_whole(cell)));
        let (amount, sign) = amounts::read(cell, mark)?;
        let currency = match amounts::currency(stated, sign.as_deref()) {
            // Some vendors' exports never say which dollar it is.
            Err(_) if self.vendor.is_some() && stated.is_none() => {
                out.notice(
                    place,
                    "the currency is not named, and is not compared; --currency names it",
                );
                None
            }
            currency => currency?,
        };
        if !self.is_in_minor_units {
            return Ok((amount, currency));
        }
        ensure!(
            !amount.normal().contains('.'),
            "the amount `{}` is not a whole number of minor units",
            cell.text
        );
        let vendor = self.vendor.map_or("", |vendor| &vendor.name);
        Ok((amount.shifted(minor_digits_of(vendor, currency.as_deref())), currency))
    }

    fn time(&self, row: &Row, out: &mut Collector) -> Result<u64> {
        let text =
            match [Column::Date, Column::Time].map(|column| self.mapping.cell(row, column)) {
                [Some(date), Some(time)] if times::is_time_of_day(&time.text) => Cow::Owned(
                    format!("{} {}", date.text.split('T').next().unwrap_or_default(), time.text),
                ),
                [_, Some(only)] | [Some(only), None] => Cow::Borrowed(only.text.as_str()),
                [None, None] => return Ok(0),
            };
        self.instant(&text, row, out)
    }

    fn instant(&self, text: &str, row: &Row, out: &mut Collector) -> Result<u64> {
        let in_column = self.mapping.cell(row, Column::Zone).map(|Cell { text, .. }| {
            (zones::named(&folded(text)).or(self.options.time_zone.clone()))
                .with_context(|| format!("the time zone `{text}` is not clear; name it, as in --time-zone America/Chicago"))
        });
        let known = in_column.transpose()?.or(self.zone.clone());
        let (time, written) =
            times::read(text, self.date_order, known.as_ref().unwrap_or(&TimeZone::UTC))?;
        match written {
            Written::Instant => {}
            Written::In(zone) => out.note_zone(time, zone),
            Written::Local => match known {
                Some(zone) => out.note_zone(time, zone),
                None => out
                    .notice("", "times without a zone were read as UTC; --time-zone names another"),
            },
        }
        Ok(time.0)
    }

    fn add_references(&self, entry: &mut LedgerRow, row: &Row, out: &Collector) {
        // A row with no id is known again by all that it says, so a file of the user's own must
        // give the same as it always has.
        if entry.id.is_empty() && self.vendor.is_none() {
            return;
        }
        let columns = [Column::Id, Column::Subject, Column::References];
        let names = columns.into_iter().flat_map(|column| self.mapping.cells(row, column));
        let texts =
            self.mapping.cells(row, Column::Description).filter(|_| entry.subject.is_empty());
        let texts = Vec::from_iter(names.chain(texts).map(|cell| cell.text.as_str()));
        out.refer(entry, texts);
    }

    /// A row for the making of an entry that was last changed long after, which is what ties it to
    /// a request. Its state at that time is not known.
    fn start_of(&self, entry: &LedgerRow, row: &Row, out: &mut Collector) -> Option<LedgerRow> {
        let is_own = self.vendor.is_none() && !entry.id.is_empty();
        let created = self.mapping.nth_cell(row, Column::Time, 1).filter(|_| is_own)?;
        let time = self.instant(&created.text, row, out).ok()?;
        (time.saturating_add(MOST_LATE) < entry.time).then(|| LedgerRow {
            time,
            state: State::Unknown.name().to_owned(),
            ..entry.clone()
        })
    }

    /// The row that a payment's sum of refunds is.
    fn total_refunded(
        &self,
        payment: &LedgerRow,
        row: &Row,
        out: &mut Collector,
    ) -> Result<Option<LedgerRow>> {
        let Some(cell) = self.mapping.cell(row, Column::Refunded) else { return Ok(None) };
        let (amount, _) =
            self.amount(cell, non_empty(&payment.currency).as_deref(), (&row.place, out))?;
        if amount == Amount::default() {
            return Ok(None);
        }
        let time = self
            .mapping
            .cell(row, Column::RefundedTime)
            .map(|cell| self.instant(&cell.text, row, out));
        Ok(Some(LedgerRow {
            id: non_empty(&payment.id).map(|id| format!("{id} refunds")).unwrap_or_default(),
            kind: "refund".to_owned(),
            subject: payment.subject.clone(),
            state: State::Committed.name().to_owned(),
            amount: amount.size().normal(),
            currency: payment.currency.clone(),
            time: time.transpose()?.unwrap_or_default(),
            references: non_empty(&payment.id)
                .into_iter()
                .chain(payment.references.clone())
                .collect(),
            role: Role::Total.into(),
            ..LedgerRow::default()
        }))
    }
}

fn unrounded(name: &str) -> Result<String> {
    let is_rounded = name.contains("E+") && name.replace(',', ".").parse::<f64>().is_ok();
    ensure!(
        !is_rounded,
        "`{name}` is an id that a spreadsheet has rounded; export that column as text"
    );
    Ok(name.to_owned())
}
