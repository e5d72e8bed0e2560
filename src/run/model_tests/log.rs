//! The model server's record of a run, from which the oracle works out every figure.
//!
//! All times are milliseconds on the run's paused clock.

#[derive(Default)]
pub struct Log {
    pub notes: Vec<TimedNote>,
    /// The writes to pods, in the order of their arrival.
    pub requests: Vec<PodWrite>,
    pub changes: Vec<PodChange>,
    /// When the run's figures were taken.
    pub end: u64,
}

pub struct TimedNote {
    pub at: u64,
    pub note: Note,
}

/// What a script tells the model about its own progress.
#[derive(serde::Deserialize)]
pub enum Note {
    /// The phase of this name begins.
    Begin(String),
    /// The current phase ends.
    End,
    Call(Call),
    /// A wait for this group to be ready has failed.
    GaveUp(String),
}

/// A paced call that the script is about to make.
#[derive(Clone, serde::Deserialize)]
pub struct Call {
    pub verb: String,
    pub group: String,
    /// Requests a second.
    pub rate: u64,
}

/// A create, patch or delete of a pod that the run sent.
pub struct PodWrite {
    pub verb: &'static str,
    pub pod: String,
    pub arrived: u64,
    pub answered: u64,
    pub succeeded: bool,
}

pub struct PodChange {
    pub at: u64,
    pub pod: String,
    pub change: Change,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Ready,
    Failed,
    DeletedByOthers,
    DeletedByRun,
}

impl Log {
    /// Whether the script has begun to delete the group.
    pub fn has_delete_call(&self, group: &str) -> bool {
        self.notes.iter().any(|timed| match &timed.note {
            Note::Call(call) => call.verb == "delete" && call.group == group,
            _ => false,
        })
    }

    /// The times at which a wait for the group failed.
    pub fn failed_waits(&self, group: &str) -> impl Iterator<Item = u64> {
        self.notes.iter().filter_map(move |timed| match &timed.note {
            Note::GaveUp(waited_for) if waited_for == group => Some(timed.at),
            _ => None,
        })
    }
}

/// A pod's name is its group's name, a dash and a serial.
pub fn group_of(pod: &str) -> &str {
    let (group, _serial) = pod.rsplit_once('-').unwrap();
    group
}
