//! The background tasks of node groups. Clean-up starts only once they are over.

use tokio::task::JoinHandle;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use crate::{context::Context, error::Result};

#[derive(Clone)]
pub(super) struct Tasks {
    context: Context,
    running: TaskTracker,
    /// A task ends by itself when this is cancelled, so that none is cut off in the middle of a request.
    pub stopping: CancellationToken,
}

impl Tasks {
    pub fn new(context: Context) -> Self {
        Self { context, running: TaskTracker::new(), stopping: CancellationToken::new() }
    }

    pub fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> JoinHandle<Result<T>> {
        self.running.spawn_on(self.context.halt.on_panic(work), &self.context.background)
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.running.close();
        self.running.wait().await;
    }
}
