//! Threads and runtimes that end with their owner.

use std::{thread::JoinHandle, time::Duration};

use tokio::{
    runtime::{Builder, Handle},
    sync::oneshot,
};

use crate::error::{Error, Result};

/// Templates, jq and Lua recurse as deeply as their limits allow. Pages that are never touched cost nothing.
const STACK_BYTES: usize = 64 << 20;

pub(crate) fn spawn_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    builder.spawn(work).map_err(|error| Error::cluster(format!("cannot start a thread: {error}")))
}

/// A runtime that is built and dropped on a thread of its own, so that its owner may be inside another runtime.
pub(crate) struct Threads {
    pub handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Threads {
    pub fn start(name: &'static str, workers: usize) -> Result<Self> {
        let ((stop, stopped), (started, handle)) = (oneshot::channel::<()>(), std::sync::mpsc::channel());
        let thread = spawn_thread(name, move || {
            let mut builder = if workers > 1 { Builder::new_multi_thread() } else { Builder::new_current_thread() };
            match builder.worker_threads(workers).thread_name(name).thread_stack_size(STACK_BYTES).enable_all().build()
            {
                Ok(runtime) => {
                    _ = started.send(Ok(runtime.handle().clone()));
                    _ = runtime.block_on(stopped);
                    // A name lookup cannot be cancelled.
                    runtime.shutdown_timeout(Duration::from_secs(1));
                }
                Err(error) => drop(started.send(Err(error))),
            }
        })?;
        let handle = handle.recv().map_err(std::io::Error::other).flatten();
        Ok(Self {
            handle: handle.map_err(|error| Error::cluster(format!("cannot start a runtime: {error}")))?,
            running: Some((stop, thread)),
        })
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            _ = thread.join();
        }
    }
}
