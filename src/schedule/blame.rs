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
    /// Takes how long a request held its slot and how many others were in flight when it was sent.
    /// Says whether that time was usual.
    pub fn judge(&mut self, held: Duration, others_in_flight: usize) -> bool {
        let logarithm = held.max(Duration::from_micros(1)).as_secs_f64().ln();
        let is_usual =
            self.samples == 0 || logarithm <= self.sum_of_logarithms / f64::from(self.samples) + USUAL_FACTOR.ln();

        if others_in_flight < LIGHT_LOAD || self.samples == 0 {
            self.sum_of_logarithms += logarithm;
            self.samples = self.samples.saturating_add(1);
        }
        is_usual
    }
}

/// How far behind a queue is, and how much of that is our own doing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    length: Duration,
    own_part: Duration,
}

impl Backlog {
    /// The next in the queue has waited for `length`. Returns the part of that which is ours.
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

    #[test]
    fn jitter_is_usual_and_a_server_that_slows_under_load_is_not() {
        let mut speed = UsualSpeed::default();
        let mut judge = |millis, others| speed.judge(Duration::from_millis(millis), others);
        for (others, millis) in [90, 10, 200, 150, 120, 180, 60, 170].into_iter().enumerate() {
            judge(millis, others);
        }

        assert!(judge(170, 63));
        assert!((0..1000).all(|_| !judge(900, 63)));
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
