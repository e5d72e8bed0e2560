//! The HTML, Markdown, JUnit and CSV files of one run.

use std::{process::Command, sync::LazyLock};

use crate::support::{Finished, Folder, assert_contains, assert_lacks, text_between};

/// The name of the phase, and the error, would be a formula, a tag, a table cell or invalid XML if not escaped.
const HOSTILE: &str = r#"
    local name = "=1+1<img src=x onerror=alert(1)>|`a`]]>\1"
    scale("node", "n", 1):wait "ready"
    phase(name, function() scale("pod", "p", 30):wait "ready" end)
    expect(name .. "/pod.ready", "count == 30", "max < 1ns")
    error(name)
"#;

/// The files of one run, kept in memory so that no folder outlives the tests.
struct Written {
    done: Finished,
    json: String,
    html: String,
    markdown: String,
    junit: String,
    csv: String,
}

static HOSTILE_RUN: LazyLock<Written> = LazyLock::new(|| {
    let folder = Folder::new();
    let done = folder.start(HOSTILE, &["--timings"]).finish().exits(2);

    Written {
        done,
        json: folder.read("out/report.json"),
        html: folder.read("out/report.html"),
        markdown: folder.read("out/report.md"),
        junit: folder.read("out/junit.xml"),
        csv: folder.read("out/timings.csv"),
    }
});

fn pod_ready_rows() -> Vec<&'static str> {
    HOSTILE_RUN.csv.lines().filter(|row| row.contains("\"pod.ready\"")).collect()
}

#[test]
fn html_escapes_a_scenarios_text() {
    assert_lacks(&HOSTILE_RUN.html, "<img");
    assert_contains(&HOSTILE_RUN.html, "&#60;img src=x");
}

#[test]
fn charts_name_phases_draw_gates_and_show_values() {
    let script = r#"
        scale("node", "n", 1):wait "ready"
        phase("filling", function() scale("pod", "p", { to = 20, over = "1500ms" }, { kubelet = { start = "100ms" } }):wait "ready" end)
        expect("filling/pod.ready", "p50 < 90ms", "max < 1h")
    "#;
    let folder = Folder::new();
    folder.start(script, &[]).finish().exits(1);
    let html = folder.read("out/report.html");

    let chart = text_between(&html, "<h3>State latency: p99", "</figure>");
    assert_contains(chart, ">filling</text>");
    assert_contains(text_between(chart, "limit broken", "</g>"), "filling/pod.ready: p50 &#60; 90ms");
    assert_contains(chart, "Above the chart: filling/pod.ready: max &#60; 1h");
    assert_contains(text_between(chart, " UTC), filling", "</title>"), "pod.ready: ");

    let parts = text_between(&html, "<tr><td>filling</td>", "<td class=\"bar\">");
    assert_eq!(parts.matches("s</td>").count(), 4, "the request, the scheduling, the start and their sum: {parts}");
}

#[test]
fn junit_escapes_a_scenarios_text() {
    assert_lacks(&HOSTILE_RUN.junit, "\u{1}");
    assert_lacks(&HOSTILE_RUN.junit, "]]>");
}

#[test]
fn markdown_escapes_a_scenarios_text() {
    assert_contains(&HOSTILE_RUN.markdown, "| `` =1+1<img src=x onerror=alert(1)>\\|`a`]]> /pod.ready `` |");
}

#[test]
fn csv_keeps_a_scenarios_text_from_being_a_formula() {
    let first = pod_ready_rows()[0];
    assert!(first.starts_with("\"default/p-000000\",\"pod.ready\",\"'=1+1<img"), "{first}");
}

#[test]
fn junit_counts_the_failed_expectation_and_the_error() {
    assert_contains(&HOSTILE_RUN.junit, r#"tests="3" failures="1" errors="1""#);
}

#[test]
fn junit_has_a_passing_case_for_a_run_without_expectations() {
    let folder = Folder::new();
    folder.start("scale('configmap', 'c', 1)", &[]).finish().exits(0);

    let junit = folder.read("out/junit.xml");
    assert_contains(&junit, r#"tests="1" failures="0" errors="0""#);
    assert_contains(&junit, r#"<testcase classname="test" name="runs to its end"></testcase>"#);
}

#[test]
fn csv_has_a_row_for_each_pod() {
    assert_eq!(pod_ready_rows().len(), 30, "{}", HOSTILE_RUN.csv);
}

#[test]
fn the_slowest_row_of_the_csv_is_the_reports_maximum() {
    let milliseconds = |row: &str| row.rsplit(',').nth(1).unwrap().parse::<f64>().unwrap();
    let slowest = pod_ready_rows().into_iter().map(milliseconds).fold(0.0, f64::max);

    HOSTILE_RUN.done.assert_figure("pod.ready", "max_ms", slowest);
}

#[test]
fn the_seconds_of_a_series_add_up_to_the_count() {
    let seconds = HOSTILE_RUN.done.report["series"]["pod.ready"].as_array().unwrap();
    let total: u64 = seconds.iter().map(|second| second["count"].as_u64().unwrap()).sum();

    assert_eq!(total, 30);
}

#[test]
fn the_report_command_makes_the_same_html_from_the_json() {
    let folder = Folder::new();
    folder.write("out/report.json", &HOSTILE_RUN.json);

    folder.kwok_sim(&["report", "out/report.json", "--out", "again"]).exits(0);
    assert_eq!(folder.read("again/report.html"), HOSTILE_RUN.html);
}

fn folder_with_earlier_timings() -> Folder {
    let folder = Folder::new();
    folder.start("scale('secret', 's', 1)", &["--timings"]).finish().exits(0);

    assert!(folder.path("out/timings.csv").exists(), "--timings wrote no file");
    folder
}

#[test]
fn a_mistyped_scenario_leaves_the_earlier_files() {
    let folder = folder_with_earlier_timings();

    folder.kwok_sim(&["run", "missing.lua", "--out", "out"]).exits(2);
    assert!(folder.path("out/timings.csv").exists(), "a typing mistake must lose nothing");
}

#[test]
fn a_new_run_removes_the_earlier_files() {
    let folder = folder_with_earlier_timings();

    folder.start("scale('secret', 's', 1)", &[]).finish().exits(0);
    assert!(!folder.path("out/timings.csv").exists(), "an earlier file must not pass for this run's");
}

#[test]
fn a_very_long_phase_name_can_be_reported() {
    let script = "phase(('x'):rep(70000), function() scale('secret', 'a', 1) end) scale('secret', 'b', 1)";
    Folder::new().start(script, &[]).finish().exits(0);
}

#[test]
fn the_log_of_a_program_that_died_is_shown_but_is_in_no_report() {
    let folder = Folder::new();
    let mut running = folder.start("while true do pcall(sleep, 9) end", &["--exec", "echo token=SECRET; false"]);

    let done = running.finish().exits(3).says("token=SECRET");
    assert_contains(done.report["error"].as_str().unwrap(), "has died");

    for file in ["out/report.json", "out/report.html", "out/report.md", "out/junit.xml"] {
        assert!(!folder.read(file).contains("SECRET"), "{file} has the program's log");
    }
}

/// A page after Chromium has loaded it.
struct Loaded {
    dom: String,
    /// Chromium's stderr, which has the page's console.
    log: String,
}

fn load_in_chromium(folder: &Folder, page: &str) -> Loaded {
    let mut chromium = Command::new("chromium");
    chromium.args(["--headless", "--disable-gpu", "--no-first-run", "--enable-logging=stderr", "--dump-dom"]);
    chromium.args([
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
    ]);

    // Chromium refuses to start its sandbox as root.
    if rustix::process::geteuid().is_root() {
        chromium.arg("--no-sandbox");
    }
    chromium.arg(format!("--user-data-dir={}", folder.path("profile").display()));
    chromium.arg(format!("file://{}", folder.path(page).display()));

    let output = chromium.output().unwrap();
    Loaded {
        dom: String::from_utf8_lossy(&output.stdout).into_owned(),
        log: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

#[test]
#[ignore = "needs Chromium"]
fn the_charts_are_drawn_in_chromium() {
    let folder = Folder::new();
    folder.start(&format!("sleep(1.2) {HOSTILE}"), &[]).finish();

    let Loaded { dom, log } = load_in_chromium(&folder, "out/report.html");

    let charts: Vec<&str> = dom.split("<svg").skip(1).collect();
    assert_eq!(charts.len(), 10, "the page has the wrong number of charts\n{log}");
    for (index, chart) in charts.iter().enumerate() {
        assert!(chart.contains("<polyline class=\"line\""), "chart {index} has no line\n{log}");
    }

    assert_lacks(&log, "CONSOLE");
    assert_lacks(&dom, "<img");
    assert_lacks(&dom, "<script");
}
