//! The threads that a run or a command works on, with the context that leads to them.

use std::sync::Arc;

use crate::{
    context::{Audit, Board, Clock, Context, Halt, Listener, Threads},
    error::Result,
};

/// Dropping it stops the threads, and with them every task of the context.
pub(crate) struct Stage {
    pub context: Context,
    _threads: [Threads; 2],
}

impl Stage {
    /// `on_warning` hears each warning once.
    pub fn new(on_warning: Listener) -> Result<Self> {
        let io = Threads::start("io", 1)?;
        let background = Threads::start("background", 1)?;

        let context = Context {
            clock: Clock::start(),
            halt: Halt::default(),
            audit: Arc::new(Audit::new(on_warning)),
            board: Board::default(),
            io: io.handle.clone(),
            background: background.handle.clone(),
        };
        Ok(Self { context, _threads: [background, io] })
    }

    /// Runs `work` on the calling thread, with the stage's timers.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.context.background.block_on(work)
    }
}
