//! Hashes and HMACs, as hexadecimal text.

use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};

use super::table::{Builtin, binary, unary};
use crate::{
    runtime::{Context, Fault, ValueResult},
    value::Value,
};

pub(super) static FUNCTIONS: &[Builtin] = &[
    unary("crypto.md5", hash::<Md5>),
    unary("crypto.sha1", hash::<Sha1>),
    unary("crypto.sha256", hash::<Sha256>),
    binary("crypto.hmac.md5", sign::<Md5>),
    binary("crypto.hmac.sha1", sign::<Sha1>),
    binary("crypto.hmac.sha256", sign::<Sha256>),
    binary("crypto.hmac.sha512", sign::<Sha512>),
    binary("crypto.hmac.equal", |cx, a, b| {
        let a = a.parsed_operand(cx, 1)?.as_bytes();
        let b = b.string_operand(2)?.as_bytes();
        Ok(Value::Bool(subtle::ConstantTimeEq::ct_eq(a, b).into()))
    }),
];

/// The work of hashing even an empty text.
const BLOCK_WORK: usize = 80;

fn hash<'a, H: Digest>(cx: &mut Context<'a>, text: Value<'a>) -> ValueResult<'a> {
    cx.meter.work(BLOCK_WORK)?;
    let digest = H::digest(text.parsed_operand(cx, 1)?);
    Ok(cx.string(&hex::encode(digest))?)
}

fn sign<'a, H: EagerHash>(
    cx: &mut Context<'a>,
    text: Value<'a>,
    key: Value<'a>,
) -> ValueResult<'a> {
    cx.meter.work(4 * BLOCK_WORK)?;
    let text = text.parsed_operand(cx, 1)?;
    let key = key.parsed_operand(cx, 2)?;
    let mac = Hmac::<H>::new_from_slice(key.as_bytes()).or(Err(Fault::Failed("invalid key")))?;
    Ok(cx.string(&hex::encode(mac.chain_update(text).finalize().into_bytes()))?)
}
