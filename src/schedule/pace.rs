//! The pace of one call, and the time at which it wants each of its requests.

use std::{sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{
    error::{Error, Result},
    input::duration::LONGEST,
};

/// At this many requests a second, the largest call takes less than the clock's nanosecond. A higher rate plans the
/// same, but its square may overflow.
const FASTEST: f64 = 1e18;

/// A retry holds its call back for a gap, so a lull in a trace must not count as one.
const LONGEST_REPLAY_GAP: Duration = Duration::from_secs(1);

/// How fast a call wants its requests. Rates are in requests a second.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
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
    /// The requests are spread over this time.
    Over(Duration),
    /// As fast as the server answers.
    Burst,
    /// One request at each of these offsets from the call, which are in any order. The earliest goes first.
    At(Arc<[Duration]>),
}

/// Whether the gaps between requests are even or random.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
pub(crate) enum Arrivals {
    #[default]
    Even,
    Poisson {
        seed: u64,
    },
}

#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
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
    /// Lays out `count` requests at this pace.
    ///
    /// An unpaced call goes at `default_rate`, in requests a second. Without a default rate it is a burst.
    pub fn wanted(&self, count: usize, default_rate: Option<f64>) -> Result<Wanted> {
        let rates = match self.speed {
            Speed::Unpaced => Rates::steady(default_rate.unwrap_or(f64::INFINITY)),
            Speed::Rate(rate) => Rates::steady(rate),
            Speed::Ramp { from, to } => Rates { from: from.min(FASTEST), to: to.min(FASTEST) },
            Speed::Over(length) => Rates::steady(count.max(1) as f64 / length.as_secs_f64()),
            Speed::Burst => Rates::steady(f64::INFINITY),
            Speed::At(ref offsets) => return Ok(Wanted::Replay(Replay::of(offsets))),
        };

        let seconds = 2.0 * count as f64 / (rates.from + rates.to);
        if seconds > LONGEST.as_secs_f64() {
            return Err(Error::input(format!("at this pace, {count} requests would take over a year")));
        }

        let random = match self.arrivals {
            Arrivals::Even => None,
            Arrivals::Poisson { seed } => Some(ChaCha8Rng::seed_from_u64(seed)),
        };
        Ok(Wanted::Ramp(Box::new(Ramp { rates, seconds, count, yielded: 0, position: 0.0, random })))
    }
}

/// Requests a second at the start and the end of a call. Both are infinite for a burst.
#[derive(Clone, Copy)]
struct Rates {
    from: f64,
    to: f64,
}

impl Rates {
    fn steady(rate: f64) -> Self {
        let rate = if rate.is_finite() { rate.min(FASTEST) } else { rate };
        Self { from: rate, to: rate }
    }
}

/// One request of a call, as its pace wants it.
#[derive(Clone, Copy)]
pub(crate) struct Arrival {
    /// The time from the start of the call.
    pub offset: Duration,
    /// The time to the next request, if arrivals were even.
    pub gap: Duration,
}

/// Yields the [`Arrival`] of each request of a call, in order.
pub(crate) enum Wanted {
    Ramp(Box<Ramp>),
    Replay(Replay),
}

impl Wanted {
    pub fn is_burst(&self) -> bool {
        matches!(self, Self::Ramp(ramp) if ramp.is_burst())
    }

    /// How long this call leaves after the last request of an earlier call that it continues.
    pub fn first_gap(&self) -> Duration {
        match self {
            Self::Ramp(ramp) => ramp.time_of(1.0),
            Self::Replay(_) => Duration::ZERO,
        }
    }
}

impl Iterator for Wanted {
    type Item = Arrival;

    fn next(&mut self) -> Option<Arrival> {
        match self {
            Self::Ramp(ramp) => ramp.next(),
            Self::Replay(replay) => replay.next(),
        }
    }
}

/// Requests at times that the script has listed.
pub(crate) struct Replay {
    offsets: std::vec::IntoIter<Duration>,
    longest_gap: Duration,
}

impl Replay {
    fn of(offsets: &[Duration]) -> Self {
        let mut sorted = offsets.to_vec();
        sorted.sort_unstable();

        let span = sorted.last().zip(sorted.first()).map(|(last, first)| *last - *first).unwrap_or_default();
        let gaps = sorted.len().saturating_sub(1).max(1);
        Self { offsets: sorted.into_iter(), longest_gap: (span / gaps as u32).min(LONGEST_REPLAY_GAP) }
    }

    fn next(&mut self) -> Option<Arrival> {
        let offset = self.offsets.next()?;
        let to_next = self.offsets.as_slice().first().map_or(self.longest_gap, |next| *next - offset);

        // A gap of zero would mean that there is no schedule.
        Some(Arrival { offset, gap: to_next.min(self.longest_gap).max(Duration::from_nanos(1)) })
    }
}

/// Requests at a rate that is steady, or linear in time.
pub(crate) struct Ramp {
    rates: Rates,
    /// The planned length of the whole call.
    seconds: f64,
    count: usize,
    yielded: usize,
    /// The next request's place on the ramp, in requests. It grows by 1 each time, or by a random step with mean 1.
    position: f64,
    random: Option<ChaCha8Rng>,
}

impl Ramp {
    fn is_burst(&self) -> bool {
        self.rates.from.is_infinite()
    }

    /// The time at which the area under the rate reaches `position`.
    ///
    /// It is computed from the position, not from the previous request, so rounding never accumulates.
    fn time_of(&self, position: f64) -> Duration {
        if self.is_burst() || position == 0.0 || self.count == 0 {
            return Duration::ZERO;
        }

        // Random arrivals can run past the end, where a ramp down has no rate left. They go on at the mean rate.
        let count = self.count as f64;
        if position > count {
            return Duration::from_secs_f64(self.seconds * position / count);
        }

        // A rate that is linear in time has a square that is linear in the position.
        let Rates { from, to } = self.rates;
        let share = position / count;
        let rate_there = (from * from * (1.0 - share) + to * to * share).sqrt();
        Duration::from_secs_f64(2.0 * position / (from + rate_there))
    }

    /// The distance to the next position. It is exponentially distributed for Poisson arrivals.
    fn draw_step(&mut self) -> f64 {
        match &mut self.random {
            Some(random) => -(1.0 - random.random::<f64>()).ln(),
            None => 1.0,
        }
    }
}

impl Iterator for Ramp {
    type Item = Arrival;

    fn next(&mut self) -> Option<Arrival> {
        if self.yielded == self.count {
            return None;
        }

        let offset = self.time_of(self.position);
        let gap = self.time_of(self.position + 1.0).saturating_sub(offset);

        self.yielded += 1;
        self.position += self.draw_step();
        Some(Arrival { offset, gap })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn seconds(speed: Speed, arrivals: Arrivals, count: usize) -> Vec<f64> {
        let wanted = Pace { speed, arrivals }.wanted(count, Some(100.0)).unwrap();
        wanted.map(|arrival| arrival.offset.as_secs_f64()).collect()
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
        assert!((up[250] - 5.0).abs() < 1e-6);
        assert!((up[999] - 9.995).abs() < 1e-3);

        let down = seconds(Speed::Ramp { from: 200.0, to: 0.0 }, Arrivals::Even, 1000);
        assert!((down[750] - 5.0).abs() < 1e-6);
    }

    fn poisson_times(seed: u64) -> Vec<f64> {
        seconds(Speed::Rate(100.0), Arrivals::Poisson { seed }, 10_000)
    }

    #[test]
    fn poisson_arrivals_follow_the_seed() {
        assert_eq!(poisson_times(1), poisson_times(1));
        assert_ne!(poisson_times(1), poisson_times(2));
    }

    #[test]
    fn poisson_arrivals_have_exponential_gaps() {
        let times = poisson_times(1);
        assert!((times[9999] - 100.0).abs() < 3.0);
        let long_gaps = times.windows(2).filter(|pair| pair[1] - pair[0] > 0.01).count();
        assert!((3500..3850).contains(&long_gaps), "1/e of the gaps exceed the mean, not {long_gaps}");
    }

    #[test]
    fn a_pace_that_never_ends_is_refused() {
        assert!(Pace { speed: Speed::Rate(1e-6), arrivals: Arrivals::Even }.wanted(1000, None).is_err());
    }

    #[test]
    fn every_rate_that_is_accepted_gives_times_in_order() {
        let rates = [0.0, 1e-7, 1.0, 1e18, 1e160, f64::MAX];
        let ramps = rates.iter().flat_map(|&from| rates.map(|to| Speed::Ramp { from, to }));

        for speed in ramps.chain(rates.map(Speed::Rate)) {
            for arrivals in [Arrivals::Even, Arrivals::Poisson { seed: 1 }] {
                let pace = Pace { speed: speed.clone(), arrivals };
                let Ok(wanted) = pace.wanted(3, None) else { continue };
                assert!(wanted.map(|arrival| arrival.offset).is_sorted(), "{speed:?}");
            }
        }
        assert_eq!(seconds(Speed::Rate(1e160), Arrivals::Even, 3), [0.0; 3]);
    }

    #[test]
    fn a_rate_must_be_a_positive_number() {
        for rate in [0.0, -1.0, f64::NAN, 1e-300] {
            assert!(check_rate("rate", rate).is_err(), "{rate}");
        }
    }

    #[test]
    fn listed_offsets_are_wanted_in_order_of_time_and_are_no_burst() {
        let offsets = [3, 1, 1, 7].map(Duration::from_secs);
        let wanted = Pace { speed: Speed::At(offsets.into()), ..Pace::default() }.wanted(4, Some(100.0)).unwrap();
        assert!(!wanted.is_burst());

        let arrivals: Vec<_> = wanted.map(|arrival| (arrival.offset.as_secs(), arrival.gap.as_secs())).collect();
        assert_eq!(arrivals, [(1, 0), (1, 1), (3, 1), (7, 1)]);
    }
}
