//! Templates: text with `{{ CEL }}` in it, and JSON with such text.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use serde_json::{Map, Value};

use crate::check::Expression;
use crate::text::json::{leaves, plain};

/// The values that templates and expressions can use, by name.
pub type Variables = Map<String, Value>;

/// The text before each expression, and the expression; then the rest.
fn split(mut text: &str) -> Result<(Vec<(&str, &str)>, &str)> {
    let mut parts = Vec::new();
    while let Some((before, rest)) = text.split_once("{{") {
        let (source, after) = rest
            .split_once("}}")
            .context("a `{{` is not closed; write {{ '{{' }} for the braces themselves")?;
        parts.push((before, source));
        text = after;
    }
    Ok((parts, text))
}

/// Makes recorded text safe to use as a template.
pub fn escape(text: &str) -> String {
    text.replace("{{", "{{ '{{' }}")
}

pub fn evaluate(source: &str, variables: &Variables) -> Result<Value> {
    let expression = Expression::new(source)?;
    let used = expression.variables();
    let given = variables
        .iter()
        .filter(|(name, _)| used.contains(name))
        .map(|(name, value)| (name.as_str(), value));
    expression.value(given).with_context(|| format!("`{}` cannot be evaluated", source.trim()))
}

pub fn holds(source: &str, variables: &Variables) -> Result<bool> {
    match evaluate(source, variables)? {
        Value::Bool(holds) => Ok(holds),
        other => bail!("`{}` gives {other}, not true or false", source.trim()),
    }
}

/// `encode` is applied to each expression's value, but not to one that the text starts with.
fn join(text: &str, variables: &Variables, encode: fn(&str) -> String) -> Result<String> {
    let (parts, rest) = split(text)?;
    let mut joined = String::new();
    for (before, source) in parts {
        joined.push_str(before);
        let value = plain(&evaluate(source, variables)?).into_owned();
        joined.push_str(&if joined.is_empty() { value } else { encode(&value) });
    }
    Ok(joined + rest)
}

pub fn text(text: &str, variables: &Variables) -> Result<String> {
    join(text, variables, str::to_owned)
}

/// A value stays one segment or parameter, whatever it holds.
pub fn url(text: &str, variables: &Variables) -> Result<String> {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
    join(text, variables, |value| {
        percent_encoding::utf8_percent_encode(value, RESERVED).to_string()
    })
}

/// A string that is one expression and nothing else takes that expression's type.
pub fn json(value: &Value, variables: &Variables) -> Result<Value> {
    Ok(match value {
        Value::String(template) => match split(template)? {
            (parts, "") if parts.len() == 1 && parts[0].0.is_empty() => {
                // A bare name keeps its number's digits.
                let source = parts[0].1.trim();
                variables
                    .get(source)
                    .map_or_else(|| evaluate(source, variables), |value| Ok(value.clone()))?
            }
            _ => text(template, variables)?.into(),
        },
        Value::Array(items) => {
            items.iter().map(|item| json(item, variables)).collect::<Result<_>>()?
        }
        Value::Object(members) => {
            let member =
                |(name, member): (&String, _)| Ok((name.clone(), json(member, variables)?));
            Value::Object(members.iter().map(member).collect::<Result<_>>()?)
        }
        other => other.clone(),
    })
}

/// The names that the templates in a value read.
pub fn names_in(value: &Value) -> BTreeSet<String> {
    let texts = leaves(value).into_iter().filter_map(|(_, leaf)| split(leaf.as_str()?).ok());
    let expressions =
        texts.flat_map(|(parts, _)| parts).filter_map(|(_, it)| Expression::new(it).ok());
    expressions.flat_map(|expression| expression.variables()).collect()
}

/// Fails unless the expression is sound, and reads only these names.
pub fn check_expression(source: &str, known: &[&str]) -> Result<()> {
    let template = source.split_once("{{").and_then(|(_, rest)| rest.split_once("}}"));
    if let Some((inside, _)) = template {
        bail!("this is an expression already; write {} without braces or quotes", inside.trim());
    }
    Expression::new(source)?.check_names(known)
}

/// The same for every template in a value.
pub fn check(value: &Value, known: &[&str]) -> Result<()> {
    match value {
        Value::String(text) => {
            split(text)?.0.iter().try_for_each(|(_, source)| check_expression(source, known))
        }
        Value::Array(items) => items.iter().try_for_each(|item| check(item, known)),
        Value::Object(members) => members.values().try_for_each(|member| check(member, known)),
        _ => Ok(()),
    }
}
