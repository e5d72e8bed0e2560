//! The filters and functions that a minijinja template can call.

use ipnet::IpNet;
use minijinja::{
    Environment, Error, ErrorKind, State, Value,
    value::{Rest, ValueKind},
};

use super::{
    convert::{entries, from_json, invalid, size, to_json},
    scratch,
    size::measure,
    variables::CurrentMember,
};
use crate::template::{
    address::{parse_cidr, parse_ip},
    go,
    parameters::merge,
};

/// These functions return YAML text, which must reach the parser and so gets no marker.
const YAML_FUNCTIONS: [&str; 6] = ["Quote", "YAML", "quote", "squote", "indent", "nindent"];
/// A call of a Go function is as much work as this many of minijinja's own steps.
const FUEL_PER_CALL: u64 = 200;
/// A call costs one more step for this many bytes of arguments and result.
const BYTES_PER_FUEL: u64 = 16;

pub(super) fn add_to(environment: &mut Environment<'static>) {
    // Jinja has a `dict` of its own.
    for name in go::sprig_and_kwok_names().filter(|name| *name != "dict") {
        let function = move |state: &mut State, arguments: Rest<Value>| call_go_function(state, name, &arguments);
        environment.add_function(name, function);
    }

    // The member's `namespace` hides Jinja's function of that name.
    environment.add_function("scratch", scratch::new);

    environment.add_filter("over", over);
    environment.add_filter("compact", compact);
    environment.add_filter("allocate_cidr", allocate_cidr);
    environment.add_filter("allocate_ip", allocate_ip);
}

fn call_go_function(state: &State, name: &str, arguments: &[Value]) -> Result<Value, Error> {
    let current = CurrentMember::of(state)?;
    measure(arguments)?;
    let arguments = arguments.iter().map(to_json).collect::<Result<Vec<_>, _>>()?;

    let call_number = current.next_call_number();
    let result = go::call_with_json(&current.as_member(), call_number, name, &arguments).map_err(invalid)?;

    let bytes = arguments.iter().map(size).sum::<usize>() + size(&result);
    state.consume_fuel(FUEL_PER_CALL + bytes as u64 / BYTES_PER_FUEL)?;

    match result {
        serde_json::Value::String(yaml) if YAML_FUNCTIONS.contains(&name) => Ok(Value::from_safe_string(yaml)),
        value => Ok(from_json(&value)),
    }
}

/// `overlay | over(base)` merges `overlay` into `base`, as parameters are merged.
fn over(overlay: &Value, base: &Value) -> Result<Value, Error> {
    let mut merged = to_json(base)?;
    merge(&mut merged, to_json(overlay)?);
    Ok(from_json(&merged))
}

/// `map | compact` leaves out the entries whose values are false, zero or empty.
fn compact(map: &Value) -> Result<Value, Error> {
    if map.kind() != ValueKind::Map && map.is_true() {
        return Err(invalid(format!("compact takes a map, not {}", map.kind())));
    }
    Ok(Value::from_pairs(entries(map).filter(|(_, value)| value.is_true())))
}

/// `base | allocate_cidr` takes the first free range from `base` on.
fn allocate_cidr(state: &mut State, base: &Value) -> Result<String, Error> {
    let base = parse_cidr(&text_of(base)?).map_err(invalid)?;
    let range = allocate(state, base)?;
    Ok(range.to_string())
}

/// `base | allocate_ip` takes the first free address from `base` on.
fn allocate_ip(state: &mut State, base: &Value) -> Result<String, Error> {
    let base = parse_ip(&text_of(base)?).map_err(invalid)?;
    let range = allocate(state, base.into())?;
    Ok(range.addr().to_string())
}

fn text_of(value: &Value) -> Result<String, Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    measure([value])?;
    Ok(value.to_string())
}

fn allocate(state: &State, base: IpNet) -> Result<IpNet, Error> {
    CurrentMember::of(state)?.addresses.allocate(base).map_err(invalid)
}
