//! The shipped ramp at its full size. The tests share one run of it.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use hdrhistogram::{Histogram, serialization::Deserializer};
use serde_json::json;

use crate::support::{Finished, Folder, assert_contains, repository};

static RAMP: LazyLock<Finished> =
    LazyLock::new(|| Folder::new().kwok_sim(&["run", &repository("scenarios/ramp.lua"), "--out", "out"]));

/// The pod metrics whose rate follows the ramp's pace.
const PACED_METRICS: [&str; 5] =
    ["api.create.pods", "ramp/pod.scheduled", "ramp/pod.ready", "drain/pod.gone", "api.delete.pods"];

#[test]
fn it_passes() {
    let done = RAMP.clone().exits(0).prints("ramp passed");
    assert_eq!(done.report["status"], "passed");
}

#[test]
fn it_starts_by_naming_the_cluster_and_the_pace() {
    let opening = "running ramp on the embedded cluster, at each call's own pace, else 100";
    assert!(RAMP.stderr.starts_with(opening), "{}", RAMP.stderr);
}

#[test]
fn it_shows_its_progress() {
    assert_contains(&RAMP.stderr, "create pod \"web\": 2000 of 2000");
}

#[test]
fn its_figures_are_marked_as_synthetic() {
    assert_contains(&RAMP.stdout, "these figures are synthetic");
    assert_eq!(RAMP.report["cluster"]["synthetic"], true);
}

#[test]
fn every_pod_is_counted_in_every_metric() {
    for metric in PACED_METRICS {
        RAMP.assert_complete(metric, 2000);
    }
    RAMP.assert_complete("service.create.pods", 2000);
}

#[test]
fn no_rate_is_above_the_pace() {
    for metric in PACED_METRICS {
        RAMP.assert_figure_in(metric, "rate", ..=201.0);
    }
}

#[test]
fn every_node_is_counted() {
    RAMP.assert_count("node.ready", 100);
    RAMP.assert_count("node.gone", 100);
}

#[test]
fn the_report_has_schema_1() {
    assert_eq!(RAMP.report["schema"], 1);
}

#[test]
fn the_report_has_the_default_arguments() {
    assert_eq!(RAMP.report["scenario"]["args"], json!({"nodes": 100, "pods": 2000, "rate": 200}));
}

#[test]
fn the_report_has_no_metric_for_what_did_not_happen() {
    RAMP.assert_no_metric("drain/pod.ready");
    RAMP.assert_no_metric("api.patch.pods");
}

#[test]
fn the_stored_histogram_gives_the_reported_figures() {
    let text = RAMP.report["metrics"]["pod.ready"]["histogram"].as_str().unwrap();
    let bytes = BASE64_STANDARD.decode(text).unwrap();
    let histogram: Histogram<u64> = Deserializer::new().deserialize(&mut &bytes[..]).unwrap();
    assert_eq!(histogram.len(), 2000);

    let median_microseconds = histogram.value_at_quantile(0.5) as f64;
    RAMP.assert_figure("pod.ready", "p50_ms", median_microseconds / 1e3);
}
