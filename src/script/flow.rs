//! `setup`, `phase`, `parallel`, `sleep` and `expect`.

use std::rc::Rc;

use futures_util::{TryStreamExt, stream::FuturesUnordered};
use mlua::{Function, Lua, Value};
use tracing::info;

use super::{Session, binding::Values, branch::Branch, json, transcript::PhaseSpan, value};
use crate::{
    error::{Error, Result},
    metrics::{Condition, Snapshot, Summaries},
    report::Expectation,
};

const MAX_EXPECTATIONS: usize = 10_000;
const MAX_PHASES: usize = 10_000;

impl Session {
    pub(super) async fn set_up(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let [body] = given.at_most("setup")?;
        let body = value::function("the body of setup", &body)?;
        if self.transcript().options.has_setup {
            return Err(Error::input("a script may call setup only once"));
        }
        if self.connected.initialized() {
            let error = Error::input("setup must come before the first call that needs the cluster");
            return Err(error.hint("that call has started the --exec programs already"));
        }
        self.transcript().options.has_setup = true;

        let outcome = Branch::current().run(self.call(&body, ())).await;

        // The script may catch the body's error and go on, and must not then pass without its programs.
        let started = match outcome {
            Ok(()) => (self.connect().await?.start_programs)().await,
            Err(error) => Err(self.final_error(error)),
        };
        started.inspect_err(|error| self.setup.context.halt.raise(error.clone()))
    }

    pub(super) async fn phase(self: Rc<Self>, lua: Lua, given: Values) -> Result<Value> {
        let [name, body] = given.at_most("phase")?;
        let name = value::text("a phase's name", &name)?;
        let body = value::function("a phase's body", &body)?;
        if name.is_empty() || name.contains('/') {
            return Err(Error::input(format!("{name:?} cannot name a phase: a / parts a phase from its metric")));
        }

        if let Some(value) = self.transcript().recordings.name_within(&name) {
            return Err(Error::input(format!(
                "{name:?} cannot name a phase: the value {value} would seem to be of it"
            )));
        }

        self.declared.spend_on_text(&name)?;
        let snapshot = self.run_phase(&name, &body).await?;

        let summaries = snapshot.summaries().into_iter();
        let by_bare_name: Summaries = summaries.map(|(name, summary)| (name.bare(), summary)).collect();
        let mut result = serde_json::json!(by_bare_name);
        for (name, mut value) in self.transcript().recordings.of_phase(&name) {
            value.samples.clear();
            result[name] = serde_json::json!(value);
        }
        Ok(json::to_lua(&lua, &result)?)
    }

    /// Runs `body` in a scope of its own, and returns the metrics of all phases called `name` so far.
    async fn run_phase(&self, name: &str, body: &Function) -> Result<Snapshot> {
        let tracker = self.load().await?.shared.tracker.clone();
        let clock = self.setup.context.clock;
        if self.transcript().phases.len() >= MAX_PHASES {
            return Err(Error::input(format!("a run may have at most {MAX_PHASES} phases")));
        }

        // To wait for the servers' readings anywhere else would hold up the schedule of the phase around this one.
        let outer = Branch::current();
        let is_outermost = outer.container.is_none();
        let mut readings = None;
        if let Some(servers) = &self.setup.servers {
            readings = Some((servers, servers.begin_phase(name, is_outermost).await));
        }

        info!(phase = name, "phase started");
        let position = self.transcript().phases.len();
        let start = clock.now();
        let scope = if outer.is_repeated {
            tracker.resume_phase(outer.container, name)
        } else {
            tracker.begin_phase(outer.container, name)
        };
        if is_outermost {
            tracker.end_scope(outer.stretch.get(), start);
        }
        self.transcript().phases.push(PhaseSpan { name: name.to_owned(), start, end: None });

        let outcome = outer.inside(scope, name).run_with_tickers(self.call(body, ())).await;

        let end = clock.now();
        self.transcript().phases[position].end = Some(end);
        tracker.end_scope(scope, end);
        if is_outermost {
            outer.stretch.set(tracker.begin_stretch());
        }
        info!(phase = name, took = ?end.saturating_sub(start), failed = outcome.is_err(), "phase ended");

        let snapshot = outcome.map(|()| tracker.snapshot_of_phase(name, end));
        if let Some((servers, span)) = readings {
            servers.end_phase(span).await;
        }
        snapshot
    }

    /// The first error drops the other branches, which stops their requests.
    pub(super) async fn parallel(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let bodies = given.all().iter().map(|body| value::function("a branch of parallel", body));
        let bodies: Vec<Function> = bodies.collect::<Result<_>>()?;
        self.check_room_for_branches(bodies.len())?;
        let tracker = self.load().await?.shared.tracker.clone();

        let parent = Branch::current();
        let step = parent.next_step();
        let numbers = 1..=bodies.len() as u64;
        let forks: Vec<Branch> = numbers.map(|number| parent.fork(self.setup.seed, &step, number)).collect();

        let running = FuturesUnordered::new();
        for (fork, body) in forks.iter().zip(&bodies) {
            running.push(fork.clone().run(self.call(body, ())));
        }
        let outcome = running.try_collect().await;

        // A phase in any branch has ended the stretch that came before.
        if forks.iter().any(|fork| fork.stretch.get() != parent.stretch.get()) {
            parent.stretch.set(tracker.begin_stretch());
        }
        outcome
    }

    pub(super) async fn sleep(self: Rc<Self>, _: Lua, given: Values) -> Result<()> {
        let [length] = given.at_most("sleep")?;
        let length = value::duration("sleep", &length)?;
        self.connect().await?;

        info!(duration = ?length, "sleeping");
        let context = &self.setup.context;
        let due = context.clock.now() + length;
        tokio::time::sleep(length).await;

        // Another branch may have kept the script's thread busy meanwhile.
        let overslept = context.clock.now().saturating_sub(due);
        let mut evidence = context.audit.evidence();
        evidence.longest_oversleep = evidence.longest_oversleep.max(overslept);
        Ok(())
    }

    pub(super) fn expect(&self, _: &Lua, given: Values) -> Result<()> {
        let [metric, conditions @ ..] = given.all() else {
            return Err(Error::input("expect needs a metric"));
        };
        let metric = value::text("a metric's name", metric)?;
        if conditions.is_empty() {
            return Err(Error::input(format!("expect({metric:?}) needs a condition, such as \"p99 < 1s\"")));
        }

        for condition in conditions {
            let condition = value::text("a condition", condition)?;
            self.declared.spend_on_text(&metric)?;
            self.declared.spend_on_text(&condition)?;

            let condition: Condition = condition.parse()?;
            if self.has_form_of_metric(&metric) {
                condition.check_fits_metric()?;
            }
            if self.transcript().expectations.len() == MAX_EXPECTATIONS {
                return Err(Error::input(format!("a run may have at most {MAX_EXPECTATIONS} expectations")));
            }

            info!(metric, condition = condition.to_string(), "expectation registered");
            self.transcript().expectations.push(Expectation { metric: metric.clone(), condition });
        }
        Ok(())
    }
}
