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

/// Chunks that may wait for decoding. They hold up to 16 KiB each.
const QUEUE_LENGTH: usize = 2048;
/// A stamp that waited this long for room in the queue has made later stamps wrong.
const TOLERATED_WAIT: Duration = Duration::from_millis(20);

pub(super) enum Arrival {
    /// The server has accepted the watch.
    Opened(Duration),
    Bytes(Bytes, Duration),
    Refused(Failure),
}

pub(super) struct Stream {
    arrivals: mpsc::Receiver<Arrival>,
    _reader: AbortOnDropHandle<Result<Option<()>>>,
}

impl Stream {
    pub fn open(api: &Api, call: Call, context: &Context) -> Self {
        let (sender, arrivals) = mpsc::channel(QUEUE_LENGTH);
        let reading = read(api.clone(), call, sender, context.clone());
        Self { arrivals, _reader: AbortOnDropHandle::new(context.io.spawn(context.halt.on_panic(reading))) }
    }

    /// `None` once the watch has ended. A broken one ends like any other: resuming loses nothing.
    pub async fn next(&mut self) -> Option<Arrival> {
        self.arrivals.recv().await
    }
}

async fn read(api: Api, call: Call, arrivals: mpsc::Sender<Arrival>, context: Context) -> Option<()> {
    let mut body = match api.stream(&call).await {
        Ok(body) => body,
        Err(failure) => return arrivals.send(Arrival::Refused(failure)).await.ok(),
    };
    arrivals.send(Arrival::Opened(context.clock.now())).await.ok()?;
    loop {
        // The frame that ends a stream may be empty, and is no sign of life.
        let Some(bytes) = body.frame().await?.ok()?.into_data().ok().filter(|bytes| !bytes.is_empty()) else {
            continue;
        };
        let (at, is_full) = (context.clock.now(), arrivals.capacity() == 0);
        arrivals.send(Arrival::Bytes(bytes, at)).await.ok()?;
        if is_full && context.clock.now() - at > TOLERATED_WAIT {
            context.audit.doubt(
                "the generator could not decode watch events as fast as they came, so some states are timed late",
            );
        }
    }
}
