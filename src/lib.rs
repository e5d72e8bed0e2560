//! A Kubernetes load simulator: fake nodes and pods from a Lua scenario, with latencies you can trust.
//!
//! ```
//! use kwok_sim::{Cluster, Scenario, Simulation};
//!
//! let scenario = Scenario::from_source("small", r#"
//!     local a = args { pods = 100 }
//!     scale("node", "worker", 2):wait "ready"
//!     scale("pod", "web", a.pods):wait "ready"
//!     expect("pod.ready", "count == 10")
//! "#);
//! let cluster = Cluster::embedded()?;
//! let report = Simulation::new(scenario).arg("pods", 10).start(&cluster)?.wait()?;
//! assert!(report.passed());
//! # Ok::<(), kwok_sim::Error>(())
//! ```
//!
//! The library prints nothing, installs no signal handler and never exits the process. It logs through `tracing`,
//! under targets that start with `kwok_sim`, and installs no subscriber.

#![warn(missing_docs)]
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports, reason = "some parts serve only the program"))]

mod api;
mod apiserver;
#[cfg(feature = "benchmarks")]
#[doc(hidden)]
pub mod benchmarks;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod cluster;
mod context;
mod credentials;
mod error;
mod input;
mod kubelet;
mod load;
mod metrics;
mod names;
mod nodegroup;
mod report;
mod request;
mod run;
mod schedule;
mod scrape;
mod script;
mod stage;
mod state;
mod template;
mod watch;

pub use cluster::{Cluster, ClusterBuilder};
pub use error::{Error, ErrorKind};
pub use report::{Compare, Comparison, Report, Trend};
pub use run::{Progress, Run, Simulation};
pub use script::Scenario;
