//! The public way to run a scenario. Starts and stops everything in order.

mod caveats;
mod connection;
mod contention;
mod engine;
mod findings;
mod host;
mod processes;
mod queues;
mod simulation;
mod stage;
mod supervisor;

use std::thread::JoinHandle;

pub use simulation::Simulation;
#[cfg(feature = "cli")]
pub(crate) use {connection::Connection, processes::first_death, simulation::read_resources, stage::Stage};

use crate::{
    context::Context,
    error::{Error, Result},
    report::Report,
};

/// A scenario that is running. Dropping it cancels it, and waits for its clean-up.
pub struct Run {
    id: String,
    pub(crate) context: Context,
    thread: Option<JoinHandle<Report>>,
}

/// A ramp, wait or clean-up step that is under way.
#[derive(Clone, Debug)]
pub struct Progress {
    label: String,
    counts: (u64, u64),
}

impl Progress {
    /// For people to read, such as `create pod "web"`.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// How many objects it is done with.
    pub fn done(&self) -> u64 {
        self.counts.0
    }

    /// How many it is about.
    pub fn total(&self) -> u64 {
        self.counts.1
    }
}

impl Run {
    /// The value of the label `kwok-sim/run` on all that this run makes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the run is doing now, oldest first.
    pub fn progress(&self) -> Vec<Progress> {
        self.context
            .board
            .activities()
            .iter()
            .map(|it| Progress { label: it.label.clone(), counts: it.counts() })
            .collect()
    }

    /// Stops the script. Clean-up still happens.
    pub fn cancel(&self) {
        self.context.halt.raise(Error::interrupted());
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_finished(&self) -> bool {
        self.thread.as_ref().is_none_or(JoinHandle::is_finished)
    }

    /// Blocks until the run has ended and cleaned up.
    ///
    /// A failed expectation is no error: ask [`Report::passed`].
    pub fn wait(self) -> Result<Report> {
        let report = self.into_report();
        report.error.clone().map_or(Ok(report), Err)
    }

    /// As [`wait`](Self::wait), but gives the report after an error too. [`Report::error`] then has it.
    pub fn into_report(mut self) -> Report {
        let thread = self.thread.take().expect("only this and drop take the thread");
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.cancel();
            _ = thread.join();
        }
    }
}

#[cfg(test)]
mod model_tests;
