//! Address arithmetic, and address ranges that no two nodes share.

use std::{
    collections::{BTreeMap, HashMap},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
};

use ipnet::IpNet;
use parking_lot::Mutex;

use crate::error::{Error, Result};

fn moved(address: IpAddr, steps: i64, step_bits: u8) -> Option<IpAddr> {
    let distance = match steps {
        0 => 0,
        _ => 1u128.checked_shl(step_bits.into())?.checked_mul(steps.unsigned_abs().into())?,
    };
    let shift = |bits: u128| if steps < 0 { bits.checked_sub(distance) } else { bits.checked_add(distance) };
    Some(match address {
        IpAddr::V4(v4) => Ipv4Addr::from_bits(shift(v4.to_bits().into())?.try_into().ok()?).into(),
        IpAddr::V6(v6) => Ipv6Addr::from_bits(shift(v6.to_bits())?).into(),
    })
}

fn overflow(base: impl std::fmt::Display, address: IpAddr, steps: i64) -> Error {
    let range = if address.is_ipv4() { "0.0.0.0 to 255.255.255.255" } else { ":: to ffff:…:ffff" };
    Error::input(format!("{base} moved by index {steps} leaves the range of addresses, {range}"))
}

pub(super) fn parse_ip(text: &str) -> Result<IpAddr> {
    text.parse().map_err(|_| Error::input(format!("{text:?} is not an IP address")))
}

pub(super) fn parse_cidr(text: &str) -> Result<IpNet> {
    text.parse().map_err(|_| Error::input(format!("{text:?} is not a CIDR such as 10.0.0.0/24")))
}

pub(crate) fn add_to_ip(address: IpAddr, steps: i64) -> Result<IpAddr> {
    moved(address, steps, 0).ok_or_else(|| overflow(address, address, steps))
}

/// The range of the same size, `steps` further on. Host bits stay as they are.
pub(super) fn add_to_cidr(range: IpNet, steps: i64) -> Result<IpNet> {
    moved(range.addr(), steps, range.max_prefix_len() - range.prefix_len())
        .and_then(|address| IpNet::new(address, range.prefix_len()).ok())
        .ok_or_else(|| overflow(range, range.addr(), steps))
}

/// Hands out ranges that overlap neither each other nor a reserved one. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Addresses(Arc<Mutex<Taken>>);

#[derive(Default)]
struct Taken {
    /// Disjoint ranges, from first to last address.
    ranges: BTreeMap<IpAddr, IpAddr>,
    /// Where the search from each base goes on.
    cursors: HashMap<IpNet, IpNet>,
}

impl Taken {
    /// The last address of the last taken range that overlaps `range`.
    fn overlap(&self, range: IpNet) -> Option<IpAddr> {
        let (_, last) = self.ranges.range(..=range.broadcast()).next_back()?;
        (*last >= range.network()).then_some(*last)
    }
}

impl Addresses {
    pub fn reserve(&self, range: IpNet) {
        let mut taken = self.0.lock();
        // Two CIDRs overlap only by one holding the other.
        if taken.ranges.range(..=range.network()).next_back().is_some_and(|(_, last)| *last >= range.broadcast()) {
            return;
        }
        taken.ranges.extract_if(range.network()..=range.broadcast(), |_, _| true).for_each(drop);
        taken.ranges.insert(range.network(), range.broadcast());
    }

    /// The first free range of `base`'s size from `base` on, in canonical form.
    pub(super) fn allocate(&self, base: IpNet) -> Result<IpNet> {
        let mut taken = self.0.lock();
        let mut range = taken.cursors.get(&base).copied().unwrap_or(base.trunc());
        while let Some(last) = taken.overlap(range) {
            let holding_last = IpNet::new(last, base.prefix_len()).unwrap_or(range).trunc();
            range = add_to_cidr(holding_last, 1)
                .map_err(|_| Error::input(format!("every range from {base} to the last address is in use")))?;
        }
        taken.ranges.insert(range.network(), range.broadcast());
        taken.cursors.insert(base, range);
        Ok(range)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn net(text: &str) -> IpNet {
        text.parse().unwrap()
    }

    #[test]
    fn arithmetic_carries_and_never_wraps() {
        assert_eq!(add_to_cidr(net("10.0.255.1/24"), 1).unwrap(), net("10.1.0.1/24"));
        assert_eq!(add_to_cidr(net("fd00::/64"), 65536).unwrap(), net("fd00:0:1::/64"));
        assert_eq!(add_to_cidr(net("::/0"), 0).unwrap(), net("::/0"));
        let error = add_to_cidr(net("255.255.254.0/24"), 2).unwrap_err().to_string();
        assert!(error.contains("255.255.254.0/24") && error.contains("index 2"), "{error}");
        assert!(add_to_ip(net("0.0.0.1/32").addr(), -2).is_err());
        assert!(add_to_cidr(net("::/0"), 1).is_err());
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
        addresses.allocate(net("255.255.255.0/24")).unwrap();
        assert!(addresses.allocate(net("255.255.255.0/24")).is_err());
    }
}
