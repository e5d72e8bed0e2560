//! Bounds the CPU time and the memory of one evaluation, which is one run of a template or a jq expression.
//!
//! Each language counts its steps, but a step's cost is only an estimate. The meter measures what was really used.
//! Evaluators call [`check`] between operations, and bound their values so that no single operation is large. The
//! state is thread-local, since jaq's natives are plain function pointers.

use std::{
    cell::{Cell, OnceCell},
    panic::{AssertUnwindSafe, catch_unwind},
    time::{Duration, Instant},
};

use rustix::time::{ClockId, clock_gettime};

use crate::error::{Error, Result};

const MAX_CPU: Duration = Duration::from_secs(3);
const MAX_GROWTH_BYTES: usize = 512 << 20;
/// A reading takes system calls, so there is this long between two. Most evaluations end before the first.
const READING_INTERVAL: Duration = Duration::from_millis(2);

/// The message with which an evaluation is ended, such as the limit that it reached.
pub(super) type Limit = &'static str;

thread_local! {
    static NEXT_READING: Cell<Option<Instant>> = const { Cell::new(None) };
    static FIRST_READING: Cell<Option<Reading>> = const { Cell::new(None) };
    static IS_STOPPING: OnceCell<Box<dyn Fn() -> bool>> = const { OnceCell::new() };
}

#[derive(Clone, Copy)]
struct Reading {
    /// This thread's CPU time, which a busy machine does not add to.
    cpu: Duration,
    /// The memory of the whole process. It is 0 on a system that does not show it.
    resident_bytes: usize,
}

impl Reading {
    fn now() -> Self {
        let cpu = clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default();
        let pages = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let resident_pages = pages.split(' ').nth(1).and_then(|count| count.parse().ok()).unwrap_or(0);
        Self { cpu, resident_bytes: resident_pages * rustix::param::page_size() }
    }
}

/// Ends every slow evaluation on this thread once `is_stopping` holds, so that the thread is free for clean-up.
pub(crate) fn give_way_when(is_stopping: impl Fn() -> bool + 'static) {
    IS_STOPPING.with(|slot| _ = slot.get_or_init(|| Box::new(is_stopping)));
}

/// Runs one evaluation. The libraries that evaluate may panic on odd values, which is then an error of the input.
pub(super) fn run<T>(evaluate: impl FnOnce() -> Result<T>) -> Result<T> {
    NEXT_READING.set(Some(Instant::now() + READING_INTERVAL));
    FIRST_READING.set(None);
    let outcome = catch_unwind(AssertUnwindSafe(evaluate));
    NEXT_READING.set(None);

    // A panic's message may quote a value, so it is only the source.
    outcome.unwrap_or_else(|panic| {
        Err(Error::input("a built-in function failed on a value that it cannot handle")
            .with_source(Error::from_panic(&*panic)))
    })
}

/// Fails if this thread's evaluation has used too much.
pub(super) fn check() -> Result<(), Limit> {
    let Some(due) = NEXT_READING.get() else { return Ok(()) };
    if Instant::now() < due {
        return Ok(());
    }

    let reading = Reading::now();
    let first = FIRST_READING.get().unwrap_or(reading);
    FIRST_READING.set(Some(first));

    // A failure leaves the reading due, so that every later check fails too.
    judge(first, reading)?;
    NEXT_READING.set(Some(Instant::now() + READING_INTERVAL));
    Ok(())
}

fn judge(first: Reading, latest: Reading) -> Result<(), Limit> {
    let cpu = latest.cpu.saturating_sub(first.cpu);
    if cpu > MAX_CPU {
        return Err("it takes longer than the limit of 3 seconds");
    }
    if latest.resident_bytes.saturating_sub(first.resident_bytes) > MAX_GROWTH_BYTES {
        return Err("it takes more memory than the limit of 512 MiB");
    }

    let is_stopping = IS_STOPPING.with(|slot| slot.get().is_some_and(|is_stopping| is_stopping()));
    if is_stopping && cpu > READING_INTERVAL {
        return Err("the run is stopping");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        error::ErrorKind,
        template::{Jq, JqInput},
    };

    const START: Reading = Reading { cpu: Duration::from_secs(100), resident_bytes: 1 << 30 };

    #[test]
    fn only_what_the_evaluation_added_counts() {
        let at_limits = Reading { cpu: START.cpu + MAX_CPU, resident_bytes: START.resident_bytes + MAX_GROWTH_BYTES };
        assert_eq!(judge(START, at_limits), Ok(()));
    }

    #[test]
    fn too_much_time_is_refused() {
        let slow = Reading { cpu: START.cpu + 2 * MAX_CPU, ..START };
        assert_eq!(judge(START, slow), Err("it takes longer than the limit of 3 seconds"));
    }

    #[test]
    fn too_much_memory_is_refused() {
        let large = Reading { resident_bytes: 2 << 30, ..START };
        assert_eq!(judge(START, large), Err("it takes more memory than the limit of 512 MiB"));
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_reading_shows_the_memory_of_the_process() {
        assert!(Reading::now().resident_bytes > 1 << 20);
    }

    #[test]
    fn a_slow_expression_gives_way_when_the_run_stops() {
        let evaluate = || {
            give_way_when(|| true);
            Jq::compile("last(repeat(1))").unwrap().holds_for(&JqInput::new(&1.into())).unwrap_err().to_string()
        };
        let error = std::thread::spawn(evaluate).join().unwrap();
        assert!(error.contains("the run is stopping"), "{error}");
    }

    #[test]
    fn a_panic_becomes_an_error_of_the_input() {
        let error = run::<()>(|| panic!("odd value")).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input);
    }
}
