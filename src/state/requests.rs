//! Folds the events of requests into their metrics, and into the records of their objects.

use std::{sync::Arc, time::Duration};

use super::{
    Answered, Attempted, Event, Objects, Outcome, RequestId, Route, Sent, State, States, TableId, lifecycle::Clocks,
    record::Intent,
};
use crate::{
    api::{Key, Resource},
    metrics::{Cause, End, MetricKey, Queue, Verb},
};

/// A request that is sent and not answered yet.
pub(super) struct OpenRequest {
    route: Arc<Route>,
    key: Key,
    cause: Cause,
}

impl State {
    pub fn route(&mut self, verb: Verb, resource: &Resource, objects: Option<Objects>) -> Arc<Route> {
        let api = self.metrics.metric(MetricKey::Api { verb, resource: resource.plural.clone() });
        let service = self.metrics.metric(MetricKey::Service { verb, resource: resource.plural.clone() });
        Arc::new(Route { verb, api, service, objects })
    }

    pub(super) fn fold(&mut self, event: Event) {
        match event {
            Event::Sent(sent) => self.fold_sent(sent),
            Event::Attempted(attempted) => self.fold_attempted(&attempted),
            Event::Answered(answered) => self.fold_answered(&answered),
            Event::Released { table, key } => self.release(table, &key),
        }
    }

    /// Gives up the claim of a request that was never sent.
    pub fn release(&mut self, table: TableId, key: &Key) {
        self.tables[table.0].update(key, |record| {
            if record.has_open_request() {
                record.intent = Intent::None;
            }
        });
    }

    fn fold_sent(&mut self, Sent { id, route, key, cause, slot_wait, unlikely }: Sent) {
        let cause = self.metrics.about(&key, cause);
        self.metrics.begin(route.api, cause);
        self.metrics.note_wait(route.api, cause, Queue::Slots, slot_wait);

        if let Some(Objects { table, lifecycle }) = &route.objects {
            self.take_as_root(*table, &key, Some(cause));

            let metrics = &mut self.metrics;
            self.tables[table.0].update(&key, |record| match (route.verb, record.intent) {
                (Verb::Create, Intent::Creating) => {
                    record.arrival = Clocks::possible(lifecycle, States::ARRIVAL, cause);
                    record.arrival.confirm(States::ARRIVAL.without(unlikely), metrics);
                }
                (Verb::Delete, Intent::Chosen) => {
                    // What someone else's delete has brought about is no result of this one.
                    let is_first = record.is_alive();
                    record.removal = Clocks::start(lifecycle, States::REMOVAL.when(is_first), cause, metrics);
                    record.intent = Intent::Removing;
                }
                (Verb::Patch | Verb::Scale, _) => {
                    if let Some(seen) = &record.seen {
                        record.updates.sent(id, seen, lifecycle, cause);
                    }
                }
                _ => {}
            });
        }

        self.requests.insert(id, OpenRequest { route, key, cause });
    }

    fn fold_attempted(&mut self, attempted: &Attempted) {
        let Some(request) = self.requests.get(&attempted.id) else { return };
        let cause = Cause { start: attempted.sent, ..request.cause };

        self.metrics.begin(request.route.service, cause);
        self.metrics.end(request.route.service, cause, End::of(attempted.succeeded, attempted.answered));
    }

    fn fold_answered(&mut self, &Answered { id, outcome, at }: &Answered) {
        let Some(OpenRequest { route, key, cause }) = self.requests.remove(&id) else { return };
        self.metrics.end(route.api, cause, End::of(matches!(outcome, Outcome::Stored(_)), at));

        let Some(Objects { table, .. }) = route.objects else { return };
        match route.verb {
            Verb::Create => self.answer_create(table, &key, outcome, at),
            Verb::Delete => self.answer_delete(table, &key, outcome, at),
            Verb::Patch | Verb::Scale => self.answer_update(table, &key, id, route.verb, outcome, at),
        }
    }

    fn answer_create(&mut self, table: TableId, key: &Key, outcome: Outcome, at: Duration) {
        let metrics = &mut self.metrics;
        self.tables[table.0].update(key, |record| match outcome {
            _ if record.intent != Intent::Creating => {}
            Outcome::Stored(_) => record.intent = Intent::Created { at },
            Outcome::AlreadyGone | Outcome::Failed => {
                record.arrival.end_all(End::Failed(at), metrics);
                record.intent = Intent::None;
            }
        });
    }

    fn answer_delete(&mut self, table: TableId, key: &Key, outcome: Outcome, at: Duration) {
        let metrics = &mut self.metrics;
        self.tables[table.0].update(key, |record| {
            if record.intent != Intent::Removing {
                return;
            }
            if !matches!(outcome, Outcome::Stored(_)) {
                record.removal.end_all(End::Failed(at), metrics);
            }
            record.intent = if matches!(outcome, Outcome::Failed) { Intent::None } else { Intent::Removed };
        });
    }

    fn answer_update(&mut self, table: TableId, key: &Key, id: RequestId, verb: Verb, outcome: Outcome, at: Duration) {
        let metrics = &mut self.metrics;
        self.tables[table.0].update(key, |record| match outcome {
            Outcome::Stored(stored) => record.updates.stored(id, stored, metrics),
            Outcome::AlreadyGone | Outcome::Failed => record.updates.failed(id, verb == Verb::Scale, at, metrics),
        });
    }
}
