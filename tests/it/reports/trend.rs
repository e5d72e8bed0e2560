//! `kwok-sim trend` on edited copies of the stored report.

use serde_json::{Value, json};

use super::stored_report;
use crate::support::{Folder, assert_contains, assert_lacks, read_json};

/// Thirty days of runs. The names of their folders are in another order than their times.
fn history(patch_of: impl Fn(u32) -> Value) -> Folder {
    let folder = Folder::new();
    for day in 1..=30 {
        let mut report = read_json(stored_report().as_ref());
        let identity = json!({"run_id": day.to_string(), "started_at": format!("2026-01-{day:02}T12:00:00Z")});
        json_patch::merge(&mut report, &identity);
        json_patch::merge(&mut report, &patch_of(day));
        folder.write(&format!("runs/{}/report.json", 100 - day), report.to_string());
    }
    folder
}

fn with_median(milliseconds: u32, tags: Value) -> Value {
    json!({"metrics": {"pod.ready": {"p50_ms": milliseconds}}, "tags": tags})
}

#[test]
fn a_step_is_named_with_its_first_run() {
    let folder =
        history(|day| with_median(if day < 18 { 100 } else { 150 } + day % 3, json!({"commit": format!("<c{day}>")})));
    let step = "worse   pod.ready p50 stepped from 101ms to 151ms at 2026-01-18 12:00:00 UTC, commit=<c18>";
    folder.kwok_sim(&["trend", "runs"]).exits(0).prints(step).prints("1 step in 30 runs");

    let html = folder.read("runs/trend.html");
    assert_contains(&html, "limit broken");
    assert_lacks(&html, "<c18>");
}

#[test]
fn branches_are_followed_each_by_itself() {
    let folder = history(|day| {
        with_median(if day <= 15 { 100 } else { 200 }, json!({"branch": if day <= 15 { "a" } else { "b" }}))
    });

    folder
        .kwok_sim(&["trend", "runs", "--by", "branch"])
        .exits(0)
        .prints("tagged branch=b")
        .prints("no figure stepped");
    folder.kwok_sim(&["trend", "runs", "--by", "brunch"]).exits(0).prints("1 step").says("no run has the tag brunch");
}

#[test]
fn what_is_left_out_is_named() {
    let folder = history(|day| if day > 25 { json!({"status": "interrupted"}) } else { json!({}) });
    folder.write("runs/cut/report.json", "{");
    folder.write("runs/copy/report.json", folder.read("runs/99/report.json"));

    let done = folder.kwok_sim(&["trend", "runs", "--out", "page"]).exits(0).prints("no figure stepped in 25 runs");
    done.says("runs/cut/report.json is damaged").says("ended early, and are left out: 5").says("count once: 1");
    assert!(folder.path("page/trend.html").exists());

    folder.kwok_sim(&["trend", "runs/cut"]).exits(2).says("no report of a run that reached its end");
}
