//! Takes the starts and ends of clocks, and gives snapshots of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Display,
    sync::Arc,
    time::Duration,
};

use super::{
    Cause, End, MetricId, MetricKey, MetricName, Queue, Scope, Scopes, Second, Series, Snapshot, SplitId, Splits,
    Timing, scope::StackId, timeline::Timeline, timings::Timings, window::Window,
};

/// All that is known of one metric.
struct Metric {
    key: MetricKey,
    /// The samples, by the names of the phases around them. Runs of one phase share a histogram, to save memory.
    series: BTreeMap<StackId, Series>,
    /// The time that rates are taken over, which is kept for each scope.
    windows: BTreeMap<Scope, Window>,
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
            let series = self.series(id, cause.scope);
            series.begun += 1;
            series.unplanned += u64::from(cause.gap.is_zero());

            let metric = &mut self.metrics[id.0];
            let window = Window::of(cause);
            metric.windows.entry(cause.scope).and_modify(|known| known.cover(window)).or_insert(window);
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
        if let Some(window) = self.metrics[id.0].windows.get_mut(&cause.scope) {
            window.stop_clock(end);
        }

        match end {
            End::Reached(at) => {
                let latency = at.saturating_sub(cause.start);
                self.series(id, cause.scope).latencies.record(latency);
                self.metrics[id.0].timeline.finish(at, latency);
            }
            End::Failed(at) => {
                self.series(id, cause.scope).errors += 1;
                self.metrics[id.0].timeline.at(at).errors += 1;
            }
            End::Abandoned(at) => self.metrics[id.0].timeline.at(at).abandoned += 1,
        }
    }

    /// Extends the time over which a running clock's rate is taken, so that it includes `time`.
    pub fn widen(&mut self, id: MetricId, cause: Cause, time: Duration) {
        for id in self.with_split(id, cause) {
            if let Some(window) = self.metrics[id.0].windows.get_mut(&cause.scope) {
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
            self.series(id, cause.scope).record_wait(queue, wait);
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

    fn series(&mut self, id: MetricId, scope: Scope) -> &mut Series {
        self.metrics[id.0].series.entry(self.scopes.stack_of(scope)).or_default()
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
        self.snapshot_of(None, now)
    }

    pub fn snapshot_of_phase(&self, name: &str, now: Duration) -> Snapshot {
        self.snapshot_of(Some(name), now)
    }

    fn snapshot_of(&self, only_phase: Option<&str>, now: Duration) -> Snapshot {
        let parts = self.metrics.iter().map(|metric| metric.snapshot(&self.scopes, only_phase, now));
        parts.fold(Snapshot::default(), Snapshot::merge)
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
            windows: BTreeMap::new(),
            timeline: Timeline::default(),
            splits: BTreeMap::new(),
        }
    }

    fn snapshot(&self, scopes: &Scopes, only_phase: Option<&str>, now: Duration) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let name = |phase| MetricName::new(phase, self.key.clone());
        let is_wanted = |phase: Option<&str>| only_phase.is_none() || phase == only_phase;

        // Each phase ends with a snapshot of itself, which must not look at all the phases before it.
        let own_windows: Vec<(&Scope, &Window)> = match only_phase {
            Some(phase) => scopes.within(phase).iter().filter_map(|scope| self.windows.get_key_value(scope)).collect(),
            None => self.windows.iter().collect(),
        };
        let stacks: BTreeSet<StackId> = own_windows.iter().map(|(scope, _)| scopes.stack_of(**scope)).collect();

        // A sample counts once in the whole scenario, and once under each name among the phases around it.
        for (stack, series) in stacks.iter().filter_map(|stack| self.series.get_key_value(stack)) {
            let phases = scopes.names(*stack).iter().map(|phase| Some(phase.as_str()));
            let wanted: BTreeSet<_> = phases.chain([None]).filter(|phase| is_wanted(*phase)).collect();
            for phase in wanted {
                snapshot.series_mut(name(phase)).merge(series);
            }
        }

        // A phase adds up the windows of its runs, and the whole scenario adds up those of the outermost scopes.
        for (scope, window) in with_inner_scopes(&own_windows, scopes, now) {
            let phase = scopes.phase_name(scope);
            if phase.is_some() && is_wanted(phase) {
                snapshot.series_mut(name(phase)).add_window(window);
            }
            if scopes.is_outermost(scope) && is_wanted(None) {
                snapshot.series_mut(name(None)).add_window(window);
            }
        }
        snapshot
    }
}

/// The window of each scope, grown to cover those of the scopes inside it.
fn with_inner_scopes(own_windows: &[(&Scope, &Window)], scopes: &Scopes, now: Duration) -> BTreeMap<Scope, Window> {
    let mut windows: BTreeMap<Scope, Window> = BTreeMap::new();
    for (own_scope, own_window) in own_windows {
        let mut window = **own_window;
        for scope in scopes.lineage(**own_scope) {
            window = window.as_of(scopes.ended(scope), now);
            windows.entry(scope).and_modify(|known| known.cover(window)).or_insert(window);
        }
    }
    windows
}
