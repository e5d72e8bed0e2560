//! How fast a backlog may drain.

use std::time::Duration;

/// Spaces requests by their planned distance over a factor, and never ahead of the plan.
#[derive(Clone, Copy)]
pub(crate) struct CatchUp {
    factor: f64,
    previous: Option<Duration>,
}

impl CatchUp {
    pub fn new(factor: f64) -> Self {
        Self { factor, previous: None }
    }

    /// When a request may go that could go at `earliest` and was planned `distance` after the previous one.
    pub fn admit(&mut self, earliest: Duration, distance: Duration) -> Duration {
        let at = self.previous.map_or(earliest, |previous| earliest.max(previous + distance.div_f64(self.factor)));
        self.previous = Some(at);
        at
    }

    /// The request that was last admitted had to wait until `at` after all.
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
