//! Holds an evaluation to its limits of steps and memory.
//!
//! The CEL library counts neither, and a few nested macros can double a text until the process
//! aborts. So calls that charge a budget are put into the tree wherever it loops or builds.

use std::cell::Cell;

use anyhow::{Result, ensure};
use cel::common::ast::{Expr, IdedExpr, operators};
use cel::common::types::{CelBytes, CelMap, CelString, DYN_TYPE};
use cel::common::value::{CowVal, Val};
use cel::extractors::Arguments;
use cel::{Context, Env, ExecutionError, FunctionContext, ResolveResult, Value};

use super::tree;
use crate::config::limits::{EXPRESSION_MEMORY_BYTES, EXPRESSION_STEPS};

/// About what a value takes beside its text.
const VALUE_BYTES: usize = 48;
/// Functions whose result is at most a few times their arguments. It is charged once it is made.
const GROWING: [&str; 6] = [operators::ADD, "@add", "format", "range", "flatten", "quote"];
/// Functions that go through the whole of their arguments, however deep those are.
const SCANNING: [&str; 9] = [
    operators::EQUALS,
    operators::NOT_EQUALS,
    operators::IN,
    "@equal",
    "@unequal",
    "@among",
    "sum",
    "contains",
    "matches",
];
/// Going through this many bytes takes about as long as one turn of a loop.
const BYTES_IN_A_STEP: usize = 1_024;
/// Methods whose cost can be the product of their arguments' sizes. It is charged beforehand.
const MULTIPLYING: [&str; 4] = ["replace", "join", "split", "distinct"];

/// What has been used up.
#[derive(Clone, Copy, Default)]
pub struct Spent {
    steps: usize,
    bytes: usize,
}

thread_local! {
    /// The library's functions can carry no state, and each evaluation has a thread of its own.
    static SPENT: Cell<Spent> = Cell::default();
}

impl Spent {
    /// What this thread has spent so far.
    pub fn now() -> Self {
        SPENT.get()
    }

    /// Takes back all that was spent since.
    pub fn restore(self) {
        SPENT.set(self);
    }

    /// Takes back the memory that was spent since, which a finished evaluation has freed.
    pub fn restore_memory(self) {
        SPENT.set(Self { bytes: self.bytes, ..Self::now() });
    }

    pub fn check(self) -> Result<()> {
        ensure!(
            self.steps <= EXPRESSION_STEPS,
            "the expression goes through more than the limit of {EXPRESSION_STEPS} items"
        );
        ensure!(
            self.bytes <= EXPRESSION_MEMORY_BYTES,
            "the expression builds more than the limit of {EXPRESSION_MEMORY_BYTES} bytes"
        );
        Ok(())
    }
}

fn charge(steps: usize, bytes: usize) -> Result<(), ExecutionError> {
    let before = Spent::now();
    let (steps, bytes) = (before.steps.saturating_add(steps), before.bytes.saturating_add(bytes));
    SPENT.set(Spent { steps, bytes });
    Spent::now().check().map_err(|error| ExecutionError::function_error("limit", error))
}

/// Declares the functions that hand on their argument as it is, without a copy.
pub fn declare_meters(environment: &mut Env) -> Result<()> {
    environment.add_overload("@looped", "@looped", vec![DYN_TYPE], looped)?;
    environment.add_overload("@scanned", "@scanned", vec![DYN_TYPE], scanned)?;
    Ok(environment.add_overload("@built", "@built", vec![DYN_TYPE], built)?)
}

pub fn declare(context: &mut Context) -> Result<()> {
    MULTIPLYING
        .into_iter()
        .try_for_each(|method| Ok(context.add_function(&format!("@{method}"), foreseen)?))
}

/// Whether it is a call that charges for the use of a value, which must be paid at each use.
pub fn is_toll(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Call(call) if ["@looped", "@scanned", "@built"].contains(&call.func_name.as_str()))
}

/// Puts the calls that charge into a tree.
pub fn meter(expression: &mut IdedExpr) {
    let wrap = |meter: &str, part: &mut IdedExpr| {
        *part = tree::call(meter, None, vec![std::mem::take(part)]);
    };
    tree::parts(expression).into_iter().for_each(meter);
    match &mut expression.expr {
        Expr::Comprehension(each) => {
            wrap("@looped", &mut each.iter_range);
            // `all` and `exists` go on after an error in an item, but not after one in this.
            if !matches!(each.loop_cond.expr, Expr::Literal(_)) {
                wrap("@looped", &mut each.loop_cond);
            }
        }
        Expr::List(_) | Expr::Map(_) => (tree::parts(expression).into_iter())
            .filter(|part| !matches!(part.expr, Expr::Literal(_)))
            .for_each(|part| wrap("@built", part)),
        Expr::Call(call) => {
            // What a macro adds to its result is charged as an item of a list.
            let is_of_macro =
                |it: &IdedExpr| matches!(&it.expr, Expr::Ident(name) if name.starts_with('@'));
            let name = call.func_name.as_str();
            if GROWING.contains(&name) && !call.args.first().is_some_and(is_of_macro) {
                wrap("@built", expression);
            } else if SCANNING.contains(&name) {
                (tree::parts(expression).into_iter())
                    .filter(|part| !matches!(part.expr, Expr::Literal(_)))
                    .for_each(|part| wrap("@scanned", part));
            } else if let Some(target) = call.target.take_if(|_| MULTIPLYING.contains(&name)) {
                call.func_name.insert(0, '@');
                call.args.insert(0, *target);
            }
        }
        _ => {}
    }
}

fn looped<'b, 'v>(mut only: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let items = only[0].as_sizer().map_or(0, |it| *it.size().inner());
    charge(usize::try_from(items).unwrap_or_default(), 0).map(|()| only.remove(0))
}

fn scanned<'b, 'v>(mut only: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    charge(bytes_of(only[0].as_ref()) / BYTES_IN_A_STEP, 0).map(|()| only.remove(0))
}

fn built<'b, 'v>(mut only: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    charge(0, bytes_of(only[0].as_ref())).map(|()| only.remove(0))
}

fn bytes_of(value: &dyn Val) -> usize {
    let text = value.downcast_ref::<CelString>().map(|it| it.inner().len());
    let text = text.or_else(|| value.downcast_ref::<CelBytes>().map(|it| it.inner().len()));
    let mut bytes = VALUE_BYTES + text.unwrap_or_default();
    if let Some(all) = value.as_iterable() {
        // A map is gone through by its keys.
        let members = value.downcast_ref::<CelMap>().and(value.as_indexer());
        let mut items = all.iter();
        while let Some(item) = items.next() {
            let member = members.and_then(|it| it.get(item).ok());
            bytes += bytes_of(item) + member.map_or(0, |it| bytes_of(it.as_ref()));
        }
    }
    bytes
}

/// Charges for one of the `MULTIPLYING` methods, and then calls it on the first argument.
fn foreseen(function: &FunctionContext, Arguments(given): Arguments) -> ResolveResult {
    let method = function.name.trim_start_matches('@');
    let length = |value: &Value| if let Value::String(text) = value { text.len() } else { 0 };
    match (method, &given[..]) {
        ("replace", [Value::String(text), Value::String(old), new, ..]) => {
            charge(0, text.len() + text.matches(old.as_str()).count() * length(new))?;
        }
        ("split", [Value::String(text), Value::String(mark), ..]) => {
            charge(0, text.len() + text.matches(mark.as_str()).count() * VALUE_BYTES)?;
        }
        ("join", [Value::List(items), mark @ ..]) => {
            let mark = mark.first().map_or(0, length);
            charge(0, items.iter().map(|item| length(item) + mark).sum())?;
        }
        ("distinct", [Value::List(items)]) => {
            /// Each item is compared with all before it, which is far cheaper than a step.
            const COMPARISONS_IN_A_STEP: usize = 256;
            charge(items.len().pow(2) / COMPARISONS_IN_A_STEP, 0)?;
        }
        _ => {}
    }
    let mut scope = function.ptx.new_inner_scope();
    let mut variables = given.iter().enumerate().map(|(at, value)| {
        let name = format!("@given{at}");
        scope.add_variable_from_value(name.as_str(), value.clone());
        tree::variable(&name)
    });
    let call = tree::call(method, variables.next(), variables.collect());
    scope.resolve(&call)
}
