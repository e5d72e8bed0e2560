//! The functions of Go's template language itself.

use std::cmp::Ordering;

use super::{ANY, Function, Outcome, Val, function, printf::printf};

pub(super) const FUNCTIONS: &[Function] = &[
    // Logic. The evaluator short-circuits, so `and` and `or` get here only if no written argument decides.
    function("and", 1..=ANY, |_, args| Ok(first_or_last(args, |arg| !arg.is_true()))),
    function("or", 1..=ANY, |_, args| Ok(first_or_last(args, Val::is_true))),
    function("not", 1..=1, |_, args| Ok((!args[0].is_true()).into())),
    // Comparisons
    function("eq", 2..=ANY, |_, args| equals_any(&args[0], &args[1..]).map(Val::from)),
    function("ne", 2..=2, |_, args| Ok((!equals(&args[0], &args[1])?).into())),
    function("lt", 2..=2, |_, args| Ok(order(&args[0], &args[1])?.is_lt().into())),
    function("le", 2..=2, |_, args| Ok(order(&args[0], &args[1])?.is_le().into())),
    function("gt", 2..=2, |_, args| Ok(order(&args[0], &args[1])?.is_gt().into())),
    function("ge", 2..=2, |_, args| Ok(order(&args[0], &args[1])?.is_ge().into())),
    // Access
    function("len", 1..=1, |_, args| Ok(Val::Int(length(&args[0])? as i64))),
    function("index", 1..=ANY, |_, args| index_nested(&args[0], &args[1..])),
    function("call", 1..=ANY, |_, args| Err(format!("a {} is not a function", args[0].kind()))),
    // Printing
    function("print", 0..=ANY, |_, args| Ok(print(args).into())),
    function("println", 0..=ANY, |_, args| Ok(println(args).into())),
    function("printf", 1..=ANY, |_, args| printf(&args[0].text()?, &args[1..])),
    function("html", 0..=ANY, |_, args| Ok(gotmpl::html_escape(&print(args)).into())),
    function("js", 0..=ANY, |_, args| Ok(gotmpl::js_escape(&print(args)).into())),
    function("urlquery", 0..=ANY, |_, args| Ok(gotmpl::url_encode(&print(args)).into())),
];

/// The first argument that decides the result, or else the last one.
fn first_or_last(args: &[Val], decides: fn(&Val) -> bool) -> Val {
    let last = &args[args.len() - 1];
    args.iter().find(|arg| decides(arg)).unwrap_or(last).clone()
}

fn equals_any(value: &Val, candidates: &[Val]) -> Outcome<bool> {
    for candidate in candidates {
        if equals(value, candidate)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn equals(left: &Val, right: &Val) -> Outcome<bool> {
    match (left, right) {
        (Val::Nil, _) | (_, Val::Nil) | (Val::Bool(_), Val::Bool(_)) => Ok(left.deep_equals(right)),
        _ => Ok(order(left, right)?.is_eq()),
    }
}

fn order(left: &Val, right: &Val) -> Outcome<Ordering> {
    let describe = |value: &Val| if value.is_nil() { "a missing value" } else { value.kind() };
    left.compare(right).ok_or_else(|| format!("cannot compare {} with {}", describe(left), describe(right)))
}

fn length(value: &Val) -> Outcome<usize> {
    match value {
        Val::List(items) => Ok(items.len()),
        Val::Map(map) => Ok(map.borrow().len()),
        _ => Ok(value.text()?.len()),
    }
}

fn index_nested(container: &Val, keys: &[Val]) -> Outcome {
    let mut value = container.clone();
    for key in keys {
        value = index(&value, key)?;
    }
    Ok(value)
}

/// A missing key of a map gives nil, and an item of a string is one byte.
fn index(value: &Val, key: &Val) -> Outcome {
    match value {
        Val::Map(map) => Ok(map.borrow().get(&key.text()?).cloned().unwrap_or_default()),
        Val::List(items) => Ok(items[position(key, items.len())?].clone()),
        Val::Str(text) => Ok(Val::Int(text.as_bytes()[position(key, text.len())?].into())),
        Val::Nil => Err("the value to index is missing".into()),
        _ => Err(format!("a {} cannot be indexed", value.kind())),
    }
}

/// Reads `key` as a position among `length` items.
fn position(key: &Val, length: usize) -> Outcome<usize> {
    let number = key.int()?;
    match usize::try_from(number) {
        Ok(position) if position < length => Ok(position),
        _ => Err(format!("{number} is out of range for {length} items")),
    }
}

/// Go puts a space between two operands of which neither is text.
fn print(operands: &[Val]) -> String {
    let is_text = |value: &Val| matches!(value, Val::Str(_) | Val::Param(_));

    let mut printed = String::new();
    for (at, operand) in operands.iter().enumerate() {
        if at > 0 && !is_text(&operands[at - 1]) && !is_text(operand) {
            printed.push(' ');
        }
        printed += &operand.to_string();
    }
    printed
}

fn println(operands: &[Val]) -> String {
    let texts: Vec<String> = operands.iter().map(Val::to_string).collect();
    texts.join(" ") + "\n"
}
