//! One figure of a metric, such as `p99` or `errors`.

use std::{fmt, str::FromStr};

use super::{Percentile, Summary};
use crate::{
    error::{Error, Result},
    input::suggest,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Figure {
    Count,
    Errors,
    Unfinished,
    Rate,
    Mean,
    Percentile(Percentile),
    /// Only a recorded value has these two.
    Last,
    Sum,
}

/// The figures that have a name. Any other percentile is written as its number, such as `p95`.
const NAMED: [(&str, Figure); 13] = [
    ("count", Figure::Count),
    ("errors", Figure::Errors),
    ("unfinished", Figure::Unfinished),
    ("rate", Figure::Rate),
    ("min", Figure::Percentile(Percentile::MIN)),
    ("mean", Figure::Mean),
    ("p50", Figure::Percentile(Percentile::P50)),
    ("p90", Figure::Percentile(Percentile::P90)),
    ("p99", Figure::Percentile(Percentile::P99)),
    ("p999", Figure::Percentile(Percentile::P999)),
    ("max", Figure::Percentile(Percentile::MAX)),
    ("last", Figure::Last),
    ("sum", Figure::Sum),
];

/// A figure, which displays as the user wrote it.
#[derive(Clone, Debug)]
pub(crate) struct Statistic {
    name: String,
    pub figure: Figure,
}

impl Statistic {
    pub fn is_of_metrics(&self) -> bool {
        !matches!(self.figure, Figure::Last | Figure::Sum)
    }

    pub fn is_of_values(&self) -> bool {
        !matches!(self.figure, Figure::Errors | Figure::Unfinished | Figure::Rate)
    }

    /// Whether a metric has this figure in milliseconds.
    pub fn is_latency(&self) -> bool {
        matches!(self.figure, Figure::Mean | Figure::Percentile(_))
    }

    /// Whether this is a percentile from p99 up, other than the maximum.
    pub fn is_in_far_tail(&self) -> bool {
        let far_tail = Percentile::P99..Percentile::MAX;
        matches!(self.figure, Figure::Percentile(percentile) if far_tail.contains(&percentile))
    }

    /// Reads this figure from `summary`. Latencies are in milliseconds.
    pub fn of(&self, summary: &Summary) -> Option<f64> {
        match self.figure {
            Figure::Count => Some(summary.count as f64),
            Figure::Errors | Figure::Unfinished if summary.is_of_server() => None,
            Figure::Errors => Some(summary.errors as f64),
            Figure::Unfinished => Some(summary.unfinished as f64),
            Figure::Rate => summary.known_rate(),
            Figure::Mean => summary.mean_ms,
            Figure::Percentile(percentile) => summary.percentile_ms(percentile),
            Figure::Last | Figure::Sum => None,
        }
    }
}

impl FromStr for Statistic {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        if let Some((_, figure)) = NAMED.into_iter().find(|(known, _)| *known == name) {
            return Ok(Self { name: name.to_owned(), figure });
        }

        let percent = name.strip_prefix('p').filter(|rest| rest.starts_with(|first: char| first.is_ascii_digit()));
        let Some(percent) = percent else {
            return Err(suggest::unknown("statistic", name, NAMED.map(|(known, _)| known)));
        };

        let Some(percentile) = Percentile::from_percent(percent) else {
            let error = Error::input(format!("unknown statistic {name:?}"));
            return Err(error.hint("a percentile is from p0 to p100, with up to six decimals, such as p95 or p99.99"));
        };
        Ok(Self { name: name.to_owned(), figure: Figure::Percentile(percentile) })
    }
}

impl fmt::Display for Statistic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}
