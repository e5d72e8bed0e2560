//! Address arithmetic, and address ranges that no two nodes share.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use ipnet::IpNet;
use parking_lot::Mutex;

use crate::error::{Error, Result};

/// What the address functions of a Stage's template can ask about its object.
pub(crate) trait Network {
    /// The node that the object is, or is bound to. It is empty if there is none.
    fn node_name(&self) -> &str;
    fn addresses_of_node(&self, name: &str) -> Vec<IpAddr>;
    /// The object's own addresses, if it is a bound pod. Each call gives the same ones.
    fn addresses_of_pod(&self) -> Vec<IpAddr>;
}

pub(super) fn parse_ip(text: &str) -> Result<IpAddr> {
    text.parse().map_err(|error| Error::input(format!("{text:?} is not an IP address")).with_source(error))
}

pub(super) fn parse_cidr(text: &str) -> Result<IpNet> {
    text.parse().map_err(|error| Error::input(format!("{text:?} is not a CIDR such as 10.0.0.0/24")).with_source(error))
}

/// The address that is `steps` further on. It is an error to leave the address family's range.
pub(crate) fn add_to_ip(address: IpAddr, steps: i64) -> Result<IpAddr> {
    offset(address, steps, 0).ok_or_else(|| overflow(address, address, steps))
}

/// The range of the same size, `steps` further on. Host bits stay as they are.
pub(super) fn add_to_cidr(range: IpNet, steps: i64) -> Result<IpNet> {
    let out_of_range = || overflow(range, range.addr(), steps);

    let host_bits = range.max_prefix_len() - range.prefix_len();
    let address = offset(range.addr(), steps, host_bits).ok_or_else(out_of_range)?;
    IpNet::new(address, range.prefix_len()).map_err(|error| out_of_range().with_source(error))
}

/// Moves `address` by `steps` blocks of 2^`block_bits` addresses. The result is `None` if it would wrap around.
fn offset(address: IpAddr, steps: i64, block_bits: u8) -> Option<IpAddr> {
    // The size of ::/0 does not fit 128 bits, but that range may still move by nothing.
    if steps == 0 {
        return Some(address);
    }

    let block_size = 1u128.checked_shl(block_bits.into())?;
    let distance = block_size.checked_mul(steps.unsigned_abs().into())?;
    let moved = |bits: u128| if steps < 0 { bits.checked_sub(distance) } else { bits.checked_add(distance) };

    match address {
        IpAddr::V4(v4) => {
            let bits = moved(v4.to_bits().into())?;
            let bits = u32::try_from(bits).ok()?;
            Some(Ipv4Addr::from_bits(bits).into())
        }
        IpAddr::V6(v6) => {
            let bits = moved(v6.to_bits())?;
            Some(Ipv6Addr::from_bits(bits).into())
        }
    }
}

fn overflow(base: impl std::fmt::Display, address: IpAddr, steps: i64) -> Error {
    let range = if address.is_ipv4() { "0.0.0.0 to 255.255.255.255" } else { ":: to ffff:…:ffff" };
    Error::input(format!("{base} moved by index {steps} leaves the range of addresses, {range}"))
}

/// Hands out ranges that overlap neither each other nor a reserved one. Clones share one record of what is taken.
#[derive(Clone, Default)]
pub(crate) struct Addresses(Arc<Mutex<Taken>>);

#[derive(Default)]
struct Taken {
    /// Maps the first address of each taken range to its last. The ranges are disjoint.
    ranges: BTreeMap<IpAddr, IpAddr>,
    /// The range that was last allocated from each base, where the next search from that base starts.
    cursors: HashMap<IpNet, IpNet>,
}

impl Taken {
    /// The last address of the last taken range that overlaps `range`.
    fn end_of_overlap(&self, range: IpNet) -> Option<IpAddr> {
        let (_, &last) = self.ranges.range(..=range.broadcast()).next_back()?;
        (last >= range.network()).then_some(last)
    }

    /// Whether one taken range holds all of `range`.
    fn covers(&self, range: IpNet) -> bool {
        let preceding = self.ranges.range(..=range.network()).next_back();
        preceding.is_some_and(|(_, &last)| last >= range.broadcast())
    }
}

impl Addresses {
    /// Keeps `range` from being allocated.
    pub fn reserve(&self, range: IpNet) {
        let mut taken = self.0.lock();

        // Two CIDRs overlap only if one holds the other, so keeping the larger one keeps the ranges disjoint.
        if taken.covers(range) {
            return;
        }
        let inner_ranges = taken.ranges.extract_if(range.network()..=range.broadcast(), |_, _| true);
        inner_ranges.for_each(drop);

        taken.ranges.insert(range.network(), range.broadcast());
    }

    /// Takes the first free range of `base`'s size from `base` on. Its host bits are zero.
    pub(super) fn allocate(&self, base: IpNet) -> Result<IpNet> {
        let exhausted = || Error::input(format!("every range from {base} to the last address is in use"));
        let mut taken = self.0.lock();

        let mut candidate = taken.cursors.get(&base).copied().unwrap_or(base.trunc());
        while let Some(last_taken) = taken.end_of_overlap(candidate) {
            let last_blocked = IpNet::new(last_taken, base.prefix_len()).unwrap_or(candidate).trunc();
            candidate = add_to_cidr(last_blocked, 1).map_err(|error| exhausted().with_source(error))?;
        }

        taken.ranges.insert(candidate.network(), candidate.broadcast());
        taken.cursors.insert(base, candidate);
        Ok(candidate)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn net(text: &str) -> IpNet {
        text.parse().unwrap()
    }

    #[test]
    fn adding_to_a_range_carries() {
        assert_eq!(add_to_cidr(net("10.0.255.1/24"), 1).unwrap(), net("10.1.0.1/24"));
        assert_eq!(add_to_cidr(net("fd00::/64"), 65536).unwrap(), net("fd00:0:1::/64"));
    }

    #[test]
    fn the_range_of_all_addresses_can_move_by_zero_only() {
        assert_eq!(add_to_cidr(net("::/0"), 0).unwrap(), net("::/0"));
        assert!(add_to_cidr(net("::/0"), 1).is_err());
    }

    #[test]
    fn moving_past_the_last_address_names_the_range_and_the_index() {
        let error = add_to_cidr(net("255.255.254.0/24"), 2).unwrap_err().to_string();
        assert!(error.contains("255.255.254.0/24"), "{error}");
        assert!(error.contains("index 2"), "{error}");
    }

    #[test]
    fn moving_below_the_first_address_fails() {
        assert!(add_to_ip(net("0.0.0.1/32").addr(), -2).is_err());
    }

    #[test]
    fn allocated_ranges_are_canonical_and_overlap_nothing() {
        let addresses = Addresses::default();
        addresses.reserve(net("10.0.2.128/25"));
        addresses.reserve(net("10.0.2.0/23"));
        addresses.reserve(net("10.0.3.0/28"));

        let bases = ["10.0.0.1/24", "10.0.0.1/24", "10.0.1.0/24", "10.0.0.0/16", "10.0.0.0/26", "fd00::1/64"];
        let got = bases.map(|base| addresses.allocate(net(base)).unwrap().to_string());
        assert_eq!(got, ["10.0.0.0/24", "10.0.1.0/24", "10.0.4.0/24", "10.1.0.0/16", "10.0.5.0/26", "fd00::/64"]);
    }

    #[test]
    fn allocation_fails_once_the_last_range_is_taken() {
        let addresses = Addresses::default();
        addresses.allocate(net("255.255.255.0/24")).unwrap();
        assert!(addresses.allocate(net("255.255.255.0/24")).is_err());
    }
}
