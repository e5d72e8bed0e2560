//! The addresses of fake nodes and their pods. They are data only: nothing ever dials them.
//!
//! Every address that a watch shows is held until its object goes, so none is handed out twice, even where the ranges
//! of nodes overlap.

use std::{
    collections::{HashMap, hash_map::Entry},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;

use super::{Detail, NodeDetail, State, TableId};
use crate::{api::Key, template::add_to_ip};

/// The first addresses of a range are the network's own and the gateway's.
const RESERVED_AT_START: i64 = 2;
/// The last address of a range is for broadcasts.
const RESERVED_AT_END: i64 = 1;
/// Only the start of a larger range is used, so that an IPv6 range's size fits an integer.
const MAX_HOST_BITS: u8 = 24;

/// This range is for pods whose node has no range, or a full one.
const SPARE: IpNet = IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(100, 64, 0, 0)), 10);
/// RFC 2544 sets this range aside for benchmarks. Real clusters have pods in the private ranges, in [`SPARE`] and in
/// 240.0.0.0/4, and kube-apiserver refuses loopback and link-local addresses as endpoints.
const UNROUTED_V4: IpNet = IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(198, 18, 0, 0)), 15);
/// RFC 5180 sets this range aside for benchmarks.
const UNROUTED_V6: IpNet = IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0x2001, 2, 0, 0, 0, 0, 0, 0)), 48);
/// Nodes use the upper half of [`UNROUTED_V4`], which pods reach last.
const OF_NODES: IpNet = IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(198, 19, 0, 0)), 16);

#[derive(Default)]
pub(super) struct Network {
    /// How many objects have each address. A pod on the host's network shares its node's.
    holders: HashMap<IpAddr, u32>,
    cursors: HashMap<IpNet, Cursor>,
    /// How many addresses have become free so far.
    freed: u64,
    /// A real network may route a node's ranges, so they say only which address families its pods have.
    is_beside_real_nodes: bool,
}

/// Where the search for a free address in one range goes on.
#[derive(Default)]
struct Cursor {
    next: i64,
    /// The count of freed addresses at which the range was found full. Until that changes, a search is of no use.
    full_at: Option<u64>,
}

impl State {
    /// From now on, pods get only addresses that no network routes.
    pub fn avoid_routed_addresses(&mut self) {
        self.network.is_beside_real_nodes = true;
    }

    /// A node's first address of each family. A node that reports none is given one, unless all are in use.
    pub fn addresses_of_node(&mut self, nodes: TableId, key: &Key) -> Vec<IpAddr> {
        let Some(node) = self.node_detail(nodes, key) else { return Vec::new() };
        if let Some(first) = node.addresses.first() {
            let of_other_family = node.addresses.iter().find(|other| other.is_ipv4() != first.is_ipv4());
            return [first].into_iter().chain(of_other_family).copied().collect();
        }

        self.assign(nodes, key, |network| network.take(OF_NODES).into_iter().collect())
    }

    /// The addresses of a bound pod, which stay the same once it has them. The result is empty if all are in use.
    pub fn addresses_of_pod(&mut self, pods: TableId, nodes: TableId, key: &Key) -> Vec<IpAddr> {
        let Some(Detail::Pod(pod)) = self.object(pods, key).map(|pod| &pod.detail) else { return Vec::new() };
        let Some(node) = pod.node.clone() else { return Vec::new() };

        if pod.spec.host_network {
            let of_host = self.addresses_of_node(nodes, &node);
            if of_host.iter().all(|address| self.network.allows(*address)) {
                return of_host;
            }
        }

        let ranges = self.node_detail(nodes, &node).map(|node| node.pod_ranges.clone()).unwrap_or_default();
        self.assign(pods, key, |network| network.take_for_pod(&ranges))
    }

    fn node_detail(&self, nodes: TableId, key: &Key) -> Option<&NodeDetail> {
        if let Detail::Node(node) = &self.object(nodes, key)?.detail { Some(node) } else { None }
    }

    /// The addresses that an object holds. If it has none yet, it gets those of `take`.
    fn assign(&mut self, table: TableId, key: &Key, take: impl FnOnce(&mut Network) -> Vec<IpAddr>) -> Vec<IpAddr> {
        self.tables[table].update(key, |record| {
            if record.addresses.is_empty() {
                record.addresses = take(&mut self.network).into();
            }
            record.addresses.to_vec()
        })
    }
}

impl Network {
    /// Notes one more holder of each address.
    pub fn hold(&mut self, addresses: &[IpAddr]) {
        for address in addresses {
            *self.holders.entry(*address).or_default() += 1;
        }
    }

    /// Takes back a [`Network::hold`], or what was handed out.
    pub fn release(&mut self, addresses: &[IpAddr]) {
        for address in addresses {
            let Entry::Occupied(mut holders) = self.holders.entry(*address) else { continue };
            *holders.get_mut() -= 1;
            if *holders.get() == 0 {
                holders.remove();
                self.freed += 1;
            }
        }
    }

    /// Drops the cursors of a node that has gone, so that churn does not pile them up.
    pub fn forget_ranges(&mut self, ranges: &[IpNet]) {
        for range in ranges {
            self.cursors.remove(range);
        }
    }

    /// Whether a pod may have its node's address. Beside real nodes, that could be the address of a real host.
    fn allows(&self, address: IpAddr) -> bool {
        !self.is_beside_real_nodes || UNROUTED_V4.contains(&address) || UNROUTED_V6.contains(&address)
    }

    /// Takes one address for each of a node's ranges, or else a spare one.
    fn take_for_pod(&mut self, node_ranges: &[IpNet]) -> Vec<IpAddr> {
        let mut addresses = Vec::with_capacity(node_ranges.len().max(1));
        for node_range in node_ranges {
            let range = match node_range {
                _ if !self.is_beside_real_nodes => *node_range,
                IpNet::V4(_) => UNROUTED_V4,
                IpNet::V6(_) => UNROUTED_V6,
            };
            addresses.extend(self.take(range));
        }

        if addresses.is_empty() {
            addresses.extend(self.take(if self.is_beside_real_nodes { UNROUTED_V4 } else { SPARE }));
        }
        addresses
    }

    /// Takes the next free address of a range, or returns `None` if all are in use.
    fn take(&mut self, range: IpNet) -> Option<IpAddr> {
        let cursor = self.cursors.entry(range).or_default();
        if cursor.full_at == Some(self.freed) {
            return None;
        }

        let host_bits = (range.max_prefix_len() - range.prefix_len()).min(MAX_HOST_BITS);
        let size = (1 << host_bits) - RESERVED_AT_START - RESERVED_AT_END;
        for _ in 0..size {
            let address = add_to_ip(range.network(), RESERVED_AT_START + cursor.next).ok()?;
            cursor.next = (cursor.next + 1) % size;

            if let Entry::Vacant(free) = self.holders.entry(address) {
                free.insert(1);
                return Some(address);
            }
        }

        cursor.full_at = Some(self.freed);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take_all(network: &mut Network, range: &str) -> Vec<String> {
        let taken = std::iter::from_fn(|| network.take(range.parse().unwrap()));
        taken.map(|address| address.to_string()).collect()
    }

    #[test]
    fn reserved_and_held_addresses_are_not_handed_out() {
        let mut network = Network::default();
        network.hold(&["10.0.7.3".parse().unwrap()]);

        assert_eq!(take_all(&mut network, "10.0.7.0/29"), ["10.0.7.2", "10.0.7.4", "10.0.7.5", "10.0.7.6"]);
    }

    #[test]
    fn an_address_is_handed_out_again_once_its_last_holder_has_released_it() {
        let mut network = Network::default();
        let shared = [take_all(&mut network, "10.0.7.0/29")[1].parse().unwrap()];
        network.hold(&shared);

        network.release(&shared);
        assert!(take_all(&mut network, "10.0.7.0/29").is_empty());
        network.release(&shared);
        assert_eq!(take_all(&mut network, "10.0.7.0/29"), ["10.0.7.3"]);
    }

    #[test]
    fn ranges_that_overlap_share_no_address() {
        let mut network = Network::default();

        assert_eq!(take_all(&mut network, "10.0.7.1/30"), ["10.0.7.2"]);
        assert_eq!(take_all(&mut network, "10.0.7.0/29"), ["10.0.7.3", "10.0.7.4", "10.0.7.5", "10.0.7.6"]);
    }

    /// The addresses of the first pod on a node with these ranges.
    fn first_addresses(is_beside_real_nodes: bool, ranges: &[&str]) -> Vec<String> {
        let ranges: Vec<_> = ranges.iter().map(|range| range.parse().unwrap()).collect();
        let taken = Network { is_beside_real_nodes, ..Network::default() }.take_for_pod(&ranges);
        taken.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_pod_has_addresses_from_its_nodes_ranges_or_else_a_spare_one() {
        assert_eq!(first_addresses(false, &["10.0.7.0/24", "fd00::/64"]), ["10.0.7.2", "fd00::2"]);
        assert_eq!(first_addresses(false, &["10.0.7.1/32"]), ["100.64.0.2"]);
        assert_eq!(first_addresses(false, &[]), ["100.64.0.2"]);
    }

    #[test]
    fn beside_real_nodes_a_nodes_ranges_decide_only_the_address_families() {
        assert_eq!(first_addresses(true, &[]), ["198.18.0.2"]);
        assert_eq!(first_addresses(true, &["10.244.1.0/24"]), ["198.18.0.2"]);
        assert_eq!(first_addresses(true, &["fd00::/64", "10.244.1.0/24"]), ["2001:2::2", "198.18.0.2"]);
    }
}
