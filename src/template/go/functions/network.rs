//! The functions by which a Stage's template learns the addresses of nodes and pods.

use std::net::IpAddr;

use super::{Function, Library, Outcome, Val, function};
use crate::template::Network;

pub(super) const FUNCTIONS: &[Function] = &[
    function("NodeName", 0..=0, |library, _| Ok(network(library)?.node_name().into())),
    // No fake node serves the kubelet's API, and a server that was told of a port would dial it.
    function("NodePort", 0..=0, |_, _| Ok(Val::Int(0))),
    function("NodeIP", 0..=0, |library, _| {
        let network = network(library)?;
        Ok(first(&network.addresses_of_node(network.node_name())))
    }),
    function("NodeIPWith", 1..=1, |library, args| Ok(first(&network(library)?.addresses_of_node(&args[0].text()?)))),
    function("NodeIPsWith", 1..=1, |library, args| Ok(all(&network(library)?.addresses_of_node(&args[0].text()?)))),
    // The arguments repeat the pod's node, `hostNetwork`, uid, name and namespace.
    function("PodIP", 0..=0, |library, _| Ok(first(&network(library)?.addresses_of_pod()))),
    function("PodIPWith", 5..=5, |library, _| Ok(first(&network(library)?.addresses_of_pod()))),
    function("PodIPsWith", 5..=5, |library, _| Ok(all(&network(library)?.addresses_of_pod()))),
];

fn network<'a>(library: &Library<'a>) -> Outcome<&'a dyn Network> {
    library.network.ok_or_else(|| "only a Stage's template can call it".to_owned())
}

fn first(addresses: &[IpAddr]) -> Val {
    addresses.first().map(IpAddr::to_string).unwrap_or_default().into()
}

fn all(addresses: &[IpAddr]) -> Val {
    addresses.iter().map(IpAddr::to_string).collect()
}
