//! The layouts of vendors' exports. They are data, in `layouts/`, and are told by their headers.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::columns::{Column, folded, plain};
use super::row::{Row, Sheet};
use crate::config::{Age, DateOrder};
use crate::model::State;
use crate::text::{fits, words};

static VENDORS: LazyLock<[Vendor; 5]> = LazyLock::new(|| {
    [
        include_str!("layouts/adyen.toml"),
        include_str!("layouts/paypal.toml"),
        include_str!("layouts/shopify.toml"),
        include_str!("layouts/square.toml"),
        include_str!("layouts/stripe.toml"),
    ]
    .map(|text| toml::from_str(text).expect("the built-in layouts are valid"))
});

/// One vendor's layouts, and the words that they share. In a pattern, `*` stands for any text,
/// and case is ignored.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Vendor {
    /// As its API pack has it.
    pub name: String,
    /// The first that has a pattern for a row's word counts. Any other word is its own kind.
    pub kinds: Vec<KindRule>,
    /// Patterns for its words for states, where they are not the usual ones.
    pub states: BTreeMap<State, Vec<String>>,
    /// Patterns for the ids of each kind, where a column may give that of something else.
    pub ids: BTreeMap<String, Vec<String>>,
    /// Patterns for the headers of the merchant's own data. `*` stands for the key.
    pub metadata: Vec<String>,
    #[serde(rename = "layout")]
    layouts: Vec<Layout>,
}

/// What some of a vendor's words for a kind of entry mean.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct KindRule {
    words: Vec<String>,
    /// Absent if such a row is no entry, and is passed over.
    pub kind: Option<String>,
    /// The kind instead, if the money came in.
    pub incoming: Option<String>,
    /// The row says that an earlier entry of that kind has ended in this state.
    pub corrects_to: Option<State>,
    /// The state of the row's own entry, where the word says it.
    pub state: Option<State>,
}

/// One export or API list.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Layout {
    pub name: String,
    /// A file has this layout if it has all these headers. `a|b` is either.
    headers: Vec<String>,
    /// And if its first row fits these patterns, by header.
    when: BTreeMap<String, String>,
    /// An API's answer with no entries has this layout if its members fit these patterns.
    when_empty: BTreeMap<String, String>,
    /// The headers of each field. The first that is filled counts, and of `references` and
    /// `description` all do. An amount goes with the currency at the same index.
    pub columns: BTreeMap<Column, Vec<String>>,
    /// Kinds for which only the first column of amounts will do, since the others are less the fees.
    pub gross_for: Vec<String>,
    /// The kind of all its rows.
    pub kind: Option<String>,
    pub minor_units: bool,
    pub date_order: Option<DateOrder>,
    /// Rows that fit one of these patterns, by header, are no entries.
    pub skip: BTreeMap<String, Vec<String>>,
    /// The kinds of which it has every entry, unless it was filtered. It may lack any other.
    pub complete_for: Vec<String>,
    /// How long after a request its entry may be booked.
    pub lag: Option<Age>,
}

/// A layout with its vendor.
pub(super) type Known = (&'static Vendor, &'static Layout);

fn all() -> impl Iterator<Item = Known> {
    VENDORS.iter().flat_map(|vendor| vendor.layouts.iter().map(move |layout| (vendor, layout)))
}

pub(super) fn fits_any(patterns: &[String], text: &str) -> bool {
    let text = folded(text);
    patterns.iter().any(|pattern| fits(pattern, &text))
}

/// The layout that a sheet has, and the index of its header. The first that fits counts.
pub(super) fn recognise(sheet: &Sheet) -> Option<(Known, usize)> {
    let in_envelope = |(member, pattern): (&String, &String)| {
        sheet
            .envelope
            .get(member)
            .and_then(|it| it.as_str())
            .is_some_and(|text| fits(pattern, text))
    };
    let when_empty = |(_, layout): &Known| {
        !layout.when_empty.is_empty() && layout.when_empty.iter().all(in_envelope)
    };
    let by_header = sheet.head.iter().enumerate().find_map(|(at, row)| {
        let headers = Vec::from_iter(row.cells.iter().map(|cell| plain(&cell.text)));
        all()
            .find(|(_, layout)| layout.fits(&headers, sheet.head.get(at + 1)))
            .map(|known| (known, at))
    });
    by_header.or_else(|| Some((all().find(when_empty).filter(|_| sheet.head.len() == 1)?, 0)))
}

/// Whether some layout reads the column with this header.
pub(super) fn reads(header: &str) -> bool {
    static READ: LazyLock<Vec<String>> = LazyLock::new(|| {
        let named = all().flat_map(|(_, it)| {
            it.columns.values().flatten().chain(it.when.keys()).chain(&it.headers)
        });
        let mut read = Vec::from_iter(named.flat_map(|it| it.split('|')).map(plain));
        read.sort();
        read
    });
    READ.binary_search(&plain(header)).is_ok()
}

impl Layout {
    fn fits(&self, headers: &[String], first: Option<&Row>) -> bool {
        let place = |either: &str| {
            either.split('|').find_map(|it| headers.iter().position(|own| *own == plain(it)))
        };
        let holds = |(header, pattern): (&String, &String)| {
            let cell = place(header).and_then(|at| first?.cells.get(at));
            cell.is_some_and(|cell| {
                pattern.split('|').any(|it| fits(it, &cell.text.to_lowercase()))
            })
        };
        self.headers.iter().all(|header| place(header).is_some()) && self.when.iter().all(holds)
    }
}

impl Vendor {
    pub fn kind_rule(&self, word: &str) -> Option<&KindRule> {
        self.kinds.iter().find(|rule| fits_any(&rule.words, word))
    }

    pub fn state(&self, word: &str) -> Option<State> {
        self.states.iter().find(|(_, words)| fits_any(words, word)).map(|(state, _)| *state)
    }

    /// The merchant's own key, if a header is for such data.
    pub fn metadata_key(&self, header: &str) -> Option<String> {
        let header = words(&folded(header)).join(" ");
        self.metadata.iter().find_map(|pattern| {
            let (before, after) = pattern.split_once('*')?;
            let [before, after] = [before, after].map(|part| words(part).join(" "));
            Some(header.strip_prefix(&before)?.strip_suffix(&after)?.trim().to_owned())
        })
    }
}
