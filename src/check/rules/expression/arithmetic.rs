//! Makes CEL's operators treat numbers as a person who writes a rule about money expects.
//!
//! In plain CEL `40 / 30` is 1, `20 * 0.5` is an error, and `"100" < "20"` is true. JSON does not
//! say whether 40 is a count or an amount, and many APIs quote their amounts.

use std::cmp::Ordering;

use cel::common::ast::{Expr, IdedExpr, operators};
use cel::{Context, ExecutionError, ResolveResult, Value};
use rust_decimal::Decimal;

use super::tree;

type Operator = fn(Value, Value) -> ResolveResult;

/// Each operator of CEL's, with the name and the body of the function that takes its place.
const OPERATORS: [(&str, &str, Operator); 11] = [
    (operators::ADD, "@add", |a, b| computed(a, b, Decimal::checked_add, |a, b| a + b)),
    (operators::SUBSTRACT, "@subtract", |a, b| computed(a, b, Decimal::checked_sub, |a, b| a - b)),
    (operators::MULTIPLY, "@multiply", |a, b| computed(a, b, Decimal::checked_mul, |a, b| a * b)),
    (operators::DIVIDE, "@divide", |a, b| computed(a, b, Decimal::checked_div, |a, b| a / b)),
    (operators::LESS, "@less", |a, b| ordered(&a, &b, Ordering::is_lt)),
    (operators::LESS_EQUALS, "@at_most", |a, b| ordered(&a, &b, Ordering::is_le)),
    (operators::GREATER, "@greater", |a, b| ordered(&a, &b, Ordering::is_gt)),
    (operators::GREATER_EQUALS, "@at_least", |a, b| ordered(&a, &b, Ordering::is_ge)),
    (operators::EQUALS, "@equal", |a, b| Ok(are_equal(&a, &b).into())),
    (operators::IN, "@among", |a, b| is_among(&a, &b)),
    (operators::NOT_EQUALS, "@unequal", |a, b| Ok((!are_equal(&a, &b)).into())),
];

pub fn declare(context: &mut Context) -> anyhow::Result<()> {
    OPERATORS.into_iter().try_for_each(|(_, name, body)| Ok(context.add_function(name, body)?))
}

/// Puts the functions in the place of the operators.
pub fn rewrite(expression: &mut IdedExpr) {
    if let Expr::Call(call) = &mut expression.expr {
        // Macros such as `map` build their lists with `+`.
        let is_of_lists = call.args.iter().any(|it| matches!(it.expr, Expr::List(_)));
        let own = OPERATORS.iter().find(|(operator, ..)| *operator == call.func_name);
        // `in` is left to CEL for maps.
        if let Some((_, name, _)) = own.filter(|own| is_of_lists == (own.0 == operators::IN)) {
            (*name).clone_into(&mut call.func_name);
        }
    }
    tree::parts(expression).into_iter().for_each(rewrite);
}

/// A number, with or without quotes.
fn number(value: &Value) -> Option<Decimal> {
    match value {
        Value::Int(number) => Some((*number).into()),
        Value::UInt(number) => Some((*number).into()),
        Value::Float(number) => number.to_string().parse().ok(),
        Value::String(text) if !text.contains('_') => text.parse().ok(),
        _ => None,
    }
}

fn is_text(value: &Value) -> bool {
    matches!(value, Value::String(_))
}

fn computed(
    a: Value,
    b: Value,
    exact: fn(Decimal, Decimal) -> Option<Decimal>,
    plain: Operator,
) -> ResolveResult {
    let is_whole = |value: &Value| matches!(value, Value::Int(_));
    match number(&a).zip(number(&b)) {
        // Two texts are joined, whatever they hold.
        Some(_) if is_text(&a) && is_text(&b) && plain(a.clone(), b.clone()).is_ok() => plain(a, b),
        Some((left, right)) => {
            let result = exact(left, right).ok_or_else(|| {
                ExecutionError::function_error(
                    "arithmetic",
                    "it divides by zero, or is out of range",
                )
            })?;
            let whole = (is_whole(&a) && is_whole(&b) && result.is_integer())
                .then(|| i64::try_from(result).ok());
            Ok(whole.flatten().map_or_else(
                || Value::Float(result.to_string().parse().unwrap_or(f64::NAN)),
                Value::Int,
            ))
        }
        None => plain(a, b),
    }
}

fn ordered(a: &Value, b: &Value, holds: fn(Ordering) -> bool) -> ResolveResult {
    let order = match number(a).zip(number(b)) {
        Some((a, b)) => Some(a.cmp(&b)),
        None if matches!(a, Value::Null) || is_written_sum(a) || is_written_sum(b) => None,
        None => a.partial_cmp(b),
    };
    let failure = || format!("a {} and a {} have no order", a.type_of(), b.type_of());
    order
        .map(|order| holds(order).into())
        .ok_or_else(|| ExecutionError::function_error("comparison", failure()))
}

/// Whether a text is a sum such as `$1,000.00`, whose marks could be read in two ways.
fn is_written_sum(value: &Value) -> bool {
    let Value::String(text) = value else { return false };
    number(value).is_none()
        && text.contains([',', '$', '€', '£'])
        && text.chars().all(|c| c.is_ascii_digit() || ",. $€£".contains(c))
}

fn is_among(item: &Value, all: &Value) -> ResolveResult {
    match all {
        Value::List(all) => Ok(all.iter().any(|other| are_equal(item, other)).into()),
        _ => Err(ExecutionError::function_error("in", "what follows it is no list")),
    }
}

/// Two texts are equal only as texts, since `007` and `7` may be two ids.
fn are_equal(a: &Value, b: &Value) -> bool {
    a == b || (!(is_text(a) && is_text(b)) && number(a).is_some_and(|a| Some(a) == number(b)))
}
