//! Whether a pod's claims on volumes and devices let the binder place it. The binder binds and allocates none itself.

use std::sync::Arc;

use super::affinity::NodeSelector;
use crate::apiserver::{
    json::{Lenient, Value},
    registry::Registry,
    store::{Collection, Expired, key_of},
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Claim {
    /// The name of a PersistentVolumeClaim.
    Volume(String),
    /// The name of a ResourceClaim, or `None` for one that is made from a template.
    Devices(Option<String>),
}

/// Why a pod must wait. Where kube-scheduler would make it wait too, these are its words.
pub(super) struct Hindrance {
    pub message: String,
    pub needs_scheduler: bool,
}

impl From<String> for Hindrance {
    fn from(message: String) -> Self {
        Self { message, needs_scheduler: false }
    }
}

fn for_scheduler(task: &str) -> Hindrance {
    Hindrance {
        message: format!("the embedded binder cannot {task}, which needs --with scheduler"),
        needs_scheduler: true,
    }
}

/// The collections on which such a pod's fate depends.
pub(super) struct Claims {
    pub volume_claims: Arc<Collection>,
    pub volumes: Arc<Collection>,
    pub device_claims: Arc<Collection>,
    classes: Arc<Collection>,
    /// Changes up to this version have been noted.
    version: u64,
}

impl Claims {
    pub fn new(registry: &Registry) -> Self {
        let collection = |api_version, plural| registry.builtin(api_version, plural).collection.clone();
        let volumes = collection("v1", "persistentvolumes");

        Self {
            version: volumes.version(),
            volumes,
            volume_claims: collection("v1", "persistentvolumeclaims"),
            device_claims: collection("resource.k8s.io/v1", "resourceclaims"),
            classes: collection("storage.k8s.io/v1", "storageclasses"),
        }
    }

    /// Whether a claim or a volume has changed since this was last asked.
    pub fn have_changed(&mut self) -> Result<bool, Expired> {
        let mut has_changed = false;
        let mut reached = u64::MAX;
        for collection in [&self.volume_claims, &self.volumes, &self.device_claims] {
            let changes = collection.events_after(self.version, usize::MAX)?;
            has_changed |= !changes.events.is_empty();
            reached = reached.min(changes.reached);
        }

        self.version = reached;
        Ok(has_changed)
    }

    /// The nodes from which the claim's volume can be reached, or `None` for all.
    pub fn check(&self, namespace: &str, claim: &Claim) -> Result<Option<NodeSelector>, Hindrance> {
        match claim {
            Claim::Volume(name) => self.check_volume_claim(namespace, name),
            Claim::Devices(Some(name)) if self.device_claims.get(&key_of(namespace, name)).is_none() => {
                Err(format!("could not find ResourceClaim \"{namespace}/{name}\"").into())
            }
            Claim::Devices(_) => Err(for_scheduler("allocate the devices of a ResourceClaim")),
        }
    }

    fn check_volume_claim(&self, namespace: &str, name: &str) -> Result<Option<NodeSelector>, Hindrance> {
        let claim = self.volume_claims.get(&key_of(namespace, name));
        let claim = claim.ok_or_else(|| format!("persistentvolumeclaim {name:?} not found"))?;
        if claim.is_terminating {
            return Err(format!("persistentvolumeclaim {name:?} is being deleted").into());
        }

        let claim = claim.value();
        let volume_name = claim["spec"]["volumeName"].text();
        if volume_name.is_empty() && self.waits_for_consumer(&claim) {
            return Err(for_scheduler("bind a claim that waits for its first consumer"));
        }
        if volume_name.is_empty() || claim["metadata"]["annotations"]["pv.kubernetes.io/bind-completed"].is_null() {
            return Err("pod has unbound immediate PersistentVolumeClaims".to_owned().into());
        }

        let volume = self.volumes.get(&key_of("", volume_name));
        let volume = volume.ok_or_else(|| format!("persistentvolume {volume_name:?} not found"))?;
        Ok(volume.value().at("spec.nodeAffinity.required").to().ok())
    }

    fn waits_for_consumer(&self, claim: &Value) -> bool {
        let class = self.classes.get(&key_of("", claim["spec"]["storageClassName"].text()));
        class.is_some_and(|class| class.value()["volumeBindingMode"] == "WaitForFirstConsumer")
    }
}
