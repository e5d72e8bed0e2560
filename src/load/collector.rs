//! The garbage collector learns of a new kind only at its next discovery, and until then its objects' pods stay.

use jiff::{SignedDuration, Timestamp};

use super::{Load, Target};
use crate::api::{Key, Resource};

/// kube-controller-manager discovers every 30 s, and then takes a while to fill its caches.
const DISCOVERY_TIME: SignedDuration = SignedDuration::from_secs(40);

impl Load {
    /// Comes before members are deleted. Notes if the time until they are gone may include that discovery.
    pub(super) async fn note_new_definition(&self, target: &Target) {
        if !target.resource.is_custom() {
            return;
        }
        let has_pods = self.tracker.read(|state| {
            let mut members = target.keys(state).chain(state[target.table].removed(&target.group));
            members.any(|key| state[target.table].pod_count(key) > 0)
        });

        if has_pods && self.age_of_definition(&target.resource).await.is_some_and(|age| age < DISCOVERY_TIME) {
            self.context.audit.evidence().deleted_under_new_definition.insert(target.lifecycle.kind.clone());
        }
    }

    /// `None` without the right to read CRDs. Then the run has not applied this one.
    async fn age_of_definition(&self, resource: &Resource) -> Option<SignedDuration> {
        let (group, _) = resource.api_version.split_once('/')?;
        let key = Key::new("", &format!("{}.{group}", resource.plural));
        let definitions =
            Resource::new("apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", false);

        let definition = self.control.metadata(&definitions, &key).await.ok()??;
        let created: Timestamp = definition.creation_timestamp?.parse().ok()?;
        Some(Timestamp::now().duration_since(created))
    }
}
