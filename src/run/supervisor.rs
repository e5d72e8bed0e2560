//! One run from start to end: the script, then its figures, then clean-up.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{Simulation, connection::Connection, findings::Findings};
use crate::{
    cluster::Cluster,
    context::{Context, spawn_thread},
    error::{Error, ErrorKind, Result},
    kubelet::Kubelet,
    load::Load,
    report::Report,
    script::{self, Options, Starter, Transcript},
};

/// A script inside a C function, such as a pattern match, cannot be stopped. It is left behind after this.
const SCRIPT_GRACE: Duration = Duration::from_secs(1);
/// At the script's end, states that are still arriving get this long between two, and this long in all.
const SETTLING: (Duration, Duration) = (Duration::from_millis(250), Duration::from_secs(2));
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(5);

/// What is running once the script has asked for the cluster.
struct Engine {
    connection: Connection,
    load: Arc<Load>,
    kubelet: Option<Kubelet>,
    started: Duration,
}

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
        let mut outcome = run_script(&self.simulation, &self.context, &self.transcript, start).await;
        let mut findings = Findings::new(&self.simulation, &self.cluster, &self.run_id, started_at);
        let engine = self.engine.lock().take();
        if let Some(Engine { connection, load, kubelet, started }) = engine {
            let ended = self.context.clock.now();
            load.finish().await;
            if outcome.is_ok() {
                outcome = self.context.halt.guard(settle(&connection)).await;
            }
            findings.measure(&connection, &self.context, started..ended);
            let cleaned = self.clean_up(&connection, &load, kubelet).await;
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
        findings.into_report(&transcript, &self.context, interrupt.or(outcome.err()))
    }

    async fn start_engine(self, from_script: Options) -> Result<Arc<Load>> {
        let Self { simulation, cluster, context, run_id, .. } = &self;
        let options = simulation.options.or(from_script);
        (simulation.on_log)(&format!(
            "running {} on {cluster}, {} (run {run_id})",
            simulation.scenario.name,
            options.limits().describe_rate()
        ));
        let connection = Connection::open(
            cluster,
            context,
            options.limits(),
            Some((run_id, simulation.seed)),
            simulation.allow_real_nodes,
        )
        .await?;
        let load = connection.load(simulation.namespace.clone()).await?;
        let kubelet = match options.kubelet() {
            Some(behaviour) => Some(connection.kubelet(behaviour).await?),
            None => None,
        };
        *self.engine.lock() = Some(Engine { connection, load: load.clone(), kubelet, started: context.clock.now() });
        Ok(load)
    }

    async fn clean_up(&self, connection: &Connection, load: &Load, kubelet: Option<Kubelet>) -> Result<()> {
        // The kubelet's leases go on until the nodes' turn, but it has no more pods to look after.
        connection.watches.stop().await;
        let stop_kubelet = async {
            if let Some(kubelet) = kubelet {
                kubelet.stop().await;
            }
        };
        let Some(sweeper) = load.sweeper().filter(|_| !self.simulation.keep) else {
            stop_kubelet.await;
            return Ok(());
        };
        let hint = format!("what is left has the label kwok-sim/run={}", self.run_id);
        sweeper.sweep(stop_kubelet).await.map_err(|error| error.at("clean-up is incomplete").hint(hint))
    }
}

/// Runs the script on a thread of its own, so that nothing that is timed waits for Lua.
async fn run_script(
    simulation: &Simulation,
    context: &Context,
    transcript: &Arc<Mutex<Transcript>>,
    start: Starter,
) -> Result<()> {
    let setup = script::Setup {
        scenario: simulation.scenario.clone(),
        arguments: simulation.arguments.clone(),
        seed: simulation.seed,
        catalog: simulation.catalog.clone(),
        context: context.clone(),
        print: simulation.on_print.clone(),
        transcript: transcript.clone(),
        start,
    };
    let ((report, outcome), (alive, ended), runtime) =
        (oneshot::channel(), oneshot::channel::<()>(), context.background.clone());
    let thread = spawn_thread("script", move || {
        runtime.block_on(script::run(setup, |outcome| drop(report.send(outcome))));
        drop(alive);
    })?;
    let outcome = context
        .halt
        .guard(async { outcome.await.unwrap_or_else(|_| Err(Error::input("the script's thread has died"))) })
        .await;
    if tokio::time::timeout(SCRIPT_GRACE, ended).await.is_ok() {
        _ = thread.join();
    }
    outcome
}

/// A script need not wait for a state to have it timed.
async fn settle(connection: &Connection) -> Result<()> {
    let (tracker, (quiet, longest)) = (&connection.tracker, SETTLING);
    let settling = async {
        let mut open = tracker.lock().metrics.unfinished();
        while open > 0
            && let Some(now) =
                tracker.until(quiet, |state| Some(state.metrics.unfinished()).filter(|now| *now != open)).await
        {
            open = now;
        }
    };
    _ = tokio::time::timeout(longest, settling).await;
    Ok(())
}

pub(super) fn declared_arguments(
    simulation: &Simulation,
    context: &Context,
) -> Result<BTreeMap<String, serde_json::Value>> {
    let transcript = Arc::default();
    let stop_here: Starter = Box::new(|_| Box::pin(async { Err(Error::interrupted()) }));
    let outcome = context.background.block_on(async {
        tokio::time::timeout(DESCRIBE_TIMEOUT, run_script(simulation, context, &transcript, stop_here)).await
    });
    context.halt.raise(Error::interrupted());
    match outcome {
        Ok(Err(error)) if error.kind() != ErrorKind::Interrupted => Err(error),
        _ => Ok(transcript.lock().arguments.clone()),
    }
}
