//! Takes the prepared writes of one call, and starts each once the pacer allows it. It runs on the I/O thread.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::mpsc, task::JoinSet};
use tokio_util::sync::CancellationToken;

use super::{
    Operation, Requests, Write,
    bottleneck::Course,
    pacer::Permit,
    send::{Delivery, Sender},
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
        let course = self.stop.run_until_cancelled(self.start_each(ramp, chunks, &mut in_flight)).await.flatten();
        in_flight.join_all().await;

        let results = std::mem::take(&mut *self.results.lock());
        if let Some(course) = course {
            course.explain(&self.operation.label, results.holds.as_ref(), &self.requests);
        }

        match results.first_failure {
            Some(error) => Err(error),
            None if results.finished < self.count => Err(Error::interrupted()),
            None => Ok(results.tally),
        }
    }

    /// `None` if it was stopped early.
    async fn start_each(
        self: &Arc<Self>,
        ramp: Wanted,
        mut chunks: mpsc::Receiver<Vec<Write>>,
        in_flight: &mut JoinSet<Result<()>>,
    ) -> Option<Course> {
        let Requests { context, pacer, limits, .. } = &*self.requests;

        // The ramp starts once there is something to send, so that the first rendering is not lag.
        let mut chunk = chunks.recv().await?;
        let has_own_pace = !matches!(self.operation.pace.speed, Speed::Unpaced | Speed::Burst);
        let mut course = Course::new(context.clock.now(), has_own_pace);
        let mut lane = pacer.open(ramp, if has_own_pace { self.operation.label.clone() } else { String::new() });

        if lane.is_closed_loop() {
            context.audit.evidence().closed_loop = true;
            self.results.lock().holds = Course::is_large_burst(self.count, limits).then(Latencies::default);
        }

        loop {
            for write in chunk {
                let permit = lane.next().await.filter(|_| !self.stop.is_cancelled())?;
                course.last = permit.plan;
                in_flight.spawn(context.halt.on_panic(self.clone().send(write, permit)));
                while in_flight.try_join_next().is_some() {}
            }

            let asked = context.clock.now();
            let Some(next) = chunks.recv().await else { return Some(course) };
            course.starved += context.clock.now() - asked;
            chunk = next;
        }
    }

    async fn send(self: Arc<Self>, write: Write, permit: Permit) {
        let clock = self.requests.context.clock;
        let sender = Sender { requests: &self.requests, operation: &self.operation, stop: &self.stop };

        let started = clock.now();
        let delivery = sender.send(write, &permit).await;
        self.activity.advance();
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
