//! Bounds on an expression's steps, memory and stack. jaq has none, so rewritten code calls the natives here.
//!
//! jaq's natives are plain function pointers, hence the thread-local state. At a limit, they end the
//! expression with `halt`, which `try` cannot catch.

use std::cell::Cell;

use jaq_core::{
    Exn, Native, ValXs,
    box_iter::box_once,
    native::{Fun, run, v},
};
use jaq_json::{Num, Val};

use super::Data;
use crate::{
    input::{MAX_DEPTH, MAX_OBJECT_BYTES},
    template::meter::{self, Limit},
};

// An expression cannot spell these names, so it cannot define them anew.
/// Charges for evaluating a term.
pub(super) const TICK: &str = "!tick";
/// Charges nothing, and only checks the meter.
pub(super) const CHECK: &str = "!check";
/// Charges for the size of its input, and makes a whole float an integer.
pub(super) const WEIGH: &str = "!weigh";

/// The steps that one run of an expression may take. A step is a visit to one value.
const MAX_STEPS: usize = 4_000_000;
/// Evaluating a term costs as much as visiting this many values.
const STEPS_PER_TICK: usize = 8;
const BYTES_PER_STEP: usize = 16;
/// Every thread that runs an expression has eight times this much.
const MAX_STACK_BYTES: usize = 8 << 20;
/// jaq frees a path recursively.
const MAX_PATH_PARTS: usize = 1024;
/// The bound on the product of two sizes, in steps, where each part of one value is compared with each of the other.
const MAX_SEARCH_WORK: usize = 16 * MAX_STEPS;
const TOO_LARGE: Limit = "a value grew beyond the limit of 3 MiB";

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
    /// The stack's position when the expression started.
    static STACK_BASE: Cell<usize> = const { Cell::new(0) };
    static HALT_REASON: Cell<Option<Limit>> = const { Cell::new(None) };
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
pub(super) fn halt_reason() -> Option<Limit> {
    HALT_REASON.get()
}

/// Charges `steps`, and checks the depth of the stack.
fn spend(steps: usize) -> Result<(), Limit> {
    let stack_bytes = STACK_BASE.get().abs_diff(stack_position());
    if stack_bytes > MAX_STACK_BYTES {
        return Err("it recurses deeper than the limit");
    }

    let steps_left = STEPS_LEFT.get().checked_sub(steps).ok_or("it takes more steps than the limit allows")?;
    STEPS_LEFT.set(steps_left);
    Ok(())
}

/// Charges for a value as if none of its parts were shared.
pub(super) fn weigh(value: &Val) -> Result<(), Limit> {
    meter::check()?;
    weigh_at_depth(value, 0)
}

fn weigh_at_depth(value: &Val, depth: usize) -> Result<(), Limit> {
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
pub(super) fn value_or_halt<'a>(result: Result<Val, Limit>) -> ValXs<'a, Val> {
    box_once(result.map_err(halt))
}

fn halt<'a>(reason: Limit) -> Exn<'a, Val> {
    HALT_REASON.set(Some(reason));
    Exn::halt(1)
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
pub(super) fn check_product(left: &Val, right: &Val) -> Result<(), Limit> {
    match (left, right) {
        (Val::TStr(text) | Val::BStr(text), Val::Num(times)) | (Val::Num(times), Val::TStr(text) | Val::BStr(text)) => {
            let times = times.to_string().parse().unwrap_or(f64::INFINITY);
            let bytes = text.len() as f64 * times;
            if bytes > MAX_OBJECT_BYTES as f64 { Err(TOO_LARGE) } else { Ok(()) }
        }
        _ => Ok(()),
    }
}

/// jaq searches for a part in the plainest way, and the meter cannot interrupt that.
pub(super) fn check_search(whole: &Val, part: &Val) -> Result<(), Limit> {
    let is_scalar = !matches!(part, Val::Arr(_) | Val::Obj(_)) && size_in_steps(part) == 1;
    if !is_scalar && size_in_steps(whole).saturating_mul(size_in_steps(part)) > MAX_SEARCH_WORK {
        return Err("a value and the part to find in it are together larger than the limit");
    }
    Ok(())
}

/// What weighing the value would charge. Every value was weighed when it grew, so this walk is bounded.
fn size_in_steps(value: &Val) -> usize {
    let of_parts = match value {
        Val::TStr(bytes) | Val::BStr(bytes) => bytes.len() / BYTES_PER_STEP,
        Val::Arr(items) => items.iter().map(size_in_steps).sum(),
        Val::Obj(map) => map.iter().map(|(key, value)| size_in_steps(key) + size_in_steps(value)).sum(),
        _ => 0,
    };
    1 + of_parts
}

/// A native that charges `STEPS` and passes its input on, also as a path or as the target of an update.
fn charging<const STEPS: usize>(name: &'static str) -> Fun<Data> {
    fn charge<'a>(steps: usize) -> Result<(), Exn<'a, Val>> {
        meter::check().and_then(|()| spend(steps)).map_err(halt)
    }

    let native = Native::<Data>::new(|(_, value)| box_once(charge(STEPS).map(|()| value)))
        .with_paths(|(_, (value, path))| {
            if path.get(MAX_PATH_PARTS).is_some() {
                return box_once(Err(halt("a path is longer than the limit of 1024 parts")));
            }
            box_once(charge(STEPS).map(|()| (value, path)))
        })
        .with_update(|(_, value), update| match charge(STEPS) {
            Ok(()) => update(value),
            Err(halt) => box_once(Err(halt)),
        });
    (name, v(0), native)
}

/// A native that weighs its input. A path makes no new value, so it passes as it is.
fn weighing(name: &'static str) -> Fun<Data> {
    let native = Native::<Data>::new(|(_, value)| value_or_halt(weigh(&value).map(|()| normalize_number(value))))
        .with_paths(|(_, value_and_path)| box_once(Ok(value_and_path)))
        .with_update(|(_, value), update| update(value));
    (name, v(0), native)
}

/// The natives that pass their input on. The `.jq` files call those that start with an underscore.
pub(super) fn natives() -> [Fun<Data>; 5] {
    let searchable = run::<Data>(("_searchable", v(1), |(mut context, whole)| {
        let part = context.pop_var();
        value_or_halt(check_search(&whole, &part).map(|()| whole))
    }));
    [charging::<STEPS_PER_TICK>(TICK), charging::<0>(CHECK), weighing(WEIGH), weighing("_weigh"), searchable]
}
