//! Waits until applied objects have their effect, which for a few kinds is later than their create.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::Instant;
use tracing::info;

use super::{Role, quota::Quotas};
use crate::{
    api::{Api, Call, Discovery, Key, Resource},
    context::Context,
    error::{Error, ErrorKind, Result},
    input::duration,
    load::{Surroundings, namespaces::Namespaces, shared::Shared, target::Target},
};

const POLL: Duration = Duration::from_millis(20);
/// The pause between two looks is this fraction of the wait so far, within `POLL` and `LONGEST_POLL`.
const POLLS_PER_WAIT: u32 = 10;
const LONGEST_POLL: Duration = Duration::from_millis(500);
/// For this long after a CRD is established, kube-apiserver holds each create of its kind back by 2 s.
const NEW_DEFINITION_GRACE: Duration = Duration::from_secs(5);

/// What the waits for objects that were created together have in common.
#[derive(Clone, Copy)]
pub(super) struct Wait {
    pub role: Role,
    pub start: Instant,
    pub surroundings: Surroundings,
}

pub(super) struct Usability {
    context: Context,
    control: Api,
    discovery: Arc<Discovery>,
    namespaces: Arc<Namespaces>,
    quotas: Quotas,
    wait_timeout: Duration,
    /// The embedded server serves a new CRD at full speed at once, and enforces no quota.
    is_embedded: bool,
}

impl Usability {
    pub fn new(shared: &Shared, is_embedded: bool) -> Self {
        Self {
            context: shared.context.clone(),
            control: shared.control.clone(),
            discovery: shared.discovery.clone(),
            namespaces: shared.namespaces.clone(),
            quotas: Quotas::new(shared),
            wait_timeout: shared.wait_timeout,
            is_embedded,
        }
    }

    pub async fn wait_until_usable(&self, target: &Target, key: &Key, wait: Wait) -> Result<()> {
        let polling = async {
            while !self.is_usable(target, key, wait).await? {
                let pause = wait.start.elapsed() / POLLS_PER_WAIT;
                tokio::time::sleep(pause.clamp(POLL, LONGEST_POLL)).await;
            }
            Ok(())
        };

        if let Ok(outcome) = tokio::time::timeout(self.wait_timeout, polling).await {
            return outcome;
        }

        let waited = duration::show(self.wait_timeout);
        let error = Error::cluster(format!("{target} was not usable after {waited}"));
        if wait.role == Role::Quota {
            return Err(error.hint("it has no status yet: does the cluster run the resourcequota controller?"));
        }
        Err(error)
    }

    /// Waits until the kinds of CRDs that are served already are served at full speed.
    pub async fn wait_out_new_definitions(&self, count: usize) {
        if self.is_embedded {
            return;
        }

        info!("wait for CRDs to be served at full speed");
        let activity = self.context.board.begin("wait for CRDs to be served at full speed".into(), count);
        tokio::time::sleep(NEW_DEFINITION_GRACE).await;
        activity.set(count, count);
    }

    async fn is_usable(&self, target: &Target, key: &Key, wait: Wait) -> Result<bool> {
        match wait.role {
            Role::Namespace => self.namespaces.prepare(key.name()).await?,
            Role::Definition => return self.is_served(&target.resource, key).await,
            Role::PriorityClass => return self.is_known_to_admission(key.name()).await,
            Role::Quota if self.is_embedded => self.quotas.warn_not_in_force(key, "the embedded server enforces none"),
            Role::Quota if !wait.surroundings.has_controllers => {
                self.quotas.warn_not_in_force(key, "it needs --with controllers");
            }
            Role::Quota => return self.quotas.is_settled(target, key, wait.start.elapsed()).await,
            Role::Other => {}
        }
        Ok(true)
    }

    /// Whether discovery lists the kind of a CRD, at each version that the CRD serves.
    async fn is_served(&self, definitions: &Resource, key: &Key) -> Result<bool> {
        let definition: Value = self.control.read(&Call::read(definitions, key)).await?;

        let mut is_established = false;
        for condition in definition["status"]["conditions"].as_array().into_iter().flatten() {
            if condition["type"] == "NamesAccepted" && condition["status"] == "False" {
                return Err(Error::cluster(format!("the names of {key} were not accepted: {}", condition["reason"])));
            }
            is_established |= condition["type"] == "Established" && condition["status"] == "True";
        }
        if !is_established {
            return Ok(false);
        }

        let spec = &definition["spec"];
        let group = spec["group"].as_str().unwrap_or_default();
        let kind = spec["names"]["kind"].as_str().unwrap_or_default();
        let versions = spec["versions"].as_array().into_iter().flatten();

        for version in versions.filter(|version| version["served"] == true) {
            let version = version["name"].as_str().unwrap_or_default();
            match self.discovery.resource(&format!("{group}/{version}"), kind).await {
                Ok(_) => {}
                Err(unknown_kind) if unknown_kind.kind() == ErrorKind::Input => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    /// Admission has its own cache of priority classes, and only the dry run of a pod can ask it.
    async fn is_known_to_admission(&self, priority_class: &str) -> Result<bool> {
        let pods = Resource::pods();
        let namespace = self.namespaces.resolve(&pods, None)?.unwrap_or_default();
        self.namespaces.prepare(&namespace).await?;

        let pod = json!({
            "metadata": {"generateName": "probe-"},
            "spec": {"priorityClassName": priority_class, "containers": [{"name": "c", "image": "c"}]},
        });
        let probe = Call::create(&pods, &Key::new(&namespace, "probe"), pod.to_string()).dry_run();

        let answer = self.control.send(&probe).await;
        let is_unknown = answer.is_err_and(|failure| failure.message.contains("no PriorityClass"));
        Ok(!is_unknown)
    }
}
