//! JSON Schemas, as contracts, steps, tools and OpenAPI descriptions use them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::read_text;
use crate::text::brief;

/// A file, relative to this one, or the schema itself.
#[derive(Clone, Deserialize, Serialize, JsonSchema)]
#[serde(untagged, expecting = "expected a file's name, or a JSON Schema as a table")]
pub enum SchemaText {
    File(PathBuf),
    Inline(serde_json::Map<String, Value>),
}

/// A compiled JSON Schema.
pub struct Schema(jsonschema::Validator);

impl Schema {
    /// Reads and compiles a schema. `beside` is the file that names it. A `$ref` is never fetched.
    pub fn load(text: &SchemaText, beside: &Path) -> Result<Self> {
        Self::new(&Self::read(text, beside)?)
    }

    /// Reads one that a person wrote, without compiling it.
    pub fn read(text: &SchemaText, beside: &Path) -> Result<Value> {
        let mut schema: Value = match text {
            SchemaText::Inline(schema) => schema.clone().into(),
            SchemaText::File(name) => {
                let path = beside.with_file_name("").join(name);
                serde_json::from_str(&read_text(&path)?)
                    .with_context(|| format!("{} is not JSON", path.display()))?
            }
        };
        check_spelling(&schema)?;
        // JSON Schema holds only objects to this keyword, and would pass a text or a list.
        if schema.get("required").is_some() && schema.get("type").is_none() {
            schema["type"] = "object".into();
        }
        Ok(schema)
    }

    /// Compiles a schema that a program wrote, just as it is.
    pub fn new(schema: &Value) -> Result<Self> {
        let built = jsonschema::options().should_validate_formats(true).build(schema);
        built.map(Self).map_err(|error| anyhow!("the JSON Schema cannot be used: {error}"))
    }

    /// The first way in which a value does not meet it.
    pub fn fault(&self, value: &Value) -> Option<String> {
        // JSON Schema's bounds pass any text, and many APIs quote their amounts.
        let unquoted = unquoted(value.clone());
        let is_of_bound = |error: &jsonschema::ValidationError| {
            let keyword = error.schema_path().to_string().to_lowercase();
            keyword.ends_with("minimum") || keyword.ends_with("maximum")
        };
        let beyond_bounds = || self.0.iter_errors(&unquoted).find(is_of_bound);
        let error = self.0.validate(value).err().or_else(beyond_bounds)?;
        let place = crate::text::non_empty(&error.instance_path().to_string());
        let place = place.map(|place| format!("at {place}, ")).unwrap_or_default();
        Some(format!("{place}{}", brief(&error.to_string())))
    }
}

/// The value with each number that is in quotes taken out of them.
fn unquoted(value: Value) -> Value {
    match value {
        Value::String(text) => text.parse().map_or_else(|_| text.into(), Value::Number),
        Value::Array(items) => items.into_iter().map(unquoted).collect(),
        Value::Object(all) => all.into_iter().map(|(name, it)| (name, unquoted(it))).collect(),
        other => other,
    }
}

/// Fails on a keyword that looks misspelt. JSON Schema would ignore it, and so check nothing.
fn check_spelling(schema: &Value) -> Result<()> {
    const KEYWORDS: &str = "type required properties additionalProperties items enum const pattern format minimum maximum \
        exclusiveMinimum exclusiveMaximum minLength maxLength minItems maxItems uniqueItems oneOf anyOf allOf";
    for (key, inner) in schema.as_object().into_iter().flatten() {
        let mut keywords = KEYWORDS.split(' ');
        let is_near = |keyword: &&str| {
            strsim::damerau_levenshtein(
                &key.replace('_', "").to_lowercase(),
                &keyword.to_lowercase(),
            ) <= 1
        };
        match (key.as_str(), inner) {
            ("properties" | "$defs", Value::Object(all)) => {
                all.values().try_for_each(check_spelling)?
            }
            ("oneOf" | "anyOf" | "allOf", Value::Array(all)) => {
                all.iter().try_for_each(check_spelling)?
            }
            ("items" | "additionalProperties", _) => check_spelling(inner)?,
            _ if keywords.clone().any(|keyword| keyword == key) => {}
            _ => {
                if let Some(near) = keywords.find(is_near) {
                    bail!(
                        "the JSON Schema has the keyword `{key}`, which checks nothing; did you mean `{near}`?"
                    );
                }
            }
        }
    }
    Ok(())
}
