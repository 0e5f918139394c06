//! Walks and builds the syntax trees of expressions.

use cel::common::ast::{CallExpr, EntryExpr, Expr, IdedExpr};

/// The expressions that lie directly under one.
pub fn parts(expression: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expression.expr {
        Expr::Call(call) => call.args.iter_mut().chain(call.target.as_deref_mut()).collect(),
        Expr::Comprehension(each) => {
            vec![&mut each.iter_range, &mut each.loop_cond, &mut each.loop_step, &mut each.result]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => (map.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })
            .collect(),
        Expr::Select(select) => vec![&mut select.operand],
        _ => Vec::new(),
    }
}

pub fn variable(name: &str) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Ident(name.to_owned()) }
}

pub fn call(function: &str, target: Option<IdedExpr>, args: Vec<IdedExpr>) -> IdedExpr {
    let call = CallExpr { func_name: function.to_owned(), target: target.map(Box::new), args };
    IdedExpr { id: 0, expr: Expr::Call(call) }
}
