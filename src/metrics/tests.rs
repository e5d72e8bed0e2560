//! Tests of the recorder, from clocks to summaries.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;

fn ms(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

/// The one metric that these tests record, `m.x`.
fn metric(metrics: &mut Metrics) -> MetricId {
    metrics.metric(MetricKey::state("m", "x"))
}

fn begin(metrics: &mut Metrics, scope: Scope, start: u64) -> Cause {
    let metric = metric(metrics);
    let cause = Cause { scope, start: ms(start), gap: ms(10), ..Cause::default() };
    metrics.begin(metric, cause);
    cause
}

fn sample(metrics: &mut Metrics, scope: Scope, start: u64, end: End) {
    let metric = metric(metrics);
    let cause = begin(metrics, scope, start);
    metrics.end(metric, cause, end);
}

/// Records `count` samples of 2 ms, 10 ms apart.
fn ramp(metrics: &mut Metrics, scope: Scope, from: u64, count: u64) {
    for start in (0..count).map(|n| from + n * 10) {
        sample(metrics, scope, start, End::Reached(ms(start + 2)));
    }
}

fn summaries(metrics: &Metrics) -> Summaries {
    metrics.snapshot(ms(100_000)).summaries()
}

#[test]
fn a_sample_counts_in_its_phase_the_enclosing_ones_and_the_whole() {
    let mut metrics = Metrics::default();
    let outer = metrics.scopes.begin_phase(None, "outer");
    let inner = metrics.scopes.begin_phase(Some(outer), "inner");
    let again = metrics.scopes.begin_phase(Some(inner), "outer");
    ramp(&mut metrics, Scope::default(), 0, 1);
    ramp(&mut metrics, outer, 100, 2);
    ramp(&mut metrics, inner, 200, 4);
    ramp(&mut metrics, again, 300, 8);

    let counts: Vec<_> = summaries(&metrics).into_iter().map(|(name, it)| (name.to_string(), it.count)).collect();
    assert_eq!(counts, [("inner/m.x".into(), 12), ("m.x".into(), 15), ("outer/m.x".into(), 14)]);
}

#[test]
fn a_rate_counts_the_pauses_in_a_phase_but_not_those_between_phases() {
    let mut metrics = Metrics::default();
    let paused = metrics.scopes.begin_phase(None, "paused");
    ramp(&mut metrics, paused, 0, 50);
    ramp(&mut metrics, paused, 9_500, 50);
    for from in [20_000, 40_000, 40_000] {
        let steady = metrics.scopes.begin_phase(None, "steady");
        ramp(&mut metrics, steady, from, 100);
    }

    let rates = ["paused/m.x", "steady/m.x", "m.x"].map(|name| summaries(&metrics)[name].rate);
    assert_eq!(rates, [10.0, 150.0, 33.33]);
}

#[test]
fn a_rate_goes_on_to_the_end_of_its_phase_while_clocks_run() {
    let mut metrics = Metrics::default();
    let phase = metrics.scopes.begin_phase(None, "p");
    ramp(&mut metrics, phase, 0, 100);
    let metric = metric(&mut metrics);
    let cause = begin(&mut metrics, phase, 0);
    assert_eq!(summaries(&metrics)["m.x"].rate, 1.0);

    metrics.scopes.end(phase, ms(10_000));
    assert_eq!(summaries(&metrics)["m.x"].rate, 10.0);

    metrics.end(metric, cause, End::Abandoned(ms(4_000)));
    assert_eq!(summaries(&metrics)["m.x"].rate, 25.0);
}

#[test]
fn a_clock_that_is_given_up_after_its_phase_does_not_stretch_the_rate() {
    let mut metrics = Metrics::default();
    let phase = metrics.scopes.begin_phase(None, "p");
    ramp(&mut metrics, phase, 0, 100);
    metrics.scopes.end(phase, ms(2_000));
    sample(&mut metrics, phase, 0, End::Abandoned(ms(60_000)));
    assert_eq!(summaries(&metrics)["m.x"].rate, 50.0);
}

#[test]
fn phases_of_one_sample_each_have_the_rate_of_their_loop() {
    let mut metrics = Metrics::default();
    for from in (0..11).map(|step| step * 199) {
        let phase = metrics.scopes.begin_phase(None, "step");
        ramp(&mut metrics, phase, from, 1);
    }
    assert_eq!(["m.x", "step/m.x"].map(|name| summaries(&metrics)[name].rate), [5.5; 2]);
}

#[test]
fn one_sample_has_no_rate() {
    let mut metrics = Metrics::default();
    ramp(&mut metrics, Scope::default(), 0, 1);
    assert_eq!(summaries(&metrics)["m.x"].known_rate(), None);
}

#[test]
fn a_slow_rate_keeps_three_digits() {
    let mut metrics = Metrics::default();
    ramp(&mut metrics, Scope::default(), 0, 1);
    ramp(&mut metrics, Scope::default(), 599_990, 1);
    assert_eq!(summaries(&metrics)["m.x"].known_rate(), Some(0.00333));
}

#[test]
fn errors_and_unfinished_objects_rank_above_every_finished_one() {
    for end in [End::Failed(ms(1)), End::Abandoned(ms(1))] {
        let mut metrics = Metrics::default();
        ramp(&mut metrics, Scope::default(), 0, 99);
        sample(&mut metrics, Scope::default(), 0, end);

        let summary = &summaries(&metrics)["m.x"];
        let figure = |name: &str| name.parse::<Statistic>().unwrap().of(summary);
        assert_eq!(["min", "p95", "p99"].map(figure), [Some(2.0); 3], "{end:?}");
        assert_eq!(["p99.01", "p999", "max", "mean"].map(figure), [None; 4], "{end:?}");
        assert_eq!(summary.at_least_ms, Some(2.0), "{end:?}");
    }
}

/// Records a phase of `count` clocks with growing latencies, of which one in 50 fails.
fn uneven_phase(metrics: &mut Metrics, from: u64, count: u64) {
    let phase = metrics.scopes.begin_phase(None, "p");
    for n in 0..count {
        let start = from + n * 10;
        sample(metrics, phase, start, End::of(n % 50 != 7, ms(start + n * n)));
    }
}

#[test]
fn merged_snapshots_equal_that_of_one_recorder() {
    let mut first = Metrics::default();
    uneven_phase(&mut first, 0, 70);
    let mut second = Metrics::default();
    uneven_phase(&mut second, 300, 200);

    let mut both = Metrics::default();
    uneven_phase(&mut both, 0, 70);
    uneven_phase(&mut both, 300, 200);

    let merged = first.snapshot(ms(100_000)).merge(second.snapshot(ms(100_000)));
    assert_eq!(merged.summaries(), summaries(&both));
}

#[test]
fn clocks_that_did_not_wait_rank_below_those_that_did() {
    let mut metrics = Metrics::default();
    ramp(&mut metrics, Scope::default(), 0, 100);
    let metric = metric(&mut metrics);
    for _ in 0..10 {
        metrics.note_wait(metric, Cause::default(), Queue::Kubelet, ms(1));
    }

    let snapshot = metrics.snapshot(ms(0));
    let (_, series) = snapshot.series().next().unwrap();
    let waited = [Percentile::P90, Percentile::P99].map(|percentile| series.waited_ms(Queue::Kubelet, percentile));
    assert_eq!(waited, [None, Some(1.0)]);
}

/// Most runs follow each other. Some overlap, nest, leave a clock running, or start one long after their end.
#[test]
fn the_figures_at_the_end_of_a_phase_are_those_of_a_full_snapshot() {
    for seed in 0..20 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let mut metrics = Metrics::default();
        let mut scopes = Vec::new();
        let mut running = Vec::new();

        for start in (1..150).map(|round| round * 100) {
            let run = metrics.scopes.begin_phase(None, "round");
            scopes.push(run);
            let any = scopes[random.random_range(0..scopes.len())];
            let mut rarely = || random.random_bool(0.03);

            let parent = if rarely() { any } else { run };
            let inner = metrics.scopes.begin_phase(Some(parent), if rarely() { "round" } else { "step" });
            if rarely() {
                running.push(begin(&mut metrics, any, start));
            }
            if let Some(cause) = running.pop_if(|_| start % 700 == 0) {
                let metric = metric(&mut metrics);
                metrics.end(metric, cause, End::Reached(ms(start)));
            }
            let from = if rarely() { start / 3 } else { start };
            ramp(&mut metrics, inner, from, random.random_range(0..14));

            for (scope, name) in [(inner, "step"), (run, "round")] {
                metrics.scopes.end(scope, ms(start + 99));
                let key = format!("{name}/m.x");
                let of_phase = metrics.snapshot_of_phase(name, ms(start + 99)).summaries().remove(&*key);
                assert_eq!(of_phase, metrics.snapshot(ms(start + 99)).summaries().remove(&*key), "{seed} {start}");
            }
        }
    }
}
