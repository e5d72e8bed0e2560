//! What kube-apiserver's admission plugins do to a pod.

use super::name_in_messages;
use crate::{
    apiserver::{
        json::{Lenient, Value, json, push},
        registry::Registry,
        status::{Outcome, Status},
        store::key_of,
    },
    names::NOT_READY_TAINT,
};

pub(super) fn admit(pod: &mut Value, old: Option<&Value>, registry: &Registry) -> Outcome<()> {
    match old {
        None => resolve_priority(pod, registry)?,
        Some(old) => keep_priority(pod, old),
    }

    tolerate_failing_nodes(pod.child("spec"));
    Ok(())
}

/// An update that leaves out the priority does not change it.
fn keep_priority(pod: &mut Value, old: &Value) {
    for field in ["priority", "preemptionPolicy"] {
        pod.child("spec").set_default(field, old["spec"][field].clone());
    }
}

/// Does what the Priority admission plugin does: a pod's priority comes from its class alone.
fn resolve_priority(pod: &mut Value, registry: &Registry) -> Outcome<()> {
    let name = name_in_messages(pod).to_owned();
    let refuse = |why: String| Status::forbidden(&registry.builtin("v1", "pods"), &name, why);

    let spec = pod.child("spec");
    let class = priority_class(spec["priorityClassName"].as_str(), registry).map_err(refuse)?;

    for (field, value) in [("priority", &class["value"]), ("preemptionPolicy", &class["preemptionPolicy"])] {
        if spec.get(field).is_some_and(|given| given != value) {
            return Err(refuse(format!(
                "{field} must not be provided in pod spec; priority admission computed {value} from the PriorityClass"
            )));
        }
        spec.set(field, value.clone());
    }

    spec.set("priorityClassName", class["metadata"]["name"].clone());
    Ok(())
}

/// The class with this name. Without a name it is the global default, or else a nameless class of priority 0.
fn priority_class(name: Option<&str>, registry: &Registry) -> Result<Value, String> {
    let classes = registry.builtin("scheduling.k8s.io/v1", "priorityclasses");

    if let Some(name) = name {
        return match classes.collection.get(&key_of("", name)) {
            Some(class) => Ok(class.value()),
            None => Err(format!("no PriorityClass with name {name} was found")),
        };
    }

    let defaults = classes.collection.select("", |class| class.field("globalDefault") == "true").objects;
    Ok(match defaults.last() {
        Some(class) => class.value(),
        None => json!({"value": 0, "preemptionPolicy": "PreemptLowerPriority"}),
    })
}

/// Does what the DefaultTolerationSeconds admission plugin does: a pod stays on a failed node for five minutes.
fn tolerate_failing_nodes(spec: &mut Value) {
    for key in [NOT_READY_TAINT, "node.kubernetes.io/unreachable"] {
        // An empty key or effect matches any.
        let covers_taint = |toleration: &Value| {
            ["", key].contains(&toleration["key"].text()) && ["", "NoExecute"].contains(&toleration["effect"].text())
        };
        if spec["tolerations"].items().iter().any(covers_taint) {
            continue;
        }

        let toleration = json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
        push(&mut spec["tolerations"], toleration);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::rules::{
        POD,
        fixtures::{created, updated},
    };

    fn pod(spec: Value) -> Value {
        json!({"spec": spec})
    }

    #[test]
    fn default_tolerations_are_added_only_where_none_covers_them() {
        let cases =
            [(json!({"key": "other"}), 2), (json!({"key": NOT_READY_TAINT}), 1), (json!({"operator": "Exists"}), 0)];
        for (toleration, added) in cases {
            let pod = created(&POD, pod(json!({"tolerations": [toleration]})));
            assert_eq!(pod["spec"]["tolerations"].items().len(), 1 + added, "{toleration}");
        }
    }

    #[test]
    fn a_pod_without_a_class_has_priority_zero() {
        assert_eq!(created(&POD, pod(json!({})))["spec"]["priority"], 0);
    }

    #[test]
    fn a_priority_that_no_class_gives_is_forbidden() {
        for spec in [json!({"priority": 5}), json!({"priorityClassName": "missing"})] {
            let status = admit(&mut pod(spec.clone()), None, &Registry::new()).unwrap_err();
            assert_eq!(status.code, 403, "{spec}");
        }
    }

    #[test]
    fn an_update_gets_back_what_admission_added() {
        let old = created(&POD, pod(json!({})));
        let new = updated(&POD, &old, pod(json!({})));
        assert_eq!(new["spec"], old["spec"]);
    }
}
