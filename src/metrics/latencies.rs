//! A distribution of latencies, and its percentiles.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::{
    Histogram,
    serialization::{Serializer, V2DeflateSerializer},
};

use super::stored::decode_histogram;

/// A percentile in millionths of a percent, so that its rank is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Percentile(u64);

impl Percentile {
    const DECIMALS: usize = 6;

    pub const MIN: Self = Self(0);
    pub const P50: Self = Self(50_000_000);
    pub const P90: Self = Self(90_000_000);
    pub const P99: Self = Self(99_000_000);
    pub const P999: Self = Self(99_900_000);
    pub const MAX: Self = Self(100_000_000);

    /// Reads a number from 0 to 100, such as `95` or `99.9`.
    pub fn from_percent(text: &str) -> Option<Self> {
        let (whole, decimals) = text.split_once('.').unwrap_or((text, "0"));
        let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
        if !is_digits(whole) || !is_digits(decimals) || decimals.len() > Self::DECIMALS {
            return None;
        }

        let millionths = format!("{whole}{decimals:0<width$}", width = Self::DECIMALS);
        let percentile = Self(millionths.parse().ok()?);
        (percentile <= Self::MAX).then_some(percentile)
    }

    /// From 0 to 1.
    pub fn share(self) -> f64 {
        self.0 as f64 / Self::MAX.0 as f64
    }

    /// Its nearest rank among `total` samples, counted from 1.
    pub fn rank_among(self, total: u64) -> u64 {
        let rank = (u128::from(total) * u128::from(self.0)).div_ceil(Self::MAX.0.into());
        (rank as u64).max(1)
    }
}

/// Latencies in microseconds, to three significant digits, with exact extremes and sum.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Latencies {
    histogram: Histogram<u64>,
    min: u64,
    max: u64,
    sum: u128,
}

impl Default for Latencies {
    fn default() -> Self {
        let histogram = Histogram::new(3).expect("three digits are within the histogram's range");
        Self { histogram, min: u64::MAX, max: 0, sum: 0 }
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        self.record_many(latency, 1);
    }

    pub(super) fn record_many(&mut self, latency: Duration, count: u64) {
        let micros = latency.as_micros() as u64;
        self.histogram.record_n(micros, count).expect("the histogram grows to fit any latency");
        self.min = self.min.min(micros);
        self.max = self.max.max(micros);
        self.sum += u128::from(micros) * u128::from(count);
    }

    pub(super) fn merge(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("the histogram grows to fit any latency");
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        self.sum += other.sum;
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub(super) fn mean_ms(&self) -> Option<f64> {
        let micros = self.sum.checked_div(self.count().into())?;
        Some(micros as f64 / 1e3)
    }

    pub fn percentile_ms(&self, percentile: Percentile) -> Option<f64> {
        self.at_rank_ms(percentile.rank_among(self.count()))
    }

    /// The latency at `rank`, where the smallest has rank 1. Returns `None` if there are fewer latencies.
    pub(super) fn at_rank_ms(&self, rank: u64) -> Option<f64> {
        let mut so_far = 0;
        for bucket in self.histogram.iter_recorded() {
            so_far += bucket.count_at_value();
            if so_far < rank {
                continue;
            }

            // A bucket gives its upper edge, but the extremes are known exactly.
            let micros = if rank == 1 { self.min } else { bucket.value_iterated_to().min(self.max) };
            return Some(micros as f64 / 1e3);
        }
        None
    }

    /// The histogram as a report stores it.
    pub(super) fn encode(&self) -> String {
        let mut bytes = Vec::new();
        V2DeflateSerializer::new().serialize(&self.histogram, &mut bytes).expect("writing to memory cannot fail");
        BASE64_STANDARD.encode(bytes)
    }

    /// Reverses [`Self::encode`], except that the sum is lost. Returns `None` for a damaged histogram.
    pub(super) fn decode(text: &str, min_ms: f64, max_ms: f64) -> Option<Self> {
        let histogram = decode_histogram(text)?;

        let micros = |milliseconds: f64| (milliseconds * 1e3).round() as u64;
        Some(Self { histogram, min: micros(min_ms), max: micros(max_ms), sum: 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_has_an_exact_rank() {
        let cases = [("99.9", 1000, 999), ("99.9", 1001, 1000), ("7", 100, 7), ("0", 9, 1), ("100", 9, 9)];
        for (text, total, rank) in cases {
            assert_eq!(Percentile::from_percent(text).unwrap().rank_among(total), rank, "p{text} of {total}");
        }
    }

    #[test]
    fn a_percentile_that_is_malformed_or_out_of_range_is_refused() {
        for wrong in ["", "100.1", "-1", "9.", ".5", "1e1", "99.9999999", "99999999999999999999"] {
            assert_eq!(Percentile::from_percent(wrong), None, "{wrong}");
        }
    }
}
