//! The checks that `program` puts around minijinja's instructions. Their names cannot be written in a template.
//!
//! Together they keep two rules. A value is measured when it is put inside another, and again before it is walked,
//! since a scratch in it may have grown. No list stays lazy, since that hides the values which it is made of.

use std::collections::VecDeque;

use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    value::{Rest, ValueKind, ValueOrKwargs},
};

use super::{
    convert::{entries, invalid},
    scratch,
    size::{BYTES_PER_VALUE, MAX_VALUE_BYTES, measure, measure_as_items, refuse_loop, too_large},
};
use crate::template::meter;

/// A test that measures its value.
pub(super) const MEASURE: &str = "!measure";
/// A test that only checks the meter.
pub(super) const TICK: &str = "!tick";
/// A test of whether a value needs [`COLLECT`].
pub(super) const IS_LAZY: &str = "!is_lazy";
/// A test that measures the list of a method's receiver and arguments. It also gets the method's name.
pub(super) const METHOD: &str = "!method";
/// A test that takes a value, a scratch and a field's name, and sets that field.
pub(super) const ASSIGN: &str = "!assign";
/// A test that calls the test which its last argument names.
pub(super) const TEST: &str = "!test";
/// A filter that calls the filter which its last argument names.
pub(super) const FILTER: &str = "!filter";
/// A filter that copies a lazy list.
pub(super) const COLLECT: &str = "!collect";
/// A filter that makes a map of its arguments, which are keys and values in turn.
pub(super) const MAP: &str = "!map";

/// These filters look only at the top level of their arguments or bound their own work, and add no level of nesting.
pub(super) const UNGUARDED_FILTERS: [&str; 9] =
    ["default", "d", "length", "count", "first", "over", "compact", "allocate_cidr", "allocate_ip"];
/// These filters use each argument once. Any other may go through its arguments for each item of its input.
const LINEAR_FILTERS: [&str; 3] = ["replace", "chain", "zip"];
/// The bound on the number of a filter's items times the bytes of its arguments.
const MAX_FILTER_WORK: usize = 2 * MAX_VALUE_BYTES;

pub(super) fn add_to(environment: &mut Environment<'static>) {
    environment.add_test(MEASURE, |value: &Value| tick().and_then(|_| measure([value])).map(|_| true));
    environment.add_test(TICK, |_: &Value| tick());
    environment.add_test(IS_LAZY, |value: &Value| tick().map(|_| value.kind() == ValueKind::Iterable));
    environment.add_test(METHOD, check_method);
    environment.add_test(ASSIGN, |state: &mut State, value: &Value, target: &Value, field: &str| {
        scratch::assign(state, target, field, value).map(|()| true)
    });
    environment.add_test(TEST, call_test);

    environment.add_filter(FILTER, call_filter);
    environment.add_filter(COLLECT, collect);
    environment.add_filter(MAP, build_map);

    environment.add_function("debug", debug);
}

fn tick() -> Result<bool, Error> {
    meter::check().map_err(invalid)?;
    Ok(true)
}

fn check_method(call: &Value, name: &str) -> Result<bool, Error> {
    tick()?;
    let arguments: Vec<Value> = call.try_iter()?.skip(1).collect();

    match name {
        // minijinja divides by the number of values.
        "cycle" if arguments.is_empty() => return Err(invalid("cycle needs at least one value")),
        // The loop keeps these arguments, to compare them with the next ones.
        "changed" => _ = measure_as_items(&arguments)?,
        _ => _ = measure(&arguments)?,
    }
    Ok(true)
}

/// Removes the name of a filter or a test from the end of its arguments.
fn take_name(arguments: &mut Vec<Value>) -> Result<Value, Error> {
    tick()?;
    arguments.pop().ok_or_else(|| ErrorKind::MissingArgument.into())
}

/// Adds the name to the error for an unknown filter or test, as minijinja does for a direct call.
fn name_unknown(error: Error, what: &str, name: &str) -> Error {
    let is_unknown = matches!(error.kind(), ErrorKind::UnknownFilter | ErrorKind::UnknownTest);
    if is_unknown && error.detail().is_none() {
        return Error::new(error.kind(), format!("{what} {name} is unknown"));
    }
    error
}

fn call_test(state: &mut State, arguments: Rest<ValueOrKwargs>) -> Result<bool, Error> {
    let mut arguments = arguments.into_values();
    let name = take_name(&mut arguments)?;
    let name = name.as_str().unwrap_or_default();

    // A test of one value looks only at its top level.
    if arguments.len() > 1 && name != "sameas" {
        measure(&arguments)?;
    }
    state.perform_test(name, &arguments).map_err(|error| name_unknown(error, "test", name))
}

fn call_filter(state: &mut State, arguments: Rest<ValueOrKwargs>) -> Result<Value, Error> {
    let mut arguments = arguments.into_values();
    let name = take_name(&mut arguments)?;
    let name = name.as_str().unwrap_or_default();
    if UNGUARDED_FILTERS.contains(&name) {
        return state.apply_filter(name, &arguments);
    }

    let is_redirected = redirect_inner_call(state, name, &mut arguments)?;
    if !is_redirected {
        check_work(name, &arguments)?;
    }
    let mut result = state.apply_filter(name, &arguments).map_err(|error| name_unknown(error, "filter", name))?;

    // `chain` is lazy too, but passes for a list or a map.
    if result.kind() == ValueKind::Iterable || name == "chain" {
        result = collect(&result)?;
    }
    measure([&result])?;
    Ok(result)
}

/// Makes `map("f")`, `select("t")` and their like call through the guards. Returns whether the filter is one of those.
fn redirect_inner_call(state: &mut State, filter: &str, arguments: &mut Vec<Value>) -> Result<bool, Error> {
    let (position, what, guard) = match filter {
        "map" => (1, "filter", FILTER),
        "select" | "reject" => (1, "test", TEST),
        "selectattr" | "rejectattr" => (2, "test", TEST),
        _ => return Ok(false),
    };
    let Some(name) = arguments.get(position).filter(|name| !name.is_kwargs() && !name.is_none()).cloned() else {
        return Ok(false);
    };

    let kind = if guard == FILTER { ErrorKind::UnknownFilter } else { ErrorKind::UnknownTest };
    let Some(text) = name.as_str() else { return Err(Error::new(kind, format!("a {what}'s name must be a string"))) };
    if text.starts_with('!') || !state.perform_test(what, std::slice::from_ref(&name))? {
        return Err(name_unknown(kind.into(), what, text));
    }

    // The attribute is made a string.
    measure(&arguments[1..position])?;

    // `map` keeps keyword arguments for itself, and they must stay last.
    let keeps_last = guard == FILTER && arguments.last().is_some_and(Value::is_kwargs);
    arguments[position] = guard.into();
    arguments.insert(arguments.len() - usize::from(keeps_last), name);
    Ok(true)
}

/// Refuses a call whose work or result is too large, since the meter cannot interrupt it.
fn check_work(filter: &str, arguments: &[Value]) -> Result<(), Error> {
    let Some((input, options)) = arguments.split_first() else { return Ok(()) };
    let input_size = measure([input])?;
    let options_size = measure(options)?;
    if options.is_empty() || LINEAR_FILTERS.contains(&filter) {
        return Ok(());
    }

    let items = input.as_str().map_or(input.len().unwrap_or(0), |text| text.len() / BYTES_PER_VALUE);
    let option = |name| options.last().and_then(|last| last.get_attr(name).ok()).filter(|value| !value.is_undefined());

    let work = match filter {
        "tojson" => {
            let indent = option("indent").unwrap_or_else(|| options[0].clone());
            indent.as_usize().unwrap_or(0).saturating_mul(1 + input_size.indents)
        }
        // A sum of lists copies what it has so far, again and again.
        "sum" if option("start").iter().chain(options.get(1)).any(|start| start.as_object().is_some()) => {
            items.saturating_mul(input_size.bytes / BYTES_PER_VALUE)
        }
        _ => items.saturating_mul(options_size.bytes),
    };
    if work > MAX_FILTER_WORK {
        return Err(invalid(format!("the input and the arguments of {filter} are together larger than the limit")));
    }
    Ok(())
}

/// The list is a `VecDeque`, for which minijinja takes no fuel. Otherwise a loop of `list + [item]` would soon run out.
fn collect(lazy: &Value) -> Result<Value, Error> {
    if lazy.kind() == ValueKind::Map {
        return Ok(Value::from_pairs(entries(lazy)));
    }

    let most_items = MAX_VALUE_BYTES / BYTES_PER_VALUE;
    let items: VecDeque<Value> = lazy.try_iter()?.take(most_items + 1).collect();
    if items.len() > most_items {
        return Err(too_large());
    }
    Ok(Value::from_object(items))
}

/// Every look-up compares keys, so a key must not be able to change or to hold itself.
fn build_map(keys_and_values: Rest<Value>) -> Result<Value, Error> {
    tick()?;
    measure_as_items(&keys_and_values)?;

    let (pairs, _) = keys_and_values.as_chunks::<2>();
    if pairs.iter().any(|[key, _]| holds_map(key)) {
        return Err(invalid("a key cannot be a map, or hold one"));
    }
    Ok(Value::from_pairs(pairs.iter().map(|[key, value]| (key.clone(), value.clone()))))
}

fn holds_map(value: &Value) -> bool {
    let Some(object) = value.as_object() else { return false };
    value.kind() == ValueKind::Map || object.try_iter().into_iter().flatten().any(|item| holds_map(&item))
}

/// Stands in for minijinja's `debug`, which prints values without measuring them.
fn debug(state: &State, arguments: Rest<Value>) -> Result<String, Error> {
    let shown = match arguments.as_slice() {
        [] => {
            let variables = state.known_variables().into_iter().filter_map(|name| {
                let value = state.lookup(&name).filter(|value| value.kind() != ValueKind::Plain)?;
                let is_loop = value.as_object().is_some_and(|object| refuse_loop(object).is_err());
                (!is_loop).then(|| (name.into_owned(), value))
            });
            Value::from_pairs(variables)
        }
        [only] => only.clone(),
        several => several.to_vec().into(),
    };

    measure([&shown])?;
    Ok(format!("{shown:#?}"))
}
