//! Distributions as curves over nines.

use super::Point;
use crate::metrics::{Buckets, Recorded, Summary, decode_histogram};

const MOST_NINES: f64 = 4.0;
/// A curve takes this many steps from 0 to `MOST_NINES`.
const CURVE_STEPS: u32 = 80;

/// The steps along a curve, as far as there are samples enough. Two nines need 100 samples, and three need 1,000.
fn nines_within(samples: f64) -> impl Iterator<Item = f64> {
    let steps = (0..=CURVE_STEPS).map(|step| f64::from(step) * MOST_NINES / f64::from(CURVE_STEPS));
    steps.take_while(move |&nines| 10f64.powf(nines) <= samples)
}

/// Each step's nines, with the rank that it stands for among `total`.
fn ranks(total: u64) -> impl Iterator<Item = (f64, u64)> {
    let total = total as f64;
    nines_within(total).map(move |nines| (nines, (total * (1.0 - 10f64.powf(-nines))).ceil().max(1.0) as u64))
}

/// A metric's latency in milliseconds. It is empty if its histogram is damaged.
///
/// The curve ends where the samples are too few, or where the errors and unfinished objects begin.
pub(in crate::report) fn of_metric(summary: &Summary) -> Vec<Point> {
    if let Some(buckets) = &summary.buckets {
        return of_buckets(buckets);
    }
    let Some(micros) = decode_histogram(&summary.histogram) else { return Vec::new() };

    // The histogram holds only the clocks that finished, and all others rank above them.
    let finished = ranks(summary.total()).take_while(|(_, rank)| *rank <= summary.count);
    let latency_at = |rank: u64| micros.value_at_quantile((rank as f64 - 0.5) / summary.count as f64) as f64 / 1e3;
    finished.map(|(x, rank)| Point { x, y: latency_at(rank) }).collect()
}

pub(in crate::report) fn of_value(value: &Recorded) -> Vec<Point> {
    if let Some(buckets) = &value.buckets {
        return of_buckets(buckets);
    }
    ranks(value.samples.len() as u64).map(|(x, rank)| Point { x, y: value.samples[rank as usize - 1] }).collect()
}

fn of_buckets(buckets: &Buckets) -> Vec<Point> {
    let bound_at = |rank: u64| buckets.bounds.iter().find(|(_, so_far)| *so_far >= rank).map(|(bound, _)| *bound);
    ranks(buckets.count).map_while(|(x, rank)| Some(Point { x, y: bound_at(rank)? })).collect()
}
