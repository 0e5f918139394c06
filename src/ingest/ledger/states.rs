//! The words that ledgers have for an entry's state.

use anyhow::{Result, bail};

use super::columns::plain;
use super::layouts::Vendor;
use super::options::Options;
use crate::analysis::ledgers::kinds;
use crate::model::State;
use crate::text::words;

const STATES: &[(State, &str)] = &[
    (
        State::Committed,
        "committed replayed posted settled succeeded success successful complete completed paid booked confirmed \
         captured processed cleared done ok executed refunded charged issued gebucht erfolgreich",
    ),
    (
        State::Rejected,
        "rejected failed failure declined denied refused error abgelehnt fehlgeschlagen",
    ),
    (
        State::Reversed,
        "reversed reversal voided void cancelled canceled rolledback chargedback storniert",
    ),
    (State::Pending, "pending processing initiated inprogress ausstehend"),
    (State::Unknown, "unknown"),
];

/// The user's word comes first, and then the vendor's.
pub(super) fn read(written: &str, options: &Options, vendor: Option<&Vendor>) -> Result<State> {
    let word = plain(written);
    let given = options.states.iter().find(|(given, _)| *given == word).map(|(_, state)| *state);
    match given.or_else(|| vendor?.state(written)).or_else(|| usual(written)) {
        Some(state) => Ok(state),
        None if word.is_empty() => {
            bail!("its state is empty; --state =committed says what that means")
        }
        None => bail!(
            "the state `{written}` is not known; say what it means, as in --state '{written}=committed' (or rejected, reversed, pending, unknown)"
        ),
    }
}

pub(super) fn usual(written: &str) -> Option<State> {
    let word = plain(written);
    let known = STATES.iter().find(|(_, known)| known.split(' ').any(|it| it == word));
    known.map(|(state, _)| *state)
}

/// Whether a cell says that its row was not made, as `FAILED` does, or `false` under `success`.
pub(super) fn tells_of_failure(header: &str, text: &str) -> bool {
    let is_among = |known: &str| known.split(' ').any(|word| text.eq_ignore_ascii_case(word));
    let is_headed = |known: &str| {
        words(header).last().is_some_and(|last| known.split(' ').any(|word| word == last))
    };
    (is_among("failed rejected declined denied") && !is_headed("reason note notes comment"))
        || (is_among("false no n 0") && is_headed("success successful succeeded ok"))
        || (is_among("true yes y 1") && is_headed("void voided failed cancelled canceled reversed"))
}

/// The kind of which a word such as `refund_failed` says that an entry has failed.
pub(super) fn failed_kind(written: &str) -> Option<String> {
    let is_failure =
        |word: &str| ["failed", "failure", "declined", "rejected", "returned"].contains(&word);
    match &words(written)[..] {
        [kind, failure] | [failure, kind] if is_failure(failure) => kinds::mentioned(kind),
        _ => None,
    }
}
