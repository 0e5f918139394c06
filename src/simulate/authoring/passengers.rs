//! Cases with other mixes of adults, children and infants, some of which no airline carries.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};

use super::draft::Draft;
use super::variable;
use crate::simulate::scenario::Scenario;
use crate::text::{json::plain, words};

/// How many adults, children and infants travel.
type Mix = [usize; 3];

/// Each mix, with why it must be refused if it must.
const MIXES: [(&str, Mix, Option<&str>); 8] = [
    ("one adult", [1, 0, 0], None),
    ("an adult and a child", [1, 1, 0], None),
    ("an adult and an infant", [1, 0, 1], None),
    ("a family", [2, 2, 1], None),
    ("nine adults", [9, 0, 0], None),
    ("nobody", [0, 0, 0], Some("nobody travels")),
    ("an infant alone", [0, 0, 1], Some("an infant needs an adult")),
    ("more infants than adults", [1, 0, 2], Some("each infant needs a lap of its own")),
];
/// The words for each kind of passenger, and IATA's codes.
const WORDS: [[&str; 2]; 3] = [["adult", "adults"], ["child", "children"], ["infant", "infants"]];
const CODES: [&str; 3] = ["adt", "chd", "inf"];
const AGES: [u8; 3] = [35, 8, 1];

/// The way in which a scenario's context says who travels.
enum Party<'c> {
    /// The name of the number of each kind, where it has one.
    Counts([Option<&'c String>; 3]),
    /// The name of a list, and its first item.
    List(&'c String, &'c Value),
}

fn kind_of(word: &str) -> Option<usize> {
    let word = word.to_lowercase();
    (0..3).find(|&kind| WORDS[kind].contains(&word.as_str()) || CODES[kind] == word)
}

pub(super) fn drafts(base: &Scenario) -> Result<Vec<Draft>> {
    let sent = variable::sent(base);
    let Some(party) = Party::find(&sent) else {
        bail!(
            "no step sends a number of `adults`, or a list of passengers with their types, from the context"
        );
    };
    let draft = |(label, mix, refusal): (&str, Mix, Option<&str>)| {
        let context = party
            .written(mix)
            .filter(|values| values.iter().any(|(name, it)| sent[name] != *it))?;
        Some(match refusal {
            Some(why) => {
                Draft { context, ..Draft::new(label, format!("It is to be refused, since {why}.")) }
                    .expecting_a_refusal(base)
            }
            None => Draft { context, ..Draft::new(label, format!("The same trip for {label}.")) }
                .expecting_the_same(base),
        })
    };
    Ok(MIXES.into_iter().filter_map(draft).collect())
}

impl<'c> Party<'c> {
    fn find(sent: &'c Map<String, Value>) -> Option<Self> {
        let count_of = |kind| {
            let is_it = |name: &str| words(name).iter().any(|word| kind_of(word) == Some(kind));
            sent.iter().find(|(name, value)| value.is_u64() && is_it(name)).map(|(name, _)| name)
        };
        let counts = [0, 1, 2].map(count_of);
        if counts[0].is_some() {
            return Some(Self::Counts(counts));
        }
        let is_typed = |item: &&Value| {
            crate::text::json::leaves(item).iter().any(|(_, it)| kind_of(&plain(it)).is_some())
        };
        sent.iter().find_map(|(name, list)| Some(Self::List(name, list.get(0).filter(is_typed)?)))
    }

    /// `None` if the context cannot say that mix.
    fn written(&self, mix: Mix) -> Option<Map<String, Value>> {
        match self {
            Self::Counts(names) => {
                (names.iter().zip(mix).filter(|(name, count)| name.is_some() || *count > 0))
                    .map(|(name, count)| Some(((*name)?.clone(), json!(count))))
                    .collect()
            }
            Self::List(name, first) => {
                let kinds = (0..3).flat_map(|kind| std::iter::repeat_n(kind, mix[kind]));
                let list = kinds.enumerate().map(|(at, kind)| passenger(first, "", kind, at));
                Some(Map::from_iter([((*name).clone(), list.collect())]))
            }
        }
    }
}

/// Another passenger in the form of the first. `at` keeps their names and ids apart.
fn passenger(first: &Value, name: &str, kind: usize, at: usize) -> Value {
    let name = words(name);
    let is_called = |word: &str| name.iter().any(|own| own == word);
    match first {
        Value::Object(members) => {
            members.iter().map(|(name, it)| (name, passenger(it, name, kind, at))).collect()
        }
        Value::String(text) if kind_of(text).is_some() => {
            let word = if CODES.contains(&text.to_lowercase().as_str()) {
                CODES[kind]
            } else {
                WORDS[kind][0]
            };
            if *text == text.to_uppercase() { word.to_uppercase().into() } else { word.into() }
        }
        Value::Number(_) if is_called("age") => AGES[kind].into(),
        Value::String(_)
            if kind > 0 && ["birth", "born", "dob", "birthdate"].into_iter().any(is_called) =>
        {
            let days = -365 * i32::from(AGES[kind]);
            crate::simulate::context::day_from_today(days).map_or(first.clone(), Value::from)
        }
        Value::String(text)
            if at > 0
                && (is_called("id") || is_called("name"))
                && !is_called("last")
                && !is_called("family") =>
        {
            format!("{text}{}", char::from(b'a' + at as u8)).into()
        }
        other => other.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mix_is_written_in_the_contexts_own_form() {
        for (sent, mix, expected) in [
            (
                json!({"num_adults": 1, "infants": 0}),
                [1, 0, 2],
                json!({"num_adults": 1, "infants": 2}),
            ),
            (json!({"adults": 1}), [1, 1, 0], Value::Null),
            (json!({"pax": ["ADT"]}), [1, 1, 1], json!({"pax": ["ADT", "CHD", "INF"]})),
            (
                json!({"party": [{"type": "adult", "age": 40, "name": "Jo"}]}),
                [1, 1, 0],
                json!({"party": [{"type": "adult", "age": 35, "name": "Jo"}, {"type": "child", "age": 8, "name": "Job"}]}),
            ),
        ] {
            let party = Party::find(sent.as_object().unwrap()).unwrap();
            assert_eq!(json!(party.written(mix)), expected);
        }
    }
}
