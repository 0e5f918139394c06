//! Which values are the recipient's own.
//!
//! Her id in a record often says only whose row it is: her address book and her payments have it
//! beside other people's details. So a record counts only if nothing shows it to be of anything else.

use std::collections::HashSet;

use serde_json::{Map, Value as Json};

use super::MOST_QUOTINGS;
use super::others::{RELATIONS, is_a_person, names_a_person};
use crate::mask::Kind;
use crate::mask::labels::Labels;
use crate::mask::placeholder::normal_form;
use crate::text::{json, singular, words};

/// Members of her own record whose values are further details of hers.
const PARTS: [&str; 6] = ["name", "address", "contact", "profile", "detail", "phone"];
/// Words that show a record to be of another party, or of something that was done to one.
const OTHER_PARTIES: [&str; 14] = [
    "recipient",
    "payee",
    "beneficiary",
    "passenger",
    "guest",
    "dependent",
    "invitee",
    "invite",
    "contact",
    "relationship",
    "relation",
    "action",
    "event",
    "to",
];
/// The ids of these may stand in any record, and are not its own.
const SURROUNDINGS: [&str; 8] =
    ["tenant", "org", "organization", "account", "session", "request", "trace", "conversation"];
/// What is hidden even from her, since whoever gets hold of the export could use it.
const SECRETS: [Kind; 4] = [Kind::Card, Kind::Cvv, Kind::Credential, Kind::Secret];

/// Her id, and what is known to be hers.
#[derive(Clone)]
pub(super) struct Own {
    user: String,
    /// In the normal form of each kind.
    values: HashSet<(Kind, String)>,
}

impl Own {
    pub fn new(user: &str) -> Self {
        let mut own = Self { user: user.to_owned(), values: HashSet::new() };
        own.add(user);
        own
    }

    pub fn add(&mut self, value: &str) {
        let shown = Kind::built_in().filter(|kind| !SECRETS.contains(kind));
        self.values.extend(shown.map(|kind| (kind, normal_form(kind.name(), value.trim()))));
    }

    pub fn add_name(&mut self, name: &str) {
        let parts = name.split([' ', ',']).filter(|part| !part.is_empty());
        self.values.extend(parts.map(|part| (Kind::Name, part.to_lowercase())));
    }

    pub fn has(&self, kind: Kind, value: &str) -> bool {
        let has = |value| self.values.contains(&(kind, normal_form(kind.name(), value)));
        // A name or an address may be written whole in one place, and in parts in another.
        match kind {
            Kind::Name => value.split([' ', ',']).filter(|it| !it.is_empty()).all(has),
            Kind::Address => has(value) || value.split(',').map(str::trim).all(has),
            _ => has(value),
        }
    }

    /// Reads data that stands `under` a name, through quoted JSON too.
    pub fn learn(&mut self, under: &str, data: &Json, quotings: usize) {
        match data {
            Json::String(text) if quotings < MOST_QUOTINGS => {
                json::structure(text).inspect(|inner| self.learn(under, inner, quotings + 1));
            }
            Json::Array(items) => {
                // She has one record. Several with her id are rows that belong to her.
                let is_hers =
                    |item: &&Json| self.id_in(under, item).is_some_and(|id| !id.contains('.'));
                let are_rows = items.iter().filter(is_hers).count() > 1;
                for item in items.iter().filter(|_| !are_rows) {
                    self.learn(under, item, quotings);
                }
            }
            Json::Object(members) => {
                let key = (under == self.user && !self.is_a_number()).then_some("id");
                if let Some(id) = self.id_in(under, data).or(key) {
                    self.learn_record((under, id), members);
                }
                members.iter().for_each(|(name, member)| self.learn(name, member, quotings));
            }
            _ => {}
        }
    }

    fn is_a_number(&self) -> bool {
        self.user.bytes().all(|it| it.is_ascii_digit())
    }

    /// The member of an object that has her id.
    fn id_in<'d>(&self, under: &str, data: &'d Json) -> Option<&'d str> {
        // An order or a supplier may have the same number as she has.
        let may_be_hers =
            || !self.is_a_number() || words(under).last().is_some_and(|word| is_a_person(word));
        let is_hers = |(name, value): &(&String, &Json)| {
            json::scalar(value).is_some_and(|id| id == self.user)
                && (names_a_person(name) || (*name == "id" && may_be_hers()))
        };
        data.as_object()?.iter().find(is_hers).map(|(name, _)| name.as_str())
    }

    /// Learns from a span's attributes, or from a record in some system, which has her id under `id`.
    fn learn_record(&mut self, (under, id): (&str, &str), members: &Map<String, Json>) {
        let describes_her = !id.contains('.') && !is_of_something_else((under, id), members);
        for (name, value) in members {
            let words = words(name);
            let is_about_her = match words.first().map(String::as_str) {
                Some("user" | "enduser") => true,
                // Under any other word, as in `recipient_email` or `to`, it may be somebody else's.
                _ => describes_her && words.iter().all(|word| is_plain_label(&singular(word))),
            };
            if is_about_her {
                self.learn_detail(name, value);
            }
        }
    }

    fn learn_detail(&mut self, name: &str, value: &Json) {
        let words = words(name);
        let last = words.last().map(|word| singular(word)).unwrap_or_default();
        match value {
            // A `contact` with a name of its own is a person, and not the ways to reach her.
            Json::Object(parts)
                if last == "contact" && parts.keys().any(|it| it.ends_with("ame")) => {}
            Json::Object(parts) if PARTS.contains(&last.as_str()) => {
                parts.iter().for_each(|(part, it)| self.learn_detail(&format!("{name} {part}"), it))
            }
            Json::Array(items) if ["email", "phone"].contains(&last.as_str()) => {
                items.iter().filter_map(json::scalar).for_each(|text| self.add(&text))
            }
            _ => {
                let Some(text) = json::scalar(value) else { return };
                self.add(&text);
                if words.iter().any(|word| word.ends_with("name")) {
                    self.add_name(&text);
                }
            }
        }
    }
}

/// Whether a record with her id under `id` has an id of its own, or names another party. A list or
/// an object within it, such as her saved passengers, says nothing of the record itself.
fn is_of_something_else((under, id): (&str, &str), members: &Map<String, Json>) -> bool {
    let is_party = |word: &String| OTHER_PARTIES.contains(&singular(word).as_str());
    let tells = |name: &str| match &words(name)[..] {
        [only] if only == "id" => true,
        [.., whose, last] if last == "id" && !is_a_person(whose) => {
            id != "id"
                && !SURROUNDINGS.contains(&whose.as_str())
                && Labels::of(name).kinds().next().is_none()
        }
        // `recipient_email` says whose it is, and `recipient_name` whose the rest may be.
        [party] => is_party(party),
        [party, last] => is_party(party) && ["name", "id"].contains(&last.as_str()),
        _ => false,
    };
    let stands_under_party = words(under)
        .last()
        .is_some_and(|word| is_party(word) || RELATIONS.contains(&singular(word).as_str()));
    (stands_under_party && id != "id")
        || members.iter().any(|(name, it)| name != id && json::scalar(it).is_some() && tells(name))
}

/// Whether the words of hers that come before a value say that it is her own.
pub(super) fn claims_what_follows(before: &str) -> bool {
    /// Longer than any of the phrases.
    const PHRASE_BYTES: usize = 80;
    let claim = pattern!(
        r"(?i)(?-u:\b)(?:my (?:(?:new|old|own|full|first|last|home|work|mobile|cell|e-?mail|phone|billing|passport) )*"
        r"(?:name|e-?mail|phone|mobile|number|address|date of birth|birthday|dob|passport|iban)(?: is|:)"
        r"|I was born(?: on)?|I live at|(?:call|text|reach|e-?mail) me (?:at|on)) $"
    );
    claim.is_match(&before[before.ceil_char_boundary(before.len().saturating_sub(PHRASE_BYTES))..])
}

/// Whether a word of a member's name says only what kind of detail the value is.
fn is_plain_label(word: &str) -> bool {
    const PLAIN: [&str; 13] = [
        "customer", "email", "first", "last", "full", "home", "billing", "number", "date", "of",
        "birth", "e", "mail",
    ];
    PLAIN.contains(&word)
        || PARTS.contains(&singular(word).as_str())
        || word.ends_with("name")
        // `recipient` and `payee` are labels of a name too, but say whose it is.
        || Labels::of(word).kinds().any(|kind| kind != Kind::Name)
}
