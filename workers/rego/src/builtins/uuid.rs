//! `uuid.parse`.

use super::table::{Builtin, unary};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::Value,
};

pub(super) static FUNCTIONS: &[Builtin] = &[unary("uuid.parse", parse)];

/// The Unix epoch, in the tenths of a microsecond since 1582 that a UUID counts.
const UNIX_EPOCH: i64 = 122_192_928_000_000_000;

fn parse<'a>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    cx.meter.work(100)?;
    let bytes = decode(text.string_operand(1)?).ok_or(Fault::Undefined)?;
    let [.., clock_high, clock_low, first, _, _, _, _, _] = bytes;
    let bits = u128::from_be_bytes(bytes);
    let field = |shift: u32, width: u32| (bits >> shift) as i64 & ((1 << width) - 1);
    let version = field(76, 4);
    let variant = match clock_high.leading_ones() {
        0 => "Reserved",
        1 => "RFC4122",
        2 => "Microsoft",
        _ => "Future",
    };
    let mut fields = vec![("version", Value::Int(version)), ("variant", Value::String(variant))];
    if let 1 | 2 = version {
        let time = field(64, 12) << 48 | field(80, 16) << 32 | field(96, 32);
        let node = Vec::from_iter(bytes.iter().skip(10).map(|byte| format!("{byte:02x}")));
        let scope = if first & 2 == 0 { "global" } else { "local" };
        let cast = if first & 1 == 0 { "unicast" } else { "multicast" };
        fields.extend([
            ("time", Value::Int((time - UNIX_EPOCH).wrapping_mul(100))),
            ("clocksequence", Value::Int(field(48, 14))),
            ("nodeid", cx.string(&node.join("-"))?),
            ("macvariables", cx.format(format_args!("{scope}:{cast}"))?),
        ]);
    }
    if version == 2 {
        let domain = match ["Person", "Group", "Org"].get(usize::from(clock_low)) {
            Some(name) => Value::String(name),
            None => cx.format(format_args!("Domain{clock_low}"))?,
        };
        fields.extend([("id", Value::Int(field(96, 32))), ("domain", domain)]);
    }
    Ok(cx.record(fields)?)
}

/// Reads a UUID with hyphens, without them, as a URN, or between any two characters.
fn decode(text: &str) -> Option<[u8; 16]> {
    let digits = match text.len() {
        32 => text.to_owned(),
        36 => without_hyphens(text)?,
        38 => without_hyphens(text.get(1..37)?)?,
        45 if text.get(..9)?.eq_ignore_ascii_case("urn:uuid:") => without_hyphens(text.get(9..)?)?,
        _ => return None,
    };
    hex::decode(digits).ok()?.try_into().ok()
}

fn without_hyphens(text: &str) -> Option<String> {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]).then(|| text.replace('-', ""))
}
