//! IP addresses and CIDR ranges.

use std::net::{IpAddr, Ipv4Addr};

use usher_eval::value::{
    Val,
    network::{Cidr, parse_ip},
};

use super::{Function, conversions::text_operand, function};
use crate::runtime::{Context, Fault, NO_OVERLOAD, ValResult};

const OF_TEXT: &[&str] = &["(string) -> bool"];
const OF_IP: &[&str] = &["IP.() -> bool"];

pub(super) static FUNCTIONS: &[Function] = &[
    function("isIP", OF_TEXT, |cx, args| {
        Ok(Val::Bool(parse_ip(text_operand(cx, args)?).is_some()))
    }),
    function("isCIDR", OF_TEXT, |cx, args| {
        Ok(Val::Bool(Cidr::parse(text_operand(cx, args)?).is_some()))
    }),
    function("ip", &["(string) -> IP"], |cx, args| {
        let address = ip_from(cx, args)?;
        cx.keep(address).map(Val::Ip)
    }),
    function("cidr", &["(string) -> CIDR"], |cx, args| {
        let range = cidr_from(cx, args)?;
        cx.keep(range).map(Val::Cidr)
    }),
    function("ip.isCanonical", OF_TEXT, |cx, args| {
        Ok(Val::Bool(ip_from(cx, args)?.to_string() == text_operand(cx, args)?))
    }),
    function("string", &["(#) -> string for IP CIDR"], |cx, args| match args {
        [Val::Ip(address)] => cx.string(&address.to_string()),
        [Val::Cidr(range)] => cx.string(&format!("{}/{}", range.address, range.length)),
        _ => Err(NO_OVERLOAD),
    }),
    function("family", &["IP.() -> int"], |_, args| match args {
        [Val::Ip(address)] => Ok(Val::Int(if address.is_ipv4() { 4 } else { 6 })),
        _ => Err(NO_OVERLOAD),
    }),
    function("isUnspecified", OF_IP, |_, args| test(args, IpAddr::is_unspecified)),
    function("isLoopback", OF_IP, |_, args| test(args, IpAddr::is_loopback)),
    function("isLinkLocalMulticast", OF_IP, |_, args| test(args, is_link_local_multicast)),
    function("isLinkLocalUnicast", OF_IP, |_, args| test(args, is_link_local_unicast)),
    function("isGlobalUnicast", OF_IP, |_, args| test(args, is_global_unicast)),
    function("containsIP", &["CIDR.(#) -> bool for IP string"], |cx, args| match args {
        [Val::Cidr(range), Val::Ip(address)] => Ok(Val::Bool(range.contains(**address))),
        [Val::Cidr(range), text @ ..] => Ok(Val::Bool(range.contains(ip_from(cx, text)?))),
        _ => Err(NO_OVERLOAD),
    }),
    function("containsCIDR", &["CIDR.(#) -> bool for CIDR string"], |cx, args| match args {
        [Val::Cidr(range), Val::Cidr(other)] => Ok(Val::Bool(range.covers(other))),
        [Val::Cidr(range), text @ ..] => Ok(Val::Bool(range.covers(&cidr_from(cx, text)?))),
        _ => Err(NO_OVERLOAD),
    }),
    function("ip", &["CIDR.() -> IP"], |_, args| Ok(Val::Ip(&receiver(args)?.address))),
    function("prefixLength", &["CIDR.() -> int"], |_, args| {
        Ok(Val::Int(receiver(args)?.length.into()))
    }),
    function("masked", &["CIDR.() -> CIDR"], |cx, args| {
        let range = receiver(args)?;
        cx.keep(Cidr { address: range.mask(range.address), ..*range }).map(Val::Cidr)
    }),
];

fn ip_from<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<IpAddr, Fault<'a>> {
    let parsed = parse_ip(text_operand(cx, args)?);
    parsed.ok_or_else(|| cx.error("IP Address {q} parse error during conversion from string", args))
}

fn cidr_from<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<Cidr, Fault<'a>> {
    let template = "network address parse error during conversion from string: {q}";
    Cidr::parse(text_operand(cx, args)?).ok_or_else(|| cx.error(template, args))
}

fn receiver<'a>(args: &[Val<'a>]) -> Result<&'a Cidr, Fault<'a>> {
    if let [Val::Cidr(range)] = *args { Ok(range) } else { Err(NO_OVERLOAD) }
}

fn test<'a>(args: &[Val<'a>], holds: fn(&IpAddr) -> bool) -> ValResult<'a> {
    if let [Val::Ip(address)] = args { Ok(Val::Bool(holds(address))) } else { Err(NO_OVERLOAD) }
}

fn is_link_local_multicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => matches!(v4.octets(), [224, 0, 0, _]),
        IpAddr::V6(v6) => v6.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(v4) => v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_unicast_link_local(),
    }
}

/// Whether the address is global unicast in Go's sense, which includes the private ranges.
fn is_global_unicast(address: &IpAddr) -> bool {
    !(address.is_unspecified()
        || address.is_loopback()
        || address.is_multicast()
        || is_link_local_unicast(address)
        || *address == Ipv4Addr::BROADCAST)
}
