//! CIDR ranges, and the parsing of IP addresses.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// An IP address and a prefix length. The address may have bits set past the prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cidr {
    pub address: IpAddr,
    pub length: u8,
}

impl Cidr {
    pub fn parse(text: &str) -> Option<Cidr> {
        let (address, digits) = text.split_once('/')?;
        let address = parse_ip(address)?;
        let length = digits.parse().ok()?;
        let is_plain = digits == "0" || !digits.starts_with(['0', '+']);
        let fits = length <= if address.is_ipv4() { 32 } else { 128 };
        (is_plain && fits).then_some(Cidr { address, length })
    }

    pub fn mask(&self, address: IpAddr) -> IpAddr {
        let mask = !u128::MAX.checked_shr(self.length.into()).unwrap_or(0);
        match address {
            IpAddr::V4(v4) => Ipv4Addr::from_bits(v4.to_bits() & (mask >> 96) as u32).into(),
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & mask).into(),
        }
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.mask(address) == self.mask(self.address)
    }

    pub fn covers(&self, other: &Cidr) -> bool {
        self.length <= other.length && self.contains(other.address)
    }
}

/// Parses an IP address. Like Kubernetes, it refuses zones, leading zeros and IPv4 mapped into
/// IPv6.
pub fn parse_ip(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}
