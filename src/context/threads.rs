//! Threads and runtimes that end with their owner.

use std::{io, sync::mpsc, thread::JoinHandle, time::Duration};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

use crate::error::{Error, Result};

/// Templates, jq and Lua recurse as deeply as their limits allow. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 64 << 20;
/// A name lookup cannot be cancelled, so a runtime that shuts down waits only this long for one.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Starts a named thread with a large stack.
pub(crate) fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    builder.spawn(work).map_err(|error| Error::cluster("cannot start a thread").because(error))
}

/// A runtime that is built and dropped on a thread of its own, so that its owner may be inside another runtime.
pub(crate) struct Threads {
    pub handle: Handle,
    /// This is `None` only during the drop.
    running: Option<Running>,
}

struct Running {
    /// Dropping this ends the runtime.
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Threads {
    /// The runtime runs on its own thread alone.
    pub fn start(name: &'static str) -> Result<Self> {
        Self::start_with(name, Builder::new_current_thread())
    }

    /// A worker of a pool can hand its tasks to another thread before it blocks, even if it is the only one.
    pub fn start_pool(name: &'static str, workers: usize) -> Result<Self> {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(workers);
        Self::start_with(name, builder)
    }

    fn start_with(name: &'static str, mut builder: Builder) -> Result<Self> {
        builder.thread_name(name).thread_stack_size(STACK_BYTES).enable_all();

        let (stop, stopped) = oneshot::channel::<()>();
        let (handle_sender, handle_receiver) = mpsc::channel();

        let thread = spawn_thread(name, move || match builder.build() {
            Ok(runtime) => {
                _ = handle_sender.send(Ok(runtime.handle().clone()));
                _ = runtime.block_on(stopped);
                runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
            }
            Err(error) => _ = handle_sender.send(Err(error)),
        })?;

        let started = handle_receiver.recv().unwrap_or_else(|thread_died| Err(io::Error::other(thread_died)));
        let handle = started.map_err(|error| Error::cluster("cannot start a runtime").because(error))?;
        Ok(Self { handle, running: Some(Running { stop, thread }) })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some(Running { stop, thread }) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
