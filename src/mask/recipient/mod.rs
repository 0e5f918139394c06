//! The mask for a person who asks for her own data: it shows her details, and hides all others.
//!
//! A value is hers only where the records say so. Any other may be somebody else's, and is hidden.

mod others;
mod own;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json};

use super::labels::is_present;
use super::{Decoded, Kind, Masker};
use crate::text::json;
pub(super) use others::names_a_person;
use others::{is_of_a_person, is_telling};
use own::{Own, claims_what_follows};

/// JSON inside a string inside JSON, and so on.
const MOST_QUOTINGS: usize = 4;

/// The person whom an export is for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recipient {
    /// Her id, as `user:` has it.
    pub user: String,
    /// Details that are known to be hers, such as an address that the records do not tie to her.
    #[serde(default)]
    pub own: Vec<String>,
}

/// The parts of a run that can show what is hers. A call's arguments cannot: her id stands in them
/// beside whomever she pays, invites or books for.
#[derive(Default)]
pub struct Clues<'r> {
    /// Those of each span and resource.
    pub attributes: Vec<&'r Map<String, Json>>,
    /// Her own messages.
    pub said: Vec<&'r str>,
    /// What each call gave back, after its name.
    pub results: Vec<(&'r str, &'r Json)>,
}

/// What a mask knows of her, and of the other users.
#[derive(Clone)]
pub(super) struct Reader {
    own: Own,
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

impl Masker {
    /// This mask for one person's eyes. `users` are all that the store knows of.
    pub fn for_recipient(self, recipient: &Recipient, mut users: HashSet<String>) -> Self {
        users.retain(|user| *user != recipient.user && !recipient.own.contains(user));
        let mut own = Own::new(&recipient.user);
        for value in &recipient.own {
            own.add(value);
            own.add_name(value);
        }
        Self { reader: Some(Arc::new(Reader { own, others: Arc::new(users) })), ..self }
    }

    /// Learns which values are hers from one of her runs. They are then shown in all of them.
    pub fn learn_own(&mut self, run: &Clues) {
        let claimed = Vec::from_iter(run.said.iter().map(|text| {
            let found = self.find(text).into_iter();
            let hers = found.filter(|it| claims_what_follows(&text[..it.place.start]));
            Vec::from_iter(hers.map(|it| (&text[it.place], it.kind == Kind::Name.name())))
        }));
        let Some(Reader { own, .. }) = self.reader.as_mut().map(Arc::make_mut) else { return };
        run.attributes.iter().for_each(|attributes| own.learn_attributes(attributes));
        for claims in claimed {
            let is_anothers = |&(value, is_name): &(&str, bool)| {
                is_name && own.has_a_name && !own.has(Kind::Name, value)
            };
            if !claims.iter().any(is_anothers) {
                for (value, is_name) in claims {
                    if is_name { own.add_name(value) } else { own.add(value) }
                }
            }
        }
        run.results.iter().for_each(|(call, result)| own.learn_result(call, result, 0));
    }

    /// Whether a find is one of her own details.
    pub(super) fn spares(&self, kind: &str, value: &str) -> bool {
        self.reader.as_ref().is_some_and(|reader| {
            let built_in = Kind::built_in().find(|known| known.name() == kind);
            built_in.is_some_and(|kind| reader.own.has(kind, Decoded::new(value).text.trim()))
        })
    }

    /// Whether a value stands for somebody else than the reader, by the name that it stands under.
    pub(super) fn is_another_person(&self, name: &str, value: &str) -> bool {
        self.reader.as_ref().is_some_and(|reader| {
            is_of_a_person(name, value)
                && is_present(value)
                && !reader.own.has(Kind::Identity, value)
                && !reader.own.has(Kind::Name, value)
        })
    }

    /// Whether an object's `id` is that of another of the store's users.
    pub(super) fn is_another_user(&self, members: &Map<String, Json>) -> bool {
        let id = members.get("id").and_then(json::scalar).filter(|id| is_telling(id));
        self.reader.as_ref().zip(id).is_some_and(|(reader, id)| reader.others.contains(&*id))
    }

    /// The ids of other people that stand in `data`, which are no secret from any other reader.
    pub(super) fn other_users_in(&self, data: &Json) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        let Some(reader) = &self.reader else { return found };
        walk("", data, 0, &mut |name, value| {
            found.extend(
                (is_telling(name) && reader.others.contains(name)).then(|| name.to_owned()),
            );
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
        let attributes = vec![data[0].as_object().unwrap()];
        masker.learn_own(&Clues {
            attributes,
            results: vec![("get_user", &record)],
            said: Vec::new(),
        });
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

    /// A tool's result as the user u-17 is shown it, after she said something.
    fn shown(said: &str, tool: &str, result: Json) -> String {
        let mut data = json!([said, {"result": result.to_string()}]);
        let recipient = Recipient { user: "u-17".into(), own: Vec::new() };
        let users = ["u-17", "u-18"].map(String::from).into();
        let mut masker =
            Masker::for_display(&Config::default()).unwrap().for_recipient(&recipient, users);
        masker.learn_own(&Clues {
            said: vec![said],
            results: vec![(tool, &result)],
            attributes: Vec::new(),
        });
        masker.knowing(&data, None).json(&mut data);
        data.to_string()
    }

    #[test]
    fn her_id_in_a_row_does_not_make_its_details_hers() {
        let with_details = |mut record: Json| {
            (record["name"], record["email"]) = ("Ines Jahn".into(), "ij@example.org".into());
            record
        };
        let hers = || with_details(json!({"user_id": "u-17"}));
        let (nothing, named) = ("", "My name is Ines Jahn.");
        let with = |more: Json| {
            with_details(Json::from_iter(
                hers()
                    .as_object()
                    .into_iter()
                    .chain(more.as_object())
                    .flatten()
                    .map(|(name, it)| (name, it.clone())),
            ))
        };
        for (said, tool, result, is_hers) in [
            (nothing, "get_user_details", hers(), true),
            (nothing, "GET /api/v1/users/u-17", json!({"data": hers()}), true),
            (nothing, "search", json!({"customers": [hers(), {"user_id": "u-18"}]}), true),
            (nothing, "get_user", with_details(json!({"id": "u-17", "plan_id": "p-1"})), true),
            (nothing, "get_user", with(json!({"tenant_id": "t-1", "tier": "gold"})), true),
            (named, "run_sql", hers(), true),
            (named, "get_user", with(json!({"id": 991, "plan_id": "p-1"})), true),
            (nothing, "run_sql", hers(), false),
            (nothing, "add_contact", hers(), false),
            (nothing, "get_user", json!({"children": [hers()]}), false),
            (nothing, "get_user", json!([hers(), {"user_id": "u-17", "name": "Jan Koch"}]), false),
            (nothing, "get_user", with(json!({"order_id": "O-1"})), false),
            (nothing, "get_user", with(json!({"payee": "Fritz Gold"})), false),
            (nothing, "get_user", with(json!({"relationship": "daughter"})), false),
            (nothing, "get_user", with(json!({"customer_id": "u-18"})), false),
            (nothing, "get_user", with_details(json!({"referrer_user_id": "u-17"})), false),
            (
                nothing,
                "get_user",
                json!({"user_id": "u-17", "contact": with_details(json!({}))}),
                false,
            ),
            ("My name is Anna Berg.", "get_user", hers(), false),
            (
                "My name is Anna Jahn.",
                "run_sql",
                json!({"user_id": "u-17", "first_name": "Ines", "last_name": "Jahn", "email": "ij@example.org"}),
                false,
            ),
        ] {
            let text = shown(said, tool, result);
            let found = ["Ines Jahn", "ij@example.org"].map(|detail| text.contains(detail));
            assert_eq!(found, [is_hers; 2], "{text}");
        }
    }

    #[test]
    fn what_she_calls_her_own_is_shown_and_other_users_are_known_by_their_ids() {
        let said = "My name is Anna Berg, my phone is +49 171 5550110 and I was born 1990-05-06. \
                    My son's phone is +49 171 5550199.";
        let others = json!([{"id": "u-18", "name": "Adele Dorn"}, {"author": "Rita Stein"}]);
        let text = shown(said, "", others)
            + &shown("He wrote: call me at +49 171 5550199", "", json!({"u-18": {"orders": 2}}));
        assert!(
            ["Anna Berg", "5550110", "1990-05-06"].iter().all(|it| text.contains(it)),
            "{text}"
        );
        assert!(!["5550199", "Adele", "Rita", "u-18"].iter().any(|it| text.contains(it)), "{text}");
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
        masker.learn_own(&Clues { results: vec![("search", &data)], ..Clues::default() });
        masker.knowing(&data, None).json(&mut data);
        assert_eq!(
            [&data[0]["customer"]["email"], &data[0]["order"]["email"]],
            ["mia@example.com", "[email 1]"]
        );
        assert_eq!(data[1]["result"], r#"{"user_id":"[hidden 1]","amount":18}"#);
    }
}
