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
    let usual = || {
        STATES
            .iter()
            .find(|(_, known)| known.split(' ').any(|it| it == word))
            .map(|(state, _)| *state)
    };
    match given.or_else(|| vendor?.state(written)).or_else(usual) {
        Some(state) => Ok(state),
        None if word.is_empty() => {
            bail!("its state is empty; --state =committed says what that means")
        }
        None => bail!(
            "the state `{written}` is not known; say what it means, as in --state '{written}=committed' (or rejected, reversed, pending, unknown)"
        ),
    }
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
