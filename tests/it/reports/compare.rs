//! The verdicts of `kwok-sim compare` on edited copies of the stored report.

use serde_json::{Value, json};

use super::stored_report;
use crate::support::{Finished, Folder, read_json, words};

/// Writes a copy of the stored report, with a JSON merge patch applied, as one run of a side.
fn write_run(folder: &Folder, side: &str, run: usize, patch: &Value) {
    let mut report = read_json(stored_report().as_ref());
    json_patch::merge(&mut report, patch);
    report["run_id"] = json!(format!("{side}{run}"));

    folder.write(&format!("{side}/{run}/report.json"), report.to_string());
}

/// Compares ten runs with ten more, of which the first `faulty_runs` get the patch `fault`.
fn compare_with_fault(folder: &Folder, faulty_runs: usize, fault: &Value) -> Finished {
    let unchanged = json!({});
    for run in 0..10 {
        write_run(folder, "base", run, &unchanged);
        write_run(folder, "new", run, if run < faulty_runs { fault } else { &unchanged });
    }
    folder.kwok_sim(&words("compare base new --strict --metric pod.ready:p50 --out out"))
}

#[test]
fn equal_runs_show_no_regression() {
    compare_with_fault(&Folder::new(), 0, &json!({})).exits(0).prints("no regression");
}

#[test]
fn unfinished_pods_in_every_new_run_are_a_regression() {
    let fault = json!({"metrics": {"pod.ready": {"unfinished": 80}}});
    compare_with_fault(&Folder::new(), 10, &fault).exits(1).prints("inf");
}

#[test]
fn errors_in_a_few_new_runs_do_not_pass() {
    let fault = json!({"metrics": {"pod.ready": {"errors": 150}}});
    compare_with_fault(&Folder::new(), 2, &fault).exits(4).prints("errors is higher in 2 of the new runs");
}

#[test]
fn one_new_run_that_failed_is_a_regression() {
    let fault = json!({"status": "failed"});
    compare_with_fault(&Folder::new(), 1, &fault).exits(1).prints("1 of new failed their own expectations");
}

#[test]
fn ab_with_a_mistyped_metric_stops_early_and_leaves_no_earlier_verdict() {
    let folder = Folder::new();
    compare_with_fault(&folder, 0, &json!({})).exits(0);
    folder.write("s.lua", "scale('secret', 's', 1)");

    folder.kwok_sim(&words("ab s.lua --base= --new= --metric typo:p50 --out out")).exits(2);

    assert!(!folder.path("out/compare.md").exists(), "an earlier verdict must not pass for this one");
    assert!(!folder.path("out/base/run-001").exists(), "no measured run may start");
}

/// Compares five runs with five more. Each side has a patch of its own.
fn compare_variants(base: &Value, new: &Value, gate: &str) -> Finished {
    let folder = Folder::new();
    for run in 0..5 {
        write_run(&folder, "base", run, base);
        write_run(&folder, "new", run, new);
    }
    folder.kwok_sim(&["compare", "base", "new", "--strict", "--metric", gate])
}

/// So many pods failed that the median is not known.
fn mostly_failed() -> Value {
    json!({"status": "failed", "metrics": {"pod.ready": {"errors": 9000, "p50_ms": null}}})
}

#[test]
fn a_fix_passes_though_base_has_no_figure_for_its_failures() {
    compare_variants(&mostly_failed(), &json!({}), "pod.ready:p50").exits(0).prints("no regression");
}

#[test]
fn a_break_fails_though_new_has_no_figure_for_its_failures() {
    compare_variants(&json!({}), &mostly_failed(), "pod.ready:p50").exits(1);
}

fn slower_by_definition_2() -> Value {
    json!({"definitions": 2, "metrics": {"pod.ready": {"rate": 0.5}}})
}

#[test]
fn rates_of_different_definitions_are_not_judged() {
    let done = compare_variants(&json!({}), &slower_by_definition_2(), "pod.ready:rate");
    done.exits(4).prints("rate is defined differently");
}

#[test]
fn rates_of_the_same_definition_are_judged() {
    compare_variants(&json!({"definitions": 2}), &slower_by_definition_2(), "pod.ready:rate").exits(1);
}

#[test]
fn a_wildcard_gates_any_percentile_of_each_match() {
    let done = compare_variants(&json!({}), &json!({}), "api.create.*:p95");
    done.exits(0).prints("api.create.nodes:p95").prints("api.create.pods:p95");
}

#[test]
fn the_threshold_decides_what_matters_and_a_regression_comes_first() {
    let folder = Folder::new();
    let with_median = |milliseconds: f64| json!({"metrics": {"pod.ready": {"p50_ms": milliseconds}}});
    for run in 0..6 {
        write_run(&folder, "base", run, &with_median(100.0));
        write_run(&folder, "new", run, &with_median(107.0));
    }
    let compare = |threshold: &str| {
        folder.kwok_sim(&words(&format!("compare base new --metric node.ready:p50 --metric pod.ready:p50{threshold}")))
    };

    compare("").exits(0);
    compare(" --threshold 100").exits(2).says("under 100 percent");
    let stdout = compare(" --threshold 5%").exits(1).stdout;
    let lines: Vec<&str> = stdout.lines().collect();
    assert_eq!(lines[0], "pod.ready: its p50 rose by 7%, from 100ms to 107ms");
    assert!(lines[3].starts_with("pod.ready:p50"), "{stdout}");

    let by_library = kwok_sim::Compare::new(folder.path("base"), folder.path("new")).metric("pod.ready:p50");
    assert!(by_library.clone().judge().unwrap().passed());
    assert!(!by_library.threshold(5.0).judge().unwrap().passed());
}
