//! What a script asks for when it makes a node group.

use std::sync::Arc;

use serde_json::Value;

use crate::{schedule::Delay, template::Kind};

pub(crate) struct NodeGroupSpec {
    pub min: u64,
    pub max: u64,
    pub replicas: u64,
    /// The time from a Machine's creation to its node's.
    pub boot: Delay,
    pub node: Arc<Kind>,
    /// The parameters of the node template. They are used in turn, and then from the start again.
    pub parameters: Vec<Arc<Value>>,
}

impl NodeGroupSpec {
    pub(super) fn parameters_of(&self, serial: u64) -> &Arc<Value> {
        &self.parameters[serial as usize % self.parameters.len()]
    }
}
