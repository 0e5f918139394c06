//! CEL expressions over JSON.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow, bail, ensure};
use cel::{Context, Env, IdedExpr, Program, extensions};
use serde_json::{Value, json};

use super::violations::Test;
use super::{arithmetic, calls};
use crate::check::Names;
use crate::config::limits;
use crate::model::{Amount, Run};
use crate::text::brief;
use crate::text::{json::decoded, nearest, one_line};

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        environment.add_extension(extension).expect("the extensions do not overlap");
    }
    Arc::new(environment)
});

/// A compiled CEL expression, with its source.
pub struct Expression {
    pub source: String,
    program: Program,
    /// The program, with operators that know amounts.
    tree: IdedExpr,
}

impl Expression {
    pub fn new(source: &str) -> Result<Self> {
        /// The parser and the evaluator recurse once for each operator.
        const MOST_OPERATORS: usize = 200;
        let limit = limits::EXPRESSION_BYTES;
        ensure!(source.len() <= limit, "the expression is longer than the limit of {limit} bytes");
        let operators = source
            .matches(['(', '[', '{', '.', '+', '-', '*', '/', '%', '?', '<', '>', '!', '='])
            .count();
        ensure!(
            operators <= MOST_OPERATORS,
            "the expression has more than the limit of {MOST_OPERATORS} operators; split it"
        );
        let program = on_deep_stack(|| {
            ENVIRONMENT.compile(source).map_err(|errors| {
                let first = errors.errors.first();
                let cause = first.map(|error| {
                    format!("at column {}, {}", error.pos.1, one_line(&error.msg, 120))
                });
                anyhow!(
                    "`{}` is not a CEL expression: {}",
                    one_line(source, 80),
                    cause.unwrap_or_default()
                )
            })
        })?;
        let mut tree = program.expression().clone();
        arithmetic::rewrite(&mut tree);
        Ok(Self { source: source.trim().to_owned(), program, tree })
    }

    /// Fails if it calls no known function, or reads what is neither among these nor bound by a macro.
    pub fn check_names(&self, known: &[&str]) -> Result<()> {
        const TYPES: [&str; 9] =
            ["int", "uint", "double", "string", "bool", "list", "map", "math", "optional"];
        let references = self.program.references();
        let is_named = |function: &&str| function.starts_with(char::is_alphabetic);
        if let Some(name) =
            references.functions().into_iter().filter(is_named).find(|name| !is_function(name))
        {
            bail!("CEL has no function `{name}`; it has size, contains, matches and others");
        }
        let is_bound = |name: &str| {
            let compact: String = self.source.split_whitespace().collect();
            name.starts_with('@')
                || compact.contains(&format!("({name},"))
                || compact.contains(&format!(",{name},"))
        };
        let mut unknown = references.variables();
        unknown.retain(|name| !known.contains(name) && !TYPES.contains(name) && !is_bound(name));
        match unknown.iter().min() {
            None => Ok(()),
            Some(name) => bail!(
                "`{name}` is not known here{}",
                nearest(name, known.iter().copied())
                    .map(|near| format!("; did you mean `{near}`?"))
                    .unwrap_or_default()
            ),
        }
    }

    /// The names that it reads.
    pub fn variables(&self) -> Vec<String> {
        self.program.references().variables().into_iter().map(str::to_owned).collect()
    }

    pub fn value<'n>(
        &self,
        variables: impl IntoIterator<Item = (&'n str, &'n Value)>,
    ) -> Result<Value> {
        let variables = variables.into_iter().map(|(name, value)| (name, to_cel(value))).collect();
        self.evaluate(variables)?.json().map_err(|error| anyhow!("{error}"))
    }

    fn evaluate(&self, variables: Vec<(&str, cel::Value)>) -> Result<cel::Value> {
        on_deep_stack(|| {
            let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
            context.add_function("sum", sum)?;
            arithmetic::declare(&mut context)?;
            variables
                .into_iter()
                .for_each(|(name, value)| context.add_variable_from_value(name, value));
            context.resolve(&self.tree).map_err(|error| anyhow!("{}", brief(&error.to_string())))
        })
    }

    fn is_true(&self, variables: Vec<(&str, cel::Value)>) -> Result<bool> {
        match self.evaluate(variables)? {
            cel::Value::Bool(holds) => Ok(holds),
            other => bail!("the expression gives a {}, not true or false", other.type_of()),
        }
    }
}

/// Whether CEL has this function. The library has no list, so each way to call one is tried.
fn is_function(name: &str) -> bool {
    let is_declared = |call: String| {
        let outcome = Expression::new(&call).and_then(|call| call.evaluate(Vec::new()));
        !outcome.is_err_and(|error| error.to_string().starts_with("Undeclared reference"))
    };
    ["", "(0).", "math.", "optional."].iter().any(|before| {
        ["0", "", "0, 0"].iter().any(|given| is_declared(format!("{before}{name}({given})")))
    })
}

/// Runs `work` on a thread with a large stack, and turns a panic into an error. CEL's frames are
/// large, and its parser has been known to panic on bad input.
fn on_deep_stack<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    const STACK_BYTES: usize = 64 * 1024 * 1024;
    std::thread::scope(|scope| {
        let guarded = || catch_unwind(AssertUnwindSafe(work));
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, guarded)?;
        thread.join().flatten().unwrap_or_else(|_| Err(anyhow!("the CEL library failed on it")))
    })
}

/// Adds numbers and amounts as decimals, so that 0.1 and 0.2 make 0.3.
fn sum(items: Arc<Vec<cel::Value>>) -> cel::ResolveResult {
    let amount = |item: &cel::Value| super::values::number(&item.json().ok()?);
    let total =
        items.iter().try_fold(Amount::default(), |total, item| Some(total.plus(amount(item)?)));
    let total = total.and_then(|total| total.normal().parse::<f64>().ok());
    total
        .map(cel::Value::Float)
        .ok_or_else(|| cel::ExecutionError::function_error("sum", "an item is not a number"))
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(value) => cel::Value::Bool(*value),
        Value::Number(number) => (number.as_i64().map(cel::Value::Int))
            .unwrap_or_else(|| cel::Value::Float(number.as_f64().unwrap_or(f64::NAN))),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_cel).collect::<Vec<_>>().into(),
        Value::Object(members) => members
            .iter()
            .map(|(name, member)| (name.as_str(), to_cel(member)))
            .collect::<HashMap<_, _>>()
            .into(),
    }
}

/// A run as JSON in which the amounts of effects are numbers, so that `+` adds them.
fn with_numbers(run: &Run) -> Value {
    let mut whole = json!(run);
    for list in ["ledger", "net", "approvals"] {
        for item in whole[list].as_array_mut().into_iter().flatten() {
            item["amount"] = item["amount"].as_str().and_then(|it| it.parse::<f64>().ok()).into();
        }
    }
    whole
}

pub(super) fn holds(source: &str, action: Option<Names>, message: Option<String>) -> Result<Test> {
    let expression = Expression::new(source)?;
    expression.check_names(if action.is_some() { &["run", "action"] } else { &["run"] })?;
    let source_reads_params = source.contains("params");
    let reads_run = expression.variables().iter().any(|name| name == "run");
    let summary =
        message.unwrap_or_else(|| format!("It is not true that {}.", one_line(source.trim(), 240)));
    // `None` stands for the whole run.
    let members: Vec<Option<String>> = (regex::Regex::new(r"\brun\b(?:\.(\w+))?")?
        .captures_iter(source))
    .map(|found| found.get(1).map(|name| name.as_str().to_owned()))
    .collect();
    Ok(Box::new(move |checked, violations| {
        if checked.run.came_masked && reads_run {
            let whole = json!(checked.run);
            let mut read =
                members.iter().map(|name| name.as_ref().map_or(&whole, |name| &whole[name]));
            read.try_for_each(|part| checked.run.require_open(part))?;
        }
        let whole = || checked.json.get_or_init(|| to_cel(&with_numbers(checked.run))).clone();
        let run = || ("run", if reads_run { whole() } else { cel::Value::Null });
        let Some(action) = &action else {
            if !expression.is_true(vec![run()])? {
                violations.add(summary.clone(), []);
            }
            return Ok(());
        };
        for step in calls::named(checked.run, action) {
            let response = step.response.clone().map(decoded);
            let call = json!({"type": step.name, "params": step.params, "result": step.result, "response": response, "step": step.id, "headers": checked.outline().headers(step)});
            checked.run.require_open(&call)?;
            // `!has(action.params.force)` must not hold for want of a record.
            if source_reads_params {
                calls::arguments(step)?;
            }
            if !expression.is_true(vec![run(), ("action", to_cel(&call))])? {
                violations.add(summary.clone(), [&step.id]);
            }
        }
        Ok(())
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_exact_however_they_are_written() {
        let (whole, quoted) = (json!(40), json!("100.00"));
        let value =
            |source| Expression::new(source)?.value([("whole", &whole), ("quoted", &quoted)]);
        for source in [
            "whole / 30 > 1",
            "whole * 0.5 == 20",
            "quoted > '20' && quoted > 20 && quoted == 100 && quoted - 1 == 99",
            "0.1 + 0.2 == 0.3",
            "[5, 6, 7][whole / 20] == 7",
            "'007' != '7' && '1' + '2' == '12' && 'a' < 'b'",
            "[1, 2].map(it, it / 2) == [0.5, 1] && [1, 2].exists_one(it, it / 2 < 1)",
            "int(whole / 30) == 1",
            "quoted in [50, 100] && !(whole in [4]) && 'a' in {'a': 1}",
        ] {
            assert_eq!(value(source).unwrap(), true, "{source}");
        }
        for source in ["whole / 0 > 1", "'many' < 5", "null <= null", "'1,000.00' < '200'"] {
            assert!(value(source).is_err(), "{source}");
        }
    }
}
