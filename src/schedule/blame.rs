//! Tells a backlog that a slow server caused from one that our own limit on requests in flight caused.
//!
//! A server that is short of capacity answers more slowly than it can. If it answers at its usual speed and
//! requests still queue for a slot, then more slots would have done more.

use std::time::Duration;

/// An answer that takes up to this many times the fastest one came at the usual speed.
const USUAL_FACTOR: u32 = 2;

/// Learns how fast a server answers.
#[derive(Clone, Copy, Default)]
pub(crate) struct UsualSpeed {
    fastest: Option<Duration>,
}

impl UsualSpeed {
    /// Takes how long a request held its slot, and says whether that was usual.
    pub fn judge(&mut self, held: Duration) -> bool {
        let fastest = self.fastest.map_or(held, |fastest| fastest.min(held));
        self.fastest = Some(fastest);
        held <= fastest * USUAL_FACTOR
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
    fn a_backlog_keeps_its_shares_while_it_drains() {
        let mut backlog = Backlog::default();
        let steps = [(100, true), (400, false), (200, true), (0, true), (50, false)];
        let own_parts =
            steps.map(|(length, is_ours)| backlog.advance(Duration::from_millis(length), is_ours).as_millis());
        assert_eq!(own_parts, [100, 100, 50, 0, 0]);
    }
}
