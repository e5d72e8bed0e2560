//! The objects that the built-in kinds make, and the parameters that they refuse.

use serde_json::{Value, json};

use crate::{
    error::Result,
    names::{FAKE_NODE_KEY, GROUP_LABEL, RUN_LABEL},
    template::{Blueprint, Catalog, Edit, GroupName, Kind, Stamp},
};

/// The first two members of a group named `web`.
fn render(kind: &str, stamp: Stamp, parameters: Value) -> Result<Vec<Value>> {
    let kind = Catalog::builtin().kind(kind)?;
    let parameters = kind.parameters(&[Edit::Merge(parameters)])?;
    let mut blueprint = Blueprint::new(kind, GroupName::parse("web"), &parameters)?;
    blueprint.stamp = stamp;

    let mut members = Vec::new();
    for serial in 0..2 {
        let body = blueprint.render(serial, &parameters)?;
        members.push(serde_json::from_slice(&body).unwrap());
    }
    Ok(members)
}

fn second_node(parameters: Value) -> Value {
    render("node", Stamp::default(), parameters).unwrap().remove(1)
}

fn beside_a_real_node() -> Stamp {
    let mut stamp = Stamp::default();
    stamp.keep_apart_from(["metal".to_owned()].into(), drop);
    stamp
}

#[test]
fn a_workloads_pods_keep_a_label_that_the_selector_uses_too() {
    let labels = json!({"app.kubernetes.io/instance": "shop"});
    let deployments = render("deployment", Stamp::default(), json!({"labels": labels})).unwrap();

    let spec = &deployments[0]["spec"];
    let expected = json!({"app.kubernetes.io/instance": "shop", "app.kubernetes.io/component": "deployment"});
    assert_eq!(spec["selector"]["matchLabels"], expected);
    assert_eq!(spec["template"]["metadata"]["labels"], expected);
}

#[test]
fn a_pod_gets_its_name_labels_and_resources() {
    let parameters = json!({
        "labels": {"a": "yes", "b": "0644"}, "requests": {"cpu": "100m"}, "spec": {"priorityClassName": "x"},
    });
    let pods = render("pod", Stamp { run_id: Some("r1".into()), ..Stamp::default() }, parameters).unwrap();

    let labels = json!({"a": "yes", "b": "0644", GROUP_LABEL: "web", RUN_LABEL: "r1"});
    let container = json!({"name": "container-0", "image": "busybox", "resources": {"requests": {"cpu": "100m"}}});
    let expected = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web-000001", "labels": labels},
        "spec": {"containers": [container], "priorityClassName": "x"},
    });
    assert_eq!(pods[1], expected);
}

#[test]
fn nodes_get_addresses_of_their_own() {
    let node = second_node(json!({"podCIDRs": ["10.0.0.1/24", "fd00::/64"], "nodeIPs": ["192.0.2.1"]}));
    assert_eq!(node["spec"], json!({"podCIDR": "10.0.1.0/24", "podCIDRs": ["10.0.1.0/24", "fd00:0:0:1::/64"]}));
    assert_eq!(node["status"]["addresses"], json!([{"type": "InternalIP", "address": "192.0.2.2"}]));
}

#[test]
fn a_nodes_spec_is_merged_over_the_generated_one() {
    let node = second_node(json!({"spec": {"providerID": "fake://n"}}));
    assert_eq!(node["spec"], json!({"podCIDR": "10.0.1.0/24", "podCIDRs": ["10.0.1.0/24"], "providerID": "fake://n"}));

    let node = second_node(json!({"spec": {"podCIDR": "10.9.0.0/24"}}));
    assert_eq!(node["spec"], json!({"podCIDR": "10.9.0.0/24", "podCIDRs": ["10.9.0.0/24"]}));
}

#[test]
fn a_nodes_capacity_defaults_to_what_is_allocatable() {
    let node = second_node(json!({"capacity": {"cpu": 64}}));
    assert_eq!(node["status"]["capacity"], json!({"cpu": 64, "memory": "256Gi", "pods": 110}));
}

#[test]
fn a_nodes_hostname_label_is_its_name() {
    let node = second_node(json!({}));
    assert_eq!(node["metadata"]["labels"]["kubernetes.io/hostname"], "web-000001");
}

#[test]
fn beside_real_nodes_fake_ones_are_tainted_and_pods_select_them() {
    let node = render("node", beside_a_real_node(), json!({})).unwrap().remove(0);
    let pod = render("pod", beside_a_real_node(), json!({})).unwrap().remove(0);

    assert_eq!(node["spec"]["taints"][0]["key"], pod["spec"]["tolerations"][0]["key"]);
    assert_eq!(node["metadata"]["labels"][FAKE_NODE_KEY], pod["spec"]["nodeSelector"][FAKE_NODE_KEY]);
    assert_eq!(pod["spec"]["nodeSelector"][FAKE_NODE_KEY], "fake");
}

#[test]
fn a_node_kind_of_the_users_own_is_not_adapted_to_real_nodes() {
    let mut catalog = Catalog::builtin();
    catalog.add([Kind::from_jinja("node", "node.j2", "kind: Node").unwrap()]);

    catalog.adapt_to_real_nodes();
    assert_eq!(catalog.kind("node").unwrap().source, "kind: Node");
}

#[test]
fn a_pod_that_names_a_real_node_is_refused() {
    let error = render("pod", beside_a_real_node(), json!({"nodeName": "metal"})).unwrap_err().to_string();
    assert!(error.contains("is a real node"), "{error}");
}

#[test]
fn wrong_parameters_are_named() {
    let cases = [
        ("pod", json!({"request": {}}), "did you mean \"requests\""),
        ("pod", json!({"hostNetwork": "yes"}), "\"hostNetwork\": must be a boolean"),
        ("pod", json!({"requests": {"memory": "1GB"}}), "not a quantity"),
        ("pod", json!({"labels": {"tier": 1}}), "label \"tier\" must be a string"),
        ("pod", json!({"labels": {"tier": "a b"}}), "label \"tier\" is \"a b\""),
        ("node", json!({"podCIDR": "10.0.0.0"}), "not a CIDR"),
        ("configmap", json!({"data": {"port": 80}}), "\"port\" must be a string"),
    ];
    for (kind, parameters, fault) in cases {
        let error = render(kind, Stamp::default(), parameters.clone()).unwrap_err().to_string();
        assert!(error.contains(fault), "{kind} with {parameters}: {error}");
    }
}
