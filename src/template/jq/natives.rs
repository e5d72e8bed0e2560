//! Operations on values in which jaq accepts what jq rejects, or gives another result.

use jaq_core::native::{Fun, bome, run, unary, v};
use jaq_json::{Error, Num, Rc, Val, ValR};
use jaq_std::ValT;

use super::{Data, budget};
use crate::input::excerpt;

/// `_key`, under a name that an expression cannot define anew.
pub(super) const KEY: &str = "!key";

/// The value as a string, or jq's type error.
pub(super) fn text(value: &Val) -> Result<&str, Error> {
    let text = value.as_bytes().and_then(|bytes| str::from_utf8(bytes).ok());
    text.ok_or_else(|| Error::typ(value.clone(), "string"))
}

/// The whole string must be one number. jaq reads a number from its front.
fn to_number(value: Val) -> ValR {
    if matches!(value, Val::Num(_)) {
        return Ok(value);
    }

    let text = text(&value)?;
    if let Ok(whole) = text.parse::<i128>() {
        return Ok(Val::Num(Num::from_integral(whole)));
    }
    if let Ok(float) = text.parse() {
        return Ok(Val::Num(Num::Float(float)));
    }
    Err(Error::str(format_args!("cannot parse {value} as a number")))
}

/// The whole string must be one JSON value. jaq reads any number of values, in a wider syntax.
fn from_json(value: Val) -> ValR {
    let text = text(&value)?;
    let invalid = |cause: &dyn std::fmt::Display| {
        Error::str(format_args!("cannot parse {:?} as JSON: {cause}", excerpt(text, 60)))
    };
    serde_json::from_str::<serde_json::Value>(text).map_err(|cause| invalid(&cause))?;

    // serde_json has checked the syntax, the depth and the size of numbers. jaq's reader keeps the order of keys.
    jaq_json::read::parse_single(text.as_bytes()).map_err(|cause| invalid(&cause))
}

/// The key as jaq takes it, if jq can index `container` with it.
fn checked_key(container: Val, key: Val) -> ValR {
    match (&container, &key) {
        (Val::Null | Val::Obj(_), Val::TStr(_)) | (Val::Arr(_), Val::Arr(_)) => Ok(key),
        (Val::Null | Val::Arr(_), Val::Num(_)) => Ok(Val::from(key.as_f64().unwrap_or_default() as isize)),
        // A slice is a map of `start` and `end`.
        (Val::Null | Val::Arr(_) | Val::TStr(_), Val::Obj(slice)) if slice.len() == 2 => Ok(key),
        _ => Err(Error::index(container, key)),
    }
}

fn key_native(name: &'static str) -> Fun<Data> {
    run::<Data>((name, v(1), |(mut context, container)| {
        let key = context.pop_var();

        // A list as a key stands for the places at which it occurs.
        if let Val::Arr(_) = key
            && let Err(limit) = budget::check_search(&container, &key)
        {
            return budget::value_or_halt(Err(limit));
        }
        bome(checked_key(container, key))
    }))
}

/// Removes a key or an item, and keeps the order of the others. jaq moves the last key into the gap.
fn without(mut container: Val, key: Val) -> ValR {
    match (&mut container, key.as_isize()) {
        (Val::Obj(map), _) => drop(Rc::make_mut(map).shift_remove(&key)),
        (Val::Arr(items), Some(index)) if (0..items.len() as isize).contains(&index) => {
            Rc::make_mut(items).remove(index as usize);
        }
        _ => return Err(Error::index(container, key)),
    }
    Ok(container)
}

/// Division by zero is an error, as in jq.
fn divide(left: Val, right: Val) -> ValR {
    if right.as_f64() == Some(0.0) {
        return Err(Error::str(format_args!("cannot divide {left} by zero")));
    }
    left / right
}

/// A string is repeated a whole number of times. jaq gives null for zero times and fails on a fraction.
fn multiply(left: Val, right: Val) -> ValR {
    match (left, right) {
        (text @ Val::TStr(_), times @ Val::Num(_)) | (times @ Val::Num(_), text @ Val::TStr(_)) => {
            match times.as_f64().unwrap_or_default() {
                times @ 1.0.. => text * Val::from(times as isize),
                0.0.. => Ok(Val::from(String::new())),
                _ => Ok(Val::Null),
            }
        }
        (left, right) => left * right,
    }
}

/// The natives, under the names by which rewritten code and the `.jq` files call them.
///
/// In jaq's terms, `v(n)` declares n arguments that are values, and `bome` makes a stream of one result.
pub(super) fn natives() -> [Fun<Data>; 7] {
    [
        run::<Data>(("_tonumber", v(0), |(_, value)| bome(to_number(value)))),
        run::<Data>(("_fromjson", v(0), |(_, value)| bome(from_json(value)))),
        key_native("_key"),
        key_native(KEY),
        run::<Data>(("_without", v(1), |call| unary(call, without))),
        run::<Data>(("_divide", v(2), |(mut context, _)| {
            let right = context.pop_var();
            let left = context.pop_var();
            bome(divide(left, right))
        })),
        run::<Data>(("_times", v(2), |(mut context, _)| {
            let right = context.pop_var();
            let left = context.pop_var();
            match budget::check_product(&left, &right) {
                Ok(()) => bome(multiply(left, right)),
                Err(limit) => budget::value_or_halt(Err(limit)),
            }
        })),
    ]
}
