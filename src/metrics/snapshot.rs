//! The figures of a run at one moment, as a value.

use std::collections::BTreeMap;

use super::{MetricName, Series, Summaries};

/// Every metric under its bare name, and as `<phase>/<name>`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Snapshot(BTreeMap<MetricName, Series>);

impl Snapshot {
    pub(super) fn series_mut(&mut self, name: MetricName) -> &mut Series {
        self.0.entry(name).or_default()
    }

    /// Adds the samples of `other`, as if one recorder had taken both. The two must count time from the same start.
    pub fn merge(mut self, other: Self) -> Self {
        for (name, series) in other.0 {
            self.0.entry(name).and_modify(|known| known.merge(&series)).or_insert(series);
        }
        self
    }

    pub fn series(&self) -> impl Iterator<Item = (&MetricName, &Series)> {
        self.0.iter()
    }

    pub fn summaries(&self) -> Summaries {
        self.0.iter().map(|(name, series)| (name.clone(), series.summary())).collect()
    }
}
