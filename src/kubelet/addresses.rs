//! Addresses for the pods of a node. They are data only: nothing ever dials them.

use std::{
    collections::HashSet,
    net::{IpAddr, Ipv4Addr},
};

use ipnet::{IpNet, Ipv4Net};

use crate::template::add_to_ip;

/// The first addresses of a range are the network's own and the gateway's.
const RESERVED_AT_START: i64 = 2;
/// The last address of a range is for broadcasts.
const RESERVED_AT_END: i64 = 1;
/// Only the start of a larger range is used, so that an IPv6 range's size fits an integer.
const MAX_HOST_BITS: u8 = 24;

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

    /// The pool for pods whose node has no range, or a full one.
    pub fn spare() -> Self {
        Self::new(Ipv4Net::new_assert(Ipv4Addr::new(100, 64, 0, 0), 10).into())
    }

    /// Returns the next free address, or `None` if all are in use.
    pub fn take(&mut self) -> Option<IpAddr> {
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

    #[test]
    fn a_range_of_one_address_has_none_to_hand_out() {
        assert_eq!(pool("10.0.7.1/32").take(), None);
    }
}
