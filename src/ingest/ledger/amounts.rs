//! Amounts as people and spreadsheets write them.

use anyhow::{Context, Result, bail, ensure};

use super::row::{Cell, without_noise};
use crate::config::DecimalMark;
use crate::model::Amount;

const SIGNS: &[(&str, &str)] = &[
    ("€", "EUR"),
    ("£", "GBP"),
    ("₹", "INR"),
    ("₩", "KRW"),
    ("₺", "TRY"),
    ("₪", "ILS"),
    ("ZŁ", "PLN"),
    ("R$", "BRL"),
    ("US$", "USD"),
    ("C$", "CAD"),
    ("CA$", "CAD"),
    ("A$", "AUD"),
    ("AU$", "AUD"),
    ("円", "JPY"),
    ("EURO", "EUR"),
];
/// Codes that a header may end in. In a cell, any three letters are taken for one.
const COMMON_CODES: &str =
    "USD EUR GBP JPY CHF CAD AUD NZD CNY INR BRL MXN SEK NOK DKK PLN CZK HUF SGD HKD KRW ZAR AED";

pub(super) fn is_currency_code(word: &str) -> bool {
    COMMON_CODES.split(' ').any(|code| code == word)
}

impl DecimalMark {
    /// The mark that an amount is seen to have, if it is clear.
    pub(super) fn of(cell: &Cell) -> Option<Self> {
        Self::shown_by(&split(&cell.text).0).filter(|_| !cell.is_number)
    }

    fn shown_by(digits: &str) -> Option<Self> {
        let last = digits.rfind(['.', ','])?;
        let (mark, other) = if digits.as_bytes()[last] == b'.' {
            (Self::Point, Self::Comma)
        } else {
            (Self::Comma, Self::Point)
        };
        let (whole, rest) = (&digits[..last], &digits[last + 1..]);
        if whole.contains(mark.symbol()) {
            return Some(other);
        }
        let could_be_thousands =
            rest.len() == 3 && (1..=3).contains(&whole.len()) && !whole.starts_with('0');
        (!could_be_thousands).then_some(mark)
    }

    /// The mark of an amount that has no decimals: not the one that is seen in it.
    pub(super) fn of_whole(cell: &Cell) -> Self {
        Self::of(cell).unwrap_or(if cell.text.contains('.') { Self::Comma } else { Self::Point })
    }

    fn symbol(self) -> char {
        if self == Self::Point { '.' } else { ',' }
    }
}

/// The digits with their marks, and what stands around them.
fn split(text: &str) -> (String, String) {
    let first = text.find(|c: char| c.is_ascii_digit()).unwrap_or(0);
    // `.5` has its mark in front, and `Fr.5` does not.
    let lead = text[..first]
        .strip_suffix(['.', ','])
        .filter(|lead| !lead.ends_with(char::is_alphabetic))
        .unwrap_or(&text[..first]);
    let end = text.rfind(|c: char| c.is_ascii_digit()).map_or(0, |last| last + 1);
    let digits = text[lead.len()..end].chars().filter(|c| !c.is_whitespace() && !"'’".contains(*c));
    (digits.collect(), [lead, &text[end..]].concat())
}

/// The amount, and the currency's sign or code if one is written with it.
pub(super) fn read(cell: &Cell, mark: Option<DecimalMark>) -> Result<(Amount, Option<String>)> {
    let text = &cell.text;
    let not_a_number = || format!("the amount `{text}` is not a number");
    if cell.is_number || text.contains(['e', 'E']) && text.parse::<f64>().is_ok() {
        return Ok((exact(text).with_context(not_a_number)?, None));
    }
    let (digits, around) = split(text);
    let mark = match (mark, DecimalMark::shown_by(&digits)) {
        (Some(mark), _) | (None, Some(mark)) => mark,
        _ if !digits.contains(['.', ',']) => DecimalMark::Point,
        _ => bail!(
            "the amount `{text}` could be in thousands or have three decimals; give --decimal point or --decimal comma"
        ),
    };
    let (whole, fraction) = digits.split_once(mark.symbol()).unwrap_or((&digits, "0"));
    // Groups are of three, or of two as in India, and the last is always of three.
    let groups: Vec<&str> = whole.split(['.', ',']).collect();
    let is_grouped = groups.len() == 1
        || (groups[groups.len() - 1].len() == 3
            && groups[1..].iter().all(|group| group.len() >= 2));
    ensure!(
        is_grouped,
        "the amount `{text}` does not have `{}` as its decimal mark; --decimal says which it is",
        mark.symbol()
    );
    // An accountant marks a debit and a credit, in place of a sign.
    let side = ["DR", "CR"]
        .into_iter()
        .find(|side| around.trim_end().to_uppercase().split(' ').next_back() == Some(side));
    let around =
        if side.is_some() { &around[..around.trim_end().len() - "DR".len()] } else { &around };
    let negative = around.contains(['-', '−', '–', '(']) || side == Some("DR");
    let plain = format!("{}0{}.{fraction}", if negative { "-" } else { "" }, groups.concat());
    let sign: String =
        around.chars().filter(|c| !c.is_whitespace() && !"+-−–().,".contains(*c)).collect();
    let is_currency = sign.chars().any(|c| !c.is_ascii() || c == '$')
        || matches!(sign.len(), 0 | 3)
        || ["kr", "Fr"].contains(&sign.as_str());
    let amount = if is_currency && !digits.is_empty() { exact(&plain) } else { None };
    Ok((amount.with_context(not_a_number)?, crate::text::non_empty(&sign)))
}

/// A number, less the noise that a program leaves in `64.49999999999999`.
fn exact(number: &str) -> Option<Amount> {
    /// An amount that has more decimals than this even so is meant as it is written.
    const MOST_DECIMALS: usize = 4;
    let decimals = |text: &str| text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let is_long = decimals(number) > 2 * MOST_DECIMALS;
    let rounded =
        is_long.then(|| number.parse().ok()).flatten().map(|it| without_noise(it).to_string());
    Amount::parse(rounded.as_deref().filter(|it| decimals(it) <= MOST_DECIMALS).unwrap_or(number))
}

/// The ISO code, from what a column or flag states and what is written with the amount.
pub(super) fn currency(stated: Option<&str>, written: Option<&str>) -> Result<Option<String>> {
    let code = |sign: &str| {
        let sign = sign.trim().to_uppercase();
        let known =
            SIGNS.iter().find(|(known, _)| *known == sign).map(|(_, code)| (*code).to_owned());
        known.or_else(|| {
            (sign.len() >= 3 && sign.bytes().all(|byte| byte.is_ascii_alphanumeric()))
                .then_some(sign)
        })
    };
    match (stated.and_then(code), written.and_then(code), stated.or(written)) {
        (Some(stated), Some(written), _) if stated != written => {
            bail!("the amount is in {written}, and the currency is given as {stated}")
        }
        (None, None, Some(sign)) => bail!(
            "`{sign}` does not stand for one currency; name the one that is meant, as in --currency USD"
        ),
        (stated, written, _) => Ok(stated.or(written)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn amount(text: &str, mark: Option<DecimalMark>) -> Result<String> {
        Ok(read(&Cell::text(text), mark)?.0.normal())
    }

    #[test]
    fn clear_spellings_need_no_flag() {
        for (text, expected) in [
            ("1.234,50 €", "1234.5"),
            ("$1,234.50", "1234.5"),
            ("1 234,5", "1234.5"),
            ("CHF 1'234.50", "1234.5"),
            ("(64.50)", "-64.5"),
            ("64,50-", "-64.5"),
            ("1,234,567", "1234567"),
            ("0,125", "0.125"),
            (".5", "0.5"),
            ("12,34,567.00", "1234567"),
            ("6.45E+1", "64.5"),
            ("64.49999999999999", "64.5"),
            ("0.123456789012", "0.123456789012"),
            ("64.50 DR", "-64.5"),
            ("EUR 64.50 CR", "64.5"),
            ("64.50 IDR", "64.5"),
        ] {
            assert_eq!(amount(text, None).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn nothing_is_guessed() {
        assert!(amount("1,234", None).unwrap_err().to_string().contains("--decimal"));
        assert_eq!(amount("1,234", Some(DecimalMark::Comma)).unwrap(), "1.234");
        assert_eq!(amount("1,234", Some(DecimalMark::Point)).unwrap(), "1234");
        for (text, mark) in [
            ("64,50", Some(DecimalMark::Point)),
            ("12k", None),
            ("5%", None),
            ("1-2", None),
            ("abc", None),
        ] {
            assert!(amount(text, mark).is_err(), "{text}");
        }
    }
}
