//! The clocks that run from a request to the states that follow from it.

use std::{sync::Arc, time::Duration};

use super::{NamedState, States};
use crate::{
    error::Result,
    input::suggest,
    metrics::{Cause, End, MetricId, MetricKey, Metrics, Queue},
};

/// The states of one kind, each with its metric.
pub(crate) struct Lifecycle {
    pub kind: String,
    states: Vec<TimedState>,
    /// The states that an object has to reach anew with each generation.
    pub(super) of_a_generation: States,
}

struct TimedState {
    name: String,
    bit: States,
    metric: MetricId,
}

impl Lifecycle {
    /// Registers a metric named `<kind>.<state>` for each state.
    pub fn new(kind: &str, states: Vec<NamedState>, of_a_generation: States, metrics: &mut Metrics) -> Arc<Self> {
        let mut timed = Vec::new();
        for NamedState { name, bit } in states {
            let metric = metrics.metric(MetricKey::state(kind, name));
            timed.push(TimedState { name: name.to_owned(), bit, metric });
        }

        Arc::new(Self { kind: kind.to_owned(), states: timed, of_a_generation })
    }

    /// The lifecycle of a kind of which no state is timed.
    pub fn untimed(kind: &str) -> Arc<Self> {
        Arc::new(Self { kind: kind.to_owned(), states: Vec::new(), of_a_generation: States::NONE })
    }

    pub fn state(&self, name: &str) -> Result<States> {
        if let Some(state) = self.states.iter().find(|state| state.name == name) {
            return Ok(state.bit);
        }

        let known = self.states.iter().map(|state| &state.name);
        Err(suggest::unknown(&format!("{} state", self.kind), name, known))
    }

    /// Those of `states` that this kind has.
    fn among(&self, states: States) -> States {
        let all = self.states.iter().fold(States::NONE, |all, state| all | state.bit);
        all & states
    }

    fn metrics(&self, states: States) -> impl Iterator<Item = MetricId> {
        self.states.iter().filter(move |state| states.has(state.bit)).map(|state| state.metric)
    }
}

/// The clocks of one request. Most objects have none running, and then this is one empty pointer.
#[derive(Default)]
pub(super) struct Clocks(Option<Box<Started>>);

struct Started {
    lifecycle: Arc<Lifecycle>,
    cause: Cause,
    running: States,
    /// States that may or may not follow from the request. They count in no metric until that is known.
    possible: States,
    /// How long the object has waited for the fake kubelet since the cause.
    kubelet_wait: Duration,
    /// How late stages have been played on it since.
    stage_wait: Duration,
}

impl Clocks {
    /// Clocks that do not run yet. If [`Self::confirm`] starts them, they count from the start of `cause`.
    pub fn possible(lifecycle: &Arc<Lifecycle>, states: States, cause: Cause) -> Self {
        let possible = lifecycle.among(states);
        if possible == States::NONE {
            return Self(None);
        }

        let lifecycle = lifecycle.clone();
        let [kubelet_wait, stage_wait] = [Duration::ZERO; 2];
        let started = Started { lifecycle, cause, running: States::NONE, possible, kubelet_wait, stage_wait };
        Self(Some(Box::new(started)))
    }

    /// Starts a clock for each of `states` that the kind has.
    pub fn start(lifecycle: &Arc<Lifecycle>, states: States, cause: Cause, metrics: &mut Metrics) -> Self {
        let mut clocks = Self::possible(lifecycle, states, cause);
        clocks.confirm(states, metrics);
        clocks
    }

    /// Starts the possible clocks among `states`.
    pub fn confirm(&mut self, states: States, metrics: &mut Metrics) {
        let Some(clocks) = &mut self.0 else { return };

        let confirmed = clocks.possible & states;
        for metric in clocks.lifecycle.metrics(confirmed) {
            metrics.begin(metric, clocks.cause);
        }

        clocks.possible = clocks.possible.without(confirmed);
        clocks.running = clocks.running | confirmed;
    }

    /// Forgets the possible clocks among `states`.
    pub fn rule_out(&mut self, states: States) {
        if let Some(clocks) = &mut self.0 {
            clocks.possible = clocks.possible.without(states);
        }
        self.free_if_over();
    }

    /// Ends the running clocks among `states`, and says how many those were.
    pub fn end(&mut self, states: States, end: End, metrics: &mut Metrics) -> u64 {
        let Some(clocks) = &mut self.0 else { return 0 };

        let mut ended = 0;
        for metric in clocks.lifecycle.metrics(clocks.running & states) {
            metrics.end(metric, clocks.cause, end);
            if matches!(end, End::Reached(_)) {
                metrics.note_wait(metric, clocks.cause, Queue::Kubelet, clocks.kubelet_wait);
                metrics.note_wait(metric, clocks.cause, Queue::Stages, clocks.stage_wait);
            }
            ended += 1;
        }

        clocks.running = clocks.running.without(states);
        self.free_if_over();
        ended
    }

    pub fn end_all(&mut self, end: End, metrics: &mut Metrics) {
        self.rule_out(States::ALL);
        self.end(States::ALL, end, metrics);
    }

    /// Makes the rate's window of the running clocks among `states` include `time`.
    pub fn widen(&self, states: States, time: Duration, metrics: &mut Metrics) {
        let Some(clocks) = &self.0 else { return };
        for metric in clocks.lifecycle.metrics(clocks.running & states) {
            metrics.widen(metric, clocks.cause, time);
        }
    }

    pub fn add_kubelet_wait(&mut self, wait: Duration) {
        if let Some(clocks) = &mut self.0 {
            clocks.kubelet_wait += wait;
        }
    }

    pub fn add_stage_wait(&mut self, wait: Duration) {
        if let Some(clocks) = &mut self.0 {
            clocks.stage_wait += wait;
        }
    }

    pub fn running(&self) -> States {
        self.0.as_ref().map_or(States::NONE, |clocks| clocks.running)
    }

    pub fn are_over(&self) -> bool {
        self.0.is_none()
    }

    fn free_if_over(&mut self) {
        let Some(clocks) = &self.0 else { return };
        if clocks.running == States::NONE && clocks.possible == States::NONE {
            self.0 = None;
        }
    }
}
