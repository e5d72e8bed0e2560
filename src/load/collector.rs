//! Notices when a time until `gone` may include the garbage collector's own start-up.
//!
//! The collector learns of a new kind only at its next discovery. Until then, the pods of a deleted object stay.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{shared::Shared, target::Target};
use crate::{
    api::{Api, Key, Resource},
    context::Audit,
    state::Tracker,
};

/// kube-controller-manager discovers every 30 s, and then takes a while to fill its caches.
const DISCOVERY_TIME: SignedDuration = SignedDuration::from_secs(40);

pub(super) struct CollectorCheck {
    control: Api,
    tracker: Arc<Tracker>,
    audit: Arc<Audit>,
}

impl CollectorCheck {
    pub fn new(shared: &Shared) -> Self {
        Self { control: shared.control.clone(), tracker: shared.tracker.clone(), audit: shared.context.audit.clone() }
    }

    /// Tells the audit if the members that are about to be deleted have pods, and their CRD is new.
    pub async fn before_deletes(&self, target: &Target) {
        if !target.resource.is_custom() || !self.has_pods(target) {
            return;
        }

        let age = self.age_of_definition(&target.resource).await;
        if age.is_some_and(|age| age < DISCOVERY_TIME) {
            self.audit.evidence().deleted_under_new_definition.insert(target.lifecycle.kind.clone());
        }
    }

    fn has_pods(&self, target: &Target) -> bool {
        self.tracker.read(|state| {
            let mut members = target.keys(state).chain(target.removed(state));
            members.any(|key| state[target.table].pod_count(key) > 0)
        })
    }

    /// `None` means that the run may not read CRDs, and so cannot have applied this one.
    async fn age_of_definition(&self, resource: &Resource) -> Option<SignedDuration> {
        let key = Key::new("", &resource.qualified_name());
        let definition = self.control.metadata(&Resource::definitions(), &key).await.ok()??;
        let created: Timestamp = definition.creation_timestamp?.parse().ok()?;
        Some(Timestamp::now().duration_since(created))
    }
}
