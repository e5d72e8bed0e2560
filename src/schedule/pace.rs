//! The points of one call's ramp.

use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    error::{Error, Result},
    input::duration::LONGEST,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub(crate) enum Speed {
    /// The call names no pace: it goes at `qps`.
    #[default]
    Unpaced,
    Rate(f64),
    /// The rate changes linearly with time.
    Ramp {
        from: f64,
        to: f64,
    },
    Over(Duration),
    /// As fast as the server answers.
    Burst,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub(crate) enum Arrivals {
    #[default]
    Even,
    Poisson {
        seed: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub(crate) struct Pace {
    pub speed: Speed,
    pub arrivals: Arrivals,
}

/// Refuses a rate at which no request would ever be due.
pub(crate) fn check_rate(name: &str, rate: f64) -> Result<f64> {
    if rate.is_finite() && rate * LONGEST.as_secs_f64() >= 1.0 {
        return Ok(rate);
    }
    Err(Error::input(format!("{name} must be a positive number of requests a second, not {rate}")))
}

impl Pace {
    /// The ramp of `count` requests. `default_rate` is for an unpaced call; without one that is a burst.
    pub fn wanted(self, count: usize, default_rate: Option<f64>) -> Result<Wanted> {
        let steady = |rate| (rate, rate);
        let (from, to) = match self.speed {
            Speed::Unpaced => steady(default_rate.unwrap_or(f64::INFINITY)),
            Speed::Rate(rate) => steady(rate),
            Speed::Ramp { from, to } => (from, to),
            Speed::Over(length) => steady(count.max(1) as f64 / length.as_secs_f64()),
            Speed::Burst => steady(f64::INFINITY),
        };
        let seconds = 2.0 * count as f64 / (from + to);
        if seconds > LONGEST.as_secs_f64() {
            return Err(Error::input(format!("at this pace, {count} requests would take over a year")));
        }
        let random = match self.arrivals {
            Arrivals::Even => None,
            Arrivals::Poisson { seed } => Some(ChaCha8Rng::seed_from_u64(seed)),
        };
        Ok(Wanted { from, to, seconds, count, next: 0, position: 0.0, random })
    }
}

/// When each request is wanted, counted from the call, with the planned gap between requests there.
pub(crate) struct Wanted {
    from: f64,
    to: f64,
    seconds: f64,
    count: usize,
    next: usize,
    /// How many requests an even ramp would have wanted by the next one.
    position: f64,
    random: Option<ChaCha8Rng>,
}

impl Wanted {
    pub fn is_burst(&self) -> bool {
        self.from.is_infinite()
    }

    pub fn first_gap(&self) -> Duration {
        self.time_of(1.0)
    }

    /// The time at which the area under the rate reaches `position`.
    ///
    /// Computed from the position, not from the previous request, so rounding never accumulates.
    fn time_of(&self, position: f64) -> Duration {
        if self.is_burst() || position == 0.0 {
            return Duration::ZERO;
        }
        let count = self.count as f64;
        let seconds = if position <= count {
            let share = position / count;
            let rate_there = (self.from * self.from * (1.0 - share) + self.to * self.to * share).sqrt();
            2.0 * position / (self.from + rate_there)
        } else {
            // Random arrivals can run past the end, where a ramp down has no rate left.
            self.seconds * position / count
        };
        Duration::from_secs_f64(seconds)
    }
}

impl Iterator for Wanted {
    type Item = (Duration, Duration);

    fn next(&mut self) -> Option<Self::Item> {
        if self.next == self.count {
            return None;
        }
        self.next += 1;
        let at = self.time_of(self.position);
        let gap = self.time_of(self.position + 1.0).saturating_sub(at);
        self.position += match &mut self.random {
            Some(random) => -(1.0 - random.random::<f64>()).ln(),
            None => 1.0,
        };
        Some((at, gap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(speed: Speed, arrivals: Arrivals, count: usize) -> Vec<f64> {
        Pace { speed, arrivals }.wanted(count, Some(100.0)).unwrap().map(|(at, _)| at.as_secs_f64()).collect()
    }

    #[test]
    fn steady_paces_space_requests_evenly() {
        assert_eq!(seconds(Speed::Rate(4.0), Arrivals::Even, 3), [0.0, 0.25, 0.5]);
        assert_eq!(seconds(Speed::Over(Duration::from_secs(2)), Arrivals::Even, 4), [0.0, 0.5, 1.0, 1.5]);
        assert_eq!(seconds(Speed::Unpaced, Arrivals::Even, 2), [0.0, 0.01]);
        assert_eq!(seconds(Speed::Over(Duration::ZERO), Arrivals::Even, 2), [0.0, 0.0]);
    }

    #[test]
    fn a_ramp_is_linear_in_time() {
        // From 0 to 200 a second in 10 s, a quarter of the requests fall in the first half.
        let up = seconds(Speed::Ramp { from: 0.0, to: 200.0 }, Arrivals::Even, 1000);
        assert!((up[250] - 5.0).abs() < 1e-6 && (up[999] - 9.995).abs() < 1e-3);
        let down = seconds(Speed::Ramp { from: 200.0, to: 0.0 }, Arrivals::Even, 1000);
        assert!((down[750] - 5.0).abs() < 1e-6);
    }

    #[test]
    fn poisson_arrivals_follow_the_seed_and_have_exponential_gaps() {
        let draw = |seed| seconds(Speed::Rate(100.0), Arrivals::Poisson { seed }, 10_000);
        let times = draw(1);
        assert_eq!(times, draw(1));
        assert_ne!(times, draw(2));
        assert!((times[9999] - 100.0).abs() < 3.0);
        let long_gaps = times.windows(2).filter(|pair| pair[1] - pair[0] > 0.01).count();
        assert!((3500..3850).contains(&long_gaps), "1/e of the gaps exceed the mean, not {long_gaps}");
    }

    #[test]
    fn a_pace_that_never_ends_is_refused() {
        assert!(Pace { speed: Speed::Rate(1e-6), arrivals: Arrivals::Even }.wanted(1000, None).is_err());
        for rate in [0.0, -1.0, f64::NAN, 1e-300] {
            assert!(check_rate("rate", rate).is_err());
        }
    }
}
