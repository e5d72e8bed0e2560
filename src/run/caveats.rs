//! Warnings about figures that are right, but do not measure what they seem to.

use std::collections::{BTreeMap, HashSet};

use crate::{
    cluster::{CONTROLLERS, Programs, SCHEDULER},
    context::Audit,
    metrics::{MetricKey, MetricName, Summaries, Summary, Verb},
    report::schema::{Check, Server},
};

/// With fewer samples, a rate says too little.
const ENOUGH_SAMPLES: u64 = 50;
/// A metric keeps up with its load if its rate is at least this share of the offered rate.
const KEEPING_UP_SHARE: f64 = 0.95;
/// A deletion that takes no longer than this did not wait for the garbage collector's discovery.
const PROMPTLY_GONE_MS: f64 = 1000.0;

/// The rate limit of a program's API client when nobody has raised it.
struct ClientLimit {
    program: &'static str,
    qps: f64,
    burst: f64,
}

const SCHEDULER_LIMIT: ClientLimit = ClientLimit { program: SCHEDULER, qps: 50.0, burst: 100.0 };
const CONTROLLERS_LIMIT: ClientLimit = ClientLimit { program: CONTROLLERS, qps: 20.0, burst: 30.0 };

impl ClientLimit {
    /// Whether the samples took as long as this limit would make them take, within 8%, with or without its burst.
    fn fits(&self, summary: &Summary) -> bool {
        let count = summary.count as f64;
        let seconds = count / summary.rate;

        let shortest = 0.92 * (count - self.burst) / self.qps;
        let longest = 1.08 * count / self.qps;
        count >= 2.0 * self.burst && (shortest..=longest).contains(&seconds)
    }
}

/// Warns of rates that show the offered load or a client's rate limit, and not the cluster's capacity.
///
/// `programs` are those that kwok-sim started, or `None` on a cluster that someone else runs.
pub(super) fn explain_throughput(metrics: &Summaries, programs: Option<&Programs>, audit: &Audit) {
    let in_phases: HashSet<&MetricKey> =
        metrics.keys().filter(|name| name.phase().is_some()).map(MetricName::key).collect();

    let mut keeping_up = Vec::new();
    for (name, summary) in metrics {
        let MetricKey::State { kind, state } = name.key() else { continue };
        // A phase says more than the whole run, which mixes warm-up with what is measured.
        let is_told_by_phases = name.phase().is_none() && in_phases.contains(name.key());
        let is_complete = summary.count == summary.total();
        if is_told_by_phases || !is_complete || summary.count < ENOUGH_SAMPLES {
            continue;
        }

        let is_scheduling = &**kind == "pod" && &**state == "scheduled";
        let is_reconciling = !matches!(&**kind, "pod" | "node") && !matches!(&**state, "gone" | "terminating");
        let keeps_up = summary.offered_rate.is_some_and(|offered| summary.rate >= KEEPING_UP_SHARE * offered);

        if keeps_up && (is_scheduling || is_reconciling) {
            keeping_up.push(format!("{name} ({:.0}/s)", summary.rate));
        } else if is_scheduling && let Some(limit) = limit_behind(name, summary, metrics, programs) {
            audit.warn(format!(
                "{name} ran at {:.0}/s, which fits the default client limit of {}, \
                 {} requests a second: raise its qps",
                summary.rate, limit.program, limit.qps
            ));
        }
    }

    if !keeping_up.is_empty() {
        audit.warn(format!("throughput only equals the offered load, and is no capacity: {}", keeping_up.join(", ")));
    }
}

/// The default client limit that would explain a rate of scheduling. A program that kwok-sim started is never
/// suspected, since its limit was raised.
fn limit_behind(
    name: &MetricName,
    summary: &Summary,
    metrics: &Summaries,
    programs: Option<&Programs>,
) -> Option<ClientLimit> {
    let has_foreign_scheduler = programs.is_none();
    if has_foreign_scheduler && SCHEDULER_LIMIT.fits(summary) {
        return Some(SCHEDULER_LIMIT);
    }

    // Pods that the run did not create itself were created by a controller.
    let creates = MetricKey::Api { verb: Verb::Create, resource: "pods".into() };
    let is_by_controller = !metrics.contains_key(&MetricName::new(name.phase(), creates));
    let has_foreign_controllers = programs.is_none_or(|programs| programs.controllers.is_none());
    if has_foreign_controllers && is_by_controller && CONTROLLERS_LIMIT.fits(summary) {
        return Some(CONTROLLERS_LIMIT);
    }
    None
}

/// Errors leave the upper percentiles unknown, which a reader of the lower ones must be told.
pub(super) fn explain_errors(metrics: &Summaries, audit: &Audit) {
    let mut failures = Vec::new();
    for (name, summary) in metrics {
        // A service metric counts attempts, and one that failed may have been retried with success.
        let counts_attempts = matches!(name.key(), MetricKey::Service { .. });
        if summary.errors > 0 && name.phase().is_none() && !name.key().is_split() && !counts_attempts {
            failures.push(format!("{} of {} in {name}", summary.errors, summary.total()));
        }
    }

    if !failures.is_empty() {
        audit.conclude(format!("some failed, and rank above all that finished: {}", failures.join(", ")));
    }
}

/// Warns of gates on a server's figures in a phase at whose edges the script did not wait for the readings.
pub(super) fn explain_late_readings(checks: &[Check], servers: &BTreeMap<String, Server>, audit: &Audit) {
    for (phase, bare) in checks.iter().filter_map(|check| check.metric.split_once('/')) {
        let is_of = |(program, server): &(&String, &Server)| {
            bare.split('.').next() == Some(program) || server.names.iter().any(|name| name == bare)
        };
        if servers.iter().filter(is_of).any(|(_, server)| server.approximate_phases.iter().any(|it| it == phase)) {
            audit.conclude(format!("{phase}/{bare} is approximate, since the phase did not wait for its readings"));
        }
    }
}

/// Warns of deletions that may have waited for the garbage collector to discover a new CRD.
pub(super) fn explain_garbage_collector(metrics: &Summaries, audit: &Audit) {
    let kinds = std::mem::take(&mut audit.evidence().deleted_under_new_definition);
    for kind in &kinds {
        let name = MetricName::new(None, MetricKey::state(kind, "gone"));
        let Some(gone) = metrics.get(&name) else { continue };

        if gone.max_ms.is_none_or(|max| max > PROMPTLY_GONE_MS) {
            audit.conclude(format!(
                "{name} may include up to 40 s in which the garbage collector had not discovered the new CRD: \
                 install the CRD that much earlier"
            ));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;

    /// The metric of the requests that made the pods, when the run creates them and when a controller does.
    const BY_RUN: &str = "load/api.create.pods";
    const BY_CONTROLLER: &str = "api.scale.deployments";

    fn warnings(rate: f64, offered_rate: Option<f64>, requests: &str, programs: Option<&Programs>) -> String {
        let summary = Summary { count: 1000, rate, offered_rate, ..Summary::default() };
        let names = ["pod.scheduled", "load/pod.scheduled", requests];
        let metrics = names.map(|name| (name.to_owned().into(), summary.clone())).into();

        let audit = Audit::new(Arc::new(|_| {}));
        explain_throughput(&metrics, programs, &audit);
        audit.evidence().warnings.join("\n")
    }

    #[test]
    fn a_rate_that_equals_the_offered_load_is_no_capacity() {
        assert!(warnings(199.0, Some(200.0), BY_RUN, None).ends_with("no capacity: load/pod.scheduled (199/s)"));
    }

    #[test]
    fn the_default_limit_of_the_scheduler_is_recognised() {
        assert!(warnings(55.0, Some(200.0), BY_RUN, None).contains("default client limit of kube-scheduler"));
    }

    #[test]
    fn the_default_limit_of_the_controllers_is_blamed_only_for_their_own_pods() {
        assert!(warnings(20.5, None, BY_CONTROLLER, None).contains("default client limit of kube-controller-manager"));
        assert_eq!(warnings(20.5, None, BY_RUN, None), "");
    }

    #[test]
    fn a_rate_that_fits_no_limit_gets_no_warning() {
        assert_eq!(warnings(120.0, Some(200.0), BY_RUN, None), "");
    }

    #[test]
    fn a_limit_that_was_raised_at_the_start_is_not_blamed() {
        let own = Programs {
            scheduler: Some(SCHEDULER.into()),
            controllers: Some(CONTROLLERS.into()),
            ..Programs::default()
        };
        assert_eq!(warnings(55.0, Some(200.0), BY_RUN, Some(&own)), "");
        assert_eq!(warnings(20.5, None, BY_CONTROLLER, Some(&own)), "");
    }
}
