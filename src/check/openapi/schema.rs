//! Turns the schemas of a description into JSON Schema, from which those before OpenAPI 3.1 differ.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError};

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Description, items};
use crate::check::Schema;

/// Which way a value goes. A member that is `readOnly` is required only in an answer, and one that
/// is `writeOnly` only in a request.
#[derive(Clone, Copy, Debug)]
pub(super) enum Direction {
    Request,
    Answer,
}

/// The keywords that hold a schema, a list of schemas, or schemas by name.
const NESTING: [&str; 12] = [
    "items",
    "prefixItems",
    "additionalProperties",
    "unevaluatedProperties",
    "contains",
    "not",
    "if",
    "then",
    "else",
    "allOf",
    "anyOf",
    "oneOf",
];
const NAMING: [&str; 3] = ["properties", "patternProperties", "dependentSchemas"];

/// Gathers one schema and all that it refers to.
struct Converter<'d> {
    description: &'d Description,
    direction: Direction,
    /// The number under `$defs` of each reference that was met, and those that are still to convert.
    numbers: HashMap<&'d str, usize>,
    waiting: Vec<&'d str>,
}

impl Description {
    /// The first way in which a value does not meet one of the description's schemas.
    pub(super) fn fault(
        &self,
        schema: &Value,
        direction: Direction,
        value: &Value,
    ) -> Result<Option<String>> {
        let key = format!("{direction:?} {schema}");
        let mut compiled = self.compiled.lock().unwrap_or_else(PoisonError::into_inner);
        if !compiled.contains_key(&key) {
            compiled
                .insert(key.clone(), Arc::new(Schema::new(&self.standalone(schema, direction))?));
        }
        let schema = Arc::clone(&compiled[&key]);
        drop(compiled);
        Ok(schema.fault(value))
    }

    fn standalone(&self, schema: &Value, direction: Direction) -> Value {
        let mut converter = Converter {
            description: self,
            direction,
            numbers: HashMap::new(),
            waiting: Vec::new(),
        };
        let top = converter.convert(schema);
        let mut definitions = Map::new();
        while let Some(reference) = converter.waiting.pop() {
            let converted = self.at(reference).map(|target| converter.convert(target));
            definitions
                .insert(converter.numbers[reference].to_string(), converted.unwrap_or_default());
        }
        json!({"allOf": [top], "$defs": definitions})
    }
}

/// The other of two choices, if one is null, as in OpenAPI 3.1's way to say `nullable`.
fn optional(choices: &[Value]) -> Option<&Value> {
    match choices {
        [inner, null] | [null, inner] if null["type"] == "null" => Some(inner),
        _ => None,
    }
}

impl<'d> Converter<'d> {
    fn convert(&mut self, schema: &'d Value) -> Value {
        let members = match schema {
            Value::Object(members) => members,
            Value::Array(all) => return all.iter().map(|one| self.convert(one)).collect(),
            other => return other.clone(),
        };
        let mut converted = Map::new();
        let nullable = schema["anyOf"].as_array().and_then(|choices| optional(choices));
        for (keyword, value) in members {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => ("$ref", self.refer(reference)),
                ("oneOf" | "anyOf", all) if members.contains_key("discriminator") => {
                    ("allOf", self.discriminated(schema, all))
                }
                ("anyOf", _) if nullable.is_some() => continue,
                ("allOf", _) if converted.contains_key("allOf") => continue,
                (keyword, inner) if NESTING.contains(&keyword) => (keyword, self.convert(inner)),
                (keyword, Value::Object(all)) if NAMING.contains(&keyword) => {
                    (keyword, all.iter().map(|(name, one)| (name, self.convert(one))).collect())
                }
                ("required", Value::Array(names)) => ("required", self.required(names, schema)),
                ("exclusiveMinimum", Value::Bool(true)) => {
                    (keyword.as_str(), schema["minimum"].clone())
                }
                ("exclusiveMaximum", Value::Bool(true)) => {
                    (keyword.as_str(), schema["maximum"].clone())
                }
                ("exclusiveMinimum" | "exclusiveMaximum" | "required", Value::Bool(_))
                | ("$schema" | "$id" | "examples" | "description" | "title", _) => continue,
                ("type", kind) if kind == "file" => continue,
                (keyword, value) => (keyword, value.clone()),
            };
            if !value.is_null() || keyword == "const" {
                converted.insert(keyword.to_owned(), value);
            }
        }
        // Unlike a choice between two schemas, this keeps the message that says what is wrong.
        if let Some(inner) = nullable {
            json!({"if": {"type": "null"}, "else": {"allOf": [self.convert(inner), converted]}})
        } else if schema["nullable"] == true || schema["x-nullable"] == true {
            json!({"if": {"type": "null"}, "else": converted})
        } else {
            converted.into()
        }
    }

    /// The choices of a schema with a discriminator, and its own `allOf`. A value must meet the
    /// choice that it names, and may meet others too.
    fn discriminated(&mut self, schema: &'d Value, choices: &'d Value) -> Value {
        let Some(member) = schema["discriminator"]["propertyName"].as_str() else {
            return json!([{"anyOf": self.convert(choices)}]);
        };
        let mut all = Vec::from_iter(items(&schema["allOf"]).map(|part| self.convert(part)));
        for choice in items(choices) {
            let Some(reference) = choice["$ref"].as_str() else { continue };
            let own = reference.rsplit('/').next().unwrap_or_default();
            let mapping = schema["discriminator"]["mapping"].as_object().into_iter().flatten();
            let mapped = mapping.filter(|(_, to)| *to == reference || *to == own);
            let names = Vec::from_iter(mapped.map(|(name, _)| name.as_str()).chain([own]));
            let is_named = json!({"required": [member], "properties": {member: {"enum": names}}});
            all.push(json!({"if": is_named, "then": self.convert(choice)}));
        }
        all.push(json!({"anyOf": self.convert(choices)}));
        all.into()
    }

    fn refer(&mut self, reference: &'d str) -> Value {
        let next = self.numbers.len();
        let number = *self.numbers.entry(reference).or_insert(next);
        if number == next {
            self.waiting.push(reference);
        }
        format!("#/$defs/{number}").into()
    }

    fn required(&self, names: &[Value], schema: &'d Value) -> Value {
        let exempting = match self.direction {
            Direction::Request => "readOnly",
            Direction::Answer => "writeOnly",
        };
        let is_exempt = |name: &str| {
            let mut parts = items(&schema["allOf"]).chain([schema]);
            parts.any(|part| {
                let member = &self.description.resolved(part)["properties"][name];
                member[exempting] == true || self.description.resolved(member)[exempting] == true
            })
        };
        names.iter().filter(|name| !name.as_str().is_some_and(is_exempt)).cloned().collect()
    }
}
