//! A figure that a script's `scrape` takes from a program's metrics.

use std::collections::BTreeMap;

use super::{
    exposition::{Exposition, Series},
    histograms,
};
use crate::{input::suggest, metrics::Buckets};

const MILLISECONDS_PER_UNIT: [(&str, f64); 3] = [("_seconds", 1e3), ("_milliseconds", 1.0), ("_microseconds", 1e-3)];

#[derive(Clone)]
pub(crate) struct Definition {
    pub name: String,
    pub metric: String,
    /// The series with these labels are added up.
    pub labels: BTreeMap<String, String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Histogram,
    Counter,
    Gauge,
}

impl Definition {
    /// The error says why the program has no such figure.
    pub(super) fn family_in(&self, exposition: &Exposition) -> Result<Family, String> {
        let metric = &self.metric;
        let is_count = ["_total", "_sum", "_count", "_bucket"].iter().any(|suffix| metric.ends_with(suffix));
        let has = |name: &str| exposition.series(name).map(|series| !series.is_empty());

        let family = match exposition.type_of(metric) {
            Some("histogram") => Family::Histogram,
            // OpenMetrics gives the type under a name that lacks the suffix.
            Some("counter") if !has(metric)? && has(&format!("{metric}_total"))? => {
                return Err(format!("the counter {metric} has its series under the name {metric}_total"));
            }
            Some("counter") => Family::Counter,
            Some("gauge") => Family::Gauge,
            Some("summary") => {
                return Err(format!("{metric} is a summary, whose quantiles are of no phase: take its _sum or _count"));
            }
            _ if has(&format!("{metric}_bucket"))? => Family::Histogram,
            _ if has(metric)? && is_count => Family::Counter,
            _ if has(metric)? => Family::Gauge,
            _ => {
                let unknown = suggest::unknown("metric", metric, exposition.types().map(|(name, _)| name));
                return Err(unknown.to_string().replace("\n  hint:", ";"));
            }
        };
        self.check_label_names(&exposition.series(&self.name_of_series(family))?)?;
        Ok(family)
    }

    fn name_of_series(&self, family: Family) -> String {
        let suffix = if family == Family::Histogram { "_bucket" } else { "" };
        format!("{}{suffix}", self.metric)
    }

    fn check_label_names(&self, all: &[Series<'_>]) -> Result<(), String> {
        let is_used = |name: &&String| all.iter().any(|series| series.labels.iter().any(|(known, _)| known == name));
        match self.labels.keys().find(|name| !all.is_empty() && !is_used(name)) {
            Some(name) => Err(format!("{} has no label {name}", self.metric)),
            None => Ok(()),
        }
    }

    fn selects(&self, series: &Series<'_>) -> bool {
        self.labels.iter().all(|(name, value)| series.label(name) == value)
    }

    /// The sum of a counter's or a gauge's series. `None` if no series has the labels.
    pub(super) fn number_in(&self, exposition: &Exposition) -> Result<Option<f64>, String> {
        let all = exposition.series(&self.metric)?;
        let values = all.iter().filter(|series| self.selects(series)).map(|series| series.value);

        match values.reduce(|sum, value| sum + value) {
            Some(sum) if !sum.is_finite() => Err(format!("{} is {sum}", self.metric)),
            sum => Ok(sum),
        }
    }

    /// A histogram without bounds if no series has the labels.
    pub(super) fn buckets_in(&self, exposition: &Exposition) -> Result<Buckets, String> {
        let sums = histograms::add_up(exposition, &self.metric, |series| self.selects(series).then(String::new))?;
        sums.into_values().next().unwrap_or_else(|| Ok(Buckets::default()))
    }

    /// `None` unless the metric's name says that it is a time.
    pub(super) fn milliseconds_per_unit(&self) -> Option<f64> {
        let unit = MILLISECONDS_PER_UNIT.into_iter().find(|(suffix, _)| self.metric.ends_with(suffix));
        unit.map(|(_, factor)| factor)
    }
}
