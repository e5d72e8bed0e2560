//! The rules of Services.

use std::{
    collections::HashSet,
    net::Ipv4Addr,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use super::{PLAIN, Rules, pod_spec::validate_port_number};
use crate::{
    apiserver::{
        json::{Lenient, Value, is_zero, json},
        registry::Registry,
        status::{Faults, Outcome, Status},
        store::{Object, key_of},
    },
    names,
};

/// Cluster IPs come from 10.96.0.0/12.
const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 0);
const ADDRESSES: u32 = 1 << 20;
/// After this many random addresses that are all taken, the range counts as full.
const ADDRESS_ATTEMPTS: usize = 1000;
const NODE_PORTS: Range<u64> = 30_000..32_768;

pub(in crate::apiserver) const SERVICE: Rules = Rules {
    is_valid_name: |name| names::is_dns_label(name) && !name.starts_with(|c: char| c.is_ascii_digit()),
    fields: &["spec.clusterIP", "spec.type"],
    default,
    on_create: allocate,
    on_update,
    validate,
    is_created_by_put: true,
    returns_deleted: true,
    is_in_all: true,
    ..PLAIN
};

/// Such a Service is only a DNS alias, and has no address.
fn is_external_name(spec: &Value) -> bool {
    spec["type"] == "ExternalName"
}

fn has_node_ports(spec: &Value) -> bool {
    matches!(spec["type"].text(), "NodePort" | "LoadBalancer")
}

fn is_load_balancer(spec: &Value) -> bool {
    spec["type"] == "LoadBalancer"
}

fn is_reached_from_outside(spec: &Value) -> bool {
    has_node_ports(spec) || (spec["type"] == "ClusterIP" && spec["externalIPs"].is_array())
}

fn has_health_check(spec: &Value) -> bool {
    is_load_balancer(spec) && spec["externalTrafficPolicy"] == "Local"
}

/// The fields that only some Services have, by the test for such a Service.
const DEPENDENT_FIELDS: [DependentFields; 4] = [
    DependentFields {
        apply: |spec| !is_external_name(spec),
        names: &["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy", "internalTrafficPolicy"],
    },
    DependentFields { apply: is_reached_from_outside, names: &["externalTrafficPolicy"] },
    DependentFields { apply: is_load_balancer, names: &["allocateLoadBalancerNodePorts"] },
    DependentFields { apply: has_health_check, names: &["healthCheckNodePort"] },
];

struct DependentFields {
    apply: fn(&Value) -> bool,
    names: &'static [&'static str],
}

fn default(service: &mut Value) {
    let spec = service.child("spec");
    for port in spec.items_mut("ports") {
        // A typed Go client sends 0 for a target port that is not set.
        if is_zero(&port["targetPort"]) {
            port.set("targetPort", port["port"].clone());
        }
    }

    match spec["sessionAffinity"].text() {
        "None" => drop(spec.remove("sessionAffinityConfig")),
        "ClientIP" => spec.child("sessionAffinityConfig").child("clientIP").set_default("timeoutSeconds", 3 * 3600),
        _ => {}
    }

    if !is_external_name(spec) {
        spec.set_default("internalTrafficPolicy", "Cluster");
    }
    if is_reached_from_outside(spec) {
        spec.set_default("externalTrafficPolicy", "Cluster");
    }
    if is_load_balancer(spec) {
        spec.set_default("allocateLoadBalancerNodePorts", true);
        default_ingress_modes(service);
    }
}

fn default_ingress_modes(service: &mut Value) {
    for ingress in service.child("status").child("loadBalancer").items_mut("ingress") {
        if ingress["ip"].is_string() {
            ingress.set_default("ipMode", "VIP");
        }
    }
}

/// Gives a Service the address and the node ports that it has not chosen itself.
fn allocate(service: &mut Value, registry: &Registry) -> Outcome<()> {
    let metadata = &service["metadata"];
    let name = metadata["name"].text().to_owned();
    let key = key_of(metadata["namespace"].text(), &name);

    let spec = service.child("spec");
    if is_external_name(spec) {
        return Ok(());
    }

    let others = registry.builtin("v1", "services").collection.select("", |other| *other.key != key).objects;
    let taken_ports = if has_node_ports(spec) { node_ports_of(&others) } else { HashSet::new() };
    check_choices(spec, &others, &taken_ports).verdict("", "Service", &name)?;

    if spec["clusterIP"].is_null() {
        spec.set("clusterIP", free_address(&others)?);
    }
    spec.set_default("clusterIPs", json!([spec["clusterIP"]]));

    // Such a Service has only the endpoints that someone gives it, which may be of either family.
    if spec["clusterIP"] == "None" && spec["selector"].is_null() {
        spec.set_default("ipFamilyPolicy", "RequireDualStack");
        if spec["ipFamilyPolicy"] != "SingleStack" {
            spec.set_default("ipFamilies", json!(["IPv4", "IPv6"]));
        }
    }
    spec.set_default("ipFamilies", json!(["IPv4"]));
    spec.set_default("ipFamilyPolicy", "SingleStack");

    if has_node_ports(spec) {
        allocate_node_ports(spec, taken_ports)?;
    }
    Ok(())
}

/// Checks the address and the node ports that a Service has chosen itself.
fn check_choices(spec: &Value, others: &[Arc<Object>], taken_ports: &HashSet<u64>) -> Faults {
    let mut faults = Faults::default();

    match spec["clusterIP"].text() {
        "" if spec["clusterIPs"].is_array() => {
            faults.invalid(
                "spec.clusterIPs",
                spec["clusterIPs"].clone(),
                "must be empty when `clusterIP` is not specified",
            );
        }
        "" | "None" => {}
        address if others.iter().any(|other| other.field("spec.clusterIP") == address) => {
            faults.invalid("spec.clusterIPs", address, "provided IP is already allocated");
        }
        _ => {}
    }

    for (index, port) in spec["ports"].items().iter().enumerate() {
        if let Some(number) = port["nodePort"].as_u64().filter(|number| taken_ports.contains(number)) {
            faults.invalid(format_args!("spec.ports[{index}].nodePort"), number, "provided port is already allocated");
        }
    }
    faults
}

fn free_address(services: &[Arc<Object>]) -> Outcome<String> {
    let taken: HashSet<&str> = services.iter().map(|service| service.field("spec.clusterIP")).collect();

    for _ in 0..ADDRESS_ATTEMPTS {
        // This skips the network's address, the API server's own and the broadcast address.
        let offset = rand::random_range(2..ADDRESSES - 1);
        let address = Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + offset).to_string();
        if !taken.contains(address.as_str()) {
            return Ok(address);
        }
    }
    Err(range_is_full())
}

fn node_ports_of(services: &[Arc<Object>]) -> HashSet<u64> {
    let mut taken = HashSet::new();
    for service in services.iter().filter(|service| service.field("spec.type") != "ClusterIP") {
        taken.extend(node_ports(&service.value()["spec"]));
    }
    taken
}

/// Goes round the range, so that Services which are not stored yet do not all get the same free port.
fn next_node_port() -> u64 {
    static HANDED_OUT: AtomicU64 = AtomicU64::new(0);
    NODE_PORTS.start + HANDED_OUT.fetch_add(1, Ordering::Relaxed) % (NODE_PORTS.end - NODE_PORTS.start)
}

fn allocate_node_ports(spec: &mut Value, mut taken: HashSet<u64>) -> Outcome<()> {
    taken.extend(node_ports(spec));

    let mut free = NODE_PORTS.map(|_| next_node_port()).filter(|port| !taken.contains(port));
    let is_declined = is_load_balancer(spec) && spec["allocateLoadBalancerNodePorts"] == false;
    for port in spec.items_mut("ports") {
        if port["nodePort"].is_null() && !is_declined {
            port.set("nodePort", free.next().ok_or_else(range_is_full)?);
        }
    }

    if has_health_check(spec) && spec["healthCheckNodePort"].is_null() {
        spec.set("healthCheckNodePort", free.next().ok_or_else(range_is_full)?);
    }
    Ok(())
}

fn node_ports(spec: &Value) -> impl Iterator<Item = u64> {
    let of_ports = spec["ports"].items().iter().filter_map(|port| port["nodePort"].as_u64());
    of_ports.chain(spec["healthCheckNodePort"].as_u64())
}

fn range_is_full() -> Status {
    Status::internal("failed to allocate a service address or port: range is full")
}

/// An update keeps what was allocated even if it leaves that out, and loses what its new type has no use for.
fn on_update(service: &mut Value, old: &Value, registry: &Registry) -> Outcome<()> {
    if is_load_balancer(&old["spec"]) && !is_load_balancer(&service["spec"]) {
        service.child("status").set("loadBalancer", json!({}));
    }

    let spec = service.child("spec");
    let old = &old["spec"];

    for DependentFields { apply, names } in DEPENDENT_FIELDS {
        for name in names {
            if apply(spec) {
                spec.set_default(name, old[name].clone());
            } else if spec[name] == old[name] {
                spec.remove(name);
            }
        }
    }
    keep_node_ports(spec, old);

    if spec == old { Ok(()) } else { allocate(service, registry) }
}

fn keep_node_ports(spec: &mut Value, old: &Value) {
    let is_wanted = has_node_ports(spec);
    let chosen: Vec<u64> = node_ports(spec).collect();

    for port in spec.items_mut("ports") {
        let old_port = old["ports"].items().iter().find(|old_port| old_port["name"] == port["name"]);
        let Some(number) = old_port.and_then(|old_port| old_port["nodePort"].as_u64()) else { continue };

        if is_wanted && !chosen.contains(&number) {
            port.set_default("nodePort", number);
        } else if !is_wanted && port["nodePort"].as_u64() == Some(number) {
            port.remove("nodePort");
        }
    }
}

fn validate(service: &Value, old: Option<&Value>, faults: &mut Faults) {
    let spec = &service["spec"];

    let types = ["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"].map(Value::from);
    if !types.contains(&spec["type"]) {
        faults.unsupported("spec.type", &spec["type"], &types);
    }

    validate_ports(spec, faults);

    let Some(old) = old else { return };
    let has_new_address = old["spec"].get("clusterIP").is_some_and(|before| *before != spec["clusterIP"]);
    if has_new_address && !is_external_name(spec) {
        faults.invalid("spec.clusterIPs[0]", spec["clusterIP"].clone(), "may not change once set");
    }
}

fn validate_ports(spec: &Value, faults: &mut Faults) {
    let ports = spec["ports"].items();
    let is_headless = spec["clusterIP"] == "None";
    if ports.is_empty() && !is_headless && !is_external_name(spec) {
        faults.required("spec.ports");
    }

    for (index, port) in ports.iter().enumerate() {
        if ports.len() > 1 && port["name"].is_null() {
            faults.required(format_args!("spec.ports[{index}].name"));
        }
        validate_port_number(&port["port"], format_args!("spec.ports[{index}].port"), faults);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::apiserver::rules::fixtures::{
        assert_creates, assert_updates, created, defaulted, faulty_fields, updated,
    };

    fn service() -> Value {
        json!({"spec": {"type": "ClusterIP", "ports": [{"port": 80}]}})
    }

    #[test]
    fn the_target_port_defaults_to_the_port() {
        for port in [json!({"port": 80}), json!({"port": 80, "targetPort": 0}), json!({"port": 80, "targetPort": ""})] {
            let service = defaulted(&SERVICE, json!({"spec": {"ports": [port]}}));
            assert_eq!(service["spec"]["ports"][0]["targetPort"], 80, "{port}");
        }
    }

    #[test]
    fn a_new_service_gets_an_address_in_the_range() {
        let spec = created(&SERVICE, service())["spec"].take();
        let address: Ipv4Addr = spec["clusterIP"].text().parse().unwrap();

        assert!("10.96.0.0/12".parse::<ipnet::Ipv4Net>().unwrap().contains(&address), "{address}");
        assert_eq!(spec["clusterIPs"], json!([address]));
    }

    #[test]
    fn an_external_name_gets_nothing() {
        let alias = json!({"spec": {"type": "ExternalName"}});
        assert_eq!(created(&SERVICE, alias.clone()), alias);
    }

    #[test]
    fn services_that_are_not_stored_yet_get_different_node_ports() {
        let service = json!({"spec": {"type": "NodePort", "ports": [{"port": 1}, {"port": 2}]}});
        let both = [created(&SERVICE, service.clone()), created(&SERVICE, service)];

        let ports: HashSet<u64> = both.iter().flat_map(|service| node_ports(&service["spec"])).collect();
        assert_eq!(ports.len(), 4);
    }

    #[test]
    fn a_node_port_that_another_service_has_is_refused() {
        let spec = json!({"ports": [{"nodePort": 30_001}, {"nodePort": 30_000}]});
        let fields = faulty_fields(|faults| *faults = check_choices(&spec, &[], &HashSet::from([30_000])));
        assert_eq!(fields, ["spec.ports[1].nodePort"]);
    }

    #[test]
    fn an_update_without_an_address_keeps_the_old_one() {
        let old = created(&SERVICE, service());
        assert_eq!(updated(&SERVICE, &old, service()), old);
    }

    #[test]
    fn node_ports_come_and_go_with_the_type() {
        let of_type = |name: &str| json!({"spec": {"type": name, "ports": [{"port": 80}]}});
        let inner = created(&SERVICE, of_type("ClusterIP"));

        let outer = updated(&SERVICE, &inner, of_type("NodePort"));
        assert_eq!(node_ports(&outer["spec"]).count(), 1);
        assert_eq!(updated(&SERVICE, &outer, of_type("NodePort")), outer);

        let mut changed = outer.clone();
        changed["spec"]["type"] = "ClusterIP".into();
        assert_eq!(updated(&SERVICE, &outer, changed), inner);
    }

    #[test]
    fn each_broken_rule_names_its_field() {
        let cases = json!([
            {"patch": {"spec": {"clusterIP": "None", "ports": null}}},
            {"patch": {"spec": {"ports": null}}, "fault": "spec.ports"},
            {"patch": {"spec": {"type": "Other"}}, "fault": "spec.type"},
            {"patch": {"spec": {"ports": [{"port": 0}]}}, "fault": "spec.ports[0].port"},
            {"patch": {"spec": {"ports": [{"port": 1, "name": "a"}, {"port": 2}]}}, "fault": "spec.ports[1].name"},
        ]);
        assert_creates(&SERVICE, &service(), cases);
    }

    #[test]
    fn the_address_goes_only_with_a_change_to_an_external_name() {
        let cases = json!([
            {"patch": {"spec": {"type": "ExternalName", "clusterIP": null}}},
            {"patch": {"spec": {"clusterIP": "10.0.0.1"}}, "fault": "spec.clusterIPs[0]"},
        ]);
        assert_updates(&SERVICE, &created(&SERVICE, service()), cases);
    }
}
