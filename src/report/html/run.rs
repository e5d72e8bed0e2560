//! The page of one run.

use super::{aside, breakdown, charts, folded, list, page, profile, section, table, table_of_words};
use crate::{
    metrics::{MetricKey, MetricName, Summary},
    report::{
        Tone, figures,
        schema::Data,
        text::{self, latency},
        values,
    },
};

const BESIDE_COLUMNS: [&str; 7] =
    ["request", "our count", "our mean", "our p99", "server's count", "server's mean", "server's p99"];
const SERVER_COLUMNS: [&str; 8] = ["metric", "count", "rate/s", "mean", "p50", "p90", "p99", "max"];
const BESIDE_NOTE: &str = "Ours runs from sending to the last byte, for each attempt and page. The server's is the \
    time inside it, and counts every client. The difference is the network, and waiting for a CPU.";
const CHARTS_NOTE: &str = "Point at a chart for its values and the time of day, and at a name to pick its line out.";
/// A longer table starts folded.
const MOST_UNFOLDED_ROWS: usize = 40;

impl Data {
    pub(in crate::report) fn to_html(&self) -> String {
        let mut checks: Vec<Vec<String>> = self.check_rows().collect();
        checks.sort_by_key(|cells| cells.last().is_some_and(|result| result == "ok"));

        let sections = [
            aside(&self.origin()),
            list(&self.error_and_caveats()),
            section("Expectations", &table(&text::CHECK_COLUMNS, checks)),
            section("Where a pod's time went, on average", &breakdown::of(self)),
            section("Charts", &(aside(CHARTS_NOTE) + &charts(figures::of_run(self)))),
            section("The servers' own view", &self.servers_view()),
            section("Profiles", &profile::all_of(self)),
            section("Metrics", &self.metric_tables()),
            section("Recorded values", &table(&values::COLUMNS, self.value_rows())),
            section("Phases", &self.phase_table()),
            section("To repeat this run", &table_of_words(&["", ""], self.facts())),
        ];
        page(&self.verdict(), self.tone().class(), &sections.concat())
    }

    fn origin(&self) -> String {
        let tags: String = self.tags.iter().map(|(name, value)| format!(", {name}={value}")).collect();
        format!("Started at {}, on the {} cluster{tags}", self.started_at, self.cluster.kind)
    }

    /// The metrics of the whole run come first, and then those of each phase in the run's order.
    fn metrics_where(&self, is_wanted: impl Fn(&MetricName, &Summary) -> bool) -> Vec<(&MetricName, &Summary)> {
        let mut metrics = Vec::from_iter(self.metrics.iter().filter(|(name, summary)| is_wanted(name, summary)));
        metrics.sort_by_cached_key(|(name, _)| name.phase().map(|phase| self.position_of(phase)));
        metrics
    }

    fn metric_rows(&self, is_wanted: fn(&MetricName) -> bool) -> Vec<Vec<String>> {
        let own = self.metrics_where(|name, summary| !summary.is_of_server() && is_wanted(name));
        own.into_iter().map(|(name, summary)| text::row(name, summary)).collect()
    }

    fn metric_tables(&self) -> String {
        let rows = self.metric_rows(|_| true);
        if rows.len() <= MOST_UNFOLDED_ROWS {
            return table(&text::COLUMNS, rows);
        }

        let whole = self.metric_rows(|name| name.phase().is_none() && !name.key().is_split());
        table(&text::COLUMNS, whole)
            + &folded(&format!("All {} metrics", rows.len()), false, &table(&text::COLUMNS, rows))
    }

    fn servers_view(&self) -> String {
        let mut html =
            table(&BESIDE_COLUMNS, self.metrics.iter().filter_map(|(name, ours)| self.beside_server(name, ours)));
        if !html.is_empty() {
            html += &aside(BESIDE_NOTE);
        }

        for (program, server) in &self.servers {
            let is_its_own = |name: &MetricName| {
                let bare = name.as_str().rsplit('/').next().unwrap_or_default();
                bare.split('.').next() == Some(program) || server.names.iter().any(|own| own == bare)
            };
            let metrics = self.metrics_where(|name, summary| summary.is_of_server() && is_its_own(name));
            let count = metrics.len();
            let summary = format!("{program}: {count} metrics, whose percentiles are the upper bounds of buckets");

            // These three have many metrics, few of which are about any one run.
            let is_open = count <= MOST_UNFOLDED_ROWS && !matches!(&**program, "apiserver" | "controllers" | "etcd");
            html += &folded(&summary, is_open, &table(&SERVER_COLUMNS, metrics.into_iter().map(server_row)));
        }
        html
    }

    /// The cells for a kind of request that both the run and the API server have timed.
    fn beside_server(&self, name: &MetricName, ours: &Summary) -> Option<Vec<String>> {
        let MetricKey::Service { verb, resource } = name.key() else { return None };
        if name.phase().is_some() && self.metrics.get(&name.bare()) == Some(ours) {
            return None;
        }

        let phase = name.phase().map(|phase| format!("{phase}/")).unwrap_or_default();
        let theirs = self.metrics.get(&*format!("{phase}apiserver.{}.{resource}", verb.name()))?;

        let mut cells = vec![format!("{phase}{} {resource}", verb.name())];
        for summary in [ours, theirs] {
            cells.extend([
                summary.total().to_string(),
                mean_cell(summary),
                text::percentile_cell(summary.p99_ms, summary),
            ]);
        }
        Some(cells)
    }

    fn phase_table(&self) -> String {
        let rows = self.phases.iter().map(|phase| {
            let length = latency((phase.end_seconds - phase.start_seconds) * 1e3);
            vec![phase.name.clone(), latency(phase.start_seconds * 1e3), self.time_of_day(phase.start_seconds), length]
        });
        let table = table(&["phase", "start", "time of day", "length"], rows);

        let count = self.phases.len();
        if count <= MOST_UNFOLDED_ROWS { table } else { folded(&format!("All {count} phases"), false, &table) }
    }
}

fn mean_cell(summary: &Summary) -> String {
    summary.mean_ms.map_or_else(|| text::NO_VALUE.to_owned(), latency)
}

fn server_row((name, summary): (&MetricName, &Summary)) -> Vec<String> {
    let Summary { count, p50_ms, p90_ms, p99_ms, max_ms, .. } = *summary;
    let mut cells = vec![name.to_string(), count.to_string(), text::rate(summary.known_rate()), mean_cell(summary)];
    cells.extend([p50_ms, p90_ms, p99_ms, max_ms].map(|bound| text::percentile_cell(bound, summary)));
    cells
}

impl Tone {
    pub(super) fn class(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Doubtful => "doubt",
            Self::Bad => "bad",
        }
    }
}
