//! Takes the starts and ends of clocks, and gives snapshots of them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt::Display,
    time::Duration,
};

use super::{
    Cause, End, MetricKey, MetricName, Queue, Scope, Scopes, Second, Series, Snapshot, Timing, scope::StackId,
    timeline::Timeline, timings::Timings, window::Window,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct MetricId(usize);

/// All that is known of one metric.
struct Metric {
    key: MetricKey,
    series: BTreeMap<StackId, Series>,
    windows: BTreeMap<Scope, Window>,
    timeline: Timeline,
}

#[derive(Default)]
pub(crate) struct Metrics {
    pub scopes: Scopes,
    metrics: Vec<Metric>,
    ids: HashMap<MetricKey, MetricId>,
    timings: Option<Timings>,
    running: u64,
}

impl Metrics {
    pub fn metric(&mut self, key: MetricKey) -> MetricId {
        *self.ids.entry(key).or_insert_with_key(|key| {
            let timeline = Timeline::default();
            self.metrics.push(Metric { key: key.clone(), series: BTreeMap::new(), windows: BTreeMap::new(), timeline });
            MetricId(self.metrics.len() - 1)
        })
    }

    /// A clock starts. It counts as unfinished until it is reached or has failed.
    pub fn begin(&mut self, id: MetricId, cause: Cause) {
        self.running += 1;

        let series = self.series(id, cause.scope);
        series.begun += 1;
        series.unplanned += u64::from(cause.gap.is_zero());

        let metric = &mut self.metrics[id.0];
        let window = Window::of(cause);
        metric.windows.entry(cause.scope).and_modify(|known| known.cover(window)).or_insert(window);
        metric.timeline.at(cause.start).started += 1;

        if let Some(timings) = &mut self.timings {
            timings.set(id, cause, None);
        }
    }

    /// Stops a clock that has begun.
    pub fn end(&mut self, id: MetricId, cause: Cause, end: End) {
        self.running -= 1;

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
            End::Abandoned(_) => {}
        }

        if let Some(timings) = &mut self.timings {
            timings.set(id, cause, Some(end));
        }
    }

    /// Makes the rate's window of a running clock include `time`.
    pub fn widen(&mut self, id: MetricId, cause: Cause, time: Duration) {
        if let Some(window) = self.metrics[id.0].windows.get_mut(&cause.scope) {
            window.include(time);
        }
    }

    /// Notes, once for a clock, how much of its time passed in a queue of ours.
    pub fn note_wait(&mut self, id: MetricId, cause: Cause, queue: Queue, wait: Duration) {
        if !wait.is_zero() {
            self.series(id, cause.scope).record_wait(queue, wait);
        }
    }

    fn series(&mut self, id: MetricId, scope: Scope) -> &mut Series {
        self.metrics[id.0].series.entry(self.scopes.stack_of(scope)).or_default()
    }

    /// How many clocks have begun and not stopped.
    pub fn running(&self) -> u64 {
        self.running
    }

    pub fn snapshot(&self, now: Duration) -> Snapshot {
        self.snapshot_where(now, |_| true)
    }

    pub fn snapshot_of_phase(&self, name: &str, now: Duration) -> Snapshot {
        self.snapshot_where(now, |phase| phase == Some(name))
    }

    /// `is_wanted` gets the name of a phase, or `None` for the whole scenario.
    fn snapshot_where(&self, now: Duration, is_wanted: impl Fn(Option<&str>) -> bool) -> Snapshot {
        let parts = self.metrics.iter().map(|metric| metric.snapshot(&self.scopes, now, &is_wanted));
        parts.fold(Snapshot::default(), Snapshot::merge)
    }

    /// Each metric second by second, under its bare name.
    pub fn timelines(&self) -> BTreeMap<String, Vec<Second>> {
        let used = self.metrics.iter().filter(|metric| !metric.series.is_empty());
        used.map(|metric| (metric.key.to_string(), metric.timeline.seconds())).collect()
    }

    pub fn keep_timings(&mut self) {
        self.timings = Some(Timings::default());
    }

    /// Names the object that a cause is about, if timings are kept.
    pub fn about(&mut self, object: &dyn Display, cause: Cause) -> Cause {
        Cause { object: self.timings.as_mut().map(|timings| timings.add_object(object)), ..cause }
    }

    pub fn timings(&self) -> Option<Vec<Timing>> {
        let timings = self.timings.as_ref()?;
        Some(timings.rows(&self.scopes, |id| self.metrics[id.0].key.to_string()))
    }
}

impl Metric {
    fn snapshot(&self, scopes: &Scopes, now: Duration, is_wanted: impl Fn(Option<&str>) -> bool) -> Snapshot {
        let mut snapshot = Snapshot::default();
        let name = |phase| MetricName::new(phase, self.key.clone());

        // A sample counts once in the whole, and once in each phase around it.
        for (stack, series) in &self.series {
            let phases = scopes.names(*stack).iter().map(|phase| Some(phase.as_str()));
            let wanted: BTreeSet<_> = phases.chain([None]).filter(|phase| is_wanted(*phase)).collect();
            for phase in wanted {
                snapshot.series_mut(name(phase)).merge(series);
            }
        }

        // A phase adds up the windows of its runs, and the whole adds up those of the outermost scopes.
        for (scope, window) in self.windows_with_inner_scopes(scopes, now) {
            let phase = scopes.phase_name(scope).map(Some);
            let whole = scopes.is_outermost(scope).then_some(None);
            for phase in phase.into_iter().chain(whole).filter(|phase| is_wanted(*phase)) {
                let series = snapshot.series_mut(name(phase));
                series.active.add(window.active);
                series.offered.add(window.offered);
            }
        }
        snapshot
    }

    fn windows_with_inner_scopes(&self, scopes: &Scopes, now: Duration) -> HashMap<Scope, Window> {
        let mut windows: HashMap<Scope, Window> = HashMap::new();
        for (own_scope, own_window) in &self.windows {
            let mut window = *own_window;
            for scope in scopes.lineage(*own_scope) {
                window = window.as_of(scopes.ended(scope), now);
                windows.entry(scope).and_modify(|known| known.cover(window)).or_insert(window);
            }
        }
        windows
    }
}
