//! sprig's arithmetic, conversions and sequences. Where Go would wrap around, these functions fail.

use super::{ANY, Function, Library, Outcome, Val, function};

pub(super) const FUNCTIONS: &[Function] = &[
    // Integers
    function("add", 0..=ANY, |_, args| fold_ints(args, i64::checked_add)),
    function("add1", 1..=1, |_, args| fold_ints(&[args[0].clone(), Val::Int(1)], i64::checked_add)),
    function("sub", 2..=2, |_, args| fold_ints(args, i64::checked_sub)),
    function("mul", 1..=ANY, |_, args| fold_ints(args, i64::checked_mul)),
    function("div", 2..=2, |_, args| fold_ints(args, i64::checked_div)),
    function("mod", 2..=2, |_, args| fold_ints(args, i64::checked_rem)),
    function("max biggest", 1..=ANY, |_, args| fold_ints(args, |a, b| Some(a.max(b)))),
    function("min", 1..=ANY, |_, args| fold_ints(args, |a, b| Some(a.min(b)))),
    // Floats
    function("addf", 0..=ANY, |_, args| fold_decimals(args, |a, b| a + b)),
    function("add1f", 1..=1, |_, args| fold_decimals(&[args[0].clone(), Val::Int(1)], |a, b| a + b)),
    function("subf", 1..=ANY, |_, args| fold_decimals(args, |a, b| a - b)),
    function("mulf", 1..=ANY, |_, args| fold_decimals(args, |a, b| a * b)),
    function("divf", 1..=ANY, |_, args| fold_decimals(args, |a, b| a / b)),
    function("maxf", 1..=ANY, |_, args| Ok(args.iter().map(Val::cast_float).fold(f64::MIN, f64::max).into())),
    function("minf", 1..=ANY, |_, args| Ok(args.iter().map(Val::cast_float).fold(f64::MAX, f64::min).into())),
    function("floor", 1..=1, |_, args| Ok(args[0].cast_float().floor().into())),
    function("ceil", 1..=1, |_, args| Ok(args[0].cast_float().ceil().into())),
    function("round", 2..=3, |_, args| round(args)),
    // Conversions
    function("int int64", 1..=1, |_, args| Ok(args[0].cast_int().into())),
    function("float64", 1..=1, |_, args| Ok(args[0].cast_float().into())),
    function("atoi", 1..=1, |_, args| Ok(Val::Int(args[0].text()?.parse().unwrap_or(0)))),
    function("toDecimal", 1..=1, |_, args| Ok(i64::from_str_radix(&args[0].to_string(), 8).unwrap_or(0).into())),
    // Sequences
    function("until", 1..=1, until),
    function("untilStep", 3..=3, until_step),
    function("seq", 1..=3, seq),
];

/// Combines the operands from left to right. `operation` gives `None` on an overflow or a division by zero.
fn fold_ints(operands: &[Val], operation: fn(i64, i64) -> Option<i64>) -> Outcome {
    let mut numbers = operands.iter().map(Val::cast_int);

    let mut result = numbers.next().unwrap_or(0);
    for number in numbers {
        let fault = if number == 0 { "division by zero" } else { "the result overflows" };
        result = operation(result, number).ok_or(fault)?;
    }
    Ok(result.into())
}

/// sprig computes these in decimal, so that 0.1 + 0.2 is 0.3. Rounding to 15 digits gives the same.
fn fold_decimals(operands: &[Val], operation: fn(f64, f64) -> f64) -> Outcome {
    let result = operands.iter().map(Val::cast_float).reduce(operation).unwrap_or(0.0);
    if !result.is_finite() {
        return Err("division by zero, or the result overflows".into());
    }

    // Only a short decimal, which ends within 13 digits, is rounded. A result such as 1/3 keeps all its digits.
    let to_15_digits = format!("{result:.14e}").parse().unwrap_or(result);
    let is_short = format!("{result:.12e}").parse() == Ok(to_15_digits);
    Ok(Val::Float(if is_short { to_15_digits } else { result }))
}

/// `round NUMBER PLACES [THRESHOLD]` rounds up if the dropped fraction reaches THRESHOLD, which is 0.5 by default.
fn round(args: &[Val]) -> Outcome {
    let places = args[1].int()?;
    let threshold = args.get(2).map_or(0.5, Val::cast_float);

    let scale = 10f64.powf(places as f64);
    let scaled = args[0].cast_float() * scale;
    let rounded = if scaled.fract() >= threshold { scaled.ceil() } else { scaled.floor() };
    Ok((rounded / scale).into())
}

/// `until STOP`
fn until(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let stop = args[0].int()?;
    sequence(library, 0, stop.into(), stop.signum())
}

/// `untilStep START STOP STEP`
fn until_step(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let start = args[0].int()?;
    let stop = args[1].int()?;
    let step = args[2].int()?;
    sequence(library, start, stop.into(), step)
}

/// `seq [FIRST [STEP]] LAST` gives a text of numbers with spaces between them, which includes LAST.
fn seq(library: &mut Library<'_>, args: &[Val]) -> Outcome {
    let first = if args.len() == 1 { 1 } else { args[0].int()? };
    let last = args[args.len() - 1].int()?;
    let direction = if last < first { -1 } else { 1 };
    let step = if args.len() == 3 { args[1].int()? } else { direction };

    let stop = i128::from(last) + i128::from(direction);
    let numbers = sequence(library, first, stop, step)?;
    Ok(numbers.to_string().trim_matches(['[', ']']).into())
}

/// The list of numbers from `start` towards `stop`, without `stop`. It is empty if `step` leads elsewhere.
fn sequence(library: &mut Library<'_>, start: i64, stop: i128, step: i64) -> Outcome {
    let distance = stop - i128::from(start);
    let leads_to_stop = step != 0 && distance.signum() == step.signum().into();
    let count = if leads_to_stop { distance.unsigned_abs().div_ceil(step.unsigned_abs().into()) } else { 0 };

    library.budget.spend(count.try_into().unwrap_or(usize::MAX))?;
    Ok((0..count as i64).map(|n| start.wrapping_add(n.wrapping_mul(step))).collect())
}
