//! Delays that vary from object to object, and the same way in every run.

use std::time::Duration;

use sha2::{Digest, Sha256};

/// A delay that is spread evenly between two durations.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Delay {
    pub least: Duration,
    pub most: Duration,
}

impl Delay {
    pub fn exactly(duration: Duration) -> Self {
        Self { least: duration, most: duration }
    }

    /// The delay that lies `fraction` (0 to 1) of the way from `least` to `most`.
    pub fn at(self, fraction: f64) -> Duration {
        self.least + self.most.saturating_sub(self.least).mul_f64(fraction)
    }
}

/// Three random fractions, each at least 0 and below 1.
///
/// They depend only on the seed and the object's identity, so the order in which objects ask changes nothing.
pub(crate) fn fractions(seed: u64, identity: &str) -> [f64; 3] {
    let digest = Sha256::new().chain_update(seed.to_le_bytes()).chain_update(identity).finalize();
    let (words, _) = digest.as_chunks();

    let possible_words = f64::from(u32::MAX) + 1.0;
    std::array::from_fn(|index| f64::from(u32::from_le_bytes(words[index])) / possible_words)
}
