//! Chooses the data for each chart of the HTML pages. `chart` draws a chart, and `html` puts it into a page.

use super::{
    chart::{self, Axis, Band, Point},
    schema::{Data, Phase, Process},
};
use crate::metrics::{MetricKey, MetricName, Recorded, Second, Summary};

/// With more shaded phases than this, a chart would only look grey.
const MOST_SHADED_PHASES: usize = 24;
/// The kernel counts CPU time in hundredths of a second, which is too coarse for a shorter step than this.
const SHORTEST_CPU_STEP_SECONDS: f64 = 0.2;

/// One chart with its title and legend.
pub(super) struct Figure<'a> {
    pub title: String,
    pub axis: Axis,
    /// This follows each label of the vertical axis.
    pub unit: &'static str,
    pub bands: Vec<Band>,
    pub series: Vec<Series<'a>>,
}

/// The lines that share one colour and one entry in the legend.
pub(super) struct Series<'a> {
    pub name: &'a str,
    pub strong_lines: Vec<Vec<Point>>,
    /// A companion for comparison, such as p50 beside p99. It may be empty.
    pub faint_line: Vec<Point>,
}

impl<'a> Series<'a> {
    fn new(name: &'a str, strong_lines: Vec<Vec<Point>>) -> Self {
        Self { name, strong_lines, faint_line: Vec::new() }
    }

    fn with_faint(name: &'a str, strong_line: Vec<Point>, faint_line: Vec<Point>) -> Self {
        Self { name, strong_lines: vec![strong_line], faint_line }
    }
}

/// A metric of the whole run, with its figures for each second.
struct Timeline<'a> {
    name: &'a MetricName,
    summary: &'a Summary,
    seconds: &'a [Second],
}

/// The charts of one run, in the order of its page.
pub(super) fn of_run(run: &Data) -> Vec<Figure<'_>> {
    let (requests, states): (Vec<_>, Vec<_>) =
        timelines(run).into_iter().partition(|timeline| matches!(timeline.name.key().whole(), MetricKey::Api { .. }));

    let mut figures = vec![
        over_time(run, "Objects", "", object_counts(run)),
        over_time(run, "Requests: achieved, and offered (faint)", "/s", requests.iter().map(rates)),
        over_time(run, "Request latency: p99, and p50 (faint)", " ms", requests.iter().map(latencies)),
        by_percentile("Request latency by percentile", requests.iter().map(percentiles)),
        over_time(run, "State latency: p99, and p50 (faint)", " ms", states.iter().map(latencies)),
        by_percentile("State latency by percentile", states.iter().map(percentiles)),
        over_time(run, "CPU, in cores", "", for_each_process(run, cores_used)),
        over_time(run, "Memory", " MiB", for_each_process(run, resident_memory)),
    ];

    // Values have no common unit, so each has a chart of its own.
    let values = run.values.iter().filter(|(_, value)| value.phase.is_none());
    figures.extend(values.map(|(name, value)| of_value(run, name, value)));
    figures
}

fn of_value<'a>(run: &Data, name: &str, value: &Recorded) -> Figure<'a> {
    let means = value.series.iter().map(|second| Point { x: second.seconds, y: second.mean }).collect();
    let highest = value.series.iter().map(|second| Point { x: second.seconds, y: second.max }).collect();
    over_time(run, name, "", [Series::with_faint("each second's mean, and max (faint)", means, highest)].into_iter())
}

/// One metric's percentile curve in each run, with a colour for each side.
pub(super) fn of_comparison(metric: &str, base: &[Data], new: &[Data]) -> Figure<'static> {
    let is_value = base.iter().chain(new).any(|run| run.values.contains_key(metric));
    let curves = |runs: &[Data]| {
        if is_value {
            return runs.iter().filter_map(|run| run.values.get(metric)).map(chart::value_curve).collect();
        }
        let summaries = runs.iter().filter_map(|run| run.metrics.get(metric));
        summaries.filter_map(chart::percentile_curve).collect()
    };

    let figure = by_percentile(metric, [Series::new("base", curves(base)), Series::new("new", curves(new))]);
    if is_value { Figure { unit: "", ..figure } } else { figure }
}

/// The phases that the charts over time shade and number.
pub(super) fn shaded_phases(run: &Data) -> &[Phase] {
    &run.phases[..run.phases.len().min(MOST_SHADED_PHASES)]
}

fn over_time<'a>(run: &Data, title: &str, unit: &'static str, series: impl Iterator<Item = Series<'a>>) -> Figure<'a> {
    let bands = shaded_phases(run).iter().map(|phase| Band { from: phase.start_seconds, to: phase.end_seconds });
    Figure { title: title.to_owned(), axis: Axis::Seconds, unit, bands: bands.collect(), series: series.collect() }
}

fn by_percentile<'a>(title: &str, series: impl IntoIterator<Item = Series<'a>>) -> Figure<'a> {
    let series = series.into_iter().collect();
    Figure { title: title.to_owned(), axis: Axis::Percentile, unit: " ms", bands: Vec::new(), series }
}

/// The headline metrics that have figures for each second. A phase's metric has none.
fn timelines(run: &Data) -> Vec<Timeline<'_>> {
    let mut timelines = Vec::new();
    for (name, summary) in run.headline_metrics() {
        if let Some(seconds) = run.series.get(name.as_str()) {
            timelines.push(Timeline { name, summary, seconds });
        }
    }
    timelines
}

/// A line for each resource that ever had an object.
fn object_counts(run: &Data) -> impl Iterator<Item = Series<'_>> {
    let used = run.objects.iter().filter(|(_, counts)| counts.iter().any(|&(_, count)| count > 0));
    used.map(|(resource, counts)| {
        let line = counts.iter().map(|&(seconds, count)| Point { x: seconds, y: count as f64 }).collect();
        Series::new(resource, vec![line])
    })
}

fn rates<'a>(timeline: &Timeline<'a>) -> Series<'a> {
    let achieved = count_line(timeline.seconds, |second| second.count);
    let offered = count_line(timeline.seconds, |second| second.started);
    Series::with_faint(timeline.name.as_str(), achieved, offered)
}

fn latencies<'a>(timeline: &Timeline<'a>) -> Series<'a> {
    let p99 = latency_line(timeline.seconds, |second| second.p99_ms);
    let p50 = latency_line(timeline.seconds, |second| second.p50_ms);
    Series::with_faint(timeline.name.as_str(), p99, p50)
}

fn percentiles<'a>(timeline: &Timeline<'a>) -> Series<'a> {
    let curve = chart::percentile_curve(timeline.summary);
    Series::new(timeline.name.as_str(), Vec::from_iter(curve))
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

fn latency_line(seconds: &[Second], latency_ms: fn(&Second) -> Option<f64>) -> Vec<Point> {
    seconds.iter().filter_map(|second| Some(Point { x: middle(second), y: latency_ms(second)? })).collect()
}

fn for_each_process(run: &Data, line: fn(&Process) -> Vec<Point>) -> impl Iterator<Item = Series<'_>> {
    run.processes.iter().map(move |(name, process)| Series::new(name, vec![line(process)]))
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
