//! What a script has declared and asked for, kept where the report can get it whatever becomes of the script.

use std::{collections::BTreeMap, time::Duration};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::Options;
use crate::{input::hex, report::Expectation};

/// A hash of parts whose order does not matter.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fingerprint([u128; 2]);

impl Fingerprint {
    pub fn add(&mut self, part: &Value) {
        let digest = Sha256::digest(part.to_string());
        for (sum, half) in self.0.iter_mut().zip(digest.as_chunks().0) {
            *sum = sum.wrapping_add(u128::from_le_bytes(*half));
        }
    }

    pub fn hex(self) -> String {
        hex(&Sha256::digest(self.0.map(u128::to_le_bytes).as_flattened()))
    }
}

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
    pub phases: Vec<PhaseSpan>,
    /// The hash of each module and file that the script loaded, by its name there.
    loaded: BTreeMap<String, String>,
    pub plan: Fingerprint,
}

impl Transcript {
    pub(super) fn note_file(&mut self, name: &str, text: &str) {
        self.loaded.insert(name.to_owned(), hex(&Sha256::digest(text)));
    }

    /// With no other file, what `sha256sum` gives for the scenario.
    pub fn scenario_hash(&self, source: &str) -> String {
        let others = self.loaded.iter().map(|(name, hash)| format!("\0{name}\0{hash}"));
        hex(&others.fold(Sha256::new_with_prefix(source), Sha256::chain_update).finalize())
    }
}
