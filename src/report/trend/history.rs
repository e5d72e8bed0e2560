//! Stored runs of the same load in the order of time, and each of their figures.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::steps::{self, Step};
use crate::report::{
    Threshold,
    chart::Unit,
    compare::WORSE_BY_MS,
    schema::Data,
    settings::{Settings, describe_host},
};

/// A burst's rate is followed from this many samples.
const SAMPLES_FOR_RATE: u64 = 100;

#[derive(Clone, Copy)]
pub(in crate::report) struct Nature {
    pub unit: Unit,
    pub higher_is_better: bool,
}

/// What a trend keeps of one report.
pub(in crate::report) struct Point {
    pub started: Timestamp,
    pub tags: String,
    settings: Settings,
    figures: BTreeMap<String, (f64, Nature)>,
}

/// One figure over the runs that have it.
pub(in crate::report) struct Course {
    pub name: String,
    pub nature: Nature,
    /// Each value, with its run's position in the history.
    pub values: Vec<(usize, f64)>,
    /// Their positions are in the history too.
    pub steps: Vec<Step>,
}

pub(in crate::report) struct History {
    pub title: String,
    pub runs: Vec<Point>,
    pub courses: Vec<Course>,
}

impl Point {
    /// `None` if the report does not say when its run started.
    pub(super) fn of(run: &Data) -> Option<Self> {
        let mut settings = run.settings();
        settings.insert("host".into(), describe_host(&run.host));
        settings.insert("the scenario's hash".into(), run.scenario.sha256.chars().take(8).collect());

        let tags = Vec::from_iter(run.tags.iter().map(|(name, value)| format!("{name}={value}"))).join(", ");
        Some(Self { started: run.started_at.parse().ok()?, tags, settings, figures: figures_of(run) })
    }

    pub fn describe(&self) -> String {
        let time = self.started.strftime("%Y-%m-%d %H:%M:%S UTC");
        if self.tags.is_empty() { time.to_string() } else { format!("{time}, {}", self.tags) }
    }
}

fn figures_of(run: &Data) -> BTreeMap<String, (f64, Nature)> {
    let mut figures = BTreeMap::new();
    let mut add = |name: String, unit, higher_is_better, value: Option<f64>| {
        figures.extend(value.map(|value| (name, (value, Nature { unit, higher_is_better }))));
    };

    for (name, summary) in run.headline_metrics() {
        if summary.is_of_server() {
            add(format!("{name} mean"), Unit::Milliseconds, false, summary.mean_ms);
            continue;
        }
        add(format!("{name} p50"), Unit::Milliseconds, false, summary.p50_ms);
        add(format!("{name} p99"), Unit::Milliseconds, false, summary.p99_ms);
        add(
            format!("{name} errors and unfinished"),
            Unit::Plain,
            false,
            Some((summary.total() - summary.count) as f64),
        );

        // A rate of the older definitions is another figure, which must not look like a step.
        let rate = if run.definitions.is_some() { "rate" } else { "rate without the time between calls" };
        let is_large_burst = summary.offered_rate.is_none() && summary.count >= SAMPLES_FOR_RATE;
        add(format!("{name} {rate}"), Unit::PerSecond, true, summary.known_rate().filter(|_| is_large_burst));
    }

    for (name, value) in run.values.iter().filter(|(name, value)| !run.repeats_whole_run(name, value)) {
        add(format!("{name} mean"), Unit::Plain, value.higher_is_better, Some(value.mean));
    }
    for (name, process) in &run.processes {
        add(format!("CPU of {name}"), Unit::Seconds, false, Some(process.cpu_seconds));
        add(format!("memory of {name}"), Unit::Mebibytes, false, process.peak_rss_mb);
    }
    figures
}

impl History {
    pub(super) fn new(title: String, mut runs: Vec<Point>, threshold: Threshold) -> Self {
        runs.sort_by_key(|run| run.started);

        let mut courses: BTreeMap<&str, Course> = BTreeMap::new();
        for (position, run) in runs.iter().enumerate() {
            for (name, (value, nature)) in &run.figures {
                let new = || Course { name: name.clone(), nature: *nature, values: Vec::new(), steps: Vec::new() };
                courses.entry(name).or_insert_with(new).values.push((position, *value));
            }
        }

        let is_telling = |course: &Course| course.values.iter().any(|(_, value)| *value != 0.0);
        let mut courses: Vec<Course> = courses.into_values().filter(is_telling).collect();
        courses.iter_mut().for_each(|course| course.find_steps(threshold));
        Self { title, runs, courses }
    }

    /// How the run at this position differs from the one before, apart from its tags.
    pub fn changes_at(&self, position: usize) -> String {
        let [before, after] = [position - 1, position].map(|position| &self.runs[position].settings);
        let names = BTreeSet::from_iter(before.keys().chain(after.keys()));

        let changed =
            names.into_iter().filter(|name| before.get(*name) != after.get(*name) && !name.starts_with("the tag "));
        let describe = |name: &String| format!("{name}: {}", after.get(name).map_or("none", String::as_str));
        Vec::from_iter(changed.map(describe)).join("; ")
    }
}

impl Course {
    fn find_steps(&mut self, threshold: Threshold) {
        let least = if self.nature.unit == Unit::Milliseconds { WORSE_BY_MS } else { 0.0 };
        let matters = |before: f64, after: f64| (after - before).abs() > least.max(before.abs() * threshold.share());

        let values: Vec<f64> = self.values.iter().map(|(_, value)| *value).collect();
        let steps = steps::find(&values, &matters).into_iter();
        self.steps = steps.map(|step| Step { position: self.values[step.position].0, ..step }).collect();
    }

    pub fn is_worse(&self, step: &Step) -> bool {
        (step.after > step.before) != self.nature.higher_is_better
    }
}
