//! Picks an effect's subject, amount, currency and key from an action's arguments or result, by
//! their names.

use std::collections::BTreeMap;

use serde_json::Value;

use super::lexicon::{Lexicon, Name, Sense};
use crate::model::Amount;
use crate::text::{json, words};

/// How far into nested objects to look.
const SEARCH_DEPTH: usize = 3;
/// Members of one call's arguments that are read.
const MOST_MEMBERS: usize = 256;

/// The members of an object and of those inside it, outermost first. None is an object itself.
pub struct Arguments<'v>(Vec<(Name, &'v Value)>);

/// A number that was given for an amount, with what its name says of its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Figure {
    /// Its name says nothing, so it is taken for whole units.
    Plain(Amount),
    /// `amount_cents`.
    Hundredths(Amount),
    /// `amount_minor`, whose size depends on the currency.
    Minor(Amount),
}

/// What an id may be of, the best subject first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    /// An order, a booking or the like, with its rank in the lexicon.
    Matter(usize),
    Other,
    Party,
}

impl<'v> Arguments<'v> {
    pub fn new(value: &'v Value, lexicon: &Lexicon) -> Self {
        let mut found = Vec::new();
        let mut level = vec![(String::new(), value)];
        for _ in 0..SEARCH_DEPTH {
            let mut next = Vec::new();
            for (outer, object) in level {
                for (name, member) in object.as_object().into_iter().flatten() {
                    // `order: {id}` and `amount: {value}` take their meaning from outside.
                    let name = match name.as_str() {
                        "id" => format!("{outer} id"),
                        "value" if !outer.is_empty() => outer.clone(),
                        _ => name.clone(),
                    };
                    if member.is_object() {
                        next.push((name, member));
                    } else if found.len() < MOST_MEMBERS {
                        found.push((lexicon.name(&name), member));
                    }
                }
            }
            level = next;
        }
        Self(found)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn with(&self, sense: Sense) -> impl Iterator<Item = &(Name, &'v Value)> {
        self.0.iter().filter(move |(name, _)| name.has(sense))
    }

    /// Whether one of them has this value.
    pub fn has_value(&self, text: &str) -> bool {
        self.0.iter().any(|(_, value)| json::scalar(value).is_some_and(|own| own == text))
    }

    /// `key` and `request_id` often name a record, and count only beside an amount.
    pub fn idempotency_key(&self) -> Option<String> {
        let is_weak = |name: &Name| ["key", "requestid"].contains(&joined(name).as_str());
        let strong = self.0.iter().filter(|(name, _)| is_key(&joined(name)));
        let weak = self.0.iter().filter(|(name, _)| is_weak(name) && self.figure().is_some());
        strong.chain(weak).find_map(|(_, value)| json::scalar(value))
    }

    /// Whether they ask what would happen, as `dry_run: true` does.
    pub fn is_rehearsal(&self) -> bool {
        let is_flag =
            |name: &Name| name.words()[0].is(Sense::Rehearsals) && name.words().len() <= 2;
        let is_on = |(name, value): &(Name, &Value)| {
            **value == true && is_flag(name) && !name.ends_with(Sense::Notices)
        };
        self.with(Sense::Rehearsals).any(is_on)
    }

    /// Whether they are those of a question, and of nothing else.
    pub fn only_ask(&self) -> bool {
        !self.is_empty() && self.with(Sense::Questions).count() == self.0.len()
    }

    /// Whether one of them is a list of several things.
    pub fn has_list(&self) -> bool {
        self.0.iter().any(|(_, value)| value.as_array().is_some_and(|items| items.len() > 1))
    }

    /// The texts that may say what a general tool is to do, each with its argument's name.
    pub fn operations(&self) -> impl Iterator<Item = (String, &'v str)> {
        let named = self
            .0
            .iter()
            .filter(|(name, _)| name.ends_with(Sense::Operations) && name.known_kind().is_none());
        named.filter_map(|(name, value)| Some((joined(name), value.as_str()?)))
    }

    /// The text of the first argument that has one of these names.
    pub fn text(&self, names: &[&str]) -> Option<&'v str> {
        let mut named = self.0.iter().filter(|(name, _)| names.contains(&joined(name).as_str()));
        named.find_map(|(_, value)| value.as_str())
    }

    /// The id of what they are about: a thing if they name one, and else a person.
    pub fn subject(&self) -> Option<String> {
        self.ids().min_by_key(|(standing, _)| *standing).map(|(_, id)| id)
    }

    /// The subject, if it is an order, a booking or the like.
    pub fn matter(&self) -> Option<String> {
        let matters = self.ids().filter(|(standing, _)| *standing < Standing::Other);
        matters.min_by_key(|(standing, _)| *standing).map(|(_, id)| id)
    }

    fn ids(&self) -> impl Iterator<Item = (Standing, String)> {
        self.0.iter().filter_map(|(name, value)| {
            let text = json::scalar(value)?;
            let is_id = name.ends_with(Sense::Ids);
            // An e-mail has a `subject` too, and a `customer` may be a name.
            let is_bare_id = name.words().len() == 1 && !text.contains(' ');
            let matter = name.words().iter().find(|word| word.is(Sense::Subjects));
            let is_other = name.has(Sense::Plumbing)
                || name.has(Sense::Instruments)
                || is_key(&joined(name))
                || joined(name) == "requestid";
            let standing = match matter {
                _ if is_other => return None,
                Some(word) if is_id || (is_bare_id && text.contains(char::is_numeric)) => {
                    Standing::Matter(word.rank())
                }
                _ if name.has(Sense::Parties) && (is_id || name.words().len() == 1) => {
                    Standing::Party
                }
                _ if is_id => Standing::Other,
                _ => return None,
            };
            Some((standing, text))
        })
    }

    /// All that they name by an id, but for requests and means of payment.
    pub fn all_ids(&self) -> impl Iterator<Item = String> {
        self.ids().map(|(_, id)| id)
    }

    pub fn currency(&self) -> Option<String> {
        let codes = self.with(Sense::Currencies).filter_map(|(_, value)| value.as_str());
        codes.filter_map(crate::text::non_empty).map(|code| code.trim().to_uppercase()).next()
    }

    pub fn figure(&self) -> Option<Figure> {
        let figures = self.0.iter().filter(|(name, _)| names_money(name));
        let figures = figures.filter_map(|(name, value)| {
            let rank = name.words().iter().filter(|word| word.is(Sense::Amounts));
            let rank = rank.map(|word| word.rank()).min()?;
            let number = Amount::parse(&json::scalar(value)?)?;
            let figure = match name.words().iter().find(|word| word.is(Sense::MinorUnits)) {
                Some(unit) if unit.text == "minor" => Figure::Minor(number),
                Some(_) => Figure::Hundredths(number),
                None => Figure::Plain(number),
            };
            Some((rank, figure))
        });
        figures.min_by_key(|(rank, _)| *rank).map(|(_, figure)| figure)
    }

    /// The amount in whole units, for a caller that knows the currency or accepts hundredths.
    pub fn amount(&self, currency: Option<&str>) -> Option<Amount> {
        Some(match self.figure()? {
            Figure::Plain(number) => number,
            Figure::Hundredths(number) | Figure::Minor(number) => number.in_whole_units(currency),
        })
    }

    /// The currency that an amount's own name gives, as `amount_eur` does.
    pub fn currency_in_name(&self) -> Option<String> {
        const COMMON: [&str; 8] = ["usd", "eur", "gbp", "jpy", "chf", "cad", "aud", "inr"];
        let mut words = self.with(Sense::Amounts).flat_map(|(name, _)| name.words());
        words.find(|word| COMMON.contains(&word.text.as_str())).map(|word| word.text.to_uppercase())
    }

    /// In a result: the id of the entry that was made. `made` has the words for that entry.
    pub fn entry_id(&self, made: &[&str]) -> Option<String> {
        let names_entry = |name: &Name| match name.words() {
            [id] => id.text == "id",
            [of, id] => {
                id.is(Sense::Ids)
                    && (made.contains(&of.text.as_str())
                        || of.is(Sense::Books)
                        || of.text == "confirmation")
            }
            _ => false,
        };
        let mut ids = self.0.iter().filter(|(name, _)| names_entry(name));
        ids.find_map(|(_, value)| json::scalar(value))
    }

    /// Those that could make two like effects different ones: a seat, a passenger, a date.
    /// Free text and the mechanics of retrying cannot.
    pub fn particulars(&self) -> BTreeMap<String, String> {
        const NOT_PARTICULAR: [Sense; 3] = [Sense::Immaterial, Sense::Plumbing, Sense::Currencies];
        let is_material = |(name, _): &&(Name, &Value)| {
            !NOT_PARTICULAR.into_iter().any(|sense| name.has(sense))
                && !name.words().iter().any(|word| word.text == "amount")
                && !is_key(&joined(name))
                && !["key", "requestid"].contains(&joined(name).as_str())
        };
        let material = self.0.iter().filter(is_material);
        material.map(|(name, value)| (joined(name), signature(value))).collect()
    }
}

/// `amount_due` and `unit_price`, but not `total_baggages` or `max_price`.
fn names_money(name: &Name) -> bool {
    let is_money = name.ends_with(Sense::Amounts)
        || name.has(Sense::MinorUnits)
        || name.words().iter().any(|word| word.is(Sense::Amounts) && word.rank() == 0);
    is_money && !name.has(Sense::Bounds)
}

fn joined(name: &Name) -> String {
    name.words().iter().map(|word| word.text.as_str()).collect()
}

/// Whether an argument's name, in lower case and without separators, is an idempotency key's.
fn is_key(name: &str) -> bool {
    ["idempot", "idemkey", "dedup", "nonce", "clienttoken", "clientrequesttoken", "senderbatchid"]
        .iter()
        .any(|sign| name.contains(sign))
}

/// Equal for arguments that differ at most in their order, spelling of numbers, and idempotency key.
pub fn signature(params: &Value) -> String {
    match params {
        Value::Object(object) => {
            let kept = object.iter().filter(|(name, _)| {
                let name = words(name).concat();
                let has_amount = object.contains_key("amount");
                !(is_key(&name) || (has_amount && ["key", "requestid"].contains(&name.as_str())))
            });
            let mut parts: Vec<String> =
                kept.map(|(name, value)| format!("{name:?}:{}", signature(value))).collect();
            parts.sort();
            format!("{{{}}}", parts.join(","))
        }
        Value::Array(items) => {
            format!("[{}]", items.iter().map(signature).collect::<Vec<_>>().join(","))
        }
        Value::Number(number) => Amount::parse(number.as_str())
            .map_or_else(|| number.to_string(), |amount| amount.normal()),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_thing_outranks_the_person_and_the_plumbing() {
        for (params, subject) in [
            (
                json!({"requestId": "r", "customer_id": "C-1", "booking": {"id": "B-7"}}),
                Some("B-7"),
            ),
            (json!({"user_id": "U", "payment_method_id": "card_1"}), Some("U")),
            (json!({"Bestellnummer": "B-1", "kunde": "K"}), Some("B-1")),
            (json!({"to": "kim", "subject": "Your offer"}), None),
            (json!({"query": "kettle"}), None),
        ] {
            let found = Arguments::new(&params, &Lexicon::default()).subject();
            assert_eq!(found.as_deref(), subject, "{params}");
        }
    }

    #[test]
    fn an_amount_is_told_by_its_name() {
        let number = |text| Amount::parse(text).unwrap();
        for (params, figure) in [
            (
                json!({"price": 3, "amount": {"value": "12.50"}}),
                Some(Figure::Plain(number("12.5"))),
            ),
            (json!({"amountCents": 1250}), Some(Figure::Hundredths(number("1250")))),
            (json!({"amount_minor": 5}), Some(Figure::Minor(number("5")))),
            (json!({"erstattungsbetrag": 7}), Some(Figure::Plain(number("7")))),
            (json!({"total_baggages": 2, "max_price": 90}), None),
        ] {
            assert_eq!(Arguments::new(&params, &Lexicon::default()).figure(), figure, "{params}");
        }
    }

    #[test]
    fn a_plain_key_is_an_idempotency_key_only_beside_an_amount() {
        let key = |params| Arguments::new(&params, &Lexicon::default()).idempotency_key();
        assert_eq!(key(json!({"key": "k", "amount": 1})).as_deref(), Some("k"));
        assert_eq!(key(json!({"key": "OPS-7", "comment": "Seen"})), None);
    }

    #[test]
    fn a_new_key_does_not_make_new_arguments() {
        let first = signature(&json!({"sku": "A", "qty": 2.0, "idempotency_key": "1"}));
        assert_eq!(first, signature(&json!({"qty": 2, "sku": "A", "Idempotency-Key": "2"})));
        assert_ne!(first, signature(&json!({"qty": 3, "sku": "A"})));
    }
}
