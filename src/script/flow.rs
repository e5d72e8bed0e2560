//! `phase`, `parallel`, `sleep` and `expect`.

use std::rc::Rc;

use futures_util::{TryStreamExt, stream::FuturesUnordered};
use mlua::{Lua, Value};

use super::{Session, Values, branch::Branch, transcript::PhaseSpan, value};
use crate::{
    error::{Error, Result},
    metrics::Summaries,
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
        let tracker = self.load().await?.tracker.clone();
        let clock = self.setup.context.clock;
        let position = self.transcript().phases.len();
        if position == MAX_PHASES {
            return Err(Error::input(format!("a run may have at most {MAX_PHASES} phases")));
        }

        let outer = Branch::current();
        let start = clock.now();
        let scope = match outer.is_repeated {
            true => tracker.resume_phase(outer.container, &name),
            false => tracker.begin_phase(outer.container, &name),
        };
        if outer.container.is_none() {
            tracker.end_scope(outer.stretch.get(), start);
        }
        self.transcript().phases.push(PhaseSpan { name: name.clone(), start, end: None });

        let inner = outer.inside(scope);
        let outcome = inner.run_with_tickers(async { Ok(body.call_async::<()>(()).await?) }).await;

        let end = clock.now();
        self.transcript().phases[position].end = Some(end);
        tracker.end_scope(scope, end);
        if outer.container.is_none() {
            outer.stretch.set(tracker.begin_stretch());
        }
        outcome?;

        let summaries = tracker.snapshot_of_phase(&name, end).summaries();
        let by_bare_name: Summaries = summaries.into_iter().map(|(name, summary)| (name.bare(), summary)).collect();
        Ok(value::from_json(&lua, &serde_json::json!(by_bare_name))?)
    }

    /// The first error drops the other branches, which stops their requests.
    pub(super) async fn parallel(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let bodies =
            given.0.iter().map(|body| value::function("a branch of parallel", body)).collect::<Result<Vec<_>>>()?;
        let tracker = self.load().await?.tracker.clone();
        let parent = Branch::current();
        let step = parent.next_step();
        let forks: Vec<Branch> =
            (1..=bodies.len() as u64).map(|number| parent.fork(self.setup.seed, &step, number)).collect();

        let branches = forks.iter().zip(&bodies);
        let running =
            branches.map(|(fork, body)| fork.clone().run(async move { Ok(body.call_async::<()>(()).await?) }));
        let outcome = running.collect::<FuturesUnordered<_>>().try_collect().await;

        // A phase in any branch has ended the stretch that came before.
        if forks.iter().any(|fork| fork.stretch.get() != parent.stretch.get()) {
            parent.stretch.set(tracker.begin_stretch());
        }
        outcome
    }

    pub(super) async fn sleep(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let [length] = given.at_most("sleep")?;
        let length = value::duration("sleep", &length)?;
        self.load().await?;

        let context = &self.setup.context;
        let due = context.clock.now() + length;
        tokio::time::sleep(length).await;

        // Another branch may have kept the script's thread busy meanwhile.
        let overslept = context.clock.now().saturating_sub(due);
        let longest = &mut context.audit.evidence().longest_oversleep;
        *longest = overslept.max(*longest);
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
