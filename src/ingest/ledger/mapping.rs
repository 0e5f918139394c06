//! Finds a sheet's header, and which of its columns holds what.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::amounts::is_currency_code;
use super::columns::{Column, meaning, plain, speaks_of_money};
use super::layouts::{self, Known};
use super::options::{Options, is_named};
use super::row::{Cell, Row, Sheet};
use super::states;
use crate::analysis::Lexicon;
use crate::model::differ;
use crate::text::{nearest, words};

/// The fields that a vendor's layout may have under the merchant's own headers.
const MERCHANTS_OWN: [Column; 3] = [Column::Subject, Column::CorrelationId, Column::Key];
/// The headers that a message lists.
const MOST_LISTED: usize = 40;
const AMOUNTS: [Column; 3] = [Column::Amount, Column::Debit, Column::Credit];

/// Where a sheet's header is, and which of its columns holds what.
pub(super) struct Mapping {
    /// An index into the sheet's first rows.
    pub header: usize,
    pub headers: Vec<String>,
    pub known: Option<Known>,
    /// For each field, the columns that may give it, in the order in which they are tried. `None`
    /// for one that a layout names and this file lacks.
    places: BTreeMap<Column, Vec<Option<usize>>>,
}

/// Whether a header is a usual one, one of a vendor's, or one that the user has named.
pub(super) fn means_something(header: &str, options: &Options) -> bool {
    meaning(header).is_some() || layouts::reads(header) || options.names(header)
}

/// How many of a row's cells are such headers.
pub(super) fn recognised(row: &Row, options: &Options) -> usize {
    row.cells.iter().filter(|cell| means_something(&cell.text, options)).count()
}

impl Mapping {
    pub fn find(sheet: &Sheet, options: &Options) -> Result<Self> {
        let (known, header) = layouts::recognise(sheet).unzip();
        let most_like_one = || {
            let rows = sheet.head.iter().enumerate().rev();
            rows.max_by_key(|(_, row)| (recognised(row, options), row.filled() > 1))
                .map(|(at, _)| at)
        };
        let header = header.or_else(most_like_one).context("it is empty")?;
        let headers = sheet.head[header].cells.iter().map(|cell| cell.text.clone()).collect();
        let mut mapping = Self { header, headers, known, places: BTreeMap::new() };
        if sheet.is_empty_list {
            return Ok(mapping);
        }
        let given = mapping.given(options)?;
        match known {
            Some(known) => mapping.follow(known),
            None => mapping.guess(&given, &sheet.head[header + 1..])?,
        }
        if AMOUNTS.iter().any(|column| given.contains_key(column)) {
            AMOUNTS.iter().for_each(|column| _ = mapping.places.remove(column));
            // The currency of the amount that is always there, and not of one that may be.
            mapping
                .places
                .entry(Column::Currency)
                .and_modify(|it| _ = it.drain(..it.len().saturating_sub(1)));
        }
        mapping.places.extend(given);
        if known.is_none() {
            mapping.check(sheet, options)?;
        }
        Ok(mapping)
    }

    /// The columns that the user has named.
    fn given(&self, options: &Options) -> Result<BTreeMap<Column, Vec<Option<usize>>>> {
        let place = |&(column, named): &(Column, &str)| {
            let place = self.headers.iter().position(|header| is_named(header, named));
            let near = nearest(named, self.named()).unwrap_or_default();
            ensure!(
                place.is_some() || named.is_empty(),
                "it has no column `{named}`; did you mean `{near}`?"
            );
            Ok((column, vec![place]))
        };
        options.map.iter().map(place).collect()
    }

    fn follow(&mut self, (vendor, layout): Known) {
        for (&column, named) in &layout.columns {
            self.places.insert(column, named.iter().map(|it| self.place_of(it)).collect());
        }
        let mut own = Vec::new();
        for (place, header) in
            self.headers.iter().enumerate().filter(|(place, _)| !self.is_used(*place))
        {
            let key = vendor.metadata_key(header);
            let meant = meaning(key.as_ref().unwrap_or(header))
                .filter(|(column, _)| MERCHANTS_OWN.contains(column));
            let is_free = key.is_some()
                || meant.is_some_and(|(column, _)| !layout.columns.contains_key(&column));
            // Any other value of the merchant's may be what a trace calls its subject.
            own.extend(is_free.then(|| (meant.unwrap_or((Column::References, 0)), place)));
        }
        own.sort_unstable();
        for ((column, _), place) in own {
            self.places.entry(column).or_default().push(Some(place));
        }
    }

    /// By the usual headers.
    fn guess(&mut self, given: &BTreeMap<Column, Vec<Option<usize>>>, rows: &[Row]) -> Result<()> {
        let free = self
            .headers
            .iter()
            .enumerate()
            .filter(|(at, _)| !given.values().any(|it| it == &[Some(*at)]));
        let mut fitting =
            Vec::from_iter(free.filter_map(|(place, header)| Some((meaning(header)?, place))));
        fitting.sort_unstable();
        let mut others = Vec::new();
        for same in fitting.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let column = same[0].0.0;
            let mut places = same.iter().map(|&(_, place)| Some(place));
            if [Column::References, Column::Description].contains(&column) {
                self.places.insert(column, places.collect());
                continue;
            } else if let [(best, a), rest @ ..] = same
                && let Some((_, b)) = rest
                    .iter()
                    .find(|(other, b)| other == best || self.is_rival(column, [*a, *b], rows))
                && !given.contains_key(&column)
            {
                bail!(
                    "both `{}` and `{}` could be the {column}; --map {column}=HEADER names the right one",
                    self.headers[*a],
                    self.headers[*b]
                );
            }
            if !given.contains_key(&column) {
                let best = places.next();
                let says_made = |place: &Option<usize>| {
                    column == Column::Time
                        && place
                            .is_some_and(|place| plain(&self.headers[place]).starts_with("creat"))
                };
                let made = places.clone().find(says_made);
                self.places.insert(column, best.into_iter().chain(made).collect());
            }
            others.extend(places.filter(|_| [Column::Id, Column::Subject].contains(&column)));
        }
        self.places.entry(Column::References).or_default().extend(others);
        if self.has(Column::Amount) {
            [Column::Debit, Column::Credit]
                .iter()
                .for_each(|column| _ = self.places.remove(column));
        }
        Ok(())
    }

    /// Whether the second of two columns is plainly of one kind of entry, as `Refund Amount` is
    /// beside `Amount`, and says something else.
    fn is_rival(&self, column: Column, places: [usize; 2], rows: &[Row]) -> bool {
        let is_of_a_kind = |place: usize| matches!(&words(&self.headers[place])[..], [of, _] if Lexicon::default().names_a_kind(of));
        let disagree = |row: &Row| {
            let [a, b] = places.map(|place| row.cells.get(place).filter(|it| !it.text.is_empty()));
            a.zip(b).is_some_and(|(a, b)| match column {
                Column::State => differ(&states::usual(&a.text), &states::usual(&b.text)),
                _ => a.text != b.text,
            })
        };
        [Column::Amount, Column::State].contains(&column)
            && is_of_a_kind(places[1])
            && rows.iter().any(disagree)
    }

    /// Fails if a file with no column for the state seems to say that a row has failed.
    pub fn check_no_failure(&self, row: &Row) -> Result<()> {
        if self.known.is_some() || self.places.contains_key(&Column::State) {
            return Ok(());
        }
        for (place, cell) in row.cells.iter().enumerate().take(self.headers.len()) {
            let header = &self.headers[place];
            ensure!(
                !states::tells_of_failure(header, &cell.text) || self.is_used(place),
                "{}: no column is known to be the state, and `{header}` says `{}`; name it with --map state=HEADER, \
                 or say that there is none with --map state=",
                row.place,
                cell.text
            );
        }
        Ok(())
    }

    fn check(&self, sheet: &Sheet, options: &Options) -> Result<()> {
        let listed = format!(
            "its headers are {}",
            Vec::from_iter(self.named().take(MOST_LISTED)).join(", ")
        );
        ensure!(
            [Column::Id, Column::Subject, Column::Key, Column::CorrelationId]
                .into_iter()
                .any(|it| self.has(it)),
            "no column is an entry's id, subject, idempotency key or correlation id ({listed}); name one, as in --map id=HEADER"
        );
        ensure!(
            self.has(Column::Kind) || options.given.kind.is_some(),
            "no column says what kind each entry is ({listed}); give --map kind=HEADER, or one for all, as in --kind refund"
        );
        if self.has_amount() || self.places.contains_key(&Column::Amount) {
            return Ok(());
        }
        // An amount under a header that we do not know must not pass for no amount at all.
        let rows = &sheet.head[self.header + 1..];
        let has_money =
            |place: usize| rows.iter().filter_map(|row| row.cells.get(place)).any(looks_like_money);
        let mut unread = self.unread().filter(|&(_, header)| meaning(header).is_none()).peekable();
        let first = unread.peek().copied().filter(|_| self.has(Column::Currency));
        if let Some((_, header)) =
            unread.find(|&(place, header)| speaks_of_money(header) || has_money(place)).or(first)
        {
            bail!(
                "{}: no column is known to be the amount, and `{header}` may be it ({listed}); name it with --map amount=HEADER, \
                 or with --map debit=HEADER and --map credit=HEADER. If there is none, say so with --map amount=",
                sheet.head[self.header].place
            );
        }
        Ok(())
    }

    fn named(&self) -> impl Iterator<Item = &str> {
        self.headers.iter().map(String::as_str).filter(|header| !header.is_empty())
    }

    pub fn place_of(&self, header: &str) -> Option<usize> {
        self.headers.iter().position(|own| plain(own) == plain(header))
    }

    fn is_used(&self, place: usize) -> bool {
        self.places.values().any(|places| places.contains(&Some(place)))
    }

    /// The columns from which nothing is read, each with its header.
    pub fn unread(&self) -> impl Iterator<Item = (usize, &str)> {
        let headers = self.headers.iter().map(String::as_str).enumerate();
        headers.filter(|&(place, header)| !header.is_empty() && !self.is_used(place))
    }

    /// The headers of the columns that may give a field.
    pub fn headers_of(&self, column: Column) -> impl Iterator<Item = &str> {
        self.places
            .get(&column)
            .into_iter()
            .flatten()
            .flatten()
            .map(|&place| self.headers[place].as_str())
    }

    pub fn has(&self, column: Column) -> bool {
        self.headers_of(column).next().is_some()
    }

    pub fn has_amount(&self) -> bool {
        AMOUNTS.iter().any(|&column| self.has(column))
    }

    /// The cell of the column that is tried in the `nth` place. `None` if it is empty.
    pub fn nth_cell<'r>(&self, row: &'r Row, column: Column, nth: usize) -> Option<&'r Cell> {
        row.cells.get((*self.places.get(&column)?.get(nth)?)?).filter(|cell| !cell.text.is_empty())
    }

    /// How many columns are tried for the amount.
    pub fn amount_choices(&self) -> usize {
        AMOUNTS
            .iter()
            .filter_map(|column| self.places.get(column))
            .map(Vec::len)
            .max()
            .unwrap_or_default()
    }

    /// The cells that give a field, but for empty ones.
    pub fn cells<'r>(&self, row: &'r Row, column: Column) -> impl Iterator<Item = &'r Cell> {
        let places = self.places.get(&column).into_iter().flatten().flatten();
        places.filter_map(|&place| row.cells.get(place)).filter(|cell| !cell.text.is_empty())
    }

    pub fn cell<'r>(&self, row: &'r Row, column: Column) -> Option<&'r Cell> {
        self.cells(row, column).next()
    }

    fn words_of_amount(&self) -> Vec<String> {
        AMOUNTS
            .iter()
            .find_map(|&column| self.headers_of(column).next())
            .map(words)
            .unwrap_or_default()
    }

    /// As the amount's header says, in `Amount (EUR)`.
    pub fn currency(&self) -> Option<String> {
        self.words_of_amount()
            .iter()
            .skip(1)
            .map(|word| word.to_uppercase())
            .find(|word| is_currency_code(word))
    }

    /// As the layout says, or the amount's header, in `amount_cents`.
    pub fn is_in_minor_units(&self) -> bool {
        let is_unit = |word: &String| ["cents", "cent", "minor", "pence"].contains(&word.as_str());
        self.known.is_some_and(|(_, layout)| layout.minor_units)
            || self.words_of_amount().iter().any(is_unit)
    }

    /// As the time's header says, in `Created (UTC)`.
    pub fn is_in_utc(&self) -> bool {
        let headers =
            [Column::Time, Column::Date].into_iter().filter_map(|it| self.headers_of(it).next());
        headers.flat_map(words).any(|word| word == "utc")
    }
}

/// Whether a cell has a number with two decimals.
fn looks_like_money(cell: &Cell) -> bool {
    let digits = cell.text.trim_matches(|c: char| !c.is_alphanumeric());
    digits.rsplit_once(['.', ',']).is_some_and(|(whole, cents)| {
        let mark = digits.as_bytes()[whole.len()];
        cents.len() == 2
            && cents.bytes().all(|byte| byte.is_ascii_digit())
            && whole
                .bytes()
                .all(|byte| byte != mark && (byte.is_ascii_digit() || b".,' ".contains(&byte)))
    })
}
