//! Functions on IP addresses and CIDR ranges. As in Go, an IPv4 address is the IPv6 address that
//! maps it.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::{Ipv6Net, Ipv6Subnets};

use super::{
    operands::is_valid,
    table::{Builtin, binary, unary},
};
use crate::{
    runtime::{ArenaVec, Context, Fault, ValueResult},
    value::{Entry, Halt, Value},
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    binary("net.cidr_contains", |cx, a, b| contains(cx, a, b).map(Value::Bool)),
    binary("net.cidr_overlap", |cx, a, b| contains(cx, a, b).map(Value::Bool)).v0_only(),
    binary("net.cidr_contains_matches", contains_matches),
    binary("net.cidr_intersects", |cx, a, b| {
        let a = cidr_operand(cx, a)?;
        let b = cidr_operand(cx, b)?;
        Ok(Value::Bool(holds(a, b.network()) || holds(b, a.network())))
    }),
    unary("net.cidr_is_valid", |cx, text| is_valid(cidr_operand(cx, text))),
    unary("net.cidr_expand", expand),
    unary("net.cidr_merge", merge),
];

/// The bits before an IPv4 address in the IPv6 address that maps it.
const MAPPED_PREFIX: u8 = 96;

/// The work of parsing or writing an address.
const ADDRESS_WORK: usize = 30;

const INVALID: Fault = Fault::Failed("invalid CIDR address");

fn parse_address(text: &str) -> Option<Ipv6Addr> {
    Some(match text.parse().ok()? {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    })
}

fn is_v4(address: Ipv6Addr) -> bool {
    address.to_ipv4_mapped().is_some()
}

fn cidr_operand<'a>(cx: &mut Context<'a>, operand: Value<'a>) -> Result<Ipv6Net, Fault> {
    cx.meter.work(ADDRESS_WORK)?;
    let (address, digits) = operand.parsed_operand(cx, 1)?.split_once('/').ok_or(INVALID)?;
    let skipped = if address.contains(':') { 0 } else { MAPPED_PREFIX };
    let length = digits.parse::<u8>().ok().filter(|_| !digits.starts_with('+'));
    let parts = parse_address(address).zip(length.and_then(|length| length.checked_add(skipped)));
    let cidr = parts.and_then(|(address, length)| Ipv6Net::new(address, length).ok());
    Ok(cidr.ok_or(INVALID)?.trunc())
}

fn holds(cidr: Ipv6Net, address: Ipv6Addr) -> bool {
    is_v4(cidr.network()) == is_v4(address) && cidr.contains(&address)
}

/// Whether a range holds an address, or all of another range.
fn contains<'a>(cx: &mut Context<'a>, outer: Value<'a>, inner: Value<'a>) -> Result<bool, Fault> {
    let outer = cidr_operand(cx, outer)?;
    if let Some(address) = parse_address(inner.parsed_operand(cx, 2)?) {
        return Ok(holds(outer, address));
    }
    let inner = cidr_operand(cx, inner)?;
    Ok(holds(outer, inner.network()) && holds(outer, inner.broadcast()))
}

fn contains_matches<'a>(
    cx: &mut Context<'a>,
    outers: Value<'a>,
    inners: Value<'a>,
) -> ValueResult<'a> {
    let outers = keyed(cx, outers)?;
    let inners = keyed(cx, inners)?;
    let range_in = |element: Value<'a>| {
        let first = element.as_array().and_then(|array| array.get(0));
        let range = first.or(element.as_str().map(Value::String));
        range.ok_or(Fault::Failed("element must be string or non-empty array"))
    };
    let mut pairs = cx.vec(0)?;
    for (outer_key, outer) in outers {
        let outer = range_in(outer)?;
        for (inner_key, inner) in &inners {
            if contains(cx, outer, range_in(*inner)?)? {
                let pair = cx.array([outer_key, *inner_key])?;
                cx.push(&mut pairs, pair)?;
            }
        }
    }
    Ok(cx.set(pairs)?)
}

/// A collection's elements with their keys. A string is its own key.
fn keyed<'a>(cx: &mut Context<'a>, operand: Value<'a>) -> Result<ArenaVec<'a, Entry<'a>>, Halt> {
    let children = operand.children(&mut cx.meter)?.into_iter().flatten();
    cx.collect(children.chain(operand.as_str().map(|_| (operand, operand))))
}

fn expand<'a>(cx: &mut Context<'a>, cidr: Value<'a>) -> ValueResult<'a> {
    let cidr = cidr_operand(cx, cidr)?;
    let count = 1_usize.checked_shl((128 - cidr.prefix_len()).into()).unwrap_or(usize::MAX);
    let mut addresses = cx.vec(count)?;
    cx.meter.work(count * ADDRESS_WORK)?;
    for address in cidr.hosts() {
        addresses.push(cx.string(&address.to_canonical().to_string())?);
    }
    Ok(cx.set(addresses)?)
}

/// The fewest ranges that cover what the given ones do.
fn merge<'a>(cx: &mut Context<'a>, ranges: Value<'a>) -> ValueResult<'a> {
    let ranges = ranges.as_sequence().ok_or(Fault::Failed("operand must be an array"))?;
    let mut sorted = cx.vec(ranges.len())?;
    cx.meter.work(ranges.len() * 4 * ADDRESS_WORK)?;
    for range in ranges.iter() {
        let text = range.as_str().ok_or(Fault::Failed("element must be string"))?;
        sorted.push(parse_address(text).map_or_else(|| cidr_operand(cx, range), classful)?);
    }
    sorted.sort_unstable_by_key(Ipv6Net::network);
    let mut merged = cx.vec(0)?;
    let mut rest = sorted.into_iter().peekable();
    while let Some(first) = rest.next() {
        let mut last = first.broadcast();
        let mut is_alone = true;
        while let Some(next) =
            rest.next_if(|next| next.network().to_bits().saturating_sub(1) <= last.to_bits())
        {
            last = last.max(next.broadcast());
            is_alone = false;
        }
        for cidr in Ipv6Subnets::new(first.network(), last, 0) {
            let text = cidr_text(cx, if is_alone { first } else { cidr })?;
            cx.push(&mut merged, text)?;
        }
    }
    Ok(cx.set(merged)?)
}

/// An IPv4 address with the length of its class, which is what OPA takes a bare address for.
fn classful(address: Ipv6Addr) -> Result<Ipv6Net, Fault> {
    let v4 = address.to_ipv4_mapped().ok_or(Fault::Failed("IPv6 invalid: needs prefix length"))?;
    let length = match v4.octets() {
        [..128, ..] => 8,
        [..192, ..] => 16,
        _ => 24,
    };
    Ipv6Net::new(address, MAPPED_PREFIX + length).or(Err(INVALID))
}

fn cidr_text<'a>(cx: &mut Context<'a>, cidr: Ipv6Net) -> Result<Value<'a>, Halt> {
    cx.meter.work(ADDRESS_WORK)?;
    let skipped = if is_v4(cidr.addr()) { MAPPED_PREFIX } else { 0 };
    cx.string(&format!("{}/{}", cidr.addr().to_canonical(), cidr.prefix_len() - skipped))
}
