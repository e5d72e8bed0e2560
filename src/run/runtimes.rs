//! The threads that a run or a command works on, with the context that leads to them.

use std::sync::Arc;

use crate::{
    context::{Audit, Board, Clock, Context, Halt, Listener, Threads},
    error::Result,
    template,
};

/// Dropping it stops the threads, and with them every task of the context.
pub(crate) struct Runtimes {
    pub context: Context,
    _threads: [Threads; 3],
}

impl Runtimes {
    /// `on_warning` hears each warning once.
    pub fn new(on_warning: Listener) -> Result<Self> {
        let io = Threads::start("io")?;
        let background = Threads::start("background")?;
        let reading = Threads::start("reading")?;

        let context = Context {
            clock: Clock::start(),
            halt: Halt::default(),
            audit: Arc::new(Audit::new(on_warning)),
            board: Board::default(),
            io: io.handle.clone(),
            background: background.handle.clone(),
            reading: reading.handle.clone(),
        };

        // Clean-up needs this thread, so jq patches and predicates must not hold it once the run has halted.
        let halt = context.halt.clone();
        context.background.spawn(async move { template::give_way_when(move || halt.cause().is_some()) });

        Ok(Self { context, _threads: [reading, background, io] })
    }

    /// Runs `work` on the calling thread, with these timers.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.context.background.block_on(work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        error::Error,
        template::{Jq, JqInput},
    };

    #[test]
    fn a_slow_expression_leaves_the_background_thread_once_the_run_has_halted() {
        let runtimes = Runtimes::new(Arc::new(|_| {})).unwrap();
        runtimes.context.halt.raise(Error::interrupted());

        let slow = Jq::compile("last(repeat(1))").unwrap();
        let task = runtimes.context.background.spawn(async move { slow.holds_for(&JqInput::new(&1.into())) });
        let error = runtimes.block_on(task).unwrap().unwrap_err().to_string();
        assert!(error.contains("the run is stopping"), "{error}");
    }
}
