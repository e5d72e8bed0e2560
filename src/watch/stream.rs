//! One watch request, read on the I/O thread so that bytes are stamped as they arrive.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    api::{Api, Call, Failure},
    context::Context,
    error::Result,
};

/// How many chunks may wait for decoding. They hold up to 16 KiB each.
const QUEUE_LENGTH: usize = 2048;
/// While a chunk waits for room in the queue, later ones are not stamped. Beyond this, that falsifies their times.
const TOLERATED_WAIT: Duration = Duration::from_millis(20);

/// What a stream delivers. Times are on the run's clock.
pub(super) enum Arrival {
    /// The server has accepted the watch.
    Opened {
        at: Duration,
    },
    /// The next bytes, which may start or end in the middle of an event.
    Chunk {
        bytes: Bytes,
        at: Duration,
    },
    Refused(Failure),
}

/// Dropping a stream cancels its request.
pub(super) struct Stream {
    arrivals: mpsc::Receiver<Arrival>,
    _reader: AbortOnDropHandle<Result<()>>,
}

impl Stream {
    pub fn open(api: &Api, call: Call, context: &Context) -> Self {
        let (sender, arrivals) = mpsc::channel(QUEUE_LENGTH);
        let reading = read(api.clone(), call, sender, context.clone());
        let reader = context.io.spawn(context.halt.on_panic(reading));
        Self { arrivals, _reader: AbortOnDropHandle::new(reader) }
    }

    /// Returns `None` once the watch has ended. A broken watch ends like any other, since resuming loses nothing.
    pub async fn next(&mut self) -> Option<Arrival> {
        self.arrivals.recv().await
    }

    /// Reads until an event that changes an object, and says whether one came before the end.
    pub async fn shows_change(&mut self) -> bool {
        while let Some(arrival) = self.next().await {
            if let Arrival::Chunk { bytes, .. } = arrival
                && mentions_change(&bytes)
            {
                return true;
            }
        }
        false
    }
}

fn mentions_change(bytes: &[u8]) -> bool {
    let event_types = ["ADDED", "MODIFIED", "DELETED"];
    event_types.iter().any(|word| memchr::memmem::find(bytes, word.as_bytes()).is_some())
}

/// Sends the request and passes on its answer, until that ends or the [`Stream`] is dropped.
async fn read(api: Api, call: Call, arrivals: mpsc::Sender<Arrival>, context: Context) {
    let mut body = match api.stream(&call).await {
        Ok(body) => body,
        Err(failure) => {
            _ = arrivals.send(Arrival::Refused(failure)).await;
            return;
        }
    };
    let Ok(()) = arrivals.send(Arrival::Opened { at: context.clock.now() }).await else { return };

    while let Some(Ok(frame)) = body.frame().await {
        let Ok(bytes) = frame.into_data() else { continue };
        // The frame that ends a stream may be empty, and is no sign of life.
        if bytes.is_empty() {
            continue;
        }

        let at = context.clock.now();
        let was_full = arrivals.capacity() == 0;
        let Ok(()) = arrivals.send(Arrival::Chunk { bytes, at }).await else { return };

        if was_full && context.clock.now() - at > TOLERATED_WAIT {
            context.audit.doubt(
                "the generator could not decode watch events as fast as they came, so some states are timed late",
            );
        }
    }
}
