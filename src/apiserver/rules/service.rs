//! The rules of Services.

use std::{collections::HashSet, net::Ipv4Addr};

use serde_json::{Value, json};

use super::{PLAIN, Rules};
use crate::{
    apiserver::{
        json::Lenient,
        registry::Registry,
        status::{Faults, Outcome, Status},
    },
    names,
};

const FIRST_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 96, 0, 0);
const ADDRESSES: u32 = 1 << 20;
const ALLOCATED: [&str; 4] = ["clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy"];

pub(in crate::apiserver) const SERVICE: Rules = Rules {
    is_valid_name: |name| names::is_dns_label(name) && !name.starts_with(|c: char| c.is_ascii_digit()),
    fields: &["spec.clusterIP", "spec.type"],
    default: |service| {
        let spec = service.child("spec");
        for port in spec.items_mut("ports") {
            port.set_default("targetPort", port["port"].clone());
        }
        spec.set_default("internalTrafficPolicy", (spec["type"] != "ExternalName").then_some("Cluster"));
        spec.set_default("externalTrafficPolicy", has_node_ports(spec).then_some("Cluster"));
    },
    on_create: allocate,
    on_update: |service, old| {
        let spec = service.child("spec");
        for field in ALLOCATED.into_iter().filter(|_| spec["type"] != "ExternalName").collect::<Vec<_>>() {
            spec.set_default(field, old["spec"][field].clone());
        }
    },
    validate,
    is_created_by_put: true,
    returns_deleted: true,
    is_in_all: true,
    ..PLAIN
};

fn has_node_ports(spec: &Value) -> bool {
    matches!(spec["type"].text(), "NodePort" | "LoadBalancer")
}

fn allocate(service: &mut Value, registry: &Registry) -> Outcome<()> {
    let spec = service.child("spec");
    if spec["type"] == "ExternalName" {
        return Ok(());
    }
    let (others, _) = registry.builtin("v1", "services").collection.all("", |_| true);
    let taken: HashSet<&str> = others.iter().map(|other| other.field("spec.clusterIP")).collect();
    let mut addresses = std::iter::repeat_with(|| {
        Ipv4Addr::from_bits(FIRST_ADDRESS.to_bits() + rand::random_range(2..ADDRESSES - 1)).to_string()
    });
    let full = || Status::internal("failed to allocate a service address or port: range is full");
    spec.set_default(
        "clusterIP",
        addresses.by_ref().take(1000).find(|address| !taken.contains(address.as_str())).ok_or_else(full)?,
    );
    for (field, default) in
        ALLOCATED[1..].iter().zip([json!([spec["clusterIP"]]), json!(["IPv4"]), json!("SingleStack")])
    {
        spec.set_default(field, default);
    }
    if has_node_ports(spec) {
        let ports_of = |spec: &Value| {
            spec["ports"].items().iter().filter_map(|port| port["nodePort"].as_u64()).collect::<Vec<_>>()
        };
        let taken: HashSet<u64> =
            others.iter().flat_map(|other| ports_of(&other.value()["spec"])).chain(ports_of(spec)).collect();
        let mut free = (30_000..32_768).filter(|port| !taken.contains(port));
        for port in spec.items_mut("ports").iter_mut().filter(|port| port["nodePort"].is_null()) {
            port.set("nodePort", free.next().ok_or_else(full)?);
        }
    }
    Ok(())
}

fn validate(service: &Value, old: Option<&Value>, faults: &mut Faults) {
    let (spec, types) = (&service["spec"], ["ClusterIP", "ExternalName", "LoadBalancer", "NodePort"].map(Value::from));
    if !types.contains(&spec["type"]) {
        faults.unsupported("spec.type", &spec["type"], &types);
    }
    let ports = spec["ports"].items();
    if ports.is_empty() && spec["clusterIP"] != "None" && spec["type"] != "ExternalName" {
        faults.required("spec.ports");
    }
    for (index, port) in ports.iter().enumerate() {
        if ports.len() > 1 && port["name"].is_null() {
            faults.required(format_args!("spec.ports[{index}].name"));
        }
        if !(1..=65535).contains(&port["port"].as_i64().unwrap_or(0)) {
            faults.invalid(
                format_args!("spec.ports[{index}].port"),
                port["port"].clone(),
                "must be between 1 and 65535, inclusive",
            );
        }
    }
    if old
        .and_then(|old| old["spec"].get("clusterIP"))
        .is_some_and(|before| spec["type"] != "ExternalName" && *before != spec["clusterIP"])
    {
        faults.invalid("spec.clusterIPs[0]", spec["clusterIP"].clone(), "may not change once set");
    }
}
