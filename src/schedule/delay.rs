//! Delays that vary from object to object, and the same way in every run.

use std::time::Duration;

use sha2::{Digest, Sha256};

/// Uniform between two durations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Delay {
    pub least: Duration,
    pub most: Duration,
}

impl Delay {
    pub fn exactly(duration: Duration) -> Self {
        Self { least: duration, most: duration }
    }

    pub fn at(self, fraction: f64) -> Duration {
        self.least + self.most.saturating_sub(self.least).mul_f64(fraction)
    }
}

/// Fractions from 0 to 1, drawn from the seed and an object's identity alone, so that order changes nothing.
pub(crate) fn fractions(seed: u64, identity: &str) -> [f64; 3] {
    let digest = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(identity).finalize();
    std::array::from_fn(|n| f64::from(u32::from_le_bytes(digest.as_chunks().0[n])) / (f64::from(u32::MAX) + 1.0))
}
