//! Deleting an object: at once, after a grace period, or when its finalizers are gone.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{
    json::{Lenient, Value, push},
    rules::CLEANUP_FINALIZER,
    status::{self, Faults, Outcome, Status},
    store::{Object, Stored, Swap},
    write::{Attempts, Write, is_released},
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

/// What a delete answers with.
#[derive(Debug)]
pub(super) enum Deleted {
    /// The object, in the form in which it is or was stored.
    Object(Stored),
    Status(String),
}

impl Write<'_> {
    /// Deletes the object or marks it as terminating. `options` is a `DeleteOptions`.
    pub fn delete(&mut self, options: &Value) -> Outcome<Deleted> {
        self.admit_deletion()?;
        let policy = requested_policy(options)?;

        // A negative period counts as the shortest that is still graceful.
        let asked_grace = options["gracePeriodSeconds"].as_i64().map(|seconds| if seconds < 0 { 1 } else { seconds });

        let mut attempts = Attempts::default();
        loop {
            attempts.start()?;
            let current = self.current()?;
            let mut object = current.value();
            self.check_preconditions(&options["preconditions"], &object)?;
            if is_in_grace_period(&object, asked_grace) {
                return Ok(Deleted::Object(current.json.clone()));
            }

            self.call_webhooks_for_deletion(&current.json)?;

            let marks_before = marks(&object);
            self.mark(&mut object, &current, asked_grace, policy);

            let deleted = if is_released(&object) {
                self.remove(&current, object)
            } else if marks(&object) == marks_before {
                Some(Deleted::Object(current.json.clone()))
            } else {
                // A namespace also changes its phase, which selectors may ask for.
                let is_namespace = self.resource.is_core("namespaces");
                let swap = if is_namespace { Swap::Put { fits_generation: None } } else { Swap::Mark };
                self.swap(&current.key, Some(&current), &mut object, swap).map(Deleted::Object)
            };
            if let Some(deleted) = deleted {
                return Ok(deleted);
            }
        }
    }

    /// Removes an object that nothing holds. Gives `None` if it has changed meanwhile.
    fn remove(&self, current: &Arc<Object>, mut marked: Value) -> Option<Deleted> {
        if self.resource.is_core("pods") {
            return self.remove_pod(current, &mut marked).map(Deleted::Object);
        }

        let last = self.swap(&current.key, Some(current), &mut current.value(), Swap::Delete)?;
        if self.rules.returns_deleted {
            return Some(Deleted::Object(last));
        }
        Some(Deleted::Status(status::deleted(self.resource, self.name, marked["metadata"]["uid"].as_str())))
    }

    /// Even a pod that goes at once is first marked, and watchers see both steps.
    fn remove_pod(&self, current: &Arc<Object>, marked: &mut Value) -> Option<Stored> {
        if self.is_dry_run {
            return Some(Stored::of(marked));
        }

        let collection = &self.resource.collection;
        let terminating = collection.swap(&current.key, Some(current), marked, Swap::Mark)?;

        // Any write that comes between the two steps finds the pod released, and removes it.
        let last = collection.swap(&current.key, Some(&terminating), marked, Swap::Delete);
        Some(last.unwrap_or(terminating).json.clone())
    }

    pub fn check_preconditions(&self, preconditions: &Value, object: &Value) -> Outcome<()> {
        for (field, label) in [("uid", "UID"), ("resourceVersion", "ResourceVersion")] {
            let found = object["metadata"][field].text();
            let Some(wanted) = preconditions[field].as_str().filter(|wanted| *wanted != found) else { continue };

            let why =
                format!("the {label} in the precondition ({wanted}) does not match the {label} in record ({found})");
            return Err(Status::conflict(self.resource, self.name, why));
        }
        Ok(())
    }

    /// Marks an object as terminating. `asked_grace` is in seconds.
    fn mark(&self, object: &mut Value, stored: &Object, asked_grace: Option<i64>, policy: Option<Policy>) {
        let first_grace = self.grace_seconds(object, stored, asked_grace);
        let is_namespace = self.resource.is_core("namespaces");
        if is_namespace {
            object.child("status").set("phase", "Terminating");
        }

        let metadata = object.child("metadata");
        let is_first_delete = metadata["deletionTimestamp"].is_null();
        if is_first_delete {
            let deadline = Timestamp::now() + SignedDuration::from_secs(first_grace);
            metadata.set("deletionTimestamp", format!("{deadline:.0}"));
            metadata.set("deletionGracePeriodSeconds", (!is_namespace).then_some(first_grace));
        } else if let Some(asked) = asked_grace {
            shorten_grace_period(metadata, asked);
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
    fn grace_seconds(&self, object: &Value, stored: &Object, asked: Option<i64>) -> i64 {
        let has_ended = matches!(stored.field("status.phase"), "Succeeded" | "Failed");
        if !self.resource.is_core("pods") || has_ended || stored.field("spec.nodeName").is_empty() {
            return 0;
        }

        let pods_own = || object["spec"]["terminationGracePeriodSeconds"].as_i64();
        asked.or_else(pods_own).unwrap_or(0).clamp(0, i32::MAX.into())
    }

    /// For ReplicationControllers and Jobs, the API keeps its old default policy.
    fn orphans_by_default(&self) -> bool {
        let is_job = self.resource.group == "batch" && self.resource.plural == "jobs";
        is_job || self.resource.is_core("replicationcontrollers")
    }
}

/// Whether a grace period is running that the request does not shorten. Such a request changes nothing.
fn is_in_grace_period(object: &Value, asked: Option<i64>) -> bool {
    let running = object["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
    running > 0 && asked.is_none_or(|asked| asked >= running)
}

/// The shorter period still counts from the first request, but does not end in the past.
fn shorten_grace_period(metadata: &mut Value, mut seconds: i64) {
    let old_seconds = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
    let Ok(old_deadline) = metadata["deletionTimestamp"].text().parse::<Timestamp>() else { return };
    if seconds >= old_seconds {
        return;
    }

    let now = Timestamp::now();
    let taken_off = SignedDuration::from_secs(old_seconds - seconds);
    let mut deadline = old_deadline.checked_sub(taken_off).unwrap_or(Timestamp::MIN);
    if deadline < now {
        deadline = now;
        seconds = seconds.min(1);
    }

    metadata.set("deletionTimestamp", format!("{deadline:.0}"));
    metadata.set("deletionGracePeriodSeconds", seconds);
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
