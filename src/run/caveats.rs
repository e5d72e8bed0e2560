//! Warnings about figures that are right, but do not measure what they seem to.

use std::collections::HashSet;

use crate::{
    cluster::Programs,
    context::Audit,
    metrics::{MetricKey, MetricName, Summaries, Verb},
};

/// With fewer samples, a rate says too little.
const ENOUGH: u64 = 50;
/// The program behind a metric, and the rate and burst of its client when nobody has raised them.
const CLIENT_LIMITS: [(&str, f64, f64); 2] = [("kube-scheduler", 50.0, 100.0), ("kube-controller-manager", 20.0, 30.0)];

/// A deletion that takes no longer did not wait for the garbage collector's discovery.
const PROMPTLY_GONE_MS: f64 = 1000.0;

/// `programs` are those that kwok-sim started, or `None` on a cluster that someone else runs.
pub(super) fn explain_throughput(metrics: &Summaries, programs: Option<&Programs>, audit: &Audit) {
    // A program that kwok-sim starts has had its limit raised.
    let has_foreign_scheduler = programs.is_none();
    let has_foreign_controllers = programs.is_none_or(|programs| programs.controllers.is_none());

    // A phase says more than the whole run, which mixes warm-up with what is measured.
    let in_phases: HashSet<&MetricKey> =
        metrics.keys().filter(|name| name.phase().is_some()).map(MetricName::key).collect();
    let chosen = metrics.iter().filter(|(name, summary)| {
        summary.count >= ENOUGH
            && summary.count == summary.total()
            && (name.phase().is_some() || !in_phases.contains(name.key()))
    });
    let mut keeping_up = Vec::new();
    for (name, summary) in chosen {
        let MetricKey::State { kind, state } = name.key() else { continue };
        let is_scheduling = (&**kind, &**state) == ("pod", "scheduled");
        let is_reconciling = !matches!(&**kind, "pod" | "node") && !matches!(&**state, "gone" | "terminating");
        let keeps_up = summary.offered_rate.is_some_and(|offered| summary.rate >= 0.95 * offered);
        if keeps_up && (is_scheduling || is_reconciling) {
            keeping_up.push(format!("{name} ({:.0}/s)", summary.rate));
        }
        let is_limit = |&&(_, rate, burst): &&(&str, f64, f64)| {
            let (count, seconds) = (summary.count as f64, summary.count as f64 / summary.rate);
            count >= 2.0 * burst && (0.92 * (count - burst) / rate..=1.08 * count / rate).contains(&seconds)
        };
        // Only pods that a controller made have no offered rate and no create of ours.
        let creates = MetricKey::Api { verb: Verb::Create, resource: "pods".into() };
        let is_by_controller = !metrics.contains_key(&MetricName::new(name.phase(), creates));
        let suspects = CLIENT_LIMITS
            .iter()
            .zip([has_foreign_scheduler, has_foreign_controllers && is_by_controller])
            .filter(|(_, applies)| *applies)
            .map(|(limit, _)| limit);
        if let Some((program, rate, _)) = suspects.filter(|_| is_scheduling && !keeps_up).find(is_limit) {
            audit.warn(format!(
                "{name} ran at {:.0}/s, which fits the default client limit of {program}, \
                 {rate} requests a second: raise its qps",
                summary.rate
            ));
        }
    }
    if !keeping_up.is_empty() {
        audit.warn(format!("throughput only equals the offered load, and is no capacity: {}", keeping_up.join(", ")));
    }
}

/// Errors leave the upper percentiles unknown, which a reader of the lower ones must be told.
pub(super) fn explain_errors(metrics: &Summaries, audit: &Audit) {
    // An attempt that failed may have been retried with success.
    let finals =
        metrics.iter().filter(|(name, _)| name.phase().is_none() && !matches!(name.key(), MetricKey::Service { .. }));
    let failures: Vec<String> = finals
        .filter(|(_, summary)| summary.errors > 0)
        .map(|(name, summary)| format!("{} of {} in {name}", summary.errors, summary.total()))
        .collect();

    if !failures.is_empty() {
        audit.conclude(format!("some failed, and rank above all that finished: {}", failures.join(", ")));
    }
}

pub(super) fn explain_garbage_collector(metrics: &Summaries, audit: &Audit) {
    let kinds = std::mem::take(&mut audit.evidence().deleted_under_new_definition);
    for name in kinds.iter().map(|kind| MetricName::new(None, MetricKey::state(kind, "gone"))) {
        if metrics.get(&name).is_some_and(|gone| gone.max_ms.is_none_or(|max| max > PROMPTLY_GONE_MS)) {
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
    use crate::metrics::Summary;

    fn warnings(rate: f64, offered_rate: Option<f64>, is_created_by_run: bool, programs: Option<&Programs>) -> String {
        let (audit, summary) =
            (Audit::new(Arc::new(|_| {})), Summary { count: 1000, rate, offered_rate, ..Summary::default() });
        let names = [
            "pod.scheduled",
            "load/pod.scheduled",
            if is_created_by_run { "load/api.create.pods" } else { "api.scale.deployments" },
        ];
        explain_throughput(&names.map(|name| (name.to_owned().into(), summary.clone())).into(), programs, &audit);
        audit.evidence().warnings.join("\n")
    }

    #[test]
    fn a_rate_that_is_no_capacity_says_so() {
        assert!(warnings(199.0, Some(200.0), true, None).ends_with("no capacity: load/pod.scheduled (199/s)"));
        assert!(warnings(55.0, Some(200.0), true, None).contains("default client limit of kube-scheduler"));
        assert!(warnings(20.5, None, false, None).contains("default client limit of kube-controller-manager"));
        assert_eq!(warnings(120.0, Some(200.0), true, None) + &warnings(20.5, None, true, None), "");
    }

    #[test]
    fn a_limit_that_was_raised_at_the_start_is_not_blamed() {
        let own = Programs {
            scheduler: Some("scheduler".into()),
            controllers: Some("manager".into()),
            scheduler_config: None,
        };
        assert_eq!(warnings(55.0, Some(200.0), true, Some(&own)), "");
        assert_eq!(warnings(20.5, None, false, Some(&own)), "");
    }
}
