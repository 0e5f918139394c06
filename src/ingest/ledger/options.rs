//! The user's instructions for reading a ledger file, checked.

use anyhow::{Context, Result, anyhow, ensure};
use jiff::tz::TimeZone;

use super::columns::{Column, plain};
use crate::analysis::normal_kind;
use crate::config::RowSettings;
use crate::model::State;

/// [`RowSettings`], with the values that name something looked up.
pub struct Options<'s> {
    pub(super) given: &'s RowSettings,
    /// Columns by their headers. An empty header says that the file has no such column.
    pub(super) map: Vec<(Column, &'s str)>,
    /// By the word as it is compared.
    pub(super) states: Vec<(String, State)>,
    pub(super) time_zone: Option<TimeZone>,
    pub(super) encoding: Option<&'static encoding_rs::Encoding>,
}

impl<'s> Options<'s> {
    pub fn new(given: &'s RowSettings) -> Result<Self> {
        let column = |(field, header): (&String, &'s String)| {
            Ok((field.trim().parse().map_err(|cause: String| anyhow!(cause))?, header.as_str()))
        };
        let state = |(word, name): (&String, &String)| {
            let state = State::ALL.iter().find(|state| state.name() == name);
            let why = || {
                format!(
                    "`{name}` is no state; they are committed, rejected, reversed, pending and unknown"
                )
            };
            Ok((plain(word), *state.with_context(why)?))
        };
        let zone = |name: &String| {
            TimeZone::get(name)
                .map_err(|_| anyhow!("`{name}` is not a time zone such as Europe/Berlin"))
        };
        let encoding = |name: &String| {
            encoding_rs::Encoding::for_label(name.as_bytes())
                .with_context(|| format!("`{name}` is not the name of an encoding"))
        };
        ensure!(
            given.kind_word.values().all(|kind| !kind.trim().is_empty()),
            "a kind cannot be empty"
        );
        Ok(Self {
            given,
            map: given.map.iter().map(column).collect::<Result<_>>()?,
            states: given.state.iter().map(state).collect::<Result<_>>()?,
            time_zone: given.time_zone.as_ref().map(zone).transpose()?,
            encoding: given.encoding.as_ref().map(encoding).transpose()?,
        })
    }

    /// The kind that the user says a word means.
    pub(super) fn kind_of(&self, written: &str) -> Option<String> {
        let given = self.given.kind_word.iter().find(|(word, _)| plain(word) == plain(written));
        given.map(|(_, kind)| normal_kind(kind))
    }

    /// Whether the user has named a header.
    pub(super) fn names(&self, header: &str) -> bool {
        self.map.iter().any(|(_, named)| is_named(header, named))
    }
}

pub(super) fn is_named(header: &str, named: &str) -> bool {
    !named.is_empty()
        && (header == named || (!plain(named).is_empty() && plain(header) == plain(named)))
}
