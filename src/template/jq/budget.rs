//! Bounds on an expression's steps, memory and stack. jaq has none, so the rewrite calls these.
//!
//! jaq's natives are plain function pointers, hence the thread-local state. They end the
//! expression with `halt`, which `try` cannot catch.

use std::cell::Cell;

use jaq_core::{
    Exn, ValXs,
    native::{Fun, run, v},
};
use jaq_json::{Num, Val};

use super::Data;
use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES};

const STEPS: usize = 4_000_000;
/// Evaluating a term costs as much as visiting this many values.
const STEPS_A_TICK: usize = 8;
const BYTES_A_STEP: usize = 16;
const STACK_BYTES: usize = 1 << 20;
const TOO_LARGE: &str = "a value grew beyond the limit of 3 MiB";

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
    static EXCEEDED: Cell<Option<&'static str>> = const { Cell::new(None) };
}

fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(&marker).addr()
}

pub(super) fn reset() {
    STEPS_LEFT.set(STEPS);
    STACK_BASE.set(stack_position());
    EXCEEDED.set(None);
}

/// The limit that halted the last expression, if one did.
pub(super) fn exceeded() -> Option<&'static str> {
    EXCEEDED.get()
}

pub(super) fn spend(steps: usize) -> Result<(), &'static str> {
    if STACK_BASE.get().abs_diff(stack_position()) > STACK_BYTES {
        return Err("it recurses deeper than the limit");
    }
    STEPS_LEFT.set(STEPS_LEFT.get().checked_sub(steps).ok_or("it takes more steps than the limit allows")?);
    Ok(())
}

/// Charges for a value as if none of its parts were shared.
pub(super) fn weigh(value: &Val) -> Result<(), &'static str> {
    fn visit(value: &Val, depth: usize) -> Result<(), &'static str> {
        if depth > MAX_DEPTH {
            return Err("a value nests deeper than the limit of 128");
        }
        spend(1)?;
        match value {
            Val::TStr(bytes) | Val::BStr(bytes) if bytes.len() > MAX_OBJECT_BYTES => Err(TOO_LARGE),
            Val::TStr(bytes) | Val::BStr(bytes) => spend(bytes.len() / BYTES_A_STEP),
            Val::Num(Num::BigInt(number)) if number.bits() > 1024 => Err("a number grew beyond the limit of 1024 bits"),
            Val::Arr(items) => items.iter().try_for_each(|item| visit(item, depth + 1)),
            Val::Obj(map) => map.iter().try_for_each(|(key, value)| visit(key, depth).and(visit(value, depth + 1))),
            _ => Ok(()),
        }
    }
    visit(value, 0)
}

/// The value, or a halt that names the limit.
pub(super) fn outcome<'a>(result: Result<Val, &'static str>) -> ValXs<'a, Val> {
    Box::new(std::iter::once(result.map_err(|limit| {
        EXCEEDED.set(Some(limit));
        Exn::halt(1)
    })))
}

/// jq has one type of number, so `.[4 / 2]` works there.
fn as_in_jq(value: Val) -> Val {
    match value {
        Val::Num(Num::Float(number)) if number.fract() == 0.0 && number.abs() < 1e15 => Val::from(number as isize),
        Val::Num(Num::Dec(literal)) => as_in_jq(Val::Num(Num::from_dec_str(&literal))),
        other => other,
    }
}

/// Multiplying a string repeats it, which must be refused before it is done.
pub(super) fn check_product(left: &Val, right: &Val) -> Result<(), &'static str> {
    match (left, right) {
        (Val::TStr(text) | Val::BStr(text), Val::Num(times)) | (Val::Num(times), Val::TStr(text) | Val::BStr(text)) => {
            let times = times.to_string().parse().unwrap_or(f64::INFINITY);
            if text.len() as f64 * times > MAX_OBJECT_BYTES as f64 { Err(TOO_LARGE) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}

pub(super) fn natives() -> [Fun<Data>; 2] {
    [
        run::<Data>(("_tick", v(0), |(_, value)| outcome(spend(STEPS_A_TICK).map(|()| value)))),
        run::<Data>(("_weigh", v(0), |(_, value)| outcome(weigh(&value).map(|()| as_in_jq(value))))),
    ]
}
