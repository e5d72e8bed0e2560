//! The phase that a sample belongs to, the expectations on samples, and the limits on their rate.

use serde_json::Value;

use crate::support::run;

/// The pods are made in one phase and become ready in the next.
const READY_IN_A_LATER_PHASE: &str = r#"
    options { kubelet = { start = "400ms" } }
    scale("node", "n", 1):wait "ready"

    local pods
    local so_far = phase("cause", function() pods = scale("pod", "p", 3) end)
    print(so_far["api.create.pods"].count, so_far["pod.ready"].count + so_far["pod.ready"].unfinished)
    phase("later", function() pods:wait "ready" end)
"#;

#[test]
fn a_sample_belongs_to_the_phase_that_caused_it() {
    let done = run(READY_IN_A_LATER_PHASE, &[]).exits(0);

    done.assert_count("cause/pod.ready", 3);
    done.assert_figure_in("cause/pod.ready", "min_ms", 400.0..);
    done.assert_no_metric("later/pod.ready");
}

#[test]
fn a_phase_returns_its_figures_so_far() {
    run(READY_IN_A_LATER_PHASE, &[]).exits(0).prints("3\t3\n");
}

#[test]
fn a_failed_expectation_exits_1() {
    let script = r#"
        scale("configmap", "c", 2)
        expect("api.create.configmaps", "count == 2", "max < 1ns")
    "#;
    let done = run(script, &[]).exits(1);

    assert_eq!(done.verdicts(), [true, false]);
    assert_eq!(done.report["status"], "failed");
}

#[test]
fn an_expectation_on_a_mistyped_metric_fails_with_a_suggestion() {
    let script = r#"
        scale("configmap", "c", 2)
        expect("api.create.configmap", "errors == 0")
    "#;
    let done = run(script, &[]).exits(1).prints("did you mean \"api.create.configmaps\"");

    assert_eq!(done.verdicts(), [false]);
}

#[test]
fn an_expectation_without_samples_fails() {
    run(r#"expect("pod.ready", "p99 < 5s")"#, &[]).exits(1).prints("no samples");
}

#[test]
fn unfinished_pods_fail_the_percentiles_that_they_fall_in() {
    let script = r#"
        scale("node", "n", 1, { allocatable = { pods = 8 } }):wait "ready"
        scale("pod", "fits", 8):wait "ready"
        scale("pod", "extra", 2)
        expect("pod.ready", "p50 < 1h", "p99 < 1h")
    "#;
    let done = run(script, &[]).exits(1).prints("at least").prints("2 of the objects are unfinished");

    done.assert_count("pod.ready", 8);
    done.assert_figure("pod.ready", "unfinished", 2.0);
    assert_eq!(done.report["metrics"]["pod.ready"]["p99_ms"], Value::Null);
    assert_eq!(done.verdicts(), [true, false]);
}

const FAST_PACE: &str = "options { qps = 1000, concurrency = 3 } scale('configmap', 'c', { to = 20, rate = 500 })";

#[test]
fn a_flag_wins_over_its_option_and_leaves_the_others() {
    run(FAST_PACE, &["--qps", "20"]).exits(0).says("at most 20 requests a second, 3 in flight");
}

#[test]
fn a_cap_that_slows_a_pace_says_so() {
    let done = run(FAST_PACE, &["--qps", "20"]).exits(0).says("the cap of qps stretched");

    done.assert_figure_in("api.create.configmaps", "rate", ..=20.1);
}

#[test]
fn a_run_without_a_cap_or_a_pace_is_a_closed_loop() {
    let done = run("scale('configmap', 'c', 5)", &["--qps", "0"]).exits(0).prints("closed loop");

    assert_eq!(done.report["health"]["closed_loop"], true);
}
