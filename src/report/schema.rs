//! The structure of `report.json`, schema 1. A later version may add fields, and must keep reading these.
//!
//! The doc comments of the types become the descriptions in `docs/report.schema.json`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::metrics::{Second, Summaries, Timing, Values};

pub(crate) const SCHEMA: u32 = 1;
/// This version rises whenever a figure gets a new meaning, so that `compare` can tell which figures are comparable.
pub(crate) const DEFINITIONS: u32 = 2;

/// The report of one kwok-sim run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Data {
    pub schema: u32,
    /// Which definitions the figures follow. Without it, a `rate` leaves out the time between calls.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub definitions: Option<u32>,
    pub status: Status,
    /// Why the status is `error` or `interrupted`.
    pub error: Option<String>,
    pub run_id: String,
    pub tool_version: String,
    pub started_at: String,
    /// The time from the run's start to the scenario's end. All other times count from the same start.
    pub seconds: f64,
    /// What `--tag` gave.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tags: BTreeMap<String, String>,
    pub scenario: Scenario,
    pub plan_sha256: String,
    pub cluster: Cluster,
    pub limits: Limits,
    pub host: Host,
    pub health: Health,
    pub processes: BTreeMap<String, Process>,
    pub phases: Vec<Phase>,
    #[cfg_attr(test, schemars(with = "BTreeMap<String, crate::metrics::Summary>"))]
    pub metrics: Summaries,
    /// The figures that the script recorded itself.
    #[serde(default, skip_serializing_if = "Values::is_empty")]
    pub values: Values,
    /// The programs whose own metrics were read, by name. Their figures are among `metrics` and `values`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub servers: BTreeMap<String, Server>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<Profile>,
    pub checks: Vec<Check>,
    /// Each metric second by second, under its bare name.
    pub series: BTreeMap<String, Vec<Second>>,
    /// How many objects each watched resource had, as pairs of seconds and count.
    pub objects: BTreeMap<String, Vec<(f64, usize)>>,
    /// The timings of each single object. They are present only if the run was asked to record them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timings: Option<Vec<Timing>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Passed,
    Failed,
    Error,
    Interrupted,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Scenario {
    pub name: String,
    pub sha256: String,
    pub args: BTreeMap<String, Value>,
    pub seed: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Cluster {
    pub kind: String,
    /// The server's version. `None` if the cluster never answered.
    pub version: Option<String>,
    pub synthetic: bool,
    /// What `synthetic` means, for whoever reads the file.
    pub note: Option<String>,
    /// The real programs that kwok-sim ran beside it, by their role.
    pub programs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Limits {
    pub qps: Option<f64>,
    pub concurrency: usize,
    pub catch_up: f64,
    pub request_timeout_seconds: f64,
    pub wait_timeout_seconds: f64,
    pub retry_for_seconds: f64,
    pub on_error: String,
    /// The namespace that `-n` gave.
    pub namespace: Option<String>,
    pub allow_real_nodes: bool,
    /// The fake kubelet's settings. `None` if it was off.
    pub kubelet: Option<Kubelet>,
    /// A hash of the Stage documents that `-c` gave. It is left out if there were none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stages_sha256: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Kubelet {
    pub start_seconds: [f64; 2],
    pub run_seconds: Option<[f64; 2]>,
    pub failures: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Host {
    pub os: String,
    pub arch: String,
    pub cores: usize,
    pub cpu: Option<String>,
    pub memory_mb: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Health {
    pub trusted: bool,
    pub warnings: Vec<String>,
    /// How late the generator sent its requests, at p99. `None` if no request had a schedule.
    pub lag_p99_ms: Option<f64>,
    pub lag_max_ms: Option<f64>,
    pub kubelet_backlog_p99_ms: Option<f64>,
    /// How late stages were played, at p99. It is left out if none was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage_backlog_p99_ms: Option<f64>,
    pub longest_pause_ms: f64,
    pub retries: u64,
    pub conflicts: u64,
    pub relists: u64,
    pub upper_bounds: u64,
    pub tolerated_errors: u64,
    pub closed_loop: bool,
    /// What `read` and `watchers` took in. It is left out if that was nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub intake: Option<Intake>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Intake {
    pub bytes: u64,
    /// The events that all watchers got, whoever had caused them.
    pub watcher_events: u64,
    /// How often a watcher had to open its watch again.
    pub watcher_restarts: u64,
    /// For how long the thread that takes all this in had no rest.
    pub at_limit_seconds: f64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Process {
    /// The CPU time that the process used during the scenario.
    pub cpu_seconds: f64,
    pub peak_rss_mb: Option<f64>,
    pub series: Vec<Usage>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    pub rss_mb: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Phase {
    pub name: String,
    pub start_seconds: f64,
    pub end_seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Check {
    pub metric: String,
    pub condition: String,
    /// The figure that was judged. A latency is in milliseconds.
    pub value: Option<f64>,
    pub passed: bool,
    /// What was found, in words.
    pub found: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Server {
    /// The figures that `scrape` takes from it. The names of its other figures start with its own.
    pub names: Vec<String>,
    /// Where it has no figures, since they would be wrong.
    pub gaps: Vec<Gap>,
    /// The phases whose edges were read a little late, so that a figure may count in a neighbour.
    pub approximate_phases: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Gap {
    /// `None` stands for the whole scenario.
    pub phase: Option<String>,
    /// `None` stands for all of the server's figures.
    pub name: Option<String>,
    pub cause: String,
}

/// Where a Go program spent its CPU time.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Profile {
    pub program: String,
    /// `None` stands for the whole scenario.
    pub phase: Option<String>,
    /// For how long the program was profiled.
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// The pprof files, relative to the report's folder.
    pub cpu_file: String,
    pub heap_file: Option<String>,
    /// Those with a notable share of the time, by falling `total_seconds`.
    pub functions: Vec<Function>,
    /// The call tree from its roots down. Each call is its depth, its position among `functions`, and its seconds.
    pub calls: Vec<(usize, usize, f64)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Function {
    pub name: String,
    pub own_seconds: f64,
    /// This includes what it called.
    pub total_seconds: f64,
}

impl Function {
    /// Whether the function is Go's own, such as its allocator or its garbage collector.
    pub fn is_of_go(name: &str) -> bool {
        name.starts_with("runtime.")
    }

    /// A function's name without the path to its package.
    pub fn short_name(name: &str) -> &str {
        // The arguments of a generic function have paths too.
        let before_arguments = name.split('[').next().unwrap_or(name);
        let mut starts = before_arguments.rmatch_indices('/').map(|(slash, _)| &name[slash + 1..]);

        // Kubernetes has packages called `runtime` too.
        starts.find(|short| !Self::is_of_go(short)).unwrap_or(name)
    }
}
