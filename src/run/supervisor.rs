//! One run from start to end: the script, then its figures, then clean-up.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tracing::info;

use super::{
    engine::{Engine, surroundings},
    findings::Findings,
    settings::Settings,
};
use crate::{
    cluster::Cluster,
    context::{Context, spawn_thread},
    error::{Error, ErrorKind, Result},
    load::Surroundings,
    report::Report,
    scrape::{Execs, Servers},
    script::{self, Connected, Options, Starter, Transcript},
    template::Catalog,
};

/// A script inside a C function, such as a pattern match, cannot be stopped. Its thread is left behind after this.
const SCRIPT_GRACE: Duration = Duration::from_secs(1);
/// How long a script may run when it is only asked for its `args`.
const DESCRIBE_TIMEOUT: Duration = Duration::from_secs(5);

/// Clones share the transcript and the engine.
#[derive(Clone)]
pub(super) struct Supervisor {
    settings: Arc<Settings>,
    cluster: Cluster,
    context: Context,
    run_id: String,
    servers: Arc<Servers>,
    transcript: Arc<Mutex<Transcript>>,
    /// It is started when the script first needs the cluster, since the script's `options` configure it.
    engine: Arc<Mutex<Option<Engine>>>,
}

impl Supervisor {
    pub fn new(settings: Settings, cluster: Cluster, context: Context, run_id: String, servers: Arc<Servers>) -> Self {
        Self {
            settings: Arc::new(settings),
            cluster,
            context,
            run_id,
            servers,
            transcript: Arc::default(),
            engine: Arc::default(),
        }
    }

    pub async fn run(self) -> Report {
        let mut findings = Findings::new(&self.settings, &self.cluster, &self.run_id);

        for warning in self.settings.config.warnings() {
            self.context.audit.warn(warning);
        }

        info!(scenario = self.settings.scenario.name, run = %self.run_id, "starting the script");
        let supervisor = self.clone();
        let start: Starter = Box::new(move |options| Box::pin(supervisor.clone().start_engine(options)));
        let surroundings = surroundings(&self.cluster);
        let servers = Some(self.servers.clone());
        let mut outcome =
            run_script(&self.settings, surroundings, servers, &self.context, &self.transcript, start).await;
        info!(failed = outcome.is_err(), "the script has ended");

        let engine = self.engine.lock().take();
        if let Some(mut engine) = engine {
            outcome = self.end_load(&engine, outcome).await;

            let samples = engine.take_samples().await;
            findings.measure(&engine.connection, &self.context, samples);
            _ = self.context.halt.guard(self.servers.finish().map(Ok)).await;
            findings.add_servers(&self.servers, &self.context);

            outcome = self.clean_up(engine, outcome).await;
        }

        let transcript = self.transcript.lock().clone();
        findings.into_report(&transcript, &self.context, self.final_error(outcome))
    }

    async fn start_engine(self, from_script: Options) -> Result<Connected> {
        let Self { settings, cluster, context, run_id, .. } = &self;
        let options = settings.options.or(&from_script);

        let rate = options.limits().describe_rate();
        (settings.on_log)(&format!("running {} on {cluster}, {rate} (run {run_id})", settings.scenario.name));

        let has_setup = options.has_setup;
        let engine = Engine::start(settings, cluster, context, run_id, options).await?;
        let supervisor = self.clone();
        let connected = Connected {
            load: engine.load.clone(),
            node_groups: engine.node_groups.clone(),
            stages: engine.stages.clone(),
            start_programs: Box::new(move || Box::pin(supervisor.clone().start_programs())),
        };
        self.servers.connect(engine.connection.connector.clone(), engine.connection.tracker.clone());
        *self.engine.lock() = Some(engine);

        self.servers.begin(if has_setup && !settings.execs.is_empty() { Execs::Waiting } else { self.execs() }).await?;
        Ok(connected)
    }

    async fn start_programs(self) -> Result<()> {
        // Without an engine, the run is over already.
        self.engine.lock().as_ref().map_or(Ok(()), Engine::start_programs)?;
        self.servers.begin(self.execs()).await
    }

    fn execs(&self) -> Execs {
        if self.settings.execs.is_empty() { Execs::None } else { Execs::JustStarted }
    }

    /// Brings the load to rest, so that the figures can be taken.
    async fn end_load(&self, engine: &Engine, mut outcome: Result<()>) -> Result<()> {
        let halt = &self.context.halt;

        engine.load.finish().await;
        if outcome.is_ok() {
            outcome = halt.guard(engine.settle()).await;
        }

        let stages_backlog = engine.stages.oldest_due().map(|due| self.context.clock.now().saturating_sub(due));
        engine.stages.stop().await;
        if outcome.is_ok() {
            engine.stages.warn_of_idle_stages();
        }

        engine.node_groups.stop().await;
        // A stage or a machine controller may have begun a create since, and clean-up must know what that makes.
        engine.load.finish().await;
        _ = halt.guard(engine.check_unfinished(stages_backlog).map(Ok)).await;
        outcome
    }

    /// A failure of clean-up is the run's error, or a warning if the run has an error already.
    async fn clean_up(&self, engine: Engine, outcome: Result<()>) -> Result<()> {
        let cleaned = engine.clean_up(self.settings.keep).await;
        if outcome.is_ok() {
            return cleaned;
        }

        if let Err(incomplete) = cleaned {
            self.context.audit.warn(incomplete.to_string());
        }
        outcome
    }

    /// A panic wins over an interrupt, and that over any other error.
    fn final_error(&self, outcome: Result<()>) -> Option<Error> {
        let halt = &self.context.halt;
        let interrupt = halt.cause().filter(|cause| cause.kind() == ErrorKind::Interrupted);
        halt.first_panic().or(interrupt).or(outcome.err())
    }
}

/// Runs the script on a thread of its own, so that nothing that is timed waits for Lua.
async fn run_script(
    settings: &Settings,
    surroundings: Surroundings,
    servers: Option<Arc<Servers>>,
    context: &Context,
    transcript: &Arc<Mutex<Transcript>>,
    start: Starter,
) -> Result<()> {
    let mut catalog = Catalog::builtin();
    catalog.add(settings.config.kinds.iter().cloned());
    if settings.allow_real_nodes {
        catalog.adapt_to_real_nodes();
    }

    let setup = script::Setup {
        scenario: settings.scenario.clone(),
        arguments: settings.arguments.clone(),
        seed: settings.seed,
        catalog,
        functions: settings.functions.clone(),
        surroundings,
        servers,
        context: context.clone(),
        print: settings.on_print.clone(),
        transcript: transcript.clone(),
        start,
    };

    let (send_outcome, outcome) = oneshot::channel();
    let (alive, ended) = oneshot::channel::<()>();
    let script_context = context.clone();
    let thread = spawn_thread("script", move || {
        let script = script::run(setup, |outcome| drop(send_outcome.send(outcome)));
        _ = script_context.background.block_on(script_context.halt.on_panic(script));
        drop(alive);
    })?;

    // Only a panic ends the script without an outcome, and that halts the run.
    let outcome = match context.halt.guard(outcome.map(Ok)).await {
        Ok(Ok(outcome)) => outcome,
        _ => Err(context.halt.raised().await),
    };

    let has_ended = tokio::time::timeout(SCRIPT_GRACE, ended).await.is_ok();
    if has_ended {
        _ = thread.join();
    }
    outcome
}

/// Runs the script as far as its first use of the cluster, and returns the `args` that it declared by then.
pub(super) fn declared_arguments(
    settings: &Settings,
    context: &Context,
) -> Result<BTreeMap<String, serde_json::Value>> {
    let transcript = Arc::default();
    let everything =
        Surroundings { has_scheduler: true, has_controllers: true, has_kubelet: true, has_pod_stages: false };
    let stop_here: Starter = Box::new(|_| Box::pin(async { Err(Error::interrupted()) }));

    let script = run_script(settings, everything, None, context, &transcript, stop_here);
    let outcome = context.background.block_on(async { tokio::time::timeout(DESCRIBE_TIMEOUT, script).await });
    context.halt.raise(Error::interrupted());

    match outcome {
        Ok(Err(error)) if error.kind() != ErrorKind::Interrupted => Err(error),
        _ => Ok(transcript.lock().arguments.clone()),
    }
}
