//! `phase`, `parallel`, `sleep` and `expect`.

use std::rc::Rc;

use futures_util::{TryStreamExt, stream::FuturesUnordered};
use mlua::{Lua, Value};

use super::{Session, Values, branch::Branch, transcript::PhaseSpan, value};
use crate::{
    error::{Error, Result},
    report::Expectation,
};

const MAX_EXPECTATIONS: usize = 10_000;
const MAX_PHASES: usize = 10_000;

impl Session {
    pub(super) async fn phase(self: Rc<Self>, lua: Lua, given: Values) -> Result<Value> {
        let [name, body] = given.at_most("phase")?;
        let (name, body) = (value::text("a phase's name", &name)?, value::function("a phase's body", &body)?);
        if name.is_empty() || name.contains('/') {
            return Err(Error::input(format!("{name:?} cannot name a phase: a / parts a phase from its metric")));
        }
        let (tracker, clock) = (self.load().await?.tracker.clone(), self.setup.context.clock);
        let mut branch = Branch::current();
        let position = self.transcript().phases.len();
        if position == MAX_PHASES {
            return Err(Error::input(format!("a run may have at most {MAX_PHASES} phases")));
        }
        branch.phase = tracker.lock().metrics.phase(branch.phase, &name);
        self.transcript().phases.push(PhaseSpan { name: name.clone(), start: clock.now(), end: None });
        let outcome = branch.run_with_tickers(async { Ok(body.call_async::<()>(()).await?) }).await;
        self.transcript().phases[position].end = Some(clock.now());
        outcome?;
        let metrics = tracker.lock().metrics.summaries(Some(&name));
        Ok(value::from_json(&lua, &serde_json::json!(metrics))?)
    }

    /// The first error drops the other branches, which stops their requests.
    pub(super) async fn parallel(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let bodies =
            given.0.iter().map(|body| value::function("a branch of parallel", body)).collect::<Result<Vec<_>>>()?;
        self.load().await?;
        let parent = Branch::current();
        let step = parent.next_step();
        let branches = (1..).zip(&bodies).map(|(number, body)| {
            parent.fork(self.setup.seed, &step, number).run(async move { Ok(body.call_async::<()>(()).await?) })
        });
        branches.collect::<FuturesUnordered<_>>().try_collect().await
    }

    pub(super) async fn sleep(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let [length] = given.at_most("sleep")?;
        let length = value::duration("sleep", &length)?;
        self.load().await?;
        tokio::time::sleep(length).await;
        Ok(())
    }

    pub(super) fn expect(&self, _: &Lua, given: Values) -> Result<()> {
        let [metric, conditions @ ..] = given.0.as_slice() else { return Err(Error::input("expect needs a metric")) };
        let metric = value::text("a metric's name", metric)?;
        if conditions.is_empty() {
            return Err(Error::input(format!("expect({metric:?}) needs a condition, such as \"p99 < 1s\"")));
        }
        for condition in conditions {
            let condition = value::text("a condition", condition)?.parse()?;
            let expectations = &mut self.transcript().expectations;
            if expectations.len() == MAX_EXPECTATIONS {
                return Err(Error::input(format!("a run may have at most {MAX_EXPECTATIONS} expectations")));
            }
            expectations.push(Expectation { metric: metric.clone(), condition });
        }
        Ok(())
    }
}
