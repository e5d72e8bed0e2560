//! Deleting an object: at once, after a grace period, or when its finalizers are gone.

use bytes::Bytes;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{
    custom::CLEANUP_FINALIZER,
    json::{Lenient, push},
    status::{self, Faults, Outcome, Status},
    view::View,
    write::Write,
};

/// The finalizers by which the garbage collector learns of a propagation policy.
const POLICIES: [(&str, &str); 3] = [("Orphan", "orphan"), ("Foreground", "foregroundDeletion"), ("Background", "")];
/// A deletion that changes none of these changes nothing.
const MARKS: [&str; 3] = ["deletionTimestamp", "deletionGracePeriodSeconds", "finalizers"];
const PERMANENT_NAMESPACES: [&str; 3] = ["default", "kube-system", "kube-public"];

/// Whether nothing holds a terminating object any longer.
pub(super) fn is_released(object: &Value) -> bool {
    object["metadata"]["finalizers"].items().is_empty()
        && object["metadata"]["deletionGracePeriodSeconds"].as_i64().unwrap_or(0) == 0
        && (object["kind"] != "Namespace" || object["spec"]["finalizers"].items().is_empty())
}

impl Write<'_> {
    fn is_of(&self, plural: &str) -> bool {
        self.resource.group.is_empty() && self.resource.plural == plural
    }

    /// `options` is a `DeleteOptions`.
    pub fn delete(&mut self, options: &Value) -> Outcome<Bytes> {
        if self.is_of("namespaces") && PERMANENT_NAMESPACES.contains(&self.name) {
            return Err(Status::forbidden(self.resource, self.name, "this namespace may not be deleted"));
        }
        let policy = self.policy(options)?;
        loop {
            let current = self.current()?;
            let mut new = self.resource.served(&current.json);
            self.check_preconditions(&options["preconditions"], &new)?;
            let marks = |object: &Value| MARKS.map(|field| object["metadata"][field].clone());
            let before = marks(&new);
            self.mark(&mut new, options["gracePeriodSeconds"].as_i64(), policy);
            let is_gone = is_released(&new);
            if is_gone && !self.is_of("pods") {
                new = self.resource.served(&current.json);
            } else if marks(&new) == before {
                return Ok(View::Whole.one(self.resource, current.json.clone()));
            }
            let Some(stored) = self.commit(&current.key, Some(&current), &mut new, is_gone)? else { continue };
            if !is_gone || self.resource.rules.returns_deleted {
                return Ok(View::Whole.one(self.resource, stored));
            }
            let mut answer = status::success();
            answer.set("details", status::details(&self.resource.group, &self.resource.plural, self.name));
            answer.child("details").set("uid", new["metadata"]["uid"].clone());
            return Ok(answer.to_string().into());
        }
    }

    /// The finalizer that the request's propagation policy needs. `None` leaves the object's as they are.
    fn policy(&self, options: &Value) -> Outcome<Option<&'static str>> {
        let named = options["orphanDependents"].as_bool().map(|orphan| if orphan { "Orphan" } else { "Background" });
        let Some(name) = options["propagationPolicy"].as_str().or(named) else { return Ok(None) };
        let found = POLICIES.into_iter().find(|(known, _)| *known == name);
        let mut faults = Faults::default();
        if found.is_none() {
            faults.unsupported("propagationPolicy", &name.into(), &POLICIES.map(|(name, _)| name.into()));
        }
        faults.verdict("meta.k8s.io", "DeleteOptions", "")?;
        Ok(found.map(|(_, finalizer)| finalizer))
    }

    pub fn check_preconditions(&self, preconditions: &Value, object: &Value) -> Outcome<()> {
        self.check_uid(&preconditions["uid"], object)?;
        match preconditions["resourceVersion"].as_str() {
            Some(version) if object["metadata"]["resourceVersion"] != version => Err(Status::conflict(
                self.resource,
                self.name,
                "the ResourceVersion in the precondition does not match the one in record",
            )),
            _ => Ok(()),
        }
    }

    /// Only a pod that a kubelet may be running gets time.
    fn grace_seconds(&self, object: &Value, asked: Option<i64>) -> i64 {
        let has_ended = matches!(object["status"]["phase"].text(), "Succeeded" | "Failed");
        if !self.is_of("pods") || has_ended || object["spec"]["nodeName"].is_null() {
            return 0;
        }
        match asked.or(object["spec"]["terminationGracePeriodSeconds"].as_i64()).unwrap_or(0) {
            ..0 => 1,
            seconds => seconds.min(i32::MAX.into()),
        }
    }

    fn mark(&self, object: &mut Value, asked_grace: Option<i64>, policy: Option<&str>) {
        let grace = self.grace_seconds(object, asked_grace);
        if self.is_of("namespaces") {
            object.set("status", json!({"phase": "Terminating"}));
        }
        let metadata = object.child("metadata");
        let marked = metadata["deletionTimestamp"].text().parse::<Timestamp>().ok();
        let old_grace = metadata["deletionGracePeriodSeconds"].as_i64().unwrap_or(0);
        // A later request can only shorten the grace period.
        if marked.is_none() || asked_grace.is_some_and(|asked| asked < old_grace) {
            let asked_at = marked.map_or_else(Timestamp::now, |due| due - SignedDuration::from_secs(old_grace));
            metadata.set("deletionTimestamp", format!("{:.0}", asked_at + SignedDuration::from_secs(grace)));
            metadata.set("deletionGracePeriodSeconds", (!self.is_of("namespaces")).then_some(grace));
        }
        if marked.is_none() && self.resource.is_definitions() {
            push(&mut metadata["finalizers"], CLEANUP_FINALIZER.into());
        } else if marked.is_none() {
            metadata.set("generation", metadata["generation"].as_i64().map(|generation| generation + 1));
        }
        // For these two, the API's old default still holds.
        let orphans = marked.is_none()
            && (self.is_of("replicationcontrollers") || self.resource.qualified_plural() == "jobs.batch");
        if let Some(policy) = policy.or(orphans.then_some("orphan")) {
            let is_other_policy = |name: &&Value| POLICIES.iter().any(|(_, finalizer)| name == finalizer);
            let kept = metadata["finalizers"].items().iter().filter(|name| !is_other_policy(name)).cloned();
            let finalizers: Vec<Value> = kept.chain((!policy.is_empty()).then(|| policy.into())).collect();
            metadata.set("finalizers", Some(finalizers).filter(|finalizers| !finalizers.is_empty()));
        }
    }
}
