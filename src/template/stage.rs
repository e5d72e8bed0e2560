//! The Go templates of kwok's Stages, which get an object as their dot.

use serde_json::Value;

use super::{Addresses, Member, Network, go};
use crate::error::Result;

pub(crate) struct StageTemplate {
    template: go::Template,
    source: String,
}

impl StageTemplate {
    /// `place` names the template in errors, before the number of its line.
    pub fn new(place: &str, source: &str) -> Result<Self> {
        Ok(Self { template: go::Template::of_stage(place, source)?, source: source.to_owned() })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Gives null if the template writes nothing. Its random functions follow `seed` and the object's name.
    pub fn render(&self, object: &Value, seed: u64, network: &dyn Network) -> Result<Value> {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        let addresses = &Addresses::default();
        let member =
            Member { name: text("name"), namespace: text("namespace"), index: 0, seed, parameters: object, addresses };
        self.template.render_in(&member, network)
    }
}
