//! Finds sensitive text and replaces it: for good at ingest, and for one reader on display. No I/O.

/// A regular expression that is compiled once, from parts that are joined.
macro_rules! pattern {
    ($($part:literal)+) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!($($part),+)).expect("the pattern is valid")
        });
        &*PATTERN
    }};
}

mod cues;
mod decoded;
mod forms;
mod ids;
mod kind;
mod known;
mod labels;
mod learn;
mod named;
mod placeholder;
mod questions;
mod recipient;
mod structure;
mod tables;
#[cfg(test)]
mod tests;
mod values;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use regex::Regex;

use crate::config::Config;
use crate::text::{nearest, words};
pub use decoded::Decoded;
use ids::IdNames;
use kind::Kind;
use labels::Labels;
use placeholder::Style;
pub use placeholder::{NUMBERED_PLACEHOLDER, REMOVED_CREDENTIAL, TagKey, may_look_alike};
pub use recipient::{Clues, Recipient};

/// Is called with the place of each find in a text.
type Sink<'s> = &'s mut dyn FnMut(Range<usize>);

/// Stands for `mask.attributes` in a list of masks.
const ATTRIBUTES: &str = "attributes";

#[derive(Clone)]
pub struct Masker {
    kinds: Vec<Kind>,
    patterns: Vec<(String, Regex)>,
    /// `mask.attributes`, each as its words.
    attributes: Vec<Vec<String>>,
    style: Style,
    /// Present if what serves as an id is kept, though it looks like a secret. On display nothing
    /// is lost by hiding it, and `all` makes no exceptions.
    ids: Option<Arc<IdNames>>,
    known: known::Known,
    /// Present if the reader is a person who may see her own details.
    reader: Option<Arc<recipient::Reader>>,
}

/// Sensitive text, by its place in the original.
struct Found<'m> {
    place: Range<usize>,
    kind: &'m str,
}

impl Masker {
    /// Hides every kind. One value gets one placeholder, such as `[card 1]`, for as long as this lives.
    pub fn for_display(config: &Config) -> Result<Self> {
        let style = Style::Numbered(Arc::default());
        Ok(Self { style, ids: None, ..Self::of_kinds(config, |_| true)? })
    }

    /// Removes what `[ingest] mask` names.
    pub fn for_ingest(config: &Config) -> Result<Self> {
        Self::only(config, &config.ingest.mask, "ingest.mask")
    }

    /// Gives each card a tag, by which it can be told from others.
    pub fn tagging(self, key: TagKey) -> Self {
        Self { style: Style::Tagged(key), ..self }
    }

    /// Gives no numbers or tags, which would say that two values are the same.
    pub fn bare(self) -> Self {
        Self { style: Style::Bare, ..self }
    }

    /// Hides the kinds that a setting names.
    pub fn only(config: &Config, wanted: &[String], setting: &str) -> Result<Self> {
        let known = || {
            let own = config.mask.patterns.keys().map(String::as_str);
            own.chain(Kind::built_in().map(|kind| kind.name())).chain([ATTRIBUTES, "all"])
        };
        if let Some(unknown) = wanted.iter().find(|name| !known().any(|known| known == *name)) {
            bail!(
                "{setting} names `{unknown}`, which is no mask; did you mean `{}`? [mask] patterns adds others",
                nearest(unknown, known()).unwrap_or_default()
            );
        }
        if wanted.iter().any(|name| name == "all") {
            return Ok(Self { ids: None, ..Self::of_kinds(config, |_| true)? });
        }
        Self::of_kinds(config, |kind| wanted.iter().any(|name| name == kind))
    }

    fn of_kinds(config: &Config, wanted: impl Fn(&str) -> bool) -> Result<Self> {
        let mut patterns = Vec::new();
        for (name, pattern) in &config.mask.patterns {
            let compiled = Regex::new(pattern)
                .with_context(|| format!("mask.patterns.{name} is not a regular expression"))?;
            patterns.extend(wanted(name).then(|| (name.clone(), compiled)));
        }
        let attributes = config.mask.attributes.iter().filter(|_| wanted(ATTRIBUTES));
        Ok(Self {
            kinds: Kind::built_in().filter(|kind| wanted(kind.name())).collect(),
            patterns,
            attributes: attributes
                .map(|name| words(name))
                .filter(|name| !name.is_empty())
                .collect(),
            style: Style::Bare,
            ids: Some(Arc::new(IdNames::new(config))),
            known: known::Known::default(),
            reader: None,
        })
    }

    /// Those of its kinds whose placeholders stand in a text.
    pub fn placeholders_in<'m>(&'m self, text: &'m str) -> impl Iterator<Item = &'m str> {
        let kinds = placeholder::any().captures_iter(text).filter_map(|groups| groups.get(1));
        kinds.map(|kind| kind.as_str()).filter(|&name| {
            self.kinds.iter().any(|kind| kind.name() == name)
                || self.patterns.iter().any(|(pattern, _)| pattern == name)
                || (name == Kind::Listed.name() && !self.attributes.is_empty())
        })
    }

    /// Borrows the text if there is nothing to hide in it. JSON stays JSON.
    pub fn text<'t>(&self, text: &'t str) -> Cow<'t, str> {
        self.text_noting(text, &mut |_, _| {})
    }

    /// The same, and tells `note` each placeholder with what it stands for.
    pub fn text_noting<'t>(&self, text: &'t str, note: &mut dyn FnMut(&str, &str)) -> Cow<'t, str> {
        if self.known.is_empty() && !self.may_find_in(text) {
            return Cow::Borrowed(text);
        }
        let mut found = self.find(text);
        found.retain(|it| !self.spares(it.kind, &text[it.place.clone()]));
        if found.is_empty() {
            return Cow::Borrowed(text);
        }
        found.sort_by_key(|found| (found.place.start, std::cmp::Reverse(found.place.end)));
        found.dedup_by(|later, earlier| {
            let overlaps = later.place.start < earlier.place.end;
            if overlaps {
                earlier.place.end = earlier.place.end.max(later.place.end);
            }
            overlaps
        });
        let mut masked = String::with_capacity(text.len());
        let mut copied = 0;
        for Found { place, kind } in found {
            let quote = named::quote_for_bare_value(text, &place).unwrap_or_default();
            let placeholder =
                self.style.placeholder(kind, &Decoded::new(&text[place.clone()]).text);
            note(&placeholder, &text[place.clone()]);
            masked.extend([&text[copied..place.start], quote, &placeholder, quote]);
            copied = place.end;
        }
        Cow::Owned(masked + &text[copied..])
    }

    /// Masks a value that stands alone under a name, as in a table's column.
    pub fn field<'t>(&self, name: &str, value: &'t str) -> Cow<'t, str> {
        if self.known.is_empty() && !self.may_find_in(name) && !self.may_find_in(value) {
            return Cow::Borrowed(value);
        }
        match self.kind_under(name, value) {
            Some(kind) => self.style.placeholder(kind.name(), value).into(),
            None if self.is_id(name, value) => {
                let kinds = self.kinds.iter().copied().filter(|kind| !kind.is_never_stored());
                Self { kinds: kinds.collect(), known: known::Known::default(), ..self.clone() }
                    .text(value)
            }
            None => self.text(value),
        }
    }

    fn find<'m>(&'m self, original: &str) -> Vec<Found<'m>> {
        let decoded = Decoded::new(original);
        let text = &*decoded.text;
        let mut found = Vec::new();
        let mut add = |kind: Kind, place: Range<usize>| {
            let is_id = kind.is_never_stored() && self.serves_as_id(text, &place);
            if !place.is_empty() && !is_id {
                found.push(Found { place: decoded.original(place), kind: kind.name() });
            }
        };
        for &kind in &self.kinds {
            forms::find(kind, text, &mut |place| add(kind, place));
        }
        self.known.find(text, &mut add);
        for (kind, pattern) in &self.patterns {
            let matches = pattern.captures_iter(text).filter_map(|all| all.get(1).or(all.get(0)));
            let places = matches.filter(|matched| !matched.is_empty());
            found.extend(places.map(|it| Found { place: decoded.original(it.range()), kind }));
        }
        // A card's magnetic stripe starts with `%B`, which only looks like an escape.
        if self.kinds.contains(&Kind::Card) && original.contains("%B") {
            forms::find(Kind::Card, original, &mut |place| {
                if original[..place.start].ends_with("%B") {
                    found.push(Found { place, kind: Kind::Card.name() });
                }
            });
        }
        // On display a tag would link one reader's runs to another's, so it gives way to a number.
        if matches!(self.style, Style::Numbered(_)) {
            let tagged = placeholder::tagged().find_iter(original);
            found.extend(tagged.map(|tag| Found { place: tag.range(), kind: Kind::Card.name() }));
        }
        self.find_named(original, &mut |kind, place| {
            found.push(Found { place, kind: kind.name() })
        });
        found
    }

    /// False only if [`Self::find`] would find nothing by name or form. It is far quicker.
    fn may_find_in(&self, text: &str) -> bool {
        !self.has_cues() || (!self.kinds.is_empty() && cues::are_in(text.as_bytes()))
    }

    /// Whether all that it looks for has [`cues`].
    fn has_cues(&self) -> bool {
        self.patterns.is_empty()
            && self.attributes.is_empty()
            && self.kinds.iter().all(|kind| kind.is_never_stored())
    }

    fn serves_as_id(&self, text: &str, place: &Range<usize>) -> bool {
        let value = &text[place.clone()];
        let is_number = !values::is_security_code(value)
            && value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        self.ids.as_ref().is_some_and(|names| {
            self.known.ids.contains(value) || (is_number && names.say_id(text, place))
        })
    }

    fn is_id(&self, name: &str, value: &str) -> bool {
        let is_one_word = !value.contains(|c: char| c.is_whitespace() || "?{=".contains(c));
        self.ids.as_ref().is_some_and(|names| is_one_word && names.includes(name))
    }

    fn is_listed(&self, name: &str) -> bool {
        !self.attributes.is_empty() && {
            let name = words(name);
            self.attributes.iter().any(|listed| name.ends_with(listed))
        }
    }

    /// The kind of a value, if the name that it stands under makes it sensitive.
    fn kind_under(&self, name: &str, value: &str) -> Option<Kind> {
        if self.is_listed(name) || self.is_another_person(name, value) {
            return labels::is_present(value).then_some(Kind::Listed);
        }
        let kind = Labels::of(name).kinds_of(value).find(|kind| self.kinds.contains(kind));
        kind.filter(|kind| !self.spares(kind.name(), value))
    }
}
