//! Reads a run or a span for the values that its names, sentences and questions give away.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use serde_json::{Map, Value as Json};

use super::known::Known;
use super::labels::{self, ACTORS, Labels, PEOPLE};
use super::questions::Question;
use super::{Decoded, Kind, Masker, forms, ids, placeholder, tables, values};
use crate::text::{json, singular, words};

/// Values of one run that are looked for elsewhere in it.
const MOST_VALUES: usize = 10_000;
/// A longer value is hardly repeated.
const VALUE_BYTES: usize = 1024;
/// JSON inside a string inside JSON, and so on.
const MOST_QUOTINGS: usize = 4;
/// Messages that lost something at ingest, and are compared with the others.
const MOST_TEMPLATES: usize = 64;

/// Last words of the names under which a message's text stands.
const MESSAGE_NAMES: [&str; 8] =
    ["content", "text", "value", "prompt", "completion", "message", "input", "output"];

impl Masker {
    /// A mask with the same placeholders that also hides, wherever they stand, the values that
    /// `data` gives away, and a `digest` that would confirm a guess.
    pub fn knowing(&self, data: &Json, digest: Option<&str>) -> Self {
        let mut learner = Learner::new(self);
        learner.read("", data, 0);
        learner.values.extend(self.other_users_in(data).into_iter().map(|id| (id, Kind::Listed)));
        learner.values.extend(digest.map(|digest| (digest.to_owned(), Kind::Listed)));
        learner.finish()
    }
}

/// Collects the sensitive values and the ids of one run or span, while that is read.
pub(super) struct Learner<'m> {
    masker: &'m Masker,
    values: BTreeMap<String, Kind>,
    ids: HashSet<String>,
    /// Short numbers that serve as an id or an amount. A postal code may be the same by chance.
    figures: HashSet<String>,
    /// Values of one word with no sign of a secret, each after its name.
    plain_words: Vec<(String, String)>,
    /// What the last message asked for.
    question: Option<Question>,
    /// Each text is read once, though a conversation repeats it in every call. With what it asks.
    seen: BTreeMap<String, Option<Question>>,
}

impl<'m> Learner<'m> {
    pub fn new(masker: &'m Masker) -> Self {
        Self {
            masker,
            values: BTreeMap::new(),
            ids: HashSet::new(),
            figures: HashSet::new(),
            plain_words: Vec::new(),
            question: None,
            seen: BTreeMap::new(),
        }
    }

    pub fn finish(mut self) -> Masker {
        self.compare_with_what_ingest_masked();
        let repeated =
            self.plain_words.into_iter().filter(|(_, word)| self.values.contains_key(word));
        self.ids.extend(
            repeated.filter(|(name, word)| self.masker.is_id(name, word)).map(|(_, word)| word),
        );
        self.values.retain(|value, kind| {
            !(self.ids.contains(value) || (*kind == Kind::Address && self.figures.contains(value)))
        });
        Masker { known: Known::new(self.values, self.ids), ..self.masker.clone() }
    }

    pub fn awaits_an_answer(&self) -> bool {
        self.question.is_some()
    }

    /// Reads a value that stands under `name`, inside `quotings` strings.
    pub fn read(&mut self, name: &str, data: &Json, quotings: usize) {
        match data {
            Json::Array(items) => {
                // A header, as HTTP libraries list them.
                if let [Json::String(label), value] = &items[..] {
                    self.read_labelled(label, value);
                }
                items.iter().for_each(|item| self.read(name, item, quotings));
            }
            Json::Object(members) => {
                self.read_object(name, members);
                self.read_pairs(members);
                let is_card = is_card(members, self.masker);
                for (member_name, member) in members {
                    self.read(&full_name(name, member_name, is_card), member, quotings);
                }
            }
            Json::String(text) => {
                match json::structure(text).filter(|_| quotings < MOST_QUOTINGS) {
                    Some(inner) => self.read(name, &inner, quotings + 1),
                    None => self.read_text(name, text),
                }
            }
            Json::Number(number) => self.read_text(name, number.as_str()),
            Json::Null | Json::Bool(_) => {}
        }
    }

    /// Reads a value whose label stands apart from it, and so is hidden only by being known.
    fn read_labelled(&mut self, label: &str, value: &Json) {
        let Some(value) = json::scalar(value) else { return };
        if self.masker.may_find_in(label) || self.masker.may_find_in(&value) {
            match self.masker.kind_under(label, &value) {
                Some(kind @ Kind::Cvv) => self.insert(kind, &value),
                Some(kind) => self.keep(kind, &value),
                None if self.masker.is_id(label, &value) => self.keep_ids(&value, |_| true),
                None => {}
            }
        }
    }

    /// Reads `{"name": "DB_PASSWORD", "value": …}`, a browser's `{"selector": "#password", "text": …}`,
    /// and `{"columns": […], "rows": […]}`.
    fn read_pairs(&mut self, members: &Map<String, Json>) {
        let among = |names: &'static [&str]| names.iter().filter_map(|name| members.get(*name));
        for label in
            among(&["name", "key", "label", "field", "type", "system", "selector", "element"])
        {
            let label = label
                .as_str()
                .unwrap_or_default()
                .trim_end_matches(" textbox")
                .trim_end_matches(" field");
            for value in among(&["value", "text", "number"]) {
                self.read_labelled(label, value);
            }
        }
        let list = |name| members.get(name).and_then(Json::as_array).into_iter().flatten();
        for row in list("rows").filter_map(Json::as_array) {
            for (column, cell) in list("columns").zip(row) {
                self.read_labelled(column.as_str().unwrap_or_default(), cell);
            }
        }
    }

    /// Learns from what only the object as a whole says.
    fn read_object(&mut self, name: &str, members: &Map<String, Json>) {
        if self.masker.has_cues() {
            return;
        }
        let wants = |kind| self.masker.kinds.contains(&kind);
        let is_listed = self.masker.is_listed(name);
        let is_address =
            wants(Kind::Address) && Labels::of(name).kinds().any(|it| it == Kind::Address);
        let is_name = |member: &String| member.eq_ignore_ascii_case("name");
        let is_person = wants(Kind::Name)
            && members.keys().any(is_name)
            && (is_person(name, members) || self.masker.is_another_user(members));
        for (member, value) in members {
            if is_listed {
                self.keep_all(Kind::Listed, value);
            }
            let Some(text) = value.as_str() else { continue };
            if is_person
                && is_name(member)
                && values::is_capitalised_name(text)
                && !members.contains_key("price")
            {
                self.keep(Kind::Name, text);
            }
            // A town or a country alone names nobody, and stands in many a sentence.
            if is_address && member != "description" && text.contains(|c: char| c.is_ascii_digit())
            {
                self.keep(Kind::Address, text);
            }
        }
    }

    /// A bare `name` is a person's if another of the fields is personal.
    fn read_record(&mut self, fields: &[(&str, &str)]) {
        let is_wanted = self.masker.kinds.contains(&Kind::Name);
        let name = fields.iter().find(|(label, _)| label.eq_ignore_ascii_case("name"));
        if let Some((_, name)) = name.filter(|(_, name)| is_wanted && values::is_full_name(name))
            && fields.iter().any(|(label, _)| is_personal(label))
            && fields.iter().all(|(label, _)| !label.eq_ignore_ascii_case("price"))
        {
            self.keep(Kind::Name, name);
        }
    }

    fn keep_all(&mut self, kind: Kind, data: &Json) {
        match data {
            Json::Array(items) => items.iter().for_each(|item| self.keep_all(kind, item)),
            Json::Object(members) => {
                members.values().for_each(|member| self.keep_all(kind, member))
            }
            scalar => self.keep(kind, &json::plain(scalar)),
        }
    }

    fn read_text(&mut self, name: &str, text: &str) {
        let masker = self.masker;
        if self.question.is_none() && !masker.may_find_in(text) && !masker.may_find_in(name) {
            // Most are such, and matter only if a secret turns out to be the same word.
            if !text.contains(' ') && self.plain_words.len() < MOST_VALUES {
                self.plain_words.push((name.to_owned(), text.to_owned()));
            }
            return;
        }
        let is_message =
            words(name).last().is_some_and(|last| MESSAGE_NAMES.contains(&last.as_str()));
        let question = self.question.take_if(|_| is_message);
        for (kind, place) in question.iter().flat_map(|question| question.answers(text)) {
            if masker.kinds.contains(&kind) {
                self.insert(kind, &text[place]);
            }
        }
        if masker.ids.is_none() && text.parse::<u32>().is_ok() && ids::is_id_or_figure(name) {
            self.figures.insert(text.to_owned());
        }
        match masker.kind_under(name, text) {
            Some(kind @ Kind::Cvv) if name == CARD_CODE => self.insert(kind, text),
            Some(kind) => self.keep(kind, text),
            None if masker.is_id(name, text) => self.keep_ids(text, |_| true),
            None => {}
        }
        if !masker.may_find_in(text) {
            return;
        }
        if !self.seen.contains_key(text) {
            self.read_prose(text);
            self.seen.insert(text.to_owned(), Question::in_message(text));
        }
        if is_message {
            self.question = self.seen[text].clone();
        }
    }

    fn read_prose(&mut self, text: &str) {
        let masker = self.masker;
        if let Some(names) = &masker.ids {
            self.keep_ids(text, |place| names.say_id(text, place));
        }
        masker.find_named(text, &mut |kind, place| self.keep(kind, &json::unescape(&text[place])));
        for row in tables::rows(text) {
            row.iter().for_each(|&(column, cell)| self.read_labelled(column, &cell.into()));
            self.read_record(&row);
        }
        if masker.kinds.contains(&Kind::Name) {
            tables::fields(text).windows(2).for_each(|neighbours| self.read_record(neighbours));
        }
        let decoded = Decoded::new(text);
        // The others are found by their form, wherever they stand.
        let has_a_form =
            |kind: &&Kind| matches!(kind, Kind::Card | Kind::Iban | Kind::Email | Kind::Ip);
        for &kind in masker.kinds.iter().filter(|kind| !has_a_form(kind)) {
            forms::find(kind, &decoded.text, &mut |place| self.keep(kind, &decoded.text[place]));
        }
    }

    /// Notes what looks like a secret in `text`, where `is_id` says so of its place.
    fn keep_ids(&mut self, text: &str, is_id: impl Fn(&Range<usize>) -> bool) {
        let mut keep = |place: Range<usize>| {
            if is_id(&place) && self.ids.len() < MOST_VALUES {
                self.ids.insert(text[place].to_owned());
            }
        };
        forms::find(Kind::Card, text, &mut keep);
        if !text.contains(char::is_whitespace) {
            keep(0..text.len());
        }
    }

    /// Remembers a value, unless it would turn up elsewhere by chance.
    fn keep(&mut self, kind: Kind, value: &str) {
        let is_word = value.chars().all(char::is_alphabetic);
        let is_telling = match kind {
            // Ingest would take equal amounts with it, and on display those would give it away.
            Kind::Cvv | Kind::Card => value.len() > 4,
            // `Password: required` must not hide that word everywhere.
            Kind::Credential if is_word => value.len() >= 12,
            Kind::Credential if self.masker.ids.is_some() => value.len() >= 6,
            Kind::Name | Kind::Secret => value.len() >= 2,
            _ => value.len() >= 4,
        };
        if !is_telling || value.starts_with(['{', '[']) {
            return;
        }
        self.insert(kind, value);
        let parts: Vec<&str> = match kind {
            Kind::Name => value
                .split([' ', ','])
                .filter(|part| part.len() > 2 && !part.contains('.'))
                .collect(),
            // The street, the flat or the postal code may stand alone elsewhere.
            Kind::Address => value
                .split(", ")
                .filter(|part| part.len() > 6 && part.contains(|c: char| c.is_ascii_digit()))
                .collect(),
            _ => Vec::new(),
        };
        for part in parts.into_iter().filter(|part| !part.starts_with(char::is_lowercase)) {
            self.insert(kind, part);
        }
        if kind == Kind::Name && !value.is_ascii() {
            self.insert(kind, &value.to_uppercase());
        }
        if matches!(kind, Kind::Identity | Kind::Account) {
            self.insert(kind, &value.replace([' ', '-', '.'], ""));
        }
    }

    fn insert(&mut self, kind: Kind, value: &str) {
        if labels::is_present(value)
            && value.len() <= VALUE_BYTES
            && self.values.len() < MOST_VALUES
        {
            self.values.entry(value.to_owned()).or_insert(kind);
        }
    }

    /// Ingest sees one span at a time. If it took a code from "It's 829" where the question stood
    /// beside it, the same words in another span still have the code, and only now can tell.
    fn compare_with_what_ingest_masked(&mut self) {
        let seen = std::mem::take(&mut self.seen);
        let templates = seen.keys().filter_map(|text| Template::of(text)).take(MOST_TEMPLATES);
        for template in templates.filter(|template| self.masker.kinds.contains(&template.kind)) {
            for value in seen.keys().filter_map(|text| template.fill_from(text)) {
                if template.kind != Kind::Cvv || values::is_security_code(value) {
                    self.insert(template.kind, value);
                }
            }
        }
    }
}

/// What the member `code` of a card is taken to be called.
const CARD_CODE: &str = "card's cvv";

/// Whether an object has a card's expiry or security code, and so is about a card.
fn is_card(members: &Map<String, Json>, masker: &Masker) -> bool {
    members.keys().any(|name| {
        name.starts_with("exp") && !name.starts_with("expires_")
            || (masker.may_find_in(name) && Labels::of(name).kinds().any(|kind| kind == Kind::Cvv))
    }) && members
        .keys()
        .any(|name| name.ends_with("number") || name.ends_with("Number") || name == "pan")
}

/// A member's name, with its object's where it says little alone, as in `"passport": {"number": …}`.
fn full_name<'n>(object: &str, member: &'n str, is_card: bool) -> Cow<'n, str> {
    match member {
        "code" if is_card => CARD_CODE.into(),
        "number" | "account_number" | "accountNumber" if is_card => "card number".into(),
        // Under most names a bare `number` may still be a card's, so only a label or an id is joined.
        "number" | "no" | "family" | "given"
            if ids::is_id_or_figure(object)
                || Labels::of(&format!("{object} {member}")).kinds().next().is_some() =>
        {
            format!("{object} {member}").into()
        }
        _ => member.into(),
    }
}

/// Whether an object is about a person, by what it is called or by what else it holds.
fn is_person(name: &str, members: &Map<String, Json>) -> bool {
    let is_of_people = |word: &str| PEOPLE.contains(&word) || ACTORS.contains(&word);
    words(name).iter().any(|word| is_of_people(&singular(word)))
        || members.keys().any(|member| is_personal(member))
}

/// Whether only a person's record has a field of this name.
fn is_personal(label: &str) -> bool {
    ["email", "userid", "customerid"].iter().any(|end| words(label).concat().ends_with(end))
        || Labels::of(label).kinds().any(|kind| {
            matches!(
                kind,
                Kind::Phone | Kind::Address | Kind::BirthDate | Kind::Identity | Kind::Cvv
            )
        })
}

/// The words on both sides of a code or credential that ingest removed.
struct Template<'t> {
    before: &'t str,
    kind: Kind,
    after: &'t str,
}

impl<'t> Template<'t> {
    fn of(text: &'t str) -> Option<Self> {
        let (kind, (before, after)) = [Kind::Cvv, Kind::Credential]
            .into_iter()
            .find_map(|kind| Some((kind, text.split_once(&format!("[{kind}]"))?)))?;
        let after = placeholder::any().split(after).next().unwrap_or_default();
        (kind == Kind::Cvv || !before.is_empty() || !after.is_empty()).then_some(Self {
            before,
            kind,
            after,
        })
    }

    /// The one word that `text` has in the placeholder's place.
    fn fill_from<'o>(&self, text: &'o str) -> Option<&'o str> {
        let rest = text.strip_prefix(self.before)?;
        let value = if self.after.is_empty() { rest } else { rest.split_once(self.after)?.0 };
        (value.len() >= 3 && !value.contains(char::is_whitespace)).then_some(value)
    }
}
