//! Prometheus' text format. A latency is in seconds, and one that is not known is `NaN`.

use std::collections::{BTreeMap, HashSet};

use crate::{
    metrics::{Buckets, MetricName, Summary, without_phase},
    report::schema::{Data, Status},
};

type Labels<'a> = [(&'a str, &'a str)];
type Figure = fn(&Summary) -> Option<f64>;

struct Writer {
    /// The labels that every series has.
    common: String,
    text: String,
    /// The family's lines of `HELP` and `TYPE`, until its first series is written.
    head: String,
    family: String,
}

pub(super) fn of(run: &Data) -> String {
    let mut writer =
        Writer { common: common_labels(run), text: String::new(), head: String::new(), family: String::new() };
    writer.verdict(run);
    writer.own_metrics(run);
    writer.server_metrics(run);
    writer.values(run);
    writer.processes(run);
    writer.text + "# EOF\n"
}

/// A tag's name loses the characters that a label's cannot have.
fn common_labels(run: &Data) -> String {
    let mut labels =
        BTreeMap::from([("scenario".to_owned(), &run.scenario.name), ("cluster".to_owned(), &run.cluster.kind)]);
    for (name, value) in &run.tags {
        let plain = name.chars().map(|character| if character.is_ascii_alphanumeric() { character } else { '_' });
        let mut label = format!("tag_{}", String::from_iter(plain).to_lowercase());
        while labels.contains_key(&label) {
            label += "_";
        }
        labels.insert(label, value);
    }
    Vec::from_iter(labels.into_iter().map(|(name, value)| label(&name, value))).join(",")
}

fn label(name: &str, value: &str) -> String {
    format!("{name}=\"{}\"", value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"))
}

/// The labels of a metric or a value. The whole run has an empty phase.
fn named<'a>(text: &'a str, phase: Option<&'a str>) -> [(&'static str, &'a str); 2] {
    [("metric", without_phase(text, phase)), ("phase", phase.unwrap_or_default())]
}

fn seconds(milliseconds: f64) -> f64 {
    (milliseconds * 1e6).round() / 1e9
}

impl Writer {
    /// Starts a family. One without series is left out.
    fn family(&mut self, name: &str, r#type: &str, help: &str) {
        self.family = format!("kwok_sim_{name}");
        self.head = format!("# HELP {0} {help}\n# TYPE {0} {type}\n", self.family);
    }

    fn series(&mut self, suffix: &str, labels: &Labels<'_>, value: f64) {
        let own: String = labels.iter().map(|(name, value)| format!(",{}", label(name, value))).collect();
        self.text += &std::mem::take(&mut self.head);
        self.text += &format!("{}{suffix}{{{}{own}}} {value}\n", self.family, self.common);
    }

    fn gauge(&mut self, name: &str, help: &str, value: f64) {
        self.family(name, "gauge", help);
        self.series("", &[], value);
    }

    fn verdict(&mut self, run: &Data) {
        self.gauge(
            "passed",
            "1 if the run reached its end and every expectation held.",
            (run.status == Status::Passed).into(),
        );
        self.gauge(
            "trusted",
            "1 if the figures describe the cluster, and not the generator.",
            run.health.trusted.into(),
        );
        self.gauge("duration_seconds", "The length of the run.", run.seconds);

        self.family("expectation_passed", "gauge", "1 if the expectation held.");
        let mut seen = HashSet::new();
        for check in run.checks.iter().filter(|check| seen.insert((&check.metric, &check.condition))) {
            self.series("", &[("metric", &check.metric), ("condition", &check.condition)], check.passed.into());
        }
    }

    fn own_metrics(&mut self, run: &Data) {
        let own = || run.metrics.iter().filter(|(_, summary)| !summary.is_of_server());
        let labels_of = |name| named(MetricName::as_str(name), name.phase());

        self.family("latency_seconds", "summary", "Errors and unfinished objects rank above all that finished.");
        for (name, summary) in own() {
            let [metric, phase] = labels_of(name);
            let Summary { p50_ms, p90_ms, p99_ms, p999_ms, max_ms, .. } = *summary;
            for (quantile, latency) in
                [("0.5", p50_ms), ("0.9", p90_ms), ("0.99", p99_ms), ("0.999", p999_ms), ("1.0", max_ms)]
            {
                self.series("", &[metric, phase, ("quantile", quantile)], latency.map_or(f64::NAN, seconds));
            }

            self.series("_count", &[metric, phase], summary.count as f64);
            if let Some(mean) = summary.mean_ms {
                self.series("_sum", &[metric, phase], seconds(mean * summary.count as f64));
            }
        }

        let gauges: [(&str, &str, Figure); 3] = [
            ("errors", "How many clocks ended in an error.", |summary| Some(summary.errors as f64)),
            ("unfinished", "How many clocks never ended.", |summary| Some(summary.unfinished as f64)),
            ("rate", "How many clocks finished in a second.", Summary::known_rate),
        ];
        for (family, help, figure) in gauges {
            self.family(family, "gauge", help);
            for (name, value) in own().filter_map(|(name, summary)| Some((name, figure(summary)?))) {
                self.series("", &labels_of(name), value);
            }
        }
    }

    fn server_metrics(&mut self, run: &Data) {
        self.family("server_latency_seconds", "histogram", "What a server's own histogram gained.");
        for (name, summary) in &run.metrics {
            let Some(Buckets { bounds, count, sum }) = &summary.buckets else { continue };
            let [metric, phase] = named(name.as_str(), name.phase());

            for (bound, so_far) in bounds {
                self.series("_bucket", &[metric, phase, ("le", &format!("{:?}", seconds(*bound)))], *so_far as f64);
            }
            self.series("_bucket", &[metric, phase, ("le", "+Inf")], *count as f64);
            self.series("_count", &[metric, phase], *count as f64);
            self.series("_sum", &[metric, phase], seconds(*sum));
        }
    }

    fn values(&mut self, run: &Data) {
        self.family("value", "gauge", "A figure that the script recorded or scraped.");
        for (name, value) in &run.values {
            let [metric, phase] = named(name, value.phase.as_deref());
            for (statistic, figure) in value.known_figures() {
                self.series("", &[metric, phase, ("statistic", statistic)], figure);
            }
        }
    }

    fn processes(&mut self, run: &Data) {
        self.family("process_cpu_seconds", "gauge", "The CPU time that a process used during the run.");
        for (name, process) in &run.processes {
            self.series("", &[("process", name)], process.cpu_seconds);
        }

        self.family("process_peak_memory_bytes", "gauge", "The most resident memory that a process had.");
        for (name, peak) in run.processes.iter().filter_map(|(name, process)| Some((name, process.peak_rss_mb?))) {
            self.series("", &[("process", name)], (peak * 1024.0 * 1024.0).round());
        }
    }
}
