//! Chooses the data for each chart of a run. `chart` draws a chart, and `html` puts it into a page.

use super::{
    chart::{Chart, Horizontal, Limit, Point, Series, Unit, curves},
    schema::{Check, Data, Process},
};
use crate::metrics::{Condition, Figure, MetricKey, MetricName, Percentile, Recorded, Second, Summary, without_phase};

/// The kernel counts CPU time in hundredths of a second, which is too coarse for a shorter step than this.
const SHORTEST_CPU_STEP_SECONDS: f64 = 0.2;

/// A metric of the whole run, with its figures for each second.
struct Timeline<'a> {
    name: &'a MetricName,
    summary: &'a Summary,
    seconds: &'a [Second],
}

/// An expectation, in parts.
struct Gate<'a> {
    check: &'a Check,
    condition: Condition,
    phase: Option<&'a str>,
    bare: &'a str,
}

struct Figures<'a> {
    run: &'a Data,
    gates: Vec<Gate<'a>>,
}

/// The charts of one run, in the order of its page.
pub(super) fn of_run(run: &Data) -> Vec<Chart<'_>> {
    let figures = Figures { run, gates: run.checks.iter().filter_map(|check| gate_of(run, check)).collect() };
    let of_family = |is_wanted: fn(&MetricKey) -> bool| -> Vec<Timeline<'_>> {
        timelines(run).filter(|timeline| is_wanted(timeline.name.key())).collect()
    };
    let states = of_family(|key| matches!(key, MetricKey::State { .. }));
    let requests = of_family(|key| matches!(key, MetricKey::Api { .. }));
    let watches = of_family(|key| matches!(key, MetricKey::Watch { .. }));

    let whole = of_family(|key| !key.is_split());
    let backlogs = whole.iter().map(|timeline| figures.series(timeline.name, backlog(timeline.seconds), Vec::new()));
    let mut charts = vec![
        figures.rates("States reached a second, and those due (faint)", &states),
        figures.over_time("Backlog: clocks that have started and not ended", Unit::Plain, backlogs.collect()),
        figures.latencies("State latency: p99, and p50 (faint)", &states),
        figures.percentiles("State latency by percentile", &states),
        figures.rates("Requests: achieved, and offered (faint)", &requests),
        figures.over_time("Objects", Unit::Plain, object_counts(run)),
        figures.latencies("Request latency: p99, and p50 (faint)", &requests),
        figures.percentiles("Request latency by percentile", &requests),
        figures.latencies("Events at watchers: p99, and p50 (faint)", &watches),
        figures.percentiles("Events at watchers by percentile", &watches),
        figures.over_time("CPU, in cores", Unit::Plain, for_each_process(run, cores_used)),
        figures.over_time("Memory", Unit::Mebibytes, for_each_process(run, resident_memory)),
    ];

    // The splits of one metric are compared with each other, and would crowd the charts above.
    let splits = of_family(MetricKey::is_split);
    for family in splits.chunk_by(|a, b| a.name.key().whole() == b.name.key().whole()) {
        let whole = family[0].name.key().whole();
        charts.push(figures.latencies(&format!("{whole} by label: p99, and p50 (faint)"), family));
        charts.push(figures.percentiles(&format!("{whole} by label and percentile"), family));
    }

    // Values have no common unit, so each has a chart of its own.
    let values = run.values.iter().filter(|(_, value)| value.phase.is_none());
    charts.extend(values.map(|(name, value)| figures.of_value(name, value)));
    charts
}

fn gate_of<'a>(run: &'a Data, check: &'a Check) -> Option<Gate<'a>> {
    let phase = match run.values.get(&check.metric) {
        Some(value) => value.phase.as_deref(),
        None => run.metrics.get_key_value(&*check.metric)?.0.phase(),
    };
    let bare = without_phase(&check.metric, phase);
    Some(Gate { check, condition: check.condition.parse().ok()?, phase, bare })
}

impl<'a> Figures<'a> {
    fn over_time(&self, title: &str, unit: Unit, series: Vec<Series>) -> Chart<'a> {
        Chart::new(title, Horizontal::Seconds(self.run), unit, series)
    }

    fn series(&self, name: &MetricName, line: Vec<Point>, faint_line: Vec<Point>) -> Series {
        let is_gated = self.gates.iter().any(|gate| gate.bare == name.as_str());
        Series { faint_line, is_important: is_gated, ..Series::new(name, line) }
    }

    fn rates(&self, title: &str, timelines: &[Timeline<'_>]) -> Chart<'a> {
        let series = timelines.iter().map(|Timeline { name, seconds, .. }| {
            self.series(name, count_line(seconds, |second| second.count), count_line(seconds, |second| second.started))
        });

        let limits = self.limits_over_time(&names_of(timelines), |figure| figure == Figure::Rate);
        Chart { faint: "due", limits, ..self.over_time(title, Unit::PerSecond, series.collect()) }
    }

    fn latencies(&self, title: &str, timelines: &[Timeline<'_>]) -> Chart<'a> {
        let series = timelines.iter().map(|Timeline { name, seconds, .. }| {
            self.series(
                name,
                latency_line(seconds, |second| second.p99_ms),
                latency_line(seconds, |second| second.p50_ms),
            )
        });

        let limits = self.limits_over_time(&names_of(timelines), is_of_level);
        Chart { faint: "p50", limits, ..self.over_time(title, Unit::Milliseconds, series.collect()) }
    }

    /// A phase that has a gate of its own gets a curve of its own.
    fn percentiles(&self, title: &str, timelines: &[Timeline<'_>]) -> Chart<'a> {
        let curve = |name, summary| self.series(name, curves::of_metric(summary), Vec::new());
        let mut series: Vec<Series> = timelines.iter().map(|timeline| curve(timeline.name, timeline.summary)).collect();

        let names = names_of(timelines);
        let mut limits = Vec::new();
        for gate in self.gates.iter().filter(|gate| names.contains(&gate.bare)) {
            let Figure::Percentile(percentile) = gate.condition.statistic.figure else { continue };
            let Some((name, summary)) = self.run.metrics.get_key_value(&*gate.check.metric) else { continue };

            let is_drawn = series.iter().any(|series| series.name == name.as_str());
            if !is_drawn && self.run.metrics.get(gate.bare) != Some(summary) {
                series.push(curve(name, summary));
            }
            limits.push(gate.limit(vec![[0.0, nines_of(percentile)]]));
        }
        Chart { limits, ..Chart::new(title, Horizontal::Nines, Unit::Milliseconds, series) }
    }

    fn of_value(&self, name: &str, value: &Recorded) -> Chart<'a> {
        let means = value.series.iter().map(|second| Point { x: second.seconds, y: second.mean }).collect();
        let faint_line = value.series.iter().map(|second| Point { x: second.seconds, y: second.max }).collect();
        let series = Series { faint_line, ..Series::new("each second's mean, and max (faint)", means) };

        let limits = self.limits_over_time(&[name], is_of_level);
        Chart { faint: "max", limits, ..self.over_time(name, Unit::Plain, vec![series]) }
    }

    /// The limit of a phase's gate is drawn over that phase alone.
    fn limits_over_time(&self, names: &[&str], is_shown: fn(Figure) -> bool) -> Vec<Limit> {
        let shown =
            self.gates.iter().filter(|gate| names.contains(&gate.bare) && is_shown(gate.condition.statistic.figure));
        let limit = |gate: &Gate<'_>| {
            let runs = self.run.phases.iter().filter(|phase| gate.phase == Some(&phase.name));
            gate.limit(runs.map(|phase| [phase.start_seconds, phase.end_seconds]).collect())
        };
        shown.map(limit).collect()
    }
}

impl Gate<'_> {
    fn limit(&self, spans: Vec<[f64; 2]>) -> Limit {
        let Check { metric, condition, passed, .. } = self.check;
        Limit { label: format!("{metric}: {condition}"), y: self.condition.limit(), spans, has_passed: *passed }
    }
}

/// Whether the figure is on the scale of single samples.
fn is_of_level(figure: Figure) -> bool {
    matches!(figure, Figure::Percentile(_) | Figure::Mean | Figure::Last)
}

fn nines_of(percentile: Percentile) -> f64 {
    -(1.0 - percentile.share()).log10()
}

fn names_of<'a>(timelines: &[Timeline<'a>]) -> Vec<&'a str> {
    timelines.iter().map(|timeline| timeline.name.as_str()).collect()
}

/// The headline metrics that have figures for each second. A phase's metric has none.
fn timelines(run: &Data) -> impl Iterator<Item = Timeline<'_>> {
    let headlines = run.headline_metrics().into_iter();
    headlines.filter_map(|(name, summary)| Some(Timeline { name, summary, seconds: run.series.get(name.as_str())? }))
}

/// A line for each resource that ever had an object.
fn object_counts(run: &Data) -> Vec<Series> {
    let used = run.objects.iter().filter(|(_, counts)| counts.iter().any(|&(_, count)| count > 0));
    let line = |counts: &[(f64, usize)]| counts.iter().map(|&(x, count)| Point { x, y: count as f64 }).collect();
    used.map(|(resource, counts)| Series::new(resource, line(counts))).collect()
}

/// A second's figures are drawn at its middle.
fn middle(second: &Second) -> f64 {
    second.second as f64 + 0.5
}

/// The report leaves out the seconds in which nothing happened, so the line drops to 0 across each gap.
fn count_line(seconds: &[Second], count: fn(&Second) -> u64) -> Vec<Point> {
    let mut line: Vec<Point> = Vec::new();
    for second in seconds {
        let x = middle(second);
        if let Some(&previous) = line.last()
            && x - previous.x > 1.5
        {
            line.push(Point { x: previous.x + 1.0, y: 0.0 });
            line.push(Point { x: x - 1.0, y: 0.0 });
        }
        line.push(Point { x, y: count(second) as f64 });
    }
    line
}

/// How many clocks were running at the end of each second.
fn backlog(seconds: &[Second]) -> Vec<Point> {
    let mut line: Vec<Point> = Vec::new();
    let mut running = 0.0;
    for second in seconds {
        let x = second.second as f64;
        if line.last().is_none_or(|previous| previous.x < x) {
            line.push(Point { x, y: running });
        }

        running += second.started as f64 - second.count as f64 - second.errors as f64 - second.abandoned as f64;
        line.push(Point { x: x + 1.0, y: running });
    }
    line
}

fn latency_line(seconds: &[Second], latency_ms: fn(&Second) -> Option<f64>) -> Vec<Point> {
    seconds.iter().filter_map(|second| Some(Point { x: middle(second), y: latency_ms(second)? })).collect()
}

fn for_each_process(run: &Data, line: fn(&Process) -> Vec<Point>) -> Vec<Series> {
    run.processes.iter().map(|(name, process)| Series::new(name, line(process))).collect()
}

/// The mean number of cores that a process used between each sample and the one before.
fn cores_used(process: &Process) -> Vec<Point> {
    let mut line = Vec::new();
    for (earlier, later) in process.series.iter().zip(process.series.iter().skip(1)) {
        let step_seconds = later.seconds - earlier.seconds;
        let cpu_seconds = later.cpu_seconds - earlier.cpu_seconds;
        if step_seconds > SHORTEST_CPU_STEP_SECONDS {
            line.push(Point { x: later.seconds, y: cpu_seconds / step_seconds });
        }
    }
    line
}

fn resident_memory(process: &Process) -> Vec<Point> {
    process.series.iter().filter_map(|usage| Some(Point { x: usage.seconds, y: usage.rss_mb? })).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_backlog_rises_with_starts_and_falls_with_ends_of_any_kind() {
        let seconds = [
            Second { second: 1, started: 10, count: 2, ..Second::default() },
            Second { second: 4, count: 3, errors: 1, abandoned: 2, ..Second::default() },
        ];
        let line = Vec::from_iter(backlog(&seconds).into_iter().map(|Point { x, y }| (x, y)));
        assert_eq!(line, [(1.0, 0.0), (2.0, 8.0), (4.0, 8.0), (5.0, 2.0)]);
    }
}
