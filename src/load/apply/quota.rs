//! Waits for a ResourceQuota to be in force.
//!
//! Admission reads a quota's status and not its spec. Until the quota controller has written one, everything passes.

use std::{sync::Arc, time::Duration};

use serde_json::Value;

use crate::{
    api::{Api, Call, Key, Resource},
    context::Audit,
    error::Result,
    load::{cache::Cache, shared::Shared, target::Target, unattended::ROOT_CA},
};

/// After this long, what a quota still lacks is taken as a sign that it may never come.
const PATIENCE: Duration = Duration::from_secs(15);

/// How far the quota controller has got with a quota.
#[derive(Debug, PartialEq)]
enum Progress {
    /// The status lacks the limits of the spec.
    Unseen,
    /// The status has the limits, but no usage for these resources. Admission refuses whatever would use them.
    Uncounted(Vec<String>),
    Counted,
}

impl Progress {
    fn of(quota: &Value) -> Self {
        let status = &quota["status"];
        let limits = || quota["spec"]["hard"].as_object().into_iter().flatten();
        if limits().any(|(resource, limit)| status["hard"][resource] != *limit) {
            return Self::Unseen;
        }

        let resources = limits().map(|(resource, _)| resource);
        let uncounted: Vec<_> = resources.filter(|resource| status["used"][resource].is_null()).cloned().collect();
        if uncounted.is_empty() { Self::Counted } else { Self::Uncounted(uncounted) }
    }
}

pub(super) struct Quotas {
    control: Api,
    cache: Arc<Cache>,
    audit: Arc<Audit>,
    /// This is shorter than the whole wait, so that a warning comes before the deadline does.
    patience: Duration,
}

impl Quotas {
    pub fn new(shared: &Shared) -> Self {
        Self {
            control: shared.control.clone(),
            cache: shared.cache.clone(),
            audit: shared.context.audit.clone(),
            patience: PATIENCE.min(shared.wait_timeout / 2),
        }
    }

    /// Whether the wait is over. That is so once the quota is in force, or with a warning once it is not expected to be.
    pub async fn is_settled(&self, target: &Target, key: &Key, waited: Duration) -> Result<bool> {
        let quota: Value = self.control.read(&Call::read(&target.resource, key)).await?;

        match Progress::of(&quota) {
            Progress::Counted => self.wait_for_watch(target, &quota).await?,
            _ if waited < self.patience => return Ok(false),
            Progress::Uncounted(resources) => {
                let resources = resources.join(", ");
                self.audit.warn(format!("ResourceQuota {key} is not fully in force: nothing has counted {resources}"));
            }
            Progress::Unseen => {
                if self.has_controller_manager(key.namespace()).await? {
                    return Ok(false);
                }
                self.warn_not_in_force(key, "no controller-manager seems to be running");
            }
        }
        Ok(true)
    }

    pub fn warn_not_in_force(&self, key: &Key, reason: &str) {
        self.audit.warn(format!("ResourceQuota {key} is not in force: {reason}"));
    }

    /// Admission learns of the status from a watch, at about the time that the run's own watch does.
    async fn wait_for_watch(&self, target: &Target, quota: &Value) -> Result<()> {
        let version = quota["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok());
        let version = version.unwrap_or(0);
        self.cache.caught_up(target, |state| (state[target.table].newest_version() >= version).then_some(())).await
    }

    async fn has_controller_manager(&self, namespace: &str) -> Result<bool> {
        match self.control.metadata(&Resource::config_maps(), &Key::new(namespace, ROOT_CA)).await {
            Ok(found) => Ok(found.is_some()),
            // A cluster that restricts its users is likely to be a complete one.
            Err(failure) if failure.is(403) => Ok(true),
            Err(failure) => Err(failure.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_quota_is_counted_once_its_status_has_each_limit_and_its_usage() {
        let hard = json!({"pods": "2", "secrets": "1"});
        let cases = [
            (json!({}), Progress::Unseen),
            (json!({"hard": {"pods": "9", "secrets": "1"}, "used": hard}), Progress::Unseen),
            (json!({"hard": hard, "used": {"pods": "0"}}), Progress::Uncounted(vec!["secrets".into()])),
            (json!({"hard": hard, "used": hard}), Progress::Counted),
        ];
        for (status, expected) in cases {
            assert_eq!(Progress::of(&json!({"spec": {"hard": hard}, "status": status})), expected, "{status}");
        }
    }

    #[test]
    fn a_quota_without_limits_has_nothing_to_count() {
        assert_eq!(Progress::of(&json!({"spec": {}})), Progress::Counted);
    }
}
