//! A scenario with its settings, ready to start.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use super::{Run, processes::Exec, stage::Stage, supervisor};
use crate::{
    cluster::Cluster,
    context::{Listener, spawn_thread},
    error::Result,
    input::{duration::LONGEST, text},
    schedule::Delay,
    script::{HostFunction, Options, Scenario},
    template::{Catalog, Kind},
};

/// A scenario with its arguments and limits. What is set here wins over the scenario's `options`.
#[derive(Clone)]
#[must_use]
pub struct Simulation {
    pub(super) scenario: Scenario,
    pub(super) arguments: BTreeMap<String, String>,
    pub(super) seed: u64,
    pub(super) options: Options,
    pub(super) namespace: Option<String>,
    pub(super) keep: bool,
    pub(super) allow_real_nodes: bool,
    pub(super) catalog: Catalog,
    pub(super) execs: Vec<Exec>,
    pub(super) functions: BTreeMap<String, HostFunction>,
    pub(super) keeps_timings: bool,
    pub(super) on_print: Listener,
    pub(super) on_log: Listener,
}

impl Simulation {
    /// With the scenario's own defaults, and the seed 1.
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            arguments: BTreeMap::new(),
            seed: 1,
            options: Options::default(),
            namespace: None,
            keep: false,
            allow_real_nodes: false,
            catalog: Catalog::builtin(),
            execs: Vec::new(),
            functions: BTreeMap::new(),
            keeps_timings: false,
            on_print: Arc::new(|_| {}),
            on_log: Arc::new(|_| {}),
        }
    }

    /// Overrides one of the scenario's `args`.
    pub fn arg(mut self, name: &str, value: impl ToString) -> Self {
        self.arguments.insert(name.to_owned(), value.to_string());
        self
    }

    /// Decides all that is random in the run.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The rate of calls without a pace, and a cap on all load together. 0 lifts both.
    pub fn qps(mut self, qps: f64) -> Self {
        self.options.qps = Some(qps);
        self
    }

    /// The most requests in flight.
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.options.concurrency = Some(requests);
        self
    }

    /// How many times the planned rate a backlog may drain at. 1 makes the rate a hard ceiling.
    pub fn catch_up(mut self, factor: f64) -> Self {
        self.options.catch_up = Some(factor);
        self
    }

    /// The deadline of each attempt at a request.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.options.request_timeout = Some(timeout.min(LONGEST));
        self
    }

    /// The deadline of a wait that names none.
    pub fn wait_timeout(mut self, timeout: Duration) -> Self {
        self.options.wait_timeout = Some(timeout.min(LONGEST));
        self
    }

    /// How long a request is retried after a failure that may pass.
    pub fn retry_for(mut self, length: Duration) -> Self {
        self.options.retry_for = Some(length.min(LONGEST));
        self
    }

    /// Whether the fake kubelet runs. Without it, a kwok controller must drive nodes and pods.
    pub fn kubelet(mut self, is_on: bool) -> Self {
        self.options.has_kubelet = Some(is_on);
        self
    }

    /// How long the fake kubelet takes to start a pod.
    pub fn kubelet_start(mut self, delay: Duration) -> Self {
        self.options.kubelet_start = Some(Delay::exactly(delay.min(LONGEST)));
        self
    }

    /// The namespace of groups whose name has none.
    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self }
    }

    /// Adds the kinds in a file of KwokctlResource documents. They win over built-in ones.
    pub fn config(mut self, file: impl AsRef<Path>) -> Result<Self> {
        self.catalog.add(read_resources(file.as_ref())?);
        Ok(self)
    }

    /// Runs a shell command beside the scenario, with `KUBECONFIG` set and its output in `log`.
    ///
    /// The run fails if it ends. Its whole process group is stopped after clean-up.
    pub fn exec(mut self, command: &str, log: impl AsRef<Path>) -> Self {
        self.execs.push(Exec { command: command.to_owned(), log: log.as_ref().to_owned() });
        self
    }

    /// Gives the script a global function with one argument: JSON in, JSON out. An `Err` is an error in the script.
    ///
    /// It is called on the script's thread, so no branch goes on until it returns.
    ///
    /// ```
    /// # use kwok_sim::{Cluster, Scenario, Simulation};
    /// let scenario = Scenario::from_source("ask", r#"scale("configmap", "c", wanted("configmaps"))"#);
    /// let run = Simulation::new(scenario).function("wanted", |_kind| Ok(3.into())).start(&Cluster::embedded()?)?;
    /// assert_eq!(run.wait()?.figure("api.create.configmaps", "count"), Some(3.0));
    /// # Ok::<(), kwok_sim::Error>(())
    /// ```
    pub fn function(
        mut self,
        name: &str,
        body: impl Fn(serde_json::Value) -> Result<serde_json::Value, String> + Send + Sync + 'static,
    ) -> Self {
        self.functions.insert(name.to_owned(), Arc::new(body));
        self
    }

    /// Keeps each object's own timings, for `timings.csv`. Memory then grows with the run.
    pub fn timings(self, keeps_timings: bool) -> Self {
        Self { keeps_timings, ..self }
    }

    /// Leaves the run's objects in the cluster.
    pub fn keep(self, keep: bool) -> Self {
        Self { keep, ..self }
    }

    /// Runs on a cluster with real nodes too. Fake nodes are then tainted, and pods held to them.
    pub fn allow_real_nodes(self, allow_real_nodes: bool) -> Self {
        Self { allow_real_nodes, ..self }
    }

    /// Receives each line that the script prints. Without this they are dropped.
    pub fn on_print(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_print: Arc::new(listener), ..self }
    }

    /// Receives the run's log as it happens: its start, and each warning. It must not block.
    pub fn on_log(self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        Self { on_log: Arc::new(listener), ..self }
    }

    /// Starts the run on threads of its own, and returns at once.
    pub fn start(self, cluster: &Cluster) -> Result<Run> {
        self.options.limits().check()?;
        let on_log = self.on_log.clone();
        let stage = Stage::new(Arc::new(move |warning| on_log(&format!("warning: {warning}"))))?;
        let (id, context, cluster) =
            (format!("{:012x}", rand::random::<u64>() >> 16), stage.context.clone(), cluster.clone());
        let supervisor = supervisor::Supervisor::new(self, cluster, stage.context.clone(), id.clone());
        let thread = spawn_thread("run", move || stage.block_on(supervisor.run()))?;
        Ok(Run { id, context, thread: Some(thread) })
    }

    /// The scenario's `args` with their defaults. It runs only as far as its first use of the cluster.
    pub(crate) fn declared_arguments(self) -> Result<BTreeMap<String, serde_json::Value>> {
        let stage = Stage::new(Arc::new(|_| {}))?;
        supervisor::declared_arguments(&self, &stage.context)
    }
}

pub(crate) fn read_resources(file: &Path) -> Result<Vec<Kind>> {
    Kind::from_resource_file(&file.display().to_string(), &text::read(file)?)
}
