//! The public builder of a run: a scenario with its settings, ready to start.

use std::{collections::BTreeMap, path::Path, sync::Arc, time::Duration};

use super::{
    Run,
    processes::Exec,
    runtimes::Runtimes,
    settings::Settings,
    supervisor::{self, Supervisor},
};
use crate::{
    cluster::Cluster,
    context::spawn_thread,
    error::Result,
    input::duration::LONGEST,
    schedule::Delay,
    scrape::{Servers, Wish},
    script::Scenario,
};

/// A scenario with its arguments and limits. What is set here wins over the scenario's `options`.
#[derive(Clone)]
#[must_use]
pub struct Simulation {
    settings: Settings,
}

impl Simulation {
    /// A simulation with the scenario's own defaults, and the seed 1.
    pub fn new(scenario: Scenario) -> Self {
        Self { settings: Settings::new(scenario) }
    }

    /// Overrides one of the scenario's `args`.
    pub fn arg(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.arguments.insert(name.to_owned(), value.to_string());
        self
    }

    /// Decides all that is random in the run.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// The rate of calls without a pace, and a cap on all load together, in requests a second.
    ///
    /// With 0, calls without a pace are bursts and nothing caps the total.
    pub fn qps(mut self, qps: f64) -> Self {
        self.settings.options.qps = Some(qps);
        self
    }

    /// The most requests in flight.
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.settings.options.concurrency = Some(requests);
        self
    }

    /// How many times the planned rate a backlog may drain at. 1 makes the rate a hard ceiling.
    pub fn catch_up(mut self, factor: f64) -> Self {
        self.settings.options.catch_up = Some(factor);
        self
    }

    /// The deadline of each attempt at a request.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.settings.options.request_timeout = Some(timeout.min(LONGEST));
        self
    }

    /// The deadline of a wait that names none.
    pub fn wait_timeout(mut self, timeout: Duration) -> Self {
        self.settings.options.wait_timeout = Some(timeout.min(LONGEST));
        self
    }

    /// How long a request is retried after a failure that may pass.
    pub fn retry_for(mut self, length: Duration) -> Self {
        self.settings.options.retry_for = Some(length.min(LONGEST));
        self
    }

    /// Whether the fake kubelet runs. Without it, a kwok controller must drive nodes and pods.
    pub fn kubelet(mut self, is_on: bool) -> Self {
        self.settings.options.has_kubelet = Some(is_on);
        self
    }

    /// How long the fake kubelet takes to start a pod.
    pub fn kubelet_start(mut self, delay: Duration) -> Self {
        self.settings.options.kubelet_start = Some(Delay::exactly(delay.min(LONGEST)));
        self
    }

    /// The namespace of groups whose name has none.
    pub fn namespace(mut self, namespace: &str) -> Self {
        self.settings.namespace = Some(namespace.to_owned());
        self
    }

    /// Reads a file of kwok's documents, or a folder of such files.
    ///
    /// KwokctlResource documents add kinds, which win over built-in ones. Stage documents are played during the run.
    pub fn config(mut self, file: impl AsRef<Path>) -> Result<Self> {
        self.settings.config.read(file.as_ref())?;
        Ok(self)
    }

    /// Runs a shell command beside the scenario, with `KUBECONFIG` set and its output in `log`.
    ///
    /// The run fails if the command ends. Its whole process group is stopped after clean-up.
    /// Should the command print the token or key of a cluster that kwok-sim started, that is masked at the end.
    pub fn exec(mut self, command: &str, log: impl AsRef<Path>) -> Self {
        self.settings.execs.push(Exec { command: command.to_owned(), log: log.as_ref().to_owned() });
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
        self.settings.functions.insert(name.to_owned(), Arc::new(body));
        self
    }

    /// Keeps each object's own timings, for `timings.csv`. Memory then grows with the run.
    pub fn timings(mut self, keeps_timings: bool) -> Self {
        self.settings.keeps_timings = keeps_timings;
        self
    }

    /// Reads a program's Prometheus metrics at the edges of phases, as `--scrape NAME[=URL]` does.
    ///
    /// Without a URL, the name is `"apiserver"`, or that of another program which the cluster has started.
    pub fn scrape(mut self, name: &str, url: Option<&str>) -> Self {
        self.settings.observed.metrics.push(Wish { name: name.to_owned(), url: url.map(str::to_owned) });
        self
    }

    /// Whether the metrics of the programs that the cluster has started are read without being named. By default they
    /// are, and `--scrape none` stops that.
    pub fn scrape_by_default(mut self, is_on: bool) -> Self {
        self.settings.observed.has_no_defaults = !is_on;
        self
    }

    /// Takes Go profiles of a program in each phase, as `--profile NAME[=URL]` does. [`Report::write_to`] saves them.
    ///
    /// [`Report::write_to`]: crate::Report::write_to
    pub fn profile(mut self, name: &str, url: Option<&str>) -> Self {
        self.settings.observed.profiles.push(Wish { name: name.to_owned(), url: url.map(str::to_owned) });
        self
    }

    /// Adds a note to the report, such as the commit under test. A later value for the same name wins.
    pub fn tag(mut self, name: &str, value: impl ToString) -> Self {
        self.settings.tags.insert(name.to_owned(), value.to_string());
        self
    }

    /// Leaves the run's objects in the cluster.
    pub fn keep(mut self, keep: bool) -> Self {
        self.settings.keep = keep;
        self
    }

    /// Runs on a cluster with real nodes too. Fake nodes are then tainted, and pods held to them.
    pub fn allow_real_nodes(mut self, allow_real_nodes: bool) -> Self {
        self.settings.allow_real_nodes = allow_real_nodes;
        self
    }

    /// Receives each line that the script prints. Without this they are dropped.
    pub fn on_print(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.settings.on_print = Arc::new(listener);
        self
    }

    /// Receives the run's messages as they arise: its start, and each warning. The listener must not block.
    pub fn on_log(mut self, listener: impl Fn(&str) + Send + Sync + 'static) -> Self {
        self.settings.on_log = Arc::new(listener);
        self
    }

    /// Starts the run on threads of its own, and returns at once.
    pub fn start(self, cluster: &Cluster) -> Result<Run> {
        self.settings.options.limits().check()?;

        let on_log = self.settings.on_log.clone();
        let runtimes = Runtimes::new(Arc::new(move |warning| on_log(&format!("warning: {warning}"))))?;
        let context = runtimes.context.clone();
        let id = new_run_id();

        let servers = Servers::new(&self.settings.observed, cluster, &context)?;
        let supervisor = Supervisor::new(self.settings, cluster.clone(), context.clone(), id.clone(), servers);
        let thread = spawn_thread("run", move || runtimes.block_on(supervisor.run()))?;
        Ok(Run { id, context, thread: Some(thread) })
    }

    /// The scenario's `args` with their defaults. The script runs only as far as its first use of the cluster.
    pub(crate) fn declared_arguments(self) -> Result<BTreeMap<String, serde_json::Value>> {
        let runtimes = Runtimes::new(Arc::new(|_| {}))?;
        supervisor::declared_arguments(&self.settings, &runtimes.context)
    }
}

/// Twelve random hex digits. They do not come from the seed, so that runs of one scenario can share a cluster.
fn new_run_id() -> String {
    format!("{:012x}", rand::random::<u64>() >> 16)
}
