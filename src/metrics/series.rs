//! The samples of one metric in one phase.

use std::{collections::BTreeMap, time::Duration};

use hdrhistogram::Histogram;

use super::{Cause, SpanId, Summary, summary};

/// A call returns without waiting out its last request's place, so a long one would be time that never passed.
const LONGEST_PLACE: Duration = Duration::from_secs(1);

/// Latencies in microseconds, to three significant digits, with exact extremes and sum.
pub(crate) struct Latencies {
    histogram: Histogram<u64>,
    min: u64,
    max: u64,
    sum: u128,
}

impl Default for Latencies {
    fn default() -> Self {
        let histogram = Histogram::new(3).expect("three digits are within the histogram's range");
        Self { histogram, min: u64::MAX, max: 0, sum: 0 }
    }
}

impl Latencies {
    pub fn record(&mut self, latency: Duration) {
        let micros = latency.as_micros() as u64;
        self.histogram.record(micros).expect("the histogram grows to fit any latency");
        (self.min, self.max) = (self.min.min(micros), self.max.max(micros));
        self.sum += u128::from(micros);
    }

    fn absorb(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("the histogram grows to fit any latency");
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        self.sum += other.sum;
    }

    pub fn count(&self) -> u64 {
        self.histogram.len()
    }

    /// The nearest-rank quantile in milliseconds, with `unfinished` more samples above all of these.
    pub fn quantile_ms(&self, per_mille: u64, unfinished: u64) -> Option<f64> {
        let rank = ((self.count() + unfinished) * per_mille).div_ceil(1000).max(1);
        let mut below = 0;
        let bucket = self.histogram.iter_recorded().find(|bucket| {
            below += bucket.count_at_value();
            below >= rank
        })?;
        let micros = if rank == 1 { self.min } else { bucket.value_iterated_to().min(self.max) };
        Some(micros as f64 / 1e3)
    }
}

#[derive(Default)]
struct Spans(BTreeMap<SpanId, (Duration, Duration)>);

impl Spans {
    fn cover(&mut self, span: SpanId, from: Duration, to: Duration) {
        let (first, last) = self.0.entry(span).or_insert((from, to));
        (*first, *last) = (from.min(*first), to.max(*last));
    }

    fn absorb(&mut self, other: &Self) {
        other.0.iter().for_each(|(span, (from, to))| self.cover(*span, *from, *to));
    }

    /// `count` over the time that any span covers.
    fn rate(&self, count: u64) -> f64 {
        let mut spans: Vec<_> = self.0.values().copied().collect();
        spans.sort();
        let (mut busy, mut reached) = (Duration::ZERO, Duration::ZERO);
        for (from, to) in spans {
            busy += to.saturating_sub(from.max(reached));
            reached = reached.max(to);
        }
        if busy.is_zero() { 0.0 } else { (count as f64 / busy.as_secs_f64() * 100.0).round() / 100.0 }
    }
}

#[derive(Default)]
pub(super) struct Series {
    begun: u64,
    errors: u64,
    latencies: Latencies,
    /// From each stretch's first cause to its last completion.
    spans: Spans,
    /// The same, up to the last cause.
    offers: Spans,
    /// Clocks that followed no schedule.
    unplanned: u64,
}

impl Series {
    pub fn begin(&mut self, cause: Cause) {
        self.begun += 1;
        self.unplanned += u64::from(cause.gap.is_zero());
        self.spans.cover(cause.scope.span, cause.start, Duration::ZERO);
        self.offers.cover(cause.scope.span, cause.start, cause.start + cause.gap.min(LONGEST_PLACE));
    }

    pub fn finish(&mut self, cause: Cause, at: Duration) {
        self.latencies.record(at.saturating_sub(cause.start));
        self.end(cause, at);
    }

    pub fn fail(&mut self, cause: Cause, at: Duration) {
        self.errors += 1;
        self.end(cause, at);
    }

    pub fn withdraw(&mut self) {
        self.begun -= 1;
    }

    /// A request holds its whole place in the ramp, or ten requests at 5 a second would read 5.6.
    fn end(&mut self, cause: Cause, at: Duration) {
        self.spans.cover(cause.scope.span, cause.start, at.max(cause.start + cause.gap.min(LONGEST_PLACE)));
    }

    pub fn is_empty(&self) -> bool {
        self.begun == 0
    }

    pub fn unfinished(&self) -> u64 {
        self.begun - self.errors - self.latencies.count()
    }

    pub fn absorb(&mut self, other: &Self) {
        self.begun += other.begun;
        self.errors += other.errors;
        self.latencies.absorb(&other.latencies);
        self.unplanned += other.unplanned;
        self.spans.absorb(&other.spans);
        self.offers.absorb(&other.offers);
    }

    pub fn summary(&self) -> Summary {
        let (count, unfinished) = (self.latencies.count(), self.unfinished());
        let quantile = |per_mille| self.latencies.quantile_ms(per_mille, unfinished);
        Summary {
            count,
            errors: self.errors,
            unfinished,
            rate: self.spans.rate(count),
            offered_rate: (self.unplanned == 0).then(|| self.offers.rate(self.begun)),
            min_ms: quantile(0),
            mean_ms: (count > 0 && unfinished == 0).then(|| (self.latencies.sum / u128::from(count)) as f64 / 1e3),
            p50_ms: quantile(500),
            p90_ms: quantile(900),
            p99_ms: quantile(990),
            p999_ms: quantile(999),
            max_ms: quantile(1000),
            at_least_ms: self.latencies.quantile_ms(1000, 0).filter(|_| unfinished > 0),
            histogram: summary::encode(&self.latencies.histogram),
        }
    }
}
