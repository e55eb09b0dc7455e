//! Entries of a Rekor v1 log that holds nothing else.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use serde_json::{Value, json};
use sigstore_verify::crypto::sha256;

use super::encode;

/// The `kind` and `apiVersion` of an entry.
pub(crate) type Kind = (&'static str, &'static str);

pub(crate) const HASHED_REKORD: Kind = ("hashedrekord", "0.0.1");
pub(crate) const DSSE: Kind = ("dsse", "0.0.1");
pub(crate) const IN_TOTO_1: Kind = ("intoto", "0.0.1");
pub(crate) const IN_TOTO_2: Kind = ("intoto", "0.0.2");

fn hash(bytes: &[u8]) -> Value {
    json!({"algorithm": "sha256", "value": sha256(bytes).to_hex()})
}

/// The body of an entry for an envelope. A `hashedrekord` records only its payload and signature.
pub(crate) fn body(kind: Kind, envelope: &Value, certificate_pem: &str) -> Vec<u8> {
    let whole = hash(envelope.to_string().as_bytes());
    let payload = hash(&BASE64_STANDARD.decode(envelope["payload"].as_str().unwrap()).unwrap());
    let signature = envelope["signatures"][0]["sig"].as_str().unwrap();
    let certificate = encode(certificate_pem);
    let spec = match kind {
        DSSE => json!({
            "envelopeHash": whole, "payloadHash": payload,
            "signatures": [{"signature": signature, "verifier": certificate}],
        }),
        IN_TOTO_1 => {
            json!({"content": {"hash": whole, "payloadHash": payload}, "publicKey": certificate})
        }
        IN_TOTO_2 => json!({"content": {"hash": whole, "payloadHash": payload, "envelope": {
            "payloadType": envelope["payloadType"],
            "signatures": [{"sig": encode(signature), "publicKey": certificate}],
        }}}),
        _ => json!({
            "data": {"hash": payload},
            "signature": {"content": signature, "publicKey": {"content": certificate}},
        }),
    };
    json!({"apiVersion": kind.1, "kind": kind.0, "spec": spec}).to_string().into_bytes()
}

/// The entry as a legacy layer's annotation.
pub(crate) fn annotation(key: &KeyPair, body: &[u8], time: i64) -> Value {
    let log = sha256(&key.subject_public_key_info()).to_hex();
    let payload =
        json!({"body": encode(body), "integratedTime": time, "logID": log, "logIndex": 0});
    let promise = encode(key.sign(payload.to_string().as_bytes()).unwrap());
    json!({"SignedEntryTimestamp": promise, "Payload": payload})
}

/// The entry as a bundle holds it. In a tree of one leaf, the root is the leaf's hash.
pub(crate) fn bundle_entry(key: &KeyPair, kind: Kind, body: &[u8], time: i64) -> Value {
    let log = sha256(&key.subject_public_key_info());
    let root = sha256(&[&[0], body].concat()).to_base64();
    let note = format!("rekor.invalid - 1\n1\n{root}\n");
    let signature = encode([&log.as_slice()[..4], &key.sign(note.as_bytes()).unwrap()].concat());
    json!({
        "logIndex": "0", "logId": {"keyId": log.to_base64()},
        "kindVersion": {"kind": kind.0, "version": kind.1},
        "integratedTime": time.to_string(), "canonicalizedBody": encode(body),
        "inclusionPromise": {"signedEntryTimestamp": annotation(key, body, time)["SignedEntryTimestamp"]},
        "inclusionProof": {
            "logIndex": "0", "rootHash": root, "treeSize": "1", "hashes": [],
            "checkpoint": {"envelope": format!("{note}\n\u{2014} rekor.invalid {signature}\n")},
        },
    })
}
