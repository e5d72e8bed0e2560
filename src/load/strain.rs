//! Notices when the thread that takes in reads and watch events has no rest. Bytes then wait for it, unstamped.

use std::time::Duration;

use tokio::{runtime::Handle, time::Instant};

use crate::context::Context;

const WINDOW: Duration = Duration::from_millis(250);
/// The thread is at its limit if it worked, or waited for a CPU, for this share of a window.
const BUSY_SHARE: f64 = 0.95;

/// Runs on that thread, for as long as the run.
pub(super) async fn keep_measuring(context: Context) {
    let runtime = Handle::current().metrics();
    loop {
        let start = Instant::now();
        let busy_before = runtime.worker_total_busy_duration(0);
        tokio::time::sleep(WINDOW).await;

        let length = start.elapsed();
        let busy = runtime.worker_total_busy_duration(0) - busy_before;
        if busy >= length.mul_f64(BUSY_SHARE) {
            context.audit.evidence().reading_at_limit += length;
        }
    }
}
