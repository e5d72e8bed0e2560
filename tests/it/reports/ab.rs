//! `kwok-sim ab` and `compare` on runs that the tests make.

use serde_json::Value;

use crate::support::{Folder, assert_contains, read_json, words};

/// A new folder whose `s.lua` starts a few pods.
fn folder_with_script() -> Folder {
    let script = r#"
        local a = args { pods = 5 }
        scale("node", "n", 1):wait "ready"
        scale("pod", "p", a.pods):wait "ready"
    "#;
    let folder = Folder::new();
    folder.write("s.lua", script);
    folder
}

/// Runs `s.lua` once into the folder `base` and once into `new`. Only the second run gets `new_flags`.
#[track_caller]
fn run_each_side(new_flags: &[&str]) -> Folder {
    let folder = folder_with_script();
    folder.kwok_sim(&words("run s.lua --out base")).exits(0);
    folder.kwok_sim(&[&words("run s.lua --out new"), new_flags].concat()).exits(0);
    folder
}

/// The unchanged kubelet is the control: it is judged against the same base runs.
#[test]
fn a_slower_kubelet_is_caught_and_an_unchanged_one_is_not() {
    let folder = folder_with_script();

    let mut ab = words("ab s.lua --repeat 6 --out ab --metric pod.ready:p50");
    ab.extend(["--base", "--kubelet-start 400ms", "--new=--kubelet-start '520ms'"]);
    folder
        .kwok_sim(&ab)
        .exits(1)
        .prints("s: regressed")
        .prints("kubelet differs: a start of 400ms in base, a start of 520ms in new")
        .says("base: warm-up");

    folder.kwok_sim(&words("run s.lua --repeat 6 --out same --kubelet-start 400ms")).exits(0);
    folder.kwok_sim(&words("compare ab/base same --metric pod.ready:p50")).exits(0);
}

#[test]
fn ab_writes_its_comparison_in_every_format() {
    let folder = folder_with_script();
    folder.kwok_sim(&words("ab s.lua --repeat 2 --out ab --metric pod.ready:p50 --base= --new=")).exits(0);

    let comparison = read_json(&folder.path("ab/compare.json"));
    let new_figures = comparison["rows"][0]["new"].as_array().unwrap();
    assert_eq!(new_figures.len(), 2, "compare.json must have a figure for each measured run");

    assert_contains(&folder.read("ab/compare.html"), "<svg");
    assert!(folder.path("ab/compare.md").exists(), "compare.md is missing");
}

#[test]
fn the_plan_does_not_depend_on_the_run_or_the_kubelet() {
    let folder = folder_with_script();
    folder.kwok_sim(&words("run s.lua --repeat 2 --out repeated")).exits(0);
    folder.kwok_sim(&words("run s.lua --kubelet-start 50ms --out slower")).exits(0);

    let repeated = &read_json(&folder.path("repeated/run-002/report.json"))["plan_sha256"];
    let slower = &read_json(&folder.path("slower/report.json"))["plan_sha256"];
    assert!(repeated.is_string(), "the report has no plan_sha256");
    assert_eq!(repeated, slower, "the same script and seed must give the same plan");
}

#[test]
fn one_run_a_side_is_too_few() {
    let done = run_each_side(&[]).kwok_sim(&words("compare base new --strict"));

    done.exits(4).prints("too few runs to judge").prints("pod.ready:p50");
}

#[test]
fn runs_with_different_arguments_are_refused() {
    let folder = run_each_side(&["--set", "pods=1"]);

    folder.kwok_sim(&words("compare base new")).exits(2).says("different arguments");
}

#[test]
fn a_run_that_lacks_a_figure_fails_the_gate() {
    let folder = run_each_side(&["--repeat", "2"]);
    let mut report = read_json(&folder.path("new/run-001/report.json"));
    report["metrics"]["pod.ready"]["p50_ms"] = Value::Null;
    folder.write("new/run-001/report.json", report.to_string());

    folder.kwok_sim(&words("compare base new")).exits(1).prints("data is missing");
}

/// With these flags the script of `assert_ab_and_compare_exit` meets its expectation.
const PASSING: &str = "--kubelet-start 300ms";
const FAILING: &str = "--kubelet-start 0s";

/// Runs `ab` with the flags of each side, and then `compare` on the reports that it wrote.
#[track_caller]
fn assert_ab_and_compare_exit(base: &str, new: &str, code: i32) {
    let script = r#"
        scale("node", "n", 1):wait "ready"
        scale("pod", "p", 2):wait "ready"
        expect("pod.ready", "min >= 300ms")
    "#;
    let folder = Folder::new();
    folder.write("s.lua", script);

    let mut ab = words("ab s.lua --out out --repeat 1 --metric api.create.*:errors");
    ab.extend(["--base", base, "--new", new]);
    folder.kwok_sim(&ab).exits(code);
    folder.kwok_sim(&words("compare out/base out/new --metric api.create.*:errors")).exits(code);
}

#[test]
fn ab_and_compare_agree_on_a_fix() {
    assert_ab_and_compare_exit(FAILING, PASSING, 0);
}

#[test]
fn ab_and_compare_agree_on_a_break() {
    assert_ab_and_compare_exit(PASSING, FAILING, 1);
}

#[test]
fn a_run_that_ends_early_fails_the_gate_only_on_the_new_side() {
    let script = r#"
        scale("node", "n", 1):wait "ready"
        scale("pod", "p", 2):wait "ready"
        scale("secret", "later", 1)
    "#;
    let folder = Folder::new();
    folder.write("s.lua", script);

    let mut ab = words("ab s.lua --out out --repeat 1");
    ab.extend(["--base", "--kubelet-start 1h --wait-timeout 2s", "--new="]);
    folder.kwok_sim(&ab).exits(0).prints("1 runs of base ended early");

    folder.kwok_sim(&words("compare out/base out/new")).exits(0);
    folder.kwok_sim(&words("compare out/new out/base")).exits(1);
}
