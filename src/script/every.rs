//! `every`: calls on a schedule, beside the rest of their phase.

use std::{rc::Rc, time::Duration};

use futures_util::{StreamExt, stream::FuturesUnordered};
use mlua::{Function, Lua};

use super::{Session, binding::Values, branch::Branch, failure::Place, value};
use crate::error::{Error, Result};

const MIN_INTERVAL: Duration = Duration::from_millis(1);
const MAX_UNFINISHED_CALLS: usize = 10_000;
/// A schedule that is this far behind lets the other branches run between its calls. It may never catch up.
const FAR_BEHIND: Duration = Duration::from_millis(250);

impl Session {
    pub(super) async fn every(self: Rc<Self>, lua: Lua, given: Values) -> Result<()> {
        let [interval, body] = given.at_most("every")?;
        let interval = value::duration("an interval", &interval)?;
        let body = value::function("what every calls", &body)?;
        if interval < MIN_INTERVAL {
            return Err(Error::input("an interval must be at least 1ms"));
        }

        let place = Place::here(&lua);
        self.connect().await?;
        self.note_call(&serde_json::json!(["every", interval]));

        // All calls share one scope, so that the time between them counts in their rate.
        let branch = Branch::current().repeated();
        let tickers = branch.tickers.clone();
        let step = branch.next_step();
        let start = self.setup.context.clock.now();
        let _counted = self.count_branch()?;
        let ticker = Ticker { session: self, _counted, branch, step, start, interval, body };

        tickers.add(async move {
            let outcome = ticker.run().await;
            outcome.map_err(|error| place.mark(error).into())
        });
        Ok(())
    }
}

/// The schedule that one call of `every` set up.
struct Ticker {
    session: Rc<Session>,
    _counted: Rc<()>,
    branch: Branch,
    /// The name of the `every` call, from which each call of the body forks.
    step: String,
    start: Duration,
    interval: Duration,
    body: Function,
}

impl Ticker {
    /// Starts a call at each interval until the phase's body ends, then waits for the calls that have begun.
    async fn run(&self) -> Result<()> {
        let context = &self.session.setup.context;
        let mut calls = FuturesUnordered::new();
        let mut number = 1;

        loop {
            let due = self.start + self.interval * number;
            tokio::select! {
                biased;
                Some(outcome) = calls.next() => outcome?,
                () = self.branch.tickers.body_ended() => break,
                () = context.clock.sleep_until(due) => {
                    let lag = context.clock.now().saturating_sub(due);
                    context.audit.evidence().lag.record(lag);

                    calls.push(self.call(number));
                    number += 1;
                    if lag > FAR_BEHIND {
                        tokio::task::yield_now().await;
                    }
                }
            }

            if calls.len() > MAX_UNFINISHED_CALLS {
                return Err(Error::cluster(format!("{MAX_UNFINISHED_CALLS} calls from every have not returned")));
            }
        }

        while let Some(outcome) = calls.next().await {
            outcome?;
        }
        Ok(())
    }

    fn call(&self, number: u32) -> impl Future<Output = Result<()>> {
        let mut branch = self.branch.fork(self.session.setup.seed, &self.step, number.into());
        // How many calls there are depends on the clock, so the first stands for all in the plan.
        branch.is_in_plan &= number == 1;

        branch.run(self.session.call(&self.body, number))
    }
}
