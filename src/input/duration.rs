//! Durations as users write and read them.

use std::time::Duration;

use crate::error::{Error, Result};

/// Keeps every sum of an instant and a duration far from overflow.
pub(crate) const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

const UNITS: [(&str, f64); 7] =
    [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];

pub(crate) fn from_seconds(seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .ok()
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| Error::input(format!("a duration must be between 0 and one year, not {seconds} seconds")))
}

/// Reads `250ms`, `1m30s` or a bare number of seconds.
pub(crate) fn parse(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().or_else(|| sum_of_parts(text)).ok_or_else(|| {
        Error::input(format!("{text:?} is not a duration"))
            .hint(r#"write a number of seconds, or a string such as "250ms" or "1m30s""#)
    })?;
    from_seconds(seconds)
}

fn sum_of_parts(mut text: &str) -> Option<f64> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut seconds = 0.0;
    loop {
        let (number, rest) = text.split_at(text.find(|c| !is_numeric(c))?);
        let (unit, rest) = rest.split_at(rest.find(is_numeric).unwrap_or(rest.len()));
        seconds += number.parse::<f64>().ok()? * UNITS.iter().find(|(name, _)| *name == unit)?.1;
        if rest.is_empty() {
            return Some(seconds);
        }
        text = rest;
    }
}

/// About three significant digits, in a form that [`parse`] reads.
pub(crate) fn show(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    if seconds >= 59.95 {
        return match seconds.round() as u64 {
            whole if whole % 60 == 0 => format!("{}m", whole / 60),
            whole => format!("{}m{}s", whole / 60, whole % 60),
        };
    }
    let (value, unit) = if seconds >= 0.9995 { (seconds, "s") } else { (seconds * 1e3, "ms") };
    let scale = match value {
        ..1.0 => 1000.0,
        ..10.0 => 100.0,
        ..100.0 => 10.0,
        _ => 1.0,
    };
    format!("{}{unit}", (value * scale).round() / scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_units_and_bare_seconds() {
        for (text, millis) in [("250ms", 250), ("1m30s", 90_000), ("1.5", 1500), ("0", 0), ("1.5h", 5_400_000)] {
            assert_eq!(parse(text).unwrap(), Duration::from_millis(millis), "{text}");
        }
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in ["", "s", "5 s", "5x", "-1", "-1s", "1m30", "inf", "NaN", "1e99", "9999999h", "1..s"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }

    #[test]
    fn shows_three_digits() {
        let cases = [(123, "0.123ms"), (1234, "1.23ms"), (999_999, "1s"), (12_340_000, "12.3s"), (300_000_000, "5m")];
        for (micros, text) in cases {
            assert_eq!(show(Duration::from_micros(micros)), text);
        }
    }
}
