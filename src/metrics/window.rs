//! The wall time that a rate is taken over.

use std::time::Duration;

use super::{Cause, End};

/// The most of a request's gap that counts toward its window.
///
/// A window includes the gap after its last request, or else ten requests at 5 a second would read as 5.6 a second.
/// The script does not wait for that last gap to pass, so counting a long one would add time that never passed.
const MAX_COUNTED_GAP: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Interval {
    from: Duration,
    to: Duration,
}

impl Interval {
    /// Grows to cover `other`, and any time between the two.
    fn cover(&mut self, other: Self) {
        self.from = self.from.min(other.from);
        self.to = self.to.max(other.to);
    }
}

/// The window of one metric in one scope.
#[derive(Clone, Copy)]
pub(super) struct Window {
    /// From the first clock's start until the last clock finished.
    pub active: Interval,
    /// From the first clock's start until the last one's gap ended.
    pub offered: Interval,
    /// When the latest clock started.
    last_start: Duration,
    /// How many of its clocks are running.
    open: u64,
    /// When the last clock stopped without a sample.
    last_given_up: Duration,
}

impl Window {
    /// The window of one clock that has just started.
    pub fn of(cause: Cause) -> Self {
        let gap = cause.gap.min(MAX_COUNTED_GAP);
        let interval = Interval { from: cause.start, to: cause.start + gap };
        Self { active: interval, offered: interval, last_start: cause.start, open: 1, last_given_up: cause.start }
    }

    pub fn cover(&mut self, other: Self) {
        self.active.cover(other.active);
        self.offered.cover(other.offered);
        self.last_start = self.last_start.max(other.last_start);
        self.open += other.open;
        self.last_given_up = self.last_given_up.max(other.last_given_up);
    }

    pub fn stop_clock(&mut self, end: End) {
        self.open -= 1;
        match end {
            End::Reached(at) => self.include(at),
            End::Failed(at) | End::Abandoned(at) => self.last_given_up = self.last_given_up.max(at),
        }
    }

    pub fn has_running_clocks(&self) -> bool {
        self.open > 0
    }

    pub fn include(&mut self, time: Duration) {
        self.active.cover(Interval { from: time, to: time });
    }

    /// Extends the window over the time in which clocks ran without giving a sample.
    ///
    /// That time counts up to the end of the scope. If the scope is open, or a clock started after its end, it counts
    /// up to `now`.
    pub fn as_of(mut self, scope_ended: Option<Duration>, now: Duration) -> Self {
        let limit = match scope_ended {
            Some(ended) if ended >= self.last_start => ended,
            _ => now,
        };

        let running_until = if self.open > 0 { limit } else { self.last_given_up.min(limit) };
        self.include(running_until);
        self
    }
}

/// Intervals that add up, with overlap counted once.
#[derive(Clone, Debug, Default)]
pub(super) struct Intervals {
    intervals: Vec<Interval>,
    /// How many were added. [`Self::condense`] keeps fewer.
    count: u64,
}

/// What intervals add up to.
#[derive(Default)]
struct Union {
    length: Duration,
    /// The last stretch of time without a gap.
    last_block: Option<Interval>,
}

impl Intervals {
    pub fn add(&mut self, interval: Interval) {
        self.intervals.push(interval);
        self.count += 1;
    }

    pub fn merge(&mut self, other: &Self) {
        self.intervals.extend(&other.intervals);
        self.count += other.count;
    }

    fn union(&self) -> Union {
        let mut sorted = self.intervals.clone();
        sorted.sort_unstable();

        let mut union = Union::default();
        for interval in sorted {
            let reached = union.last_block.map_or(Duration::ZERO, |block| block.to);
            union.length += interval.to.saturating_sub(interval.from.max(reached));

            match &mut union.last_block {
                Some(block) if interval.from <= block.to => block.cover(interval),
                gap => *gap = Some(interval),
            }
        }
        union
    }

    /// Replaces the intervals with two that have the same length, the same span and the same last block.
    ///
    /// Rates stay exact as long as all that are merged in later [can follow](Self::can_follow) these.
    pub fn condense(&mut self) {
        let Union { length, last_block: Some(last_block) } = self.union() else { return };

        let from = last_block.to - self.span();
        let length_before = length - (last_block.to - last_block.from);
        self.intervals = vec![Interval { from, to: from + length_before }, last_block];
    }

    /// Whether none of these starts before the last block of `earlier`.
    pub fn can_follow(&self, earlier: &Self) -> bool {
        let Some(last_block) = earlier.union().last_block else { return true };
        self.intervals.iter().all(|interval| interval.from >= last_block.from)
    }

    /// The time from the start of the first interval to the end of the last.
    fn span(&self) -> Duration {
        let from = self.intervals.iter().map(|interval| interval.from).min().unwrap_or_default();
        let to = self.intervals.iter().map(|interval| interval.to).max().unwrap_or_default();
        to - from
    }

    /// The rate of `count` samples, per second. One sample has no rate.
    pub fn rate(&self, count: u64) -> Option<f64> {
        // If the intervals average fewer than two samples, they have no rate, so the time between them counts too.
        let are_single_samples = count < 2 * self.count;
        let length = if are_single_samples { self.span() } else { self.union().length };
        if count < 2 || length.is_zero() {
            return None;
        }

        Some(round_rate(count as f64 / length.as_secs_f64()))
    }
}

/// Rounds to two decimals, or to three significant digits if that is finer.
pub(super) fn round_rate(rate: f64) -> f64 {
    let magnitude = rate.log10().floor() as i32;
    let decimals = (2 - magnitude).max(2);

    let scale = 10f64.powi(decimals);
    (rate * scale).round() / scale
}

/// The times over which the rates of a series are taken.
#[derive(Clone, Debug, Default)]
pub(super) struct RateTimes {
    /// For `rate`.
    pub active: Intervals,
    /// For `offered_rate`.
    pub offered: Intervals,
}

impl RateTimes {
    pub fn add(&mut self, window: Window) {
        self.active.add(window.active);
        self.offered.add(window.offered);
    }

    pub fn merge(&mut self, other: &Self) {
        self.active.merge(&other.active);
        self.offered.merge(&other.offered);
    }

    pub fn condense(&mut self) {
        self.active.condense();
        self.offered.condense();
    }

    pub fn can_follow(&self, earlier: &Self) -> bool {
        self.active.can_follow(&earlier.active) && self.offered.can_follow(&earlier.offered)
    }
}
