//! Says whose limit it was, if a call went more slowly than it was meant to.

use std::time::Duration;

use super::{Limits, Requests, pacer::Plan};
use crate::{
    context::Audit,
    input::duration,
    metrics::{Latencies, Percentile},
};

/// A call that ends later than planned by this time, and by this share of its length, gets a warning.
const NOTABLE_DELAY: Duration = Duration::from_millis(500);
const NOTABLE_SHARE: f64 = 0.05;

/// A burst that waited this long for its next writes, and for this share of its time, ran at the script's speed.
const NOTABLE_STARVING: Duration = Duration::from_millis(100);
const STARVING_SHARE: f64 = 1.0 / 3.0;

/// A burst says something about its limit only if it filled every slot this many times.
const FEWEST_ROUNDS: usize = 3;
/// A server that keeps up answers nine requests in ten within this factor of its fastest answer.
const UNLOADED_SPREAD: f64 = 1.5;
/// Faster answers are too close to the clock's noise for their spread to tell anything.
const FASTEST_TO_JUDGE_MS: f64 = 5.0;

/// What the dispatcher noticed while it sent one call.
pub(super) struct Observations {
    start: Duration,
    has_own_pace: bool,
    /// The plan of the last write. A closed loop has none.
    pub last: Option<Plan>,
    /// How long the dispatcher waited for the script to prepare the next writes.
    pub starved: Duration,
}

impl Observations {
    pub fn new(start: Duration, has_own_pace: bool) -> Self {
        Self { start, has_own_pace, last: None, starved: Duration::ZERO }
    }

    pub fn is_large_burst(count: usize, limits: &Limits) -> bool {
        count >= FEWEST_ROUNDS * limits.concurrency
    }

    /// Tells the audit what held the call back, if anything. `holds` are the times that a large burst's writes took.
    pub fn explain(&self, label: &str, holds: Option<&Latencies>, requests: &Requests) {
        let Requests { context, limits, .. } = requests;
        let length = context.clock.now() - self.start;

        if let Some(last) = self.last {
            self.explain_delay(label, last, limits, &context.audit);
        } else if self.starved > NOTABLE_STARVING.max(length.mul_f64(STARVING_SHARE)) {
            context.audit.doubt(format!(
                "{label}: the burst waited {} of its {} for the script to make its objects, \
                 so its rate is that of the params and the template, and not the server's",
                duration::show(self.starved),
                duration::show(length)
            ));
        } else if holds.is_some_and(is_unloaded) {
            context.audit.doubt(format!(
                "{label}: the server never slowed down, so the burst's rate is that of {} requests in flight: \
                 raise concurrency",
                limits.concurrency
            ));
        }
    }

    fn explain_delay(&self, label: &str, Plan { place, ready, slot_wait }: Plan, limits: &Limits, audit: &Audit) {
        if self.has_own_pace
            && let Some(delay) = self.notable_delay(place.due, place.wanted)
        {
            audit.warn(format!("{label}: the cap of qps stretched its pace by {}", duration::show(delay)));
        }

        let Some(delay) = self.notable_delay(ready, place.due) else { return };
        let culprit = if slot_wait > delay / 2 {
            format!("a concurrency of {} was too low for the offered rate", limits.concurrency)
        } else {
            format!("the cluster took less than the offered rate with {} in flight", limits.concurrency)
        };
        audit.warn(format!("{label}: {culprit}, and the last request went {} after its time", duration::show(delay)));
    }

    fn notable_delay(&self, actual: Duration, planned: Duration) -> Option<Duration> {
        let delay = actual.saturating_sub(planned);
        let planned_length = planned.saturating_sub(self.start);

        let tolerated = NOTABLE_DELAY.max(planned_length.mul_f64(NOTABLE_SHARE));
        (delay > tolerated).then_some(delay)
    }
}

/// Whether the server answered a full set of slots about as fast as it ever answers.
fn is_unloaded(holds: &Latencies) -> bool {
    let Some(fastest) = holds.percentile_ms(Percentile::MIN) else { return false };
    let Some(p90) = holds.percentile_ms(Percentile::P90) else { return false };
    fastest >= FASTEST_TO_JUDGE_MS && p90 <= fastest * UNLOADED_SPREAD
}
