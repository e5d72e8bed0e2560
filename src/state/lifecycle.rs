//! The clocks that run from a request to the states that follow from it.

use std::{sync::Arc, time::Duration};

use super::States;
use crate::{
    error::Result,
    input::suggest,
    metrics::{Cause, MetricId, MetricKey, Metrics},
};

/// The states of one kind, each with its metric.
pub(crate) struct Lifecycle {
    pub kind: String,
    states: Vec<(String, States, MetricId)>,
}

impl Lifecycle {
    pub fn new<'a>(
        kind: &str,
        states: impl IntoIterator<Item = (&'a str, States)>,
        metrics: &mut Metrics,
    ) -> Arc<Self> {
        let states = states
            .into_iter()
            .map(|(name, state)| (name.to_owned(), state, metrics.metric(MetricKey::state(kind, name))));
        Arc::new(Self { kind: kind.to_owned(), states: states.collect() })
    }

    pub fn state(&self, name: &str) -> Result<States> {
        let found = self.states.iter().find(|(known, ..)| known == name).map(|(_, state, _)| *state);
        found.ok_or_else(|| {
            suggest::unknown(&format!("{} state", self.kind), name, self.states.iter().map(|(known, ..)| known))
        })
    }
}

/// How a clock ends.
#[derive(Clone, Copy)]
pub(super) enum End {
    Reached(Duration),
    Failed(Duration),
    Withdrawn,
}

/// The running clocks of one request. Dropping them leaves their samples unfinished.
pub(super) struct Clocks {
    lifecycle: Arc<Lifecycle>,
    cause: Cause,
    running: States,
}

impl Clocks {
    /// Starts a clock for each of the kind's states that is in `wanted`.
    pub fn start(
        lifecycle: &Arc<Lifecycle>,
        wanted: impl Fn(States) -> bool,
        cause: Cause,
        metrics: &mut Metrics,
    ) -> Option<Box<Self>> {
        let mut running = States::NONE;
        for (_, state, metric) in lifecycle.states.iter().filter(|(_, state, _)| wanted(*state)) {
            metrics.begin(*metric, cause);
            running = running | *state;
        }
        (running != States::NONE).then(|| Box::new(Self { lifecycle: lifecycle.clone(), cause, running }))
    }

    /// Ends the running clocks that `which` picks, and says how many those were.
    pub fn end(slot: &mut Option<Box<Self>>, which: impl Fn(States) -> bool, end: End, metrics: &mut Metrics) -> u64 {
        let Some(clocks) = slot else { return 0 };
        let mut ended = 0;
        for (_, state, metric) in &clocks.lifecycle.states {
            if clocks.running.has(*state) && which(*state) {
                match end {
                    End::Reached(at) => metrics.finish(*metric, clocks.cause, at),
                    End::Failed(at) => metrics.fail(*metric, clocks.cause, at),
                    End::Withdrawn => metrics.withdraw(*metric, clocks.cause),
                }
                clocks.running = clocks.running.without(*state);
                ended += 1;
            }
        }
        if clocks.running == States::NONE {
            *slot = None;
        }
        ended
    }
}
