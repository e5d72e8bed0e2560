//! How fast a backlog may drain.

use std::time::Duration;

/// Lets late requests go at up to `factor` times their planned rate, and never ahead of the plan.
#[derive(Clone, Copy)]
pub(crate) struct CatchUp {
    factor: f64,
    /// When the previous request was let go.
    previous: Option<Duration>,
}

impl CatchUp {
    pub fn new(factor: f64) -> Self {
        Self { factor, previous: None }
    }

    /// Returns when the next request may go.
    ///
    /// The request is ready at `earliest`, and was planned `distance` after the previous one.
    pub fn admit(&mut self, earliest: Duration, distance: Duration) -> Duration {
        let at = match self.previous {
            Some(previous) => earliest.max(previous + distance.div_f64(self.factor)),
            None => earliest,
        };

        self.previous = Some(at);
        at
    }

    /// Records that the request that was last admitted could not go before `at`.
    pub fn held_until(&mut self, at: Duration) {
        self.previous = self.previous.max(Some(at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backlog_drains_at_the_factor_and_then_follows_the_plan() {
        let mut catch_up = CatchUp::new(2.0);
        let stall_ends = 40;
        let sent: Vec<u128> = (0..10)
            .map(|n| catch_up.admit(Duration::from_millis((n * 10).max(stall_ends)), Duration::from_millis(10)))
            .map(|at| at.as_millis())
            .collect();
        assert_eq!(sent, [40, 45, 50, 55, 60, 65, 70, 75, 80, 90]);
    }
}
