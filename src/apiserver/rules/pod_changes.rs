//! The subresources that change a running pod's containers: `resize` and `ephemeralcontainers`.

use super::{
    metadata::keep_metadata,
    pod::{COMPUTE_RESOURCES, quality_of_service},
    pod_spec::{CONTAINER_LISTS, validate_pod_spec},
};
use crate::apiserver::{
    json::{Lenient, Path, Value},
    status::Faults,
};

/// The rules of a subresource that changes a part of the spec. Each function also gets the old object.
pub(in crate::apiserver) struct SpecChange {
    /// Undoes whatever else the request would change.
    pub confine: fn(&mut Value, &Value),
    /// Takes the place of the kind's own validation.
    pub validate: fn(&Value, &Value, &mut Faults),
}

pub(in crate::apiserver) const RESIZE: SpecChange = SpecChange { confine: confine_resize, validate: validate_resize };

pub(in crate::apiserver) const EPHEMERAL_CONTAINERS: SpecChange =
    SpecChange { confine: confine_ephemeral, validate: validate_ephemeral };

fn names<'a>(spec: &'a Value, list: &str) -> Vec<&'a Value> {
    spec[list].items().iter().map(|container| &container["name"]).collect()
}

fn has_same_containers(spec: &Value, old: &Value) -> bool {
    CONTAINER_LISTS.iter().all(|list| names(spec, list) == names(old, list))
}

fn confine_resize(pod: &mut Value, old: &Value) {
    // Validation refuses such a request.
    if !has_same_containers(&pod["spec"], &old["spec"]) {
        return;
    }

    let mut spec = old["spec"].clone();
    for list in CONTAINER_LISTS {
        for (container, given) in spec.items_mut(list).iter_mut().zip(pod["spec"][list].items()) {
            container.set("resources", given["resources"].clone());
            container.set("resizePolicy", given["resizePolicy"].clone());
        }
    }

    pod.set("spec", spec);
    keep_metadata(pod, old);
}

fn validate_resize(pod: &Value, old: &Value, faults: &mut Faults) {
    let spec = &pod["spec"];
    let root = Path::Root("spec");
    if spec["resources"].entries().next().is_some() {
        return faults.forbidden("[]", "pods with pod-level resources cannot be resized");
    }
    if !has_same_containers(spec, &old["spec"]) {
        return faults.forbidden("spec.containers", "containers may not be added, removed or renamed on resize");
    }

    validate_pod_spec(spec, root, faults);

    let class = &old["status"]["qosClass"];
    if class != quality_of_service(spec) {
        faults.invalid(root, class.clone(), "Pod QOS Class may not change as a result of resizing");
    }

    // A kubelet that can resize reports the resources of each running container.
    let running = old["status"]["containerStatuses"].items().iter().find(|it| it["state"]["running"].is_object());
    if running.is_some_and(|status| status["resources"].is_null()) {
        faults.forbidden(root, "Pod running on node without support for resize");
    }

    for list in CONTAINER_LISTS {
        for (index, (container, old)) in spec[list].items().iter().zip(old["spec"][list].items()).enumerate() {
            if list == "containers" || container["restartPolicy"] == "Always" {
                validate_resized_container(container, old, root.field(list).index(index), faults);
            } else if container != old {
                faults.forbidden(root, "resources for non-sidecar init containers are immutable");
            }
        }
    }
}

fn validate_resized_container(container: &Value, old: &Value, path: Path<'_>, faults: &mut Faults) {
    let mut has_other_change = container["resizePolicy"] != old["resizePolicy"];

    for list in ["requests", "limits"] {
        let now = &container["resources"][list];
        let before = &old["resources"][list];
        if before.entries().any(|(resource, _)| now[resource].is_null()) {
            faults.forbidden(path.field("resources").field(list), format_args!("resource {list} cannot be removed"));
        }

        let mut changed = now.entries().filter(|(resource, quantity)| before[resource] != **quantity);
        has_other_change |= changed.any(|(resource, _)| !COMPUTE_RESOURCES.contains(&resource.as_str()));
    }

    if has_other_change {
        faults.forbidden("spec", "only cpu and memory resources are mutable");
    }
}

fn confine_ephemeral(pod: &mut Value, old: &Value) {
    let mut spec = old["spec"].clone();
    spec.set("ephemeralContainers", pod["spec"]["ephemeralContainers"].clone());

    pod.set("spec", spec);
    keep_metadata(pod, old);
}

fn validate_ephemeral(pod: &Value, old: &Value, faults: &mut Faults) {
    let spec = &pod["spec"];
    let path = Path::Root("spec.ephemeralContainers");
    validate_pod_spec(spec, Path::Root("spec"), faults);

    let containers = spec["ephemeralContainers"].items();
    for (index, container) in containers.iter().enumerate() {
        validate_ephemeral_container(container, spec, path.index(index), faults);
    }

    for before in old["spec"]["ephemeralContainers"].items() {
        let name = &before["name"];
        match containers.iter().find(|container| container["name"] == *name) {
            None => faults.forbidden(path, format_args!("existing ephemeral containers {name} may not be removed")),
            Some(now) if now == before => {}
            Some(_) => faults.forbidden(path, format_args!("existing ephemeral containers {name} may not be changed")),
        }
    }
}

fn validate_ephemeral_container(container: &Value, spec: &Value, path: Path<'_>, faults: &mut Faults) {
    if let Some(target) = container.get("targetContainerName")
        && !CONTAINER_LISTS.iter().any(|list| names(spec, list).contains(&target))
    {
        faults.not_found(path.field("targetContainerName"), target);
    }

    for field in ["ports", "resources", "livenessProbe", "readinessProbe", "startupProbe", "lifecycle"] {
        let value = &container[field];
        if value.is_array() || value.entries().next().is_some() {
            faults.forbidden(path.field(field), "cannot be set for an Ephemeral Container");
        }
    }
}
