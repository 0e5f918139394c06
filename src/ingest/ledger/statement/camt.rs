//! Reads ISO 20022's camt.053, and camt.052 and camt.054, whose entries are the same.

use anyhow::{Context, Result, bail, ensure};

use super::booking::{Booking, Statement, amount};
use super::markup::{Tag, walk};
use crate::ingest::ledger::input::Input;
use crate::model::{Amount, State};

/// The schemas nest about a dozen elements.
const MOST_DEPTH: usize = 64;

pub const FIELDS: &[(&str, &str)] = &[
    ("id", "AcctSvcrRef"),
    ("kind", "CdtDbtInd"),
    ("amount", "InstdAmt, else Amt"),
    ("time", "BookgDt"),
    ("references", "Refs, RmtInf"),
];
/// The elements of a transaction that refer to something, the surest first.
const REFERENCES: [&str; 9] = [
    "Refs/EndToEndId",
    "RmtInf/Strd/CdtrRefInf/Ref",
    "RmtInf/Strd/RfrdDocInf/Nb",
    "RmtInf/Ustrd",
    "RmtInf/Strd/AddtlRmtInf",
    "RltdPties/CdtrAcct/Id/IBAN",
    "Refs/InstrId",
    "Refs/TxId",
    "AddtlTxInf",
];

pub fn is_one(start: &str) -> bool {
    start.trim_start().starts_with('<') && start.contains("BkToCstmr")
}

/// The texts of an element's descendants, each under its path. A currency is under `path@`.
#[derive(Default)]
struct Values(Vec<(String, String)>);

/// An entry or a balance that is being read.
#[derive(Default)]
struct Open {
    depth: usize,
    line: u64,
    own: Values,
    /// The transactions of which an entry is the sum.
    parts: Vec<Values>,
}

impl Values {
    fn all<'v>(&'v self, path: &'v str) -> impl Iterator<Item = &'v str> {
        self.0.iter().filter(move |(own, _)| own == path).map(|(_, text)| text.as_str())
    }

    fn first(&self, paths: &[&str]) -> Option<&str> {
        paths
            .iter()
            .find_map(|path| self.0.iter().find(|(own, _)| own == path))
            .map(|(_, text)| text.as_str())
    }

    /// The first amount that is not zero, with its currency.
    fn money(&self, paths: &[&str]) -> Result<Option<(Amount, String)>> {
        for path in paths {
            if let Some(size) =
                self.first(&[path]).map(amount).transpose()?.filter(|it| *it != Amount::default())
            {
                return Ok(Some((
                    size,
                    self.first(&[&format!("{path}@")]).unwrap_or_default().to_owned(),
                )));
            }
        }
        Ok(None)
    }

    /// Its own amount, negative if it is a debit.
    fn signed(&self) -> Result<Amount> {
        let size = amount(self.first(&["Amt"]).context("it has no amount")?)?;
        match self.first(&["CdtDbtInd"]) {
            Some("DBIT") => Ok(size.negated()),
            Some("CRDT") => Ok(size),
            _ => bail!("it does not say whether it is a debit or a credit"),
        }
    }
}

pub fn read(input: &mut Input, statement: &mut Statement) -> Result<()> {
    let mut path: Vec<String> = Vec::new();
    let mut open: Option<Open> = None;
    let mut balances = Balances::default();
    walk(input, |text, tag, line| {
        match tag {
            Tag::Start(name, currency) => {
                ensure!(
                    path.len() < MOST_DEPTH,
                    "line {line}: it is nested deeper than the limit of {MOST_DEPTH}"
                );
                path.push(name.to_owned());
                match &mut open {
                    None if name == "Ntry" || name == "Bal" => {
                        open = Some(Open { depth: path.len(), line, ..Open::default() })
                    }
                    Some(open) if name == "TxDtls" => open.parts.push(Values::default()),
                    Some(open) => currency.into_iter().for_each(|code| open.keep(&path, "@", code)),
                    None => {}
                }
            }
            Tag::End(name) => {
                ensure!(
                    path.last().is_some_and(|last| last == name),
                    "line {line}: `</{name}>` closes nothing that is open"
                );
                if let Some(done) = open.take_if(|open| open.depth == path.len()) {
                    let read = if name == "Bal" {
                        balances.add(&done)
                    } else {
                        add_entry(&done, &mut balances, statement)
                    };
                    read.with_context(|| format!("line {}", done.line))?;
                } else if let Some(open) = &mut open {
                    open.keep(&path, "", text);
                } else if name == "LastPgInd" {
                    let is_last = ["true", "1"].contains(&text);
                    statement.out.entries.sign_of_more = (!is_last)
                        .then(|| "its `LastPgInd` says that there are more pages".to_owned());
                } else if name == "Stmt" {
                    std::mem::take(&mut balances).check(statement);
                }
                path.pop();
            }
        }
        Ok(open.is_none())
    })?;
    ensure!(path.is_empty(), "it breaks off inside `<{}>`", path.last().map_or("", String::as_str));
    Ok(())
}

impl Open {
    fn keep(&mut self, path: &[String], suffix: &str, text: &str) {
        if text.is_empty() || text == "NOTPROVIDED" {
            return;
        }
        let inner = &path[self.depth..];
        let part = inner.iter().position(|name| name == "TxDtls").zip(self.parts.last_mut());
        let (inner, values) =
            part.map_or((inner, &mut self.own), |(at, part)| (&inner[at + 1..], part));
        values.0.push((inner.join("/") + suffix, text.to_owned()));
    }
}

/// One account's opening and closing balance, and the sum of its entries.
#[derive(Default)]
struct Balances {
    opening: Option<Amount>,
    closing: Option<(Amount, u64)>,
    booked: Amount,
}

impl Balances {
    fn add(&mut self, balance: &Open) -> Result<()> {
        match balance.own.first(&["Tp/CdOrPrtry/Cd"]) {
            Some("OPBD" | "PRCD") => self.opening = Some(balance.own.signed()?),
            Some("CLBD") => self.closing = Some((balance.own.signed()?, balance.line)),
            _ => {}
        }
        Ok(())
    }

    fn check(self, statement: &mut Statement) {
        if let Some((opening, (closing, line))) = self.opening.zip(self.closing) {
            statement.check_balance(&format!("line {line}"), opening.plus(self.booked), closing);
        }
    }
}

fn add_entry(entry: &Open, balances: &mut Balances, statement: &mut Statement) -> Result<()> {
    let (own, place) = (&entry.own, format!("line {}", entry.line));
    // It comes again, under another id, once it is booked.
    if matches!(own.first(&["Sts", "Sts/Cd"]), Some("PDNG" | "INFO" | "FUTR")) {
        statement.out.notice(&place, "this is not booked yet, and was passed over");
        return Ok(());
    }
    let booked = own.signed()?;
    balances.booked = balances.booked.plus(booked);
    let nothing = [Values::default()];
    let parts = if entry.parts.is_empty() { &nothing[..] } else { &entry.parts };
    for part in parts {
        // What was ordered, before the bank's charges and its exchange of currency.
        let money = match part.money(&["AmtDtls/InstdAmt/Amt", "Amt", "AmtDtls/TxAmt/Amt"])? {
            None if parts.len() == 1 => {
                own.money(&["AmtDtls/InstdAmt/Amt", "Amt"])?.unwrap_or_default()
            }
            money => money.context("a part of this batch has no amount")?,
        };
        let is_debit = part.first(&["CdtDbtInd"]).map_or(booked.is_negative(), |it| it == "DBIT");
        let is_returned = part.0.iter().any(|(path, _)| path.starts_with("RtrInf"));
        let is_reversal = matches!(own.first(&["RvslInd"]), Some("true" | "1"));
        let texts = REFERENCES.iter().flat_map(|path| part.all(path));
        let texts = texts.chain(own.all("AddtlNtryInf").filter(|_| parts.len() == 1));
        statement.add(&Booking {
            place: place.clone(),
            id: part
                .first(&["Refs/AcctSvcrRef"])
                .or(own.first(&["AcctSvcrRef"]))
                .unwrap_or_default()
                .to_owned(),
            amount: if is_debit { money.0.negated() } else { money.0 },
            currency: money.1,
            time: date(
                own.first(&["BookgDt/DtTm", "BookgDt/Dt", "ValDt/DtTm", "ValDt/Dt"])
                    .unwrap_or_default(),
            ),
            texts: texts.map(str::to_owned).collect(),
            ends_earlier_as: is_returned
                .then_some(State::Rejected)
                .or(is_reversal.then_some(State::Reversed)),
        })?;
    }
    // A batch that is not itemised could hide any payment.
    if parts.len() == 1
        && own
            .all("NtryDtls/Btch/NbOfTxs")
            .any(|count| count.parse().is_ok_and(|count: u64| count > 1))
    {
        statement
            .out
            .entries
            .sign_of_gap
            .get_or_insert(format!("{place}: it has a batch without its payments"));
    }
    Ok(())
}

/// XML lets a bare date have an offset, which says nothing of a day's booking.
fn date(text: &str) -> String {
    if text.contains('T') { text } else { text.get(.."2026-03-01".len()).unwrap_or(text) }
        .to_owned()
}
