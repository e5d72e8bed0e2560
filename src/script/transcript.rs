//! What a script has declared and asked for, kept where the report can get it whatever becomes of the script.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::options::Options;
use crate::{input::hex, metrics::Recordings, report::Expectation};

/// A hash of parts whose order does not matter, since branches interleave differently in each run.
///
/// It holds the sums of the two halves of each part's SHA-256.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprint([u128; 2]);

impl Fingerprint {
    pub fn add(&mut self, part: &Value) {
        let digest = Sha256::digest(part.to_string());
        let (halves, _) = digest.as_chunks();

        for (sum, half) in self.0.iter_mut().zip(halves) {
            *sum = sum.wrapping_add(u128::from_le_bytes(*half));
        }
    }

    pub fn hex(self) -> String {
        let sums = self.0.map(u128::to_le_bytes);
        hex(&Sha256::digest(sums.as_flattened()))
    }
}

/// One run of a phase, in time since the run's start. It has no end if the script was stopped inside it.
#[derive(Clone)]
pub(crate) struct PhaseSpan {
    pub name: String,
    pub start: Duration,
    pub end: Option<Duration>,
}

#[derive(Clone, Default)]
pub(crate) struct Transcript {
    pub arguments: BTreeMap<String, Value>,
    pub options: Options,
    pub expectations: Vec<Expectation>,
    pub recordings: Recordings,
    pub phases: Vec<PhaseSpan>,
    /// The hash of each module and file that the script loaded, by the name that the script used.
    loaded: BTreeMap<String, String>,
    /// The hash of the calls that make load. Two runs with the same hash asked for the same load.
    pub plan: Fingerprint,
}

impl Transcript {
    pub(super) fn note_file(&mut self, name: &str, text: &str) {
        self.loaded.insert(name.to_owned(), hex(&Sha256::digest(text)));
    }

    /// Hashes the scenario and all that it loaded. If it loaded nothing, this is what `sha256sum` gives for it.
    pub fn scenario_hash(&self, source: &str) -> String {
        let mut hasher = Sha256::new_with_prefix(source);
        for (name, hash) in &self.loaded {
            hasher.update(format!("\0{name}\0{hash}"));
        }
        hex(&hasher.finalize())
    }
}
