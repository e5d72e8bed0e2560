//! `every`: calls on a schedule, beside the rest of their phase.

use std::{cell::RefCell, rc::Rc, time::Duration};

use futures_util::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use mlua::{Function, Lua};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::{Session, Values, branch::Branch, failure::Place, value};
use crate::error::{Error, Result};

const SHORTEST_INTERVAL: Duration = Duration::from_millis(1);
const MOST_UNFINISHED_CALLS: usize = 10_000;

/// The tickers of one phase, or of the whole script.
#[derive(Default)]
pub(super) struct Tickers {
    new: RefCell<Vec<LocalBoxFuture<'static, Result<()>>>>,
    added: Notify,
    ended: CancellationToken,
}

impl Tickers {
    /// Runs `body` with the tickers that it starts. Calls that have begun when it ends are waited for.
    pub async fn beside(&self, body: impl Future<Output = Result<()>>) -> Result<()> {
        let (mut body, mut running) = (std::pin::pin!(body), FuturesUnordered::new());
        let _no_cycle = Forget(self);
        loop {
            running.extend(self.new.take());
            if self.ended.is_cancelled() && running.is_empty() {
                return Ok(());
            }
            tokio::select! {
                outcome = &mut body, if !self.ended.is_cancelled() => outcome.map(|()| self.ended.cancel())?,
                Some(outcome) = running.next() => outcome?,
                () = self.added.notified() => {}
            }
        }
    }
}

/// A ticker holds its branch, which holds the tickers.
struct Forget<'a>(&'a Tickers);

impl Drop for Forget<'_> {
    fn drop(&mut self) {
        self.0.new.take();
    }
}

impl Session {
    pub(super) async fn every(self: Rc<Self>, lua: Lua, given: Values) -> Result<()> {
        let [interval, body] = given.at_most("every")?;
        let (interval, body, place) = (
            value::duration("an interval", &interval)?,
            value::function("what every calls", &body)?,
            Place::here(&lua),
        );
        if interval < SHORTEST_INTERVAL {
            return Err(Error::input("an interval must be at least 1ms"));
        }
        self.load().await?;

        // One scope for all calls, so that the time between them counts in their rate.
        let branch = Branch::current().repeated();
        self.note_call(&serde_json::json!(["every", interval]));
        let (tickers, step, start) = (branch.tickers.clone(), branch.next_step(), self.setup.context.clock.now());
        let ticker = async move {
            self.tick(&branch, &step, start, interval, &body).await.map_err(|error| place.mark(error).into())
        };
        tickers.new.borrow_mut().push(Box::pin(ticker));
        tickers.added.notify_one();
        Ok(())
    }

    async fn tick(
        &self,
        branch: &Branch,
        step: &str,
        start: Duration,
        interval: Duration,
        body: &Function,
    ) -> Result<()> {
        let (context, mut calls, mut number) = (&self.setup.context, FuturesUnordered::new(), 1);
        loop {
            let due = start + interval * number;
            tokio::select! {
                biased;
                Some(outcome) = calls.next() => outcome?,
                () = branch.tickers.ended.cancelled() => break,
                () = context.clock.sleep_until(due) => {
                    context.audit.evidence().lag.record(context.clock.now().saturating_sub(due));
                    let mut call = branch.fork(self.setup.seed, step, number.into());
                    // How many calls there are depends on the clock, so the first stands for all in the plan.
                    call.is_in_plan &= number == 1;
                    calls.push(call.run(async move { Ok(body.call_async::<()>(number).await?) }));
                    number += 1;
                }
            }
            if calls.len() > MOST_UNFINISHED_CALLS {
                return Err(Error::cluster(format!("{MOST_UNFINISHED_CALLS} calls from every have not returned")));
            }
        }
        while let Some(outcome) = calls.next().await {
            outcome?;
        }
        Ok(())
    }
}
