//! Works out once the parts of an expression that are the same for every call of a run.
//!
//! `size(run.steps.filter(…)) < action.params.most` would otherwise go through the whole run for
//! each call in it.

use cel::common::ast::{Expr, IdedExpr};
use cel::{Context, Value};

use super::budget::{self, Spent};
use super::tree;

/// Puts a variable in the place of each largest part that reads none of the `changing` names. A
/// part that fails stays, since a condition before it may keep it from being reached.
pub fn settle(expression: &mut IdedExpr, changing: &[String], context: &mut Context) {
    Constants { context, count: 0 }.settle(expression, changing);
}

struct Constants<'c, 'p, 'v> {
    context: &'c mut Context<'p, 'v>,
    count: usize,
}

impl Constants<'_, '_, '_> {
    fn settle(&mut self, expression: &mut IdedExpr, changing: &[String]) {
        let is_work = matches!(expression.expr, Expr::Call(_) | Expr::Comprehension(_));
        if is_work && !budget::is_toll(expression) && !reads(expression, changing) {
            let before = Spent::now();
            let Ok(value) = Value::resolve_val(expression, self.context).map(|it| it.into_owned())
            else {
                return before.restore();
            };
            let name = format!("@constant{}", self.count);
            self.count += 1;
            self.context.add_variable_as_val(name.as_str(), value);
            *expression = tree::variable(&name);
            return;
        }
        let changing = [changing, &bound_by(expression)].concat();
        tree::parts(expression).into_iter().for_each(|part| self.settle(part, &changing));
    }
}

/// The variables that a macro gives values to.
fn bound_by(expression: &IdedExpr) -> Vec<String> {
    let Expr::Comprehension(each) = &expression.expr else { return Vec::new() };
    [&each.iter_var, &each.accu_var].into_iter().chain(&each.iter_var2).cloned().collect()
}

/// Whether it reads one of these names from outside itself.
fn reads(expression: &mut IdedExpr, names: &[String]) -> bool {
    let bound = bound_by(expression);
    let outer = Vec::from_iter(names.iter().filter(|name| !bound.contains(name)).cloned());
    let reads_itself = match &mut expression.expr {
        Expr::Ident(name) => names.contains(name),
        // What a macro goes through lies outside its variables.
        Expr::Comprehension(each) if outer.len() < names.len() => {
            let parts = [&mut each.loop_cond, &mut each.loop_step, &mut each.result];
            return parts.into_iter().any(|part| reads(part, &outer))
                || reads(&mut each.iter_range, names);
        }
        _ => false,
    };
    reads_itself || tree::parts(expression).into_iter().any(|part| reads(part, names))
}
