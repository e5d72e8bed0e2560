//! Takes the starts and ends of clocks, and gives snapshots of them.

use std::{
    collections::{BTreeMap, HashMap},
    fmt::Display,
    sync::Arc,
    time::Duration,
};

use super::{
    Cause, End, MetricId, MetricKey, MetricName, Queue, Scope, Scopes, Second, Series, Snapshot, SplitId, Splits,
    Timing, scope::PhaseId, timeline::Timeline, timings::Timings, window::Window, windows::Windows,
};

/// All that is known of one metric.
struct Metric {
    key: MetricKey,
    /// The samples of the whole scenario, under `None`, and those of each phase. Its runs share one histogram.
    series: BTreeMap<Option<PhaseId>, Series>,
    /// The time that rates are taken over.
    windows: Windows,
    timeline: Timeline,
    /// The metrics that this one is split into.
    splits: BTreeMap<SplitId, MetricId>,
}

/// The recorder of all metrics of a run.
#[derive(Default)]
pub(crate) struct Metrics {
    pub scopes: Scopes,
    metrics: Vec<Metric>,
    ids: HashMap<MetricKey, MetricId>,
    timings: Option<Timings>,
    splits: Option<Splits>,
    running: u64,
}

impl Metrics {
    /// Returns the metric's id, and registers the metric if it is new.
    pub fn metric(&mut self, key: MetricKey) -> MetricId {
        if let Some(known) = self.ids.get(&key) {
            return *known;
        }

        let id = MetricId(self.metrics.len());
        self.metrics.push(Metric::new(key.clone()));
        self.ids.insert(key, id);
        id
    }

    /// Starts a clock. It counts as unfinished until it is reached or has failed.
    pub fn begin(&mut self, id: MetricId, cause: Cause) {
        self.running += 1;

        for id in self.with_split(id, cause) {
            self.in_each_series(id, cause.scope, |series| {
                series.begun += 1;
                series.unplanned += u64::from(cause.gap.is_zero());
            });

            let metric = &mut self.metrics[id.0];
            metric.windows.cover(cause.scope, Window::of(cause), &self.scopes);
            metric.timeline.at(cause.start).started += 1;
        }

        if let Some(timings) = &mut self.timings {
            timings.set(id, cause, None);
        }
    }

    /// Stops a clock that has begun.
    pub fn end(&mut self, id: MetricId, cause: Cause, end: End) {
        self.running -= 1;

        for id in self.with_split(id, cause) {
            self.end_in(id, cause, end);
        }

        if let Some(timings) = &mut self.timings {
            timings.set(id, cause, Some(end));
        }
    }

    fn end_in(&mut self, id: MetricId, cause: Cause, end: End) {
        if let Some(window) = self.metrics[id.0].windows.get_mut(cause.scope, &self.scopes) {
            window.stop_clock(end);
        }

        match end {
            End::Reached(at) => {
                let latency = at.saturating_sub(cause.start);
                self.in_each_series(id, cause.scope, |series| series.latencies.record(latency));
                self.metrics[id.0].timeline.finish(at, latency);
            }
            End::Failed(at) => {
                self.in_each_series(id, cause.scope, |series| series.errors += 1);
                self.metrics[id.0].timeline.at(at).errors += 1;
            }
            End::Abandoned(at) => self.metrics[id.0].timeline.at(at).abandoned += 1,
        }
    }

    /// Extends the time over which a running clock's rate is taken, so that it includes `time`.
    pub fn widen(&mut self, id: MetricId, cause: Cause, time: Duration) {
        for id in self.with_split(id, cause) {
            if let Some(window) = self.metrics[id.0].windows.get_mut(cause.scope, &self.scopes) {
                window.include(time);
            }
        }
    }

    /// Notes how much of a clock's time passed in one of kwok-sim's own queues. Call it at most once for each clock.
    pub fn note_wait(&mut self, id: MetricId, cause: Cause, queue: Queue, wait: Duration) {
        if wait.is_zero() {
            return;
        }
        for id in self.with_split(id, cause) {
            self.in_each_series(id, cause.scope, |series| series.record_wait(queue, wait));
        }
    }

    /// The metrics in which a clock counts: its own, and its object's split of that.
    fn with_split(&mut self, id: MetricId, cause: Cause) -> impl Iterator<Item = MetricId> + use<> {
        let split = cause.split.and_then(|split| self.split_of(id, split));
        std::iter::once(id).chain(split)
    }

    fn split_of(&mut self, id: MetricId, split: SplitId) -> Option<MetricId> {
        let whole = &self.metrics[id.0];
        if let Some(known) = whole.splits.get(&split) {
            return Some(*known);
        }

        let selector = self.splits.as_ref()?.selector(split);
        let new = self.metric(MetricKey::Split { whole: Arc::new(whole.key.clone()), selector });
        self.metrics[id.0].splits.insert(split, new);
        Some(new)
    }

    /// From now on, each metric also exists for each value of this label.
    pub fn split_by(&mut self, label: Arc<str>) {
        self.splits = Some(Splits::new(label));
    }

    pub fn split_id(&mut self, value: &Arc<str>) -> Option<SplitId> {
        self.splits.as_mut()?.id_of(value)
    }

    pub fn splits(&self) -> Option<&Splits> {
        self.splits.as_ref()
    }

    /// A clock counts once in the whole scenario, and once under each name among the phases around it.
    fn in_each_series(&mut self, id: MetricId, scope: Scope, count: impl Fn(&mut Series)) {
        for phase in self.scopes.around(scope).iter().copied().map(Some).chain([None]) {
            count(self.metrics[id.0].series.entry(phase).or_default());
        }
    }

    /// A metric's p99 in the last second in which it had samples.
    pub fn latest_p99_ms(&self, key: &MetricKey) -> Option<f64> {
        self.metrics[self.ids.get(key)?.0].timeline.latest_p99_ms()
    }

    /// How many clocks have begun and not stopped.
    pub fn running(&self) -> u64 {
        self.running
    }

    pub fn snapshot(&self, now: Duration) -> Snapshot {
        let parts = self.metrics.iter().map(|metric| metric.snapshot(&self.scopes, now));
        parts.fold(Snapshot::default(), Snapshot::merge)
    }

    pub fn snapshot_of_phase(&mut self, name: &str, now: Duration) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let Some(phase) = self.scopes.phase_named(name) else { return snapshot };

        for metric in &mut self.metrics {
            let Some(samples) = metric.series.get(&Some(phase)) else { continue };
            let series = snapshot.series_mut(MetricName::new(Some(name), metric.key.clone()));
            series.merge(samples);
            series.times.merge(&metric.windows.of_phase(phase, &self.scopes, now));
        }
        snapshot
    }

    /// Each metric second by second, under its bare name.
    pub fn timelines(&self) -> BTreeMap<String, Vec<Second>> {
        let used = self.metrics.iter().filter(|metric| !metric.series.is_empty());
        used.map(|metric| (metric.key.to_string(), metric.timeline.seconds())).collect()
    }

    /// Turns on the per-object timings, whose memory grows with the run.
    pub fn keep_timings(&mut self) {
        self.timings = Some(Timings::default());
    }

    /// Names the object that a cause is about, if timings are kept. `split` is its value of the label to split by.
    pub fn about(&mut self, object: &dyn Display, split: Option<&Arc<str>>, cause: Cause) -> Cause {
        let object = self.timings.as_mut().map(|timings| timings.add_object(object));
        let split = split.and_then(|value| self.split_id(value));
        Cause { object, split, ..cause }
    }

    pub fn timings(&self) -> Option<Vec<Timing>> {
        let timings = self.timings.as_ref()?;
        Some(timings.rows(&self.scopes, |id| self.metrics[id.0].key.to_string()))
    }
}

impl Metric {
    fn new(key: MetricKey) -> Self {
        Self {
            key,
            series: BTreeMap::new(),
            windows: Windows::default(),
            timeline: Timeline::default(),
            splits: BTreeMap::new(),
        }
    }

    fn snapshot(&self, scopes: &Scopes, now: Duration) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let name = |phase: Option<PhaseId>| MetricName::new(phase.map(|phase| scopes.name_of(phase)), self.key.clone());

        for (phase, series) in &self.series {
            snapshot.series_mut(name(*phase)).merge(series);
        }

        // A phase adds up the windows of its runs, and the whole scenario adds up those of the outermost scopes.
        for (scope, window) in self.windows.all(scopes, now) {
            let phase = scopes.phase_of(scope);
            if phase.is_some() {
                snapshot.series_mut(name(phase)).times.add(window);
            }
            if scopes.is_outermost(scope) {
                snapshot.series_mut(name(None)).times.add(window);
            }
        }
        snapshot
    }
}
