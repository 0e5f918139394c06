//! The mask for a person who asks for her own data: it shows her details, and hides all others.
//!
//! A value is hers only where the records say so. Any other may be somebody else's, and is hidden.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::labels::{Labels, PEOPLE, is_present};
use super::placeholder::normal_form;
use super::values::is_full_name;
use super::{Decoded, Kind, Masker};
use crate::text::{json, singular, words};

/// JSON inside a string inside JSON, and so on.
const MOST_QUOTINGS: usize = 4;
/// A shorter id, or one of digits alone that is shorter than twice this, is hidden only if a name
/// says that it is a person's. Elsewhere it is more likely a word or an amount.
const TELLING_BYTES: usize = 3;
/// Members of her own record whose values are further details of hers.
const PARTS: [&str; 6] = ["name", "address", "contact", "profile", "detail", "phone"];
/// People whom a record may name beside her.
const RELATIONS: [&str; 12] = [
    "spouse", "partner", "child", "parent", "mother", "father", "guardian", "friend", "owner",
    "manager", "driver", "doctor",
];
/// `sorted_by` names no person.
const ORDERINGS: [&str; 4] = ["sorted", "ordered", "grouped", "filtered"];
/// What is hidden even from her, since whoever gets hold of the export could use it.
const SECRETS: [Kind; 4] = [Kind::Card, Kind::Cvv, Kind::Credential, Kind::Secret];

/// The person whom an export is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipient {
    /// Her id, as `user:` has it.
    pub user: String,
    /// Details that are known to be hers, such as an address that the records do not tie to her.
    #[serde(default)]
    pub own: Vec<String>,
}

/// What a mask knows of her, and of the other users.
#[derive(Clone)]
pub(super) struct Reader {
    user: String,
    /// Her values, in the normal form of each kind.
    own: HashSet<(Kind, String)>,
    others: Arc<HashSet<String>>,
}

/// Calls `visit` with each value and the name that it stands under, through quoted JSON too.
fn walk(name: &str, data: &Json, quotings: usize, visit: &mut impl FnMut(&str, &Json)) {
    let quoted = data.as_str().filter(|_| quotings < MOST_QUOTINGS).and_then(json::structure);
    if let Some(inner) = quoted {
        return walk(name, &inner, quotings + 1, visit);
    }
    visit(name, data);
    match data {
        Json::Array(items) => items.iter().for_each(|item| walk(name, item, quotings, visit)),
        Json::Object(members) => {
            members.iter().for_each(|(name, it)| walk(name, it, quotings, visit))
        }
        _ => {}
    }
}

/// Whether a name is such as `user_id` or `customerId`.
pub(super) fn names_a_person(name: &str) -> bool {
    matches!(&words(name)[..], [.., who, id] if singular(id) == "id" && is_a_person(who))
}

/// Whether a value is somebody's id or name, by what it stands under: also `to_user`, `username`,
/// `approved_by` or `spouse_name`.
fn is_of_a_person(name: &str, value: &str) -> bool {
    let words = words(name);
    let is_one_word = !value.contains(|c: char| c.is_whitespace() || "{[".contains(c));
    names_a_person(name)
        || match &words[..] {
            [.., last]
                if ["username", "login", "approver", "reviewer", "assignee"]
                    .contains(&last.as_str()) =>
            {
                true
            }
            [.., act, by]
                if by == "by"
                    && (act.ends_with("ed") || act == "approval")
                    && !ORDERINGS.contains(&act.as_str()) =>
            {
                is_one_word || is_full_name(value)
            }
            [.., who] if who == "user" || who == "customer" => {
                is_one_word && value.contains(|c: char| c.is_ascii_digit())
            }
            [.., whose, name] if name == "name" => RELATIONS.contains(&whose.as_str()),
            _ => false,
        }
}

/// Whether an id is unlikely to stand anywhere by chance.
fn is_telling(id: &str) -> bool {
    id.len() >= TELLING_BYTES * if id.bytes().all(|it| it.is_ascii_digit()) { 2 } else { 1 }
}

fn is_a_person(word: &str) -> bool {
    word == "enduser" || PEOPLE.contains(&singular(word).as_str())
}

impl Reader {
    fn add(&mut self, value: &str) {
        let shown = Kind::built_in().filter(|kind| !SECRETS.contains(kind));
        self.own.extend(shown.map(|kind| (kind, normal_form(kind.name(), value.trim()))));
    }

    fn add_name(&mut self, name: &str) {
        let parts = name.split([' ', ',']).filter(|part| !part.is_empty());
        self.own.extend(parts.map(|part| (Kind::Name, part.to_lowercase())));
    }

    fn has(&self, kind: Kind, value: &str) -> bool {
        let has = |value| self.own.contains(&(kind, normal_form(kind.name(), value)));
        // A name or an address may be written whole in one place, and in parts in another.
        match kind {
            Kind::Name => value.split([' ', ',']).filter(|it| !it.is_empty()).all(has),
            Kind::Address => has(value) || value.split(',').map(str::trim).all(has),
            _ => has(value),
        }
    }

    /// Learns from an object that has her id: a span's attributes, or her record in some system.
    /// `under` is the name that the object stands under.
    fn learn(&mut self, under: &str, members: &Map<String, Json>) {
        let is_hers = |value: &Json| json::scalar(value).is_some_and(|id| *id == self.user);
        // An order or a supplier may have the same number as she has.
        let may_be_hers = !self.user.bytes().all(|it| it.is_ascii_digit())
            || words(under).last().is_some_and(|word| is_a_person(word));
        let mut ids = members
            .iter()
            .filter(|(name, _)| names_a_person(name) || (*name == "id" && may_be_hers));
        let Some((id_name, _)) = ids.find(|(_, value)| is_hers(value)) else { return };
        let is_of_attributes = id_name.contains('.');
        for (name, value) in members {
            let words = words(name);
            let is_about_her = match words.first().map(String::as_str) {
                Some("user" | "enduser") => true,
                _ if is_of_attributes => false,
                // Under any other word, as in `recipient_email` or `to`, it may be somebody else's.
                _ => words.iter().all(|word| is_plain_label(word)),
            };
            if is_about_her && !value.is_array() {
                self.learn_detail(name, value);
            }
        }
    }

    fn learn_detail(&mut self, name: &str, value: &Json) {
        if let Some(parts) = value.as_object() {
            if words(name).last().is_some_and(|last| PARTS.contains(&singular(last).as_str())) {
                parts
                    .iter()
                    .for_each(|(part, it)| self.learn_detail(&format!("{name} {part}"), it));
            }
        } else if let Some(text) = json::scalar(value) {
            self.add(&text);
            if words(name).iter().any(|word| word.ends_with("name")) {
                self.add_name(&text);
            }
        }
    }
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

impl Masker {
    /// This mask for one person's eyes. `users` are all that the store knows of.
    pub fn for_recipient(self, recipient: &Recipient, mut users: HashSet<String>) -> Self {
        users.retain(|user| *user != recipient.user && !recipient.own.contains(user));
        let user = recipient.user.clone();
        let mut reader = Reader { user, own: HashSet::new(), others: Arc::new(users) };
        reader.add(&recipient.user);
        for value in &recipient.own {
            reader.add(value);
            reader.add_name(value);
        }
        Self { reader: Some(Arc::new(reader)), ..self }
    }

    /// Learns which values are hers from one of her runs. They are then shown in all of them.
    pub fn learn_own(&mut self, data: &Json) {
        let Some(reader) = self.reader.as_mut().map(Arc::make_mut) else { return };
        walk("", data, 0, &mut |name, value| {
            value.as_object().into_iter().for_each(|it| reader.learn(name, it))
        });
    }

    /// Whether a find is one of her own details.
    pub(super) fn spares(&self, kind: &str, value: &str) -> bool {
        self.reader.as_ref().is_some_and(|reader| {
            let built_in = Kind::built_in().find(|known| known.name() == kind);
            built_in.is_some_and(|kind| reader.has(kind, Decoded::new(value).text.trim()))
        })
    }

    /// Whether a value stands for somebody else than the reader, by the name that it stands under.
    pub(super) fn is_another_person(&self, name: &str, value: &str) -> bool {
        self.reader.as_ref().is_some_and(|reader| {
            is_of_a_person(name, value)
                && is_present(value)
                && !reader.has(Kind::Identity, value)
                && !reader.has(Kind::Name, value)
        })
    }

    /// The ids of other people that stand in `data`, which are no secret from any other reader.
    pub(super) fn other_users_in(&self, data: &Json) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let Some(reader) = &self.reader else { return found };
        walk("", data, 0, &mut |name, value| {
            let Some(text) = json::scalar(value) else { return };
            if self.is_another_person(name, &text) && is_telling(&text) {
                found.insert(text.to_string());
            }
            let ids = text.split(|c: char| !c.is_alphanumeric() && !"-_.@+|".contains(c));
            let ids = ids
                .map(|id| id.trim_matches(['.', '-', '_']))
                .chain([&*text])
                .filter(|id| is_telling(id));
            found.extend(ids.filter(|id| reader.others.contains(*id)).map(str::to_owned));
        });
        found
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::Config;

    #[test]
    fn her_details_are_shown_and_those_of_others_hidden() {
        let record = json!({
            "user_id": "u-17", "name": {"first_name": "Mia", "last_name": "Lindqvist"},
            "phone": "+49 30 1234567", "password": "hunter2hunter2", "recipient_email": "tom@example.org",
            "passengers": [{"first_name": "Noah", "last_name": "Lindqvist", "dob": "2011-04-05"}],
        });
        let mut data = json!([
            {"user.id": "u-17", "user.email": "mia@example.com", "agent.email": "bot@example.com"},
            {"result": record.to_string()},
            {"approval.by": "Mona Voss", "to_user": "u-55", "spouse_name": "Dora Finch", "username": "fgreen77"},
            {"customer_id": "c-9", "email": "eve@example.net"},
            {"text": "Mia Lindqvist (MIA@example.com, +49301234567) asked about u-18, c-9 and own@example.com."},
        ]);
        let recipient = Recipient { user: "u-17".into(), own: vec!["own@example.com".into()] };
        let users = ["u-17", "u-18"].map(String::from).into();
        let mut masker =
            Masker::for_display(&Config::default()).unwrap().for_recipient(&recipient, users);
        masker.learn_own(&data);
        masker.knowing(&data, None).json(&mut data);
        let text = data.to_string();
        for shown in ["u-17", "Mia Lindqvist", "MIA@example.com", "+49301234567", "own@example.com"]
        {
            assert!(text.contains(shown), "{shown} in {text}");
        }
        for hidden in [
            "Mona", "u-55", "Dora", "fgreen", "hunter2", "tom@", "Noah", "2011", "bot@", "eve@",
            "u-18", "c-9",
        ] {
            assert!(!text.contains(hidden), "{hidden} in {text}");
        }
    }

    #[test]
    fn a_number_is_her_id_only_under_a_name_that_says_so() {
        let mut data = json!([
            {"customer": {"id": 17, "email": "mia@example.com"}, "order": {"id": 17, "email": "olga@example.org"}},
            {"result": json!({"user_id": 18, "amount": 18}).to_string()},
        ]);
        let recipient = Recipient { user: "17".into(), own: Vec::new() };
        let mut masker = Masker::for_display(&Config::default())
            .unwrap()
            .for_recipient(&recipient, HashSet::new());
        masker.learn_own(&data);
        masker.knowing(&data, None).json(&mut data);
        assert_eq!(
            [&data[0]["customer"]["email"], &data[0]["order"]["email"]],
            ["mia@example.com", "[email 1]"]
        );
        assert_eq!(data[1]["result"], r#"{"user_id":"[hidden 1]","amount":18}"#);
    }
}
