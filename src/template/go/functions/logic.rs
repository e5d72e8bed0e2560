//! sprig's functions for defaults, conditions and types.

use super::{ANY, Function, Outcome, Val, function};

pub(super) const FUNCTIONS: &[Function] = &[
    // Defaults and conditions
    function("default", 1..=2, |_, args| Ok(or_default(&args[0], args.get(1)))),
    function("coalesce", 0..=ANY, |_, args| Ok(args.iter().find(|arg| arg.is_true()).cloned().unwrap_or_default())),
    function("empty", 1..=1, |_, args| Ok((!args[0].is_true()).into())),
    function("all", 0..=ANY, |_, args| Ok(args.iter().all(Val::is_true).into())),
    function("any", 0..=ANY, |_, args| Ok(args.iter().any(Val::is_true).into())),
    function("ternary", 3..=3, |_, args| ternary(&args[0], &args[1], &args[2])),
    function("fail", 1..=1, |_, args| Err(args[0].to_string())),
    // Types
    function("kindOf", 1..=1, |_, args| Ok(args[0].kind().into())),
    function("kindIs", 2..=2, |_, args| Ok((*args[0].text()? == *args[1].kind()).into())),
    function("typeOf", 1..=1, |_, args| Ok(go_type(&args[0]).into())),
    function("typeIs typeIsLike", 2..=2, |_, args| Ok((*args[0].text()? == *go_type(&args[1])).into())),
    function("deepEqual", 2..=2, |_, args| Ok(args[0].deep_equals(&args[1]).into())),
];

fn or_default(default: &Val, given: Option<&Val>) -> Val {
    match given {
        Some(given) if given.is_true() => given.clone(),
        _ => default.clone(),
    }
}

fn ternary(if_true: &Val, if_false: &Val, condition: &Val) -> Outcome {
    match condition {
        Val::Bool(true) => Ok(if_true.clone()),
        Val::Bool(false) => Ok(if_false.clone()),
        _ => Err(format!("the condition must be a bool, not {}", condition.kind())),
    }
}

/// The name that Go's `%T` gives.
fn go_type(value: &Val) -> &'static str {
    match value {
        Val::Nil => "<nil>",
        Val::List(_) => "[]interface {}",
        Val::Map(_) => "map[string]interface {}",
        _ => value.kind(),
    }
}
