//! Latencies by name and phase. Nothing here reads a clock: times are counted from the run's start.

mod condition;
mod key;
mod series;
mod summary;
mod timeline;
mod timings;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

pub(crate) use condition::{Condition, Statistic};
pub(crate) use key::{MetricKey, MetricName, Verb};
pub(crate) use series::Latencies;
use series::Series;
pub(crate) use summary::{Summaries, Summary};
pub(crate) use timeline::Second;
use timeline::Timeline;
pub(crate) use timings::Timing;

/// A stack of nested phases. The default is outside all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct PhaseId(u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MetricId(u32);

/// One stretch of load, usually one call. The time between stretches is idle and counts in no rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SpanId(u32);

/// Where a sample belongs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    pub phase: PhaseId,
    pub span: SpanId,
}

/// The start of a sample's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Cause {
    pub scope: Scope,
    pub start: Duration,
    /// The planned distance to the next request: this request's share of the ramp.
    pub gap: Duration,
    /// Set by [`Metrics::about`].
    pub object: Option<u32>,
}

pub(crate) struct Metrics {
    keys: Vec<MetricKey>,
    /// The names in each stack, outermost first.
    phases: Vec<Vec<String>>,
    series: HashMap<(MetricId, PhaseId), Series>,
    timelines: HashMap<MetricId, Timeline>,
    timings: Option<timings::Timings>,
    spans: u32,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            phases: vec![Vec::new()],
            series: HashMap::new(),
            timelines: HashMap::new(),
            timings: None,
            spans: 0,
        }
    }
}

fn intern<T: PartialEq>(known: &mut Vec<T>, item: T) -> u32 {
    let index = known.iter().position(|other| *other == item).unwrap_or_else(|| {
        known.push(item);
        known.len() - 1
    });
    index as u32
}

impl Metrics {
    pub fn metric(&mut self, key: MetricKey) -> MetricId {
        MetricId(intern(&mut self.keys, key))
    }

    pub fn phase(&mut self, parent: PhaseId, name: &str) -> PhaseId {
        let mut stack = self.phases[parent.0 as usize].clone();
        stack.push(name.to_owned());
        PhaseId(intern(&mut self.phases, stack))
    }

    pub fn span(&mut self) -> SpanId {
        self.spans += 1;
        SpanId(self.spans)
    }

    /// A clock starts. It is unfinished until it is finished, failed or withdrawn.
    pub fn begin(&mut self, metric: MetricId, cause: Cause) {
        self.series(metric, cause).begin(cause);
        self.timelines.entry(metric).or_default().at(cause.start).started += 1;
        self.timings.iter_mut().for_each(|timings| timings.set(metric, cause, None));
    }

    pub fn finish(&mut self, metric: MetricId, cause: Cause, at: Duration) {
        self.series(metric, cause).finish(cause, at);
        self.timelines.entry(metric).or_default().finish(at, at.saturating_sub(cause.start));
        self.timings.iter_mut().for_each(|timings| timings.set(metric, cause, Some((true, at))));
    }

    pub fn fail(&mut self, metric: MetricId, cause: Cause, at: Duration) {
        self.series(metric, cause).fail(cause, at);
        self.timelines.entry(metric).or_default().at(at).errors += 1;
        self.timings.iter_mut().for_each(|timings| timings.set(metric, cause, Some((false, at))));
    }

    pub fn end(&mut self, metric: MetricId, cause: Cause, succeeded: bool, at: Duration) {
        if succeeded { self.finish(metric, cause, at) } else { self.fail(metric, cause, at) }
    }

    /// Takes back a clock for a state that the object turns out not to have.
    pub fn withdraw(&mut self, metric: MetricId, cause: Cause) {
        self.series(metric, cause).withdraw();
        self.timelines.entry(metric).or_default().at(cause.start).started -= 1;
        if let (Some(timings), Some(object)) = (&mut self.timings, cause.object) {
            timings.clocks.remove(&(cause.start, object as usize, metric.0));
        }
    }

    fn series(&mut self, metric: MetricId, cause: Cause) -> &mut Series {
        self.series.entry((metric, cause.scope.phase)).or_default()
    }

    /// How many clocks are running.
    pub fn unfinished(&self) -> u64 {
        self.series.values().map(Series::unfinished).sum()
    }

    /// The metrics of one phase, or of the whole scenario, by bare name.
    pub fn summaries(&self, phase: Option<&str>) -> Summaries {
        let mut merged: BTreeMap<&MetricKey, Series> = BTreeMap::new();
        for ((metric, stack), series) in &self.series {
            let stack = &self.phases[stack.0 as usize];
            if !series.is_empty() && phase.is_none_or(|phase| stack.iter().any(|name| name == phase)) {
                merged.entry(&self.keys[metric.0 as usize]).or_default().absorb(series);
            }
        }
        merged.into_iter().map(|(key, series)| (MetricName::new(None, key.clone()), series.summary())).collect()
    }

    /// Each metric second by second, under its bare name.
    pub fn timelines(&self) -> BTreeMap<String, Vec<Second>> {
        let all = self
            .timelines
            .iter()
            .map(|(metric, timeline)| (self.keys[metric.0 as usize].to_string(), timeline.seconds()));
        all.filter(|(_, seconds)| seconds.iter().any(|second| second.started > 0)).collect()
    }

    /// Every metric under its bare name, and as `<phase>/<name>`.
    pub fn all_summaries(&self) -> Summaries {
        let mut all = self.summaries(None);
        for phase in self.phases.iter().filter_map(|stack| stack.last()) {
            all.extend(
                self.summaries(Some(phase))
                    .into_iter()
                    .map(|(name, summary)| (MetricName::new(Some(phase), name.key().clone()), summary)),
            );
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// Records `count` samples of 2 ms, 10 ms apart, as one call.
    fn ramp(metrics: &mut Metrics, phase: PhaseId, from: u64, count: u64) {
        let (metric, span) = (metrics.metric(MetricKey::state("m", "x")), metrics.span());
        for n in 0..count {
            let cause = Cause { scope: Scope { phase, span }, start: ms(from + n * 10), gap: ms(10), object: None };
            metrics.begin(metric, cause);
            metrics.finish(metric, cause, cause.start + ms(2));
        }
    }

    #[test]
    fn a_sample_counts_in_its_phase_the_enclosing_ones_and_the_whole() {
        let mut metrics = Metrics::default();
        let outer = metrics.phase(PhaseId::default(), "outer");
        let inner = metrics.phase(outer, "inner");
        ramp(&mut metrics, PhaseId::default(), 0, 1);
        ramp(&mut metrics, outer, 100, 2);
        ramp(&mut metrics, inner, 200, 4);
        let counts: Vec<_> =
            metrics.all_summaries().into_iter().map(|(name, summary)| (name.to_string(), summary.count)).collect();
        assert_eq!(counts, [("inner/m.x".into(), 4), ("m.x".into(), 7), ("outer/m.x".into(), 6)]);
    }

    #[test]
    fn a_rate_leaves_out_idle_time_and_counts_overlap_once() {
        let mut metrics = Metrics::default();
        ramp(&mut metrics, PhaseId::default(), 0, 100);
        ramp(&mut metrics, PhaseId::default(), 60_000, 1);
        assert_eq!(metrics.summaries(None)["m.x"].rate, 100.0);
        ramp(&mut metrics, PhaseId::default(), 0, 100);
        assert_eq!(metrics.summaries(None)["m.x"].rate, 199.01);
    }

    #[test]
    fn an_unfinished_object_ranks_above_every_finished_one() {
        let mut metrics = Metrics::default();
        ramp(&mut metrics, PhaseId::default(), 0, 99);
        let metric = metrics.metric(MetricKey::state("m", "x"));
        metrics.begin(metric, Cause::default());
        let one_missing = metrics.summaries(None).remove("m.x").unwrap();
        assert_eq!((one_missing.unfinished, one_missing.p99_ms, one_missing.p999_ms), (1, Some(2.0), None));
        assert_eq!((one_missing.max_ms, one_missing.mean_ms), (None, None));
        metrics.begin(metric, Cause::default());
        assert_eq!(metrics.summaries(None)["m.x"].p99_ms, None);
    }
}
