//! CEL expressions over JSON.

mod arithmetic;
mod budget;
mod constants;
mod tree;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use anyhow::{Result, anyhow, bail, ensure};
use cel::{Context, Env, IdedExpr, Program, extensions};
use serde_json::Value;

use self::budget::Spent;
use crate::config::limits;
use crate::model::Amount;
use crate::text::{brief, nearest, one_line};

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [extensions::strings, extensions::lists, extensions::math] {
        environment.add_extension(extension).expect("the extensions do not overlap");
    }
    budget::declare_meters(&mut environment).expect("their names are their own");
    Arc::new(environment)
});

/// A compiled CEL expression, with its source.
pub struct Expression {
    pub source: String,
    program: Program,
    /// The program, with operators that know amounts, and calls that charge its budget.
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
        budget::meter(&mut tree);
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
        on_deep_stack(|| resolve(&self.tree, &context_of(variables)?))
    }

    pub(super) fn is_true(&self, variables: Vec<(&str, cel::Value)>) -> Result<bool> {
        truth(self.evaluate(variables)?)
    }

    /// Whether it is true with each of `values` as the variable `name`, up to the first on which it
    /// fails. The other variables, and all that follows from them alone, are worked out once.
    pub(super) fn is_true_of_each(
        &self,
        variables: Vec<(&str, cel::Value)>,
        name: &str,
        values: &[Value],
    ) -> Result<Vec<Result<bool>>> {
        on_deep_stack(|| {
            let (mut context, mut tree) = (context_of(variables)?, self.tree.clone());
            constants::settle(&mut tree, &[name.to_owned()], &mut context);
            let (settled, mut answers) = (Spent::now(), Vec::new());
            for value in values {
                let mut scope = context.new_inner_scope();
                scope.add_variable_from_value(name, to_cel(value));
                answers.push(resolve(&tree, &scope).and_then(truth));
                settled.restore_memory();
                if answers.last().is_some_and(Result::is_err) {
                    break;
                }
            }
            Ok(answers)
        })
    }
}

fn context_of(variables: Vec<(&str, cel::Value)>) -> Result<Context<'static, 'static>> {
    let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
    context.add_function("sum", sum)?;
    arithmetic::declare(&mut context)?;
    budget::declare(&mut context)?;
    variables.into_iter().for_each(|(name, value)| context.add_variable_from_value(name, value));
    Ok(context)
}

fn resolve(tree: &IdedExpr, context: &Context) -> Result<cel::Value> {
    let value = context.resolve(tree);
    // `||` and `exists` pass over an error, but a limit that was met is always reported.
    Spent::now().check()?;
    value.map_err(|error| anyhow!("{}", brief(&error.to_string())))
}

fn truth(value: cel::Value) -> Result<bool> {
    match value {
        cel::Value::Bool(holds) => Ok(holds),
        other => bail!("the expression gives a {}, not true or false", other.type_of()),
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

pub(super) fn to_cel(value: &Value) -> cel::Value {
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_would_not_fit_meets_a_named_limit() {
        let doubled = |step: &str| format!("size(['0123456789']{}[0]) > 0", step.repeat(40));
        let large = json!("x".repeat(100_000));
        for (source, limit) in [
            (doubled(".map(s, s + s)"), "bytes"),
            (doubled(".map(s, [s, s])"), "bytes"),
            ("size(large.replace('x', large)) > 0".to_owned(), "bytes"),
            ("size(large.split('').join(large)) > 0 || true".to_owned(), "bytes"),
            ("large.split('').all(a, large.split('x', 2).size() > 0)".to_owned(), "bytes"),
            ("large.split('').all(a, large.contains(a))".to_owned(), "items"),
            ("[large.split('')].all(l, l.all(a, l.exists(b, true)))".to_owned(), "items"),
        ] {
            let value = Expression::new(&source).unwrap().value([("large", &large)]);
            let error = value.unwrap_err().to_string();
            assert!(error.contains("the limit of") && error.ends_with(limit), "{source}: {error}");
        }
        let within = "'a-b'.replace('-', '+').split('+').distinct().join('') == 'ab'";
        assert_eq!(Expression::new(within).unwrap().value([]).unwrap(), true);
    }

    #[test]
    fn what_is_the_same_for_each_value_is_gone_through_once() {
        // Their product is more than the limit of steps.
        let all = Vec::from_iter((0..2_000).map(Value::from));
        for (source, expected) in [
            ("one < size(all.filter(it, it > 999))", 1_000),
            ("[1, 2].exists(it, it == one && all.all(it, it >= 0))", 2),
            ("[one].all(one, one < 5)", 5),
            ("one >= 0 || all[9999] == 1", 2_000),
        ] {
            let given = vec![("all", to_cel(&json!(all)))];
            let answers = Expression::new(source).unwrap().is_true_of_each(given, "one", &all);
            let held = answers.unwrap().into_iter().map(Result::unwrap).filter(|holds| *holds);
            assert_eq!(held.count(), expected, "{source}");
        }
    }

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
