//! Stderr while the log is on: lines wait in a queue, and one thread writes them.
//!
//! The threads that pace requests and stamp answers log too. If they wrote to stderr themselves, a slow reader
//! would hold them up, and that time would be in the latencies.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use indicatif::MultiProgress;
use parking_lot::{Condvar, Mutex};

use crate::{context::spawn_thread, error::Result};

/// While this many bytes wait, further lines of the log are left out and counted.
const MOST_WAITING_BYTES: usize = 4 << 20;
/// The bars are cleared and drawn again once for this many lines.
const LINES_PER_REDRAW: usize = 256;

#[derive(Default)]
pub(super) struct StderrQueue {
    backlog: Mutex<Backlog>,
    /// Notified when a line is added, and when the writer has finished a batch.
    changed: Condvar,
    lines_written: AtomicU64,
}

#[derive(Default)]
struct Backlog {
    /// Each has its line end.
    lines: Vec<String>,
    bytes: usize,
    left_out: u64,
    /// The writer has taken lines that it has not written yet.
    is_writing: bool,
    /// The writer is to drop those lines, since the process is about to exit.
    is_batch_dropped: bool,
}

impl StderrQueue {
    /// Starts the writer, which lasts as long as the process.
    pub fn start(bars: MultiProgress) -> Result<Arc<Self>> {
        let queue = Arc::new(Self::default());
        let for_writer = queue.clone();
        spawn_thread("stderr", move || for_writer.write_for_ever(&bars))?;
        Ok(queue)
    }

    /// Adds a message for the user, which is never left out.
    pub fn push_message(&self, line: String) {
        self.backlog.lock().push(line);
        self.changed.notify_all();
    }

    /// Drops every line that is still waiting, so that the next one is written at once.
    pub fn drop_waiting_lines(&self) {
        let mut backlog = self.backlog.lock();
        *backlog = Backlog { is_writing: backlog.is_writing, is_batch_dropped: true, ..Backlog::default() };
    }

    /// Adds a line of the log, unless the queue is full.
    pub fn push_log(&self, line: String) {
        let mut backlog = self.backlog.lock();
        if backlog.bytes >= MOST_WAITING_BYTES {
            backlog.left_out += 1;
            return;
        }

        backlog.push(line);
        self.changed.notify_all();
    }

    /// Waits until every line is written, or until `timeout` has passed. Says whether all are written.
    pub fn flush(&self, timeout: Duration) -> bool {
        let is_pending = |backlog: &mut Backlog| backlog.is_writing || !backlog.lines.is_empty();
        !self.changed.wait_while_for(&mut self.backlog.lock(), is_pending, timeout).timed_out()
    }

    /// This grows for as long as stderr is read.
    pub fn lines_written(&self) -> u64 {
        self.lines_written.load(Ordering::Relaxed)
    }

    /// Each line is one write, so that stdout cannot cut into it where both go to one pipe.
    fn write_lines(&self, lines: &[String]) {
        for line in lines {
            // With stderr gone there is nowhere left to complain.
            _ = io::stderr().write_all(line.as_bytes());
            self.lines_written.fetch_add(1, Ordering::Relaxed);
        }
    }

    fn write_for_ever(&self, bars: &MultiProgress) {
        loop {
            for lines in self.next_batch().chunks(LINES_PER_REDRAW) {
                if self.backlog.lock().is_batch_dropped {
                    break;
                }
                bars.suspend(|| self.write_lines(lines));
            }

            self.backlog.lock().is_writing = false;
            self.changed.notify_all();
        }
    }

    /// Waits for lines and takes them all, followed by a warning if any were left out after them.
    fn next_batch(&self) -> Vec<String> {
        let mut backlog = self.backlog.lock();
        self.changed.wait_while(&mut backlog, |backlog| backlog.lines.is_empty());
        let taken = std::mem::replace(&mut *backlog, Backlog { is_writing: true, ..Backlog::default() });
        drop(backlog);

        let Backlog { mut lines, left_out, .. } = taken;
        if left_out > 0 {
            let what = if left_out == 1 { "line" } else { "lines" };
            lines.push(format!("warning: the log lacks {left_out} {what} here, since stderr was read too slowly\n"));
        }
        lines
    }
}

impl Backlog {
    fn push(&mut self, line: String) {
        self.bytes += line.len();
        self.lines.push(line);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn full_queue() -> StderrQueue {
        let queue = StderrQueue::default();
        queue.push_log("x".repeat(MOST_WAITING_BYTES));
        queue
    }

    #[test]
    fn a_full_queue_counts_the_log_lines_that_it_leaves_out() {
        let queue = full_queue();
        queue.push_log("a\n".into());
        queue.push_log("b\n".into());

        let warning = "warning: the log lacks 2 lines here, since stderr was read too slowly\n";
        assert_eq!(queue.next_batch()[1..], [warning]);
    }

    #[test]
    fn last_words_do_not_wait_behind_the_log() {
        let queue = full_queue();
        queue.drop_waiting_lines();
        queue.push_message("to clean up\n".into());

        assert_eq!(queue.next_batch(), ["to clean up\n"]);
    }

    #[test]
    fn a_full_queue_keeps_messages() {
        let queue = full_queue();
        queue.push_message("error: boom\n".into());

        assert_eq!(queue.next_batch()[1..], ["error: boom\n"]);
    }
}
