//! The kinds that a real server acts on, and this one only stores.
//!
//! A test could pass wrongly because of that, so each draws a warning. RBAC's kinds do not: every install bundle has
//! them, and the administrator whom a test runs as is not bound by them either.

use super::{PLAIN, Rules, WITH_GENERATION, metadata::keep_metadata};
use crate::apiserver::{
    json::{Lenient, Value},
    status::Faults,
};

pub(in crate::apiserver) const RBAC: Rules = Rules {
    is_valid_name: |name| !name.contains(['/', '%']),
    default: default_subjects,
    validate: validate_role_reference,
    is_created_by_put: true,
    ..PLAIN
};

pub(in crate::apiserver) const ADMISSION_POLICY: Rules = Rules {
    on_status_update: keep_metadata,
    limitations: |_| stored_only("admission policies"),
    needs_version_on_put: true,
    ..WITH_GENERATION
};

pub(in crate::apiserver) const API_SERVICE: Rules = Rules {
    // The core group's service is named `v1.`, which is no DNS name.
    is_valid_name: RBAC.is_valid_name,
    limitations: |_| stored_only("APIServices"),
    needs_version_on_put: true,
    ..PLAIN
};

pub(in crate::apiserver) const LIMIT_RANGE: Rules =
    Rules { default: default_limits, limitations: |_| stored_only("LimitRanges"), is_created_by_put: true, ..PLAIN };

pub(in crate::apiserver) const RESOURCE_QUOTA: Rules =
    Rules { limitations: |_| stored_only("ResourceQuotas"), returns_deleted: true, ..PLAIN };

pub(in crate::apiserver) const RUNTIME_CLASS: Rules = Rules {
    limitations: |class| {
        let changes_pods = class["overhead"].is_object() || class["scheduling"].is_object();
        if changes_pods { stored_only("the overhead and scheduling rules of RuntimeClasses") } else { Vec::new() }
    },
    is_created_by_put: true,
    needs_version_on_put: true,
    ..PLAIN
};

pub(super) fn pod_security_limitations(namespace: &Value) -> Vec<String> {
    match namespace["metadata"]["labels"]["pod-security.kubernetes.io/enforce"].text() {
        "" | "privileged" => Vec::new(),
        _ => stored_only("pod security labels"),
    }
}

fn stored_only(what: &str) -> Vec<String> {
    vec![format!("the embedded cluster stores {what}, but they have no effect")]
}

fn default_subjects(binding: &mut Value) {
    for subject in binding.items_mut("subjects") {
        if matches!(subject["kind"].text(), "User" | "Group") {
            subject.set_default("apiGroup", "rbac.authorization.k8s.io");
        }
    }
}

fn default_limits(range: &mut Value) {
    for limit in range.child("spec").items_mut("limits") {
        if limit["type"] != "Container" {
            continue;
        }

        for (from, to) in [("max", "default"), ("default", "defaultRequest"), ("min", "defaultRequest")] {
            for (resource, quantity) in limit[from].clone().entries() {
                limit.child(to).set_default(resource, quantity.clone());
            }
        }
    }
}

fn validate_role_reference(binding: &Value, old: Option<&Value>, faults: &mut Faults) {
    if old.is_some_and(|old| old["roleRef"] != binding["roleRef"]) {
        faults.invalid("roleRef", binding["roleRef"].clone(), "cannot change roleRef");
    }
}
