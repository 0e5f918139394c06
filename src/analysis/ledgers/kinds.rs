//! Whether a ledger's word for a kind of entry means the same as a trace's.

use crate::analysis::lexicon::{Lexicon, Sense};
use crate::text::words;

/// The kinds of a bank statement's entries, which says only in which direction money moved.
pub const BANK_DEBIT: &str = "bank debit";
pub const BANK_CREDIT: &str = "bank credit";
/// The families whose entries always have an amount.
pub const OF_MONEY: [&str; 5] = ["refund", "charge", "transfer", "payout", "credit"];

/// Beside a kind, these make the name that of something else, as in `refund fee`.
const OTHER_THINGS: &str = "fee fees commission tax interest request requested hold authorization \
    authorisation dispute attempt failure failed reversed conversion application review release received";
/// The kinds in which a slip of the pen is looked for.
const COMMON: [&str; 7] =
    ["refund", "charge", "payment", "payout", "transfer", "reservation", "booking"];

/// The kind that moves money or stock of which a text speaks, whatever else it says.
pub fn mentioned(text: &str) -> Option<String> {
    let lexicon = Lexicon::default();
    let kind = |text: &str| lexicon.name(text).known_kind().map(str::to_owned);
    let participle = |word: &String| {
        ["ed", "d", "red"].iter().find_map(|ending| kind(word.strip_suffix(ending)?))
    };
    let words = words(text);
    // A `refund payment` is a refund, and a `credit card payment` a payment.
    let each = Vec::from_iter(words.iter().filter_map(|word| kind(word)));
    let own =
        each.iter().find(|kind| *kind == "refund").or(each.last().filter(|_| kind(text).is_some()));
    own.cloned().or_else(|| words.iter().find_map(participle))
}

/// One word for the kinds that systems use for the same thing: `Refunded` and `partial_refund` are
/// of the family `refund`. A kind that is not known is a family of its own.
pub fn family(kind: &str) -> String {
    let name = Lexicon::default().name(kind);
    let is_other_thing = |word: &String| OTHER_THINGS.split(' ').any(|other| other == word);
    let is_plain = ![BANK_DEBIT, BANK_CREDIT].contains(&kind)
        && !name.has(Sense::Reversals)
        && !name.is_reversal()
        && !words(kind).iter().any(is_other_thing);
    match mentioned(kind).filter(|_| is_plain).as_deref() {
        Some("payment" | "purchase") => "charge",
        Some("booking") => "reservation",
        Some(known) => known,
        None => kind,
    }
    .to_owned()
}

/// Whether a row of one family may be of an effect of another.
pub fn agree(row: &str, effect: &str) -> bool {
    // A payment may be one that is made or one that is taken.
    row == effect
        || (row == BANK_DEBIT && OF_MONEY.contains(&effect))
        || (row == BANK_CREDIT && effect == "charge")
}

/// The common kind of which a word seems to be a misspelling.
pub fn misspelt(kind: &str) -> Option<&'static str> {
    let name = Lexicon::default().name(kind);
    let is_a_word = mentioned(kind).is_some() || name.intent().is_some();
    COMMON.into_iter().find(|common| !is_a_word && strsim::osa_distance(common, kind) == 1)
}

/// Whether a row's word is plainly that of one kind. A `credit` or a `return` may be a refund.
pub fn is_unmistakable(kind: &str) -> bool {
    let family = family(kind);
    COMMON.contains(&family.as_str())
        || [BANK_DEBIT, BANK_CREDIT, "fee", "dispute", "hold"].contains(&family.as_str())
}

/// A looser test than [`agree`], of two kinds as they are written.
pub fn resemble(row: &str, effect: &str) -> bool {
    let meant = misspelt(row).map(str::to_owned).or_else(|| mentioned(row));
    let effect = family(effect);
    agree(&family(row), &effect) || meant.is_some_and(|meant| family(&meant) == effect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_for_one_thing_have_one_family() {
        for (expected, kinds) in [
            ("refund", "refund,refunded,payment refund,partial_refund,Rückerstattung"),
            ("charge", "charge,charged,payment,capture,credit card payment"),
            ("transfer", "transfer,transferred,wire"),
        ] {
            kinds.split(',').for_each(|kind| assert_eq!(family(kind), expected, "{kind}"));
        }
        for kind in ["refund fee", "refund_reversal", "refund request", "ticket", BANK_DEBIT] {
            assert_eq!(family(kind), kind);
        }
    }

    #[test]
    fn a_slip_is_told_from_another_word() {
        let meant = ["refnud", "refnd", "paymnt", "change", "refund", "fee"].map(misspelt);
        assert_eq!(meant, [Some("refund"), Some("refund"), Some("payment"), None, None, None]);
    }
}
