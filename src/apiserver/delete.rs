//! Deleting an object: at once, after a grace period, or when its finalizers are gone.

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    convert,
    json::{Lenient, push},
    rules::CLEANUP_FINALIZER,
    status::{self, Faults, Outcome, Status},
    view::View,
    write::{Write, is_released},
};

/// The fields of the metadata that mark an object as terminating. A delete that changes none of them is not stored.
const MARKS: [&str; 3] = ["deletionTimestamp", "deletionGracePeriodSeconds", "finalizers"];

/// A propagation policy, which says what the garbage collector does with an object's dependents.
#[derive(Clone, Copy)]
struct Policy {
    name: &'static str,
    /// The finalizer by which the garbage collector learns of the policy.
    finalizer: Option<&'static str>,
}

const ORPHAN: Policy = Policy { name: "Orphan", finalizer: Some("orphan") };
const FOREGROUND: Policy = Policy { name: "Foreground", finalizer: Some("foregroundDeletion") };
const BACKGROUND: Policy = Policy { name: "Background", finalizer: None };
const POLICIES: [Policy; 3] = [ORPHAN, FOREGROUND, BACKGROUND];

impl Write<'_> {
    /// Deletes the object or marks it as terminating, and gives the answer's body. `options` is a `DeleteOptions`.
    pub fn delete(&mut self, options: &Value) -> Outcome<Bytes> {
        self.admit_deletion()?;
        let policy = requested_policy(options)?;

        loop {
            let current = self.current()?;
            let mut new = convert::served(self.resource, &current.json)?;
            self.check_preconditions(&options["preconditions"], &new)?;

            let marks_before = marks(&new);
            self.mark(&mut new, options["gracePeriodSeconds"].as_i64(), policy);
            let is_gone = is_released(&new);

            if is_gone && !self.resource.is_core("pods") {
                // Of the objects that go at once, only a pod shows the marks in its last state.
                new = convert::served(self.resource, &current.json)?;
            } else if marks(&new) == marks_before {
                return View::Whole.one(self.resource, current.json.clone());
            }

            let Some(stored) = self.commit(&current.key, Some(&current), &mut new, is_gone)? else { continue };
            if is_gone && !self.rules.returns_deleted {
                return Ok(status::deleted(self.resource, self.name, new["metadata"]["uid"].as_str()).into());
            }
            return View::Whole.one(self.resource, stored);
        }
    }

    pub fn check_preconditions(&self, preconditions: &Value, object: &Value) -> Outcome<()> {
        self.check_uid(&preconditions["uid"], object)?;

        let Some(version) = preconditions["resourceVersion"].as_str() else { return Ok(()) };
        if object["metadata"]["resourceVersion"] != version {
            let why = "the ResourceVersion in the precondition does not match the one in record";
            return Err(Status::conflict(self.resource, self.name, why));
        }
        Ok(())
    }

    /// Marks an object as terminating. `asked_grace` is in seconds.
    fn mark(&self, object: &mut Value, asked_grace: Option<i64>, policy: Option<Policy>) {
        let grace = self.grace_seconds(object, asked_grace);
        let is_namespace = self.resource.is_core("namespaces");
        if is_namespace {
            object.set("status", json!({"phase": "Terminating"}));
        }

        let metadata = object.child("metadata");
        let old_deadline = metadata["deletionTimestamp"].text().parse::<Timestamp>().ok();
        let old_grace = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        let is_first_delete = old_deadline.is_none();

        // A later request can only shorten the grace period, which still counts from the first request.
        if is_first_delete || asked_grace.is_some_and(|asked| asked < old_grace) {
            let first_asked_at = match old_deadline {
                Some(deadline) => deadline - SignedDuration::from_secs(old_grace),
                None => Timestamp::now(),
            };
            let deadline = first_asked_at + SignedDuration::from_secs(grace);
            metadata.set("deletionTimestamp", format!("{deadline:.0}"));
            metadata.set("deletionGracePeriodSeconds", (!is_namespace).then_some(grace));
        }

        if is_first_delete && self.resource.is_definitions() {
            push(&mut metadata["finalizers"], CLEANUP_FINALIZER.into());
        } else if is_first_delete {
            let generation = metadata["generation"].as_i64().map(|generation| generation + 1);
            metadata.set("generation", generation);
        }

        if let Some(policy) = policy {
            set_policy(metadata, policy);
        } else if is_first_delete && self.orphans_by_default() {
            set_policy(metadata, ORPHAN);
        }
    }

    /// Only a pod that a kubelet may be running gets a grace period.
    fn grace_seconds(&self, object: &Value, asked: Option<i64>) -> i64 {
        let has_ended = matches!(object["status"]["phase"].text(), "Succeeded" | "Failed");
        if !self.resource.is_core("pods") || has_ended || object["spec"]["nodeName"].is_null() {
            return 0;
        }

        let pods_own = object["spec"]["terminationGracePeriodSeconds"].as_i64();
        match asked.or(pods_own).unwrap_or(0) {
            ..0 => 1,
            seconds => seconds.min(i32::MAX.into()),
        }
    }

    /// For ReplicationControllers and Jobs, the API keeps its old default policy.
    fn orphans_by_default(&self) -> bool {
        let is_job = self.resource.group == "batch" && self.resource.plural == "jobs";
        is_job || self.resource.is_core("replicationcontrollers")
    }
}

fn marks(object: &Value) -> [Value; 3] {
    MARKS.map(|field| object["metadata"][field].clone())
}

/// The policy that `DeleteOptions` ask for, in `propagationPolicy` or else in the older `orphanDependents`.
fn requested_policy(options: &Value) -> Outcome<Option<Policy>> {
    let Some(name) = options["propagationPolicy"].as_str() else {
        let orphans = options["orphanDependents"].as_bool();
        return Ok(orphans.map(|orphans| if orphans { ORPHAN } else { BACKGROUND }));
    };
    let found = POLICIES.into_iter().find(|policy| policy.name == name);

    let mut faults = Faults::default();
    if found.is_none() {
        faults.unsupported("propagationPolicy", &name.into(), &POLICIES.map(|policy| policy.name.into()));
    }
    faults.verdict("meta.k8s.io", "DeleteOptions", "")?;
    Ok(found)
}

/// Puts a policy's finalizer in place of that of any earlier policy.
fn set_policy(metadata: &mut Value, policy: Policy) {
    let is_of_a_policy = |name: &Value| POLICIES.iter().any(|policy| policy.finalizer == Some(name.text()));

    let mut finalizers = metadata["finalizers"].items().to_vec();
    finalizers.retain(|name| !is_of_a_policy(name));
    finalizers.extend(policy.finalizer.map(Value::from));
    metadata.set("finalizers", (!finalizers.is_empty()).then_some(finalizers));
}
