//! Turns a parsed expression into one that the evaluator runs as Kubernetes' does.

use kube_cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators},
};

use super::{Unfit, corrections, functions};

/// What Kubernetes has and this server does not: variables, the roots of qualified names, and functions.
const MISSING: [&str; 5] = ["authorizer", "google", "transformMapEntry", "unwrap", "unwrapOpt"];

pub(super) fn rewrite(expression: &mut IdedExpr) -> Result<(), Unfit> {
    children_mut(&mut expression.expr).into_iter().try_for_each(rewrite)?;

    match &mut expression.expr {
        Expr::Ident(name) => check_supported(name)?,
        // The library gives null for an unknown name, and Kubernetes an empty optional.
        Expr::Call(named) if qualified_name(named) == "format.named" => wrap(expression, "optional.ofNonZeroValue"),
        Expr::Call(call) => rewrite_call(call)?,
        // `has(a.b)` must also look inside an optional `a`.
        Expr::Select(select) if select.test => {
            let arguments = vec![std::mem::take(&mut *select.operand), text(unescape(&select.field))];
            let field = IdedExpr { id: 0, expr: call(operators::OPT_INDEX, None, arguments) };
            expression.expr = call("hasValue", Some(field), Vec::new());
        }
        // The evaluator's own selection copies the field, and gives false for a field of anything but a map.
        Expr::Select(select) => {
            let arguments = vec![std::mem::take(&mut *select.operand), text(unescape(&select.field))];
            expression.expr = call(operators::INDEX, None, arguments);
        }
        Expr::Comprehension(comprehension) => {
            if let Some(quantifier) = rewrite_loop(comprehension) {
                expression.expr = quantifier;
            }
        }
        Expr::Struct(_) => return Err(Unfit::Unsupported("it builds a message".into())),
        Expr::Unspecified => return Err(Unfit::Invalid("syntax error".into())),
        Expr::List(_) | Expr::Literal(_) | Expr::Map(_) => {}
    }
    Ok(())
}

fn check_supported(name: &str) -> Result<(), Unfit> {
    if MISSING.contains(&name) {
        return Err(Unfit::Unsupported(format!("it uses {name}")));
    }
    Ok(())
}

fn rewrite_call(call: &mut CallExpr) -> Result<(), Unfit> {
    check_supported(&call.func_name)?;

    // The evaluator's `a.?b` fails on a missing field, but its `a[?"b"]` does not.
    if call.func_name == operators::OPT_SELECT {
        call.func_name = operators::OPT_INDEX.into();
        if let [_, field] = call.args.as_mut_slice()
            && let Some(name) = literal_text(field)
        {
            *field = text(unescape(name));
        }
    }

    match (call.func_name.as_str(), call.args.as_mut_slice()) {
        (operators::EQUALS, _) => call.func_name = corrections::EQUALS.into(),
        (operators::NOT_EQUALS, _) => call.func_name = corrections::NOT_EQUALS.into(),
        ("string", [argument]) => wrap(argument, corrections::BEFORE_STRING),
        ("int", [argument]) => wrap(argument, corrections::BEFORE_INT),
        _ => {}
    }

    let is_operator = !call.func_name.starts_with(char::is_alphabetic);
    if is_operator || functions::exists(&call.func_name) || functions::exists(&qualified_name(call)) {
        return Ok(());
    }
    Err(Unfit::Invalid(format!("undeclared reference to '{}'", call.func_name)))
}

/// A call such as `sets.contains(a, b)` is parsed as a method of the variable `sets`.
pub(super) fn qualified_name(call: &CallExpr) -> String {
    match call.target.as_deref() {
        Some(IdedExpr { expr: Expr::Ident(prefix), .. }) => format!("{prefix}.{}", call.func_name),
        _ => String::new(),
    }
}

/// Gives the call that takes the place of an `all` or an `exists`. Any other loop gets a time limit.
///
/// The evaluator ends a loop at the first error, but in these two a later item may still decide.
fn rewrite_loop(comprehension: &mut ComprehensionExpr) -> Option<Expr> {
    let ComprehensionExpr { iter_range, iter_var, loop_cond, loop_step, .. } = comprehension;
    let Expr::Call(step) = &mut loop_step.expr else { return None };

    let name = match step.func_name.as_str() {
        operators::LOGICAL_AND => operators::ALL,
        operators::LOGICAL_OR => operators::EXISTS,
        _ => {
            loop_cond.expr = call(functions::HAS_TIME_LEFT, None, Vec::new());
            return None;
        }
    };

    let variable = IdedExpr { id: 0, expr: Expr::Ident(iter_var.clone()) };
    let condition = step.args.pop()?;
    Some(call(name, Some(std::mem::take(iter_range)), vec![variable, condition]))
}

fn call(name: &str, target: Option<IdedExpr>, args: Vec<IdedExpr>) -> Expr {
    Expr::Call(CallExpr { func_name: name.into(), target: target.map(Box::new), args })
}

/// Passes an expression through a function.
fn wrap(expression: &mut IdedExpr, function: &str) {
    expression.expr = call(function, None, vec![std::mem::take(expression)]);
}

fn text(text: String) -> IdedExpr {
    IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::String(text.into())) }
}

pub(super) fn literal_text(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// The field that an identifier stands for. A rule writes `a-b` as `a__dash__b`, and a keyword as `__namespace__`.
fn unescape(identifier: &str) -> String {
    let mut field = String::new();
    let mut rest = identifier;

    while let Some((before, after)) = rest.split_once("__")
        && let Some((word, after)) = after.split_once("__")
    {
        field += before;
        field += match word {
            "underscores" => "__",
            "dot" => ".",
            "dash" => "-",
            "slash" => "/",
            keyword => keyword,
        };
        rest = after;
    }
    field + rest
}

pub(super) fn children_mut(expression: &mut Expr) -> Vec<&mut IdedExpr> {
    match expression {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Comprehension(comprehension) => vec![&mut comprehension.iter_range, &mut comprehension.loop_step],
        Expr::Map(map) => {
            let mut children = Vec::new();
            for entry in &mut map.entries {
                if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                    children.extend([&mut entry.key, &mut entry.value]);
                }
            }
            children
        }
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Vec::new(),
    }
}
