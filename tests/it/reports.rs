//! The files that a run writes, and the gate that compares them.

use std::{fs, process::Command};

use serde_json::json;

use crate::support::{Finished, Folder, read_json, repository};

const HOSTILE: &str = r#"
    local name = "=1+1<img src=x onerror=alert(1)>|`a`]]>\1"
    scale("node", "n", 1):wait "ready"
    phase(name, function() scale("pod", "p", 30):wait "ready" end)
    expect(name .. "/pod.ready", "count == 30", "max < 1ns")
    error(name)
"#;

#[test]
fn text_from_a_scenario_stays_text_in_every_format() {
    let folder = Folder::new();
    let done = folder.start(HOSTILE, &["--timings"]).finish().exits(2);
    let [html, markdown, junit, csv] = ["report.html", "report.md", "junit.xml", "timings.csv"]
        .map(|name| fs::read_to_string(folder.path("out").join(name)).unwrap());
    assert!(
        !html.contains("<img")
            && html.contains("&#60;img src=x")
            && !junit.contains(['\u{1}'])
            && !junit.contains("]]>")
    );
    assert!(junit.contains(r#"tests="3" failures="1" errors="1""#));
    assert!(markdown.contains("| `` =1+1<img src=x onerror=alert(1)>\\|`a`]]> /pod.ready `` |"), "{markdown}");
    let ready: Vec<&str> = csv.lines().filter(|line| line.contains("\"pod.ready\"")).collect();
    assert!(ready.len() == 30 && ready[0].starts_with("\"default/p-000000\",\"pod.ready\",\"'=1+1<img"), "{csv}");
    let slowest = ready.iter().map(|line| line.rsplit(',').nth(1).unwrap().parse().unwrap()).fold(0.0, f64::max);
    let per_second: u64 = done.report["series"]["pod.ready"]
        .as_array()
        .unwrap()
        .iter()
        .map(|second| second["count"].as_u64().unwrap())
        .sum();
    assert_eq!((slowest, per_second), (done.figure("pod.ready", "max_ms"), 30));

    folder.kwok_sim(&["report", "out/report.json", "--out", "again"]).exits(0);
    assert_eq!(fs::read_to_string(folder.path("again/report.html")).unwrap(), html);
    folder.kwok_sim(&["run", "missing.lua", "--out", "out"]).exits(2);
    assert!(folder.path("out/timings.csv").exists(), "a typing mistake loses nothing");
    folder
        .start("phase(('x'):rep(70000), function() scale('secret', 'a', 1) end) scale('secret', 'b', 1)", &[])
        .finish()
        .exits(0);
    assert!(!folder.path("out/timings.csv").exists(), "an earlier file must not pass for this run's");
}

#[test]
fn the_log_of_a_program_that_died_is_shown_but_not_stored() {
    let folder = Folder::new();
    let done = folder.start("while true do pcall(sleep, 9) end", &["--exec", "echo token=SECRET; false"]).finish();
    assert!(done.exits(3).says("token=SECRET").report["error"].as_str().unwrap().contains("has died"));
    for file in ["report.json", "report.html", "report.md", "junit.xml"] {
        assert!(!fs::read_to_string(folder.path("out").join(file)).unwrap().contains("SECRET"), "{file}");
    }
}

#[test]
fn faults_in_the_new_runs_never_pass() {
    let (folder, stored) = (Folder::new(), read_json(repository("tests/cases/report-schema-1.json").as_ref()));
    let compare = |changed_runs: usize, pointer: &str, value: serde_json::Value| {
        for (side, run) in ["base", "new"].into_iter().flat_map(|side| (0..10).map(move |run| (side, run))) {
            let mut report = stored.clone();
            report["run_id"] = json!(format!("{side}{run}"));
            if side == "new" && run < changed_runs {
                *report.pointer_mut(pointer).unwrap() = value.clone();
            }
            folder.write(&format!("{side}/{run}/report.json"), report.to_string());
        }
        folder.kwok_sim(&["compare", "base", "new", "--strict", "--metric", "pod.ready:p50", "--out", "out"])
    };
    compare(0, "", json!(null)).exits(0).prints("no regression");
    compare(10, "/metrics/pod.ready/unfinished", json!(80)).exits(1).prints("inf");
    compare(2, "/metrics/pod.ready/errors", json!(150)).exits(4).prints("errors is higher in 2 of the new runs");
    compare(1, "/status", json!("failed")).exits(1).prints("1 of new failed their own expectations");

    folder.write("s.lua", "scale('secret', 's', 1)");
    folder.kwok_sim(&["ab", "s.lua", "--base=", "--new=", "--metric", "typo:p50", "--out", "out"]).exits(2);
    assert!(!folder.path("out/compare.md").exists() && !folder.path("out/base/run-001").exists());
}

/// Compares five copies of the stored report with five more, each side with a JSON merge patch of its own.
fn compare_variants(base: &serde_json::Value, new: &serde_json::Value, gate: &str) -> Finished {
    let folder = Folder::new();
    for (side, patch) in [("base", base), ("new", new)] {
        for run in 0..5 {
            let mut report = read_json(repository("tests/cases/report-schema-1.json").as_ref());
            json_patch::merge(&mut report, patch);
            report["run_id"] = json!(format!("{side}{run}"));
            folder.write(&format!("{side}/{run}/report.json"), report.to_string());
        }
    }
    folder.kwok_sim(&["compare", "base", "new", "--strict", "--metric", gate])
}

#[test]
fn a_fix_passes_though_base_has_no_figure_for_its_failures() {
    let broken = json!({"status": "failed", "metrics": {"pod.ready": {"errors": 9000, "p50_ms": null}}});
    compare_variants(&broken, &json!({}), "pod.ready:p50").exits(0).prints("no regression");
    compare_variants(&json!({}), &broken, "pod.ready:p50").exits(1);
}

#[test]
fn rates_of_different_definitions_are_not_judged() {
    let slower = json!({"definitions": 2, "metrics": {"pod.ready": {"rate": 0.5}}});
    compare_variants(&json!({}), &slower, "pod.ready:rate").exits(4).prints("rate is defined differently");
    compare_variants(&json!({"definitions": 2}), &slower, "pod.ready:rate").exits(1);
}

#[test]
fn a_wildcard_gates_any_percentile_of_each_match() {
    let done = compare_variants(&json!({}), &json!({}), "api.create.*:p95");
    done.exits(0).prints("api.create.nodes:p95").prints("api.create.pods:p95");
}

#[test]
#[ignore = "needs Chromium"]
fn the_charts_are_drawn_in_chromium() {
    let folder = Folder::new();
    folder.start(&format!("sleep(1.2) {HOSTILE}"), &[]).finish();
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);
    chromium
        .args(rustix::process::geteuid().is_root().then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.path("profile").display()));
    let output = chromium
        .args(["--enable-logging=stderr", "--dump-dom"])
        .arg(format!("file://{}", folder.path("out/report.html").display()))
        .output()
        .unwrap();
    let (page, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(
        page.matches("<svg").count() == 8
            && page.split("<svg").skip(1).all(|chart| chart.contains("stroke=\"#0072B2\"")),
        "{log}"
    );
    assert!(!log.contains("CONSOLE") && !page.contains("<img") && !page.contains("<script"), "{log}");
}

#[test]
fn a_stored_schema_1_report_opens_and_a_damaged_or_newer_one_is_refused() {
    let (folder, stored) = (Folder::new(), repository("tests/cases/report-schema-1.json"));
    folder.kwok_sim(&["report", &stored, "--out", "out"]).exits(0).prints("ramp passed");
    let report = kwok_sim::Report::from_file(&stored).unwrap();
    assert_eq!(
        (report.figure("ramp/pod.ready", "count"), serde_json::from_str(&report.to_json()).ok()),
        (Some(200.0), Some(read_json(stored.as_ref())))
    );
    let text = fs::read_to_string(&stored).unwrap();
    let cases = [
        (text[..999].to_owned(), "is damaged"),
        (text.replace("\"schema\": 1", "\"schema\": 2"), "has schema 2"),
        (text.replace("HIST", "AAAA"), "cannot be decoded"),
    ];
    for (content, cause) in cases {
        folder.kwok_sim(&["report", &folder.write("bad.json", content)]).exits(2).says(cause);
    }
}

#[test]
fn a_slower_kubelet_is_caught_and_an_unchanged_one_is_not() {
    let folder = Folder::new();
    folder.write(
        "s.lua",
        "local a = args { pods = 5 } scale('node', 'n', 1):wait 'ready' scale('pod', 'p', a.pods):wait 'ready'",
    );
    let gate = ["--metric", "pod.ready:p50"];
    let ab = [
        "ab",
        "s.lua",
        "--repeat",
        "6",
        "--out",
        "ab",
        "--base",
        "--kubelet-start 400ms",
        "--new=--kubelet-start '520ms'",
    ];
    folder
        .kwok_sim(&[&ab[..], &gate].concat())
        .exits(1)
        .prints("s: regressed")
        .prints("kubelet differs")
        .says("base: warm-up");
    assert_eq!(read_json(&folder.path("ab/compare.json"))["rows"][0]["new"].as_array().unwrap().len(), 6);
    assert!(
        fs::read_to_string(folder.path("ab/compare.html")).unwrap().contains("<svg")
            && folder.path("ab/compare.md").exists()
    );
    folder.kwok_sim(&["run", "s.lua", "--repeat", "6", "--out", "same", "--kubelet-start", "400ms"]).exits(0);
    folder.kwok_sim(&[&["compare", "ab/base", "same"], &gate[..]].concat()).exits(0);
    assert_eq!(
        read_json(&folder.path("same/run-006/report.json"))["plan_sha256"],
        read_json(&folder.path("ab/new/run-001/report.json"))["plan_sha256"]
    );

    folder
        .kwok_sim(&["compare", "ab/base/run-001", "ab/new/run-001", "--strict"])
        .exits(4)
        .prints("too few runs to judge")
        .prints("pod.ready:p50");
    folder.kwok_sim(&["run", "s.lua", "--set", "pods=1", "--out", "other"]).exits(0);
    folder.kwok_sim(&["compare", "same", "other"]).exits(2).says("different arguments");
    let mut lacking = read_json(&folder.path("same/run-001/report.json"));
    lacking["metrics"]["pod.ready"]["p50_ms"] = json!(null);
    folder.write("same/run-001/report.json", lacking.to_string());
    folder.kwok_sim(&["compare", "ab/base", "same"]).exits(1).prints("data is missing");
}

#[test]
fn completions_name_the_commands() {
    Folder::new().kwok_sim(&["completions", "bash"]).exits(0).prints("--scheduler-config");
}
