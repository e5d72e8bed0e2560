//! The wall time that a rate is taken over.

use std::time::Duration;

use super::{Cause, End};

/// A paced request holds its place in the ramp, or ten requests at 5 a second would read as 5.6 a second.
/// A call returns before its last place is over, so a longer place would count time that never passed.
const LONGEST_PLACE: Duration = Duration::from_secs(1);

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
    /// From the first cause to the last completion.
    pub active: Interval,
    /// From the first cause to the last one.
    pub offered: Interval,
    last_start: Duration,
    /// How many of its clocks are running.
    open: u64,
    /// When the last clock stopped without a sample.
    last_given_up: Duration,
}

impl Window {
    pub fn of(cause: Cause) -> Self {
        let place = Interval { from: cause.start, to: cause.start + cause.gap.min(LONGEST_PLACE) };
        Self { active: place, offered: place, last_start: cause.start, open: 1, last_given_up: cause.start }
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

    pub fn include(&mut self, time: Duration) {
        self.active.cover(Interval { from: time, to: time });
    }

    /// While clocks are running, the window goes on to the end of its scope, or to `now` if that is still in use.
    pub fn as_of(mut self, scope_ended: Option<Duration>, now: Duration) -> Self {
        let limit = scope_ended.filter(|ended| *ended >= self.last_start).unwrap_or(now);
        let running_until = if self.open > 0 { limit } else { self.last_given_up.min(limit) };
        self.include(running_until);
        self
    }
}

/// Intervals that add up, with overlap counted once.
#[derive(Clone, Debug, Default)]
pub(super) struct Intervals(Vec<Interval>);

impl Intervals {
    pub fn add(&mut self, interval: Interval) {
        self.0.push(interval);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.extend(&other.0);
    }

    fn length(&self) -> Duration {
        let mut sorted = self.0.clone();
        sorted.sort_unstable();

        let mut length = Duration::ZERO;
        let mut reached = Duration::ZERO;
        for Interval { from, to } in sorted {
            length += to.saturating_sub(from.max(reached));
            reached = reached.max(to);
        }
        length
    }

    /// From the start of the first to the end of the last.
    fn span(&self) -> Duration {
        let from = self.0.iter().map(|interval| interval.from).min().unwrap_or_default();
        let to = self.0.iter().map(|interval| interval.to).max().unwrap_or_default();
        to - from
    }

    /// `count` a second, to two decimals, or to three digits if that is finer. One sample has no rate.
    pub fn rate(&self, count: u64) -> Option<f64> {
        // A window of a single sample has no rate either, so the time between such windows counts.
        let are_single_samples = count < 2 * self.0.len() as u64;
        let length = if are_single_samples { self.span() } else { self.length() };
        if count < 2 || length.is_zero() {
            return None;
        }

        let rate = count as f64 / length.as_secs_f64();
        let decimals = (2 - rate.log10().floor() as i32).max(2);
        let scale = 10f64.powi(decimals);
        Some((rate * scale).round() / scale)
    }
}
