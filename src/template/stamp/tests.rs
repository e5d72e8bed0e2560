//! Which parts of an object are stamped, and what is warned of.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::*;

struct Stamped {
    object: Value,
    warnings: Vec<String>,
}

fn stamp_beside_real_nodes(mut object: Value) -> Stamped {
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = warnings.clone();
    let mut stamp = Stamp { run_id: Some("r1".into()), ..Stamp::default() };
    stamp.keep_apart_from(HashSet::new(), move |warning| heard.lock().push(warning));

    stamp.apply(object.as_object_mut().unwrap()).unwrap();
    Stamped { object, warnings: warnings.lock().clone() }
}

/// An object that has `value` at the JSON pointer `place`. A step of `0` makes a list.
fn object_with(api_version: &str, kind: &str, place: &str, value: Value) -> Value {
    let wrap = |inner: Value, step: &str| if step == "0" { json!([inner]) } else { json!({step: inner}) };
    let mut object = place.rsplit('/').filter(|step| !step.is_empty()).fold(value, wrap);

    object["apiVersion"] = api_version.into();
    object["kind"] = kind.into();
    object
}

fn custom(kind: &str, place: &str, value: Value) -> Value {
    object_with("example.com/v1", kind, place, value)
}

fn template_of(container: Value) -> Value {
    json!({"spec": {"containers": [container]}})
}

fn template() -> Value {
    template_of(json!({"name": "app", "image": "nginx"}))
}

#[track_caller]
fn assert_stamped(object: Value, place: &str) {
    let Stamped { object, warnings } = stamp_beside_real_nodes(object);

    let template = object.pointer(place).unwrap();
    assert_eq!(template["metadata"]["labels"][RUN_LABEL], "r1", "{object}");
    assert_eq!(template["spec"]["nodeSelector"][FAKE_NODE_KEY], FAKE, "{object}");
    assert_eq!(template["spec"]["tolerations"][0]["key"], FAKE_NODE_KEY, "{object}");
    assert!(warnings.is_empty(), "{object}: {warnings:?}");
}

/// Asserts that the object gets its own label and nothing else. Returns the warnings.
#[track_caller]
fn assert_left_as_written(mut written: Value) -> Vec<String> {
    let Stamped { object, warnings } = stamp_beside_real_nodes(written.clone());

    written["metadata"]["labels"][RUN_LABEL] = "r1".into();
    assert_eq!(object, written);
    warnings
}

#[test]
fn the_templates_of_builtin_kinds_are_stamped() {
    let cases = [
        ("v1", "Pod", ""),
        ("v1", "PodTemplate", "/template"),
        ("v1", "ReplicationController", "/spec/template"),
        ("apps/v1", "DaemonSet", "/spec/template"),
        ("apps/v1", "Deployment", "/spec/template"),
        ("apps/v1", "ReplicaSet", "/spec/template"),
        ("apps/v1", "StatefulSet", "/spec/template"),
        ("batch/v1", "Job", "/spec/template"),
        ("batch/v1", "CronJob", "/spec/jobTemplate/spec/template"),
    ];
    for (api_version, kind, place) in cases {
        assert_stamped(object_with(api_version, kind, place, template()), place);
    }
}

#[test]
fn other_builtin_kinds_hold_no_templates() {
    let default_in_schema = "/spec/versions/0/schema/openAPIV3Schema/properties/template/default";
    let cases = [
        ("apps/v1", "ControllerRevision", "/data/spec/template"),
        ("apiextensions.k8s.io/v1", "CustomResourceDefinition", default_in_schema),
    ];
    for (api_version, kind, place) in cases {
        let warnings = assert_left_as_written(object_with(api_version, kind, place, template()));
        assert!(warnings.is_empty(), "{kind}: {warnings:?}");
    }
}

#[test]
fn the_templates_of_custom_workloads_are_stamped() {
    let cases = [
        ("Rollout", "/spec/template"),
        ("Job", "/spec/tasks/0/template"),
        ("JobSet", "/spec/replicatedJobs/0/template/spec/template"),
        ("LeaderWorkerSet", "/spec/leaderWorkerTemplate/workerTemplate"),
        ("RayJob", "/spec/rayClusterSpec/workerGroupSpecs/0/template"),
        ("PyTorchJob", "/spec/pytorchReplicaSpecs/Worker/template"),
        ("UnitedDeployment", "/spec/template/cloneSetTemplate/spec/template"),
        ("ScaledJob", "/spec/jobTargetRef/template"),
        ("SeldonDeployment", "/spec/predictors/0/componentSpecs/0"),
        ("Dispatcher", "/spec/dataNodes/dispatcherPod"),
        ("Sandbox", ""),
    ];
    for (kind, place) in cases {
        assert_stamped(custom(kind, place, template()), place);
    }
}

#[test]
fn a_template_may_leave_a_containers_name_or_image_to_its_operator() {
    for container in [json!({"name": "search"}), json!({"image": "nginx"})] {
        let place = "/spec/nodeSets/0/podTemplate";
        assert_stamped(custom("Search", place, template_of(container)), place);
    }
}

#[test]
fn a_pattern_is_left_as_written_wherever_it_is() {
    let patterns = [
        json!({"image": "registry.example.com/*"}),
        json!({"name": "?*"}),
        json!({"name": "app", "image": "!nginx"}),
        json!({"(name)": "app", "image": "nginx"}),
        json!("app"),
    ];
    for pattern in patterns {
        for place in ["", "/spec/pattern", "/spec/template"] {
            let warnings = assert_left_as_written(custom("Check", place, template_of(pattern.clone())));
            assert!(warnings.is_empty(), "{pattern} at {place}: {warnings:?}");
        }
    }
}

#[test]
fn a_look_alike_that_could_run_is_left_as_written_and_warned_of() {
    let cases = [
        ("Check", "/spec/validate/anyPattern/0/spec/template"),
        ("Check", "/spec/patchStrategicMerge/spec/template"),
        ("Check", "/spec/podSelector/template"),
        ("Check", "/spec/policies/0/template"),
        ("Check", "/spec/validations/0/template"),
        ("Check", "/spec/deny/template"),
        ("Settings", "/data/template"),
        ("WorkloadSpread", "/spec/subsets/0/patch"),
        ("ConfigurationPolicy", "/spec/object-templates/0/objectDefinition"),
        ("ImagePolicy", ""),
        ("Widget", "/spec/expected"),
    ];
    for (kind, place) in cases {
        let warnings = assert_left_as_written(custom(kind, place, template()));

        let field = place.replace("/0", "[0]").replace('/', ".") + ".spec.containers";
        assert_eq!(warnings.len(), 1, "{place}");
        assert!(warnings[0].starts_with(&format!("the {kind} has {field},")), "{}", warnings[0]);
    }
}

#[test]
fn containers_for_the_pods_of_a_selector_are_left_as_written() {
    let mut sidecars = custom("SidecarSet", "", template());
    sidecars["spec"]["selector"] = json!({"matchLabels": {"app": "shop"}});

    assert_left_as_written(sidecars);
}

#[test]
fn a_workload_without_a_template_is_warned_of_until_it_selects_fake_nodes() {
    for mut driver in [json!({"image": "spark"}), json!({"containers": [{"image": "spark"}]})] {
        let warnings = assert_left_as_written(custom("Application", "/spec/driver", driver.clone()));
        assert!(warnings[0].contains("may land on real nodes"), "{warnings:?}");

        driver["nodeSelector"] = json!({FAKE_NODE_KEY: FAKE});
        let warnings = assert_left_as_written(custom("Application", "/spec/driver", driver));
        assert!(warnings.is_empty(), "{warnings:?}");
    }
}

#[test]
fn a_node_is_excluded_from_load_balancers_only_beside_real_nodes() {
    let mut node = json!({"apiVersion": "v1", "kind": "Node"});
    let beside_real_nodes = stamp_beside_real_nodes(node.clone()).object;
    Stamp::default().apply(node.as_object_mut().unwrap()).unwrap();

    assert_eq!(beside_real_nodes["metadata"]["labels"][NO_LOAD_BALANCERS_LABEL], "true");
    assert_eq!(node["metadata"]["labels"][NO_LOAD_BALANCERS_LABEL], Value::Null);
}

#[test]
fn a_pod_range_beside_real_nodes_is_kept_and_warned_of() {
    for spec in [json!({"podCIDR": "10.0.0.0/24"}), json!({"podCIDRs": ["10.0.0.0/24"]})] {
        let Stamped { mut object, warnings } =
            stamp_beside_real_nodes(object_with("v1", "Node", "/spec", spec.clone()));

        object["spec"].as_object_mut().unwrap().remove("taints");
        assert_eq!(object["spec"], spec);
        assert!(warnings[0].contains("--cluster-cidr"), "{warnings:?}");
    }
}
