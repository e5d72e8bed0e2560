//! The run's evidence about itself, from which its health is judged.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

use crate::metrics::Latencies;

/// A warning is left out once this many of any sort are recorded.
const MAX_WARNINGS: usize = 100;
/// The limit for a conclusion is higher, so that warnings cannot crowd it out.
const MAX_WITH_CONCLUSIONS: usize = 2 * MAX_WARNINGS;
/// The limit for a doubt is the highest, since a doubt is the reason for the run's verdict.
const MAX_WITH_DOUBTS: usize = 3 * MAX_WARNINGS;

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
    /// How late stages were played, and the same for those whose object had no clock running to book that on.
    pub stage_backlog: Latencies,
    pub stage_backlog_off_the_clock: Latencies,
    /// The longest that one of the run's own threads stood still.
    pub longest_pause: Duration,
    /// The most that a script's `sleep` took longer than it was to.
    pub longest_oversleep: Duration,
    /// When a connection to the server last failed.
    pub last_out_of_reach: Option<tokio::time::Instant>,
    /// Retries of measured requests.
    pub retries: u64,
    /// Retries of the kubelet, lists and clean-up, which no `service` metric shows.
    pub unmeasured_retries: u64,
    /// Writes that lost a race with another writer, and were retried.
    pub conflicts: u64,
    /// What `read` and `watchers` have taken in, and how often a watcher had to open its watch again.
    pub read_bytes: u64,
    pub watcher_events: u64,
    pub watcher_restarts: u64,
    /// For how long the thread that takes those in had no rest.
    pub reading_at_limit: Duration,
    /// Lists that a reflector made because its watch could not resume.
    pub relists: u64,
    /// Samples whose end was not seen as it happened.
    pub upper_bounds: u64,
    /// Errors that the script caught or asked to pass over.
    pub tolerated_errors: u64,
    /// Some call was an unpaced burst, whose requests go out only as earlier ones are answered.
    pub closed_loop: bool,
    /// Custom kinds whose members with pods were deleted while the garbage collector may not have known the kind yet.
    pub deleted_under_new_definition: BTreeSet<String>,
    /// The topics of which one instance has been shown.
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

    /// Locks the evidence. Drop the guard within the statement or block, and before any other call on the audit.
    pub fn evidence(&self) -> MutexGuard<'_, Evidence> {
        self.evidence.lock()
    }

    pub fn warn(&self, warning: impl Into<String>) {
        self.record(warning.into(), MAX_WARNINGS);
    }

    /// Warns of what is known only at the end: what the figures of the whole run show, or what clean-up has left.
    pub fn conclude(&self, warning: impl Into<String>) {
        self.record(warning.into(), MAX_WITH_CONCLUSIONS);
    }

    /// Warns that the figures may describe the generator and not the cluster.
    pub fn doubt(&self, warning: impl Into<String>) {
        self.evidence().is_in_doubt = true;
        self.record(warning.into(), MAX_WITH_DOUBTS);
    }

    /// Raises a doubt for the first instance of each `topic`.
    pub fn doubt_once(&self, topic: &str, instance: impl FnOnce() -> String) {
        let is_new = self.note_topic(topic);
        if is_new {
            self.doubt(format!("{topic}: {}", instance()));
        }
    }

    /// Warns of the first instance of each `topic`.
    pub fn warn_once(&self, topic: &str, instance: impl FnOnce() -> String) {
        let is_new = self.note_topic(topic);
        if is_new {
            self.warn(format!("{topic}: {}", instance()));
        }
    }

    /// Counts an error that does not end the run, and shows the first of each `topic`.
    pub fn tolerate(&self, topic: &str, error: &dyn std::fmt::Display) {
        self.evidence().tolerated_errors += 1;
        self.warn_once(topic, || error.to_string());
    }

    /// Remembers a topic, and says whether it is new.
    fn note_topic(&self, topic: &str) -> bool {
        let topics = &mut self.evidence().topics;
        if topics.contains(topic) {
            return false;
        }

        // Beyond this, no more warnings are shown anyway.
        if topics.len() < MAX_WITH_DOUBTS {
            topics.insert(topic.to_owned());
        }
        true
    }

    fn record(&self, mut warning: String, limit: usize) {
        let mut evidence = self.evidence();
        if evidence.warnings.len() >= limit {
            warning = "further warnings are left out".into();
        }
        if evidence.warnings.contains(&warning) {
            return;
        }
        evidence.warnings.push(warning.clone());

        // The listener is the caller's code, and may be slow.
        drop(evidence);
        (self.listener)(&warning);
    }
}
