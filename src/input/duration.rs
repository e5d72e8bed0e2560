//! Durations as users write and read them.

use std::time::Duration;

use kube::core::duration::{Duration as GoDuration, ParseError};
use serde_json::Value;

use super::type_of;
use crate::error::{Error, Result};

/// The longest duration that a user may give. It keeps every sum of an instant and a duration far from overflow.
pub(crate) const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

/// Refuses a number that is negative, not finite or above [`LONGEST`].
pub(crate) fn from_seconds(seconds: f64) -> Result<Duration> {
    match Duration::try_from_secs_f64(seconds) {
        Ok(duration) if duration <= LONGEST => Ok(duration),
        _ => Err(out_of_range(&format!("{seconds} seconds"))),
    }
}

/// Reads a Go duration such as `250ms` or `1m30s`, or a bare number of seconds.
pub(crate) fn parse(text: &str) -> Result<Duration> {
    if let Ok(seconds) = text.parse() {
        return from_seconds(seconds);
    }

    // kube's parser alone would take "" and "-" for zero, "+-1s" for a second, and "1m0" for a minute.
    let starts_with_number = text.starts_with(|c: char| c.is_ascii_digit() || c == '.');
    let ends_with_unit = text.ends_with(char::is_alphabetic);
    if !starts_with_number || !ends_with_unit {
        return Err(not_a_duration(text));
    }

    match text.parse::<GoDuration>() {
        Ok(duration) => from_seconds(Duration::from(duration).as_secs_f64()),
        Err(error @ ParseError::Overflow) => Err(out_of_range(text).with_source(error)),
        Err(error) => Err(not_a_duration(text).with_source(error)),
    }
}

/// Reads a number of seconds, or a string that [`parse`] takes.
pub(crate) fn from_json(value: &Value) -> Result<Duration> {
    match value {
        Value::String(text) => parse(text),
        Value::Number(seconds) => from_seconds(seconds.as_f64().unwrap_or(f64::NAN)),
        other => Err(Error::input(format!("it must be a duration, not {}", type_of(other)))),
    }
}

fn out_of_range(given: &str) -> Error {
    Error::input(format!("a duration must be between 0 and one year, not {given}"))
}

fn not_a_duration(text: &str) -> Error {
    Error::input(format!("{text:?} is not a duration"))
        .hint(r#"write a number of seconds, or a string such as "250ms" or "1m30s""#)
}

/// Writes about three significant digits, in a form that [`parse`] reads.
pub(crate) fn show(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();

    // Each unit starts where the smaller one would round up to it.
    if seconds >= 59.95 {
        return match seconds.round() as u64 {
            whole if whole % 60 == 0 => format!("{}m", whole / 60),
            whole => format!("{}m{}s", whole / 60, whole % 60),
        };
    }
    if seconds >= 0.9995 {
        return format!("{}s", round_to_three_digits(seconds));
    }
    format!("{}ms", round_to_three_digits(seconds * 1e3))
}

fn round_to_three_digits(value: f64) -> f64 {
    let scale = match value {
        ..1.0 => 1000.0,
        ..10.0 => 100.0,
        ..100.0 => 10.0,
        _ => 1.0,
    };
    (value * scale).round() / scale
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
    fn reads_every_unit() {
        let cases = [("7ns", 7), ("7us", 7000), ("7µs", 7000), (".5s", 500_000_000), ("1h1m1s1ns", 3_661_000_000_001)];
        for (text, nanos) in cases {
            assert_eq!(parse(text).unwrap(), Duration::from_nanos(nanos), "{text}");
        }
    }

    #[test]
    fn refuses_stray_signs_and_numbers_with_a_hint() {
        for text in ["", "-", "+", "+1s", "+-1s", "--1s", "1m0", "1s-1s", "1s 1s", "1é", "1e3s", "infs"] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains("is not a duration\n  hint: write a number"), "{text}: {message}");
        }
    }

    #[test]
    fn a_huge_duration_names_the_limit() {
        let beyond_f64 = format!("{}h", "9".repeat(400));
        let sum_beyond_u64 = "10000000000000000000s".repeat(2);
        for text in ["8761h", "99999999999999999999h", &beyond_f64, &sum_beyond_u64] {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.starts_with("a duration must be between 0 and one year"), "{text}: {message}");
        }
    }

    #[test]
    fn shows_three_digits() {
        let cases = [(123, "0.123ms"), (1234, "1.23ms"), (999_999, "1s"), (12_340_000, "12.3s"), (300_000_000, "5m")];
        for (micros, text) in cases {
            assert_eq!(show(Duration::from_micros(micros)), text, "{micros} microseconds");
        }
    }
}

#[cfg(test)]
mod properties {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_parts_of_a_duration_add_up(hours in 0..99u64, minutes in 0..999u64, millis in 0..99_999u64) {
            let expected = Duration::from_millis((hours * 60 + minutes) * 60_000 + millis);
            prop_assert_eq!(parse(&format!("{hours}h{minutes}m{millis}ms")).unwrap(), expected);
        }

        #[test]
        fn a_shown_duration_is_read_back_to_within_a_hundredth(digits in 100..9999u64, power in 3..12u32) {
            let duration = Duration::from_nanos(digits * 10u64.pow(power));
            prop_assert!(parse(&show(duration)).unwrap().abs_diff(duration) <= duration / 100);
        }

        #[test]
        fn any_text_gives_a_duration_within_the_limit_or_an_error(text in r"([0-9]{1,25}|[-+.eé ]|[nuµm]?s|[mh]){0,6}") {
            prop_assert!(parse(&text).ok().is_none_or(|duration| duration <= LONGEST));
        }
    }
}
