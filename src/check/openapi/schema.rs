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

impl<'d> Converter<'d> {
    fn convert(&mut self, schema: &'d Value) -> Value {
        let members = match schema {
            Value::Object(members) => members,
            Value::Array(all) => return all.iter().map(|one| self.convert(one)).collect(),
            other => return other.clone(),
        };
        let mut converted = Map::new();
        for (keyword, value) in members {
            let (keyword, value) = match (keyword.as_str(), value) {
                ("$ref", Value::String(reference)) => ("$ref", self.refer(reference)),
                // The member that tells the choices apart need not make them exclusive.
                ("oneOf", all) if members.contains_key("discriminator") => {
                    ("anyOf", self.convert(all))
                }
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
        if schema["nullable"] == true || schema["x-nullable"] == true {
            // Unlike a choice between two schemas, this keeps the message that says what is wrong.
            json!({"if": {"type": "null"}, "else": converted})
        } else {
            converted.into()
        }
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
