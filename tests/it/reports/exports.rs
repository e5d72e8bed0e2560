//! `kwok-sim report --format`.

use std::{env, process::Command};

use serde_json::{Value, json};

use super::stored_report;
use crate::support::{Folder, read_json};

const PHASE: &str = "a \"b\"\\\n} 1";

/// A failed run with awkward names, and with a server's histogram added to its report.
fn awkward_run() -> Folder {
    let script = r#"
        phase("a \"b\"\\\n} 1", function() scale("secret", "s", 4) record("a/b", -2) end)
        scale("pod", "stuck", 1)
        expect("api.*", "count > 9", "count > 9")
    "#;
    let folder = Folder::new();
    folder.start(script, &["--tag", "git-ref=a\"\nb", "--tag", "git.ref=c"]).finish().exits(1);

    let mut report = read_json(&folder.path("out/report.json"));
    report["metrics"]["op.reconcile.app"] = report["metrics"]["api.create.secrets"].clone();
    report["metrics"]["op.reconcile.app"]["buckets"] = json!({"bounds": [[5, 1], [1000, 3]], "count": 4, "sum": 2500});
    folder.write("out/report.json", report.to_string());
    folder
}

fn export(folder: &Folder, format: &str) -> String {
    folder.kwok_sim(&["report", "out/report.json", "--format", format]).exits(0).says("failed 4 of 4").stdout
}

/// Each sample as its name, its labels and its value. Both of Prometheus' parsers must read the same.
fn parsed_by_prometheus(file: &str) -> Vec<(String, Value, String)> {
    let program = "
import json, sys
from prometheus_client import parser
from prometheus_client.openmetrics import parser as strict
text = open(sys.argv[1]).read()
def samples(parser):
    families = parser.text_string_to_metric_families(text)
    return [(s.name, s.labels, repr(float(s.value))) for f in families for s in f.samples]
assert samples(parser) == samples(strict)
print(json.dumps(samples(strict)))";

    let python = env::var("PROMETHEUS_PYTHON").unwrap_or_else(|_| "python3".into());
    let output = Command::new(python).args(["-c", program, file]).output().unwrap();
    serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)))
}

#[test]
#[ignore = "needs Python's prometheus_client"]
fn prometheus_reads_the_figures_and_a_users_text_as_text() {
    let folder = awkward_run();
    let samples = parsed_by_prometheus(&folder.write("metrics.txt", export(&folder, "openmetrics")));
    let value = |name: &str, wanted: Value| {
        let has_labels =
            |labels: &Value| wanted.as_object().unwrap().iter().all(|(name, value)| labels[name] == *value);
        let found = samples.iter().find(|(own, labels, _)| *own == format!("kwok_sim_{name}") && has_labels(labels));
        found.unwrap_or_else(|| panic!("there is no {name} {wanted}")).2.as_str()
    };

    assert_eq!(value("passed", json!({"tag_git_ref": "a\"\nb", "tag_git_ref_": "c"})), "0.0");
    assert_eq!(value("latency_seconds_count", json!({"metric": "api.create.secrets", "phase": PHASE})), "4.0");
    assert_eq!(value("latency_seconds", json!({"metric": "pod.ready", "quantile": "0.99"})), "nan");
    assert_eq!(value("unfinished", json!({"metric": "pod.ready"})), "1.0");
    assert_eq!(value("value", json!({"metric": "a/b", "phase": PHASE, "statistic": "mean"})), "-2.0");
    assert_eq!(value("server_latency_seconds_bucket", json!({"le": "0.005"})), "1.0");
    assert_eq!(value("server_latency_seconds_sum", json!({})), "2.5");
}

#[test]
fn a_benchmark_has_failures_where_it_lacks_a_percentile() {
    let entries: Vec<Value> = serde_json::from_str(&export(&awkward_run(), "benchmark")).unwrap();
    let value =
        |name: &str| entries.iter().find(|entry| entry["name"] == format!("test: {name}")).map(|it| &it["value"]);

    assert_eq!(value("pod.ready p99"), None);
    assert_eq!(value("pod.ready errors and unfinished"), Some(&json!(1.0)));
    assert!(entries.iter().all(|entry| entry["value"].is_number() && entry["unit"].is_string()), "{entries:?}");
}

#[test]
fn a_benchmark_shows_a_throughput_that_has_fallen_to_nothing() {
    let folder = Folder::new();
    folder.start(r#"record("served", 0, { higher_is_better = true })"#, &[]).finish().exits(0);

    let exported = folder.kwok_sim(&["report", "out/report.json", "--format", "benchmark"]).exits(0).stdout;
    let entries: Value = serde_json::from_str(&exported).unwrap();
    assert_eq!((&entries[0]["name"], &entries[0]["value"]), (&json!("test: served mean at or below 0"), &json!(1.0)));
}

#[test]
fn perfdash_gets_the_percentiles_of_a_released_report() {
    let stdout = Folder::new().kwok_sim(&["report", &stored_report(), "--format", "perfdash"]).exits(0).stdout;
    let exported: Value = serde_json::from_str(&stdout).unwrap();

    let labels = json!({"Metric": "pod.ready", "Phase": "", "Figure": "latency"});
    let item = exported["dataItems"].as_array().unwrap().iter().find(|item| item["labels"] == labels).unwrap();
    assert_eq!(item["data"]["Perc99"], read_json(stored_report().as_ref())["metrics"]["pod.ready"]["p99_ms"]);
    assert_eq!((&item["unit"], &exported["version"]), (&json!("ms"), &json!("v1")));
}
