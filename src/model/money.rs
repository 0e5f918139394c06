//! Amounts, which are decimal and keep their digits.

use std::fmt;

use rust_decimal::Decimal;
use serde::{Deserialize, Serialize};

/// A decimal number, in whole units of its currency.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
)]
#[serde(into = "String", try_from = "String")]
#[schemars(with = "String")]
pub struct Amount(Decimal);

/// ISO 4217 currencies whose minor unit is not a hundredth.
const NO_DECIMALS: &str = "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF";
const THREE_DECIMALS: &str = "BHD IQD JOD KWD LYD OMR TND";
const FOUR_DECIMALS: &str = "CLF UYW";

pub fn minor_digits(currency: Option<&str>) -> u32 {
    let among =
        |list: &str| currency.is_some_and(|code| list.split(' ').any(|listed| listed == code));
    let unusual = [(NO_DECIMALS, 0), (THREE_DECIMALS, 3), (FOUR_DECIMALS, 4)];
    unusual.into_iter().find(|(list, _)| among(list)).map_or(2, |(_, digits)| digits)
}

impl Amount {
    /// Reads a number as programs write it. `None` rather than a rounded value.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.contains('_') {
            return None;
        }
        Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text)).ok().map(Self)
    }

    /// Converts from cents, or whatever the currency's minor unit is.
    pub fn in_whole_units(self, currency: Option<&str>) -> Self {
        self.shifted(minor_digits(currency))
    }

    /// With its decimal point moved `digits` places to the left.
    pub fn shifted(self, digits: u32) -> Self {
        Self(self.0 * Decimal::new(1, digits.min(Decimal::MAX_SCALE)))
    }

    /// Whether it was written without a decimal point, as a count of minor units always is.
    pub fn is_integer(self) -> bool {
        self.0.scale() == 0
    }

    /// Written with as many decimals as the currency has, and more if it needs them.
    pub fn padded(self, currency: Option<&str>) -> Self {
        let mut number = self.0.normalize();
        number.rescale(number.scale().max(minor_digits(currency)));
        Self(number)
    }

    /// The amount without trailing zeros, so that equal amounts are spelt alike.
    pub fn normal(self) -> String {
        self.0.normalize().to_string()
    }

    /// The absolute value. Amounts are compared by it, since ledgers differ on which direction is
    /// negative.
    pub fn size(self) -> Self {
        Self(self.0.abs())
    }

    pub fn is_negative(self) -> bool {
        self.0 < Decimal::ZERO
    }

    pub fn negated(self) -> Self {
        Self(-self.0)
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        self.plus(other.negated())
    }

    /// `49.90 EUR`.
    pub fn with(self, currency: Option<&str>) -> String {
        let amount = self.padded(currency);
        currency.map_or_else(|| amount.to_string(), |code| format!("{amount} {code}"))
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl From<Amount> for String {
    fn from(amount: Amount) -> Self {
        amount.to_string()
    }
}

impl TryFrom<String> for Amount {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Self::parse(&text).ok_or_else(|| format!("`{text}` is not an amount"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_padded_and_never_rounded() {
        let shown = |text, currency| Amount::parse(text).unwrap().with(Some(currency));
        assert_eq!(shown("49.9", "EUR"), "49.90 EUR");
        assert_eq!(shown("0.12345", "EUR"), "0.12345 EUR");
        assert_eq!(shown("5000.0", "JPY"), "5000 JPY");
        assert_eq!(shown("9007199254740993", "KWD"), "9007199254740993.000 KWD");
        assert_eq!(Amount::parse("NaN"), None);
    }
}
