//! Gives the fields of a form or a query the shape and the types that a schema expects of them.
//! They come as flat text, such as `items[0][price]=5`.

use serde_json::{Map, Value};

use super::{Description, items};

/// The brackets in one name, and the choices within choices of one schema, that are followed.
const MOST_DEPTH: usize = 16;

/// The fields as an object, in which brackets nest and a repeated name makes a list.
pub(super) fn nested(fields: Vec<(String, String)>) -> Value {
    let mut all = Value::Object(Map::new());
    for (name, text) in fields {
        let mut place = &mut all;
        let steps = name.trim_end_matches("[]").splitn(MOST_DEPTH, '[');
        for step in steps.map(|step| step.trim_end_matches(']')) {
            if !place.is_object() {
                *place = Map::new().into();
            }
            place = &mut place[step];
        }
        *place = match place.take() {
            Value::Array(mut earlier) => {
                earlier.push(text.into());
                earlier.into()
            }
            earlier @ Value::String(_) => vec![earlier, text.into()].into(),
            _ if name.ends_with("[]") => vec![text].into(),
            _ => text.into(),
        };
    }
    all
}

impl Description {
    /// A schema with all that it is combined of.
    fn parts<'d>(&'d self, schema: &'d Value, depth: usize) -> Vec<&'d Value> {
        let schema = self.resolved(schema);
        let combined = ["allOf", "anyOf", "oneOf"].into_iter().flat_map(|key| items(&schema[key]));
        let deeper =
            combined.filter(|_| depth < MOST_DEPTH).flat_map(|it| self.parts(it, depth + 1));
        [schema].into_iter().chain(deeper).collect()
    }

    /// The value as one of `schemas` would have it. What fits none stays as it is, to be refused.
    pub(super) fn typed(&self, value: Value, schemas: &[&Value]) -> Value {
        let parts = Vec::from_iter(schemas.iter().flat_map(|schema| self.parts(schema, 0)));
        let is_of = |part: &Value, kind: &str| {
            part["type"] == kind || items(&part["type"]).any(|it| it == kind)
        };
        let may_be = |kind| parts.iter().any(|part| is_of(part, kind));
        let list = |values: Vec<Value>| {
            let of_items = Vec::from_iter(parts.iter().filter_map(|part| part.get("items")));
            values.into_iter().map(|item| self.typed(item, &of_items)).collect()
        };
        match value {
            Value::String(text) => {
                let takes_text = |part: &&Value| {
                    is_of(part, "string")
                        && (part["enum"].is_null() || items(&part["enum"]).any(|it| *it == text))
                };
                match (text.parse::<serde_json::Number>(), text.to_lowercase().parse::<bool>()) {
                    _ if parts.iter().any(takes_text) => text.into(),
                    (Ok(number), _) if may_be("integer") || may_be("number") => number.into(),
                    (_, Ok(truth)) if may_be("boolean") => truth.into(),
                    // A list of lists cannot be written so, and would be split for ever.
                    _ if may_be("array") && !parts.iter().any(|part| self.holds_lists(part)) => {
                        list(text.split(',').map(Value::from).collect())
                    }
                    _ => text.into(),
                }
            }
            Value::Array(values) => list(values),
            Value::Object(members)
                if may_be("array") && members.keys().all(|key| key.parse::<usize>().is_ok()) =>
            {
                list(members.into_values().collect())
            }
            Value::Object(members) => {
                let typed = |(name, member): (String, Value)| {
                    let own = parts.iter().filter_map(|part| {
                        part["properties"].get(&name).or(part.get("additionalProperties"))
                    });
                    let member = self.typed(member, &Vec::from_iter(own));
                    (name, member)
                };
                members.into_iter().map(typed).collect()
            }
            other => other,
        }
    }

    fn holds_lists(&self, schema: &Value) -> bool {
        self.parts(&schema["items"], 0).iter().any(|part| part.get("items").is_some())
    }
}
