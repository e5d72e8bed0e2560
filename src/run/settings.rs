//! What the caller of a run has chosen. `Simulation` fills it in, and the parts of the run read it.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    config::{Config, Uses},
    processes::Exec,
};
use crate::{
    context::Listener,
    scrape::Wishes,
    script::{HostFunction, Options, Scenario},
};

#[derive(Clone)]
pub(super) struct Settings {
    pub scenario: Scenario,
    /// Overrides of the scenario's `args`. The report stores them, but they are never logged.
    pub arguments: BTreeMap<String, String>,
    pub seed: u64,
    /// These win over the scenario's own `options`.
    pub options: Options,
    pub namespace: Option<String>,
    /// The run's objects are left in the cluster.
    pub keep: bool,
    pub allow_real_nodes: bool,
    pub config: Config,
    pub execs: Vec<Exec>,
    pub functions: BTreeMap<String, HostFunction>,
    pub keeps_timings: bool,
    pub observed: Wishes,
    pub tags: BTreeMap<String, String>,
    pub on_print: Listener,
    pub on_log: Listener,
}

impl Settings {
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario,
            arguments: BTreeMap::new(),
            seed: 1,
            options: Options::default(),
            namespace: None,
            keep: false,
            allow_real_nodes: false,
            config: Config::new(Uses { resources: true, stages: true }),
            execs: Vec::new(),
            functions: BTreeMap::new(),
            keeps_timings: false,
            observed: Wishes::default(),
            tags: BTreeMap::new(),
            on_print: Arc::new(|_| {}),
            on_log: Arc::new(|_| {}),
        }
    }
}
