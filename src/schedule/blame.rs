//! Tells a backlog that a slow server caused from one that our own limit on requests in flight caused.
//!
//! A server that is short of capacity answers more slowly than it can. If it answers at its usual speed and
//! requests still queue for a slot, then more slots would have done more.

use std::time::Duration;

/// An answer that takes up to this many times as long as under light load came at the usual speed.
const USUAL_FACTOR: f64 = 2.0;
/// A request that is sent beside fewer others than this shows the server under light load.
const LIGHT_LOAD: usize = 8;

/// Learns how fast a server answers under light load. It takes the geometric mean, which a stall hardly moves.
#[derive(Clone, Copy, Default)]
pub(crate) struct UsualSpeed {
    sum_of_logarithms: f64,
    samples: u32,
}

impl UsualSpeed {
    /// Says whether an answer came at the usual speed, and learns from it if the load was light.
    ///
    /// `held` is how long the request held its slot. `others_in_flight` is counted when it was sent.
    pub fn judge(&mut self, held: Duration, others_in_flight: usize) -> bool {
        let logarithm = held.max(Duration::from_micros(1)).as_secs_f64().ln();
        let is_first = self.samples == 0;
        let is_usual = is_first || logarithm <= self.mean_logarithm() + USUAL_FACTOR.ln();

        if is_first || others_in_flight < LIGHT_LOAD {
            self.sum_of_logarithms += logarithm;
            self.samples = self.samples.saturating_add(1);
        }
        is_usual
    }

    fn mean_logarithm(&self) -> f64 {
        self.sum_of_logarithms / f64::from(self.samples)
    }
}

/// How far behind a queue is, and how much of that our own limit caused.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    length: Duration,
    own_part: Duration,
}

impl Backlog {
    /// Records that the next request in the queue has waited for `length`, and returns our part of that wait.
    ///
    /// Growth is charged to whoever caused it. While the backlog drains, both parts shrink in proportion.
    pub fn advance(&mut self, length: Duration, is_growth_ours: bool) -> Duration {
        if length < self.length {
            self.own_part = self.own_part.mul_f64(length.div_duration_f64(self.length));
        } else if is_growth_ours {
            self.own_part += length - self.length;
        }

        self.length = length;
        self.own_part
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after_jittery_light_load() -> UsualSpeed {
        let mut speed = UsualSpeed::default();
        for (others, millis) in [90, 10, 200, 150, 120, 180, 60, 170].into_iter().enumerate() {
            speed.judge(Duration::from_millis(millis), others);
        }
        speed
    }

    #[test]
    fn jitter_is_usual() {
        assert!(after_jittery_light_load().judge(Duration::from_millis(170), 63));
    }

    #[test]
    fn a_server_that_slows_under_load_never_becomes_usual() {
        let mut speed = after_jittery_light_load();
        for answer in 0..1000 {
            assert!(!speed.judge(Duration::from_millis(900), 63), "answer {answer}");
        }
    }

    #[test]
    fn a_backlog_keeps_its_shares_while_it_drains() {
        let mut backlog = Backlog::default();
        let steps = [(100, true), (400, false), (200, true), (0, true), (50, false)];
        let own_parts =
            steps.map(|(length, is_ours)| backlog.advance(Duration::from_millis(length), is_ours).as_millis());
        assert_eq!(own_parts, [100, 100, 50, 0, 0]);
    }
}
