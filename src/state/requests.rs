//! The requests that are in flight. Their events start and end clocks, and move the records of their objects on.

use std::{collections::HashMap, sync::Arc, time::Duration};

use super::{
    Answered, Attempted, Lifecycle, Outcome, RequestId, Route, Sent, States,
    lifecycle::Clocks,
    record::{Intent, Record},
    table::Tables,
};
use crate::{
    api::Key,
    metrics::{Cause, End, Metrics, Queue, Verb},
};

/// A request that is sent and not answered yet.
struct OpenRequest {
    route: Arc<Route>,
    key: Key,
    cause: Cause,
}

#[derive(Default)]
pub(super) struct OpenRequests(HashMap<RequestId, OpenRequest>);

impl OpenRequests {
    pub fn sent(&mut self, sent: Sent, tables: &mut Tables, metrics: &mut Metrics) {
        metrics.begin(sent.route.api, sent.cause);
        metrics.note_wait(sent.route.api, sent.cause, Queue::Slots, sent.slot_wait);

        if let Some(objects) = &sent.route.objects {
            tables[objects.table].update(&sent.key, |record| start_clocks(record, &sent, &objects.lifecycle, metrics));
        }

        self.0.insert(sent.id, OpenRequest { route: sent.route, key: sent.key, cause: sent.cause });
    }

    /// Records the service time of one attempt, which is never split.
    pub fn attempted(&self, attempted: &Attempted, metrics: &mut Metrics) {
        let Some(request) = self.0.get(&attempted.id) else { return };
        let cause = Cause { start: attempted.sent, split: None, ..request.cause };

        metrics.begin(request.route.service, cause);
        metrics.end(request.route.service, cause, End::of(attempted.succeeded, attempted.answered));
    }

    pub fn answered(&mut self, answered: &Answered, tables: &mut Tables, metrics: &mut Metrics) {
        let &Answered { id, outcome, at } = answered;
        let Some(OpenRequest { route, key, cause }) = self.0.remove(&id) else { return };

        let succeeded = matches!(outcome, Outcome::Stored(_));
        metrics.end(route.api, cause, End::of(succeeded, at));

        let Some(objects) = &route.objects else { return };
        tables[objects.table].update(&key, |record| match route.verb {
            Verb::Create => answer_create(record, outcome, at, metrics),
            Verb::Delete => answer_delete(record, outcome, at, metrics),
            Verb::Patch | Verb::Scale => answer_update(record, route.verb, answered, metrics),
            Verb::Get | Verb::List => {}
        });
    }
}

/// Starts the clocks of the states that are to follow from a request.
fn start_clocks(record: &mut Record, sent: &Sent, lifecycle: &Arc<Lifecycle>, metrics: &mut Metrics) {
    match sent.route.verb {
        Verb::Create if record.intent == Intent::Creating => {
            record.arrival = Clocks::possible(lifecycle, States::ARRIVAL, sent.cause);
            record.arrival.confirm(States::ARRIVAL.without(sent.unlikely), metrics);
        }
        Verb::Delete if record.intent == Intent::Chosen => {
            // What someone else's delete has brought about is no result of this one.
            let is_first_delete = record.is_alive();
            record.removal = Clocks::start(lifecycle, States::REMOVAL.when(is_first_delete), sent.cause, metrics);
            record.intent = Intent::Removing;
        }
        Verb::Patch | Verb::Scale => {
            if let Some(seen) = &record.seen {
                record.updates.sent(sent.id, seen, lifecycle, sent.cause);
            }
        }
        // A delete's claim lapses if another object takes the name before it is sent.
        Verb::Create | Verb::Delete | Verb::Get | Verb::List => {}
    }
}

fn answer_create(record: &mut Record, outcome: Outcome, at: Duration, metrics: &mut Metrics) {
    if record.intent != Intent::Creating {
        return;
    }

    match outcome {
        Outcome::Stored(_) => record.intent = Intent::Created { at },
        Outcome::AlreadyGone | Outcome::Failed => {
            record.arrival.end_all(End::Failed(at), metrics);
            record.intent = Intent::None;
        }
    }
}

fn answer_delete(record: &mut Record, outcome: Outcome, at: Duration, metrics: &mut Metrics) {
    if record.intent != Intent::Removing {
        return;
    }

    if !matches!(outcome, Outcome::Stored(_)) {
        record.removal.end_all(End::Failed(at), metrics);
    }
    record.intent = match outcome {
        Outcome::Stored(_) | Outcome::AlreadyGone => Intent::Removed,
        Outcome::Failed => Intent::None,
    };
}

fn answer_update(record: &mut Record, verb: Verb, answered: &Answered, metrics: &mut Metrics) {
    match answered.outcome {
        Outcome::Stored(stored) => record.updates.stored(answered.id, stored, metrics),
        Outcome::AlreadyGone | Outcome::Failed => {
            let meant_new_generation = verb == Verb::Scale;
            record.updates.failed(answered.id, meant_new_generation, answered.at, metrics);
        }
    }
}
