//! Which values are the recipient's own.
//!
//! Her id in a record often says only whose row it is: her address book and her payments have it
//! beside other people's details. So a record counts only if something shows it to describe her, and
//! nothing that it is of anything else.

use std::collections::HashSet;

use serde_json::{Map, Value as Json};

use super::MOST_QUOTINGS;
use super::others::{is_a_person, names_a_person};
use crate::mask::Kind;
use crate::mask::labels::Labels;
use crate::mask::placeholder::normal_form;
use crate::mask::values::is_full_name;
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
/// What a tool, a route or a member is called if it gives a user's own record, and words that may
/// stand beside those.
const PROFILES: [&str; 6] = ["user", "enduser", "customer", "profile", "account", "me"];
const FILLERS: [&str; 20] = [
    "get", "find", "lookup", "look", "up", "fetch", "read", "load", "by", "id", "detail", "info",
    "data", "record", "result", "api", "v", "current", "my", "select",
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
    pub has_a_name: bool,
}

impl Own {
    pub fn new(user: &str) -> Self {
        let mut own = Self { user: user.to_owned(), values: HashSet::new(), has_a_name: false };
        own.add(user);
        own
    }

    pub fn add(&mut self, value: &str) {
        let shown = Kind::built_in().filter(|kind| !SECRETS.contains(kind));
        self.values.extend(shown.map(|kind| (kind, normal_form(kind.name(), value.trim()))));
    }

    pub fn add_name(&mut self, name: &str) {
        self.has_a_name |= is_full_name(name);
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

    /// Reads a span's attributes, or a resource's. Those such as `user.email` are hers beside her id.
    pub fn learn_attributes(&mut self, attributes: &Map<String, Json>) {
        if self.id_in("", attributes).is_some() {
            for (name, value) in attributes {
                if matches!(words(name).first().map(String::as_str), Some("user" | "enduser")) {
                    self.learn_detail(name, value);
                }
            }
        }
    }

    /// Reads what a tool or a service gave back, which stands `under` its name and then under those
    /// of members, through quoted JSON too.
    pub fn learn_result(&mut self, under: &str, data: &Json, quotings: usize) {
        match data {
            Json::String(text) if quotings < MOST_QUOTINGS => {
                json::structure(text)
                    .inspect(|inner| self.learn_result(under, inner, quotings + 1));
            }
            Json::Array(items) => {
                // She has one record. Several with her id are rows that belong to her.
                let hers = items.iter().filter_map(|item| self.id_in(under, item.as_object()?));
                let are_rows = hers.count() > 1;
                for item in items.iter().filter(|_| !are_rows) {
                    self.learn_result(under, item, quotings);
                }
            }
            Json::Object(members) => {
                if self.describes_her(under, members) {
                    for (name, value) in members {
                        // Under any other word, as in `recipient_email`, it may be somebody else's.
                        if words(name).iter().all(|word| is_plain_label(&singular(word))) {
                            self.learn_detail(name, value);
                        }
                    }
                }
                for (name, member) in members {
                    let is_a_wrapper = self.telling_words(name).is_empty();
                    self.learn_result(if is_a_wrapper { under } else { name }, member, quotings);
                }
            }
            _ => {}
        }
    }

    /// The words of a name that say what stands under it.
    fn telling_words(&self, name: &str) -> Vec<String> {
        let all = words(&name.replace(&self.user, " ")).into_iter().map(|word| singular(&word));
        let letters = all.map(|word| word.replace(char::is_numeric, ""));
        letters.filter(|word| !word.is_empty() && !FILLERS.contains(&word.as_str())).collect()
    }

    /// Whether a record has her id and is her own: it is called so, or has a detail of hers.
    fn describes_her(&self, under: &str, members: &Map<String, Json>) -> bool {
        let Some(id) = self.id_in(under, members) else { return false };
        let called = self.telling_words(under);
        let is_a_profile =
            !called.is_empty() && called.iter().all(|it| PROFILES.contains(&it.as_str()));
        let (name, is_reached_so) = (self.is_named_in(members), self.is_reached_in(members));
        let is_shown = match (name, has_an_id_of_its_own(id, members)) {
            (Some(true), _) => true,
            (Some(false), _) if self.has_a_name => false,
            (_, true) => is_a_profile && is_reached_so,
            (_, false) => is_a_profile || is_reached_so,
        };
        is_shown && !self.names_another_party(id, members)
    }

    /// Whether all of the name in a record is hers, if it has one. Her daughter's is so in part.
    fn is_named_in(&self, members: &Map<String, Json>) -> Option<bool> {
        let is_a_name = |label: &str| {
            label.eq_ignore_ascii_case("name")
                || Labels::of(label).kinds().any(|it| it == Kind::Name)
        };
        let parts = plain_texts(members).filter(|(label, _)| is_a_name(label));
        parts.map(|(_, part)| self.has(Kind::Name, part)).reduce(|all, this| all && this)
    }

    /// Whether a record has an e-mail address or a telephone number that is known to be hers.
    fn is_reached_in(&self, members: &Map<String, Json>) -> bool {
        plain_texts(members).any(|(label, value)| {
            let last = words(label).pop().unwrap_or_default();
            [Kind::Email, Kind::Phone]
                .iter()
                .any(|&kind| last == kind.name() && self.has(kind, value))
        })
    }

    /// A list or an object within a record, such as her saved passengers, says nothing of the
    /// record itself.
    fn names_another_party(&self, id: &str, members: &Map<String, Json>) -> bool {
        let is_party = |word: &String| OTHER_PARTIES.contains(&singular(word).as_str());
        let tells = |name: &str| match &words(name)[..] {
            [party] => is_party(party),
            // `recipient_email` says whose it is, and `recipient_name` whose the rest may be.
            [party, last] if is_party(party) => ["name", "id"].contains(&last.as_str()),
            _ => names_a_person(name),
        };
        let is_hers_in_some_role = words(id).len() > 2;
        is_hers_in_some_role
            || members.iter().any(|(name, value)| {
                json::scalar(value).is_some_and(|value| value != self.user) && tells(name)
            })
    }

    fn is_a_number(&self) -> bool {
        self.user.bytes().all(|it| it.is_ascii_digit())
    }

    /// The member of an object that has her id.
    fn id_in<'d>(&self, under: &str, members: &'d Map<String, Json>) -> Option<&'d str> {
        // An order or a supplier may have the same number as she has.
        let may_be_hers =
            || !self.is_a_number() || words(under).last().is_some_and(|word| is_a_person(word));
        let is_hers = |(name, value): &(&String, &Json)| {
            json::scalar(value).is_some_and(|id| id == self.user)
                && (names_a_person(name) || (*name == "id" && may_be_hers()))
        };
        members.iter().find(is_hers).map(|(name, _)| name.as_str())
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

/// The texts of a record whose labels do not say whose they are.
fn plain_texts(members: &Map<String, Json>) -> impl Iterator<Item = (&str, &str)> {
    let plain =
        members.iter().filter(|(label, _)| words(label).iter().all(|it| is_plain_label(it)));
    plain
        .filter_map(|(label, value)| Some((label.as_str(), value.as_str()?)))
        .filter(|(_, it)| !it.is_empty())
}

/// Whether a record with her id under `id` has another for itself, as an order or a contact has.
fn has_an_id_of_its_own(id: &str, members: &Map<String, Json>) -> bool {
    let is_its_own = |name: &String| match &words(name)[..] {
        [only] => only == "id",
        [.., whose, last] => {
            last == "id"
                && !SURROUNDINGS.contains(&whose.as_str())
                && Labels::of(name).kinds().next().is_none()
        }
        [] => false,
    };
    id != "id" && members.keys().any(|name| name != id && is_its_own(name))
}

/// Whether the words of hers that come before a value say that it is her own. After a colon, a quote
/// or a new line, they may be somebody else's that she passes on.
pub(super) fn claims_what_follows(before: &str) -> bool {
    /// She introduces herself early in a message.
    const MOST_BYTES: usize = 1_000;
    let claim = pattern!(
        r"(?i)(?-u:\b)(?:my (?:(?:new|old|own|full|first|last|home|work|mobile|cell|e-?mail|phone|billing|passport) )*"
        r"(?:name|e-?mail|phone|mobile|number|address|date of birth|birthday|dob|passport|iban)(?: number)?(?: is|:|'s| to)"
        r"|I was born(?: on)?|I live at|(?:call|text|reach|e-?mail) me (?:at|on)) $"
    );
    let found = (before.len() <= MOST_BYTES).then(|| claim.find(before)).flatten();
    found.is_some_and(|claim| {
        !before[..claim.start()].contains([':', '"', '“', '„', '«', '>', '\n'])
    })
}

/// Whether a word of a member's name says only what kind of detail the value is.
fn is_plain_label(word: &str) -> bool {
    const PLAIN: [&str; 15] = [
        "work", "user", "customer", "email", "first", "last", "full", "home", "billing", "number",
        "date", "of", "birth", "e", "mail",
    ];
    PLAIN.contains(&word)
        || PARTS.contains(&singular(word).as_str())
        || word.ends_with("name")
        // `recipient` and `payee` are labels of a name too, but say whose it is.
        || Labels::of(word).kinds().any(|kind| kind != Kind::Name)
}
