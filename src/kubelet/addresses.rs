//! Addresses for the pods of a node. They are data only: nothing ever dials them.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr},
};

use ipnet::{IpNet, Ipv4Net};

use crate::template::add_to_ip;

/// The network's own address and the gateway's.
const RESERVED: i64 = 2;

pub(super) struct Pool {
    range: IpNet,
    size: i64,
    cursor: i64,
    in_use: HashSet<IpAddr>,
}

impl Pool {
    pub fn new(range: IpNet) -> Self {
        let host_bits = (range.max_prefix_len() - range.prefix_len()).min(24);
        Self { range, size: ((1 << host_bits) - RESERVED - 1).max(0), cursor: 0, in_use: HashSet::new() }
    }

    /// For pods whose node has no range, or a full one.
    pub fn spare() -> Self {
        Self::new(Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10).into())
    }

    pub fn take(&mut self) -> Option<IpAddr> {
        while (self.in_use.len() as i64) < self.size {
            let address = add_to_ip(self.range.network(), RESERVED + self.cursor).ok()?;
            self.cursor = (self.cursor + 1) % self.size;
            if self.in_use.insert(address) {
                return Some(address);
            }
        }
        None
    }

    /// For a pod that had its address before this kubelet started.
    pub fn keep(&mut self, address: IpAddr) {
        if self.range.contains(&address) {
            self.in_use.insert(address);
        }
    }

    pub fn give_back(&mut self, address: IpAddr) {
        self.in_use.remove(&address);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_address_is_out_twice() {
        let mut pool = Pool::new("10.0.7.0/29".parse().unwrap());
        pool.keep("10.0.7.3".parse().unwrap());
        let taken: Vec<_> = std::iter::from_fn(|| pool.take()).collect();
        assert_eq!(
            taken.iter().map(ToString::to_string).collect::<Vec<_>>(),
            ["10.0.7.2", "10.0.7.4", "10.0.7.5", "10.0.7.6"]
        );
        pool.give_back(taken[1]);
        assert_eq!((pool.take(), pool.take()), (Some(taken[1]), None));
        assert_eq!(Pool::new("10.0.7.1/32".parse().unwrap()).take(), None);
    }
}
