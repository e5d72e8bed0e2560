//! A histogram as a server keeps it. Only the bucket of a percentile is known, and not its place within.

use serde::{Deserialize, Serialize};

use super::Percentile;

/// The share by which a sum of many series can seem to have fallen.
const ROUNDING_ERROR: f64 = 1e-12;

/// A server's histogram, over one phase or the whole scenario. A latency is in milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Buckets {
    /// Rising upper bounds, each with the number of samples up to it. The rest of `count` are above the last.
    pub bounds: Vec<(f64, u64)>,
    pub count: u64,
    pub sum: f64,
}

/// Where a percentile lies.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bucket {
    pub above: f64,
    /// `None` for the bucket that takes all the rest.
    pub up_to: Option<f64>,
}

impl Buckets {
    /// `None` without samples.
    pub fn of(&self, percentile: Percentile) -> Option<Bucket> {
        let rank = percentile.rank_among(self.count);
        let position = self.bounds.partition_point(|(_, so_far)| *so_far < rank);

        let above = position.checked_sub(1).map_or(0.0, |before| self.bounds[before].0);
        (self.count > 0).then(|| Bucket { above, up_to: self.bounds.get(position).map(|(bound, _)| *bound) })
    }

    pub fn upper_bound(&self, percentile: Percentile) -> Option<f64> {
        self.of(percentile)?.up_to
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum / self.count as f64)
    }

    /// Each bound with the number of samples in its own bucket.
    pub fn counts(&self) -> impl Iterator<Item = (f64, u64)> {
        let before = [0].into_iter().chain(self.bounds.iter().map(|(_, so_far)| *so_far));
        self.bounds.iter().zip(before).map(|((bound, so_far), before)| (*bound, so_far.saturating_sub(before)))
    }

    /// What was added since `earlier`. `None` if anything has fallen, or if the bounds differ.
    pub fn since(&self, earlier: &Self) -> Option<Self> {
        let mut added = self.combine(earlier, u64::checked_sub)?;
        added.sum = self.sum - earlier.sum;

        // Only a negative sample lowers the sum, and a histogram that expects such has a bound at or below 0.
        if self.bounds.first().is_none_or(|(lowest, _)| *lowest > 0.0) {
            if added.sum < -earlier.sum.abs() * ROUNDING_ERROR {
                return None;
            }
            added.sum = added.sum.max(0.0);
        }

        let counts = added.bounds.iter().map(|(_, so_far)| *so_far).chain([added.count]);
        counts.is_sorted().then_some(added)
    }

    /// `None` if the bounds differ.
    pub fn plus(&self, other: &Self) -> Option<Self> {
        if self.count == 0 {
            return Some(other.clone());
        }
        Some(Self { sum: self.sum + other.sum, ..self.combine(other, u64::checked_add)? })
    }

    fn combine(&self, other: &Self, operation: fn(u64, u64) -> Option<u64>) -> Option<Self> {
        if other.count == 0 {
            return Some(self.clone());
        }
        if !self.bounds.iter().map(|(bound, _)| bound).eq(other.bounds.iter().map(|(bound, _)| bound)) {
            return None;
        }

        let pairs = self.bounds.iter().zip(&other.bounds);
        let bounds = pairs.map(|((bound, own), (_, others))| Some((*bound, operation(*own, *others)?)));
        Some(Self { bounds: bounds.collect::<Option<_>>()?, count: operation(self.count, other.count)?, sum: 0.0 })
    }

    /// The same in another unit, and without the bounds that say nothing.
    pub fn scaled_for_report(&self, factor: f64) -> Self {
        let first = self.bounds.partition_point(|(_, so_far)| *so_far == 0).saturating_sub(1);
        let last = self.bounds.partition_point(|(_, so_far)| *so_far < self.count);
        let telling = self.bounds.iter().take(last + 1).skip(first);

        // Twelve digits take the noise of binary fractions off a bound such as 0.025 s.
        let scaled = |value: f64| format!("{:.11e}", value * factor).parse().unwrap_or(value * factor);
        let bounds = telling.map(|(bound, so_far)| (scaled(*bound), *so_far)).collect();
        Self { bounds, count: self.count, sum: scaled(self.sum) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buckets(so_far: [u64; 4], count: u64) -> Buckets {
        Buckets { bounds: [0.001, 0.007, 0.1, 1.0].into_iter().zip(so_far).collect(), count, sum: count as f64 }
    }

    #[test]
    fn a_percentile_is_in_the_first_bucket_that_reaches_its_rank() {
        let all = buckets([0, 50, 99, 99], 100);
        assert_eq!(all.of(Percentile::P50), Some(Bucket { above: 0.001, up_to: Some(0.007) }));
        assert_eq!(all.of(Percentile::P99), Some(Bucket { above: 0.007, up_to: Some(0.1) }));
        assert_eq!(all.of(Percentile::MAX), Some(Bucket { above: 1.0, up_to: None }));
    }

    #[test]
    fn a_difference_in_which_any_bucket_falls_is_refused() {
        let earlier = buckets([0, 5, 10, 10], 10);
        assert_eq!(buckets([1, 7, 12, 12], 13).since(&earlier), Some(buckets([1, 2, 2, 2], 3)));
        assert_eq!(buckets([0, 4, 20, 20], 20).since(&earlier), None);
        assert_eq!(buckets([0, 11, 11, 11], 11).since(&earlier), None);
    }

    #[test]
    fn a_difference_in_which_the_sum_falls_is_refused() {
        let earlier = buckets([0, 5, 10, 10], 10);
        assert_eq!(Buckets { sum: 9.0, ..buckets([0, 5, 11, 11], 11) }.since(&earlier), None);
    }

    #[test]
    fn a_report_keeps_the_bounds_around_the_samples() {
        assert_eq!(buckets([0, 0, 3, 3], 3).scaled_for_report(1e3).bounds, [(7.0, 0), (100.0, 3)]);
    }
}
