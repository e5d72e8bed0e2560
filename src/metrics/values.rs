//! The figures that a script records itself. They have no unit, and may be negative, so every sample is kept.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Buckets, Candidate, Figure, Percentile, Statistic};
use crate::error::{Error, Result};

const MAX_NAMES: usize = 1000;
/// A sample counts once for the whole scenario, and once for each phase around it.
const MAX_SAMPLES: usize = 2_000_000;

/// Each value under its bare name, and as `<phase>/<name>`.
pub(crate) type Values = BTreeMap<String, Recorded>;

/// A figure that the script has recorded, in one phase or in the whole scenario.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Recorded {
    /// The phase with which the name starts. A value's own name may have a `/` too.
    pub phase: Option<String>,
    pub higher_is_better: bool,
    pub count: u64,
    pub min: f64,
    pub mean: f64,
    pub max: f64,
    pub last: f64,
    pub sum: f64,
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub p999: f64,
    /// Every sample, from the lowest to the highest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<f64>,
    /// The whole scenario's samples, second by second. A phase has none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub series: Vec<RecordedSecond>,
    /// It comes from `scrape`, and not from `record`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_of_server: bool,
    /// A server's histogram has these in place of samples. Each percentile is then the nearest bound above it, or the
    /// last bound if there is none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub buckets: Option<Buckets>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct RecordedSecond {
    /// When the last sample of this second was taken.
    pub seconds: f64,
    pub count: u64,
    pub mean: f64,
    pub max: f64,
}

impl Recorded {
    /// `samples` are in the order of their recording, and there is at least one.
    fn of(samples: &[f64], phase: Option<&str>, higher_is_better: bool) -> Self {
        let mut sorted = samples.to_vec();
        sorted.sort_by(f64::total_cmp);
        let at = |percentile| at_percentile(&sorted, percentile).unwrap_or_default();
        let sum: f64 = samples.iter().sum();

        Self {
            phase: phase.map(str::to_owned),
            higher_is_better,
            count: samples.len() as u64,
            min: at(Percentile::MIN),
            // Rounding must not take the mean of equal samples past them.
            mean: (sum / samples.len() as f64).clamp(at(Percentile::MIN), at(Percentile::MAX)),
            max: at(Percentile::MAX),
            last: samples.last().copied().unwrap_or_default(),
            sum,
            p50: at(Percentile::P50),
            p90: at(Percentile::P90),
            p99: at(Percentile::P99),
            p999: at(Percentile::P999),
            samples: sorted,
            series: Vec::new(),
            is_of_server: false,
            buckets: None,
        }
    }

    /// What a server has shown at these times. There is at least one sample.
    pub fn of_server(samples: &[(Duration, f64)], phase: Option<&str>) -> Self {
        let mut recording = Recording::default();
        for (at, number) in samples {
            recording.all.push(*number);
            recording.add_to_series(*number, *at);
        }

        let has_series = phase.is_none() && samples.len() > 1;
        let series = if has_series { recording.series } else { Vec::new() };
        Self { series, is_of_server: true, ..Self::of(&recording.all, phase, false) }
    }

    /// A server's histogram of something other than time. It has at least one sample.
    pub fn of_buckets(buckets: Buckets, phase: Option<&str>) -> Self {
        let at = |percentile| buckets.of(percentile).map_or(0.0, |bucket| bucket.up_to.unwrap_or(bucket.above));
        let mean = buckets.mean().unwrap_or_default();

        Self {
            count: buckets.count,
            min: at(Percentile::MIN),
            max: at(Percentile::MAX),
            sum: buckets.sum,
            p50: at(Percentile::P50),
            p90: at(Percentile::P90),
            p99: at(Percentile::P99),
            p999: at(Percentile::P999),
            samples: Vec::new(),
            buckets: Some(buckets),
            ..Self::of_server(&[(Duration::ZERO, mean)], phase)
        }
    }

    /// `None` for a statistic that only a metric has, such as `errors`.
    pub fn figure(&self, statistic: &Statistic) -> Option<f64> {
        match statistic.figure {
            Figure::Count => Some(self.count as f64),
            Figure::Mean => Some(self.mean),
            Figure::Last => Some(self.last).filter(|_| self.buckets.is_none()),
            Figure::Sum => Some(self.sum),
            Figure::Percentile(percentile) => match &self.buckets {
                Some(buckets) => buckets.upper_bound(percentile),
                None => at_percentile(&self.samples, percentile),
            },
            Figure::Errors | Figure::Unfinished | Figure::Rate => None,
        }
    }

    /// The usual figures by their names, as far as this value has them.
    pub fn known_figures(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let names = ["count", "min", "mean", "p50", "p90", "p99", "max", "last", "sum"];
        names.into_iter().filter_map(|name| Some((name, self.figure(&name.parse().ok()?)?)))
    }

    /// The names of all these values, for a pattern to match.
    pub fn candidates(values: &Values) -> impl Iterator<Item = Candidate<'_>> {
        values.iter().map(|(text, value)| Candidate {
            text,
            phase: value.phase.as_deref(),
            is_split: false,
            is_of_server: value.is_of_server,
        })
    }
}

fn at_percentile(sorted: &[f64], percentile: Percentile) -> Option<f64> {
    let rank = percentile.rank_among(sorted.len() as u64);
    sorted.get(rank as usize - 1).copied()
}

/// One call of `record`.
pub(crate) struct Sample<'a> {
    pub name: &'a str,
    pub number: f64,
    /// `None` leaves it as an earlier call has said.
    pub higher_is_better: Option<bool>,
    /// The names of the phases around the call, each once.
    pub phases: &'a [String],
    pub at: Duration,
}

#[derive(Clone, Default)]
struct Recording {
    higher_is_better: Option<bool>,
    all: Vec<f64>,
    by_phase: BTreeMap<String, Vec<f64>>,
    series: Vec<RecordedSecond>,
}

/// All that a script has recorded so far.
#[derive(Clone, Default)]
pub(crate) struct Recordings {
    by_name: BTreeMap<String, Recording>,
    samples: usize,
}

impl Recordings {
    pub fn add(&mut self, sample: &Sample<'_>) -> Result<()> {
        let &Sample { name, number, higher_is_better, phases, at } = sample;
        if self.by_name.len() == MAX_NAMES && !self.by_name.contains_key(name) {
            return Err(Error::input(format!("a run may record at most {MAX_NAMES} different names")));
        }
        if self.samples + phases.len() >= MAX_SAMPLES {
            return Err(Error::input(format!("a run may record at most {MAX_SAMPLES} samples")));
        }

        let recording = self.by_name.entry(name.to_owned()).or_default();
        if higher_is_better.zip(recording.higher_is_better).is_some_and(|(now, before)| now != before) {
            return Err(Error::input(format!("{name} was recorded with the opposite higher_is_better before")));
        }
        recording.higher_is_better = recording.higher_is_better.or(higher_is_better);

        self.samples += 1 + phases.len();
        recording.all.push(number);
        for phase in phases {
            recording.by_phase.entry(phase.clone()).or_default().push(number);
        }
        recording.add_to_series(number, at);
        Ok(())
    }

    /// The values of one phase, under their bare names.
    pub fn of_phase(&self, phase: &str) -> Values {
        let mut values = Values::new();
        for (name, recording) in &self.by_name {
            if let Some(samples) = recording.by_phase.get(phase) {
                values.insert(name.clone(), recording.summary(samples, Some(phase)));
            }
        }
        values
    }

    pub fn values(&self) -> Values {
        let mut values = Values::new();
        for (name, recording) in &self.by_name {
            let whole = recording.summary(&recording.all, None);
            values.insert(name.clone(), Recorded { series: recording.series.clone(), ..whole });

            for (phase, samples) in &recording.by_phase {
                values.insert(format!("{phase}/{name}"), recording.summary(samples, Some(phase)));
            }
        }
        values
    }

    /// A name that starts as if it were of this phase.
    pub fn name_within(&self, phase: &str) -> Option<&str> {
        let start = format!("{phase}/");
        self.by_name.keys().map(String::as_str).find(|name| name.starts_with(&start))
    }
}

impl Recording {
    fn summary(&self, samples: &[f64], phase: Option<&str>) -> Recorded {
        Recorded::of(samples, phase, self.higher_is_better.unwrap_or_default())
    }

    fn add_to_series(&mut self, number: f64, at: Duration) {
        let seconds = at.as_millis() as f64 / 1e3;
        match self.series.last_mut() {
            Some(second) if second.seconds as u64 == at.as_secs() => {
                second.seconds = seconds;
                second.count += 1;
                second.mean += (number - second.mean) / second.count as f64;
                second.max = second.max.max(number);
            }
            _ => self.series.push(RecordedSecond { seconds, count: 1, mean: number, max: number }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(number: f64, phases: &[String]) -> Sample<'_> {
        Sample { name: "depth", number, higher_is_better: None, phases, at: Duration::ZERO }
    }

    #[test]
    fn statistics_are_exact_and_kept_by_phase() {
        let mut recordings = Recordings::default();
        let phases = ["up".to_owned()];
        for number in (-49..=50).rev() {
            recordings.add(&sample(number.into(), if number > 0 { &phases } else { &[] })).unwrap();
        }

        let values = recordings.values();
        let figure = |name: &str, statistic: &str| values[name].figure(&statistic.parse().unwrap());
        assert_eq!(figure("depth", "p95"), Some(45.0));
        assert_eq!(figure("depth", "min"), Some(-49.0));
        assert_eq!(figure("depth", "sum"), Some(50.0));
        assert_eq!(figure("up/depth", "last"), Some(1.0));
        assert_eq!(figure("up/depth", "mean"), Some(25.5));
        assert_eq!(figure("up/depth", "errors"), None);
    }

    #[test]
    fn a_value_cannot_change_its_direction() {
        let mut recordings = Recordings::default();
        recordings.add(&Sample { higher_is_better: Some(true), ..sample(1.0, &[]) }).unwrap();
        recordings.add(&sample(2.0, &[])).unwrap();

        assert!(recordings.add(&Sample { higher_is_better: Some(false), ..sample(3.0, &[]) }).is_err());
        assert!(recordings.values()["depth"].higher_is_better);
    }
}
