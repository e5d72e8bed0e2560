//! Sends measured requests: paces them, limits how many are in flight, and retries them.
//!
//! This module owns the pacer and the slots, and knows nothing of groups. It tells the state what happened by posting
//! events. On the I/O thread, which times requests, it never takes the state's lock.

mod bottleneck;
mod dispatch;
mod limits;
mod pacer;
mod read;
mod revision;
mod send;
mod sender;
mod witness;
mod write;

use std::sync::Arc;

use dispatch::Dispatcher;
pub(crate) use dispatch::Tally;
pub(crate) use limits::Limits;
use pacer::Pacer;
pub(crate) use revision::{Journal, ReadAhead, Receipt, Revision, Verdict, changes_only_status};
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
pub(crate) use witness::{Witness, Witnesses};
pub(crate) use write::{Claimed, Operation, OwnerCheck, Read, Subject, Turns, Write};

use crate::{
    api::Api,
    context::{Context, joined},
    error::Result,
    state::Tracker,
};

/// Writes go from the caller's thread to the I/O thread in chunks, which saves a wake-up for each write.
const CHUNK_WRITES: usize = 32;
const CHUNK_BYTES: usize = 256 << 10;
/// How many chunks may be prepared and not sent yet. This bounds the memory of a large call.
const CHUNKS_AHEAD: usize = 8;

pub(crate) struct Requests {
    context: Context,
    api: Api,
    tracker: Arc<Tracker>,
    limits: Limits,
    pacer: Arc<Pacer>,
    pub witnesses: Witnesses,
    dispatchers: TaskTracker,
    stop: CancellationToken,
}

impl Requests {
    /// `api` must carry measured requests alone, so that they never queue behind others.
    pub fn new(context: Context, api: Api, tracker: Arc<Tracker>, limits: Limits) -> Arc<Self> {
        let pacer = Pacer::new(&limits, context.clock);
        Arc::new(Self {
            context,
            api,
            tracker,
            limits,
            pacer,
            witnesses: Witnesses::default(),
            dispatchers: TaskTracker::new(),
            stop: CancellationToken::new(),
        })
    }

    /// Sends every write and returns once all are answered. Dropping the future stops what is not yet sent.
    ///
    /// The writes are prepared on the caller's thread, and paced and sent on the I/O thread.
    pub async fn perform(
        self: &Arc<Self>,
        operation: Operation,
        writes: impl ExactSizeIterator<Item = Result<Write>>,
    ) -> Result<Tally> {
        if writes.len() == 0 {
            return Ok(Tally::default());
        }

        let ramp = operation.pace.wanted(writes.len(), self.limits.default_rate())?;
        let stop = self.stop.child_token();
        let _stop_if_dropped = stop.clone().drop_guard();

        let (chunks, receiver) = mpsc::channel(CHUNKS_AHEAD);
        let dispatcher = Dispatcher::new(self.clone(), operation, writes.len(), stop.clone());
        let dispatching = self.context.halt.on_panic(dispatcher.run(ramp, receiver));
        let dispatching = self.dispatchers.spawn_on(dispatching, &self.context.io);

        let prepared = self.prepare(writes, chunks).await;
        if prepared.is_err() {
            stop.cancel();
        }

        let sent = joined(dispatching).await.flatten();
        self.tracker.fold_if_crowded();
        prepared.and(sent)
    }

    async fn prepare(
        &self,
        mut writes: impl Iterator<Item = Result<Write>>,
        chunks: mpsc::Sender<Vec<Write>>,
    ) -> Result<()> {
        loop {
            // A closed queue means that sending has failed, and the dispatcher says why.
            let Ok(room) = chunks.reserve().await else { break };
            self.tracker.fold_if_crowded();

            let mut chunk = Vec::with_capacity(CHUNK_WRITES);
            let mut bytes = 0;
            while chunk.len() < CHUNK_WRITES && bytes < CHUNK_BYTES {
                let Some(write) = writes.next().transpose()? else { break };
                bytes += write.body_len();
                chunk.push(write);
            }

            if chunk.is_empty() {
                break;
            }
            room.send(chunk);
        }
        Ok(())
    }

    /// Sends nothing more, and returns once every request in flight has its answer.
    pub async fn finish(&self) {
        self.stop.cancel();
        self.dispatchers.close();
        self.dispatchers.wait().await;
    }
}
