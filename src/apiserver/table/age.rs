//! Lengths of time, as kubectl shows them.

use jiff::Timestamp;

use crate::apiserver::json::{Lenient, Value};

/// The time since a timestamp.
pub(super) fn since(start: &Value) -> String {
    between(start, &Value::Null).unwrap_or_else(|| "<unknown>".into())
}

/// The time from `start` until `end`, or until now if there is no end. Gives `None` if there is no start.
pub(super) fn between(start: &Value, end: &Value) -> Option<String> {
    let start: Timestamp = start.text().parse().ok()?;
    let end: Timestamp = end.text().parse().unwrap_or_else(|_| Timestamp::now());

    let seconds = end.as_second() - start.as_second();
    Some(show(seconds.max(0)))
}

/// Shows a second unit only while the first is small.
fn show(seconds: i64) -> String {
    let minutes = seconds / 60;
    let hours = minutes / 60;

    match minutes {
        ..2 => format!("{seconds}s"),
        2..10 if seconds % 60 != 0 => format!("{minutes}m{}s", seconds % 60),
        2..180 => format!("{minutes}m"),
        180..480 if minutes % 60 != 0 => format!("{hours}h{}m", minutes % 60),
        180..2880 => format!("{hours}h"),
        _ => format!("{}d", hours / 24),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_changes_its_units_at_each_threshold() {
        let cases = [
            (119, "119s"),
            (120, "2m"),
            (599, "9m59s"),
            (601, "10m"),
            (10_799, "179m"),
            (10_800, "3h"),
            (10_860, "3h1m"),
            (28_860, "8h"),
            (172_800, "2d"),
        ];
        for (seconds, expected) in cases {
            assert_eq!(show(seconds), expected, "{seconds} s");
        }
    }
}
