//! Addresses for the pods of a node. They are data only: nothing ever dials them.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};

use ipnet::IpNet;

use crate::template::add_to_ip;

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

/// The addresses that belong to no node.
pub(super) struct SharedPools {
    ipv4: Pool,
    ipv6: Pool,
    /// A real network may route a node's ranges, so they say only which address families its pods have.
    replaces_node_ranges: bool,
}

impl SharedPools {
    pub fn new(is_beside_real_nodes: bool) -> Self {
        let ipv4 = if is_beside_real_nodes { UNROUTED_V4 } else { SPARE };
        Self { ipv4: Pool::new(ipv4), ipv6: Pool::new(UNROUTED_V6), replaces_node_ranges: is_beside_real_nodes }
    }

    /// Takes a pod's addresses: one for each of its node's ranges, or else a shared one. It is empty if all are in use.
    pub fn take(&mut self, node_pools: &mut [Pool]) -> Vec<IpAddr> {
        let mut addresses = Vec::with_capacity(node_pools.len().max(1));
        for node_pool in node_pools {
            let pool = match node_pool.range {
                _ if !self.replaces_node_ranges => node_pool,
                IpNet::V4(_) => &mut self.ipv4,
                IpNet::V6(_) => &mut self.ipv6,
            };
            addresses.extend(pool.take());
        }

        if addresses.is_empty() {
            addresses.extend(self.ipv4.take());
        }
        addresses
    }

    /// Whether a pod may have its node's address. Beside real nodes, that could be the address of a real host.
    pub fn allows(&self, address: IpAddr) -> bool {
        !self.replaces_node_ranges || UNROUTED_V4.contains(&address) || UNROUTED_V6.contains(&address)
    }

    pub fn keep(&mut self, address: IpAddr) {
        self.ipv4.keep(address);
        self.ipv6.keep(address);
    }

    pub fn give_back(&mut self, addresses: &[IpAddr]) {
        self.ipv4.give_back(addresses);
        self.ipv6.give_back(addresses);
    }
}

/// Hands out the addresses of one range in turn.
pub(super) struct Pool {
    range: IpNet,
    /// How many addresses can be handed out.
    size: i64,
    /// The index of the address to try next.
    cursor: i64,
    in_use: HashSet<IpAddr>,
}

impl Pool {
    pub fn new(range: IpNet) -> Self {
        let host_bits = (range.max_prefix_len() - range.prefix_len()).min(MAX_HOST_BITS);
        let usable = (1 << host_bits) - RESERVED_AT_START - RESERVED_AT_END;
        Self { range, size: usable.max(0), cursor: 0, in_use: HashSet::new() }
    }

    /// Returns the next free address, or `None` if all are in use.
    fn take(&mut self) -> Option<IpAddr> {
        while (self.in_use.len() as i64) < self.size {
            let address = add_to_ip(self.range.network(), RESERVED_AT_START + self.cursor).ok()?;
            self.cursor = (self.cursor + 1) % self.size;

            let was_free = self.in_use.insert(address);
            if was_free {
                return Some(address);
            }
        }
        None
    }

    /// Marks an address as in use, for a pod that had it before this kubelet started.
    pub fn keep(&mut self, address: IpAddr) {
        if self.range.contains(&address) {
            self.in_use.insert(address);
        }
    }

    /// Frees those of the addresses that came from this pool.
    pub fn give_back(&mut self, addresses: &[IpAddr]) {
        for address in addresses {
            self.in_use.remove(address);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(range: &str) -> Pool {
        Pool::new(range.parse().unwrap())
    }

    fn take_all(pool: &mut Pool) -> Vec<IpAddr> {
        std::iter::from_fn(|| pool.take()).collect()
    }

    #[test]
    fn reserved_and_kept_addresses_are_not_handed_out() {
        let mut pool = pool("10.0.7.0/29");
        pool.keep("10.0.7.3".parse().unwrap());

        let taken: Vec<_> = take_all(&mut pool).iter().map(ToString::to_string).collect();
        assert_eq!(taken, ["10.0.7.2", "10.0.7.4", "10.0.7.5", "10.0.7.6"]);
    }

    #[test]
    fn an_address_that_is_given_back_is_handed_out_once_more() {
        let mut pool = pool("10.0.7.0/29");
        let taken = take_all(&mut pool);

        pool.give_back(&[taken[1]]);
        assert_eq!(take_all(&mut pool), [taken[1]]);
    }

    /// The addresses of the first pod on a node with these ranges.
    fn first_addresses(is_beside_real_nodes: bool, ranges: &[&str]) -> Vec<String> {
        let mut node_pools: Vec<_> = ranges.iter().map(|range| pool(range)).collect();
        let taken = SharedPools::new(is_beside_real_nodes).take(&mut node_pools);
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

    #[test]
    fn a_range_of_one_address_has_none_to_hand_out() {
        assert_eq!(pool("10.0.7.1/32").take(), None);
    }
}
