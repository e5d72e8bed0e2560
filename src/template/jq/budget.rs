//! Bounds on an expression's steps, memory and stack. jaq has none, so rewritten code calls the natives here.
//!
//! jaq's natives are plain function pointers, hence the thread-local state. At a limit, they end the
//! expression with `halt`, which `try` cannot catch.

use std::cell::Cell;

use jaq_core::{
    Exn, ValXs,
    native::{Fun, run, v},
};
use jaq_json::{Num, Val};

use super::Data;
use crate::input::{MAX_DEPTH, MAX_OBJECT_BYTES};

/// The message with which an expression is halted, such as the limit that it reached.
pub(super) type HaltReason = &'static str;

/// The steps that one run of an expression may take. A step is a visit to one value.
const MAX_STEPS: usize = 4_000_000;
/// Evaluating a term costs as much as visiting this many values.
const STEPS_PER_TICK: usize = 8;
const BYTES_PER_STEP: usize = 16;
const MAX_STACK_BYTES: usize = 1 << 20;
const TOO_LARGE: HaltReason = "a value grew beyond the limit of 3 MiB";

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    /// The stack's position when the expression started.
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
    static HALT_REASON: Cell<Option<HaltReason>> = const { Cell::new(None) };
}

/// The address of a local variable, which tells how deep the stack is.
fn stack_position() -> usize {
    let marker = 0u8;
    std::ptr::from_ref(&marker).addr()
}

/// Gives this thread a full budget, for an expression that is about to run.
pub(super) fn reset() {
    STEPS_LEFT.set(MAX_STEPS);
    STACK_BASE.set(stack_position());
    HALT_REASON.set(None);
}

/// Why a native halted this thread's last expression, if one did.
pub(super) fn halt_reason() -> Option<HaltReason> {
    HALT_REASON.get()
}

/// Charges `steps`, and checks the depth of the stack.
pub(super) fn spend(steps: usize) -> Result<(), HaltReason> {
    let stack_bytes = STACK_BASE.get().abs_diff(stack_position());
    if stack_bytes > MAX_STACK_BYTES {
        return Err("it recurses deeper than the limit");
    }

    let steps_left = STEPS_LEFT.get().checked_sub(steps).ok_or("it takes more steps than the limit allows")?;
    STEPS_LEFT.set(steps_left);
    Ok(())
}

/// Charges for a value as if none of its parts were shared.
pub(super) fn weigh(value: &Val) -> Result<(), HaltReason> {
    weigh_at_depth(value, 0)
}

fn weigh_at_depth(value: &Val, depth: usize) -> Result<(), HaltReason> {
    if depth > MAX_DEPTH {
        return Err("a value nests deeper than the limit of 128");
    }
    spend(1)?;

    match value {
        Val::TStr(bytes) | Val::BStr(bytes) if bytes.len() > MAX_OBJECT_BYTES => Err(TOO_LARGE),
        Val::TStr(bytes) | Val::BStr(bytes) => spend(bytes.len() / BYTES_PER_STEP),
        Val::Num(Num::BigInt(number)) if number.bits() > 1024 => Err("a number grew beyond the limit of 1024 bits"),
        Val::Arr(items) => items.iter().try_for_each(|item| weigh_at_depth(item, depth + 1)),
        Val::Obj(map) => map.iter().try_for_each(|(key, value)| {
            weigh_at_depth(key, depth)?;
            weigh_at_depth(value, depth + 1)
        }),
        _ => Ok(()),
    }
}

/// Makes a native's output: the value, or a halt whose reason is recorded.
pub(super) fn value_or_halt<'a>(result: Result<Val, HaltReason>) -> ValXs<'a, Val> {
    let output = result.map_err(|reason| {
        HALT_REASON.set(Some(reason));
        Exn::halt(1)
    });
    Box::new(std::iter::once(output))
}

/// Makes a whole float an integer. jq has one type of number, so `.[4 / 2]` works there.
fn normalize_number(value: Val) -> Val {
    match value {
        Val::Num(Num::Float(number)) if number.fract() == 0.0 && number.abs() < 1e15 => Val::from(number as isize),
        Val::Num(Num::Dec(literal)) => normalize_number(Val::Num(Num::from_dec_str(&literal))),
        other => other,
    }
}

/// Multiplying a string repeats it, so a product that is too large must be refused before it is made.
pub(super) fn check_product(left: &Val, right: &Val) -> Result<(), HaltReason> {
    match (left, right) {
        (Val::TStr(text) | Val::BStr(text), Val::Num(times)) | (Val::Num(times), Val::TStr(text) | Val::BStr(text)) => {
            let times = times.to_string().parse().unwrap_or(f64::INFINITY);
            let bytes = text.len() as f64 * times;
            if bytes > MAX_OBJECT_BYTES as f64 { Err(TOO_LARGE) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}

fn tick(value: Val) -> Result<Val, HaltReason> {
    spend(STEPS_PER_TICK)?;
    Ok(value)
}

fn weigh_and_normalize(value: Val) -> Result<Val, HaltReason> {
    weigh(&value)?;
    Ok(normalize_number(value))
}

/// `_tick` and `_weigh`, which charge the budget and pass their input on.
pub(super) fn natives() -> [Fun<Data>; 2] {
    [
        run::<Data>(("_tick", v(0), |(_, value)| value_or_halt(tick(value)))),
        run::<Data>(("_weigh", v(0), |(_, value)| value_or_halt(weigh_and_normalize(value)))),
    ]
}
