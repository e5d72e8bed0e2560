//! One metric, second by second.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

/// Samples come nearly in order, so a second's samples are reduced to percentiles after this many more seconds.
const OPEN_SECONDS: u64 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub(crate) struct Second {
    pub second: u64,
    /// Clocks that were due to start in this second.
    pub started: u64,
    /// Those that finished in it, which the latencies are of.
    pub count: u64,
    pub errors: u64,
    /// Clocks that were given up, as when the script deleted their object.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub abandoned: u64,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Default)]
pub(super) struct Timeline {
    seconds: BTreeMap<u64, Second>,
    /// The latencies of the seconds whose percentiles are not yet computed.
    open: BTreeMap<u64, Vec<Duration>>,
}

impl Timeline {
    /// The second in which `time` falls.
    pub fn at(&mut self, time: Duration) -> &mut Second {
        let second = time.as_secs();
        self.seconds.entry(second).or_insert_with(|| Second { second, ..Second::default() })
    }

    /// Records a sample. One that comes after its second was closed is counted, but changes no percentile.
    pub fn finish(&mut self, at: Duration, latency: Duration) {
        let second = self.at(at);
        second.count += 1;

        let is_open = second.p50_ms.is_none();
        if is_open {
            self.open.entry(at.as_secs()).or_default().push(latency);
        }
        self.close_old_seconds(at.as_secs());
    }

    fn close_old_seconds(&mut self, current: u64) {
        while let Some(oldest) = self.open.first_entry() {
            if oldest.key() + OPEN_SECONDS >= current {
                return;
            }

            let (second, samples) = oldest.remove_entry();
            set_percentiles(self.at(Duration::from_secs(second)), samples);
        }
    }

    /// The p99 of the last second that has samples.
    pub fn latest_p99_ms(&self) -> Option<f64> {
        let mut samples = self.open.last_key_value()?.1.clone();
        samples.sort_unstable();
        percentile_ms(&samples, 99)
    }

    pub fn seconds(&self) -> Vec<Second> {
        let mut seconds: Vec<Second> = self.seconds.values().cloned().collect();
        for second in &mut seconds {
            if let Some(samples) = self.open.get(&second.second) {
                set_percentiles(second, samples.clone());
            }
        }
        seconds
    }
}

fn set_percentiles(second: &mut Second, mut samples: Vec<Duration>) {
    samples.sort_unstable();
    second.p50_ms = percentile_ms(&samples, 50);
    second.p99_ms = percentile_ms(&samples, 99);
}

fn percentile_ms(sorted: &[Duration], percent: usize) -> Option<f64> {
    let rank = (sorted.len() * percent).div_ceil(100);
    let latency = sorted.get(rank.saturating_sub(1))?;
    Some(latency.as_micros() as f64 / 1e3)
}
