//! The run's evidence about itself, from which its health is judged.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use parking_lot::{Mutex, MutexGuard};

use crate::metrics::Latencies;

const MAX_WARNINGS: usize = 100;

pub(crate) type Listener = Arc<dyn Fn(&str) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Evidence {
    pub warnings: Vec<String>,
    /// A warning says that the figures may describe the generator and not the cluster.
    pub is_in_doubt: bool,
    /// How late requests went out, by the generator's own fault.
    pub lag: Latencies,
    /// How long pods that were due to start waited for the fake kubelet.
    pub kubelet_backlog: Latencies,
    /// The longest that one of the run's own threads stood still.
    pub longest_pause: std::time::Duration,
    /// The most that a script's `sleep` took longer than it was to.
    pub longest_oversleep: std::time::Duration,
    /// When a connection to the server last failed.
    pub last_out_of_reach: Option<tokio::time::Instant>,
    pub retries: u64,
    /// Those of the kubelet, lists and clean-up, which no `service` metric shows.
    pub unmeasured_retries: u64,
    /// Writes that lost a race with another writer, and were retried.
    pub conflicts: u64,
    pub relists: u64,
    /// Samples whose end was not seen as it happened.
    pub upper_bounds: u64,
    /// Errors that the script caught or asked to pass over.
    pub tolerated_errors: u64,
    pub closed_loop: bool,
    /// The kinds of which members with pods were deleted before the garbage collector need have known the kind.
    pub deleted_under_new_definition: BTreeSet<String>,
    /// Those of which one instance has been shown.
    topics: HashSet<String>,
}

pub(crate) struct Audit {
    evidence: Mutex<Evidence>,
    listener: Listener,
}

impl Audit {
    /// `listener` hears each warning once, as it arises.
    pub fn new(listener: Listener) -> Self {
        Self { evidence: Mutex::default(), listener }
    }

    pub fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.evidence.lock()
    }

    pub fn warn(&self, warning: impl Into<String>) {
        self.record(warning.into(), MAX_WARNINGS);
    }

    /// For what the figures of the whole run show. Earlier warnings cannot crowd it out.
    pub fn conclude(&self, warning: impl Into<String>) {
        self.record(warning.into(), 2 * MAX_WARNINGS);
    }

    pub fn doubt(&self, warning: impl Into<String>) {
        self.evidence().is_in_doubt = true;
        // Never crowded out: it is the reason for the verdict.
        self.record(warning.into(), 3 * MAX_WARNINGS);
    }

    /// Shows the first instance of each `topic`.
    pub fn doubt_once(&self, topic: &str, instance: impl FnOnce() -> String) {
        if self.is_new_topic(topic) {
            self.doubt(format!("{topic}: {}", instance()));
        }
    }

    /// Counts an error that does not end the run, and shows the first of each `topic`.
    pub fn tolerate(&self, topic: &str, error: &dyn std::fmt::Display) {
        self.evidence().tolerated_errors += 1;
        if self.is_new_topic(topic) {
            self.warn(format!("{topic}: {error}"));
        }
    }

    fn is_new_topic(&self, topic: &str) -> bool {
        let topics = &mut self.evidence().topics;
        if topics.contains(topic) {
            return false;
        }

        // Beyond this, no more warnings are shown anyway.
        if topics.len() < 3 * MAX_WARNINGS {
            topics.insert(topic.to_owned());
        }
        true
    }

    fn record(&self, warning: String, limit: usize) {
        let mut evidence = self.evidence();
        let warning = if evidence.warnings.len() < limit { warning } else { "further warnings are left out".into() };
        if !evidence.warnings.contains(&warning) {
            evidence.warnings.push(warning.clone());
            drop(evidence);
            (self.listener)(&warning);
        }
    }
}
