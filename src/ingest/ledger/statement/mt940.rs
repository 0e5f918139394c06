//! Reads SWIFT's MT940, with the structured texts of German and Dutch banks.

use std::io::BufRead;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use regex::Regex;

use super::booking::{Booking, Statement, amount};
use crate::ingest::ledger::input::Input;
use crate::model::{Amount, State};

pub const FIELDS: &[(&str, &str)] = &[
    ("kind", "the mark in :61:"),
    ("amount", ":61:"),
    ("currency", ":60F:"),
    ("time", ":61:"),
    ("references", ":86:, :61:"),
];

/// A German subfield that is shorter than this was not cut.
const SUBFIELD_CHARS: usize = 27;

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// The start of a field, such as `:60F:`.
static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^\s*:([0-9]{2}[A-Z]?|NS):"));
/// Mark, date, currency and amount.
static BALANCE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"^\s*([CD])[0-9]{6}([A-Z]{3})([0-9,.]+)"));
/// Value date, entry date, mark, a letter of the currency, amount, type and references. So `CR`
/// is a credit in euros, and `RC` the reversal of a credit.
static LINE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?s)^\s*([0-9]{2})([0-9]{4})([0-9]{4}| {4})?(R?[CD])[A-Z]?([0-9]+[,.]?[0-9]*)([A-Z].{3})?(.*)$",
    )
});
/// The start of a German subfield, such as `?20`.
static SUBFIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\?([0-9]{2})"));
/// The keys within a German purpose, and those of a Dutch text.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(EREF|KREF|MREF|CRED|DEBT|SVWZ|ABWA|ABWE|COAM|OAMT|IBAN|BIC)\+|/(EREF|KREF|MARF|PREF|REMI|USTD|STRD|CUR|TRTP|IBAN|BIC|NAME|CNTP|BENM|ORDP|ADDR|CSID|ISDT|RTRN|PURP)/",
    )
});
/// Keys of what tells of the other party, beyond its account.
const PARTIES: [&str; 10] =
    ["BIC", "NAME", "ADDR", "CSID", "CRED", "DEBT", "ABWA", "ABWE", "BENM", "ORDP"];

pub fn is_one(start: &str) -> bool {
    let tags = Vec::from_iter(
        TAG.captures_iter(start).filter_map(|found| found.get(1)).map(|it| it.as_str()),
    );
    tags.contains(&"25") && tags.iter().any(|tag| tag.starts_with("60") || *tag == "61")
}

/// A file of statements that is being read.
#[derive(Default)]
struct Pages {
    currency: String,
    /// The opening balance with the bookings since, until the closing balance comes.
    balance: Option<Amount>,
    /// The last booking, whose text may follow.
    booking: Option<Booking>,
    is_final: bool,
}

pub fn read(input: &mut Input, statement: &mut Statement) -> Result<()> {
    let (reader, allowance) = input.reader()?;
    let mut pages = Pages::default();
    // The field that is being read: its place, its tag, and its lines so far.
    let mut field = (String::new(), String::new(), String::new());
    for (line, number) in reader.lines().chain([Ok(":00:".to_owned())]).zip(1_u64..) {
        let line = line.with_context(|| format!("line {number}"))?;
        let (tag, rest) = match TAG.captures(&line) {
            Some(found) => (found[1].to_owned(), &line[found[0].len()..]),
            None if matches!(line.trim_end(), "-" | "-XXX") || line.starts_with("-}") => {
                (String::new(), "")
            }
            None => {
                field.2.extend(["\n", &line]);
                continue;
            }
        };
        allowance.renew();
        let (place, tag, text) =
            std::mem::replace(&mut field, (format!("line {number}"), tag, rest.to_owned()));
        pages.take(&place, &tag, &text, statement).context(place)?;
    }
    pages.take("", "", "", statement)?;
    if !pages.is_final {
        statement
            .out
            .entries
            .sign_of_gap
            .get_or_insert("it does not end with a final balance, :62F:".to_owned());
    }
    Ok(())
}

impl Pages {
    fn take(
        &mut self,
        place: &str,
        tag: &str,
        text: &str,
        statement: &mut Statement,
    ) -> Result<()> {
        if let Some(booking) = self.booking.as_mut().filter(|_| tag == "86" || tag == "NS") {
            describe(booking, text);
            return Ok(());
        }
        self.booking.take().map_or(Ok(()), |booking| statement.add(&booking))?;
        if tag == "61" {
            let booking = self.booking.insert(booking(place, text, &self.currency)?);
            self.balance = self.balance.map(|balance| balance.plus(booking.amount));
            self.is_final = false;
        } else if tag.starts_with("60") || tag.starts_with("62") {
            let found =
                BALANCE.captures(text).with_context(|| format!("`{text}` is not a balance"))?;
            let balance =
                if &found[1] == "D" { amount(&found[3])?.negated() } else { amount(&found[3])? };
            found[2].clone_into(&mut self.currency);
            self.is_final = tag == "62F";
            match self.balance.take() {
                _ if tag.starts_with("60") => self.balance = Some(balance),
                Some(reached) => statement.check_balance(place, reached, balance),
                None => {}
            }
        }
        Ok(())
    }
}

fn booking(place: &str, text: &str, currency: &str) -> Result<Booking> {
    let found = LINE
        .captures(text)
        .with_context(|| format!("`{}` is not a statement line", text.trim()))?;
    let (value_date, mark, size) = (&found[2], &found[4], amount(&found[5])?);
    ensure!(
        found.get(6).is_some() || found[7].trim().is_empty(),
        "`{}` is not a statement line",
        text.trim()
    );
    let entry_date =
        found.get(3).map(|it| it.as_str()).filter(|it| !it.trim().is_empty()).unwrap_or(value_date);
    // The entry date has no year, and may lie on the other side of New Year.
    let year = 2000
        + found[1].parse::<i32>()?
        + match (&value_date[..2], &entry_date[..2]) {
            ("12", "01") => 1,
            ("01", "12") => -1,
            _ => 0,
        };
    Ok(Booking {
        place: place.to_owned(),
        // Banks do not keep their own references unique.
        id: String::new(),
        amount: if matches!(mark, "D" | "RC") { size.negated() } else { size },
        currency: currency.to_owned(),
        time: format!("{year}-{}-{}", &entry_date[..2], &entry_date[2..]),
        texts: found[7].split("//").map(str::to_owned).collect(),
        ends_earlier_as: mark.starts_with('R').then_some(State::Reversed),
    })
}

/// Adds what field 86 says. A structured one is cut into lines and subfields even within words.
fn describe(booking: &mut Booking, text: &str) {
    let joined = text.replace('\n', "");
    let purpose = if SUBFIELD.find(&joined).is_some_and(|first| first.start() == 3) {
        let numbers =
            SUBFIELD.captures_iter(&joined).filter_map(|found| found[1].parse::<u8>().ok());
        let subfields = numbers.zip(SUBFIELD.split(&joined).skip(1));
        let parts = Vec::from_iter(
            subfields.filter(|(number, _)| matches!(number, 20..=29 | 60..=63)).map(|(_, it)| it),
        );
        parts
            .iter()
            .flat_map(|part| [*part, if part.chars().count() < SUBFIELD_CHARS { " " } else { "" }])
            .collect()
    } else if KEY.is_match(&joined) {
        joined.clone()
    } else {
        text.to_owned()
    };
    let keys = KEY
        .captures_iter(&purpose)
        .filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str()));
    let values = [""].into_iter().chain(keys).zip(KEY.split(&purpose));
    let own = values.filter(|(key, _)| !PARTIES.contains(key)).map(|(_, value)| value.to_owned());
    booking.texts.splice(..0, own);
    // 159 is the German code for a transfer that came back.
    if !booking.amount.is_negative() && (joined.starts_with("159?") || joined.contains("/RTRN/")) {
        booking.ends_earlier_as = Some(State::Rejected);
    }
}
