//! The conditions of `expect`, such as `p99 < 1s`.

use std::{fmt, str::FromStr};

use super::Statistic;
use crate::{
    error::{Error, Result},
    input::duration,
};

type Comparison = fn(&f64, &f64) -> bool;

/// Longer signs first, since `<` also starts `<=`.
const COMPARISONS: [(&str, Comparison); 7] = [
    ("<=", f64::le),
    (">=", f64::ge),
    ("==", f64::eq),
    ("!=", f64::ne),
    ("~=", f64::ne),
    ("<", f64::lt),
    (">", f64::gt),
];

#[derive(Clone)]
pub(crate) struct Condition {
    text: String,
    pub statistic: Statistic,
    compare: Comparison,
    limit: f64,
}

impl Condition {
    pub fn holds_for(&self, value: f64) -> bool {
        (self.compare)(&value, &self.limit)
    }

    fn parse(text: &str) -> Result<Self> {
        let (statistic, compare, limit) = COMPARISONS
            .into_iter()
            .find_map(|(sign, compare)| text.split_once(sign).map(|(left, right)| (left.trim(), compare, right.trim())))
            .ok_or_else(|| {
                Error::input("there is no comparison")
                    .hint(r#"write it like "p99 < 1s", "rate >= 100" or "errors == 0""#)
            })?;
        let statistic: Statistic = statistic.parse()?;
        let number = limit.parse::<f64>().ok().filter(|number| number.is_finite());
        let limit = match (statistic.is_latency(), number) {
            (true, None) => duration::parse(limit)?.as_nanos() as f64 / 1e6,
            (true, Some(_)) => {
                return Err(Error::input("a latency needs its unit").hint(format!("write {limit}ms or {limit}s")));
            }
            (false, Some(number)) => number,
            (false, None) => return Err(Error::input(format!("{statistic} is a plain number, not {limit:?}"))),
        };
        Ok(Self { text: text.to_owned(), statistic, compare, limit })
    }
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

    #[test]
    fn compares_latencies_in_milliseconds() {
        let holds = |text: &str, value| text.parse::<Condition>().unwrap().holds_for(value);
        assert!(holds("p99 < 1s", 999.0) && !holds("p99 < 1s", 1000.0) && holds("p99<=1s", 1000.0));
        assert!(holds("max > 500us", 0.6) && holds("errors == 0", 0.0) && holds("rate >= 99.5", 99.5));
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
            let error = text.parse::<Condition>().err().unwrap().to_string();
            assert!(error.contains(fault), "{error}");
        }
    }
}
