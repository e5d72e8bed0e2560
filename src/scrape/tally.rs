//! What one program's metrics have grown by in each phase. Nothing here does I/O or reads the clock.

use std::{collections::BTreeMap, time::Duration};

use super::{
    definition::{Definition, Family},
    histograms::{self, Histograms},
    source::{Defined, GAUGES_EVERY, Reading},
};
use crate::{
    metrics::{Buckets, MetricKey, MetricName, Recorded, Summaries, Summary, Values},
    report::schema::{Gap, Server},
};

pub(super) const RESTARTED: &str = "it has restarted, or different replicas have answered";

/// One run of a phase, between two readings.
pub(super) struct Stretch<'a> {
    pub start: &'a Reading,
    pub end: &'a Reading,
    /// When the two readings were taken.
    pub read_at: [Duration; 2],
    /// The phase's own length.
    pub length: Duration,
    pub is_approximate: bool,
}

/// What a figure of the script's has come to.
enum Growth {
    Histogram(Buckets),
    /// `None` as long as no series has the labels.
    Counter(Option<f64>),
    Gauge(Vec<(Duration, f64)>),
}

/// All runs of one phase. A cause says why there are no figures.
#[derive(Default)]
struct Totals {
    length: Duration,
    usual: Histograms,
    defined: BTreeMap<String, Result<Growth, String>>,
    runs: usize,
    /// How many of the runs each figure of the script's has been taken in.
    runs_taken: BTreeMap<String, usize>,
    is_approximate: bool,
    cause: Option<String>,
}

/// The totals by phase. `None` stands for the whole scenario.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<Option<String>, Totals>);

/// What the servers' figures add to a report.
#[derive(Default)]
pub(crate) struct Scraped {
    pub metrics: Summaries,
    pub values: Values,
    pub servers: BTreeMap<String, Server>,
    pub warnings: Vec<String>,
    /// A name that two of the metrics have come to share.
    pub namesake: Option<String>,
}

impl Tally {
    pub fn add(&mut self, phase: Option<String>, stretch: Result<Stretch<'_>, String>, defined: &[Defined]) {
        let totals = self.0.entry(phase).or_default();
        if let Err(cause) = stretch.and_then(|stretch| totals.add(&stretch, defined)) {
            totals.cause.get_or_insert(cause);
        }
    }

    /// Takes the figures of every phase away.
    pub fn void(&mut self, cause: &str) {
        for totals in self.0.values_mut() {
            totals.cause = Some(cause.to_owned());
        }
    }

    /// How many samples a histogram has in the whole scenario. `None` if that is not known.
    pub fn count(&self, name: &str) -> Option<u64> {
        let whole = self.0.get(&None).filter(|whole| whole.cause.is_none())?;
        whole.usual.get(name).map_or(Some(0), |histogram| Some(histogram.as_ref().ok()?.count))
    }

    pub fn report(self, program: &str, defined: &[Defined], scraped: &mut Scraped) {
        let names = defined.iter().map(|defined| defined.definition.name.clone()).collect();
        let mut server = Server { names, ..Server::default() };

        for (phase, mut totals) in self.0 {
            if let Some(cause) = totals.cause {
                server.gaps.push(Gap { phase, name: None, cause });
                continue;
            }

            for (name, histogram) in std::mem::take(&mut totals.usual) {
                match histogram.map(|buckets| buckets.scaled_for_report(1e3)) {
                    Ok(milliseconds) => scraped.add_latency(phase.as_deref(), &name, milliseconds, totals.length),
                    Err(cause) => server.gaps.push(Gap { phase: phase.clone(), name: Some(name), cause }),
                }
            }
            for Defined { definition, .. } in defined {
                let growth = totals.take(&definition.name);
                let added = growth.and_then(|growth| scraped.add(phase.as_deref(), definition, growth, totals.length));
                if let Err(cause) = added {
                    server.gaps.push(Gap { phase: phase.clone(), name: Some(definition.name.clone()), cause });
                }
            }
            server.approximate_phases.extend(phase.filter(|_| totals.is_approximate));
        }
        scraped.servers.insert(program.to_owned(), server);
    }
}

impl Totals {
    fn add(&mut self, stretch: &Stretch<'_>, defined: &[Defined]) -> Result<(), String> {
        let Stretch { start, end, .. } = stretch;
        let added = histograms::growth(&start.usual, &end.usual).filter(|_| start.changes == end.changes);
        for (name, histogram) in added.ok_or(RESTARTED)? {
            let earlier = self.usual.remove(&name).unwrap_or_else(|| Ok(Buckets::default()));
            let total = earlier.and_then(|earlier| earlier.plus(&histogram?).ok_or_else(|| RESTARTED.to_owned()));
            self.usual.insert(name, total);
        }

        self.length += stretch.length;
        self.is_approximate |= stretch.is_approximate;
        self.runs += 1;
        for one in defined {
            let name = &one.definition.name;
            let earlier = self.defined.remove(name);
            self.defined.insert(name.clone(), growth_of(one, stretch).and_then(|growth| growth.after(earlier)));
            *self.runs_taken.entry(name.clone()).or_default() += 1;
        }
        Ok(())
    }

    fn take(&mut self, name: &str) -> Result<Growth, String> {
        let is_complete = self.runs_taken.get(name) == Some(&self.runs);
        let growth = self.defined.remove(name).filter(|_| is_complete);
        growth.unwrap_or_else(|| Err("the phase had ended when scrape was called".to_owned()))
    }
}

fn growth_of(Defined { definition, since, gauge, .. }: &Defined, stretch: &Stretch<'_>) -> Result<Growth, String> {
    let start = &stretch.start.exposition;
    let end = &stretch.end.exposition;

    match definition.family_in(end)? {
        Family::Histogram => {
            let added = definition.buckets_in(end)?.since(&definition.buckets_in(start)?);
            Ok(Growth::Histogram(added.ok_or(RESTARTED)?))
        }
        Family::Counter => match (definition.number_in(start)?.unwrap_or(0.0), definition.number_in(end)?) {
            (before, after) if after.unwrap_or(0.0) < before => Err(RESTARTED.to_owned()),
            (before, after) => Ok(Growth::Counter(after.map(|after| after - before))),
        },
        Family::Gauge => {
            let [from, to] = stretch.read_at;
            if *since > from + GAUGES_EVERY {
                return Err("scrape was called too late to sample the gauge from the start".to_owned());
            }

            let within = gauge.iter().filter(|(at, _)| (from..=to).contains(at));
            within.map(|(at, sample)| Ok((*at, sample.clone()?))).collect::<Result<_, _>>().map(Growth::Gauge)
        }
    }
}

impl Growth {
    /// Adds the earlier runs of the same phase.
    fn after(self, earlier: Option<Result<Self, String>>) -> Result<Self, String> {
        match (earlier.transpose()?, self) {
            (None, only) => Ok(only),
            (Some(Self::Histogram(earlier)), Self::Histogram(later)) => {
                Ok(Self::Histogram(earlier.plus(&later).ok_or(RESTARTED)?))
            }
            (Some(Self::Counter(earlier)), Self::Counter(later)) => {
                Ok(Self::Counter(earlier.into_iter().chain(later).reduce(|sum, more| sum + more)))
            }
            (Some(Self::Gauge(earlier)), Self::Gauge(later)) => Ok(Self::Gauge([earlier, later].concat())),
            _ => Err(RESTARTED.to_owned()),
        }
    }
}

impl Scraped {
    fn add_latency(&mut self, phase: Option<&str>, name: &str, milliseconds: Buckets, length: Duration) {
        if milliseconds.count > 0 {
            let name = MetricName::new(phase, MetricKey::Server { name: name.into() });
            if self.metrics.contains_key(&name) {
                self.namesake.get_or_insert_with(|| name.as_str().to_owned());
            }
            self.metrics.insert(name, Summary::of_buckets(milliseconds, length));
        }
    }

    fn add(&mut self, phase: Option<&str>, of: &Definition, growth: Growth, length: Duration) -> Result<(), String> {
        let Definition { name, metric, .. } = of;
        let value = match (growth, of.milliseconds_per_unit()) {
            (Growth::Histogram(buckets), _) if buckets.count == 0 => {
                if buckets.bounds.is_empty() && phase.is_none() {
                    self.warnings.push(format!("{name} has no samples, since no series of {metric} has its labels"));
                }
                return Ok(());
            }
            (Growth::Histogram(buckets), Some(factor)) => {
                self.add_latency(phase, name, buckets.scaled_for_report(factor), length);
                return Ok(());
            }
            (Growth::Histogram(buckets), None) => Recorded::of_buckets(buckets.scaled_for_report(1.0), phase),
            (Growth::Gauge(samples), _) if samples.is_empty() => {
                return Err(format!("no series of {metric} has those labels"));
            }
            (Growth::Gauge(samples), _) => Recorded::of_server(&samples, phase),
            // A program shows a counter's series only once it has counted, so 0 is right unless a label is misspelt.
            (Growth::Counter(added), _) => {
                if added.is_none() && phase.is_none() {
                    self.warnings.push(format!("{name} counts as 0, since no series of {metric} has its labels"));
                }
                Recorded::of_server(&[(Duration::ZERO, added.unwrap_or(0.0))], phase)
            }
        };

        self.values.insert(phase.map_or_else(|| name.clone(), |phase| format!("{phase}/{name}")), value);
        Ok(())
    }
}
