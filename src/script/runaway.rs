//! Ends a script that computes without end.
//!
//! Lua's hook sees neither a finalizer nor a C function such as a pattern match, so a thread of its own keeps the time.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
        mpsc::{self, RecvTimeoutError},
    },
    task::{Context, Poll},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

use crate::{
    context::{Halt, spawn_thread},
    error::{Error, Result},
};

/// The most CPU time that a script may take from one call that waits to the next.
const LONGEST_STRETCH: Duration = Duration::from_secs(10);
/// The hook gets this long to end the script first, since it can name the line.
const HOOK_GRACE: Duration = Duration::from_millis(500);
const SAMPLE_EVERY: Duration = Duration::from_millis(50);

/// The time that a script has computed since it last waited. It is sampled, which costs the script nothing.
#[derive(Default)]
pub(super) struct Stopwatch {
    is_running: AtomicBool,
    micros: AtomicU64,
}

/// The sampling ends when this is dropped.
pub(super) struct Sampling {
    _alive: mpsc::Sender<()>,
}

pub(super) fn error() -> Error {
    let seconds = LONGEST_STRETCH.as_secs();
    Error::input(format!("the script has computed for more than the limit of {seconds}s without waiting for anything"))
        .hint(
            "look for an endless loop or a pattern that backtracks; a long computation can call sleep(0) now and then",
        )
}

impl Stopwatch {
    /// Starts to keep the time. A script that goes on beyond the limit is halted with `file_name` as the place.
    pub fn start_sampling(self: &Arc<Self>, halt: &Halt, file_name: &str) -> Result<Sampling> {
        let (alive, ended) = mpsc::channel();
        let stopwatch = self.clone();
        let halt = halt.clone();
        let overrun = error().at_line(file_name);

        spawn_thread("stopwatch", move || {
            let mut cpu_before = process_cpu_time();
            while ended.recv_timeout(SAMPLE_EVERY) == Err(RecvTimeoutError::Timeout) {
                // Time in which the process did not run, as on a busy machine, is not the script's.
                let cpu = process_cpu_time();
                stopwatch.count(cpu.saturating_sub(cpu_before).min(SAMPLE_EVERY));
                cpu_before = cpu;

                if stopwatch.elapsed() > LONGEST_STRETCH + HOOK_GRACE {
                    return halt.raise(overrun);
                }
            }
        })?;
        Ok(Sampling { _alive: alive })
    }

    pub fn is_over_limit(&self) -> bool {
        self.elapsed() > LONGEST_STRETCH
    }

    /// Calls into Lua, whose time counts from zero.
    pub fn timed<T>(&self, call: impl FnOnce() -> T) -> T {
        self.micros.store(0, Relaxed);
        self.while_running(true, call)
    }

    /// Calls what may block for reasons of its own, such as a write to stdout. Its time does not count.
    pub fn paused<T>(&self, call: impl FnOnce() -> T) -> T {
        self.while_running(false, call)
    }

    /// Awaits Lua code, whose time counts from zero whenever it goes on.
    pub fn timed_future<F: Future>(&self, work: F) -> impl Future<Output = F::Output> {
        Timed { stopwatch: self, work: Some(Box::pin(work)) }
    }

    /// Awaits a call that waits. Its time does not count, and the script's starts from zero afterwards.
    pub async fn paused_future<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let outcome = poll_fn(|task| self.paused(|| work.as_mut().poll(task))).await;
        self.micros.store(0, Relaxed);
        outcome
    }

    fn while_running<T>(&self, is_running: bool, call: impl FnOnce() -> T) -> T {
        let was_running = self.is_running.swap(is_running, Relaxed);
        let result = call();
        self.is_running.store(was_running, Relaxed);
        result
    }

    fn count(&self, sample: Duration) {
        if self.is_running.load(Relaxed) {
            self.micros.fetch_add(sample.as_micros() as u64, Relaxed);
        }
    }

    fn elapsed(&self) -> Duration {
        Duration::from_micros(self.micros.load(Relaxed))
    }
}

struct Timed<'a, F> {
    stopwatch: &'a Stopwatch,
    /// This is `None` only during the drop.
    work: Option<Pin<Box<F>>>,
}

impl<F: Future> Future for Timed<'_, F> {
    type Output = F::Output;

    fn poll(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<F::Output> {
        let Self { stopwatch, work: Some(work) } = &mut *self else { return Poll::Pending };
        stopwatch.timed(|| work.as_mut().poll(task))
    }
}

impl<F> Drop for Timed<'_, F> {
    /// Dropping a Lua thread that has failed or still waits runs its `__close` methods.
    fn drop(&mut self) {
        self.stopwatch.timed(|| self.work = None);
    }
}

fn process_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn only_time_in_lua_counts() {
        let stopwatch = Stopwatch::default();
        stopwatch.timed(|| {
            stopwatch.count(LONGEST_STRETCH);
            stopwatch.paused(|| stopwatch.count(SAMPLE_EVERY));
            assert!(!stopwatch.is_over_limit());

            stopwatch.count(SAMPLE_EVERY);
            assert!(stopwatch.is_over_limit());
        });
    }

    #[test]
    fn closing_a_lua_thread_counts() {
        struct Closing<'a>(&'a Stopwatch);
        impl Drop for Closing<'_> {
            fn drop(&mut self) {
                self.0.count(2 * LONGEST_STRETCH);
            }
        }

        let stopwatch = Stopwatch::default();
        drop(stopwatch.timed_future(ready(Closing(&stopwatch))));
        assert!(stopwatch.is_over_limit());
    }

    #[test]
    fn a_call_that_waits_starts_the_time_anew() {
        let stopwatch = Stopwatch::default();
        stopwatch.timed(|| {
            stopwatch.count(LONGEST_STRETCH);
            stopwatch.paused_future(ready(())).now_or_never();
            stopwatch.count(LONGEST_STRETCH);
        });
        assert!(!stopwatch.is_over_limit());
    }
}
