//! The admission webhooks in force, read from their configurations.

use std::{sync::Arc, time::Duration};

use parking_lot::RwLock;

use crate::apiserver::{
    callout::Endpoint,
    cel::{self, Program},
    json::{Lenient, Value},
    kinds::ADMISSION,
    registry::{Registry, ResourceType},
    selector::Labels,
};

const MUTATING: &str = "mutatingwebhookconfigurations";
const VALIDATING: &str = "validatingwebhookconfigurations";

pub(super) struct Hook {
    /// The webhook as its configuration has it.
    pub spec: Value,
    pub is_mutating: bool,
    pub endpoint: Endpoint,
    pub timeout: Duration,
    pub namespace_selector: Labels,
    pub object_selector: Labels,
    pub conditions: Vec<Condition>,
}

pub(super) struct Condition {
    pub text: String,
    pub program: Arc<Program>,
}

impl Hook {
    /// Gives `None` for a webhook that is skipped. Its configuration drew a warning.
    fn read(spec: &Value, is_mutating: bool) -> Option<Self> {
        let mut conditions = Vec::new();
        for condition in spec["matchConditions"].items() {
            let text = condition["expression"].text();
            conditions.push(Condition { text: text.to_owned(), program: cel::compile(text).ok()? });
        }

        Some(Self {
            spec: spec.clone(),
            is_mutating,
            endpoint: Endpoint::new(&spec["clientConfig"])?,
            timeout: Duration::from_secs(spec["timeoutSeconds"].as_u64()?),
            namespace_selector: Labels::from_json(&spec["namespaceSelector"])?,
            object_selector: Labels::from_json(&spec["objectSelector"])?,
            conditions,
        })
    }

    pub fn ignores_failures(&self) -> bool {
        self.spec["failurePolicy"] == "Ignore"
    }
}

/// Each list is in the order of the configurations' names, and then of the webhooks in each.
pub(in crate::apiserver) struct Hooks {
    pub(super) mutating: Vec<Hook>,
    pub(super) validating: Vec<Hook>,
}

/// Holds `None` while there is no webhook to call, so that a write then pays for nothing but this lock.
#[derive(Default)]
pub(in crate::apiserver) struct Webhooks(RwLock<Option<Arc<Hooks>>>);

impl Webhooks {
    /// The webhooks for a write to `resource`. None sees the configurations, or a broken one could not be removed.
    pub fn for_write_to(&self, resource: &ResourceType) -> Option<Arc<Hooks>> {
        if is_configuration(resource) { None } else { self.0.read().clone() }
    }

    /// Reads the configurations again if they are what was written, before the write is answered.
    pub fn note_write_to(&self, resource: &ResourceType, registry: &Registry) {
        if !is_configuration(resource) {
            return;
        }

        // Reading under the lock keeps an older reading from replacing a newer one.
        let mut in_force = self.0.write();
        let hooks = Hooks { mutating: read_all(registry, MUTATING), validating: read_all(registry, VALIDATING) };
        let has_none = hooks.mutating.is_empty() && hooks.validating.is_empty();
        *in_force = if has_none { None } else { Some(Arc::new(hooks)) };
    }
}

fn is_configuration(resource: &ResourceType) -> bool {
    resource.api_version == ADMISSION
}

fn read_all(registry: &Registry, plural: &str) -> Vec<Hook> {
    let mut hooks = Vec::new();
    for stored in registry.builtin(ADMISSION, plural).collection.select("", |_| true).objects {
        let configuration = stored.value();
        hooks.extend(configuration["webhooks"].items().iter().filter_map(|spec| Hook::read(spec, plural == MUTATING)));
    }
    hooks
}
