//! Takes the prepared writes of one call, and starts each once the pacer allows it. It runs on the I/O thread.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    Operation, Requests, Write,
    bottleneck::Observations,
    pacer::Permit,
    sender::{Delivery, Sender},
};
use crate::{
    context::Activity,
    error::{Error, ErrorKind, Result},
    metrics::{Cause, Latencies},
    schedule::{Speed, Wanted},
};

/// What became of a call's writes.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// The cause of the first write that was answered.
    pub cause: Option<Cause>,
    /// How many failed without stopping the call, as `on_error` allows.
    pub passed_over: usize,
}

#[derive(Default)]
struct Results {
    tally: Tally,
    first_failure: Option<Error>,
    finished: usize,
    /// How long each write of a large burst held its slot.
    holds: Option<Latencies>,
}

pub(super) struct Dispatcher {
    requests: Arc<Requests>,
    operation: Operation,
    count: usize,
    activity: Arc<Activity>,
    stop: CancellationToken,
    results: Mutex<Results>,
}

impl Dispatcher {
    pub fn new(requests: Arc<Requests>, operation: Operation, count: usize, stop: CancellationToken) -> Arc<Self> {
        let activity = requests.context.board.begin(operation.label.clone(), count);
        Arc::new(Self { requests, operation, count, activity, stop, results: Mutex::default() })
    }

    /// Returns once every write that was started has its answer.
    pub async fn run(self: Arc<Self>, ramp: Wanted, chunks: mpsc::Receiver<Vec<Write>>) -> Result<Tally> {
        let mut in_flight = JoinSet::new();
        let observations = self.stop.run_until_cancelled(self.start_each(ramp, chunks, &mut in_flight)).await.flatten();
        in_flight.join_all().await;

        let results = std::mem::take(&mut *self.results.lock());
        if let Some(observations) = observations {
            observations.explain(&self.operation.label, results.holds.as_ref(), &self.requests);
        }

        match results.first_failure {
            Some(error) => Err(error),
            None if results.finished < self.count => Err(Error::interrupted()),
            None => Ok(results.tally),
        }
    }

    /// Starts each write at its time. `None` means that the call was stopped early.
    async fn start_each(
        self: &Arc<Self>,
        ramp: Wanted,
        mut chunks: mpsc::Receiver<Vec<Write>>,
        in_flight: &mut JoinSet<Result<()>>,
    ) -> Option<Observations> {
        let Requests { context, pacer, limits, .. } = &*self.requests;

        // The ramp starts once there is something to send, so that the first rendering is not lag.
        let mut chunk = chunks.recv().await?;
        let has_own_pace = !matches!(self.operation.pace.speed, Speed::Unpaced | Speed::Burst);
        let mut observations = Observations::new(context.clock.now(), has_own_pace);

        // Calls without a pace use one empty name, so each continues the pace of the last one that ended.
        let pace_name = if has_own_pace { self.operation.label.clone() } else { String::new() };
        let mut lane = pacer.open(ramp, pace_name);

        if lane.is_closed_loop() {
            context.audit.evidence().closed_loop = true;
            if Observations::is_large_burst(self.count, limits) {
                self.results.lock().holds = Some(Latencies::default());
            }
        }

        loop {
            for write in chunk {
                let permit = lane.next().await?;
                if self.stop.is_cancelled() {
                    return None;
                }

                observations.last = permit.plan;
                in_flight.spawn(context.halt.on_panic(self.clone().send(write, permit)));
                forget_finished(in_flight);
            }

            let asked = context.clock.now();
            let next = chunks.recv().await;
            let Some(next) = next else { return Some(observations) };
            observations.starved += context.clock.now() - asked;
            chunk = next;
        }
    }

    async fn send(self: Arc<Self>, write: Write, permit: Permit) {
        let clock = self.requests.context.clock;
        let sender = Sender { requests: &self.requests, operation: &self.operation, stop: &self.stop };

        let started = clock.now();
        let delivery = sender.send(write, &permit).await;
        self.activity.advance();
        if let Some(cause) = delivery.cause {
            self.activity.note_latency(clock.now().saturating_sub(cause.start));
        }
        self.note(delivery, clock.now() - started);
    }

    fn note(&self, Delivery { cause, result }: Delivery, held: Duration) {
        let Requests { context, limits, .. } = &*self.requests;

        let results = &mut *self.results.lock();
        results.finished += 1;
        results.tally.cause = results.tally.cause.or(cause);
        if let Some(holds) = &mut results.holds {
            holds.record(held);
        }

        let Err(error) = result else { return };
        if limits.continue_on_error && error.kind() == ErrorKind::Cluster {
            results.tally.passed_over += 1;
            context.audit.tolerate(&format!("{} failed", self.operation.label), &error);
        } else {
            results.first_failure.get_or_insert(error);
            self.stop.cancel();
        }
    }
}

/// Frees the tasks that are over, so that the set holds only those in flight. Each has noted its own result.
fn forget_finished(tasks: &mut JoinSet<Result<()>>) {
    loop {
        let finished = tasks.try_join_next();
        if finished.is_none() {
            return;
        }
    }
}
