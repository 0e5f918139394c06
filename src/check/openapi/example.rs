//! The answer that a stub gives for an operation: the description's example, or one from its schema.

use serde_json::{Map, Value, json};

use super::request::json_content;
use super::{Description, Operation, is_json, items};
use crate::check::Schema;

/// Objects and lists within each other, in an answer that is made from a schema.
const MOST_DEPTH: usize = 8;
/// The schemas that are gone through for one answer. Those of a large API all refer to each other.
const MOST_SCHEMAS: usize = 5_000;
/// The items of a list, or the characters of a text, that a lower bound can demand.
const MOST_REPEATS: u64 = 100;

/// The answer to a request that succeeds.
pub struct Example {
    pub status: u16,
    pub body: Value,
    /// The description has no example of it, or of some part of it.
    pub is_made_up: bool,
}

/// Makes a value that meets a schema, of as many of its own examples as there are.
struct Maker<'d> {
    description: &'d Description,
    schemas_left: usize,
    has_made_up: bool,
}

impl Operation<'_> {
    /// The answer of its lowest success.
    pub fn example(&self) -> Example {
        let responses = self.own["responses"].as_object().into_iter().flatten();
        let successes =
            responses.filter(|(key, _)| key.starts_with(['2', '3']) || *key == "default");
        let Some((key, response)) = successes.min_by_key(|(key, _)| *key) else {
            return Example { status: 200, body: Value::Null, is_made_up: false };
        };
        self.example_of(
            response,
            key.parse().ok().filter(|it| (200..400).contains(it)).unwrap_or(200),
        )
    }

    /// The body of an error with this status, or else of any that it describes.
    pub fn failure(&self, status: u16) -> Option<Value> {
        let mut responses = self.own["responses"].as_object()?.iter();
        let any = || responses.find(|(key, _)| key.starts_with(['4', '5'])).map(|(_, it)| it);
        Some(self.example_of(self.response(status).or_else(any)?, status).body)
    }

    fn example_of(&self, response: &Value, status: u16) -> Example {
        let description = self.description;
        let response = description.resolved(response);
        let content = json_content(response);
        let is_of_version_2 = description.root.get("swagger").is_some();
        let mut named = content["examples"].as_object().into_iter().flatten();
        let stated = content.get("example").or_else(|| {
            named.find_map(|(name, example)| match is_of_version_2 {
                true => is_json(name).then_some(example),
                false => description.resolved(example).get("value"),
            })
        });
        let mut maker = Maker { description, schemas_left: MOST_SCHEMAS, has_made_up: false };
        let body = match (stated, content.get("schema")) {
            // Many descriptions quote their JSON.
            (Some(example), _) => crate::text::json::decoded(maker.inlined(example, 0)),
            (None, Some(schema)) => maker.make(schema, 0),
            (None, None) => Value::Null,
        };
        Example { status, body, is_made_up: maker.has_made_up }
    }
}

/// The value that a schema itself offers.
fn offered(schema: &Value) -> Option<&Value> {
    let first_example = schema["examples"].get(0);
    schema.get("example").or(first_example).or(schema.get("const")).or(schema.get("default"))
}

impl<'d> Maker<'d> {
    /// An example with what it refers to in place of each reference, as some descriptions intend.
    fn inlined(&mut self, example: &'d Value, references: usize) -> Value {
        let referred = self.description.resolved(example);
        match example {
            _ if !std::ptr::eq(referred, example)
                && references < MOST_DEPTH
                && self.schemas_left > 0 =>
            {
                self.schemas_left -= 1;
                self.inlined(referred.get("value").unwrap_or(referred), references + 1)
            }
            Value::Array(items) => items.iter().map(|it| self.inlined(it, references)).collect(),
            Value::Object(all) => {
                all.iter().map(|(name, it)| (name, self.inlined(it, references))).collect()
            }
            other => other.clone(),
        }
    }

    fn make(&mut self, written: &'d Value, depth: usize) -> Value {
        let schema = self.description.resolved(written);
        if let Some(example) = offered(written).or(offered(schema)) {
            return example.clone();
        }
        if depth > MOST_DEPTH || self.schemas_left == 0 || (schema["nullable"] == true && depth > 0)
        {
            self.has_made_up = true;
            return Value::Null;
        }
        self.schemas_left -= 1;
        let mut parts = Vec::from_iter(items(&schema["allOf"]));
        parts.extend(["oneOf", "anyOf"].iter().find_map(|key| schema[key].get(0)));
        let kind = schema["type"]
            .as_str()
            .or_else(|| items(&schema["type"]).find(|it| *it != "null")?.as_str());
        let own = match kind {
            Some("array") if schema["prefixItems"].is_array() => {
                items(&schema["prefixItems"]).map(|item| self.make(item, depth + 1)).collect()
            }
            Some("array") => {
                let least = schema["minItems"].as_u64().unwrap_or(0).min(MOST_REPEATS);
                let most = schema["maxItems"].as_u64().unwrap_or(MOST_REPEATS);
                let length = least.max(u64::from(depth < 2)).min(most);
                (0..length).map(|_| self.make(&schema["items"], depth + 1)).collect()
            }
            Some(kind) if kind != "object" => {
                self.has_made_up = true;
                return scalar(kind, schema);
            }
            None if schema["enum"].is_array() => return schema["enum"][0].clone(),
            _ => self.object(schema, depth),
        };
        parts.into_iter().fold(own, |whole, part| match (whole, self.make(part, depth + 1)) {
            (Value::Object(mut members), Value::Object(more)) => {
                members.extend(more);
                members.into()
            }
            (whole, Value::Null) => whole,
            (_, other) => other,
        })
    }

    /// An optional member is left out unless it has an example: a made-up `error` would mislead.
    fn object(&mut self, schema: &'d Value, depth: usize) -> Value {
        let mut members = Map::new();
        for (name, written) in schema["properties"].as_object().into_iter().flatten() {
            let member = self.description.resolved(written);
            let is_wanted = items(&schema["required"]).any(|it| it == name)
                || offered(written).or(offered(member)).is_some()
                || name == "id"
                // A client library may fail on a missing member, and takes a null.
                || (depth == 0 && member["nullable"] == true)
                || (schema["required"].is_null()
                    && depth < 3
                    && !name.to_lowercase().contains("error"));
            if is_wanted && member["writeOnly"] != true {
                members.insert(name.clone(), self.make(written, depth + 1));
            }
        }
        members.into()
    }
}

fn scalar(kind: &str, schema: &Value) -> Value {
    if let Some(first) = schema["enum"].get(0) {
        return first.clone();
    }
    match (kind, schema["format"].as_str().unwrap_or_default()) {
        ("boolean", _) => false.into(),
        ("integer" | "number", _) => {
            let least = [&schema["minimum"], &schema["exclusiveMinimum"]]
                .into_iter()
                .find_map(Value::as_f64);
            let most = schema["maximum"].as_f64().unwrap_or(f64::MAX);
            json!((least.unwrap_or(0.0).floor() + 1.0).min(most) as i64)
        }
        ("string", "date-time") => "2026-01-01T00:00:00Z".into(),
        ("string", "date") => "2026-01-01".into(),
        ("string", "uuid") => "00000000-0000-4000-8000-000000000000".into(),
        ("string", "email") => "someone@example.com".into(),
        ("string", "uri" | "url") => "https://example.com/".into(),
        ("string", format) if format == "decimal" || takes_only_figures(schema) => "1.00".into(),
        ("string", _) => {
            let least = schema["minLength"].as_u64().unwrap_or(0).min(MOST_REPEATS);
            let length = least.max(7).min(schema["maxLength"].as_u64().unwrap_or(u64::MAX));
            String::from_iter("example".chars().cycle().take(length as usize)).into()
        }
        _ => Value::Null,
    }
}

/// Whether a text's pattern is that of a decimal number.
fn takes_only_figures(schema: &Value) -> bool {
    let is_taken = |text: &str| {
        let pattern = Schema::new(&json!({"pattern": schema["pattern"]}));
        pattern.is_ok_and(|pattern| pattern.fault(&text.into()).is_none())
    };
    schema["pattern"].is_string() && is_taken("1.00") && !is_taken("example")
}
