//! A ledger file that was read, and the records that it becomes.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::tz::TimeZone;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::collector::{Collector, Entries, Format};
use super::options::Options;
use crate::analysis::ledgers::{UNNAMED, kinds};
use crate::analysis::normal_kind;
use crate::chain::format::{Closing, Coverage, LedgerImport, LedgerRow};
use crate::chain::{Draft, Kind};
use crate::mask::Masker;
use crate::store::Batch;
use crate::text::{Time, non_empty, words};

/// An entry's time may fall just after the end of a period in which it was asked for.
const USUAL_LAG: Duration = Duration::from_secs(60);

/// A ledger file that was read.
pub struct Ledger {
    /// The ledger's. By default it is the vendor's.
    pub name: String,
    pub file: String,
    pub format: Format,
    /// What was assumed or passed over, for the user to see.
    pub notices: Vec<String>,
    pub coverage: Option<Coverage>,
    /// Kinds that it has, or would have if there were such entries, beside those of its rows.
    pub other_kinds: Vec<String>,
    entries: Entries,
    /// The first kind that seems to be misspelt, as a sentence.
    slip: Option<String>,
}

/// One end of a period, as the user wrote it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Bound {
    pub time: Time,
    /// It is the midnight of a bare date, which is meant by the file's own clock.
    #[serde(default)]
    pub is_date: bool,
}

impl Bound {
    fn in_zone(self, zone: Option<&TimeZone>) -> Time {
        zone.filter(|_| self.is_date)
            .and_then(|zone| self.time.on_clock_of(zone))
            .unwrap_or(self.time)
    }
}

impl Ledger {
    pub(super) fn new(
        format: Format,
        entries: Entries,
        mut notices: Vec<String>,
        options: &Options,
    ) -> Self {
        let mut slip = None;
        for (kind, count) in &entries.kinds {
            let is_explained =
                options.given.kind_word.values().any(|given| normal_kind(given) == *kind);
            let family = kinds::family(kind);
            let settle = |meant| format!("--kind-word '{kind}={meant}' says that it is one");
            match (kinds::misspelt(kind), kinds::mentioned(kind)) {
                _ if is_explained => {}
                (Some(meant), _) => {
                    let sentence = format!(
                        "{}: the kind `{kind}` is nearly `{meant}`; {}, and --kind-word '{kind}={kind}' that it is not",
                        count.place,
                        settle(meant)
                    );
                    notices.push(slip.get_or_insert(sentence).clone());
                }
                // A vendor's layout has said what its words mean.
                (_, Some(meant)) if meant != *kind && format.vendor.is_empty() => {
                    notices.push(if family == kinds::family(&meant) {
                        format!("{}: the kind `{kind}` is taken for a {meant}", count.place)
                    } else {
                        format!(
                            "{}: the kind `{kind}` is not taken for a {meant}; {}",
                            count.place,
                            settle(&meant)
                        )
                    })
                }
                _ => {}
            }
        }
        notices.extend(
            entries
                .sign_of_more
                .iter()
                .chain(&entries.sign_of_gap)
                .map(|sign| format!("{sign}, so it does not count as complete")),
        );
        Self {
            name: non_empty(&format.vendor).unwrap_or(UNNAMED.to_owned()),
            file: String::new(),
            format,
            notices,
            coverage: None,
            other_kinds: options.given.kind.as_deref().map(normal_kind).into_iter().collect(),
            entries,
            slip,
        }
    }

    /// Rows that were not read from a file.
    pub fn of_rows(name: &str, file: &str, rows: Vec<LedgerRow>, masker: &Masker) -> Result<Self> {
        let mut collector = Collector::new(masker);
        rows.into_iter().try_for_each(|row| collector.add("", row))?;
        Ok(Self {
            name: name.to_owned(),
            file: file.to_owned(),
            format: Format { is_unit_known: true, ..Format::default() },
            notices: Vec::new(),
            coverage: None,
            other_kinds: Vec::new(),
            // Such a ledger has only its own runs' entries, and no other effect may be thought its.
            entries: Entries { rows: collector.entries.rows, ..Entries::default() },
            slip: None,
        })
    }

    pub fn count(&self) -> u64 {
        self.entries.rows.count()
    }

    /// Whether nothing shows if its amounts count whole units or cents.
    pub fn may_count_cents(&self) -> bool {
        !self.format.is_unit_known && !self.entries.has_fractions
    }

    /// How many rows it has of each kind.
    pub fn kind_counts(&self) -> impl Iterator<Item = (&str, u64)> {
        self.entries.kinds.iter().map(|(kind, count)| (kind.as_str(), count.rows))
    }

    /// Those of its oldest and its newest row.
    pub fn times(&self) -> Option<(Time, Time)> {
        self.entries.times
    }

    /// The kinds of which it has every entry, if it is complete.
    pub fn complete_kinds(&self) -> BTreeSet<String> {
        let own =
            self.entries.kinds.iter().filter(|(_, count)| !count.are_totals).map(|(kind, _)| kind);
        let possible = &self.format.complete_for;
        let is_possible = |kind: &&String| {
            possible.is_empty()
                || possible.iter().any(|it| kinds::family(it) == kinds::family(kind))
        };
        let mut kinds =
            BTreeSet::from_iter(own.chain(&self.other_kinds).filter(is_possible).cloned());
        // An export of one kind may have been filtered, and says nothing of the others.
        if self.entries.kinds.len() != 1 || self.format.vendor == "bank" {
            kinds.extend(possible.iter().cloned());
        }
        kinds
    }

    /// Declares it complete for a period, unless it shows that it is not.
    pub fn declare(&mut self, from: Bound, to: Bound) -> Result<()> {
        let zones =
            self.entries.zones.as_ref().map(|[(_, first), (_, last)]| (first, last)).unzip();
        let (from, to) = (from.in_zone(zones.0), to.in_zone(zones.1));
        ensure!(from < to, "--from is not before --to");
        self.declare_between(from, to, self.format.lag.unwrap_or(USUAL_LAG))?;
        if self.complete_kinds().is_empty() {
            self.notices.push(
                "it has no entries, so the period covers no kind of effect; --kind names one"
                    .to_owned(),
            );
        } else if self.entries.kinds.values().any(|count| count.are_totals) {
            self.notices.push(
                "it has only the sum of each payment's refunds, so it is not complete for refunds"
                    .to_owned(),
            );
        }
        Ok(())
    }

    /// `lag` is how long after a request its entry may be booked.
    pub fn declare_between(&mut self, from: Time, to: Time, lag: Duration) -> Result<()> {
        if let Some(sign) = &self.entries.sign_of_more {
            bail!(
                "{sign}, so it cannot be declared complete; import the whole of it, or give no period"
            );
        } else if let Some(slip) = &self.slip {
            bail!("{slip}");
        }
        let kinds = Vec::from_iter(self.complete_kinds());
        let lag = Time(0).plus(lag).0;
        self.coverage = (!kinds.is_empty() && from < to && self.entries.sign_of_gap.is_none())
            .then_some(Coverage { kinds, from: from.0, to: to.0, lag });
        Ok(())
    }

    /// The record that its new rows name as their source.
    pub fn opening(&self, masker: &Masker) -> Draft {
        let sent = LedgerImport {
            ledger: self.name.clone(),
            file: self.file.clone(),
            opening: true,
            ..LedgerImport::default()
        };
        let masked =
            LedgerImport { file: masker.field("file", &self.file).into_owned(), ..sent.clone() };
        draft(Kind::LedgerImport, &masked, &sent)
    }

    /// The record from which on its rows count. `closing` says where those are.
    pub fn closing(&self, closing: Closing, masker: &Masker) -> LedgerImport {
        let masked = |kinds: &mut dyn Iterator<Item = &String>| {
            kinds.map(|it| masker.field("kind", it).into_owned()).collect()
        };
        LedgerImport {
            ledger: self.name.clone(),
            coverage: self
                .coverage
                .clone()
                .map(|it| Coverage { kinds: masked(&mut it.kinds.iter()), ..it }),
            vendor: self.format.vendor.clone(),
            closing: Some(Closing {
                kinds: masked(&mut self.entries.kinds.keys()),
                layout: self.format.name.clone(),
                ..closing
            }),
            ..LedgerImport::default()
        }
    }

    /// Each row as it was read, and as it is stored.
    pub fn rows(
        &mut self,
        masker: &Masker,
    ) -> Result<impl Iterator<Item = Result<[LedgerRow; 2]>>> {
        // A column of cards must get the tags that the traces got; any other holds ids.
        let headers = self
            .format
            .fields
            .iter()
            .filter(|(field, _)| field == "subject")
            .flat_map(|(_, headers)| headers);
        let is_of_cards =
            |header: &&String| words(header).iter().any(|word| word == "card" || word == "pan");
        let subject = headers.take(1).find(is_of_cards).map_or("subject", String::as_str);
        let name = &self.name;
        Ok(self.entries.rows.read()?.map(move |row| {
            let mut sent = row?;
            if sent.ledger.is_empty() {
                sent.ledger.clone_from(name);
            }
            let mut row = sent.clone();
            let ids = [&mut row.id, &mut row.idempotency_key, &mut row.correlation_id]
                .into_iter()
                .chain(&mut row.references);
            let fields = [(subject, &mut row.subject), ("kind", &mut row.kind)]
                .into_iter()
                .chain(ids.map(|id| ("id", id)));
            for (field, text) in fields.filter(|(_, text)| !text.is_empty()) {
                *text = masker.field(field, text).into_owned();
            }
            Ok([sent, row])
        }))
    }

    /// Its rows in batches, each of which holds the store's lock only briefly.
    pub fn batches(&mut self, masker: &Masker) -> Result<impl Iterator<Item = Result<Batch>>> {
        const ROWS_IN_BATCH: usize = 12_288;
        const BYTES_IN_BATCH: usize = 4 * 1024 * 1024;
        let opening = self.opening(masker);
        let mut rows = self.rows(masker)?;
        let mut next = move || {
            let (mut drafts, mut bytes) = (Vec::new(), 0);
            while drafts.len() < ROWS_IN_BATCH
                && bytes < BYTES_IN_BATCH
                && let Some([sent, row]) = rows.next().transpose()?
            {
                bytes += row.encoded_len();
                drafts.push((draft(Kind::LedgerRow, &row, &sent), 0));
            }
            Ok((!drafts.is_empty()).then(|| Batch::new(vec![opening.clone()], drafts)))
        };
        Ok(std::iter::from_fn(move || next().transpose()))
    }
}

fn draft<M: Message + PartialEq>(kind: Kind, masked: &M, sent: &M) -> Draft {
    let unmasked = (masked != sent).then(|| sent.encode_to_vec().into());
    Draft { unmasked, ..Draft::of(kind, masked) }
}
