//! sprig's arithmetic and conversions. Where Go would wrap around, these fail.

use rand::RngExt;

use super::{ANY, Library, Outcome, Row, Val};

pub(super) const ROWS: &[Row] = &[
    ("add", 0..=ANY, |_, a| whole(a, i64::checked_add)),
    ("add1", 1..=1, |_, a| whole(&[a[0].clone(), Val::Int(1)], i64::checked_add)),
    ("sub", 2..=2, |_, a| whole(a, i64::checked_sub)),
    ("mul", 1..=ANY, |_, a| whole(a, i64::checked_mul)),
    ("div", 2..=2, |_, a| whole(a, i64::checked_div)),
    ("mod", 2..=2, |_, a| whole(a, i64::checked_rem)),
    ("max biggest", 1..=ANY, |_, a| whole(a, |a, b| Some(a.max(b)))),
    ("min", 1..=ANY, |_, a| whole(a, |a, b| Some(a.min(b)))),
    ("addf", 0..=ANY, |_, a| decimal(a, |a, b| a + b)),
    ("add1f", 1..=1, |_, a| decimal(&[a[0].clone(), Val::Int(1)], |a, b| a + b)),
    ("subf", 1..=ANY, |_, a| decimal(a, |a, b| a - b)),
    ("mulf", 1..=ANY, |_, a| decimal(a, |a, b| a * b)),
    ("divf", 1..=ANY, |_, a| decimal(a, |a, b| a / b)),
    ("maxf", 1..=ANY, |_, a| Ok(a.iter().map(Val::cast_float).fold(f64::MIN, f64::max).into())),
    ("minf", 1..=ANY, |_, a| Ok(a.iter().map(Val::cast_float).fold(f64::MAX, f64::min).into())),
    ("floor", 1..=1, |_, a| Ok(a[0].cast_float().floor().into())),
    ("ceil", 1..=1, |_, a| Ok(a[0].cast_float().ceil().into())),
    ("round", 2..=3, |_, a| {
        let scale = 10f64.powf(a[1].int()? as f64);
        let scaled = a[0].cast_float() * scale;
        Ok((if scaled.fract() >= a.get(2).map_or(0.5, Val::cast_float) { scaled.ceil() } else { scaled.floor() }
            / scale)
            .into())
    }),
    ("int int64", 1..=1, |_, a| Ok(a[0].cast_int().into())),
    ("float64", 1..=1, |_, a| Ok(a[0].cast_float().into())),
    ("atoi", 1..=1, |_, a| Ok(Val::Int(a[0].text()?.parse().unwrap_or(0)))),
    ("toDecimal", 1..=1, |_, a| Ok(i64::from_str_radix(&a[0].to_string(), 8).unwrap_or(0).into())),
    ("until", 1..=1, |it, a| a[0].int().and_then(|stop| steps(it, 0, stop.into(), stop.signum()))),
    ("untilStep", 3..=3, |it, a| steps(it, a[0].int()?, a[1].int()?.into(), a[2].int()?)),
    ("seq", 1..=3, |it, a| {
        let (first, last) = (if a.len() == 1 { 1 } else { a[0].int()? }, a[a.len() - 1].int()?);
        let direction = if last < first { -1 } else { 1 };
        let numbers = steps(
            it,
            first,
            i128::from(last) + i128::from(direction),
            if a.len() == 3 { a[1].int()? } else { direction },
        )?;
        Ok(numbers.to_string().trim_matches(['[', ']']).into())
    }),
    ("randInt", 2..=2, |it, a| match a[0].int()?..a[1].int()? {
        range if range.is_empty() => Err("the range is empty".into()),
        range => Ok(it.random().random_range(range).into()),
    }),
];

fn whole(operands: &[Val], operation: fn(i64, i64) -> Option<i64>) -> Outcome {
    let mut numbers = operands.iter().map(Val::cast_int);
    let first = numbers.next().unwrap_or(0);
    let result = numbers.try_fold(first, |so_far, next| {
        operation(so_far, next).ok_or(if next == 0 { "division by zero" } else { "the result overflows" })
    });
    Ok(result?.into())
}

/// sprig computes these in decimal, so that 0.1 + 0.2 is 0.3. Rounding to 15 digits gives the same.
fn decimal(operands: &[Val], operation: fn(f64, f64) -> f64) -> Outcome {
    let result = operands.iter().map(Val::cast_float).reduce(operation).unwrap_or(0.0);
    if !result.is_finite() {
        return Err("division by zero, or the result overflows".into());
    }
    let rounded = format!("{result:.14e}").parse().unwrap_or(result);
    // A result that does not end within 13 digits is no short decimal with an error in its last bit.
    Ok(Val::Float(if format!("{result:.12e}").parse() == Ok(rounded) { rounded } else { result }))
}

/// From `start` towards `stop`, without it.
fn steps(library: &mut Library<'_>, start: i64, stop: i128, step: i64) -> Outcome {
    let distance = stop - i128::from(start);
    let count = if distance.signum() == step.signum().into() && step != 0 {
        distance.unsigned_abs().div_ceil(step.unsigned_abs().into())
    } else {
        0
    };
    library.budget.spend(count.try_into().unwrap_or(ANY))?;
    Ok((0..count as i64).map(|n| start.wrapping_add(n.wrapping_mul(step))).collect())
}
