//! The public way to run a scenario. It starts and stops everything in order, and builds the report.
//!
//! `simulation` collects the `settings` and hands them to the `supervisor`. That runs the script, starts the `engine`
//! when the script first needs the cluster, and has `findings` make the report.
//!
//! This module may import all others but `cli`. It starts the run's threads and the user's programs, reads `/proc`,
//! and prints nothing. Its locks guard the transcript, the engine and the samples, and none is held across an await.

mod caveats;
mod config;
mod connection;
mod contention;
mod engine;
mod findings;
mod health;
mod host;
mod monitor;
mod processes;
mod queues;
mod runtimes;
mod settings;
mod simulation;
mod supervisor;

use std::{thread::JoinHandle, time::Duration};

pub use simulation::Simulation;
#[cfg(feature = "cli")]
pub(crate) use {
    config::{Config, Uses},
    connection::Connection,
    processes::first_death,
    runtimes::Runtimes,
};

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
    done: u64,
    total: u64,
    p99: Option<Duration>,
}

impl Progress {
    /// A description for people to read, such as `create pod "web"`.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// How many objects it is done with.
    pub fn done(&self) -> u64 {
        self.done
    }

    /// How many objects it has to deal with in all.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// The p99 of its latest latencies, if it has any.
    pub fn p99(&self) -> Option<Duration> {
        self.p99
    }
}

impl Run {
    /// The value of the label `kwok-sim/run` on all that this run makes.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the run is doing now, oldest first.
    pub fn progress(&self) -> Vec<Progress> {
        let mut steps = Vec::new();
        for activity in self.context.board.activities() {
            steps.push(Progress {
                label: activity.label.clone(),
                done: activity.done(),
                total: activity.total(),
                p99: activity.recent_p99(),
            });
        }
        steps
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
        match report.error() {
            Some(error) => Err(error.clone()),
            None => Ok(report),
        }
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
