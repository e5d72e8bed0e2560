//! Warnings about figures that are right, but do not measure what they seem to.

use std::collections::HashSet;

use crate::{
    context::Audit,
    metrics::{MetricKey, MetricName, Summaries, Verb},
    report::text::latency,
};

/// With fewer samples, a rate says too little.
const ENOUGH: u64 = 50;
/// The program behind a metric, and the rate and burst of its client when nobody has raised them.
const CLIENT_LIMITS: [(&str, f64, f64); 2] = [("kube-scheduler", 50.0, 100.0), ("kube-controller-manager", 20.0, 30.0)];

pub(super) fn explain_throughput(metrics: &Summaries, has_real_scheduler: bool, audit: &Audit) {
    // A phase says more than the whole run, which mixes warm-up with what is measured.
    let in_phases: HashSet<&MetricKey> =
        metrics.keys().filter(|name| name.phase().is_some()).map(MetricName::key).collect();
    let chosen = metrics.iter().filter(|(name, summary)| {
        summary.count >= ENOUGH
            && summary.unfinished == 0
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
            .zip([has_real_scheduler, is_by_controller])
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

pub(super) fn explain_kubelet(metrics: &Summaries, audit: &Audit) {
    let backlog = audit.evidence().kubelet_backlog.quantile_ms(990, 0);
    let (Some(backlog), Some(ready)) =
        (backlog, metrics.get("pod.ready").and_then(|ready| ready.p99_ms.or(ready.at_least_ms)))
    else {
        return;
    };
    let warning = format!(
        "pods waited for the fake kubelet (p99 {}), which is a real part of pod.ready (p99 {})",
        latency(backlog),
        latency(ready)
    );
    if backlog > 250.0 && backlog > ready / 2.0 {
        audit.doubt(warning);
    } else if backlog > 20.0 && backlog > ready / 10.0 {
        audit.warn(warning);
    }
}

#[cfg(test)]
mod tests {
    use std::{sync::Arc, time::Duration};

    use super::*;
    use crate::metrics::Summary;

    fn warnings(rate: f64, offered_rate: Option<f64>, is_created_by_run: bool) -> String {
        let (audit, summary) =
            (Audit::new(Arc::new(|_| {})), Summary { count: 1000, rate, offered_rate, ..Summary::default() });
        let names = [
            "pod.scheduled",
            "load/pod.scheduled",
            if is_created_by_run { "load/api.create.pods" } else { "api.scale.deployments" },
        ];
        explain_throughput(&names.map(|name| (name.to_owned().into(), summary.clone())).into(), true, &audit);
        audit.evidence().warnings.join("\n")
    }

    #[test]
    fn a_rate_that_is_no_capacity_says_so() {
        assert!(warnings(199.0, Some(200.0), true).ends_with("no capacity: load/pod.scheduled (199/s)"));
        assert!(warnings(55.0, Some(200.0), true).contains("default client limit of kube-scheduler"));
        assert!(warnings(20.5, None, false).contains("default client limit of kube-controller-manager"));
        assert_eq!(warnings(120.0, Some(200.0), true) + &warnings(20.5, None, true), "");
    }

    #[test]
    fn the_kubelets_backlog_is_judged_against_the_latency_that_holds_it() {
        for (backlog, has_warning, is_in_doubt) in [(30, false, false), (200, true, false), (900, true, true)] {
            let audit = Audit::new(Arc::new(|_| {}));
            audit.evidence().kubelet_backlog.record(Duration::from_millis(backlog));
            explain_kubelet(
                &[("pod.ready".to_owned().into(), Summary { p99_ms: Some(1000.0), ..Summary::default() })].into(),
                &audit,
            );
            let evidence = audit.evidence();
            assert_eq!((!evidence.warnings.is_empty(), evidence.is_in_doubt), (has_warning, is_in_doubt));
        }
    }
}
