//! The names under which somebody's id or name stands.

use crate::mask::labels::{ACTORS, PEOPLE};
use crate::mask::values::is_full_name;
use crate::text::{singular, words};

/// A shorter id, or one of digits alone that is shorter than twice this, is hidden only if a name
/// says that it is a person's. Elsewhere it is more likely a word or an amount.
const TELLING_BYTES: usize = 3;
/// People whom a record may name beside her.
const RELATIONS: [&str; 12] = [
    "spouse", "partner", "child", "parent", "mother", "father", "guardian", "friend", "owner",
    "manager", "driver", "doctor",
];
/// `sorted_by` names no person.
const ORDERINGS: [&str; 4] = ["sorted", "ordered", "grouped", "filtered"];

/// Whether a name is such as `user_id` or `customerId`.
pub fn names_a_person(name: &str) -> bool {
    matches!(&words(name)[..], [.., who, id] if singular(id) == "id" && is_a_person(who))
}

/// Whether a value is somebody's id or name, by what it stands under: also `to_user`, `username`,
/// `approved_by` or `spouse_name`.
pub(super) fn is_of_a_person(name: &str, value: &str) -> bool {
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
            [.., who] if who == "author" || ACTORS.contains(&who.as_str()) => is_full_name(value),
            [.., whose, name] if name == "name" => RELATIONS.contains(&whose.as_str()),
            _ => false,
        }
}

/// Whether an id is unlikely to stand anywhere by chance.
pub(super) fn is_telling(id: &str) -> bool {
    id.len() >= TELLING_BYTES * if id.bytes().all(|it| it.is_ascii_digit()) { 2 } else { 1 }
}

pub(super) fn is_a_person(word: &str) -> bool {
    word == "enduser" || PEOPLE.contains(&singular(word).as_str())
}
