//! One metric, second by second.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

/// Samples come nearly in order, so only the last seconds need to keep theirs.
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
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
}

#[derive(Default)]
pub(super) struct Timeline {
    seconds: BTreeMap<u64, Second>,
    open: BTreeMap<u64, Vec<Duration>>,
}

impl Timeline {
    pub fn at(&mut self, time: Duration) -> &mut Second {
        self.seconds.entry(time.as_secs()).or_insert_with(|| Second { second: time.as_secs(), ..Second::default() })
    }

    pub fn finish(&mut self, at: Duration, latency: Duration) {
        let second = self.at(at);
        second.count += 1;
        if second.p50_ms.is_none() {
            self.open.entry(at.as_secs()).or_default().push(latency);
        }
        while let Some(oldest) = self.open.first_entry().filter(|oldest| oldest.key() + OPEN_SECONDS < at.as_secs()) {
            let (second, samples) = oldest.remove_entry();
            summarize(self.at(Duration::from_secs(second)), samples);
        }
    }

    pub fn seconds(&self) -> Vec<Second> {
        let mut seconds: Vec<Second> = self.seconds.values().cloned().collect();
        for second in &mut seconds {
            self.open.get(&second.second).into_iter().for_each(|samples| summarize(second, samples.clone()));
        }
        seconds
    }
}

fn summarize(second: &mut Second, mut samples: Vec<Duration>) {
    samples.sort_unstable();
    let quantile = |percent: usize| {
        samples.get((samples.len() * percent).div_ceil(100).saturating_sub(1)).map(|it| it.as_micros() as f64 / 1e3)
    };
    (second.p50_ms, second.p99_ms) = (quantile(50), quantile(99));
}
