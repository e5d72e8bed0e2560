//! One measured read, from its first attempt to the last byte of its last page.

use std::{sync::Arc, time::Duration};

use tracing::debug;

use super::{
    pacer::Permit,
    sender::{Delivery, Sender},
    write::{Read, Subject},
};
use crate::{
    api::{Call, Exchange, Failure, Key, Query, Retryable, Skimmed, retry},
    context::joined,
    error::{Error, Result},
    state::{Answered, Attempted, Event, Outcome, RequestId, Route, Sent, States, Stored},
};

impl Sender<'_> {
    pub async fn read(&self, route: Arc<Route>, read: &Arc<Read>, permit: &Permit) -> Delivery {
        let tracker = &self.requests.tracker;
        let key = match self.choose(read).await {
            Ok(key) => key,
            Err(error) => return Delivery { cause: None, result: Err(error) },
        };

        let id = tracker.next_request();
        let cause = self.cause(permit, Duration::ZERO);
        let slot_wait = permit.slot_wait();
        let sent = Sent { id, route, key: key.clone(), cause, slot_wait, unlikely: States::NONE, split: None };
        tracker.post(Event::Sent(sent));

        let last_answer = self.requests.context.clock.now();
        let mut pages = Pages { sender: self, permit, id, read, key, next_page: String::new(), last_answer };
        let result = pages.read_all().await;

        let outcome = if result.is_ok() { Outcome::Stored(Stored::default()) } else { Outcome::Failed };
        tracker.post(Event::Answered(Answered { id, outcome, at: pages.last_answer }));
        Delivery { cause: Some(cause), result }
    }

    /// The object to get. It is chosen only now, since a group's members may change during a call.
    async fn choose(&self, read: &Read) -> Result<Key> {
        let Subject::Objects(turns) = &read.subject else { return Ok(Key::new("", "")) };
        let turns = turns.clone();
        self.in_background(move || turns.next()).await?
    }
}

/// The attempts at the pages of one read. A get has one page.
struct Pages<'a> {
    sender: &'a Sender<'a>,
    permit: &'a Permit,
    id: RequestId,
    read: &'a Arc<Read>,
    key: Key,
    next_page: String,
    last_answer: Duration,
}

impl Pages<'_> {
    async fn read_all(&mut self) -> Result<()> {
        let retry_for = self.sender.requests.limits.retry_for;
        loop {
            let page = match retry(self, retry_for).await {
                Ok(page) => page?,
                Err(failure) => return self.judge(failure).await,
            };
            self.account_for(&page);

            if page.next_page.is_empty() {
                return Ok(());
            }
            if page.next_page == self.next_page {
                return Err(Failure::unreadable(&self.call(), "its pages have no end").into());
            }
            if self.sender.stop.is_cancelled() {
                return Err(Error::interrupted());
            }
            self.next_page = page.next_page;
        }
    }

    /// A 404 is the right answer for a member that has gone since it was chosen.
    async fn judge(&self, failure: Failure) -> Result<()> {
        if let Subject::Objects(turns) = &self.read.subject
            && failure.is(404)
        {
            let turns = turns.clone();
            let key = self.key.clone();
            if self.sender.in_background(move || turns.was_removed(&key)).await? {
                return Ok(());
            }
        }

        debug!("{} has failed for good ({})", failure.call(), failure.class());
        Err(failure.into())
    }

    fn account_for(&self, page: &Skimmed) {
        let audit = &self.sender.requests.context.audit;
        audit.evidence().read_bytes += page.bytes;

        if self.read.options.wants_protobuf && !page.is_protobuf {
            let plural = &self.read.resource.plural;
            audit.warn(format!("the server sent {plural} as JSON, although protobuf was asked for"));
        }
    }

    fn call(&self) -> Call {
        let Read { resource, options, subject, .. } = &**self.read;
        match subject {
            Subject::Objects(_) => Call::read_with(resource, &self.key, *options),
            Subject::List { namespace, labels, fields, limit } => {
                Query { resource, namespace, labels, fields }.page_with(*options, *limit, &self.next_page)
            }
        }
    }
}

impl Retryable for Pages<'_> {
    /// An error in this result is final and is never retried, whereas a `Failure` may be.
    type Output = Result<Skimmed>;

    async fn attempt(&mut self, _follows_lost_answer: bool) -> Result<Self::Output, Failure> {
        let context = &self.sender.requests.context;
        let clock = context.clock;
        let tracker = self.sender.requests.tracker.clone();
        let read = self.read.clone();
        let call = self.call();
        let id = self.id;

        let skimming = async move {
            let post = |Exchange { took, succeeded }| {
                let answered = clock.now();
                let sent = answered.saturating_sub(took);
                tracker.post(Event::Attempted(Attempted { id, sent, answered, succeeded }));
            };
            let page = read.api.skim(&call, post).await;
            (page, clock.now())
        };

        match joined(context.reading.spawn(context.halt.on_panic(skimming))).await {
            Ok((page, at)) => {
                self.last_answer = at;
                page.map(Ok)
            }
            Err(error) => Ok(Err(error)),
        }
    }

    async fn wait_to_retry(&mut self, pause: Duration) -> bool {
        self.sender.wait_to_retry(self.permit, self.last_answer + pause).await
    }
}
