//! `base64.*`, `gzip.*` and the hashes.

use std::io::{self, Read, Write};

use base64::{
    DecodeError, Engine,
    alphabet::STANDARD,
    engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig},
    prelude::BASE64_STANDARD,
};
use flate2::{Compression, bufread::MultiGzDecoder, write::GzEncoder};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256};
use usher_eval::value::Val;

use super::failure;
use crate::{
    library::{Function, conversions::text_operand, function},
    runtime::{Context, Fault, NO_OVERLOAD, ValResult},
};

const HASH: &[&str] = &["(string) -> string"];

pub(in crate::library) static FUNCTIONS: &[Function] = &[
    function("base64.encode", &["(bytes) -> string"], encode),
    function("base64.decode", &["(string) -> bytes"], decode),
    function("gzip.compress", &["(string) -> bytes"], compress),
    function("gzip.decompress", &["(bytes) -> string"], decompress),
    function("md5", HASH, hash::<Md5>),
    function("sha1", HASH, hash::<Sha1>),
    function("sha256", HASH, hash::<Sha256>),
    function("hash.md5", HASH, hash::<Md5>),
    function("hash.sha1", HASH, hash::<Sha1>),
    function("hash.sha256", HASH, hash::<Sha256>),
];

/// The work of setting up gzip's tables, and for each byte that goes in, whichever way it runs.
/// Tiny blocks make the decoder build a table for every few bytes.
const GZIP_BASE_WORK: usize = 10_000;
const GZIP_WORK_PER_BYTE: usize = 40;
/// How much gzip reads or writes between two charges.
const CHUNK_BYTES: usize = 4096;

fn bytes_operand<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> Result<&'a [u8], Fault<'a>> {
    let [Val::Bytes(bytes)] = *args else { return Err(NO_OVERLOAD) };
    cx.meter.traverse(bytes.len())?;
    Ok(bytes)
}

fn keep_bytes<'a>(cx: &mut Context<'a>, bytes: &[u8]) -> ValResult<'a> {
    cx.meter.allocate(bytes.len())?;
    Ok(Val::Bytes(cx.arena.alloc_slice_copy(bytes)))
}

fn encode<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let bytes = bytes_operand(cx, args)?;
    cx.string(&BASE64_STANDARD.encode(bytes))
}

/// Decodes as Go does, which skips line breaks, and takes either full padding or none.
fn decode<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?.replace(['\r', '\n'], "");
    let padding = match text.ends_with('=') {
        true => DecodePaddingMode::RequireCanonical,
        false => DecodePaddingMode::RequireNone,
    };
    let config = GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(padding);
    let offset = match GeneralPurpose::new(&STANDARD, config).decode(&text) {
        Ok(bytes) => return keep_bytes(cx, &bytes),
        Err(DecodeError::InvalidByte(offset, _)) => offset,
        Err(_) => text.len().saturating_sub(1),
    };
    Err(cx.error("illegal base64 data at input byte {}", &[Val::Int(offset as i64)]))
}

fn compress<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?;
    cx.meter.work(GZIP_BASE_WORK)?;
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    for chunk in text.as_bytes().chunks(CHUNK_BYTES) {
        cx.meter.work(chunk.len() * GZIP_WORK_PER_BYTE)?;
        encoder.write_all(chunk).map_err(|error| gzip_failure(cx, &error))?;
    }
    let compressed = encoder.finish().map_err(|error| gzip_failure(cx, &error))?;
    keep_bytes(cx, &compressed)
}

/// Charges for the text as it comes out, since a few bytes can hold a thousand times as many.
fn decompress<'a>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let compressed = bytes_operand(cx, args)?;
    cx.meter.work(GZIP_BASE_WORK + compressed.len() * GZIP_WORK_PER_BYTE)?;
    let mut decoder = MultiGzDecoder::new(compressed);
    let mut text = Vec::new();
    loop {
        let chunk = decoder.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut text);
        match chunk.map_err(|error| gzip_failure(cx, &error))? {
            0 => return cx.string(&String::from_utf8_lossy(&text)),
            length => cx.meter.traverse(length)?,
        }
    }
}

fn gzip_failure<'a>(cx: &mut Context<'a>, error: &io::Error) -> Fault<'a> {
    failure(cx, "gzip: {}", &error.to_string())
}

/// A text's hash, in hexadecimal.
fn hash<'a, H: Digest>(cx: &mut Context<'a>, args: &[Val<'a>]) -> ValResult<'a> {
    let text = text_operand(cx, args)?;
    cx.meter.work(80)?;
    cx.string(&hex::encode(H::digest(text)))
}
