//! The conditions of `expect`, such as `p99 < 1s`.

use std::{fmt, str::FromStr};

use super::{Bucket, Statistic};
use crate::{
    error::{Error, Result},
    input::duration,
};

type Comparison = fn(&f64, &f64) -> bool;

/// The signs and their meanings. Longer signs come first, since `<` also starts `<=`.
const COMPARISONS: [(&str, Comparison); 7] = [
    ("<=", f64::le),
    (">=", f64::ge),
    ("==", f64::eq),
    ("!=", f64::ne),
    ("~=", f64::ne),
    ("<", f64::lt),
    (">", f64::gt),
];

/// A statistic compared with a limit. It displays as the user wrote it.
#[derive(Clone)]
pub(crate) struct Condition {
    text: String,
    pub statistic: Statistic,
    compare: Comparison,
    limit: Limit,
}

#[derive(Clone, Copy)]
enum Limit {
    Plain(f64),
    Milliseconds(f64),
}

impl Condition {
    pub fn holds_for(&self, value: f64) -> bool {
        (self.compare)(&value, &self.limit())
    }

    /// Whether it holds wherever in the bucket the value may be.
    pub fn holds_throughout(&self, bucket: Bucket) -> bool {
        let lowest = bucket.above.next_up();
        let highest = bucket.up_to.unwrap_or(f64::INFINITY);
        [lowest, highest, self.limit().max(lowest).min(highest)].into_iter().all(|value| self.holds_for(value))
    }

    /// A latency's is in milliseconds.
    pub fn limit(&self) -> f64 {
        let (Limit::Plain(limit) | Limit::Milliseconds(limit)) = self.limit;
        limit
    }

    /// Fails unless the condition can be about a metric.
    pub fn check_fits_metric(&self) -> Result<()> {
        let error = match self.limit {
            _ if !self.statistic.is_of_metrics() => {
                Error::input(format!("only a recorded value has a {}", self.statistic))
            }
            Limit::Plain(limit) if self.statistic.is_latency() => {
                Error::input("a latency needs its unit").hint(format!("write {limit}ms or {limit}s"))
            }
            _ => return Ok(()),
        };
        Err(error.at(format!("condition {:?}", self.text)))
    }

    /// Fails unless the condition can be about a recorded value.
    pub fn check_fits_value(&self) -> Result<()> {
        let error = match self.limit {
            _ if !self.statistic.is_of_values() => Error::input(format!("a recorded value has no {}", self.statistic)),
            Limit::Milliseconds(_) => Error::input("a recorded value has no unit").hint("write a plain number"),
            Limit::Plain(_) => return Ok(()),
        };
        Err(error.at(format!("condition {:?}", self.text)))
    }

    fn parse(text: &str) -> Result<Self> {
        for (sign, compare) in COMPARISONS {
            let Some((left, right)) = text.split_once(sign) else { continue };

            let statistic: Statistic = left.trim().parse()?;
            let limit = parse_limit(&statistic, right.trim())?;
            return Ok(Self { text: text.to_owned(), statistic, compare, limit });
        }

        let error = Error::input("there is no comparison");
        Err(error.hint(r#"write it like "p99 < 1s", "rate >= 100" or "errors == 0""#))
    }
}

/// Reads a plain number, or a duration where the statistic may be a latency.
fn parse_limit(statistic: &Statistic, text: &str) -> Result<Limit> {
    if let Some(number) = text.parse::<f64>().ok().filter(|number| number.is_finite()) {
        return Ok(Limit::Plain(number));
    }
    if !statistic.is_latency() {
        return Err(Error::input(format!("{statistic} is a plain number, not {text:?}")));
    }

    let limit = duration::parse(text)?;
    Ok(Limit::Milliseconds(limit.as_nanos() as f64 / 1e6))
}

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse(text).map_err(|error| error.at(format!("condition {text:?}")))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn holds(text: &str, value: f64) -> bool {
        text.parse::<Condition>().unwrap().holds_for(value)
    }

    #[test]
    fn a_latency_is_compared_in_milliseconds() {
        assert!(holds("p99 < 1s", 999.0));
        assert!(holds("max > 500us", 0.6));
    }

    #[test]
    fn only_a_sign_with_equals_accepts_the_limit_itself() {
        assert!(!holds("p99 < 1s", 1000.0));
        assert!(holds("p99<=1s", 1000.0));
    }

    #[test]
    fn counts_and_rates_are_compared_as_plain_numbers() {
        assert!(holds("errors == 0", 0.0));
        assert!(holds("rate >= 99.5", 99.5));
    }

    #[test]
    fn a_wrong_condition_names_its_fault() {
        let cases = [
            ("p99 < 1", "needs its unit"),
            ("q98 < 1s", "unknown statistic"),
            ("p9999 < 1s", "such as p95 or p99.99"),
            ("errors = 0", "no comparison"),
            ("rate > 1s", "plain number"),
            ("count > nan", "plain number"),
            ("p99 < fast", "not a duration"),
        ];
        for (text, fault) in cases {
            let error =
                text.parse::<Condition>().and_then(|parsed| parsed.check_fits_metric()).err().unwrap().to_string();
            assert!(error.contains(fault), "{text}: {error}");
        }
    }
}
