//! Reads OFX, as the SGML of version 1 or the XML of version 2.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::tz::Offset;

use super::booking::{Booking, Statement, amount};
use super::markup::{Tag, walk};
use crate::ingest::ledger::input::Input;
use crate::model::State;

pub const FIELDS: &[(&str, &str)] = &[
    ("id", "FITID"),
    ("kind", "the sign of TRNAMT"),
    ("amount", "TRNAMT"),
    ("time", "DTPOSTED"),
    ("references", "MEMO, NAME, REFNUM, CHECKNUM"),
];
const REFERENCES: [&str; 6] = ["MEMO", "NAME", "EXTDNAME", "REFNUM", "CHECKNUM", "SRVRTID"];

/// OFX has no code for a payment that came back, so banks say it in the text of the credit.
const RETURNS: [&str; 5] = ["ACH RETURN", "ACH RTN", "WIRE RETURN", "PAYMENT RETURN", "RETURNED "];

pub fn is_one(start: &str) -> bool {
    let start = start.trim_start();
    start.starts_with("OFXHEADER")
        || (start.starts_with('<') && start.to_uppercase().contains("<OFX"))
}

/// The values of one transaction, by their tags.
type Values = BTreeMap<String, String>;

pub fn read(input: &mut Input, statement: &mut Statement) -> Result<()> {
    // A value ends at the next tag, since version 1 need not close it.
    let mut last_opened = String::new();
    let mut currency = String::new();
    let mut open: Option<(u64, Values)> = None;
    let mut is_whole = false;
    walk(input, |text, tag, line| {
        let name = std::mem::take(&mut last_opened);
        match &mut open {
            Some((_, values)) => _ = values.insert(name, text.to_owned()),
            None if name == "CURDEF" => text.clone_into(&mut currency),
            None => {}
        }
        let (Tag::Start(name, _) | Tag::End(name)) = tag;
        let name = name.to_uppercase();
        if ["STMTTRN", "BANKTRANLIST"].contains(&name.as_str())
            && let Some((line, values)) = open.take()
        {
            let place = format!("line {line}");
            booking(&place, &values, &currency).and_then(|it| statement.add(&it)).context(place)?;
        }
        is_whole = matches!(tag, Tag::End(_)) && name == "OFX";
        if let Tag::Start(..) = tag {
            open = open.take().or_else(|| (name == "STMTTRN").then(|| (line, Values::new())));
            last_opened = name;
        }
        Ok(open.is_none())
    })?;
    ensure!(is_whole, "it breaks off before `</OFX>`");
    Ok(())
}

fn booking(place: &str, values: &Values, currency: &str) -> Result<Booking> {
    let value = |tag: &str| values.get(tag).map(String::as_str).filter(|text| !text.is_empty());
    let mut moved = amount(value("TRNAMT").context("the amount is empty")?)?;
    // Some banks leave the sign to the type.
    if value("TRNTYPE").is_some_and(|it| it.eq_ignore_ascii_case("DEBIT")) {
        moved = moved.size().negated();
    }
    let is_deleted = value("CORRECTACTION") == Some("DELETE");
    let texts = Vec::from_iter(REFERENCES.into_iter().filter_map(value).map(str::to_owned));
    let says_return = |text: &String| RETURNS.iter().any(|it| text.to_uppercase().contains(it));
    let came_back = !moved.is_negative() && texts.iter().any(says_return);
    Ok(Booking {
        place: place.to_owned(),
        id: value("CORRECTFITID").or(value("FITID")).unwrap_or_default().to_owned(),
        amount: if is_deleted { moved.negated() } else { moved },
        // Under ORIGCURRENCY, the amount has been converted to the account's.
        currency: value("CURSYM")
            .filter(|_| values.contains_key("CURRENCY"))
            .unwrap_or(currency)
            .to_owned(),
        time: value("DTPOSTED").map(time).transpose()?.unwrap_or_default(),
        texts,
        ends_earlier_as: is_deleted
            .then_some(State::Reversed)
            .or(came_back.then_some(State::Rejected)),
    })
}

/// Rewrites `20260301143000.000[-5:EST]`. With no brackets it is UTC.
fn time(text: &str) -> Result<String> {
    let read = || {
        let (clock, zone) = text.split_once('[').unwrap_or((text, "0"));
        let digits = clock.split(|c: char| !c.is_ascii_digit()).next()?;
        let day: jiff::civil::Date = digits.get(..8)?.parse().ok()?;
        if digits.len() == 8 {
            return Some(day.to_string());
        }
        let clock =
            jiff::civil::Time::strptime("%H%M%S", format!("{:0<6.6}", &digits[8..])).ok()?;
        let hours: f64 = zone.split([':', ']']).next()?.trim().parse().ok()?;
        let offset = Offset::from_seconds((hours * 3_600.0) as i32).ok()?;
        Some(offset.to_timestamp(day.to_datetime(clock)).ok()?.to_string())
    };
    read().with_context(|| format!("`{text}` is not a date or time as OFX writes them"))
}
