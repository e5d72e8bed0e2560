//! One run from start to end: the script, then its figures, then clean-up.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    Simulation,
    engine::{Engine, surroundings},
    findings::Findings,
};
use crate::{
    cluster::Cluster,
    context::{Context, spawn_thread},
    error::{Error, ErrorKind, Result},
    load::Surroundings,
    report::Report,
    script::{self, Connected, Options, Starter, Transcript},
};

/// A script inside a C function, such as a pattern match, cannot be stopped. It is left behind after this.
const SCRIPT_GRACE: Duration = Duration::from_secs(1);
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub(super) struct Supervisor {
    simulation: Arc<Simulation>,
    cluster: Cluster,
    context: Context,
    run_id: String,
    transcript: Arc<Mutex<Transcript>>,
    engine: Arc<Mutex<Option<Engine>>>,
}

impl Supervisor {
    pub fn new(simulation: Simulation, cluster: Cluster, context: Context, run_id: String) -> Self {
        Self {
            simulation: Arc::new(simulation),
            cluster,
            context,
            run_id,
            transcript: Arc::default(),
            engine: Arc::default(),
        }
    }

    pub async fn run(self) -> Report {
        let started_at = jiff::Timestamp::now();
        let this = self.clone();
        let start: Starter = Box::new(move |options| Box::pin(this.clone().start_engine(options)));
        let mut outcome =
            run_script(&self.simulation, surroundings(&self.cluster), &self.context, &self.transcript, start).await;
        let mut findings = Findings::new(&self.simulation, &self.cluster, &self.run_id, started_at);
        let engine = self.engine.lock().take();
        if let Some(mut engine) = engine {
            engine.load.finish().await;
            if outcome.is_ok() {
                outcome = self.context.halt.guard(engine.settle()).await;
            }
            engine.node_groups.stop().await;
            _ = self.context.halt.guard(engine.check_unfinished().map(Ok)).await;

            let samples = engine.take_samples().await;
            findings.measure(&engine.connection, &self.context, samples);
            let cleaned = engine.clean_up(self.simulation.keep).await;
            outcome = match (outcome, cleaned) {
                (Err(error), Err(left)) => {
                    self.context.audit.warn(left.to_string());
                    Err(error)
                }
                (outcome, cleaned) => outcome.and(cleaned),
            };
        }
        let interrupt = self.context.halt.cause().filter(|cause| cause.kind() == ErrorKind::Interrupted);
        let transcript = self.transcript.lock().clone();
        findings.into_report(
            &transcript,
            &self.context,
            self.context.halt.first_panic().or(interrupt).or(outcome.err()),
        )
    }

    async fn start_engine(self, from_script: Options) -> Result<Connected> {
        let Self { simulation, cluster, context, run_id, .. } = &self;
        let options = simulation.options.or(from_script);
        (simulation.on_log)(&format!(
            "running {} on {cluster}, {} (run {run_id})",
            simulation.scenario.name,
            options.limits().describe_rate()
        ));
        let engine = Engine::start(simulation, cluster, context, run_id, options).await?;
        let connected = Connected { load: engine.load.clone(), node_groups: engine.node_groups.clone() };
        *self.engine.lock() = Some(engine);
        Ok(connected)
    }
}

/// Runs the script on a thread of its own, so that nothing that is timed waits for Lua.
async fn run_script(
    simulation: &Simulation,
    surroundings: Surroundings,
    context: &Context,
    transcript: &Arc<Mutex<Transcript>>,
    start: Starter,
) -> Result<()> {
    let setup = script::Setup {
        scenario: simulation.scenario.clone(),
        arguments: simulation.arguments.clone(),
        seed: simulation.seed,
        catalog: simulation.catalog.clone(),
        functions: simulation.functions.clone(),
        surroundings,
        context: context.clone(),
        print: simulation.on_print.clone(),
        transcript: transcript.clone(),
        start,
    };
    let (report, outcome) = oneshot::channel();
    let (alive, ended) = oneshot::channel::<()>();
    let script_context = context.clone();
    let thread = spawn_thread("script", move || {
        let script = script::run(setup, |outcome| drop(report.send(outcome)));
        _ = script_context.background.block_on(script_context.halt.on_panic(script));
        drop(alive);
    })?;

    // Only a panic ends the script without an outcome, and that halts the run.
    let outcome = match context.halt.guard(outcome.map(Ok)).await {
        Ok(Ok(outcome)) => outcome,
        _ => Err(context.halt.raised().await),
    };
    if tokio::time::timeout(SCRIPT_GRACE, ended).await.is_ok() {
        _ = thread.join();
    }
    outcome
}

pub(super) fn declared_arguments(
    simulation: &Simulation,
    context: &Context,
) -> Result<BTreeMap<String, serde_json::Value>> {
    let (transcript, everything) =
        (Arc::default(), Surroundings { has_scheduler: true, has_controllers: true, has_kubelet: true });
    let stop_here: Starter = Box::new(|_| Box::pin(async { Err(Error::interrupted()) }));
    let outcome = context.background.block_on(async {
        tokio::time::timeout(DESCRIBE_TIMEOUT, run_script(simulation, everything, context, &transcript, stop_here))
            .await
    });
    context.halt.raise(Error::interrupted());
    match outcome {
        Ok(Err(error)) if error.kind() != ErrorKind::Interrupted => Err(error),
        _ => Ok(transcript.lock().arguments.clone()),
    }
}
