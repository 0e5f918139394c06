//! Gathers a file's entries, with what must be known of them all: their kinds, their times, and
//! what the user should be told.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use prost::Message;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::spool::Spool;
use crate::analysis::ledgers::names;
use crate::chain::format::LedgerRow;
use crate::chain::format::ledger_row::Role;
use crate::config::limits;
use crate::mask::Masker;
use crate::text::Time;

/// The references that are kept of one row.
const MOST_REFERENCES: usize = 8;

/// How a file was understood.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Format {
    /// That of its layout. Empty, like the vendor, for a file that is read by the usual headers.
    pub name: String,
    pub vendor: String,
    /// Each field that it has, with the headers that give it.
    pub fields: Vec<(String, Vec<String>)>,
    pub unread: Vec<String>,
    pub is_in_minor_units: bool,
    /// The layout, a header or the user says what its amounts count.
    pub is_unit_known: bool,
    /// The kinds of which such a file has every entry. Empty if that is not known.
    pub complete_for: Vec<String>,
    /// How long after a request its entry may be booked, if the layout says.
    pub lag: Option<Duration>,
}

/// The entries of one kind.
pub struct KindCount {
    pub rows: u64,
    /// The place of the first.
    pub place: String,
    /// All are sums, and none is one entry.
    pub are_totals: bool,
}

/// The entries of a file so far.
#[derive(Default)]
pub struct Entries {
    pub rows: Spool<LedgerRow>,
    pub kinds: BTreeMap<String, KindCount>,
    /// Those of the oldest and the newest.
    pub times: Option<(Time, Time)>,
    /// The zones of the oldest and the newest whose times are those of a clock.
    pub zones: Option<[(Time, TimeZone); 2]>,
    /// What shows that the file has only a part of its ledger.
    pub sign_of_more: Option<String>,
    /// What shows that some entry of it may have been missed.
    pub sign_of_gap: Option<String>,
    /// Some amount is not a whole number, so they cannot be counts of cents.
    pub has_fractions: bool,
}

/// What the readers of all formats give their entries to.
pub(super) struct Collector<'m> {
    pub entries: Entries,
    masker: &'m Masker,
    /// Each with its first place, and how often it was given.
    notices: Vec<(String, String, u64)>,
    /// How often each thing was seen, by its hash.
    seen: FxHashMap<[u8; 16], u32>,
}

impl<'m> Collector<'m> {
    pub fn new(masker: &'m Masker) -> Self {
        Self {
            entries: Entries::default(),
            masker,
            notices: Vec::new(),
            seen: FxHashMap::default(),
        }
    }

    pub fn add(&mut self, place: &str, mut entry: LedgerRow) -> Result<()> {
        self.entries.has_fractions |= entry.amount.contains('.');
        let Entries { rows, kinds, times, .. } = &mut self.entries;
        let new = || KindCount { rows: 0, place: place.to_owned(), are_totals: true };
        let kind = kinds.entry(entry.kind.clone()).or_insert_with(new);
        kind.rows += 1;
        kind.are_totals &= entry.role() == Role::Total;
        let most = limits::LEDGER_KINDS;
        ensure!(
            kinds.len() <= most,
            "it has more than the limit of {most} kinds; --map kind=HEADER names the right column"
        );
        ensure!(
            rows.count() < limits::LEDGER_ROWS,
            "it has more than the limit of {} rows; import it in parts",
            limits::LEDGER_ROWS
        );
        if let Some(time) = Time::known(entry.time) {
            *times = Some(
                times.map_or((time, time), |(oldest, newest)| (oldest.min(time), newest.max(time))),
            );
        }
        if entry.id.is_empty() {
            entry.occurrence = self.times_seen(&entry.encode_to_vec());
        }
        self.entries.rows.push(&entry)
    }

    /// How often these bytes were given before.
    pub fn times_seen(&mut self, bytes: &[u8]) -> u32 {
        let hash = blake3::hash(bytes);
        *self
            .seen
            .entry(std::array::from_fn(|at| hash.as_bytes()[at]))
            .and_modify(|seen| *seen += 1)
            .or_insert(0)
    }

    /// Gives an entry the references in some texts. The texts themselves are not kept.
    pub fn refer<'t>(&self, entry: &mut LedgerRow, texts: impl IntoIterator<Item = &'t str>) {
        for text in texts.into_iter().filter(|text| **text != entry.id && **text != entry.subject) {
            // A card's number in groups would no longer be known for one once it is in pieces.
            let text = if text.contains(' ') { self.masker.text(text) } else { text.into() };
            for reference in names::references_in(&text) {
                let known = || [&entry.id, &entry.subject].into_iter().chain(&entry.references);
                if entry.references.len() < MOST_REFERENCES
                    && !known().any(|it| names::are_same(it, reference))
                {
                    entry.references.push(reference.to_owned());
                }
            }
        }
    }

    pub fn note_zone(&mut self, time: Time, zone: TimeZone) {
        let [oldest, newest] =
            self.entries.zones.get_or_insert_with(|| [(time, zone.clone()), (time, zone.clone())]);
        if time < oldest.0 {
            *oldest = (time, zone);
        } else if time > newest.0 {
            *newest = (time, zone);
        }
    }

    /// A notice is told once, with its first place, if it has one.
    pub fn notice(&mut self, place: &str, text: &str) {
        match self.notices.iter_mut().find(|(known, ..)| known == text) {
            Some((.., times)) => *times += 1,
            None => self.notices.push((text.to_owned(), place.to_owned(), 1)),
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = String> {
        self.notices.iter().map(|(text, place, times)| match times {
            _ if place.is_empty() => text.clone(),
            1 => format!("{place}: {text}"),
            _ => format!("{place} and {} more: {text}", times - 1),
        })
    }
}
