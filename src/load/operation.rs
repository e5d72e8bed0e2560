//! The writes of one call: prepared on the caller's thread, paced and sent on the I/O thread.

use std::{sync::Arc, time::Duration};

use tokio::{sync::mpsc, task::JoinSet};

use super::{
    Load, Target,
    pacer::Lane,
    send::{Sender, Verb, Write},
};
use crate::{
    context::joined,
    error::{Error, Result},
    input::duration,
    metrics::{MetricKey, Scope},
    schedule::{Pace, Slot, Speed, Wanted},
};

/// Writes cross between the threads in chunks, which saves a wake-up for each.
const CHUNK_WRITES: usize = 32;
const CHUNK_BYTES: usize = 256 << 10;
const CHUNKS_AHEAD: usize = 8;
/// A call that ends later than planned by both of these gets a warning.
const NOTABLE_DELAY: (Duration, f64) = (Duration::from_millis(500), 0.05);

pub(super) struct Operation<'a> {
    pub verbs: &'a [Verb],
    pub target: &'a Target,
    pub pace: Pace,
    pub scope: Scope,
}

impl Load {
    /// Sends every write and returns once all are answered. Dropping the future stops what is not yet sent.
    pub(super) async fn perform(
        self: &Arc<Self>,
        operation: Operation<'_>,
        writes: impl ExactSizeIterator<Item = Result<Write>>,
    ) -> Result<()> {
        if writes.len() == 0 {
            return Ok(());
        }
        let ramp = operation.pace.wanted(writes.len(), self.limits.default_rate())?;
        let sender = Arc::new(self.sender(&operation, writes.len()));
        let _stop_if_dropped = sender.stop.clone().drop_guard();
        let (chunks, receiver) = mpsc::channel(CHUNKS_AHEAD);
        let has_own_pace = !matches!(operation.pace.speed, Speed::Unpaced | Speed::Burst);
        let dispatching = self.context.halt.on_panic(dispatch(sender.clone(), ramp, has_own_pace, receiver));
        let dispatch = self.operations.spawn_on(dispatching, &self.context.io);
        let prepared = prepare(writes, chunks).await;
        if prepared.is_err() {
            sender.stop.cancel();
        }
        let sent = joined(dispatch).await.flatten();
        prepared.and(sent)
    }

    fn sender(self: &Arc<Self>, &Operation { verbs, target, scope, .. }: &Operation<'_>, count: usize) -> Sender {
        let metrics_of = |&verb: &Verb| {
            let metrics = &mut self.tracker.lock().metrics;
            let api = metrics.metric(MetricKey::Api { verb, resource: target.resource.plural.clone() });
            let service = metrics.metric(MetricKey::Service { verb, resource: target.resource.plural.clone() });
            (verb, api, service)
        };
        let action = if let [only] = verbs { only.name() } else { "churn" };
        Sender {
            load: self.clone(),
            target: target.clone(),
            scope,
            metrics: verbs.iter().map(metrics_of).collect(),
            activity: self.context.board.begin(format!("{action} {target}"), count),
            stop: self.stop.child_token(),
        }
    }
}

async fn prepare(mut writes: impl Iterator<Item = Result<Write>>, chunks: mpsc::Sender<Vec<Write>>) -> Result<()> {
    // A closed queue means that sending has failed, and says why itself.
    while let Ok(room) = chunks.reserve().await {
        let (mut chunk, mut bytes) = (Vec::with_capacity(CHUNK_WRITES), 0);
        while chunk.len() < CHUNK_WRITES
            && bytes < CHUNK_BYTES
            && let Some(write) = writes.next().transpose()?
        {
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

async fn dispatch(
    sender: Arc<Sender>,
    ramp: Wanted,
    has_own_pace: bool,
    mut chunks: mpsc::Receiver<Vec<Write>>,
) -> Result<()> {
    let load = &sender.load;
    let first_failure = Arc::new(std::sync::OnceLock::new());
    let mut in_flight = JoinSet::new();
    let sending = async {
        // The ramp starts once there is something to send, so that the first rendering is not lag.
        let mut chunk = chunks.recv().await?;
        let (start, mut lane): (_, Lane) = (
            load.context.clock.now(),
            load.pacer.open(ramp, if has_own_pace { sender.activity.label.clone() } else { String::new() }),
        );
        load.context.audit.evidence().closed_loop |= lane.is_closed_loop();
        let mut last = None;
        loop {
            for write in chunk {
                let permit = lane.next().await.filter(|_| !sender.stop.is_cancelled())?;
                last = permit.plan;
                let (sender, first_failure) = (sender.clone(), first_failure.clone());
                in_flight.spawn(load.context.halt.on_panic(async move {
                    if let Err(error) = sender.send(write, permit).await {
                        sender.load.on_failed_write(error, &sender, &first_failure);
                    }
                }));
                while in_flight.try_join_next().is_some() {}
            }
            match chunks.recv().await {
                Some(next) => chunk = next,
                None => return last.map(|last| (start, last)),
            }
        }
    };
    if let Some(Some((start, last))) = sender.stop.run_until_cancelled(sending).await {
        warn_of_delay(&sender, start, last, has_own_pace);
    }
    drop(chunks);
    in_flight.join_all().await;
    match first_failure.get() {
        Some(error) => Err(error.clone()),
        None if load.stop.is_cancelled() => Err(Error::interrupted()),
        None => Ok(()),
    }
}

impl Load {
    fn on_failed_write(&self, error: Error, sender: &Sender, first_failure: &std::sync::OnceLock<Error>) {
        let is_passed_over = self.limits.continue_on_error && error.kind() == crate::ErrorKind::Cluster;
        if is_passed_over {
            self.context.audit.tolerate(&format!("{} failed", sender.activity.label), &error);
        } else {
            first_failure.get_or_init(|| error);
            sender.stop.cancel();
        }
    }
}

fn warn_of_delay(sender: &Sender, start: Duration, (last, ready): (Slot, Duration), has_own_pace: bool) {
    let (audit, label) = (&sender.load.context.audit, &sender.activity.label);
    let notable = |actual: Duration, planned: Duration| {
        let delay = actual.saturating_sub(planned);
        (delay > NOTABLE_DELAY.0.max(planned.saturating_sub(start).mul_f64(NOTABLE_DELAY.1)))
            .then(|| duration::show(delay))
    };
    if let Some(delay) = notable(last.due, last.wanted).filter(|_| has_own_pace) {
        audit.warn(format!("{label}: the cap of qps stretched its pace by {delay}"));
    }
    if let Some(delay) = notable(ready, last.due) {
        audit.warn(format!(
            "{label}: the cluster took less than the offered rate, and the last request went {delay} after its time"
        ));
    }
}
